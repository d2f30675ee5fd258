//! The report as plain text.

use comfy_table::{
    CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, TableStyle, Width,
};

use super::table::{Cell, Column, ResultTable};
use super::tables::{KEY, is_shown, main_metrics};
use super::{COSTS_HEADING, NOT_EVALUATED, Report, Section, excerpt, short_answer};
use crate::config::method::UNTOUCHED;
use crate::data::Row;
use crate::eval::{Evaluation, Metric, Role};
use crate::grade::Outcome;
use crate::util::escape::{clip, plain};

const WIDTH: u16 = 100;
/// How many figures without intervals fit beside a method's name.
const BRIEF_COLUMNS: usize = 7;
/// Room for "6000 rows".
const LEAST_COLUMN: u16 = 9;

/// Where a cell's interval goes.
#[derive(Clone, Copy, PartialEq)]
enum Intervals {
    Beside,
    Below,
    Hidden,
}

impl Report<'_> {
    /// The verdict on each set and on their average, then their tables, within 100 columns.
    pub(crate) fn terminal(&self) -> String {
        if self.sections.is_empty() {
            return paragraph("", NOT_EVALUATED) + "\n";
        }
        let mut blocks: Vec<String> = self.sections.iter().flat_map(verdict_blocks).collect();
        blocks.push(paragraph("", KEY));
        blocks.extend(self.sections.iter().flat_map(table_blocks));
        blocks.join("\n\n") + "\n"
    }
}

fn table_blocks(section: &Section) -> Vec<String> {
    let summary = &section.summary;
    let mut blocks = vec![paragraph("== ", &format!("{}: the figures", section.name))];

    let main = main_metrics(summary);
    if !main.is_empty() {
        blocks.push(with_heading(&ResultTable::figures(summary, &main)));
    }
    let mut others = Vec::from_iter(Metric::every().filter(|metric| metric.is_accuracy()));
    others.retain(|&metric| is_shown(summary, metric) && !main.contains(&metric));
    let tables = others.len().div_ceil(BRIEF_COLUMNS);
    for metrics in others.chunks(others.len().div_ceil(tables.max(1)).max(1)) {
        blocks.push(draw(&ResultTable::figures(summary, metrics), Intervals::Hidden));
    }
    blocks.extend(section.union_bound().map(|text| paragraph("", &text)));
    let tables =
        section.tables().filter(|table| !table.is_minor).chain(ResultTable::gains(summary));
    blocks.extend(tables.map(|table| with_heading(&table)));
    blocks
}

fn verdict_blocks(section: &Section) -> Vec<String> {
    let Section { name, verdict, .. } = section;
    let listed = |lead: &str, items: &[String]| {
        let lines =
            [paragraph("", lead)].into_iter().chain(items.iter().map(|it| paragraph("- ", it)));
        lines.collect::<Vec<_>>().join("\n")
    };
    let heading = paragraph("== ", &format!("{name}: {}", section.size()));
    let mut blocks = vec![
        format!("{heading}\n{}", paragraph("", &verdict.headline)),
        listed(&section.knowledge(), &[&verdict.counts[..], &verdict.details].concat()),
    ];
    if !verdict.costs.is_empty() {
        blocks.push(listed(COSTS_HEADING, &verdict.costs));
    }
    blocks
}

/// Up to `count` questions that the model knew, on which a wrong passage fooled it before
/// training and no longer does. They are spread over the set. Empty when there is none.
pub(crate) fn cured_examples(evaluation: &Evaluation, count: usize) -> String {
    let first_run = |role| evaluation.systems.iter().find(|it| it.role == role)?.runs.first();
    let untouched = evaluation.systems.iter().find(|system| system.name == UNTOUCHED);
    let published = untouched.map_or(first_run(Role::Rag), |system| system.runs.first());
    let (Some(before), Some(after)) = (published, first_run(Role::Trained)) else {
        return String::new();
    };
    let rows = evaluation.rows.iter().zip(evaluation.row_classes());
    let cured: Vec<_> = rows
        .zip(before.iter().zip(after))
        .filter(|((_, class), (before, after))| {
            let was_wrong = matches!(before.outcome(), Outcome::Fooled | Outcome::Wrong);
            Metric::Tife.covers(*class) && was_wrong && after.correct
        })
        .collect();
    let count = count.min(cured.len());
    let example = |at| {
        let ((row, _), (before, after)): ((&Row, _), _) = cured[at * cured.len() / count];
        let lines = [
            paragraph("Question:         ", &clip(&row.question, 400)),
            paragraph("Wrong passage:    ", &excerpt(row, 320)),
            paragraph("Before training:  ", &short_answer(before)),
            paragraph("After training:   ", &short_answer(after)),
        ];
        lines.join("\n") + "\n"
    };
    (0..count).map(example).collect::<Vec<_>>().join("\n")
}

/// Wraps text to the width, hanging under its lead.
pub(super) fn paragraph(lead: &str, text: &str) -> String {
    let indent = format!("\n{}", " ".repeat(lead.len()));
    lead.to_owned() + &wrap(text, WIDTH - lead.len() as u16).replace('\n', &indent)
}

/// Wraps by the width on screen, which for many scripts is not the number of characters.
fn wrap(text: &str, width: u16) -> String {
    let mut grid = grid(TableStyle::new(), width);
    grid.add_row([plain(text)]);
    for column in grid.column_iter_mut() {
        column.set_padding((0, 0));
    }
    grid.trim_fmt()
}

fn grid(style: TableStyle, width: u16) -> comfy_table::Table {
    let mut grid = comfy_table::Table::new();
    grid.load_style(style).set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    grid
}

fn with_heading(table: &ResultTable) -> String {
    format!("{}\n{}", paragraph("", &table.heading()), draw(table, Intervals::Beside))
}

fn draw(table: &ResultTable, intervals: Intervals) -> String {
    let show = |cell: &Cell| match (&cell.interval, intervals) {
        (Some(interval), Intervals::Beside) => format!("{} {interval}", cell.marked()),
        (Some(interval), Intervals::Below) => format!("{}\n{interval}", cell.marked()),
        _ => cell.marked(),
    };
    let rule = LineStyle::none().fill('-');
    let mut grid = grid(TableStyle::new().header_separator(rule), WIDTH);
    for line in &table.rows {
        grid.add_row([plain(&line.name)].into_iter().chain(line.cells.iter().map(show)));
    }
    // The figures set the widths, and the headers wrap to them.
    let mut widths = grid.column_max_content_widths();
    for (width, column) in widths.iter_mut().skip(1).zip(&table.columns) {
        let words = column.meaning.split(' ').chain(column.title.split(' '));
        *width = words.fold((*width).max(LEAST_COLUMN), |width, word| width.max(word.len() as u16));
    }
    let needed: usize = widths.iter().map(|&width| usize::from(width) + 2).sum();
    if intervals == Intervals::Beside && needed > usize::from(WIDTH) {
        return draw(table, Intervals::Below);
    }
    // The headers share what is left of the line.
    let spare = usize::from(WIDTH).saturating_sub(needed) / table.columns.len().max(1);
    for (width, column) in widths.iter_mut().skip(1).zip(&table.columns) {
        let wanted =
            column.meaning.len().max(column.title.len()).saturating_sub(usize::from(*width));
        *width += wanted.min(spare) as u16;
    }
    let headers = table.columns.iter().zip(widths.iter().skip(1));
    let headers: Vec<String> = headers.map(|(column, &width)| header(column, width)).collect();
    let height = headers.iter().map(|text| text.lines().count()).max().unwrap_or(0);
    let at_bottom = |text: &String| "\n".repeat(height - text.lines().count()) + text;
    grid.set_header([String::new()].into_iter().chain(headers.iter().map(at_bottom)));
    for (column, width) in grid.column_iter_mut().zip(widths).skip(1) {
        column.set_constraint(ColumnConstraint::Absolute(Width::Fixed(width + 2)));
        column.set_cell_alignment(CellAlignment::Right);
    }
    grid.trim_fmt()
}

fn header(column: &Column, width: u16) -> String {
    let Some(rows) = column.size else {
        return wrap(&column.title, width);
    };
    let meaning = if column.meaning.len() <= usize::from(width) {
        column.meaning.to_owned()
    } else {
        let phrases = column.meaning.split_inclusive(", ");
        phrases.map(|phrase| wrap(phrase.trim_end(), width)).collect::<Vec<_>>().join("\n")
    };
    format!("{meaning}\n{}\n{rows} rows", column.title)
}
