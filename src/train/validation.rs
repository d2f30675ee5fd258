//! The rows that training never learns from: they choose the checkpoint, and calibrate it.

use std::borrow::Cow;
use std::collections::HashSet;

use super::schedule::shuffled;
use crate::config::method::Cue;
use crate::config::{Settings, ValidationSettings};
use crate::data::split::{SplitBy, split};
use crate::data::{self, Row};
use crate::eval::validation_score;
use crate::grade::Reply;
use crate::grade::calibration::Calibration;
use crate::model::ChatModel;
use crate::model::local::Local;
use crate::model::prompt::Prompt;
use crate::model::replier::Replier;
use crate::run::RunWriter;
use crate::util::console::note;
use crate::{Error, Result};

/// With fewer rows than this, the default share is too few to judge by, and is not held out.
const LEAST_ROWS_TO_SPARE: usize = 100;

/// The rows to train on, and those to validate on. The choice follows `data.seed`, so that every
/// seed and method of a comparison holds out the same rows.
pub(crate) fn hold_out<'a>(
    rows: &'a [Row],
    given: &[Row],
    settings: &Settings,
) -> Result<(Cow<'a, [Row]>, Vec<Row>)> {
    let validation = &settings.validation;
    if !given.is_empty() {
        if let Some(warning) = data::overlap_warning(rows, given) {
            note(&warning);
        }
        return Ok((rows.into(), at_most(given, settings)));
    }
    let is_chosen =
        validation.share != ValidationSettings::default().share || validation.patience.is_some();
    if validation.share > 0.0 && (is_chosen || rows.len() >= LEAST_ROWS_TO_SPARE) {
        let share = validation.share.min(validation.max_rows as f64 / rows.len() as f64);
        match split(rows.to_vec(), SplitBy::Subject, share, settings.data.seed) {
            Ok((_, held_out)) => return Ok((without(rows, &held_out).into(), held_out)),
            Err(cause) if is_chosen => return Err(cause),
            // Rows that are all about one subject can still be trained on.
            Err(_) => {}
        }
    }
    if validation.patience.is_some() {
        let how = "give --validation FILE or --validation-share";
        return Err(Error::Input(format!("stopping early needs validation rows; {how}")));
    }
    Ok((rows.into(), Vec::new()))
}

/// The rows that ask none of the held-out questions.
pub(super) fn without(rows: &[Row], held_out: &[Row]) -> Vec<Row> {
    let asked: HashSet<&str> = held_out.iter().map(|row| row.question.as_str()).collect();
    rows.iter().filter(|row| !asked.contains(row.question.as_str())).cloned().collect()
}

/// A seeded draw of `validation.max_rows`.
pub(crate) fn at_most(rows: &[Row], settings: &Settings) -> Vec<Row> {
    let drawn = shuffled(rows.iter().collect(), "validation", &[settings.data.seed]);
    drawn.into_iter().take(settings.validation.max_rows).cloned().collect()
}

/// How well the policy does on the validation rows now.
pub(super) fn score(policy: &mut Local, rows: &[Row], settings: &Settings) -> Result<f64> {
    let recipe = settings.recipe();
    let mut prompted = settings.instructed_for(recipe.rollout);
    if settings.balances_rows() {
        prompted.wrong_share = Some(settings.expected_wrong_share());
    }
    let replies = replies(policy, "Validating", rows, recipe.deployed_cue(), &prompted)?;
    Ok(validation_score(rows.iter().zip(&replies), &prompted))
}

/// Loads the run's policy into the model.
pub(super) fn calibrate(model: &mut ChatModel, rows: &[Row], writer: &RunWriter) -> Result<()> {
    let run = &writer.run;
    model.engine.load_parameters(&run.policy_file()?)?;
    let policy = &mut Local::new(model);
    let with_passages = replies(policy, "Calibrating", rows, Cue::Contextual, &run.settings)?;
    let alone = replies(policy, "Calibrating", rows, Cue::Parametric, &run.settings)?;
    writer.save_calibration(&Calibration::fit(run.policy_step(), &with_passages, &alone))
}

/// The likeliest reply to each row, graded.
pub(super) fn replies(
    policy: &mut Local,
    label: &str,
    rows: &[Row],
    cue: Cue,
    settings: &Settings,
) -> Result<Vec<Reply>> {
    let prompts: Vec<_> = rows.iter().map(|row| Prompt::of_row(row, cue)).collect();
    let generations = policy.reply(label, &prompts, settings.asking())?;
    Ok(settings.grader().grade_all(&generations, rows))
}
