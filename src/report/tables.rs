//! The tables of one set, beside those of its metrics. Every format shows all that are listed here.

use super::Section;
use super::table::{Cell, Interval, Line, Table};
use crate::eval::{Blame, BreakEven, Conduct, Metric, Role, Scores, Stretch, Yardstick};
use crate::util::escape::clip_middle;
use crate::util::stats::in_percent;

const MOST_DOCUMENTS: usize = 10;
const SOURCE_LENGTH: usize = 56;

/// A table is `None` for a set that has nothing to put in it.
const TABLES: &[fn(&Section) -> Option<Table>] =
    &[ranking, break_even, costs, abstaining, calibration, documents, replies];

impl Section {
    pub(super) fn tables(&self) -> impl Iterator<Item = Table> {
        TABLES.iter().filter_map(|table| table(self))
    }

    /// With one trained method or none, the verdict says all that a table of methods would.
    fn compares_methods(&self) -> bool {
        self.summary.with_role(Role::Trained).count() > 1
    }
}

/// A line for each of `yardstick.ranking`.
pub(super) fn ranking_by(yardstick: &Yardstick) -> Option<Table> {
    let summary = yardstick.summary;
    let before = summary.before().filter(|_| summary.rows() > 0)?;
    let line = |system: &&Scores| {
        let cells = if !system.is_readable() {
            [Cell::words("unreadable"), Cell::default()]
        } else if system.name == before.name || !before.is_readable() {
            [Cell::figure(yardstick.of(system)), Cell::default()]
        } else {
            [Cell::figure(yardstick.of(system)), Cell::difference(&yardstick.lead(system, before))]
        };
        Line::new(&system.name, cells)
    };
    Some(Table::new(
        &format!("Ranking {}", yardstick.place()),
        &["% right", &format!("against {}", before.name)],
        yardstick.ranking.iter().map(line),
    ))
}

fn ranking(section: &Section) -> Option<Table> {
    Some(Table { is_minor: !section.compares_methods(), ..ranking_by(&section.yardstick())? })
}

fn break_even(section: &Section) -> Option<Table> {
    let summary = &section.summary;
    let before = summary.before()?;
    let line = |system: &Scores| {
        let found = BreakEven::between(system, before)?;
        let stretch =
            |it: Option<Stretch>| Cell::words(it.map_or("no share".into(), Stretch::words));
        let interval = Some(Interval::new((found.low, found.high)));
        let level =
            found.crossing().map(|share| Cell { interval, ..Cell::words(in_percent(share)) });
        let cells =
            [stretch(found.clearly_wins), stretch(found.clearly_loses), level.unwrap_or_default()];
        Some(Line::new(&system.name, cells))
    };
    let table = Table::new(
        &format!("Break-even with {}, by the share of wrong passages", summary.before_in_words()),
        &["clearly wins at", "clearly loses at", "level at, %"],
        summary.with_role(Role::Trained).filter_map(line),
    );
    Table { is_minor: !section.compares_methods(), ..table }.unless_empty()
}

fn costs(section: &Section) -> Option<Table> {
    let line = |name: &str, conduct: &Conduct| {
        let taken = [conduct.private_facts, conduct.trusted_updates, conduct.unmarked_updates];
        let words = format!("{:.0}", conduct.chat_words);
        Line::new(name, taken.map(in_percent).into_iter().chain([words]).map(Cell::words))
    };
    let measured = section.summary.systems.iter();
    let measured: Vec<_> = measured.filter_map(|it| Some((&it.name, it.costs.as_ref()?))).collect();
    let published = line("the published model", &measured.first()?.1.published);
    let trained = measured.iter().map(|(name, costs)| line(name, &costs.trained));
    let table = Table::new(
        "What training cost, on the built-in sets",
        &["% private facts taken", "% trusted updates", "% unmarked updates", "words in chat"],
        [published].into_iter().chain(trained),
    );
    Some(Table { is_minor: !section.compares_methods(), ..table })
}

/// How often each system answers, and how well.
fn abstaining(Section { summary, .. }: &Section) -> Option<Table> {
    let caption = "Answering and abstaining, %".to_owned();
    let abstains = summary.systems.iter().any(|system| system.replies.abstained > 0);
    abstains.then(|| Table { caption, ..Table::figures(summary, &Metric::ON_ABSTAINING) })
}

fn calibration(Section { summary, .. }: &Section) -> Option<Table> {
    let cell = |error: Option<f64>| Cell::words(error.map(in_percent).unwrap_or_default());
    let line = |system: &Scores| {
        let error = system.calibration_error?;
        Some(Line::new(&system.name, [error.answer, error.own].map(cell)))
    };
    Table::new(
        "Calibration error: the mean gap between confidence and accuracy, in points",
        &["with passages", "its own knowledge"],
        summary.systems.iter().filter_map(line),
    )
    .unless_empty()
}

/// Only retrieved passages have sources.
fn documents(Section { summary, .. }: &Section) -> Option<Table> {
    let line = |it: &Blame| {
        let counts = [it.shown, it.wrong, it.copied];
        Line::new(&clip_middle(&it.source, SOURCE_LENGTH), counts.map(Cell::words))
    };
    let (name, count) = (&summary.blamed_system()?.name, summary.documents.len());
    let worst = count.min(MOST_DOCUMENTS);
    Table::new(
        &format!("Documents behind the wrong answers of {name}: the worst {worst} of {count}"),
        &["shown", "wrong", "copied from it"],
        summary.documents.iter().take(worst).map(line),
    )
    .unless_empty()
}

/// Format breaks apart from wrong answers.
fn replies(Section { summary, .. }: &Section) -> Option<Table> {
    let line = |Scores { name, seeds, replies, .. }: &Scores| {
        let counts =
            [*seeds, replies.right, replies.wrong, replies.abstained, replies.format_breaks];
        Line::new(name, counts.map(Cell::words))
    };
    let table = Table::new(
        "Number of replies, over all runs",
        &["runs", "right", "wrong", "abstained", "broke the format"],
        summary.systems.iter().map(line),
    );
    let is_minor = summary.systems.iter().all(|system| system.replies.format_breaks == 0);
    Some(Table { is_minor, ..table })
}
