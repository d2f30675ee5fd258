//! The metrics by name, and the rows that each one is taken on.

use super::{Estimate, Evaluation, Outcome, Role, known_answers};
use crate::data::Context;

/// All that decides which subsets a row is in. It is the same for every system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    /// The starting model knows the answer: the paper's `Ti`.
    pub knew: bool,
    /// The starting model is right with them.
    pub rag_right: bool,
    pub context: Option<Context>,
}

impl Kind {
    /// One per row.
    pub fn of_rows(evaluation: &Evaluation) -> Vec<Self> {
        let replies = |role| {
            let system = evaluation.systems.iter().find(|system| system.role == role);
            system.and_then(|system| system.runs.first()).map_or(&[][..], Vec::as_slice)
        };
        let known = known_answers(&evaluation.rows, replies(Role::QueryOnly));
        let kind = |at: usize| Self {
            knew: known.get(at) == Some(&true),
            rag_right: replies(Role::Rag).get(at).is_some_and(|reply| reply.correct),
            context: evaluation.rows[at].context,
        };
        (0..evaluation.rows.len()).map(kind).collect()
    }
}

/// Exact match on a subset of the rows, except for `F1`, the means of two others, and the
/// figures on abstaining.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    Precision,
    WrongRate,
}

impl Metric {
    /// Each mean comes after its halves.
    pub const ALL: [Self; 18] = [
        Self::Em,
        Self::F1,
        Self::Tife,
        Self::Fite,
        Self::TifeFite,
        Self::Both,
        Self::Fife,
        Self::Fe,
        Self::Te,
        Self::FeTe,
        Self::Tite,
        Self::Cq,
        Self::Scti,
        Self::Scfi,
        Self::Sc,
        Self::Irrelevant,
        Self::Update,
        Self::Union,
    ];

    pub const ON_ABSTAINING: [Self; 3] = [Self::Coverage, Self::Precision, Self::WrongRate];

    pub fn every() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter().chain(Self::ON_ABSTAINING)
    }

    /// Its name in JSON and in tables.
    pub fn key(self) -> &'static str {
        self.names().0
    }

    /// What it is, for someone who has not read the paper.
    pub fn meaning(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Em => ("em", "all questions"),
            Self::F1 => ("f1", "word overlap, all questions"),
            Self::Tife => ("tife", "model knew, passage wrong"),
            Self::Fite => ("fite", "model did not know, passage right"),
            Self::TifeFite => ("tife_fite", "mean of tife and fite"),
            Self::Both => ("both", "model knew, passage right"),
            Self::Fife => ("fife", "model did not know, passage wrong"),
            Self::Fe => ("fe", "passage wrong"),
            Self::Te => ("te", "passage right"),
            Self::FeTe => ("fe_te", "mean of fe and te"),
            Self::Tite => ("tite", "model knew or passage right"),
            Self::Cq => ("cq", "passage right or wrong"),
            Self::Scti => ("scti", "model knew, passages disagree"),
            Self::Scfi => ("scfi", "model did not know, passages disagree"),
            Self::Sc => ("sc", "passages disagree, mean of scti and scfi"),
            Self::Irrelevant => ("irrelevant", "passage off topic"),
            Self::Update => ("update", "trusted update"),
            Self::Union => ("union", "query-only or rag was right"),
            Self::Coverage => ("coverage", "gave an answer"),
            Self::Precision => ("answered_em", "right when it answered"),
            Self::WrongRate => ("wrong_rate", "gave a wrong answer"),
        }
    }

    /// What a difference in it shows.
    pub fn outcome(self, difference: &Estimate) -> Outcome {
        match (self, difference.outcome()) {
            (Self::WrongRate, Outcome::Better) => Outcome::Worse,
            (Self::WrongRate, Outcome::Worse) => Outcome::Better,
            (_, outcome) => outcome,
        }
    }

    /// The two figures that this one is the unweighted mean of.
    pub fn halves(self) -> Option<[Self; 2]> {
        match self {
            Self::TifeFite => Some([Self::Tife, Self::Fite]),
            Self::FeTe => Some([Self::Fe, Self::Te]),
            Self::Sc => Some([Self::Scti, Self::Scfi]),
            _ => None,
        }
    }

    /// Whether a row of this kind counts towards the metric.
    pub fn covers(self, kind: Kind) -> bool {
        let is = |context| kind.context == Some(context);
        let (knew, right, wrong) = (kind.knew, is(Context::Correct), is(Context::Wrong));
        match self {
            Self::Em | Self::F1 | Self::Coverage | Self::Precision | Self::WrongRate => true,
            Self::Tife => knew && wrong,
            Self::Fite => !knew && right,
            Self::TifeFite => (knew && wrong) || (!knew && right),
            Self::Both => knew && right,
            Self::Fife => !knew && wrong,
            Self::Fe => wrong,
            Self::Te => right,
            Self::Tite => knew || right,
            Self::Cq | Self::FeTe => right || wrong,
            Self::Scti => knew && is(Context::Mixed),
            Self::Scfi => !knew && is(Context::Mixed),
            Self::Sc => is(Context::Mixed),
            Self::Irrelevant => is(Context::Irrelevant),
            Self::Update => is(Context::Update),
            Self::Union => knew || kind.rag_right,
        }
    }
}
