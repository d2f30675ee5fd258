//! Opens a file as text: unpacks gzip, follows a byte-order mark, and names files that hold none.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::gzip::Unpacker;
use super::office::is_office_file;
use crate::data::field::with_plain_line_ends;
use crate::{Error, Result};

pub(super) const NOT_UTF8: &str = "the text is not UTF-8; save the file as UTF-8";

/// A whole text file, with `\n` for line ends. One over `limit_mib`, unpacked, is refused.
pub(crate) fn read_text(path: &Path, limit_mib: u64) -> Result<String> {
    let bytes = read_bytes(path, limit_mib)?;
    if is_office_file(&bytes) {
        let cause = "it is an office file or a ZIP archive; save it as text, or unpack it";
        return Err(Error::reading(path)(cause));
    }
    let text = String::from_utf8(bytes).map_err(|_| Error::reading(path)(NOT_UTF8))?;
    Ok(with_plain_line_ends(&text))
}

/// A whole file. One over `limit_mib`, unpacked, is refused.
pub(crate) fn read_bytes(path: &Path, limit_mib: u64) -> Result<Vec<u8>> {
    open(path).and_then(|bytes| at_most(bytes, limit_mib)).map_err(Error::reading(path))
}

pub(super) fn at_most(stream: impl Read, limit_mib: u64) -> io::Result<Vec<u8>> {
    let mut limited = stream.take((limit_mib << 20) + 1);
    let mut bytes = Vec::new();
    limited.read_to_end(&mut bytes)?;
    if limited.limit() == 0 {
        return Err(io::Error::other(format!("it is larger than the limit of {limit_mib} MiB")));
    }
    Ok(bytes)
}

/// The file's bytes, as UTF-8 if they are text. Bytes that are not are left for the caller to place.
pub(super) fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let (magic, stream) = peek(File::open(path)?, 4)?;
    let bytes: Box<dyn Read> = match magic.as_slice() {
        b"\x28\xb5\x2f\xfd" | b"\xfd7zX" | [b'B', b'Z', b'h', b'1'..=b'9'] => {
            return Err(io::Error::other("it is packed with zstd, xz or bzip2; unpack it"));
        }
        [0x1f, 0x8b, ..] => Box::new(Unpacker::new(stream)),
        _ => Box::new(stream),
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// The first bytes of a stream, and the whole stream. Nothing is read twice, so pipes work.
pub(super) fn peek<R: Read>(
    mut stream: R,
    length: u64,
) -> io::Result<(Vec<u8>, impl Read + use<R>)> {
    let mut head = Vec::new();
    stream.by_ref().take(length).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(stream)))
}
