//! `report.html`: one file that needs no network. The modules here give its templates their values.

mod answers;
mod charts;
mod plot;
#[cfg(test)]
mod tests;
mod verdict;

use std::path::Path;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use self::plot::Palette;
use super::run::{TrainingCurve, grouped};
use super::table::ResultTable;
use super::tables::{KEY, main_metrics};
use super::{NOT_EVALUATED, Report, Section};
use crate::eval::{Evaluation, precedence};
use crate::util::escape::clip_middle;
use crate::util::files::write_bytes;
use crate::{Error, Result};

/// Names that end in `.html` have escaping turned on.
const TEMPLATES: [(&str, &str); 3] = [
    ("report.html", include_str!("../page/report.html")),
    ("verdict.html", include_str!("../page/verdict.html")),
    ("parts.html", include_str!("../page/parts.html")),
];
const STYLE: &str = concat!(
    include_str!("../page/theme.css"),
    include_str!("../page/report.css"),
    include_str!("../page/verdict.css"),
    include_str!("../page/charts.css"),
);
const SCRIPT: &str = concat!(
    include_str!("../page/helpers.js"),
    include_str!("../page/answers.js"),
    include_str!("../page/verdict.js"),
    include_str!("../page/report.js"),
);
/// As much of a set's name as a menu can show.
const MENU_LENGTH: usize = 32;

impl Report<'_> {
    pub(crate) fn write_html(&self, path: &Path) -> Result<()> {
        let page = render(&self.page());
        let page =
            page.map_err(|cause| Error::Failed(format!("cannot make the report: {cause:#}")))?;
        write_bytes(path, page.as_bytes())
    }

    /// Everything that the templates show.
    fn page(&self) -> Value {
        let systems = self.sets.iter().flat_map(|set| &set.systems).map(|s| s.name.as_str());
        let mut names: Vec<&str> =
            systems.chain(self.curves.iter().map(|c| c.method.as_str())).collect();
        names.sort_by_key(|&name| precedence(name).0);
        let palette = Palette::new(names);

        let sections = self.sections.iter().enumerate();
        let sections = sections.map(|(at, it)| section(it, self.sets.get(at), &palette));
        let by_set = grouped(self.curves, |curve| &curve.set);
        let sets = self.sets.iter().zip(&self.sections);
        let answers = sets.map(|(set, it)| answers::browsable(set, it, self.sets.len()));
        json!({
            "title": self.title,
            "about": self.about,
            "next_steps": self.next_steps,
            "key": KEY,
            "not_evaluated": NOT_EVALUATED,
            "sections": sections.collect::<Value>(),
            "training": by_set.iter().map(|runs| training(runs, &palette)).collect::<Value>(),
            "tables": ResultTable::like_the_paper(&self.sections).iter().map(table).collect::<Value>(),
            "answers": in_script(&answers.collect()),
            "style": STYLE,
            "script": SCRIPT,
        })
    }
}

fn render(page: &Value) -> std::result::Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    environment.get_template("report.html")?.render(Serde(page))
}

/// No `<` may stand in a script element: `</script>` would end it.
fn in_script(data: &Value) -> String {
    data.to_string().replace('<', "\\u003c")
}

/// The average of several sets has no `set`.
fn section(section: &Section, set: Option<&Evaluation>, palette: &Palette) -> Value {
    let summary = &section.summary;
    let main = main_metrics(summary);
    let figures = (!main.is_empty()).then(|| ResultTable::figures(summary, &main));
    let tables = figures.into_iter().chain(ResultTable::gains(summary)).chain(section.tables());
    let stops = verdict::stops(section);
    json!({
        "name": section.name,
        "short_name": clip_middle(&section.name, MENU_LENGTH),
        "questions": summary.questions,
        "size": section.size(),
        "left_out": summary.trained_on.left_out,
        "is_average": section.is_average,
        "headline": section.verdict.headline,
        "verdict": verdict::first_screen(section, &stops, palette),
        "pairs": verdict::pairs(summary, &stops).map(|data| in_script(&data)),
        "legend": palette.legend(summary.systems.iter().map(|system| system.name.as_str())),
        "tables": tables.map(|it| table(&it)).collect::<Value>(),
        "union_bound": section.union_bound(),
        "accuracy": charts::accuracy(summary, palette),
        "grid": charts::grid(summary, palette),
        "union_gap": charts::union_gap(summary, palette),
        "by_wrong_share": charts::by_wrong_share(summary, palette),
        "trade_off": charts::trade_off(summary, palette),
        "risk": set.and_then(|set| charts::risk_coverage(set, palette)),
    })
}

fn table(table: &ResultTable) -> Value {
    json!({
        "caption": table.caption,
        "heading": table.heading(),
        "is_minor": table.is_minor,
        "spans": table.spans(),
        "glossary": table.glossary(),
        "columns": table.columns,
        "rows": table.rows,
        "csv": table.separated_by(b','),
        "tsv": table.separated_by(b'\t'),
    })
}

/// The runs on one training set.
fn training(runs: &[&TrainingCurve], palette: &Palette) -> Value {
    let chart = |(key, title)| {
        Some(json!({"key": key, "title": title, "plot": charts::overlaid(runs, key, palette)?}))
    };
    let methods = grouped(runs.iter().copied(), |curve| &curve.method);
    json!({
        "table": table(&ResultTable::training(runs)),
        "has_seeds": runs.len() > methods.len(),
        "legend": palette.legend(methods.iter().map(|runs| runs[0].method.as_str())),
        "charts": charts::CURVES.into_iter().filter_map(chart).collect::<Value>(),
    })
}
