//! The flags of every command that reads a data file.

use std::num::NonZeroUsize;

use clap::ValueEnum;

use crate::data::{Column, ContextChoice, ReadOptions};

// A doc comment here would become the help text of the commands that flatten it.
#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct ReadArgs {
    /// Which passages to take where a file offers several [default: half]
    #[arg(long, help_heading = "Data")]
    context: Option<ContextChoice>,
    /// Seed of the draw of contexts [default: 0]
    #[arg(long, value_name = "SEED", help_heading = "Data")]
    data_seed: Option<u64>,
    #[command(flatten)]
    columns: ColumnArgs,
    /// Keep each row's best K passages by BM25 [default: all]
    #[arg(long, value_name = "K|all", value_parser = passage_count, help_heading = "Data")]
    top_passages: Option<PassageCount>,
    /// Report rows with a missing or malformed field and go on, instead of stopping
    #[arg(long, help_heading = "Data")]
    skip_bad_rows: bool,
}

impl ReadArgs {
    /// Lays the flags that were given over `options`.
    pub(crate) fn apply(&self, options: &mut ReadOptions) {
        options.context = self.context.unwrap_or(options.context);
        options.seed = self.data_seed.unwrap_or(options.seed);
        self.columns.apply(options);
        options.top_passages = self.top_passages.map_or(options.top_passages, |count| count.0);
        options.skip_bad_rows |= self.skip_bad_rows;
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct ColumnArgs {
    /// Name your own column, as in answers=key_phrase. PART is id, question, answers, passages,
    /// title, label, wrong_answers or subject. May be repeated
    #[arg(long = "column", value_name = "PART=NAME", value_parser = column, help_heading = "Data")]
    columns: Vec<(Column, String)>,
}

impl ColumnArgs {
    pub(crate) fn apply(&self, options: &mut ReadOptions) {
        options.columns.extend(self.columns.iter().cloned());
    }
}

/// `None` is all of them.
#[derive(Clone, Copy, Debug)]
struct PassageCount(Option<NonZeroUsize>);

fn passage_count(text: &str) -> std::result::Result<PassageCount, &'static str> {
    if text == "all" {
        return Ok(PassageCount(None));
    }
    let count = text.parse().map_err(|_| "give a number from 1 up, or all")?;
    Ok(PassageCount(Some(count)))
}

fn column(text: &str) -> std::result::Result<(Column, String), String> {
    let pair = text.split_once('=').filter(|(_, name)| !name.trim().is_empty());
    let parsed =
        pair.and_then(|(part, name)| Some((Column::from_str(part, true).ok()?, name.into())));
    parsed.ok_or_else(|| {
        let parts: Vec<_> = Column::value_variants().iter().map(|part| part.name()).collect();
        format!("write PART=NAME, where PART is one of {}", parts.join(", "))
    })
}
