//! An evaluation from start to end: the untrained systems, a run's trained policy, and its costs.

use std::collections::HashSet;

use clap::ValueEnum;

use super::costs::{Costs, PROBES, ProbeResults};
use super::evaluation::{Evaluation, Role, System, TrainedOn};
use super::evaluator::{Evaluator, Query};
use super::knowledge::known_answers;
use super::models::{Models, Weights};
use super::stored::changed_settings;
use crate::config::method::{Cue, QUERY_ONLY, RAG, UNTOUCHED, UntrainedBaseline};
use crate::config::{PromptSettings, Settings};
use crate::data::Row;
use crate::grade::{Reply, Style};
use crate::guard::Guard;
use crate::run::Run;
use crate::search::rollouts::Rollouts;
use crate::util::console::note;
use crate::util::stats::{mean, share};
use crate::{Error, Result};

/// Room for a sentence, where the run's own replies are shorter.
const LEAST_PROBE_TOKENS: usize = 32;
const CHAT_TOKENS: usize = 96;
/// The system that answers through a guard.
pub(crate) const GUARD: &str = "guard";

/// What to measure beyond `query-only` and `rag`.
#[derive(Default)]
pub(crate) struct ExtraSystems {
    pub baselines: Vec<UntrainedBaseline>,
    /// The rows on which a baseline's setting is chosen.
    pub validation: Vec<Row>,
    /// Adds the system `guard`: the model, or a run's policy, behind this.
    pub guard: Option<Guard>,
}

/// How the published model does on the built-in sets, and which obscure facts it does not know.
#[derive(Clone)]
pub(crate) struct PublishedProbes {
    results: ProbeResults,
    obscure_rows: Vec<Row>,
}

/// Measures `settings.model` on the rows, greedily and with no warm-up. For a run folder, the
/// starting model stands beside the trained one, and the result is kept in the folder. Rows
/// that the run was trained on are left out.
pub fn evaluate(settings: &Settings, name: &str, rows: &[Row]) -> Result<Evaluation> {
    evaluate_with(settings, name, rows, &ExtraSystems::default())
}

pub(crate) fn evaluate_with(
    settings: &Settings,
    name: &str,
    rows: &[Row],
    extras: &ExtraSystems,
) -> Result<Evaluation> {
    settings.check()?;
    let run = Run::named(&settings.model)?;
    run.iter().try_for_each(Run::check_base_folder)?;
    let kinds = extras.baselines.iter().map(|baseline| baseline.rollout());
    let kinds = kinds.chain(run.iter().map(|run| run.settings.recipe().rollout));
    let models = Models::local(run.as_ref(), Rollouts::open(kinds, settings)?);
    let (rows, trained_on) = TrainedOn::leave_out(rows, &rows_behind(&settings.model)?);
    let mut evaluation = Evaluator::new(settings, models).evaluate(name, &rows, extras)?;
    evaluation.trained_on = trained_on;
    if let Some(run) = &run {
        evaluation.changed_settings = changed_settings(settings)?;
        let kept =
            evaluation.keep_in(run).and_then(|_| run.remember_wrong_share(settings.wrong_share));
        // A run on a read-only disk can still be measured.
        if let Err(cause) = kept {
            note(&format!("warning: {cause}"));
        }
    }
    Ok(evaluation)
}

/// The rows that a run was trained on, with those of the runs that it went on from. A published
/// model has none.
pub(crate) fn rows_behind(model: &str) -> Result<Vec<Row>> {
    let (mut rows, mut model, mut seen) = (Vec::new(), model.to_owned(), HashSet::new());
    while let Some(run) = Run::named(&model)?.filter(|_| seen.insert(model.clone())) {
        match run.trained_rows()? {
            Some(own) => rows.extend(own),
            None => note(&format!(
                "{model} did not store its training rows, and their file is gone or has changed, \
                 so none can be left out of the test."
            )),
        }
        model = run.settings.model;
    }
    Ok(rows)
}

impl Evaluator<'_> {
    /// Every system, the trained one last.
    pub fn evaluate(
        &mut self,
        name: &str,
        rows: &[Row],
        extras: &ExtraSystems,
    ) -> Result<Evaluation> {
        if rows.is_empty() {
            return Err(Error::Input("there are no rows to evaluate on".to_owned()));
        }
        let run = self.models.run();
        // The published weights answer first, so that the model is loaded once.
        let published = run.and_then(|_| self.probe_published());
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
            let replies = self.guarded(Query::new(GUARD, rows, weights, self.settings), guard)?;
            systems.push(System::new(GUARD, Role::Rival, replies));
        }
        Ok(Evaluation::new(name, rows, systems))
    }

    /// The built-in prompts may not fit a run's limits, which must not keep its rows from being measured.
    pub fn probe_published(&mut self) -> Option<PublishedProbes> {
        let mut probe = || -> Result<_> {
            let rows = PROBES.obscure_rows();
            let alone =
                self.probe_replies("obscure facts", &rows, Weights::Published, Cue::Parametric)?;
            let known = known_answers(&rows, &alone);
            let unknown = rows.into_iter().zip(known).filter(|(_, is_known)| !is_known);
            let obscure_rows: Vec<Row> = unknown.map(|(row, _)| row).collect();
            let results = self.probe(Weights::Published, &obscure_rows)?;
            Ok(PublishedProbes { results, obscure_rows })
        };
        let warn = |cause: &Error| {
            note(&format!("warning: the costs of training are not measured: {cause}"))
        };
        probe().inspect_err(warn).ok()
    }

    /// The run's policy against the published model, if that could be measured.
    pub fn costs(
        &mut self,
        run: &Run,
        published: Option<PublishedProbes>,
    ) -> Result<Option<Costs>> {
        let Some(PublishedProbes { results, obscure_rows }) = published else { return Ok(None) };
        let trained = self.probe(Weights::Trained(run.policy_step()), &obscure_rows)?;
        Ok(Some(Costs::new(results, trained, obscure_rows.len())))
    }

    fn probe(&mut self, weights: Weights, obscure_rows: &[Row]) -> Result<ProbeResults> {
        let mut accuracy = |name, rows: &[Row]| -> Result<f64> {
            let replies = self.probe_replies(name, rows, weights, Cue::Contextual)?;
            Ok(share(&replies, |reply| reply.correct).max(0.0))
        };
        let private_facts = accuracy("private facts", &PROBES.private_rows())?;
        let obscure_facts = accuracy("obscure facts", obscure_rows)?;
        let unmarked_updates = accuracy("updates", &PROBES.update_rows(false))?;
        let trusted_updates = accuracy("trusted updates", &PROBES.update_rows(true))?;

        // As any client would chat with it, with no instruction of ours.
        let mut chatting = Settings { prompt: PromptSettings::default(), ..self.settings.clone() };
        chatting.prompt.style = Style::Natural;
        chatting.sampling.max_tokens = Some(CHAT_TOKENS);
        let prompts = PROBES.chat_rows();
        let replies =
            self.generations(Query::new("ordinary chat", &prompts, weights, &chatting))?;
        let chat_replies: Vec<String> = replies.into_iter().map(|reply| reply.text).collect();
        let chat_words =
            mean(chat_replies.iter().map(|text| text.split_whitespace().count() as f64));
        Ok(ProbeResults {
            private_facts,
            obscure_facts,
            unmarked_updates,
            trusted_updates,
            chat_words,
            chat_replies,
        })
    }

    fn probe_replies(
        &mut self,
        name: &str,
        rows: &[Row],
        weights: Weights,
        cue: Cue,
    ) -> Result<Vec<Reply>> {
        let mut settings = self.settings.clone();
        settings.sampling.max_tokens = Some(settings.answer_tokens().max(LEAST_PROBE_TOKENS));
        let query = Query { cue, ..Query::new(name, rows, weights, &settings) };
        Ok(settings.grader().for_sentences().grade_all(&self.generations(query)?, rows))
    }

    /// In the order of the tables: those without passages first.
    pub fn untrained(&mut self, rows: &[Row], extras: &ExtraSystems) -> Result<Vec<System>> {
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
