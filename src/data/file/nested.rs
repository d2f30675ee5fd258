//! JSON objects that hold many rows: SQuAD's articles, and a list under one name.

use serde_json::{Map, Value};

use crate::data::field::field_key;

type Object = Map<String, Value>;

/// The rows of an object, which is usually one row itself. `expected` are the keys that a row's
/// fields may have.
pub(super) fn rows_in(mut object: Object, expected: &[String]) -> Vec<Object> {
    if object.get("paragraphs").is_some_and(|paragraphs| paragraphs[0]["qas"].is_array()) {
        return questions_of_article(object);
    }
    match wrapped_list(&object, expected) {
        Some(name) => {
            let rows = objects(object.shift_remove(&name));
            rows.flat_map(|row| rows_in(row, expected)).collect()
        }
        None => vec![object],
    }
}

/// The name of the one list of rows in an object that is no row, as in `{"data": [...]}`.
fn wrapped_list(object: &Object, expected: &[String]) -> Option<String> {
    let is_row = |object: &Object| object.keys().any(|key| expected.contains(&field_key(key)));
    let holds_rows = |value: &Value| {
        value[0].as_object().is_some_and(is_row)
            && value.as_array().is_some_and(|items| items.iter().all(Value::is_object))
    };
    let mut lists = object.iter().filter(|(_, value)| holds_rows(value));
    let (name, _) = lists.next()?;
    (lists.next().is_none() && !is_row(object)).then(|| name.clone())
}

/// A row for each question, with its paragraph and title, as Hugging Face flattens SQuAD.
fn questions_of_article(mut article: Object) -> Vec<Object> {
    let mut rows = Vec::new();
    for mut paragraph in objects(article.shift_remove("paragraphs")) {
        for mut row in objects(paragraph.shift_remove("qas")) {
            for (name, value) in paragraph.iter().chain(&article) {
                row.entry(name).or_insert_with(|| value.clone());
            }
            row.entry("is_impossible").or_insert(Value::Bool(false));
            rows.push(row);
        }
    }
    rows
}

fn objects(list: Option<Value>) -> impl Iterator<Item = Object> {
    let items = match list {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    };
    items.into_iter().filter_map(|item| match item {
        Value::Object(object) => Some(object),
        _ => None,
    })
}

/// Where the list of articles opens, if a text starts as a SQuAD file does. Such a file is one
/// object, too large to hold as one row.
pub(super) fn squad_articles(start: &str) -> Option<usize> {
    let (before, articles) = start.split_once('[')?;
    let name = before.trim_end().strip_suffix(':')?.trim_end();
    let (article, paragraphs) = articles.split_once("\"paragraphs\"")?;
    let is_outermost = before.matches('{').count() == 1 && article.matches('{').count() == 1;
    let is_squad = ["\"qas\"", "\"context\""].iter().any(|key| paragraphs.contains(key));
    (name.ends_with("\"data\"") && is_outermost && is_squad).then_some(before.len())
}
