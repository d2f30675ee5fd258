//! Opens a file as text: unpacks gzip, follows a byte-order mark, and names files that hold none.

use std::fs::File;
use std::io;
use std::io::{Cursor, Read, Take};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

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

/// Text shrinks about tenfold. Only a file of repeats comes near gzip's most, which is 1,032.
const MAX_RATIO: u64 = 200;
/// This much is unpacked whatever the ratio.
const FREE_BYTES: u64 = 32 << 20;

/// Unpacks gzip, up to a limit on how far it may swell.
struct Unpacker<R> {
    /// `Take` counts the packed bytes.
    decoder: MultiGzDecoder<Take<R>>,
    unpacked: u64,
}

impl<R: Read> Unpacker<R> {
    pub fn new(packed: R) -> Self {
        Self { decoder: MultiGzDecoder::new(packed.take(u64::MAX)), unpacked: 0 }
    }
}

impl<R: Read> Read for Unpacker<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer).map_err(|cause| {
            io::Error::new(cause.kind(), format!("the gzip is damaged or cut short ({cause})"))
        })?;
        self.unpacked += length as u64;
        let packed = u64::MAX - self.decoder.get_ref().limit();
        if self.unpacked > FREE_BYTES.max(packed * MAX_RATIO) {
            return Err(io::Error::other(format!(
                "the gzip swells past the limit of {MAX_RATIO} times its size; \
                 if you expect that, unpack it first"
            )));
        }
        Ok(length)
    }
}
