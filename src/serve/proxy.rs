//! One chat completion by another server: the request goes on to it, beside the guard's own, and its
//! reply comes back with any note or with the guard's choice.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::thread;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc::{Sender, channel};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use super::layouts::Layout;
use super::request::{OWN_KEYS, Question};
use super::response::{Refusal, event_stream, kr1_object, server_sent};
use crate::Error;
use crate::answer::{Answer, Asked, Conversation, Index, Interpreter};
use crate::config::Settings;
use crate::grade::Generation;
use crate::guard::{Evidence, Guard, OwnReplies};
use crate::model::endpoint::{self, Canceller, Endpoint, Failure};
use crate::model::replier::{Asking, Replier};
use crate::util::console::note;

const MAX_STREAM_MIB: u64 = 64;
/// Chunks that may wait for a slow client, before the upstream server is made to wait too.
const BUFFERED_CHUNKS: usize = 64;

type Relayed<T> = Result<T, Refusal>;

pub(crate) struct Proxy {
    pub endpoint: Endpoint,
    pub interpreter: Interpreter,
    pub index: Option<Index>,
    pub settings: Settings,
}

/// What the thread that talks to the upstream server hands over.
enum Part {
    Whole(Response),
    Events(String),
    Failed(Refusal),
}

/// Hangs up on the upstream server once the client has its reply, or has left.
struct CancelOnDrop(Canceller);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// `places` are held while the upstream server works. `pending` suspends the client's timeout.
pub(super) async fn complete(
    proxy: Arc<Proxy>,
    body: Map<String, Value>,
    layouts: Arc<[Layout]>,
    places: impl Send + 'static,
    pending: impl Send + 'static,
) -> Relayed<Response> {
    let (sender, mut parts) = channel(BUFFERED_CHUNKS);
    let canceller = Canceller::default();
    let client = CancelOnDrop(canceller.clone());
    let relay = move || {
        let last = Relay { proxy: &proxy, canceller, sender: &sender }.run(body, &layouts);
        // First, so that a client that asks again at once finds its place free.
        drop(places);
        let _ = sender.blocking_send(last.unwrap_or_else(Part::Failed));
    };
    thread::Builder::new().spawn(relay).map_err(|cause| Error::Failed(cause.to_string()))?;
    let first = match parts.recv().await.ok_or_else(Refusal::stopping)? {
        Part::Whole(response) => return Ok(response),
        Part::Failed(refusal) => return Err(refusal),
        events => events,
    };
    let events =
        tokio_stream::once(first).chain(ReceiverStream::new(parts)).map(|part| match part {
            Part::Events(text) => text,
            Part::Failed(refusal) => server_sent(&[refusal.body()], true),
            Part::Whole(_) => unreachable!("a reply is whole or a stream"),
        });
    Ok(event_stream(events, (client, pending)))
}

/// A request whose reply kr1 reads.
struct Judged {
    conversation: Conversation,
    asked: Asked,
    /// The longest reply to the question alone, if that is wanted.
    own_tokens: Option<usize>,
}

/// One request on its way.
struct Relay<'a> {
    proxy: &'a Proxy,
    canceller: Canceller,
    sender: &'a Sender<Part>,
}

impl Relay<'_> {
    /// Returns the reply's last part.
    fn run(&self, mut body: Map<String, Value>, layouts: &[Layout]) -> Relayed<Part> {
        let judged = self.prepare(&mut body, layouts)?;
        let judged = judged.as_ref();
        // The two requests go out together.
        let (response, own) = thread::scope(|scope| {
            let own = judged.and_then(|judged| {
                let asking = self.own_asking(judged.own_tokens?, &judged.asked);
                Some(scope.spawn(move || self.ask_alone(judged, asking)))
            });
            let response = self.proxy.endpoint.forward(body, &self.canceller);
            // An error's own words come before any of the guard's, which need not be waited for.
            let response = match response {
                Ok(response) if response.status() == 200 => Ok(response),
                Ok(response) => Err(self.passed_on(response)),
                Err(failure) => Err(Err(self.refusal(&failure))),
            };
            if response.is_err() {
                self.canceller.cancel();
            }
            (response, own.map(|own| own.join().expect("asking does not panic")))
        });
        let response = match response {
            Ok(response) => response,
            Err(error) => return error.map(Part::Whole),
        };
        let own = own.transpose().map_err(|failure| self.refusal(&failure))?;
        let own = own.map(|likeliest| OwnReplies { likeliest, samples: Vec::new() });
        if let (Some(guard), Some(own)) = (self.guard_for(judged), &own) {
            guard
                .check_evidence(&own.likeliest)
                .map_err(|cause| Error::Failed(cause.to_string()))?;
        }
        if response.content_type() == "text/event-stream" {
            return self.stream(response, judged, own);
        }
        let reply = endpoint::read_json(response).map_err(|failure| self.refusal(&failure))?;
        if !has_choices(&reply, "message") || reply["choices"][0].is_null() {
            return Err(self.rubbish(&reply.to_string()));
        }
        let mut replies = BTreeMap::new();
        add_text(&mut replies, &reply, "message");
        let mut whole = vec![reply];
        self.amend(&mut whole, "message", &replies, judged, own)?;
        Ok(Part::Whole(Json(whole.remove(0)).into_response()))
    }

    /// Makes `body` what the upstream server is sent. `None` for a request that passes unchanged.
    fn prepare(
        &self,
        body: &mut Map<String, Value>,
        layouts: &[Layout],
    ) -> Relayed<Option<Judged>> {
        let Proxy { endpoint, interpreter, index, settings } = self.proxy;
        let named = body.entry("model").or_insert_with(|| endpoint.name().into()).clone();
        let has_own_keys =
            OWN_KEYS.iter().any(|key| body.get(*key).is_some_and(|it| !it.is_null()));
        // To add passages kr1 rewrites the messages, so it must be able to read them all.
        let question = match Question::read(body, layouts, false) {
            Err(refusal) if body.get("passages").is_some_and(|it| !it.is_null()) => {
                return Err(refusal);
            }
            Err(_) => match Question::read(body, layouts, true) {
                Err(refusal) if has_own_keys => return Err(refusal),
                read => read.ok().filter(|it| it.passages.is_some()),
            },
            Ok(question) => Some(question),
        };
        body.retain(|key, _| !OWN_KEYS.contains(&key.as_str()));
        let Some(mut question) = question else { return Ok(None) };
        let mut passages = question.take_passages(index.as_ref())?;
        passages.retain(|passage| !passage.text.trim().is_empty());
        if passages.is_empty() && !has_own_keys {
            return Ok(None);
        }
        let Question { conversation, own_answer, wants_note, is_prose, .. } = question;
        if conversation.as_sent.is_some() {
            defuse(&mut body["messages"]);
        } else if !passages.is_empty() {
            body["messages"] =
                json!(endpoint::messages(conversation.prompt(&passages), &settings.prompt));
        }
        let asked =
            Asked { wants_note, is_prose, ..Asked::new(conversation.question.trim(), passages) };
        let mut own_tokens = settings.answer_tokens();
        let is_guarded = interpreter.guard_for(&asked).is_some();
        if is_guarded {
            // A server with one model answers to any name. Another may have a model of that name.
            if named != endpoint.name() && !settings.model.is_empty() {
                let fault = format!("the guard was fitted for {} alone", endpoint.name());
                return Err(Refusal::of("model", fault).code("model_not_found"));
            }
            body["model"] = endpoint.name().into();
            let limits = ["max_completion_tokens", "max_tokens"].map(|key| body.get(key)?.as_u64());
            own_tokens =
                limits.into_iter().flatten().fold(own_tokens, |least, it| least.min(it as usize));
        }
        let wants_own = is_guarded || (own_answer == Some(true) && !asked.passages.is_empty());
        Ok(Some(Judged { conversation, asked, own_tokens: wants_own.then_some(own_tokens) }))
    }

    fn guard_for(&self, judged: Option<&Judged>) -> Option<&Guard> {
        self.proxy.interpreter.guard_for(&judged?.asked)
    }

    fn own_asking(&self, max_tokens: usize, asked: &Asked) -> Asking<'_> {
        let asking = Asking { max_tokens, ..self.proxy.settings.asking() };
        self.proxy.interpreter.guard_for(asked).map_or(asking, |guard| guard.own_asking(asking))
    }

    fn ask_alone(&self, judged: &Judged, asking: Asking) -> Result<Generation, Failure> {
        self.proxy.endpoint.ask(judged.conversation.prompt(&[]), asking, &self.canceller)
    }

    /// Sends chunks on as they come. It holds back the end, where a note belongs, and the whole
    /// of a reply that the guard may replace.
    fn stream(
        &self,
        response: ureq::Response,
        judged: Option<&Judged>,
        own: Option<OwnReplies>,
    ) -> Relayed<Part> {
        let may_be_replaced = self.guard_for(judged).zip(judged.zip(own.as_ref()));
        let mut holds = may_be_replaced.is_some_and(|(guard, (judged, own))| {
            guard.evidence == Evidence::Samples || guard.is_sure(&judged.asked.question, own)
        });
        let (mut held, mut replies) = (Vec::new(), BTreeMap::new());
        let mut has_finished = false;
        for line in BufReader::new(response.into_reader().take(MAX_STREAM_MIB << 20)).lines() {
            let line = line.map_err(|cause| self.refusal(&Failure::of_reading(&cause)))?;
            let Some(data) = line.strip_prefix("data:").map(str::trim) else { continue };
            if data == "[DONE]" {
                break;
            }
            let chunk: Value = data.parse().map_err(|_| self.rubbish(data))?;
            if !chunk["error"].is_null() {
                let error = self.proxy.endpoint.without_secrets(data).parse();
                return Ok(Part::Events(server_sent(
                    &[error.map_err(|_| self.rubbish(data))?],
                    true,
                )));
            }
            if !has_choices(&chunk, "delta") {
                return Err(self.rubbish(data));
            }
            has_finished |= add_text(&mut replies, &chunk, "delta");
            holds |= has_finished && judged.is_some();
            if holds {
                held.push(chunk);
            } else if self.sender.blocking_send(Part::Events(server_sent(&[chunk], false))).is_err()
            {
                break;
            }
        }
        if !has_finished {
            return Err(self.refusal(&Failure::Broken("its stream broke off".to_owned())));
        }
        self.amend(&mut held, "delta", &replies, judged, own)?;
        Ok(Part::Events(server_sent(&held, true)))
    }

    /// Puts the guard's choices, the notes and the `kr1` object into a reply's last chunks. `key` is
    /// where a choice has its text.
    fn amend(
        &self,
        chunks: &mut Vec<Value>,
        key: &str,
        replies: &BTreeMap<u64, Generation>,
        judged: Option<&Judged>,
        mut own: Option<OwnReplies>,
    ) -> Relayed<()> {
        let Some(judged) = judged else { return Ok(()) };
        if let Some(own) = &mut own {
            own.samples = self.samples(judged, replies, &own.likeliest)?;
        }
        let answer = |reply| self.proxy.interpreter.answer(&judged.asked, reply, own.as_ref());
        let answers: BTreeMap<u64, Answer> =
            replies.iter().map(|(&at, it)| (at, answer(it))).collect();
        chunks.retain_mut(|chunk| {
            let Some(choices) = chunk["choices"].as_array_mut().filter(|it| !it.is_empty()) else {
                return true;
            };
            choices.retain_mut(|choice| amend_choice(choice, key, &answers[&index_of(choice)]));
            !choices.is_empty()
        });
        if let (Some(last), Some(answer)) = (chunks.last_mut(), answers.values().next()) {
            last["kr1"] = kr1_object(answer, own.is_some());
        }
        Ok(())
    }

    /// Only where the guard has a conflict to settle, and no log-probabilities to go by.
    fn samples(
        &self,
        judged: &Judged,
        replies: &BTreeMap<u64, Generation>,
        own: &Generation,
    ) -> Relayed<Vec<Generation>> {
        let (Some(guard), Some(tokens)) = (self.guard_for(Some(judged)), judged.own_tokens) else {
            return Ok(Vec::new());
        };
        let askings = guard.sample_askings(self.own_asking(tokens, &judged.asked));
        let is_contested = |reply| guard.contested(judged.asked.prompt(), reply, own).is_some();
        if askings.is_empty() || !replies.values().any(is_contested) {
            return Ok(Vec::new());
        }
        let samples = thread::scope(|scope| {
            let ask = |asking| scope.spawn(move || self.ask_alone(judged, asking));
            let threads: Vec<_> = askings.into_iter().map(ask).collect();
            threads
                .into_iter()
                .map(|it| it.join().expect("asking does not panic"))
                .collect::<Result<_, _>>()
        });
        samples.map_err(|failure| self.refusal(&failure))
    }

    /// The upstream server's own error, if it is about the client's request.
    fn passed_on(&self, response: ureq::Response) -> Relayed<Response> {
        let status = StatusCode::from_u16(response.status()).unwrap_or(StatusCode::BAD_GATEWAY);
        // A refused key is ours and not the client's, and the error may quote a part of it.
        if status.as_u16() < 400 || matches!(status.as_u16(), 401 | 403) {
            return Err(match endpoint::read_json(response) {
                Err(failure) => self.refusal(&failure),
                Ok(body) => self.rubbish(&body.to_string()),
            });
        }
        let retry_after = response.header("retry-after").and_then(|it| it.parse().ok());
        let text = endpoint::read_text(response).map_err(|failure| self.refusal(&failure))?;
        let mut response = match self.proxy.endpoint.without_secrets(&text).parse() {
            Ok(body @ Value::Object(_)) => (status, Json(body)).into_response(),
            _ => Refusal::new(status, format!("the upstream server gave status {status}"))
                .into_response(),
        };
        if let Some(time) = retry_after {
            response.headers_mut().insert(header::RETRY_AFTER, time);
        }
        Ok(response)
    }

    fn rubbish(&self, text: &str) -> Refusal {
        self.refusal(&Failure::Broken(format!("the reply is not a chat completion: {text}")))
    }

    /// The cause goes to the log, since it may name the operator's hosts.
    fn refusal(&self, failure: &Failure) -> Refusal {
        if !self.sender.is_closed() {
            note(&format!("error: upstream: {}", self.proxy.endpoint.safe(failure.cause())));
        }
        let what = match failure {
            Failure::TimedOut => {
                let message = "the upstream server did not answer in time";
                return Refusal::new(StatusCode::GATEWAY_TIMEOUT, message).code("upstream_timeout");
            }
            Failure::Transient(..) => "is unavailable, or broke the connection",
            Failure::Invalid(_) | Failure::Refused(_) | Failure::Filtered => {
                "refused kr1's request"
            }
            Failure::Broken(_) => "cannot be reached, or gave no whole chat completion",
        };
        let message = format!("the upstream server {what}; kr1's log has the cause");
        Refusal::new(StatusCode::BAD_GATEWAY, message).code("upstream_error")
    }
}

/// Whether a reply or a chunk has the shape that the rest counts on.
fn has_choices(reply: &Value, key: &str) -> bool {
    let is_choice = |choice: &Value| {
        choice[key].is_object() || (key == "delta" && choice.is_object() && choice[key].is_null())
    };
    reply["choices"].as_array().is_some_and(|choices| choices.iter().all(is_choice))
}

fn index_of(choice: &Value) -> u64 {
    choice["index"].as_u64().unwrap_or(0)
}

/// Adds each choice's text to its reply. Returns whether one of them has finished.
fn add_text(replies: &mut BTreeMap<u64, Generation>, chunk: &Value, key: &str) -> bool {
    let mut has_finished = false;
    for choice in chunk["choices"].as_array().into_iter().flatten() {
        let reply = replies.entry(index_of(choice)).or_default();
        reply.text += choice[key]["content"].as_str().unwrap_or("");
        let Some(reason) = choice["finish_reason"].as_str() else { continue };
        (has_finished, reply.ended) = (true, reason != "length");
        // Such a reply is no answer, and is left as it is.
        if matches!(reason, "tool_calls" | "function_call" | "content_filter") {
            reply.text.clear();
        }
    }
    has_finished
}

/// Returns whether this part of a choice is still to be sent.
fn amend_choice(choice: &mut Value, key: &str, answer: &Answer) -> bool {
    let is_last = key == "message" || !choice["finish_reason"].is_null();
    if is_last && answer.guarded {
        choice[key] = json!({"role": "assistant", "content": answer.reply});
        (choice["finish_reason"], choice["logprobs"]) = ("stop".into(), Value::Null);
    } else if let Some(note) = answer.note.as_ref().filter(|_| is_last) {
        let text = choice[key]["content"].as_str().unwrap_or("");
        choice[key]["content"] = format!("{text}\n\n{note}").into();
    }
    is_last || !answer.guarded
}

/// Keeps the passages inside an application's messages from opening a turn.
fn defuse(messages: &mut Value) {
    for content in
        messages.as_array_mut().into_iter().flatten().filter_map(|it| it.get_mut("content"))
    {
        let texts = match content {
            Value::Array(parts) => parts.iter_mut().filter_map(|it| it.get_mut("text")).collect(),
            text => vec![text],
        };
        for text in texts {
            if let Value::String(text) = text {
                *text = endpoint::defuse(text);
            }
        }
    }
}
