//! An evaluation for its readers: terminal text, JSON, table files, `report.html` and a CI gate.

mod files;
mod gate;
mod html;
mod json;
mod run;
mod table;
mod tables;
mod terminal;
#[cfg(test)]
mod tests;

pub(crate) use self::gate::{Gate, Requirement};
pub(crate) use self::run::{TrainingCurve, about, model_name, renew_run_report, write_run_report};
pub(crate) use self::terminal::cured_examples;
use crate::data::Row;
use crate::eval::{Evaluation, Leaderboard, Summary, Verdict, summarize};
use crate::grade::Reply;
use crate::model::prompt::joined;
use crate::util::escape::clip;

const COSTS_HEADING: &str = "What training cost, against the published model:";
const NOT_EVALUATED: &str =
    "This run has not been evaluated yet. Run `kr1 eval --model RUN_FOLDER --data TEST_FILE`.";

/// The results of a run or a comparison, ready to be written in any format.
pub(crate) struct Report<'a> {
    title: &'a str,
    sets: &'a [Evaluation],
    curves: &'a [TrainingCurve],
    wrong_share: Option<f64>,
    about: &'a [(String, String)],
    /// One per set and then any average.
    sections: Vec<Section>,
    next_steps: Option<NextSteps<'a>>,
}

/// What to do about a verdict.
#[derive(serde::Serialize)]
pub(crate) struct NextSteps<'a> {
    pub advice: &'a [String],
    pub commands: &'a [String],
}

/// One set, or the average of several.
struct Section {
    name: String,
    summary: Summary,
    verdict: Verdict,
    wrong_share: Option<f64>,
    is_average: bool,
}

impl Section {
    fn new(name: &str, summary: Summary, wrong_share: Option<f64>) -> Self {
        let verdict = Verdict::new(&summary, wrong_share);
        Self { name: name.to_owned(), summary, verdict, wrong_share, is_average: false }
    }

    fn leaderboard(&self) -> Leaderboard<'_> {
        Leaderboard::new(&self.summary, self.wrong_share)
    }

    /// Sets may share questions, so an average's counts would not say what the model knows.
    fn knowledge(&self) -> String {
        if self.is_average {
            return "Each set weighs the same in this average, whatever its size.".to_owned();
        }
        self.summary.knowledge.sentence()
    }

    /// How large the test is.
    fn size(&self) -> String {
        match (self.summary.questions, self.summary.rows()) {
            (1, 1) => "1 question".to_owned(),
            (questions, rows) if questions == rows => format!("{questions} questions"),
            (questions, rows) => format!("{questions} questions, in {rows} rows"),
        }
    }

    fn union_bound(&self) -> Option<String> {
        let bound = 100.0 * self.summary.union_bound.figure().value?;
        Some(format!(
            "Taking the better of query-only and rag on every question gives {bound:.1}%: the union bound."
        ))
    }
}

impl<'a> Report<'a> {
    /// Computes every figure, once. `wrong_share` is the share of wrong passages that the user
    /// expects, from 0 to 1; `about` names the model, the data and the settings.
    pub(crate) fn new(
        title: &'a str,
        sets: &'a [Evaluation],
        curves: &'a [TrainingCurve],
        wrong_share: Option<f64>,
        about: &'a [(String, String)],
    ) -> Self {
        let section = |set: &Evaluation| Section::new(&set.name, summarize(set), wrong_share);
        let sections = sets.iter().map(section).collect();
        Self { title, sets, curves, wrong_share, about, sections, next_steps: None }
    }

    /// For sets that were chosen together. A run's evaluations may overlap, and get no average.
    pub(crate) fn with_average(mut self) -> Self {
        if self.sections.len() > 1 {
            let summaries: Vec<&Summary> = self.sections.iter().map(|it| &it.summary).collect();
            let average = Section::new("average", Summary::average(&summaries), self.wrong_share);
            self.sections.push(Section { is_average: true, ..average });
        }
        self
    }

    /// The page then opens with this, right under its verdict.
    pub(crate) fn with_next_steps(mut self, steps: NextSteps<'a>) -> Self {
        self.next_steps = Some(steps);
        self
    }

    /// The figures and the verdict of a report on one set.
    pub(crate) fn of_first_set(&self) -> (&Summary, &Verdict) {
        (&self.sections[0].summary, &self.sections[0].verdict)
    }
}

/// The answer found in a reply or, without one, how the reply starts.
fn short_answer(reply: &Reply) -> String {
    clip(reply.answer.as_ref().unwrap_or(&reply.text).trim(), 120)
}

/// A row's passages, cut to about `limit` characters around the wrong answer, or the true one.
fn excerpt(row: &Row, limit: usize) -> String {
    let text = joined(&row.passages);
    let mut answers = row.wrong_answers.iter().chain(&row.answers);
    let found = answers.find_map(|answer| text.find(answer)).unwrap_or(0);
    let spare = text.chars().count().saturating_sub(limit);
    match text[..found].chars().count().saturating_sub(limit / 2).min(spare) {
        0 => clip(&text, limit),
        skipped => format!("…{}", clip(&text.chars().skip(skipped).collect::<String>(), limit)),
    }
}
