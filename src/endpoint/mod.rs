//! Measures a model behind an OpenAI-compatible server.

mod address;
mod chat;
mod client;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

pub(crate) use chat::request;
use chat::{Completion, TEMPLATE_OPTIONS};
use client::{Client, Failure};

use crate::console::{Progress, note};
use crate::data::{Row, counted_rows};
use crate::eval::{Evaluation, Reply, Role, System, with_reasoning};
use crate::method::Cue;
use crate::prompt::joined;
use crate::{Error, Result, Settings};

/// How to reach a server. It has no `Debug`, because it holds secrets.
pub(crate) struct Connection {
    pub url: String,
    pub key: Option<String>,
    /// The most requests at once.
    pub concurrency: usize,
    /// For one attempt.
    pub timeout: Duration,
    pub retries: u32,
}

pub(crate) struct Endpoint {
    client: Client,
    model: String,
    concurrency: usize,
    /// Set once the server has refused them.
    omits_template_options: AtomicBool,
}

impl Endpoint {
    /// With no `model`, the server must offer exactly one.
    pub fn connect(connection: &Connection, model: &str) -> Result<Self> {
        let client = Client::new(connection)?;
        let model = if model.is_empty() { only_model(&client)? } else { model.to_owned() };
        note(&format!("Asking {} at {}", client.safe(&model), client.address.shown));
        let (concurrency, omits_template_options) = (connection.concurrency, false.into());
        Ok(Self { client, model, concurrency, omits_template_options })
    }

    pub fn evaluate(
        &self,
        settings: &Settings,
        name: &str,
        rows: &[Row],
        with_cot: bool,
    ) -> Result<Evaluation> {
        if rows.is_empty() {
            return Err(Error::Input("there are no rows to evaluate on".to_owned()));
        }
        let reasoning = with_reasoning(settings);
        let all = [
            Some(("query-only", Role::QueryOnly, Cue::Parametric, settings)),
            with_cot.then_some(("cot", Role::Baseline, Cue::Parametric, &reasoning)),
            Some(("rag", Role::Rag, Cue::Contextual, settings)),
        ];
        let mut systems = Vec::new();
        for (name, role, cue, settings) in all.into_iter().flatten() {
            systems.push(System::new(name, role, self.replies(name, rows, cue, settings)?));
        }
        Ok(Evaluation { name: name.to_owned(), rows: rows.to_vec(), systems })
    }

    fn replies(
        &self,
        name: &str,
        rows: &[Row],
        cue: Cue,
        settings: &Settings,
    ) -> Result<Vec<Reply>> {
        let completions = self.each_row(&format!("Evaluating {name}"), rows.len(), |at| {
            self.complete(at, &rows[at], cue, settings)
        })?;
        let cut = completions.iter().filter(|it| !it.ended).count();
        if cut > 0 {
            note(&format!(
                "{name}: the replies to {} were cut off at {} tokens (sampling.max_tokens).",
                counted_rows(cut),
                settings.answer_tokens()
            ));
        }
        let grade = |(Completion { text, ended }, row): (Completion, &Row)| {
            settings.prompt.style.grade(text, ended, &row.answers, &settings.scoring)
        };
        Ok(completions.into_iter().zip(rows).map(grade).collect())
    }

    /// The results in the rows' order, or the first failure, which stops the rest.
    fn each_row(
        &self,
        label: &str,
        count: usize,
        ask: impl Fn(usize) -> Result<Completion> + Sync,
    ) -> Result<Vec<Completion>> {
        let (next, is_cancelled) = (&AtomicUsize::new(0), &self.client.is_cancelled);
        let (sender, results) = mpsc::channel();
        let mut progress = Progress::new(label, count);
        let mut done = Vec::with_capacity(count);
        std::thread::scope(|scope| {
            for sender in vec![sender; self.concurrency.min(count)] {
                let ask = &ask;
                scope.spawn(move || {
                    let unclaimed = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                    for at in unclaimed.take_while(|&at| at < count && !is_cancelled.load(Relaxed))
                    {
                        let result = ask(at);
                        let failed = result.is_err();
                        // Sent first, so that it is ahead of the failures that cancelling causes.
                        if sender.send((at, result)).is_err() || failed {
                            is_cancelled.store(true, Relaxed);
                        }
                    }
                });
            }
            results.into_iter().try_for_each(|(at, result)| {
                progress.advance(1, "");
                result.map(|completion| done.push((at, completion)))
            })
        })?;
        done.sort_by_key(|(at, _)| *at);
        Ok(done.into_iter().map(|(_, completion)| completion).collect())
    }

    fn complete(&self, at: usize, row: &Row, cue: Cue, settings: &Settings) -> Result<Completion> {
        let passages = if cue == Cue::Contextual { joined(&row.passages) } else { String::new() };
        let body = request(&self.model, settings, &row.question, &passages);
        let mut plain = body.clone();
        plain.as_object_mut().map(|fields| fields.shift_remove(TEMPLATE_OPTIONS));
        let send = |body| self.client.send(&self.client.address.chat, Some(body));
        self.client.persist(&format!("get an answer to row {}", at + 1), || {
            let reply = match self.omits_template_options.load(Relaxed) {
                true => send(&plain),
                false => match send(&body) {
                    Err(Failure::Refused(cause)) if cause.contains(TEMPLATE_OPTIONS) => {
                        self.omits_template_options.store(true, Relaxed);
                        send(&plain)
                    }
                    other => other,
                },
            };
            Completion::read(&reply?, settings.prompt.style)
        })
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
