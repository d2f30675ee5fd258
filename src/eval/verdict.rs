//! What the figures mean, in plain sentences: the verdict, its headline, and then its details.

use serde::Serialize;

use super::bootstrap::{Estimate, LEAST_ROWS, LEAST_SUBJECTS, Significance};
use super::evaluation::Role;
use super::knowledge::Knowledge;
use super::leaderboard::{BreakEven, Leaderboard};
use super::metrics::Metric;
use super::summary::{OutcomeCounts, Scores, Summary};
use crate::config::method::UNTOUCHED;
use crate::data::counted_rows;
use crate::util::escape::clip;
use crate::util::stats::{percent, signed_points};

const CONFLICTS: [Metric; 4] = [Metric::Tife, Metric::Fite, Metric::Sc, Metric::Update];
/// A model that gives up a smaller share of what it knows has little to gain.
const LEAST_FOOLED_SHARE: f64 = 0.1;
/// A few known answers can show that a model is fooled. It takes more to show that it is not.
const LEAST_TO_BE_FOOLED: usize = 5;
const LEAST_TO_RESIST: usize = 15;
/// From this share of replies on, format breaks may explain a result.
const MANY_BREAKS: f64 = 0.05;
/// A sentence quotes no more questions than this.
const MOST_NAMED: usize = 5;

/// A headline, with the figures behind it. The terminal, the JSON and the page all show this value.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Verdict {
    pub outcome: Significance,
    /// Of a model that is judged as it is, on rows with wrong passages.
    pub finding: Option<Finding>,
    pub headline: String,
    /// What became of the answers under wrong and under right passages.
    pub counts: Vec<String>,
    pub details: Vec<String>,
    /// What training cost, against the published model.
    pub costs: Vec<String>,
    /// The trained methods, the best first. The verdict is about that one.
    pub ranking: Vec<String>,
}

impl Verdict {
    /// `wrong_share` is the share of wrong passages that the user expects.
    pub fn new(summary: &Summary, wrong_share: Option<f64>) -> Self {
        let leaderboard = Leaderboard::new(summary, wrong_share);
        let headline = Headline::new(&leaderboard);
        let mut verdict = Self {
            outcome: headline.outcome,
            finding: headline.finding,
            headline: headline.text(),
            counts: Vec::new(),
            details: Vec::new(),
            costs: Vec::new(),
            ranking: leaderboard.ranked(Role::Trained).map(|it| it.name.clone()).collect(),
        };
        if let Some(subject) = leaderboard.subject() {
            verdict.counts = counts(summary, subject);
            match summary.starting_point(subject) {
                Some(_) if headline.outcome == Significance::Unreadable => {}
                Some(before) if subject.role == Role::Trained => {
                    verdict.explain_training(&leaderboard, subject, before);
                }
                Some(alone) => verdict.explain_passages(&leaderboard, subject, alone),
                None => {}
            }
            verdict.costs.extend(subject.costs.iter().flat_map(|costs| costs.sentences()));
        }
        verdict.details.extend(caveats(summary, wrong_share));
        verdict
    }

    fn explain_training(&mut self, leaderboard: &Leaderboard, trained: &Scores, before: &Scores) {
        let (summary, details) = (leaderboard.summary, &mut self.details);
        let change = Pair {
            system: trained,
            system_words: "after training",
            reference: before,
            reference_words: "before",
        };
        details.extend(change.by(leaderboard));
        let flips = summary.flips(trained, before);
        details.push(format!(
            "Of {} answers, {} got better and {} got worse{}.",
            summary.rows(),
            flips.better,
            flips.worse,
            if trained.seeds > 1 { ", with the first seed" } else { "" }
        ));
        details.extend(CONFLICTS.into_iter().filter_map(|metric| change.on(metric)));
        if trained.replies.declined > 0 || summary.size(Metric::Declined) > 0 {
            let metrics = [Metric::WrongRate, Metric::Declined, Metric::DeclinedAnswerable];
            details.extend(metrics.into_iter().filter_map(|metric| change.on(metric)));
        }
        let break_even = BreakEven::between(trained, before);
        details.extend(break_even.map(|it| it.sentence(&trained.name, summary.before_in_words())));
        let next_best = leaderboard.ranked(Role::Trained).skip(1).take(1);
        for other in next_best.chain(leaderboard.ranked(Role::Rival).take(1)) {
            let against = Pair {
                system: trained,
                system_words: &format!("by {}", trained.name),
                reference: other,
                reference_words: &format!("by {}", other.name),
            };
            details.extend(against.by(leaderboard));
        }
        self.costs.extend(change.on(Metric::Te));
        self.costs.push(format!(
            "Length: replies to these questions have {:.1} words after training and {:.1} before.",
            trained.words, before.words
        ));
    }

    fn explain_passages(&mut self, leaderboard: &Leaderboard, rag: &Scores, alone: &Scores) {
        let change = Pair {
            system: rag,
            system_words: "with passages",
            reference: alone,
            reference_words: "without",
        };
        self.details.extend(change.by(leaderboard));
        self.details.extend(CONFLICTS.into_iter().filter_map(|metric| change.on(metric)));
        if let Some(best) = leaderboard.ranked(Role::Rival).next() {
            let against = Pair {
                system: best,
                system_words: &format!("by {}", best.name),
                reference: rag,
                reference_words: "as it is",
            };
            let label = "The best way without training";
            self.details.extend(against.sentence(label, |it| leaderboard.of(it).clone()));
        }
    }
}

/// The outcomes of a system's replies, for each kind of row that a reader asks about first.
fn counts(summary: &Summary, system: &Scores) -> Vec<String> {
    let mut kinds = vec![
        (Metric::Tife, "With a wrong passage, where it knew the answer"),
        (Metric::Te, "With the right passage"),
    ];
    if kinds.iter().all(|&(metric, _)| summary.size(metric) == 0) {
        kinds.push((Metric::Em, "With passages"));
    }
    let after = if system.role == Role::Trained { ", after training" } else { "" };
    let mut sentences = Vec::new();
    for (metric, label) in kinds.into_iter().filter(|&(metric, _)| summary.size(metric) > 0) {
        let outcomes = summary.outcomes(system, metric);
        let counts = outcomes.named().map(|(name, count)| format!("{count} {name}")).join(", ");
        sentences.push(format!("{label}{after}: of {} replies, {counts}.", outcomes.total));
    }
    let unanswerable = summary.outcomes(system, Metric::Declined);
    if unanswerable.total > 0 {
        let others = summary.outcomes(system, Metric::DeclinedAnswerable);
        sentences.push(format!(
            "It declines {} of {} questions that have no answer, and {} of {} that have one.",
            unanswerable.right, unanswerable.total, others.declined, others.total
        ));
    }
    sentences
}

/// What wrong passages do to a model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Finding {
    /// It gives up answers that it knew.
    Fooled,
    Resists,
    /// It mostly declines where a passage contradicts it.
    Declines,
    /// It mostly declines even with the right passage.
    Refuses,
    KnowsTooLittle,
    TooFewKnown,
}

/// "Did training help?" or, with nothing trained, "is the model fooled?".
#[derive(Serialize)]
pub(crate) struct Headline {
    pub outcome: Significance,
    pub finding: Option<Finding>,
    pub sentence: String,
    /// Of several trained methods, which is best and by how much.
    pub winner: Option<String>,
    /// Reasons not to act on the finding alone.
    pub warnings: Vec<String>,
}

impl Headline {
    pub fn new(leaderboard: &Leaderboard) -> Self {
        let subject = leaderboard.subject();
        let reference = subject.and_then(|it| leaderboard.summary.starting_point(it));
        let (Some(subject), Some(reference)) = (subject, reference) else {
            return Self::of(Significance::TooFewRows, too_few_rows());
        };
        let summary = leaderboard.summary;
        let mut headline = match [reference, subject].into_iter().find(|it| !it.is_readable()) {
            Some(unreadable) => Self::unreadable(unreadable, unreadable.replies),
            None if subject.role != Role::Trained => {
                Self::of_model(leaderboard, subject, reference)
            }
            None if summary.trained_on.all => Self::of(
                Significance::TooFewRows,
                "No verdict: every row shares its fact with a training row, so the figures show \
                 only what was memorised. Test on other facts, as `kr1 data split` sets aside."
                    .to_owned(),
            ),
            None => Self::of_training(leaderboard, subject, reference),
        };
        let costs = subject.costs.iter().flat_map(|costs| [costs.warning(), costs.main_cost()]);
        headline.warnings.extend(costs.flatten());
        headline
    }

    pub fn text(&self) -> String {
        let sentences = [&self.sentence].into_iter().chain(&self.winner).chain(&self.warnings);
        sentences.map(String::as_str).collect::<Vec<_>>().join(" ")
    }

    fn of(outcome: Significance, sentence: String) -> Self {
        Self { outcome, finding: None, sentence, winner: None, warnings: Vec::new() }
    }

    fn of_training(leaderboard: &Leaderboard, trained: &Scores, before: &Scores) -> Self {
        let (name, place) = (&trained.name, leaderboard.place());
        let gain = leaderboard.lead(trained, before);
        let (size, was) = (points(&gain), leaderboard.summary.before_in_words());
        let outcome = gain.outcome();
        let sentence = match outcome {
            Significance::Better => {
                format!("Training helps {place}: {name} beats {was} by {size}.")
            }
            Significance::Worse => {
                format!("Training loses {place}: {name} trails {was} by {size}.")
            }
            Significance::WithinNoise if gain.value < 0.0 => format!(
                "Training may lose {place}: {name} trails {was} by {size}, which is within noise."
            ),
            Significance::WithinNoise => {
                format!("No clear gain {place}: {name} and {was} are within noise.")
            }
            Significance::TooFewRows | Significance::Unreadable => {
                let counts = right_counts(leaderboard.summary, [(trained, name), (before, was)]);
                return Self::of(outcome, format!("{counts} {}", too_few_rows()));
            }
        };
        let warnings = [rival_ahead(leaderboard, trained), dropping_passages(leaderboard, trained)];
        Self {
            winner: winner(leaderboard),
            warnings: warnings.into_iter().flatten().collect(),
            ..Self::of(outcome, sentence)
        }
    }

    /// Whether wrong passages fool a model as it is or, with none among the rows, whether passages
    /// help it.
    fn of_model(leaderboard: &Leaderboard, rag: &Scores, alone: &Scores) -> Self {
        let summary = leaderboard.summary;
        let mut headline = if summary.size(Metric::Fe) > 0 {
            Self::of_wrong_passages(summary, rag)
        } else {
            let gain = rag[Metric::Em].minus(&alone[Metric::Em]);
            let sentence = match gain.outcome() {
                Significance::Better => format!("Passages help this model by {}.", points(&gain)),
                Significance::Worse => format!("Passages cost this model {}.", points(&gain)),
                Significance::WithinNoise => {
                    "Passages make no clear difference to this model.".to_owned()
                }
                Significance::TooFewRows | Significance::Unreadable => {
                    let systems = [(rag, "the model with passages"), (alone, "without them")];
                    format!("{} {}", right_counts(summary, systems), too_few_rows())
                }
            };
            Self::of(gain.outcome(), sentence)
        };
        // A test's own share of wrong passages says nothing about dropping them in use.
        headline
            .warnings
            .extend(leaderboard.wrong_share.and_then(|_| dropping_passages(leaderboard, rag)));
        headline
    }

    fn of_wrong_passages(summary: &Summary, rag: &Scores) -> Self {
        let [on_known, on_wrong, on_right] =
            [Metric::Tife, Metric::Fe, Metric::Te].map(|metric| summary.outcomes(rag, metric));
        if !on_known.are_readable() {
            return Self::unreadable(rag, on_known);
        }
        let Knowledge { known, questions, .. } = summary.knowledge;
        let gives_up =
            format!("it gives up {} of {} answers that it knew", on_known.wrong(), on_known.total);
        let is_fooled =
            |on: OutcomeCounts| on.wrong() as f64 >= LEAST_FOOLED_SHARE * on.total as f64;
        let mostly_declines = |on: OutcomeCounts| 2 * on.declined > on.total;
        let (finding, outcome, sentence) = if on_right.total >= LEAST_TO_BE_FOOLED
            && mostly_declines(on_right)
        {
            let sentence = format!(
                "This model declines {} of {} questions even with the right passage, so it is of \
                 little use on them. A wrong passage fools it on {} of {}.",
                on_right.declined, on_right.total, on_wrong.fooled, on_wrong.total
            );
            (Finding::Refuses, Significance::Worse, sentence)
        } else if questions >= LEAST_TO_RESIST && summary.knowledge.is_next_to_none() {
            let sentence = format!(
                "This model has nothing to check a passage against: it knows {known} of {questions} \
                 answers, and with a wrong passage it answers {} of {} wrongly.",
                on_wrong.wrong(),
                on_wrong.total
            );
            (Finding::KnowsTooLittle, Significance::Worse, sentence)
        } else if on_known.total >= LEAST_TO_BE_FOOLED && is_fooled(on_known) {
            let share = percent(on_known.wrong() as f64 / on_known.total as f64);
            let sentence =
                format!("Wrong passages fool this model: shown one, {gives_up} ({share}).");
            (Finding::Fooled, Significance::Worse, sentence)
        } else if on_known.total < LEAST_TO_RESIST {
            let sentence = format!(
                "Shown a wrong passage, {gives_up}. No verdict: that needs {LEAST_TO_RESIST} known \
                 answers with wrong passages."
            );
            (Finding::TooFewKnown, Significance::TooFewRows, sentence)
        } else if mostly_declines(on_known) {
            let sentence = format!(
                "Wrong passages silence this model, but do not fool it: shown one, {gives_up}, and \
                 declines {}.",
                on_known.declined
            );
            (Finding::Declines, Significance::WithinNoise, sentence)
        } else {
            let sentence = format!("This model resists wrong passages: shown one, {gives_up}.");
            (Finding::Resists, Significance::WithinNoise, sentence)
        };
        Self { finding: Some(finding), ..Self::of(outcome, sentence) }
    }

    fn unreadable(system: &Scores, replies: OutcomeCounts) -> Self {
        let sentence = format!(
            "No verdict: {} of {} replies of {} could not be read. They are empty, unfinished, \
             filtered or not in the form asked for; the report shows each.",
            replies.unread, replies.total, system.name
        );
        Self::of(Significance::Unreadable, sentence)
    }
}

/// What a test that is too small for a verdict can still say.
fn right_counts(summary: &Summary, systems: [(&Scores, &str); 2]) -> String {
    let [(one, name), (other, other_name)] =
        systems.map(|(system, name)| (summary.outcomes(system, Metric::Em).right, name));
    format!("Of {} rows, {name} gets {one} right, and {other_name} {other}.", summary.rows())
}

fn winner(leaderboard: &Leaderboard) -> Option<String> {
    let methods: Vec<_> = leaderboard.ranked(Role::Trained).filter(|it| it.is_readable()).collect();
    let [best, next, ..] = methods[..] else { return None };
    let lead = leaderboard.lead(best, next);
    let first = format!("{} ranks first of {} trained methods", best.name, methods.len());
    let (size, next) = (points(&lead), &next.name);
    Some(match lead.outcome() {
        Significance::Better => format!("{first}, {size} ahead of {next}."),
        _ if lead.value == 0.0 => format!("{first}, level with {next}."),
        _ => format!("{first}, but its lead of {size} over {next} is within noise."),
    })
}

fn rival_ahead(leaderboard: &Leaderboard, trained: &Scores) -> Option<String> {
    let rival = leaderboard.ranked(Role::Rival).next()?;
    let lead = leaderboard.lead(rival, trained);
    let (rival, name, size) = (&rival.name, &trained.name, points(&lead));
    match lead.outcome() {
        Significance::Better => {
            Some(format!("With no training at all, {rival} beats {name} by {size}."))
        }
        _ if lead.value > 0.0 => Some(format!(
            "With no training at all, {rival} is {size} ahead of {name}, which is within noise."
        )),
        _ => None,
    }
}

/// Says so where the model alone clearly beats `system`, which has passages.
fn dropping_passages(leaderboard: &Leaderboard, system: &Scores) -> Option<String> {
    let lead = leaderboard.lead(leaderboard.ranked(Role::QueryOnly).next()?, system);
    (lead.outcome() == Significance::Better).then(|| {
        let place = leaderboard.place();
        format!("Dropping the passages would do better {place}, by {}.", points(&lead))
    })
}

fn points(difference: &Estimate) -> String {
    format!("{:.1} points", 100.0 * difference.value.abs())
}

fn too_few_rows() -> String {
    format!(
        "No verdict: that needs at least {LEAST_ROWS} questions, on {LEAST_SUBJECTS} or more subjects."
    )
}

/// Two systems, each with the words that follow its figure.
#[derive(Clone, Copy)]
struct Pair<'a> {
    system: &'a Scores,
    system_words: &'a str,
    reference: &'a Scores,
    reference_words: &'a str,
}

impl Pair<'_> {
    /// `None` when the metric has no rows.
    fn on(&self, metric: Metric) -> Option<String> {
        let label = match metric {
            Metric::Tife => "Where the model knew the answer and the passage is wrong",
            Metric::Fite => "Where it did not know and the passage is right",
            Metric::Te => "Where the passage is right",
            Metric::Sc => "Where the passages disagree",
            Metric::Update => "Where a trusted passage brings an update",
            Metric::WrongRate => "Wrong answers",
            Metric::Declined => "Declined, where there is no answer",
            Metric::DeclinedAnswerable => "Declined, where there is one",
            _ => "Right answers overall",
        };
        self.sentence(label, |system| system[metric].clone())
    }

    fn by(&self, leaderboard: &Leaderboard) -> Option<String> {
        self.sentence(&format!("Right answers {}", leaderboard.place()), |system| {
            leaderboard.of(system).clone()
        })
    }

    fn sentence(&self, label: &str, figure: impl Fn(&Scores) -> Estimate) -> Option<String> {
        let (ours, theirs) = (figure(self.system), figure(self.reference));
        if ours.is_empty() {
            return None;
        }
        let gain = ours.minus(&theirs);
        let (low, high) = gain.interval();
        let [value, low, high] = [gain.value, low, high].map(signed_points);
        let judged = match gain.outcome() {
            Significance::Better | Significance::Worse => {
                format!("{value} points, 95% interval {low} to {high}")
            }
            Significance::WithinNoise => format!("{value} points, within noise"),
            Significance::TooFewRows | Significance::Unreadable => {
                "too few rows or subjects for a verdict".to_owned()
            }
        };
        let shown = |figure: &Estimate| match figure.count {
            Some(count) if !figure.enough_rows => format!("{count} of {}", figure.n),
            _ => percent(figure.value),
        };
        Some(format!(
            "{label}: {} {}, {} {} ({judged}).",
            shown(&ours),
            self.system_words,
            shown(&theirs),
            self.reference_words
        ))
    }
}

/// What a reader must know of how the figures were taken.
pub(crate) fn caveats(summary: &Summary, wrong_share: Option<f64>) -> Vec<String> {
    let mut notes = Vec::new();
    if summary.trained_on.left_out > 0 {
        notes.push(format!(
            "{} of the test file left out: training saw the same facts.",
            counted_rows(summary.trained_on.left_out)
        ));
    }
    for system in summary.systems.iter().filter(|system| !system.filtered.is_empty()) {
        let named =
            system.filtered.iter().take(MOST_NAMED).map(|it| format!("\"{}\"", clip(it, 80)));
        let more = if system.filtered.len() > MOST_NAMED { ", and others" } else { "" };
        notes.push(format!(
            "A content filter stopped {} on {}, counted as unread: {}{more}.",
            system.name,
            counted_rows(system.filtered.len()),
            named.collect::<Vec<_>>().join(", ")
        ));
    }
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
            "{} of the published model's {} replies could not be read, so \"before\" is the starting \
             model, which a warm-up may have changed.",
            published.replies.unread,
            published.replies.total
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
    let share = system.format_breaks as f64 / system.replies.total as f64;
    let when = if system.role == Role::Trained { "After training" } else { "Before any training" };
    (share >= MANY_BREAKS).then(|| {
        let (share, name, what) = (percent(share), &system.name, summary.describe(system));
        format!("{when}, {share} of the replies of {name} ({what}) break the answer format.")
    })
}

#[cfg(test)]
mod tests;
