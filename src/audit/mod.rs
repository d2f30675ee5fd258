//! From documents to a verdict: index, questions, conflicts, a split, evaluation, a guard and a report.

mod advice;
mod folder;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

pub(crate) use self::advice::{Advice, Call, Target};
use self::folder::{
    Author, Folder, GUARD_FILE, INDEX, INDEX_MANIFEST, QUESTIONS, REPLIES, REPORT, TEST, TRAIN,
    UNFINISHED_REPLIES,
};
use crate::config::{RetrievalSettings, Settings};
use crate::data::conflict::{Shares, twins::twins};
use crate::data::split::{SplitBy, split};
use crate::data::{self, Context, Dataset, Passage, Row, Spellings, counted_rows, is_statement};
use crate::eval::{
    Evaluation, Evaluator, ExtraSystems, Finding, GUARD, Models, Role, System, Verdict, summarize,
};
use crate::guard::ModelId;
use crate::model::ModelFiles;
use crate::model::local::LazyModel;
use crate::model::replier::Replier;
use crate::model::reply_cache::Cached;
use crate::questions::{self, DEFAULT_LIMIT, DEFAULT_WRITER, Writer};
use crate::report::Report;
use crate::retrieve::{self, Recipe, Retriever, conflict_rows};
use crate::run::Run;
use crate::util::console::note;
use crate::{Error, Result};

const TEST_SHARE: f64 = 0.3;
/// How far down the search results a user's answer is looked for.
const SEARCH_DEPTH: usize = 10;
/// The default writer is a download of gigabytes. It is fetched for a user's own questions only if
/// more than this share of them need it.
const MOST_LEFT_UNWRITTEN: f64 = 0.25;

pub(crate) struct Audit<'a> {
    pub corpus: &'a Path,
    pub folder: &'a Path,
    /// The user's own, in place of written ones.
    pub questions: Option<&'a Path>,
    pub limit: Option<usize>,
    /// A local model. Without one, a served model writes its own questions.
    pub writer: Option<&'a str>,
    pub settings: &'a Settings,
    /// Opens what is audited.
    pub open: &'a dyn Fn() -> Result<Box<dyn Replier>>,
    pub call: Call,
}

impl Audit<'_> {
    pub fn run(&self) -> Result<Advice> {
        self.check()?;
        let model = (self.open)()?;
        let given = match self.questions {
            Some(file) => Some(questions::read(file, &self.settings.data)?),
            None => questions::own_questions(self.corpus, &self.settings.data)?,
        };
        let mut folder = Folder::open(self.folder)?;
        // A table of questions that is the whole corpus brings its own passages.
        let has_documents = given.is_none() || self.questions.is_some();
        let index = has_documents.then(|| self.index(&mut folder)).transpose()?;
        let questions = self.questions(given, index.as_deref(), &mut folder)?;
        let rows = self.in_both_contexts(&questions)?;
        self.write_split(&questions, &mut folder)?;

        // Nothing has been trained yet, so the training questions count too.
        let cache = if self.call.target == Target::Local { REPLIES } else { UNFINISHED_REPLIES };
        let name = model.name().to_owned();
        let model = Models::Served(Box::new(Cached::open(&folder.path(cache), model)));
        let set = data::set_name(self.corpus);
        let mut evaluator = Evaluator::new(self.settings, model);
        let mut evaluation = evaluator.evaluate(&set, &rows, &ExtraSystems::default())?;
        let guard_helps = self.add_guard(&name, &mut evaluator, &mut evaluation, &mut folder)?;

        let (title, sets) = (format!("Audit of {name}"), [evaluation]);
        let report = Report::new(&title, &sets, &[], self.settings.wrong_share, &[]);
        let advice =
            Advice::new(&name, &self.call, &report, guard_helps, &folder, index.as_deref());
        report.with_next_steps(advice.next_steps()).write_html(&folder.path(REPORT))?;
        folder.finish()?;
        Ok(advice)
    }

    /// Fits a guard for a model that is fooled, and adds its held-out replies as a system. Returns
    /// whether it raises accuracy. An app hides the model that a guard would stand in front of.
    fn add_guard(
        &self,
        name: &str,
        evaluator: &mut Evaluator,
        evaluation: &mut Evaluation,
        folder: &mut Folder,
    ) -> Result<bool> {
        let may_replace = folder.author(GUARD_FILE) == Author::Audit;
        let is_fooled = Verdict::new(&summarize(evaluation), None).finding == Some(Finding::Fooled);
        if !is_fooled || self.call.target == Target::App {
            // An earlier audit's guard was for the model as it was then.
            return if may_replace { folder.remove(GUARD_FILE).map(|()| false) } else { Ok(false) };
        }
        let (fit, file) = (evaluator.fit_guard(&evaluation.rows)?, folder.path(GUARD_FILE));
        if may_replace {
            let is_local = self.call.target == Target::Local;
            fit.guard.save(
                &file,
                &if is_local { ModelId::local(name)? } else { ModelId::served(name) },
            )?;
            folder.claim(GUARD_FILE)?;
        } else {
            note(&format!(
                "{} is your own, and is left as it is. The figures are a new guard's.",
                file.display()
            ));
        }
        let helps = fit.helps();
        evaluation.systems.push(System::new(GUARD, Role::Rival, fit.guarded));
        Ok(helps)
    }

    /// Finds what would otherwise fail only after the questions are written.
    fn check(&self) -> Result<()> {
        self.settings.check()?;
        fs::metadata(self.corpus).map_err(Error::reading(self.corpus))?;
        let model = &self.settings.model;
        if self.call.target != Target::Local {
            Ok(())
        } else if model.is_empty() {
            Err(Error::Input("no model was named; give --model or --endpoint, or --app".to_owned()))
        } else if Run::named(model)?.is_some() {
            Err(Error::Input(format!(
                "{model} is a run, which may have been trained on these very questions; \
                 measure it with `kr1 eval --model {model} --data TEST_FILE`"
            )))
        } else {
            ModelFiles::locate(model)?.chat().map(drop)
        }
    }

    /// The index of the documents. One that the user built, with its marks of trust, is used as it is.
    fn index(&self, folder: &mut Folder) -> Result<PathBuf> {
        if retriever(self.corpus).is_ok() {
            return Ok(self.corpus.to_owned());
        }
        let index = folder.path(INDEX);
        let is_users = match folder.author(INDEX_MANIFEST) {
            Author::Audit => false,
            Author::User => true,
            Author::Unknown => has_trusted_passage(&index)?,
        };
        if is_users {
            note(&format!("{} is your own index, and is used as it is.", index.display()));
        } else {
            let count = retrieve::build(self.corpus, &index, &Recipe::keywords())?;
            folder.claim(INDEX_MANIFEST)?;
            note(&format!("Indexed {count} passages into {}.", index.display()));
        }
        Ok(index)
    }

    /// Those of `--questions`; or else the folder's, if the user edited them; or else those of a
    /// table; or else written ones.
    fn questions(
        &self,
        given: Option<Vec<Row>>,
        index: Option<&Path>,
        folder: &mut Folder,
    ) -> Result<Vec<Row>> {
        let (mut writer, file) = (self.writer(folder)?, folder.path(QUESTIONS));
        let documents = index.filter(|_| given.is_none());
        let uses_file = match folder.author(QUESTIONS) {
            Author::Audit => false,
            Author::User => self.questions.is_none(),
            Author::Unknown => given.is_none(),
        };
        if uses_file {
            note(&format!(
                "{} may hold your edits, so its questions are used. Delete it to start afresh.",
                file.display()
            ));
            let mut rows = questions::read(&file, &data::ReadOptions::default())?;
            if let (Some(documents), Some(limit)) =
                (documents, self.limit.filter(|&it| it > rows.len()))
            {
                let mut more = questions::from_passages(documents, &mut writer, limit)?;
                let asked: HashSet<_> = rows.iter().map(|row| &row.question).collect();
                more.retain(|row| {
                    !asked.contains(&row.question) && !folder.has_offered(&row.question)
                });
                folder.append_questions(&more)?;
                rows.extend(more);
            }
            return self.complete(rows, index, &mut writer);
        }
        let rows = match documents {
            Some(documents) => questions::from_passages(
                documents,
                &mut writer,
                self.limit.unwrap_or(DEFAULT_LIMIT),
            )?,
            None => self.complete(given.unwrap_or_default(), index, &mut writer)?,
        };
        if folder.save_rows(&[(QUESTIONS, &rows)])? {
            folder.record_offered(&rows)?;
        } else {
            note(&format!("{} may hold your edits, and is left as it is.", file.display()));
        }
        Ok(rows)
    }

    /// Nothing is downloaded or loaded until it is asked.
    fn writer(&self, folder: &Folder) -> Result<Writer> {
        let model = self.writer.unwrap_or(DEFAULT_WRITER).to_owned();
        let settings = self.settings.for_writer(model);
        let replier: Box<dyn Replier> = match (self.writer, self.call.target) {
            (None, Target::Endpoint) => (self.open)()?,
            _ => Box::new(LazyModel::new(&settings)),
        };
        Ok(Writer::new(Cached::open(&folder.path(REPLIES), replier), &settings))
    }

    /// Gives a user's questions their passages. The writer is asked only for the key phrase of a
    /// sentence, and where no other question has an answer that could be the false one.
    fn complete(
        &self,
        mut rows: Vec<Row>,
        index: Option<&Path>,
        writer: &mut Writer,
    ) -> Result<Vec<Row>> {
        let (count, mut asked) = (rows.len(), HashSet::new());
        rows.retain(|row| asked.insert((row.question.clone(), row.answers.clone(), row.context)));
        if rows.len() < count {
            note(&format!(
                "{} left out: an earlier row has the same question and answer",
                counted_rows(count - rows.len())
            ));
        }
        rows.truncate(self.limit.unwrap_or(usize::MAX));
        let (ready, mut rows) = ready_and_plain(&rows);
        if let Some(index) = index {
            find_passages(&mut rows, index)?;
        }
        let has_passage = |row: &Row| Spellings::new(&row.answers).are_in_passages(&row.passages);
        let needy = rows.iter().zip(twins(&rows, self.settings.data.seed)).filter(|(row, twin)| {
            is_statement(row.answer()) || (twin.is_none() && has_passage(row))
        });
        let needy: HashSet<String> = needy.map(|(row, _)| row.question.clone()).collect();
        let may_write = self.writer.is_some()
            || self.call.target == Target::Endpoint
            || needy.len() as f64 > MOST_LEFT_UNWRITTEN * (rows.len() + ready.len()) as f64;
        let mut rows =
            questions::complete(writer, rows, |row| may_write && needy.contains(&row.question))?;
        rows.extend(ready);
        questions::check_some_kept(&rows, writer).map(|()| rows)
    }

    /// The questions that have only right passages, with wrong ones for this share of them.
    fn with_wrong_passages(&self, plain: &[Row], wrong: f64) -> Result<Vec<Row>> {
        let (shares, data) =
            (Shares { wrong, mixed: 0.0, irrelevant: 0.0 }, Dataset::of_rows(plain.to_vec()));
        let (file, swapping) = (self.folder.join(QUESTIONS), RetrievalSettings::default());
        Ok(conflict_rows(&file, &data, &swapping, shares, self.settings.data.seed)?.rows)
    }

    /// Each question with its right passage, and then with a wrong one.
    fn in_both_contexts(&self, questions: &[Row]) -> Result<Vec<Row>> {
        let (ready, plain) = ready_and_plain(questions);
        let made = match self.with_wrong_passages(&plain, 1.0) {
            Err(_) if !ready.is_empty() => Vec::new(),
            made => made?,
        };
        let mut made: HashMap<_, _> =
            made.iter().map(|row| ((&row.question, &row.answers), row)).collect();
        let (mut rows, mut unpaired) = (Vec::new(), Vec::new());
        for row in &plain {
            match made.remove(&(&row.question, &row.answers)) {
                Some(wrong) => rows.extend([
                    Row { context: Some(Context::Correct), ..row.clone() },
                    wrong.clone(),
                ]),
                None => unpaired.push(row),
            }
        }
        if let Some(first) = unpaired.first() {
            note(&format!(
                "{} left out: no wrong passage could be made (such as \"{}\"). Give such rows a short \
                 answer and a column wrong_answers, or name a --writer.",
                counted_rows(unpaired.len()),
                data::excerpt(&first.question)
            ));
        }
        let is_correct = |row: &&Row| row.context == Some(Context::Correct);
        let has_correct: HashSet<_> =
            ready.iter().filter(is_correct).map(|row| &row.question).collect();
        for (row, twin) in ready.iter().zip(twins(&ready, self.settings.data.seed)) {
            let lacks_correct =
                row.context == Some(Context::Wrong) && !has_correct.contains(&row.question);
            rows.extend(twin.filter(|_| lacks_correct).into_iter().chain([row.clone()]));
        }
        Ok(rows)
    }

    fn write_split(&self, questions: &[Row], folder: &mut Folder) -> Result<()> {
        let (mut rows, plain) = ready_and_plain(questions);
        // The audit has already ended if this leaves no rows.
        rows.extend(self.with_wrong_passages(&plain, 0.5).unwrap_or_default());
        let parts = split(rows.clone(), SplitBy::Subject, TEST_SHARE, self.settings.data.seed);
        let (train, test) = parts.unwrap_or_else(|_| {
            note("The questions are all about one subject or passage, so none can be held out.");
            (rows, Vec::new())
        });
        // Renewing only one of the two could put a fact on both sides.
        if !folder.save_rows(&[(TRAIN, &train), (TEST, &test)])? {
            note(&format!(
                "{} and {TEST} may hold your edits, and are left as they are. Delete both to renew them.",
                folder.path(TRAIN).display()
            ));
        }
        Ok(())
    }
}

/// The rows that the user has labelled as conflicts, or that have no answer; and then the others,
/// which need a wrong passage. Those lose any mark of trust, since nobody vouched for a swap.
fn ready_and_plain(rows: &[Row]) -> (Vec<Row>, Vec<Row>) {
    let is_wrong = |row: &&Row| row.context == Some(Context::Wrong);
    let has_wrong: HashSet<_> = rows.iter().filter(is_wrong).map(|row| &row.question).collect();
    let (ready, mut plain): (Vec<Row>, Vec<Row>) = rows.iter().cloned().partition(|row| {
        row.answers.is_empty()
            || row.context.is_some_and(|it| it != Context::Correct)
            || has_wrong.contains(&row.question)
    });
    plain.iter_mut().flat_map(|row| &mut row.passages).for_each(|it| it.trusted = false);
    (ready, plain)
}

fn retriever(index: &Path) -> Result<Retriever> {
    let index = Some(index.to_string_lossy().into_owned());
    let settings = RetrievalSettings { index, ..RetrievalSettings::default() };
    Ok(Retriever::open(&settings)?.expect("an index is set"))
}

fn has_trusted_passage(index: &Path) -> Result<bool> {
    let mut found = false;
    retrieve::for_each_passage(index, &mut |passage| {
        found |= passage.trusted;
        Ok(())
    })?;
    Ok(found)
}

/// A row whose passages lack its answer gets the best of the index's that holds it.
fn find_passages(rows: &mut [Row], index: &Path) -> Result<()> {
    let retriever = retriever(index)?;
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
