//! Decoding and a whole training step of a tiny model, on a GPU and on the CPU.

use std::sync::Arc;

use super::outcome::{Check, worst_error};
use crate::backend::Backend;
use crate::backend::cpu::Cpu;
use crate::backend::cuda::Cuda;
use crate::decoder::WeightSource;
use crate::passes::Runtime;
use crate::{
    AdamW, Completion, Config, Options, Policy, Request, Result, Sampling, Sequence, Tuning,
};

/// bf16 keeps 8 bits, and a gradient has been through a dozen products.
const LIMIT: f32 = 3e-2;
const DECODING_LIMIT: f32 = 1e-2;
const TEMPERATURE: f32 = 0.1;
/// Has head norms, biases and tied embeddings. The kernels of other families are tested one by one.
const MODEL: &str = r#"{"model_type": "qwen3", "vocab_size": 200, "hidden_size": 48, "head_dim": 16,
    "intermediate_size": 80, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "attention_bias": true, "tie_word_embeddings": true}"#;

/// Its vocabulary is large enough for the widest blocks, which real models use.
const WIDE_MODEL: &str = r#"{"model_type": "llama", "vocab_size": 1100, "hidden_size": 32,
    "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2,
    "num_key_value_heads": 1, "tie_word_embeddings": true}"#;
const LORA: Tuning = Tuning::Lora { rank: 4, alpha: 8.0 };

fn load<B: Backend>(backend: &Arc<B>, model: &str, tuning: Tuning) -> Result<Runtime<B>> {
    let options = Options::new(tuning);
    let mut model =
        Runtime::new(Arc::clone(backend), Config::parse(model)?, &WeightSource::Random, &options)?;
    // A new adapter's B is zero, which would hide A's gradient.
    let perturbed = |(at, value): (usize, f32)| value + 0.02 * (at as f32).sin();
    let values: Vec<f32> = model.parameters()?.into_iter().enumerate().map(perturbed).collect();
    model.set_parameters(&values)?;
    Ok(model)
}

/// The log-probabilities, the gradient of each matrix, and how an update moves both the weights
/// and the log-probabilities.
fn learn<B: Backend>(model: &mut Runtime<B>, sequences: &[Sequence]) -> Result<Vec<Vec<f32>>> {
    let (mut log_probs, before) = (Vec::new(), model.parameters()?);
    model.learn(sequences, TEMPERATURE, &mut |index, found| {
        log_probs.extend(found);
        vec![index as f32 - 1.5; found.len()]
    })?;
    let gradient = model.gradient()?;
    let matrices = model.layout.tensors.iter().filter(|tensor| tensor.entry.shape.len() == 2);
    let mut outputs: Vec<_> =
        matrices.map(|tensor| gradient[tensor.span.clone()].to_vec()).collect();
    // So large an epsilon keeps AdamW from blowing up the rounding in gradients near zero.
    model.update(&AdamW { epsilon: 1.0, max_gradient_norm: 1.0, ..AdamW::new(0.3) })?;
    let change =
        |after: Vec<f32>, before: &[f32]| after.iter().zip(before).map(|(a, b)| a - b).collect();
    let after = model.score(sequences, TEMPERATURE, Policy::Current)?.concat();
    outputs.extend([change(model.parameters()?, &before), change(after, &log_probs), gradient]);
    outputs.push(log_probs);
    Ok(outputs)
}

/// Samples in two bursts, and has the CPU score the tokens as whole texts. A step that is replayed
/// wrongly gives its token another log-probability.
pub(super) fn check_decoding(cuda: &Arc<Cuda>, device: &str) -> Result<Check> {
    let cpu = Arc::new(Cpu::fastest(Some(1))?);
    let prompts: [Vec<u32>; 2] = [(0..5).collect(), (5..8).collect()];
    let requests =
        [0, 0, 1].into_iter().zip(0..).map(|(at, seed)| Request { prompt: &prompts[at], seed });
    let (requests, sampling): (Vec<_>, _) = (requests.collect(), Sampling::new(TEMPERATURE, 12));
    let answers = cuda.enter(|| load(cuda, WIDE_MODEL, LORA)?.sample(&requests, &sampling))?;
    let sequences = answered(&requests, &answers);
    let expected = cpu
        .enter(|| load(&cpu, WIDE_MODEL, LORA)?.score(&sequences, TEMPERATURE, Policy::Current))?;
    let found: Vec<_> = answers.iter().map(|answer| answer.log_probs.clone()).collect();
    Ok(Check::new(device, "replayed decoding", worst_error(&found, &expected), DECODING_LIMIT))
}

fn answered<'a>(requests: &[Request<'a>], answers: &'a [Completion]) -> Vec<Sequence<'a>> {
    let pairs = requests.iter().zip(answers);
    pairs
        .map(|(request, answer)| Sequence { prompt: request.prompt, answer: &answer.tokens })
        .collect()
}

pub(super) fn check(cuda: &Arc<Cuda>, device: &str) -> Result<Vec<Check>> {
    let cpu = Arc::new(Cpu::fastest(None)?);
    let prompts: [Vec<u32>; 2] = [(0..40).collect(), (0..9).chain(90..100).collect()];
    let requests = [0, 1, 2, 3].map(|seed| Request { prompt: &prompts[seed as usize / 2], seed });
    let sampling = Sampling { will_learn: true, ..Sampling::new(TEMPERATURE, 5) };
    let tunings = [("a LoRA step", LORA), ("a full step", Tuning::Full)];
    let check = |(name, tuning)| {
        let mut model = cuda.enter(|| load(cuda, MODEL, tuning))?;
        let answers = cuda.enter(|| model.sample(&requests, &sampling))?;
        let sequences = answered(&requests, &answers);
        let found = cuda.enter(|| learn(&mut model, &sequences))?;
        let expected = cpu.enter(|| learn(&mut load(&cpu, MODEL, tuning)?, &sequences))?;
        Ok(Check::new(device, name, worst_error(&found, &expected), LIMIT))
    };
    tunings.into_iter().map(check).collect()
}
