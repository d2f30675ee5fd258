//! The gradient and AdamW's state, in f32.

use std::path::Path;

use super::layout::Layout;
use super::shards::Shard;
use crate::backend::{Backend, Moments, View};
use crate::files::{Entry, TensorFiles, write_checkpoint};
use crate::types::AdamWStep;
use crate::{AdamW, Ranks, Result, Update};

// PyTorch's names.
const MEANS_NAME: &str = "exp_avg";
const SQUARES_NAME: &str = "exp_avg_sq";
const STEP_NAME: &str = "step";

pub(crate) struct Optimizer<B: Backend> {
    pub gradient: B::Buffer,
    moments: Moments<B::Buffer>,
    steps: u32,
    len: usize,
}

impl<B: Backend> Optimizer<B> {
    pub fn new(backend: &B, len: usize) -> Result<Self> {
        Ok(Self {
            gradient: backend.zeros(len)?,
            moments: Moments { means: backend.zeros(len)?, squares: backend.zeros(len)? },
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
            let step = AdamWStep::new(settings, self.steps, gradient_norm);
            backend.adamw(&step, &self.gradient, &mut self.moments, master);
        }
        backend.fill_zero(View::dense(&mut self.gradient, 0, 1, self.len));
        Ok(Update { gradient_norm, applied })
    }

    pub fn save(&self, backend: &B, layout: &Layout, path: &Path) -> Result<()> {
        let download = |buffer| Shard { backend, layout, buffer }.collect(layout.ranks.leads());
        let (means, squares) = (download(&self.moments.means)?, download(&self.moments.squares)?);
        if !layout.ranks.leads() {
            return Ok(());
        }
        let entry = |name: &str, len| Entry { name: name.to_owned(), shape: vec![len] };
        let entries = [
            entry(MEANS_NAME, means.len()),
            entry(SQUARES_NAME, squares.len()),
            entry(STEP_NAME, 1),
        ];
        write_checkpoint(path, &entries, &[&means, &squares, &[self.steps as f32]])
    }

    pub fn load(&mut self, backend: &B, layout: &Layout, path: &Path) -> Result<()> {
        let files = TensorFiles::of_file(path)?;
        let read = |name| {
            let part = |span| Ok(files.read_part(name, &[layout.len()], span)?.into_f32());
            backend.upload(&layout.shard(part)?)
        };
        self.moments.means = read(MEANS_NAME)?;
        self.moments.squares = read(SQUARES_NAME)?;
        self.steps = files.read(STEP_NAME, &[1])?.into_f32()[0] as u32;
        Ok(())
    }
}
