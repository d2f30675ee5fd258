use kr1_engine::Completion;

use super::*;
use crate::config::method::{Cue, Method};
use crate::model::episode::{Episode, Turn};
use crate::train::Prompts;

fn turn(inserted: &[u32], tokens: &[u32]) -> Turn {
    let mut said = Completion::default();
    (said.tokens, said.log_probs) = (tokens.to_vec(), vec![-1.0; tokens.len()]);
    Turn { inserted: inserted.to_vec(), said }
}

/// Each sequence's context, tokens, advantage and weight a token.
fn learnt(
    method: Method,
    prompts: &Prompts,
    answers: &[SampledAnswer],
    advantages: Advantages,
) -> Vec<(Vec<u32>, Vec<u32>, f64, f64)> {
    let mut settings = Settings { method, ..Settings::default() };
    settings.objective.kl_weight = 0.04;
    let question = Question { prompts: prompts.clone(), ..Question::default() };
    let batch = Batch {
        step: 1,
        tasks: vec![Task { slot: 0, question: &question }],
        adamw: AdamW::new(0.0),
    };
    let all = sequences::to_learn(
        &Objective::new(&settings),
        &batch,
        answers,
        0..answers.len(),
        &[advantages],
    );
    let parts = |it: TrainingSequence| {
        (it.before, it.tokens.to_vec(), it.inputs.advantage, it.inputs.weight)
    };
    all.into_iter().map(parts).collect()
}

#[test]
fn inserted_tokens_are_attended_to_and_carry_no_loss_or_kl() {
    let episode = Episode {
        turns: vec![turn(&[], &[2, 3, 4]), turn(&[50, 51, 52, 53], &[5])],
        could_search: true,
    };
    let answers =
        [SampledAnswer { task: 0, cue: Cue::Parametric, sample: 0, transfer: Some(0), episode }];
    let prompts = Prompts { bare: vec![1], ..Prompts::default() };
    let advantages = Advantages { parametric: vec![0.5], ..Advantages::default() };
    assert_eq!(
        learnt(Method::SearchR1, &prompts, &answers, advantages),
        [
            (vec![1], vec![2, 3, 4], 0.5, 0.25),
            (vec![1, 2, 3, 4, 50, 51, 52, 53], vec![5], 0.5, 0.25)
        ]
    );
}

#[test]
fn every_cue_learns_under_its_own_prompt_and_is_transferred_to_the_deployed_one() {
    let answer = |cue, transfer, token| SampledAnswer {
        task: 0,
        cue,
        sample: 0,
        transfer,
        episode: Episode { turns: vec![turn(&[], &[token])], could_search: false },
    };
    let answers = [
        answer(Cue::Parametric, Some(0), 7),
        answer(Cue::Contextual, None, 8),
        answer(Cue::Other(0), Some(1), 9),
    ];
    let prompts = Prompts { bare: vec![1], with_passages: vec![2], others: vec![(vec![3], 1)] };
    let advantages = Advantages {
        parametric: vec![0.1],
        contextual: vec![0.2],
        others: vec![vec![0.3]],
        transfer: vec![0.4, 0.5],
    };
    let found = learnt(Method::Kr1, &prompts, &answers, advantages);
    let found: Vec<_> = found.iter().map(|it| (it.0[0], it.1[0], it.2)).collect();
    assert_eq!(found, [(1, 7, 0.1), (2, 7, 0.4), (2, 8, 0.2), (2, 9, 0.5), (3, 9, 0.3)]);
}
