//! What a reader must know before trusting a verdict.

use crate::config::method::UNTOUCHED;
use crate::eval::bootstrap::LEAST_ROWS;
use crate::eval::{Metric, Role, Scores, Summary};
use crate::util::escape::clip;
use crate::util::stats::percent;

/// From this share of replies on, format breaks may explain a result.
const MANY_BREAKS: f64 = 0.05;

pub(crate) fn caveats(summary: &Summary, wrong_share: Option<f64>) -> Vec<String> {
    let mut notes = Vec::new();
    if summary.with_role(Role::Trained).any(|system| system.seeds == 1) {
        notes.push("This is one seed: the intervals allow for other questions, not for another training run.".to_owned());
    }
    if summary.with_role(Role::Trained).count() > 1 {
        notes.push(
            "The best method was picked on these same questions, which flatters it a little."
                .to_owned(),
        );
    }
    if !summary.changed_settings.is_empty() {
        let changed: Vec<_> = summary.changed_settings.iter().map(|it| clip(it, 120)).collect();
        notes.push(format!(
            "Measured with settings that are not the run's own: {}.",
            changed.join("; ")
        ));
    }
    let in_sentences = summary.systems.iter().filter(|system| system.read_as_sentences);
    let in_sentences: Vec<&str> = in_sentences.map(|system| system.name.as_str()).collect();
    if !in_sentences.is_empty() {
        notes.push(format!(
            "The replies of {} are sentences, and were read as such: one is right if it gives the true answer and no false one.",
            in_sentences.join(" and ")
        ));
    }
    if let Some(published) = summary.system(UNTOUCHED).filter(|it| !it.is_readable()) {
        notes.push(format!(
            "{} of the published model's replies could not be read, so \"before\" is the starting \
             model, which a warm-up may have changed.",
            percent(published.unread_share())
        ));
    }
    let (unlabelled, rows) = (summary.labelled(None), summary.rows());
    if unlabelled == rows && rows > 0 {
        notes.push("No row says whether its passages are right or wrong, so there are no conflict figures.".to_owned());
    } else if unlabelled > 0 {
        notes.push(format!(
            "{unlabelled} of {rows} rows do not say whether their passages are right or wrong, and count as neither."
        ));
    }
    if summary.size(Metric::Te) == 0 && summary.size(Metric::Fe) > 0 {
        notes.push(
            "No row has right passages, so a model that ignores every passage looks good here."
                .to_owned(),
        );
    }
    if wrong_share.is_some() && !summary.can_weigh_by_share() {
        notes.push(format!(
            "A verdict at your own share of wrong passages needs {LEAST_ROWS} rows with right passages and {LEAST_ROWS} with wrong ones."
        ));
    }
    let tuned = summary
        .systems
        .iter()
        .filter_map(|it| Some(format!("{}, {}", it.name, it.tuned.as_ref()?)));
    let tuned: Vec<String> = tuned.collect();
    if !tuned.is_empty() {
        notes.push(format!("Chosen on validation rows: {}.", tuned.join("; ")));
    }
    for (name, searches) in summary.systems.iter().filter_map(|it| Some((&it.name, it.searches?))) {
        notes.push(format!("{name} searched {searches:.2} times a question."));
    }
    notes.extend(summary.systems.iter().filter_map(|system| format_breaks(summary, system)));
    notes
}

/// Says whose they are, so that an untrained model's are not laid on training.
fn format_breaks(summary: &Summary, system: &Scores) -> Option<String> {
    let share = system.replies.format_breaks as f64 / system.replies.total as f64;
    let when = if system.role == Role::Trained { "After training" } else { "Before any training" };
    (share >= MANY_BREAKS).then(|| {
        let (share, name, what) = (percent(share), &system.name, summary.describe(system));
        format!("{when}, {share} of the replies of {name} ({what}) break the answer format.")
    })
}
