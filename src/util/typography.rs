//! Superscripts, subscripts and removed text, as plain text that keeps their meaning.
//!
//! A reader of documents puts these marks into its text, and [`spell_out`] replaces them. They are
//! among the code points that Unicode sets aside for a program's own use.

/// Opens a superscript.
pub(crate) const RAISED: char = '\u{fdd0}';
/// Opens a subscript.
pub(crate) const LOWERED: char = '\u{fdd1}';
/// Closes either.
pub(crate) const LEVEL: char = '\u{fdd2}';
/// Stands where the digits on its two sides are not one number, as where text was struck out.
pub(crate) const APART: char = '\u{fdd3}';

/// Gives `10^6`, `2^(n+1)`, `x_i`, `H2O` and `1st`.
pub(crate) fn spell_out(marked: &str) -> String {
    if marked.is_ascii() {
        return marked.to_owned();
    }
    let mut text = String::with_capacity(marked.len());
    // The scripts that are open, and where each starts.
    let mut open: Vec<(char, usize)> = Vec::new();
    let mut chars = marked.chars().peekable();
    while let Some(c) = chars.next() {
        let is_apart = match c {
            RAISED | LOWERED => {
                open.push((c, text.len()));
                false
            }
            // A word processor may split one script into several runs.
            LEVEL
                if chars.next_if(|next| open.last().is_some_and(|it| it.0 == *next)).is_some() =>
            {
                false
            }
            LEVEL => {
                let Some((mark, start)) = open.pop() else { continue };
                let script = text.split_off(start);
                let has_sign = push_script(&mut text, mark, &script);
                chars.peek().is_some_and(|it| it.is_numeric() || has_sign && it.is_alphabetic())
            }
            APART => {
                text.ends_with(char::is_numeric) && chars.peek().is_some_and(|it| it.is_numeric())
            }
            _ => {
                text.push(c);
                false
            }
        };
        if is_apart && !text.ends_with(char::is_whitespace) {
            text.push(' ');
        }
    }
    text
}

/// Returns whether the script needed a `^` or a `_`.
fn push_script(text: &mut String, mark: char, script: &str) -> bool {
    let word = script.trim();
    let follows = |test: fn(char) -> bool| text.ends_with(test);
    let is_plain = word.is_empty()
        || word.starts_with('[')
        || word.chars().all(|c| "®™℠©°*†‡§′″,.".contains(c))
        || mark == RAISED && follows(char::is_numeric) && ["st", "nd", "rd", "th"].contains(&word)
        || mark == LOWERED && follows(char::is_alphabetic) && word.chars().all(char::is_numeric);
    if is_plain {
        text.push_str(script);
        return false;
    }
    let is_one_term = word.trim_start_matches(['-', '−', '+']).chars().all(char::is_alphanumeric)
        || word.starts_with('(') && word.find(')') == Some(word.len() - 1);
    let (before, after) = if is_one_term { ("", "") } else { ("(", ")") };
    let sign = if mark == RAISED { "^" } else { "_" };
    text.extend([sign, before, word, after, &script[script.trim_end().len()..]]);
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_keep_their_meaning_and_never_join_two_numbers() {
        for (marked, expected) in [
            ("10<6> litres, 10<-><3> g", "10^6 litres, 10^-3 g"),
            ("2<n+1>, 2<2<k>>", "2^(n+1), 2^(2^k)"),
            ("H{2>O, x{i>, 101{2>", "H2O, x_i, 101_2"),
            ("the 1<st> Acme<®> fee<[2]>", "the 1st Acme® fee[2]"),
            ("<1>240 people, 240<2 >more", "^1 240 people, 240^2 more"),
            ("80~~70, un~seen, 5>", "80 70, unseen, 5"),
        ] {
            let marks = [('<', RAISED), ('{', LOWERED), ('>', LEVEL), ('~', APART)];
            let mark = |c| marks.iter().find(|it| it.0 == c).map_or(c, |it| it.1);
            assert_eq!(spell_out(&marked.chars().map(mark).collect::<String>()), expected);
        }
    }
}
