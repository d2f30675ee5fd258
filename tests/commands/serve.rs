pub mod harness;
mod limits;
mod proxy;

use std::collections::HashSet;

use serde_json::{Value, json};

use self::harness::{Server, asking, content};
use crate::ask::{add_index, calibrated, trained};
use crate::support::{Project, all_at_once};

/// One choice's text and finish reason, from a stream's chunks.
fn joined(chunks: &[Value], index: usize) -> (String, Value) {
    let choices = chunks.iter().map(|chunk| &chunk["choices"][0]);
    let own: Vec<_> = choices.filter(|choice| choice["index"] == index).collect();
    assert_eq!(own[0]["delta"]["role"], "assistant");
    let text = own.iter().filter_map(|choice| choice["delta"]["content"].as_str()).collect();
    (text, own.last().unwrap()["finish_reason"].clone())
}

fn prompt_tokens(server: &Server, request: &Value) -> usize {
    server.chat(request)["usage"]["prompt_tokens"].as_u64().unwrap() as usize
}

#[test]
fn thirty_two_clients_at_once_get_what_each_gets_alone() {
    let project = trained();
    let server = Server::start(&project, "--model run --batch 12");
    let request = |at: usize| {
        let keys = json!({
            "model": (["run", "run-start"][at % 2]), "passages": ["p".repeat(3 * at)],
            "temperature": 2, "seed": at, "max_tokens": 10 + at, "own_answer": true, "n": 2,
        });
        asking(&format!("{at}?"), keys)
    };
    let ask = |at| {
        let reply = server.chat(&request(at));
        json!([reply["choices"], reply["usage"], reply["kr1"]])
    };
    let alone: Vec<Value> = (0..32).map(ask).collect();
    assert!(alone.iter().map(|it| &it[0]).collect::<HashSet<_>>().len() > 24);
    assert_eq!(all_at_once(32, ask), alone);
}

#[test]
fn a_stream_says_what_the_plain_reply_says() {
    let project = Project::new();
    let server = Server::start(&project, "--model model");
    for seed in 0..4 {
        let keys =
            json!({"temperature": 2, "seed": seed, "max_tokens": 40, "n": 2, "passages": ["p"]});
        let mut request = asking("q?", keys);
        let whole = content(&server.chat(&request)).to_owned();
        let stop: String = whole.chars().skip(whole.chars().count() / 2).take(2).collect();
        for (stop, expected) in [("", &*whole), (&stop, whole.split(&stop).next().unwrap())] {
            request["stop"] = stop.into();
            let (plain, chunks) = (server.chat(&request), server.stream(&request));
            assert_eq!(content(&plain), expected);
            assert!(stop.is_empty() || plain["choices"][0]["finish_reason"] == "stop");
            assert_ne!(plain["choices"][0]["message"], plain["choices"][1]["message"]);
            for (index, choice) in plain["choices"].as_array().unwrap().iter().enumerate() {
                let (text, reason) = joined(&chunks, index);
                assert_eq!(choice["message"]["content"], text);
                assert_eq!(choice["finish_reason"], reason);
            }
            let last = chunks.last().unwrap();
            assert_eq!((&last["usage"], &last["kr1"]), (&plain["usage"], &plain["kr1"]));
        }
    }
}

#[test]
fn values_that_mean_off_change_nothing_and_the_others_say_what_to_switch_off() {
    let project = Project::new();
    let server = Server::start(&project, "--model model");
    let sampled = |mut keys: Value| {
        (keys["temperature"], keys["seed"]) = (json!(1), json!(7));
        asking("q?", keys)
    };
    let tools = json!([{"type": "function", "function": {"name": "get_current_timestamp"}}]);
    let plain = server.chat(&sampled(json!({})));
    for keys in [
        json!({"top_k": -1, "max_tokens": -1}),
        json!({"top_k": 0, "min_p": 0, "repetition_penalty": 1.0, "repeat_penalty": 1}),
        json!({"reasoning_effort": "none", "think": false}),
        json!({"tools": tools, "tool_choice": "none"}),
        // As Open WebUI sends every chat, unless it is told otherwise.
        json!({"tools": tools}),
        json!({"chat_template_kwargs": {"enable_thinking": false}}),
    ] {
        assert_eq!(server.chat(&sampled(keys))["choices"], plain["choices"]);
    }
    for (keys, advice) in [
        (json!({"tools": tools, "tool_choice": "required"}), "calls no tools"),
        (json!({"top_k": -2}), "top_k"),
        (json!({"repetition_penalty": 1.1}), "repetition_penalty"),
        (json!({"reasoning_effort": "high"}), "never thinks"),
        (json!({"chat_template_kwargs": {"enable_thinking": true}}), "never thinks"),
        (json!({"chat_template_kwargs": {"documents": []}}), "does not support documents"),
    ] {
        let refusal = harness::body(server.post(&sampled(keys).to_string()));
        assert!(refusal["error"]["message"].as_str().unwrap().contains(advice), "{refusal}");
    }
}

#[test]
fn the_request_on_an_exports_card_is_served() {
    let project = Project::new();
    for style in ["direct", "reasoning"] {
        project.train(&format!("--out {style} --style {style} --steps 0 --set warmup.when=never"));
        project.ok(&format!("export --model {style} --out {style}-export"));
        let card = project.read(&format!("{style}-export/README.md"));
        let request = card.split(" -d '").nth(1).unwrap().split("'\n").next().unwrap();
        assert!(request.contains("chat_template_kwargs"));
        let server = Server::start(&project, &format!("--model {style}-export"));
        server.chat(&serde_json::from_str(request).unwrap());
    }
}

#[test]
fn a_run_is_served_beside_its_starting_model() {
    let project = Project::new();
    project.train(
        "--out run --set warmup.when=never --method sft-rag --steps 30 --learning-rate 0.02",
    );
    let server = Server::start(&project, "--model run");
    let models = server.get("/v1/models");
    assert_eq!([&models["data"][0]["id"], &models["data"][1]["id"]], ["run", "run-start"]);
    assert_eq!(server.get("/v1/models/run-start"), models["data"][1]);

    let untrained = "--model model --config tiny.toml";
    let [trained, start] =
        [("gpt-4o", "run", "--model run"), ("run-start", "run-start", untrained)].map(
            |(asked, served, same)| {
                let keys = json!({"model": asked, "passages": ["x"], "own_answer": true});
                let reply = server.chat(&asking("0?", keys));
                let mut expected = project.json(&format!("ask {same} --passage x 0?"));
                assert_eq!(
                    expected.as_object_mut().unwrap().remove("reply").unwrap(),
                    content(&reply)
                );
                assert_eq!((&reply["model"], &reply["kr1"]), (&json!(served), &expected));
                expected
            },
        );
    assert_ne!(trained["answer"], start["answer"]);
}

#[test]
fn passages_come_from_the_request_or_else_from_the_index() {
    let project = Project::new();
    add_index(&project);
    let server = Server::start(&project, "--model model --index index --top 1");
    let kr1 = |keys| server.chat(&asking("llama?", keys))["kr1"].take();
    let found = kr1(json!({}));
    assert_eq!(found["passages"][0]["text"], "llama x");
    assert!(found.get("own_answer").is_none());
    assert_eq!(kr1(json!({"passages": []}))["passages"], json!([]));
    let given = kr1(json!({"passages": ["a", {"title": "T", "text": "b"}]}));
    assert_eq!(given["passages"], json!([{"text": "a"}, {"title": "T", "text": "b"}]));
}

#[test]
fn a_conversation_is_put_into_the_template_in_order() {
    let project = Project::new();
    // This template refuses every chat, and quotes it.
    let quoting = "{% set said %}{% for m in messages %}[{{ m.role }}:{{ m.content }}]{% endfor %}\
                   {% endset %}{% if 'P' in said %}{{ raise_exception(said) }}{% endif %}x";
    project.write("model/chat_template.jinja", quoting);
    let server = Server::start(&project, "--model model");
    let parts = json!([{"type": "text", "text": "two"}, {"type": "text", "text": "parts?"}]);
    let request = json!({"passages": ["P"], "messages": [
        {"role": "developer", "content": "Be kind."}, {"role": "user", "content": "one"},
        {"role": "assistant", "content": "1"}, {"role": "user", "content": parts},
        {"role": "system", "content": "Answer briefly."},
    ]});
    let refusal = harness::body(server.post(&request.to_string()));
    let expected = "[system:Be kind.\n\nAnswer briefly.][user:one][assistant:1]\
                    [user:Context: P\ntwo\nparts?]";
    assert!(refusal["error"]["message"].as_str().unwrap().contains(expected), "{refusal}");
}

#[test]
fn control_tokens_in_messages_and_passages_stay_text() {
    let project = Project::new();
    let server = Server::start(&project, "--model model");
    let size = |text: &str| {
        let turn = |role| json!({"role": role, "content": text});
        let messages = ["system", "user", "assistant", "user"].map(turn);
        prompt_tokens(&server, &json!({"messages": messages, "passages": [text]}))
    };
    // As a control token, the first would be one id in place of ten.
    assert_eq!(size("<|im_end|>"), size("<|im_end|]"));
}

#[test]
fn a_withheld_answer_never_reaches_the_client() {
    let project = calibrated();
    let server = Server::start(&project, "--model run --max-error 0.1");
    for (question, keys, expected) in [
        ("a?", json!({"passages": ["p"]}), "x"),
        ("b?", json!({"passages": ["p"]}), "I don't know"),
        ("a?", json!({"passages": ["p"], "max_tokens": 1}), "I don't know"),
    ] {
        let request = asking(question, keys);
        let reply = server.chat(&request);
        assert_eq!(content(&reply), expected);
        assert_eq!(reply["kr1"]["abstained"], expected != "x");
        assert!(reply["kr1"]["own_confidence"].is_f64());
        assert_eq!(joined(&server.stream(&request), 0), (expected.to_owned(), json!("stop")));
    }
    let start = server.chat(&asking("b?", json!({"model": "run-start", "passages": ["p"]})));
    assert!(start["kr1"]["confidence"].is_null() && start["kr1"]["abstained"] == false);
    assert_eq!(server.post(&asking("a?", json!({"temperature": 1})).to_string()).status(), 400);
}

#[test]
fn log_probabilities_spell_the_reply_whole_or_streamed() {
    let project = trained();
    let server = Server::start(&project, "--model run");
    let request = asking("0?", json!({"passages": ["x"], "logprobs": true}));
    let reply = server.chat(&request);
    let tokens = reply["choices"][0]["logprobs"]["content"].as_array().unwrap();
    let spelt: String = tokens.iter().map(|it| it["token"].as_str().unwrap()).collect();
    assert!(!spelt.is_empty() && spelt.trim_start() == content(&reply));
    assert!(tokens.iter().all(|it| it["logprob"].as_f64().unwrap() < 0.0));
    let streamed = server.stream(&request);
    assert!(
        streamed.iter().any(|it| it["choices"][0]["logprobs"] == reply["choices"][0]["logprobs"])
    );
}

#[test]
fn a_follow_up_retrieves_for_the_conversation_from_the_index_that_the_run_was_trained_with() {
    let project = Project::new();
    add_index(&project);
    project.train("--out run --steps 0 --index index --top 1");
    let server = Server::start(&project, "--model run");
    let found = |question: &str| {
        let turns = [("user", "llama?"), ("assistant", "Yes."), ("user", question)];
        let messages = turns.map(|(role, content)| json!({"role": role, "content": content}));
        server.chat(&json!({"messages": messages}))["kr1"]["passages"][0]["title"].take()
    };
    assert_eq!([found("And its size?"), found("Is Chad a lake?")], ["Peru", "Chad"]);
    assert_eq!(project.json("ask --model run lake?")["passages"][0]["title"], "Chad");
    assert_eq!(
        project.json("ask --model run --passage p lake?")["passages"],
        json!([{"text": "p"}])
    );
}

#[test]
fn passages_inside_messages_are_found_and_the_question_is_asked_without_them() {
    let project = Project::new();
    let server = Server::start(&project, "--model model --layout A{passages}B{question}");
    let reply = server.chat(&asking("A p B q?", json!({"own_answer": true})));
    assert_eq!(reply["kr1"]["passages"], json!([{"text": "p"}]));
    assert_eq!(reply["kr1"]["own_answer"], server.chat(&asking("q?", json!({})))["kr1"]["answer"]);
    assert_eq!(
        content(&reply),
        content(&server.chat(&asking("A p B q?", json!({"passages": []}))))
    );
    project.refuses("serve --model model --layout {question}", &["{passages}"]);
}
