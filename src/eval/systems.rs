//! Has a model, or a run's starting and trained policies, answer a set of rows.

use clap::ValueEnum;

use super::examiner::{Exam, Weights};
use super::{Evaluation, Examiner, Role, System};
use crate::console::note;
use crate::data::Row;
use crate::method::Cue;
use crate::run::Run;
use crate::search::Manner;
use crate::{Error, Method, Result, Settings, Style};

const UNTOUCHED: &str = "untouched";
const QUERY_ONLY: &str = "query-only";
const RAG: &str = "rag";

/// The untrained systems that must be asked for.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Baseline {
    /// Chain of thought: the question alone, with reasoning
    Cot,
    /// A warning in the prompt that the passages may be wrong
    Warning,
    /// Context-aware decoding
    Cad,
    /// The model's own answer where it is confident
    Router,
    /// Searching an index while answering
    SearchO1,
}

impl Baseline {
    /// Those that are tuned on validation rows.
    pub const RIVALS: [Self; 3] = [Self::Warning, Self::Cad, Self::Router];

    pub fn named(name: &str) -> Option<Self> {
        Self::from_str(name, false).ok()
    }
}

pub(crate) fn is_untrained_system(name: &str) -> bool {
    [UNTOUCHED, QUERY_ONLY, RAG].contains(&name) || Baseline::named(name).is_some()
}

/// What to measure beyond `query-only` and `rag`.
#[derive(Default)]
pub(crate) struct Extras {
    pub baselines: Vec<Baseline>,
    /// What the rivals are tuned on.
    pub validation: Vec<Row>,
}

/// Measures `settings.model` on the rows, greedily and with no warm-up. For a run folder, the
/// starting model stands beside the trained one, and the result is kept in the folder.
pub fn evaluate(settings: &Settings, name: &str, rows: &[Row]) -> Result<Evaluation> {
    evaluate_with(settings, name, rows, &Extras::default())
}

pub(crate) fn evaluate_with(
    settings: &Settings,
    name: &str,
    rows: &[Row],
    extras: &Extras,
) -> Result<Evaluation> {
    settings.check()?;
    if rows.is_empty() {
        return Err(Error::Input("there are no rows to evaluate on".to_owned()));
    }
    let run = Run::named(&settings.model)?;
    let searches = run.as_ref().is_some_and(|run| run.settings.method == Method::SearchR1);
    if searches || extras.baselines.contains(&Baseline::SearchO1) {
        // Refused now, not after the other systems have answered.
        crate::search::open_index(settings)?;
    }
    let mut examiner = Examiner::new(settings, run.as_ref());
    let mut systems = examiner.baselines(rows, extras)?;
    if let Some(run) = &run {
        if !run.is_finished() {
            note(&format!("The run is unfinished: this is its step {}.", run.policy_step()));
        }
        systems.push(examiner.trained(rows)?);
    }
    let evaluation = Evaluation { name: name.to_owned(), rows: rows.to_vec(), systems };
    if let Some(run) = &run {
        let report =
            run.save_evaluation(&evaluation).and_then(|()| run.write_report(settings.wrong_share));
        // A run on a read-only disk can still be measured.
        note(
            &report.map_or_else(
                |it| format!("warning: {it}"),
                |it| format!("Report: {}", it.display()),
            ),
        );
    }
    Ok(evaluation)
}

impl Examiner<'_> {
    /// The untrained systems.
    pub fn baselines(&mut self, rows: &[Row], extras: &Extras) -> Result<Vec<System>> {
        let weights = if self.run.is_some() { Weights::Start } else { Weights::Untouched };
        let start = Exam { name: RAG, rows, weights, settings: self.settings };
        let mut systems = Vec::new();
        if self.run.is_some_and(|run| run.origin.warmed_up) {
            let exam = Exam { name: UNTOUCHED, weights: Weights::Untouched, ..start };
            systems.push(self.prompted(exam, Role::Baseline, Cue::Contextual)?);
        }
        systems.push(self.prompted(
            Exam { name: QUERY_ONLY, ..start },
            Role::QueryOnly,
            Cue::Parametric,
        )?);
        let asked = Baseline::value_variants().iter().filter(|it| extras.baselines.contains(it));
        let (before_rag, after_rag): (Vec<Baseline>, Vec<_>) =
            asked.partition(|&&it| it == Baseline::Cot);
        for baseline in before_rag {
            systems.push(self.baseline(baseline, start, &extras.validation)?);
        }
        systems.push(self.prompted(start, Role::Rag, Cue::Contextual)?);
        for baseline in after_rag {
            systems.push(self.baseline(baseline, start, &extras.validation)?);
        }
        Ok(systems)
    }

    fn baseline(&mut self, baseline: Baseline, start: Exam, validation: &[Row]) -> Result<System> {
        let value = baseline.to_possible_value().expect("no baseline is hidden");
        let exam = Exam { name: value.get_name(), ..start };
        match baseline {
            Baseline::Cot => {
                let settings = &with_reasoning(exam.settings);
                self.prompted(Exam { settings, ..exam }, Role::Baseline, Cue::Parametric)
            }
            Baseline::Warning => self.warning(exam, validation),
            Baseline::Cad => self.context_aware(exam, validation),
            Baseline::Router => self.router(exam, validation),
            Baseline::SearchO1 => {
                Ok(System::new(exam.name, Role::Baseline, self.searched(exam, Manner::Digest)?))
            }
        }
    }

    fn prompted(&mut self, exam: Exam, role: Role, cue: Cue) -> Result<System> {
        Ok(System::new(exam.name, role, self.replies(exam, cue)?))
    }

    /// The run's policy, with its confidence if it is calibrated.
    pub fn trained(&mut self, rows: &[Row]) -> Result<System> {
        let run = self.run.expect("only a run has a trained policy");
        let (name, weights) = (run.settings.system_name(), Weights::Trained(run.policy_step()));
        let exam = Exam { name: &name, rows, weights, settings: self.settings };
        let cue = run.settings.method.deployed_cue();
        let mut replies = match run.settings.method {
            Method::SearchR1 => self.searched(exam, Manner::Passages)?,
            _ => self.replies(exam, cue)?,
        };
        if let (Some(calibration), Cue::Contextual) = (run.calibration_for(self.settings)?, cue) {
            let own = self.replies(exam, Cue::Parametric)?;
            replies.iter_mut().zip(own).for_each(|(reply, own)| calibration.annotate(reply, own));
        }
        Ok(System::new(&name, Role::Trained, replies))
    }
}

/// The settings of the chain-of-thought baseline.
pub(crate) fn with_reasoning(settings: &Settings) -> Settings {
    let mut reasoning = settings.clone();
    if settings.prompt.style != Style::Reasoning {
        (reasoning.prompt.style, reasoning.prompt.instruction) = (Style::Reasoning, None);
        reasoning.sampling.max_tokens = None;
    }
    reasoning
}
