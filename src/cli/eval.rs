use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::json;

use super::endpoint::EndpointArgs;
use super::flags::{TaskArgs, read_rows};
use crate::Result;
use crate::console::print;
use crate::eval::{evaluate_with, summarize};
use crate::report::Report;
use crate::run::set_name;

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
    #[command(flatten)]
    endpoint: EndpointArgs,
}

impl Eval {
    pub fn run(self) -> Result<()> {
        let settings = self.task.settings(None, &[])?;
        let rows = read_rows(&self.data, self.limit, &settings)?;
        let name = set_name(&self.data);
        let sets = [match self.endpoint.connect(&settings)? {
            Some(endpoint) => endpoint.evaluate(&settings, &name, &rows, self.cot)?,
            None => evaluate_with(&settings, &name, &rows, self.cot)?,
        }];
        print(&match self.json {
            true => json!(summarize(&sets[0])).to_string(),
            false => Report::new(&settings.model, &sets, &[], settings.wrong_share, &[]).terminal(),
        })
    }
}
