//! What is done with rows of logits: scoring, sampling, and bursts that sample step after step.

use super::device::Cuda;
use super::graph::Graph;
use super::launch::{Argument, Grid};
use super::memory::{DeviceView, Memory, Number};
use crate::backend::{Backend, Burst, Draw, Label, Out, Sampled};
use crate::{Result, Sampling};

/// The kernels' `Draw`, as its words.
fn draw_words(Draw { row, uniform }: Draw, sampling: &Sampling, tokens: usize) -> [u32; 6] {
    let top_k = if sampling.is_greedy() { 1 } else { sampling.top_k.unwrap_or(tokens).min(tokens) };
    let [low, high]: [u32; 2] = bytemuck::cast(uniform);
    let (temperature, top_p) = (sampling.scoring_temperature(), sampling.top_p);
    [low, high, row as u32, top_k as u32, temperature.to_bits(), top_p.to_bits()]
}

/// Draws on the GPU, with room for what they give.
struct Draws {
    settings: Memory<[u32; 6]>,
    drawn: Memory<[u32; 2]>,
}

impl Draws {
    fn new(cuda: &Cuda, settings: &[[u32; 6]]) -> Result<Self> {
        let drawn = Memory::unset(&cuda.gpu, settings.len())?;
        Ok(Self { settings: Memory::from_host(&cuda.gpu, settings)?, drawn })
    }

    /// Makes the `count` draws of the present step. `next_tokens`, if any, gets their tokens too.
    fn make(
        &self,
        cuda: &Cuda,
        logits: DeviceView,
        count: usize,
        next_tokens: Option<&Memory<u32>>,
    ) {
        let arguments: [&dyn Argument; 5] = [
            &logits.of(Number::F32),
            &self.settings.address(),
            &cuda.step.address(),
            &self.drawn.address(),
            &next_tokens.map_or(0, Memory::address),
        ];
        cuda.launch("sample", Grid::over_vocabulary(count, logits.cols), &arguments);
    }

    fn fetch(&self, cuda: &Cuda) -> Result<Vec<Sampled>> {
        let sampled = |[token, bits]: [u32; 2]| Sampled { token, log_prob: f32::from_bits(bits) };
        Ok(cuda.fetch(&self.drawn)?.into_iter().map(sampled).collect())
    }
}

/// Launches a kernel with a block per row of logits, which is told its row's labels.
pub(super) fn over_labels(
    cuda: &Cuda,
    kernel: &str,
    logits: DeviceView,
    temperature: f32,
    labels: &[Label],
    values: &Memory<f32>,
) -> Result<()> {
    let starts = (0..=logits.rows).map(|row| labels.partition_point(|it| it.row < row) as u32);
    let starts = cuda.indices(&starts.collect::<Vec<_>>())?;
    let tokens = cuda.indices(&labels.iter().map(|it| it.token).collect::<Vec<_>>())?;
    let arguments: [&dyn Argument; 5] = [
        &logits.of(Number::F32),
        &temperature,
        &starts.address(),
        &tokens.address(),
        &values.address(),
    ];
    cuda.launch(kernel, Grid::over_vocabulary(logits.rows, logits.cols), &arguments);
    Ok(())
}

pub(super) fn sample(
    cuda: &Cuda,
    logits: DeviceView,
    sampling: &Sampling,
    draws: &[Draw],
) -> Result<Vec<Sampled>> {
    let settings: Vec<_> = draws.iter().map(|&it| draw_words(it, sampling, logits.cols)).collect();
    let draws = Draws::new(cuda, &settings)?;
    draws.make(cuda, logits, settings.len(), None);
    draws.fetch(cuda)
}

pub(super) fn decode_burst(
    cuda: &Cuda,
    burst: &Burst,
    mut logits: Out<Cuda>,
    mut forward: impl FnMut(&Memory<u32>, Out<Cuda>),
) -> Result<Vec<Sampled>> {
    let (count, steps) = (burst.tokens.len(), burst.steps());
    let settings = burst.uniforms.iter().zip((0..count).cycle()).map(|(&uniform, row)| {
        draw_words(Draw { row, uniform }, burst.samplings[row], burst.real_tokens)
    });
    let draws = Draws::new(cuda, &settings.collect::<Vec<_>>())?;
    let tokens = cuda.indices(&burst.tokens)?;
    let real = logits.as_input().columns(0..burst.real_tokens).device_view();
    let mut step = || {
        forward(&tokens, logits.reborrow());
        draws.make(cuda, real, count, Some(&tokens));
        cuda.launch("next_step", Grid::line(1), &[&cuda.step.address(), &steps]);
    };
    // The first step is not replayed. It joins adapters and lets cuBLAS load its kernels, and it
    // keeps the GPU busy while the host records. A graph's kernels cannot be timed one by one.
    let direct_steps = if cuda.timer.is_on() { steps } else { 1 };
    (0..direct_steps).for_each(|_| step());
    let mut graph = None;
    if direct_steps < steps {
        // Deferred, since a failure leaves the counter of steps wrong for all later work.
        cuda.defer(|| {
            let graph = graph.insert(cuda.timer.time_graph(|| Graph::record(&cuda.gpu, step))?);
            (direct_steps..steps).try_for_each(|_| graph.replay())
        });
    }
    draws.fetch(cuda)
}
