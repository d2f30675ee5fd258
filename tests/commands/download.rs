//! Downloads, against a stand-in for the hub on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::{Outcome, Project, files_under};

const EVAL: &str = "eval --data rows.jsonl --json --model";
const CACHED: &str = "cache/hub/models--owner--tiny";

/// Serves, over a poor line, the folders `hub/OWNER/NAME/COMMIT` of a project, until the tests end.
/// A file beside them names a branch's commit.
struct Hub<'a> {
    project: &'a Project,
    address: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Each request's line and headers.
    seen: Vec<String>,
    /// The statuses that the next requests for weights get.
    faults: Vec<u16>,
    /// What goes wrong with the next bodies of weights.
    damage: Vec<Damage>,
}

enum Damage {
    /// It ends early, and states no length.
    Cut,
    /// It is the file's start, whatever range was asked for.
    Misplaced,
    Changed,
}

impl<'a> Hub<'a> {
    /// With the project's model as commit `c0` of `owner/tiny`.
    fn new(project: &'a Project) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let hub = Self { project, address, state: Arc::default() };
        hub.publish("model", "owner/tiny", "c0");
        let (root, state) = (project.path("hub"), Arc::clone(&hub.state));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let response = state.lock().unwrap().respond(root.clone(), &request.join("\n"));
                // The client hangs up once it has the headers that it wanted.
                let _ = stream.write_all(&response);
            }
        });
        hub
    }

    /// Makes a folder the commit that `main` stands for.
    fn publish(&self, folder: &str, model: &str, commit: &str) {
        for (name, bytes) in files_under(&self.project.path(folder)) {
            self.project.save(&format!("hub/{model}/{commit}/{name}"), bytes);
        }
        self.project.save(&format!("hub/{model}/main"), commit);
    }

    fn run(&self, arguments: &str, variables: &[(&str, &str)]) -> Outcome {
        let online = [("HF_ENDPOINT", &*self.address), ("HF_HUB_OFFLINE", "0")];
        self.project.run_with(arguments, &[&online, variables].concat())
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> Outcome {
        self.run(arguments, &[]).assert(0, &[])
    }

    /// Those since it was last asked.
    fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().seen)
    }
}

impl State {
    fn respond(&mut self, root: PathBuf, request: &str) -> Vec<u8> {
        self.seen.push(request.to_owned());
        let path = request.split(' ').nth(1).unwrap_or("").trim_end_matches("?stored");
        let (model, rest) = path.split_once("/resolve/").unwrap_or(("/", ""));
        let (revision, name) = rest.split_once('/').unwrap_or_default();
        let model = root.join(model.trim_start_matches('/'));
        let commit = fs::read_to_string(model.join(revision)).unwrap_or(revision.to_owned());
        let from = request.lines().find_map(|line| {
            line.to_lowercase().strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok()
        });
        let file = fs::read(model.join(&commit).join(name));
        let is_weights = name == "model.safetensors" && self.faults.is_empty();
        if let (Ok(whole), true) = (&file, is_weights) {
            // As the hub does for a large file, it sends the client on, with the size and hash.
            if !request.contains("?stored") {
                let (size, hash) = (whole.len(), Sha256::digest(whole));
                let head = format!(
                    "HTTP/1.1 302 -\r\nconnection: close\r\nlocation: {path}?stored\r\n\
                     x-linked-size: {size}\r\nx-linked-etag: \"{hash:x}\"\r\ncontent-length: 0\r\n\r\n"
                );
                return head.into();
            }
            if let Some(damage) = self.damage.pop() {
                let rest = &whole[from.unwrap_or(0)..];
                let body = match damage {
                    Damage::Cut => rest[..1000].to_vec(),
                    Damage::Misplaced => whole[..rest.len()].to_vec(),
                    Damage::Changed => rest.iter().map(|byte| byte ^ 1).collect(),
                };
                let status = if from.is_some() { 206 } else { 200 };
                let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n");
                return [head.as_bytes(), &body].concat();
            }
        }
        let (status, mut body) = match (file, from) {
            _ if model.ends_with("down") => (503, Vec::new()),
            _ if name == "model.safetensors" && !self.faults.is_empty() => {
                (self.faults.remove(0), Vec::new())
            }
            (Ok(body), Some(from)) => (206, body.get(from..).unwrap().to_vec()),
            (Ok(body), None) => (200, body),
            _ => (404, Vec::new()),
        };
        let head = format!(
            "HTTP/1.1 {status} -\r\nconnection: close\r\nretry-after: 0\r\nx-repo-commit: {commit}\r\n\
             content-length: {}\r\n\r\n",
            body.len()
        );
        // The line drops inside the weights, which arrive only if the client resumes.
        body.truncate(30_000);
        [head.as_bytes(), &body].concat()
    }
}

#[test]
fn a_model_is_downloaded_once_through_passing_faults_and_then_needs_no_network() {
    let project = Project::new();
    let hub = Hub::new(&project);
    hub.state.lock().unwrap().faults = vec![408, 429, 500, 503];
    let eval = format!("{EVAL} owner/tiny");
    let downloaded = hub.ok(&eval).assert(0, &["status 429; trying again in 0.0 s"]).out;
    hub.requests();
    assert_eq!(downloaded, hub.ok(&eval).out);
    assert_eq!(hub.requests(), [""; 0]);
    assert_eq!(downloaded, project.ok(&eval).out);
    assert_eq!(downloaded, project.ok(&format!("{EVAL} model")).out);
}

#[test]
fn a_file_takes_its_name_only_with_the_hubs_size_and_hash() {
    use Damage::*;
    let project = Project::new();
    let hub = Hub::new(&project);
    let weights = format!("{CACHED}/snapshots/c0/model.safetensors");
    let ask = "ask --model owner/tiny q";
    hub.state.lock().unwrap().damage = vec![Changed, Changed, Changed];
    hub.run(ask, &[]).assert(1, &["the size and hash that the hub states"]);
    assert!(!project.path(&weights).exists());
    for (held, damage) in
        [("", vec![Cut]), ("", vec![Misplaced, Cut]), ("", vec![Changed]), ("rot", vec![])]
    {
        project.save(&format!("{weights}.incomplete"), held);
        hub.state.lock().unwrap().damage = damage;
        hub.ok(ask);
        let [cached, original] =
            [&*weights, "model/model.safetensors"].map(|it| fs::read(project.path(it)));
        assert!(cached.unwrap() == original.unwrap());
        fs::remove_file(project.path(&weights)).unwrap();
    }
}

#[test]
fn sentencepiece_files_are_fetched_and_exported() {
    let project = Project::new();
    project.write("model/tokenizer.model", "pieces");
    project.write("model/added_tokens.json", "{}");
    let hub = Hub::new(&project);
    hub.ok("train --config tiny.toml --data rows.jsonl --model owner/tiny --out run --steps 1");
    // As a cache that another program filled may lack it.
    fs::remove_file(project.path(&format!("{CACHED}/snapshots/c0/added_tokens.json"))).unwrap();
    hub.ok("export --model run --out whole --merge");
    assert_eq!(project.read("whole/tokenizer.model"), "pieces");
    assert_eq!(project.read("whole/added_tokens.json"), "{}");
}

#[test]
fn a_failed_download_says_what_to_do_and_never_shows_the_token() {
    let project = Project::new();
    project.write("model/config.json", r#"{"model_type": "bert"}"#);
    let hub = Hub::new(&project);
    let with_password = hub.address.replace("://", "://me:secret@");
    for (model, variable, code, cure) in [
        ("owner/missing", ("HF_TOKEN", "secret"), 2, "HF_TOKEN"),
        ("owner/tiny@v9", ("HF_TOKEN", "secret"), 2, "owner/tiny@v9"),
        ("owner/tiny@../c0", ("HF_TOKEN", "secret"), 2, "neither a folder"),
        ("owner/down", ("HF_TOKEN", "secret"), 1, "check the network"),
        ("owner/down", ("HF_ENDPOINT", &with_password), 1, "check the network"),
        ("owner/tiny", ("HF_TOKEN", "secret\u{1}"), 2, "malformed"),
        ("owner/tiny", ("HF_TOKEN", "secret"), 2, "\"bert\" is not supported"),
        ("https://me:secret@localhost/tiny", ("HF_TOKEN", ""), 2, "neither a folder"),
    ] {
        let notes = hub.run(&format!("{EVAL} {model}"), &[variable]).assert(code, &[cure]).notes;
        assert!(!notes.contains("secret"), "{notes}");
    }
    assert!(!project.path(&format!("{CACHED}/snapshots/c0/model.safetensors")).exists());
}

#[test]
fn a_partly_filled_cache_is_completed_at_its_own_commit() {
    let project = Project::new();
    let hub = Hub::new(&project);
    for (name, bytes) in files_under(&project.path("model")) {
        if name != "chat_template.jinja" {
            project.save(&format!("{CACHED}/snapshots/c0/{name}"), bytes);
        }
    }
    project.save(&format!("{CACHED}/refs/main"), "c0");
    project.save("hub/owner/tiny/main", "c1");
    let eval = format!("{EVAL} owner/tiny");
    project.refuses(&eval, &["the cache lacks the chat_template.jinja", "HF_HUB_OFFLINE"]);
    assert_eq!(hub.ok(&eval).out, project.ok(&format!("{EVAL} model")).out);

    // A file that the model can do without never keeps it from being used.
    fs::remove_dir_all(project.path(&format!("{CACHED}/.kr1_no_exist"))).unwrap();
    let down = format!("{}/down", hub.address);
    let notes = hub.run(&eval, &[("HF_ENDPOINT", &down)]).assert(0, &[]).notes;
    assert_eq!(notes.matches("as it is cached").count(), 1, "{notes}");
    fs::remove_file(project.path(&format!("{CACHED}/snapshots/c0/tokenizer.json"))).unwrap();
    project.refuses(&eval, &["the cache lacks its tokenizer.json"]);
}

#[test]
fn the_variables_of_huggingface_hub_are_honoured() {
    let project = Project::new();
    let (hub, proxy) = (Hub::new(&project), Hub::new(&project));
    let home = project.path("home");
    project.save("home/hf/token", "usual\n");
    project.save("home/other-token", "other\n");
    let always = [
        ("HOME", home.to_str().unwrap()),
        ("HF_HOME", "~/hf"),
        ("HF_TOKEN", ""),
        ("HTTP_PROXY", &proxy.address),
        ("NO_PROXY", "example.org, 127.0.0.1"),
    ];
    let elsewhere = [("HUGGINGFACE_HUB_CACHE", "$HOME/old"), ("HF_TOKEN_PATH", "~/other-token")];
    let ask = "ask --model owner/tiny q";
    for (more, cache, token) in [(&[][..], "hf/hub", "usual"), (&elsewhere, "old", "other")] {
        hub.run(ask, &[&always, more].concat()).assert(0, &[]);
        assert!(home.join(cache).join("models--owner--tiny/refs/main").exists());
        assert!(hub.requests()[0].contains(&format!("Bearer {token}")));
    }
    assert!(proxy.requests().is_empty());
    hub.run(ask, &[("HTTP_PROXY", &proxy.address)]);
    assert!(!proxy.requests().is_empty() && hub.requests().is_empty());
}

#[test]
fn a_run_keeps_its_commit_when_main_moves() {
    let project = Project::new();
    let hub = Hub::new(&project);
    let train = "train --config tiny.toml --data rows.jsonl --model owner/tiny --resume --out";
    hub.ok(&format!("{train} run"));
    project.train("--out whole --steps 6");
    let expected = project.ok(&format!("{EVAL} run")).out;

    project.damage("model/model.safetensors");
    hub.publish("model", "owner/tiny", "c1");
    project.save("hub/owner/tiny/refs%2Fpr%2F1", "c0");
    // Another machine, which knows only the new `main`.
    fs::remove_dir_all(project.path("cache")).unwrap();
    fs::remove_dir_all(project.path("run/eval")).unwrap();
    hub.ok("ask --model owner/tiny q");
    project.refuses("ask --model run q", &["owner/tiny@c0", "not in the cache"]);
    assert_eq!(hub.ok(&format!("{EVAL} run")).out, expected);
    assert_eq!(project.read(&format!("{CACHED}/refs/main")), "c1");
    project.ok(&format!("{train} run --steps 5"));
    project.ok("train --out run --resume --steps 6");
    assert!(project.weights("run", 6) == project.weights("whole", 6));

    hub.ok("train --config tiny.toml --data rows.jsonl --model owner/tiny@refs/pr/1 --out pr --steps 6");
    assert!(project.weights("pr", 6) == project.weights("whole", 6));
    project.damage(&format!("{CACHED}/snapshots/c0/model.safetensors"));
    project.refuses("ask --model run q", &["is not the one", "downloaded again"]);
}

#[test]
fn an_adapter_is_taken_by_its_hub_name_with_its_prompt_and_its_bases_commit() {
    let project = Project::new();
    let hub = Hub::new(&project);
    hub.ok("train --config tiny.toml --data rows.jsonl --model owner/tiny --out run");
    project.ok("export --model run --out adapter");
    let config: Value = serde_json::from_str(&project.read("adapter/adapter_config.json")).unwrap();
    assert_eq!([&config["base_model_name_or_path"], &config["revision"]], ["owner/tiny", "c0"]);
    assert!(project.read("adapter/README.md").contains("--revision c0"));
    let expected = project.ok(&format!("{EVAL} adapter")).out;

    hub.publish("adapter", "owner/adapter", "a0");
    project.damage("model/model.safetensors");
    hub.publish("model", "owner/tiny", "c1");
    fs::remove_dir_all(project.path("cache")).unwrap();
    assert_eq!(hub.ok(&format!("{EVAL} owner/adapter")).out, expected);
    project.ok("train --data rows.jsonl --model owner/adapter --out second --steps 0 --set warmup.when=never");
    assert!(project.read("second/config.toml").contains("rank = 4"));
    assert!(project.read("second/run.json").contains("\"owner/adapter\": \"a0\""));

    // A served model's name is none of the hub's business.
    hub.requests();
    hub.run(&format!("{EVAL} owner/served --endpoint {}", hub.address), &[]);
    assert!(hub.requests().iter().all(|request| request.starts_with("POST /v1/chat")));
}
