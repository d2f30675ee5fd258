//! The training set of `self-distill`. Like the paper's transfer term, it teaches the model to say
//! beside a wrong passage what it says without one. Every target is the published model's own
//! reply to an easier prompt, so that its wording stays as it was.

mod facts;
mod layouts;
mod names;
mod reading;
mod rehearsal;
mod situations;
mod targets;

use facts::Facts;
use layouts::Layout;
use rehearsal::Rehearsal;
use situations::Situation;

use super::question::Question;
use crate::config::Settings;
use crate::data::Row;
use crate::model::ChatModel;
use crate::model::prompt::Prompt;
use crate::util::random::keyed;
use crate::{Error, Result};

/// One list of situations for each question of each step. `model` is the published one.
pub(super) fn questions(
    model: &mut ChatModel,
    rows: &[Row],
    settings: &Settings,
) -> Result<Vec<Vec<Question>>> {
    let count = settings.train.steps * settings.train.questions;
    if count == 0 {
        return Ok(Vec::new());
    }
    let facts = Facts::screen(model, rows, count, settings)?;
    let rehearsal = Rehearsal::built_in(settings.seed);
    let mut slots = Vec::new();
    for slot in 0..count {
        let random = &mut keyed("distill", &[settings.seed, slot as u64]);
        let layout = Layout::of_slot(slot, settings);
        let mut situations = situations::of_slot(&facts, slot, settings, random);
        if let Some(turn) = turn_among(slot, settings.distill.rehearsal) {
            situations.push(rehearsal.situation(turn));
        }
        if let Some(turn) = turn_among(slot, settings.distill.reading) {
            situations.extend(reading::situations(turn, random));
        }
        slots.push((layout, situations));
    }
    let situations = slots.iter_mut().flat_map(|(_, situations)| situations);
    targets::ask_for(model, situations.map(|it| &mut it.target), settings)?;

    let mut questions = Vec::new();
    for (layout, situations) in slots {
        questions.push(encode(model, &layout, situations, settings)?);
    }
    if questions.iter().all(Vec::is_empty) {
        return Err(Error::Input("no row has a passage that holds its answer or a known false one, so there is nothing to teach".to_owned()));
    }
    Ok(questions)
}

/// Spreads a share evenly over the slots: for a slot that is chosen, how many were chosen before it.
fn turn_among(slot: usize, share: f64) -> Option<usize> {
    let chosen_before = |slot: usize| (slot as f64 * share).ceil() as usize;
    (chosen_before(slot + 1) > chosen_before(slot)).then(|| chosen_before(slot))
}

/// Leaves out the situations that have no target.
fn encode(
    model: &ChatModel,
    layout: &Layout,
    situations: Vec<Situation>,
    settings: &Settings,
) -> Result<Vec<Question>> {
    let mut questions = Vec::new();
    for Situation { row, target } in situations {
        // Chat is rehearsed under the prompt that its target was written for.
        let own = Layout::own(&settings.prompt);
        let layout = if row.answers.is_empty() { &own } else { layout };
        let laid_out = Settings { prompt: layout.prompt.clone(), ..settings.clone() };
        let passages = layout.numbered(&row.passages);
        let prompt = Prompt { earlier: &layout.earlier, ..Prompt::new(&row.question, &passages) };
        let prompt = model.prompter(laid_out.asking())?.encode(prompt)?.ids;
        if let Some(example) = target.example(&model.chat, prompt, &row.answers)? {
            model.engine.check_length(example.prompt.len() + example.reply.len(), true)?;
            questions.push(Question { row, example: Some(example), ..Question::default() });
        }
    }
    Ok(questions)
}
