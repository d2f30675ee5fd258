//! The command line.

mod data;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::score::Scorer;
use crate::{Error, Result};

#[derive(Parser)]
#[command(name = "kr1")]
enum Command {
    /// Convert, split and make conflict data
    #[command(subcommand)]
    Data(data::DataCommand),
    /// Count the exact matches in rows of {prediction, answers}
    Score { file: PathBuf },
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Data(command) => command.run(),
            Self::Score { file } => {
                let rows = crate::data::read_predictions(&file)?;
                let right = rows
                    .iter()
                    .filter(|(reply, gold)| Scorer::default().score(reply, gold).correct);
                println!("{} of {}", right.count(), rows.len());
                Ok(())
            }
        }
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    match Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(if matches!(error, Error::Input(_)) {
                2
            } else {
                1
            })
        }
    }
}
