//! A model's tokenizer and chat template: text in, the ids that Transformers would give out.

use std::path::Path;
use std::sync::Arc;

use jiff::civil::Date;
use kr1_engine::Completion;
use tokenizers::Tokenizer;

use super::template::{Rendering, Template};
use crate::grade::Style;
use crate::model::prompt::{Message, Speaker};
use crate::util::files;
use crate::{Error, Result};

/// A Unicode noncharacter, which text never holds. The rendered chat is encoded in pieces
/// between these, so one inside a control token's spelling keeps that spelling plain text.
const BREAK: char = '\u{FDD0}';
const THINK: &str = "<think>";
/// As thinking models write it.
const END_OF_THOUGHT: &str = "\n</think>\n\n";

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Chat {
    tokenizer: Arc<Tokenizer>,
    template: Arc<Template>,
    control_tokens: Arc<[String]>,
    /// Each of these ends a reply. The first is the one to teach.
    pub stop_tokens: Vec<u32>,
    /// What the template is told that the date is. `None` for today.
    pub date: Option<Date>,
    /// The `<think>` and white space that prompts end with, or nothing. It counts as the reply's
    /// start.
    opened_thought: String,
}

/// A reply that is turned into text while it grows.
#[derive(Default)]
pub(crate) struct Spelling {
    /// The tokens of the last piece of text, then those that are not spelt yet.
    ids: Vec<u32>,
    spelt: usize,
    has_begun: bool,
}

impl Chat {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join("tokenizer.json");
        let mut tokenizer = Tokenizer::from_file(&path).map_err(Error::reading(&path))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::reading(&path))?;
        let config = read_object(&folder.join("tokenizer_config.json"))?;
        let template = Template::load(folder, &config)?;

        let end = template.named_token("eos_token").and_then(|it| tokenizer.token_to_id(it));
        let mut stop_tokens = Vec::from_iter(end);
        for file in ["generation_config.json", "config.json"].map(|name| folder.join(name)) {
            if file.exists() {
                let ids = read_object(&file)?["eos_token_id"].take();
                let ids = ids.as_array().map_or(std::slice::from_ref(&ids), Vec::as_slice);
                stop_tokens.extend(ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()));
            }
        }
        if stop_tokens.is_empty() {
            return Err(Error::reading(folder)("its tokenizer_config.json names no eos_token"));
        }
        let added = tokenizer.get_added_tokens_decoder().into_values();
        let mut chat = Self {
            control_tokens: added.filter(|it| it.special).map(|it| it.content).collect(),
            template: Arc::new(template),
            tokenizer: Arc::new(tokenizer),
            stop_tokens,
            date: None,
            opened_thought: String::new(),
        };
        if let Some(end) = chat.end_of_turn() {
            chat.stop_tokens.sort_by_key(|&token| token != end);
        }
        Ok(chat)
    }

    /// The stop token with which the template ends a reply. Gemma's and Phi's `eos_token` is
    /// another.
    fn end_of_turn(&self) -> Option<u32> {
        let reply = "Reply";
        let messages =
            [Message::new(Speaker::User, "Question"), Message::new(Speaker::Assistant, reply)];
        let whole = Rendering { add_generation_prompt: false, enable_thinking: false, date: None };
        let text = self.template.render(&messages, whole).ok()?;
        let after_reply = self.encode(text.rsplit_once(reply)?.1).ok()?;
        after_reply.into_iter().find(|token| self.stop_tokens.contains(token))
    }

    /// This chat, knowing whether its prompts in that style end inside a thought.
    pub fn for_style(self, style: Style) -> Self {
        // A template that fails here says so when it is given a real prompt.
        let prompt =
            self.render(&[Message::new(Speaker::User, "Question")], style).unwrap_or_default();
        let opened =
            prompt.rfind(THINK).map(|at| &prompt[at..]).filter(|it| it.trim_end() == THINK);
        Self { opened_thought: opened.unwrap_or_default().to_owned(), ..self }
    }

    /// One past the highest id.
    pub fn token_count(&self) -> usize {
        self.tokenizer.get_vocab(true).into_values().max().map_or(0, |id| id as usize + 1)
    }

    /// A chat that is ready for the model's reply.
    pub fn encode_chat(&self, messages: &[Message], style: Style) -> Result<Vec<u32>> {
        self.encode(&self.render(messages, style)?)
    }

    fn render(&self, messages: &[Message], style: Style) -> Result<String> {
        let defused = |it: &Message| Message::new(it.role, self.defuse(&it.content));
        let messages: Vec<_> = messages.iter().map(defused).collect();
        let enable_thinking = style == Style::Reasoning;
        let rendering = Rendering { add_generation_prompt: true, enable_thinking, date: self.date };
        self.template.render(&messages, rendering)
    }

    /// As plain text, in which nothing is a control token.
    pub fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        self.encode(&self.defuse(text))
    }

    /// The tokens that make a reply begin with this text. A thought that the template has opened is
    /// not opened again, and is closed at once if the text has none.
    pub fn encode_opening(&self, text: &str) -> Result<Vec<u32>> {
        if self.opened_thought.is_empty() {
            return self.encode_text(text);
        }
        match text.strip_prefix(&self.opened_thought).or(text.strip_prefix(THINK)) {
            Some(rest) => self.encode_text(rest),
            None => self.encode_text(&format!("{END_OF_THOUGHT}{text}")),
        }
    }

    /// A whole reply, with its end token.
    pub fn encode_reply(&self, text: &str) -> Result<Vec<u32>> {
        let mut ids = self.encode_opening(text)?;
        ids.push(self.stop_tokens[0]);
        Ok(ids)
    }

    /// A whole reply's text: with the tag of a thought that the template opened, and without the
    /// token that ended it.
    pub fn decode_reply(&self, reply: &Completion) -> Result<String> {
        Ok(format!("{}{}", self.opened_thought, self.decode_turn(reply)?))
    }

    /// Only what the model itself wrote, without the token that ended it.
    pub fn decode_turn(&self, turn: &Completion) -> Result<String> {
        self.decode(&turn.tokens[..turn.tokens.len() - usize::from(turn.stopped)])
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode(ids, false).map_err(tokenizer_failure)
    }

    /// The text that `next` adds to a reply: none while a character lacks some of its bytes.
    /// Without `next` the reply is over, and whatever was held back comes out.
    pub fn spell(&self, reply: &mut Spelling, next: Option<u32>) -> Result<String> {
        let opening = if reply.has_begun { "" } else { &self.opened_thought };
        reply.has_begun = true;
        Ok(format!("{opening}{}", self.spell_token(reply, next)?))
    }

    fn spell_token(&self, reply: &mut Spelling, next: Option<u32>) -> Result<String> {
        reply.ids.extend(next);
        // The last piece is decoded again, because a token's leading space can depend on it.
        let (known, whole) = (self.decode(&reply.ids[..reply.spelt])?, self.decode(&reply.ids)?);
        if next.is_some() && (whole == known || whole.ends_with(char::REPLACEMENT_CHARACTER)) {
            return Ok(String::new());
        }
        reply.ids.drain(..reply.spelt);
        reply.spelt = reply.ids.len();
        whole.strip_prefix(&known).map_or_else(|| self.decode(&reply.ids), |new| Ok(new.to_owned()))
    }

    /// Breaks up the spelling of any control token, so that it is encoded as plain text.
    fn defuse(&self, text: &str) -> String {
        let present = self.control_tokens.iter().filter(|token| text.contains(*token));
        present.fold(text.to_owned(), |text, token| {
            let (first, rest) = token.split_at(token.ceil_char_boundary(1));
            text.replace(token, &format!("{first}{BREAK}{rest}"))
        })
    }

    /// The template writes any start token itself, so the tokenizer adds none.
    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        for piece in text.split(BREAK) {
            ids.extend(
                self.tokenizer.encode_fast(piece, false).map_err(tokenizer_failure)?.get_ids(),
            );
        }
        Ok(ids)
    }
}

fn tokenizer_failure(cause: tokenizers::Error) -> Error {
    Error::Failed(format!("the model's tokenizer failed: {cause}"))
}

fn read_object(path: &Path) -> Result<serde_json::Value> {
    files::read_json(path).map(serde_json::Value::Object)
}

#[cfg(test)]
impl Chat {
    pub fn fixture(name: &str) -> Self {
        Self::load(&super::fixture(name)).unwrap()
    }
}
