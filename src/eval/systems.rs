//! The systems of an evaluation: the untrained ones, and a run's trained policy.

use clap::ValueEnum;

use super::costs::{Conduct, Costs};
use super::evaluation::{Evaluation, Role, System};
use super::evaluator::{Evaluator, Query};
use super::models::Weights;
use crate::config::Settings;
use crate::config::method::{Cue, QUERY_ONLY, RAG, UNTOUCHED, UntrainedBaseline};
use crate::data::Row;
use crate::grade::Style;
use crate::guard::Guard;
use crate::run::Run;
use crate::util::console::note;
use crate::{Error, Result};

/// What to measure beyond `query-only` and `rag`.
#[derive(Default)]
pub(crate) struct Extras {
    pub baselines: Vec<UntrainedBaseline>,
    /// The rows on which a baseline's setting is chosen.
    pub validation: Vec<Row>,
    /// Adds the system `guard`: the model, or a run's policy, behind this.
    pub guard: Option<Guard>,
}

impl Evaluator<'_> {
    /// Every system, the trained one last.
    pub fn evaluate(&mut self, name: &str, rows: &[Row], extras: &Extras) -> Result<Evaluation> {
        if rows.is_empty() {
            return Err(Error::Input("there are no rows to evaluate on".to_owned()));
        }
        let run = self.models.run();
        // The published weights answer first, so that the model is loaded once.
        let published = run.and_then(|_| self.published_conduct());
        let mut systems = self.untrained(rows, extras)?;
        if let Some(run) = run {
            if !run.is_finished() {
                note(&format!("The run is unfinished: this is its step {}.", run.policy_step()));
            }
            let trained = self.trained(run, rows)?;
            systems.push(System { costs: self.costs(run, published)?, ..trained });
        }
        if let Some(guard) = &extras.guard {
            let weights = run.map_or(Weights::Published, |it| Weights::Trained(it.policy_step()));
            let replies = self.guarded(Query::new("guard", rows, weights, self.settings), guard)?;
            systems.push(System::new("guard", Role::Rival, replies));
        }
        Ok(Evaluation::new(name, rows, systems))
    }

    /// The built-in prompts may not fit a run's limits, which must not keep its rows from being measured.
    pub fn published_conduct(&mut self) -> Option<Conduct> {
        let warn = |cause: &Error| {
            note(&format!("warning: the costs of training are not measured: {cause}"))
        };
        self.conduct(Weights::Published).inspect_err(warn).ok()
    }

    /// The run's policy against the published model, if that could be measured.
    pub fn costs(&mut self, run: &Run, published: Option<Conduct>) -> Result<Option<Costs>> {
        let Some(published) = published else { return Ok(None) };
        Ok(Some(Costs::new(published, self.conduct(Weights::Trained(run.policy_step()))?)))
    }

    /// In the order of the tables: those without passages first.
    pub fn untrained(&mut self, rows: &[Row], extras: &Extras) -> Result<Vec<System>> {
        let run = self.models.run();
        let weights = if run.is_some() { Weights::Start } else { Weights::Published };
        let rag = Query::new(RAG, rows, weights, self.settings);
        let mut systems = Vec::new();
        if run.is_some_and(|run| !run.starts_as_published()) {
            let untouched = Query { name: UNTOUCHED, weights: Weights::Published, ..rag };
            systems.push(self.system(untouched, Role::Baseline)?);
        }
        let query_only = Query { name: QUERY_ONLY, ..rag.without_passages() };
        systems.push(self.system(query_only, Role::QueryOnly)?);
        let asked = UntrainedBaseline::value_variants().iter().copied();
        let asked = asked.filter(|baseline| extras.baselines.contains(baseline));
        let (before_rag, after_rag): (Vec<_>, Vec<_>) =
            asked.partition(|&it| it == UntrainedBaseline::Cot);
        for baseline in before_rag {
            systems.push(self.baseline(baseline, rag, &extras.validation)?);
        }
        systems.push(self.system(rag, Role::Rag)?);
        for baseline in after_rag {
            systems.push(self.baseline(baseline, rag, &extras.validation)?);
        }
        Ok(systems)
    }

    fn baseline(
        &mut self,
        baseline: UntrainedBaseline,
        rag: Query,
        validation: &[Row],
    ) -> Result<System> {
        let query = Query { name: &baseline.name(), rollout: baseline.rollout(), ..rag };
        match baseline {
            UntrainedBaseline::Cot => {
                let settings = &with_reasoning(query.settings);
                self.system(Query { settings, ..query.without_passages() }, Role::Baseline)
            }
            UntrainedBaseline::SearchO1 => self.system(query.without_passages(), Role::Baseline),
            UntrainedBaseline::Warning => self.warning(query, validation),
            UntrainedBaseline::Cad => self.context_aware(query, validation),
            UntrainedBaseline::Router => self.router(query, validation),
        }
    }

    /// The run's policy, with its confidence if it is calibrated.
    pub fn trained(&mut self, run: &Run, rows: &[Row]) -> Result<System> {
        let (name, recipe) = (run.settings.system_name(), run.settings.recipe());
        let query = Query {
            cue: recipe.deployed_cue(),
            rollout: recipe.rollout,
            ..Query::new(&name, rows, Weights::Trained(run.policy_step()), self.settings)
        };
        let mut system = self.system(query, Role::Trained)?;
        if let Some(calibration) = run.calibration_for(self.settings)?
            && query.cue == Cue::Contextual
        {
            let own = self.replies(query.without_passages())?;
            for (reply, own) in system.runs[0].iter_mut().zip(own) {
                calibration.annotate(reply, own);
            }
        }
        Ok(system)
    }
}

/// The settings of the chain-of-thought baseline.
fn with_reasoning(settings: &Settings) -> Settings {
    let mut reasoning = settings.clone();
    if settings.prompt.style != Style::Reasoning {
        (reasoning.prompt.style, reasoning.prompt.instruction) = (Style::Reasoning, None);
        reasoning.sampling.max_tokens = None;
    }
    reasoning
}
