//! What a user could do about wrong passages without training. Each has one setting, which is
//! chosen on validation rows.

use super::examiner::Exam;
use super::{Examiner, Reply, Role, System, worth};
use crate::Result;
use crate::data::Row;
use crate::method::Cue;

const WARNINGS: [&str; 3] = [
    "The context may be wrong.",
    "The context may be wrong. If you know better, trust your own knowledge.",
    "Ignore the context if it contradicts what you know.",
];
/// Below 0 leans towards the model's own answer, and -1 ignores the passages.
const CONTRASTS: [f32; 10] = [0.0, -0.2, -0.35, -0.5, -0.6, -0.7, -0.8, -0.9, 0.5, 1.0];
/// The router tries probabilities this many parts apart.
const ROUTER_PARTS: u8 = 20;

impl Examiner<'_> {
    /// A sentence after the instruction.
    pub(super) fn warning(&mut self, exam: Exam, validation: &[Row]) -> Result<System> {
        let mut warned = |warning: &str, rows| {
            let settings = &exam.settings.also_instructed(warning);
            self.replies(Exam { rows, settings, ..exam }, Cue::Contextual)
        };
        let tried: Vec<_> =
            WARNINGS.iter().map(|it| warned(it, validation)).collect::<Result<_>>()?;
        let warning = WARNINGS[best(tried.into_iter(), validation, exam)];
        Ok(rival(exam, warned(warning, exam.rows)?, format!("{warning:?}")))
    }

    /// Logits of `(1 + a) · with passages - a · without`.
    pub(super) fn context_aware(&mut self, exam: Exam, validation: &[Row]) -> Result<System> {
        let by_row = self.contrasted(Exam { rows: validation, ..exam }, &CONTRASTS)?;
        let tried =
            (0..CONTRASTS.len()).map(|at| by_row.iter().map(|row| row[at].clone()).collect());
        let weight = CONTRASTS[best(tried, validation, exam)];
        Ok(rival(exam, self.contrasted(exam, &[weight])?.concat(), format!("a = {weight}")))
    }

    /// The model's own answer where that is likely enough, and elsewhere its answer with passages.
    pub(super) fn router(&mut self, exam: Exam, validation: &[Row]) -> Result<System> {
        let mut both = |rows| -> Result<_> {
            let exam = Exam { rows, ..exam };
            Ok([self.replies(exam, Cue::Parametric)?, self.replies(exam, Cue::Contextual)?])
        };
        let bars: Vec<f64> =
            (0..=ROUTER_PARTS).rev().map(|it| f64::from(it) / f64::from(ROUTER_PARTS)).collect();
        let replies = both(validation)?;
        let bar = bars[best(bars.iter().map(|&bar| routed(&replies, bar)), validation, exam)];
        Ok(rival(
            exam,
            routed(&both(exam.rows)?, bar),
            format!("its own answer above probability {bar}"),
        ))
    }
}

fn routed([own, with_passages]: &[Vec<Reply>; 2], bar: f64) -> Vec<Reply> {
    let is_sure = |own: &Reply| own.log_prob.is_some_and(|log_prob| log_prob.exp() > bar);
    own.iter()
        .zip(with_passages)
        .map(|(own, other)| if is_sure(own) { own } else { other }.clone())
        .collect()
}

/// Which try did best. A tie goes to the first, which is the closest to plain RAG prompting.
fn best(tried: impl Iterator<Item = Vec<Reply>>, validation: &[Row], exam: Exam) -> usize {
    let worths = tried.map(|replies| worth(validation.iter().zip(&replies), exam.settings));
    worths.enumerate().min_by(|a, b| b.1.total_cmp(&a.1)).map_or(0, |(at, _)| at)
}

fn rival(exam: Exam, replies: Vec<Reply>, tuned: String) -> System {
    System { tuned: Some(tuned), ..System::new(exam.name, Role::Rival, replies) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;
    use crate::eval::examiner::Weights;
    use crate::eval::fixtures::{reply, row};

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
        let exam = Exam { name: "router", rows: &[], weights: Weights::Start, settings: &settings };
        let bars = [1.0, 0.8, 0.5, 0.4, 0.2];
        assert_eq!(bars[best(bars.iter().map(|&bar| routed(&replies, bar)), &rows, exam)], 0.5);
        assert!(routed(&replies, 0.5).iter().all(|reply| reply.correct));
    }
}
