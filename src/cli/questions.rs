//! `kr1 data questions`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::endpoint::EndpointArgs;
use super::flags::ColumnArgs;
use super::flags::{MachineArgs, layers};
use crate::config::Settings;
use crate::data::{self, counted_rows};
use crate::model::reply_cache::Cached;
use crate::questions::{self, DEFAULT_WRITER, Writer};
use crate::util::console::{note, print_with};
use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(crate) struct Questions {
    /// A folder of documents, one document, an index, or a table of questions and answers
    corpus: PathBuf,
    /// The model that writes; with --endpoint, its name there [default: HuggingFaceTB/SmolLM2-1.7B-Instruct]
    #[arg(long, value_name = "MODEL")]
    writer: Option<String>,
    /// The most rows [default: 120 from documents, or all of a table's]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    columns: ColumnArgs,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    endpoint: EndpointArgs,
}

impl Questions {
    pub fn run(self) -> Result<()> {
        std::fs::metadata(&self.corpus).map_err(Error::reading(&self.corpus))?;
        let mut settings = layers(&self.machine.flags()).over(&Settings::default())?;
        self.columns.apply(&mut settings.data);
        let usual = if self.endpoint.is_given() { "" } else { DEFAULT_WRITER };
        let settings = settings.for_writer(self.writer.unwrap_or_else(|| usual.to_owned()));
        settings.check()?;
        let replies = questions::replies_file(&self.corpus);
        let replier = Cached::open(&replies, self.endpoint.replier(&settings)?);
        let mut writer = Writer::new(replier, &settings);
        let limit = self.limit.map(NonZeroUsize::get);
        let rows = questions::from_corpus(&self.corpus, &settings.data, &mut writer, limit)?;
        note(&format!(
            "{}, model-written: read some. The writer's replies are kept in {}, so that nothing is asked twice.",
            counted_rows(rows.len()),
            replies.display()
        ));
        print_with(|out| data::write_rows(out, &rows))
    }
}
