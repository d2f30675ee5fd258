//! `--reward-command`: a reward from the user's own program.
//!
//! It is no setting, because configs, runs and exports come from anyone. A run records it only to
//! see that it is given the same again.

use std::cell::RefCell;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use kr1_engine::Ranks;
use serde_json::json;

use crate::data::{Row, excerpt};
use crate::grade::Reply;
use crate::util::line_program::{Fault, LineProgram};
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

impl RewardCommand {
    fn start(&self) -> Result<LineProgram> {
        let refusal = |why: &str| Error::Input(format!("--reward-command {:?} {why}", self.line));
        let is_file = |word: &str| Path::new(word).is_file();
        let words = if is_file(&self.line) {
            Some(vec![self.line.clone()])
        } else {
            shlex::split(&self.line)
        };
        let words = words.ok_or_else(|| refusal("has a quote that is not closed"))?;
        let (program, arguments) =
            words.split_first().ok_or_else(|| refusal("names no program"))?;
        let start = |program: &Path| {
            let mut command = Command::new(program);
            // Python would hold its output back until it had a buffer's worth.
            command.args(arguments).env("PYTHONUNBUFFERED", "1").env("PYTHONUTF8", "1");
            LineProgram::start(&mut command)
        };
        // The PATH comes first, so that no file in the working folder can pose as `python3`.
        let started = match start(Path::new(program)) {
            Err(_) if is_file(program) => start(&Path::new(".").join(program)),
            started => started,
        };
        started.map_err(|cause| {
            refusal(&format!(
                "cannot be started: {cause}; a script may need its interpreter, as in \"python3 reward.py\""
            ))
        })
    }
}

/// Only the first rank runs the program, so that all agree even if its rewards vary.
pub(crate) struct RewardProgram<'a> {
    command: &'a RewardCommand,
    program: Option<RefCell<LineProgram>>,
    ranks: &'a Ranks,
}

impl<'a> RewardProgram<'a> {
    pub fn start(command: &'a RewardCommand, ranks: &'a Ranks) -> Result<Self> {
        let program = if ranks.leads() { Some(command.start()?.into()) } else { None };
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
            Err(Fault::Closed(Some(status))) => format!("ended ({status})"),
            Err(Fault::Closed(None)) => "closed its output".to_owned(),
            Err(Fault::Unasked(said)) => {
                format!(
                    "printed a line too many, {:?} (notes belong on standard error),",
                    excerpt(&said)
                )
            }
            Err(Fault::Silent) => format!(
                "printed no line within {} s (it must flush each; --reward-timeout gives it longer)",
                timeout.as_secs()
            ),
        };
        Err(Error::Failed(format!(
            "the reward command {command:?} {problem} at the question {:?}. Every checkpoint is whole; \
             to go on, mend the program and run the same command (`kr1 train` with --resume)",
            excerpt(&row.question)
        )))
    }
}
