//! Figures for people: terminal tables, `report.html`, table files and TensorBoard events.

mod examples;
mod files;
mod html;
mod metric_tables;
mod of_run;
mod table;
mod tables;
mod terminal;
#[cfg(test)]
mod tests;
mod training;

use serde_json::{Value, json};

use crate::eval::{Evaluation, Summary, Verdict, Yardstick, summarize};
pub(crate) use examples::cured_examples;
pub(crate) use of_run::{about, model_name, renew_run_report, write_run_report};
pub(crate) use training::TrainingCurve;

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

    fn yardstick(&self) -> Yardstick<'_> {
        Yardstick::new(&self.summary, self.wrong_share)
    }

    /// Sets may share questions, so an average's counts would not say what the model knows.
    fn knowledge(&self) -> String {
        if self.is_average {
            return "Each set weighs the same in this average, whatever its size.".to_owned();
        }
        self.summary.knowledge().sentence()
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
        Self { title, sets, curves, wrong_share, about, sections }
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

    /// Each set's summary with its name and verdict, and their average.
    pub(crate) fn json(&self) -> Value {
        let described = |section: &Section| {
            let mut value = json!(section.summary);
            value["name"] = json!(section.name);
            value["verdict"] = json!(section.verdict);
            value["at_wrong_share"] = json!(self.wrong_share.map(|share| {
                let systems = section.summary.systems.iter();
                Value::from_iter(
                    systems.map(|s| (&s.name, json!(s.at_wrong_share(share).figure()))),
                )
            }));
            value
        };
        let (sets, average) = self.sections.split_at(self.sets.len());
        json!({
            "sets": sets.iter().map(described).collect::<Value>(),
            "average": average.first().map(described),
            "wrong_share": self.wrong_share,
        })
    }
}
