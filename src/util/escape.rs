//! Keeps users' text as text in each format that we write.

/// Whether a terminal would obey the character, or reorder text by it, instead of showing it.
fn is_command(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Lines for a terminal. Commands are spelt as JSON spells them, so JSON keeps its meaning.
pub(crate) fn terminal(text: &str) -> String {
    escape(text, |c| match c {
        '\n' | '\t' => None,
        _ => is_command(c).then(|| format!("\\u{:04x}", u32::from(c))),
    })
}

/// One line, such as a table's cell, with any commands spelt out.
pub(crate) fn plain(text: &str) -> String {
    escape(text, |c| match c {
        '\n' | '\r' | '\t' => Some(" ".to_owned()),
        _ => is_command(c).then(|| c.escape_unicode().to_string()),
    })
}

pub(crate) fn markdown(text: &str) -> String {
    let is_markup = |c| r"\`*_[]<>|&~$#!".contains(c);
    escape(&plain(text), |c| is_markup(c).then(|| format!("\\{c}")))
}

pub(crate) fn latex(text: &str) -> String {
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
pub(crate) fn spreadsheet(text: &str) -> String {
    let text = plain(text);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text }
}

/// One word to a POSIX shell.
pub(crate) fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Markdown's code span, inside which nothing is markup.
pub(crate) fn code_span(text: &str) -> String {
    let fence = fence(text, 1);
    let space = if text.contains('`') { " " } else { "" };
    format!("{fence}{space}{}{space}{fence}", plain(text))
}

/// Markdown's code block, in a language such as `sh`.
pub(crate) fn code_block(language: &str, code: &str) -> String {
    let fence = fence(code, 3);
    format!("{fence}{language}\n{code}\n{fence}")
}

/// A run of at least `least` backticks that nothing in the text can close.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// At most `limit` characters, and an ellipsis if there were more.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// At most `limit` characters around an ellipsis. Names of files often differ only at their end.
pub(crate) fn clip_middle(text: &str, limit: usize) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= limit {
        return text.to_owned();
    }
    let start = limit / 3;
    let end = characters.len() - (limit - start);
    characters[..start].iter().chain(&['…']).chain(&characters[end..]).collect()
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

/// Replaces placeholders in one pass, so that one inside a user's text stays text.
pub(crate) fn fill(template: &str, parts: &[(&str, &str)]) -> String {
    let Some(((placeholder, value), others)) = parts.split_first() else {
        return template.to_owned();
    };
    template.split(placeholder).map(|piece| fill(piece, others)).collect::<Vec<_>>().join(value)
}
