use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::endpoint::EndpointArgs;
use super::flags::{TaskArgs, flag, layers};
use super::rows::read_rows;
use super::training_flags::validation_rows;
use crate::config::method::UntrainedBaseline;
use crate::config::{Layers, Settings};
use crate::data::{self, Row, set_name};
use crate::eval::{Evaluation, Evaluator, ExtraSystems, Models, TrainedOn, evaluate_with};
use crate::grade::Style;
use crate::guard::{Guard, ModelId};
use crate::model::program::Program;
use crate::model::replier::Replier;
use crate::report::{Gate, Report, Requirement, renew_run_report};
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
    #[arg(long, value_name = "FILE", conflicts_with = "app")]
    guard: Option<PathBuf>,
    /// Print one JSON value instead of tables
    #[arg(long)]
    json: bool,
    /// Write report.html, results.json and every graded reply to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit with 3 unless the system under test meets this, as in "tife>=0.8" or
    /// "declined_answerable<=0.05". A metric with no rows fails. May be repeated
    #[arg(long, value_name = "METRIC>=FRACTION", help_heading = "CI")]
    require: Vec<Requirement>,
    /// Write the requirements' results as JUnit XML
    #[arg(long, value_name = "FILE", requires = "require", help_heading = "CI")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    endpoint: EndpointArgs,
    #[command(flatten)]
    app: AppArgs,
}

#[derive(clap::Args, Debug)]
pub(super) struct AppArgs {
    /// Measure a whole application. This program reads JSON lines of "question" and "passages",
    /// which may be empty, and answers each with a line {"reply": TEXT}
    #[arg(long, value_name = "PROGRAM", group = "remote", conflicts_with = "model")]
    #[arg(help_heading = "Server")]
    pub app: Option<String>,
}

impl AppArgs {
    /// The app, or else the endpoint's model, or else the local one.
    pub fn replier(
        &self,
        endpoint: &EndpointArgs,
        settings: &Settings,
    ) -> Result<Box<dyn Replier>> {
        match &self.app {
            Some(app) => Ok(Box::new(Program::start(app, Duration::from_secs(endpoint.timeout))?)),
            None => endpoint.replier(settings),
        }
    }
}

impl Eval {
    /// The share of wrong passages that a run remembers is a default, below a config and flags.
    fn settings(&self) -> Result<Settings> {
        let flags = [flag("validation.file", &self.validation)];
        let model = self.task.settings(Layers::default(), None, &flags)?.model;
        let remembered = Run::named(&model)?.and_then(|run| run.wrong_share());
        // An app is never told a style, and replies as it likes.
        let style = self.app.app.is_some().then_some(Style::Natural);
        let defaults = [flag("wrong_share", &remembered), flag("prompt.style", &style)];
        self.task.settings(layers(&defaults), None, &flags)
    }

    fn is_remote(&self) -> bool {
        self.endpoint.is_given() || self.app.app.is_some()
    }

    pub fn run(mut self) -> Result<()> {
        self.task.model.skips_hub = self.is_remote();
        let settings = self.settings()?;
        let rows = read_rows(&self.data, self.limit, &settings)?;
        self.out.as_deref().map(Report::check_folder).transpose()?;
        let (title, evaluation) = self.measure(&settings, &rows)?;
        let sets = [evaluation];
        let report = Report::new(&title, &sets, &[], settings.wrong_share, &[]);
        let gate = Gate::new(&self.require, report.of_first_set().0);
        if let Some(folder) = &self.out {
            note(&format!("Report: {}", report.write_folder(folder)?.display()));
        }
        if let Some(file) = &self.junit {
            gate.write_junit(file, &sets[0].name)?;
        }
        if self.json {
            let mut result = report.json_of_set();
            result["requirements"] = json!(gate);
            print(&result.to_string())?;
        } else {
            print(&(report.terminal() + &gate.terminal()))?;
        }
        gate.result()
    }

    /// The name of what was measured, and its replies.
    fn measure(&self, settings: &Settings, rows: &[Row]) -> Result<(String, Evaluation)> {
        let name = set_name(&self.data);
        let mut baselines = self.baselines.clone();
        baselines.extend(self.cot.then_some(UntrainedBaseline::Cot));
        baselines.extend(UntrainedBaseline::TUNED.into_iter().filter(|_| self.rivals));
        let open_guard = |model: &dyn Fn() -> Result<ModelId>| {
            let open = |path| Guard::open(path, &model()?, settings.prompt.style);
            self.guard.as_deref().map(open).transpose()
        };
        if !self.is_remote() {
            let guard = open_guard(&|| ModelId::local(&settings.model))?;
            let has_rival = baselines.iter().any(|it| UntrainedBaseline::TUNED.contains(it));
            let validation = if has_rival { tuning_rows(settings, rows)? } else { Vec::new() };
            let evaluation = evaluate_with(
                settings,
                &name,
                rows,
                &ExtraSystems { baselines, validation, guard },
            )?;
            renew_run_report(&settings.model)?;
            return Ok((settings.model.clone(), evaluation));
        }
        if self.app.app.is_some() && !baselines.is_empty() {
            return Err(Error::Input(
                "an app has its own prompt, so no baseline works with --app".to_owned(),
            ));
        }
        if baselines.iter().any(|&it| it != UntrainedBaseline::Cot) {
            return Err(Error::Input(
                "of the baselines, only cot works with --endpoint".to_owned(),
            ));
        }
        let replier = self.app.replier(&self.endpoint, settings)?;
        let guard = open_guard(&|| Ok(ModelId::served(replier.name())))?;
        let (title, extras) = (
            replier.name().to_owned(),
            ExtraSystems { baselines, guard, ..ExtraSystems::default() },
        );
        Ok((
            title,
            Evaluator::new(settings, Models::Served(replier)).evaluate(&name, rows, &extras)?,
        ))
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
    // A rival must not be tuned on the facts that it is tested on.
    let (rows, shared) = TrainedOn::leave_out(&rows, test);
    if shared.all {
        note(
            "The validation file has only the test's own facts, so the rivals are tuned on those.",
        );
    }
    Ok(rows)
}
