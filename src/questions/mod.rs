//! Has a model write questions from a corpus, and complete those that a user has.

mod answers;
mod checks;
mod excerpts;
mod false_answers;
mod mentions;
mod words;
mod writer;

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::HumanDuration;

use self::checks::Checked;
use self::excerpts::{Excerpt, Excerpts};
use self::false_answers::with_false_answer;
use self::writer::Draft;
pub(crate) use self::writer::{DEFAULT_WRITER, Writer};
use crate::data::{self, Context, Passage, ReadOptions, Row, Spellings, comparable, is_statement};
use crate::retrieve;
use crate::util::console::note;
use crate::util::files;
use crate::{Error, Result};

/// The examples in the prompt are read once for a batch.
const EXCERPTS_PER_BATCH: usize = 64;
/// A poor writer is given up on after this many excerpts for each question that is wanted.
const MOST_TRIES: usize = 6;

/// Enough for a verdict, and written in minutes on two cores.
pub(crate) const DEFAULT_LIMIT: usize = 120;

/// Where the writer's replies about a corpus are kept, for a job that has no folder of its own.
pub(crate) fn replies_file(corpus: &Path) -> PathBuf {
    let corpus = std::path::absolute(corpus).unwrap_or_else(|_| corpus.to_owned());
    let name = files::fingerprint(&corpus.to_string_lossy());
    let named = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
    let usual = || env::home_dir().unwrap_or_default().join(".cache");
    named
        .map_or_else(usual, PathBuf::from)
        .join("kr1")
        .join(format!("replies-{}.jsonl", &name[..16]))
}

/// With no `limit`, a table's questions are all kept.
pub(crate) fn from_corpus(
    corpus: &Path,
    options: &ReadOptions,
    writer: &mut Writer,
    limit: Option<usize>,
) -> Result<Vec<Row>> {
    let Some(mut rows) = own_questions(corpus, options)? else {
        return from_passages(corpus, writer, limit.unwrap_or(DEFAULT_LIMIT));
    };
    rows.truncate(limit.unwrap_or(usize::MAX));
    let rows = complete(writer, rows, |row| row.wrong_answers.is_empty())?;
    check_some_kept(&rows, writer).map(|()| rows)
}

/// The rows of a corpus that is a table of questions and answers, such as an FAQ.
pub(crate) fn own_questions(corpus: &Path, options: &ReadOptions) -> Result<Option<Vec<Row>>> {
    let is_meant_as_rows = !options.columns.is_empty();
    if !is_meant_as_rows && !retrieve::is_table(corpus) {
        return Ok(None);
    }
    match read(corpus, options) {
        Ok(rows) => Ok(Some(rows)),
        Err(error) if is_meant_as_rows => Err(error),
        // It may be a file of passages.
        Err(_) => Ok(None),
    }
}

/// A user's questions. A faulty row is named and left out, and costs none of the others.
pub(crate) fn read(file: &Path, options: &ReadOptions) -> Result<Vec<Row>> {
    let mut options = options.clone();
    options.skip_bad_rows = true;
    let data = data::read(file, &options)?;
    note(&format!("Read {} as {}.", file.display(), data.format));
    data.left_out_notes().iter().for_each(|text| note(text));
    Ok(data.rows)
}

/// `corpus` may be an index.
pub(crate) fn from_passages(corpus: &Path, writer: &mut Writer, limit: usize) -> Result<Vec<Row>> {
    let mut excerpts = Excerpts::new(limit.saturating_mul(MOST_TRIES).max(EXCERPTS_PER_BATCH));
    retrieve::for_each_passage(corpus, &mut |passage| {
        excerpts.add(passage);
        Ok(())
    })?;
    write(writer, excerpts, limit)
}

/// For each reason, how many rows were left out, and the first of the user's questions among them.
#[derive(Default)]
struct LeftOut(BTreeMap<&'static str, (usize, Option<String>)>);

impl LeftOut {
    fn keep(&mut self, checked: Checked<Row>, question: Option<String>) -> Option<Row> {
        checked.inspect_err(|reason| self.0.entry(reason).or_insert((0, question)).0 += 1).ok()
    }

    fn report(&self) {
        for (reason, (count, question)) in &self.0 {
            let example =
                question.as_ref().map(|it| format!(" (such as \"{}\")", data::excerpt(it)));
            note(&format!("{count} left out: {reason}{}", example.unwrap_or_default()));
        }
    }
}

/// Up to `limit` rows with a correct passage, a subject and a false answer.
fn write(writer: &mut Writer, excerpts: Excerpts, limit: usize) -> Result<Vec<Row>> {
    let excerpts = excerpts.best_first();
    if excerpts.is_empty() {
        return Err(Error::Input("the corpus has no sentences to ask about".to_owned()));
    }
    note(&format!("{} is writing up to {limit} questions.", writer.name()));
    let (mut rows, mut left_out, mut asked) =
        (Vec::<Row>::new(), LeftOut::default(), HashSet::new());
    let mut rest = excerpts.as_slice();
    while rows.len() < limit && !rest.is_empty() {
        // Enough to finish, at the rate so far.
        let tried = excerpts.len() - rest.len();
        let needed =
            |tried: usize, kept: usize| (limit - kept).saturating_mul(tried + 2) / (kept + 1);
        let size = needed(tried, rows.len()).clamp(8, EXCERPTS_PER_BATCH).min(rest.len());
        let (batch, started) = (rest.split_off(..size).unwrap_or_default(), Instant::now());
        for row in rows_of(writer, batch)? {
            let Some(row) = left_out.keep(row, None) else { continue };
            if asked.insert(comparable(&row.question)) {
                rows.push(row);
            } else {
                // With two answers, it does not say what it is about.
                let is_same = |it: &Row| comparable(&it.question) == comparable(&row.question);
                rows.retain(|it| !is_same(it) || it.answers == row.answers);
                left_out.keep(Err("the question came up twice"), None);
            }
        }
        rows.truncate(limit);
        let batches_left = needed(tried + size, rows.len()).min(rest.len()) as f64 / size as f64;
        let left = started.elapsed().mul_f64(batches_left);
        if left.as_secs() > 0 {
            note(&format!(
                "Kept {} of {limit} questions; about {} left.",
                rows.len(),
                HumanDuration(left)
            ));
        }
    }
    left_out.report();
    check_some_kept(&rows, writer).map(|()| rows)
}

pub(crate) fn check_some_kept(rows: &[Row], writer: &Writer) -> Result<()> {
    if rows.is_empty() {
        return Err(Error::Input(format!(
            "no question could be kept, for the reasons above. If they are the fault of {}, choose \
             a stronger --writer",
            writer.name()
        )));
    }
    Ok(())
}

fn rows_of(writer: &mut Writer, excerpts: &[Excerpt]) -> Result<Vec<Checked<Row>>> {
    let name = writer.name().to_owned();
    let blank = |excerpt: &Excerpt| Row {
        passages: vec![Passage::clone(&excerpt.passage)],
        context: Some(Context::Correct),
        written_by: Some(name.clone()),
        ..Row::new(excerpt.question.clone().unwrap_or_default(), vec![excerpt.text.clone()])
    };
    let (faq, unasked): (Vec<_>, Vec<_>) = excerpts.iter().partition(|it| it.question.is_some());
    let (answered, open): (Vec<_>, Vec<_>) =
        unasked.into_iter().partition(|it| it.answer.is_some());
    let mut drafts = writer.questions(&answered)?;
    drafts.extend(writer.questions_and_answers(&open)?);
    let (mut rows, mut written) = (Vec::new(), Vec::new());
    for (excerpt, draft) in answered.into_iter().chain(open).zip(drafts) {
        match checks::written_row(blank(excerpt), &excerpt.text, &draft) {
            Ok(row) => written.push((row, excerpt)),
            Err(reason) => rows.push(Err(reason)),
        }
    }
    // A small writer often asks for something other than the answer, so it answers its own question.
    let to_answer = written.iter().map(|(row, excerpt)| (&row.question, &excerpt.text));
    let readings = writer.key_phrases(to_answer)?;
    for ((row, excerpt), reading) in written.into_iter().zip(readings) {
        let spare = excerpt.names_like_its_own(excerpts);
        let row = checks::confirmed(row, &reading);
        rows.push(row.and_then(|row| with_false_answer(row, &reading, spare)));
    }
    let faq: Vec<Row> = faq.into_iter().map(blank).collect();
    let drafts = writer.key_phrases(faq.iter().map(question_and_answer))?;
    rows.extend(faq.into_iter().zip(drafts).map(|(row, draft)| completed(row, &draft)));
    Ok(rows)
}

/// Gives each row that `needs_writer` a short answer and a false one. A sentence for an answer is
/// its row's passage where there is no other.
pub(crate) fn complete(
    writer: &mut Writer,
    rows: Vec<Row>,
    needs_writer: impl Fn(&Row) -> bool,
) -> Result<Vec<Row>> {
    let mut left_out = LeftOut::default();
    let rows: Vec<_> = rows
        .into_iter()
        .filter_map(|row| {
            let question = Some(row.question.clone());
            left_out.keep(checks::answerable(row), question)
        })
        .collect();
    let needy: Vec<_> = rows.iter().filter(|row| needs_writer(row)).collect();
    if !needy.is_empty() {
        note(&format!(
            "{} is writing short and false answers to {} questions.",
            writer.name(),
            needy.len()
        ));
    }
    let mut drafts = writer.key_phrases(needy.into_iter().map(question_and_answer))?.into_iter();
    let mut kept = Vec::new();
    for row in rows {
        if !needs_writer(&row) {
            kept.push(row);
        } else if let Some(draft) = drafts.next() {
            let row = Row { written_by: Some(writer.name().to_owned()), ..row };
            let question = Some(row.question.clone());
            kept.extend(left_out.keep(completed(row, &draft), question));
        }
    }
    left_out.report();
    Ok(kept)
}

fn question_and_answer(row: &Row) -> (&String, &String) {
    (&row.question, &row.answers[0])
}

fn completed(mut row: Row, draft: &Draft) -> Checked<Row> {
    let answer = row.answer().to_owned();
    if is_statement(&answer) {
        row = checks::with_short_answer(row, &answer, draft)?;
        if !Spellings::new(&row.answers).are_in_passages(&row.passages) {
            row.passages = vec![Passage::new(answer)];
        }
    }
    row.context = Some(Context::Correct);
    with_false_answer(checks::with_subject(row), draft, Vec::new())
}
