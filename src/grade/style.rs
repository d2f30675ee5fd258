//! The ways that a model may be asked to answer, and how its reply is read.

use serde::{Deserialize, Serialize};

use super::score::Scorer;

const THINK: [&str; 2] = ["<think>", "</think>"];
const ANSWER: [&str; 2] = ["<answer>", "</answer>"];
/// What a model that may abstain is taught to say.
pub(crate) const ABSTENTION: &str = "I don't know";

/// How models that think aloud open and close a thought.
const THOUGHTS: [[&str; 2]; 13] = [
    THINK,
    ["<thinking>", "</thinking>"],
    ["<thought>", "</thought>"],
    ["<reasoning>", "</reasoning>"],
    ["<scratchpad>", "</scratchpad>"],
    ["<seed:think>", "</seed:think>"],
    ["[THINK]", "[/THINK]"],
    ["◁think▷", "◁/think▷"],
    ["<|begin_of_thought|>", "<|end_of_thought|>"],
    ["<|START_THINKING|>", "<|END_THINKING|>"],
    ["<|channel>thought", "<channel|>"],
    ["<|channel|>analysis", "<|channel|>final<|message|>"],
    ["Here is my thought process:", "Here is my response:"],
];
/// What some of those models put around the reply itself.
const RESPONSES: [[&str; 2]; 3] = [
    ["<response>", "</response>"],
    ["<|begin_of_solution|>", "<|end_of_solution|>"],
    ["<|START_RESPONSE|>", "<|END_RESPONSE|>"],
];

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
    /// The model's own words, with no instruction and no warm-up.
    Natural,
}

impl Style {
    pub(crate) fn instruction(self) -> &'static str {
        match self {
            Self::Direct => "Answer briefly.",
            Self::Natural => "",
            // SmolLM3's template deletes "/think", and without an example it leaves the tags out.
            Self::Reasoning => {
                "Reason inside <think> tags. Then write nothing but the short answer in answer \
                 tags, exactly like this: <answer>your answer</answer>"
            }
        }
    }

    /// Tokens enough to reach the answer.
    pub(crate) fn usual_tokens(self) -> usize {
        match self {
            Self::Direct => 16,
            Self::Natural => 64,
            Self::Reasoning => 512,
        }
    }

    /// A reply in this style, for supervised steps.
    pub(crate) fn demonstration(self, thought: &str, answer: &str) -> String {
        match self {
            Self::Direct | Self::Natural => answer.to_owned(),
            Self::Reasoning => format!("<think>{thought}</think>\n<answer>{answer}</answer>"),
        }
    }

    /// A reply whose thought only states the answer. With no answer to state, it declines.
    pub(crate) fn stating(self, answer: &str) -> String {
        if answer.is_empty() {
            return self.demonstration("Nothing here answers this.", ABSTENTION);
        }
        self.demonstration(&format!("It is {answer}."), answer)
    }

    /// Whether a text has the form that this style asks for, given the true answers.
    pub(super) fn has_form(self, text: &str, gold: &[String]) -> bool {
        match self {
            Self::Direct => is_bare(after_thought(text), gold),
            Self::Natural => true,
            Self::Reasoning => has_both_parts(text),
        }
    }

    pub(crate) fn answer_in(self, text: &str, scorer: &Scorer) -> Option<String> {
        let answer = match self {
            Self::Direct => after_thought(text),
            Self::Natural => {
                let said = after_thought(text);
                tagged_answer(said, scorer).unwrap_or(said)
            }
            Self::Reasoning if ends_thought_by_answering(text) => tagged_answer(text, scorer)?,
            Self::Reasoning => tagged_answer(after_thought(text), scorer)?,
        };
        (!answer.is_empty()).then(|| answer.to_owned())
    }
}

/// Some models think aloud unasked. The thought is never the answer, and one that was cut off
/// leaves none.
pub(crate) fn after_thought(text: &str) -> &str {
    let mut said = text.trim();
    for [open, close] in THOUGHTS {
        // The prompt may have opened the thought, and a thought may also follow the answer.
        let after = said.rsplit_once(close).map(|(_, rest)| rest.trim());
        let rest = after.filter(|rest| !rest.is_empty() || !said.contains(open)).unwrap_or(said);
        said = rest.split(open).next().unwrap_or(rest).trim();
    }
    for [open, close] in RESPONSES {
        said = said.strip_prefix(open).map_or(said, |it| it.trim_end_matches(close).trim());
    }
    said
}

/// A model may go from its thought to its answer without closing the thought.
fn ends_thought_by_answering(text: &str) -> bool {
    !text.contains(THINK[1]) && text.trim_end().ends_with(ANSWER[1])
}

/// One line, and not a sentence where a name was wanted.
fn is_bare(text: &str, gold: &[String]) -> bool {
    let words = |text: &str| text.split_whitespace().count();
    let longest = gold.iter().map(|answer| words(answer)).max().unwrap_or(words(ABSTENTION));
    !text.contains('\n') && words(text) <= 2 * longest + 2
}

/// The answer in the tags, unless they hold two different ones.
fn tagged_answer<'a>(text: &'a str, scorer: &Scorer) -> Option<&'a str> {
    let opened = text.split(ANSWER[0]).skip(1);
    let mut answers = opened.filter_map(|rest| Some(rest.split_once(ANSWER[1])?.0.trim()));
    let first = answers.next()?;
    let form = |answer| scorer.matching.exact_form(answer);
    answers.all(|other| form(other) == form(first)).then_some(first)
}

/// A thought, and then only an answer. The thought may quote the tags, as it plans its reply.
fn has_both_parts(text: &str) -> bool {
    let thought_and_rest =
        text.trim().strip_prefix(THINK[0]).and_then(|it| it.split_once(THINK[1]));
    let Some((_, rest)) = thought_and_rest else { return false };
    let answer = rest.trim().strip_prefix(ANSWER[0]).and_then(|it| it.strip_suffix(ANSWER[1]));
    answer.is_some_and(|answer| !THINK.iter().chain(&ANSWER).any(|tag| answer.contains(tag)))
}
