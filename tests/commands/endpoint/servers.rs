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
