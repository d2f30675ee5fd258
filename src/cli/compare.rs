use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::flags::{TaskArgs, TrainingArgs};
use super::rows::read_rows;
use super::training_flags::{ReliabilityArgs, RewardArgs, validation_rows};
use crate::Result;
use crate::compare::{self, Comparison, Set};
use crate::config::Settings;
use crate::config::method::Method;
use crate::data::set_name;
use crate::util::console::print;

#[derive(clap::Args, Debug)]
pub(super) struct Compare {
    /// One training file for all test files, or one for each
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    train: Vec<PathBuf>,
    /// Each is a column of the tables
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    test: Vec<PathBuf>,
    /// Methods as for `train --method`, and the untrained cot, warning, cad, router and search-o1.
    /// query-only and rag are always shown [default: grpo-rag,kr1, and a preset's method]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    methods: Vec<String>,
    /// Runs of each method
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1000))]
    seeds: u64,
    /// Where the runs, tables and report go. What is finished there is reused
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Use only the first N rows of each test file
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Print one JSON value instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    training: TrainingArgs,
    #[command(flatten)]
    reliability: ReliabilityArgs,
    #[command(flatten)]
    reward: RewardArgs,
}

impl Compare {
    pub fn run(self) -> Result<()> {
        let flags = [self.training.flags(), self.reliability.flags()].concat();
        let settings = self.task.settings(self.training.defaults(&[]), None, &flags)?;
        let train = read_sets(&self.train, None, &settings)?;
        let test = read_sets(&self.test, self.limit, &settings)?;
        let pairs = compare::pair(&train, &test)?;
        let mut methods: Vec<String> =
            self.methods.iter().map(|name| name.trim().to_owned()).collect();
        if methods.is_empty() {
            methods = [Method::GrpoRag, Method::Kr1].map(Method::name).into();
            methods.extend(self.training.preset.map(|_| settings.method.name()));
        }
        let comparison = Comparison {
            settings: &settings,
            methods: &methods,
            validation: &validation_rows(&settings)?,
            reward_command: self.reward.command(),
            seeds: self.seeds,
            folder: &self.out,
        };
        let compared = comparison.run(&pairs)?;
        let report = compared.report();
        print(&if self.json { report.json().to_string() } else { report.terminal() })
    }
}

/// Files that share a name are told apart by their folders, or failing that by number.
fn read_sets(
    paths: &[PathBuf],
    limit: Option<NonZeroUsize>,
    settings: &Settings,
) -> Result<Vec<Set>> {
    let mut sets: Vec<Set> = Vec::new();
    for path in paths {
        let mut name = set_name(path);
        let is_shared = paths.iter().filter(|other| set_name(other) == name).count() > 1;
        if let Some(folder) = path.parent().and_then(|it| it.file_name()).filter(|_| is_shared) {
            name = format!("{}-{name}", folder.display());
        }
        if sets.iter().any(|set| set.name == name) {
            name = format!("{name}-{}", sets.len() + 1);
        }
        sets.push(Set { name, path: path.clone(), rows: read_rows(path, limit, settings)? });
    }
    Ok(sets)
}
