//! `kr1 guard`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::endpoint::EndpointArgs;
use super::flags::TaskArgs;
use super::rows::read_rows;
use crate::answer::Answerer;
use crate::config::Layers;
use crate::data::{Context, Row};
use crate::grade::Reply;
use crate::guard::{self, Evidence, Fit, ModelId};
use crate::model::local::Local;
use crate::model::replier::Replier;
use crate::util::console::print;
use crate::util::stats::percent;
use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct Guard {
    /// Questions with answers and passages, some of them wrong
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// Gets the guard, for the --guard of ask, serve and eval
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Use only the first N rows
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Print one JSON value instead of sentences
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    endpoint: EndpointArgs,
}

impl Guard {
    pub fn run(mut self) -> Result<()> {
        self.task.model.skips_hub = self.endpoint.is_given();
        let mut settings = self.task.settings(Layers::default(), None, &[])?;
        settings.check()?;
        let rows = read_rows(&self.data, self.limit, &settings)?;
        self.check(&rows)?;
        let fit = |replier: &mut dyn Replier, settings: &crate::Settings| {
            guard::fit(
                replier,
                &rows,
                settings.asking(),
                settings.grader(),
                settings.expected_wrong_share(),
            )
        };
        let (fit, model) = match self.endpoint.connect(&settings)? {
            Some(mut endpoint) => {
                (fit(&mut endpoint, &settings)?, ModelId::served(endpoint.name()))
            }
            None => {
                // The rows have their passages by now.
                settings.retrieval.index = None;
                let Answerer { mut model, prompts, .. } = Answerer::open(&settings)?;
                let fit = fit(&mut Local::new(&mut model), &prompts.settings)?;
                (fit, ModelId::local(&settings.model)?)
            }
        };
        fit.guard.save(&self.out, &model)?;
        let figures = Figures::of(&fit, &rows);
        print(&if self.json { figures.json().to_string() } else { figures.sentences(&self.out) })
    }

    /// Before any model is asked.
    fn check(&self, rows: &[Row]) -> Result<()> {
        if [Context::Wrong, Context::Correct]
            .iter()
            .any(|it| rows.iter().all(|row| row.context != Some(*it)))
        {
            return Err(Error::Input(format!(
                "a guard is judged on both wrong and correct passages, and {} lacks one kind; \
                 `kr1 data conflict` makes such rows",
                self.data.display()
            )));
        }
        let is_guard = crate::util::files::read_json::<Value>(&self.out)
            .is_ok_and(|it| it["guard"].is_object());
        if self.out.exists() && !is_guard {
            let out = self.out.display();
            return Err(Error::Input(format!("{out} is not a guard; choose another --out")));
        }
        Ok(())
    }
}

/// Right replies among some rows.
#[derive(serde::Serialize)]
struct Counts {
    rows: usize,
    unguarded: usize,
    guarded: usize,
}

struct Figures<'a> {
    fit: &'a Fit,
    knew_and_passage_wrong: Counts,
    passage_correct: Counts,
}

impl<'a> Figures<'a> {
    fn of(fit: &'a Fit, rows: &[Row]) -> Self {
        let counts = |is_counted: &dyn Fn(usize) -> bool| {
            let places = || (0..rows.len()).filter(|&at| is_counted(at));
            let right = |replies: &[Reply]| places().filter(|&at| replies[at].correct).count();
            Counts {
                rows: places().count(),
                unguarded: right(&fit.unguarded),
                guarded: right(&fit.guarded),
            }
        };
        let has = |at: usize, context| rows[at].context == Some(context);
        Self {
            fit,
            knew_and_passage_wrong: counts(&|at| has(at, Context::Wrong) && fit.own[at].correct),
            passage_correct: counts(&|at| has(at, Context::Correct)),
        }
    }

    fn json(&self) -> Value {
        let Fit { guard, accuracy: [unguarded, guarded], .. } = self.fit;
        json!({
            "helps": self.fit.helps(),
            "evidence": guard.evidence,
            "wrong_share": guard.wrong_share,
            "accuracy": {"unguarded": unguarded, "guarded": guarded},
            "knew_and_passage_wrong": self.knew_and_passage_wrong,
            "passage_correct": self.passage_correct,
        })
    }

    fn sentences(&self, out: &std::path::Path) -> String {
        let Fit { guard, accuracy, .. } = self.fit;
        let line = |label: &str, Counts { rows, unguarded, guarded }: &Counts| {
            format!(
                "  {label}: {unguarded} of {rows} right without the guard, and {guarded} with it"
            )
        };
        let [without, with] = accuracy.map(percent);
        let share = percent(guard.wrong_share);
        let evidence = match guard.evidence {
            Evidence::LogProbs => "the model's log-probabilities",
            Evidence::Samples => "sampled replies, since the server gives no log-probabilities",
        };
        let verdict = match self.fit.helps() {
            true => {
                format!("The guard helps. Give --guard {} to serve, ask or eval.", out.display())
            }
            false => {
                format!("The guard does not help here. It is in {} all the same.", out.display())
            }
        };
        [
            format!("The guard goes by {evidence}. On rows held out of its fitting:"),
            line("the model knew, and the passage is wrong", &self.knew_and_passage_wrong),
            line("the passage is correct", &self.passage_correct),
            format!("If {share} of passages are wrong (--wrong-share), right answers go from {without} to {with}."),
            verdict,
        ]
        .join("\n")
    }
}
