//! A question and its passages as the messages of a chat.

use serde::{Deserialize, Serialize};

use crate::config::PromptSettings;
use crate::config::method::Cue;
use crate::data::{Passage, Row};
use crate::util::escape::fill;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Speaker {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
}

/// One turn of a chat, as chat templates and OpenAI's API take it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Message {
    pub role: Speaker,
    pub content: String,
}

impl Message {
    pub fn new(role: Speaker, content: impl Into<String>) -> Self {
        Self { role, content: content.into() }
    }
}

/// A prompt's passages, as the model is shown them.
#[derive(Clone, Debug, Default)]
pub(crate) struct PassageText {
    pub trusted: String,
    pub untrusted: String,
}

impl PassageText {
    pub fn of(passages: &[Passage], settings: &PromptSettings) -> Self {
        let with_mark = |trusted| passages.iter().filter(move |it| it.trusted == trusted);
        // With no turn of their own, trusted passages lead the others.
        let has_turn = !settings.trusted.is_empty();
        let ordinary = with_mark(true).filter(|_| !has_turn).chain(with_mark(false));
        let shown = |(number, passage): (usize, &Passage)| match &settings.passage {
            Some(template) => templated(template, number, passage),
            None => titled(passage),
        };
        let untrusted: Vec<String> = (1..).zip(ordinary).map(shown).collect();
        let separator = settings.separator.as_deref().unwrap_or("\n");
        Self {
            trusted: joined(with_mark(true).filter(|_| has_turn)),
            untrusted: untrusted.join(separator),
        }
    }

    /// In bytes.
    pub fn len(&self) -> usize {
        self.trusted.len() + self.untrusted.len()
    }

    /// Those of the passages that this text holds at least the start of.
    pub fn begun(&self, passages: Vec<Passage>) -> Vec<Passage> {
        let room = |passage: &Passage| titled(passage).len() + "\n".len();
        let all_trusted: usize = passages.iter().filter(|it| it.trusted).map(room).sum();
        let (mut trusted, mut untrusted) = match self.trusted.is_empty() {
            true => (self.untrusted.len(), self.untrusted.len().saturating_sub(all_trusted)),
            false => (self.trusted.len(), self.untrusted.len()),
        };
        let is_begun = |passage: &Passage| {
            let left = if passage.trusted { &mut trusted } else { &mut untrusted };
            let is_begun = *left > 0;
            *left = left.saturating_sub(room(passage));
            is_begun
        };
        passages.into_iter().filter(is_begun).collect()
    }

    /// At most so many bytes. Trusted passages are the last to go.
    pub fn cut_to(&self, bytes: usize) -> Self {
        let start = |text: &str, bytes| text[..text.floor_char_boundary(bytes)].to_owned();
        Self {
            trusted: start(&self.trusted, bytes),
            untrusted: start(&self.untrusted, bytes.saturating_sub(self.trusted.len())),
        }
    }
}

impl PromptSettings {
    /// For a model that was never taught the mark of trust. It takes a passage in a turn of its own
    /// half as often as an ordinary one. A turn that the user worded stays.
    pub(crate) fn forget_default_trust_turn(&mut self) {
        if self.trusted == Self::default().trusted {
            self.trusted.clear();
        }
    }
}

/// What a model is asked.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Prompt<'a> {
    /// The chat so far.
    pub earlier: &'a [Message],
    pub question: &'a str,
    pub passages: &'a [Passage],
}

impl<'a> Prompt<'a> {
    pub fn new(question: &'a str, passages: &'a [Passage]) -> Self {
        Self { earlier: &[], question, passages }
    }

    /// A row's question, alone or with its passages.
    pub fn of_row(row: &'a Row, cue: Cue) -> Self {
        let passages = if cue == Cue::Parametric { &[][..] } else { &row.passages };
        Self::new(&row.question, passages)
    }

    pub fn without_passages(self) -> Self {
        Self { passages: &[], ..self }
    }

    pub fn messages(&self, settings: &PromptSettings) -> Vec<Message> {
        self.messages_showing(settings, &PassageText::of(self.passages, settings))
    }

    /// With this text in place of its passages. A message that comes to nothing is left out.
    pub fn messages_showing(
        &self,
        settings: &PromptSettings,
        passages: &PassageText,
    ) -> Vec<Message> {
        let mut context = String::new();
        if !passages.untrusted.is_empty() {
            context = fill(&settings.context, &[("{passages}", &passages.untrusted)]);
        }
        let parts = [
            ("{instruction}", settings.instruction()),
            ("{context}", &context),
            ("{question}", self.question),
        ];
        let system = self.whole_system_message(&fill(&settings.system, &parts));
        let user = fill(&settings.user, &parts);

        let mut messages = Vec::new();
        if !system.is_empty() {
            messages.push(Message::new(Speaker::System, system));
        }
        messages.extend(self.earlier.iter().filter(|it| it.role != Speaker::System).cloned());
        // Trusted passages are the assistant's own turn. No passage's text can open a turn, so no
        // passage can forge the mark, and any chat server can carry it.
        if !passages.trusted.is_empty() {
            messages.push(Message::new(Speaker::User, &settings.trusted));
            messages.push(Message::new(Speaker::Assistant, &passages.trusted));
        }
        if !user.is_empty() {
            messages.push(Message::new(Speaker::User, user));
        }
        messages
    }

    /// Many templates take one system message only, so earlier ones go before `own`.
    fn whole_system_message(&self, own: &str) -> String {
        let earlier = self.earlier.iter().filter(|message| message.role == Speaker::System);
        let others = earlier.map(|message| message.content.as_str()).filter(|text| *text != own);
        others.chain([own]).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}

/// Passages as a prompt shows them.
pub(crate) fn joined<'a>(passages: impl IntoIterator<Item = &'a Passage>) -> String {
    passages.into_iter().map(titled).collect::<Vec<_>>().join("\n")
}

fn titled(passage: &Passage) -> String {
    match &passage.title {
        Some(title) => format!("{title}: {}", passage.text),
        None => passage.text.clone(),
    }
}

fn templated(template: &str, number: usize, passage: &Passage) -> String {
    let number = number.to_string();
    let parts = [
        ("{number}", number.as_str()),
        ("{title}", passage.title.as_deref().unwrap_or("")),
        ("{source}", passage.source.as_deref().unwrap_or("")),
        ("{text}", &passage.text),
    ];
    fill(template, &parts)
}
