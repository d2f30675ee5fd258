//! What `kr1 eval --json` prints.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{BreakEven, Metric, Role, Scores, Summary};
use crate::data::Context;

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
            "known": self.known(),
            "contexts": {
                "correct": self.labelled(Some(Context::Correct)),
                "wrong": self.labelled(Some(Context::Wrong)),
                "mixed": self.labelled(Some(Context::Mixed)),
                "irrelevant": self.labelled(Some(Context::Irrelevant)),
                "update": self.labelled(Some(Context::Update)),
            "unlabelled": self.labelled(None),
            },
            "union_bound": self.union_bound.figure(),
            "replies": by_system(all(), |system| json!(system.replies)),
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
