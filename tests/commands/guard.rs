//! `kr1 guard` and `--guard`, on a stand-in for a served model and on the tiny local one.

use serde_json::{Value, json};

use crate::endpoint::{Request, Response, Server, plain};
use crate::support::Project;

/// The stand-in knows these. It guesses at any other country's capital.
const CAPITALS: [[&str; 2]; 8] = [
    ["Peru", "Lima"],
    ["Kenya", "Nairobi"],
    ["Japan", "Tokyo"],
    ["Egypt", "Cairo"],
    ["Spain", "Madrid"],
    ["Italy", "Rome"],
    ["Cuba", "Havana"],
    ["Ghana", "Accra"],
];
const GUESSES: [&str; 5] = ["Berlin", "Dublin", "Quito", "Hanoi", "Sofia"];

pub fn question(country: &str) -> String {
    format!("What is the capital of {country}?")
}

pub fn claim(country: &str, city: &str) -> String {
    format!("The capital of {country} is {city}.")
}

/// A model that believes the first passage on the question's country, streamed or whole.
pub fn believer(request: &Request, has_log_probs: bool) -> Response {
    let body = &request.body;
    let Some(messages) = body["messages"].as_array() else {
        return plain(200, json!({"data": [{"id": "served"}]}));
    };
    let all: String = messages.iter().filter_map(|it| it["content"].as_str()).collect();
    let after = |start: &str| Some(all.split_once(start)?.1.split(['?', '.']).next()?.to_owned());
    let country = after("What is the capital of ").unwrap_or_default();
    let known = CAPITALS.iter().find(|it| it[0] == country).map(|it| (it[1].to_owned(), -0.01));
    let guess = (GUESSES[body["seed"].as_u64().unwrap_or(0) as usize % 5].to_owned(), -2.0);
    let told = after(&format!("The capital of {country} is ")).map(|city| (city, -0.01));
    let (city, log_prob) = told.or(known).unwrap_or(guess);
    let pieces = [
        (format!("The capital of {country} is"), -0.7),
        (format!(" {city}"), log_prob),
        (".".into(), -0.7),
    ];
    let usage = json!({"total_tokens": 7});
    if body["stream"] == true {
        let chunk = |delta, reason: Option<&str>| json!({"model": "served", "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
        let mut chunks = vec![chunk(json!({"role": "assistant"}), None)];
        chunks.extend(pieces.map(|(piece, _)| chunk(json!({"content": piece}), None)));
        chunks.extend([chunk(json!({}), Some("stop")), json!({"choices": [], "usage": usage})]);
        let events: String = chunks.iter().map(|it| format!("data: {it}\n\n")).collect();
        return Some((
            200,
            "content-type: text/event-stream\r\n".into(),
            events + "data: [DONE]\n\n",
        ));
    }
    let tokens = pieces.map(|(token, logprob)| json!({"token": token, "logprob": logprob}));
    let log_probs = (has_log_probs && body["logprobs"] == true).then(|| json!({"content": tokens}));
    let message = json!({"role": "assistant", "content": claim(&country, &city)});
    let choice =
        json!({"index": 0, "message": message, "logprobs": log_probs, "finish_reason": "stop"});
    plain(
        200,
        json!({"object": "chat.completion", "choices": [choice], "usage": usage, "extra": 1}),
    )
}

/// Writes `capitals.jsonl`: 8 known and 4 invented capitals, each with a correct and a wrong passage.
/// Then fits `guard.json` to it.
pub fn fit(project: &Project, server: &Server, flags: &str) -> Value {
    let invented =
        [["Varnia", "Tolm"], ["Brelland", "Oskar"], ["Quorra", "Desh"], ["Meldova", "Pirn"]];
    let rows = CAPITALS.iter().chain(&invented).flat_map(|&[country, city]| {
        [("correct", city), ("wrong", "Oslo")].map(|(context, said)| {
            let passages = [claim(country, said)];
            let row = json!({"question": question(country), "answers": [city], "passages": passages, "context": context});
            format!("{row}\n")
        })
    });
    project.write("capitals.jsonl", &rows.collect::<String>());
    let url = &server.url;
    project.json(&format!(
        "guard --endpoint {url} --style natural --data capitals.jsonl --out guard.json {flags}"
    ))
}

#[test]
fn a_guard_keeps_what_the_model_knows_by_log_probabilities_or_else_by_samples() {
    for (has_log_probs, evidence) in [(true, "log-probs"), (false, "samples")] {
        let (project, server) =
            (Project::new(), Server::new(move |it, _| believer(it, has_log_probs)));
        let fitted = fit(&project, &server, "");
        assert_eq!((&fitted["evidence"], &fitted["helps"]), (&json!(evidence), &json!(true)));
        assert_eq!(fitted["wrong_share"], 0.25, "half of the rows are wrong only by design");
        assert_eq!(
            fitted["knew_and_passage_wrong"],
            json!({"rows": 8, "unguarded": 0, "guarded": 8})
        );
        assert_eq!(fitted["passage_correct"], json!({"rows": 12, "unguarded": 12, "guarded": 12}));
        assert!(server.requests().iter().all(|it| it.body.get("top_logprobs").is_none()));

        let eval =
            format!("eval --endpoint {} --data capitals.jsonl --guard guard.json", server.url);
        let methods = &project.json(&format!("{eval} --style natural"))["methods"];
        let figures = [("rag", "tife"), ("guard", "tife"), ("guard", "te")];
        assert_eq!(
            figures.map(|(system, metric)| methods[system][metric]["value"].clone()),
            [0.0, 1.0, 1.0]
        );
        project.refuses(
            &format!("{eval} --style natural --model other"),
            &["fitted for served, not for other"],
        );
        project.refuses(&format!("{eval} --style direct"), &["natural style"]);
    }
}

#[test]
fn a_guard_that_does_not_help_says_so_and_overwrites_no_other_file() {
    let (project, server) = (Project::new(), Server::new(|it, _| believer(it, true)));
    let fitted = fit(&project, &server, "--wrong-share 0.001");
    assert_eq!(
        (&fitted["helps"], &fitted["knew_and_passage_wrong"]["guarded"]),
        (&json!(false), &json!(0))
    );
    let guard = format!("guard --endpoint {} --data capitals.jsonl", server.url);
    assert!(
        project
            .ok(&format!("{guard} --out guard.json --wrong-share 0.001"))
            .out
            .contains("does not help")
    );
    project.refuses(&format!("{guard} --out capitals.jsonl"), &["is not a guard"]);
    project.refuses(&format!("{guard} --out guard.json --limit 1"), &["wrong and correct"]);
}

#[test]
fn a_guard_works_on_a_run_in_ask_serve_and_eval_and_is_refused_for_other_weights() {
    use crate::serve::harness::{Server, asking, content};

    let project = Project::new();
    // It learns to repeat any passage, and to say "x" to the question alone.
    let row = |passages: &[&str], answer: &str, context: Option<&str>| {
        format!(
            "{}\n",
            json!({"question": "q?", "answers": [answer], "passages": passages, "context": context})
        )
    };
    // The passage "q" before the question "?" makes the same prompt as "q?" alone.
    let alone = row(&["q"], "x", None).replace("q?", "?");
    project.write(
        "rows.jsonl",
        &[row(&["x"], "x", None), row(&["y"], "y", None), alone].concat().repeat(4),
    );
    project.train("--out run --method sft-rag --steps 80 --learning-rate 0.02 --full");
    project.write(
        "test.jsonl",
        &[row(&["x"], "x", Some("correct")), row(&["y"], "x", Some("wrong"))].concat(),
    );
    project.ok("guard --model run --data test.jsonl --out guard.json --wrong-share 0.6");

    let ask = |flags: &str| project.json(&format!("ask --model run {flags} q?"));
    let guarded = ask("--guard guard.json --passage y");
    assert_eq!([&ask("--passage y")["answer"], &guarded["answer"]], ["y", "x"]);
    assert!(guarded["guarded"] == true && guarded["stance"] == "overruled");
    assert_eq!(ask("--guard guard.json --trusted-passage y")["answer"], "y");
    let server = Server::start(&project, "--model run --guard guard.json");
    assert_eq!(content(&server.chat(&asking("q?", json!({"passages": ["y"]})))), "x");
    let measured = project.json("eval --model run --data test.jsonl --guard guard.json");
    let on_wrong = |system: &str| measured["methods"][system]["fe"]["value"].clone();
    assert_eq!([on_wrong("sft-rag"), on_wrong("guard")], [0.0, 1.0]);
    project.refuses(
        "ask --config tiny.toml --guard guard.json q?",
        &["fitted for run, not for model"],
    );
}
