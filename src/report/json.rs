//! What `--json` prints.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Report, Section};
use crate::data::Context;
use crate::eval::{BreakEven, Metric, Role, Scores, Summary};

impl Section {
    fn json(&self) -> Value {
        let mut value = json!(self.summary);
        value["verdict"] = json!(self.verdict);
        value
    }
}

impl Report<'_> {
    /// The first set's summary and verdict.
    pub(crate) fn json_of_set(&self) -> Value {
        self.sections[0].json()
    }

    /// Each set's summary with its name and verdict, and their average.
    pub(crate) fn json(&self) -> Value {
        let described = |section: &Section| {
            let mut value = section.json();
            value["name"] = json!(section.name);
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

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let all = || self.systems.iter();
        let trained = || self.with_role(Role::Trained);
        let differences = |system: &Scores| {
            by_system(self.references(system), |reference| {
                by_metric(|metric| {
                    let difference = system[metric].minus(&reference[metric]);
                    let mut figure = json!(difference.figure());
                    figure["verdict"] = json!(metric.outcome(&difference));
                    figure
                })
            })
        };
        let break_even = |system: &Scores| BreakEven::between(system, self.before()?);
        json!({
            "rows": self.rows(),
            "methods": by_system(all(), |system| by_metric(|m| json!(system[m].figure()))),
            "questions": self.questions,
            "known": self.knowledge.known,
            "trained_on": self.trained_on,
            "contexts": {
                "correct": self.labelled(Some(Context::Correct)),
                "wrong": self.labelled(Some(Context::Wrong)),
                "mixed": self.labelled(Some(Context::Mixed)),
                "irrelevant": self.labelled(Some(Context::Irrelevant)),
                "update": self.labelled(Some(Context::Update)),
                "unlabelled": self.labelled(None),
            },
            "union_bound": self.union_bound.figure(),
            "replies": by_system(all(), reply_counts),
            "filtered": by_system(all(), |system| json!(system.filtered)),
            "calibration_error": where_present(all(), |system| json!(system.calibration_error)),
            "tuned": where_present(all(), |system| json!(system.tuned)),
            "searches": where_present(all(), |system| json!(system.searches)),
            "read_as_sentences": by_system(all(), |system| json!(system.read_as_sentences)),
            "reply_words": by_system(all(), |system| json!(system.words)),
            "costs": self.main_system().map(|system| &system.costs),
            "documents": self.documents,
            "break_even": by_system(trained(), |system| json!(break_even(system))),
            "differences": by_system(trained(), differences),
            "per_seed": by_system(trained(), |system| by_metric(|m| json!(system[m].per_seed))),
        })
        .serialize(serializer)
    }
}

fn reply_counts(system: &Scores) -> Value {
    let mut counts = json!(system.replies);
    counts["wrong"] = json!(system.replies.wrong());
    counts["abstained"] = json!(system.replies.declined);
    counts["format_breaks"] = json!(system.format_breaks);
    counts
}

fn by_system<'a>(
    systems: impl Iterator<Item = &'a Scores>,
    value: impl Fn(&Scores) -> Value,
) -> Value {
    systems.map(|s| (s.name.as_str(), value(s))).collect()
}

fn where_present<'a>(
    systems: impl Iterator<Item = &'a Scores>,
    value: impl Fn(&Scores) -> Value,
) -> Value {
    by_system(systems.filter(|system| !value(system).is_null()), &value)
}

fn by_metric(value: impl Fn(Metric) -> Value) -> Value {
    Metric::every().map(|metric| (metric.key(), value(metric))).collect()
}
