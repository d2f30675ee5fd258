use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::json;

use super::endpoint::EndpointArgs;
use super::flags::{TaskArgs, flag, layers};
use super::reliability::validation_rows;
use super::rows::read_rows;
use crate::config::method::UntrainedBaseline;
use crate::config::{Layers, Settings};
use crate::data::{self, Row, set_name};
use crate::eval::evaluate_with;
use crate::eval::{Evaluator, Extras, Models, Verdict, summarize};
use crate::guard::{Guard, ModelId};
use crate::model::replier::Replier;
use crate::report::Report;
use crate::report::renew_run_report;
use crate::run::Run;
use crate::train::at_most;
use crate::util::console::{note, print};
use crate::{Error, Result};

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
    /// Add the rivals that need no training: warning, cad and router, each tuned on validation rows
    #[arg(long)]
    rivals: bool,
    /// Add these untrained systems
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    baselines: Vec<UntrainedBaseline>,
    /// The rows that the rivals are tuned on [default: a run's own validation rows]
    #[arg(long, value_name = "FILE")]
    validation: Option<PathBuf>,
    /// Add the model behind this guard, as the system "guard"
    #[arg(long, value_name = "FILE")]
    guard: Option<PathBuf>,
    /// Print one JSON value instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    endpoint: EndpointArgs,
}

impl Eval {
    /// The share of wrong passages that a run remembers is a default, below a config and flags.
    fn settings(&self) -> Result<Settings> {
        let flags = [flag("validation.file", &self.validation)];
        let model = self.task.settings(Layers::default(), None, &flags)?.model;
        let remembered = Run::named(&model)?.and_then(|run| run.wrong_share());
        self.task.settings(layers(&[flag("wrong_share", &remembered)]), None, &flags)
    }

    pub fn run(mut self) -> Result<()> {
        self.task.model.skips_hub = self.endpoint.is_given();
        let settings = self.settings()?;
        let rows = read_rows(&self.data, self.limit, &settings)?;
        let name = set_name(&self.data);
        let mut baselines = self.baselines;
        baselines.extend(self.cot.then_some(UntrainedBaseline::Cot));
        baselines.extend(UntrainedBaseline::TUNED.into_iter().filter(|_| self.rivals));
        let open_guard = |model: &dyn Fn() -> Result<ModelId>| {
            let open = |path| Guard::open(path, &model()?, settings.prompt.style);
            self.guard.as_deref().map(open).transpose()
        };
        let sets = [match self.endpoint.connect(&settings)? {
            Some(_) if baselines.iter().any(|&it| it != UntrainedBaseline::Cot) => {
                return Err(Error::Input(
                    "of the baselines, only cot works with --endpoint".to_owned(),
                ));
            }
            Some(endpoint) => {
                let extras = Extras {
                    baselines,
                    guard: open_guard(&|| Ok(ModelId::served(endpoint.name())))?,
                    ..Extras::default()
                };
                Evaluator::new(&settings, Models::Served(Box::new(endpoint)))
                    .evaluate(&name, &rows, &extras)?
            }
            None => {
                let has_rival = baselines.iter().any(|it| UntrainedBaseline::TUNED.contains(it));
                let validation =
                    if has_rival { tuning_rows(&settings, &rows)? } else { Vec::new() };
                let extras = Extras {
                    baselines,
                    validation,
                    guard: open_guard(&|| ModelId::local(&settings.model))?,
                };
                let evaluation = evaluate_with(&settings, &name, &rows, &extras)?;
                renew_run_report(&settings.model)?;
                evaluation
            }
        }];
        print(&if self.json {
            {
                let summary = summarize(&sets[0]);
                let mut result = json!(summary);
                result["verdict"] = json!(Verdict::new(&summary, settings.wrong_share));
                result.to_string()
            }
        } else {
            Report::new(&settings.model, &sets, &[], settings.wrong_share, &[]).terminal()
        })
    }
}

fn tuning_rows(settings: &Settings, test: &[Row]) -> Result<Vec<Row>> {
    let own = Run::named(&settings.model)?.map_or(Ok(None), |run| run.validation_file())?;
    let rows = match (validation_rows(settings)?, own) {
        (given, _) if !given.is_empty() => at_most(&given, settings),
        (_, Some(own)) => data::read(&own, &data::ReadOptions::default())?.rows,
        (_, None) => {
            let how = "give --validation FILE, with other questions than the test file's";
            return Err(Error::Input(format!(
                "the rivals must be tuned on validation rows; {how}"
            )));
        }
    };
    if let Some(warning) = data::overlap_warning(&rows, test) {
        note(&warning);
    }
    Ok(rows)
}
