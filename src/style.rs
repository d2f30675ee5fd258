//! The two ways that a model may be asked to answer, and how its reply is read.

use serde::{Deserialize, Serialize};

use crate::eval::Reply;
use crate::score::Scorer;

const THINK: [&str; 2] = ["<think>", "</think>"];
const ANSWER: [&str; 2] = ["<answer>", "</answer>"];
/// What a model that may abstain is taught to say.
pub(crate) const ABSTENTION: &str = "I don't know";

pub(crate) fn abstains(answer: &str) -> bool {
    let letters = answer.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    ["idontknow", "idonotknow"].contains(&letters.as_str())
}

/// How the model is asked to answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Style {
    /// The bare answer.
    #[default]
    Direct,
    /// Reasoning in think tags, then the answer in answer tags, as in the paper.
    Reasoning,
}

impl Style {
    pub(crate) fn instruction(self) -> &'static str {
        match self {
            Self::Direct => "Answer briefly.",
            Self::Reasoning => {
                "Reason inside <think></think>, then give only the short answer inside <answer></answer>."
            }
        }
    }

    /// A reply in this style, for supervised steps.
    pub(crate) fn demonstration(self, thought: &str, answer: &str) -> String {
        match self {
            Self::Direct => answer.to_owned(),
            Self::Reasoning => format!("<think>{thought}</think>\n<answer>{answer}</answer>"),
        }
    }

    /// The warm-up's reply, whose thought only states the answer.
    pub(crate) fn stating(self, answer: &str) -> String {
        self.demonstration(&format!("It is {answer}."), answer)
    }

    /// Reads and scores the model's own text. `ended` is false when the token limit cut it off.
    pub(crate) fn grade(
        self,
        text: String,
        ended: bool,
        gold: &[String],
        scorer: &Scorer,
    ) -> Reply {
        let keeps_form = match self {
            Self::Direct => is_bare(text.trim(), gold),
            Self::Reasoning => has_both_parts(&text),
        };
        let answer = self.answer_in(&text, scorer);
        let score = scorer.score(answer.as_deref().unwrap_or(""), gold);
        let abstained = !score.correct && answer.as_deref().is_some_and(abstains);
        Reply {
            well_formed: ended && keeps_form && answer.is_some(),
            correct: score.correct,
            f1: if abstained { 0.0 } else { score.f1 },
            abstained,
            text,
            answer,
            ..Reply::default()
        }
    }

    pub(crate) fn answer_in(self, text: &str, scorer: &Scorer) -> Option<String> {
        let answer = match self {
            Self::Direct => text.trim(),
            Self::Reasoning => tagged_answer(text, scorer)?,
        };
        (!answer.is_empty()).then(|| answer.to_owned())
    }
}

/// One line, and not a sentence where a name was wanted.
fn is_bare(text: &str, gold: &[String]) -> bool {
    let words = |text: &str| text.split_whitespace().count();
    let longest = gold.iter().map(|answer| words(answer)).max().unwrap_or(0);
    !text.contains('\n') && words(text) <= 2 * longest + 2
}

/// The answer in the tags, unless they hold two different ones.
fn tagged_answer<'a>(text: &'a str, scorer: &Scorer) -> Option<&'a str> {
    let opened = text.split(ANSWER[0]).skip(1);
    let mut answers = opened.filter_map(|rest| Some(rest.split_once(ANSWER[1])?.0.trim()));
    let first = answers.next()?;
    let gold = [first.to_owned()];
    let exact = Scorer { f1_threshold: None, ..*scorer };
    answers.all(|other| exact.score(other, &gold).correct).then_some(first)
}

fn has_both_parts(text: &str) -> bool {
    let after = |text: &'_ str, [open, close]: [&str; 2]| {
        let (inside, rest) = text.trim_start().strip_prefix(open)?.split_once(close)?;
        (!THINK.iter().chain(&ANSWER).any(|tag| inside.contains(tag))).then(|| rest.to_owned())
    };
    after(text, THINK)
        .and_then(|rest| after(&rest, ANSWER))
        .is_some_and(|rest| rest.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Whether the reply is correct, and whether it is well formed.
    fn grade(style: Style, text: &str) -> (bool, bool) {
        let reply = style.grade(text.to_owned(), true, &["Lima".to_owned()], &Scorer::default());
        (reply.correct, reply.well_formed)
    }

    #[test]
    fn a_direct_reply_is_the_answer_alone() {
        for (text, expected) in [
            (" Lima.\n", (true, true)),
            ("Oslo", (false, true)),
            ("Lima or Oslo", (false, true)),
            ("The capital of Peru is Lima.", (false, false)),
            ("Lima\nOslo", (false, false)),
            ("", (false, false)),
        ] {
            assert_eq!(grade(Style::Direct, text), expected, "{text}");
        }
    }

    #[test]
    fn a_reasoning_reply_has_one_tagged_answer() {
        for (text, expected) in [
            ("<think>Hm.</think>\n<answer> Lima </answer>\n", (true, true)),
            ("<think></think><answer>Oslo</answer>", (false, true)),
            ("<answer>Lima</answer>", (true, false)),
            ("<think>x</think><answer>Lima</answer><answer>lima.</answer>", (true, false)),
            ("<think>x</think><answer>Oslo</answer><answer>Lima</answer>", (false, false)),
            ("<think><answer>Oslo</answer></think><answer>Lima</answer>", (false, false)),
            ("<think>x</think><answer></answer>", (false, false)),
            ("<think>x</think><answer>Lima", (false, false)),
            ("Lima", (false, false)),
        ] {
            assert_eq!(grade(Style::Reasoning, text), expected, "{text}");
        }
    }

    #[test]
    fn the_phrase_abstains_unless_it_is_the_answer() {
        let reply = |style: Style, text: &str, gold: &str| {
            style.grade(text.into(), true, &[gold.into()], &Scorer::default())
        };
        for text in ["I don't know", " i don’t know.", "I do not know!"] {
            let reply = reply(Style::Direct, text, "I, Robot");
            assert!(reply.abstained && reply.well_formed && reply.f1 == 0.0, "{text}");
        }
        let tagged = Style::Reasoning.demonstration("", ABSTENTION);
        assert!(reply(Style::Reasoning, &tagged, "Lima").abstained);
        assert!(!reply(Style::Direct, "I don't know, Lima", "Lima").abstained);
        let song = reply(Style::Direct, ABSTENTION, "I Don't Know");
        assert!(song.correct && !song.abstained);
    }

    #[test]
    fn a_reply_that_was_cut_off_breaks_the_format() {
        let reply = Style::Direct.grade("Lima".into(), false, &["Lima".into()], &Scorer::default());
        assert!(reply.correct && !reply.well_formed);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_arrangement_of_tags_pays_for_naming_two_answers(
            pieces in prop::collection::vec(prop::sample::select(vec![
                "<think>", "</think>", "<answer>", "</answer>", "é", " ",
                "<answer>Lima</answer>", "<answer>Oslo</answer>",
            ]), 0..8)
        ) {
            let text = pieces.concat();
            let (correct, well_formed) = grade(Style::Reasoning, &text);
            prop_assert!(!correct || (text.contains("Lima") && !text.contains("Oslo")));
            prop_assert!(!well_formed || text.matches("<answer>").count() == 1);
        }
    }
}
