//! Writes a table of any format as text in which every value keeps its row's and its column's
//! header, however the text is cut.

use super::outline::{
    CAPTION_START, MAX_OVERFLOWING_BYTES, MAX_PASSAGE_BYTES, MIN_PASSAGE_BYTES, Outline, PARAGRAPH,
    one_line, tidy,
};

/// For the tables of one file, with a spanning cell counted in each place that it covers.
pub(super) const MAX_CELLS: usize = 2_000_000;
pub(super) const TOO_MANY_CELLS: &str =
    "its tables pass the limit of 2 million cells, or 128 MiB of text; split it";
const MAX_BYTES: usize = 128 << 20;
/// A longer cell is no column's name.
const MAX_NAME_BYTES: usize = 60;

/// As in HTML, a row lists only the cells that start in it.
#[derive(Clone)]
pub(super) struct Cell {
    pub text: String,
    /// Whether the document marks it as one.
    pub is_header: bool,
    pub rows: usize,
    pub columns: usize,
}

impl Cell {
    pub fn new(marked: &str) -> Self {
        Self { text: tidy(marked), is_header: false, rows: 1, columns: 1 }
    }
}

pub(super) fn texts(row: &[Cell]) -> Vec<String> {
    row.iter().map(|cell| cell.text.clone()).collect()
}

/// The cell that covers each place, or `None` where that is empty.
type Row<'a> = Vec<Option<&'a Cell>>;

fn grid<'a>(rows: &'a [Vec<Cell>], outline: &mut Outline) -> Result<Vec<Row<'a>>, String> {
    let mut grid: Vec<Row> = vec![Vec::new(); rows.len()];
    for (top, cells) in rows.iter().enumerate() {
        let mut left = 0;
        for cell in cells {
            left += grid[top].iter().skip(left).take_while(|it| it.is_some()).count();
            let right = left + cell.columns.max(1);
            for row in grid[top..].iter_mut().take(cell.rows.max(1)) {
                charge(
                    outline,
                    right.saturating_sub(row.len()).max(right - left),
                    cell.text.len() * (right - left),
                )?;
                row.resize(row.len().max(right), None);
                row[left..right].fill(Some(cell));
            }
            left = right;
        }
    }
    let width = grid.iter().map(Vec::len).max().unwrap_or(0);
    for row in &mut grid {
        charge(outline, width - row.len(), 0)?;
        row.resize(width, None);
        row.iter_mut().for_each(|place| *place = place.filter(|cell| !cell.text.is_empty()));
    }
    Ok(grid)
}

fn charge(outline: &mut Outline, cells: usize, bytes: usize) -> Result<(), String> {
    outline.table_cells += cells;
    outline.table_bytes += bytes;
    let is_within = outline.table_cells <= MAX_CELLS && outline.table_bytes <= MAX_BYTES;
    if is_within { Ok(()) } else { Err(TOO_MANY_CELLS.to_owned()) }
}

/// The rows of a sheet of records. A cell that is merged downwards stands in each of its rows.
pub(super) fn spread(
    rows: &[Vec<Cell>],
    outline: &mut Outline,
) -> Result<Vec<Vec<String>>, String> {
    let texts = |row: &Row| {
        let own = |at: usize| row[at].filter(|_| at == 0 || !is_same(row[at - 1], row[at]));
        (0..row.len()).map(|at| own(at).map_or(String::new(), |cell| cell.text.clone())).collect()
    };
    Ok(grid(rows, outline)?.iter().map(texts).collect())
}

fn is_same(one: Option<&Cell>, other: Option<&Cell>) -> bool {
    one.zip(other).is_some_and(|(one, other)| std::ptr::eq(one, other))
}

/// A row's filled cells, each once.
fn distinct<'a>(row: &Row<'a>) -> Vec<&'a Cell> {
    let mut cells: Vec<_> = row.iter().flatten().copied().collect();
    cells.dedup_by(|one, other| std::ptr::eq(*one, *other));
    cells
}

/// Such as `12`, `-3.5%` or `$4 each`.
pub(super) fn is_number(text: &str) -> bool {
    text.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_numeric)
}

/// Whether a first row that nothing marks names the columns, and is no fact of its own, as
/// "Founded, 1921" is.
pub(super) fn names_columns(first_row: &[&str]) -> bool {
    first_row.iter().all(|text| text.len() <= MAX_NAME_BYTES)
        && !matches!(first_row, [name, value] if !name.is_empty() && is_number(value))
}

/// A sheet may hold several tables. One starts after an empty row, with names above numbers.
pub(super) fn add_sheet(rows: Vec<Vec<Cell>>, outline: &mut Outline) -> Result<(), String> {
    let filled = |row: &[Cell]| row.iter().filter(|cell| !cell.text.is_empty()).count();
    let has_number = |row: &[Cell]| row.iter().any(|cell| is_number(&cell.text));
    let (mut start, mut last_full) = (0, None);
    let mut empty_row = None;
    for (at, row) in rows.iter().enumerate() {
        match filled(row) {
            0 => empty_row = empty_row.or(last_full.map(|_| at)),
            1 => {}
            _ => {
                let is_header =
                    !has_number(row) && rows.get(at + 1).is_some_and(|next| has_number(next));
                let is_wider = last_full == Some(start) && filled(&rows[start]) < filled(row);
                if let Some(end) = empty_row.take().filter(|_| is_header || is_wider) {
                    add("", &rows[start..end], outline)?;
                    start = end;
                }
                last_full = Some(at);
            }
        }
    }
    add("", &rows[start..], outline)
}

/// The error names a limit.
pub(super) fn add(caption: &str, rows: &[Vec<Cell>], outline: &mut Outline) -> Result<(), String> {
    let mut grid = grid(rows, outline)?;
    grid.retain(|row| row.iter().any(Option::is_some));
    drop_idle_columns(&mut grid);
    // Lone cells above the first full row are the table's title.
    let titles = grid.iter().take_while(|row| row[0].is_some() && distinct(row).len() == 1).count();
    let (titles, grid) = grid.split_at(titles);
    let mut captions = vec![one_line(caption)];
    captions.extend(titles.iter().map(|row| one_line(&distinct(row)[0].text)));
    captions.retain(|text| !text.is_empty());
    if grid.is_empty() || captions.iter().map(String::len).sum::<usize>() > MIN_PASSAGE_BYTES {
        captions.drain(..).for_each(|text| outline.add(PARAGRAPH, &text));
    }
    let (header, body) = grid.split_at(header_rows(grid));
    let mut writer =
        Writer { caption: captions.join(", "), names: column_names(header), written: None };
    if body.is_empty() && !header.is_empty() {
        outline.add(PARAGRAPH, &writer.top());
    }
    for (at, row) in body.iter().enumerate() {
        let cells = distinct(row);
        let is_all_headers = at + 1 < body.len() && cells.iter().all(|cell| cell.is_header);
        let is_followed = || !distinct(&body[at + 1]).iter().all(|cell| cell.is_header);
        match cells[..] {
            // It labels the rows below it.
            [group]
                if is_all_headers
                    && is_followed()
                    && group.columns > 1
                    && group.text.len() <= MIN_PASSAGE_BYTES =>
            {
                let caption = [&captions[..], &[one_line(&group.text)]].concat().join(", ");
                writer = Writer { caption, written: None, ..writer };
            }
            _ if is_all_headers && is_followed() && cells.len() == row.len() => {
                writer = Writer {
                    names: column_names(std::slice::from_ref(row)),
                    written: None,
                    ..writer
                };
            }
            _ => writer.add(row, outline)?,
        }
    }
    Ok(())
}

/// Those that are empty, or that only go on with the cells to their left.
fn drop_idle_columns(grid: &mut [Row]) {
    let starts_a_cell =
        |row: &Row, at: usize| row[at].is_some() && (at == 0 || !is_same(row[at - 1], row[at]));
    let width = grid.first().map_or(0, Vec::len);
    let kept: Vec<_> =
        (0..width).filter(|&at| grid.iter().any(|row| starts_a_cell(row, at))).collect();
    if kept.len() < width {
        grid.iter_mut().for_each(|row| *row = kept.iter().map(|&at| row[at]).collect());
    }
}

fn header_rows(grid: &[Row]) -> usize {
    let Some(first) = grid.first() else { return 0 };
    let is_marked = |row: &&Row| {
        let cells = distinct(row);
        cells.iter().all(|cell| cell.is_header) && (row[0].is_none() || cells.len() > 1)
    };
    let marked = grid.iter().take_while(is_marked).count();
    let is_name_and_value =
        |pair: &[&Cell]| matches!(pair, [name, value] if name.is_header && !value.is_header);
    let texts: Vec<_> = first.iter().map(|cell| cell.map_or("", |cell| &*cell.text)).collect();
    let is_pairs =
        distinct(first).len() == first.len() && distinct(first).chunks(2).all(is_name_and_value);
    if marked == 0 && (is_pairs || grid.len() == 1 || !names_columns(&texts)) {
        return 0;
    }
    let mut count = if marked == grid.len() { 1 } else { marked.max(1) };
    // A row that only divides the spanning cells above it is part of the header.
    let divides = |above: &Row, row: &Row| {
        let spans = |at: usize| above[at].is_some_and(|cell| cell.columns > 1);
        let fits = |at: usize| {
            spans(at) || above[at].is_none() || row[at].is_none() || is_same(above[at], row[at])
        };
        (0..row.len()).any(spans) && (0..row.len()).all(fits)
    };
    while count + 1 < grid.len() && divides(&grid[count - 1], &grid[count]) {
        count += 1;
    }
    if let [.., above, row, below] = &grid[..grid.len().min(count + 2)]
        && grid.len() >= count + 2
        && is_second_header(above, row, below)
    {
        count += 1;
    }
    count
}

/// A row of units, or of names under a name that is typed above each of its columns.
fn is_second_header(above: &Row, row: &Row, below: &Row) -> bool {
    const LONGEST_UNIT: usize = 8;
    let has_number = |row: &Row| row.iter().flatten().any(|cell| is_number(&cell.text));
    let is_of_units =
        row[0].is_none() && row.iter().flatten().all(|cell| cell.text.len() <= LONGEST_UNIT);
    let repeats = |pair: &[&Cell]| pair[0].text == pair[1].text;
    !has_number(row)
        && has_number(below)
        && (is_of_units || distinct(above).windows(2).any(repeats))
}

/// Several rows of headers become one, as in "2025 Q1".
fn column_names(header: &[Row]) -> Vec<String> {
    let name = |at: usize| {
        let parts: Row = header.iter().map(|row| row[at]).collect();
        one_line(&distinct(&parts).iter().map(|cell| &*cell.text).collect::<Vec<_>>().join("\n"))
    };
    (0..header.first().map_or(0, Vec::len)).map(name).collect()
}

struct Writer {
    caption: String,
    /// Empty where no row names the columns.
    names: Vec<String>,
    /// The bytes of the paragraph that the next row may join.
    written: Option<usize>,
}

impl Writer {
    /// The caption and the header, which stand above the first row.
    fn top(&self) -> String {
        let mut lines = Vec::new();
        match &*self.caption {
            "" => {}
            caption if caption.starts_with(CAPTION_START) => lines.push(caption.to_owned()),
            caption => lines.push(format!("{CAPTION_START}: {caption}")),
        }
        if !self.names.is_empty() {
            lines.extend([markdown_row(&self.names), "|---".repeat(self.names.len()) + "|"]);
        }
        lines.join("\n")
    }

    fn add(&mut self, row: &Row, outline: &mut Outline) -> Result<(), String> {
        let texts: Vec<_> =
            row.iter().map(|cell| cell.map_or(String::new(), |it| one_line(&it.text))).collect();
        let line = match distinct(row)[..] {
            _ if self.names.is_empty() => labelled_values(row),
            [only] if only.columns >= row.len() => markdown_row(&texts[..1]),
            _ => markdown_row(&texts),
        };
        let top_bytes =
            self.caption.len() + self.names.iter().map(|name| name.len() + 7).sum::<usize>() + 16;
        let is_too_wide = top_bytes > MAX_PASSAGE_BYTES
            || top_bytes + line.len() > MAX_OVERFLOWING_BYTES - MIN_PASSAGE_BYTES;
        if !self.names.is_empty() && is_too_wide {
            self.written = None;
            return self.add_by_cell(&texts, outline);
        }
        // Only a table with a header has its top repeated when it is cut.
        let has_room = |written: &usize| {
            !self.names.is_empty() || written + line.len() < MAX_PASSAGE_BYTES - MIN_PASSAGE_BYTES
        };
        let (gap, text, written) = match self.written.filter(has_room) {
            Some(written) => ("\n", line, written + 1),
            None => (PARAGRAPH, format!("{}\n{line}", self.top()).trim_start().to_owned(), 0),
        };
        outline.add(gap, &text);
        self.written = Some(written + text.len());
        Ok(())
    }

    /// A row that no passage could hold with the header: each value gets its own labels.
    fn add_by_cell(&self, texts: &[String], outline: &mut Outline) -> Result<(), String> {
        let row_name = Some(&*texts[0]).filter(|name| name.len() <= MIN_PASSAGE_BYTES);
        let cells = self.names.iter().zip(texts).skip(usize::from(row_name.is_some()));
        for (name, text) in cells.filter(|(_, text)| !text.is_empty()) {
            let row_label = row_name.map_or(String::new(), |it| format!("{} {it}", self.names[0]));
            let labels =
                [&*self.caption, row_label.trim(), name].into_iter().filter(|it| !it.is_empty());
            let labels = labels.collect::<Vec<_>>().join(", ");
            charge(outline, 0, labels.len())?;
            outline.add(PARAGRAPH, &format!("{labels}: {text}"));
        }
        Ok(())
    }
}

fn markdown_row(texts: &[String]) -> String {
    let mut row = String::new();
    texts.iter().for_each(|text| row.extend(["| ", &text.replace('|', "\\|"), " "]));
    row + "|"
}

/// A row of a table with no header, as in "Founded: 1921".
fn labelled_values(row: &Row) -> String {
    let (cells, mut line) = (distinct(row), String::new());
    for (at, cell) in cells.iter().enumerate() {
        if at > 0 {
            let follows_name = cells[at - 1].is_header || cells.len() == 2;
            line += if !follows_name {
                " | "
            } else if line.ends_with(':') {
                " "
            } else {
                ": "
            };
        }
        line += &one_line(&cell.text);
    }
    line
}

/// Whether a paragraph right above a table says what the table is, as "Table 2: Fees" or "Fees for
/// students:" does.
pub(super) fn is_caption(paragraph: &str) -> bool {
    paragraph.len() <= MIN_PASSAGE_BYTES
        && (paragraph.starts_with(CAPTION_START) || paragraph.ends_with(':'))
}
