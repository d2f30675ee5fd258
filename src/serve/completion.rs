//! One chat completion: a request becomes work for the decoder, and its events become the reply.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::mem::take;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use kr1_engine::{Job, Policy};
use serde_json::{Value, json};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::decoder::{Choice, Event, Permit};
use super::refusal::Refusal;
use super::request::Request;
use super::routes::App;
use crate::Error;
use crate::answer::{Draft, Ending, PreparedPrompt, PromptBuilder};

/// `pending` suspends the client's timeout, and is kept until the reply's last byte is sent.
pub(super) async fn complete(
    app: Arc<App>,
    mut request: Request,
    pending: impl Send + 'static,
) -> Result<Response, Refusal> {
    let (model, policy) = app.models.choose(request.model.as_deref());
    let is_trained = policy == Policy::Current;
    let may_abstain = is_trained && app.interpreter.threshold().is_some();
    if may_abstain && (request.temperature > 0.0 || request.choices > 1) {
        let param = if request.choices > 1 { "n" } else { "temperature" };
        return Err(Refusal::of(param, "with --max-error, only the likeliest reply is given"));
    }
    let wants_own = request.own_answer.unwrap_or(is_trained && app.interpreter.is_calibrated());
    let place = app.queue.reserve().ok_or_else(|| {
        Refusal::new(StatusCode::TOO_MANY_REQUESTS, "the queue is full; try again shortly")
            .code("rate_limit_exceeded")
    })?;
    let (prepared, place) =
        prepare(Arc::clone(&app.prompts), &mut request, wants_own, place).await?;
    // What was sent cannot be taken back, so a reply that may be withheld is not sent as it grows.
    let is_live = request.streams && !may_abstain;
    let replies = replies(&app.prompts, &request, &prepared, policy, is_live)?;
    let mut events = app.queue.submit(replies, place);
    let head = json!({
        "id": format!("chatcmpl-{:016x}", random()),
        "object": if request.streams { "chat.completion.chunk" } else { "chat.completion" },
        "created": jiff::Timestamp::now().as_second(),
        "model": model,
    });
    let writer = Writer { app, request, prepared, head, wants_own, is_live };
    loop {
        match events.recv().await.ok_or_else(Refusal::stopping)? {
            Event::Failed(error) => return Err(error.into()),
            Event::Finished(drafts) => return Ok(Json(writer.whole(&drafts)).into_response()),
            Event::Started if writer.request.streams => break,
            Event::Started | Event::Text { .. } => {}
        }
    }
    let events = tokio_stream::once(Event::Started).chain(UnboundedReceiverStream::new(events));
    let body = Body::from_stream(events.map(move |event| {
        let _kept = &pending;
        Ok::<_, Infallible>(writer.server_sent(event))
    }));
    let headers =
        [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    // Without it, nginx holds a stream back until its buffer is full.
    let unbuffered = [("x-accel-buffering", "no")];
    Ok((headers, unbuffered, body).into_response())
}

/// Retrieves and tokenizes on another thread, which keeps the place even if the client leaves.
async fn prepare(
    prompts: Arc<PromptBuilder>,
    request: &mut Request,
    wants_own: bool,
    place: Permit,
) -> Result<(PreparedPrompt, Permit), Refusal> {
    let (earlier, question) = (take(&mut request.earlier), take(&mut request.question));
    let passages = request.passages.take();
    let work = tokio::task::spawn_blocking(move || {
        let passages = passages.map_or_else(|| prompts.retrieve(&question), Ok);
        let passages = passages.map_err(|cause| Refusal::from(cause).code("retrieval_failed"))?;
        Ok((prompts.prepare(&earlier, &question, passages, wants_own)?, place))
    });
    work.await.map_err(|cause| Error::Failed(cause.to_string()))?
}

/// The choices, then any reply to the question alone, which is decoded as in evaluation.
fn replies(
    prompts: &PromptBuilder,
    request: &Request,
    prepared: &PreparedPrompt,
    policy: Policy,
    is_live: bool,
) -> Result<Vec<Choice>, Refusal> {
    let mut sampling = prompts.greedy(&prepared.prompt);
    (sampling.temperature, sampling.top_p) = (request.temperature, request.top_p);
    sampling.top_k = request.top_k;
    sampling.max_tokens = request.max_tokens.unwrap_or(sampling.max_tokens);
    let room = prompts.positions - prepared.prompt.len();
    if sampling.max_tokens > room {
        let fault = format!("after this prompt the model has room for only {room} tokens");
        return Err(Refusal::of("max_tokens", fault).code("context_length_exceeded"));
    }
    let job = |prompt: &[u32], sampling, seed| {
        let mut job = Job::new(prompt.to_vec(), sampling);
        (job.policy, job.seed) = (policy, seed);
        job
    };
    let (seed, stops) = (request.seed.unwrap_or_else(random), Arc::from(&request.stops[..]));
    let choices = (0..request.choices as u64).map(|index| {
        let job = job(&prepared.prompt, sampling.clone(), seed.wrapping_add(index << 32));
        Choice::new(job, Arc::clone(&stops), is_live)
    });
    let own = |prompt| Choice::new(job(prompt, prompts.greedy(prompt), 0), Arc::default(), false);
    Ok(choices.chain(prepared.own_prompt.as_deref().map(own)).collect())
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}

struct Writer {
    app: Arc<App>,
    request: Request,
    prepared: PreparedPrompt,
    /// The keys that the reply and each of its chunks begin with.
    head: Value,
    wants_own: bool,
    is_live: bool,
}

struct Outcome {
    /// Each choice's text and finish reason.
    choices: Vec<(String, &'static str)>,
    usage: Value,
    kr1: Value,
}

impl Writer {
    fn outcome(&self, drafts: &[Draft]) -> Outcome {
        let (drafts, own) = drafts.split_at(self.request.choices);
        let answer = self.app.interpreter.answer(&self.prepared, &drafts[0], own.first());
        let reason = |draft: &Draft| if draft.ending == Ending::Length { "length" } else { "stop" };
        let mut choices: Vec<_> = drafts.iter().map(|it| (it.text.clone(), reason(it))).collect();
        if answer.reply != drafts[0].text {
            choices[0] = (answer.reply.clone(), "stop");
        }
        let mut kr1 = json!(answer);
        let is_own = |key: &str| matches!(key, "own_answer" | "own_confidence" | "conflict");
        (kr1.as_object_mut().expect("an answer is a struct"))
            .retain(|key, _| key != "reply" && (self.wants_own || !is_own(key)));
        let read = self.prepared.prompt.len();
        let written: usize = drafts.iter().map(|draft| draft.log_probs.len()).sum();
        let usage = json!({
            "prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written,
        });
        Outcome { choices, usage, kr1 }
    }

    fn whole(&self, drafts: &[Draft]) -> Value {
        let Outcome { choices, usage, kr1 } = self.outcome(drafts);
        let choice = |(index, (text, reason))| {
            let message = json!({"role": "assistant", "content": text});
            json!({"index": index, "message": message, "logprobs": null, "finish_reason": reason})
        };
        let mut whole = self.head.clone();
        whole["choices"] = choices.into_iter().enumerate().map(choice).collect();
        (whole["usage"], whole["kr1"]) = (usage, kr1);
        whole
    }

    fn server_sent(&self, event: Event) -> String {
        let is_last = matches!(event, Event::Finished(_) | Event::Failed(_));
        let chunks = match event {
            Event::Started => (0..self.request.choices)
                .map(|index| self.chunk(index, json!({"role": "assistant", "content": ""}), None))
                .collect(),
            Event::Text { reply, text } => vec![self.chunk(reply, json!({"content": text}), None)],
            Event::Finished(drafts) => self.last_chunks(&drafts),
            Event::Failed(error) => vec![Refusal::from(error).body()],
        };
        let lines = chunks.iter().map(Value::to_string).chain(is_last.then(|| "[DONE]".to_owned()));
        lines.map(|line| format!("data: {line}\n\n")).collect()
    }

    fn last_chunks(&self, drafts: &[Draft]) -> Vec<Value> {
        let Outcome { choices, usage, kr1 } = self.outcome(drafts);
        let mut chunks = Vec::new();
        for (index, (text, reason)) in choices.into_iter().enumerate() {
            if !self.is_live {
                chunks.push(self.chunk(index, json!({"content": text}), None));
            }
            chunks.push(self.chunk(index, json!({}), Some(reason)));
        }
        if self.request.streams_usage {
            let mut chunk = self.head.clone();
            (chunk["choices"], chunk["usage"]) = (json!([]), usage);
            chunks.push(chunk);
        }
        chunks.last_mut().expect("there is at least one choice")["kr1"] = kr1;
        chunks
    }

    fn chunk(&self, index: usize, delta: Value, reason: Option<&str>) -> Value {
        let mut chunk = self.head.clone();
        chunk["choices"] = json!([{"index": index, "delta": delta, "finish_reason": reason}]);
        chunk
    }
}
