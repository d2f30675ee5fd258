//! Asks the model that writes questions, and reads its replies.

use std::sync::LazyLock;

use serde::Deserialize;

use super::answers::Answer;
use super::excerpts::Excerpt;
use crate::Result;
use crate::config::Settings;
use crate::grade::{Generation, Style};
use crate::model::prompt::{Message, Prompt, Speaker};
use crate::model::replier::Replier;
use crate::model::reply_cache::Cached;

/// The smallest model tried whose questions are mostly sound.
pub(crate) const DEFAULT_WRITER: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
/// Room for three short lines, in a script whose letters take several tokens each.
const REPLY_TOKENS: usize = 128;

#[derive(Deserialize)]
struct Tasks {
    question: Task,
    question_and_answer: Task,
    key_phrase: Task,
}

#[derive(Deserialize)]
struct Task {
    instruction: String,
    /// Each a request and its reply.
    examples: Vec<[String; 2]>,
}

static TASKS: LazyLock<Tasks> =
    LazyLock::new(|| toml::from_str(include_str!("prompts.toml")).expect("the prompts are valid"));

/// The labelled lines of a reply. One that is missing is empty.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Draft {
    pub question: String,
    pub answer: String,
    pub false_answer: String,
}

impl Draft {
    fn read(reply: &Generation) -> Self {
        let mut lines: Vec<_> = reply.text.lines().collect();
        if !reply.ended {
            lines.pop();
        }
        let labelled = |wanted: &str| {
            let mut parts = lines.iter().filter_map(|line| line.split_once([':', '：']));
            let is_decoration = |c: char| c.is_whitespace() || "*-".contains(c);
            let found = parts
                .find(|(label, _)| label.trim_matches(is_decoration).eq_ignore_ascii_case(wanted));
            found.map_or("", |(_, text)| text.trim_start_matches("**").trim()).to_owned()
        };
        Self {
            question: labelled("question"),
            answer: labelled("answer"),
            false_answer: Some(labelled("false"))
                .filter(|it| !it.is_empty())
                .unwrap_or_else(|| labelled("false answer")),
        }
    }
}

pub(crate) struct Writer {
    replier: Cached,
    settings: Settings,
}

impl Writer {
    /// Of `settings`, only a limit on a reply's length counts.
    pub fn new(replier: Cached, settings: &Settings) -> Self {
        let mut own = Settings::default();
        own.prompt.style = Style::Natural;
        own.sampling.max_tokens = settings.sampling.max_tokens.max(Some(REPLY_TOKENS));
        Self { replier, settings: own }
    }

    pub fn name(&self) -> &str {
        self.replier.name()
    }

    /// A question for each excerpt's answer.
    pub(super) fn questions(&mut self, excerpts: &[&Excerpt]) -> Result<Vec<Draft>> {
        let answers = excerpts.iter().filter_map(|excerpt| excerpt.answer.as_ref());
        let requests = excerpts.iter().zip(answers.clone()).map(|(excerpt, answer)| {
            let opening = answer.opening().map(|it| format!("\nAsk: {it}")).unwrap_or_default();
            format!("{}\nAnswer: {}{opening}", excerpt.titled(), answer.text)
        });
        let drafts = self.ask("Writing questions", &TASKS.question, requests.collect())?;
        let answered =
            |(draft, answer): (Draft, &Answer)| Draft { answer: answer.text.clone(), ..draft };
        Ok(drafts.into_iter().zip(answers).map(answered).collect())
    }

    pub(super) fn questions_and_answers(&mut self, excerpts: &[&Excerpt]) -> Result<Vec<Draft>> {
        let requests = excerpts.iter().map(|excerpt| excerpt.titled()).collect();
        self.ask("Writing questions and answers", &TASKS.question_and_answer, requests)
    }

    /// For each question and text, the words of the text that answer it, and a false answer.
    pub(super) fn key_phrases<'a>(
        &mut self,
        questions: impl Iterator<Item = (&'a String, &'a String)>,
    ) -> Result<Vec<Draft>> {
        let requests =
            questions.map(|(question, text)| format!("Question: {question}\nReply: {text}"));
        self.ask("Writing short answers", &TASKS.key_phrase, requests.collect())
    }

    fn ask(&mut self, label: &str, task: &Task, requests: Vec<String>) -> Result<Vec<Draft>> {
        let mut earlier = vec![Message::new(Speaker::System, &task.instruction)];
        for [request, reply] in &task.examples {
            earlier.push(Message::new(Speaker::User, request));
            earlier.push(Message::new(Speaker::Assistant, reply));
        }
        let prompts =
            requests.iter().map(|question| Prompt { earlier: &earlier, question, passages: &[] });
        let replies =
            self.replier.reply(label, &prompts.collect::<Vec<_>>(), self.settings.asking())?;
        Ok(replies.iter().map(Draft::read).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_found_however_they_are_dressed_and_a_line_that_was_cut_off_is_not_read() {
        let text = "Sure:\n**Question:** Who built it?\n- ANSWER: Ada: Quill\nFalse answer：Bram\nFalse: the";
        let draft = Draft::read(&Generation::new(text, false));
        let parts = [&draft.question, &draft.answer, &draft.false_answer];
        assert_eq!(parts, ["Who built it?", "Ada: Quill", "Bram"]);
    }
}
