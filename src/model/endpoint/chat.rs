//! OpenAI's chat request for one question, and the model's own text in the reply.

use serde_json::{Value, json};

use super::client::{Failure, complaint};
use crate::grade::{Generation, Style};
use crate::model::prompt::Prompt;
use crate::model::replier::Asking;

/// Not OpenAI's own. It is how vLLM and llama.cpp switch a template's thinking on and off.
pub(super) const TEMPLATE_OPTIONS: &str = "chat_template_kwargs";

/// The request that asks a served model as `eval` asks a local one.
pub(crate) fn request(model: &str, prompt: Prompt, asking: Asking) -> Value {
    json!({
        "model": model,
        "messages": prompt.messages(asking.template),
        "temperature": 0,
        "max_tokens": asking.max_tokens,
        TEMPLATE_OPTIONS: {"enable_thinking": asking.template.style == Style::Reasoning},
    })
}

pub(super) fn read_reply(reply: &Value, style: Style) -> Result<Generation, Failure> {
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
            return Err(Failure::Passing(stopped(reason), None));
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
    Ok(Generation::new(text, ended))
}
