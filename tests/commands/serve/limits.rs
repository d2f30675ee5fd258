//! What the server refuses, and what it does about clients that go away or stall.

use std::io::Read;

use serde_json::{Value, json};

use super::harness::{CHAT, Server, asking, body, send};
use crate::support::Project;

/// A project whose model holds a reply that takes far longer than any test.
fn with_room_for_endless_replies() -> Project {
    let project = Project::new();
    let mut config: Value = serde_json::from_str(&project.read("model/config.json")).unwrap();
    config["max_position_embeddings"] = 200_000.into();
    project.write("model/config.json", &config.to_string());
    project
}

fn endless(streams: bool) -> Value {
    asking("q?", json!({"max_tokens": 100_000, "stream": streams}))
}

#[test]
fn bad_requests_are_refused_in_openais_shape() {
    let project = Project::new();
    let server = Server::start(&project, "--model model");
    let refuses = |text: &str, status, cause: &str| {
        let response = server.post(text);
        assert_eq!(response.status(), status, "{cause}");
        let error = body(response)["error"].take();
        assert_eq!(error["type"], "invalid_request_error");
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
        error
    };
    for (key, value) in [
        ("temperature", json!(-1)),
        ("top_p", json!("high")),
        ("n", json!(9)),
        ("max_tokens", json!(0)),
        ("max_tokens", json!(1024)),
        ("stop", json!([1])),
        ("passages", json!([{"title": "no text"}])),
        ("passage", json!("a slip")),
        ("tool_choice", json!("required")),
        ("note", json!("no")),
        ("response_format", json!({"type": "json_object"})),
        ("frequency_penalty", json!(0.5)),
    ] {
        assert_eq!(refuses(&asking("q?", json!({key: value})).to_string(), 400, key)["param"], key);
    }
    let said = |role, content| json!({"role": role, "content": content});
    let long = json!("x".repeat(2000));
    for (messages, cause) in [
        (json!([]), "question"),
        (json!([said("user", json!(" "))]), "empty"),
        (json!([said("user", json!("q")), said("assistant", json!("a"))]), "question"),
        (json!([said("tool", json!("t"))]), "role"),
        (json!([said("user", json!([{"type": "image_url"}]))]), "text parts"),
        (json!([said("user", long.clone())]), "prompt.max_tokens"),
        (json!([said("system", long), said("user", json!("q"))]), "earlier messages"),
    ] {
        refuses(&json!({"messages": messages}).to_string(), 400, cause);
    }
    refuses("{", 400, "JSON");
    refuses(&format!("{{\"user\": {}", "[".repeat(100_000)), 400, "recursion limit");
    refuses(&" ".repeat(16 << 20), 413, "1 MiB");
    assert_eq!(send(server.request("POST", "/v1/embeddings"), "{}").status(), 404);
    assert!(body(send(server.request("GET", CHAT), ""))["error"].is_object());

    let defaults =
        json!({"tools": [], "frequency_penalty": 0, "seed": -1, "audio": null, "user": "u"});
    server.chat(&asking("q?", defaults));
    let long = "x".repeat(500_000);
    let passages = json!([long, "no room", {"text": "y", "trusted": true}]);
    let cut = server.chat(&asking("q?", json!({"passages": passages})));
    assert_eq!(cut["kr1"]["passages_cut"], true);
    assert!(cut["kr1"]["passages"] == json!([{"text": long}, passages[2]]));
    server.wait_for_load(0, 0);
}

#[test]
fn the_queue_is_bounded_and_a_client_that_leaves_frees_its_work() {
    let project = with_room_for_endless_replies();
    let server = Server::start(&project, "--model model --style direct --batch 1 --queue 1");
    for streams in [false, true] {
        let running = server.leave_open(&endless(streams));
        server.wait_for_load(1, 0);
        let waiting = server.leave_open(&endless(streams));
        server.wait_for_load(1, 1);
        let refused = server.post(&asking("q?", json!({})).to_string());
        assert_eq!((refused.status(), refused.header("retry-after")), (429, Some("1")));
        drop(waiting);
        server.wait_for_load(1, 0);
        drop(running);
        server.wait_for_load(0, 0);
    }
}

#[test]
fn a_stalled_client_is_dropped_and_one_that_waits_for_its_reply_is_not() {
    let project = with_room_for_endless_replies();
    let server = Server::start(&project, "--model model --style direct --client-timeout 1");
    let _patient = server.leave_open(&endless(false));
    server.wait_for_load(1, 0);
    let half_a_body = format!("POST {CHAT} HTTP/1.1\r\nContent-Length: 9\r\n\r\n{{");
    let stalled = ["", "POST /v1", &half_a_body, "GET /health HTTP/1.1\r\n\r\n"];
    for mut connection in stalled.map(|first_bytes| server.connect(first_bytes)) {
        connection.read_to_end(&mut Vec::new()).unwrap();
    }
    // A short request is answered while the long one goes on.
    server.chat(&asking("q?", json!({})));
    assert_eq!(server.get("/health")["running"], 1);
}

#[test]
fn a_key_guards_the_api_and_is_never_printed() {
    let project = Project::new();
    let server = Server::start_with(&project, "--model model", &[("KR1_API_KEY", "sesame")]);
    let question = asking("q?", json!({})).to_string();
    for (method, route, text) in [("POST", CHAT, &*question), ("GET", "/v1/models", "")] {
        assert_eq!(send(server.request(method, route), text).status(), 401);
        for (offered, status) in [("Bearer sesam", 401), ("sesame", 401), ("bearer sesame", 200)] {
            let request = server.request(method, route).set("Authorization", offered);
            assert_eq!(send(request, text).status(), status, "{offered}");
        }
    }
    assert_eq!(server.get("/health")["status"], "ok");
    let page = server.request("GET", "/").call().unwrap().into_string().unwrap();
    assert!(page.contains("textContent") && !page.contains("sesame"));
    #[cfg(unix)]
    {
        let (code, notes) = server.interrupt();
        assert!(code == Some(0) && !notes.contains("sesam"), "{notes}");
    }
    project.refuses("serve --model model --port 0 --api-key=", &["API key"]);
    project.refuses("serve --model model --port 0 --host 0.0.0.0", &["KR1_API_KEY", "--no-auth"]);
}

#[test]
fn without_a_key_only_local_names_are_answered_and_a_busy_port_is_named() {
    let project = Project::new();
    let server = Server::start(&project, "--model model");
    for (host, status) in [("localhost:80", 200), ("[::1]:80", 200), ("site.example", 403)] {
        let request = server.request("GET", "/v1/models").set("Host", host);
        assert_eq!(send(request, "").status(), status, "{host}");
    }
    let (_, port) = server.address().split_once(':').unwrap();
    project.refuses(&format!("serve --model model --port {port}"), &[server.address(), "--port"]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_a_server_that_is_still_working() {
    let project = with_room_for_endless_replies();
    let server = Server::start(&project, "--model model --style direct");
    let _client = server.leave_open(&endless(false));
    server.wait_for_load(1, 0);
    let (code, notes) = server.interrupt();
    assert!(code == Some(0) && notes.contains("unfinished"), "{notes}");
}
