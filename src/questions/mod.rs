//! Has a model write questions from a corpus, and complete those that a user has.

mod answers;
mod checks;
pub(crate) mod corpus;
mod excerpts;
mod writer;

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use indicatif::HumanDuration;

use self::checks::Checked;
use self::excerpts::Excerpt;
pub(crate) use self::excerpts::Excerpts;
use self::writer::Draft;
pub(crate) use self::writer::{DEFAULT_WRITER, Writer};
use crate::data::{Context, Passage, Row, Spellings, comparable, is_statement};
use crate::util::console::note;
use crate::{Error, Result};

/// The examples in the prompt are read once for a batch.
const EXCERPTS_PER_BATCH: usize = 64;
/// A poor writer is given up on after this many excerpts for each question that is wanted.
const MOST_TRIES: usize = 6;

impl Excerpts {
    pub fn for_questions(limit: usize) -> Self {
        Self::new(limit.saturating_mul(MOST_TRIES).max(EXCERPTS_PER_BATCH))
    }
}

/// Counts what was left out, by reason.
#[derive(Default)]
struct LeftOut(BTreeMap<&'static str, usize>);

impl LeftOut {
    fn keep(&mut self, checked: Checked<Row>) -> Option<Row> {
        checked.inspect_err(|reason| *self.0.entry(reason).or_default() += 1).ok()
    }

    fn report(&self) {
        for (reason, count) in &self.0 {
            note(&format!("{count} left out: {reason}"));
        }
    }
}

/// Up to `limit` rows with a correct passage, a subject and a false answer.
pub(crate) fn write(writer: &mut Writer, excerpts: Excerpts, limit: usize) -> Result<Vec<Row>> {
    let excerpts = excerpts.best_first();
    if excerpts.is_empty() {
        return Err(Error::Input("the corpus has no sentences to ask about".to_owned()));
    }
    note(&format!("{} is writing up to {limit} questions.", writer.name()));
    let (mut rows, mut left_out, mut asked) = (Vec::new(), LeftOut::default(), HashSet::new());
    let mut rest = excerpts.as_slice();
    while rows.len() < limit && !rest.is_empty() {
        // Enough to finish, at the rate so far.
        let tried = excerpts.len() - rest.len();
        let needed =
            |tried: usize, kept: usize| (limit - kept).saturating_mul(tried + 2) / (kept + 1);
        let size = needed(tried, rows.len()).clamp(8, EXCERPTS_PER_BATCH).min(rest.len());
        let (batch, started) = (rest.split_off(..size).unwrap_or_default(), Instant::now());
        for row in rows_of(writer, batch)? {
            let is_new = |row: &Row| asked.insert(comparable(&row.question));
            let row =
                row.and_then(|row| Some(row).filter(is_new).ok_or("the question came up twice"));
            rows.extend(left_out.keep(row));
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
            Ok(row) => written.push((row, excerpt, draft)),
            Err(reason) => rows.push(Err(reason)),
        }
    }
    // A small writer often asks for something other than the answer, so it answers its own question.
    let to_answer = written.iter().map(|(row, excerpt, _)| (&row.question, &excerpt.text));
    let readings = writer.key_phrases(to_answer)?;
    for ((row, _, draft), reading) in written.into_iter().zip(readings) {
        rows.push(checks::confirmed(row, &draft, &reading));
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
    let rows: Vec<_> =
        rows.into_iter().filter_map(|row| left_out.keep(checks::answerable(row))).collect();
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
            kept.extend(left_out.keep(completed(row, &draft)));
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
    checks::with_false_answer(checks::with_subject(row), draft)
}
