//! Rotary position embeddings (RoPE), in f32 as Transformers computes them.

use std::f32::consts::TAU;

use super::config_file::{ConfigFile, RopeFile, unsupported};
use crate::{Error, Result};

/// How one kind of layer rotates its queries and keys.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rope {
    /// For each pair of numbers at the start of a head, the angle from one position to the next.
    frequencies: Vec<f32>,
    /// LongRoPE's frequencies for a text that is longer than `original_positions`.
    long_frequencies: Option<Vec<f32>>,
    /// Multiplies every cosine and sine.
    magnitude: f32,
    /// The longest text that the model was made for before its context was extended.
    original_positions: usize,
    /// The longest text that it was made for now.
    pub max_positions: usize,
}

impl Rope {
    pub(super) fn of_layer(file: &ConfigFile, head_size: usize, has_window: bool) -> Result<Self> {
        let (own, theta) = layer_settings(file, has_window);
        let share = match file.partial_rotary_factor {
            Some(share) => own.partial_rotary_factor.unwrap_or(share),
            None => 1.0,
        };
        let width = (head_size as f64 * share) as usize;
        if !(2..=head_size).contains(&width) || !width.is_multiple_of(2) {
            let rule = "partial_rotary_factor must leave an even part of head_dim";
            return Err(Error::Model(rule.to_owned()));
        }
        let frequency = |pair: usize| theta.powf((2 * pair) as f32 / width as f32).recip();
        let mut rope = Self {
            frequencies: (0..width / 2).map(frequency).collect(),
            long_frequencies: None,
            magnitude: 1.0,
            original_positions: (file.original_max_position_embeddings)
                .or(own.original_max_position_embeddings)
                .unwrap_or(file.max_position_embeddings),
            max_positions: file.max_position_embeddings,
        };
        match own.rope_type.as_deref().or(own.r#type.as_deref()).unwrap_or("default") {
            "default" => {}
            "linear" => rope.scale_linearly(required(own.factor, "factor")?),
            "llama3" => rope.scale_as_llama3(&own)?,
            // Phi-3's first configs call LongRoPE "su" or "yarn".
            "yarn" if own.long_factor.is_none() => rope.scale_as_yarn(&own, theta),
            "longrope" | "su" | "yarn" => rope.scale_as_longrope(&own)?,
            other => return Err(unsupported(&format!("RoPE scaling of type {other:?}"))),
        }
        // The engine lacks the factor that applies from there on.
        if own.llama_4_scaling_beta.is_some_and(|beta| beta != 0.0) {
            rope.max_positions = rope.original_positions;
        }
        let mut numbers = rope.frequencies.iter().chain(rope.long_frequencies.iter().flatten());
        if !numbers.all(|it| it.is_finite()) || !rope.magnitude.is_finite() {
            return Err(Error::Model("rope_theta and RoPE's factors must be positive".to_owned()));
        }
        Ok(rope)
    }

    /// How many numbers of a head it rotates.
    pub fn width(&self) -> usize {
        2 * self.frequencies.len()
    }

    /// The longest text that gets LongRoPE's short frequencies. `None` for any other RoPE.
    pub fn short_limit(&self) -> Option<usize> {
        self.long_frequencies.as_ref().map(|_| self.original_positions)
    }

    /// Appends a position's `[cosines | sines]`.
    pub fn push_rotation(&self, position: usize, is_long: bool, table: &mut Vec<f32>) {
        let long = self.long_frequencies.as_ref().filter(|_| is_long);
        let frequencies = long.unwrap_or(&self.frequencies);
        let angles = frequencies.iter().map(|frequency| position as f32 * frequency);
        table.extend(angles.clone().map(|angle| angle.cos() * self.magnitude));
        table.extend(angles.map(|angle| angle.sin() * self.magnitude));
    }

    fn scale_linearly(&mut self, factor: f32) {
        for frequency in &mut self.frequencies {
            *frequency /= factor;
        }
    }

    /// Divides the low frequencies by `factor`, keeps the high ones, and blends those between.
    fn scale_as_llama3(&mut self, own: &RopeFile) -> Result<()> {
        let factor = required(own.factor, "factor")?;
        let low = required(own.low_freq_factor, "low_freq_factor")?;
        let high = required(own.high_freq_factor, "high_freq_factor")?;
        for frequency in &mut self.frequencies {
            let turns = self.original_positions as f32 * *frequency / TAU;
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            *frequency = (1.0 - kept) * *frequency / factor + kept * *frequency;
        }
        Ok(())
    }

    /// Like Llama 3, but the blend goes by the pair's number, and attention is sharpened.
    fn scale_as_yarn(&mut self, own: &RopeFile, theta: f32) {
        let (factor, width) = (self.extension(own), self.width() as f64);
        // The pair that turns so many times over the original context.
        let pair_turning = |turns: f64| {
            let period = self.original_positions as f64 / (turns * std::f64::consts::TAU);
            width * period.ln() / (2.0 * f64::from(theta).ln())
        };
        let mut first = pair_turning(own.beta_fast.unwrap_or(32.0));
        let mut last = pair_turning(own.beta_slow.unwrap_or(1.0));
        if own.truncate != Some(false) {
            (first, last) = (first.floor(), last.ceil());
        }
        let (first, last) = (first.max(0.0), last.min(width - 1.0));
        let blended_pairs = if first == last { 0.001 } else { last - first };
        for (pair, frequency) in self.frequencies.iter_mut().enumerate() {
            let scaled = ((pair as f64 - first) / blended_pairs).clamp(0.0, 1.0) as f32;
            *frequency = scaled * *frequency / factor + (1.0 - scaled) * *frequency;
        }
        let magnitude = |mscale: f32| 1.0 + 0.1 * mscale * factor.max(1.0).ln();
        self.magnitude = own.attention_factor.unwrap_or(match (own.mscale, own.mscale_all_dim) {
            (Some(one), Some(all)) if one != 0.0 && all != 0.0 => magnitude(one) / magnitude(all),
            _ => magnitude(1.0),
        });
        // Qwen's users add YaRN to a config and leave max_position_embeddings as it was.
        let extended = (self.original_positions as f64 * f64::from(factor)) as usize;
        self.max_positions = self.max_positions.max(extended);
    }

    /// Divides each frequency by a factor of its own, from one list for short texts and one for
    /// long.
    fn scale_as_longrope(&mut self, own: &RopeFile) -> Result<()> {
        let divided = |factors: &Option<Vec<f32>>, key: &str| -> Result<Vec<f32>> {
            let (factors, pairs) = (required(factors.as_ref(), key)?, self.frequencies.len());
            if factors.len() != pairs {
                return Err(Error::Model(format!("RoPE's {key} must hold {pairs} numbers")));
            }
            Ok(self.frequencies.iter().zip(factors).map(|(it, factor)| it / factor).collect())
        };
        self.long_frequencies = Some(divided(&own.long_factor, "long_factor")?);
        self.frequencies = divided(&own.short_factor, "short_factor")?;
        let growth = self.extension(own).max(1.0).ln() / (self.original_positions as f32).ln();
        self.magnitude = own.attention_factor.unwrap_or((1.0 + growth).sqrt());
        Ok(())
    }

    /// How many times the original context the model now holds.
    fn extension(&self, own: &RopeFile) -> f32 {
        own.factor.unwrap_or(self.max_positions as f32 / self.original_positions as f32)
    }
}

/// A layer's RoPE settings and its base, from the layout of Transformers 4 or that of 5.
fn layer_settings(file: &ConfigFile, has_window: bool) -> (RopeFile, f32) {
    let all = file.rope_parameters.clone().unwrap_or_default();
    let (own, theta) = match file.rope_local_base_freq.filter(|_| has_window) {
        Some(theta) => (all.sliding_attention.map(|it| *it).unwrap_or_default(), theta),
        None => {
            let full = all.full_attention.as_deref().unwrap_or(&all);
            (file.rope_scaling.as_ref().unwrap_or(full).clone(), file.rope_theta)
        }
    };
    let theta = own.rope_theta.unwrap_or(theta);
    (own, theta)
}

fn required<T>(value: Option<T>, key: &str) -> Result<T> {
    value.ok_or_else(|| Error::Model(format!("the RoPE scaling has no {key}")))
}
