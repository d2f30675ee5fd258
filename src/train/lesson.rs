//! What one row gives a step to learn from, as token ids.

use super::sft::Example;
use crate::Result;
use crate::config::method::Cue;
use crate::config::{CueSettings, Settings, Shown};
use crate::data::Row;
use crate::grade::{ABSTENTION, Style};
use crate::model::ChatModel;
use crate::model::prompt::Prompt;

/// Questions for the reinforcement learner, and examples for the supervised one. A step takes
/// `train.questions` lessons.
#[derive(Clone, Default)]
pub(crate) struct Lesson {
    /// One question, under each of the contexts that it is shown with.
    pub questions: Vec<Question>,
    pub examples: Vec<Example>,
}

/// A row with the prompts that its answers are sampled from.
#[derive(Clone, Default)]
pub(crate) struct Question {
    pub row: Row,
    /// The question alone, then with its passages, then under any extra cue.
    pub prompts: Vec<CuedPrompt>,
}

#[derive(Clone)]
pub(crate) struct CuedPrompt {
    pub tokens: Vec<u32>,
    /// How many answers a step samples from it, which may be none.
    pub samples: usize,
}

impl Question {
    /// With the paper's two prompts, and the method's number of samples from each.
    pub fn new(row: Row, alone: Vec<u32>, with_passages: Vec<u32>, settings: &Settings) -> Self {
        let prompts = [(alone, Cue::Parametric), (with_passages, Cue::Contextual)];
        let prompts = prompts
            .map(|(tokens, cue)| CuedPrompt { tokens, samples: samples_from(cue, settings) });
        Self { row, prompts: prompts.into() }
    }

    /// Encodes the rows' prompts, and refuses at once any that would not fit in memory for learning.
    pub fn of_rows(model: &mut ChatModel, rows: &[Row], settings: &Settings) -> Result<Vec<Self>> {
        let mut encode = |cue| {
            let prompts: Vec<_> = rows.iter().map(|row| Prompt::of_row(row, cue)).collect();
            model.encode(&prompts, settings.asking())
        };
        let (alone, with_passages) = (encode(Cue::Parametric)?, encode(Cue::Contextual)?);
        let longest = with_passages.iter().map(Vec::len).max().unwrap_or(0);
        model.engine.check_length(longest + settings.answer_tokens(), true)?;
        let question = |(row, (alone, with_passages)): (&Row, _)| {
            Self::new(row.clone(), alone, with_passages, settings)
        };
        Ok(rows.iter().zip(alone.into_iter().zip(with_passages)).map(question).collect())
    }

    pub fn prompt(&self, cue: Cue) -> &[u32] {
        &self.prompts[usize::from(cue == Cue::Contextual)].tokens
    }

    /// Adds the prompts of those `sampling.cues` that are not the paper's two.
    pub fn add_extra_cues(&mut self, model: &ChatModel, settings: &Settings) -> Result<()> {
        let cues = settings.sampling.cues.iter().filter(|cue| as_papers(cue).is_none());
        for cue in cues.filter(|_| settings.recipe().only.is_none()) {
            let instruction = cue.instruction.as_deref().unwrap_or(settings.prompt.instruction());
            let cued = settings.instructed(instruction.to_owned());
            let prompter = model.prompter(cued.asking())?;
            let shown = match cue.passages {
                Shown::None => vec![&[][..]],
                Shown::All => vec![&self.row.passages[..]],
                Shown::Each => self.row.passages.chunks(1).collect(),
            };
            for passages in shown {
                let tokens = prompter.encode(Prompt::new(&self.row.question, passages))?.ids;
                self.prompts.push(CuedPrompt { tokens, samples: samples_of(cue, settings) });
            }
        }
        Ok(())
    }
}

/// The true answer in the form that a style asks for, with no thought before it.
pub(super) fn gold_reply(row: &Row, style: Style) -> String {
    style.demonstration("", gold_answer(row))
}

/// A row with no answers is answered by declining.
pub(super) fn gold_answer(row: &Row) -> &str {
    row.answers.first().map_or(ABSTENTION, String::as_str)
}

/// A method that samples from one prompt takes as many answers as the paper's takes from both.
fn samples_from(cue: Cue, settings: &Settings) -> usize {
    let sampling = &settings.sampling;
    match settings.recipe().only {
        Some(only) if only == cue => sampling.parametric + sampling.contextual,
        Some(_) => 0,
        None if !sampling.cues.is_empty() => {
            let listed = sampling.cues.iter().find(|it| as_papers(it) == Some(cue));
            listed.map_or(0, |listed| samples_of(listed, settings))
        }
        None if cue == Cue::Parametric => sampling.parametric,
        None => sampling.contextual,
    }
}

fn samples_of(cue: &CueSettings, settings: &Settings) -> usize {
    let sampling = &settings.sampling;
    let usual = if cue.passages == Shown::None { sampling.parametric } else { sampling.contextual };
    cue.samples.unwrap_or(usual)
}

fn as_papers(cue: &CueSettings) -> Option<Cue> {
    match (cue.passages, &cue.instruction) {
        (Shown::None, None) => Some(Cue::Parametric),
        (Shown::All, None) => Some(Cue::Contextual),
        _ => None,
    }
}
