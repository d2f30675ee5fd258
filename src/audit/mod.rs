//! From documents to a verdict: index, questions, conflicts, a split, evaluation and a report.

mod advice;
mod findings;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

pub(crate) use self::advice::Advice;
use self::advice::{Call, Paths};
use self::findings::Findings;
use crate::config::{RetrievalSettings, Settings};
use crate::data::conflict::{self, Shares};
use crate::data::split::{SplitBy, split};
use crate::data::{self, Context, Dataset, Passage, Row, Spellings, comparable, is_statement};
use crate::eval::{Evaluation, Evaluator, Extras, Models};
use crate::model::ModelFiles;
use crate::model::endpoint::Endpoint;
use crate::model::local::LazyModel;
use crate::model::replier::Replier;
use crate::model::reply_cache::Cached;
use crate::questions::corpus::{DEFAULT_LIMIT, from_passages, own_questions};
use crate::questions::{self, DEFAULT_WRITER, Writer};
use crate::report::Report;
use crate::retrieve::{self, Recipe, Retriever, conflict_rows};
use crate::run::Run;
use crate::util::console::note;
use crate::util::files;
use crate::{Error, Result};

/// What the writer and the model replied. It also marks a folder as an audit's.
const REPLIES_FILE: &str = "replies.jsonl";
const TEST_SHARE: f64 = 0.3;
/// How far down the search results a user's answer is looked for.
const SEARCH_DEPTH: usize = 10;

pub(crate) struct Audit<'a> {
    pub corpus: &'a Path,
    pub folder: &'a Path,
    /// The user's own, in place of written ones.
    pub questions: Option<&'a Path>,
    pub limit: Option<usize>,
    /// A local model. Without one, a served model writes its own questions.
    pub writer: Option<&'a str>,
    pub settings: &'a Settings,
    /// Connects to the model's server, if it has one.
    pub connect: &'a dyn Fn() -> Result<Option<Endpoint>>,
    /// This audit as a command, for the advice to run it again.
    pub command: &'a str,
}

impl Audit<'_> {
    pub fn run(&self) -> Result<Advice> {
        let endpoint = (self.connect)()?;
        let is_served = endpoint.is_some();
        self.check(is_served)?;
        let own = match self.questions {
            Some(file) => Some(self.read_questions(file)?),
            None => own_questions(self.corpus, &self.settings.data)?,
        };
        let _lock = files::lock(self.folder)?;
        let paths = Paths::new(self.folder);
        // A table of questions that is the whole corpus brings its own passages.
        let has_index = own.is_none() || self.questions.is_some();
        if has_index {
            let count = retrieve::build(self.corpus, &paths.index, &Recipe::keywords())?;
            note(&format!("Indexed {count} passages into {}.", paths.index.display()));
        }

        let mut writer = self.writer(endpoint);
        let rows = match own {
            Some(own) => {
                self.complete(own.rows, has_index.then_some(&*paths.index), &mut writer)?
            }
            None => from_passages(&paths.index, &mut writer, self.limit.unwrap_or(DEFAULT_LIMIT))?,
        };
        questions::check_some_kept(&rows, &writer)?;
        // Its memory is needed for the model.
        drop(writer);
        data::save_rows(&paths.questions, &rows)?;
        let data = Dataset::of_rows(rows);
        self.write_split(&data, &paths)?;

        let model = self.cached((self.connect)()?, self.settings);
        let name = model.name().to_owned();
        let evaluation = Evaluator::new(self.settings, Models::Served(Box::new(model))).evaluate(
            &data::set_name(self.corpus),
            &self.in_both_contexts(&data, &paths)?,
            &Extras::default(),
        )?;
        let call = Call { model: &name, is_served, command: self.command };
        let advice = Advice::new(&call, Findings::of(&evaluation), paths);
        self.write_report(evaluation, advice)
    }

    /// Finds what would otherwise fail only after the questions are written.
    fn check(&self, is_served: bool) -> Result<()> {
        self.settings.check()?;
        fs::metadata(self.corpus).map_err(Error::reading(self.corpus))?;
        let is_ours = [REPLIES_FILE, "index"].iter().any(|name| self.folder.join(name).exists())
            && self.folder.join(files::LOCK_FILE).exists();
        if !is_ours && !files::is_vacant(self.folder) {
            let folder = self.folder.display();
            return Err(Error::Input(format!(
                "{folder} holds something other than an audit; choose another --out"
            )));
        }
        let model = &self.settings.model;
        if is_served {
            Ok(())
        } else if model.is_empty() {
            Err(Error::Input("no model was named; give --model or --endpoint".to_owned()))
        } else if Run::named(model)?.is_some() {
            Err(Error::Input(format!(
                "{model} is a run, which may have been trained on these very questions; \
                 measure it with `kr1 eval --model {model} --data TEST_FILE`"
            )))
        } else {
            ModelFiles::locate(model)?.chat().map(drop)
        }
    }

    fn read_questions(&self, file: &Path) -> Result<Dataset> {
        let data = data::read(file, &self.settings.data)?;
        data.left_out_notes().iter().for_each(|text| note(text));
        Ok(data)
    }

    /// The endpoint's model or, with none, the local one that the settings name.
    fn cached(&self, endpoint: Option<Endpoint>, settings: &Settings) -> Cached {
        let replier: Box<dyn Replier> = match endpoint {
            Some(endpoint) => Box::new(endpoint),
            None => Box::new(LazyModel::new(settings)),
        };
        Cached::open(&self.folder.join(REPLIES_FILE), replier)
    }

    fn writer(&self, endpoint: Option<Endpoint>) -> Writer {
        let model = self.writer.unwrap_or(DEFAULT_WRITER).to_owned();
        let settings = Settings { model, ..self.settings.clone() };
        Writer::new(self.cached(endpoint.filter(|_| self.writer.is_none()), &settings), &settings)
    }

    /// Gives a user's questions their passages. The writer is asked only where no other question
    /// has an answer that could be the false one.
    fn complete(
        &self,
        mut rows: Vec<Row>,
        index: Option<&Path>,
        writer: &mut Writer,
    ) -> Result<Vec<Row>> {
        let mut asked = HashSet::new();
        rows.retain(|row| asked.insert(comparable(&row.question)));
        rows.truncate(self.limit.unwrap_or(usize::MAX));
        if let Some(index) = index {
            find_passages(&mut rows, index)?;
        }
        let twins = conflict::twins::twins(&rows, self.settings.data.seed);
        let unpaired = rows.iter().zip(twins).filter(|(_, twin)| twin.is_none());
        let unpaired: HashSet<_> = unpaired.map(|(row, _)| row.question.clone()).collect();
        questions::complete(writer, rows, |row| {
            (unpaired.contains(&row.question) && !row.answers.is_empty())
                || is_statement(row.answer())
        })
    }

    fn conflicts(&self, data: &Dataset, wrong: f64, paths: &Paths) -> Result<Dataset> {
        let shares = Shares { wrong, mixed: 0.0, irrelevant: 0.0 };
        let swapping = RetrievalSettings::default();
        conflict_rows(&paths.questions, data, &swapping, shares, self.settings.data.seed)
    }

    fn write_split(&self, data: &Dataset, paths: &Paths) -> Result<()> {
        let made = self.conflicts(data, 0.5, paths)?;
        made.notes.iter().for_each(|text| note(text));
        let split_by = |by| split(made.rows.clone(), by, TEST_SHARE, self.settings.data.seed);
        let (train, test) = split_by(SplitBy::Subject).unwrap_or_else(|_| {
            note("The questions are all about one subject or passage, so none can be held out.");
            (made.rows.clone(), Vec::new())
        });
        data::save_together(&[(&paths.train, &train), (&paths.test, &test)])
    }

    /// Each question with its right passage, and then with a wrong one. Nothing has been trained
    /// yet, so the training questions count too.
    fn in_both_contexts(&self, data: &Dataset, paths: &Paths) -> Result<Vec<Row>> {
        let originals: HashMap<_, _> = data.rows.iter().map(|row| (&row.question, row)).collect();
        let mut rows = Vec::new();
        for wrong in self.conflicts(data, 1.0, paths)?.rows {
            // Intervals must count the two as one.
            let subject = wrong.subject.clone().or_else(|| Some(wrong.question.clone()));
            let correct = originals[&wrong.question].clone();
            rows.push(Row { context: Some(Context::Correct), subject: subject.clone(), ..correct });
            rows.push(Row { subject, ..wrong });
        }
        Ok(rows)
    }

    fn write_report(&self, evaluation: Evaluation, advice: Advice) -> Result<Advice> {
        let (sets, about) = ([evaluation], advice.about());
        let title = format!("Audit of {}", advice.model);
        Report::new(&title, &sets, &[], self.settings.wrong_share, &about)
            .write_html(&advice.files.report)?;
        Ok(advice)
    }
}

/// A row whose passages lack its answer gets the best of the index's that holds it.
fn find_passages(rows: &mut [Row], index: &Path) -> Result<()> {
    let index = Some(index.to_string_lossy().into_owned());
    let settings = RetrievalSettings { index, ..RetrievalSettings::default() };
    let retriever = Retriever::open(&settings)?.expect("an index is set");
    for row in rows {
        let truth = Spellings::new(&row.answers);
        if !truth.are_in_passages(&row.passages) {
            let query = format!("{} {}", row.question, row.answer());
            let hits = retriever.search(&[&query], SEARCH_DEPTH)?.concat();
            let holds_answer = |passage: &Passage| truth.are_in(&passage.text);
            row.passages =
                hits.into_iter().map(|hit| hit.passage).filter(holds_answer).take(1).collect();
            row.context = None;
        }
    }
    Ok(())
}
