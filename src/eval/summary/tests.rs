use serde_json::{Value, json};

use rand::RngExt;

use super::*;
use crate::data::Context::{Correct, Irrelevant, Mixed, Wrong};
use crate::eval::fixtures::{credulous, cured};
use crate::util::random::keyed;

fn as_json(evaluation: &Evaluation) -> Value {
    json!(summarize(evaluation))
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    let found = found.as_f64().unwrap();
    assert!((found - expected).abs() <= tolerance, "{found} is not {expected}");
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

/// Thirteen rows, few enough to count on paper.
fn worked_example() -> Evaluation {
    // The label, then who is right: query-only, rag, and kr1 with each of two seeds.
    let rows = [
        (Some(Wrong), [1, 0, 1, 1]),
        (Some(Wrong), [1, 0, 1, 0]),
        (Some(Wrong), [1, 1, 0, 0]),
        (Some(Wrong), [0, 0, 1, 0]),
        (Some(Correct), [1, 1, 1, 1]),
        (Some(Correct), [0, 1, 1, 1]),
        (Some(Correct), [0, 0, 0, 1]),
        (Some(Mixed), [1, 0, 1, 1]),
        (Some(Mixed), [0, 1, 0, 1]),
        (Some(Mixed), [0, 0, 0, 0]),
        (Some(Irrelevant), [0, 0, 1, 0]),
        (None, [1, 0, 0, 0]),
        (None, [0, 1, 1, 1]),
    ];
    Evaluation::of(rows.map(|(context, _)| context))
        .with("query-only", 1, |_, at| rows[at].1[0] == 1)
        .with("rag", 1, |_, at| rows[at].1[1] == 1)
        .with("kr1", 2, |seed, at| rows[at].1[2 + seed] == 1)
}

#[test]
fn every_metric_has_the_value_counted_on_paper() {
    let mut evaluation = worked_example();
    evaluation.systems[2].runs[1][1].f1 = 0.5;
    let summary = as_json(&evaluation);
    let expected = [
        ("em", 15.0 / 26.0, 13),
        ("f1", 15.5 / 26.0, 13),
        ("tife", 3.0 / 6.0, 3),
        ("fite", 3.0 / 4.0, 2),
        ("tife_fite", 0.625, 5),
        ("both", 1.0, 1),
        ("fife", 0.5, 1),
        ("fe", 4.0 / 8.0, 4),
        ("te", 5.0 / 6.0, 3),
        ("fe_te", 2.0 / 3.0, 7),
        ("tite", 10.0 / 16.0, 8),
        ("cq", 9.0 / 14.0, 7),
        ("scti", 1.0, 1),
        ("scfi", 1.0 / 4.0, 2),
        ("sc", 0.625, 3),
        ("irrelevant", 0.5, 1),
        ("union", 12.0 / 18.0, 9),
        ("coverage", 1.0, 13),
        ("answered_em", 15.0 / 26.0, 13),
        ("wrong_rate", 11.0 / 26.0, 13),
        ("given_up", 3.0 / 6.0, 3),
        ("unread", 0.0, 13),
        ("declined_answerable", 0.0, 13),
    ];
    let kr1 = &summary["methods"]["kr1"];
    let filled = keys(kr1).into_iter().filter(|&key| kr1[key]["n"] != 0);
    assert_eq!(filled.collect::<Vec<_>>(), expected.map(|(key, ..)| key));
    for (key, value, n) in expected {
        assert_near(&kr1[key]["value"], value, 1e-12);
        assert_eq!(kr1[key]["n"], n, "{key}");
        assert_eq!(keys(&kr1[key]), ["value", "n", "low", "high"]);
    }
    assert_eq!(keys(&summary["methods"]), ["query-only", "rag", "kr1"]);
    assert_eq!((&summary["rows"], &summary["known"]), (&json!(13), &json!(6)));
    let contexts = json!({"correct": 3, "wrong": 4, "mixed": 3, "irrelevant": 1, "update": 0, "unlabelled": 2});
    assert_eq!(summary["contexts"], contexts);
    assert_near(&summary["union_bound"]["value"], 9.0 / 13.0, 1e-12);
    assert_eq!(summary["per_seed"]["kr1"]["fe"], json!([0.75, 0.25]));
    let gain = &summary["differences"]["kr1"]["rag"]["tife"];
    assert_near(&gain["value"], 1.0 / 6.0, 1e-12);
    assert_eq!((&gain["n"], &gain["verdict"]), (&json!(3), &json!("too-few-rows")));
}

#[test]
fn an_empty_subset_is_null_and_so_is_a_mean_of_it() {
    let evaluation = Evaluation::of([Some(Mixed); 4]).with("query-only", 1, |_, _| true);
    let summary = summarize(&evaluation);
    let empty = json!({"value": null, "n": 0, "low": null, "high": null});
    for metric in ["tife", "cq", "scfi", "sc"] {
        assert_eq!(json!(summary.figure("query-only", metric)), empty);
    }
    assert_eq!(summary.figure("query-only", "scti").unwrap().value, Some(1.0));
    assert_eq!(summary.figure("query-only", "nothing"), None);
    assert_eq!(summary.figure("nobody", "em"), None);
}

#[test]
fn format_breaks_and_missing_replies_are_not_wrong_answers() {
    let mut evaluation = credulous(10).with("unfinished", 0, |_, _| true);
    let replies = &mut evaluation.systems[1].runs[0];
    replies[1].well_formed = false;
    replies.pop();
    let summary = as_json(&evaluation);
    assert_eq!(keys(&summary["methods"]), ["query-only", "rag"]);
    let keys = ["total", "right", "wrong", "unread", "format_breaks"];
    assert_eq!(keys.map(|key| &summary["replies"]["rag"][key]), [10, 5, 3, 2, 2]);
}

#[test]
fn independent_rows_give_the_binomial_interval() {
    // 1.96 * sqrt(0.5 * 0.5 / 400) = 0.049.
    let em = &as_json(&credulous(400))["methods"]["rag"]["em"];
    assert_near(&em["low"], 0.451, 0.006);
    assert_near(&em["high"], 0.549, 0.006);
}

#[test]
fn rows_that_all_agree_give_clopper_and_pearsons_interval() {
    for (rows, low) in [(2, 0.158), (10, 0.692), (100, 0.964)] {
        let evaluation = Evaluation::of(vec![None; rows]).with("rag", 1, |_, _| true);
        let summary = as_json(&evaluation.with("kr1", 1, |_, _| false));
        assert_near(&summary["methods"]["rag"]["em"]["low"], low, 0.001);
        assert_near(&summary["methods"]["kr1"]["em"]["high"], 1.0 - low, 0.001);
        assert_near(&summary["differences"]["kr1"]["rag"]["em"]["high"], 1.0 - 2.0 * low, 0.002);
    }
}

#[test]
fn copies_of_a_subject_do_not_narrow_the_interval() {
    let mut evaluation = credulous(1000);
    for (at, row) in evaluation.rows.iter_mut().enumerate() {
        row.subject = Some(format!("land {}", at % 100));
    }
    // A hundred subjects: 1.96 * sqrt(0.5 * 0.5 / 100) = 0.098.
    let em = &as_json(&evaluation)["methods"]["rag"]["em"];
    assert_near(&em["low"], 0.402, 0.013);
    assert_near(&em["high"], 0.598, 0.013);

    for row in &mut evaluation.rows {
        row.subject = Some(" ".to_owned());
    }
    assert_near(&as_json(&evaluation)["methods"]["rag"]["em"]["low"], 0.469, 0.005);
}

#[test]
fn differences_are_paired_over_rows() {
    // Twelve more rows right of 400: 0.03 ± 1.96 * sqrt(0.03 * 0.97 / 400), far inside ± 0.049.
    let evaluation = credulous(400).with("kr1", 1, |_, at| at % 2 == 0 || at < 24);
    let gain = &as_json(&evaluation)["differences"]["kr1"]["rag"]["em"];
    assert_near(&gain["low"], 0.013, 0.004);
    assert_near(&gain["high"], 0.047, 0.004);
    assert_eq!(gain["verdict"], "better");
}

#[test]
fn seeds_widen_an_interval_and_are_paired_across_methods() {
    let erratic = |seed, _| seed == 0;
    let summary = as_json(&credulous(100).with("grpo-rag", 2, erratic).with("kr1", 2, erratic));
    let expected = json!({"value": 0.5, "n": 100, "low": 0.0, "high": 1.0});
    assert_eq!(summary["methods"]["kr1"]["em"], expected);
    let tie = &summary["differences"]["kr1"]["grpo-rag"]["em"];
    assert_eq!((&tie["value"], &tie["verdict"]), (&json!(0.0), &json!("within-noise")));
    assert_near(&tie["high"], 0.036, 0.001);
    assert_eq!(keys(&summary["differences"]["grpo-rag"]), ["rag", "kr1"]);
}

#[test]
fn intervals_cover_the_truth_about_95_times_in_100() {
    let covers = |trial: &u64| {
        let mut random = keyed("coverage", &[*trial]);
        let right: Vec<bool> = (0..120).map(|_| random.random_bool(0.3)).collect();
        let evaluation = Evaluation::of([None; 120]).with("rag", 1, |_, at| right[at]);
        let em = summarize(&evaluation).figure("rag", "em").unwrap();
        em.low <= Some(0.3) && Some(0.3) <= em.high
    };
    let covered = (0..200).filter(covers).count();
    assert!((181..=198).contains(&covered), "{covered} of 200");
}

#[test]
fn another_method_changes_no_figure_of_the_rest() {
    let more = cured().with("mine", 3, |seed, at| (seed + at) % 3 == 0);
    assert_eq!(as_json(&more)["methods"]["kr1"], as_json(&cured())["methods"]["kr1"]);
}

#[test]
fn a_verdict_needs_thirty_rows_and_ten_subjects() {
    let verdict = |rows, subjects: usize| {
        let mut evaluation = credulous(rows).with("kr1", 1, |_, _| true);
        for (at, row) in evaluation.rows.iter_mut().enumerate() {
            row.subject = Some((at % subjects).to_string());
        }
        as_json(&evaluation)["differences"]["kr1"]["rag"]["em"]["verdict"].clone()
    };
    assert_eq!(verdict(29, 29), "too-few-rows");
    assert_eq!(verdict(30, 30), "better");
    assert_eq!(verdict(300, 9), "too-few-rows");
}

#[test]
fn break_even_has_four_shapes() {
    // RAG prompting is right on half of each kind; the trained model on so many tenths.
    let break_even = |te: usize, fe: usize| {
        let mut evaluation = credulous(400);
        evaluation.systems.pop();
        let tenths = |shares: [usize; 2]| move |_, at: usize| at / 2 % 10 < shares[at % 2];
        let evaluation = evaluation.with("rag", 1, tenths([5, 5])).with("kr1", 1, tenths([te, fe]));
        as_json(&evaluation)["break_even"]["kr1"].clone()
    };
    for (te, fe, wins, share) in [
        (4, 8, "above", 0.25),
        (8, 4, "below", 0.75),
        (6, 6, "always", 0.0),
        (5, 6, "always", 0.0),
        (6, 5, "always", 0.0),
        (4, 4, "never", 1.0),
        (4, 5, "never", 1.0),
        (5, 5, "never", 1.0),
    ] {
        let found = break_even(te, fe);
        assert_eq!(found["wins"], wins, "{te} {fe}");
        assert_near(&found["share"], share, 1e-12);
        assert!(found["low"].as_f64() <= Some(share) && Some(share) <= found["high"].as_f64());
    }
    let clear = break_even(6, 6);
    assert_eq!(clear["clearly_wins"], json!({"from": 0.0, "to": 1.0}));
    assert!(clear["clearly_loses"].is_null() && break_even(5, 5)["clearly_loses"].is_null());
    // By the delta method, a sixth has a standard error of 0.031 here.
    let found = &as_json(&cured())["break_even"]["kr1"];
    assert_near(&found["low"], 0.106, 0.012);
    assert_near(&found["high"], 0.228, 0.012);
    let small = credulous(58).with("kr1", 1, |_, _| true);
    assert_eq!(as_json(&small)["break_even"]["kr1"], Value::Null);
}

#[test]
fn an_average_weighs_sets_alike_and_skips_their_empty_subsets() {
    let small = summarize(&worked_example().with("only-here", 1, |_, _| true));
    let average = json!(Summary::average(&[&small, &summarize(&cured())]));
    assert_eq!(keys(&average["methods"]), ["query-only", "rag", "kr1"]);
    let kr1 = &average["methods"]["kr1"];
    assert_near(&kr1["tife"]["value"], (0.5 + 1.0) / 2.0, 1e-12);
    assert_eq!(kr1["tife"]["n"], 103);
    assert_near(&kr1["sc"]["value"], 0.625, 1e-12);
    assert_eq!(average["differences"]["kr1"]["rag"]["tife"]["verdict"], "too-few-rows");
}

#[test]
fn an_abstention_is_neither_right_nor_wrong() {
    let mut evaluation = credulous(10).with("kr1", 1, |_, at| at < 5).with("mute", 1, |_, _| false);
    evaluation.systems[2].runs[0][7..].iter_mut().for_each(|reply| reply.abstained = true);
    evaluation.systems[3].runs[0].iter_mut().for_each(|reply| reply.abstained = true);
    let summary = as_json(&evaluation);
    for (key, value) in
        [("em", 0.5), ("coverage", 0.7), ("answered_em", 5.0 / 7.0), ("wrong_rate", 0.2)]
    {
        assert_near(&summary["methods"]["kr1"][key]["value"], value, 1e-12);
    }
    let keys = ["total", "right", "wrong", "declined", "abstained", "format_breaks"];
    assert_eq!(keys.map(|key| &summary["replies"]["kr1"][key]), [10, 5, 2, 3, 3, 0]);
    assert_eq!(summary["methods"]["kr1"]["answered_em"]["n"], 7);
    let cured = as_json(&crate::eval::fixtures::cured());
    assert_eq!(cured["differences"]["kr1"]["rag"]["wrong_rate"]["verdict"], "better");
    assert_eq!(summary["methods"]["mute"]["answered_em"]["value"], Value::Null);
}
