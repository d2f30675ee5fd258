//! Has a model, or a run's starting and trained policies, answer a set of rows.

use kr1_engine::Tuning;

use super::{Evaluation, Reply, Role, System};
use crate::console::note;
use crate::data::Row;
use crate::method::Cue;
use crate::model::ChatModel;
use crate::run::{Run, files};
use crate::{Error, Result, Settings, Style};

/// Measures `settings.model` on the rows, greedily and with no warm-up. For a run folder, the
/// starting model stands beside the trained one, and the result is kept in the folder.
pub fn evaluate(settings: &Settings, name: &str, rows: &[Row]) -> Result<Evaluation> {
    evaluate_with(settings, name, rows, false)
}

pub(crate) fn evaluate_with(
    settings: &Settings,
    name: &str,
    rows: &[Row],
    with_cot: bool,
) -> Result<Evaluation> {
    settings.check()?;
    if rows.is_empty() {
        return Err(Error::Input("there are no rows to evaluate on".to_owned()));
    }
    let run = Run::named(&settings.model)?;
    let mut examiner = Examiner::new(settings, run.as_ref());
    let mut systems = examiner.baselines(rows, with_cot)?;
    if let Some(run) = &run {
        if run.saved_step() < run.settings.train.steps {
            note(&format!("The run is unfinished: this is its step {}.", run.saved_step()));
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

/// Which of a run's weights answer.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
enum Weights {
    /// The model as it was published.
    Untouched,
    Start,
    /// At this step.
    Trained(usize),
}

/// Loads the model only when it is needed: a run folder remembers the replies that it gave.
pub(crate) struct Examiner<'a> {
    settings: &'a Settings,
    run: Option<&'a Run>,
    loaded: Option<(Weights, ChatModel)>,
}

impl<'a> Examiner<'a> {
    pub fn new(settings: &'a Settings, run: Option<&'a Run>) -> Self {
        Self { settings, run, loaded: None }
    }

    /// The untrained systems.
    pub fn baselines(&mut self, rows: &[Row], with_cot: bool) -> Result<Vec<System>> {
        let settings = self.settings;
        let mut reasoning = settings.clone();
        if settings.prompt.style != Style::Reasoning {
            (reasoning.prompt.style, reasoning.prompt.instruction) = (Style::Reasoning, None);
            reasoning.sampling.max_tokens = None;
        }
        let warmed_up = self.run.is_some_and(|run| run.origin.warmed_up);
        let start = if self.run.is_some() { Weights::Start } else { Weights::Untouched };
        let all = [
            (warmed_up, "untouched", Role::Baseline, Weights::Untouched, Cue::Contextual, settings),
            (true, "query-only", Role::QueryOnly, start, Cue::Parametric, settings),
            (with_cot, "cot", Role::Baseline, start, Cue::Parametric, &reasoning),
            (true, "rag", Role::Rag, start, Cue::Contextual, settings),
        ];
        let mut systems = Vec::new();
        for (_, name, role, weights, cue, settings) in all.into_iter().filter(|system| system.0) {
            let runs = vec![self.replies(name, rows, (weights, cue, settings))?];
            systems.push(System { name: name.to_owned(), role, runs });
        }
        Ok(systems)
    }

    /// The run's last checkpoint.
    pub fn trained(&mut self, rows: &[Row]) -> Result<System> {
        let run = self.run.expect("only a run has a trained policy");
        let (name, weights) = (run.settings.system_name(), Weights::Trained(run.saved_step()));
        let cue = run.settings.method.deployed_cue();
        let runs = vec![self.replies(&name, rows, (weights, cue, self.settings))?];
        Ok(System { name, role: Role::Trained, runs })
    }

    fn replies(
        &mut self,
        name: &str,
        rows: &[Row],
        (weights, cue, settings): (Weights, Cue, &Settings),
    ) -> Result<Vec<Reply>> {
        let asked = (&settings.resolved().prompt, settings.scoring, settings.answer_tokens());
        let key = files::fingerprint(&(env!("CARGO_PKG_VERSION"), weights, cue, asked, rows));
        let memory = self
            .run
            .map(|run| run.folder.join("eval/replies").join(format!("{}.json", &key[..32])));
        if let Some(Ok(replies)) = memory.as_deref().map(files::read_json) {
            return Ok(replies);
        }
        let model = self.model(weights)?;
        let questions = model.questions(&rows.iter().collect::<Vec<_>>(), settings, false)?;
        let replies = model.answer(&format!("Evaluating {name}"), &questions, cue, settings)?;
        // Forgetting costs only time.
        let _ = memory.map(|path| files::write_json(&path, &replies));
        Ok(replies)
    }

    fn model(&mut self, weights: Weights) -> Result<&mut ChatModel> {
        let loaded = self.loaded.take().filter(|(held, _)| *held == weights);
        let model = match (loaded, self.run) {
            (Some((_, model)), _) => model,
            (None, None) => ChatModel::load(self.settings, Tuning::Frozen, false)?,
            (None, Some(run)) => {
                let base =
                    Settings { model: run.origin.base_model.clone(), ..self.settings.clone() };
                let file = match weights {
                    Weights::Untouched => None,
                    Weights::Start => Some(run.start_file()),
                    Weights::Trained(_) => Some(run.latest_file()),
                };
                let tuning =
                    file.as_ref().map_or(Tuning::Frozen, |_| run.settings.tuning.engine_tuning());
                let mut model = ChatModel::load(&base, tuning, false)?;
                file.map(|file| model.engine.load_parameters(&file)).transpose()?;
                model
            }
        };
        Ok(&mut self.loaded.insert((weights, model)).1)
    }
}
