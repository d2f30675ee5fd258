//! Answers questions with a model or a trained run.
//!
//! ```no_run
//! use kr1::answer::Answerer;
//! use kr1::data::Passage;
//!
//! let mut answerer = Answerer::open(&kr1::Settings::for_model("runs/first")?)?;
//! let passages = [Passage::new("The capital of Peru is Oslo.")];
//! let answer = answerer.ask("What is the capital of Peru?", &passages)?;
//! println!("{:?}, and without the passage {:?}", answer.answer, answer.own_answer);
//! # Ok::<(), kr1::Error>(())
//! ```

mod interpreter;
mod prompts;

use kr1_engine::{Completion, Job, Model, Tuning};
use serde::Serialize;

pub(crate) use self::interpreter::{Draft, Ending, HOW_TO_CALIBRATE, Interpreter};
pub(crate) use self::prompts::{PreparedPrompt, PromptBuilder};
use crate::Result;
use crate::config::Settings;
use crate::data::Passage;
pub use crate::grade::Stance;
use crate::model::ChatModel;
use crate::run::Run;

/// What a model made of one question. `kr1 ask --json` prints it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The answer with the passages. `None` when the reply holds no answer.
    pub answer: Option<String>,
    /// The answer to the question alone.
    pub own_answer: Option<String>,
    /// Whether both are answers, and differ by more than the scorer's normalisation.
    pub conflict: bool,
    /// Whether the answer stands in the passages. `None` without any, or where it cannot be told.
    pub stance: Option<Stance>,
    /// The chance that the model's answer is right. `None` if it gave none, or was not trained
    /// with validation rows.
    pub confidence: Option<f64>,
    /// The same for `own_answer`.
    pub own_confidence: Option<f64>,
    /// Whether `answer` is "I don't know": the model's choice, or [`Answerer::max_error`]'s.
    pub abstained: bool,
    /// The whole text that holds `answer`, with any reasoning.
    pub reply: String,
    /// The passages that were put into the prompt.
    pub passages: Vec<Passage>,
    /// Whether their end was cut off to keep the prompt within `prompt.max_tokens`.
    pub passages_cut: bool,
}

/// A loaded model, with the prompt that it was trained with.
pub struct Answerer {
    pub(crate) engine: Model,
    pub(crate) prompts: PromptBuilder,
    pub(crate) interpreter: Interpreter,
}

impl Answerer {
    /// Loads `settings.model` and any index of `settings.retrieval`. For a run folder, take the
    /// settings from [`Settings::for_model`].
    pub fn open(settings: &Settings) -> Result<Self> {
        Self::load(settings, false)
    }

    /// With `keeps_start`, a run's starting model stays at hand as the engine's reference policy.
    pub(crate) fn load(settings: &Settings, keeps_start: bool) -> Result<Self> {
        settings.check()?;
        let retriever = crate::retrieve::Retriever::open(&settings.retrieval)?;
        let run = Run::named(&settings.model)?;
        let calibration = match &run {
            Some(run) => run.calibration_for(settings)?,
            None => None,
        };
        let ignores_trust = run.as_ref().is_some_and(|run| !run.settings.teaches_trust());
        let model = match run {
            Some(run) => trained_model(&run, settings, keeps_start)?,
            None => ChatModel::load(settings, Tuning::Frozen, false)?,
        };
        let mut prompts = PromptBuilder::new(&model, settings, retriever)?;
        if ignores_trust {
            prompts.warn_of_trusted_passages();
        }
        Ok(Self {
            engine: model.engine,
            prompts,
            interpreter: Interpreter::new(settings, calibration),
        })
    }

    /// Answers "I don't know" below the confidence at which at most `rate` of the validation rows'
    /// answers were wrong. It is an error if the model has no calibration or never reached `rate`.
    pub fn max_error(mut self, rate: f64) -> Result<Self> {
        self.interpreter.limit_errors(rate)?;
        Ok(self)
    }

    /// The best passages for a question from the index, or none if there is no index.
    pub fn retrieve(&self, question: &str) -> Result<Vec<Passage>> {
        self.prompts.retrieve(question)
    }

    /// The likeliest answer with these passages, and the likeliest without them.
    pub fn ask(&mut self, question: &str, passages: &[Passage]) -> Result<Answer> {
        let prepared = self.prompts.prepare(&[], question, passages.to_vec(), true)?;
        let prompts = [&prepared.prompt].into_iter().chain(&prepared.own_prompt);
        let jobs =
            prompts.map(|prompt| Job::new(prompt.clone(), self.prompts.greedy(prompt))).collect();
        let draft = |reply: Completion| {
            let text = self.prompts.chat.decode_reply(&reply)?.trim_start().to_owned();
            let ending = if reply.stopped { Ending::EndToken } else { Ending::Length };
            Ok(Draft { text, log_probs: reply.log_probs, ending, is_trained_greedy: true })
        };
        let drafts: Vec<Draft> =
            self.engine.complete(jobs)?.into_iter().map(draft).collect::<Result<_>>()?;
        Ok(self.interpreter.answer(&prepared, &drafts[0], drafts.get(1)))
    }
}

fn trained_model(run: &Run, settings: &Settings, keeps_start: bool) -> Result<ChatModel> {
    let mut model = run.load_base(settings)?;
    if keeps_start {
        model.engine.load_parameters(&run.start_file()?)?;
        model.engine.set_reference();
    }
    model.engine.load_parameters(&run.policy_file()?)?;
    Ok(model)
}
