//! Replies from a model behind an OpenAI-compatible server.

mod address;
mod chat;
mod client;
mod keys;
mod truncation;

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chat::read_reply;
pub(crate) use chat::request;
use client::{Client, Failure};
pub(crate) use keys::KeyChanges;
use keys::RequestKeys;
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
    concurrency: usize,
    keys: RequestKeys,
}

impl Endpoint {
    /// With no `model`, the server must offer exactly one.
    pub fn connect(connection: &Connection, model: &str) -> Result<Self> {
        let client = Client::new(connection)?;
        let model = if model.is_empty() { only_model(&client)? } else { model.to_owned() };
        note(&format!("Asking {} at {}", client.safe(&model), client.address.shown));
        let keys = RequestKeys::new(connection.key_changes.clone());
        Ok(Self { client, model, concurrency: connection.concurrency, keys })
    }

    fn complete(
        &self,
        question: &str,
        request: &Value,
        style: Style,
    ) -> Result<(Generation, Option<Reading>)> {
        self.client.persist(&format!("get an answer to {:?}", excerpt(question)), || {
            loop {
                let body = self.keys.apply(request, style);
                match self.client.send(&self.client.address.chat, Some(&body)) {
                    Err(Failure::Invalid(complaint)) if self.keys.refuse(&body, &complaint) => {}
                    sent => {
                        let read = sent.and_then(|reply| {
                            self.keys.accept();
                            Ok((read_reply(&reply, style)?, Reading::of(request, &reply)))
                        });
                        let filtered = Generation { filtered: true, ..Generation::new("", true) };
                        return match read {
                            Err(Failure::Filtered) => Ok((filtered, None)),
                            other => other,
                        };
                    }
                }
            }
        })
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
                self.complete(prompts[at].question, &padded, asking.template.style)?;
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
        let replies = parallel::map(prompts, self.concurrency, |&prompt| {
            let result = self.complete(
                prompt.question,
                &request(&self.model, prompt, asking),
                asking.template.style,
            );
            // The first failure cancels the other requests, whose own errors would then hide it.
            if result.is_err() && self.client.is_cancelled.swap(true, Relaxed) {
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
    let list = client.persist(task, || client.send(&client.address.models, None))?;
    let models = list["data"].as_array().into_iter().flatten();
    let names: Vec<&str> = models.filter_map(|model| model["id"].as_str()).collect();
    let offered = match names[..] {
        [only] => return Ok(only.to_owned()),
        [] => "lists no model".to_owned(),
        _ => format!("offers {}", client.safe(&names.join(", "))),
    };
    Err(Error::Input(format!("{} {offered}; name one with --model", client.address.shown)))
}
