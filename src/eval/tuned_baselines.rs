//! What a user could do about wrong passages without training. Each has one setting, which is
//! chosen on validation rows.

use super::evaluation::{Role, System};
use super::evaluator::{Evaluator, Query, grader_for};
use super::metrics::validation_score;
use super::models::{Request, Weights};
use crate::Result;
use crate::data::Row;
use crate::grade::{Generation, Reply};
use crate::guard::{self, Fit, Guard, Guarded};
use crate::model::prompt::Prompt;
use crate::model::replier::{Asking, Replier};
use crate::util::stats::share;

const WARNINGS: [&str; 3] = [
    "The context may be wrong.",
    "The context may be wrong. If you know better, trust your own knowledge.",
    "Ignore the context if it contradicts what you know.",
];
/// Below 0 leans towards the model's own answer, and -1 ignores the passages.
const CONTRASTS: [f32; 10] = [0.0, -0.2, -0.35, -0.5, -0.6, -0.7, -0.8, -0.9, 0.5, 1.0];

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

    /// A guard that is fitted on the validation rows.
    pub(super) fn router(&mut self, query: Query, validation: &[Row]) -> Result<System> {
        // Like its rivals, it is tuned for the rows as they are, unless a share is given.
        let in_rows = share(validation, Row::has_wrong_passage);
        let wrong_share = query.settings.wrong_share.unwrap_or(in_rows);
        let guard = self.fit_for(Query { rows: validation, ..query }, wrong_share)?.guard;
        let tuned = format!("its own answer above confidence {:.2}", 1.0 - guard.wrong_share);
        Ok(tuned_system(query, self.guarded(query, &guard)?, tuned))
    }

    /// A guard for the model as it is published or served.
    pub(crate) fn fit_guard(&mut self, rows: &[Row]) -> Result<Fit> {
        let query = Query::new("", rows, Weights::Published, self.settings);
        self.fit_for(query, self.settings.expected_wrong_share())
    }

    fn fit_for(&mut self, query: Query, wrong_share: f64) -> Result<Fit> {
        let (settings, model) = (query.settings, &mut Asked { evaluator: self, query });
        guard::fit(model, query.rows, settings.asking(), settings.grader(), wrong_share)
    }

    /// The query's replies through a guard.
    pub(super) fn guarded(&mut self, query: Query, guard: &Guard) -> Result<Vec<Reply>> {
        let prompts: Vec<_> = query.rows.iter().map(|row| Prompt::of_row(row, query.cue)).collect();
        let mut guarded = Guarded { guard, replier: &mut Asked { evaluator: self, query } };
        let label = format!("Evaluating {}", query.name);
        let replies = guarded.reply(&label, &prompts, query.settings.asking())?;
        Ok(query.settings.grader().grade_all(&replies, query.rows))
    }
}

/// The model that a query names, with the evaluator's cache.
struct Asked<'a, 'b> {
    evaluator: &'a mut Evaluator<'b>,
    query: Query<'a>,
}

impl Replier for Asked<'_, '_> {
    fn reply(
        &mut self,
        label: &str,
        prompts: &[Prompt],
        asking: Asking,
    ) -> Result<Vec<Generation>> {
        let Query { weights, rollout, settings, .. } = self.query;
        let request = Request { label, weights, rollout, prompts, asking, settings };
        self.evaluator.finished(request)
    }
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
