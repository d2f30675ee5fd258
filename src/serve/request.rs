//! Reads the body of `POST /v1/chat/completions`.

use std::ops::RangeInclusive;

use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::refusal::Refusal;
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
/// A client that offers tools counts on calls to them, so it is told and not ignored.
const NO_TOOLS: &str = "kr1 calls no tools; leave them out, or set tool_choice to \"none\". In Open \
    WebUI, edit this model and switch off Builtin Tools under Capabilities";

type Checked<T> = Result<T, Refusal>;

pub(super) struct Request {
    pub model: Option<String>,
    pub earlier: Vec<Message>,
    pub question: String,
    /// `None` leaves them to the index.
    pub passages: Option<Vec<Passage>>,
    pub own_answer: Option<bool>,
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

impl Request {
    /// `style` is the one that the model is served in.
    pub fn read(body: &[u8], style: Style) -> Checked<Self> {
        let mut keys = Keys(serde_json::from_slice(body).map_err(|cause| {
            let cause = if cause.is_data() { String::new() } else { format!(": {cause}") };
            Refusal::new(StatusCode::BAD_REQUEST, format!("the body is not a JSON object{cause}"))
        })?);
        let (earlier, question) = conversation(keys.take("messages")?.unwrap_or_default())?;
        keys.refuse_tools()?;
        keys.check_thinking(style == Style::Reasoning)?;
        // How vLLM and llama.cpp spell "no limit".
        keys.0.retain(|key, value| match key.as_str() {
            "top_k" => *value != -1 && *value != 0,
            "max_tokens" | "max_completion_tokens" => *value != -1,
            _ => true,
        });
        let passages: Option<Vec<Value>> = keys.take("passages")?;
        let temperature = keys.within("temperature", 0.0..=2.0)?.unwrap_or(0.0);
        let top_p = keys.within("top_p", 0.0..=1.0)?.unwrap_or(1.0);
        let is_greedy = temperature < AS_GOOD_AS_ZERO || top_p < AS_GOOD_AS_ZERO;
        let positive = || 1..=u32::MAX as usize;
        let older_limit = keys.within("max_tokens", positive())?;
        let options: Option<Map<String, Value>> = keys.take("stream_options")?;
        let request = Self {
            model: keys.take("model")?,
            earlier,
            question,
            passages: passages.map(|all| all.into_iter().map(passage).collect()).transpose()?,
            own_answer: keys.take("own_answer")?,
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

    fn refuse_tools(&mut self) -> Checked<()> {
        for (key, choice) in [("tools", "tool_choice"), ("functions", "function_call")] {
            let offered: Vec<Value> = self.take(key)?.unwrap_or_default();
            if !offered.is_empty() && self.0.get(choice).is_none_or(|it| it != "none") {
                return Err(unsupported(key, NO_TOOLS));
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
            "logprobs" | "echo" | "use_beam_search" | "ignore_eos" => *value == false,
            "logit_bias" => *value == json!({}),
            "stop_token_ids" => *value == json!([]),
            "tool_choice" | "function_call" => value == "none" || value == "auto",
            "response_format" => value["type"] == "text",
            "modalities" => *value == json!(["text"]),
            _ => IGNORED.contains(&key),
        }
}

/// The question, which is the last message that is not the system's, and all the other turns.
fn conversation(messages: Vec<Value>) -> Checked<(Vec<Message>, String)> {
    let numbered = |(at, message)| {
        turn(message).map_err(|fault| Refusal::of(&format!("messages[{at}]"), fault))
    };
    let mut turns = messages.iter().enumerate().map(numbered).collect::<Checked<Vec<_>>>()?;
    match turns.iter().rposition(|turn| turn.role != Speaker::System) {
        Some(last) if turns[last].role == Speaker::User => {
            let question = turns.remove(last).content;
            Ok((turns, question))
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
