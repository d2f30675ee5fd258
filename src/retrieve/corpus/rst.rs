//! reStructuredText, Sphinx's included. No Rust library reads its tables and directives, and it
//! needs no parse tree: what is not known to be markup stays as text.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_width::UnicodeWidthChar;

use super::outline::{MAX_HEADING_BYTES, Outline, PARAGRAPH, one_line, tidy};
use super::table::{self, Cell};
use crate::util::typography::{APART, LEVEL, LOWERED, RAISED};

/// Directives whose block is not for readers.
const HIDDEN: &str = "toctree index raw image include literalinclude meta contents highlight role \
    currentmodule module sectionauthor moduleauthor testsetup testcleanup tabularcolumns default-role";
/// Directives whose block holds no markup.
const VERBATIM: &str = "code code-block sourcecode doctest testcode testoutput math productionlist";
/// Directives whose argument is a setting, such as a file.
const WITHOUT_TITLE: &str = "figure only container rst-class";
const ADMONITIONS: &str = "note warning caution danger important attention tip hint error";
/// Substitutions could make a small file swell.
const MAX_SUBSTITUTED_BYTES: usize = 16 << 20;

static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\.\. +(?:\|([^|]+)\| +)?([\w:+.-]+) ?::(?: +(.*))?$"));
static OPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^:([\w -]+):(?: +(.*))?$"));
static INLINE: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        r"(?s:``(?<literal>.+?`*)``)",
        r"\\(?<escaped>.|\n)",
        r"(?::(?<role>[\w:+-]+):)?`(?<text>[^`]+)`_{0,2}",
        r"(?-u:\B)\*\*(?<strong>[^*\s](?:[^*]*[^*\s])?)\*\*(?-u:\B)",
        r"(?-u:\B)\*(?<emphasis>[^*\s](?:[^*]*[^*\s])?)\*(?-u:\B)",
        r"(?<footnote>\[[#*\w][\w-]*\])_(?-u:\b)",
        // Stars after a letter or a digit open no markup.
        r"[0-9A-Za-z]\*+",
        r"\|(?<substitution>[^|\s][^|\n]*)\|_{0,2}",
    ];
    pattern(&alternatives.join("|"))
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

pub(super) fn read(text: &str, outline: &mut Outline) -> Result<(), String> {
    let text = text.replace('\t', "        ");
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    let substitutions = lines.iter().filter_map(|line| substitution(line.trim_start())).collect();
    let mut reader = Reader {
        outline,
        substitutions,
        substituted_bytes: 0,
        caption: String::new(),
        has_table_ends: true,
    };
    // The ways in which headings are adorned. Their order of appearance gives their levels.
    let mut styles = Vec::new();
    let mut rest = lines.as_slice();
    while let [line, ..] = rest {
        let used = if line.is_empty() {
            1
        } else if let Some(Heading { style, text, lines }) = heading(rest) {
            if !styles.contains(&style) {
                styles.push(style);
            }
            let level = 1 + styles.iter().take_while(|&&known| known != style).count();
            let text = one_line(&reader.inline(text));
            reader.outline.open_heading(level, &text);
            lines
        } else {
            reader.block(rest)?
        };
        rest = &rest[used..];
    }
    Ok(())
}

/// The name and the text of `.. |name| replace:: text`.
fn substitution(line: &str) -> Option<(&str, String)> {
    let found = line.starts_with(".. |").then(|| DIRECTIVE.captures(line))??;
    let (name, argument) = (found.get(1)?.as_str(), found.get(3)?.as_str());
    let character = |code: &str| {
        let digits = ["U+", "0x", "\\u", "x"].iter().find_map(|prefix| code.strip_prefix(prefix));
        char::from_u32(digits.map_or_else(|| code.parse(), |it| u32::from_str_radix(it, 16)).ok()?)
    };
    match &found[2] {
        "replace" => Some((name, argument.to_owned())),
        "unicode" => Some((name, argument.split(' ').map_while(character).collect())),
        _ => None,
    }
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
    (line.len() >= 2 && line != ".." && line != "::" && line.chars().all(|c| c == mark))
        .then_some(mark)
}

fn indent(line: &str) -> usize {
    line.bytes().take_while(|&byte| byte == b' ').count()
}

/// The first lines, as far as they are blank or indented by more than `depth`.
fn indented<'a, 'b>(lines: &'a [&'b str], depth: usize) -> &'a [&'b str] {
    &lines[..lines.iter().take_while(|line| line.is_empty() || indent(line) > depth).count()]
}

fn paragraph<'a, 'b>(lines: &'a [&'b str]) -> &'a [&'b str] {
    &lines[..lines.iter().take_while(|line| !line.is_empty()).count()]
}

struct Reader<'a> {
    outline: &'a mut Outline,
    substitutions: HashMap<&'a str, String>,
    substituted_bytes: usize,
    /// Of the table that comes next.
    caption: String,
    /// False once a search for the end of a simple table has reached the end of the file.
    has_table_ends: bool,
}

impl Reader<'_> {
    /// Adds what the first lines show, and returns how many they are.
    fn block(&mut self, lines: &[&str]) -> Result<usize, String> {
        let first = lines[0].trim_start();
        if first == ".." || first.starts_with(".. ") || first.starts_with("__ ") {
            return self.explicit_block(lines);
        }
        if adornment(first).is_some() {
            return Ok(1);
        }
        if is_column_rule(first) && self.has_table_ends {
            let is_last = |at: &usize| {
                is_column_rule(lines[*at]) && lines.get(at + 1).is_none_or(|next| next.is_empty())
            };
            if let Some(last) = (1..lines.len()).find(is_last) {
                return self.table(simple_rows(&lines[..last])).map(|()| last + 1);
            }
            self.has_table_ends = false;
        }
        let paragraph = paragraph(lines);
        if let Some(rows) = grid_rows(paragraph) {
            self.table(rows)?;
        } else if first.starts_with(">>>") {
            self.verbatim(paragraph);
        } else {
            let text = paragraph.join("\n");
            let Some(opening) = text.strip_suffix("::") else {
                self.prose(&text);
                return Ok(paragraph.len());
            };
            self.prose(
                &text[..opening.len()
                    + usize::from(opening.ends_with(|c: char| !c.is_whitespace()))],
            );
            // In a list's item, the text starts after the bullet.
            let last = paragraph[paragraph.len() - 1];
            let bullet = last.trim_start().split_once(' ').filter(|(it, _)| {
                matches!(*it, "-" | "*" | "#.")
                    || it.strip_suffix('.').is_some_and(table::is_number)
            });
            let code = indented(
                &lines[paragraph.len()..],
                indent(last) + bullet.map_or(0, |(it, _)| it.len() + 1),
            );
            self.verbatim(code);
            return Ok(paragraph.len() + code.len());
        }
        Ok(paragraph.len())
    }

    /// A directive, a footnote, a link's target or a comment. A body that is prose is left for the
    /// blocks that follow.
    fn explicit_block(&mut self, lines: &[&str]) -> Result<usize, String> {
        let (first, depth) = (lines[0].trim_start(), indent(lines[0]));
        let body = || indented(&lines[1..], depth);
        // The lines that go on with the first.
        let head = &lines[1..1 + lines[1..].iter().take_while(|line| indent(line) > depth).count()];
        if first.starts_with(".. [") && first.contains(']') {
            self.prose(&[&[&first[3..]], head].concat().join("\n"));
            return Ok(1 + head.len());
        }
        if first == ".." && head.is_empty() {
            return Ok(1);
        }
        let directive = DIRECTIVE.captures(first).filter(|it| it.get(1).is_none());
        let Some(directive) = directive else { return Ok(1 + body().len()) };
        let (name, argument) = (&directive[2], directive.get(3).map_or("", |it| it.as_str()));
        let is_one_of = |names: &str| names.split(' ').any(|it| it == name);
        let options: Vec<_> =
            head.iter().map_while(|line| OPTION.captures(line.trim_start())).collect();
        let option = |name: &str| {
            options
                .iter()
                .find(|it| &it[1] == name)
                .and_then(|it| it.get(2))
                .map_or("", |it| it.as_str())
        };
        match name {
            _ if is_one_of(HIDDEN) => return Ok(1 + body().len()),
            _ if is_one_of(VERBATIM) => {
                self.prose(option("caption"));
                self.outline.add(PARAGRAPH, if name == "math" { argument } else { "" });
                self.verbatim(&body()[options.len()..]);
                return Ok(1 + body().len());
            }
            "list-table" | "csv-table" => {
                let (body, header) = (&body()[options.len()..], option("header"));
                let mut rows =
                    if name == "list-table" { listed_rows(body) } else { csv_rows(header, body) };
                let header_rows = option("header-rows")
                    .parse()
                    .unwrap_or(0usize)
                    .saturating_add(usize::from(!header.is_empty()));
                rows.iter_mut().take(header_rows).flatten().for_each(|cell| cell.is_header = true);
                self.caption = argument.to_owned();
                return self.table(rows).map(|()| 1 + options.len() + body.len());
            }
            "table" => self.caption = argument.to_owned(),
            _ if is_one_of(WITHOUT_TITLE) => {}
            _ if is_one_of(ADMONITIONS) => {
                self.prose(&format!("{}{}: {argument}", name[..1].to_uppercase(), &name[1..]))
            }
            "versionadded" => self.prose(&format!("Added in version {argument}")),
            "versionchanged" => self.prose(&format!("Changed in version {argument}")),
            "deprecated" => self.prose(&format!("Deprecated since version {argument}")),
            _ => self.prose(argument),
        }
        Ok(1 + options.len())
    }

    fn prose(&mut self, text: &str) {
        let text = tidy(&self.inline(text));
        self.outline.add(PARAGRAPH, &text);
    }

    fn verbatim(&mut self, lines: &[&str]) {
        let depth = lines
            .iter()
            .filter(|line| !line.is_empty())
            .map(|line| indent(line))
            .min()
            .unwrap_or(0);
        let lines: Vec<_> =
            lines.iter().map(|line| line.get(depth..).unwrap_or_default()).collect();
        self.outline.add(PARAGRAPH, lines.join("\n").trim_matches('\n'));
    }

    fn table(&mut self, mut rows: Vec<Vec<Cell>>) -> Result<(), String> {
        rows.iter_mut().flatten().for_each(|cell| cell.text = tidy(&self.inline(&cell.text)));
        let caption = std::mem::take(&mut self.caption);
        table::add(&self.inline(&caption), &rows, self.outline)
    }

    /// What a text shows, with the marks of [`crate::util::typography`].
    fn inline(&mut self, text: &str) -> String {
        let substituted = |found: &Captures| {
            let replacement =
                found.name("substitution").and_then(|name| self.substitutions.get(name.as_str()));
            match replacement.filter(|_| self.substituted_bytes < MAX_SUBSTITUTED_BYTES) {
                Some(replacement) => {
                    self.substituted_bytes += replacement.len();
                    INLINE.replace_all(replacement, shown).into_owned()
                }
                None => shown(found),
            }
        };
        if text.contains(['`', '*', '\\', '|', '[']) {
            INLINE.replace_all(text, substituted).into_owned()
        } else {
            text.to_owned()
        }
    }
}

fn shown(found: &Captures) -> String {
    let group = |name| found.name(name).map(|it| it.as_str());
    let Some(text) = group("text") else {
        let plain = ["literal", "strong", "emphasis", "footnote"].into_iter().find_map(group);
        return plain.or(group("escaped").map(str::trim)).unwrap_or(&found[0]).to_owned();
    };
    let title = text.strip_suffix('>').and_then(|it| it.rsplit_once('<')).map(|(title, _)| title);
    let title = title.filter(|it| it.ends_with(char::is_whitespace)).map(str::trim_end);
    match (group("role").unwrap_or_default(), title) {
        ("sup" | "superscript", _) => format!("{RAISED}{text}{LEVEL}"),
        ("sub" | "subscript", _) => format!("{LOWERED}{text}{LEVEL}"),
        ("del" | "strike", _) => APART.into(),
        ("math" | "code" | "literal" | "samp", _) => text.to_owned(),
        (_, Some(title)) => title.to_owned(),
        (role @ ("pep" | "rfc"), None) => format!("{} {text}", role.to_uppercase()),
        ("", None) => text.to_owned(),
        (_, None) => text.trim_start_matches(['~', '!']).to_owned(),
    }
}

/// A character for each column of a terminal, by which tables are drawn.
fn columns(line: &str) -> Vec<&str> {
    let mut columns: Vec<&str> = Vec::new();
    for (at, c) in line.char_indices() {
        let end = at + c.len_utf8();
        match (c.width().unwrap_or(1), columns.last_mut()) {
            (0, Some(last)) => *last = &line[at - last.len()..end],
            (width, _) => columns.extend([&line[at..end], ""].into_iter().take(width.max(1))),
        }
    }
    columns
}

/// A table drawn with `+---+`, in which a cell spans where a border is missing.
fn grid_rows(lines: &[&str]) -> Option<Vec<Vec<Cell>>> {
    if !lines[0].trim_start().starts_with("+-") {
        return None;
    }
    let drawn: Vec<_> = lines.iter().map(|line| columns(line.trim_start())).collect();
    if drawn.iter().any(|line| line.len() != drawn[0].len()) {
        return None;
    }
    let is_rule = |y: usize, x: usize| matches!(drawn[y].get(x), Some(&("-" | "=")));
    let full_rules = drawn.iter().filter(|line| line[0] == "+" && line[line.len() - 1] == "+");
    let corners = full_rules.flat_map(|line| (0..line.len()).filter(|&x| line[x] == "+"));
    let xs = Vec::from_iter(BTreeSet::from_iter(corners));
    let ys: Vec<_> = (0..drawn.len())
        .filter(|&y| xs.iter().any(|&x| drawn[y][x] == "+" && is_rule(y, x + 1)))
        .collect();
    let header_end = ys.iter().copied().find(|&y| drawn[y][1] == "=").unwrap_or(0);
    let (mut rows, mut taken) = (Vec::new(), vec![0; xs.len()]);
    for top in 0..ys.len().checked_sub(1)? {
        let mut cells = Vec::new();
        for left in 0..xs.len() - 1 {
            if taken[left] > top {
                continue;
            }
            let right =
                (left + 1..xs.len()).find(|&at| matches!(drawn[ys[top] + 1][xs[at]], "|" | "+"))?;
            let bottom = (top + 1..ys.len())
                .find(|&at| drawn[ys[at]][xs[left]] == "+" && is_rule(ys[at], xs[left] + 1))?;
            taken[left..right].fill(bottom);
            let lines: Vec<_> = drawn[ys[top] + 1..ys[bottom]]
                .iter()
                .map(|line| line[xs[left] + 1..xs[right]].concat())
                .collect();
            cells.push(Cell {
                is_header: ys[top] < header_end,
                rows: bottom - top,
                columns: right - left,
                ..Cell::new(&lines.join("\n"))
            });
        }
        rows.push(cells);
    }
    Some(rows)
}

fn is_column_rule(line: &str) -> bool {
    line.contains("= ") && line.chars().all(|c| c == '=' || c == ' ')
}

/// A table whose columns are marked by `===  ===`, without its last rule. A line with no first cell
/// continues a row, and `---` under a line shows which columns its cells span.
fn simple_rows(lines: &[&str]) -> Vec<Vec<Cell>> {
    let starts = |rule: &str| -> Vec<usize> {
        let is_start = |&at: &usize| {
            rule.as_bytes()[at] != b' ' && (at == 0 || rule.as_bytes()[at - 1] == b' ')
        };
        (0..rule.len()).filter(is_start).collect()
    };
    let is_underline =
        |line: &str| line.contains("--") && line.chars().all(|c| c == '-' || c == ' ');
    let (all_starts, mut rows, mut is_open) = (starts(lines[0]), Vec::<Vec<Cell>>::new(), false);
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_empty()) {
        if is_column_rule(line) || is_underline(line) {
            rows.iter_mut()
                .take(8)
                .flatten()
                .for_each(|cell| cell.is_header |= is_column_rule(line));
            is_open = false;
            continue;
        }
        let own_starts =
            lines.get(at + 1).filter(|next| is_underline(next)).map(|next| starts(next));
        let (starts, drawn) = (own_starts.as_ref().unwrap_or(&all_starts), columns(line));
        let cell = |(index, &start): (usize, &usize)| {
            let end = starts.get(index + 1).copied().unwrap_or(usize::MAX);
            let text = drawn[if index == 0 { 0 } else { start }..end.min(drawn.len())].concat();
            let columns = all_starts.partition_point(|&it| it < end)
                - all_starts.partition_point(|&it| it < start);
            Cell { columns, ..Cell::new(&text) }
        };
        let cells: Vec<_> =
            starts.iter().take_while(|&&start| start < drawn.len()).enumerate().map(cell).collect();
        match rows
            .last_mut()
            .filter(|_| is_open && cells.first().is_none_or(|it| it.text.is_empty()))
        {
            Some(row) => {
                row.resize(row.len().max(cells.len()), Cell::new(""));
                row.iter_mut()
                    .zip(cells)
                    .for_each(|(cell, more)| cell.text.extend(["\n", &more.text]));
            }
            None => rows.push(cells),
        }
        is_open = true;
    }
    rows
}

/// A table written as a list of rows, `* - cell`, each with a list of its further cells.
fn listed_rows(lines: &[&str]) -> Vec<Vec<Cell>> {
    let lines = || lines.iter().filter(|line| !line.is_empty());
    let row_depth = lines().next().map_or(0, |line| indent(line));
    let (mut rows, mut cell_depth) = (Vec::<Vec<Cell>>::new(), None);
    for line in lines() {
        let mut text = line.trim_start();
        if indent(line) <= row_depth {
            rows.push(Vec::new());
            (text, cell_depth) =
                (text.strip_prefix(['*', '-', '+']).unwrap_or(text).trim_start(), None);
        }
        let (row, depth) =
            (rows.last_mut().expect("the first line opens a row"), line.len() - text.len());
        match (text.strip_prefix(['*', '-', '+']), row.last_mut()) {
            (Some(cell), _) if depth <= *cell_depth.get_or_insert(depth) => {
                row.push(Cell::new(cell))
            }
            (_, Some(cell)) => cell.text.extend(["\n", text]),
            (_, None) => row.extend((!text.is_empty()).then(|| Cell::new(text))),
        }
    }
    rows
}

fn csv_rows(header: &str, lines: &[&str]) -> Vec<Vec<Cell>> {
    let lines: Vec<_> = [header].iter().chain(lines).map(|line| line.trim_start()).collect();
    // Unlike CSV, this allows a space before a quote.
    let text = lines.join("\n").replace(", \"", ",\"");
    let records =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
    records.into_records().flatten().map(|record| record.iter().map(Cell::new).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::super::outline::passages_of;
    use super::*;

    fn outline(text: &str) -> Vec<String> {
        passages_of(|outline| read(text, outline))
    }

    #[test]
    fn headings_take_their_levels_from_their_order_and_markup_goes() {
        let text = "=====\nBook\n=====\n\n.. _target:\n\n.. a comment\n   on two lines\n\n\
            The ``mill``\n~~~~~~~~~~~~\n\nSee :func:`~grind` and `the guild <https://a.example>`_ \
            [1]_, *not* **|n|** or 2**3 + 4**5::\n\n   x = *a* `b`\n\n.. note:: Mind\n   :class: red\n\n   the step.\n\n\
            .. toctree::\n\n   other\n\nDeep\n----\n|n| H\\ :sub:`2`\\ O\n\nNext\n~~~~\nTwo\n\n.. [1] Of millers.\n\
            .. |n| replace:: *Nine*\n";
        let expected = [
            "Book > The mill: See grind and the guild [1], not |n| or 2**3 + 4**5:\n\nx = *a* `b`\n\nNote: Mind\n\nthe step.",
            "Book > The mill > Deep: Nine H2O",
            "Book > Next: Two\n\n[1] Of millers.",
        ];
        assert_eq!(outline(text), expected);
    }

    #[test]
    fn the_four_kinds_of_table_read_alike() {
        for text in [
            "+------+-------+\n| plan | price |\n+======+=======+\n| 東京 | ten   |\n|      | euros |\n+------+-------+",
            "====  =====\nplan  price\n====  =====\n東京  ten\n      euros\n====  =====",
            ".. list-table::\n   :header-rows: 1\n\n   * - plan\n     - price\n   * - 東京\n     - ten\n       euros",
            ".. csv-table::\n   :header: plan, \"price\"\n\n   東京, \"ten\n   euros\"",
        ] {
            assert_eq!(outline(text), ["file: | plan | price |\n|---|---|\n| 東京 | ten euros |"]);
        }
    }

    #[test]
    fn a_spanning_cell_stands_in_each_place() {
        let grid = ".. table:: Fees\n\n   +---+---+---+\n   | a | b | c |\n   +===+===+===+\n   | N | 1     |\n   \
            |   +---+---+\n   |   | 2 | 3 |\n   +---+---+---+";
        assert_eq!(
            outline(grid),
            ["file: Table: Fees\n| a | b | c |\n|---|---|---|\n| N | 1 | 1 |\n| N | 2 | 3 |"]
        );
        let simple = "===  ===  ===\n Inputs   Out\n--------  ---\nA    B    C\n===  ===  ===\n1    2    3\n===  ===  ===";
        assert_eq!(
            outline(simple),
            ["file: | Inputs A | Inputs B | Out C |\n|---|---|---|\n| 1 | 2 | 3 |"]
        );
    }
}
