//! Files of predictions to score.

use std::collections::BTreeMap;
use std::path::Path;

use super::Column;
use super::dataset::no_rows;
use super::file::for_each_record;
use super::record::{Parsed, Record, answers_in};
use crate::Result;

/// Each row's prediction, which may be empty, with its true answers.
pub(crate) fn read_predictions(path: &Path) -> Result<Vec<(String, Vec<String>)>> {
    let expected_names = [&["prediction"], Column::Answers.usual_names()].concat();
    let mut rows = Vec::new();
    for_each_record(path, &expected_names, &mut |raw| {
        let row = prediction(&Record::new(&raw, &BTreeMap::new()));
        rows.push(row.map_err(|fault| raw.place.error(path, fault))?);
        Ok(())
    })?;
    if rows.is_empty() {
        return Err(no_rows(path, &[]));
    }
    Ok(rows)
}

fn prediction(record: &Record) -> Parsed<(String, Vec<String>)> {
    let predicted = record.get("prediction");
    if !predicted.exists() {
        return Err(record.missing("prediction", None));
    }
    let fields = record.find(Column::Answers, Column::Answers.usual_names());
    let first = fields
        .first()
        .ok_or_else(|| record.missing("answers", None))?;
    let answers = answers_in(&fields)?;
    if answers.is_empty() {
        return Err(first.lacking());
    }
    Ok((predicted.text()?.unwrap_or_default(), answers))
}
