//! The command line.

mod data;

use std::process::ExitCode;

use clap::Parser;

use crate::Error;

#[derive(Parser)]
#[command(name = "kr1")]
enum Command {
    /// Convert, split and make conflict data
    #[command(subcommand)]
    Data(data::DataCommand),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let Command::Data(command) = Command::parse();
    match command.run() {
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
