//! Downloads, against a stand-in for the hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use crate::support::{Outcome, Project};

/// Serves, over a poor line, a folder as the model `owner/tiny`, until the tests end. Other models fail.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let path = request.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("");
            let revisions = ["/owner/tiny/resolve/main/", "/owner/tiny/resolve/c0/"];
            let name = revisions.iter().find_map(|it| path.strip_prefix(it)).unwrap_or("none");
            let from = request.iter().find_map(|line| {
                line.to_lowercase().strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok()
            });
            let (status, mut body) = match (std::fs::read(folder.join(name)), from) {
                (Ok(body), Some(from)) => (206, body.get(from..).unwrap().to_vec()),
                (Ok(body), None) => (200, body),
                _ => (if path.starts_with("/owner/down") { 503 } else { 404 }, Vec::new()),
            };
            let head = format!(
                "HTTP/1.1 {status} -\r\nconnection: close\r\nx-repo-commit: c0\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            // The line drops inside the weights, which arrive only if the client resumes.
            body.truncate(30_000);
            // The client hangs up once it has the headers that it wanted.
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    address
}

fn eval(project: &Project, hub: &str, model: &str, token: &str) -> Outcome {
    let variables = [("HF_ENDPOINT", hub), ("HF_HUB_OFFLINE", "0"), ("HF_TOKEN", token)];
    project.run_with(&format!("eval --data rows.jsonl --json --model {model}"), &variables)
}

#[test]
fn a_model_is_downloaded_once_and_then_works_offline() {
    let project = Project::new();
    let downloaded = eval(&project, &serve(project.path("model")), "owner/tiny", "secret");
    assert_eq!(downloaded.code, Some(0), "{}", downloaded.notes);
    assert_eq!(downloaded.out, project.ok("eval --data rows.jsonl --json --model owner/tiny").out);
    assert_eq!(downloaded.out, project.ok("eval --data rows.jsonl --json --model model").out);
}

#[test]
fn a_failed_download_says_what_to_do_and_never_shows_the_token() {
    let project = Project::new();
    let hub = serve(project.path("model"));
    project.write("model/config.json", r#"{"model_type": "bert"}"#);
    for (model, token, code, cure) in [
        ("owner/missing", "secret", 2, "HF_TOKEN"),
        ("owner/down", "secret", 1, "check the network"),
        ("owner/tiny", "secret\u{1}", 2, "malformed"),
        ("owner/tiny", "secret", 2, "\"bert\" is not supported"),
    ] {
        let Outcome { code: found, notes, .. } = eval(&project, &hub, model, token);
        assert!(
            found == Some(code) && notes.contains(cure) && !notes.contains("secret"),
            "{notes}"
        );
    }
    let notes = eval(&project, &hub.replace("://", "://me:secret@"), "owner/down", "").notes;
    assert!(notes.contains("check the network") && !notes.contains("secret"), "{notes}");
    assert!(!eval(&project, &hub, "https://me:secret@localhost/tiny", "").notes.contains("secret"));
    assert!(!project.path("cache/hub/models--owner--tiny/snapshots/c0/model.safetensors").exists());
}
