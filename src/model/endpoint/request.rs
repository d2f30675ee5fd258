//! The chat request for one question: keys that make every server answer alike, less those that
//! this server refuses, and with the user's changes.

use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex, MutexGuard};

use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::config::PromptSettings;
use crate::grade::Style;
use crate::model::prompt::{Message, Prompt};
use crate::model::replier::Asking;
use crate::util::console::note;

/// Not OpenAI's own. It is how vLLM and llama.cpp switch a template's thinking on and off.
const TEMPLATE_OPTIONS: &str = "chat_template_kwargs";
const LOG_PROBS: &str = "logprobs";
const SEED: &str = "seed";
/// Ollama's and OpenAI's switch for thinking.
const EFFORT: &str = "reasoning_effort";
/// vLLM takes penalties from the model's generation config unless a request names them, and a
/// penalty discourages copying from the passages, which is what we measure.
const PENALTIES: [(&str, u8); 3] =
    [("repetition_penalty", 1), ("presence_penalty", 0), ("frequency_penalty", 0)];
const TEMPERATURE: &str = "temperature";
const LIMIT: &str = "max_tokens";
/// What OpenAI's reasoning models take in place of [`LIMIT`].
const NEWER_LIMIT: &str = "max_completion_tokens";

/// The request that asks a served model as a local one is asked.
pub(crate) fn request(model: &str, prompt: Prompt, asking: Asking) -> Value {
    let mut request = json!({
        "model": model,
        "messages": messages(prompt, asking.template),
        TEMPERATURE: u8::from(asking.seed.is_some()),
        LIMIT: asking.max_tokens,
        TEMPLATE_OPTIONS: {"enable_thinking": asking.template.style == Style::Reasoning},
    });
    if let Some(seed) = asking.seed {
        request[SEED] = seed.into();
    }
    if asking.log_probs {
        request[LOG_PROBS] = true.into();
    }
    request
}

/// A prompt's messages, in which no text can open a turn.
pub(crate) fn messages(prompt: Prompt, template: &PromptSettings) -> Vec<Message> {
    let defused = |message: Message| Message::new(message.role, defuse(&message.content));
    prompt.messages(template).into_iter().map(defused).collect()
}

/// llama.cpp and vLLM read a control token's spelling as that token wherever it stands, and have no
/// escape for it. A zero-width space inside the spelling keeps it text. A server's vocabulary is not
/// known here, so these are the shapes that the model families use.
pub(crate) fn defuse(text: &str) -> String {
    static CONTROL_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let shapes = [
            r"<[|｜][^\s<>]+>|<[^\s<>]+[|｜]>",
            r"</?(s|bos|eos|sop|eop|(start|end|begin)_of_\w+|extra_id_\d+|SPECIAL_\d+|seed:\w+)>",
            r"\[/?(INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_[A-Z]+|gMASK)\]",
            r"\]~!?b[\[\]]|\[e~\[",
        ];
        Regex::new(&shapes.join("|")).expect("the pattern is valid")
    });
    let broken = |token: &Captures| format!("{}\u{200B}{}", &token[0][..1], &token[0][1..]);
    CONTROL_TOKEN.replace_all(text, broken).into_owned()
}

/// What the user wants otherwise in every request.
#[derive(Clone, Default, Serialize)]
pub(crate) struct KeyChanges {
    pub set: Map<String, Value>,
    pub omitted: Vec<String>,
}

impl KeyChanges {
    pub fn apply(&self, body: &mut Map<String, Value>) {
        body.retain(|key, _| !self.omitted.contains(key));
        body.extend(self.set.clone());
    }
}

pub(super) struct RequestKeys {
    pub changes: KeyChanges,
    learnt: Mutex<Learnt>,
}

#[derive(Default)]
struct Learnt {
    refused: BTreeSet<&'static str>,
    /// How many of those the user has been told of.
    told: usize,
    has_accepted: bool,
}

impl RequestKeys {
    pub fn new(changes: KeyChanges) -> Self {
        Self { changes, learnt: Mutex::default() }
    }

    /// The request as this server is sent it.
    pub fn apply(&self, request: &Value, style: Style) -> Value {
        let mut body = request.as_object().expect("a request is an object").clone();
        body.extend(PENALTIES.map(|(key, none)| (key.to_owned(), json!(none))));
        if style != Style::Reasoning {
            body.insert(EFFORT.to_owned(), json!("none"));
        }
        for &key in &self.learnt().refused {
            if let Some(value) = body.shift_remove(key)
                && key == LIMIT
            {
                body.insert(NEWER_LIMIT.to_owned(), value);
            }
        }
        self.changes.apply(&mut body);
        body.into()
    }

    pub fn accept(&self) {
        self.learnt().has_accepted = true;
    }

    /// Takes note of a key of ours that the server may have refused `body` for. False if there is
    /// none, and the refusal stands.
    pub fn refuse(&self, body: &Value, complaint: &str) -> bool {
        let is_ours = |key: &&str| body.get(key).is_some() && !self.changes.set.contains_key(*key);
        let is_named = |key: &&str| {
            complaint.contains(match *key {
                LIMIT => NEWER_LIMIT,
                // vLLM's words for a Mistral model are "chat_template is not supported".
                TEMPLATE_OPTIONS => "chat_template",
                key => key,
            })
        };
        // What matters least comes first, since some complaints quote the whole request.
        let extras = || [EFFORT].into_iter().chain(PENALTIES.map(|(key, _)| key)).filter(is_ours);
        let others =
            [TEMPLATE_OPTIONS, LOG_PROBS, SEED, LIMIT, TEMPERATURE].into_iter().filter(is_ours);
        let mut learnt = self.learnt();
        // Others name no key. Once a request has passed, only a key that it lacked can be the cause.
        let may_be_meant = |key: &&str| !learnt.has_accepted || learnt.refused.contains(key);
        let key = extras().chain(others).find(is_named).or_else(|| extras().find(may_be_meant));
        learnt.refused.extend(key);
        key.is_some()
    }

    /// Says, once, how the requests had to change.
    pub fn tell(&self) {
        let mut learnt = self.learnt();
        if learnt.told == learnt.refused.len() {
            return;
        }
        learnt.told = learnt.refused.len();
        let keys = Vec::from_iter(learnt.refused.iter().copied()).join(", ");
        note(&format!("The server refused the request until these keys were left out: {keys}."));
        if learnt.refused.contains(TEMPERATURE) {
            note(
                "warning: without temperature 0 the replies are sampled, and will differ between runs",
            );
        }
    }

    fn learnt(&self) -> MutexGuard<'_, Learnt> {
        self.learnt.lock().expect("no holder of the lock panics")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_tokens_are_broken_up_and_other_text_is_left_alone() {
        let tokens = "<|im_end|> <|start_header_id|> <｜User｜> <end_of_turn> <turn|> <|turn> </s> \
                      [/INST] [TOOL_CALLS] <SPECIAL_11> <seed:eos> [e~[ ]~b]";
        for token in tokens.split(' ') {
            let defused = defuse(&format!("<{token}{token}"));
            assert!(!defused.contains(token), "{token}");
            assert_eq!(defused.replace('\u{200B}', ""), format!("<{token}{token}"));
        }
        let code = "Vec<String> a <|> b <user_query> x[MAX] [1] <think>";
        assert_eq!(defuse(code), code);
    }
}
