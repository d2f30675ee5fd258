//! Files of predictions to score.

use std::collections::BTreeMap;
use std::path::Path;

use super::Column;
use super::dataset::no_rows;
use super::field::{Parsed, answers_in};
use super::file::for_each_record;
use super::record::Record;
use crate::Result;

/// Each row's prediction, which may be empty, with its true answers.
pub(crate) fn read_predictions(path: &Path) -> Result<Vec<(String, Vec<String>)>> {
    let expected_names = [&["prediction"], Column::Answers.usual_names()].concat();
    let mut rows = Vec::new();
    for_each_record(path, &expected_names, |raw| {
        let row = prediction(&Record::new(raw, &BTreeMap::new()));
        rows.push(row.map_err(|fault| raw.error(fault))?);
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
    let first = fields.first().ok_or_else(|| record.missing("answers", None))?;
    let answers = answers_in(&fields)?;
    if answers.is_empty() {
        return Err(first.lacking());
    }
    Ok((predicted.text()?.unwrap_or_default(), answers))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: &str) -> Result<Vec<(String, Vec<String>)>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        read_predictions(file.path())
    }

    #[test]
    fn an_empty_prediction_is_a_prediction() {
        let expected =
            [("", "Lima"), ("12", "12")].map(|(p, a)| (p.to_owned(), vec![a.to_owned()]));
        let lines =
            "{\"prediction\": \"\", \"answers\": [\"Lima\"]}\n{\"prediction\": 12, \"answer\": 12}";
        assert_eq!(read(lines).unwrap(), expected);
        assert_eq!(read("Run 3\nPrediction;Answers\n;Lima\n12;12\n").unwrap(), expected);
    }

    #[test]
    fn a_missing_field_is_named() {
        for (content, message) in [
            ("\n{\"answers\": \"a\"}", "line 2: field `prediction` is missing"),
            ("{\"prediction\": \"a\", \"answers\": []}", "line 1: field `answers` is empty"),
            ("", "holds no rows"),
        ] {
            let error = read(content).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
