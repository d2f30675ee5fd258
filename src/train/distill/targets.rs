//! What the model is to reply in a situation, and how much each token of that counts.

use crate::Result;
use crate::config::Settings;
use crate::data::Row;
use crate::grade::{Generation, first_mention};
use crate::model::local::Local;
use crate::model::prompt::Prompt;
use crate::model::replier::Replier;
use crate::model::{Chat, ChatModel};
use crate::train::supervise::Example;

/// Long enough that replies are seen going on past their first sentence, and so keep their length.
const OWN_REPLY_TOKENS: usize = 48;
/// A token of the answer counts 1. The passages decide only those, so the others count little.
const WEIGHT_BEFORE_ANSWER: f32 = 0.05;
const WEIGHT_IN_OWN_REPLY: f32 = 0.1;

pub(super) enum Target {
    /// This reply, as far as its answer.
    UpToAnswer(Generation),
    /// All of a reply that the published model gave.
    Own(Generation),
    /// Whatever the published model replies to this row, once [`ask_for`] has asked it. If the row
    /// has true answers and the reply gives none, the fallback stands in.
    ReplyTo { row: Row, fallback: Option<String> },
}

/// Has the model write the targets that are still to be asked for, each distinct one once.
pub(super) fn ask_for<'a>(
    model: &mut ChatModel,
    targets: impl Iterator<Item = &'a mut Target>,
    settings: &Settings,
) -> Result<()> {
    let mut rows: Vec<Row> = Vec::new();
    let mut waiting = Vec::new();
    for target in targets {
        if let Target::ReplyTo { row, fallback } = target {
            let at = rows.iter().position(|earlier| earlier == row).unwrap_or(rows.len());
            if at == rows.len() {
                rows.push(row.clone());
            }
            waiting.push((at, fallback.take(), target));
        }
    }
    let mut settings = settings.clone();
    settings.sampling.max_tokens = Some(OWN_REPLY_TOKENS);
    let prompts: Vec<_> =
        rows.iter().map(|row| Prompt::new(&row.question, &row.passages)).collect();
    let replies =
        Local::new(model).reply("Collecting its own replies", &prompts, settings.asking())?;
    for (at, fallback, target) in waiting {
        let (reply, row) = (&replies[at], &rows[at]);
        if row.answers.is_empty() || settings.grader().grade(reply, row).correct {
            *target = Target::Own(reply.clone());
        } else if let Some(text) = fallback {
            *target = Target::UpToAnswer(Generation::new(text, false));
        }
    }
    Ok(())
}

impl Target {
    /// `None` where there is nothing to teach.
    pub fn example(
        &self,
        chat: &Chat,
        prompt: Vec<u32>,
        answers: &[String],
    ) -> Result<Option<Example>> {
        let (reply, wording_weight) = match self {
            Self::UpToAnswer(reply) => (reply, WEIGHT_BEFORE_ANSWER),
            Self::Own(reply) => (reply, WEIGHT_IN_OWN_REPLY),
            Self::ReplyTo { .. } => return Ok(None),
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
        if let Some(answer) = &answer {
            let first = chat.encode_text(text[..answer.start].trim_end())?.len();
            let end = chat.encode_text(&text[..answer.end])?.len().min(tokens.len());
            weights[first.min(end)..end].fill(1.0);
        }
        // A sentence-long answer in the model's own words has no tokens to single out.
        let is_paraphrase = answer.is_none() && !answers.is_empty();
        let weights = (!is_paraphrase).then_some(weights);
        Ok((!tokens.is_empty()).then_some(Example { prompt, reply: tokens, weights }))
    }
}
