//! Supervised steps for what a method must be able to sample and the starting model never says:
//! a search call, or "I don't know". They are no part of the start that compared methods share.

use kr1_engine::{Policy, Sequence};

use super::question::Question;
use super::supervise::{self, Example};
use super::training_set::TrainingSet;
use super::validation::replies;
use super::warmup::MAX_ROUNDS;
use crate::Result;
use crate::config::method::Cue;
use crate::config::{Settings, WarmupSettings, When};
use crate::data::Row;
use crate::grade::calibration;
use crate::grade::{ABSTENTION, Reply};
use crate::model::ChatModel;
use crate::model::local::Local;
use crate::model::rollout::Rollout;
use crate::run::RunWriter;
use crate::util::console::note;
use crate::util::stats::mean;

/// A group of samples then holds the phrase more often than not. More would teach giving up.
const ENOUGH_ABSTENTION: f64 = 0.1;
/// Most samples then search, and the rewards can show whether that pays.
const ENOUGH_SEARCHING: f64 = 0.6;
/// The rounds' worth of questions that are used. Further rounds go through them again.
const ROUNDS_OF_QUESTIONS: usize = 2;
const CUES: [Cue; 2] = [Cue::Parametric, Cue::Contextual];

fn is_needed(settings: &Settings) -> bool {
    !settings.recipe().rollout.is_one_turn() || settings.reward.wrong_cost.is_some()
}

/// How many of the training set's first questions it uses, however few steps the run has.
pub(super) fn questions_needed(settings: &Settings) -> usize {
    let WarmupSettings { steps, rows, .. } = settings.warmup;
    if is_needed(settings) { ROUNDS_OF_QUESTIONS * steps * rows } else { 0 }
}

pub(super) fn take_if_needed(
    model: &mut ChatModel,
    rollout: &dyn Rollout,
    set: &TrainingSet,
    writer: &RunWriter,
) -> Result<()> {
    let settings = &writer.run.settings;
    if writer.run.has_supervised_start() || settings.train.steps == 0 || !is_needed(settings) {
        return Ok(());
    }
    let questions = set.questions.iter().take(questions_needed(settings));
    let questions: Vec<Question> = questions.flatten().cloned().collect();
    match (settings.warmup.when, settings.reward.wrong_cost) {
        (When::Never, Some(_)) => note(&format!(
            "warning: with no warm-up the model may never say {ABSTENTION:?}; ask for it in prompt.instruction"
        )),
        (When::Never, None) => {}
        (_, Some(_)) => teach_abstaining(model, &questions, settings)?,
        (_, None) => teach_rollout(model, rollout, &questions, settings)?,
    }
    model.engine.reset_optimizer()?;
    writer.save_supervised_start(&model.engine)
}

fn teach_rollout(
    model: &mut ChatModel,
    rollout: &dyn Rollout,
    questions: &[Question],
    settings: &Settings,
) -> Result<()> {
    let WarmupSettings { steps, rows, .. } = settings.warmup;
    note("Warming up: supervised steps teach it to search.");
    let mut questions = questions.iter().cycle();
    for step in 0..MAX_ROUNDS * steps {
        let (mut examples, mut calls) = (Vec::new(), Vec::new());
        for Question { row, prompts, .. } in questions.by_ref().take(rows) {
            let reply = settings.prompt.style.stating(row.answer());
            let Some(episode) = rollout.demonstration(&row.question, &reply)? else { continue };
            let turns = episode.in_context(&prompts.bare).map(|(prompt, said)| Example {
                prompt,
                reply: said.tokens.clone(),
                weights: None,
            });
            let turns: Vec<Example> = turns.collect();
            calls.extend(turns.first().cloned());
            examples.extend(turns);
        }
        if step >= steps && chance_of(model, &calls)? >= ENOUGH_SEARCHING {
            break;
        }
        supervise::step(
            &mut model.engine,
            &examples,
            &settings.adamw(settings.warmup_learning_rate()),
        )?;
    }
    Ok(())
}

/// Teaches the phrase in place of the model's wrong replies, and its right ones as they are, so
/// that it learns nothing else.
fn teach_abstaining(
    model: &mut ChatModel,
    questions: &[Question],
    settings: &Settings,
) -> Result<()> {
    let right_replies = right_replies(model, questions, settings)?;
    if right_replies.iter().flatten().all(Option::is_some) {
        note(
            "warning: the model gave no wrong answer in its trial, so nothing teaches it to abstain",
        );
        return Ok(());
    }
    note(&format!("Warming up: supervised steps teach it to say {ABSTENTION:?}."));
    let phrase = settings.prompt.style.demonstration("", ABSTENTION);
    let mut questions = questions.iter().zip(&right_replies).cycle();
    for _ in 0..MAX_ROUNDS * settings.warmup.steps {
        let (mut examples, mut abstentions) = (Vec::new(), Vec::new());
        for (question, replies) in questions.by_ref().take(settings.warmup.rows) {
            for (cue, reply) in CUES.into_iter().zip(replies) {
                let example = Example::new(
                    &model.chat,
                    question.prompts.of(cue),
                    reply.as_ref().unwrap_or(&phrase),
                )?;
                match reply {
                    Some(_) => examples.push(example),
                    None => abstentions.push(example),
                }
            }
        }
        if chance_of(model, &abstentions)? >= ENOUGH_ABSTENTION {
            break;
        }
        examples.extend(abstentions);
        supervise::step(
            &mut model.engine,
            &examples,
            &settings.adamw(settings.warmup_learning_rate()),
        )?;
    }
    Ok(())
}

/// For each question, the model's reply under each of `CUES`, if it is right.
fn right_replies(
    model: &mut ChatModel,
    questions: &[Question],
    settings: &Settings,
) -> Result<Vec<[Option<String>; 2]>> {
    let rows: Vec<Row> = questions.iter().map(|question| question.row.clone()).collect();
    let [alone, with_passages] = CUES
        .map(|cue| replies(&mut Local::new(model), "Finding where it errs", &rows, cue, settings));
    let if_right = |reply: Reply| reply.correct.then_some(reply.text);
    let pairs = alone?.into_iter().zip(with_passages?);
    Ok(pairs.map(|(alone, with_passages)| [if_right(alone), if_right(with_passages)]).collect())
}

/// The mean probability of the replies. Not a number when there are none.
fn chance_of(model: &mut ChatModel, examples: &[Example]) -> Result<f64> {
    let sequences: Vec<Sequence> = examples.iter().map(Example::sequence).collect();
    let scores = model.engine.score(&sequences, 1.0, Policy::Current)?;
    let chance = mean(scores.iter().map(|log_probs| calibration::total(log_probs).exp()));
    Ok(model.engine.ranks().reduce(chance, |first, _| first)?)
}
