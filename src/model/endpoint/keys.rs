//! The keys of a request: those that make every server answer alike, less those that this server
//! refuses, and with the user's changes.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard};

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::chat::TEMPLATE_OPTIONS;
use crate::grade::Style;
use crate::util::console::note;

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

/// What the user wants otherwise in every request.
#[derive(Clone, Default, Serialize)]
pub(crate) struct KeyChanges {
    pub set: Map<String, Value>,
    pub omitted: Vec<String>,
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
        body.retain(|key, _| !self.changes.omitted.contains(key));
        body.extend(self.changes.set.clone());
        body.into()
    }

    pub fn accept(&self) {
        self.learnt().has_accepted = true;
    }

    /// Takes note of a key of ours that the server may have refused `body` for. False if there is
    /// none, and the refusal stands.
    pub fn refuse(&self, body: &Value, complaint: &str) -> bool {
        let is_ours = |key: &&str| body.get(key).is_some() && !self.changes.set.contains_key(*key);
        let is_named =
            |key: &&str| complaint.contains(if *key == LIMIT { NEWER_LIMIT } else { key });
        // What matters least comes first, since some complaints quote the whole request.
        let extras = || [EFFORT].into_iter().chain(PENALTIES.map(|(key, _)| key)).filter(is_ours);
        let others = [TEMPLATE_OPTIONS, LIMIT, TEMPERATURE].into_iter().filter(is_ours);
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
