//! Office files: Word, sheets, slides and their like. The `anydoc` library reads them, once
//! `rewrite` has put into their XML what it would otherwise lose.

mod rewrite;
mod xml;

use std::io::{Cursor, Read, Write};

use anydoc::model::{Block, CellSlot, Document, Inline, checkbox_text};
use anydoc::{ConvertError, Format};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::util::error::catch_panic;
use crate::util::typography::APART;

/// For all that a file unpacks to, pictures aside.
const MAX_UNPACKED_BYTES: usize = 128 << 20;
const TOO_LARGE: &str = "128 MiB";
/// Folders whose files hold no text that we read.
const MEDIA_FOLDERS: [&str; 6] =
    ["media", "embeddings", "fonts", "pictures", "images", "thumbnails"];
const MEDIA_ENDINGS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".mp3"];

pub(crate) struct OfficeFile {
    pub document: Document,
    /// Whether cells that hold something were left out, as hidden or struck out.
    pub has_hidden_cells: bool,
}

/// What a user is told of a file with such cells.
pub(crate) const HIDDEN_CELLS: &str =
    "hidden sheets, rows or columns, or struck-out cells, were left out";

/// Whether a file starts as a ZIP archive does, or as the older container that also wraps encrypted
/// files.
pub(super) fn is_office_file(head: &[u8]) -> bool {
    is_zip(head) || head.starts_with(b"\xd0\xcf\x11\xe0")
}

fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04")
}

/// `choose` is given the format that the content shows, since files are often saved under another
/// format's name, as RTF is under .doc. The error is the cause, in words.
pub(crate) fn read(
    bytes: &[u8],
    choose: impl FnOnce(Option<Format>) -> Result<Format, String>,
) -> Result<OfficeFile, String> {
    let (mut repacked, mut has_hidden_cells) = (None, false);
    if is_zip(bytes)
        && let Ok(archive) = ZipArchive::new(Cursor::new(bytes))
    {
        let mut parts = unpack(archive)?;
        has_hidden_cells = rewrite::parts(&mut parts)?;
        repacked = Some(pack(parts).map_err(damaged)?);
    }
    let bytes = repacked.as_deref().unwrap_or(bytes);
    let format = choose(Format::from_bytes(bytes))?;
    let outcome = catch_panic(|| anydoc::to_document(bytes, format)).ok_or("it is damaged")?;
    let document = outcome.map_err(|error| match error {
        ConvertError::Encrypted => "it is encrypted; save a copy without the password".to_owned(),
        ConvertError::ResourceLimit { limit, .. } => past_limit(match limit {
            "max_entry_bytes" | "max_total_bytes" => TOO_LARGE,
            "max_xml_nodes" => xml::TOO_MANY_NODES,
            "max_grid_slots" | "max_expansion" => "4 million cells",
            other => other,
        }),
        other => damaged(other),
    })?;
    if document.blocks.iter().map(merged_bytes).sum::<usize>() > MAX_UNPACKED_BYTES {
        return Err(past_limit(TOO_LARGE));
    }
    Ok(OfficeFile { document, has_hidden_cells })
}

/// The name and the bytes of a file in an archive.
type Part = (String, Vec<u8>);

fn unpack(mut archive: ZipArchive<Cursor<&[u8]>>) -> Result<Vec<Part>, String> {
    let (mut parts, mut room) = (Vec::new(), MAX_UNPACKED_BYTES as u64);
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let (name, mut part) = (entry.name().to_owned(), Vec::new());
        let lower = name.to_lowercase();
        if lower.split('/').any(|folder| MEDIA_FOLDERS.contains(&folder))
            || MEDIA_ENDINGS.iter().any(|ending| lower.ends_with(ending))
        {
            continue;
        }
        // The stated size refuses at once, and may be false.
        if entry.size() > room
            || entry.take(room + 1).read_to_end(&mut part).map_err(damaged)? as u64 > room
        {
            return Err(past_limit(TOO_LARGE));
        }
        room -= part.len() as u64;
        parts.push((name, part));
    }
    Ok(parts)
}

fn pack(parts: Vec<Part>) -> zip::result::ZipResult<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, bytes) in parts {
        archive.start_file(name, options)?;
        archive.write_all(&bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}

/// The text that a table gains when each merged cell stands in every place that it covers.
fn merged_bytes(block: &Block) -> usize {
    let Block::Table(table) = block else { return 0 };
    let gained = |slot: &CellSlot| match slot {
        CellSlot::Origin(cell) if cell.row_span > 1 || cell.col_span > 1 => {
            cell_text(&cell.blocks).len() * cell.row_span as usize * cell.col_span as usize
        }
        _ => 0,
    };
    table.grid.iter().flatten().map(gained).sum()
}

/// The paragraphs of a sheet's cell, with the marks of [`crate::util::typography`].
pub(super) fn cell_text(blocks: &[Block]) -> String {
    let paragraphs = blocks.iter().filter_map(|block| match block {
        Block::Paragraph(content) => Some(inline_text(content, &mut |_| String::new())),
        _ => None,
    });
    paragraphs.collect::<Vec<_>>().join("\n")
}

/// What a reader sees, with the marks of [`crate::util::typography`]. `footnote` gives the text
/// that stands for a reference to one.
pub(crate) fn inline_text(inlines: &[Inline], footnote: &mut dyn FnMut(&str) -> String) -> String {
    let mut all = String::new();
    for inline in inlines {
        match inline {
            Inline::Text { style, .. } if style.strike => all.push(APART),
            Inline::Text { text, .. } => all.push_str(text),
            Inline::Link { content, .. } => all += &inline_text(content, footnote),
            Inline::NoteRef(id) => all += &footnote(id),
            Inline::LineBreak => all.push('\n'),
            Inline::Math(tex) => all += &format!("{APART}{tex}{APART}"),
            Inline::Checkbox(is_ticked) => all.push_str(checkbox_text(*is_ticked)),
            Inline::Image { .. } => all.push(APART),
            Inline::Anchor(_) => {}
        }
    }
    all
}

fn past_limit(limit: &str) -> String {
    format!("it unpacks past the limit of {limit}; split it, or save it as CSV or text")
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("it is damaged, or not what its name says ({cause})")
}
