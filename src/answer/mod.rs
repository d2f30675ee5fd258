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

use std::sync::Arc;

use kr1_engine::{Job, Model, Sampling, Tuning};

pub use self::interpreter::Answer;
pub(crate) use self::interpreter::{Asked, HOW_TO_CALIBRATE, Interpreter};
use crate::config::method::RolloutKind;
use crate::config::{PromptSettings, Settings};
use crate::data::Passage;
use crate::grade::Generation;
pub use crate::grade::Stance;
use crate::guard::OwnReplies;
use crate::model::prompt::{Message, Prompt, Speaker};
use crate::model::rollout::Episode;
use crate::model::{Chat, ChatModel, Prompter, greedy, is_export};
use crate::retrieve::Retriever;
use crate::run::Run;
use crate::search::rollouts::Searching;
use crate::{Error, Result};

/// A follow-up is searched for with this many turns before it, and this much of each.
const FOLLOWED_TURNS: usize = 4;
const FOLLOWED_BYTES: usize = 300;
/// No question is longer, and the rest would only slow the search.
const MAX_QUERY_BYTES: usize = 4096;

/// A loaded model, with the prompt that it was trained with.
pub struct Answerer {
    pub(crate) model: ChatModel,
    pub(crate) prompts: PromptBuilder,
    pub(crate) interpreter: Interpreter,
    /// For a run that learnt to search.
    pub(crate) searching: Option<Searching>,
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
        let run = Run::named(&settings.model)?;
        let rollout = run.as_ref().map_or(RolloutKind::OneTurn, |it| it.settings.recipe().rollout);
        let searching = Searching::open(rollout, settings)?;
        let index = Index::open(settings)?;
        let (model, calibration, knows_trust) = match &run {
            Some(run) => {
                let calibration = run.calibration_for(settings)?;
                (
                    trained_model(run, settings, keeps_start)?,
                    calibration,
                    run.settings.teaches_trust(),
                )
            }
            None => (
                ChatModel::load(settings, Tuning::Frozen, false)?,
                None,
                is_export(&settings.model)?,
            ),
        };
        let mut settings = settings.clone();
        if !knows_trust {
            settings.prompt.forget_default_trust_turn();
        }
        let interpreter = Interpreter::new(&settings, calibration);
        let prompts = PromptBuilder {
            chat: model.chat.clone(),
            positions: model.max_positions,
            limit: model.prompter(settings.asking())?.limit,
            instructed: settings.instructed_for(rollout).prompt,
            settings,
            index,
        };
        Ok(Self { model, prompts, interpreter, searching })
    }

    /// Answers "I don't know" below the confidence at which at most `rate` of the validation rows'
    /// answers were wrong. It is an error if the model has no calibration or never reached `rate`.
    pub fn max_error(mut self, rate: f64) -> Result<Self> {
        self.interpreter.limit_errors(rate)?;
        Ok(self)
    }

    /// The best passages for a question from the index, or none if there is no index.
    pub fn retrieve(&self, question: &str) -> Result<Vec<Passage>> {
        self.prompts.index.as_ref().map_or(Ok(Vec::new()), |index| index.retrieve(&[], question))
    }

    /// The likeliest answer with these passages, and the likeliest without them.
    pub fn ask(&mut self, question: &str, passages: &[Passage]) -> Result<Answer> {
        let conversation =
            Conversation { question: question.to_owned(), ..Conversation::default() };
        let PreparedPrompt { prompt, own_prompt, mut asked } =
            self.prompts.prepare(&conversation, passages.to_vec())?;
        let Self { model: ChatModel { engine, .. }, prompts, .. } = self;
        let mut replies = match &self.searching {
            Some(searching) => {
                let job = Job::new(prompt.clone(), prompts.greedy(&prompt));
                let (reply, found) =
                    searching.answer(engine, &prompts.chat, prompts.positions, &job)?;
                asked.passages.extend(found);
                [vec![reply], prompts.complete(engine, &[&own_prompt])?].concat()
            }
            None if asked.passages.is_empty() => prompts.complete(engine, &[&prompt])?,
            None => prompts.complete(engine, &[&prompt, &own_prompt])?,
        };
        let own = replies
            .drain(1..)
            .next()
            .map(|likeliest| OwnReplies { likeliest, samples: Vec::new() });
        Ok(self.interpreter.answer(&asked, &replies[0], own.as_ref()))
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

/// A question, and the turns before it.
#[derive(Default)]
pub(crate) struct Conversation {
    pub earlier: Vec<Message>,
    pub question: String,
    /// Where an application put its passages inside its messages: those messages, which the model
    /// gets as they are. `earlier` and `question` are then what is left without the passages.
    pub as_sent: Option<Box<Conversation>>,
}

impl Conversation {
    pub fn prompt<'a>(&'a self, passages: &'a [Passage]) -> Prompt<'a> {
        Prompt { earlier: &self.earlier, question: self.question.trim(), passages }
    }
}

/// The index that passages come from.
#[derive(Clone)]
pub(crate) struct Index {
    retriever: Arc<Retriever>,
    top: usize,
}

impl Index {
    pub fn open(settings: &Settings) -> Result<Option<Self>> {
        let top = settings.retrieval.top;
        Ok(Retriever::open(&settings.retrieval)?.map(|it| Self { retriever: Arc::new(it), top }))
    }

    /// A follow-up such as "And its population?" needs the turns before it, and a new subject is
    /// drowned by them. So both are searched for, and their hits are taken in turn.
    pub fn retrieve(&self, earlier: &[Message], question: &str) -> Result<Vec<Passage>> {
        fn start(text: &str, bytes: usize) -> &str {
            &text[..text.floor_char_boundary(bytes)]
        }
        let question = start(question, MAX_QUERY_BYTES);
        let turns =
            earlier.iter().rev().filter(|it| it.role != Speaker::System).take(FOLLOWED_TURNS);
        let turns: Vec<&str> = turns.map(|it| start(&it.content, FOLLOWED_BYTES)).collect();
        let whole = format!("{question} {}", turns.join(" "));
        let is_name = |word: &str| word.len() > 1 && word.starts_with(char::is_uppercase);
        let queries = match question.split_whitespace().skip(1).any(is_name) {
            _ if turns.is_empty() => vec![question],
            true => vec![question, &whole],
            false => vec![&whole, question],
        };
        let hits = self.retriever.search(&queries, self.top)?;
        let mut passages = Vec::new();
        for hit in (0..self.top).flat_map(|rank| hits.iter().filter_map(move |it| it.get(rank))) {
            if passages.len() < self.top && (queries.len() == 1 || !passages.contains(&hit.passage))
            {
                passages.push(hit.passage.clone());
            }
        }
        Ok(passages)
    }
}

/// Needs no weights, so any thread can use it while the model decodes.
pub(crate) struct PromptBuilder {
    pub chat: Chat,
    /// The most tokens that the model holds, prompt and reply together.
    pub positions: usize,
    /// The most tokens in a prompt.
    limit: usize,
    pub settings: Settings,
    /// `settings.prompt`, with any instruction to search.
    instructed: PromptSettings,
    pub index: Option<Index>,
}

/// A question, ready for the model.
pub(crate) struct PreparedPrompt {
    pub prompt: Vec<u32>,
    /// Without passages.
    pub own_prompt: Vec<u32>,
    pub asked: Asked,
}

impl PromptBuilder {
    /// The likeliest reply, as long as the settings and the room after this prompt allow.
    pub fn greedy(&self, prompt: &[u32]) -> Sampling {
        greedy(&self.chat, self.settings.reply_tokens().min(self.positions - prompt.len()))
    }

    /// Only passages are ever cut: a conversation that is too long without them is refused.
    pub fn prepare(
        &self,
        conversation: &Conversation,
        mut passages: Vec<Passage>,
    ) -> Result<PreparedPrompt> {
        if conversation.question.trim().is_empty() {
            return Err(Error::Input("the question is empty".to_owned()));
        }
        passages.retain(|passage| !passage.text.trim().is_empty());
        let encode = |prompt: Prompt, settings| {
            let prompter = Prompter { chat: &self.chat, settings, limit: self.limit };
            prompter.encode(prompt).map_err(|error| match error {
                Error::Input(cause) if !prompt.earlier.is_empty() => {
                    let count = prompt.earlier.len();
                    Error::Input(format!("counting the earlier messages ({count}), {cause}"))
                }
                other => other,
            })
        };
        let own_prompt = encode(conversation.prompt(&[]), &self.settings.prompt)?.ids;
        let whole = match &conversation.as_sent {
            Some(as_sent) => encode(as_sent.prompt(&[]), &self.instructed)?,
            None => encode(conversation.prompt(&passages), &self.instructed)?,
        };
        if whole.passages_cut {
            passages = whole.passages.begun(passages);
        }
        let asked = Asked::new(conversation.question.trim(), passages);
        let asked = Asked { passages_cut: whole.passages_cut, ..asked };
        Ok(PreparedPrompt { prompt: whole.ids, own_prompt, asked })
    }

    fn complete(&self, engine: &mut Model, prompts: &[&Vec<u32>]) -> Result<Vec<Generation>> {
        let jobs = prompts.iter().map(|&it| Job::new(it.clone(), self.greedy(it))).collect();
        let decode = |completion| {
            let reply = Episode::from(completion).decode_with_tokens(&self.chat)?;
            Ok(Generation { text: reply.text.trim_start().to_owned(), ..reply })
        };
        engine.complete(jobs)?.into_iter().map(decode).collect()
    }
}
