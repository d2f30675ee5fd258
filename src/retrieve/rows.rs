//! Gives rows their passages by retrieval.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use rand::seq::SliceRandom;

use super::Retriever;
use super::index::terms;
use super::outdated::{WrongContext, wrong_context};
use crate::config::RetrievalSettings;
use crate::data::conflict::{self, Shares};
use crate::data::sentences::sentences;
use crate::data::{Context, Dataset, LeftOut, Passage, Row, Spellings, counted_rows, excerpt};
use crate::util::console::Progress;
use crate::util::random::keyed;
use crate::{Error, Result};

/// Questions searched between two moves of the progress bar.
const QUESTIONS_PER_BATCH: usize = 256;
/// How the reader's notes on passages go on, after "3 rows with". Retrieval outdates them.
const NOTES_ON_PASSAGES: [&str; 3] =
    [" with no passages", " with passages not known", " with a wrong context"];
/// They say nothing of what a question is about.
const ASKING_WORDS: &str =
    "how many much long what which when where who do does did has have were can I we you";
const BY_CHANCE: &str = "its answer stands in the passages that were found only by chance";
const NOT_OUTDATED: &str = "the outdated documents give no other answer to it";

/// Replaces every row's passages, if `settings` names an index. A label, and the wrong answers
/// that came with it, described the old passages and go with them.
pub(crate) fn fill_passages(data: &mut Dataset, settings: &RetrievalSettings) -> Result<()> {
    let labelled = data.rows.iter().filter(|row| row.context.is_some()).count();
    fill(data, settings, |_| true)?;
    if labelled > 0 && settings.index.is_some() {
        data.notes.push(format!(
            "retrieval replaced the labelled passages of {}; leave --index out to keep them",
            counted_rows(labelled)
        ));
    }
    Ok(())
}

/// For rows that a verdict will rest on: only those without a label get new passages.
pub(crate) fn fill_unlabelled(data: &mut Dataset, settings: &RetrievalSettings) -> Result<()> {
    let labelled = data.rows.iter().filter(|row| row.context.is_some()).count();
    fill(data, settings, |row| row.context.is_none())?;
    if labelled > 0 && settings.index.is_some() {
        data.notes.push(format!(
            "the labelled passages of {} are kept; `kr1 data convert --index` replaces them",
            counted_rows(labelled)
        ));
    }
    Ok(())
}

fn fill(
    data: &mut Dataset,
    settings: &RetrievalSettings,
    is_filled: fn(&Row) -> bool,
) -> Result<()> {
    let Some(retriever) = Retriever::open(settings)? else { return Ok(()) };
    let mut rows: Vec<_> = data.rows.iter_mut().filter(|row| is_filled(row)).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let found = search(&retriever, rows.iter().map(|row| &**row), settings.top)?;
    let (mut answered, mut empty) = (0, 0);
    for (row, passages) in rows.iter_mut().zip(found) {
        if row.context.is_some() {
            row.wrong_answers.clear();
        }
        row.passages = passages;
        let is_answered = passages_give(row, &row.answers);
        let context = if is_answered { Context::Mixed } else { Context::Wrong };
        row.context = passages_give(row, &row.wrong_answers).then_some(context);
        answered += usize::from(is_answered);
        empty += usize::from(row.passages.is_empty());
    }
    let (top, count) = (settings.top, counted_rows(rows.len()));
    data.notes.retain(|note| !NOTES_ON_PASSAGES.iter().any(|words| note.contains(words)));
    data.notes.push(format!("the top {top} passages hold the answer for {answered} of {count}"));
    if empty > 0 {
        data.notes.push(format!("no passage was found for {}", counted_rows(empty)));
    }
    Ok(())
}

/// Whether a row's passages hold one of these answers. A bare one, such as 5, stands in many
/// passages by chance. It counts only in a passage with half of the question's words, and with one
/// of them in its own sentence or in the title.
fn passages_give(row: &Row, answers: &[String]) -> bool {
    let is_bare =
        |answer: &String| answer.is_ascii() && answer.matches(char::is_alphabetic).count() < 2;
    let (bare, worded): (Vec<_>, Vec<_>) = answers.iter().cloned().partition(is_bare);
    if Spellings::new(&worded).are_in_passages(&row.passages) {
        return true;
    }
    let (bare, asking) = (Spellings::new(&bare), terms(ASKING_WORDS));
    let topic: HashSet<_> =
        terms(&row.question).into_iter().filter(|term| !asking.contains(term)).collect();
    row.passages.iter().any(|passage| {
        let title = passage.title.as_deref().unwrap_or_default();
        let shared = |text: &str| {
            topic.intersection(&terms(&format!("{title}\n{text}")).into_iter().collect()).count()
        };
        let answers =
            |sentence: &str| bare.are_in(sentence) && shared(sentence) >= topic.len().min(1);
        (sentences(&passage.text).into_iter().any(answers) || answers(title))
            && 2 * shared(&passage.text) >= topic.len()
    })
}

fn search<'a>(
    retriever: &Retriever,
    rows: impl Iterator<Item = &'a Row>,
    top: usize,
) -> Result<Vec<Vec<Passage>>> {
    let rows: Vec<_> = rows.collect();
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
    let is_unanswered = |row: &&Row| settings.index.is_some() && !passages_give(row, &row.answers);
    let unanswered: HashSet<_> =
        data.rows.iter().filter(is_unanswered).map(|row| &row.question).collect();
    let make = |shares| -> Result<Dataset> {
        let mut made = conflict::make(path, data, shares, seed)?;
        leave_out(&mut made, BY_CHANCE, |row| unanswered.contains(&row.question));
        if made.rows.is_empty() {
            return Err(Error::Input(format!(
                "no question of {} can be used: {BY_CHANCE}",
                path.display()
            )));
        }
        Ok(made)
    };
    let Some(wrong_index) = &settings.wrong_index else {
        let mut made = make(shares)?;
        mark_altered(&mut made.rows, &data.rows);
        return Ok(made);
    };
    // Twice as many, to make up for those that show the truth.
    let found = search(&Retriever::at(wrong_index, settings)?, data.rows.iter(), 2 * settings.top)?;
    let key = |row: &Row| (row.question.clone(), row.answers.clone());
    let mut contexts = HashMap::new();
    for (row, found) in data.rows.iter().zip(found) {
        // As many as the correct context has, or their number would tell the two apart.
        let mut context = wrong_context(row, found, row.passages.len());
        context.iter_mut().flat_map(|it| &mut it.passages).for_each(|it| mark(it, "outdated"));
        contexts.extend(context.map(|context| (key(row), context)));
    }
    let mut made = make(Shares { wrong: 0.0, mixed: 0.0, ..shares })?;
    leave_out(&mut made, NOT_OUTDATED, |row| !contexts.contains_key(&key(row)));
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

fn leave_out(made: &mut Dataset, reason: &str, is_left_out: impl Fn(&Row) -> bool) {
    let rows: Vec<_> = made.rows.extract_if(.., |row| is_left_out(row)).collect();
    let place = |row: &Row| format!("\"{}\"", excerpt(&row.question));
    if let Some(first) = rows.first() {
        let count = counted_rows(rows.len());
        made.notes.push(format!("{count} left out: {reason} (such as {})", place(first)));
    }
    let left_out = |row| LeftOut { place: place(row), reason: reason.to_owned() };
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
