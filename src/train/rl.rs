//! The reinforcement learner: Knowledgeable-r1, and its ablations and baselines.
//!
//! For each question it samples a group of answers without the passages (parametric) and a group
//! with them (contextual), rewards them, and learns from three terms: see [`terms`].
//!
//! Where this leaves the authors' code: tokens are scored at the sampling temperature, the end
//! token is trained, and a question whose rewards are all equal keeps its KL penalty.
//!
//! Each rank samples and learns from its share of the answers, but is told them all. So rewards,
//! advantages and the loss's normaliser are those of the whole step.

use kr1_engine::{Model, Policy, Request, Sampling, Sequence};
use rand::RngExt;

use super::lesson::{CuedPrompt, Lesson};
use super::objective::{Advantages, Graded, LossInputs, Objective, Rewards};
use super::reward::Grade;
use crate::data::Row;
use crate::model::rollout::{Episode, Rollout};
use crate::util::random;
use crate::{Error, Result};

/// A user's own change to one question's advantages, given its rewards.
pub(crate) type AdvantageFunction = dyn Fn(&Rewards, &mut Advantages) + Send + Sync;

/// One prompt's sampled answers. A prompt that the method does not sample from has none.
pub(super) struct Group<'a> {
    pub prompt: &'a [u32],
    pub answers: Vec<Answer>,
}

pub(super) struct Answer {
    /// Its tokens, and the log-probabilities that they were sampled with.
    pub episode: Episode,
    pub graded: Graded,
    /// Whether this rank learns from it.
    pub is_ours: bool,
}

/// A question with its groups: the parametric, the contextual, and then any extra cue's.
pub(super) struct SampledQuestion<'a> {
    pub row: &'a Row,
    pub groups: Vec<Group<'a>>,
}

/// A term of the objective: which answers are scored, under which prompt, with which advantages.
struct Term<'a> {
    answers: &'a [Answer],
    prompt: &'a [u32],
    advantages: &'a [f64],
    is_transfer: bool,
}

impl<'a> Term<'a> {
    /// Plain GRPO: a group's answers under their own prompt.
    fn grpo(group: &'a Group, advantages: &'a [f64]) -> Self {
        Self { answers: &group.answers, prompt: group.prompt, advantages, is_transfer: false }
    }

    /// One group's answers under another's prompt.
    fn transfer(from: &'a Group, to: &'a Group, advantages: &'a [f64]) -> Self {
        Self { answers: &from.answers, prompt: to.prompt, advantages, is_transfer: true }
    }
}

/// Terms with one prompt are neighbours, so that a micro-batch computes that prompt once.
fn terms<'a>(groups: &'a [Group], advantages: &'a Advantages) -> Vec<Term<'a>> {
    let (parametric, contextual) = (&groups[0], &groups[1]);
    let mut terms = vec![
        Term::grpo(parametric, &advantages.parametric), // the paper's l
        Term::transfer(parametric, contextual, &advantages.transfer), // l̂
        Term::grpo(contextual, &advantages.contextual), // l'
    ];
    terms.extend(terms_of_extra_cues(groups, advantages));
    terms
}

/// The groups that `sampling.cues` adds are treated as the parametric group is.
fn terms_of_extra_cues<'a>(groups: &'a [Group], advantages: &'a Advantages) -> Vec<Term<'a>> {
    let (mut terms, mut transferred) = (Vec::new(), groups[0].answers.len());
    for group in &groups[2..] {
        let rest = advantages.transfer.get(transferred..).unwrap_or_default();
        terms.push(Term::transfer(group, &groups[1], rest));
        transferred += group.answers.len();
    }
    let own = groups[2..].iter().zip(&advantages.others);
    terms.extend(own.map(|(group, advantages)| Term::grpo(group, advantages)));
    terms
}

/// One turn of an answer under one term: what the loss is taken on.
pub(super) struct TrainingSequence<'a> {
    /// The prompt, and any earlier turns.
    pub before: Vec<u32>,
    pub tokens: &'a [u32],
    pub inputs: LossInputs<'a>,
}

impl<'a> TrainingSequence<'a> {
    fn parts(&mut self) -> (Sequence<'_>, &mut LossInputs<'a>) {
        (Sequence { prompt: &self.before, answer: self.tokens }, &mut self.inputs)
    }
}

/// One backward pass over a step's sequences, summed over the ranks.
pub(super) struct Totals {
    pub loss: f64,
    /// `None` where there is no KL penalty.
    pub kl: Option<f64>,
    /// The most that the trainer's log-probability of a token differs from the sampler's.
    pub sampler_gap: f64,
}

/// A step calls its methods in the order in which they stand here.
pub(crate) struct Reinforcement<'a> {
    pub objective: Objective,
    pub sampling: Sampling,
    pub seed: u64,
    pub rollout: &'a dyn Rollout,
    pub advantage: Option<&'a AdvantageFunction>,
}

impl Reinforcement<'_> {
    /// Samples and rewards the answers to every question of the lessons.
    pub(super) fn sample<'a>(
        &self,
        model: &mut Model,
        step: usize,
        lessons: &[&'a Lesson],
        grader: &mut dyn Grade,
    ) -> Result<Vec<SampledQuestion<'a>>> {
        let requests = self.requests(step, lessons);
        let ours = model.ranks().share(requests.len());
        let episodes = self.rollout.roll_out(model, &requests[ours.clone()], &self.sampling)?;
        let mut episodes = model.ranks().gather(episodes)?.into_iter().flatten().enumerate();

        let mut sampled = Vec::new();
        for question in lessons.iter().flat_map(|lesson| &lesson.questions) {
            let mut groups = Vec::new();
            for CuedPrompt { tokens, samples } in &question.prompts {
                let mut answers = Vec::new();
                for (at, mut episode) in episodes.by_ref().take(*samples) {
                    let graded = grader.grade(&question.row, &mut episode)?;
                    answers.push(Answer { episode, graded, is_ours: ours.contains(&at) });
                }
                groups.push(Group { prompt: tokens, answers });
            }
            sampled.push(SampledQuestion { row: &question.row, groups });
        }
        Ok(sampled)
    }

    /// A lesson's questions differ only in their passages. They get the same seeds, and so share
    /// their answers without passages.
    fn requests<'a>(&self, step: usize, lessons: &[&'a Lesson]) -> Vec<Request<'a>> {
        let mut requests = Vec::new();
        for (lesson_number, lesson) in (0..).zip(lessons) {
            for question in &lesson.questions {
                for (cue_number, prompt) in (0..).zip(&question.prompts) {
                    for sample in 0..prompt.samples as u64 {
                        let keys = [self.seed, step as u64, lesson_number, cue_number, sample];
                        let seed = random::keyed("sample", &keys).random();
                        requests.push(Request { prompt: &prompt.tokens, seed });
                    }
                }
            }
        }
        requests
    }

    pub(super) fn advantages(&self, questions: &[SampledQuestion]) -> Result<Vec<Advantages>> {
        let rewards: Vec<Rewards> = questions.iter().map(SampledQuestion::rewards).collect();
        let mut all = self.objective.advantages(&rewards);
        for ((question, rewards), advantages) in questions.iter().zip(&rewards).zip(&mut all) {
            self.objective.reweigh(&question.transferable(), question.row.context, advantages);
            let lengths = |it: &Advantages| it.groups().map(Vec::len).collect::<Vec<_>>();
            let before = lengths(advantages);
            if let Some(change) = self.advantage {
                change(rewards, advantages);
            }
            let mut numbers = rewards.groups().chain(advantages.groups()).flatten();
            if lengths(advantages) != before || numbers.any(|number| !number.is_finite()) {
                let rule = "a reward or advantage function must give one finite number an answer";
                return Err(Error::Input(rule.to_owned()));
            }
        }
        Ok(all)
    }

    /// This rank's answers under each of their terms. Nothing is computed for an answer that has
    /// neither an advantage nor a KL penalty.
    pub(super) fn sequences<'a>(
        &self,
        questions: &'a [SampledQuestion],
        advantages: &'a [Advantages],
    ) -> Vec<TrainingSequence<'a>> {
        let answers = || questions.iter().flat_map(SampledQuestion::answers);
        let all_answers = answers().count();
        let all_tokens = answers().map(|answer| answer.episode.sampled_tokens()).sum();
        let by_question = questions.iter().zip(advantages);
        let mut sequences = Vec::new();
        for term in
            by_question.flat_map(|(question, advantages)| terms(&question.groups, advantages))
        {
            let has_kl = !term.is_transfer && self.objective.kl_weight() > 0.0;
            for (Answer { episode, is_ours, graded }, &advantage) in
                term.answers.iter().zip(term.advantages)
            {
                if !is_ours || (advantage == 0.0 && !has_kl) {
                    continue;
                }
                let weight =
                    self.objective.token_weight(episode.sampled_tokens(), all_answers, all_tokens);
                for (before, said) in episode.in_context(term.prompt) {
                    let inputs = LossInputs {
                        is_transfer: term.is_transfer,
                        advantage,
                        weight,
                        lead_in: graded.lead_in,
                        sampled: &said.log_probs,
                        old: said.log_probs.clone(),
                        reference: Vec::new(),
                    };
                    sequences.push(TrainingSequence { before, tokens: &said.tokens, inputs });
                }
            }
        }
        sequences
    }

    /// For the KL penalty, which the transfer term does not have.
    pub(super) fn score_under_reference(
        &self,
        model: &mut Model,
        all: &mut [TrainingSequence],
    ) -> Result<()> {
        if self.objective.kl_weight() == 0.0 {
            return Ok(());
        }
        let with_kl = all.iter_mut().filter(|it| !it.inputs.is_transfer);
        let (sequences, inputs): (Vec<Sequence>, Vec<_>) =
            with_kl.map(TrainingSequence::parts).unzip();
        let scores = model.score(&sequences, self.sampling.temperature, Policy::Reference)?;
        for (inputs, scores) in inputs.into_iter().zip(scores) {
            inputs.reference = scores;
        }
        Ok(())
    }

    /// Adds the loss's gradient to the model's.
    pub(super) fn backward(
        &self,
        model: &mut Model,
        all: &mut [TrainingSequence],
        is_first_update: bool,
    ) -> Result<Totals> {
        let (sequences, mut inputs): (Vec<Sequence>, Vec<&mut LossInputs>) =
            all.iter_mut().map(TrainingSequence::parts).unzip();
        let objective = self.objective;
        let (mut loss, mut kl, mut sampler_gap) = (0.0, 0.0, 0.0);
        model.learn(&sequences, self.sampling.temperature, &mut |index, log_probs| {
            let inputs = &mut *inputs[index];
            if !inputs.is_transfer {
                for (now, sampled) in log_probs.iter().zip(inputs.sampled) {
                    sampler_gap = f64::from((now - sampled).abs()).max(sampler_gap);
                }
            } else if is_first_update {
                // The answer was sampled under another prompt, so this is its first score here.
                inputs.old = log_probs.to_vec();
            }
            let part = objective.loss(inputs, log_probs);
            loss += part.value;
            kl += part.kl;
            part.gradient
        })?;
        let ranks = model.ranks();
        Ok(Totals {
            loss: ranks.reduce(loss, |a, b| a + b)?,
            kl: Some(ranks.reduce(kl, |a, b| a + b)?).filter(|_| self.objective.kl_weight() > 0.0),
            sampler_gap: ranks.reduce(sampler_gap, f64::max)?,
        })
    }
}

impl SampledQuestion<'_> {
    pub fn answers(&self) -> impl Iterator<Item = &Answer> {
        self.groups.iter().flat_map(|group| &group.answers)
    }

    pub fn rewards(&self) -> Rewards {
        let of = |group: &Group| group.answers.iter().map(|it| it.graded.reward).collect();
        Rewards {
            parametric: of(&self.groups[0]),
            contextual: of(&self.groups[1]),
            others: self.groups[2..].iter().map(of).collect(),
        }
    }

    /// The grades of every group but the contextual.
    fn transferable(&self) -> Vec<Vec<&Graded>> {
        let groups = self.groups[..1].iter().chain(&self.groups[2..]);
        groups.map(|group| group.answers.iter().map(|it| &it.graded).collect()).collect()
    }
}

#[cfg(test)]
mod tests {
    use kr1_engine::Completion;

    use super::*;
    use crate::config::Settings;
    use crate::model::rollout::OneTurn;
    use crate::model::rollout::Turn;

    fn turn(inserted: &[u32], tokens: &[u32]) -> Turn {
        let mut said = Completion::default();
        (said.tokens, said.log_probs) = (tokens.to_vec(), vec![-1.0; tokens.len()]);
        Turn { inserted: inserted.to_vec(), said }
    }

    /// A group of one answer, or of none if there are no turns.
    fn group(prompt: &[u32], turns: Vec<Turn>) -> Group<'_> {
        let answer = (!turns.is_empty()).then(|| Answer {
            episode: Episode { turns, could_search: false },
            graded: Graded::default(),
            is_ours: true,
        });
        Group { prompt, answers: Vec::from_iter(answer) }
    }

    /// Each sequence's context, tokens, advantage and weight a token.
    fn learnt(groups: Vec<Group>, advantages: Advantages) -> Vec<(Vec<u32>, Vec<u32>, f64, f64)> {
        let learner = Reinforcement {
            objective: Objective::new(&Settings::default()),
            sampling: Sampling::new(1.0, 8),
            seed: 0,
            rollout: &OneTurn,
            advantage: None,
        };
        let row = Row::default();
        let (questions, advantages) = ([SampledQuestion { row: &row, groups }], [advantages]);
        let parts = |it: TrainingSequence| {
            (it.before, it.tokens.to_vec(), it.inputs.advantage, it.inputs.weight)
        };
        learner.sequences(&questions, &advantages).into_iter().map(parts).collect()
    }

    #[test]
    fn inserted_tokens_are_attended_to_and_carry_no_loss() {
        let turns = vec![turn(&[], &[2, 3, 4]), turn(&[50, 51, 52, 53], &[5])];
        let advantages = Advantages { parametric: vec![0.5], ..Advantages::default() };
        assert_eq!(
            learnt(vec![group(&[1], turns), group(&[], Vec::new())], advantages),
            [
                (vec![1], vec![2, 3, 4], 0.5, 0.25),
                (vec![1, 2, 3, 4, 50, 51, 52, 53], vec![5], 0.5, 0.25)
            ]
        );
    }

    #[test]
    fn every_cue_learns_under_its_own_prompt_and_is_transferred_to_the_deployed_one() {
        let groups = [(&[1], 7), (&[2], 8), (&[3], 9), (&[4], 6)]
            .map(|(prompt, token)| group(prompt, vec![turn(&[], &[token])]));
        let advantages = Advantages {
            parametric: vec![0.1],
            contextual: vec![0.2],
            others: vec![vec![0.3], vec![0.0]],
            transfer: vec![0.4, 0.5, 0.6],
        };
        let found = learnt(groups.into(), advantages);
        let found: Vec<_> = found.iter().map(|it| (it.0[0], it.1[0], it.2)).collect();
        assert_eq!(
            found,
            [(1, 7, 0.1), (2, 7, 0.4), (2, 8, 0.2), (2, 9, 0.5), (2, 6, 0.6), (3, 9, 0.3)]
        );
    }
}
