//! The public face of the engine: one type, whatever the device.

use std::path::Path;
use std::sync::Arc;

use crate::backend::Backend;
use crate::backend::cpu::Cpu;
use crate::backend::cuda::{Cuda, check_heads};
use crate::checks::trusted_gpu;
use crate::decoder::WeightSource;
use crate::files::{TensorFiles, model_file};
use crate::passes::Runtime;
use crate::{
    AdamW, Completion, Config, Device, Error, GraphCost, Job, KernelTime, Options, Policy,
    Precision, Ranks, Request, Result, Sampling, Sequence, Ticket, Token, TokenGradients, Tuning,
    Update,
};

/// A decoder that samples, scores and learns. Every call computes each shared prefix once.
///
/// While jobs are open (see [`Model::begin`]), [`Model::learn`], [`Model::complete`] and the calls
/// that change the weights fail and do nothing.
///
/// With several [`Ranks`], each samples and scores on its own. Loading, [`Model::learn`] (with or
/// without sequences), [`Model::update`] and every call on parameters, gradient or optimizer must
/// be made by all, in the same order. Gradients are summed, and only rank 0 writes files.
pub struct Model {
    runtime: AnyRuntime,
    ranks: Ranks,
    precision: Precision,
    /// Why [`Device::Auto`] chose as it did.
    reason: Option<String>,
}

enum AnyRuntime {
    Cpu(Box<Runtime<Cpu>>),
    Cuda(Box<Runtime<Cuda>>),
}

/// Evaluates `$body` on whichever back end the model runs on, inside that back end's threads.
macro_rules! on_device {
    ($device:expr, |$runtime:ident| $body:expr) => {
        match $device {
            AnyRuntime::Cpu($runtime) => Arc::clone(&$runtime.workspace.backend).enter(|| $body),
            AnyRuntime::Cuda($runtime) => Arc::clone(&$runtime.workspace.backend).enter(|| $body),
        }
    };
}

fn load_on<B: Backend>(
    backend: Arc<B>,
    config: Config,
    source: &WeightSource,
    options: &Options,
) -> Result<Box<Runtime<B>>> {
    backend.enter(|| Runtime::new(Arc::clone(&backend), config, source, options).map(Box::new))
}

struct DeviceChoice {
    gpu: Option<Arc<Cuda>>,
    /// Why [`Device::Auto`] chose as it did.
    reason: Option<String>,
}

impl DeviceChoice {
    /// Every rank must call this. They must all use a GPU, or all the CPU.
    fn make(config: &Config, options: &Options) -> Result<Self> {
        let open_gpu = || {
            if options.precision == Precision::Int8 {
                return Err(Error::Argument("the precision int8 runs only on the CPU".to_owned()));
            }
            let gpu = trusted_gpu(options.ranks.local_place().0)?;
            check_heads(config.heads)?;
            Result::Ok(gpu)
        };
        let (gpu, reason) = match options.device {
            Device::Cpu => (None, None),
            Device::Cuda => (Some(open_gpu()?), None),
            Device::Auto => match open_gpu() {
                Ok(gpu) => (Some(gpu), Some("it passed its self-test".to_owned())),
                Err(cause) => (None, Some(cause.to_string())),
            },
        };
        let choices = options.ranks.gather((gpu.is_some(), reason.clone()))?;
        for (rank, (has_gpu, reason)) in choices.into_iter().enumerate() {
            if gpu.is_some() && !has_gpu {
                let cause = reason.as_deref().unwrap_or("it was told to use the CPU");
                let message = format!("rank {rank} has no GPU, and others do: {cause}");
                return Err(Error::Failed(message));
            }
        }
        Ok(Self { gpu, reason })
    }
}

fn choose_precision(options: &Options, has_gpu: bool) -> Precision {
    let is_frozen = !(options.learns && options.tuning == Tuning::Full);
    match options.precision {
        Precision::Fastest if is_frozen && !has_gpu && Cpu::has_fast_int8() => Precision::Int8,
        Precision::Fastest => Precision::Exact,
        given => given,
    }
}

impl Model {
    /// Loads a folder with `config.json` and safetensors weights, sharded or not (see
    /// [`model_file`]).
    /// A model that cannot fit in memory is refused before any weight is read.
    pub fn load(folder: &Path, options: &Options) -> Result<Self> {
        let config = Config::read(&model_file(folder, "config.json")?)?;
        Self::new(config, &WeightSource::Files(TensorFiles::of_model(folder)?), options)
    }

    /// A model with random bf16 weights, for benchmarks.
    pub fn random(config: Config, options: &Options) -> Result<Self> {
        Self::new(config, &WeightSource::Random, options)
    }

    fn new(config: Config, source: &WeightSource, options: &Options) -> Result<Self> {
        let ranks = options.ranks.clone();
        let DeviceChoice { gpu, reason } = DeviceChoice::make(&config, options)?;
        let precision = choose_precision(options, gpu.is_some());
        let options = &Options { precision, ..options.clone() };
        let runtime = match gpu {
            Some(gpu) => {
                if ranks.count() > 1 {
                    gpu.connect(&ranks)?;
                }
                AnyRuntime::Cuda(load_on(gpu, config, source, options)?)
            }
            None => {
                let cpu = Arc::new(Cpu::fastest(options.threads)?);
                AnyRuntime::Cpu(load_on(cpu, config, source, options)?)
            }
        };
        Ok(Self { runtime, ranks, precision, reason })
    }

    pub fn ranks(&self) -> &Ranks {
        &self.ranks
    }

    /// One answer per request, in order.
    pub fn sample(&mut self, requests: &[Request], sampling: &Sampling) -> Result<Vec<Completion>> {
        on_device!(&mut self.runtime, |runtime| runtime.sample(requests, sampling))
    }

    /// Opens a job, which [`Model::advance`] then decodes beside the others. It gets the tokens
    /// that [`Model::sample`] gives for its prompt and seed.
    ///
    /// `None` means that there is no memory for it until others end, so it never comes while none is open.
    /// An error means that the job is invalid or could never fit.
    pub fn begin(&mut self, job: Job) -> Result<Option<Ticket>> {
        on_device!(&mut self.runtime, |runtime| runtime.begin(job))
    }

    /// One step of all open jobs: at most a token for each, oldest first. Long prompts are read
    /// over several calls, so there may be none. An error cancels every job.
    pub fn advance(&mut self) -> Result<Vec<Token>> {
        on_device!(&mut self.runtime, |runtime| runtime.advance())
    }

    /// Ends a job, unless it has ended already.
    pub fn cancel(&mut self, ticket: Ticket) {
        on_device!(&mut self.runtime, |runtime| runtime.jobs.cancel(ticket));
    }

    /// How many jobs have begun and not ended.
    pub fn open_jobs(&self) -> usize {
        on_device!(&self.runtime, |runtime| runtime.jobs.len())
    }

    /// Runs jobs to their end, as many together as fit. One answer per job, in order.
    pub fn complete(&mut self, jobs: Vec<Job>) -> Result<Vec<Completion>> {
        on_device!(&mut self.runtime, |runtime| runtime.complete(jobs))
    }

    /// The log-probability of every answer token.
    pub fn score(
        &mut self,
        sequences: &[Sequence],
        temperature: f32,
        policy: Policy,
    ) -> Result<Vec<Vec<f32>>> {
        on_device!(&mut self.runtime, |runtime| runtime.score(sequences, temperature, policy))
    }

    /// The logits after each token of a prompt, for checks against other implementations.
    pub fn logits(&mut self, prompt: &[u32]) -> Result<Vec<Vec<f32>>> {
        on_device!(&mut self.runtime, |runtime| runtime.logits(prompt))
    }

    /// Scores the sequences, asks for each token's gradient, and adds the result to the model's
    /// gradient. Sequences that share a prompt should be neighbours: micro-batches are cut in order.
    pub fn learn(
        &mut self,
        sequences: &[Sequence],
        temperature: f32,
        token_gradients: &mut TokenGradients,
    ) -> Result<()> {
        on_device!(&mut self.runtime, |runtime| runtime.learn(
            sequences,
            temperature,
            token_gradients
        ))
    }

    /// Applies and clears the gradient. One that is not finite is only cleared.
    pub fn update(&mut self, settings: &AdamW) -> Result<Update> {
        on_device!(&mut self.runtime, |runtime| runtime.update(settings))
    }

    /// Keeps the present weights as [`Policy::Reference`]. With LoRA this costs one adapter.
    /// Open jobs of the earlier reference are cancelled.
    pub fn set_reference(&mut self) {
        on_device!(&mut self.runtime, |runtime| runtime.set_reference());
    }

    /// Refuses a prompt and answer of this many tokens if they would not fit in memory.
    pub fn check_length(&self, tokens: usize, learning: bool) -> Result<()> {
        on_device!(&self.runtime, |runtime| runtime.budget.check_length(tokens, learning))
    }

    /// The memory set aside for activations.
    pub fn activation_bytes(&self) -> usize {
        on_device!(&self.runtime, |runtime| runtime.budget.bytes)
    }

    /// Every trainable number, in a fixed order.
    pub fn parameters(&self) -> Result<Vec<f32>> {
        on_device!(&self.runtime, |runtime| runtime.parameters())
    }

    /// The inverse of [`Model::parameters`].
    pub fn set_parameters(&mut self, values: &[f32]) -> Result<()> {
        on_device!(&mut self.runtime, |runtime| runtime.set_parameters(values))
    }

    /// The gradient gathered since the last update, in the order of [`Model::parameters`].
    pub fn gradient(&self) -> Result<Vec<f32>> {
        on_device!(&self.runtime, |runtime| runtime.gradient())
    }

    /// Writes the trainable tensors as f32 safetensors, under PEFT's or Transformers' names.
    pub fn save_parameters(&self, path: &Path) -> Result<()> {
        on_device!(&self.runtime, |runtime| runtime.save_parameters(path))
    }

    /// Reads what [`Model::save_parameters`] wrote.
    pub fn load_parameters(&mut self, path: &Path) -> Result<()> {
        on_device!(&mut self.runtime, |runtime| runtime.load_parameters(path))
    }

    /// Forgets the gradient and AdamW's moments.
    pub fn reset_optimizer(&mut self) -> Result<()> {
        on_device!(&mut self.runtime, |runtime| runtime.reset_optimizer())
    }

    /// Writes AdamW's moments and step count.
    pub fn save_optimizer(&self, path: &Path) -> Result<()> {
        on_device!(&self.runtime, |runtime| runtime.save_optimizer(path))
    }

    /// Reads what [`Model::save_optimizer`] wrote.
    pub fn load_optimizer(&mut self, path: &Path) -> Result<()> {
        on_device!(&mut self.runtime, |runtime| runtime.load_optimizer(path))
    }

    /// The device in a few words, such as `CPU (AVX2, 8 threads)` or `… in int8`.
    pub fn device(&self) -> String {
        let device = on_device!(&self.runtime, |runtime| runtime.workspace.backend.describe());
        if self.precision == Precision::Int8 { device + " in int8" } else { device }
    }

    /// Why [`Device::Auto`] chose that device: for the CPU, what kept a GPU from being used.
    pub fn device_reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// Makes a GPU time each kernel from now on, which slows it down. The CPU always does.
    pub fn start_profile(&self) {
        on_device!(&self.runtime, |runtime| runtime.workspace.backend.start_profile());
    }

    /// The most memory that a GPU's buffers have held. `None` on the CPU.
    pub fn peak_device_bytes(&self) -> Option<u64> {
        on_device!(&self.runtime, |runtime| runtime.workspace.backend.peak_bytes())
    }

    /// Since the model was loaded. `None` on the CPU.
    pub fn graph_cost(&self) -> Option<GraphCost> {
        on_device!(&self.runtime, |runtime| runtime.workspace.backend.graph_cost())
    }

    /// The time that each kind of kernel took since the last call. On a GPU it is empty before
    /// [`Model::start_profile`].
    pub fn take_profile(&self) -> Vec<KernelTime> {
        on_device!(&self.runtime, |runtime| runtime.workspace.backend.take_profile())
    }

    /// Measures the device's limit, in floating-point operations a second.
    pub fn peak_flops(&self) -> f64 {
        on_device!(&self.runtime, |runtime| runtime.workspace.backend.peak_flops())
    }
}
