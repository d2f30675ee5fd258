//! A row, ready to be learnt from.

use super::supervise::Example;
use crate::Result;
use crate::config::Settings;
use crate::config::method::Cue;
use crate::data::Row;
use crate::model::ChatModel;
use crate::model::prompt::Prompt;

/// A question's prompts, as token ids.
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
#[derive(Clone, Default)]
pub(crate) struct Question {
    pub row: Row,
    pub prompts: Prompts,
    /// What a supervised method teaches of it.
    pub example: Option<Example>,
}

/// Encodes the rows' prompts, and refuses at once any that would not fit in memory for learning.
pub(crate) fn questions(
    model: &mut ChatModel,
    rows: &[Row],
    settings: &Settings,
) -> Result<Vec<Question>> {
    let mut encode = |cue| {
        let prompts: Vec<_> = rows.iter().map(|row| Prompt::of_row(row, cue)).collect();
        model.encode(&prompts, settings.asking())
    };
    let (bare, with_passages) = (encode(Cue::Parametric)?, encode(Cue::Contextual)?);
    let longest = with_passages.iter().map(Vec::len).max().unwrap_or(0);
    model.engine.check_length(longest + settings.answer_tokens(), true)?;
    let question = |(row, (bare, with_passages)): (&Row, _)| Question {
        row: row.clone(),
        prompts: Prompts { bare, with_passages, others: Vec::new() },
        example: None,
    };
    Ok(rows.iter().zip(bare.into_iter().zip(with_passages)).map(question).collect())
}
