//! `--reward-command`: a reward from the user's own program.
//!
//! It is no setting, because configs, runs and exports come from anyone. A run records it only to
//! see that it is given the same again.

use std::cell::RefCell;
use std::time::Duration;

use kr1_engine::Ranks;
use serde_json::json;

use crate::data::{Row, excerpt};
use crate::grade::Reply;
use crate::util::line_program::LineProgram;
use crate::{Error, Result};

/// As for the weights of `[reward]`.
const MAX_REWARD: f64 = 1e6;

#[derive(Clone)]
pub(crate) struct RewardCommand {
    /// A program's path, or a program and its arguments, quoted as for a shell.
    pub line: String,
    /// For one reward.
    pub timeout: Duration,
}

/// Only the first rank runs the program, so that all agree even if its rewards vary.
pub(crate) struct RewardProgram<'a> {
    command: &'a RewardCommand,
    program: Option<RefCell<LineProgram>>,
    ranks: &'a Ranks,
}

impl<'a> RewardProgram<'a> {
    pub fn start(command: &'a RewardCommand, ranks: &'a Ranks) -> Result<Self> {
        let start = || LineProgram::of_flag("--reward-command", &command.line).map(RefCell::new);
        let program = ranks.leads().then(start).transpose()?;
        Ok(Self { command, program, ranks })
    }

    pub fn reward(&self, row: &Row, reply: &Reply) -> Result<f64> {
        let own = match &self.program {
            Some(program) => self.ask(&mut program.borrow_mut(), row, reply)?,
            None => 0.0,
        };
        Ok(self.ranks.gather(own)?[0])
    }

    fn ask(&self, program: &mut LineProgram, row: &Row, reply: &Reply) -> Result<f64> {
        let Reply { text, answer, correct, f1, well_formed, abstained, .. } = reply;
        let line = json!({
            "row": row, "reply": text.trim_start(), "answer": answer,
            "correct": correct, "f1": f1, "well_formed": well_formed, "abstained": abstained,
        });
        let RewardCommand { line: command, timeout } = self.command;
        let problem = match program.ask(&line.to_string(), *timeout) {
            Ok(said) => match said.parse::<f64>() {
                Ok(reward) if reward.abs() <= MAX_REWARD => return Ok(reward),
                _ => format!(
                    "printed {:?}, which is no number from -{MAX_REWARD} to {MAX_REWARD},",
                    excerpt(&said)
                ),
            },
            Err(fault) => fault.problem(*timeout, "--reward-timeout"),
        };
        Err(Error::Failed(format!(
            "the reward command {command:?} {problem} at the question {:?}. Every checkpoint is whole; \
             to go on, mend the program and run the same command (`kr1 train` with --resume)",
            excerpt(&row.question)
        )))
    }
}
