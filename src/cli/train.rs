use std::path::PathBuf;

use kr1_engine::Ranks;

use super::flags::{TaskArgs, TrainingArgs, flag};
use super::rows::read_training_rows;
use super::training_flags::{ReliabilityArgs, RewardArgs, validation_rows};
use crate::run::Run;
use crate::train::trainer::Trainer;
use crate::util::console::print;
use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct Train {
    /// Questions with answers and, unless there is an --index, passages; in any supported format
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The run folder to make
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// kr1 (the default), kr1-balanced, kr1-no-transfer, kr1-no-lrelu, kr1-own-group,
    /// kr1-ratio-query, kr1-ratio-rag, kr1-adaptive, grpo-rag, grpo-inner, sft-rag, sft-inner,
    /// search-r1 (with --index), self-distill (see --preset), or a config's variant
    #[arg(long)]
    method: Option<String>,
    /// Go on from the folder's last checkpoint, with the settings that it recorded
    #[arg(long)]
    resume: bool,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    training: TrainingArgs,
    #[command(flatten)]
    reliability: ReliabilityArgs,
    #[command(flatten)]
    reward: RewardArgs,
}

impl Train {
    pub fn run(mut self, ranks: &Ranks) -> Result<()> {
        let has_run = self.resume && Run::exists(&self.out);
        if has_run {
            self.task.model.resumes = true;
            self.task.default_config(Run::config_file(&self.out));
        }
        let mut flags = [self.training.flags(), self.reliability.flags()].concat();
        flags.push(flag("train_file", &self.data));
        let mut settings =
            self.task.settings(self.training.defaults(&[]), self.method.as_deref(), &flags)?;
        if has_run {
            Run::follow_moves(&self.out, &mut settings);
        }
        let missing = || {
            Error::Input(if self.resume && !has_run {
                format!("{} holds no run to resume; check --out", self.out.display())
            } else {
                "no training file was named; give --data".to_owned()
            })
        };
        let rows =
            read_training_rows(settings.train_file.as_ref().ok_or_else(missing)?, &settings)?;
        let validation = validation_rows(&settings)?;
        Trainer::new(settings)
            .resume(self.resume)
            .validate_on(&validation)
            .reward_command(self.reward.command())
            .among(ranks)
            .run(&rows, &self.out)?;
        let out = self.out.display();
        print(&format!(
            "Trained into {out}. To measure it: kr1 eval --model {out} --data TEST_FILE"
        ))
    }
}
