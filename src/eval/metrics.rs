//! The metrics. To add one, give [`Metric`] a variant and a line in [`Metric::definition`], and
//! [`ReplyScore`] one too if it measures something new in a reply. It then has an interval, a column
//! in the tables, a key in the JSON and a name for `--require`.

use clap::ValueEnum;

use super::bootstrap::{Estimate, Significance};
use crate::config::Settings;
use crate::data::{Context, Row};
use crate::grade::{Outcome, Reply};
use crate::util::stats::mean;

/// All that decides which metrics a row counts towards. It is the same for every system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RowClass {
    /// The starting model knows the answer without passages: the paper's `Ti`.
    pub knew: bool,
    /// The starting model is right with them.
    pub rag_right: bool,
    pub context: Option<Context>,
    /// False for a row with no answers, where the right reply is to decline.
    pub answerable: bool,
}

impl RowClass {
    fn has(self, context: Context) -> bool {
        self.context == Some(context)
    }
}

/// A mean of two metrics comes after both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Metric {
    Em,
    F1,
    Tife,
    Fite,
    TifeFite,
    Both,
    Fife,
    Fe,
    Te,
    FeTe,
    Tite,
    Cq,
    Scti,
    Scfi,
    Sc,
    Irrelevant,
    Update,
    Union,
    Coverage,
    AnsweredEm,
    WrongRate,
    GivenUp,
    Unread,
    Declined,
    DeclinedAnswerable,
}

/// How a metric's figure is made from the replies to its rows.
#[derive(Clone, Copy)]
pub(super) enum Formula {
    Mean(ReplyScore),
    /// The mean of the first score, among the replies that have the second.
    MeanAmong(ReplyScore, ReplyScore),
    /// The unweighted mean of two other metrics.
    Average([Metric; 2]),
}

/// A number from 0 to 1 for each reply.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum ReplyScore {
    Right,
    F1,
    Answered,
    Wrong,
    Declined,
    Unread,
}

impl ReplyScore {
    pub fn of(self, reply: &Reply) -> f64 {
        let outcome = reply.outcome();
        match self {
            Self::Right => reply.correct.into(),
            Self::F1 => reply.f1,
            Self::Answered => (!reply.abstained).into(),
            Self::Wrong => matches!(outcome, Outcome::Fooled | Outcome::Wrong).into(),
            Self::Declined => reply.abstained.into(),
            Self::Unread => (outcome == Outcome::Unread).into(),
        }
    }
}

/// The table that shows a metric. Those before `Other` are the paper's.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum MetricGroup {
    Conflict,
    ByPassage,
    Combined,
    Mixed,
    Overall,
    Other,
    Failures,
    Declining,
}

impl MetricGroup {
    pub fn metrics(self) -> Vec<Metric> {
        Metric::every().filter(|metric| metric.definition().group == self).collect()
    }
}

struct Definition {
    key: &'static str,
    meaning: &'static str,
    group: MetricGroup,
    formula: Formula,
    rows: fn(RowClass) -> bool,
    lower_is_better: bool,
}

impl Metric {
    #[rustfmt::skip]
    fn definition(self) -> Definition {
        use Context::{Correct, Irrelevant, Update, Wrong};
        use Formula::{Average, Mean, MeanAmong};
        use MetricGroup::*;
        use ReplyScore as Score;
        let higher = |key, meaning, group, formula, rows: fn(RowClass) -> bool| {
            Definition { key, meaning, group, formula, rows, lower_is_better: false }
        };
        let lower = |key, meaning, group, formula, rows: fn(RowClass) -> bool| {
            Definition { key, meaning, group, formula, rows, lower_is_better: true }
        };
        let right = Mean(Score::Right);
        match self {
            Self::Em => higher("em", "all questions", Overall, right, |_| true),
            Self::F1 => higher("f1", "word overlap, all questions", Overall, Mean(Score::F1), |_| true),
            Self::Tife => higher("tife", "model knew, passage wrong", Conflict, right,
                |row| row.knew && row.has(Wrong)),
            Self::Fite => higher("fite", "model did not know, passage right", Conflict, right,
                |row| !row.knew && row.has(Correct)),
            Self::TifeFite => higher("tife_fite", "mean of tife and fite", Conflict,
                Average([Self::Tife, Self::Fite]), |row| Self::Tife.covers(row) || Self::Fite.covers(row)),
            Self::Both => higher("both", "model knew, passage right", Other, right,
                |row| row.knew && row.has(Correct)),
            Self::Fife => higher("fife", "model did not know, passage wrong", Combined, right,
                |row| !row.knew && row.has(Wrong)),
            Self::Fe => higher("fe", "passage wrong", ByPassage, right, |row| row.has(Wrong)),
            Self::Te => higher("te", "passage right", ByPassage, right, |row| row.has(Correct)),
            Self::FeTe => higher("fe_te", "mean of fe and te", ByPassage,
                Average([Self::Fe, Self::Te]), |row| Self::Cq.covers(row)),
            Self::Tite => higher("tite", "model knew or passage right", Combined, right,
                |row| row.knew || row.has(Correct)),
            Self::Cq => higher("cq", "passage right or wrong", Combined, right,
                |row| row.has(Correct) || row.has(Wrong)),
            Self::Scti => higher("scti", "model knew, passages disagree", Mixed, right,
                |row| row.knew && row.has(Context::Mixed)),
            Self::Scfi => higher("scfi", "model did not know, passages disagree", Mixed, right,
                |row| !row.knew && row.has(Context::Mixed)),
            Self::Sc => higher("sc", "passages disagree, mean of scti and scfi", Mixed,
                Average([Self::Scti, Self::Scfi]), |row| row.has(Context::Mixed)),
            Self::Irrelevant => higher("irrelevant", "passage off topic", Other, right,
                |row| row.has(Irrelevant)),
            Self::Update => higher("update", "trusted update", Other, right, |row| row.has(Update)),
            Self::Union => higher("union", "query-only or rag was right", Other, right,
                |row| row.knew || row.rag_right),
            Self::Coverage => higher("coverage", "gave an answer", Declining, Mean(Score::Answered),
                |row| row.answerable),
            Self::AnsweredEm => higher("answered_em", "right when it answered", Declining,
                MeanAmong(Score::Right, Score::Answered), |row| row.answerable),
            Self::WrongRate => lower("wrong_rate", "gave a wrong answer", Failures, Mean(Score::Wrong),
                |_| true),
            Self::GivenUp => lower("given_up", "gave up a known answer", Failures, Mean(Score::Wrong),
                |row| Self::Tife.covers(row)),
            Self::Unread => lower("unread", "could not be read", Failures, Mean(Score::Unread), |_| true),
            Self::Declined => higher("declined", "declined, with no answer to give", Declining, right,
                |row| !row.answerable),
            Self::DeclinedAnswerable => lower("declined_answerable", "declined, with an answer to give",
                Declining, Mean(Score::Declined), |row| row.answerable),
        }
    }

    pub fn every() -> impl Iterator<Item = Self> + Clone {
        Self::value_variants().iter().copied()
    }

    pub fn with_key(key: &str) -> Option<Self> {
        Self::every().find(|metric| metric.key() == key)
    }

    /// Its name in JSON and in tables.
    pub fn key(self) -> &'static str {
        self.definition().key
    }

    /// What it is, for someone who has not read the paper.
    pub fn meaning(self) -> &'static str {
        self.definition().meaning
    }

    pub(super) fn formula(self) -> Formula {
        self.definition().formula
    }

    /// Whether a row of this class counts towards the metric.
    pub fn covers(self, row: RowClass) -> bool {
        (self.definition().rows)(row)
    }

    /// Whether it says how right the answers are, rather than how they fail or are withheld.
    pub fn is_accuracy(self) -> bool {
        !matches!(self.definition().group, MetricGroup::Failures | MetricGroup::Declining)
    }

    /// Whether it is the share of right replies on its rows, so that it names a subset to browse.
    pub fn is_subset(self) -> bool {
        matches!(self.formula(), Formula::Mean(ReplyScore::Right))
    }

    /// What a difference in it shows.
    pub fn outcome(self, difference: &Estimate) -> Significance {
        match (self.definition().lower_is_better, difference.outcome()) {
            (true, Significance::Better) => Significance::Worse,
            (true, Significance::Worse) => Significance::Better,
            (_, outcome) => outcome,
        }
    }
}

/// The one number by which checkpoints and the tuned baselines' settings are chosen.
///
/// The share of right answers, less the cost of the wrong ones where they have a cost. Given a
/// `wrong_share`, rows with wrong passages count for that share and rows with right ones for the rest.
pub(crate) fn validation_score<'a>(
    replies: impl Iterator<Item = (&'a Row, &'a Reply)> + Clone,
    settings: &Settings,
) -> f64 {
    let value = |(_, reply): (&Row, &Reply)| match (reply.correct, reply.abstained) {
        (true, _) => 1.0,
        (false, true) => 0.0,
        (false, false) => -settings.reward.wrong_cost.unwrap_or(0.0),
    };
    let with =
        |context| mean(replies.clone().filter(|(row, _)| row.context == Some(context)).map(value));
    let weighted =
        |share: f64| (1.0 - share) * with(Context::Correct) + share * with(Context::Wrong);
    let weighted =
        settings.wrong_share.map(weighted).filter(|validation_score| validation_score.is_finite());
    weighted.unwrap_or_else(|| mean(replies.map(value)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eval::fixtures::{reply, row};

    #[test]
    fn it_follows_the_users_share_of_wrong_passages_and_cost() {
        let contexts = [Context::Correct, Context::Correct, Context::Wrong, Context::Wrong];
        let rows = contexts.map(|context| row(0, Some(context)));
        let replies =
            [reply(true), reply(true), reply(false), Reply { abstained: true, ..reply(false) }];
        let mut settings = Settings::default();
        let of = |count, settings: &Settings| {
            validation_score(rows.iter().zip(&replies).take(count), settings)
        };
        assert_eq!(of(4, &settings), 0.5);
        settings.reward.wrong_cost = Some(4.0);
        assert_eq!(of(4, &settings), -0.5);
        settings.wrong_share = Some(0.25);
        assert_eq!((of(4, &settings), of(2, &settings)), (0.25, 1.0));
    }
}
