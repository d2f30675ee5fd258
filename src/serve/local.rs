//! One chat completion by a local model: a request becomes work for the decoder, and its events
//! become the reply.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use kr1_engine::{Job, Policy};
use serde_json::{Map, Value, json};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::decoder::{Choice, Draft, Ending, Event, Permit, Queue};
use super::layouts::Layout;
use super::request::{Decoding, Question};
use super::response::{Refusal, event_stream, kr1_object, server_sent};
use crate::Error;
use crate::answer::{Answer, Asked, Interpreter, PreparedPrompt, PromptBuilder};
use crate::grade::TokenLogProb;
use crate::guard::OwnReplies;

pub(super) struct LocalModel {
    pub prompts: PromptBuilder,
    pub interpreter: Interpreter,
    pub queue: Queue,
    /// The trained model's name, then any starting model's.
    pub names: Vec<String>,
    pub searches: bool,
}

/// A folder goes by its last name, which keeps the machine's paths private.
pub(super) fn names(model: &str, has_start: bool) -> Vec<String> {
    let folder = Path::new(model).canonicalize().ok();
    let name = folder.as_deref().and_then(Path::file_name);
    let trained = name.map_or(model.into(), |name| name.to_string_lossy()).into_owned();
    let start = has_start.then(|| format!("{trained}-start"));
    [trained].into_iter().chain(start).collect()
}

/// `pending` suspends the client's timeout, and is kept until the reply's last byte is sent.
pub(super) async fn complete(
    model: Arc<LocalModel>,
    body: Map<String, Value>,
    layouts: Arc<[Layout]>,
    place: Permit,
    pending: impl Send + 'static,
) -> Result<Response, Refusal> {
    // Retrieves and tokenizes on another thread, which keeps the place even if the client leaves.
    let begin = tokio::task::spawn_blocking(move || {
        let (writer, replies) = Writer::new(model, body, &layouts)?;
        let events = writer.model.queue.submit(replies, place);
        Ok::<_, Refusal>((writer, events))
    });
    let (mut writer, mut events) = begin.await.map_err(|it| Error::Failed(it.to_string()))??;
    loop {
        match events.recv().await.ok_or_else(Refusal::stopping)? {
            Event::Failed(error) => return Err(error.into()),
            Event::Finished(drafts) => return Ok(Json(writer.whole(&drafts)).into_response()),
            Event::Started if writer.decoding.streams => break,
            Event::Started | Event::Text { .. } => {}
        }
    }
    let events = tokio_stream::once(Event::Started).chain(UnboundedReceiverStream::new(events));
    Ok(event_stream(events.map(move |event| writer.server_sent(event)), pending))
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}

/// Writes the reply to one request.
struct Writer {
    model: Arc<LocalModel>,
    decoding: Decoding,
    asked: Asked,
    prompt_tokens: usize,
    /// The keys that the reply and each of its chunks begin with.
    head: Value,
    wants_own: bool,
    /// Whether text is sent as it grows.
    is_live: bool,
}

/// One choice, as the client gets it.
struct Finished {
    answer: Answer,
    finish_reason: &'static str,
    log_probs: Value,
}

impl Writer {
    /// With the replies that the decoder is to write.
    fn new(
        model: Arc<LocalModel>,
        body: Map<String, Value>,
        layouts: &[Layout],
    ) -> Result<(Self, Vec<Choice>), Refusal> {
        let LocalModel { prompts, interpreter, names, searches, .. } = &*model;
        let mut question = Question::read(&body, layouts, false)?;
        let decoding = Decoding::read(body, interpreter.style)?;
        // Any other name gets the trained model, because many tools have a name built in.
        let start = names.get(1).filter(|&name| Some(name) == decoding.model.as_ref());
        let passages = question.take_passages(prompts.index.as_ref().filter(|_| !searches))?;
        let PreparedPrompt { prompt, own_prompt, asked } =
            prompts.prepare(&question.conversation, passages)?;
        let Question { wants_note, is_prose, own_answer, .. } = question;
        let (is_trained, is_greedy) = (start.is_none(), decoding.temperature == 0.0);
        let asked = Asked { is_trained, is_greedy, is_prose, wants_note, ..asked };
        let may_withhold = interpreter.may_withhold(&asked);
        if may_withhold && (!is_greedy || decoding.choices > 1) {
            let param = if decoding.choices > 1 { "n" } else { "temperature" };
            return Err(Refusal::of(param, "with --max-error, only the likeliest reply is given"));
        }
        let is_guarded = interpreter.guard_for(&asked).is_some();
        let wants_own = own_answer.unwrap_or(is_trained && interpreter.is_calibrated());
        let head = json!({
            "id": format!("chatcmpl-{:016x}", random()),
            "object": if decoding.streams { "chat.completion.chunk" } else { "chat.completion" },
            "created": jiff::Timestamp::now().as_second(),
            "model": start.unwrap_or(&names[0]),
        });
        let writer = Self {
            wants_own: is_guarded || (wants_own && !searches),
            // What was sent cannot be taken back, so a reply that may be replaced comes in one piece.
            is_live: decoding.streams && !may_withhold && !is_guarded && !searches,
            prompt_tokens: prompt.len(),
            model: Arc::clone(&model),
            decoding,
            asked,
            head,
        };
        let replies = writer.replies(&prompt, &own_prompt, is_guarded)?;
        Ok((writer, replies))
    }

    /// The choices, then any reply to the question alone, which is decoded as in evaluation.
    fn replies(
        &self,
        prompt: &[u32],
        own_prompt: &[u32],
        is_guarded: bool,
    ) -> Result<Vec<Choice>, Refusal> {
        let (prompts, decoding) = (&self.model.prompts, &self.decoding);
        let mut sampling = prompts.greedy(prompt);
        (sampling.temperature, sampling.top_p) = (decoding.temperature, decoding.top_p);
        sampling.top_k = decoding.top_k;
        sampling.max_tokens = decoding.max_tokens.unwrap_or(sampling.max_tokens);
        let room = prompts.positions - prompt.len();
        if sampling.max_tokens > room {
            let fault = format!("after this prompt the model has room for only {room} tokens");
            return Err(Refusal::of("max_tokens", fault).code("context_length_exceeded"));
        }
        let job = |prompt: &[u32], sampling, seed| {
            let mut job = Job::new(prompt.to_vec(), sampling);
            job.policy = if self.asked.is_trained { Policy::Current } else { Policy::Reference };
            job.seed = seed;
            job
        };
        let (seed, stops) = (decoding.seed.unwrap_or_else(random), Arc::from(&decoding.stops[..]));
        let choice = |index: u64| {
            let job = job(prompt, sampling.clone(), seed.wrapping_add(index << 32));
            Choice::new(job, Arc::clone(&stops), self.is_live)
        };
        let mut replies: Vec<_> = (0..decoding.choices as u64).map(choice).collect();
        if self.wants_own && own_prompt != prompt {
            let (mut greedy, mut own_stops) = (prompts.greedy(own_prompt), Arc::default());
            // The client may be given this one, so it keeps to the client's limits.
            if is_guarded {
                (greedy.max_tokens, own_stops) =
                    (greedy.max_tokens.min(sampling.max_tokens), stops);
            }
            replies.push(Choice::new(job(own_prompt, greedy, 0), own_stops, false));
        }
        Ok(replies)
    }

    /// The choices, and the usage.
    fn finish(&mut self, drafts: &[Draft]) -> (Vec<Finished>, Value) {
        let (drafts, own) = drafts.split_at(self.decoding.choices);
        self.asked.passages.extend(drafts[0].found.iter().cloned());
        let own =
            own.first().map(|it| OwnReplies { likeliest: it.reply.clone(), samples: Vec::new() });
        let finish = |draft: &Draft| {
            let answer = self.model.interpreter.answer(&self.asked, &draft.reply, own.as_ref());
            let is_its_own = !answer.guarded && answer.reply.starts_with(&draft.reply.text);
            let is_cut = is_its_own && draft.ending == Ending::Length;
            let entry = |TokenLogProb { token, logprob }: &TokenLogProb| json!({"token": token, "logprob": logprob, "bytes": token.as_bytes(), "top_logprobs": []});
            let given = own.as_ref().filter(|_| answer.guarded).map(|own| &own.likeliest);
            let given = given.or(is_its_own.then_some(&draft.reply));
            let log_probs = given.filter(|_| self.decoding.log_probs).map(|reply| {
                // As at OpenAI, the end token is left out.
                let tokens = &reply.tokens[..reply.tokens.len() - usize::from(reply.ended)];
                json!({"content": tokens.iter().map(entry).collect::<Value>()})
            });
            Finished {
                answer,
                finish_reason: if is_cut { "length" } else { "stop" },
                log_probs: json!(log_probs),
            }
        };
        let read = self.prompt_tokens;
        let written: usize = drafts.iter().map(|draft| draft.reply.tokens.len()).sum();
        let usage = json!({
            "prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written,
        });
        (drafts.iter().map(finish).collect(), usage)
    }

    fn whole(&mut self, drafts: &[Draft]) -> Value {
        let (choices, usage) = self.finish(drafts);
        let choice = |(index, it): (usize, &Finished)| {
            let message = json!({"role": "assistant", "content": it.answer.reply});
            json!({"index": index, "message": message, "logprobs": it.log_probs, "finish_reason": it.finish_reason})
        };
        let mut whole = self.head.clone();
        whole["choices"] = choices.iter().enumerate().map(choice).collect();
        (whole["usage"], whole["kr1"]) = (usage, kr1_object(&choices[0].answer, self.wants_own));
        whole
    }

    fn server_sent(&mut self, event: Event) -> String {
        let is_last = matches!(event, Event::Finished(_) | Event::Failed(_));
        let chunks = match event {
            Event::Started => (0..self.decoding.choices)
                .map(|index| self.chunk(index, json!({"role": "assistant", "content": ""}), None))
                .collect(),
            Event::Text { reply, text } => vec![self.chunk(reply, json!({"content": text}), None)],
            Event::Finished(drafts) => self.last_chunks(&drafts),
            Event::Failed(error) => vec![Refusal::from(error).body()],
        };
        server_sent(&chunks, is_last)
    }

    fn last_chunks(&mut self, drafts: &[Draft]) -> Vec<Value> {
        let (choices, usage) = self.finish(drafts);
        let mut chunks = Vec::new();
        for (index, (choice, draft)) in choices.iter().zip(drafts).enumerate() {
            let unsent =
                &choice.answer.reply[if self.is_live { draft.reply.text.len() } else { 0 }..];
            if !unsent.is_empty() {
                chunks.push(self.chunk(index, json!({"content": unsent}), None));
            }
            let mut last = self.chunk(index, json!({}), Some(choice.finish_reason));
            last["choices"][0]["logprobs"] = choice.log_probs.clone();
            chunks.push(last);
        }
        if self.decoding.streams_usage {
            let mut chunk = self.head.clone();
            (chunk["choices"], chunk["usage"]) = (json!([]), usage);
            chunks.push(chunk);
        }
        chunks.last_mut().expect("there is at least one choice")["kr1"] =
            kr1_object(&choices[0].answer, self.wants_own);
        chunks
    }

    fn chunk(&self, index: usize, delta: Value, reason: Option<&str>) -> Value {
        let mut chunk = self.head.clone();
        chunk["choices"] = json!([{"index": index, "delta": delta, "finish_reason": reason}]);
        chunk
    }
}
