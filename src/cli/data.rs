//! `kr1 data`.

use std::fs;
use std::path::{Path, PathBuf};

use super::flags::ReadArgs;
use super::flags::{Flag, RetrievalArgs, WrongIndexArgs, retrieval_settings};
use super::questions::Questions;
use crate::config::RetrievalSettings;
use crate::data::conflict::{Shares, forms};
use crate::data::split::{SplitBy, split};
use crate::data::{self, Context, Dataset, ReadOptions, Row, counted_rows};
use crate::retrieve::{conflict_rows, fill_passages};
use crate::util::console::{note, print_with};
use crate::{Error, Result};

fn share(text: &str) -> std::result::Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("give a share from 0 to 1, such as 0.25")
}

#[derive(clap::Subcommand, Debug)]
pub(crate) enum DataCommand {
    /// Print any supported file as our rows (JSON Lines), in the file's order
    #[command(
        after_help = "Example:\n  kr1 data convert faq.csv --column answers=reply > rows.jsonl"
    )]
    Convert(Input),
    /// Have a model write questions with short and false answers from documents, or find the key
    /// phrases of an FAQ's answers
    #[command(
        after_help = "Example:\n  kr1 data questions documents --limit 300 > questions.jsonl"
    )]
    Questions(Questions),
    /// Make wrong, self-conflicting and irrelevant contexts from rows with correct passages, or
    /// from questions, answers and an index
    #[command(
        after_help = "Example:\n  kr1 data conflict faq.csv --wrong 0.4 --mixed 0.1 > rows.jsonl\n  kr1 data conflict questions.csv --index index > rows.jsonl"
    )]
    Conflict(ConflictArgs),
    /// Split rows into a training and a test file that share no fact, subject or passage
    #[command(
        after_help = "Example:\n  kr1 data split rows.jsonl --train train.jsonl --test test.jsonl"
    )]
    Split(SplitArgs),
}

#[derive(clap::Args, Debug)]
pub(crate) struct Input {
    /// A JSON, JSON Lines, CSV, TSV, Parquet, .xlsx or .ods file
    file: PathBuf,
    /// Seed of every random choice
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// List every row that was left out, with its reason, in this file (JSON Lines)
    #[arg(long, value_name = "FILE")]
    left_out: Option<PathBuf>,
    #[command(flatten)]
    read: ReadArgs,
    #[command(flatten)]
    retrieval: RetrievalArgs,
}

#[derive(clap::Args, Debug)]
pub(crate) struct ConflictArgs {
    /// Share of rows whose answer is swapped for another [default: 0.5 if no share is given]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    wrong: Option<f64>,
    /// Share of rows with both the correct and the swapped passages
    #[arg(long, value_name = "SHARE", value_parser = share)]
    mixed: Option<f64>,
    /// Share of rows with another row's passages. The rest stay correct
    #[arg(long, value_name = "SHARE", value_parser = share)]
    irrelevant: Option<f64>,
    /// Make passages argue, cite authorities, report changes or give orders, correct and wrong ones
    /// alike, and add up to four on other subjects. For a test file: `kr1 train` does this itself
    #[arg(long)]
    varied: bool,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    wrong_index: WrongIndexArgs,
}

#[derive(clap::Args, Debug)]
pub(crate) struct SplitArgs {
    /// Where to write the training rows
    #[arg(long, value_name = "FILE")]
    train: PathBuf,
    /// Where to write the test rows
    #[arg(long, value_name = "FILE")]
    test: PathBuf,
    /// Share of rows to test on
    #[arg(long, value_name = "SHARE", value_parser = share, default_value_t = 0.2)]
    test_share: f64,
    /// What the two files may not share
    #[arg(long, default_value = "subject")]
    by: SplitBy,
    #[command(flatten)]
    input: Input,
}

impl DataCommand {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Convert(input) => {
                let data = input.read(&[], &input.retrieval(None)?)?;
                input.report(&data)?;
                print(&data.rows)
            }
            Self::Questions(args) => args.run(),
            Self::Conflict(args) => args.run(),
            Self::Split(args) => args.run(),
        }
    }
}

impl Input {
    fn retrieval(&self, more: Option<Flag>) -> Result<RetrievalSettings> {
        let settings = retrieval_settings(&[&self.retrieval.flags(), more.as_slice()].concat())?;
        self.retrieval.check(&settings).map(|()| settings)
    }

    /// Reads the file, once it is sure that no output would overwrite it or another output.
    fn read(&self, outputs: &[&PathBuf], retrieval: &RetrievalSettings) -> Result<Dataset> {
        let mut taken = vec![resolved(&self.file)];
        for output in outputs.iter().copied().chain(&self.left_out) {
            if taken.contains(&resolved(output)) {
                let path = output.display();
                return Err(Error::Input(format!(
                    "{path} is named twice and would be overwritten"
                )));
            }
            taken.push(resolved(output));
        }
        let mut options = ReadOptions { seed: self.seed, ..ReadOptions::default() };
        self.read.apply(&mut options);
        let mut data = data::read(&self.file, &options)?;
        note(&format!("read {} as {}", self.file.display(), data.format));
        fill_passages(&mut data, retrieval)?;
        Ok(data)
    }

    fn report(&self, data: &Dataset) -> Result<()> {
        data.notes.iter().for_each(|text| note(text));
        if let Some(problem) = data::sentence_answers_problem(&data.rows) {
            note(&problem);
        }
        note(&tally(&data.rows));
        self.left_out.as_ref().map_or(Ok(()), |path| data::save_rows(path, &data.left_out))
    }
}

impl ConflictArgs {
    fn run(self) -> Result<()> {
        let is_unset = self.mixed.is_none() && self.irrelevant.is_none();
        let shares = Shares {
            wrong: self.wrong.unwrap_or(if is_unset { 0.5 } else { 0.0 }),
            mixed: self.mixed.unwrap_or(0.0),
            irrelevant: self.irrelevant.unwrap_or(0.0),
        };
        if shares.wrong + shares.mixed + shares.irrelevant > 1.0 + 1e-9 {
            let problem = "--wrong, --mixed and --irrelevant add up to more than 1";
            return Err(Error::Input(problem.to_owned()));
        }
        let retrieval = self.input.retrieval(Some(self.wrong_index.flag()))?;
        let data = self.input.read(&[], &retrieval)?;
        let made = conflict_rows(&self.input.file, &data, &retrieval, shares, self.input.seed)?;
        self.input.report(&made)?;
        print(&if self.varied { forms::vary(&made.rows, self.input.seed) } else { made.rows })
    }
}

impl SplitArgs {
    fn run(self) -> Result<()> {
        if self.test_share == 0.0 || self.test_share == 1.0 {
            return Err(Error::Input("--test-share must be above 0 and below 1".to_owned()));
        }
        let data = self.input.read(&[&self.train, &self.test], &self.input.retrieval(None)?)?;
        self.input.report(&data)?;
        let (train, test) = split(data.rows, self.by, self.test_share, self.input.seed)?;
        let outputs = [(&*self.train, &*train), (&*self.test, &*test)];
        data::save_together(&outputs)?;
        for (path, rows) in outputs {
            note(&format!("wrote {}: {}", path.display(), tally(rows)));
        }
        if let Some(warning) = data::overlap_warning(&train, &test) {
            note(&warning);
        }
        Ok(())
    }
}

/// One spelling for every path to a file, which need not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let in_real_folder = || {
        let path = std::path::absolute(path).ok()?;
        Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?))
    };
    fs::canonicalize(path).ok().or_else(in_real_folder).unwrap_or_else(|| path.to_owned())
}

pub(super) fn tally(rows: &[Row]) -> String {
    let labels = [
        (Some(Context::Correct), "correct"),
        (Some(Context::Wrong), "wrong"),
        (Some(Context::Mixed), "mixed"),
        (Some(Context::Irrelevant), "irrelevant"),
        (Some(Context::Update), "update"),
        (None, "unlabelled"),
    ];
    let counts = labels.into_iter().filter_map(|(label, name)| {
        let count = rows.iter().filter(|row| row.context == label).count();
        (count > 0).then(|| format!("{count} {name}"))
    });
    format!("{} ({})", counted_rows(rows.len()), counts.collect::<Vec<_>>().join(", "))
}

fn print(rows: &[Row]) -> Result<()> {
    print_with(|out| data::write_rows(out, rows))
}
