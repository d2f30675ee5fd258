//! The rows that training never learns from: they choose the checkpoint, and calibrate it.

use std::borrow::Cow;

use super::course::Course;
use super::schedule::shuffled;
use crate::console::note;
use crate::data::split::{SplitBy, split};
use crate::data::{self, Row};
use crate::eval::{Reply, searching_replies, worth};
use crate::method::Cue;
use crate::model::ChatModel;
use crate::reliability::Calibration;
use crate::run::Run;
use crate::{Error, Result, Settings};

/// The rows to train on, and those to validate on. The choice follows `data.seed`, so that every
/// seed and method of a comparison holds out the same rows.
pub(crate) fn hold_out<'a>(
    rows: &'a [Row],
    given: &[Row],
    settings: &Settings,
) -> Result<(Cow<'a, [Row]>, Vec<Row>)> {
    let validation = &settings.validation;
    if !given.is_empty() {
        data::overlap_warning(rows, given).inspect(|warning| note(warning));
        return Ok((rows.into(), at_most(given, settings)));
    }
    if validation.share > 0.0 {
        let share = validation.share.min(validation.max_rows as f64 / rows.len() as f64);
        let (train, held_out) = split(rows.to_vec(), SplitBy::Subject, share, settings.data.seed)?;
        return Ok((train.into(), at_most(&held_out, settings)));
    }
    if validation.patience.is_some() {
        let how = "give --validation FILE or --validation-share";
        return Err(Error::Input(format!("stopping early needs validation rows; {how}")));
    }
    Ok((rows.into(), Vec::new()))
}

/// A seeded draw of `validation.max_rows`.
pub(crate) fn at_most(rows: &[Row], settings: &Settings) -> Vec<Row> {
    let drawn = shuffled(rows.iter().collect(), "validation", &[settings.data.seed]);
    drawn.into_iter().take(settings.validation.max_rows).cloned().collect()
}

/// What the model's answers are worth now.
pub(super) fn score(model: &mut ChatModel, course: &Course, settings: &Settings) -> Result<f64> {
    let replies = replies(model, course, settings.method.deployed_cue(), settings)?;
    Ok(worth(course.validation.iter().map(|it| it.row).zip(&replies), settings))
}

/// Loads the run's policy into the model.
pub(super) fn calibrate(model: &mut ChatModel, course: &Course, run: &Run) -> Result<()> {
    model.engine.load_parameters(&run.policy_file())?;
    let with_passages = replies(model, course, Cue::Contextual, &run.settings)?;
    let alone = replies(model, course, Cue::Parametric, &run.settings)?;
    run.save_calibration(&Calibration::fit(run.policy_step(), &with_passages, &alone))
}

/// Each rank answers its share, and is told the rest.
fn replies(
    model: &mut ChatModel,
    course: &Course,
    cue: Cue,
    settings: &Settings,
) -> Result<Vec<Reply>> {
    let own = &course.validation[model.engine.ranks().share(course.validation.len())];
    let own = match course.searcher(&model.chat, settings) {
        Some(searcher) => searching_replies("Validating", &mut model.engine, &searcher, own)?,
        None => model.answer("Validating", own, cue, settings)?,
    };
    Ok(model.engine.ranks().gather(own)?.concat())
}
