//! The rows that a command works on.

use std::num::NonZeroUsize;
use std::path::Path;

use super::data::tally;
use crate::config::Settings;
use crate::data::conflict::Shares;
use crate::data::{self, Row};
use crate::grade::Matching;
use crate::retrieve::{conflict_rows, fill_passages};
use crate::util::console::note;
use crate::{Error, Result};

/// Reads a file's first `limit` rows, retrieves their passages if there is an index, says what
/// they are, and refuses rows that cannot be scored.
pub(super) fn read_rows(
    path: &Path,
    limit: Option<NonZeroUsize>,
    settings: &Settings,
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
    fill_passages(&mut data, retrieval)?;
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
