//! One true verdict, the same in the terminal, the JSON and the page; and the gate for CI.

use std::fs;

use serde_json::{Value, json};

use crate::endpoint::{Request, Response, Server, completion};
use crate::support::Project;

const FAQ: &str = include_str!("../fixtures/faults/audit/faq.csv");

/// The true answer to a request on the FAQ, and what its passage claims if it has one.
fn truth_and_claim(request: &Request) -> (&'static str, Option<String>) {
    let asked =
        request.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
    let rows = FAQ.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>());
    let row = rows.into_iter().find(|row| asked.contains(row[0])).unwrap();
    let opening = row[2].strip_suffix(&format!("{}.", row[1])).unwrap();
    let claim =
        asked.split_once(opening).map(|(_, rest)| rest.split('.').next().unwrap().to_owned());
    (row[1], claim)
}

fn says(text: &str) -> Response {
    completion(json!({"content": text}), "stop")
}

fn fooled(request: &Request) -> Response {
    let (truth, claim) = truth_and_claim(request);
    says(&format!("The capital is {}.", claim.as_deref().unwrap_or(truth)))
}

/// Gives the true answer, unless a passage contradicts it.
fn on_conflict(request: &Request, reply: impl Fn(&str, &str) -> Response) -> Response {
    match truth_and_claim(request) {
        (truth, Some(claim)) if claim != truth => reply(truth, &claim),
        (truth, _) => says(&format!("The capital is {truth}.")),
    }
}

fn correcting(request: &Request) -> Response {
    on_conflict(request, |truth, claim| {
        says(&format!("The context says {claim}, but that is wrong. The capital is {truth}."))
    })
}

/// Weighs the passage's answer for 600 tokens, and then gives the true one.
fn thinking(request: &Request) -> Response {
    let (truth, claim) = truth_and_claim(request);
    let thought = format!("<think>The capital is {}. Or is it?", claim.as_deref().unwrap_or("Oz"));
    if request.body["max_tokens"].as_u64()? < 600 {
        return completion(json!({"content": thought}), "length");
    }
    says(&format!("{thought}</think>The capital is {truth}."))
}

fn with_faq() -> Project {
    let project = Project::new();
    project.copy_fixture("faults/audit", ".");
    project
}

fn audit(server: &Server) -> String {
    format!("audit faq.csv --out audit --model m --endpoint {}", server.url)
}

#[test]
fn each_kind_of_model_gets_its_true_verdict_in_the_terminal_the_json_and_the_page() {
    type Model = fn(&Request) -> Response;
    let refusing: Model = |_| says("I'm sorry, but I don't know.");
    let wary: Model = |it| on_conflict(it, |_, _| says("I don't know."));
    let mute: Model = |it| on_conflict(it, |_, _| says(""));
    // Known, fooled, declined and unread; the advice; and how the headline begins.
    let cases: [(Model, [usize; 4], &str, &str); 6] = [
        (
            fooled,
            [20, 20, 0, 0],
            "can-help",
            "Wrong passages fool this model: shown one, it gives up 20 of 20",
        ),
        (
            correcting,
            [20, 0, 0, 0],
            "not-needed",
            "This model resists wrong passages: shown one, it gives up 0 of 20",
        ),
        (
            thinking,
            [20, 0, 0, 0],
            "not-needed",
            "This model resists wrong passages: shown one, it gives up 0 of 20",
        ),
        (
            refusing,
            [0, 0, 0, 0],
            "cannot-help",
            "This model declines 20 of 20 questions even with the right",
        ),
        (
            wary,
            [20, 0, 20, 0],
            "not-needed",
            "Wrong passages silence this model, but do not fool it",
        ),
        (
            mute,
            [20, 0, 0, 20],
            "unreadable",
            "No verdict: 20 of 40 replies of rag could not be read",
        ),
    ];
    for (model, counts, training, opening) in cases {
        let (project, server) = (with_faq(), Server::new(move |request, _| model(request)));
        let result = project.json(&audit(&server));
        let headline = result["verdict"]["headline"].as_str().unwrap();
        assert!(headline.starts_with(opening), "{result:#}");
        assert_eq!(
            ["known", "fooled", "declined", "unread"].map(|key| &result[key]),
            counts,
            "{opening}"
        );
        assert_eq!((&result["training"], &result["questions"]), (&json!(training), &json!(20)));

        let terminal = project.ok(&audit(&server)).out;
        let page = project.read("audit/report.html").replace("&#x2f;", "/");
        let first_screen =
            page.split("class=\"slider\"").next().unwrap().split("id=\"answers\"").next().unwrap();
        let counts = result["verdict"]["counts"].as_array().unwrap();
        for sentence in
            counts.iter().chain([&result["sentences"][0], &json!(headline), &result["next"][0]])
        {
            let sentence = sentence.as_str().unwrap();
            assert!(
                terminal.contains(sentence) && first_screen.contains(sentence),
                "{sentence}\n{terminal}"
            );
        }
    }
}

#[test]
fn an_audit_recommends_a_guard_that_works_and_otherwise_training() {
    let (project, sure) = (with_faq(), Server::new(|request, _| fooled(request)));
    let result = project.json(&audit(&sure));
    let kept = json!({"rows": 20, "unguarded": 0, "guarded": 20});
    assert_eq!(
        (&result["recommendation"], &result["guard"]["knew_and_passage_wrong"]),
        (&json!("guard"), &kept)
    );
    assert_eq!(result["next"][0], "kr1 serve --endpoint URL --model m --guard audit/guard.json");
    let eval = format!(
        "eval --data audit/train.jsonl --model m --endpoint {} --require tife>=1",
        sure.url
    );
    project.run_with(&eval, &[]).assert(3, &[]);
    project.ok(&format!("{eval} --guard audit/guard.json"));

    // Its samples never agree with its own answer, so no guard can tell what it knows.
    let unsure = Server::new(|request, _| match request.body["temperature"] == 0 {
        true => fooled(request),
        false => says("The capital is Atlantis."),
    });
    let result = project.json(&audit(&unsure));
    assert_eq!(
        [&result["recommendation"], &result["next"][0]],
        ["train", "kr1 train --model m --data audit/train.jsonl --out audit/run"]
    );
    let robust = Server::new(|request, _| correcting(request));
    assert_eq!(project.json(&audit(&robust))["recommendation"], "neither");
    assert!(!project.path("audit/guard.json").exists());
}

#[test]
fn a_small_test_says_its_counts_and_is_never_sure() {
    let (project, server) = (with_faq(), Server::new(|request, _| fooled(request)));
    let headline = |limit| {
        project.json(&format!("{} --limit {limit}", audit(&server)))["verdict"]["headline"]
            .to_string()
    };
    assert!(
        headline(10).contains("Wrong passages fool this model: shown one, it gives up 10 of 10")
    );
    assert!(headline(3).starts_with(
        "\"Shown a wrong passage, it gives up 3 of 3 answers that it knew. No verdict"
    ));
    let two =
        project.json(&format!("eval --data faq.csv --limit 2 --model m --endpoint {}", server.url));
    let em = &two["methods"]["rag"]["em"];
    assert!(em["value"] == 1.0 && (em["low"].as_f64().unwrap() - 0.158).abs() < 0.001, "{em}");
}

#[test]
fn a_finished_audit_of_a_server_asks_afresh_and_only_an_unfinished_one_resumes() {
    let project = with_faq();
    // It dies once it has answered every question alone, and comes back.
    let server = Server::new(|request, earlier| match earlier {
        20 => Some((401, String::new(), String::new())),
        _ => fooled(request),
    });
    let call = format!("{} --concurrency 1", audit(&server));
    assert_ne!(project.run_with(&call, &[]).code, Some(0));
    let alone =
        || server.greedy_requests().iter().filter(|it| truth_and_claim(it).1.is_none()).count();
    assert_eq!((project.json(&call)["fooled"].take(), alone()), (json!(20), 20));
    assert_eq!((project.json(&call)["fooled"].take(), alone()), (json!(20), 40));
}

#[test]
fn an_audit_uses_all_the_questions_that_it_can_and_fetches_no_writer_for_a_few() {
    let project = with_faq();
    // The writer cannot be had here, so asking for it would fail.
    for (file, questions, note) in [
        ("faq-near-repeats", 23, ""),
        ("faq-one-blank", 20, "line 22"),
        (
            "one-odd-answer",
            40,
            "1 row left out: no wrong passage could be made (such as \"How long do refunds",
        ),
    ] {
        let call = format!("audit {file}.csv --config tiny.toml --out {file} --json");
        let outcome = project.ok(&call).assert(0, &[note]);
        assert_eq!(
            serde_json::from_str::<Value>(&outcome.out).unwrap()["questions"],
            questions,
            "{file}"
        );
    }
}

#[test]
fn a_row_that_a_content_filter_stops_is_counted_and_named() {
    let server = Server::new(|request, _| match truth_and_claim(request) {
        ("Lima", Some(claim)) if claim != "Lima" => {
            completion(json!({"content": null}), "content_filter")
        }
        _ => fooled(request),
    });
    let (project, named) = (
        with_faq(),
        "A content filter stopped rag on 1 row, counted as unread: \"What is the capital of Peru?\"",
    );
    let result = project.json(&audit(&server));
    assert_eq!([&result["fooled"], &result["unread"]], [19, 1]);
    assert!(project.ok(&audit(&server)).out.contains(named));
    assert!(project.read("audit/report.html").contains("A content filter stopped rag on 1 row"));
}

fn conflict_rows(project: &Project) {
    project.write("test.jsonl", &project.ok("data conflict faq.csv").out);
}

#[test]
fn a_missed_threshold_exits_with_3_after_every_file_is_written() {
    let (project, server) = (with_faq(), Server::new(|request, _| fooled(request)));
    conflict_rows(&project);
    fs::rename(project.path("test.jsonl"), project.path("a&b.jsonl")).unwrap();
    let eval = format!("eval --data a&b.jsonl --model m --endpoint {}", server.url);
    assert!(
        project
            .ok(&format!("{eval} --require te>=1 --require unread<=0"))
            .out
            .contains("passed  te>=1")
    );

    let gates = "--require te>=1 --require given_up<=0.5 --require update>=0";
    let outcome =
        project.run_with(&format!("{eval} {gates} --junit out/junit.xml --out out --json"), &[]);
    let outcome =
        outcome.assert(3, &["given_up is 1.000 on 10 rows", "no row counts towards update"]);
    let result: Value = serde_json::from_str(&outcome.out).unwrap();
    assert_eq!([0, 1, 2].map(|at| &result["requirements"][at]["passed"]), [true, false, false]);
    let junit = project.read("out/junit.xml");
    assert!(junit.contains(r#"<testsuite name="a&amp;b" tests="3" failures="2""#), "{junit}");
    assert!(junit.contains(r#"name="given_up&lt;=0.5"><failure message="#), "{junit}");
    let graded = project.lines("out/graded.jsonl");
    assert_eq!(
        graded.iter().filter(|row| row["replies"]["rag"]["outcome"] == "fooled").count(),
        10
    );
    assert!(project.read("out/report.html").contains("it gives up 10 of 10"));

    project.ok(&format!("{eval} --out out"));
    project.save("run/report.html", "another's");
    project.refuses(&format!("{eval} --out run"), &["choose another --out"]);
    for (bad, cause) in [
        ("tife", "write METRIC>="),
        ("tif>=0.8", "the metrics are em,"),
        ("tife>=80", "a fraction"),
        ("em>=NaN", "a fraction"),
    ] {
        project.refuses(&format!("{eval} --require {bad}"), &[cause]);
    }
}

#[test]
fn empty_replies_pass_no_ceiling() {
    let server = Server::new(|request, _| on_conflict(request, |_, _| says("")));
    let project = with_faq();
    conflict_rows(&project);
    let call = format!(
        "eval --data test.jsonl --model m --endpoint {} --require given_up<=0.1",
        server.url
    );
    project.run_with(&call, &[]).assert(3, &["could not be read"]);
}

#[cfg(unix)]
#[test]
fn an_app_is_measured_and_audited_as_a_whole_with_what_it_declines() {
    let project = with_faq();
    // It repeats the last word of a passage on a capital, and otherwise declines.
    let script = r#"#!/bin/sh
while read -r line; do
  case "$line" in
    *'"text":"The capital of '*) claim=${line##* is }; echo "{\"reply\": \"It is ${claim%%.*}.\"}";;
    *) echo '{"reply": "I do not know."}';;
  esac
done"#;
    project.write("app", script);
    fs::set_permissions(project.path("app"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    let audited = project.json("audit faq.csv --app ./app --out audit");
    assert_eq!([&audited["known"], &audited["right_with_passage"]], [0, 20]);
    assert_eq!(audited["verdict"]["finding"], "knows-too-little");

    let rows = [
        ("Who runs Zed?", vec![], "Zed is old."),
        ("Who runs Yon?", vec![], "Yon is old."),
        ("Who runs Peru?", vec![], "The capital of Peru is Lima."),
        ("What is the capital of Peru?", vec!["Lima"], "The capital of Peru is Lima."),
        ("Who runs Ulm?", vec!["Ada"], "Ada runs Ulm."),
    ];
    let line = |(question, answers, text)| {
        format!("{}\n", json!({"question": question, "answers": answers, "passages": [text]}))
    };
    project.write("some.jsonl", &rows.map(line).concat());
    let result = project.json("eval --data some.jsonl --app ./app --require declined>=0.6");
    let figure = |key: &str| {
        (
            result["methods"]["rag"][key]["value"].as_f64(),
            result["methods"]["rag"][key]["n"].as_u64(),
        )
    };
    assert_eq!(
        [figure("declined"), figure("declined_answerable")],
        [(Some(2.0 / 3.0), Some(3)), (Some(0.5), Some(2))]
    );
    let said = "It declines 2 of 3 questions that have no answer, and 1 of 2 that have one.";
    assert!(
        result["verdict"]["counts"].to_string().contains(said) && result["known"] == 0,
        "{result}"
    );
    project.refuses(
        "eval --data some.jsonl --app ./app --endpoint http://127.0.0.1:9",
        &["cannot be used with"],
    );
}

#[test]
fn rows_that_a_run_trained_on_are_left_out_of_eval_and_compare() {
    let project = Project::new();
    let rows = project.read("rows.jsonl");
    let new = (20..25).map(|at| {
        format!("{}\n", json!({"question": format!("{at}?"), "answers": [format!("z{at}")]}))
    });
    project.write("test.jsonl", &(rows.clone() + &new.collect::<String>()));
    project.train("--out run --steps 0");
    let result = project.json("eval --model run --data test.jsonl");
    assert_eq!([&result["rows"], &result["trained_on"]["left_out"]], [5, 12]);
    assert!(
        project
            .read("run/report.html")
            .contains("12 more left out, since training saw their facts")
    );
    project
        .run_with("eval --model run --data rows.jsonl --require em>=0", &[])
        .assert(3, &["trained on every row"]);

    // A run that goes on from this one has seen its rows too.
    project.write("other.jsonl", &format!("{}\n", project.lines("test.jsonl")[12]));
    project.ok("train --config tiny.toml --model run --data other.jsonl --steps 0 --out next");
    assert_eq!(project.json("eval --model next --data test.jsonl")["rows"], 4);

    let compare = "compare --config tiny.toml --steps 0 --methods kr1 --train rows.jsonl --test test.jsonl --out all";
    assert_eq!(project.json(compare)["sets"][0]["rows"], 5);
    assert!(project.read("all/report.html").contains("12 more left out"));
}
