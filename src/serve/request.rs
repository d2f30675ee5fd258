//! Reads the body of `POST /v1/chat/completions`.

use std::ops::RangeInclusive;

use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::layouts::{self, Layout};
use super::response::Refusal;
use crate::answer::{Conversation, Index};
use crate::data::Passage;
use crate::grade::Style;
use crate::model::prompt::{Message, Speaker};

const MAX_CHOICES: usize = 8;
const MAX_STOPS: usize = 16;
const MAX_STOP_BYTES: usize = 256;
/// Below this a temperature or top-p leaves only the likeliest token, and f32 would underflow.
const AS_GOOD_AS_ZERO: f32 = 1e-5;
/// Keys that clients send which have no bearing on the reply.
const IGNORED: [&str; 9] = [
    "user",
    "metadata",
    "store",
    "service_tier",
    "parallel_tool_calls",
    "prompt_cache_key",
    "safety_identifier",
    "cache_prompt",
    "keep_alive",
];
/// The keys that only kr1 knows.
pub(super) const OWN_KEYS: [&str; 3] = ["passages", "own_answer", "note"];

type Checked<T> = Result<T, Refusal>;

/// What is asked, whoever is to answer it.
pub(super) struct Question {
    pub conversation: Conversation,
    /// `None` leaves them to the index.
    pub passages: Option<Vec<Passage>>,
    pub own_answer: Option<bool>,
    pub wants_note: bool,
    /// False where a program reads the reply.
    pub is_prose: bool,
}

impl Question {
    /// With `skips_others`, turns that kr1 cannot read, such as tool calls, are passed over.
    pub fn read(
        body: &Map<String, Value>,
        layouts: &[Layout],
        skips_others: bool,
    ) -> Checked<Self> {
        let is_read = |key: &str| OWN_KEYS.contains(&key) || key == "messages";
        let read = body.iter().filter(|(key, _)| is_read(key));
        let mut keys = Keys(read.map(|(key, value)| (key.clone(), value.clone())).collect());
        let mut messages: Vec<Value> = keys.take("messages")?.unwrap_or_default();
        if skips_others && messages.last().is_some_and(|last| turn(last).is_ok()) {
            messages.retain(|message| turn(message).is_ok());
        }
        let mut conversation = conversation(messages)?;
        let given: Option<Vec<Value>> = keys.take("passages")?;
        let is_housekeeping = layouts::is_housekeeping(&conversation.question);
        let passages = match given {
            Some(given) => Some(given.into_iter().map(passage).collect::<Checked<_>>()?),
            None if is_housekeeping => Some(Vec::new()),
            None => layouts::take_passages(&mut conversation, layouts),
        };
        let format = body.get("response_format").and_then(|format| format["type"].as_str());
        Ok(Self {
            conversation,
            passages,
            own_answer: keys.take("own_answer")?,
            wants_note: keys.take("note")?.unwrap_or(true),
            is_prose: !is_housekeeping && format.is_none_or(|it| it == "text"),
        })
    }

    /// Its own passages, or else the index's.
    pub fn take_passages(&mut self, index: Option<&Index>) -> Checked<Vec<Passage>> {
        let Conversation { earlier, question, .. } = &self.conversation;
        match (self.passages.take(), index) {
            (None, Some(index)) => (index.retrieve(earlier, question))
                .map_err(|cause| Refusal::from(cause).code("retrieval_failed")),
            (passages, _) => Ok(passages.unwrap_or_default()),
        }
    }
}

pub(super) fn json_object(body: &[u8]) -> Checked<Map<String, Value>> {
    serde_json::from_slice(body).map_err(|cause| {
        let cause = if cause.is_data() { String::new() } else { format!(": {cause}") };
        Refusal::new(StatusCode::BAD_REQUEST, format!("the body is not a JSON object{cause}"))
    })
}

/// How a local model is to decode.
pub(super) struct Decoding {
    pub model: Option<String>,
    pub log_probs: bool,
    pub temperature: f32,
    pub top_p: f32,
    pub top_k: Option<usize>,
    pub seed: Option<u64>,
    pub max_tokens: Option<usize>,
    pub stops: Vec<String>,
    pub choices: usize,
    pub streams: bool,
    pub streams_usage: bool,
}

impl Decoding {
    /// `style` is the one that the model is served in.
    pub fn read(mut body: Map<String, Value>, style: Style) -> Checked<Self> {
        body.retain(|key, _| key != "messages" && !OWN_KEYS.contains(&key.as_str()));
        let mut keys = Keys(body);
        keys.refuse_tools()?;
        keys.check_thinking(style == Style::Reasoning)?;
        // How vLLM and llama.cpp spell "no limit".
        keys.0.retain(|key, value| match key.as_str() {
            "top_k" => *value != -1 && *value != 0,
            "max_tokens" | "max_completion_tokens" => *value != -1,
            _ => true,
        });
        let temperature = keys.within("temperature", 0.0..=2.0)?.unwrap_or(0.0);
        let top_p = keys.within("top_p", 0.0..=1.0)?.unwrap_or(1.0);
        let is_greedy = temperature < AS_GOOD_AS_ZERO || top_p < AS_GOOD_AS_ZERO;
        let positive = || 1..=u32::MAX as usize;
        let older_limit = keys.within("max_tokens", positive())?;
        let options: Option<Map<String, Value>> = keys.take("stream_options")?;
        let request = Self {
            model: keys.take("model")?,
            log_probs: keys.take("logprobs")?.unwrap_or(false),
            temperature: if is_greedy { 0.0 } else { temperature },
            top_p: if is_greedy { 1.0 } else { top_p },
            top_k: keys.within("top_k", positive())?,
            seed: keys.take::<i128>("seed")?.map(|seed| seed as u64),
            max_tokens: keys.within("max_completion_tokens", positive())?.or(older_limit),
            stops: keys.take("stop")?.map(stops).transpose()?.unwrap_or_default(),
            choices: keys.within("n", 1..=MAX_CHOICES)?.unwrap_or(1),
            streams: keys.take("stream")?.unwrap_or(false),
            streams_usage: Keys(options.unwrap_or_default()).take("include_usage")? == Some(true),
        };
        match keys.0.iter().find(|(key, value)| !changes_nothing(key, value)) {
            Some((key, _)) => Err(unsupported(key, "kr1 does not support this")),
            None => Ok(request),
        }
    }
}

/// The keys of an object that have not been read yet. A null is as good as no key.
struct Keys(Map<String, Value>);

impl Keys {
    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Checked<Option<T>> {
        let value = self.0.shift_remove(key).unwrap_or_default();
        serde_json::from_value(value).map_err(|cause| Refusal::of(key, cause))
    }

    fn within<T>(&mut self, key: &str, range: RangeInclusive<T>) -> Checked<Option<T>>
    where
        T: DeserializeOwned + PartialOrd + std::fmt::Display,
    {
        match self.take(key)? {
            Some(value) if !range.contains(&value) => {
                Err(Refusal::of(key, format!("must be from {} to {}", range.start(), range.end())))
            }
            value => Ok(value),
        }
    }

    /// Tools on offer are left unused, as any model may leave them. A call cannot be demanded.
    fn refuse_tools(&mut self) -> Checked<()> {
        for (key, choice) in [("tools", "tool_choice"), ("functions", "function_call")] {
            self.take::<Vec<Value>>(key)?;
            if self.take::<Value>(choice)?.is_some_and(|it| it != "none" && it != "auto") {
                return Err(unsupported(choice, "kr1 calls no tools; use \"auto\" or \"none\""));
            }
        }
        Ok(())
    }

    /// The style decides whether the model thinks, so a request may only agree with it.
    fn check_thinking(&mut self, thinks: bool) -> Checked<()> {
        const OPTIONS: &str = "chat_template_kwargs";
        let fault = match thinks {
            true => "this model is served in the reasoning style, and always thinks",
            false => "this model is not served in the reasoning style, and never thinks",
        };
        let mut options = Keys(self.take(OPTIONS)?.unwrap_or_default());
        let effort: Option<String> = self.take("reasoning_effort")?;
        for (key, asked) in [
            (OPTIONS, options.take("enable_thinking")?),
            ("reasoning_effort", effort.map(|effort| effort != "none")),
            ("think", self.take("think")?),
        ] {
            if asked == Some(!thinks) {
                return Err(unsupported(key, fault));
            }
        }
        match options.0.keys().next() {
            Some(other) => Err(unsupported(OPTIONS, &format!("kr1 does not support {other}"))),
            None => Ok(()),
        }
    }
}

fn unsupported(key: &str, fault: &str) -> Refusal {
    Refusal::of(key, fault).code("unsupported_parameter")
}

/// Many clients spell out the defaults of features that they do not use.
fn changes_nothing(key: &str, value: &Value) -> bool {
    value.is_null()
        || match key {
            "frequency_penalty" | "presence_penalty" | "top_logprobs" => *value == 0.0,
            "min_p" | "top_a" | "min_tokens" | "mirostat" => *value == 0.0,
            "repetition_penalty" | "repeat_penalty" | "length_penalty" => *value == 1.0,
            "typical_p" | "best_of" => *value == 1.0,
            "echo" | "use_beam_search" | "ignore_eos" => *value == false,
            "logit_bias" => *value == json!({}),
            "stop_token_ids" => *value == json!([]),
            "response_format" => value["type"] == "text",
            "modalities" => *value == json!(["text"]),
            _ => IGNORED.contains(&key),
        }
}

/// The question, which is the last message that is not the system's, and all the other turns.
fn conversation(messages: Vec<Value>) -> Checked<Conversation> {
    let numbered = |(at, message)| {
        turn(message).map_err(|fault| Refusal::of(&format!("messages[{at}]"), fault))
    };
    let mut turns = messages.iter().enumerate().map(numbered).collect::<Checked<Vec<_>>>()?;
    match turns.iter().rposition(|turn| turn.role != Speaker::System) {
        Some(last) if turns[last].role == Speaker::User => {
            let question = turns.remove(last).content;
            Ok(Conversation { earlier: turns, question, as_sent: None })
        }
        _ => Err(Refusal::of("messages", "must end with the user's question")),
    }
}

fn turn(message: &Value) -> Result<Message, &'static str> {
    let speaker = serde::Deserialize::deserialize(&message["role"])
        .map_err(|_| "the role must be system, developer, user or assistant")?;
    if message["tool_calls"].as_array().is_some_and(|calls| !calls.is_empty()) {
        return Err("kr1 does not support tools");
    }
    let text = match &message["content"] {
        Value::Array(parts) => (parts.iter())
            .map(|part| part["text"].as_str().filter(|_| part["type"] == "text"))
            .collect::<Option<Vec<_>>>()
            .map(|texts| texts.join("\n")),
        content => content.as_str().map(str::to_owned),
    };
    Ok(Message::new(speaker, text.ok_or("the content must be a string or a list of text parts")?))
}

fn passage(value: Value) -> Checked<Passage> {
    match value {
        Value::String(text) => Some(Passage::new(text)),
        Value::Object(_) => serde_json::from_value(value).ok(),
        _ => None,
    }
    .ok_or_else(|| {
        Refusal::of(
            "passages",
            "each must be a string, or have a text, any title, and trusted as true or false",
        )
    })
}

fn stops(value: Value) -> Checked<Vec<String>> {
    let list = if value.is_string() { json!([value]) } else { value };
    let is_short = |all: &Vec<String>| {
        all.len() <= MAX_STOPS && all.iter().all(|stop| stop.len() <= MAX_STOP_BYTES)
    };
    let mut all = serde_json::from_value(list).ok().filter(is_short).ok_or_else(|| {
        let rule = format!("must be at most {MAX_STOPS} strings of at most {MAX_STOP_BYTES} bytes");
        Refusal::of("stop", rule)
    })?;
    all.retain(|stop| !stop.is_empty());
    Ok(all)
}
