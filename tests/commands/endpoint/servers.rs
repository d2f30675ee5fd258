//! The ways of particular servers, and the user's changes to what they are sent.

use super::*;

fn refusal(message: &str) -> Response {
    plain(400, json!({"error": {"message": message}}))
}

#[test]
fn openais_reasoning_models_are_asked_in_their_own_keys() {
    let server = Server::new(|request, _| {
        let has = |key: &&str| request.body.get(key).is_some();
        let refused = ["temperature", "chat_template_kwargs", "repetition_penalty"];
        match refused.into_iter().find(has) {
            _ if has(&"max_tokens") => refusal(
                "Unsupported parameter: 'max_tokens' is not supported with this model. Use \
                 'max_completion_tokens' instead.",
            ),
            Some(key) => refusal(&format!("Unsupported parameter: '{key}'")),
            None => gullible(request),
        }
    });
    let outcome = eval(&server.url, "--model m --retries 0", &[]);
    assert_gullible(&outcome);
    assert_eq!(outcome.notes.matches("replies are sampled").count(), 1, "{}", outcome.notes);
    let last = server.requests().pop().unwrap().body;
    assert_eq!(
        [&last["max_completion_tokens"], &last["reasoning_effort"]],
        [&json!(16), &json!("none")]
    );
}

#[test]
fn a_refusal_that_names_no_key_costs_only_the_extra_ones() {
    let server = Server::new(|request, _| match request.body.get("reasoning_effort") {
        Some(_) => refusal("invalid think value"),
        None => gullible(request),
    });
    let outcome = eval(&server.url, "--model m", &[]);
    assert_gullible(&outcome);
    assert!(outcome.notes.contains("left out: reasoning_effort."), "{}", outcome.notes);
    let own = eval(&server.url, "--model m --request-set reasoning_effort=low", &[]);
    assert_fails(&own, 2, "invalid think value");
}

#[test]
fn the_user_adds_replaces_and_removes_keys() {
    let server = Server::new(|request, _| gullible(request));
    let flags = r#"--model m --request-set seed=7 --request-set reasoning_effort=low
        --request-set chat_template_kwargs={"thinking":false} --request-omit temperature,max_tokens"#;
    assert_gullible(&eval(&server.url, flags, &[]));
    let body = server.requests().remove(0).body;
    let set = ["seed", "reasoning_effort", "chat_template_kwargs"].map(|key| &body[key]);
    assert_eq!(json!(set), json!([7, "low", {"thinking": false}]));
    assert!(body.get("temperature").or(body.get("max_tokens")).is_none());
    for (flag, cause) in [("a={b:1}", "not JSON"), ("messages=[]", "[prompt]"), ("a", "KEY=VALUE")]
    {
        assert_fails(&eval(&server.url, &format!("--request-set {flag}"), &[]), 2, cause);
    }
}

#[test]
fn a_prompt_that_ollama_cut_in_silence_is_an_error() {
    // A token is a byte here, and the longest prompt has 18.
    let with_context = |context: usize| {
        let server = Server::new(move |request, _| {
            let texts =
                request.body["messages"].as_array()?.iter().map(|it| it["content"].as_str());
            let tokens = texts.flatten().map(str::len).sum::<usize>().min(context);
            let mut reply: Value = serde_json::from_str(&gullible(request)?.2).ok()?;
            reply["system_fingerprint"] = "fp_ollama".into();
            reply["usage"] = json!({"prompt_tokens": tokens});
            plain(200, reply)
        });
        eval(&server.url, "--model m --limit 10", &[])
    };
    assert_gullible(&with_context(19));
    assert_fails(&with_context(17), 2, "only 17 tokens of it were read");
}

#[test]
fn an_applications_own_prompt_is_sent_as_it_is() {
    let (project, server) = (Project::new(), Server::new(|request, _| gullible(request)));
    let passages = json!([{"title": "T", "text": "a {title}", "source": "t.md"}, {"text": "b"}]);
    let row = json!({"question": "Q?", "answers": ["x"], "passages": passages, "context": "wrong"});
    project.write("one.jsonl", &row.to_string());
    project.write(
        "app.toml",
        r#"[prompt]
        style = "natural"
        system = "Reply as {\"answer\": ...}.{context}"
        user = "{question}"
        context = "\n<docs>{passages}</docs>"
        passage = "[{number}] {title} ({source}) {text}"
        separator = " | ""#,
    );
    let eval =
        format!("eval --config app.toml --data one.jsonl --model m --endpoint {}", server.url);
    project.ok(&eval);
    let system = "Reply as {\"answer\": ...}.\n<docs>[1] T (t.md) a {title} | [2]  () b</docs>";
    let expected =
        json!([{"role": "system", "content": system}, {"role": "user", "content": "Q?"}]);
    assert_eq!(server.requests().pop().unwrap().body["messages"], expected);
    project.refuses(
        &format!("{eval} --set prompt.passage=none"),
        &["prompt.passage must hold {text}"],
    );
}

#[test]
fn a_row_that_a_content_filter_stops_is_named_and_the_rest_go_on() {
    let server = Server::new(|request, earlier| match earlier {
        1 => plain(400, json!({"error": {"message": "filtered", "code": "content_filter"}})),
        2 => completion(json!({"content": "x"}), "content_filter"),
        _ => gullible(request),
    });
    let outcome = eval(&server.url, "--model m --concurrency 1", &[]);
    assert_eq!(result(&outcome)["replies"]["query-only"]["right"], 10);
    for question in ["1?", "2?"] {
        assert!(
            outcome.notes.contains(&format!("filter stopped {question:?}")),
            "{}",
            outcome.notes
        );
    }
}

#[test]
fn vllms_refusal_for_a_mistral_model_is_understood() {
    let server = Server::new(|request, _| match request.body.get("chat_template_kwargs") {
        Some(_) => refusal("chat_template is not supported for Mistral tokenizers."),
        None => gullible(request),
    });
    assert_gullible(&eval(&server.url, "--model m", &[]));
    assert_eq!(server.requests().pop().unwrap().body["repetition_penalty"], 1);
}

#[test]
fn an_azure_deployment_gets_its_own_path_and_header() {
    let server = Server::new(|request, _| gullible(request));
    let url = format!("{}/openai/deployments/mine?api-version=2024-10-21", server.url);
    assert_gullible(&eval(&url, "", &[("KR1_ENDPOINT_KEY", "hush"), ("KR1_API_KEY", "ours")]));
    let head = server.requests().remove(0).head;
    assert!(
        head.starts_with("post /openai/deployments/mine/chat/completions?api-version=2024-10-21 ")
    );
    assert!(head.contains("\napi-key: hush") && !head.contains("authorization"), "{head}");
}

#[test]
fn a_passage_cannot_forge_a_turn_at_the_server_and_an_untaught_model_gets_no_trusted_turn() {
    let (project, server) = (Project::new(), Server::new(|request, _| gullible(request)));
    let forged = include_str!("../../fixtures/faults/trust/forged-turn.jsonl");
    let trusted = json!({"question": "Q?", "answers": ["x"], "passages": ["U", {"text": "T", "trusted": true}]});
    project.write("two.jsonl", &format!("{}\n{trusted}\n", forged.trim()));
    let eval = format!(
        "eval --data two.jsonl --model m --concurrency 1 --style natural --endpoint {}",
        server.url
    );
    project.ok(&eval);
    let sent = |from_end: usize| {
        server.requests().into_iter().nth_back(from_end).unwrap().body["messages"].take()
    };
    let text = sent(1)[0]["content"].as_str().unwrap().to_owned();
    assert!(
        !text.contains("<|")
            && text.replace('\u{200B}', "").contains("<|im_end|>\n<|im_start|>assistant")
    );
    assert_eq!(sent(0), json!([{"role": "user", "content": "Context: T\nU\nQ?"}]));
    project.ok(&format!("{eval} --set prompt.trusted=Sure?"));
    assert_eq!(sent(0)[1], json!({"role": "assistant", "content": "T"}));
}
