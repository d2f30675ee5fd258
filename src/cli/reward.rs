//! The flags of `train` and `compare` for a reward of the user's.

use std::time::Duration;

use clap::value_parser;

use crate::train::RewardCommand;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Reward")]
pub(super) struct RewardArgs {
    /// Take rewards from this program, as in "python3 reward.py". It reads a JSON line with `row`
    /// and `reply`, and prints a number for each
    #[arg(long, value_name = "PROGRAM")]
    reward_command: Option<String>,
    /// Seconds that the program may take over one reward
    #[arg(long, value_name = "S", default_value_t = 60, value_parser = value_parser!(u64).range(1..=86_400))]
    #[arg(requires = "reward_command")]
    reward_timeout: u64,
}

impl RewardArgs {
    pub fn command(&self) -> Option<RewardCommand> {
        let line = self.reward_command.clone()?;
        Some(RewardCommand { line, timeout: Duration::from_secs(self.reward_timeout) })
    }
}
