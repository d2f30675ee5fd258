//! Logits, gradients and updates against Transformers, PEFT and PyTorch.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::{LORA, assert_close, cases, fixture, kinds, load, runtime, sequences};
use crate::backend::Backend;
use crate::backend::cpu::{Cpu, InstructionSet};
use crate::backend::cuda::Cuda;
use crate::backend::reference::Reference;
use crate::files::{Entry, TensorFiles};
use crate::{AdamW, Options, Tuning};

const TEMPERATURE: f32 = 0.7;
const TOLERANCE: f32 = 1e-4;

/// Logits, log-probabilities and each trainable tensor's gradient, by name.
type Results = BTreeMap<String, Vec<f32>>;

fn expected_folder(kind: &str, tuning: Tuning) -> PathBuf {
    fixture(kind).join(if tuning == LORA { "lora" } else { "full" })
}

fn from_pytorch(kind: &str, tuning: Tuning) -> Results {
    let (folder, mut results) = (expected_folder(kind, tuning), Results::new());
    for name in ["logits.safetensors", "gradient.safetensors"] {
        let file = TensorFiles::of_file(&folder.join(name)).unwrap();
        for Entry { name, shape } in file.entries() {
            results.insert(name.clone(), file.values(&name, &shape).unwrap());
        }
    }
    let text = std::fs::read(folder.join("log_probs.json")).unwrap();
    let log_probs: Vec<Vec<f32>> = serde_json::from_slice(&text).unwrap();
    for (index, log_probs) in log_probs.into_iter().enumerate() {
        results.insert(format!("log-probabilities {index}"), log_probs);
    }
    results
}

fn from_backend<B: Backend>(backend: &Arc<B>, kind: &str, tuning: Tuning) -> Results {
    backend.enter(|| {
        let (mut model, cases) = (runtime(backend, kind, &Options::new(tuning)), cases());
        if tuning == LORA {
            model
                .load_parameters(&expected_folder(kind, tuning).join("adapter.safetensors"))
                .unwrap();
        }
        let logits = model.logits(&cases[0].prompt).unwrap().concat();
        let mut results = Results::from([("logits".to_owned(), logits)]);
        let mut gradients = |index: usize, log_probs: &[f32]| {
            results.insert(format!("log-probabilities {index}"), log_probs.to_vec());
            cases[index].gradient.clone()
        };
        model.learn(&sequences(&cases), TEMPERATURE, &mut gradients).unwrap();
        let gradient = model.gradient().unwrap();
        for tensor in &model.layout.tensors {
            results.insert(tensor.entry.name.clone(), gradient[tensor.span.clone()].to_vec());
        }
        results
    })
}

fn check_against_pytorch<B: Backend>(backend: B) {
    let backend = Arc::new(backend);
    for kind in kinds() {
        for tuning in [LORA, Tuning::Full] {
            let (found, expected) =
                (from_backend(&backend, kind, tuning), from_pytorch(kind, tuning));
            assert!(found.keys().eq(expected.keys()), "{kind} trains other tensors");
            for (name, found) in &found {
                assert_close(found, &expected[name], TOLERANCE, &format!("{kind} {name}"));
            }
        }
    }
}

#[test]
fn the_reference_back_end_matches_pytorch() {
    check_against_pytorch(Reference::new(false));
}

#[test]
fn every_instruction_set_matches_pytorch() {
    for simd in InstructionSet::available() {
        check_against_pytorch(Cpu::new(simd, None).unwrap());
    }
}

/// The largest distance of any one result from what is expected, as a share of that one's length.
fn worst_distance(found: &Results, expected: &Results) -> f32 {
    assert!(found.keys().eq(expected.keys()));
    let distance = |(found, expected): (&Vec<f32>, &Vec<f32>)| {
        let squares: f32 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
        let distance = (squares / expected.iter().map(|it| it * it).sum::<f32>()).sqrt();
        assert!(distance.is_finite());
        distance
    };
    found.values().zip(expected.values()).map(distance).fold(0.0, f32::max)
}

/// Rounding to bf16 moves some tiny models' gradients far from PyTorch's. The reference back end
/// shows how far, when it rounds its activations as a GPU does.
#[test]
#[ignore = "needs a GPU or the shim; .ci/gpu runs it"]
fn gpu_matches_pytorch_within_the_rounding_of_bf16() {
    let (gpu, reference) = (Arc::new(Cuda::open(0).unwrap()), Arc::new(Reference::new(true)));
    for kind in kinds() {
        for tuning in [LORA, Tuning::Full] {
            let expected = from_pytorch(kind, tuning);
            let rounding = worst_distance(&from_backend(&reference, kind, tuning), &expected);
            let distance = worst_distance(&from_backend(&gpu, kind, tuning), &expected);
            println!("{kind} {tuning:?}: {distance:.3}, and {rounding:.3} from rounding alone");
            assert!(distance < 2.5 * rounding && rounding < 0.15, "{kind} {tuning:?}");
        }
    }
}

#[test]
fn clipped_adamw_steps_match_pytorch() {
    let settings = AdamW {
        betas: (0.8, 0.95),
        epsilon: 1e-4,
        weight_decay: 0.1,
        max_gradient_norm: 1.0,
        ..AdamW::new(1e-2)
    };
    let cases = cases();
    for kind in kinds() {
        let mut model = load(kind, &Options::new(LORA));
        for _ in 0..3 {
            let mut gradients = |index: usize, _: &[f32]| cases[index].gradient.clone();
            model.learn(&sequences(&cases), TEMPERATURE, &mut gradients).unwrap();
            assert!(model.update(&settings).unwrap().gradient_norm > 1.0);
        }
        let ours = model.parameters().unwrap();
        model.load_parameters(&fixture(kind).join("lora/after_adamw.safetensors")).unwrap();
        assert_close(&ours, &model.parameters().unwrap(), TOLERANCE, kind);
    }
}
