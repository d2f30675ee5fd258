//! Gets replies from a model or a run's weights. A run folder remembers the replies that it gave,
//! so the model is loaded only when it is needed.

use std::collections::HashMap;

use kr1_engine::{Contrast, Job, Model, Request, Tuning};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Reply;
use crate::console::Progress;
use crate::data::Row;
use crate::files;
use crate::method::Cue;
use crate::model::{ChatModel, grade, greedy};
use crate::prompt::{Prompts, Question};
use crate::run::Run;
use crate::search::{self, Manner, Searcher};
use crate::{Result, Settings};

/// Questions that search, or are decoded with a contrast, between two moves of the bar.
const QUESTIONS_PER_BATCH: usize = 32;

/// Which of a run's weights answer.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) enum Weights {
    /// The model as it was published.
    Untouched,
    Start,
    /// At this step.
    Trained(usize),
}

/// Who is asked what, under which prompt and scoring.
#[derive(Clone, Copy)]
pub(super) struct Exam<'a> {
    pub name: &'a str,
    pub rows: &'a [Row],
    pub weights: Weights,
    pub settings: &'a Settings,
}

impl Exam<'_> {
    fn label(&self) -> String {
        format!("Evaluating {}", self.name)
    }

    fn prompts_key(&self) -> String {
        files::fingerprint(&(
            &self.settings.resolved().prompt,
            self.settings.answer_tokens(),
            self.rows,
        ))
    }
}

pub(crate) struct Examiner<'a> {
    pub(super) settings: &'a Settings,
    pub(super) run: Option<&'a Run>,
    loaded: Option<(Weights, ChatModel)>,
    prompts: HashMap<String, Vec<Prompts>>,
}

impl<'a> Examiner<'a> {
    pub fn new(settings: &'a Settings, run: Option<&'a Run>) -> Self {
        Self { settings, run, loaded: None, prompts: HashMap::new() }
    }

    pub(super) fn replies(&mut self, exam: Exam, cue: Cue) -> Result<Vec<Reply>> {
        self.remembered(exam, &cue, |model, questions| {
            model.answer(&exam.label(), questions, cue, exam.settings)
        })
    }

    /// By context-aware decoding. For each row, a reply at each weight.
    pub(super) fn contrasted(&mut self, exam: Exam, weights: &[f32]) -> Result<Vec<Vec<Reply>>> {
        self.remembered(exam, &weights, |model, questions| {
            let greedy = greedy(&model.chat, exam.settings);
            let mut progress = Progress::new(&exam.label(), questions.len());
            let mut all = Vec::new();
            for batch in questions.chunks(QUESTIONS_PER_BATCH) {
                let job = |Prompts { bare, with_passages, .. }: &Prompts, weight| {
                    let mut job = Job::new(with_passages.clone(), greedy.clone());
                    job.contrast = Some(Contrast::new(bare.clone(), weight));
                    job
                };
                let jobs = batch
                    .iter()
                    .flat_map(|it| weights.iter().map(|&weight| job(&it.prompts, weight)));
                let answers = model.engine.complete(jobs.collect())?;
                for (question, answers) in batch.iter().zip(answers.chunks(weights.len())) {
                    let replies = answers
                        .iter()
                        .map(|it| grade(&model.chat, it, question.row, exam.settings));
                    all.push(replies.collect::<Result<_>>()?);
                }
                progress.advance(batch.len(), "");
            }
            Ok(all)
        })
    }

    /// Never remembered: the index may have changed.
    pub(super) fn searched(&mut self, exam: Exam, manner: Manner) -> Result<Vec<Reply>> {
        let (library, settings) =
            (&search::open_index(exam.settings)?, &search::instructed(exam.settings));
        let exam = Exam { settings, ..exam };
        let (model, questions) = self.prepared(exam, exam.prompts_key())?;
        let searcher = Searcher {
            chat: &model.chat,
            settings,
            library,
            manner,
            positions: model.max_positions,
        };
        searching_replies(&exam.label(), &mut model.engine, &searcher, &questions)
    }

    fn remembered<T: Serialize + DeserializeOwned>(
        &mut self,
        exam: Exam,
        way: &impl Serialize,
        answer: impl FnOnce(&mut ChatModel, &[Question]) -> Result<T>,
    ) -> Result<T> {
        let prompts_key = exam.prompts_key();
        let asked = (exam.weights, way, &prompts_key, exam.settings.scoring);
        let key = files::fingerprint(&(env!("CARGO_PKG_VERSION"), asked));
        let memory = self
            .run
            .map(|run| run.folder.join("eval/replies").join(format!("{}.json", &key[..32])));
        if let Some(Ok(replies)) = memory.as_deref().map(files::read_json) {
            return Ok(replies);
        }
        let (model, questions) = self.prepared(exam, prompts_key)?;
        let replies = answer(model, &questions)?;
        // Forgetting costs only time.
        let _ = memory.map(|path| files::write_json(&path, &replies));
        Ok(replies)
    }

    fn prepared<'b>(
        &mut self,
        exam: Exam<'b>,
        key: String,
    ) -> Result<(&mut ChatModel, Vec<Question<'b>>)> {
        let model = self.take_model(exam.weights)?;
        let model = &mut self.loaded.insert((exam.weights, model)).1;
        if !self.prompts.contains_key(&key) {
            let questions =
                model.questions(&exam.rows.iter().collect::<Vec<_>>(), exam.settings, false)?;
            self.prompts.insert(key.clone(), questions.into_iter().map(|it| it.prompts).collect());
        }
        let questions = exam.rows.iter().zip(self.prompts[&key].iter().cloned());
        Ok((model, questions.map(|(row, prompts)| Question { row, prompts }).collect()))
    }

    /// A run's start and checkpoints replace only the trainable weights, so the rest is read once.
    fn take_model(&mut self, weights: Weights) -> Result<ChatModel> {
        let loaded = match self.loaded.take() {
            Some((held, model)) if held == weights => return Ok(model),
            loaded => loaded.filter(|_| weights != Weights::Untouched),
        };
        let Some(run) = self.run else {
            return ChatModel::load(self.settings, Tuning::Frozen, false);
        };
        let mut model = match loaded {
            Some((_, model)) => model,
            None => run.load_base(self.settings)?,
        };
        match weights {
            Weights::Untouched => {}
            Weights::Start => model.engine.load_parameters(&run.start_file())?,
            Weights::Trained(_) => model.engine.load_parameters(&run.policy_file())?,
        }
        Ok(model)
    }
}

/// The likeliest episode on each question, scored.
pub(crate) fn searching_replies(
    label: &str,
    model: &mut Model,
    searcher: &Searcher,
    questions: &[Question],
) -> Result<Vec<Reply>> {
    let Searcher { chat, settings, .. } = *searcher;
    let mut progress = Progress::new(label, questions.len());
    let mut replies = Vec::new();
    for batch in questions.chunks(QUESTIONS_PER_BATCH) {
        let requests: Vec<_> =
            batch.iter().map(|it| Request { prompt: &it.prompts.bare, seed: 0 }).collect();
        for (question, episode) in
            batch.iter().zip(searcher.answer(model, &requests, &greedy(chat, settings))?)
        {
            let reply = episode.grade(chat, question.row, settings)?;
            replies.push(Reply { searches: Some(episode.turns.len() - 1), ..reply });
        }
        progress.advance(batch.len(), "");
    }
    Ok(replies)
}
