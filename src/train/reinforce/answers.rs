//! Samples a step's answers, and groups them by question and prompt.

use kr1_engine::{Model, Request};
use rand::RngExt;

use super::{Batch, Reinforce, Task};
use crate::Result;
use crate::config::method::Cue;
use crate::model::episode::Episode;
use crate::train::cues;
use crate::train::objective::{Graded, GradedQuestion};
use crate::util::random;

pub(super) struct SampledAnswer {
    /// Its task's place in the batch.
    pub task: usize,
    pub cue: Cue,
    /// Its place among the answers to its prompt.
    pub sample: usize,
    /// Its place among the task's answers that can be transferred.
    pub transfer: Option<usize>,
    pub episode: Episode,
}

/// Every rank's answers.
pub(super) fn roll_out(
    reinforce: &Reinforce,
    model: &mut Model,
    batch: &Batch,
) -> Result<Vec<SampledAnswer>> {
    let settings = reinforce.settings;
    let (mut answers, mut requests) = (Vec::new(), Vec::new());
    for (task, Task { slot, question }) in batch.tasks.iter().enumerate() {
        let mut transfers = 0..;
        for (cue, count) in cues::groups(settings, &question.prompts) {
            for sample in 0..count {
                let keys =
                    [settings.seed, batch.step as u64, *slot as u64, cue.number(), sample as u64];
                let seed = random::keyed("sample", &keys).random();
                requests.push(Request { prompt: question.prompts.of(cue), seed });
                let transfer = if cue == Cue::Contextual { None } else { transfers.next() };
                answers.push(SampledAnswer {
                    task,
                    cue,
                    sample,
                    transfer,
                    episode: Episode::default(),
                });
            }
        }
    }
    let mut sampling = settings.engine_sampling();
    sampling.stop_tokens = reinforce.stop_tokens.to_vec();
    let own = &requests[model.ranks().share(requests.len())];
    let own = reinforce.rollout.roll_out(model, own, &sampling)?;
    let episodes = model.ranks().gather(own)?.into_iter().flatten();
    for (answer, episode) in answers.iter_mut().zip(episodes) {
        answer.episode = episode;
    }
    Ok(answers)
}

/// `grades` has one for each answer.
pub(super) fn by_question(
    batch: &Batch,
    answers: &[SampledAnswer],
    grades: &[Graded],
) -> Vec<GradedQuestion> {
    let empty = |task: &Task| GradedQuestion {
        context: task.question.row.context,
        others: vec![Vec::new(); task.question.prompts.others.len()],
        ..GradedQuestion::default()
    };
    let mut all: Vec<_> = batch.tasks.iter().map(empty).collect();
    for (answer, grade) in answers.iter().zip(grades) {
        let question = &mut all[answer.task];
        let group = match answer.cue {
            Cue::Parametric => &mut question.parametric,
            Cue::Contextual => &mut question.contextual,
            Cue::Other(at) => &mut question.others[at],
        };
        group.push(grade.clone());
    }
    all
}
