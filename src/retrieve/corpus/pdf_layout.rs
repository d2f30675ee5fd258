//! Tells columns, headings, paragraphs and tables from where a PDF's text stands. Whatever is taken
//! for what, every word but a page's number is kept. Distances are in ems: the size of the font.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use pdf_inspector::TextItem;

use super::outline::{MAX_HEADING_BYTES, Outline, PARAGRAPH, tidy};
use super::table::{self, Cell, is_number};
use crate::util::typography::{APART, LEVEL, LOWERED, RAISED};

const WORD_GAP: f32 = 0.12;
const CELL_GAP: f32 = 0.8;
/// From one baseline to the next.
const WRAPPED_CELL_PITCH: f32 = 1.4;
const PARAGRAPH_PITCH: f32 = 1.55;
const TABLE_PITCH: f32 = 3.2;
/// A narrower column of a page would be a table's.
const MIN_COLUMN_WIDTH: f32 = 11.0;
const MAX_TABLE_COLUMNS: usize = 64;
const HEADING_SIZE: f32 = 1.15;

/// Words with no wide gap between them.
#[derive(Clone)]
struct Span {
    text: String,
    left: f32,
    right: f32,
    size: f32,
    is_bold: bool,
    is_code: bool,
}

impl Span {
    fn overlaps(&self, &(left, right): &(f32, f32)) -> bool {
        self.left < right && left < self.right
    }
}

/// Has at least one span.
#[derive(Clone)]
struct Line {
    baseline: f32,
    spans: Vec<Span>,
}

impl Line {
    fn size(&self) -> f32 {
        self.spans.iter().map(|span| span.size).fold(1.0, f32::max)
    }

    fn right(&self) -> f32 {
        self.spans[self.spans.len() - 1].right
    }

    fn text(&self) -> String {
        self.spans.iter().map(|span| &*span.text).collect::<Vec<_>>().join(" ")
    }

    fn pitch(&self, above: &Self) -> f32 {
        (above.baseline - self.baseline) / self.size().max(above.size())
    }
}

/// Returns the pages that hold text.
pub(super) fn read(
    pages: BTreeMap<u32, Vec<TextItem>>,
    outline: &mut Outline,
) -> Result<BTreeSet<u32>, String> {
    let mut pages: BTreeMap<_, _> =
        pages.into_iter().map(|(page, items)| (page, lines(items))).collect();
    drop_page_numbers(&mut pages);
    pages.retain(|_, lines| !lines.is_empty());
    let with_text = pages.keys().copied().collect();
    let mut writer = Writer::new(&pages, outline);
    for lines in pages.into_values() {
        columns(lines).iter().try_for_each(|column| writer.add_column(column))?;
    }
    writer.end_paragraph();
    Ok(with_text)
}

/// From the top. Text that is turned, such as a stamp in the margin, comes last.
fn lines(items: Vec<TextItem>) -> Vec<Line> {
    let (mut level, turned): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|it| !(10.0..350.0).contains(&it.rotation));
    level.sort_by(|a, b| b.line_y().total_cmp(&a.line_y()));
    let (mut lines, mut rest) = (Vec::new(), &mut level[..]);
    while let [first, others @ ..] = &*rest {
        let is_beside =
            |it: &&TextItem| first.line_y() - it.line_y() < 0.4 * first.font_size.min(it.font_size);
        let (baseline, count) = (first.line_y(), 1 + others.iter().take_while(is_beside).count());
        let line;
        (line, rest) = rest.split_at_mut(count);
        line.sort_by(|a, b| a.x.total_cmp(&b.x));
        lines.push(Line { baseline, spans: spans(line) });
    }
    lines.extend(turned.chunks(1).map(|item| Line { baseline: f32::MIN, spans: spans(item) }));
    lines.retain(|line| line.spans.iter().any(|span| !span.text.is_empty()));
    lines
}

fn spans(items: &[TextItem]) -> Vec<Span> {
    let gap = |a: &TextItem, b: &TextItem| (b.x - a.x - a.width) / a.font_size.max(b.font_size);
    // A list's bullet, and the dots of a table of contents, make no table.
    let has_leader = items.iter().any(|item| has_leader(&item.text));
    let is_joined = |a: &TextItem, b: &TextItem| {
        has_leader && gap(a, b) < 2.0
            || gap(a, b) < CELL_GAP
            || is_marker(a.text.trim()) && gap(a, b) < 2.0
    };
    let span = |items: &[TextItem]| {
        let mut parts = vec![marked(&items[0])];
        for pair in items.windows(2) {
            // Text is printed twice to look bold.
            if pair[0].text != pair[1].text || pair[1].x - pair[0].x > 0.1 * pair[0].font_size {
                let is_apart = gap(&pair[0], &pair[1]) > WORD_GAP;
                parts.extend([if is_apart { ' ' } else { APART }.to_string(), marked(&pair[1])]);
            }
        }
        if parts.iter().any(|part| part.starts_with(|c| ('\u{590}'..='\u{8ff}').contains(&c))) {
            // Hebrew and Arabic are read from the right.
            parts.reverse();
        }
        let longest = items.iter().max_by_key(|item| item.text.len()).expect("a span has an item");
        Span {
            text: tidy(&parts.concat().replace('\n', " ")),
            left: items[0].x,
            right: items.iter().map(|item| item.x + item.width).fold(items[0].x + 1.0, f32::max),
            size: (longest.font_size * 2.0).round() / 2.0,
            is_bold: items.iter().all(|item| item.is_bold),
            is_code: items.iter().all(|item| item.fixed_pitch == Some(true)),
        }
    };
    items.chunk_by(is_joined).map(span).collect()
}

fn has_leader(text: &str) -> bool {
    text.contains(". . . .") || text.contains(".....")
}

/// A bullet, or such as `3.` or `(a)`.
fn is_marker(word: &str) -> bool {
    let is_short = |name: &str| {
        (1..=2).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric())
    };
    word.trim_start_matches('(').strip_suffix(['.', ')']).is_some_and(is_short)
        || matches!(word, "•" | "◦" | "▪" | "●" | "·" | "\u{f0b7}")
}

/// With the marks of [`crate::util::typography`].
fn marked(item: &TextItem) -> String {
    if item.is_strikeout {
        return APART.into();
    }
    let mut text = String::new();
    for c in item.text.chars().filter(|&c| !c.is_control() || c.is_whitespace()) {
        // The library gives a script of digits alone as these.
        let digit = |digits: &str| {
            digits.chars().position(|it| it == c).map(|at| char::from(b'0' + at as u8))
        };
        match c {
            _ if c.is_ascii() => text.push(c),
            _ if let Some(digit) = digit("⁰¹²³⁴⁵⁶⁷⁸⁹") => {
                text.extend([RAISED, digit, LEVEL])
            }
            _ if let Some(digit) = digit("₀₁₂₃₄₅₆₇₈₉") => {
                text.extend([LOWERED, digit, LEVEL])
            }
            '⁻' => text.extend([RAISED, '-', LEVEL]),
            '\u{ad}' => text.push('-'),
            _ => text.push(c),
        }
    }
    match item.baseline_shift {
        0.0 => text,
        ..0.0 => format!("{LOWERED}{text}{LEVEL}"),
        _ => format!("{RAISED}{text}{LEVEL}"),
    }
}

/// A page's number stands alone at its top or foot, set off from the text, and counts up with the
/// pages. Any other line that recurs may be a fact.
fn drop_page_numbers(pages: &mut BTreeMap<u32, Vec<Line>>) {
    let offset = |page: u32, lines: &[Line], at: usize| {
        let text = lines[at].text().to_lowercase();
        let number = text.strip_prefix("page ").map_or(text.trim_matches(['-', '–', ' ']), |it| {
            it.split(" of ").next().unwrap_or(it)
        });
        let next_to_it = if at == 0 { lines.get(1) } else { lines.get(at - 1) };
        let is_set_off = next_to_it.is_none_or(|it| lines[at].pitch(it).abs() > PARAGRAPH_PITCH);
        Some(i64::from(number.parse::<u32>().ok().filter(|_| is_set_off)?) - i64::from(page))
    };
    let edges = |lines: &[Line]| {
        BTreeSet::from_iter([0, lines.len().saturating_sub(1)]).into_iter().take(lines.len()).rev()
    };
    let mut counts = HashMap::<i64, usize>::new();
    for (&page, lines) in &*pages {
        edges(lines)
            .filter_map(|at| offset(page, lines, at))
            .for_each(|it| *counts.entry(it).or_default() += 1);
    }
    for (&page, lines) in pages {
        if let Some(at) = edges(lines).find(|&at| {
            offset(page, lines, at).is_some_and(|it| counts[&it] > 2 || it == 0 && counts[&it] > 1)
        }) {
            lines.remove(at);
        }
    }
}

fn is_prose(span: &Span) -> bool {
    span.right - span.left > MIN_COLUMN_WIDTH * span.size
}

/// A page's lines in the order of reading: where prose stands side by side, a column at a time.
fn columns(lines: Vec<Line>) -> Vec<Vec<Line>> {
    let spans = || lines.iter().flat_map(|line| &line.spans).filter(|span| is_prose(span));
    let margin = spans().map(|span| span.left).fold(f32::MAX, f32::min);
    let mut starts = BTreeMap::<i32, usize>::new();
    for span in spans().filter(|span| span.left - margin > MIN_COLUMN_WIDTH * span.size) {
        *starts.entry(span.left.round() as i32).or_default() += 1;
    }
    let Some((&start, _)) = starts.iter().find(|&(_, &count)| count >= 4) else {
        return vec![lines];
    };
    let gutter = start as f32 - 2.0;
    let crosses = |line: &Line| line.spans.iter().any(|span| span.overlaps(&(gutter, gutter)));
    let mut parts: Vec<Vec<Line>> = vec![Vec::new()];
    for band in lines.chunk_by(|a, b| crosses(a) == crosses(b)) {
        let side = |is_left: bool| -> Vec<Line> {
            let part = |line: &Line| {
                let spans = line.spans.iter().filter(|span| (span.left < gutter) == is_left);
                Line { baseline: line.baseline, spans: spans.cloned().collect() }
            };
            band.iter().map(part).filter(|line| !line.spans.is_empty()).collect()
        };
        let is_column = |lines: &[Line]| {
            let prose = lines.iter().filter(|line| is_prose(&line.spans[0])).count();
            prose >= 3 && 2 * prose > lines.len()
        };
        let (left, right) = (side(true), side(false));
        if !crosses(&band[0]) && is_column(&left) && is_column(&right) {
            parts.push(left);
            parts.extend(columns(right));
            parts.push(Vec::new());
        } else {
            parts.last_mut().expect("there is a part").extend_from_slice(band);
        }
    }
    parts
}

/// A table as it stands on a page.
struct Grid {
    caption: String,
    /// Their left and right edges.
    columns: Vec<(f32, f32)>,
    rows: Vec<Vec<Cell>>,
}

/// How many of the first lines may be a table's.
fn table_length(lines: &[Line]) -> usize {
    let is_row = |line: &Line| (2..=MAX_TABLE_COLUMNS).contains(&line.spans.len());
    if !is_row(&lines[0]) {
        return 0;
    }
    let mut last_row = &lines[0];
    let goes_on = |&at: &usize| {
        let (line, pitch) = (&lines[at], lines[at].pitch(&lines[at - 1]));
        if is_row(line) {
            last_row = line;
            // A header may be larger than its rows. A numbered heading is no row.
            let is_under_header = at == 1 && (lines[0].spans.len() > 2 || line.spans.len() == 2);
            let sizes = if is_under_header { 0.7 } else { 0.87 }..HEADING_SIZE;
            return pitch < TABLE_PITCH && sizes.contains(&(line.size() / lines[at - 1].size()));
        }
        // One cell's further line.
        let above = last_row.spans.iter().filter(|it| line.spans[0].overlaps(&(it.left, it.right)));
        let is_first_column = line.spans[0].left < last_row.spans[0].right;
        line.spans.len() == 1
            && above.count() <= 1
            && pitch < if is_first_column { WRAPPED_CELL_PITCH } else { TABLE_PITCH }
    };
    1 + (1..lines.len()).take_while(goes_on).count()
}

/// `None` if the lines' spans do not stand in columns.
fn grid(lines: &[Line], words: &Words) -> Option<Grid> {
    // The fullest lines show the columns. In the others, a span may cover several.
    let mut by_fullness: Vec<_> = lines.iter().collect();
    by_fullness.sort_by_key(|line| std::cmp::Reverse(line.spans.len()));
    let (mut columns, mut spanning) = (Vec::<(f32, f32)>::new(), 0);
    for span in by_fullness.iter().flat_map(|line| &line.spans) {
        let mut covered = columns.iter_mut().filter(|column| span.overlaps(column));
        match (covered.next(), covered.next()) {
            (None, _) => columns.push((span.left, span.right)),
            (Some(column), None) => *column = (column.0.min(span.left), column.1.max(span.right)),
            _ => spanning += 1,
        }
        if columns.len() > MAX_TABLE_COLUMNS {
            return None;
        }
    }
    let is_of_a_formula = |span: &Span| {
        span.text.contains(['(', ')', '=']) && !span.text.contains(char::is_alphanumeric)
    };
    let is_formula = lines.iter().flat_map(|line| &line.spans).any(is_of_a_formula);
    if is_formula || by_fullness.get(1)?.spans.len() < 2 || 2 * spanning >= lines.len() {
        return None;
    }
    columns.sort_by(|a, b| a.0.total_cmp(&b.0));
    // Where some lines stand further apart than others, the close ones are one row.
    let pitches: Vec<_> = lines.windows(2).map(|pair| pair[1].pitch(&pair[0])).collect();
    let widest = pitches.iter().skip(1).copied().fold(0.0, f32::max);
    let mut rows: Vec<Vec<Cell>> = Vec::new();
    for (line, pitch) in lines.iter().zip([f32::MAX].into_iter().chain(pitches)) {
        let cells = cells(line, &columns, rows.is_empty(), words);
        match rows.last_mut().filter(|row| {
            pitch < WRAPPED_CELL_PITCH && continues(row, &cells, pitch + 0.2 < widest)
        }) {
            Some(row) => row
                .iter_mut()
                .zip(cells)
                .for_each(|(cell, more)| words.append(&mut cell.text, &more.text)),
            None => rows.push(cells),
        }
    }
    Some(Grid { caption: String::new(), columns, rows })
}

fn cells(line: &Line, columns: &[(f32, f32)], is_first: bool, words: &Words) -> Vec<Cell> {
    let (mut cells, mut next) = (Vec::<Cell>::new(), 0);
    for span in &line.spans {
        let first = columns.iter().position(|column| span.overlaps(column)).unwrap_or(0);
        let last = columns.iter().rposition(|column| span.overlaps(column)).unwrap_or(0);
        if let Some(cell) = cells.last_mut().filter(|_| first < next) {
            words.append(&mut cell.text, &span.text);
            continue;
        }
        cells.extend((next..first).map(|_| Cell::new("")));
        let is_header = span.is_bold && (is_first || first == 0);
        cells.push(Cell { text: span.text.clone(), is_header, rows: 1, columns: last + 1 - first });
        next = last + 1;
    }
    cells.extend((next..columns.len()).map(|_| Cell::new("")));
    cells
}

/// Whether a line holds further words of the row above it.
fn continues(row: &[Cell], line: &[Cell], is_closer_than_rows: bool) -> bool {
    let has_gap = |cells: &[Cell]| cells.iter().any(|cell| cell.text.is_empty());
    let is_lower = |cell: &Cell| cell.text.starts_with(char::is_lowercase);
    let is_value = |cell: &Cell| is_number(&cell.text) && cell.text.len() < 16;
    let clashes = |(above, below): (&Cell, &Cell)| {
        above.columns != below.columns || is_value(above) && is_value(below)
    };
    let is_wrapped =
        has_gap(row) || has_gap(line) || !is_lower(&row[0]) && line.iter().all(is_lower);
    !row.iter().zip(line).any(clashes)
        && (line[0].text.is_empty() || is_closer_than_rows && is_wrapped)
}

/// How often the document has each word, which tells what a hyphen at a line's end means.
struct Words(HashMap<String, usize>);

impl Words {
    /// Adds the next line to a text.
    fn append(&self, text: &mut String, line: &str) {
        let is_unspaced = |c: char| ('\u{3000}'..='\u{9fff}').contains(&c);
        let is_broken =
            text.strip_suffix(['-', '‐']).is_some_and(|it| it.ends_with(char::is_alphanumeric));
        if is_broken && self.is_one_word(text, line) {
            text.pop();
        } else if !(is_broken || text.is_empty() || line.is_empty() || text.ends_with(is_unspaced))
        {
            text.push(' ');
        }
        text.push_str(line);
    }

    /// Not so "well-known", whose halves are words and whose whole is none.
    fn is_one_word(&self, text: &str, line: &str) -> bool {
        let is_break = |c: char| !c.is_alphabetic();
        let start = text.rsplit(is_break).nth(1).unwrap_or_default().to_lowercase();
        let end = line.split(is_break).next().unwrap_or_default().to_lowercase();
        // Each half has been counted once here.
        let is_word = |half: &str| self.0.get(half).is_some_and(|&count| count > 1);
        let is_compound = start.len() > 2 && is_word(&start) && is_word(&end);
        let is_known = self.0.contains_key(&format!("{start}{end}"));
        !start.is_empty()
            && !end.is_empty()
            && (is_known || line.starts_with(char::is_lowercase) && !is_compound)
    }
}

/// A little more than the usual pitch within a sentence.
fn paragraph_pitch(pages: &BTreeMap<u32, Vec<Line>>) -> f32 {
    let pairs = pages.values().flat_map(|lines| lines.windows(2));
    let is_in_a_sentence = |pair: &&[Line]| {
        is_prose(&pair[0].spans[0]) && pair[1].spans[0].text.starts_with(char::is_lowercase)
    };
    let mut pitches: Vec<_> =
        pairs.filter(is_in_a_sentence).map(|pair| pair[1].pitch(&pair[0])).collect();
    pitches.sort_by(f32::total_cmp);
    pitches
        .get(pitches.len() / 2)
        .map_or(PARAGRAPH_PITCH, |usual| (1.15 * usual).clamp(PARAGRAPH_PITCH, TABLE_PITCH))
}

struct Writer<'a> {
    outline: &'a mut Outline,
    words: Words,
    /// Those above the body's, the largest first.
    heading_sizes: Vec<f32>,
    is_typewritten: bool,
    /// Lines that stand further apart are in different paragraphs.
    paragraph_pitch: f32,
    /// The paragraph or heading that is being read, and its font's size.
    paragraph: String,
    size: f32,
    /// The last table, and how many lines have come since.
    last_table: Option<(Grid, usize)>,
}

impl<'a> Writer<'a> {
    fn new(pages: &BTreeMap<u32, Vec<Line>>, outline: &'a mut Outline) -> Self {
        let (mut words, mut sizes, mut code) = (HashMap::new(), BTreeMap::<u32, usize>::new(), 0);
        for span in pages.values().flatten().flat_map(|line| &line.spans) {
            *sizes.entry((span.size * 2.0) as u32).or_default() += span.text.len();
            code += if span.is_code { span.text.len() } else { 0 };
            for word in span
                .text
                .to_lowercase()
                .split(|c: char| !c.is_alphabetic())
                .filter(|it| !it.is_empty())
            {
                *words.entry(word.to_owned()).or_default() += 1;
            }
        }
        let body = sizes
            .iter()
            .max_by_key(|&(_, bytes)| bytes)
            .map_or(0.0, |(&size, _)| size as f32 / 2.0);
        let heading_sizes = sizes
            .keys()
            .rev()
            .map(|&size| size as f32 / 2.0)
            .filter(|&size| size > HEADING_SIZE * body)
            .take(12)
            .collect();
        let is_typewritten = 10 * code > 9 * sizes.values().sum::<usize>();
        Self {
            outline,
            words: Words(words),
            heading_sizes,
            is_typewritten,
            paragraph_pitch: paragraph_pitch(pages),
            paragraph: String::new(),
            size: 0.0,
            last_table: None,
        }
    }

    fn add_column(&mut self, lines: &[Line]) -> Result<(), String> {
        let right = lines.iter().map(Line::right).fold(f32::MIN, f32::max);
        let mut at = 0;
        while at < lines.len() {
            let length = table_length(&lines[at..]);
            let block = &lines[at..at + length.max(1)];
            let is_code = |line: &Line| {
                !self.is_typewritten
                    && line.spans[0].is_code
                    && line.spans.iter().all(|it| it.is_code || it.text.starts_with('#'))
            };
            match grid(block, &self.words).filter(|_| length > 1 && !block.iter().all(is_code)) {
                Some(grid) => self.add_table(grid, at)?,
                None => (at..at + block.len()).for_each(|at| {
                    self.add_line(&lines[at], at.checked_sub(1).map(|it| &lines[it]), right)
                }),
            }
            at += block.len();
        }
        Ok(())
    }

    /// `right` is the column's edge.
    fn add_line(&mut self, line: &Line, above: Option<&Line>, right: f32) {
        let (text, size) = (line.text(), line.size());
        // A line that starts with code may seem a little smaller.
        let is_body = |size| !self.heading_sizes.contains(&size);
        let is_alike = size == self.size
            || is_body(size) && is_body(self.size) && (size - self.size).abs() < 0.12 * size;
        let goes_on = is_alike
            && above.map_or(text.starts_with(char::is_lowercase), |above| {
                (0.1..self.paragraph_pitch).contains(&line.pitch(above))
            });
        let first_word = text.split(' ').next().unwrap_or_default();
        // The line above ended by choice if this one's first word would have fitted there.
        let room = above.map_or(0.0, |above| (right - above.right()) / size);
        let is_wrapped = room < 0.6 * (first_word.len() + 4) as f32
            && !is_marker(first_word)
            && !has_leader(&text);
        if !goes_on {
            self.end_paragraph();
        } else if !is_wrapped
            && !self.paragraph.is_empty()
            && !self.paragraph.ends_with('-')
            && !self.heading_sizes.contains(&size)
        {
            self.paragraph.push('\n');
        }
        if self.paragraph.ends_with('\n') {
            self.paragraph += &text;
        } else {
            self.words.append(&mut self.paragraph, &text);
        }
        self.size = size;
        self.last_table.iter_mut().for_each(|(_, lines_since)| *lines_since += 1);
    }

    fn end_paragraph(&mut self) {
        let text = std::mem::take(&mut self.paragraph);
        match self.heading_sizes.iter().position(|&size| size == self.size) {
            Some(rank) if (1..=MAX_HEADING_BYTES).contains(&text.len()) => {
                self.outline.open_heading(rank + 1, &text);
                self.last_table = None;
            }
            _ => self.outline.add(PARAGRAPH, &text),
        }
    }

    /// A table that goes on from the page before gets that table's header.
    fn add_table(&mut self, mut grid: Grid, lines_above: usize) -> Result<(), String> {
        /// For a page's footer and the next one's header.
        const MOST_LINES_BETWEEN: usize = 3;
        grid.caption = if table::is_caption(&self.paragraph) {
            std::mem::take(&mut self.paragraph)
        } else {
            String::new()
        };
        self.end_paragraph();
        if let Some((before, lines_since)) = self.last_table.take()
            && lines_above <= 1
            && lines_since <= MOST_LINES_BETWEEN
            && grid.caption.is_empty()
            && grid.goes_on_from(&before)
        {
            grid.rows.insert(0, before.rows[0].clone());
            grid.caption = before.caption;
            grid.rows[1].iter_mut().skip(1).for_each(|cell| cell.is_header = false);
        }
        table::add(&grid.caption, &grid.rows, self.outline)?;
        self.last_table = Some((grid, 0));
        Ok(())
    }
}

impl Grid {
    fn goes_on_from(&self, before: &Self) -> bool {
        let (header, first) = (table::texts(&before.rows[0]), &self.rows[0]);
        let is_aligned = |(a, b): (&(f32, f32), &(f32, f32))| a.0 < b.1 && b.0 < a.1;
        let numbers = |row: &[Cell]| row.iter().filter(|cell| is_number(&cell.text)).count();
        let has_own_header = table::texts(first) == header
            || first.iter().all(|cell| cell.is_header)
            || numbers(first) == 0 && self.rows.get(1).is_some_and(|second| numbers(second) > 0);
        self.columns.len() == before.columns.len()
            && self.columns.iter().zip(&before.columns).all(is_aligned)
            && table::names_columns(&header.iter().map(String::as_str).collect::<Vec<_>>())
            && !has_own_header
    }
}
