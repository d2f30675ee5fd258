//! Replies from a model behind an OpenAI-compatible server.

mod address;
mod client;
mod request;
mod truncation;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub(crate) use client::{Canceller, Failure, read_json, read_text};
use client::{Client, complaint};
use request::RequestKeys;
pub(crate) use request::{KeyChanges, defuse, messages, request};
use serde::Deserialize;
use serde_json::{Value, json};
use truncation::Reading;

use crate::data::{counted_rows, excerpt};
use crate::grade::{Generation, Style};
use crate::model::prompt::Prompt;
use crate::model::replier::{Asking, Replier};
use crate::util::console::{Progress, note};
use crate::util::parallel;
use crate::{Error, Result};

/// How to reach a server. It has no `Debug`, because it holds secrets.
pub(crate) struct Connection {
    pub url: String,
    pub key: Option<String>,
    /// The most requests at once.
    pub concurrency: usize,
    /// For one attempt.
    pub timeout: Duration,
    pub retries: u32,
    pub key_changes: KeyChanges,
}

pub(crate) struct Endpoint {
    client: Client,
    model: String,
    /// The most requests at once.
    pub concurrency: usize,
    keys: RequestKeys,
}

impl Endpoint {
    /// With no `model`, the server must offer exactly one.
    pub fn connect(connection: &Connection, model: &str) -> Result<Self> {
        let Connection { url, key, timeout, retries, .. } = connection;
        let client = Client::new(url, key.as_deref(), *timeout, *retries)?;
        let named = Some(model).filter(|it| !it.is_empty()).or(client.address.deployment());
        let model = named.map_or_else(|| only_model(&client), |it| Ok(it.to_owned()))?;
        note(&format!("Asking {} at {}", client.safe(&model), client.address.shown));
        let keys = RequestKeys::new(connection.key_changes.clone());
        Ok(Self { client, model, concurrency: connection.concurrency, keys })
    }

    /// Sends another's chat request once, with no change but the user's.
    pub fn forward(
        &self,
        mut body: serde_json::Map<String, Value>,
        canceller: &Canceller,
    ) -> std::result::Result<ureq::Response, Failure> {
        self.keys.changes.apply(&mut body);
        let is_stream = body.get("stream").is_some_and(|it| *it == true);
        let body = Value::from(body).to_string();
        self.client.open(&self.client.address.chat, Some(body.as_bytes()), is_stream, canceller)
    }

    /// The server's words without any secret that it echoed.
    pub fn without_secrets(&self, text: &str) -> String {
        self.client.without_secrets(text)
    }

    /// The same, as one short line.
    pub fn safe(&self, text: &str) -> String {
        self.client.safe(text)
    }

    /// One reply, with no retry.
    pub fn ask(
        &self,
        prompt: Prompt,
        asking: Asking,
        canceller: &Canceller,
    ) -> std::result::Result<Generation, Failure> {
        let request = request(&self.model, prompt, asking);
        let (reply, _) = self.attempt(&request, asking.template.style, canceller)?;
        self.keys.tell();
        Ok(reply)
    }

    /// Leaves out one key of ours after another, until the server takes the request.
    fn attempt(
        &self,
        request: &Value,
        style: Style,
        canceller: &Canceller,
    ) -> std::result::Result<(Generation, Option<Reading>), Failure> {
        loop {
            let body = self.keys.apply(request, style);
            let sent = self.client.send(&self.client.address.chat, Some(&body), canceller);
            let read = sent.and_then(|reply| {
                self.keys.accept();
                Ok((read_reply(&reply, style)?, Reading::of(request, &reply)))
            });
            match read {
                Err(Failure::Invalid(complaint)) if self.keys.refuse(&body, &complaint) => {}
                Err(Failure::Filtered) => {
                    return Ok((Generation { filtered: true, ..Generation::new("", true) }, None));
                }
                other => return other,
            }
        }
    }

    /// With retries, for as long as `goes_on`.
    fn complete(
        &self,
        question: &str,
        request: &Value,
        style: Style,
        goes_on: impl Fn() -> bool,
    ) -> Result<(Generation, Option<Reading>)> {
        let task = format!("get an answer to {:?}", excerpt(question));
        self.client.retry(&task, goes_on, || self.attempt(request, style, &Canceller::default()))
    }

    fn check_read_whole(
        &self,
        prompts: &[Prompt],
        readings: &[Option<Reading>],
        asking: Asking,
    ) -> Result<()> {
        for (at, Reading { tokens, .. }) in truncation::suspects(readings) {
            let padded = truncation::padded(request(&self.model, prompts[at], asking));
            let (_, longer) =
                self.complete(prompts[at].question, &padded, asking.template.style, || true)?;
            if longer.is_some_and(|longer| longer.tokens <= tokens) {
                return Err(Error::Input(format!(
                    "the prompt of {:?} does not fit the server's context, and only {tokens} tokens \
                     of it were read; start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or give fewer passages",
                    excerpt(prompts[at].question)
                )));
            }
        }
        Ok(())
    }
}

impl Replier for Endpoint {
    fn reply(
        &mut self,
        label: &str,
        prompts: &[Prompt],
        asking: Asking,
    ) -> Result<Vec<Generation>> {
        let progress = Mutex::new(Progress::new(label, prompts.len()));
        let has_failed = AtomicBool::new(false);
        let replies = parallel::map(prompts, self.concurrency, |&prompt| {
            let request = request(&self.model, prompt, asking);
            let goes_on = || !has_failed.load(Relaxed);
            let result = self.complete(prompt.question, &request, asking.template.style, goes_on);
            // The first failure cancels the other requests, whose own errors would then hide it.
            if result.is_err() && has_failed.swap(true, Relaxed) {
                return Ok((Generation::default(), None));
            }
            progress.lock().expect("no thread panics while drawing").advance(1, "");
            result
        })?;
        drop(progress);
        let (generations, readings): (Vec<_>, Vec<_>) = replies.into_iter().unzip();
        self.keys.tell();
        self.check_read_whole(prompts, &readings, asking)?;
        tell_of_cuts(label, &generations, asking);
        for (prompt, _) in prompts.iter().zip(&generations).filter(|(_, reply)| reply.filtered) {
            let question = excerpt(prompt.question);
            note(&format!("{label}: the server's content filter stopped {question:?}."));
        }
        Ok(generations)
    }

    fn name(&self) -> &str {
        &self.model
    }

    /// Other weights behind the same name cannot be seen, so keep its replies only to resume a job.
    fn identity(&mut self) -> Result<Option<Value>> {
        let address = &self.client.address.shown;
        Ok(Some(json!({"endpoint": address, "model": self.model, "keys": self.keys.changes})))
    }
}

fn read_reply(reply: &Value, style: Style) -> std::result::Result<Generation, Failure> {
    let malformed =
        || Failure::Broken(format!("the reply is not a chat completion: {}", complaint(reply)));
    let choice = &reply["choices"][0];
    if choice["finish_reason"] == "content_filter" {
        return Err(Failure::Filtered);
    }
    let message = Some(&choice["message"]).filter(|it| it.is_object()).ok_or_else(malformed)?;
    let stopped = |reason| format!("the server ended the reply with {reason:?}");
    let ended = match choice["finish_reason"].as_str() {
        Some(reason @ ("abort" | "error")) => {
            return Err(Failure::Transient(stopped(reason), None));
        }
        reason => reason != Some("length"),
    };
    let content: String = match &message["content"] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().filter_map(|it| it["text"].as_str()).collect(),
        _ => return Err(malformed()),
    };
    // Servers move the thinking to a field of its own, and the reasoning style needs it back.
    let thought = ["reasoning_content", "reasoning"].iter().find_map(|it| message[it].as_str());
    let text = match thought.filter(|_| style == Style::Reasoning) {
        Some(thought) if content.is_empty() && !ended => format!("<think>{thought}"),
        Some(thought) if !content.contains("<think>") => {
            format!("<think>{thought}</think>{content}")
        }
        // The server's template has opened the thought.
        None if content.contains("</think>") && !content.contains("<think>") => {
            format!("<think>{content}")
        }
        _ => content,
    };
    let tokens = Vec::deserialize(&choice["logprobs"]["content"]).unwrap_or_default();
    Ok(Generation { tokens, ..Generation::new(text, ended) })
}

fn tell_of_cuts(label: &str, generations: &[Generation], asking: Asking) {
    let cut: Vec<&str> =
        generations.iter().filter(|it| !it.ended).map(|it| it.text.trim()).collect();
    if cut.is_empty() {
        return;
    }
    note(&format!(
        "{label}: the replies to {} were cut off at {} tokens (sampling.max_tokens).",
        counted_rows(cut.len()),
        asking.max_tokens
    ));
    // A thought that came in a field of its own leaves the text empty.
    let is_thinking =
        |text: &&str| text.is_empty() || text.starts_with("<think>") && !text.contains("</think>");
    if cut.iter().any(is_thinking) {
        note(
            "warning: the model was still thinking, which counts as a wrong answer; give it room \
             with --set sampling.max_tokens=4096",
        );
    }
}

fn only_model(client: &Client) -> Result<String> {
    let task = "list the models (--model would name one)";
    let list = client.retry(
        task,
        || true,
        || client.send(&client.address.models, None, &Canceller::default()),
    )?;
    let models = list["data"].as_array().into_iter().flatten();
    let names: Vec<&str> = models.filter_map(|model| model["id"].as_str()).collect();
    let offered = match names[..] {
        [only] => return Ok(only.to_owned()),
        [] => "lists no model".to_owned(),
        _ => format!("offers {}", client.safe(&names.join(", "))),
    };
    Err(Error::Input(format!("{} {offered}; name one with --model", client.address.shown)))
}
