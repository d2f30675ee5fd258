//! Gives rows their passages by retrieval.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use rand::seq::SliceRandom;

use super::outdated::{WrongContext, wrong_context};
use super::{Retriever, Spellings};
use crate::config::RetrievalSettings;
use crate::data::conflict::{self, Shares};
use crate::data::{Context, Dataset, LeftOut, Passage, Row, counted_rows, excerpt};
use crate::util::console::Progress;
use crate::util::random::keyed;
use crate::{Error, Result};

/// Questions searched between two moves of the progress bar.
const QUESTIONS_PER_BATCH: usize = 256;
/// How the reader's notes on passages go on, after "3 rows with". Retrieval outdates them.
const NOTES_ON_PASSAGES: [&str; 3] =
    [" with no passages", " with passages not known", " with a wrong context"];
const NOT_OUTDATED: &str = "the outdated documents give no other answer to it";

/// Replaces every row's passages, if `settings` names an index. A label, and the wrong answers
/// that came with it, described the old passages and go with them.
pub(crate) fn fill_passages(data: &mut Dataset, settings: &RetrievalSettings) -> Result<()> {
    let Some(retriever) = Retriever::open(settings)? else { return Ok(()) };
    let found = search(&retriever, &data.rows, settings.top)?;
    let labelled = data.rows.iter().filter(|row| row.context.is_some()).count();
    for (row, passages) in data.rows.iter_mut().zip(found) {
        if row.context.is_some() {
            row.wrong_answers.clear();
        }
        row.passages = passages;
        let holds = |answers| Spellings::new(answers).are_in_passages(&row.passages);
        let context = if holds(&row.answers) { Context::Mixed } else { Context::Wrong };
        row.context = holds(&row.wrong_answers).then_some(context);
    }
    let count = |test: fn(&&Row) -> bool| data.rows.iter().filter(test).count();
    let answered = count(|row| Spellings::new(&row.answers).are_in_passages(&row.passages));
    let empty = count(|row| row.passages.is_empty());
    data.notes.retain(|note| !NOTES_ON_PASSAGES.iter().any(|words| note.contains(words)));
    data.notes.push(format!(
        "the top {} passages hold the answer for {answered} of {}",
        settings.top,
        counted_rows(data.rows.len())
    ));
    if empty > 0 {
        data.notes.push(format!("no passage was found for {}", counted_rows(empty)));
    }
    if labelled > 0 {
        data.notes.push(format!(
            "retrieval replaced the labelled passages of {}; leave --index out to keep them",
            counted_rows(labelled)
        ));
    }
    Ok(())
}

fn search(retriever: &Retriever, rows: &[Row], top: usize) -> Result<Vec<Vec<Passage>>> {
    let mut progress = Progress::new("Retrieving", rows.len());
    let mut found = Vec::with_capacity(rows.len());
    for batch in rows.chunks(QUESTIONS_PER_BATCH) {
        let questions: Vec<_> = batch.iter().map(|row| row.question.as_str()).collect();
        for hits in retriever.search(&questions, top)? {
            found.push(hits.into_iter().map(|hit| hit.passage).collect());
        }
        progress.advance(batch.len(), "");
    }
    Ok(found)
}

/// Conflict rows from `data`, whose passages are filled. The wrong contexts come from
/// `settings.wrong_index` if it is set, and otherwise from swapping answers.
pub(crate) fn conflict_rows(
    path: &Path,
    data: &Dataset,
    settings: &RetrievalSettings,
    shares: Shares,
    seed: u64,
) -> Result<Dataset> {
    let Some(wrong_index) = &settings.wrong_index else {
        let mut made = conflict::make(path, data, shares, seed)?;
        mark_altered(&mut made.rows, &data.rows);
        return Ok(made);
    };
    // Twice as many, to make up for those that show the truth.
    let found = search(&Retriever::at(wrong_index, settings)?, &data.rows, 2 * settings.top)?;
    let key = |row: &Row| (row.question.clone(), row.answers.clone());
    let mut contexts = HashMap::new();
    for (row, found) in data.rows.iter().zip(found) {
        // As many as the correct context has, or their number would tell the two apart.
        let mut context = wrong_context(row, found, row.passages.len());
        context.iter_mut().flat_map(|it| &mut it.passages).for_each(|it| mark(it, "outdated"));
        contexts.extend(context.map(|context| (key(row), context)));
    }
    let mut made = conflict::make(path, data, Shares { wrong: 0.0, mixed: 0.0, ..shares }, seed)?;
    let (rows, unchanged) = made.rows.drain(..).partition(|row| contexts.contains_key(&key(row)));
    made.rows = rows;
    leave_out(&mut made, unchanged);
    if made.rows.is_empty() {
        return Err(Error::Input(format!(
            "{wrong_index} gives no other answer to any question of {}. It must have the answer's \
             sentence, under the same title, with only the answer changed; or name the former \
             answers in a column wrong_answers",
            path.display()
        )));
    }

    let random = &mut keyed("outdated", &[seed]);
    let rows_in = |share: f64| (share * made.rows.len() as f64).round() as usize;
    let (wrong, wrong_or_mixed) = (rows_in(shares.wrong), rows_in(shares.wrong + shares.mixed));
    let is_correct = |row: &&mut Row| row.context == Some(Context::Correct);
    let mut drawn: Vec<_> = made.rows.iter_mut().filter(is_correct).collect();
    drawn.shuffle(random);
    for (at, row) in drawn.into_iter().take(wrong_or_mixed).enumerate() {
        let WrongContext { passages, answer } = &contexts[&key(row)];
        row.wrong_answers = vec![answer.clone()];
        if at < wrong {
            (row.context, row.passages) = (Some(Context::Wrong), passages.clone());
        } else {
            let is_new = |old: &&Passage| row.passages.iter().all(|it| it.text != old.text);
            let added: Vec<_> = passages.iter().filter(is_new).cloned().collect();
            row.passages.extend(added);
            row.passages.shuffle(random);
            row.context = Some(Context::Mixed);
        }
    }
    Ok(made)
}

fn leave_out(made: &mut Dataset, rows: Vec<Row>) {
    let place = |row: &Row| format!("\"{}\"", excerpt(&row.question));
    if let Some(first) = rows.first() {
        let count = counted_rows(rows.len());
        made.notes.push(format!("{count} left out: {NOT_OUTDATED} (such as {})", place(first)));
    }
    let left_out = |row| LeftOut { place: place(row), reason: NOT_OUTDATED.to_owned() };
    made.left_out.extend(rows.iter().map(left_out));
}

/// A document must not be blamed for an answer that was swapped into it.
fn mark_altered(rows: &mut [Row], originals: &[Row]) {
    let passages = originals.iter().flat_map(|row| &row.passages);
    let real: HashSet<_> = passages.map(|it| (&it.source, &it.title, &it.text)).collect();
    for passage in rows.iter_mut().flat_map(|row| &mut row.passages) {
        if !real.contains(&(&passage.source, &passage.title, &passage.text)) {
            mark(passage, "altered");
        }
    }
}

/// Tells a passage from the current document of the same name.
fn mark(passage: &mut Passage, how: &str) {
    passage.source = passage.source.take().map(|source| format!("{source} ({how})"));
}
