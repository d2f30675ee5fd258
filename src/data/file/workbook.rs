//! Spreadsheets, with each cell as it is shown.

use std::path::Path;

use anydoc::Format;
use anydoc::model::{Block, CellSlot, inlines_to_plain_text};

use super::table::Line;
use super::table::{Table, find_header};
use super::{Place, Visit, office};
use crate::util::typography::spell_out;
use crate::{Error, Result};

const NOT_A_WORKBOOK: &str = "it is a ZIP archive or a document, or a damaged spreadsheet; \
    save it as CSV, .xlsx or .ods, or unpack it";

struct Sheet {
    /// `None` for a workbook's only sheet.
    name: Option<String>,
    rows: Vec<Vec<String>>,
}

/// Reads the sheets whose headers have the most of the `expected` keys, and notes the others.
pub(super) fn read(
    path: &Path,
    bytes: &[u8],
    expected: &[String],
    visit: Visit,
) -> Result<Vec<String>> {
    let choose = |found: Option<Format>| {
        let format = found.or(Format::from_path(path));
        format
            .filter(|it| matches!(it, Format::Excel | Format::Ods))
            .ok_or(NOT_A_WORKBOOK.to_owned())
    };
    let file = office::read(bytes, choose).map_err(Error::reading(path))?;
    let sheets = sheets(file.document.blocks);
    let header_of = |sheet: &Sheet| find_header(sheet.rows.iter().cloned(), expected);
    let most_known = sheets.iter().filter_map(header_of).map(|it| it.known_names).max();
    // A question and an answer are enough, though another sheet has more.
    let least_known = most_known.unwrap_or(0).min(2);
    let mut notes = Vec::from_iter(file.has_hidden_cells.then(|| office::HIDDEN_CELLS.to_owned()));
    for (index, sheet) in sheets.into_iter().enumerate() {
        let Some(header) = header_of(&sheet).filter(|it| it.known_names >= least_known) else {
            let name = sheet.name.unwrap_or_default();
            notes.push(format!("the sheet {name:?} has no such header, and was passed over"));
            continue;
        };
        let place = |row| match sheet.name {
            Some(_) => Place::SheetRow { sheet: index + 1, row },
            None => Place::Row(row),
        };
        let lines = sheet.rows.into_iter().zip(1..);
        let lines = lines.map(|(cells, row)| Ok(Line { place: place(row), cells }));
        notes.extend(Table { path, expected, header, separator: ',' }.read(lines, visit)?);
    }
    Ok(notes)
}

fn sheets(blocks: Vec<Block>) -> Vec<Sheet> {
    let (mut sheets, mut name) = (Vec::new(), None);
    for block in blocks {
        match block {
            Block::Heading { content, .. } => name = Some(inlines_to_plain_text(&content)),
            Block::Table(table) => {
                sheets.push(Sheet { name: name.take(), rows: rows(&table.grid) })
            }
            _ => {}
        }
    }
    sheets
}

/// All rows have one width. A cell that is merged downwards stands in each of its rows.
fn rows(grid: &[Vec<CellSlot>]) -> Vec<Vec<String>> {
    let width = grid.iter().map(Vec::len).max().unwrap_or(0);
    let mut rows: Vec<Vec<String>> = Vec::new();
    for slots in grid {
        let cell = |(column, slot): (usize, &CellSlot)| match *slot {
            CellSlot::Origin(ref cell) => spell_out(&office::cell_text(&cell.blocks)),
            CellSlot::Covered { origin_row, origin_col } if origin_col == column => {
                rows.get(origin_row).map_or(String::new(), |row| row[column].clone())
            }
            CellSlot::Covered { .. } => String::new(),
        };
        let mut cells: Vec<_> = slots.iter().enumerate().map(cell).collect();
        cells.resize(width, String::new());
        rows.push(cells);
    }
    rows
}
