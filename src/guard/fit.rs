//! Fits a guard to rows, and judges it on rows that it was not fitted on.

use std::collections::HashMap;

use super::rule::{Evidence, Guard, own_replies};
use crate::Result;
use crate::data::{Row, comparable};
use crate::grade::calibration::ConfidenceCurve;
use crate::grade::{Grader, Reply};
use crate::model::prompt::Prompt;
use crate::model::replier::{Asking, Replier};
use crate::util::stats::mean;

/// The rows are cut into this many parts, and each is judged by a guard fitted on the others.
const FOLDS: usize = 5;

/// A guard, and a graded reply of each kind to every row.
pub(crate) struct Fit {
    /// Fitted on all the rows.
    pub guard: Guard,
    /// To the question alone.
    pub own: Vec<Reply>,
    pub unguarded: Vec<Reply>,
    /// Through a guard that was not fitted on the row, nor on any other of its subject.
    pub guarded: Vec<Reply>,
    /// The expected share of right answers at the guard's share of wrong passages: without the
    /// guard, and with it.
    pub accuracy: [f64; 2],
}

impl Fit {
    pub fn helps(&self) -> bool {
        self.accuracy[1] > self.accuracy[0]
    }
}

pub(crate) fn fit(
    replier: &mut dyn Replier,
    rows: &[Row],
    asking: Asking,
    grader: Grader,
    wrong_share: f64,
) -> Result<Fit> {
    let prompts: Vec<_> = rows.iter().map(|it| Prompt::new(&it.question, &it.passages)).collect();
    let replies = replier.reply("Asking with passages", &prompts, asking)?;
    let mut own = own_replies(replier, &prompts, Asking { log_probs: true, ..asking })?;
    let has_tokens = own.iter().any(|own| !own.likeliest.tokens.is_empty());
    let unfitted = Guard {
        style: asking.template.style,
        evidence: if has_tokens { Evidence::LogProbs } else { Evidence::Samples },
        curve: ConfidenceCurve::default(),
        wrong_share,
    };
    let places: Vec<usize> = (0..rows.len()).collect();
    unfitted.add_samples(replier, &prompts, &places, &mut own, asking)?;

    let graded_own: Vec<Reply> =
        own.iter().zip(rows).map(|(own, row)| grader.grade(&own.likeliest, row)).collect();
    let certainties: Vec<Option<f64>> =
        own.iter().zip(rows).map(|(own, row)| unfitted.certainty(&row.question, own)).collect();
    let folds = folds(rows);
    let fitted_without = |fold: Option<usize>| {
        let kept = places.iter().filter(|&&at| Some(folds[at]) != fold);
        let outcomes: Vec<_> =
            kept.filter_map(|&at| Some((certainties[at]?.ln(), graded_own[at].correct))).collect();
        Guard { curve: ConfidenceCurve::fit(&outcomes), ..unfitted.clone() }
    };
    let judges: Vec<Guard> = (0..FOLDS).map(|fold| fitted_without(Some(fold))).collect();
    let unguarded = grader.grade_all(&replies, rows);
    let held_out =
        |&at: &usize| match judges[folds[at]].overrules(prompts[at], &replies[at], &own[at]) {
            Some(_) => graded_own[at].clone(),
            None => unguarded[at].clone(),
        };
    let guarded: Vec<Reply> = places.iter().map(held_out).collect();
    let guard = fitted_without(None);
    let accuracy = [&unguarded, &guarded].map(|replies| {
        let weighted = |is_misled: bool, weight: f64| {
            let part =
                rows.iter().zip(replies).filter(|(row, _)| row.has_wrong_passage() == is_misled);
            // The mean of no rows is NaN, which `max` makes 0.
            weight * mean(part.map(|(_, reply)| f64::from(reply.correct))).max(0.0)
        };
        weighted(true, guard.wrong_share) + weighted(false, 1.0 - guard.wrong_share)
    });
    Ok(Fit { guard, own: graded_own, unguarded, guarded, accuracy })
}

/// Each row's fold. Rows of one subject share theirs.
fn folds(rows: &[Row]) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let fold = |row: &Row| {
        let next = numbers.len();
        let subject = comparable(row.subject.as_deref().unwrap_or(&row.question));
        *numbers.entry(subject).or_insert(next) % FOLDS
    };
    rows.iter().map(fold).collect()
}
