//! What each step gets: its lessons and its learning rate. Steps count from 1, and each depends on
//! its number alone, so a resumed run goes on exactly.

use std::f64::consts::PI;

use rand::seq::SliceRandom;

use crate::config::{Schedule, Settings};
use crate::util::random;

pub(super) fn shuffled<T>(mut items: Vec<T>, purpose: &str, keys: &[u64]) -> Vec<T> {
    items.shuffle(&mut random::keyed(purpose, keys));
    items
}

/// Indices into `count` lessons, epoch after epoch without end, from the start of `step` on.
pub(super) fn order_from(
    step: usize,
    count: usize,
    settings: &Settings,
) -> impl Iterator<Item = usize> + use<> {
    let (seed, first) = (settings.seed, (step - 1) * settings.train.questions);
    let epoch_order = move |epoch: usize| match epoch {
        0 => (0..count).collect(),
        _ => shuffled((0..count).collect(), "epoch", &[seed, epoch as u64]),
    };
    (first / count..).flat_map(epoch_order).skip(first % count)
}

pub(super) fn learning_rate(step: usize, settings: &Settings) -> f64 {
    let (ramp, steps) = (settings.train.ramp_steps, settings.train.steps);
    if step <= ramp {
        return settings.learning_rate() * step as f64 / (ramp + 1) as f64;
    }
    let elapsed = (step - 1 - ramp) as f64 / (steps - ramp) as f64;
    settings.learning_rate()
        * match settings.train.schedule {
            Schedule::Constant => 1.0,
            Schedule::Linear => 1.0 - elapsed,
            Schedule::Cosine => f64::midpoint(1.0, (PI * elapsed).cos()),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_epoch_holds_each_row_once_wherever_the_order_is_entered() {
        let mut settings = Settings::default();
        settings.train.questions = 8;
        let order: Vec<usize> = order_from(1, 11, &settings).take(55).collect();
        for epoch in order.chunks(11) {
            assert!((0..11).all(|row| epoch.contains(&row)));
        }
        assert_ne!(order[11..22], order[22..33]);
        assert_eq!(order_from(4, 11, &settings).take(31).collect::<Vec<_>>(), order[24..]);
    }

    #[test]
    fn the_rate_ramps_up_and_then_follows_its_schedule() {
        let mut settings = Settings::default();
        (settings.train.steps, settings.train.ramp_steps) = (5, 1);
        settings.train.learning_rate = Some(1.0);
        for (schedule, expected) in [
            (Schedule::Constant, [50, 100, 100, 100, 100]),
            (Schedule::Linear, [50, 100, 75, 50, 25]),
            (Schedule::Cosine, [50, 100, 85, 50, 15]),
        ] {
            settings.train.schedule = schedule;
            let percent = |step| (100.0 * learning_rate(step, &settings)).round() as u32;
            assert_eq!([1, 2, 3, 4, 5].map(percent), expected);
        }
    }
}
