//! Replies from the user's own application: a JSON line of `question` and `passages` in, and one of
//! `reply` out.

use std::time::Duration;

use serde_json::{Value, json};

use crate::data::excerpt;
use crate::grade::Generation;
use crate::model::prompt::Prompt;
use crate::model::replier::{Asking, Replier};
use crate::util::console::Progress;
use crate::util::line_program::LineProgram;
use crate::{Error, Result};

pub(crate) struct Program {
    command: String,
    program: LineProgram,
    /// For one reply.
    timeout: Duration,
}

impl Program {
    /// `command` is a program's path, or a program and its arguments, quoted as for a shell.
    pub fn start(command: &str, timeout: Duration) -> Result<Self> {
        let program = LineProgram::of_flag("--app", command)?;
        Ok(Self { command: command.to_owned(), program, timeout })
    }

    fn ask(&mut self, prompt: &Prompt) -> Result<Generation> {
        let line = json!({"question": prompt.question, "passages": prompt.passages});
        let problem = match self.program.ask(&line.to_string(), self.timeout) {
            Ok(said) => match said.parse::<Value>().unwrap_or_default()["reply"].as_str() {
                Some(reply) => return Ok(Generation::new(reply, true)),
                None => format!("printed {:?}, which is not {{\"reply\": TEXT}},", excerpt(&said)),
            },
            Err(fault) => fault.problem(self.timeout, "--timeout"),
        };
        let (command, question) = (&self.command, excerpt(prompt.question));
        Err(Error::Failed(format!("the app {command:?} {problem} at the question {question:?}")))
    }
}

impl Replier for Program {
    /// The application has its own template and length.
    fn reply(&mut self, label: &str, prompts: &[Prompt], _: Asking) -> Result<Vec<Generation>> {
        let mut progress = Progress::new(label, prompts.len());
        prompts.iter().map(|it| self.ask(it).inspect(|_| progress.advance(1, ""))).collect()
    }

    fn name(&self) -> &str {
        &self.command
    }

    /// What the command runs can change unseen, so keep its replies only to resume a job.
    fn identity(&mut self) -> Result<Option<Value>> {
        Ok(Some(json!({"app": self.command})))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::data::Passage;

    fn reply_of(script: &str) -> Result<String> {
        let command = shlex::try_join(["sh", "-c", script]).unwrap();
        let passages = [Passage::new("P".repeat(9000))];
        let mut program = Program::start(&command, Duration::from_secs(60))?;
        let replies =
            program.reply("", &[Prompt::new("Q", &passages)], Settings::default().asking());
        Ok(replies?.remove(0).text)
    }

    #[test]
    fn an_app_reads_a_question_with_its_passages_and_must_answer_in_json() {
        let echo = r#"read -r line; printf '%s\n' "$line" | sed 's/.*"Q","passages":..\"text"/{"reply"/; s/].$//'"#;
        assert_eq!(reply_of(echo).unwrap(), "P".repeat(9000));
        for (script, cause) in [("read -r line; echo Lima", "is not {"), ("exit 3", "ended")] {
            assert!(reply_of(script).unwrap_err().to_string().contains(cause), "{script}");
        }
    }
}
