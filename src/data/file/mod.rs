//! Streams the records of a JSON, JSON Lines, CSV, TSV or Parquet file, told apart by content.

mod json;
mod parquet;
mod table;

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde_json::{Map, Value};

use super::record::excerpt;
use crate::{Error, Result};

const MAX_ROW_BYTES: usize = 16 << 20;
const TOO_LARGE: &str = "the row is larger than the limit of 16 MiB";
const NOT_UTF8: &str = "the text is not UTF-8; save the file as UTF-8";

/// How much of a file's start decides its kind and, for a table, its header.
const HEAD_BYTES: u64 = 64 << 10;

/// Where a record stands in its file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    Line(usize),
    /// An array may be all on one line.
    Item {
        line: usize,
        row: usize,
    },
    Row(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Item { line, row } => write!(f, "line {line} (row {row})"),
            Self::Row(row) => write!(f, "row {row}"),
        }
    }
}

impl Place {
    pub fn error(self, path: &Path, problem: impl fmt::Display) -> Error {
        Error::Input(format!("{}, {self}: {problem}", path.display()))
    }
}

/// A record's fields under their [`field_key`]s.
pub(super) struct RawRecord {
    pub place: Place,
    pub fields: Map<String, Value>,
    pub is_from_table: bool,
}

impl RawRecord {
    fn new(
        path: &Path,
        place: Place,
        named: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<Self> {
        let mut fields = Map::new();
        for (name, value) in named {
            let key = field_key(&name);
            if !key.is_empty() && fields.insert(key, value).is_some() {
                let problem = format!("two fields are named `{}`; rename one", excerpt(&name));
                return Err(place.error(path, problem));
            }
        }
        Ok(Self { place, fields, is_from_table: false })
    }
}

/// The form in which field names are compared: ` Wrong Answers` is `wrong_answers`.
pub(super) fn field_key(name: &str) -> String {
    let is_gap = |c: char| c.is_whitespace() || c == '-';
    name.trim().to_lowercase().replace(is_gap, "_")
}

type Visit<'a> = &'a mut dyn FnMut(RawRecord) -> Result<()>;

/// Calls `visit` on each record in turn, and returns notes on what was passed over.
/// A table's header is the row that holds the most of `expected_names`.
pub(super) fn for_each_record(
    path: &Path,
    expected_names: &[&str],
    visit: Visit,
) -> Result<Vec<String>> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let (magic, stream) = peek(file, 4).map_err(Error::reading(path))?;
    let bytes: Box<dyn Read> = match magic.as_slice() {
        b"PAR1" => return parquet::read(path, visit).map(|()| Vec::new()),
        b"PK\x03\x04" | b"\xd0\xcf\x11\xe0" => {
            let cause = "it is a spreadsheet or a ZIP archive; save it as CSV, or unpack it";
            return Err(Error::reading(path)(cause));
        }
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(stream)),
        _ => Box::new(stream),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let (head, text) = peek(text, HEAD_BYTES).map_err(Error::reading(path))?;
    if head.starts_with(b"version https://git-lfs") {
        let cause = "it is a Git LFS pointer, not the data; run `git lfs pull`";
        return Err(Error::reading(path)(cause));
    }
    if is_json(path, &head) {
        json::read(path, BufReader::new(text), visit).map(|()| Vec::new())
    } else {
        table::read(path, &head, text, expected_names, visit)
    }
}

/// The first bytes of a stream, and the whole stream. Nothing is read twice, so pipes work.
fn peek<R: Read>(mut stream: R, length: u64) -> io::Result<(Vec<u8>, impl Read + use<R>)> {
    let mut head = Vec::new();
    stream.by_ref().take(length).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(stream)))
}

fn is_json(path: &Path, head: &[u8]) -> bool {
    let mut marks = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    let name = path.to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz");
    matches!((marks.next(), marks.next()), (Some(b'{'), _) | (Some(b'['), Some(b'{' | b']')))
        || [".json", ".jsonl"].iter().any(|end| name.ends_with(end))
}
