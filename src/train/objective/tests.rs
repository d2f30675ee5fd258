use clap::ValueEnum;
use serde_json::Value;

use super::*;
use crate::config::method::{Cue, Method};

fn objective(method: Method, settings: ObjectiveSettings) -> Objective {
    let settings = ObjectiveSettings { transfer: method.recipe().transfer, ..settings };
    Objective { settings, scales_by_range: false }
}

fn numbers(value: &Value) -> Vec<f32> {
    serde_json::from_value(value.clone()).unwrap()
}

/// The worked step's loss, checking each gradient on the way.
fn worked_loss(
    method: Method,
    objective: &Objective,
    questions: &[Value],
    expected: &Value,
) -> f64 {
    let case = format!("{method:?} {:?}", objective.settings.average);
    let group = |question: &Value, cue: Cue| -> Vec<Value> {
        let name = if cue == Cue::Parametric { "parametric" } else { "contextual" };
        let is_sampled = method.recipe().only.is_none_or(|only| only == cue);
        if is_sampled { question[name].as_array().unwrap().clone() } else { Vec::new() }
    };
    let groups: Vec<_> = questions
        .iter()
        .map(|it| [Cue::Parametric, Cue::Contextual].map(|cue| group(it, cue)))
        .collect();
    let rewards = |group: &[Value]| group.iter().map(|it| it["reward"].as_f64().unwrap()).collect();
    let rewards: Vec<_> = groups
        .iter()
        .map(|[p, c]| Rewards {
            parametric: rewards(p),
            contextual: rewards(c),
            others: Vec::new(),
        })
        .collect();
    let lengths: Vec<_> =
        groups.iter().flatten().flatten().map(|it| numbers(&it["logp"]).len()).collect();

    let mut total = 0.0;
    for (at, ([parametric, contextual], advantages)) in
        groups.iter().zip(objective.advantages(&rewards)).enumerate()
    {
        for (term, answers, advantages) in [
            ("parametric", parametric, advantages.parametric),
            ("contextual", contextual, advantages.contextual),
            ("transfer", parametric, advantages.transfer),
        ] {
            let gradients = &expected["gradient"][at][term];
            assert_eq!(gradients.as_array().map_or(0, Vec::len), advantages.len(), "{case} {term}");
            for (index, (answer, advantage)) in answers.iter().zip(advantages).enumerate() {
                let is_transfer = term == "transfer";
                let prefix = if is_transfer { "transfer_" } else { "" };
                let sampled = numbers(&answer["logp_old"]);
                let inputs = LossInputs {
                    is_transfer,
                    advantage,
                    weight: objective.token_weight(
                        sampled.len(),
                        lengths.len(),
                        lengths.iter().sum(),
                    ),
                    lead_in: 0,
                    sampled: &sampled,
                    old: numbers(&answer[format!("{prefix}logp_old")]),
                    reference: if is_transfer { Vec::new() } else { numbers(&answer["logp_ref"]) },
                };
                let loss = objective.loss(&inputs, &numbers(&answer[format!("{prefix}logp")]));
                let wanted = numbers(&gradients[index]);
                let is_close = loss.gradient.iter().zip(&wanted).all(|(a, b)| (a - b).abs() < 1e-7);
                assert!(
                    is_close && wanted.len() == sampled.len(),
                    "{case} {term}: {:?}",
                    loss.gradient
                );
                total += loss.value;
            }
        }
    }
    total
}

#[test]
fn the_worked_cases_hold_for_all_nine_presets_under_both_averages() {
    let cases: Value =
        serde_json::from_str(include_str!("../../../tests/fixtures/objective.json")).unwrap();
    let presets = cases["expected"].as_object().unwrap();
    assert_eq!(presets.len(), 9);
    for (name, expected) in presets {
        for (key, average) in [("per_answer", Average::PerAnswer), ("per_token", Average::PerToken)]
        {
            let settings = ObjectiveSettings { kl_weight: 0.04, average, ..Default::default() };
            let method = Method::from_str(name, false).unwrap();
            let objective = objective(method, settings);
            assert_eq!(Some(objective.kl_weight()), expected[key]["kl_weight"].as_f64());
            let (questions, case) =
                (cases["questions"].as_array().unwrap(), format!("{name} {key}"));
            let loss = worked_loss(method, &objective, questions, &expected[key]);
            assert!(
                (loss - expected[key]["loss"].as_f64().unwrap()).abs() < 1e-7,
                "{case}: {loss}"
            );
        }
    }
}

#[test]
fn equal_rewards_and_a_lone_reward_give_exactly_zero() {
    for rewards in [vec![0.35; 8], vec![0.1; 3], vec![1.0]] {
        assert_eq!(standardize(&rewards), vec![0.0; rewards.len()]);
    }
}

#[test]
fn a_log_ratio_of_100_leaves_the_loss_and_its_gradient_finite() {
    let settings = ObjectiveSettings { kl_weight: 0.04, ..Default::default() };
    for (before, now) in [(0.0, -100.0), (-100.0, 0.0)] {
        let (old, reference) = (vec![before], vec![before]);
        let inputs = LossInputs {
            is_transfer: false,
            advantage: -1.0,
            weight: 1.0,
            lead_in: 0,
            sampled: &[before],
            old,
            reference,
        };
        let loss = objective(Method::Kr1, settings).loss(&inputs, &[now]);
        assert!((loss.value as f32).is_finite() && loss.gradient[0].is_finite());
    }
}

#[test]
fn an_improbable_answer_is_lifted_as_at_the_floor_and_its_lead_in_counts_less() {
    let settings = ObjectiveSettings { floor: Some(0.25), ..Default::default() };
    let loss = |probabilities: [f32; 3]| {
        let log_probs = probabilities.map(f32::ln);
        let inputs = LossInputs {
            is_transfer: true,
            advantage: 2.0,
            weight: 1.0,
            lead_in: 1,
            sampled: &log_probs,
            old: log_probs.to_vec(),
            reference: Vec::new(),
        };
        objective(Method::Kr1, settings).loss(&inputs, &log_probs)
    };
    let found = loss([0.5, 1e-6, 0.5]);
    for (gradient, expected) in found.gradient.iter().zip([-0.15, -0.5, -1.0]) {
        assert!((gradient - expected).abs() < 1e-6, "{:?}", found.gradient);
    }
    // The value has that slope too, and no step at the floor.
    assert!((loss([0.5, 1e-5, 0.5]).value - found.value + 0.5 * 10f64.ln()).abs() < 1e-5);
    assert!((loss([0.5, 0.2499, 0.5]).value - loss([0.5, 0.2501, 0.5]).value).abs() < 1e-3);
}

#[test]
fn the_adaptive_beta_is_one_without_losses_and_otherwise_balances_the_terms() {
    let beta = |contextual: f64, transfer: Vec<f64>| {
        adaptive_beta(&[Advantages {
            others: Vec::new(),
            parametric: Vec::new(),
            contextual: vec![contextual],
            transfer,
        }])
    };
    assert_eq!(beta(0.5, vec![0.0, 1.0]), 1.0);
    assert_eq!(beta(0.25, vec![1.0, -2.0]), 0.25);
    assert_eq!(beta(3.0, vec![1.0, -2.0]), 0.01);
}

mod on_a_tree {
    use kr1_engine::{Model, Options, Policy, Sequence, Tuning};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// So few tokens that prefixes, and whole answers, often coincide.
    fn tokens(most: usize) -> impl Strategy<Value = Vec<u32>> {
        prop::collection::vec(0u32..2, 1..=most)
    }

    proptest! {
        #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_gradient_equals_the_unshared_one_with_duplicates_and_clipped_ratios(
            mut answers in prop::collection::vec((tokens(4), tokens(3), -2.0f64..2.0, -0.6f32..0.6, any::<bool>()), 1..12),
            full: bool,
        ) {
            // One answer twice over, once clipped and once not.
            answers.extend([1.0, -0.7].map(|advantage| (vec![0, 1], vec![1, 1], advantage, -0.5, false)));
            let tuning = if full { Tuning::Full } else { Tuning::Lora { rank: 2, alpha: 4.0 } };
            let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/engine/fixtures/qwen3");
            let load = || Model::load(folder.as_ref(), &Options::new(tuning)).unwrap();
            let (mut shared, mut unshared) = (load(), load());
            let sequences: Vec<_> = answers.iter().map(|it| Sequence { prompt: &it.0, answer: &it.1 }).collect();
            let scores = shared.score(&sequences, 0.9, Policy::Current).unwrap();
            let objective = objective(Method::Kr1, ObjectiveSettings { kl_weight: 0.04, ..Default::default() });
            let gradient = |index: usize, log_probs: &[f32]| {
                let (_, _, advantage, drift, is_transfer) = answers[index];
                let old: Vec<f32> = scores[index].iter().map(|score| score + drift).collect();
                let reference = if is_transfer || drift < 0.0 { Vec::new() } else { old.clone() };
                let inputs = LossInputs { is_transfer, advantage, weight: 0.1, lead_in: 0, sampled: &scores[index], old, reference };
                objective.loss(&inputs, log_probs).gradient
            };
            let clipped = answers.len() - 2;
            prop_assert_eq!(gradient(clipped, &scores[clipped]), [0.0, 0.0]);

            shared.learn(&sequences, 0.9, &mut |index, log_probs| gradient(index, log_probs)).unwrap();
            for (index, &sequence) in sequences.iter().enumerate() {
                unshared.learn(&[sequence], 0.9, &mut |_, log_probs| gradient(index, log_probs)).unwrap();
            }
            let (shared, unshared) = (shared.gradient().unwrap(), unshared.gradient().unwrap());
            let largest = unshared.iter().fold(0.0, |max, value| value.abs().max(max));
            prop_assert!(largest > 0.0);
            prop_assert!(shared.iter().zip(&unshared).all(|(a, b)| (a - b).abs() <= 1e-5 * largest));
        }
    }
}

#[test]
fn another_cue_has_its_own_baseline_and_shares_the_transfer_baseline() {
    let rewards = Rewards {
        parametric: vec![0.0, 0.0],
        contextual: vec![0.0, 0.0],
        others: vec![vec![1.0, 0.0]],
    };
    let found =
        objective(Method::Kr1, ObjectiveSettings::default()).advantages(&[rewards]).remove(0);
    assert_eq!(found.others, [standardize(&[1.0, 0.0])]);
    let all = standardize(&[0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
    assert_eq!(found.transfer, [0.05 * all[0], 0.05 * all[1], 2.0 * all[2], 0.05 * all[3]]);
}

#[test]
fn the_cost_of_a_wrong_answer_survives_standardising() {
    let objective = Objective {
        scales_by_range: true,
        ..objective(Method::GrpoRag, ObjectiveSettings::default())
    };
    let first = |contextual: [f64; 2]| {
        objective.advantages(&[Rewards { contextual: contextual.into(), ..Rewards::default() }])[0]
            .contextual[0]
    };
    // Abstaining beside a wrong answer that costs 3, and a right answer beside abstaining.
    assert!((first([0.0, -3.0]) / first([1.0, 0.0]) - 3.0).abs() < 1e-3);
}

#[test]
fn only_consistent_answers_are_transferred_and_cases_weigh_the_deployed_prompt() {
    let graded = |answer: &str| Graded {
        reward: 0.0,
        correct: answer.starts_with("lima"),
        answer: answer.into(),
        ..Graded::default()
    };
    let cases = crate::config::CaseWeights { both: 2.0, tife: 3.0, fite: 4.0, fife: 5.0 };
    let settings =
        ObjectiveSettings { consistency: Some(0.5), cases: Some(cases), ..Default::default() };
    let (known, unknown) =
        (["lima", "lima city", "oslo", "rome"], ["lima", "oslo", "oslo", "rome"]);
    for (answers, context, weight, transfer) in [
        (known, Some(Context::Correct), 2.0, [2.0, 2.0, 0.0, 0.0]),
        (known, Some(Context::Wrong), 3.0, [3.0, 3.0, 0.0, 0.0]),
        (unknown, Some(Context::Correct), 4.0, [0.0, 4.0, 4.0, 0.0]),
        (unknown, Some(Context::Wrong), 5.0, [0.0, 5.0, 5.0, 0.0]),
        (known, None, 1.0, [1.0, 1.0, 0.0, 0.0]),
    ] {
        let parametric = answers.map(graded);
        let ones = vec![1.0; 4];
        let mut advantages = Advantages {
            parametric: ones.clone(),
            contextual: vec![1.0],
            others: Vec::new(),
            transfer: ones.clone(),
        };
        objective(Method::Kr1, settings).reweigh(
            &[parametric.iter().collect()],
            context,
            &mut advantages,
        );
        assert_eq!((advantages.parametric, advantages.contextual), (ones, vec![weight]));
        assert_eq!(advantages.transfer, transfer);
    }
}
