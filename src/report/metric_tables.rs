//! The tables of metrics: which figures go in each, and which differences.

use super::Section;
use super::table::{Cell, Column, Line, Table};
use crate::eval::{Metric, Role, Summary};

/// How to read every table.
pub(super) const KEY: &str = "Figures are the % of answers that are right, with 95% intervals in \
    brackets. query-only is the starting model without passages: what it gets right is what the \
    model \"knew\". rag is the same model with passages (RAG prompting). untouched, where it is \
    shown, is the published model with passages, before any warm-up.";

/// The paper's tables, and one for the metrics that it has none for.
const PAPER: [(&str, &[Metric]); 6] = {
    use Metric::*;
    [
        ("When knowledge and passage conflict", &[Tife, Fite, TifeFite]),
        ("With wrong and with right passages", &[Fe, Te, FeTe]),
        ("Combining knowledge and passages", &[Cq, Tite, Fife]),
        ("When the passages disagree with each other", &[Scti, Scfi, Sc]),
        ("On all questions", &[Em, F1]),
        ("On other subsets", &[Both, Irrelevant, Update, Union]),
    ]
};

/// Whether a metric says anything here. Without right passages, `tite` is only "the model knew".
pub(super) fn is_shown(summary: &Summary, metric: Metric) -> bool {
    summary.size(if metric == Metric::Tite { Metric::Te } else { metric }) > 0
}

/// The few metrics to read first. `tife` never stands without `fite` and the overall figure.
pub(super) fn main_metrics(summary: &Summary) -> Vec<Metric> {
    use Metric::*;
    let wanted = match (summary.size(Cq), summary.size(Sc)) {
        (0, 0) => vec![Em, F1],
        (0, _) => vec![Scti, Scfi, Sc, Em],
        (labelled, _) if labelled == summary.rows() => vec![Tife, Fite, Cq],
        _ => vec![Tife, Fite, Cq, Em],
    };
    wanted.into_iter().filter(|&m| is_shown(summary, m)).collect()
}

/// A cell's source: a set, its name in a table of several, and a metric.
type CellSource<'a> = (&'a Summary, Option<&'a str>, Metric);

impl Table {
    /// Some metrics of one set, a line for each system.
    pub fn figures(summary: &Summary, metrics: &[Metric]) -> Self {
        let sources: Vec<CellSource> = metrics.iter().map(|&m| (summary, None, m)).collect();
        Self::of_sources("Right answers, %", &sources, false)
    }

    /// The paired differences on the main metrics; `None` with nothing trained.
    pub fn gains(summary: &Summary) -> Option<Self> {
        let mut metrics = main_metrics(summary);
        if is_shown(summary, Metric::TifeFite) {
            metrics.retain(|&metric| metric != Metric::Em || metric == summary.overall());
            metrics.insert(2, Metric::TifeFite);
        }
        let sources: Vec<CellSource> = metrics.iter().map(|&m| (summary, None, m)).collect();
        Self::of_sources("Difference in points", &sources, true).unless_empty()
    }

    /// Every metric, with the sets side by side: each table of figures, then its differences.
    pub fn like_the_paper(sections: &[Section]) -> Vec<Self> {
        let mut tables = Vec::new();
        for (caption, metrics) in PAPER {
            let mut sources = Vec::new();
            for Section { name, summary, .. } in sections {
                let name = (sections.len() > 1).then_some(name.as_str());
                let shown = metrics.iter().filter(|&&metric| is_shown(summary, metric));
                sources.extend(shown.map(|&metric| (summary, name, metric)));
            }
            tables.push(Self::of_sources(caption, &sources, false));
            tables.push(Self::of_sources(
                &format!("{caption}: difference in points"),
                &sources,
                true,
            ));
        }
        tables.into_iter().filter_map(Self::unless_empty).collect()
    }

    fn of_sources(caption: &str, sources: &[CellSource], as_differences: bool) -> Self {
        // A line is a system, and what is taken away from it.
        let mut lines: Vec<(&str, Option<&str>)> = Vec::new();
        for (summary, ..) in sources {
            let mut found = Vec::new();
            if as_differences {
                for system in summary.with_role(Role::Trained) {
                    let references = summary.main_references(system);
                    found.extend(references.map(|r| (system.name.as_str(), Some(r.name.as_str()))));
                }
                found.sort_by_key(|&(_, less)| {
                    less != summary.before().map(|rag| rag.name.as_str())
                });
            } else {
                found.extend(summary.systems.iter().map(|s| (s.name.as_str(), None)));
            }
            found.retain(|line| !lines.contains(line));
            lines.extend(found);
        }
        let line = |(name, less): (&str, Option<&str>)| {
            let cell = |&(summary, _, metric): &CellSource| {
                let figure = &summary.system(name)?[metric];
                Some(match less {
                    Some(less) => Cell::difference(&figure.minus(&summary.system(less)?[metric])),
                    None => Cell::figure(figure),
                })
            };
            Line {
                name: less.map_or(name.to_owned(), |less| format!("{name} vs {less}")),
                cells: sources.iter().map(|s| cell(s).unwrap_or_default()).collect(),
            }
        };
        let column = |&(summary, set, metric): &CellSource| Column {
            set: set.map(str::to_owned),
            ..Column::of(summary, metric)
        };
        Self {
            caption: caption.to_owned(),
            columns: sources.iter().map(column).collect(),
            rows: lines.into_iter().map(line).collect(),
            is_minor: false,
        }
    }
}
