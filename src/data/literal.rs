//! Lists written inside a text: as JSON, or as Python prints them, which is how pandas saves a cell.

use std::str::Chars;

use serde_json::Value;

use super::numbers::{has_float, with_exact_numbers};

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
