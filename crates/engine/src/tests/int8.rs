//! Frozen weights in 8 bits.

use std::sync::Arc;

use super::{LORA, assert_refused, cases, fixture, kinds, learn, load, runtime, sequences};
use crate::backend::Backend;
use crate::backend::cpu::{Cpu, Int8Kernel};
use crate::backend::reference::Reference;
use crate::{
    AdamW, Device, Model, Options, Policy, Precision, Request, Sampling, Sequence, Tuning,
};

fn int8(tuning: Tuning) -> Options {
    Options { precision: Precision::Int8, ..Options::new(tuning) }
}

/// The logits and the adapter's gradient.
fn step<B: Backend>(backend: B, kind: &str, options: &Options) -> [Vec<f32>; 2] {
    let (mut model, cases) = (runtime(&Arc::new(backend), kind, options), cases());
    model.load_parameters(&fixture(kind).join("lora/adapter.safetensors")).unwrap();
    model.learn(&sequences(&cases), 0.9, &mut |index, _| cases[index].gradient.clone()).unwrap();
    [model.logits(&cases[0].prompt).unwrap().concat(), model.gradient().unwrap()]
}

/// The length of the difference, as a share of the length of `expected`.
fn distance(found: &[f32], expected: &[f32]) -> f32 {
    let squares: f32 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (squares / expected.iter().map(|it| it * it).sum::<f32>()).sqrt()
}

#[test]
fn rounding_the_activations_costs_every_family_about_as_much_as_rounding_the_weights() {
    for kind in kinds() {
        let found = step(Cpu::fastest(None).unwrap(), kind, &int8(LORA));
        let only_weights = step(Reference::new(false), kind, &int8(LORA));
        let exact = step(Cpu::fastest(None).unwrap(), kind, &Options::new(LORA));
        for ((found, only_weights), exact) in found.iter().zip(&only_weights).zip(&exact) {
            let (both, weights) = (distance(found, exact), distance(only_weights, exact));
            assert!(0.0 < both && both < (3.0 * weights).min(0.3), "{kind}: {both}, {weights}");
        }
    }
}

#[test]
fn every_kernel_gives_the_same_bits() {
    let with = |kernel| {
        let mut cpu = Cpu::fastest(None).unwrap();
        cpu.int8_kernel = kernel;
        step(cpu, "gemma3_text", &int8(LORA))
    };
    let results: Vec<_> = Int8Kernel::available().into_iter().map(with).collect();
    assert!(results.iter().all(|it| *it == results[0]));
}

#[test]
fn an_answer_does_not_depend_on_its_batch_and_is_scored_as_it_was_sampled() {
    let prompt = &cases()[0].prompt;
    let requests: Vec<_> = (0..9).map(|seed| Request { prompt, seed }).collect();
    let sampling = Sampling::new(0.7, 8);
    let mut model = load("llama", &Options { threads: Some(3), ..int8(LORA) });
    for (request, together) in requests.iter().zip(model.sample(&requests, &sampling).unwrap()) {
        assert_eq!(model.sample(&[*request], &sampling).unwrap()[0], together);
        let sequence = Sequence { prompt, answer: &together.tokens };
        assert_eq!(model.score(&[sequence], 0.7, Policy::Current).unwrap()[0], together.log_probs);
    }
}

#[test]
fn a_gradient_that_is_not_finite_survives_rounding_and_is_never_applied() {
    let (mut model, mut cases) = (load("llama", &int8(LORA)), cases());
    cases[3].gradient[0] = f32::NAN;
    learn(&mut model, &cases);
    assert!(!model.update(&AdamW::new(0.1)).unwrap().applied);
}

#[test]
fn all_weights_can_be_replaced_but_cannot_learn() {
    assert_refused(Model::load(&fixture("qwen2"), &int8(Tuning::Full)), "for frozen weights");
    let mut model = load("qwen2", &Options { learns: false, ..int8(Tuning::Full) });
    model.set_parameters(&model.parameters().unwrap()).unwrap();
    let frozen = load("qwen2", &int8(Tuning::Frozen)).logits(&[1, 2, 3]).unwrap();
    assert_eq!(model.logits(&[1, 2, 3]).unwrap(), frozen);
}

#[test]
fn it_keeps_to_the_cpu() {
    let on = |device| Model::load(&fixture("qwen2"), &Options { device, ..int8(LORA) });
    assert_refused(on(Device::Cuda), "only on the CPU");
    assert!(on(Device::Auto).unwrap().device_reason().unwrap().contains("int8"));
}
