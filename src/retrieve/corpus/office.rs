//! Word's files, slides, books and sheets, from the office library's model of a document.

use std::collections::HashMap;

use anydoc::Format;
use anydoc::model::{Block, CellSlot, Inline, Table, TableKind};

use super::outline::{NOTE_START, Outline, PARAGRAPH, one_line, tidy};
use super::table::{self, Cell};
use crate::data::office::{self, HIDDEN_CELLS, OfficeFile};
use crate::util::typography::spell_out;

/// Files are often saved under another format's name, as RTF is under .doc, so the content decides.
fn open(bytes: &[u8], outline: &mut Outline) -> Result<(Vec<Block>, Reader), String> {
    let choose = |found: Option<Format>| {
        found
            .filter(|&it| it != Format::Pdf)
            .ok_or_else(|| "it is damaged, or not what its name says".to_owned())
    };
    let OfficeFile { document, has_hidden_cells } = office::read(bytes, choose)?;
    outline.notes.extend(has_hidden_cells.then(|| HIDDEN_CELLS.to_owned()));
    let footnotes = document.notes.into_iter().map(|note| (note.id, note.blocks)).collect();
    Ok((document.blocks, Reader { footnotes, is_in_footnote: false }))
}

pub(super) fn read(bytes: &[u8], outline: &mut Outline) -> Result<(), String> {
    let (blocks, mut reader) = open(bytes, outline)?;
    reader.add(&blocks, outline)
}

pub(super) struct Sheet {
    /// `None` for a workbook's only sheet.
    pub name: Option<String>,
    pub rows: Vec<Vec<Cell>>,
}

pub(super) fn sheets(bytes: &[u8], outline: &mut Outline) -> Result<Vec<Sheet>, String> {
    let (blocks, mut reader) = open(bytes, outline)?;
    let (mut sheets, mut name) = (Vec::new(), None);
    for block in blocks {
        match block {
            Block::Heading { content, .. } => name = Some(one_line(&reader.inline(&content))),
            Block::Table(table) => {
                sheets.push(Sheet { name: name.take(), rows: reader.rows(&table) })
            }
            _ => {}
        }
    }
    Ok(sheets)
}

struct Reader {
    /// Those that no text has referred to yet.
    footnotes: HashMap<String, Vec<Block>>,
    is_in_footnote: bool,
}

impl Reader {
    fn add(&mut self, blocks: &[Block], outline: &mut Outline) -> Result<(), String> {
        let mut blocks = blocks.iter().peekable();
        while let Some(block) = blocks.next() {
            match block {
                Block::Heading { level, content, .. } => {
                    outline.open_heading((*level).into(), &one_line(&self.inline(content)))
                }
                Block::BlockQuote(quoted) => self.add(quoted, outline)?,
                Block::Table(table)
                    if table.kind == TableKind::Layout || table.is_single_cell() =>
                {
                    cells(table.grid.iter().flatten())
                        .try_for_each(|cell| self.add(&cell.blocks, outline))?;
                }
                Block::Table(table) => table::add("", &self.rows(table), outline)?,
                _ => {
                    let text = self.text(std::slice::from_ref(block));
                    let is_caption =
                        matches!(block, Block::Paragraph(_)) && table::is_caption(&text);
                    match blocks.next_if(|next| is_caption && matches!(next, Block::Table(_))) {
                        Some(Block::Table(table)) => table::add(&text, &self.rows(table), outline)?,
                        _ => outline.add(PARAGRAPH, &text),
                    }
                }
            }
        }
        Ok(())
    }

    /// A line for each paragraph, item or row.
    fn text(&mut self, blocks: &[Block]) -> String {
        let mut lines = Vec::new();
        for block in blocks {
            match block {
                Block::Paragraph(content) | Block::Heading { content, .. } => {
                    lines.push(tidy(&self.inline(content)))
                }
                Block::CodeBlock { text, .. } | Block::Math(text) => {
                    lines.push(spell_out(text.trim_end()))
                }
                Block::BlockQuote(quoted) => lines.push(self.text(quoted)),
                Block::List(list) => {
                    for (item, number) in list.items.iter().zip(list.start..) {
                        let marker =
                            item.marker_label.clone().unwrap_or_else(|| list.marker.label(number));
                        let text = self.text(&item.blocks).replace('\n', "\n  ");
                        lines.extend((!text.is_empty()).then(|| format!("{marker} {text}")));
                    }
                }
                Block::Table(table) => {
                    let line = |row: &Vec<Cell>| {
                        row.iter().map(|cell| one_line(&cell.text)).collect::<Vec<_>>().join(" | ")
                    };
                    lines.extend(self.rows(table).iter().map(line));
                }
                Block::Rule => {}
            }
        }
        lines.retain(|line| !line.is_empty());
        lines.join("\n")
    }

    /// A footnote stands where its mark stood, so that the two end up in one passage.
    fn inline(&mut self, content: &[Inline]) -> String {
        office::inline_text(content, &mut |id| {
            let Some(blocks) = self.footnotes.remove(id).filter(|_| !self.is_in_footnote) else {
                return " ".to_owned();
            };
            self.is_in_footnote = true;
            let text = one_line(&self.text(&blocks));
            self.is_in_footnote = false;
            format!(" {NOTE_START}{text}]")
        })
    }

    fn rows(&mut self, table: &Table) -> Vec<Vec<Cell>> {
        let mut rows = Vec::new();
        for (row, slots) in table.grid.iter().enumerate() {
            let cell = |(column, cell): (usize, &anydoc::model::Cell)| Cell {
                text: self.text(&cell.blocks),
                is_header: row < table.header_rows
                    || (row == 0 || column == 0) && is_bold(&cell.blocks),
                rows: cell.row_span as usize,
                columns: cell.col_span as usize,
            };
            rows.push(cells(slots.iter()).enumerate().map(cell).collect());
        }
        rows
    }
}

fn cells<'a>(
    slots: impl Iterator<Item = &'a CellSlot>,
) -> impl Iterator<Item = &'a anydoc::model::Cell> {
    slots.filter_map(|slot| match slot {
        CellSlot::Origin(cell) => Some(cell),
        CellSlot::Covered { .. } => None,
    })
}

fn is_bold(blocks: &[Block]) -> bool {
    let is_light = |inline: &Inline| matches!(inline, Inline::Text { text, style } if !style.bold && !text.trim().is_empty());
    matches!(blocks, [Block::Paragraph(content)] if !content.is_empty() && !content.iter().any(is_light))
}
