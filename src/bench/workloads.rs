//! The workloads. `docs/performance.md` describes each.

use kr1_engine::{Config, Model, Request, Sampling};
use rand::RngExt;

use crate::data::{Passage, Row};
use crate::method::Learning;
use crate::model::{Chat, ChatModel, explain_device};
use crate::objective::Graded;
use crate::prompt::Prompts;
use crate::train::{Reinforce, Task, graded, warm_up};
use crate::{Method, Result, Settings, demo, random};

const QWEN_3B: &str = r#"{"model_type": "qwen2", "vocab_size": 151936, "hidden_size": 2048,
    "intermediate_size": 11008, "num_hidden_layers": 36, "num_attention_heads": 16,
    "num_key_value_heads": 2, "rope_theta": 1000000.0, "tie_word_embeddings": true}"#;
const QWEN_7B: &str = r#"{"model_type": "qwen2", "vocab_size": 152064, "hidden_size": 3584,
    "intermediate_size": 18944, "num_hidden_layers": 28, "num_attention_heads": 28,
    "num_key_value_heads": 4, "rope_theta": 1000000.0}"#;
/// The length of a synthetic question without its passages.
const BARE_TOKENS: usize = 32;
/// Synthetic prompts use ids that every real model has.
const PROMPT_IDS: u32 = 256;
/// Small enough to leave the model's replies much as they were.
const ADAPTER_NOISE: f32 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Workload {
    /// grpo-rag with KL: a 252-token prompt, 16 answers of 32 tokens
    Long,
    /// kr1 on 8 one-sentence questions, after a warm-up
    Facts,
    /// Only the sampling of `long`
    Sample,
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
    learns: bool,
}

enum Questions {
    /// Fresh random prompts of this length, with random rewards and answers that never stop early.
    Synthetic(usize),
    Real(Box<Chat>, Vec<(Row, Prompts)>),
}

impl Workload {
    /// Takes the model, the tuning, the machine and the number of questions from `given`.
    pub(super) fn prepare(self, given: &Settings) -> Result<Bench> {
        let mut settings = given.clone();
        let tuning = settings.tuning.engine_tuning();
        let (method, prompt_tokens, answer_tokens) = match self {
            Self::Facts => return facts(settings),
            Self::Long | Self::Sample => (Method::GrpoRag, 252, 32),
            Self::LongPrompt => (Method::GrpoRag, 4096, 32),
            Self::Qwen3b => (Method::Kr1, 256, 16),
            Self::Gpu | Self::Gpu7b => (Method::Kr1, 1024, 256),
        };
        settings.method = method;
        settings.objective.kl_weight = 0.04;
        (settings.sampling.temperature, settings.sampling.max_tokens) = (0.9, Some(answer_tokens));
        let learns = self != Self::Sample;
        let random = |shape| Model::random(Config::parse(shape)?, &settings.engine_options(tuning));
        let mut model = match self {
            Self::Qwen3b | Self::Gpu => random(QWEN_3B).inspect(explain_device)?,
            Self::Gpu7b => random(QWEN_7B).inspect(explain_device)?,
            _ => ChatModel::load(&settings, tuning, learns)?.engine,
        };
        model.set_reference();
        let mut rng = random::keyed("adapter", &[]);
        let mut parameters = model.parameters()?;
        parameters.iter_mut().for_each(|it| *it += rng.random_range(-ADAPTER_NOISE..ADAPTER_NOISE));
        model.set_parameters(&parameters)?;
        Ok(Bench { model, settings, questions: Questions::Synthetic(prompt_tokens), learns })
    }

    pub fn questions(self) -> usize {
        if matches!(self, Self::Facts | Self::Gpu | Self::Gpu7b) { 8 } else { 1 }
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
    let rows: Vec<&Row> = rows.iter().collect();
    let mut model = ChatModel::load(&settings, settings.tuning.engine_tuning(), true)?;
    warm_up(&mut model, &rows, 0, &settings)?;
    model.engine.set_reference();
    // From the back, where the warm-up has not been.
    let questions = model.questions(&rows, &settings, true)?.into_iter().rev();
    let questions = questions.map(|question| (question.row.clone(), question.prompts)).collect();
    let questions = Questions::Real(Box::new(model.chat), questions);
    Ok(Bench { model: model.engine, settings, questions, learns: true })
}

fn with_one_sentence(row: Row) -> Row {
    let claim = row.wrong_answers.first().unwrap_or(&row.answers[0]);
    let mut sentences = row.passages[0].text.split_inclusive(". ");
    let sentence =
        sentences.find(|sentence| sentence.contains(claim)).unwrap_or(&row.passages[0].text);
    Row { passages: vec![Passage::new(sentence.trim())], ..row }
}

fn tasks<'a>(prompts: impl Iterator<Item = &'a Prompts>) -> Vec<Task<'a>> {
    prompts.enumerate().map(|(slot, prompts)| Task { slot, prompts, context: None }).collect()
}

impl Bench {
    pub fn step(&mut self, step: usize) -> Result<()> {
        let (settings, model) = (&self.settings, &mut self.model);
        let Learning::Reinforcement(terms) = settings.method.learning() else {
            return Err(crate::Error::Input(
                "the benchmarks time reinforcement learning only".to_owned(),
            ));
        };
        let (count, adamw) = (settings.train.questions, settings.adamw(settings.learning_rate()));
        match &self.questions {
            Questions::Real(chat, all) => {
                let batch: Vec<_> =
                    all.iter().cycle().skip((step - 1) * count).take(count).collect();
                let tasks = tasks(batch.iter().map(|(_, prompts)| prompts));
                let reinforce = Reinforce::new(settings, terms, &chat.stop_tokens);
                reinforce.step(model, (step, &tasks), &adamw, &mut |answer| {
                    Ok(graded(
                        &answer.episode.grade(chat, &batch[answer.task].0, settings)?,
                        settings,
                    ))
                })?;
            }
            Questions::Synthetic(length) => {
                let mut rng = random::keyed("benchmark", &[step as u64]);
                let mut tokens =
                    |count| (0..count).map(|_| rng.random_range(0..PROMPT_IDS)).collect();
                let prompts = |_| Prompts {
                    bare: tokens(BARE_TOKENS),
                    with_passages: tokens(*length),
                    others: Vec::new(),
                };
                let prompts: Vec<Prompts> = (0..count).map(prompts).collect();
                if self.learns {
                    let reinforce = Reinforce::new(settings, terms, &[]);
                    reinforce.step(model, (step, &tasks(prompts.iter())), &adamw, &mut |_| {
                        Ok(Graded { reward: rng.random(), ..Graded::default() })
                    })?;
                } else {
                    let prompt = &prompts[0].with_passages;
                    let requests: Vec<_> = (0..16).map(|seed| Request { prompt, seed }).collect();
                    model.sample(&requests, &Sampling::new(0.9, settings.answer_tokens()))?;
                }
            }
        }
        Ok(())
    }
}
