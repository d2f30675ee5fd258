//! `eval --require`: thresholds on the system under test, as text, JSON and JUnit XML.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::Serialize;

use super::terminal::paragraph;
use crate::eval::{GUARD, Metric, Scores, Summary};
use crate::util::escape::plain;
use crate::util::files::write_text;
use crate::{Error, Result};

/// A mean of shares may miss the threshold that it equals by a rounding error.
const ROUNDING: f64 = 1e-9;

/// Such as `tife>=0.8`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Requirement {
    metric: Metric,
    is_ceiling: bool,
    threshold: f64,
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (key, number) = text.split_once(">=").or(text.split_once("<=")).ok_or(
            "write METRIC>=FRACTION or METRIC<=FRACTION, in quotes so that the shell keeps the sign",
        )?;
        let metric = Metric::with_key(key.trim()).ok_or_else(|| {
            format!(
                "the metrics are {}",
                Vec::from_iter(Metric::every().map(Metric::key)).join(", ")
            )
        })?;
        let threshold = number.trim().parse().ok().filter(|it| (0.0..=1.0).contains(it));
        let threshold = threshold.ok_or("a threshold is a fraction from 0 to 1, such as 0.8")?;
        Ok(Self { metric, is_ceiling: text.contains("<="), threshold })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.is_ceiling { "<=" } else { ">=" };
        write!(f, "{}{sign}{}", self.metric.key(), self.threshold)
    }
}

#[derive(Serialize)]
struct Check {
    requirement: String,
    system: String,
    value: Option<f64>,
    n: usize,
    passed: bool,
    /// What was found, in words.
    message: String,
}

impl Check {
    fn new(requirement: Requirement, system: &Scores, summary: &Summary) -> Self {
        let Requirement { metric, is_ceiling, threshold } = requirement;
        let (figure, key) = (system[metric].figure(), metric.key());
        let (passed, message) = match figure.value {
            None => (false, format!("no row counts towards {key} ({})", metric.meaning())),
            Some(_) if summary.trained_on.all => {
                (false, "the run was trained on every row".to_owned())
            }
            // Empty replies are never wrong, and would pass any ceiling.
            Some(_)
                if is_ceiling
                    && metric != Metric::Unread
                    && !summary.outcomes(system, metric).are_readable() =>
            {
                (false, format!("too many of the replies behind {key} could not be read"))
            }
            Some(value) => {
                let margin = if is_ceiling { threshold - value } else { value - threshold };
                (
                    margin > -ROUNDING,
                    format!("{key} is {value:.3} on {} rows ({})", figure.n, metric.meaning()),
                )
            }
        };
        let (requirement, system) = (requirement.to_string(), system.name.clone());
        Self { requirement, system, value: figure.value, n: figure.n, passed, message }
    }
}

/// Every requirement, checked.
#[derive(Serialize)]
pub(crate) struct Gate(Vec<Check>);

impl Gate {
    pub fn new(requirements: &[Requirement], summary: &Summary) -> Self {
        let system = summary.system(GUARD).or(summary.system_under_test());
        let system = system.expect("every evaluation has a system with passages");
        Self(requirements.iter().map(|&it| Check::new(it, system, summary)).collect())
    }

    /// Empty with no requirement.
    pub fn terminal(&self) -> String {
        let Some(first) = self.0.first() else { return String::new() };
        let line = |check: &Check| {
            let lead = if check.passed { "passed  " } else { "FAILED  " };
            paragraph(lead, &format!("{}: {}", check.requirement, check.message)) + "\n"
        };
        let heading = paragraph("== ", &format!("Required of {}", first.system));
        format!("\n{heading}\n{}", self.0.iter().map(line).collect::<String>())
    }

    /// One test case for each requirement.
    pub fn write_junit(&self, path: &Path, set: &str) -> Result<()> {
        let (tests, failures, set) = (self.0.len(), self.failed().count(), xml(set));
        let mut text = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
             <testsuite name=\"{set}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"0\">\n"
        );
        for check in &self.0 {
            let [name, system, message] =
                [&check.requirement, &check.system, &check.message].map(|it| xml(it));
            let body = match check.passed {
                true => format!("<system-out>{message}</system-out>"),
                false => format!("<failure message=\"{message}\">{message}</failure>"),
            };
            text += &format!(
                "    <testcase classname=\"kr1.{set}.{system}\" name=\"{name}\">{body}</testcase>\n"
            );
        }
        write_text(path, &(text + "  </testsuite>\n</testsuites>\n"))
    }

    pub fn result(&self) -> Result<()> {
        let failed: Vec<_> =
            self.failed().map(|it| format!("{} ({})", it.requirement, it.message)).collect();
        if failed.is_empty() { Ok(()) } else { Err(Error::Unmet(failed.join("; "))) }
    }

    fn failed(&self) -> impl Iterator<Item = &Check> {
        self.0.iter().filter(|check| !check.passed)
    }
}

/// For an attribute or an element's text. XML cannot hold the two non-characters at all.
fn xml(text: &str) -> String {
    let text = plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
