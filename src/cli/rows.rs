//! The rows that a command works on.

use std::num::NonZeroUsize;
use std::path::Path;

use super::data::tally;
use crate::config::{RetrievalSettings, Settings};
use crate::data::conflict::Shares;
use crate::data::{self, Dataset, Row};
use crate::grade::Matching;
use crate::retrieve::{conflict_rows, fill_passages, fill_unlabelled};
use crate::util::console::note;
use crate::{Error, Result};

/// Reads a file's first `limit` rows, retrieves passages for the unlabelled ones if there is an
/// index, says what they are, and refuses rows that cannot be scored.
pub(super) fn read_rows(
    path: &Path,
    limit: Option<NonZeroUsize>,
    settings: &Settings,
) -> Result<Vec<Row>> {
    let makes_own_labels = settings.retrieval.wrong_index.is_some();
    read(path, limit, settings, if makes_own_labels { fill_passages } else { fill_unlabelled })
}

/// An index replaces the passages of all of them.
pub(super) fn read_training_rows(path: &Path, settings: &Settings) -> Result<Vec<Row>> {
    read(path, None, settings, fill_passages)
}

fn read(
    path: &Path,
    limit: Option<NonZeroUsize>,
    settings: &Settings,
    retrieve: fn(&mut Dataset, &RetrievalSettings) -> Result<()>,
) -> Result<Vec<Row>> {
    let mut data = data::read(path, &settings.data)?;
    data.rows.truncate(limit.map_or(usize::MAX, NonZeroUsize::get));
    if let Some(problem) = data::sentence_answers_problem(&data.rows)
        && settings.scoring.f1_threshold.is_none()
        && settings.grader().scorer.matching != Matching::Contains
    {
        return Err(Error::Input(format!("{}: {problem}", path.display())));
    }
    let (format, retrieval) = (data.format, &settings.retrieval);
    retrieve(&mut data, retrieval)?;
    if retrieval.wrong_index.is_some() {
        let half = Shares { wrong: 0.5, mixed: 0.0, irrelevant: 0.0 };
        data = conflict_rows(path, &data, retrieval, half, settings.data.seed)?;
    }
    note(&format!("Read {} as {format}: {}", path.display(), tally(&data.rows)));
    data.notes.iter().for_each(|text| note(text));
    if retrieval.index.is_some() && data.rows.iter().all(|row| row.context.is_none()) {
        note(
            "retrieved passages have no label, so they stand outside the conflict metrics; \
             `kr1 data conflict --index` makes labelled rows",
        );
    }
    Ok(data.rows)
}
