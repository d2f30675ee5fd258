//! The few sentences that answer the reader's question.

use serde::Serialize;

use crate::eval::bootstrap::{LEAST_ROWS, LEAST_SUBJECTS};
use crate::eval::{Estimate, Metric, Outcome, Role, Scores, Yardstick};
use crate::util::stats::percent;

/// "Did training help?" or, with nothing trained, "is the model fooled?".
#[derive(Serialize)]
pub(crate) struct Headline {
    pub outcome: Outcome,
    pub finding: String,
    /// Of several trained methods, which is best and by how much.
    pub winner: Option<String>,
    /// Reasons not to act on the finding alone.
    pub warnings: Vec<String>,
}

impl Headline {
    pub fn new(yardstick: &Yardstick) -> Self {
        let subject = yardstick.subject();
        let reference = subject.and_then(|it| yardstick.summary.starting_point(it));
        let (Some(subject), Some(reference)) = (subject, reference) else {
            return Self::of(Outcome::TooFewRows, too_few_rows());
        };
        let mut headline = match [reference, subject].into_iter().find(|it| !it.is_readable()) {
            Some(unreadable) => Self::of(Outcome::Unreadable, could_not_read(unreadable)),
            None if subject.role == Role::Trained => {
                Self::of_training(yardstick, subject, reference)
            }
            None => Self::of_passages(yardstick, subject, reference),
        };
        headline.warnings.extend(subject.costs.as_ref().and_then(|costs| costs.warning()));
        headline
    }

    pub fn text(&self) -> String {
        let sentences = [&self.finding].into_iter().chain(&self.winner).chain(&self.warnings);
        sentences.map(String::as_str).collect::<Vec<_>>().join(" ")
    }

    fn of(outcome: Outcome, finding: String) -> Self {
        Self { outcome, finding, winner: None, warnings: Vec::new() }
    }

    fn of_training(yardstick: &Yardstick, trained: &Scores, before: &Scores) -> Self {
        let (name, place) = (&trained.name, yardstick.place());
        let gain = yardstick.lead(trained, before);
        let (size, was) = (points(&gain), yardstick.summary.before_in_words());
        let outcome = gain.outcome();
        let finding = match outcome {
            Outcome::Better => format!("Training helps {place}: {name} beats {was} by {size}."),
            Outcome::Worse => format!("Training loses {place}: {name} trails {was} by {size}."),
            Outcome::WithinNoise if gain.value < 0.0 => format!(
                "Training may lose {place}: {name} trails {was} by {size}, which is within noise."
            ),
            Outcome::WithinNoise => {
                format!("No clear gain {place}: {name} and {was} are within noise.")
            }
            Outcome::TooFewRows | Outcome::Unreadable => return Self::of(outcome, too_few_rows()),
        };
        let warnings = [rival_ahead(yardstick, trained), dropping_passages(yardstick, trained)];
        Self {
            outcome,
            finding,
            winner: winner(yardstick),
            warnings: warnings.into_iter().flatten().collect(),
        }
    }

    fn of_passages(yardstick: &Yardstick, rag: &Scores, alone: &Scores) -> Self {
        let on_known = rag[Metric::Tife].enough_rows;
        let metric = if on_known { Metric::Tife } else { Metric::Em };
        let gain = rag[metric].minus(&alone[metric]);
        let finding = match gain.outcome() {
            Outcome::TooFewRows | Outcome::Unreadable => too_few_rows(),
            Outcome::Worse if on_known => format!(
                "Wrong passages fool this model: shown one, it gives up {} of the answers that it knew.",
                percent(-gain.value)
            ),
            _ if on_known => {
                "Wrong passages do not clearly fool this model on what it knew.".to_owned()
            }
            Outcome::Better => format!("Passages help this model by {}.", points(&gain)),
            Outcome::Worse => format!("Passages cost this model {}.", points(&gain)),
            Outcome::WithinNoise => "Passages make no clear difference to this model.".to_owned(),
        };
        let warnings = dropping_passages(yardstick, rag).into_iter().collect();
        Self { warnings, ..Self::of(gain.outcome(), finding) }
    }
}

fn winner(yardstick: &Yardstick) -> Option<String> {
    let methods: Vec<_> = yardstick.ranked(Role::Trained).filter(|it| it.is_readable()).collect();
    let [best, next, ..] = methods[..] else { return None };
    let lead = yardstick.lead(best, next);
    let first = format!("{} ranks first of {} trained methods", best.name, methods.len());
    let (size, next) = (points(&lead), &next.name);
    Some(match lead.outcome() {
        Outcome::Better => format!("{first}, {size} ahead of {next}."),
        _ if lead.value == 0.0 => format!("{first}, level with {next}."),
        _ => format!("{first}, but its lead of {size} over {next} is within noise."),
    })
}

fn rival_ahead(yardstick: &Yardstick, trained: &Scores) -> Option<String> {
    let rival = yardstick.ranked(Role::Rival).next()?;
    let lead = yardstick.lead(rival, trained);
    let (rival, name, size) = (&rival.name, &trained.name, points(&lead));
    match lead.outcome() {
        Outcome::Better => {
            Some(format!("With no training at all, {rival} beats {name} by {size}."))
        }
        _ if lead.value > 0.0 => Some(format!(
            "With no training at all, {rival} is {size} ahead of {name}, which is within noise."
        )),
        _ => None,
    }
}

/// Says so where the model alone clearly beats `system`, which has passages.
fn dropping_passages(yardstick: &Yardstick, system: &Scores) -> Option<String> {
    let lead = yardstick.lead(yardstick.ranked(Role::QueryOnly).next()?, system);
    (lead.outcome() == Outcome::Better).then(|| {
        let place = yardstick.place();
        format!("Dropping the passages would do better {place}, by {}.", points(&lead))
    })
}

fn points(difference: &Estimate) -> String {
    format!("{:.1} points", 100.0 * difference.value.abs())
}

fn could_not_read(system: &Scores) -> String {
    format!(
        "No verdict: {} of the replies of {} could not be read. If they are sentences, use \
         --matching contains; if they are cut off, raise sampling.max_tokens.",
        percent(system.unread_share()),
        system.name
    )
}

fn too_few_rows() -> String {
    format!(
        "No verdict: that needs at least {LEAST_ROWS} questions, on {LEAST_SUBJECTS} or more subjects."
    )
}
