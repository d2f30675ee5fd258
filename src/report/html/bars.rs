//! The charts of one set that have a bar for each system.

use serde::Serialize;

use super::palette::{Palette, Series};
use crate::eval::{Metric, Scores, Summary};
use crate::report::table::Cell;
use crate::util::stats::in_percent;

/// One metric.
#[derive(Serialize)]
pub(super) struct Bars {
    key: &'static str,
    meaning: &'static str,
    size: usize,
    bars: Vec<Bar>,
    /// Where a line crosses every bar, in percent.
    mark: Option<String>,
}

#[derive(Serialize)]
struct Bar {
    series: Series,
    figure: Cell,
    /// From the mark, if there is one.
    distance: Option<Cell>,
}

impl Bars {
    fn new(summary: &Summary, metric: Metric, palette: &Palette) -> Self {
        let bar = |system: &Scores| Bar {
            series: palette.series(&system.name),
            figure: Cell::figure(&system[metric]),
            distance: None,
        };
        Self {
            key: metric.key(),
            meaning: metric.meaning(),
            size: summary.size(metric),
            bars: summary.systems.iter().map(bar).collect(),
            mark: None,
        }
    }

    fn unless_empty(self) -> Option<Self> {
        (self.size > 0).then_some(self)
    }
}

/// The paper's Figure 2.
pub(super) fn accuracy(summary: &Summary, palette: &Palette) -> Option<Bars> {
    Bars::new(summary, summary.overall(), palette).unless_empty()
}

/// The paper's Figure 4.
pub(super) fn union_gap(summary: &Summary, palette: &Palette) -> Option<Bars> {
    let mut chart = Bars::new(summary, Metric::Em, palette).unless_empty()?;
    chart.mark = Some(in_percent(summary.union_bound.value));
    for (bar, system) in chart.bars.iter_mut().zip(&summary.systems) {
        bar.distance = Some(Cell::difference(&system[Metric::Em].minus(&summary.union_bound)));
    }
    Some(chart)
}

/// What the model knew against what the passage says; `None` without such labels.
pub(super) fn grid(summary: &Summary, palette: &Palette) -> Option<[Bars; 4]> {
    let squares = [Metric::Both, Metric::Tife, Metric::Fite, Metric::Fife];
    (summary.size(Metric::Cq) > 0).then(|| squares.map(|it| Bars::new(summary, it, palette)))
}
