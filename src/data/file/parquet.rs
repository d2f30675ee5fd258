//! Parquet, row by row.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use parquet::file::reader::SerializedFileReader;
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};
use serde_json::Value;

use super::{MAX_ROW_BYTES, Place, RawRecord, TOO_LARGE, Visit};
use crate::util::error::catch_panic;
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"PAR1";

pub(super) fn read(path: &Path, visit: Visit) -> Result<()> {
    let file = open(path).map_err(Error::reading(path))?;
    let reader = guarded(|| SerializedFileReader::new(file)).map_err(Error::reading(path))?;
    let mut rows = RowIter::from_file_into(Box::new(reader));
    for place in (1..).map(Place::Row) {
        let mut size = 0;
        let next = guarded(|| Ok(rows.next().transpose()?.map(|row| members(&row, &mut size))));
        let Some(fields) = next.map_err(|why| place.error(path, why))? else {
            break;
        };
        if size > MAX_ROW_BYTES {
            return Err(place.error(path, TOO_LARGE));
        }
        visit(&RawRecord::new(path, place, fields)?)?;
    }
    Ok(())
}

/// Parquet is read from its end, which a pipe or a gzip stream does not offer.
fn open(path: &Path) -> io::Result<File> {
    if path.is_file() {
        let (mut file, mut start) = (File::open(path)?, [0; MAGIC.len()]);
        file.read_exact(&mut start)?;
        if start == MAGIC {
            return Ok(file);
        }
    }
    Err(io::Error::other("Parquet must be a plain file, not gzip or a pipe"))
}

/// The Parquet library panics on some damaged files and rare column types.
fn guarded<T>(call: impl FnOnce() -> parquet::errors::Result<T>) -> std::result::Result<T, String> {
    let result = catch_panic(call).ok_or("damaged or unsupported Parquet")?;
    result.map_err(|cause| format!("damaged or unsupported Parquet ({cause})"))
}

fn members(row: &Row, size: &mut usize) -> Vec<(String, Value)> {
    let member = |(name, field): (&String, _)| (name.clone(), value(field, size));
    row.get_column_iter().map(member).collect()
}

/// As the library's JSON, but bytes that are text stay text, and 0.1 in 32 bits stays 0.1.
fn value(field: &Field, size: &mut usize) -> Value {
    let value = match field {
        Field::Group(row) => members(row, size).into_iter().collect(),
        Field::ListInternal(list) => list.elements().iter().map(|item| value(item, size)).collect(),
        Field::Bytes(bytes) => bytes.as_utf8().map_or(Value::Null, Value::from),
        Field::Float(number) => number.to_string().parse().unwrap_or(Value::Null),
        other => other.to_json_value(),
    };
    *size += value.as_str().map_or(1, str::len);
    value
}
