//! Values as they are written: numbers with their digits, and lists inside a text, as JSON or as
//! Python prints them, which is how pandas saves a cell.

use std::str::Chars;

use serde_json::{Number, Value};

/// The list or object that a text spells, if it spells one.
pub(super) fn parse(text: &str) -> Option<Value> {
    let text = text.trim();
    if !text.starts_with(['[', '{']) {
        return None;
    }
    let json = |text: &str| match serde_json::from_str(text).ok()? {
        value if has_float(&value) => serde_json::from_str(&with_exact_numbers(text)).ok(),
        value => Some(value),
    };
    json(text).or_else(|| json(&python_to_json(text)?))
}

fn python_to_json(text: &str) -> Option<String> {
    let mut json = String::with_capacity(text.len());
    let mut chars = text.chars();
    // For each open parenthesis, what its end becomes: NumPy's `array([1])` is just `[1]`.
    let mut ends = Vec::new();
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        // NumPy prints no commas between items.
        if "'\"[{a".contains(c) && json.ends_with(['"', ']', '}']) {
            json.push(',');
        }
        match c {
            '\'' | '"' => json.push_str(&Value::String(python_string(&mut chars, c)?).to_string()),
            '(' => {
                json.push('[');
                ends.push("]");
            }
            'a' if rest.starts_with("rray(") => {
                chars.nth(4);
                ends.push("");
            }
            'd' if rest.starts_with("type=") => chars = rest[rest.find(')')?..].chars(),
            ')' => {
                json.truncate(json.trim_end_matches([',', ' ']).len());
                json.push_str(ends.pop()?);
            }
            'N' if rest.starts_with("one") => {
                chars.nth(2);
                json.push_str("null");
            }
            // `[1 2]` must not become `[12]`.
            _ if c.is_whitespace() && json.ends_with(['"', ']', '}', ',']) => {}
            _ => json.push(c.to_ascii_lowercase()),
        }
    }
    Some(json)
}

fn python_string(chars: &mut Chars, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match chars.next()? {
            c if c == quote => return Some(text),
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'x' => code_point(chars, 2)?,
                'u' => code_point(chars, 4)?,
                'U' => code_point(chars, 8)?,
                other => other,
            },
            c => c,
        });
    }
}

fn code_point(chars: &mut Chars, digits: usize) -> Option<char> {
    let hex: String = chars.take(digits).collect();
    char::from_u32(u32::from_str_radix(&hex, 16).ok()?)
}

pub(super) fn has_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64(),
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(members) => members.values().any(has_float),
        _ => false,
    }
}

/// Valid JSON, with quotes around each number that would not be printed as it is written: as a
/// float, 19.90 would become 19.9.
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
