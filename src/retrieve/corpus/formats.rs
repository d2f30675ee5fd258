//! Reads one file of a folder into passages, by the reader that its name calls for.

use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use super::cut::pieces;
use super::outline::Section;
use super::{Skipped, converted, markdown, records, rst};
use crate::Error;
use crate::data::sentences::run_on_words;
use crate::data::{Passage, read_bytes, read_text};
use crate::util::console::note;
use crate::util::error::catch_panic;

/// A sound document may have a few, such as names in code.
const MOST_RUN_ON_WORDS: usize = 20;

const MAX_DOCUMENT_MIB: u64 = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Plain,
    Markdown,
    Rst,
    Html,
    Pdf,
    Office(anydoc::Format),
    /// CSV, TSV or a spreadsheet.
    Table(anydoc::Format),
    /// JSON, JSON Lines or Parquet.
    Records,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        // Sphinx publishes its sources as .rst.txt.
        let extension = if name.ends_with(".rst.txt") { "rst" } else { name.rsplit_once('.')?.1 };
        Some(match extension {
            "txt" | "text" => Self::Plain,
            "md" | "markdown" | "mdx" => Self::Markdown,
            "rst" | "rest" => Self::Rst,
            "html" | "htm" | "xhtml" => Self::Html,
            "csv" | "tsv" => Self::Table(anydoc::Format::Csv),
            "json" | "jsonl" | "parquet" => Self::Records,
            other => match anydoc::Format::from_extension(other)? {
                anydoc::Format::Pdf => Self::Pdf,
                sheet @ (anydoc::Format::Excel | anydoc::Format::Ods) => Self::Table(sheet),
                office => Self::Office(office),
            },
        })
    }
}

/// The error is the reason to skip the file. `source` is what its passages are known by.
pub(super) fn passages(path: &Path, source: &str) -> Result<Vec<Passage>, String> {
    let format = Format::of(path).filter(|_| path.is_file());
    let format = format.ok_or("not a kind of document that kr1 reads")?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let sections = match format {
        Format::Plain => vec![Section { title: name.into_owned(), text: text(path)? }],
        Format::Markdown => markdown::sections(&name, &text(path)?),
        Format::Rst => rst::sections(&name, &text(path)?),
        Format::Html => converted::html(&name, &text(path)?)?,
        Format::Pdf => {
            let pdf = converted::pdf(&bytes(path)?)?;
            if pdf.has_scanned_pages {
                note(&format!("{source}: some pages are scanned, and give no text without OCR"));
            }
            if run_on_words(&pdf.markdown) > MOST_RUN_ON_WORDS {
                note(&format!(
                    "{source}: many of its spaces could not be read, so searches will miss words. \
                     Convert it with `pdftotext`, and use the text in its place"
                ));
            }
            converted::sections(&name, &pdf.markdown)
        }
        Format::Office(named) => office_sections(path, &name, named)?,
        Format::Records => return records_of(path, source),
        Format::Table(named) => match records_of(path, source) {
            Ok(passages) => return Ok(passages),
            // Its rows are no passages, as in a list of prices.
            Err(reason) if reason.contains(records::NO_TEXT_FIELD) => {
                office_sections(path, &name, named)?
            }
            Err(reason) => return Err(reason),
        },
    };
    let mut passages = Vec::new();
    for Section { title, text } in sections {
        for piece in pieces(&composed(text)) {
            let (title, source) = (Some(composed(title.clone())), Some(source.to_owned()));
            passages.push(Passage { title, source, ..Passage::new(piece) });
        }
    }
    if passages.is_empty() { Err("empty".to_owned()) } else { Ok(passages) }
}

fn records_of(path: &Path, source: &str) -> Result<Vec<Passage>, String> {
    let (mut passages, mut skipped) = (Vec::new(), Skipped::default());
    let read = records::read(path, &mut skipped, &mut |passage| {
        passages.push(Passage { source: Some(source.to_owned()), ..passage });
        Ok(())
    });
    read.map_err(|error| cause(path, &error))?;
    if passages.is_empty() {
        return Err("empty".to_owned());
    }
    skipped.lines().for_each(|line| note(&format!("{source}: {line}")));
    Ok(passages)
}

fn office_sections(path: &Path, name: &str, named: anydoc::Format) -> Result<Vec<Section>, String> {
    let bytes = bytes(path)?;
    // Files are often saved under another office format's name, as RTF is under .doc.
    let format = anydoc::Format::from_bytes(&bytes).unwrap_or(named);
    let markdown =
        catch_panic(|| anydoc::to_markdown_bytes(&bytes, format)).ok_or("it is damaged")?;
    let markdown = markdown.map_err(|cause| format!("it is damaged ({cause})"))?;
    Ok(converted::sections(name, &markdown))
}

fn bytes(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = read_bytes(path, MAX_DOCUMENT_MIB).map_err(|error| cause(path, &error))?;
    if bytes.is_empty() { Err("empty".to_owned()) } else { Ok(bytes) }
}

fn text(path: &Path) -> Result<String, String> {
    let text = read_text(path, MAX_DOCUMENT_MIB).map_err(|error| cause(path, &error))?;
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

fn composed(text: String) -> String {
    if text.is_ascii() { text } else { text.nfc().collect() }
}
