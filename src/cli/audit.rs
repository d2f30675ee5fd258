use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::json;

use super::endpoint::EndpointArgs;
use super::eval::AppArgs;
use super::flags::ColumnArgs;
use super::flags::{ModelArgs, flag, layers};
use crate::Result;
use crate::audit::{self, Call, Target};
use crate::grade::Style;
use crate::util::console::print;
use crate::util::escape::shell_word;

#[derive(clap::Args, Debug)]
pub(super) struct Audit {
    /// A folder of documents, one document, an index, or a table of questions and answers
    corpus: PathBuf,
    /// Gets the report, the index, train.jsonl and test.jsonl. Run again, it keeps your edits there
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Your own questions with their answers, in place of written ones
    #[arg(long, value_name = "FILE")]
    questions: Option<PathBuf>,
    /// The local model that writes questions [default: HuggingFaceTB/SmolLM2-1.7B-Instruct; with --endpoint, the served model]
    #[arg(long, value_name = "MODEL")]
    writer: Option<String>,
    /// The most questions [default: 120 written ones, or all of your own]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Print one JSON value instead of sentences
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    columns: ColumnArgs,
    #[command(flatten)]
    endpoint: EndpointArgs,
    #[command(flatten)]
    app: AppArgs,
}

impl Audit {
    pub fn run(mut self) -> Result<()> {
        let target = match (self.endpoint.is_given(), &self.app.app) {
            (true, _) => Target::Endpoint,
            (false, Some(_)) => Target::App,
            (false, None) => Target::Local,
        };
        self.model.skips_hub = target != Target::Local;
        let as_deployed = layers(&[flag("prompt.style", &Some(Style::Natural))]);
        let mut settings = self.model.settings(as_deployed, None, &[])?;
        self.columns.apply(&mut settings.data);
        let audit = audit::Audit {
            corpus: &self.corpus,
            folder: &self.out,
            questions: self.questions.as_deref(),
            limit: self.limit.map(NonZeroUsize::get),
            writer: self.writer.as_deref(),
            settings: &settings,
            open: &|| self.app.replier(&self.endpoint, &settings),
            call: Call { target, command: self.command(&settings.model) },
        };
        let advice = audit.run()?;
        print(&if self.json { json!(advice).to_string() } else { advice.to_string() })
    }

    /// An address may hold a password, so it is never repeated.
    fn command(&self, model: &str) -> String {
        let [corpus, out] = [&self.corpus, &self.out].map(|it| shell_word(&it.to_string_lossy()));
        let mut command = format!("kr1 audit {corpus} --out {out}");
        let model = Some(model).filter(|model| !model.is_empty());
        let endpoint = self.endpoint.is_given().then_some("URL");
        let questions = self.questions.as_ref().map(|it| it.to_string_lossy());
        for (flag, value) in [
            ("questions", questions.as_deref()),
            ("model", model),
            ("writer", self.writer.as_deref()),
            ("endpoint", endpoint),
            ("app", self.app.app.as_deref()),
        ] {
            command.extend(value.map(|value| format!(" --{flag} {}", shell_word(value))));
        }
        command
    }
}
