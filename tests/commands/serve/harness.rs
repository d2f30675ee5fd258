//! A `kr1 serve` process on a free loopback port, and a client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Project;

pub const CHAT: &str = "/v1/chat/completions";
/// Only a broken server takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Server {
    process: Child,
    url: String,
}

/// A request with one question, and the other `keys`.
pub fn asking(question: &str, mut keys: Value) -> Value {
    keys["messages"] = json!([{"role": "user", "content": question}]);
    keys
}

pub fn content(reply: &Value) -> &str {
    reply["choices"][0]["message"]["content"].as_str().unwrap()
}

pub fn body(response: ureq::Response) -> Value {
    serde_json::from_reader(response.into_reader()).unwrap()
}

/// The response, whatever its status.
pub fn send(request: ureq::Request, text: &str) -> ureq::Response {
    ureq::OrAnyStatus::or_any_status(request.send_string(text)).unwrap()
}

impl Server {
    pub fn start(project: &Project, arguments: &str) -> Self {
        Self::start_with(project, arguments, &[])
    }

    pub fn start_with(project: &Project, arguments: &str, variables: &[(&str, &str)]) -> Self {
        let process = project
            .command("", &format!("serve --port 0 --device cpu --threads 1 {arguments}"))
            .envs(variables.iter().copied())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut server = Self { process: process.unwrap(), url: String::new() };
        let printed = BufReader::new(server.process.stdout.take().unwrap()).lines().next();
        server.url = printed.unwrap_or_else(|| panic!("{}", server.notes())).unwrap();
        assert!(server.url.starts_with("http://127.0.0.1:"));
        server
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    pub fn request(&self, method: &str, route: &str) -> ureq::Request {
        ureq::request(method, &format!("{}{route}", self.url)).timeout(PATIENCE)
    }

    pub fn get(&self, route: &str) -> Value {
        body(self.request("GET", route).call().unwrap())
    }

    pub fn post(&self, text: &str) -> ureq::Response {
        send(self.request("POST", CHAT), text)
    }

    #[track_caller]
    pub fn chat(&self, request: &Value) -> Value {
        let reply = body(self.post(&request.to_string()));
        assert_eq!(reply["object"], "chat.completion", "{reply}");
        reply
    }

    /// The chunks of the same request, streamed with its usage.
    pub fn stream(&self, request: &Value) -> Vec<Value> {
        let mut request = request.clone();
        request["stream"] = true.into();
        request["stream_options"] = json!({"include_usage": true});
        let response = self.post(&request.to_string());
        assert_eq!(response.content_type(), "text/event-stream");
        let text = response.into_string().unwrap();
        let events = text.strip_suffix("data: [DONE]\n\n").unwrap().split_terminator("\n\n");
        events.map(|it| serde_json::from_str(it.strip_prefix("data: ").unwrap()).unwrap()).collect()
    }

    pub fn connect(&self, first_bytes: &str) -> TcpStream {
        let mut connection = TcpStream::connect(self.address()).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection.write_all(first_bytes.as_bytes()).unwrap();
        connection
    }

    /// Sends a request and does not read the reply.
    pub fn leave_open(&self, request: &Value) -> TcpStream {
        let text = request.to_string();
        self.connect(&format!(
            "POST {CHAT} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{text}",
            text.len()
        ))
    }

    #[track_caller]
    pub fn wait_for_load(&self, running: usize, waiting: usize) {
        let pause = Duration::from_millis(20);
        for _ in 0..PATIENCE.div_duration_f32(pause) as usize {
            let health = self.get("/health");
            if health["running"] == running && health["waiting"] == waiting {
                return;
            }
            std::thread::sleep(pause);
        }
        panic!("the load stayed at {}", self.get("/health"));
    }

    /// Presses Ctrl-C, and returns the exit code and standard error.
    #[cfg(unix)]
    pub fn interrupt(mut self) -> (Option<i32>, String) {
        let kill = format!("kill -INT {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let notes = self.notes();
        (self.process.wait().unwrap().code(), notes)
    }

    fn notes(&mut self) -> String {
        let mut notes = String::new();
        self.process.stderr.take().unwrap().read_to_string(&mut notes).unwrap();
        notes
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
