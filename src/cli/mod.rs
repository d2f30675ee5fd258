//! The command line.

mod commands;
mod data;
mod doctor;
mod flags;

use std::process::ExitCode;

use clap::Parser;

use crate::Result;
use crate::console::note;

/// Measures how easily wrong passages fool a language model, and trains the weakness out
#[derive(Parser)]
#[command(name = "kr1", version, after_help = "Example:\n  kr1 demo")]
enum Command {
    /// Train a small model on built-in facts, and show it before and after
    #[command(after_help = "Example:\n  kr1 demo --out runs/demo")]
    Demo(commands::Demo),
    /// Train a model to weigh passages against what it knows
    #[command(
        after_help = "Example:\n  kr1 train --model HuggingFaceTB/SmolLM2-135M-Instruct --data train.jsonl --out runs/first"
    )]
    Train(commands::Train),
    /// Measure how a model or a run copes with right and wrong passages
    #[command(after_help = "Example:\n  kr1 eval --model runs/first --data test.jsonl")]
    Eval(commands::Eval),
    /// Train and measure several methods from one starting model
    #[command(
        after_help = "Example:\n  kr1 compare --model HuggingFaceTB/SmolLM2-135M-Instruct --train train.jsonl --test test.jsonl \\\n    --methods grpo-rag,kr1 --seeds 3 --out runs/comparison"
    )]
    Compare(commands::Compare),
    /// Score predictions by exact match and F1
    #[command(after_help = "Example:\n  kr1 score predictions.jsonl --json")]
    Score(commands::Score),
    /// Convert, split and make conflict data
    #[command(subcommand, after_help = "Example:\n  kr1 data convert faq.csv > rows.jsonl")]
    Data(data::DataCommand),
    /// Time a training step, and show where the time goes
    #[command(after_help = "Example:\n  kr1 bench long --json")]
    Bench(commands::Bench),
    /// Show what hardware and libraries were found, and test every kernel on them
    #[command(after_help = "Example:\n  kr1 doctor --device cuda")]
    Doctor(doctor::Doctor),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Demo(command) => command.run(),
            Self::Train(command) => crate::ranks::join(|ranks| command.run(ranks)),
            Self::Eval(command) => command.run(),
            Self::Compare(command) => command.run(),
            Self::Score(command) => command.run(),
            Self::Data(command) => command.run(),
            Self::Bench(command) => command.run(),
            Self::Doctor(command) => command.run(),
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
