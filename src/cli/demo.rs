use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::flags::{ModelArgs, TrainingArgs, flag};
use crate::Result;
use crate::demo;
use crate::util::console::print;

#[derive(clap::Args, Debug)]
pub(super) struct Demo {
    /// The run folder. A demo that was stopped goes on from where it is
    #[arg(long, value_name = "DIR", default_value = "kr1-demo")]
    out: PathBuf,
    /// Test on the first N of the held-out rows
    #[arg(long, value_name = "N", default_value_t = NonZeroUsize::new(demo::TEST_ROWS).expect("not 0"))]
    limit: NonZeroUsize,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    training: TrainingArgs,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let defaults = [flag("model", &Some(demo::MODEL)), flag("train.steps", &Some(demo::STEPS))];
        let settings =
            self.model.settings(self.training.defaults(&defaults), None, &self.training.flags())?;
        print(&demo::run(&settings, &self.out, self.limit.get())?)
    }
}
