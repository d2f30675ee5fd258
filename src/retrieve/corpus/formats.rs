//! Reads one file into passages, by the reader that its name calls for.

use std::path::Path;

use super::outline::Outline;
use super::table::{self, Cell, MAX_CELLS, TOO_MANY_CELLS};
use super::{html, markdown, office, pdf, records, rst};
use crate::Error;
use crate::data::{self, Passage, read_bytes, read_text};
use crate::util::console::note;

/// The kinds of file, by the endings of their names. The first that fits is taken.
const READERS: &[(&str, Reader)] = &[
    // Sphinx publishes its sources as .rst.txt.
    ("rst rest rst.txt", Reader::Text { limit_mib: 32, read: rst::read }),
    ("txt text", Reader::Text { limit_mib: 256, read: plain }),
    ("md markdown mdx", Reader::Text { limit_mib: 256, read: markdown::read }),
    ("html htm xhtml", Reader::Bytes { limit_mib: 64, read: html::read }),
    ("pdf", Reader::Bytes { limit_mib: 256, read: pdf::read }),
    (
        "docx docm doc odt rtf epub pptx pptm ppsx ppsm ppt pps pot odp",
        Reader::Bytes { limit_mib: 256, read: office::read },
    ),
    ("csv tsv xlsx xlsm xlsb xls ods", Reader::Table),
    ("json jsonl parquet", Reader::Records),
];
const MAX_WORKBOOK_MIB: u64 = 256;

/// A reader's error is the reason to skip the file.
#[derive(Clone, Copy)]
enum Reader {
    Text {
        limit_mib: u64,
        read: fn(&str, &mut Outline) -> Result<(), String>,
    },
    Bytes {
        limit_mib: u64,
        read: fn(&[u8], &mut Outline) -> Result<(), String>,
    },
    /// Records or a document, as its header says.
    Table,
    Records,
}

fn reader(path: &Path) -> Option<Reader> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    let fits = |ending| name.strip_suffix(ending).is_some_and(|stem| stem.ends_with('.'));
    READERS.iter().find(|(endings, _)| endings.split(' ').any(fits)).map(|&(_, reader)| reader)
}

/// Whether a corpus is one file of rows, which may be questions and not passages.
pub(crate) fn is_table(corpus: &Path) -> bool {
    !corpus.is_dir() && matches!(reader(corpus), Some(Reader::Table | Reader::Records) | None)
}

/// Whether the file can be read a record at a time.
pub(super) fn is_streamed(path: &Path) -> bool {
    match reader(path) {
        Some(Reader::Table) => records::header_of_file(path).is_some(),
        other => matches!(other, Some(Reader::Records) | None),
    }
}

/// The error is the reason to skip the file. `source` is what its passages are known by.
pub(super) fn passages(path: &Path, source: &str) -> Result<Vec<Passage>, String> {
    let reader = reader(path).filter(|_| path.is_file());
    let reader = reader.ok_or("not a kind of document that kr1 reads")?;
    let mut outline = Outline::new(&path.file_stem().unwrap_or_default().to_string_lossy());
    let mut passages = Vec::new();
    match reader {
        Reader::Text { limit_mib, read } => read(&text(path, limit_mib)?, &mut outline)?,
        Reader::Bytes { limit_mib, read } => read(&bytes(path, limit_mib)?, &mut outline)?,
        Reader::Table if !is_streamed(path) => read_table(path, &mut outline, &mut passages)?,
        Reader::Table | Reader::Records => {
            let read = records::read_file(path, &mut |passage| {
                passages.push(passage);
                Ok(())
            });
            outline.notes = read.map_err(|error| cause(path, &error))?;
        }
    }
    outline.notes.iter().for_each(|text| note(&format!("{source}: {text}")));
    passages.extend(outline.into_passages());
    passages.iter_mut().for_each(|passage| passage.source = Some(source.to_owned()));
    if passages.is_empty() { Err("empty".to_owned()) } else { Ok(passages) }
}

fn plain(text: &str, outline: &mut Outline) -> Result<(), String> {
    outline.add("", text);
    Ok(())
}

/// A workbook, or a table in text whose rows are no passages, as in a list of prices.
fn read_table(
    path: &Path,
    outline: &mut Outline,
    passages: &mut Vec<Passage>,
) -> Result<(), String> {
    let (mut rows, mut cells) = (Vec::new(), 0);
    let is_text = data::for_each_table_row(path, &[], |row| {
        cells += row.len();
        // Excel's way to state the separator.
        if !rows.is_empty() || row.first().is_none_or(|cell| cell != "sep=") {
            rows.push(row.iter().map(|text| Cell::new(text)).collect());
        }
        cells <= MAX_CELLS
    });
    if is_text.map_err(|error| cause(path, &error))? {
        return if cells > MAX_CELLS {
            Err(TOO_MANY_CELLS.to_owned())
        } else {
            table::add_sheet(rows, outline)
        };
    }
    for office::Sheet { name, rows } in office::sheets(&bytes(path, MAX_WORKBOOK_MIB)?, outline)? {
        let head: Vec<Vec<_>> =
            rows.iter().take(records::HEADER_ROWS).map(|row| table::texts(row)).collect();
        if let Some(header) = records::header(&head) {
            let notes =
                records::read_rows(path, header, table::spread(&rows, outline)?, &mut |passage| {
                    passages.push(passage);
                    Ok(())
                });
            outline.notes.extend(notes.map_err(|error| cause(path, &error))?);
        } else {
            name.inspect(|name| outline.open_heading(2, name));
            table::add_sheet(rows, outline)?;
        }
    }
    Ok(())
}

fn bytes(path: &Path, limit_mib: u64) -> Result<Vec<u8>, String> {
    let bytes = read_bytes(path, limit_mib).map_err(|error| cause(path, &error))?;
    if bytes.is_empty() { Err("empty".to_owned()) } else { Ok(bytes) }
}

fn text(path: &Path, limit_mib: u64) -> Result<String, String> {
    let text = read_text(path, limit_mib).map_err(|error| cause(path, &error))?;
    if text.contains('\0') {
        return Err("it is binary, or UTF-16 without a byte-order mark".to_owned());
    }
    Ok(text)
}

/// The message without the file's path, so that files with one cause are listed together.
fn cause(path: &Path, error: &Error) -> String {
    let message = error.to_string().replacen(&Error::reading(path)("").to_string(), "", 1);
    message.replacen(&format!("{}, ", path.display()), "", 1)
}
