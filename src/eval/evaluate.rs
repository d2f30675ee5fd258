//! Evaluating a model, and keeping the result in a run's folder.

use super::{Evaluation, Evaluator, Extras, Models, changed_settings};
use crate::Result;
use crate::config::Settings;
use crate::data::Row;
use crate::run::Run;
use crate::search::rollouts::Rollouts;
use crate::util::console::note;

/// Measures `settings.model` on the rows, greedily and with no warm-up. For a run folder, the
/// starting model stands beside the trained one, and the result is kept in the folder.
pub fn evaluate(settings: &Settings, name: &str, rows: &[Row]) -> Result<Evaluation> {
    evaluate_with(settings, name, rows, &Extras::default())
}

pub(crate) fn evaluate_with(
    settings: &Settings,
    name: &str,
    rows: &[Row],
    extras: &Extras,
) -> Result<Evaluation> {
    settings.check()?;
    let run = Run::named(&settings.model)?;
    run.iter().try_for_each(Run::check_base_folder)?;
    let kinds = extras.baselines.iter().map(|baseline| baseline.rollout());
    let kinds = kinds.chain(run.iter().map(|run| run.settings.recipe().rollout));
    let models = Models::local(run.as_ref(), Rollouts::open(kinds, settings)?);
    let mut evaluation = Evaluator::new(settings, models).evaluate(name, rows, extras)?;
    if let Some(run) = &run {
        evaluation.changed_settings = changed_settings(settings)?;
        let kept =
            evaluation.keep_in(run).and_then(|_| run.remember_wrong_share(settings.wrong_share));
        // A run on a read-only disk can still be measured.
        if let Err(cause) = kept {
            note(&format!("warning: {cause}"));
        }
    }
    Ok(evaluation)
}
