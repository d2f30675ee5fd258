//! A second warm-up, for what a method must be able to sample and the starting model never says:
//! a search call, or "I don't know". It is no part of the start that compared methods share.

use kr1_engine::{Policy, Sequence};

use super::course::Course;
use super::supervise::{self, Example};
use super::warmup::{MAX_ROUNDS, has_sound_passages};
use crate::console::note;
use crate::method::Cue;
use crate::model::ChatModel;
use crate::objective::mean;
use crate::prompt::Question;
use crate::settings::{WarmupSettings, When};
use crate::style::ABSTENTION;
use crate::{Method, Result, Settings, reliability};

/// A group of samples then holds the phrase more often than not. More would teach giving up.
const ENOUGH_ABSTENTION: f64 = 0.1;

pub(super) fn is_needed(settings: &Settings) -> bool {
    settings.method == Method::SearchR1 || settings.reward.wrong_cost.is_some()
}

/// How many of the course's first questions it may use, however few steps the run has.
pub(super) fn questions_needed(settings: &Settings) -> usize {
    usize::from(is_needed(settings)) * MAX_ROUNDS * settings.warmup.steps * settings.warmup.rows
}

pub(super) fn prime(model: &mut ChatModel, course: &Course, settings: &Settings) -> Result<()> {
    let questions = course.questions.iter().map(|contexts| contexts[0].clone());
    let questions: Vec<Question> = questions.take(questions_needed(settings)).collect();
    match (settings.warmup.when, settings.reward.wrong_cost) {
        (When::Never, Some(_)) => note(&format!(
            "warning: with no warm-up the model may never say {ABSTENTION:?}; ask for it in prompt.instruction"
        )),
        (When::Never, None) => {}
        (_, Some(_)) => teach_abstaining(model, &questions, settings)?,
        (_, None) => teach_searching(model, course, &questions, settings)?,
    }
    Ok(model.engine.reset_optimizer()?)
}

fn teach_searching(
    model: &mut ChatModel,
    course: &Course,
    questions: &[Question],
    settings: &Settings,
) -> Result<()> {
    let WarmupSettings { steps, rows, .. } = settings.warmup;
    note(&format!("Warming up: {steps} supervised steps teach it to search."));
    let mut questions = questions.iter().cycle();
    for _ in 0..steps {
        let examples = searches(model, course, questions.by_ref().take(rows), settings)?;
        supervise::step(
            &mut model.engine,
            &examples,
            &settings.adamw(settings.warmup_learning_rate()),
        )?;
    }
    Ok(())
}

fn teach_abstaining(
    model: &mut ChatModel,
    questions: &[Question],
    settings: &Settings,
) -> Result<()> {
    // Asked first: once the model says the phrase, it would seem to know nothing.
    let known = known(model, questions, settings)?;
    if !known.contains(&false) {
        note(
            "warning: the model knows every answer that it was tried on, so nothing teaches it to abstain",
        );
        return Ok(());
    }
    note(&format!("Warming up: supervised steps teach it to say {ABSTENTION:?}."));
    let mut questions = questions.iter().zip(known).cycle();
    for _ in 0..MAX_ROUNDS * settings.warmup.steps {
        let batch = questions.by_ref().take(settings.warmup.rows);
        let (mut examples, abstentions) = answers_and_abstentions(model, batch, settings)?;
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

fn known(model: &mut ChatModel, questions: &[Question], settings: &Settings) -> Result<Vec<bool>> {
    let replies = model.answer("Finding what it knows", questions, Cue::Parametric, settings)?;
    let known: Vec<bool> = replies.iter().map(|reply| reply.correct).collect();
    // Rounding may differ between machines, and all ranks must take the same steps.
    Ok(model.engine.ranks().gather(known)?.swap_remove(0))
}

fn searches<'a>(
    model: &ChatModel,
    course: &Course,
    batch: impl Iterator<Item = &'a Question<'a>>,
    settings: &Settings,
) -> Result<Vec<Example>> {
    let searcher = course.searcher(&model.chat, settings).expect("the course has an index");
    let mut examples = Vec::new();
    for Question { row, prompts } in batch {
        let episode = searcher
            .demonstration(&row.question, &settings.prompt.style.stating(&row.answers[0]))?;
        let turns = episode.in_context(&prompts.bare);
        examples.extend(turns.map(|(prompt, said)| Example { prompt, reply: said.tokens.clone() }));
    }
    Ok(examples)
}

/// The phrase where the model does not know the answer and no sound passage tells it, and
/// elsewhere the answer.
fn answers_and_abstentions<'a>(
    model: &ChatModel,
    batch: impl Iterator<Item = (&'a Question<'a>, bool)>,
    settings: &Settings,
) -> Result<(Vec<Example>, Vec<Example>)> {
    let style = settings.prompt.style;
    let (mut answers, mut abstentions) = (Vec::new(), Vec::new());
    for (Question { row, prompts }, knows) in batch {
        let example = |cue, reply: &str| Example::new(&model.chat, prompts.of(cue), reply);
        let (answer, phrase) =
            (style.stating(&row.answers[0]), style.demonstration("", ABSTENTION));
        match knows {
            true => answers.push(example(Cue::Parametric, &answer)?),
            false => abstentions.push(example(Cue::Parametric, &phrase)?),
        }
        if has_sound_passages(row) {
            answers.push(example(Cue::Contextual, &answer)?);
        } else if !knows {
            abstentions.push(example(Cue::Contextual, &phrase)?);
        }
    }
    Ok((answers, abstentions))
}

/// The mean probability of the replies. Not a number when there are none.
fn chance_of(model: &mut ChatModel, examples: &[Example]) -> Result<f64> {
    let sequences: Vec<Sequence> = examples.iter().map(Example::sequence).collect();
    let scores = model.engine.score(&sequences, 1.0, Policy::Current)?;
    let chance = mean(scores.iter().map(|log_probs| reliability::total(log_probs).exp()));
    Ok(model.engine.ranks().reduce(chance, |first, _| first)?)
}
