use std::sync::Arc;

use super::{Case, LORA, assert_close, cases, kinds, learn, load, runtime, sequences};
use crate::backend::Backend;
use crate::backend::cpu::Cpu;
use crate::{AdamW, Model, Options, Policy, Request, Sampling, Sequence, Tuning};

fn gradient_of(kind: &str, options: &Options, cases: &[Case]) -> Vec<f32> {
    let mut model = load(kind, options);
    learn(&mut model, cases);
    model.gradient().unwrap()
}

#[test]
fn micro_batches_and_recomputation_change_only_rounding() {
    let mut cases = cases();
    cases.push(Case { prompt: vec![5, 6], answer: (0..50).collect(), gradient: vec![0.1; 50] });
    for kind in kinds() {
        for tuning in [LORA, Tuning::Full] {
            let whole = gradient_of(kind, &Options::new(tuning), &cases);
            // From one long sequence at a time, recomputed, to nearly all of them, with saved
            // activations.
            // Gemma's wide heads take more memory.
            let factor = if kind == "gemma3_text" { 6 } else { 1 };
            for kib in [300, 400, 600, 800].map(|kib| kib * factor) {
                let options = Options { activation_bytes: Some(kib << 10), ..Options::new(tuning) };
                assert_close(&gradient_of(kind, &options, &cases), &whole, 1e-5, kind);
            }
        }
    }
}

#[test]
fn the_gradient_is_the_same_on_any_number_of_threads() {
    let on = |threads| Options { threads: Some(threads), ..Options::new(Tuning::Full) };
    assert_eq!(gradient_of("qwen3", &on(1), &cases()), gradient_of("qwen3", &on(5), &cases()));
}

#[test]
fn the_gradient_is_the_same_however_much_memory_is_free() {
    let backend = Arc::new(Cpu::fastest(None).unwrap());
    let prompt = &cases()[0].prompt;
    let run = |free| {
        let mut model = runtime(&backend, "qwen3", &Options::new(Tuning::Full));
        model.budget.bytes = free;
        let requests = [0, 1, 2, 3].map(|seed| Request { prompt, seed });
        let sampling = Sampling { will_learn: true, ..Sampling::new(0.9, 8) };
        let answers = model.sample(&requests, &sampling).unwrap();
        let sequences: Vec<_> =
            answers.iter().map(|it| Sequence { prompt, answer: &it.tokens }).collect();
        backend.take_profile();
        model.learn(&sequences, 0.9, &mut |_, log_probs| log_probs.to_vec()).ok()?;
        let flops: f64 = backend.take_profile().iter().map(|time| time.flops).sum();
        Some((model.gradient().unwrap(), flops as u64))
    };
    let mut runs: Vec<_> = (4..40).filter_map(|share| run(share * 20_000)).collect();
    assert!(runs.iter().all(|(gradient, _)| *gradient == runs[0].0));
    // With the layers recomputed, with a second forward pass, and with the sampler's.
    runs.dedup_by_key(|(_, flops)| *flops);
    assert_eq!(runs.len(), 3);
}

#[test]
fn the_samplers_activations_spare_a_forward_pass_and_give_the_same_gradient() {
    let prompts = [cases()[0].prompt.clone(), cases()[9].prompt.clone()];
    let run = |will_learn, activation_bytes| {
        let mut model = load("qwen3", &Options { activation_bytes, ..Options::new(LORA) });
        let requests = [0, 1, 2, 3].map(|seed| Request { prompt: &prompts[0], seed });
        let sampling = Sampling { will_learn, ..Sampling::new(0.9, 6) };
        let completions = model.sample(&requests, &sampling).unwrap();
        let case = |prompt: &Vec<u32>, answer: &Vec<u32>| Case {
            prompt: prompt.clone(),
            answer: answer.clone(),
            gradient: vec![0.5; answer.len()],
        };
        let mut cases: Vec<_> =
            completions.iter().map(|it| case(&prompts[0], &it.tokens)).collect();
        cases.push(case(&prompts[1], &completions[0].tokens));
        model.set_reference();
        model.score(&sequences(&cases), 0.9, Policy::Reference).unwrap();
        model.take_profile();
        learn(&mut model, &cases);
        let flops: f64 = model.take_profile().iter().map(|time| time.flops).sum();
        (model.gradient().unwrap(), flops)
    };
    let (kept, fresh) = (run(true, None), run(false, None));
    assert_eq!(kept.0, fresh.0);
    assert!(kept.1 < 0.8 * fresh.1);
    // Capacity for the prompt's activations, but not for the answers'.
    assert_close(&run(true, Some(400 << 10)).0, &fresh.0, 1e-5, "after running out of room");
}

#[test]
fn a_gradient_that_is_not_finite_is_never_applied() {
    let mut model = load("llama", &Options::new(LORA));
    let before = model.parameters().unwrap();
    let mut cases = cases();
    cases[3].gradient[0] = f32::INFINITY;
    learn(&mut model, &cases);
    assert!(!model.update(&AdamW::new(0.1)).unwrap().applied);
    assert_eq!(model.parameters().unwrap(), before);
    learn(&mut model, &cases[..2]);
    assert!(model.update(&AdamW::new(0.1)).unwrap().applied);
}

#[test]
fn the_reference_is_the_policy_as_it_was_set() {
    let cases = cases();
    let sequences = sequences(&cases);
    for tuning in [LORA, Tuning::Full] {
        let mut model = load("qwen2", &Options::new(tuning));
        let before = model.score(&sequences, 1.0, Policy::Current).unwrap();
        model.set_reference();
        learn(&mut model, &cases);
        model.update(&AdamW::new(0.01)).unwrap();
        assert_eq!(model.score(&sequences, 1.0, Policy::Reference).unwrap(), before);
        assert_ne!(model.score(&sequences, 1.0, Policy::Current).unwrap(), before);
    }
}

#[test]
fn tiny_steps_on_a_bf16_model_add_up() {
    let mut model = load("qwen2", &Options::new(Tuning::Full));
    let before = model.parameters().unwrap();
    for _ in 0..100 {
        learn(&mut model, &cases()[5..]);
        model.update(&AdamW::new(1e-6)).unwrap();
    }
    // With a steady gradient AdamW moves by its rate each step, far below bf16's spacing.
    let after = model.parameters().unwrap();
    let on_track = before.iter().zip(after).filter(|(a, b)| ((*a - b).abs() - 1e-4).abs() < 1e-5);
    assert!(on_track.count() > before.len() * 9 / 10);
}

#[test]
fn training_an_adapter_leaves_the_frozen_weights_bit_identical() {
    let mut model = Model::load(&super::fixture("qwen2"), &Options::new(LORA)).unwrap();
    let (neutral, logits) = (model.parameters().unwrap(), model.logits(&[1, 2, 3]).unwrap());
    learn(&mut model, &cases());
    model.update(&AdamW { weight_decay: 0.5, ..AdamW::new(0.1) }).unwrap();
    assert_ne!(model.logits(&[1, 2, 3]).unwrap(), logits);
    model.set_parameters(&neutral).unwrap();
    assert_eq!(model.logits(&[1, 2, 3]).unwrap(), logits);
}
