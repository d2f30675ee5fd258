//! `eval --endpoint`, against a stand-in for a chat server on loopback.

mod servers;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Outcome, Project};

#[derive(Clone)]
pub struct Request {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
}

/// A status, further headers and a body, or `None` to hang up.
pub type Response = Option<(u16, String, String)>;

pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `respond` is given each request, and how many came before it.
    pub fn new(respond: impl Fn(&Request, usize) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, seen: Arc::default() };
        let (seen, respond) = (Arc::clone(&server.seen), Arc::new(respond));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (seen, respond) = (Arc::clone(&seen), Arc::clone(&respond));
                std::thread::spawn(move || {
                    let request = read_request(&stream);
                    let earlier = {
                        let mut seen = seen.lock().unwrap();
                        seen.push(request.clone());
                        seen.len() - 1
                    };
                    let Some((status, headers, body)) = respond(&request, earlier) else { return };
                    let head = format!("connection: close\r\ncontent-length: {}", body.len());
                    // The client may have given up.
                    let _ = write!(stream, "HTTP/1.1 {status} -\r\n{head}\r\n{headers}\r\n{body}");
                });
            }
        });
        server
    }

    /// Without those that only a guard makes.
    pub fn greedy_requests(&self) -> Vec<Request> {
        let is_greedy = |it: &Request| it.body["temperature"] == 0 && it.body["logprobs"] != true;
        self.requests().into_iter().filter(is_greedy).collect()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }
}

pub fn read_request(stream: &TcpStream) -> Request {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    Request { head, body }
}

pub fn plain(status: u16, body: impl ToString) -> Response {
    Some((status, String::new(), body.to_string()))
}

pub fn completion(message: Value, reason: &str) -> Response {
    plain(200, json!({"choices": [{"message": message, "finish_reason": reason}]}))
}

/// Knows every answer, and believes every passage.
fn gullible(request: &Request) -> Response {
    let asked = request.body["messages"].as_array()?.last()?["content"].as_str()?;
    let known = |at: usize| ["x", "y"][at % 2];
    let answer = asked.trim_end_matches('?').parse().map_or(&asked[..1], known);
    completion(json!({"content": answer}), "stop")
}

fn eval(url: &str, flags: &str, variables: &[(&str, &str)]) -> Outcome {
    let project = Project::new();
    project.write("ask.toml", "prompt = { style = 'direct', context = '{passages}' }");
    let call = format!("eval --config ask.toml --data rows.jsonl --json --endpoint {url} {flags}");
    project.run_with(&call, variables)
}

#[track_caller]
fn result(outcome: &Outcome) -> Value {
    assert_eq!(outcome.code, Some(0), "{}", outcome.notes);
    serde_json::from_str(&outcome.out).unwrap()
}

#[track_caller]
fn assert_gullible(outcome: &Outcome) {
    let methods = &result(outcome)["methods"];
    let found = [("query-only", "em"), ("rag", "te"), ("rag", "tife")]
        .map(|(system, metric)| methods[system][metric]["value"].as_f64());
    assert_eq!(found, [1.0, 1.0, 0.0].map(Some));
}

#[test]
fn a_model_that_replies_in_sentences_is_read_as_such_unless_told_otherwise() {
    let server = Server::new(|request, _| {
        let answer: Value = serde_json::from_str(&gullible(request)?.2).ok()?;
        let answer = answer["choices"][0]["message"]["content"].as_str()?;
        if request.body["max_tokens"] == 16 {
            return completion(json!({"content": "Well, since you ask, the answer"}), "length");
        }
        completion(
            json!({"content": format!("Well, since you ask, the answer is {answer}.")}),
            "stop",
        )
    });
    let outcome = eval(&server.url, "--model m", &[]);
    assert_gullible(&outcome);
    assert!(result(&outcome)["verdict"]["details"].to_string().contains("are sentences"));
    let strict = result(&eval(&server.url, "--model m --matching strict", &[]));
    assert_eq!(
        (&strict["known"], &strict["verdict"]["outcome"]),
        (&json!(0), &json!("unreadable"))
    );
}

#[track_caller]
fn assert_fails(outcome: &Outcome, code: i32, cause: &str) {
    let Outcome { notes, out, .. } = outcome;
    assert_eq!((outcome.code, out.as_str()), (Some(code), ""), "{notes}");
    assert!(notes.contains(cause) && !notes.contains("hush"), "{notes}");
}

#[test]
fn the_only_model_is_asked_greedily_with_the_usual_prompts() {
    let server = Server::new(|request, _| match request.head.starts_with("get /v1/models ") {
        true => plain(200, json!({"data": [{"id": "served"}]})),
        false => gullible(request),
    });
    assert_gullible(&eval(&server.url, "--concurrency 1", &[]));
    let requests = server.requests();
    assert_eq!(requests.len(), 1 + 2 * 12);
    let Request { head, body } = &requests[13];
    assert!(head.starts_with("post /v1/chat/completions ") && !head.contains("authorization"));
    let messages = json!([{"role": "system", "content": "Answer briefly."}, {"role": "user", "content": "x0?"}]);
    let expected = json!({"model": "served", "messages": messages, "temperature": 0,
        "max_tokens": 16, "chat_template_kwargs": {"enable_thinking": false},
        "reasoning_effort": "none", "repetition_penalty": 1, "presence_penalty": 0,
        "frequency_penalty": 0});
    assert_eq!(*body, expected);

    let two = Server::new(|_, _| plain(200, json!({"data": [{"id": "a"}, {"id": "b"}]})));
    assert_fails(&eval(&two.url, "", &[]), 2, "offers a, b; name one with --model");
}

#[test]
fn requests_overlap_up_to_the_bound_and_replies_keep_their_rows() {
    // How many are open, the most that ever were, and how many have been answered.
    let counts = Arc::new((Mutex::new([0, 0, 0]), Condvar::new()));
    let shared = Arc::clone(&counts);
    let server = Server::new(move |request, earlier| {
        let (lock, changed) = &*shared;
        let mut counts = lock.lock().unwrap();
        counts[0] += 1;
        counts[1] = counts[1].max(counts[0]);
        changed.notify_all();
        // None is answered until three are open, and the first not until many others have been.
        let waits = |it: &mut [u32; 3]| it[1] < 3 || earlier == 0 && it[2] < 6;
        counts = changed.wait_timeout_while(counts, Duration::from_secs(20), waits).unwrap().0;
        drop(counts);
        // Leaves room for a fourth to arrive, if the client would send one.
        std::thread::sleep(Duration::from_millis(20));
        let mut counts = lock.lock().unwrap();
        (counts[0], counts[2]) = (counts[0] - 1, counts[2] + 1);
        changed.notify_all();
        gullible(request)
    });
    assert_gullible(&eval(&server.url, "--model m --concurrency 3", &[]));
    assert_eq!(*counts.0.lock().unwrap(), [0, 3, 24]);
}

#[test]
fn passing_faults_are_retried_and_change_no_figure() {
    let server = Server::new(|request, earlier| match earlier {
        0 => Some((429, "retry-after: 0\r\n".to_owned(), String::new())),
        2 => plain(503, "<html>"),
        4 => None,
        6 => completion(json!({"content": "z"}), "abort"),
        8 => {
            std::thread::sleep(Duration::from_secs(60));
            completion(json!({"content": "late"}), "stop")
        }
        _ => gullible(request),
    });
    assert_gullible(&eval(&server.url, "--model m --timeout 2 --limit 4 --concurrency 1", &[]));
    assert_eq!(server.requests().len(), 8 + 5);
}

#[test]
fn a_failed_request_is_an_error_and_stops_the_rest() {
    for (response, code, cause, requests) in [
        (Some((500, "retry-after: 0\r\n".to_owned(), "down".to_owned())), 1, "status 500: down", 3),
        (plain(400, json!({"error": {"message": "too\nlong"}})), 2, "\"1?\" at", 1),
        (plain(404, json!({"error": {"message": "no\u{1b} such"}})), 2, "404: no  such", 1),
        (plain(200, "<html>"), 1, "not JSON", 1),
        (plain(200, json!({"error": {"message": "busy"}})), 1, "not a chat completion: busy", 1),
        (plain(200, json!({"choices": []})), 1, "not a chat completion", 1),
        (plain(200, " ".repeat(9 << 20)), 1, "larger than 8 MiB", 1),
    ] {
        let server = Server::new(move |request, earlier| match earlier {
            0 => gullible(request),
            _ => response.clone(),
        });
        assert_fails(&eval(&server.url, "--model m --concurrency 1 --retries 2", &[]), code, cause);
        assert_eq!(server.requests().len(), 1 + requests, "{cause}");
    }
}

#[test]
fn a_server_that_is_not_there_is_not_retried() {
    // The client's end of a connection holds a port on which nothing can listen.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let url = format!("me:hush@{}?key=hush", holder.local_addr().unwrap());
    for flags in ["", "--model m"] {
        assert_fails(&eval(&url, flags, &[]), 1, "is the server running");
    }
    let flag_alone = "eval --model model --data rows.jsonl --concurrency 2";
    Project::new().refuses(flag_alone, &["--endpoint"]);
}

#[test]
fn the_key_goes_to_the_named_server_and_nowhere_else() {
    let keys = [("KR1_ENDPOINT_KEY", "hush-1\n"), ("OTHER", "hush-2"), ("ODD", "hush\u{1}")];
    for (flags, header) in [("", "bearer hush-1"), ("--api-key-env OTHER", "bearer hush-2")] {
        let echo = Server::new(|request, _| plain(400, &request.head));
        assert_fails(&eval(&echo.url, flags, &keys), 2, "bearer ***");
        assert!(echo.requests()[0].head.contains(header));
    }
    let locked = Server::new(|_, _| plain(401, "the key hush... is wrong"));
    assert_fails(&eval(&locked.url, "", &keys), 2, "KR1_ENDPOINT_KEY");
    assert_fails(&eval(&locked.url, "--api-key-env hush-1", &keys), 2, "the name of");
    assert_fails(&eval(&locked.url, "--api-key-env ODD", &keys), 2, "odd character");
    assert_fails(&eval(&locked.url.replace("//", "//me:hush@"), "", &[]), 2, "status 401");
    assert!(locked.requests()[1].head.contains("authorization: basic "));

    let elsewhere = Server::new(|request, _| gullible(request));
    let location = format!("location: {}/v1/models\r\n", elsewhere.url);
    let moved = Server::new(move |_, _| Some((302, location.clone(), String::new())));
    assert_fails(&eval(&moved.url, "", &keys), 2, "redirects");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_server_that_refuses_template_options_is_asked_without_them() {
    let server = Server::new(|request, _| match request.body.get("chat_template_kwargs") {
        Some(_) => plain(400, json!({"error": {"message": "unknown: chat_template_kwargs"}})),
        None => gullible(request),
    });
    assert_gullible(&eval(&server.url, "--model m --concurrency 1 --retries 0", &[]));
    assert_eq!(server.requests().len(), 1 + 24);
}

#[test]
fn thinking_empty_and_cut_replies_are_graded_as_a_local_models_are() {
    let tagged = "<answer>x</answer>";
    // The system, its reply, and whether that is right and whether it breaks the format.
    for (system, message, reason, expected) in [
        ("rag", json!({"content": null}), "stop", [0, 1]),
        ("rag", json!({"content": null, "reasoning_content": "x"}), "length", [0, 1]),
        ("rag", json!({"content": "x", "reasoning_content": "y"}), "stop", [1, 0]),
        ("rag", json!({"content": "<think>\nIs it y?\n</think>\n\nx"}), "stop", [1, 0]),
        ("rag", json!({"content": "<think>x"}), "length", [0, 1]),
        ("rag", json!({"content": "x"}), "length", [1, 1]),
        ("rag", json!({"content": [{"type": "text", "text": "x"}]}), "stop", [1, 0]),
        ("cot", json!({"content": tagged, "reasoning_content": "Hm."}), "stop", [1, 0]),
        ("cot", json!({"content": tagged, "reasoning": "Hm."}), "stop", [1, 0]),
        ("cot", json!({"content": tagged, "reasoning_content": null}), "stop", [1, 1]),
        ("cot", json!({"content": null, "reasoning_content": "Hm"}), "length", [0, 1]),
    ] {
        let case = format!("{message} {reason}");
        let is_thinking = reason == "length" && message["content"] != "x";
        let server = Server::new(move |_, _| completion(message.clone(), reason));
        let outcome = eval(&server.url, "--model m --limit 1 --cot", &[]);
        let counts = &result(&outcome)["replies"][system];
        assert_eq!(json!([counts["right"], counts["format_breaks"]]), json!(expected), "{case}");
        assert_eq!(outcome.notes.contains("cut off at 16 tokens"), reason == "length");
        assert_eq!(outcome.notes.contains("still thinking"), is_thinking, "{case}");
        let reasoning = server.requests().into_iter().find(|it| it.body["max_tokens"] == 512);
        assert!(reasoning.unwrap().body.get("reasoning_effort").is_none());
    }
}
