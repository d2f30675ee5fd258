//! Keeps users' text as text in each format that we write.

/// One line that a terminal cannot take for commands: control characters are spelt out.
pub(super) fn plain(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    escape(text, |c| match c {
        '\n' | '\r' | '\t' => Some(" ".to_owned()),
        _ if c.is_control() || reorders(c) => Some(c.escape_unicode().to_string()),
        _ => None,
    })
}

pub(super) fn markdown(text: &str) -> String {
    let is_markup = |c| r"\`*_[]<>|&~$#!".contains(c);
    escape(&plain(text), |c| is_markup(c).then(|| format!("\\{c}")))
}

pub(super) fn latex(text: &str) -> String {
    escape(&plain(text), |c| match c {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => Some(format!("\\{c}")),
        // At the start of a row these would be read as arguments of the `\\` before it.
        '[' | '*' => Some(format!("{{{c}}}")),
        '\\' => Some(r"\textbackslash{}".to_owned()),
        '~' => Some(r"\textasciitilde{}".to_owned()),
        '^' => Some(r"\textasciicircum{}".to_owned()),
        '<' => Some(r"\textless{}".to_owned()),
        '>' => Some(r"\textgreater{}".to_owned()),
        '|' => Some(r"\textbar{}".to_owned()),
        _ => None,
    })
}

/// A CSV field that a spreadsheet does not run as a formula.
pub(super) fn spreadsheet(text: &str) -> String {
    let text = plain(text);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text }
}

/// At most `limit` characters, and an ellipsis if there were more.
pub(super) fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

fn escape(text: &str, replacement: impl Fn(char) -> Option<String>) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match replacement(c) {
            Some(replaced) => escaped.push_str(&replaced),
            None => escaped.push(c),
        }
    }
    escaped
}
