//! reStructuredText, Sphinx's included, as sections of plain text. It needs no parse tree: what
//! is not known to be markup stays as text.

use std::sync::LazyLock;

use regex::Regex;

use super::outline::{MAX_HEADING_BYTES, Outline, Section, table_text};

/// Directives whose block is not for readers.
const HIDDEN: &str = "toctree index raw image include literalinclude meta contents highlight \
    currentmodule module sectionauthor moduleauthor testsetup testcleanup tabularcolumns";
/// Directives whose argument is a setting, such as a language or a file.
const WITHOUT_TITLE: &str = "code code-block sourcecode figure only container rst-class doctest";

static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\.\. +([\w:+.-]+) ?::(?: +(.*))?$"));
static OPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^:[\w -]+:(?: |$)"));
/// Each alternative's one group is the text that it shows.
static INLINE: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        r"``([^`]+)``",
        r"(?::[\w:+-]+:)?`([^`<]+?)\s+<[^`>]+>`_{0,2}",
        r"(?::[\w:+-]+:)?`[~!]?([^`]+)`_{0,2}",
        r"\*\*([^*\s][^*]*)\*\*",
        r"\B\*([^*\s](?:[^*]*[^*\s])?)\*\B",
        r" ?\[[#*\d][\w-]*\]_()",
        r"(?m):(:)$",
    ];
    pattern(&alternatives.join("|"))
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

pub(super) fn sections(name: &str, text: &str) -> Vec<Section> {
    let mut outline = Outline::new(name);
    // The ways in which headings are adorned. Their order of appearance gives their levels.
    let mut styles = Vec::new();
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    let mut rest = lines.as_slice();
    while let [line, ..] = rest {
        let used = if line.is_empty() {
            1
        } else if let Some(Heading { style, text, lines }) = heading(rest) {
            if !styles.contains(&style) {
                styles.push(style);
            }
            let level = 1 + styles.iter().take_while(|&&known| known != style).count();
            outline.open(level, &plain(text));
            lines
        } else {
            let Block { text, lines } = block(rest);
            if !text.trim().is_empty() {
                outline.text.extend([text.trim(), "\n\n"]);
            }
            lines
        };
        rest = &rest[used..];
    }
    outline.finish()
}

struct Heading<'a> {
    /// The adornment's character, and whether it stands above the text too.
    style: (char, bool),
    text: &'a str,
    lines: usize,
}

fn heading<'a>(lines: &[&'a str]) -> Option<Heading<'a>> {
    let is_overlined = adornment(lines[0]).is_some();
    let [text, below, ..] = lines[usize::from(is_overlined)..] else { return None };
    let is_title = (1..=MAX_HEADING_BYTES).contains(&text.len())
        && (is_overlined || !text.starts_with(' '))
        && below.len() >= text.chars().count().min(4);
    let mark = adornment(below).filter(|_| is_title)?;
    let lines = 2 + usize::from(is_overlined);
    Some(Heading { style: (mark, is_overlined), text: text.trim(), lines })
}

fn adornment(line: &str) -> Option<char> {
    let mark = line.chars().next().filter(char::is_ascii_punctuation)?;
    (line.len() >= 2 && line != ".." && line.chars().all(|c| c == mark)).then_some(mark)
}

/// What the first lines show, and how many they are.
struct Block {
    text: String,
    lines: usize,
}

fn block(lines: &[&str]) -> Block {
    let first = lines[0].trim_start();
    let paragraph = &lines[..lines.iter().take_while(|line| !line.is_empty()).count()];
    if first == ".." || first.starts_with(".. ") {
        explicit_block(lines)
    } else if first.starts_with("+-") && first.ends_with("-+") {
        Block { text: table(grid_rows(paragraph)), lines: paragraph.len() }
    } else if is_column_rule(first) {
        let is_last = |at: &usize| {
            is_column_rule(lines[*at]) && lines.get(at + 1).is_none_or(|next| next.is_empty())
        };
        let length = (1..lines.len().min(1000)).find(is_last).map_or(paragraph.len(), |at| at + 1);
        Block { text: table(simple_rows(&lines[..length])), lines: length }
    } else if adornment(first).is_some() {
        Block { text: String::new(), lines: 1 }
    } else {
        let unindented: Vec<_> = paragraph.iter().map(|line| line.trim_start()).collect();
        Block { text: plain(&unindented.join("\n")), lines: paragraph.len() }
    }
}

/// A directive, a footnote, a link's target or a comment. A body that is for readers is left for
/// the blocks that follow.
fn explicit_block(lines: &[&str]) -> Block {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_inside = |line: &&&str| line.is_empty() || indent(line) > indent(lines[0]);
    let body = &lines[1..1 + lines[1..].iter().take_while(is_inside).count()];
    let first = lines[0].trim_start();
    let hidden = Block { text: String::new(), lines: 1 + body.len() };
    if let Some((_, note)) = first.strip_prefix(".. [").and_then(|rest| rest.split_once(']')) {
        let rest = body.iter().take_while(|line| !line.is_empty()).map(|line| line.trim_start());
        let note: Vec<_> = [note].into_iter().chain(rest).collect();
        return Block { text: plain(&note.join("\n")), lines: note.len() };
    }
    let Some(directive) = DIRECTIVE.captures(first) else { return hidden };
    let (name, argument) = (&directive[1], directive.get(2).map_or("", |it| it.as_str()));
    let is_one_of = |names: &str| names.split(' ').any(|it| it == name);
    let options = body.iter().take_while(|line| OPTION.is_match(line.trim_start())).count();
    let text = match name {
        _ if is_one_of(HIDDEN) => return hidden,
        "list-table" => {
            let text = format!("{}\n\n{}", plain(argument), table(listed_rows(&body[options..])));
            return Block { text, ..hidden };
        }
        _ if is_one_of(WITHOUT_TITLE) => String::new(),
        "versionadded" => format!("Added in version {argument}"),
        "versionchanged" => format!("Changed in version {argument}"),
        "deprecated" => format!("Deprecated since version {argument}"),
        _ => plain(argument),
    };
    Block { text, lines: 1 + options }
}

fn plain(text: &str) -> String {
    let shown = |found: &regex::Captures| -> String {
        found.iter().skip(1).flatten().map(|group| group.as_str()).collect()
    };
    INLINE.replace_all(text, shown).into_owned()
}

fn table(rows: Vec<Vec<String>>) -> String {
    let plain_cells = |cells: Vec<String>| cells.iter().map(|cell| plain(cell)).collect();
    table_text(&rows.into_iter().map(plain_cells).collect::<Vec<_>>())
}

/// Adds a line's cells to the row that they continue.
fn continue_row<'a>(row: &mut Vec<String>, cells: impl Iterator<Item = &'a str>) {
    for (column, cell) in cells.enumerate() {
        row.resize(row.len().max(column + 1), String::new());
        row[column].extend([" ", cell.trim()]);
    }
}

/// A table drawn with `+---+` between its rows.
fn grid_rows(lines: &[&str]) -> Vec<Vec<String>> {
    let row = |lines: &[&str]| {
        let mut row = Vec::new();
        for line in lines {
            continue_row(&mut row, line.trim().trim_matches('|').split('|'));
        }
        row
    };
    lines.split(|line| line.trim_start().starts_with('+')).map(row).collect()
}

fn is_column_rule(line: &str) -> bool {
    line.contains("= ") && line.chars().all(|c| c == '=' || c == ' ')
}

/// A table whose columns are marked by `===  ===`. A line with no first cell continues a row.
fn simple_rows(lines: &[&str]) -> Vec<Vec<String>> {
    let starts: Vec<_> = lines[0].match_indices(" =").map(|(at, _)| at + 1).collect();
    let starts = &starts[usize::from(lines[0].starts_with(' '))..];
    let mut rows: Vec<Vec<String>> = Vec::new();
    for line in lines.iter().filter(|line| line.contains(|c: char| !"=- ".contains(c))) {
        let mut cells = vec![String::new(); starts.len() + 1];
        for (at, c) in line.chars().enumerate() {
            cells[starts.partition_point(|&start| start <= at)].push(c);
        }
        match rows.last_mut().filter(|_| cells[0].trim().is_empty()) {
            Some(row) => continue_row(row, cells.iter().map(String::as_str)),
            None => rows.push(cells),
        }
    }
    rows
}

/// A table written as a list of rows, `* - cell`, each with a list of its further cells.
fn listed_rows(lines: &[&str]) -> Vec<Vec<String>> {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for line in lines.iter().map(|line| line.trim_start()) {
        let opened = line.strip_prefix("* -").or(line.strip_prefix("- -"));
        match (opened, rows.last_mut()) {
            (Some(cell), _) => rows.push(vec![cell.to_owned()]),
            (None, Some(row)) if line == "-" || line.starts_with("- ") => {
                row.push(line[1..].into())
            }
            (None, Some(row)) => row.last_mut().expect("a row has a cell").extend([" ", line]),
            (None, None) => rows.push(vec![line.to_owned()]),
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(text: &str) -> Vec<String> {
        sections("file", text).iter().map(|it| format!("{}: {}", it.title, it.text)).collect()
    }

    #[test]
    fn headings_take_their_levels_from_their_order_and_markup_goes() {
        let text = "=====\nBook\n=====\n\n.. _target:\n\n.. a comment\n   on two lines\n\n\
            The ``mill``\n~~~~~~~~~~~~\n\nSee :func:`~grind` and `the guild <https://a.example>`_ \
            [1]_, *not* **2 * 3**::\n\n   x = a*b*c\n\n.. note:: Mind\n   :class: red\n\n   the step.\n\n\
            .. toctree::\n\n   other\n\nDeep\n----\nOne\n\nNext\n~~~~\nTwo\n\n.. [1] Of millers.\n";
        let expected = [
            "Book > The mill: See grind and the guild, not **2 * 3**:\n\nx = a*b*c\n\nMind\n\nthe step.",
            "Book > The mill > Deep: One",
            "Book > Next: Two\n\nOf millers.",
        ];
        assert_eq!(outline(text), expected);
    }

    #[test]
    fn the_three_kinds_of_table_read_alike() {
        for text in [
            "+------+-------+\n| plan | price |\n+======+=======+\n| Café | ten   |\n|      | euros |\n+------+-------+",
            "====  =====\nplan  price\n====  =====\nCafé  ten\n      euros\n====  =====",
            ".. list-table::\n   :header-rows: 1\n\n   * - plan\n     - price\n   * - Café\n     - ten\n       euros",
        ] {
            assert_eq!(outline(text), ["file: | plan | price |\n|---|---|\n| Café | ten euros |"]);
        }
    }
}
