//! A reply's text as it grows, given out only once no stop string can claim it.

use std::sync::Arc;

use kr1_engine::End;

use crate::Result;
use crate::answer::Ending;
use crate::model::{Chat, Spelling};

#[derive(Default)]
pub(super) struct Transcript {
    stops: Arc<[String]>,
    spelling: Spelling,
    pub text: String,
    /// How much of `text` was given out.
    given: usize,
    pub ending: Option<Ending>,
}

impl Transcript {
    /// No stop string may be empty.
    pub fn new(stops: Arc<[String]>) -> Self {
        Self { stops, ..Self::default() }
    }

    /// Takes the next token, and returns the text that can now be sent.
    pub fn push(&mut self, chat: &Chat, token: u32, end: Option<End>) -> Result<&str> {
        self.ending =
            end.map(|end| if end == End::Stop { Ending::EndToken } else { Ending::Length });
        if self.ending != Some(Ending::EndToken) {
            self.text += &chat.spell(&mut self.spelling, Some(token))?;
        }
        if self.ending.is_some() {
            self.text += &chat.spell(&mut self.spelling, None)?;
        }
        // A model's first word usually comes with the space before it.
        if self.given == 0 {
            self.text = self.text.trim_start().to_owned();
        }
        let start = self.given;
        if let Some(at) = self.stops.iter().filter_map(|it| self.text[start..].find(it)).min() {
            self.text.truncate(start + at);
            self.ending = Some(Ending::StopString);
        }
        let new = &self.text[start..];
        let may_begin_a_stop =
            |&at: &usize| self.stops.iter().any(|stop| stop.starts_with(&new[at..]));
        let held = new.char_indices().map(|(at, _)| at).find(may_begin_a_stop);
        let ready = &new[..held.filter(|_| self.ending.is_none()).unwrap_or(new.len())];
        self.given += ready.len();
        Ok(ready)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// The pieces given out for a text. The fixture's tokenizer spells most characters byte by byte.
    fn pieces(chat: &Chat, text: &str, stops: &[&str]) -> (Vec<String>, Ending) {
        let mut transcript = Transcript::new(stops.iter().map(|it| it.to_string()).collect());
        let mut pieces = Vec::new();
        for token in chat.encode_reply(text).unwrap() {
            let end = chat.stop_tokens.contains(&token).then_some(End::Stop);
            pieces.push(transcript.push(chat, token, end).unwrap().to_owned());
            if transcript.ending.is_some() {
                break;
            }
        }
        assert_eq!(pieces.concat(), transcript.text);
        pieces.retain(|piece| !piece.is_empty());
        (pieces, transcript.ending.unwrap())
    }

    #[test]
    fn characters_come_whole_and_text_waits_only_while_it_may_be_a_stop() {
        let chat = Chat::fixture("chatml");
        assert_eq!(pieces(&chat, "é日🙂", &[]).0, ["é", "日", "🙂"]);
        assert_eq!(pieces(&chat, "xyxq", &["yz", "q!"]).0, ["x", "yx", "q"]);
        assert_eq!(pieces(&chat, "xyzq", &["yz"]), (vec!["x".to_owned()], Ending::StopString));
    }

    #[test]
    fn a_reply_never_begins_with_white_space() {
        let chat = Chat::fixture("chatml");
        assert_eq!(pieces(&chat, " \n x y", &[]).0.concat(), "x y");
        assert_eq!(pieces(&chat, "\nx\ny", &["\n"]).0.concat(), "x");
    }

    #[test]
    fn a_reply_that_is_cut_inside_a_character_ends_as_its_whole_decoding_does() {
        let chat = Chat::fixture("chatml");
        let ids = chat.encode_reply("日").unwrap();
        let mut transcript = Transcript::default();
        assert_eq!(transcript.push(&chat, ids[0], None).unwrap(), "");
        let last = transcript.push(&chat, ids[1], Some(End::Length)).unwrap();
        assert_eq!(last, chat.decode(&ids[..2]).unwrap());
    }

    #[test]
    fn the_text_is_all_that_comes_before_the_stop_string() {
        let chat = Chat::fixture("chatml");
        let text = |most| prop::collection::vec(prop::sample::select(vec!["x", "é", "日"]), most);
        let config =
            Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        proptest!(config, |(text in text(0..12), stop in text(1..4))| {
            let (text, stop) = (text.concat(), stop.concat());
            let given = pieces(&chat, &text, &[&stop]).0.concat();
            prop_assert_eq!(Some(given.as_str()), text.split(&stop).next());
        });
    }
}
