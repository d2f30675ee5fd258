//! JSON over HTTP, with retries, and with failures worded so that they give no secret away.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::{ErrorKind, Response};

use super::Connection;
use super::address::Address;
use crate::util::http;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_MIB: u64 = 8;
const MAX_SHOWN_CHARACTERS: usize = 400;
/// How Azure and OpenAI say that a prompt was filtered.
const FILTER_CODES: [&str; 3] = ["content_filter", "content_policy_violation", "invalid_prompt"];

/// Why one attempt failed.
pub(super) enum Failure {
    /// It may pass, perhaps after the time that the server named.
    Passing(String, Option<Duration>),
    /// The server finds fault with the request's body.
    Invalid(String),
    /// The server will not take this request for another reason.
    Refused(String),
    Broken(String),
    /// A content filter stopped the prompt or the reply.
    Filtered,
}

pub(super) struct Client {
    pub address: Address,
    agent: ureq::Agent,
    key: Option<String>,
    retries: u32,
    /// Until it has, a failure to connect means a wrong address, which no retry cures.
    has_answered: AtomicBool,
    /// Ends every wait for a retry.
    pub is_cancelled: AtomicBool,
}

impl Client {
    pub fn new(connection: &Connection) -> Result<Self> {
        let mut address = Address::parse(&connection.url)?;
        let key = connection.key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        if key.is_some_and(|key| !http::fits_a_header(key)) {
            return Err(Error::Input("the API key holds a space or an odd character".to_owned()));
        }
        address.secrets.extend(key.map(str::to_owned));
        let agent = ureq::builder()
            .try_proxy_from_env(
                address.shown.starts_with("https:") && !http::bypasses_proxy(&address.shown),
            )
            .redirects(0)
            .timeout_connect(CONNECT_TIMEOUT.min(connection.timeout))
            .timeout(connection.timeout)
            .max_idle_connections_per_host(connection.concurrency)
            .build();
        Ok(Self {
            address,
            agent,
            key: key.map(str::to_owned),
            retries: connection.retries,
            has_answered: AtomicBool::new(false),
            is_cancelled: AtomicBool::new(false),
        })
    }

    /// Repeats `attempt` while its failure may pass. `task` completes "cannot ...".
    pub fn persist<T>(
        &self,
        task: &str,
        attempt: impl Fn() -> std::result::Result<T, Failure>,
    ) -> Result<T> {
        let worded =
            |cause: &str| format!("cannot {task} at {}: {}", self.address.shown, self.safe(cause));
        let mut tries = 0;
        loop {
            tries += 1;
            let (cause, asked) = match attempt() {
                Ok(value) => return Ok(value),
                Err(Failure::Invalid(cause) | Failure::Refused(cause)) => {
                    return Err(Error::Input(worded(&cause)));
                }
                Err(Failure::Broken(cause)) => return Err(Error::Failed(worded(&cause))),
                Err(Failure::Filtered) => {
                    return Err(Error::Failed(worded("a content filter stopped it")));
                }
                Err(Failure::Passing(cause, asked)) => (cause, asked),
            };
            if tries > self.retries || !self.sleep(http::pause(tries, asked)) {
                return Err(Error::Failed(format!(
                    "{} (attempt {tries}); lower --concurrency, or raise --timeout or --retries",
                    worded(&cause)
                )));
            }
        }
    }

    /// Whether the time passed without a cancellation.
    fn sleep(&self, time: Duration) -> bool {
        let start = Instant::now();
        while start.elapsed() < time && !self.is_cancelled.load(Relaxed) {
            std::thread::sleep(Duration::from_millis(20));
        }
        !self.is_cancelled.load(Relaxed)
    }

    /// One attempt: a POST of the body, or without one a GET.
    pub fn send(&self, url: &str, body: Option<&Value>) -> std::result::Result<Value, Failure> {
        let mut request = self.agent.request(if body.is_some() { "POST" } else { "GET" }, url);
        if let Some(key) = &self.key {
            request = request.set("Authorization", &format!("Bearer {key}"));
        }
        let sent = match body {
            Some(body) => {
                request.set("Content-Type", "application/json").send_string(&body.to_string())
            }
            None => request.call(),
        };
        match sent {
            Ok(response) | Err(ureq::Error::Status(_, response)) => {
                self.has_answered.store(true, Relaxed);
                read(response)
            }
            Err(fault) => {
                let cause = http::cause(&fault);
                let is_absent = fault.kind() != ErrorKind::Io && !self.has_answered.load(Relaxed);
                Err(if is_absent {
                    Failure::Broken(format!("{cause}; is the server running there?"))
                } else {
                    Failure::Passing(cause, None)
                })
            }
        }
    }

    /// A server's words as one short line, without any secret that it echoed.
    pub fn safe(&self, text: &str) -> String {
        // A user and password travel encoded, where no search for them would find them.
        let text = text.split_once("Basic ").map_or(text, |(before, _)| before);
        let mut secrets: Vec<_> = self.address.secrets.iter().filter(|it| !it.is_empty()).collect();
        // Hiding a short one first would break up a long one that holds it.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let hidden = secrets.into_iter().fold(text.to_owned(), |text, it| text.replace(it, "***"));
        let shown = hidden.trim().chars().take(MAX_SHOWN_CHARACTERS);
        shown.map(|c| if c.is_control() { ' ' } else { c }).collect()
    }
}

fn read(response: Response) -> std::result::Result<Value, Failure> {
    let (status, asked) = (response.status(), http::asked_pause(&response));
    let bytes = http::body_within(response, MAX_REPLY_MIB)
        .map_err(|cause| Failure::Passing(cause.to_string(), None))?
        .ok_or_else(|| Failure::Broken(format!("the reply is larger than {MAX_REPLY_MIB} MiB")))?;
    let text = String::from_utf8_lossy(&bytes);
    let json = serde_json::from_str::<Value>(&text);
    let said = json.as_ref().map_or_else(|_| text.to_string(), complaint);
    let code = json.as_ref().ok().and_then(|body| body["error"]["code"].as_str());
    if code.is_some_and(|code| FILTER_CODES.contains(&code)) {
        return Err(Failure::Filtered);
    }
    match status {
        200..=299 => json.map_err(|_| Failure::Broken(format!("the reply is not JSON: {said}"))),
        300..=399 => Err(Failure::Refused(format!(
            "it redirects (status {status}); give --endpoint the final address"
        ))),
        // These replies often quote a part of the key.
        401 | 403 => Err(Failure::Refused(format!(
            "status {status}; put a valid key in KR1_API_KEY, or name its variable with --api-key-env"
        ))),
        _ if http::may_pass(status) => {
            Err(Failure::Passing(format!("status {status}: {said}"), asked))
        }
        400 | 422 => Err(Failure::Invalid(format!("status {status}: {said}"))),
        _ => Err(Failure::Refused(format!("status {status}: {said}"))),
    }
}

/// The message of an error's body, where it has one in the usual place.
pub(super) fn complaint(body: &Value) -> String {
    body["error"]["message"].as_str().map_or_else(|| body.to_string(), str::to_owned)
}
