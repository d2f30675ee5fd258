//! AdamW with f32 state and gradient clipping, as PyTorch defines them.

use std::path::Path;

use crate::backend::{Backend, View};
use crate::layout::Layout;
use crate::shards::Shard;
use crate::tensor_files::{self, TensorFiles};
use crate::{Ranks, Result};

const MOMENT_NAMES: [&str; 2] = ["exp_avg", "exp_avg_sq"];
const STEP_NAME: &str = "step";

/// The settings of one update.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct AdamW {
    pub learning_rate: f64,
    pub betas: (f64, f64),
    pub epsilon: f64,
    pub weight_decay: f64,
    /// A longer gradient is scaled down to this norm.
    pub max_gradient_norm: f64,
}

impl AdamW {
    /// With the usual betas, no decay and no clipping.
    pub fn new(learning_rate: f64) -> Self {
        Self {
            learning_rate,
            betas: (0.9, 0.999),
            epsilon: 1e-8,
            weight_decay: 0.0,
            max_gradient_norm: f64::INFINITY,
        }
    }
}

/// What an update did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Update {
    /// Before clipping.
    pub gradient_norm: f64,
    /// False when the gradient was not finite, and so was dropped.
    pub applied: bool,
}

/// An update's constants, with clipping and bias correction folded in.
#[derive(Clone, Copy)]
#[repr(C)] // A CUDA kernel takes it as it is.
pub(crate) struct AdamWStep {
    pub gradient_scale: f32,
    pub mean_rate: f32,
    pub square_rate: f32,
    pub step_size: f32,
    pub deviation_scale: f32,
    pub epsilon: f32,
    pub decay: f32,
}

impl AdamWStep {
    #[inline(always)]
    pub fn apply(&self, gradient: f32, mean: &mut f32, square: &mut f32, weight: &mut f32) {
        let gradient = gradient * self.gradient_scale;
        *mean += self.mean_rate * (gradient - *mean);
        *square += self.square_rate * (gradient * gradient - *square);
        let deviation = square.sqrt() * self.deviation_scale + self.epsilon;
        *weight -= *weight * self.decay + self.step_size * *mean / deviation;
    }
}

pub(crate) struct Optimizer<B: Backend> {
    pub gradient: B::Buffer,
    moments: [B::Buffer; 2],
    steps: u32,
    len: usize,
}

impl<B: Backend> Optimizer<B> {
    pub fn new(backend: &B, len: usize) -> Result<Self> {
        Ok(Self {
            gradient: backend.zeros(len)?,
            moments: [backend.zeros(len)?, backend.zeros(len)?],
            steps: 0,
            len,
        })
    }

    /// Moves `master` along the gradient, which it then clears.
    pub fn update(
        &mut self,
        backend: &B,
        ranks: &Ranks,
        settings: &AdamW,
        master: &mut B::Buffer,
    ) -> Result<Update> {
        let squares = backend.sum_of_squares(&self.gradient)?;
        let gradient_norm = ranks.reduce(squares, |a, b| a + b)?.sqrt();
        let applied = gradient_norm.is_finite();
        if applied {
            self.steps += 1;
            let correction = |beta: f64| 1.0 - beta.powf(f64::from(self.steps));
            let step = AdamWStep {
                gradient_scale: (settings.max_gradient_norm / (gradient_norm + 1e-6)).min(1.0)
                    as f32,
                mean_rate: (1.0 - settings.betas.0) as f32,
                square_rate: (1.0 - settings.betas.1) as f32,
                step_size: (settings.learning_rate / correction(settings.betas.0)) as f32,
                deviation_scale: correction(settings.betas.1).sqrt().recip() as f32,
                epsilon: settings.epsilon as f32,
                decay: (settings.learning_rate * settings.weight_decay) as f32,
            };
            backend.adamw(&step, &self.gradient, &mut self.moments, master);
        }
        backend.fill_zero(View::dense(&mut self.gradient, 0, 1, self.len));
        Ok(Update { gradient_norm, applied })
    }

    pub fn save(&self, backend: &B, layout: &Layout, path: &Path) -> Result<()> {
        let download = |buffer| Shard { backend, layout, buffer }.collect(layout.ranks.leads());
        let values =
            [download(&self.moments[0])?, download(&self.moments[1])?, vec![self.steps as f32]];
        if !layout.ranks.leads() {
            return Ok(());
        }
        let tensors = MOMENT_NAMES.into_iter().chain([STEP_NAME]).zip(&values);
        tensor_files::write(
            path,
            tensors.map(|(name, it)| (name.to_owned(), vec![it.len()], &it[..])),
        )
    }

    pub fn load(&mut self, backend: &B, layout: &Layout, path: &Path) -> Result<()> {
        let files = TensorFiles::of_file(path)?;
        for (name, moment) in MOMENT_NAMES.into_iter().zip(&mut self.moments) {
            let part = |span| Ok(files.read_part(name, &[layout.len()], span)?.into_f32());
            *moment = backend.upload(&layout.shard(part)?)?;
        }
        self.steps = files.read(STEP_NAME, &[1])?.into_f32()[0] as u32;
        Ok(())
    }
}
