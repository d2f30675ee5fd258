//! Keeps the digits of JSON's numbers: as a float, 19.90 would become 19.9 and 3.10 would be 3.1.

use serde_json::{Number, Value};

pub(super) fn has_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64(),
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(members) => members.values().any(has_float),
        _ => false,
    }
}

/// Valid JSON, with quotes around each number that would not be printed as it is written.
pub(super) fn with_exact_numbers(json: &str) -> String {
    let mut exact = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(start) = rest.find(|c: char| c == '"' || c == '-' || c.is_ascii_digit()) {
        exact.push_str(&rest[..start]);
        rest = &rest[start..];
        let is_string = rest.starts_with('"');
        let (token, after) =
            rest.split_at(if is_string { string_length(rest) } else { number_length(rest) });
        if is_string || token.parse::<Number>().is_ok_and(|number| number.to_string() == token) {
            exact.push_str(token);
        } else {
            exact.extend(["\"", token, "\""]);
        }
        rest = after;
    }
    exact + rest
}

fn number_length(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(text.len())
}

/// With both of its quotes.
fn string_length(text: &str) -> usize {
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => return at + 1,
            b'\\' => drop(bytes.next()),
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_that_a_float_would_change_get_quotes() {
        let json = r#"{"a\"1.50": [1.50, 2.5, -0.10, 1e3, 7, true], "b\\": 12.0}"#;
        let exact = r#"{"a\"1.50": ["1.50", 2.5, "-0.10", "1e3", 7, true], "b\\": 12.0}"#;
        assert_eq!(with_exact_numbers(json), exact);
    }
}
