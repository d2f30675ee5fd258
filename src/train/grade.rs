//! What a sampled answer earns.

use super::reward_command::RewardProgram;
use crate::Result;
use crate::config::Settings;
use crate::data::Row;
use crate::grade::Reply;
use crate::model::Chat;
use crate::model::episode::Episode;
use crate::train::objective::Graded;
use crate::train::reward;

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
        let mut graded = reward::graded(&reply, self.settings);
        if let Some(reward) = self.reward {
            graded.reward = reward(row, &reply);
        }
        if let Some(program) = self.program {
            graded.reward = program.reward(row, &reply)?;
        }
        Ok(graded)
    }
}
