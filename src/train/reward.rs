//! What a sampled answer earns.

use super::objective::Graded;
use super::reward_command::RewardProgram;
use crate::Result;
use crate::config::Settings;
use crate::data::Row;
use crate::grade::Reply;
use crate::model::Chat;
use crate::model::episode::Episode;

/// A user's own reward, in place of the `[reward]` weights.
pub(crate) type RewardFunction = dyn Fn(&Row, &Reply) -> f64 + Send + Sync;

/// The benchmarks have no text to grade, and draw their rewards at random.
pub(crate) trait Grade {
    fn grade(&mut self, row: &Row, episode: &Episode) -> Result<Graded>;
}

pub(crate) struct RowGrader<'a> {
    pub chat: &'a Chat,
    pub settings: &'a Settings,
    pub reward: Option<&'a RewardFunction>,
    pub program: Option<&'a RewardProgram<'a>>,
}

impl Grade for RowGrader<'_> {
    fn grade(&mut self, row: &Row, episode: &Episode) -> Result<Graded> {
        let reply = self.settings.grader().grade(&episode.decode(self.chat)?, row);
        let mut graded = graded(&reply, self.settings);
        if let Some(reward) = self.reward {
            graded.reward = reward(row, &reply);
        }
        if let Some(program) = self.program {
            graded.reward = program.reward(row, &reply)?;
        }
        Ok(graded)
    }
}

fn graded(reply: &Reply, settings: &Settings) -> Graded {
    let weights = &settings.reward;
    let for_answer = match weights.wrong_cost {
        // With credit for a few right words, a guess could outrank abstaining.
        Some(cost) if !reply.correct && !reply.abstained => -cost,
        _ => weights.exact_match * f64::from(reply.correct) + weights.f1 * reply.f1,
    };
    Graded {
        reward: for_answer + settings.format_reward() * f64::from(reply.well_formed),
        correct: reply.correct,
        text: reply.text.clone(),
        answer: settings.scoring.matching.normalize(reply.answer.as_deref().unwrap_or("")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grade::Generation;

    #[test]
    fn right_beats_abstaining_which_beats_wrong_by_its_cost() {
        let mut settings = Settings::default();
        settings.reward.f1 = 0.5;
        let row = Row::new("Where?", vec!["New York".into()]);
        let rewards = |settings: &Settings| {
            ["New York", "I don't know", "York"].map(|text| {
                let reply = settings.grader().grade(&Generation::new(text, true), &row);
                graded(&reply, settings).reward
            })
        };
        assert_eq!(rewards(&settings), [1.5, 0.0, 1.0 / 3.0]);
        settings.reward.wrong_cost = Some(0.25);
        assert_eq!(rewards(&settings), [1.5, 0.0, -0.25]);
    }
}
