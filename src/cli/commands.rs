//! The commands that train, measure and time a model.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use kr1_engine::Ranks;
use serde_json::json;

use super::flags::{ModelArgs, ScoringArgs, TaskArgs, TrainingArgs, flag, read_rows};
use crate::bench::{self, Workload};
use crate::compare::{self, Comparison, Set};
use crate::console::{note, print};
use crate::eval::{evaluate_with, summarize};
use crate::objective::mean;
use crate::report::Report;
use crate::run::{Run, set_name};
use crate::settings::Settings;
use crate::{Error, Result, Trainer, data, demo};

#[derive(clap::Args, Debug)]
pub(super) struct Demo {
    /// The run folder. A demo that was stopped goes on from where it is
    #[arg(long, value_name = "DIR", default_value = "kr1-demo")]
    out: PathBuf,
    /// Test on only the first N facts
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    training: TrainingArgs,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let defaults = [flag("model", &Some(demo::MODEL))];
        let settings = self.model.settings(&defaults, None, &self.training.flags())?;
        print(&demo::run(&settings, &self.out, self.limit.map(NonZeroUsize::get))?)
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct Train {
    /// Questions with answers and passages, in any supported format
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The run folder to make
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// kr1 (the default), kr1-no-transfer, kr1-no-lrelu, kr1-own-group, kr1-ratio-query,
    /// kr1-ratio-rag, kr1-adaptive, grpo-rag, grpo-inner, sft-rag, sft-inner, or a config's variant
    #[arg(long)]
    method: Option<String>,
    /// Go on from the folder's last checkpoint, with the settings that it recorded
    #[arg(long)]
    resume: bool,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    training: TrainingArgs,
}

impl Train {
    pub fn run(mut self, ranks: &Ranks) -> Result<()> {
        if self.resume && Run::exists(&self.out) {
            self.task.default_config(Run::config_file(&self.out));
        }
        let mut flags = self.training.flags();
        flags.push(flag("train_file", &self.data));
        let settings = self.task.settings(self.method.as_deref(), &flags)?;
        let missing = || Error::Input("no training file was named; give --data".to_owned());
        let rows = read_rows(settings.train_file.as_ref().ok_or_else(missing)?, None, &settings)?;
        Trainer::new(settings).resume(self.resume).among(ranks).run(&rows, &self.out)?;
        let out = self.out.display();
        print(&format!(
            "Trained into {out}. To measure it: kr1 eval --model {out} --data TEST_FILE"
        ))
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct Eval {
    /// Questions with answers and passages, in any supported format
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// Use only the first N rows
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Add the chain-of-thought baseline: the question alone, with reasoning
    #[arg(long)]
    cot: bool,
    /// Print one JSON value instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    task: TaskArgs,
}

impl Eval {
    pub fn run(self) -> Result<()> {
        let settings = self.task.settings(None, &[])?;
        let rows = read_rows(&self.data, self.limit, &settings)?;
        let sets = [evaluate_with(&settings, &set_name(&self.data), &rows, self.cot)?];
        print(&match self.json {
            true => json!(summarize(&sets[0])).to_string(),
            false => Report::new(&settings.model, &sets, &[], settings.wrong_share, &[]).terminal(),
        })
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct Compare {
    /// One training file for all test files, or one for each
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    train: Vec<PathBuf>,
    /// Each is a column of the tables
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    test: Vec<PathBuf>,
    /// Methods as for `train --method`, and cot. query-only and rag are always shown
    #[arg(long, value_name = "A,B", value_delimiter = ',', default_value = "grpo-rag,kr1")]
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
}

impl Compare {
    pub fn run(self) -> Result<()> {
        let settings = self.task.settings(None, &self.training.flags())?;
        let train = read_sets(&self.train, None, &settings)?;
        let test = read_sets(&self.test, self.limit, &settings)?;
        let pairs = compare::pair(&train, &test)?;
        for (train, tests) in &pairs {
            tests
                .iter()
                .filter_map(|it| data::overlap_warning(&train.rows, &it.rows))
                .for_each(|it| note(&it));
        }
        let methods: Vec<String> = self.methods.iter().map(|name| name.trim().to_owned()).collect();
        let comparison = Comparison {
            settings: &settings,
            methods: &methods,
            seeds: self.seeds,
            folder: &self.out,
        };
        let findings = comparison.run(&pairs)?;
        let report = findings.report();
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

#[derive(clap::Args, Debug)]
pub(super) struct Score {
    /// Rows of {prediction, answers}
    file: PathBuf,
    /// Print one JSON value, with every row's scores
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scoring: ScoringArgs,
}

impl Score {
    pub fn run(self) -> Result<()> {
        let mut settings = Settings::default();
        settings.scoring.matching = self.scoring.matching.unwrap_or_default();
        settings.scoring.f1_threshold = self.scoring.f1_threshold;
        settings.check()?;
        let rows = data::read_predictions(&self.file)?;
        let scores: Vec<_> =
            rows.iter().map(|(text, gold)| settings.scoring.score(text, gold)).collect();
        let em = mean(scores.iter().map(|score| f64::from(score.correct)));
        let f1 = mean(scores.iter().map(|score| score.f1));
        let rows: Vec<_> =
            scores.iter().map(|it| json!({"em": u8::from(it.correct), "f1": it.f1})).collect();
        print(&match self.json {
            true => json!({"em": em, "f1": f1, "rows": rows}).to_string(),
            false => {
                format!(
                    "{}: exact match {:.1}%, F1 {:.1}%",
                    data::counted_rows(rows.len()),
                    100.0 * em,
                    100.0 * f1
                )
            }
        })
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct Bench {
    #[arg(default_value = "long")]
    workload: Workload,
    /// Steps to time
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    steps: u16,
    /// Untimed steps before them
    #[arg(long, value_name = "N", default_value_t = 1)]
    warm_steps: u16,
    /// Questions a step [default: the workload's own]
    #[arg(long, value_name = "N")]
    questions: Option<u32>,
    /// The rows of the `facts` workload [default: the built-in facts]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Print one JSON value instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArgs,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let defaults = [
            flag("model", &Some(demo::MODEL)),
            flag("train.questions", &Some(self.workload.questions())),
        ];
        let flags = [flag("train.questions", &self.questions), flag("train_file", &self.data)];
        let settings = self.model.settings(&defaults, None, &flags)?;
        let timing =
            bench::run(self.workload, &settings, self.warm_steps.into(), self.steps.into())?;
        print(&if self.json { json!(timing).to_string() } else { timing.to_string() })
    }
}
