//! The workloads: fixed steps of training or sampling.

use kr1_engine::{Config, Model, Request, Sampling};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::config::Settings;
use crate::config::method::{Cue, Learning, Method};
use crate::data::{Passage, Row};
use crate::demo;
use crate::grade::Style;
use crate::model::rollout::{Episode, OneTurn};
use crate::model::{Chat, ChatModel, explain_device};
use crate::train::objective::Graded;
use crate::train::{Grade, Learners, Lesson, Question, RowGrader, warm_up};
use crate::util::random;
use crate::{Error, Result};

const QWEN_3B: &str = r#"{"model_type": "qwen2", "vocab_size": 151936, "hidden_size": 2048,
    "intermediate_size": 11008, "num_hidden_layers": 36, "num_attention_heads": 16,
    "num_key_value_heads": 2, "rope_theta": 1000000.0, "tie_word_embeddings": true}"#;
const QWEN_7B: &str = r#"{"model_type": "qwen2", "vocab_size": 152064, "hidden_size": 3584,
    "intermediate_size": 18944, "num_hidden_layers": 28, "num_attention_heads": 28,
    "num_key_value_heads": 4, "rope_theta": 1000000.0}"#;
/// The length of a synthetic question without its passages.
const BARE_TOKENS: usize = 32;
/// Of the `natural` workload: a system prompt, a paragraph, and the paragraphs of each question.
const SYSTEM_TOKENS: u32 = 24;
const PARAGRAPH_TOKENS: usize = 100;
const PARAGRAPHS: [usize; 4] = [1, 2, 3, 5];
/// Synthetic prompts use ids that every real model has.
const PROMPT_IDS: u32 = 256;
/// Small enough to leave the model's replies much as they were.
const ADAPTER_NOISE: f32 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// The default job: 4 questions beside 1 to 5 paragraphs of 100 tokens, 4 + 4 answers of 20
    Natural,
    /// grpo-rag with KL: a 252-token prompt, 16 answers of 32 tokens
    Long,
    /// kr1 on 8 one-sentence questions, after a warm-up
    Facts,
    /// Only the sampling of `long`
    Sample,
    /// `sample` with a single answer
    SampleOne,
    /// Only reading a 1,000-token prompt
    Prefill,
    /// `long` with a 4,096-token prompt
    LongPrompt,
    /// kr1 with random weights in the shapes of Qwen2.5-3B: 256 tokens, 8 + 8 answers of 16
    #[value(name = "qwen-3b")]
    #[serde(rename = "qwen-3b")]
    Qwen3b,
    /// `qwen-3b` at a GPU's size: 8 questions of 1,024 tokens, 8 + 8 answers of 256
    Gpu,
    /// `gpu` in the shapes of Qwen2.5-7B
    #[value(name = "gpu-7b")]
    #[serde(rename = "gpu-7b")]
    Gpu7b,
}

pub(super) struct Bench {
    pub model: Model,
    settings: Settings,
    questions: Questions,
    /// How many answers a step samples, if it does not learn.
    only_samples: Option<u64>,
}

enum Questions {
    /// Fresh random prompts, with random rewards and answers that never stop early.
    Synthetic(Prompts),
    Real(Box<Chat>, Vec<Lesson>),
}

#[derive(Clone, Copy)]
enum Prompts {
    OfLength(usize),
    /// A system prompt that all share, and then one or several paragraphs.
    Paragraphs,
}

impl Workload {
    /// Takes the model, the tuning, the machine and the number of questions from `given`.
    pub(super) fn prepare(self, given: &Settings) -> Result<Bench> {
        let mut settings = given.clone();
        // The workloads are fixed, whatever training's defaults are.
        let samples = if self == Self::Natural { 4 } else { 8 };
        (settings.sampling.parametric, settings.sampling.contextual) = (samples, samples);
        (settings.prompt.style, settings.sampling.top_p) = (Style::Direct, 1.0);
        let tuning = settings.tuning.engine_tuning();
        let (method, prompts, answer_tokens) = match self {
            Self::Facts => return facts(settings),
            Self::Natural => (Method::Kr1, Prompts::Paragraphs, 20),
            Self::Long | Self::Sample | Self::SampleOne => {
                (Method::GrpoRag, Prompts::OfLength(252), 32)
            }
            Self::Prefill => (Method::GrpoRag, Prompts::OfLength(1000), 1),
            Self::LongPrompt => (Method::GrpoRag, Prompts::OfLength(4096), 32),
            Self::Qwen3b => (Method::Kr1, Prompts::OfLength(256), 16),
            Self::Gpu | Self::Gpu7b => (Method::Kr1, Prompts::OfLength(1024), 256),
        };
        settings.method = method;
        settings.objective.kl_weight = if self == Self::Natural { 0.0 } else { 0.04 };
        (settings.sampling.temperature, settings.sampling.max_tokens) = (0.9, Some(answer_tokens));
        let only_samples = match self {
            Self::Sample => Some(16),
            Self::SampleOne | Self::Prefill => Some(1),
            _ => None,
        };
        let random =
            |shape| Model::random(Config::parse(shape)?, &settings.engine_options(tuning, true));
        let mut model = match self {
            Self::Qwen3b | Self::Gpu => random(QWEN_3B).inspect(explain_device)?,
            Self::Gpu7b => random(QWEN_7B).inspect(explain_device)?,
            _ => ChatModel::load(&settings, tuning, only_samples.is_none())?.engine,
        };
        model.set_reference();
        let mut rng = random::keyed("adapter", &[]);
        let mut parameters = model.parameters()?;
        parameters.iter_mut().for_each(|it| *it += rng.random_range(-ADAPTER_NOISE..ADAPTER_NOISE));
        model.set_parameters(&parameters)?;
        Ok(Bench { model, settings, questions: Questions::Synthetic(prompts), only_samples })
    }

    pub fn questions(self) -> usize {
        match self {
            Self::Natural => PARAGRAPHS.len(),
            Self::Facts | Self::Gpu | Self::Gpu7b => 8,
            _ => 1,
        }
    }
}

/// On the settings' training file, or else on the sentences that state the built-in facts.
fn facts(mut settings: Settings) -> Result<Bench> {
    (settings.sampling.max_tokens, settings.warmup.steps) = (Some(6), 12);
    settings.train.learning_rate = Some(3e-4);
    let rows = match &settings.train_file {
        Some(path) => crate::data::read(path, &settings.data)?.rows,
        None => demo::facts::built_in().train.into_iter().map(with_one_sentence).collect(),
    };
    let mut model = ChatModel::load(&settings, settings.tuning.engine_tuning(), true)?;
    warm_up(&mut model, &rows.iter().collect::<Vec<_>>(), 0, &settings)?;
    model.engine.set_reference();
    let mut questions = Question::of_rows(&mut model, &rows, &settings)?;
    // From the back, where the warm-up has not been.
    questions.reverse();
    let questions =
        Questions::Real(Box::new(model.chat), questions.into_iter().map(lesson).collect());
    Ok(Bench { model: model.engine, settings, questions, only_samples: None })
}

fn with_one_sentence(row: Row) -> Row {
    let claim = row.wrong_answers.first().unwrap_or(&row.answers[0]);
    let mut sentences = row.passages[0].text.split_inclusive(". ");
    let sentence =
        sentences.find(|sentence| sentence.contains(claim)).unwrap_or(&row.passages[0].text);
    Row { passages: vec![Passage::new(sentence.trim())], ..row }
}

struct RandomRewards(ChaCha8Rng);

impl Grade for RandomRewards {
    fn grade(&mut self, _: &Row, _: &mut Episode) -> Result<Graded> {
        Ok(Graded { reward: self.0.random(), ..Graded::default() })
    }
}

impl Prompts {
    fn lesson(self, index: usize, settings: &Settings, rng: &mut ChaCha8Rng) -> Lesson {
        let (shared, own) = match self {
            Self::OfLength(tokens) => (0, tokens),
            Self::Paragraphs => (
                SYSTEM_TOKENS,
                BARE_TOKENS + PARAGRAPHS[index % PARAGRAPHS.len()] * PARAGRAPH_TOKENS,
            ),
        };
        let mut prompt =
            |own| (0..shared).chain((0..own).map(|_| rng.random_range(0..PROMPT_IDS))).collect();
        lesson(Question::new(Row::default(), prompt(BARE_TOKENS), prompt(own), settings))
    }
}

fn lesson(question: Question) -> Lesson {
    Lesson { questions: vec![question], examples: Vec::new() }
}

impl Bench {
    /// Returns how many tokens it sampled.
    pub fn step(&mut self, step: usize) -> Result<f64> {
        let (settings, model) = (&self.settings, &mut self.model);
        if settings.recipe().learning != Learning::Reinforcement {
            return Err(Error::Input("the benchmarks time reinforcement learning only".to_owned()));
        }
        let count = settings.train.questions;
        let adamw = &settings.adamw(settings.learning_rate());
        let log = match &self.questions {
            Questions::Real(chat, all) => {
                let lessons: Vec<_> =
                    all.iter().cycle().skip((step - 1) * count).take(count).collect();
                let grader = &mut RowGrader { chat, settings, reward: None, program: None };
                Learners::new(settings, &OneTurn, &chat.stop_tokens)
                    .step(model, step, &lessons, grader, adamw)?
            }
            Questions::Synthetic(prompts) => {
                let mut rng = random::keyed("benchmark", &[step as u64]);
                let lessons: Vec<_> =
                    (0..count).map(|index| prompts.lesson(index, settings, &mut rng)).collect();
                if let Some(answers) = self.only_samples {
                    let prompt = lessons[0].questions[0].prompt(Cue::Contextual);
                    let requests: Vec<_> =
                        (0..answers).map(|seed| Request { prompt, seed }).collect();
                    let sampling = Sampling::new(0.9, settings.answer_tokens());
                    let answers = model.sample(&requests, &sampling)?;
                    return Ok(answers.iter().map(|it| it.tokens.len() as f64).sum());
                }
                let learners = Learners::new(settings, &OneTurn, &[]);
                learners.step(
                    model,
                    step,
                    &Vec::from_iter(&lessons),
                    &mut RandomRewards(rng),
                    adamw,
                )?
            }
        };
        Ok(log.metrics.answer_tokens.unwrap_or(0.0) * log.samples.len() as f64)
    }
}
