//! Tries the model on a few rows, teaches it the reply's format if need be, and says what it knows.

use super::question::questions;
use super::schedule::shuffled;
use super::supervise::{self, Example};
use super::thoughts::own_replies;
use super::validation::replies;
use crate::Result;
use crate::config::method::{Cue, Learning};
use crate::config::{Settings, When};
use crate::data::{Context, Row};
use crate::eval::Knowledge;
use crate::grade::Style;
use crate::model::ChatModel;
use crate::model::local::Local;
use crate::util::console::{Progress, note};

const FORMAT_TRIAL_ROWS: usize = 8;
const KNOWLEDGE_TRIAL_ROWS: usize = 64;
pub(super) const MAX_ROUNDS: usize = 6;
/// Below this share of well-formed replies, rewards would mostly measure the format.
const LEAST_WELL_FORMED: f64 = 0.75;
/// Below this share of rows, right replies are likely luck, and too few to teach a format.
const LEAST_WITH_THOUGHT: f64 = 0.25;

/// Returns whether it warmed the model up. Rounds are short, and stop once the format is kept:
/// each step also teaches copying the passage, until no sample ever dares to differ from it.
pub(super) fn prepare(model: &mut ChatModel, rows: &[Row], settings: &Settings) -> Result<bool> {
    let rows: Vec<&Row> = shuffled(rows.iter().collect(), "warm-up", &[settings.seed]);
    // The trials take rows from the back, and the warm-up from the front.
    let trial: Vec<Row> = rows.iter().rev().take(KNOWLEDGE_TRIAL_ROWS).copied().cloned().collect();

    let mut rounds = 0;
    while needs_round(model, &trial, rounds, settings)? {
        note(&format!(
            "Warming up: {} supervised steps teach it the format.",
            settings.warmup.steps
        ));
        warm_up(model, &rows, rounds, settings)?;
        rounds += 1;
    }
    // Its training set has already said this.
    if settings.recipe().learning == Learning::OwnReplies {
        return Ok(rounds > 0);
    }
    let replies = replies(
        &mut Local::new(model),
        "Finding what it knows",
        &trial,
        Cue::Parametric,
        settings,
    )?;
    note(&format!(
        "On a sample of the training rows: {}",
        Knowledge::of(&trial, &replies).sentence()
    ));
    Ok(rounds > 0)
}

fn needs_round(
    model: &mut ChatModel,
    trial: &[Row],
    rounds: usize,
    settings: &Settings,
) -> Result<bool> {
    Ok(match settings.warmup.when {
        When::Always => rounds == 0,
        When::Never => false,
        When::Auto if settings.prompt.style == Style::Natural => false,
        When::Auto => !keeps_format(model, trial, settings)? && rounds < MAX_ROUNDS,
    })
}

fn keeps_format(model: &mut ChatModel, trial: &[Row], settings: &Settings) -> Result<bool> {
    let few = &trial[..trial.len().min(FORMAT_TRIAL_ROWS)];
    let mut ask = |cue| replies(&mut Local::new(model), "Trying the format", few, cue, settings);
    let replies = [ask(Cue::Parametric)?, ask(Cue::Contextual)?].concat();
    let kept = replies.iter().filter(|reply| reply.well_formed).count();
    note(&format!(
        "The model kept the answer format in {kept} of {} trial replies.",
        replies.len()
    ));
    Ok(kept as f64 >= LEAST_WELL_FORMED * replies.len() as f64)
}

/// The true answer beside a wrong passage would teach the very thing that training is to show.
fn has_sound_passages(row: &Row) -> bool {
    matches!(row.context, None | Some(Context::Correct))
}

/// One round. Rounds go through the rows in order, those with sound passages first.
pub(crate) fn warm_up(
    model: &mut ChatModel,
    rows: &[&Row],
    round: usize,
    settings: &Settings,
) -> Result<()> {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| !has_sound_passages(row));
    let (steps, per_step) = (settings.warmup.steps, settings.warmup.rows);
    let first = round * steps * per_step % rows.len();
    rows.rotate_left(first);
    rows.truncate(steps * per_step);
    let rows: Vec<Row> = rows.into_iter().cloned().collect();
    let examples = examples(model, &rows, settings)?;
    let mut examples = examples.iter().cycle();
    let adamw = settings.adamw(settings.warmup_learning_rate());
    let mut progress = Progress::new("Warming up", steps);
    for _ in 0..steps {
        let batch: Vec<Example> = examples.by_ref().take(per_step).flatten().cloned().collect();
        progress.advance(1, &supervise::step(&mut model.engine, &batch, &adamw)?.status());
    }
    Ok(model.engine.reset_optimizer()?)
}

/// The examples of each row that has any.
fn examples(model: &mut ChatModel, rows: &[Row], settings: &Settings) -> Result<Vec<Vec<Example>>> {
    let questions = questions(model, rows, settings)?;
    let mut all = Vec::new();
    for (question, [alone, with_passages]) in questions.iter().zip(taught(model, rows, settings)?) {
        let with_passages = with_passages.filter(|_| has_sound_passages(&question.row));
        let mut examples = Vec::new();
        for (cue, reply) in [(Cue::Contextual, with_passages), (Cue::Parametric, alone)] {
            if let Some(reply) = reply {
                examples.push(Example::new(&model.chat, question.prompts.of(cue), &reply)?);
            }
        }
        all.push(examples);
    }
    all.retain(|examples| !examples.is_empty());
    Ok(all)
}

/// For each row, the reply to teach without its passages, and the one to teach with them.
fn taught(
    model: &mut ChatModel,
    rows: &[Row],
    settings: &Settings,
) -> Result<Vec<[Option<String>; 2]>> {
    let style = settings.prompt.style;
    if style == Style::Reasoning {
        let alone = own_replies(model, rows, Cue::Parametric, settings)?;
        let with_passages = own_replies(model, rows, Cue::Contextual, settings)?;
        // A thought that owes nothing to the passages teaches no copying.
        let pair = |(alone, read): (Option<String>, _)| [alone.clone(), alone.or(read)];
        let own: Vec<_> = alone.into_iter().zip(with_passages).map(pair).collect();
        let with_thought = own.iter().filter(|[_, read]| read.is_some()).count();
        if with_thought as f64 >= LEAST_WITH_THOUGHT * rows.len() as f64 {
            return Ok(own);
        }
        note("warning: few of its replies were right, so its thoughts will only name the answer");
    }
    Ok(rows.iter().map(|row| [(); 2].map(|()| Some(style.stating(row.answer())))).collect())
}
