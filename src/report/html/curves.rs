//! Training curves with the methods overlaid: the paper's Figure 3.

use std::collections::BTreeMap;

use super::palette::Palette;
use super::plot::{Axis, Plot, Point, Stroke};
use crate::report::training::{TrainingCurve, grouped};

/// The keys of `metrics.jsonl` that are drawn, with their titles. The first is the one on
/// which methods that sample from different prompts can be compared.
pub(super) const KEYS: [(&str, &str); 9] = [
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
const HEIGHT: f64 = 8.0;

/// Each method's mean over seeds; `None` when no run logged the key.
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
    let mut plot = Plot::new(HEIGHT, x, Axis::around("", points().map(|point| point.1)));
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
