//! The charts of one set that have two axes. Each is `None` when the set has no rows for it.

use super::palette::Palette;
use super::plot::{Axis, Plot, Stroke};
use crate::eval::{Estimate, Evaluation, Metric, Summary};
use crate::grade::calibration::{ranked, risks};

/// In `rem`.
const HEIGHT: f64 = 12.5;
/// In percent. The risk of fewer answers is noise.
const LEAST_COVERAGE: f64 = 5.0;

/// The interval's low end, the value and the high end, in percent.
fn percents(estimate: &Estimate) -> [f64; 3] {
    let (low, high) = estimate.interval();
    [low, estimate.value, high].map(|fraction| 100.0 * fraction)
}

/// `tife` against `fite`: what resisting wrong passages costs in using right ones.
pub(super) fn trade_off(summary: &Summary, palette: &Palette) -> Option<Plot> {
    if summary.size(Metric::TifeFite) == 0 {
        return None;
    }
    let axis = |metric: Metric| Axis::percent(&format!("% right: {}", metric.meaning()));
    let mut plot = Plot::new(HEIGHT, axis(Metric::Fite), axis(Metric::Tife));
    for system in &summary.systems {
        let [left, x, right] = percents(&system[Metric::Fite]);
        let [bottom, y, top] = percents(&system[Metric::Tife]);
        let series = &palette.series(&system.name);
        plot.line(series, Stroke::Faint, &[(left, y), (right, y)]);
        plot.line(series, Stroke::Faint, &[(x, bottom), (x, top)]);
        plot.dot(series, (x, y));
    }
    plot.label_dots();
    Some(plot)
}

/// Accuracy by the share of wrong passages. Two lines cross at their break-even share.
pub(super) fn by_wrong_share(summary: &Summary, palette: &Palette) -> Option<Plot> {
    let readable: Vec<_> = summary.systems.iter().filter(|system| system.is_readable()).collect();
    if summary.size(Metric::FeTe) == 0 || readable.is_empty() {
        return None;
    }
    let x = Axis::percent("% of passages that are wrong");
    let mut plot = Plot::new(HEIGHT, x, Axis::percent("% of answers that are right"));
    for system in readable {
        let ends = [(0.0, Metric::Te), (100.0, Metric::Fe)];
        let ends = ends.map(|(x, metric)| (x, 100.0 * system[metric].value));
        plot.line(&palette.series(&system.name), Stroke::Strong, &ends);
    }
    Some(plot)
}

/// The share of wrong answers among those kept, against the share of questions that they cover.
pub(super) fn risk_coverage(set: &Evaluation, palette: &Palette) -> Option<Plot> {
    let x = Axis::percent("% of questions answered");
    let y = Axis::percent("% of those answers that are wrong");
    let (mut plot, mut is_empty) = (Plot::new(HEIGHT, x, y), true);
    for system in &set.systems {
        let ranked = ranked(system.runs.first().into_iter().flatten());
        let points = risks(&ranked)
            .map(|cut| (100.0 * cut.kept as f64 / set.rows.len() as f64, 100.0 * cut.risk));
        let mut points: Vec<_> = points.filter(|point| point.0 >= LEAST_COVERAGE).collect();
        let Some(&end) = points.last() else { continue };
        points.dedup_by_key(|point| point.0 as u32);
        points.push(end);
        let series = &palette.series(&system.name);
        plot.line(series, Stroke::Strong, &points);
        plot.dot(series, end);
        is_empty = false;
    }
    (!is_empty).then_some(plot)
}
