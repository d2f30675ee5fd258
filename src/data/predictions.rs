//! Files of predictions to score.

use std::collections::BTreeMap;
use std::path::Path;

use super::field::{Parsed, answers_in, whole_number};
use super::file::for_each_record;
use super::left_out::no_rows;
use super::record::{ALIASES, Record};
use super::{Column, Row};
use crate::Result;
use crate::util::console::note;

/// Each row's prediction, which may be empty, with its true answers and any question and false ones.
pub(crate) fn read_predictions(path: &Path) -> Result<Vec<(String, Row)>> {
    let expected_names = [&["prediction"], Column::Answers.usual_names()].concat();
    let mut rows = Vec::new();
    let notes = for_each_record(path, &expected_names, |raw| {
        let row = prediction(&Record::new(raw, &BTreeMap::new()));
        rows.push(row.map_err(|fault| raw.error(fault))?);
        Ok(())
    })?;
    notes.iter().for_each(|text| note(text));
    if rows.is_empty() {
        return Err(no_rows(path, &[]));
    }
    Ok(rows)
}

fn prediction(record: &Record) -> Parsed<(String, Row)> {
    let predicted = record.get("prediction");
    if !predicted.exists() {
        return Err(record.missing("prediction", None));
    }
    let mut fields = record.find(Column::Answers, Column::Answers.usual_names());
    if fields.is_empty() {
        return Err(record.missing("answers", None));
    }
    record.refuse_rival_answers(|_| "rename the true one to `answers`".to_owned())?;
    fields.extend(ALIASES.map(|name| record.get(name)));
    let answers = answers_in(&fields)?;
    if answers.is_empty() && !record.is_unanswerable() {
        return Err(fields[0].lacking());
    }
    let text = predicted.text()?.unwrap_or_default();
    // A reply that is the text "12.0" stays as the model wrote it.
    let whole = whole_number(&text).filter(|_| predicted.value().is_number());
    let find = |column: Column| record.find(column, column.usual_names());
    let question = find(Column::Question).first().and_then(|field| field.text().ok().flatten());
    let wrong_answers = answers_in(&find(Column::WrongAnswers))?;
    let row = Row { wrong_answers, ..Row::new(question.unwrap_or_default(), answers) };
    Ok((whole.unwrap_or(text), row))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: &str) -> Result<Vec<(String, Vec<String>)>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        let rows = read_predictions(file.path())?.into_iter();
        Ok(rows.map(|(prediction, row)| (prediction, row.answers)).collect())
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
    fn a_whole_number_loses_its_point_and_aliases_count() {
        let row = |value| {
            let line = format!(r#"{{"prediction": {value}, "answer": 12, "aliases": ["twelve"]}}"#);
            read(&line).unwrap().remove(0)
        };
        assert_eq!(row("12.0"), ("12".to_owned(), vec!["12".to_owned(), "twelve".to_owned()]));
        assert_eq!(row("\"12.0\"").0, "12.0");
    }

    #[test]
    fn a_missing_field_is_named() {
        for (content, message) in [
            ("\n{\"answers\": \"a\"}", "line 2: field `prediction` is missing"),
            ("{\"prediction\": \"a\", \"answers\": \"\"}", "line 1: field `answers` is empty"),
            ("prediction,answer,ground_truth\na,a,b", "`ground_truth` differs from `answer`"),
            ("", "holds no rows"),
        ] {
            let error = read(content).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
