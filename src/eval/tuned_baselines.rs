//! What a user could do about wrong passages without training. Each has one setting, which is
//! chosen on validation rows.

use super::evaluator::{Query, grader_for};
use super::{Evaluator, Role, System, validation_score};
use crate::Result;
use crate::data::Row;
use crate::grade::Reply;

const WARNINGS: [&str; 3] = [
    "The context may be wrong.",
    "The context may be wrong. If you know better, trust your own knowledge.",
    "Ignore the context if it contradicts what you know.",
];
/// Below 0 leans towards the model's own answer, and -1 ignores the passages.
const CONTRASTS: [f32; 10] = [0.0, -0.2, -0.35, -0.5, -0.6, -0.7, -0.8, -0.9, 0.5, 1.0];
/// The router tries probabilities this many parts apart.
const ROUTER_PARTS: u8 = 20;

impl Evaluator<'_> {
    /// A sentence after the instruction.
    pub(super) fn warning(&mut self, query: Query, validation: &[Row]) -> Result<System> {
        let mut warned = |warning: &str, rows| {
            let settings = &query.settings.also_instructed(warning);
            self.replies(Query { rows, settings, ..query })
        };
        let tried: Vec<_> =
            WARNINGS.iter().map(|it| warned(it, validation)).collect::<Result<_>>()?;
        let warning = WARNINGS[best(tried.into_iter(), validation, query)];
        Ok(tuned_system(query, warned(warning, query.rows)?, format!("{warning:?}")))
    }

    /// Logits of `(1 + a) · with passages - a · without`.
    pub(super) fn context_aware(&mut self, query: Query, validation: &[Row]) -> Result<System> {
        let by_row = self.contrasted(Query { rows: validation, ..query }, &CONTRASTS)?;
        let plain: Vec<_> = by_row.iter().map(|all| all[0].clone()).collect();
        let grader = grader_for(&plain, validation, query.settings);
        let graded_at = |at: usize| {
            by_row.iter().zip(validation).map(|(all, row)| grader.grade(&all[at], row)).collect()
        };
        let weight = CONTRASTS[best((0..CONTRASTS.len()).map(graded_at), validation, query)];
        let replies = grader.grade_all(&self.contrasted(query, &[weight])?.concat(), query.rows);
        Ok(tuned_system(query, replies, format!("a = {weight}")))
    }

    /// The model's own answer where that is likely enough, and elsewhere its answer with passages.
    pub(super) fn router(&mut self, query: Query, validation: &[Row]) -> Result<System> {
        let mut both = |rows| -> Result<_> {
            let query = Query { rows, ..query };
            Ok([self.replies(query.without_passages())?, self.replies(query)?])
        };
        let thresholds: Vec<f64> =
            (0..=ROUTER_PARTS).rev().map(|it| f64::from(it) / f64::from(ROUTER_PARTS)).collect();
        let replies = both(validation)?;
        let threshold = thresholds[best(
            thresholds.iter().map(|&threshold| routed(&replies, threshold)),
            validation,
            query,
        )];
        Ok(tuned_system(
            query,
            routed(&both(query.rows)?, threshold),
            format!("its own answer above probability {threshold}"),
        ))
    }
}

fn routed([own, with_passages]: &[Vec<Reply>; 2], threshold: f64) -> Vec<Reply> {
    let is_sure = |own: &Reply| own.log_prob.is_some_and(|log_prob| log_prob.exp() > threshold);
    own.iter()
        .zip(with_passages)
        .map(|(own, other)| if is_sure(own) { own } else { other }.clone())
        .collect()
}

/// Which try did best. A tie goes to the first, which is the closest to plain RAG prompting.
fn best(tried: impl Iterator<Item = Vec<Reply>>, validation: &[Row], query: Query) -> usize {
    let scores =
        tried.map(|replies| validation_score(validation.iter().zip(&replies), query.settings));
    scores.enumerate().min_by(|a, b| b.1.total_cmp(&a.1)).map_or(0, |(at, _)| at)
}

fn tuned_system(query: Query, replies: Vec<Reply>, tuned: String) -> System {
    System { tuned: Some(tuned), ..System::new(query.name, Role::Rival, replies) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::eval::fixtures::{reply, row};
    use crate::eval::models::Weights;

    #[test]
    fn the_router_takes_the_highest_bar_that_does_best() {
        // Sure and right, fairly sure and right, and unsure and wrong; the passages say the opposite.
        let own = [(0.9f64, true), (0.6, true), (0.3, false)];
        let replies = [
            own.map(|(chance, right)| Reply { log_prob: Some(chance.ln()), ..reply(right) })
                .to_vec(),
            own.map(|(_, right)| reply(!right)).to_vec(),
        ];
        let (rows, settings) = ([0, 1, 2].map(|at| row(at, None)), Settings::default());
        let query = Query::new("router", &[], Weights::Start, &settings);
        let thresholds = [1.0, 0.8, 0.5, 0.4, 0.2];
        assert_eq!(
            thresholds[best(
                thresholds.iter().map(|&threshold| routed(&replies, threshold)),
                &rows,
                query
            )],
            0.5
        );
        assert!(routed(&replies, 0.5).iter().all(|reply| reply.correct));
    }
}
