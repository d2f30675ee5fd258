//! Which figures go into which table. Every format shows all the tables that are listed here.

use clap::ValueEnum;

use super::Section;
use super::run::{TrainingCurve, grouped};
use super::table::{Cell, Column, Interval, ResultTable, TableRow};
use crate::eval::{
    BreakEven, Costs, DocumentErrors, Leaderboard, Metric, MetricGroup, ProbeResults, Role, Scores,
    ShareRange, Summary,
};
use crate::util::escape::clip_middle;
use crate::util::stats::in_percent;

const MOST_DOCUMENTS: usize = 10;
const SOURCE_LENGTH: usize = 56;

/// How to read every table.
pub(super) const KEY: &str = "Figures are the % of answers that are right, with 95% intervals in \
    brackets. query-only is the starting model without passages: what it gets right is what the \
    model \"knew\". rag is the same model with passages (RAG prompting). untouched, where it is \
    shown, is the published model with passages, before any warm-up.";

fn caption(group: MetricGroup) -> &'static str {
    match group {
        MetricGroup::Conflict => "When knowledge and passage conflict",
        MetricGroup::ByPassage => "With wrong and with right passages",
        MetricGroup::Combined => "Combining knowledge and passages",
        MetricGroup::Mixed => "When the passages disagree with each other",
        MetricGroup::Overall => "On all questions",
        MetricGroup::Other => "On other subsets",
        MetricGroup::Failures => "Wrong and unread replies, %",
        MetricGroup::Declining => "Answering and declining, %",
    }
}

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

impl ResultTable {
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
        for &group in MetricGroup::value_variants() {
            let (caption, metrics) = (caption(group), group.metrics());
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
                    Some(less) => {
                        let gain = figure.minus(&summary.system(less)?[metric]);
                        let outcome = (!gain.is_empty()).then(|| metric.outcome(&gain));
                        Cell { outcome, ..Cell::difference(&gain) }
                    }
                    None => Cell::figure(figure),
                })
            };
            TableRow {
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

    /// A line for each method of one or more runs on the same data.
    pub fn training(runs: &[&TrainingCurve]) -> Self {
        let titles: Vec<&str> = runs[0].facts.iter().map(|&(name, _)| name).collect();
        let line = |seeds: Vec<&TrainingCurve>| {
            let cell = |at: usize| {
                let values: Vec<&str> = seeds.iter().map(|run| run.facts[at].1.as_str()).collect();
                let are_alike = values.iter().all(|value| *value == values[0]);
                Cell::words(if are_alike { values[0].to_owned() } else { values.join(", ") })
            };
            TableRow::new(&seeds[0].method, (0..titles.len()).map(cell))
        };
        let methods = grouped(runs.iter().copied(), |run| &run.method);
        Self::new(&format!("Training on {}", runs[0].set), &titles, methods.into_iter().map(line))
    }
}

/// The tables of one set, beside those of its metrics. Each is `None` with nothing to put in it.
const TABLES: &[fn(&Section) -> Option<ResultTable>] =
    &[ranking, break_even, costs, declining, calibration, documents, replies];

impl Section {
    pub(super) fn tables(&self) -> impl Iterator<Item = ResultTable> {
        TABLES.iter().filter_map(|table| table(self))
    }

    /// With one trained method or none, the verdict says all that a table of methods would.
    fn compares_methods(&self) -> bool {
        self.summary.with_role(Role::Trained).count() > 1
    }
}

/// A line for each of `leaderboard.ranking`.
pub(super) fn ranking_by(leaderboard: &Leaderboard) -> Option<ResultTable> {
    let summary = leaderboard.summary;
    let before = summary.before().filter(|_| summary.rows() > 0)?;
    let line = |system: &&Scores| {
        let cells = if !system.is_readable() {
            [Cell::words("unreadable"), Cell::default()]
        } else if system.name == before.name || !before.is_readable() {
            [Cell::figure(leaderboard.of(system)), Cell::default()]
        } else {
            [
                Cell::figure(leaderboard.of(system)),
                Cell::difference(&leaderboard.lead(system, before)),
            ]
        };
        TableRow::new(&system.name, cells)
    };
    Some(ResultTable::new(
        &format!("Ranking {}", leaderboard.place()),
        &["% right", &format!("against {}", before.name)],
        leaderboard.ranking.iter().map(line),
    ))
}

fn ranking(section: &Section) -> Option<ResultTable> {
    Some(ResultTable {
        is_minor: !section.compares_methods(),
        ..ranking_by(&section.leaderboard())?
    })
}

fn break_even(section: &Section) -> Option<ResultTable> {
    let summary = &section.summary;
    let before = summary.before()?;
    let line = |system: &Scores| {
        let found = BreakEven::between(system, before)?;
        let stretch =
            |it: Option<ShareRange>| Cell::words(it.map_or("no share".into(), ShareRange::words));
        let interval = Some(Interval::new((found.low, found.high)));
        let level =
            found.crossing().map(|share| Cell { interval, ..Cell::words(in_percent(share)) });
        let cells =
            [stretch(found.clearly_wins), stretch(found.clearly_loses), level.unwrap_or_default()];
        Some(TableRow::new(&system.name, cells))
    };
    let table = ResultTable::new(
        &format!("Break-even with {}, by the share of wrong passages", summary.before_in_words()),
        &["clearly wins at", "clearly loses at", "level at, %"],
        summary.with_role(Role::Trained).filter_map(line),
    );
    ResultTable { is_minor: !section.compares_methods(), ..table }.unless_empty()
}

fn costs(section: &Section) -> Option<ResultTable> {
    let line = |name: &str, costs: &Costs, results: &ProbeResults| {
        let unknown = costs.unknown_facts_taken(results) / costs.unknown_fact_rows() as f64;
        let taken = [unknown, results.trusted_updates, results.unmarked_updates];
        let words = format!("{:.0}", results.chat_words);
        TableRow::new(name, taken.map(in_percent).into_iter().chain([words]).map(Cell::words))
    };
    let measured = section.summary.systems.iter();
    let measured: Vec<_> = measured.filter_map(|it| Some((&it.name, it.costs.as_ref()?))).collect();
    let published =
        measured.first().map(|(_, costs)| line("the published model", costs, &costs.published))?;
    let trained = measured.iter().map(|(name, costs)| line(name, costs, &costs.trained));
    let table = ResultTable::new(
        "What training cost, on the built-in sets",
        &["% unknown facts taken", "% trusted updates", "% unmarked updates", "words in chat"],
        [published].into_iter().chain(trained),
    );
    Some(ResultTable { is_minor: !section.compares_methods(), ..table })
}

/// How often each system answers, and how well.
fn declining(Section { summary, .. }: &Section) -> Option<ResultTable> {
    let mut metrics = MetricGroup::Declining.metrics();
    metrics.retain(|&metric| is_shown(summary, metric));
    let any_declines = summary.systems.iter().any(|system| system.replies.declined > 0);
    let caption = caption(MetricGroup::Declining).to_owned();
    (any_declines || summary.size(Metric::Declined) > 0)
        .then(|| ResultTable { caption, ..ResultTable::figures(summary, &metrics) })
}

fn calibration(Section { summary, .. }: &Section) -> Option<ResultTable> {
    let cell = |error: Option<f64>| Cell::words(error.map(in_percent).unwrap_or_default());
    let line = |system: &Scores| {
        let error = system.calibration_error?;
        Some(TableRow::new(&system.name, [error.answer, error.own].map(cell)))
    };
    ResultTable::new(
        "Calibration error: the mean gap between confidence and accuracy, in points",
        &["with passages", "its own knowledge"],
        summary.systems.iter().filter_map(line),
    )
    .unless_empty()
}

/// Only retrieved passages have sources.
fn documents(Section { summary, .. }: &Section) -> Option<ResultTable> {
    let line = |it: &DocumentErrors| {
        let counts = [it.shown, it.wrong, it.copied];
        TableRow::new(&clip_middle(&it.source, SOURCE_LENGTH), counts.map(Cell::words))
    };
    let (name, count) = (&summary.system_under_test()?.name, summary.documents.len());
    let worst = count.min(MOST_DOCUMENTS);
    ResultTable::new(
        &format!("Documents behind the wrong answers of {name}: the worst {worst} of {count}"),
        &["shown", "wrong", "copied from it"],
        summary.documents.iter().take(worst).map(line),
    )
    .unless_empty()
}

fn replies(Section { summary, .. }: &Section) -> Option<ResultTable> {
    let line = |system: &Scores| {
        let counts = system.replies.named().map(|(_, count)| count);
        let counts = [system.seeds].into_iter().chain(counts).chain([system.format_breaks]);
        TableRow::new(&system.name, counts.map(Cell::words))
    };
    let outcomes = summary.systems.first()?.replies.named().map(|(name, _)| name);
    let table = ResultTable::new(
        "Number of replies, over all runs",
        &[&["runs"], &outcomes[..], &["broke the format"]].concat(),
        summary.systems.iter().map(line),
    );
    let is_plain = |system: &Scores| system.format_breaks + system.replies.unread == 0;
    Some(ResultTable { is_minor: summary.systems.iter().all(is_plain), ..table })
}
