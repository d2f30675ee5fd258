//! What each chart shows. One is `None` when there are no rows or steps for it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::plot::{Axis, Palette, Plot, Point, Series, Stroke};
use crate::eval::{Estimate, Evaluation, Metric, Role, Scores, Summary};
use crate::grade::calibration::{ranked, risks};
use crate::report::run::{TrainingCurve, grouped};
use crate::report::table::Cell;
use crate::util::stats::in_percent;

/// In `rem`.
const HEIGHT: f64 = 12.5;
/// In percent. The risk of fewer answers is noise.
const LEAST_COVERAGE: f64 = 5.0;

/// The interval's low end, the value and the high end, in percent.
fn percents(estimate: &Estimate) -> [f64; 3] {
    let (low, high) = estimate.interval();
    [low, estimate.value, high].map(|fraction| 100.0 * fraction)
}

/// What a system's line is called, for a reader who does not know the short names.
fn label(summary: &Summary, system: &Scores) -> String {
    let trained = summary.with_role(Role::Trained).count();
    let is_before = summary.before().is_some_and(|before| before.name == system.name);
    match system.role {
        Role::QueryOnly => "no passages",
        Role::Trained if trained == 1 => "after training",
        _ if is_before && trained > 0 => "before training",
        _ if is_before => "with passages",
        _ => &system.name,
    }
    .to_owned()
}

/// `tife` against `fite`: what resisting wrong passages costs in using right ones.
pub(super) fn trade_off(summary: &Summary, palette: &Palette) -> Option<Plot> {
    if summary.size(Metric::TifeFite) == 0 {
        return None;
    }
    let axis = |metric: Metric| Axis::percent(&format!("% right: {}", metric.meaning()));
    let mut plot = Plot::new(HEIGHT, axis(Metric::Fite), axis(Metric::Tife));
    let mut labels = Vec::new();
    for system in &summary.systems {
        let [left, x, right] = percents(&system[Metric::Fite]);
        let [bottom, y, top] = percents(&system[Metric::Tife]);
        let series = &palette.series(&system.name);
        plot.line(series, Stroke::Faint, &[(left, y), (right, y)]);
        plot.line(series, Stroke::Faint, &[(x, bottom), (x, top)]);
        plot.dot(series, (x, y));
        labels.push((series.clone(), label(summary, system), (x, y)));
    }
    plot.label(labels);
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
    let mut labels = Vec::new();
    for system in readable {
        let ends = [(0.0, Metric::Te), (100.0, Metric::Fe)];
        let ends = ends.map(|(x, metric)| (x, 100.0 * system[metric].value));
        let series = palette.series(&system.name);
        plot.line(&series, Stroke::Strong, &ends);
        labels.push((series, label(summary, system), ends[1]));
    }
    plot.label(labels);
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

/// One metric, with a bar for each system.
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

/// The keys of `metrics.jsonl` that are drawn, with their titles. The first is the one on
/// which methods that sample from different prompts can be compared.
pub(super) const CURVES: [(&str, &str); 9] = [
    ("reward_contextual", "Reward with passages"),
    ("validation", "Score on the validation rows"),
    ("reward_parametric", "Reward without passages"),
    ("reward", "Reward, all answers"),
    ("loss", "Loss"),
    ("kl", "KL from the starting model"),
    ("grad_norm", "Gradient norm"),
    ("answer_tokens", "Tokens in an answer"),
    ("seconds", "Seconds a step"),
];
/// A longer run is drawn as the means of neighbouring steps.
const MOST_POINTS: usize = 150;
/// With more runs than this, single seeds would hide the means.
const MOST_FAINT_RUNS: usize = 12;
/// In `rem`.
const CURVE_HEIGHT: f64 = 8.0;

/// The paper's Figure 3: each method's mean over seeds; `None` when no run logged the key.
pub(super) fn overlaid(curves: &[&TrainingCurve], key: &str, palette: &Palette) -> Option<Plot> {
    let (mut seeds, mut means) = (Vec::new(), Vec::new());
    for runs in grouped(curves.iter().copied(), |curve| &curve.method) {
        let series = palette.series(&runs[0].method);
        if runs.len() > 1 && curves.len() <= MOST_FAINT_RUNS {
            seeds.extend(runs.iter().map(|run| (series.clone(), mean_points(&[run], key))));
        }
        means.push((series, mean_points(&runs, key)));
    }
    let points = || seeds.iter().chain(&means).flat_map(|(_, points)| points);
    points().next()?;
    let x = Axis::around("step", points().map(|point| point.0).chain([0.0]));
    let mut plot = Plot::new(CURVE_HEIGHT, x, Axis::around("", points().map(|point| point.1)));
    for (series, points) in seeds {
        plot.line(&series, Stroke::Faint, &points);
    }
    for (series, points) in means {
        match points[..] {
            [] => {}
            [only] => plot.dot(&series, only),
            _ => plot.line(&series, Stroke::Strong, &points),
        }
    }
    Some(plot)
}

/// The mean at each step, of the runs that have a number there.
pub(super) fn mean_points(runs: &[&TrainingCurve], key: &str) -> Vec<Point> {
    let mut by_step = BTreeMap::<u64, Vec<Point>>::new();
    for line in runs.iter().flat_map(|run| &run.steps) {
        if let (Some(step), Some(value)) = (line["step"].as_u64(), line[key].as_f64()) {
            // A run that blew up must not overflow the axis.
            let point = (step as f64, value.clamp(-1e30, 1e30));
            by_step.entry(step).or_default().push(point);
        }
    }
    let steps: Vec<Vec<Point>> = by_step.into_values().collect();
    let mean = |neighbours: &[Vec<Point>]| {
        let points = neighbours.concat();
        let sum = points.iter().fold((0.0, 0.0), |sum, p| (sum.0 + p.0, sum.1 + p.1));
        (sum.0 / points.len() as f64, sum.1 / points.len() as f64)
    };
    steps.chunks(steps.len().div_ceil(MOST_POINTS).max(1)).map(mean).collect()
}
