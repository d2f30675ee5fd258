//! Reads a whole file into rows, and accounts for every record in it.

use std::path::Path;

use super::choice::{Chooser, keep_best};
use super::file::{Place, for_each_record};
use super::left_out::{LeftOut, no_rows, summary};
use super::readers::{Reader, unused_fields};
use super::record::Record;
use super::wording::listed;
use super::{Column, ReadOptions, Row, checks};
use crate::{Error, Result};

/// The rows of a file. Each of its records is either in `rows` or in `left_out`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Dataset {
    pub rows: Vec<Row>,
    /// The schema that the file was read as, such as `HotpotQA`.
    pub format: &'static str,
    /// What to tell the user, a summary of `left_out` included.
    pub notes: Vec<String>,
    pub left_out: Vec<LeftOut>,
    /// Where each of `rows` came from.
    pub(super) places: Vec<Place>,
}

impl Dataset {
    /// Rows that are written a line each.
    pub(crate) fn of_rows(rows: Vec<Row>) -> Self {
        Self { places: (1..=rows.len()).map(Place::Line).collect(), rows, ..Self::default() }
    }

    pub(crate) fn left_out_notes(&self) -> Vec<String> {
        summary(" left out", &self.left_out)
    }
}

/// Reads any supported file, in its order. A file that gives no rows is an error.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Dataset> {
    let mut data = Dataset::default();
    let mut chooser = Chooser::new(options);
    let mut chosen_reader = None;
    let mut remarks = Vec::new();
    let mut unseen_columns = options.columns.clone();
    let mut unseen_fault = None;
    let file_notes = for_each_record(path, &expected_names(options), |raw| {
        let (place, record) = (raw.place, Record::new(raw, &options.columns));
        let reader = *chosen_reader.get_or_insert_with(|| {
            let reader = Reader::for_record(&record);
            let unused = unused_fields(&record);
            if reader.is_own() && !unused.is_empty() {
                data.notes.push(format!("fields not used: {}", listed(unused.into_iter())));
            }
            data.format = reader.name;
            reader
        });
        unseen_columns.retain(|&column, _| !record.find(column, &[]).iter().all(|f| f.exists()));
        unseen_fault = unseen_columns.values().next().map(|name| record.missing(name, None));
        let offer = match reader.offer(&record) {
            Ok(offer) => offer,
            Err(fault) if options.skip_bad_rows => {
                data.left_out.push(LeftOut::new(place, fault));
                return Ok(());
            }
            Err(fault) if data.rows.is_empty() => return Err(raw.error(fault)),
            Err(fault) => {
                let problem = format!("{fault} (--skip-bad-rows leaves such rows out)");
                return Err(raw.error(problem));
            }
        };
        remarks.extend(offer.remark.map(|remark| LeftOut::new(place, remark)));
        match chooser.choose(offer) {
            Ok(mut row) => {
                if let Some(count) = options.top_passages {
                    keep_best(&mut row, count.get());
                }
                data.rows.push(row);
                data.places.push(place);
            }
            Err(reason) => data.left_out.push(LeftOut::new(place, reason)),
        }
        Ok(())
    })?;
    if let Some(fault) = unseen_fault {
        return Err(Error::Input(format!("{}: {fault}", path.display())));
    }
    data.notes.extend(file_notes);
    data.notes.extend(summary("", &remarks));
    data.notes.extend(data.left_out_notes());
    data.notes.extend(checks::notes(&data.rows));
    if data.rows.is_empty() {
        return Err(no_rows(path, &data.left_out));
    }
    Ok(data)
}

/// The names by which a table's header is known.
fn expected_names(options: &ReadOptions) -> Vec<&str> {
    let usual = [Column::Question, Column::Answers, Column::Passages].map(Column::usual_names);
    let named = options.columns.values().flat_map(|names| names.split(','));
    let mut names = usual.concat();
    names.extend(Reader::unusual_names());
    names.into_iter().chain(named).collect()
}
