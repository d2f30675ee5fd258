//! Ollama cuts a prompt that is too long for its context, and answers as if it had read it all.
//! A prompt was cut if making it longer does not add to the tokens that the server counts.

use serde_json::Value;

/// Few enough tokens that it hardly ever pushes a prompt over the limit itself.
const PADDING: &str = "x y ";

/// How much of a prompt was sent, and how much the server read.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    bytes: usize,
    pub tokens: u64,
}

impl Reading {
    /// `None` for other servers, which refuse such a prompt.
    pub fn of(request: &Value, reply: &Value) -> Option<Self> {
        let tokens = reply["usage"]["prompt_tokens"].as_u64();
        let tokens = tokens.filter(|&it| it > 0 && reply["system_fingerprint"] == "fp_ollama")?;
        Some(Self { bytes: request["messages"].to_string().len(), tokens })
    }
}

/// The prompts that are likeliest to have been cut: the longest, the one of which most was read,
/// and the one of which least was read for its length.
pub(super) fn suspects(readings: &[Option<Reading>]) -> Vec<(usize, Reading)> {
    let measures: [fn(Reading) -> f64; 3] =
        [|it| it.bytes as f64, |it| it.tokens as f64, |it| it.bytes as f64 / it.tokens as f64];
    let known = || readings.iter().enumerate().filter_map(|(at, reading)| Some((at, (*reading)?)));
    let greatest = |of: fn(Reading) -> f64| known().max_by(|a, b| of(a.1).total_cmp(&of(b.1)));
    let mut suspects: Vec<_> = measures.into_iter().filter_map(greatest).collect();
    suspects.sort_by_key(|&(at, _)| at);
    suspects.dedup_by_key(|&mut (at, _)| at);
    suspects
}

/// Lengthens the first turn, which is the first to be dropped, and asks for next to no reply.
pub(super) fn padded(mut request: Value) -> Value {
    let mut messages = request["messages"].as_array_mut().into_iter().flatten();
    if let Some(turn) = messages.find(|message| message["role"] != "system") {
        turn["content"] = format!("{PADDING}{}", turn["content"].as_str().unwrap_or("")).into();
    }
    request["max_tokens"] = 1.into();
    request
}
