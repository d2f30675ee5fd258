use std::collections::HashSet;

use super::{LORA, assert_close, assert_refused, cases, kinds, load};
use crate::{Completion, Options, Policy, Request, Sampling, Sequence};

fn requests(prompt: &[u32], count: u64) -> Vec<Request<'_>> {
    (0..count).map(|seed| Request { prompt, seed }).collect()
}

#[test]
fn the_trainer_finds_the_samplers_log_probabilities_despite_top_k() {
    let cases = cases();
    let all = [requests(&cases[0].prompt, 5), requests(&cases[9].prompt, 4)].concat();
    let sampling = Sampling { top_k: Some(5), ..Sampling::new(0.7, 12) };
    for kind in kinds() {
        let mut model = load(kind, &Options::new(LORA));
        let completions = model.sample(&all, &sampling).unwrap();
        let sequences: Vec<_> = (all.iter().zip(&completions))
            .map(|(request, it)| Sequence { prompt: request.prompt, answer: &it.tokens })
            .collect();
        let scored = model.score(&sequences, 0.7, Policy::Current).unwrap();
        for (completion, scored) in completions.iter().zip(scored) {
            assert_eq!(completion.log_probs, scored, "{kind}");
        }
    }
}

#[test]
fn an_answer_depends_on_its_seed_and_not_on_its_batch_threads_or_memory() {
    let cases = cases();
    let all = [requests(&cases[0].prompt, 8), requests(&cases[9].prompt, 8)].concat();
    let sampling = Sampling::new(1.0, 10);
    let mut model = load("llama", &Options { threads: Some(3), ..Options::new(LORA) });
    let together = model.sample(&all, &sampling).unwrap();
    assert_eq!(together.iter().map(|it| &it.tokens).collect::<HashSet<_>>().len(), all.len());

    let alone = |request: &Request| model.sample(&[*request], &sampling).unwrap().remove(0);
    assert_eq!(all.iter().map(alone).collect::<Vec<Completion>>(), together);
    let cramped =
        Options { threads: Some(1), activation_bytes: Some(25_000), ..Options::new(LORA) };
    assert_eq!(load("llama", &cramped).sample(&all, &sampling).unwrap(), together);
}

#[test]
fn spare_embedding_rows_are_never_sampled_and_take_no_probability() {
    let mut model = load("qwen2", &Options { tokens: Some(4), ..Options::new(LORA) });
    let completions = model.sample(&requests(&[200, 3], 3000), &Sampling::new(2.0, 1)).unwrap();
    let mut shares = [0.0; 4];
    let mut probs = [0.0; 4];
    for completion in &completions {
        shares[completion.tokens[0] as usize] += 1.0 / 3000.0;
        probs[completion.tokens[0] as usize] = completion.log_probs[0].exp();
    }
    assert_close(&[probs.iter().sum()], &[1.0], 1e-5, "the total probability");
    assert_close(&shares, &probs, 0.08, "how often each token came");
}

#[test]
fn each_stop_token_ends_an_answer_and_stays_in_it() {
    let mut model = load("qwen2", &Options { tokens: Some(6), ..Options::new(LORA) });
    let sampling = Sampling { stop_tokens: vec![1, 4], ..Sampling::new(5.0, 4) };
    let mut endings = HashSet::new();
    for completion in model.sample(&requests(&[9], 64), &sampling).unwrap() {
        let (last, rest) = completion.tokens.split_last().unwrap();
        assert!(!rest.contains(&1) && !rest.contains(&4));
        assert_eq!(completion.stopped, [1, 4].contains(last));
        assert!(completion.stopped || completion.tokens.len() == 4);
        endings.insert(completion.stopped.then_some(*last));
    }
    assert_eq!(endings, HashSet::from([Some(1), Some(4), None]));
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    let mut model = load("qwen2", &Options::new(LORA));
    for (prompt, sampling, cause) in [
        (&[][..], Sampling::new(1.0, 4), "a prompt is empty"),
        (&[275], Sampling::new(1.0, 4), "token id 275"),
        (&[1], Sampling::new(-1.0, 4), "temperature -1"),
        (&[1], Sampling::new(f32::NAN, 4), "temperature NaN"),
        (&[1], Sampling::new(1.0, 0), "must be positive"),
        (&[1], Sampling::new(1.0, usize::MAX), "shorten them"),
    ] {
        assert_refused(model.sample(&requests(prompt, 1), &sampling), cause);
    }
    assert_eq!(model.sample(&[], &Sampling::new(1.0, 4)).unwrap(), []);
}
