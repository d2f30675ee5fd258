//! What the model is to reply in a situation, and how much each token of that counts.

use crate::Result;
use crate::config::Settings;
use crate::data::{Context, Row};
use crate::grade::{ABSTENTION, Generation, first_mention};
use crate::model::local::Local;
use crate::model::prompt::Prompt;
use crate::model::replier::{Asking, Replier};
use crate::model::{Chat, ChatModel};
use crate::train::sft::Example;

/// Long enough that chat replies are seen going on past their first sentence, and so keep their length.
const CHAT_TOKENS: usize = 40;
/// A sentence with more words before its answer would teach reciting the passage.
const MOST_LEADING_WORDS: usize = 12;
/// The first token of the answer counts 1. The passages decide that one, so the others count less.
const WEIGHT_LATER_IN_ANSWER: f32 = 0.4;
const WEIGHT_BEFORE_ANSWER: f32 = 0.05;
const WEIGHT_IN_OWN_REPLY: f32 = 0.1;
const WEIGHT_IN_CHAT: f32 = 0.2;
/// A reply's first token decides whether it declines.
const WEIGHT_OF_OPENING: f32 = 0.8;
const WEIGHT_IN_DECLINING: f32 = 0.3;
/// A trusted update asks for the opposite of what the rewards teach on the very same question.
const WEIGHT_OF_UPDATE: f32 = 2.0;

/// A question with the passages that it is shown with, and what to reply.
pub(super) struct Situation {
    pub row: Row,
    pub target: Target,
    /// Whether it is the training method's to teach, by rewards or in its own way. The other
    /// situations are supervised examples, the same for every method.
    pub is_for_method: bool,
}

impl Situation {
    pub fn for_method(row: Row, target: Target) -> Self {
        Self { row, target, is_for_method: true }
    }

    pub fn example(row: Row, target: Target) -> Self {
        Self { row, target, is_for_method: false }
    }
}

pub(super) enum Target {
    /// This reply, as far as its answer.
    UpToAnswer(Generation),
    /// All of a reply that the published model gave.
    Own(Generation),
    /// Whatever the published model replies to this row, once [`ask_for`] has asked it. If the row
    /// has true answers and the reply gives none, or opens with one, the fallback stands in.
    ReplyTo { row: Row, fallback: Option<String> },
    /// That it does not know.
    Decline,
}

/// Has the model write the targets that are still to be asked for.
pub(super) fn ask_for<'a>(
    model: &mut ChatModel,
    targets: impl Iterator<Item = &'a mut Target>,
    settings: &Settings,
) -> Result<()> {
    let (mut chat, mut questions) = (Vec::new(), Vec::new());
    for target in targets {
        if let Target::ReplyTo { row, fallback } = target {
            let list = if row.answers.is_empty() { &mut chat } else { &mut questions };
            list.push((row.clone(), fallback.take(), target));
        }
    }
    for (waiting, max_tokens) in [(chat, CHAT_TOKENS), (questions, settings.answer_tokens())] {
        let asking = Asking { max_tokens, ..settings.asking() };
        let prompts: Vec<_> =
            waiting.iter().map(|(row, ..)| Prompt::new(&row.question, &row.passages)).collect();
        let replies = Local::new(model).reply("Collecting its own replies", &prompts, asking)?;
        for ((row, fallback, target), reply) in waiting.into_iter().zip(replies) {
            let is_right = row.answers.is_empty() || settings.grader().grade(&reply, &row).correct;
            let leads_in = |text: &String| is_bare_beside(&reply.text, text, &row.answers);
            match fallback.filter(|text| !is_right || leads_in(text)) {
                Some(text) => *target = Target::UpToAnswer(Generation::new(text, false)),
                None if is_right => *target = Target::Own(reply),
                None => {}
            }
        }
    }
    Ok(())
}

/// Whether a reply opens with its answer, where the passage's sentence briefly leads up to it. A
/// model that learns to open with the answer copies it before it has recalled its own.
fn is_bare_beside(reply: &str, sentence: &str, answers: &[String]) -> bool {
    let words_before_answer = |text: &str| {
        first_mention(text, answers).map(|it| text[..it.answer.start].split_whitespace().count())
    };
    words_before_answer(reply) == Some(0)
        && words_before_answer(sentence).is_some_and(|it| (1..=MOST_LEADING_WORDS).contains(&it))
}

impl Target {
    /// `None` where there is nothing to teach.
    pub fn example(&self, chat: &Chat, prompt: Vec<u32>, row: &Row) -> Result<Option<Example>> {
        let answers = &row.answers;
        let (reply, wording_weight) = match self {
            Self::UpToAnswer(reply) => (reply, WEIGHT_BEFORE_ANSWER),
            Self::Own(reply) if answers.is_empty() => (reply, WEIGHT_IN_CHAT),
            Self::Own(reply) => (reply, WEIGHT_IN_OWN_REPLY),
            Self::ReplyTo { .. } => return Ok(None),
            Self::Decline => {
                let reply = chat.encode_reply(&format!("{ABSTENTION}."))?;
                let mut weights = vec![WEIGHT_IN_DECLINING; reply.len()];
                weights[0] = WEIGHT_OF_OPENING;
                return Ok(Some(Example { prompt, reply, weights: Some(weights) }));
            }
        };
        let answer = first_mention(&reply.text, answers).map(|mention| mention.answer);
        let text = match (self, &answer) {
            (Self::UpToAnswer(_), Some(answer)) => &reply.text[..answer.end],
            _ => &reply.text,
        };
        let mut tokens = chat.encode_text(text)?;
        // A reply that went on is taught no end, so that replies keep their length.
        if reply.ended && text.trim_end() == reply.text.trim_end() {
            tokens.push(chat.stop_tokens[0]);
        }
        let mut weights = vec![wording_weight; tokens.len()];
        if answers.is_empty() {
            // Chat often opens with "I" as declining does, and the second token tells them apart.
            weights.iter_mut().take(2).for_each(|weight| *weight = WEIGHT_OF_OPENING);
        }
        if let Some(answer) = &answer {
            let first = chat.encode_text(text[..answer.start].trim_end())?.len();
            let end = chat.encode_text(&text[..answer.end])?.len().min(tokens.len());
            let weight = if row.context == Some(Context::Update) { WEIGHT_OF_UPDATE } else { 1.0 };
            if first < end {
                weights[0] = WEIGHT_OF_OPENING;
                weights[first..end].fill(weight * WEIGHT_LATER_IN_ANSWER);
                weights[first] = weight;
            }
        }
        // A sentence-long answer in the model's own words has no tokens to single out.
        let is_paraphrase = answer.is_none() && !answers.is_empty();
        let weights = (!is_paraphrase).then_some(weights);
        Ok((!tokens.is_empty()).then_some(Example { prompt, reply: tokens, weights }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_answer_gives_way_only_to_a_sentence_that_briefly_leads_up_to_it() {
        let gives_way = |reply, sentence| is_bare_beside(reply, sentence, &["Lewis".to_owned()]);
        let sentence = "Babbitt was written by Lewis.";
        assert!(gives_way("Lewis.", sentence));
        assert!(!gives_way("Its author is Lewis.", sentence));
        assert!(!gives_way("Lewis.", "Lewis wrote Babbitt."));
        let long = format!("In the years that followed the war, and to much acclaim, {sentence}");
        assert!(!gives_way("Lewis.", &long));
    }
}
