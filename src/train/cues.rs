//! The prompts that a question's answers are sampled from.

use super::question::{Prompts, Question};
use crate::Result;
use crate::config::method::Cue;
use crate::config::{CueSettings, SamplingSettings, Settings, Shown};
use crate::model::ChatModel;
use crate::model::prompt::Prompt;

/// Each prompt of a question with its number of samples, the paper's two first.
pub(super) fn groups(settings: &Settings, prompts: &Prompts) -> Vec<(Cue, usize)> {
    let sampling = &settings.sampling;
    if let Some(cue) = settings.recipe().only {
        return vec![(cue, sampling.parametric + sampling.contextual)];
    }
    if sampling.cues.is_empty() {
        return vec![
            (Cue::Parametric, sampling.parametric),
            (Cue::Contextual, sampling.contextual),
        ];
    }
    let papers =
        sampling.cues.iter().filter_map(|cue| Some((as_papers(cue)?, samples(cue, sampling))));
    let others =
        prompts.others.iter().enumerate().map(|(at, (_, samples))| (Cue::Other(at), *samples));
    let mut groups: Vec<_> = papers.chain(others).collect();
    groups.sort_unstable();
    groups
}

/// Encodes the prompts of the cues that are not the paper's.
pub(super) fn add_others(
    model: &ChatModel,
    questions: &mut [Question],
    settings: &Settings,
) -> Result<()> {
    for cue in settings.sampling.cues.iter().filter(|cue| as_papers(cue).is_none()) {
        let instruction = cue.instruction.as_deref().unwrap_or(settings.prompt.instruction());
        let cued = settings.instructed(instruction.to_owned());
        let prompter = model.prompter(cued.asking())?;
        for Question { row, prompts, .. } in questions.iter_mut() {
            let shown = match cue.passages {
                Shown::None => vec![&[][..]],
                Shown::All => vec![&row.passages[..]],
                Shown::Each => row.passages.chunks(1).collect(),
            };
            for passages in shown {
                let prompt = prompter.encode(Prompt::new(&row.question, passages))?.ids;
                prompts.others.push((prompt, samples(cue, &settings.sampling)));
            }
        }
    }
    Ok(())
}

fn as_papers(cue: &CueSettings) -> Option<Cue> {
    match (cue.passages, &cue.instruction) {
        (Shown::None, None) => Some(Cue::Parametric),
        (Shown::All, None) => Some(Cue::Contextual),
        _ => None,
    }
}

fn samples(cue: &CueSettings, sampling: &SamplingSettings) -> usize {
    let usual = if cue.passages == Shown::None { sampling.parametric } else { sampling.contextual };
    cue.samples.unwrap_or(usual)
}
