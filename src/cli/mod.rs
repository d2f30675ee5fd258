//! The command line.

mod ask;
mod audit;
mod bench;
mod compare;
mod data;
mod demo;
mod doctor;
mod endpoint;
mod eval;
mod export;
mod flags;
mod guard;
mod questions;
mod retrieve;
mod rows;
mod score;
mod serve;
mod train;
mod training_flags;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use crate::Result;
use crate::util::console::{note, print};

/// Measures how easily wrong passages fool a language model, and trains the weakness out
#[derive(Parser)]
#[command(name = "kr1", version, after_help = "Example:\n  kr1 demo")]
enum Command {
    /// Train a small model on built-in facts, and show it before and after
    #[command(after_help = "Example:\n  kr1 demo --out runs/demo")]
    Demo(demo::Demo),
    /// From documents to a verdict: what a model knows, how it is fooled, and whether to train
    #[command(
        after_help = "Example:\n  kr1 audit documents --model HuggingFaceTB/SmolLM2-135M-Instruct --out audit"
    )]
    Audit(audit::Audit),
    /// Fit a guard, which protects a model from wrong passages without training it
    #[command(
        after_help = "Example:\n  kr1 guard --endpoint http://localhost:8080 --data train.jsonl --limit 200 --out guard.json"
    )]
    Guard(guard::Guard),
    /// Train a model to weigh passages against what it knows
    #[command(
        after_help = "Example:\n  kr1 train --model HuggingFaceTB/SmolLM2-135M-Instruct --data train.jsonl --out runs/first"
    )]
    Train(train::Train),
    /// Measure how a model or a run copes with right and wrong passages
    #[command(
        after_help = "Example:\n  kr1 eval --model runs/first --data test.jsonl\n  kr1 eval --app ./app.py --data test.jsonl --require \"tife>=0.8\" --junit junit.xml --out results"
    )]
    Eval(eval::Eval),
    /// Train and measure several methods from one starting model
    #[command(
        after_help = "Example:\n  kr1 compare --model HuggingFaceTB/SmolLM2-135M-Instruct --train train.jsonl --test test.jsonl \\\n    --methods grpo-rag,kr1 --seeds 3 --out runs/comparison"
    )]
    Compare(compare::Compare),
    /// Index documents for retrieval
    #[command(after_help = "Example:\n  kr1 index documents --out index")]
    Index(retrieve::Index),
    /// Show the passages that an index finds for a query
    #[command(after_help = "Example:\n  kr1 search --index index --top 3 \"capital of Peru\"")]
    Search(retrieve::Search),
    /// Answer one question, with the passages and without
    #[command(
        after_help = "Example:\n  kr1 ask --model runs/first --index index \"What is the capital of Peru?\""
    )]
    Ask(ask::Ask),
    /// Serve a model over OpenAI's chat API, or stand in front of another server
    #[command(
        after_help = "Example:\n  kr1 serve --model runs/first --index index --port 8000\n  kr1 serve --endpoint http://localhost:8080 --guard guard.json"
    )]
    Serve(serve::Serve),
    /// Write a run as a PEFT adapter or a whole Transformers model
    #[command(after_help = "Example:\n  kr1 export --model runs/first --out exported --merge")]
    Export(export::Export),
    /// Score predictions by exact match and F1
    #[command(after_help = "Example:\n  kr1 score predictions.jsonl --json")]
    Score(score::Score),
    /// Write questions, and convert, split and make conflict data
    #[command(subcommand, after_help = "Example:\n  kr1 data convert faq.csv > rows.jsonl")]
    Data(data::DataCommand),
    /// Time a training step, and show where the time goes
    #[command(after_help = "Example:\n  kr1 bench long --json")]
    Bench(bench::Bench),
    /// Show what hardware and libraries were found, and test every kernel on them
    #[command(after_help = "Example:\n  kr1 doctor --device cuda")]
    Doctor(doctor::Doctor),
    /// Print the script that completes kr1's commands in a shell
    #[command(after_help = "Example:\n  source <(kr1 completions bash)")]
    Completions { shell: Shell },
}

impl Command {
    fn run(self) -> Result<()> {
        if matches!(self, Self::Demo(_) | Self::Train(_) | Self::Compare(_)) {
            crate::util::signals::listen()?;
        }
        match self {
            Self::Demo(command) => command.run(),
            Self::Train(command) => crate::util::ranks::join(|ranks| command.run(ranks)),
            Self::Audit(command) => command.run(),
            Self::Guard(command) => command.run(),
            Self::Eval(command) => command.run(),
            Self::Compare(command) => command.run(),
            Self::Index(command) => command.run(),
            Self::Search(command) => command.run(),
            Self::Ask(command) => command.run(),
            Self::Serve(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Score(command) => command.run(),
            Self::Data(command) => command.run(),
            Self::Bench(command) => command.run(),
            Self::Doctor(command) => command.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "kr1", &mut script);
                print(&String::from_utf8_lossy(&script))
            }
        }
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    match Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(&format!("error: {error}"));
            ExitCode::from(error.exit_code())
        }
    }
}
