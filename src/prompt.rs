//! A row's prompts, as token ids.

use crate::console::{self, Progress};
use crate::data::{Passage, Row, counted_rows};
use crate::method::Cue;
use crate::model::Chat;
use crate::settings::PromptSettings;
use crate::{Error, Result};

/// No tokenizer packs more characters into a token on average, so longer text needs no encoding
/// to be found too long.
const MAX_CHARACTERS_PER_TOKEN: usize = 32;

#[derive(Clone, Debug, Default)]
pub(crate) struct Prompts {
    pub bare: Vec<u32>,
    pub with_passages: Vec<u32>,
    /// What other cues make of the row, each with the number of answers to sample from it.
    pub others: Vec<(Vec<u32>, usize)>,
}

impl Prompts {
    pub fn of(&self, cue: Cue) -> &[u32] {
        match cue {
            Cue::Parametric => &self.bare,
            Cue::Contextual => &self.with_passages,
            Cue::Other(at) => &self.others[at].0,
        }
    }
}

/// A row with its prompts.
#[derive(Clone)]
pub(crate) struct Question<'a> {
    pub row: &'a Row,
    pub prompts: Prompts,
}

pub(crate) struct Prompter<'a> {
    pub chat: &'a Chat,
    pub settings: &'a PromptSettings,
    /// The most tokens in a prompt.
    pub limit: usize,
}

impl Prompter<'_> {
    /// Passages are cut to fit the limit, and the cuts reported. Nothing else is ever cut.
    pub fn questions<'a>(&self, rows: &[&'a Row]) -> Result<Vec<Question<'a>>> {
        let mut progress = Progress::new("Preparing prompts", rows.len());
        let mut cuts = 0;
        let mut questions = Vec::with_capacity(rows.len());
        for &row in rows {
            let (prompts, was_cut) = self.prompts(row)?;
            cuts += usize::from(was_cut);
            questions.push(Question { row, prompts });
            progress.advance(1, "");
        }
        drop(progress);
        if cuts > 0 {
            console::note(&format!(
                "The passages of {} were cut to fit prompts of {} tokens (prompt.max_tokens).",
                counted_rows(cuts),
                self.limit
            ));
        }
        Ok(questions)
    }

    fn prompts(&self, row: &Row) -> Result<(Prompts, bool)> {
        if row.answers.is_empty() {
            return Err(Error::Input(format!("{} has no answers", named(&row.question))));
        }
        let (bare, _) = self.prompt(&row.question, &[])?;
        let (with_passages, was_cut) = self.prompt(&row.question, &row.passages)?;
        Ok((Prompts { bare, with_passages, others: Vec::new() }, was_cut))
    }

    /// One prompt, and whether its passages were cut.
    pub fn prompt(&self, question: &str, passages: &[Passage]) -> Result<(Vec<u32>, bool)> {
        let passages = joined(passages);
        if let Some(whole) = self.encode(question, &passages)? {
            return Ok((whole, false));
        }
        let mut longest = self.encode(question, "")?.ok_or_else(|| {
            Error::Input(format!(
                "{} alone makes a prompt of more than {} tokens; shorten it or raise \
                 prompt.max_tokens",
                named(question),
                self.limit
            ))
        })?;
        let (mut fits, mut too_long) = (0, passages.len());
        while too_long - fits > 1 {
            let middle = fits.midpoint(too_long);
            match self.encode(question, &passages[..passages.floor_char_boundary(middle)])? {
                Some(ids) => (longest, fits) = (ids, middle),
                None => too_long = middle,
            }
        }
        Ok((longest, true))
    }

    /// `None` when the prompt is past the limit.
    fn encode(&self, question: &str, passages: &str) -> Result<Option<Vec<u32>>> {
        if question.len() + passages.len() > self.limit.saturating_mul(MAX_CHARACTERS_PER_TOKEN) {
            return Ok(None);
        }
        let Messages { system, user } = Messages::new(self.settings, question, passages);
        let ids = self.chat.encode_chat(&system, &user, self.settings.style)?;
        Ok((ids.len() <= self.limit).then_some(ids))
    }
}

/// A prompt before the chat template. An empty system message is not sent.
pub(crate) struct Messages {
    pub system: String,
    pub user: String,
}

impl Messages {
    pub fn new(settings: &PromptSettings, question: &str, passages: &str) -> Self {
        let context = match passages.is_empty() {
            true => String::new(),
            false => fill(&settings.context, &[("{passages}", passages)]),
        };
        let parts = [
            ("{instruction}", settings.instruction()),
            ("{context}", &context),
            ("{question}", question),
        ];
        Self { system: fill(&settings.system, &parts), user: fill(&settings.user, &parts) }
    }
}

fn named(question: &str) -> String {
    format!("the question {:?}", question.chars().take(60).collect::<String>())
}

/// Passages as a prompt shows them.
pub(crate) fn joined(passages: &[Passage]) -> String {
    passages.iter().map(titled).collect::<Vec<_>>().join("\n")
}

fn titled(passage: &Passage) -> String {
    match &passage.title {
        Some(title) => format!("{title}: {}", passage.text),
        None => passage.text.clone(),
    }
}

/// Replaces placeholders in one pass, so that one inside a user's text stays text.
fn fill(template: &str, parts: &[(&str, &str)]) -> String {
    let Some(((placeholder, value), others)) = parts.split_first() else {
        return template.to_owned();
    };
    template.split(placeholder).map(|piece| fill(piece, others)).collect::<Vec<_>>().join(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompt_texts(
        row: &Row,
        settings: &PromptSettings,
        limit: usize,
    ) -> Result<([String; 2], bool)> {
        let chat = Chat::fixture("chatml");
        let (prompts, was_cut) = Prompter { chat: &chat, settings, limit }.prompts(row)?;
        assert!(prompts.with_passages.len() <= limit);
        Ok(([prompts.bare, prompts.with_passages].map(|ids| chat.decode(&ids).unwrap()), was_cut))
    }

    fn row(passage: &str) -> Row {
        Row { passages: vec![Passage::new(passage)], ..Row::new("Why?", vec!["So".into()]) }
    }

    #[test]
    fn the_prompts_differ_only_in_the_passages() {
        let (texts, was_cut) =
            prompt_texts(&row("{question}"), &PromptSettings::default(), 99).unwrap();
        let chat = |user: &str| {
            format!(
                "<|im_start|>system\nAnswer briefly.<|im_end|>\n<|im_start|>user\n{user}<|im_end|>\n\
                 <|im_start|>assistant\n"
            )
        };
        assert_eq!(texts, [chat("Why?"), chat("Context: {question}\nWhy?")]);
        assert!(!was_cut);
    }

    #[test]
    fn passages_can_lead_the_system_message() {
        let settings = PromptSettings {
            system: "{context}{instruction}".into(),
            user: "{question}".into(),
            ..PromptSettings::default()
        };
        let ([_, text], _) = prompt_texts(&row("P"), &settings, 99).unwrap();
        assert!(
            text.contains("system\nContext: P\nAnswer briefly.<|im_end|>\n<|im_start|>user\nWhy?<")
        );
    }

    #[test]
    fn only_passages_shrink_to_fit() {
        for repeats in [100, 1_000_000] {
            let long = row(&"é".repeat(repeats));
            let ([_, text], was_cut) =
                prompt_texts(&long, &PromptSettings::default(), 100).unwrap();
            assert!(was_cut && text.contains("Context: éééééééééééééééé"));
            assert!(text.ends_with("é\nWhy?<|im_end|>\n<|im_start|>assistant\n"));
        }
        let refusal = prompt_texts(&row("P"), &PromptSettings::default(), 20).unwrap_err();
        assert!(refusal.to_string().contains("prompt.max_tokens"));
    }
}
