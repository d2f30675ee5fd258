//! Jobs that join, grow and leave between steps.

use std::collections::HashMap;
use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{LORA, assert_close, assert_refused, cases, fixture, load, runtime, sequences};
use crate::backend::Backend;
use crate::backend::cpu::Cpu;
use crate::backend::cuda::Cuda;
use crate::backend::reference::Reference;
use crate::passes::Runtime;
use crate::{
    AdamW, Completion, Contrast, End, Error, Job, Model, Options, Policy, Request, Sampling, Ticket,
};

fn greedy(prompt: &[u32], max_tokens: usize) -> Job {
    Job::new(prompt.to_vec(), Sampling::new(0.0, max_tokens))
}

fn text(len: u32) -> Vec<u32> {
    (0..len).map(|at| at * 7 % 200).collect()
}

fn sampled(model: &mut Model, job: &Job) -> Completion {
    let request = Request { prompt: &job.prompt, seed: job.seed };
    model.sample(&[request], &job.sampling).unwrap().remove(0)
}

fn random_text(rng: &mut ChaCha8Rng, max_len: usize) -> Vec<u32> {
    // So few tokens that texts often share a start, or are the start of another.
    (0..rng.random_range(1..=max_len)).map(|_| rng.random_range(0..3)).collect()
}

fn random_job(rng: &mut ChaCha8Rng) -> Job {
    let sampling = Sampling {
        top_k: rng.random_bool(0.3).then_some(5),
        top_p: *[1.0, 0.8].choose(rng).unwrap(),
        stop_tokens: (0..rng.random_range(0..40)).collect(),
        ..Sampling::new(*[0.0, 0.7, 1.5].choose(rng).unwrap(), rng.random_range(1..10))
    };
    let contrast = Contrast::new(random_text(rng, 6), rng.random_range(-1.0..2.0));
    Job {
        seed: rng.random(),
        policy: *[Policy::Current, Policy::Reference].choose(rng).unwrap(),
        contrast: rng.random_bool(0.3).then_some(contrast),
        ..Job::new(random_text(rng, 20), sampling)
    }
}

/// A job and its tokens.
struct History {
    job: Job,
    answer: Completion,
}

/// A model whose reference is the fixture without its adapter.
fn two_policies<B: Backend>(backend: &Arc<B>, activation_bytes: usize) -> Runtime<B> {
    let activation_bytes = Some(activation_bytes);
    let options = Options { learns: false, activation_bytes, ..Options::new(LORA) };
    let mut model = runtime(backend, "qwen3", &options);
    model.set_reference();
    model.load_parameters(&fixture("qwen3/lora/adapter.safetensors")).unwrap();
    model
}

fn random_traffic<B: Backend>(model: &mut Runtime<B>, seed: u64, steps: usize) -> Vec<History> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (mut open, mut ended) = (HashMap::<Ticket, History>::new(), Vec::new());
    for _ in 0..steps {
        for _ in 0..rng.random_range(0..4) {
            let job = random_job(rng);
            if let Some(ticket) = model.begin(job.clone()).unwrap() {
                open.insert(ticket, History { job, answer: <_>::default() });
            }
        }
        let mut tickets: Vec<Ticket> = open.keys().copied().collect();
        tickets.sort_unstable();
        if let Some(ticket) = tickets.choose(rng).filter(|_| rng.random_range(0..6) == 0) {
            model.jobs.cancel(*ticket);
            ended.extend(open.remove(ticket));
        }
        for token in model.advance().unwrap() {
            open.get_mut(&token.ticket).unwrap().answer.push(token);
            ended.extend(token.end.and_then(|_| open.remove(&token.ticket)));
        }
        assert_eq!(model.jobs.len(), open.len());
        assert!(model.jobs.allocated_nodes() <= model.budget.sampling_nodes());
    }
    model.jobs.close_all();
    ended
}

/// Each token's log-probability, from the logits of whole texts.
fn expected_log_probs<B: Backend>(model: &mut Runtime<B>, history: &History) -> Vec<f32> {
    let History { job, answer } = history;
    let (mut continuation, mut log_probs) = (Vec::new(), Vec::new());
    for &token in &answer.tokens {
        let mut after = |prompt| model.logits(&[prompt, &continuation[..]].concat()).unwrap().pop();
        let mut logits = after(&job.prompt).unwrap();
        if let Some(Contrast { prompt, weight }) = &job.contrast {
            let pairs = logits.iter().zip(after(prompt).unwrap());
            logits = pairs.map(|(own, other)| (1.0 + weight) * own - weight * other).collect();
        }
        let weight = |logit: &f32| f64::from(logit / job.sampling.scoring_temperature()).exp();
        let total: f64 = logits.iter().map(weight).sum();
        log_probs.push((weight(&logits[token as usize]) / total).ln() as f32);
        continuation.push(token);
    }
    log_probs
}

fn check_against_whole_texts<B: Backend>(backend: B, steps: usize, tolerance: f32) {
    let backend = Arc::new(backend);
    let mut current = two_policies(&backend, 150_000);
    let mut start = runtime(&backend, "qwen3", &Options::new(LORA));
    let histories = random_traffic(&mut current, 0, steps);
    assert!(histories.iter().any(|it| it.job.contrast.is_some() && !it.answer.tokens.is_empty()));
    for history in histories {
        let model = if history.job.policy == Policy::Current { &mut current } else { &mut start };
        let expected = expected_log_probs(model, &history);
        assert_close(&history.answer.log_probs, &expected, tolerance, "log-probabilities");
    }
}

fn cpu() -> Cpu {
    Cpu::fastest(Some(1)).unwrap()
}

#[test]
fn contrasts_and_policies_give_the_logits_of_the_whole_text() {
    check_against_whole_texts(cpu(), 100, 1e-3);
    check_against_whole_texts(Reference::new(false), 30, 1e-3);
}

#[test]
#[ignore = "needs a GPU or the shim; .ci/gpu runs it"]
fn gpu_jobs_give_the_logits_of_the_whole_text() {
    let gpu = Cuda::open(0).unwrap();
    check_against_whole_texts(gpu, 30, 0.1);
}

#[test]
fn random_joins_and_cancels_leave_each_job_its_own_tokens() {
    let backend = Arc::new(cpu());
    let mut alone = two_policies(&backend, 1 << 24);
    for (seed, bytes) in [(1, 120_000), (2, 300_000), (3, 1 << 24)] {
        let histories = random_traffic(&mut two_policies(&backend, bytes), seed, 200);
        assert!(histories.len() > 50);
        for History { job, answer } in histories {
            alone.begin(job).unwrap().unwrap();
            let mut expected = Completion::default();
            for _ in &answer.tokens {
                expected.push(alone.advance().unwrap()[0]);
            }
            alone.jobs.close_all();
            assert_eq!(answer, expected);
        }
    }
}

#[test]
fn jobs_with_their_own_settings_get_the_samplers_answers_in_any_memory() {
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    let plain = |job| Job { policy: Policy::Current, contrast: None, ..job };
    let jobs: Vec<Job> = (0..40).map(|_| plain(random_job(rng))).collect();
    // Many of these jobs cross the limit of Phi-3's LongRoPE.
    for (kind, activation_bytes) in
        [("llama", Some(25_000)), ("llama", None), ("phi3", Some(12_000)), ("phi3", None)]
    {
        let mut model = load(kind, &Options { activation_bytes, ..Options::new(LORA) });
        let expected: Vec<_> = jobs.iter().map(|job| sampled(&mut model, job)).collect();
        assert!(expected.iter().any(|it| it.stopped) && expected.iter().any(|it| !it.stopped));
        assert_eq!(model.complete(jobs.clone()).unwrap(), expected);
    }
}

#[test]
fn a_long_prompt_stalls_neither_an_answer_nor_a_later_short_prompt() {
    let mut model = load("qwen2", &Options::new(LORA));
    let long = greedy(&text(900), 1);
    let answering = model.begin(greedy(&[1, 2], 50)).unwrap().unwrap();
    model.advance().unwrap();
    let reading = model.begin(long.clone()).unwrap().unwrap();
    let late = model.begin(greedy(&[3, 4, 5], 50)).unwrap().unwrap();
    for _ in 0..3 {
        assert!(model.advance().unwrap().iter().map(|it| it.ticket).eq([answering, late]));
    }
    // Sampling beside open jobs leaves them be.
    let expected = sampled(&mut model, &long);
    let token = model.advance().unwrap()[1];
    assert_eq!((token.ticket, token.end), (reading, Some(End::Length)));
    assert_eq!((token.id, token.log_prob), (expected.tokens[0], expected.log_probs[0]));
}

#[test]
fn a_shared_prompt_is_computed_once() {
    let flops = |count| {
        let mut model = load("qwen2", &Options::new(LORA));
        let job = |last| greedy(&[text(600), vec![last]].concat(), 2);
        model.complete((0..count).map(job).collect()).unwrap();
        model.take_profile().iter().map(|time| time.flops).sum::<f64>()
    };
    assert!(flops(8) < 1.1 * flops(1));
}

#[test]
fn memory_follows_the_open_jobs_and_not_the_budget_or_the_past() {
    let mut model = two_policies(&Arc::new(cpu()), 1 << 28);
    let job = |first: u32, len, answer| {
        greedy(&[vec![first % 250, first / 250], text(len)].concat(), answer)
    };
    // 12,000 nodes pass through a model that is never idle.
    for first in 0..400 {
        model.begin(job(first, 25, 4)).unwrap().unwrap();
        model.advance().unwrap();
        assert!(model.jobs.len() > 0 && model.jobs.allocated_nodes() < 1200);
    }
    for first in 0..40 {
        model.begin(job(first, 100, 30)).unwrap().unwrap();
    }
    let mut peak = 0;
    while model.jobs.len() > 0 {
        model.advance().unwrap();
        peak = peak.max(model.jobs.allocated_nodes());
    }
    assert!(peak > 4000 && model.jobs.allocated_nodes() == 0);
}

#[test]
fn a_job_waits_for_memory_and_a_bad_one_is_refused() {
    let mut model =
        load("llama", &Options { activation_bytes: Some(25_000), ..Options::new(LORA) });
    let contrasted =
        |prompt, weight| Job { contrast: Some(Contrast::new(prompt, weight)), ..greedy(&[1], 4) };
    for (job, cause) in [
        (greedy(&[], 4), "a prompt is empty"),
        (greedy(&[9999], 4), "token id 9999"),
        (greedy(&[1], 0), "must be positive"),
        (greedy(&[1], usize::MAX), "shorten them"),
        (greedy(&text(500), 1), "shorten them"),
        (contrasted(vec![], 1.0), "a prompt is empty"),
        (contrasted(vec![9999], 1.0), "token id 9999"),
        (contrasted(vec![2], f32::NAN), "the contrast NaN"),
        (contrasted(vec![2], -1e30), "is not within"),
        (Job { policy: Policy::Reference, ..greedy(&[1], 4) }, "no reference policy"),
    ] {
        assert_refused(model.begin(job.clone()), cause);
        assert_refused(model.complete(vec![greedy(&[1], 1), job]), cause);
        assert_eq!(model.open_jobs(), 0);
    }
    let job = greedy(&text(20), 8);
    let ticket = model.begin(job.clone()).unwrap().unwrap();
    assert_eq!(model.begin(job.clone()).unwrap(), None);
    assert_eq!(model.advance().unwrap()[0].id, sampled(&mut model, &job).tokens[0]);
    model.cancel(ticket);
    model.cancel(ticket);
    assert_eq!(model.advance().unwrap(), []);
    assert!(model.begin(job).unwrap().is_some_and(|next| next != ticket));
}

#[test]
fn weights_never_change_under_an_open_job_and_leave_no_stale_nodes() {
    let mut model = load("qwen2", &Options::new(LORA));
    let (cases, job) = (cases(), greedy(&text(9), 5));
    let learn = |model: &mut Model| {
        model.learn(&sequences(&cases), 1.0, &mut |index, _| cases[index].gradient.clone())
    };
    let (parameters, before) = (model.parameters().unwrap(), sampled(&mut model, &job));
    let of_reference = Job { policy: Policy::Reference, ..job.clone() };
    learn(&mut model).unwrap();
    model.set_reference();
    let ticket = model.begin(job.clone()).unwrap().unwrap();
    model.begin(of_reference.clone()).unwrap();
    model.advance().unwrap();
    let busy = "cancel the open jobs (2)";
    assert_refused(learn(&mut model), busy);
    assert_refused(model.update(&AdamW::new(0.1)), busy);
    assert_refused(model.set_parameters(&parameters), busy);
    assert_refused(model.complete(vec![]), busy);
    assert_refused(model.load_parameters(&fixture("qwen2/lora/adapter.safetensors")), busy);
    model.set_reference();
    assert_eq!(model.open_jobs(), 1);
    model.cancel(ticket);

    let both = || vec![job.clone(), of_reference.clone()];
    model.update(&AdamW::new(0.1)).unwrap();
    let after_update = model.complete(both()).unwrap();
    model.set_reference();
    let after_reference = model.complete(both()).unwrap();
    let after = sampled(&mut model, &job);
    assert_ne!(after, before);
    assert_eq!(after_update, [after.clone(), before]);
    assert_eq!(after_reference, [after.clone(), after]);
}

#[test]
fn logits_that_are_not_finite_cancel_every_job() {
    let mut model = load("qwen2", &Options::new(LORA));
    model.set_parameters(&vec![f32::NAN; model.parameters().unwrap().len()]).unwrap();
    model.begin(greedy(&[1], 3)).unwrap();
    assert!(matches!(model.advance(), Err(Error::Failed(_))));
    assert_eq!(model.open_jobs(), 0);
}
