//! Tells whether a file still holds what it held.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const BUFFER_BYTES: usize = 1 << 20;

/// A checksum, because a model's gigabytes are checked at every start. It shows damage and mix-ups,
/// not forgery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub bytes: u64,
    crc32c: u32,
}

impl Digest {
    pub fn of(path: &Path) -> Result<Self> {
        Self::of_start(path, u64::MAX)
    }

    /// Of at most the first `limit` bytes.
    pub fn of_start(path: &Path, limit: u64) -> Result<Self> {
        File::open(path).and_then(|file| Self::read(file.take(limit))).map_err(Error::reading(path))
    }

    fn read(source: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, source);
        let mut digest = Self::default();
        while let piece @ [_, ..] = reader.fill_buf()? {
            let length = piece.len();
            digest.crc32c = crc32c::crc32c_append(digest.crc32c, piece);
            digest.bytes += length as u64;
            reader.consume(length);
        }
        Ok(digest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_the_standard_checksum_however_the_bytes_arrive() {
        let digest = Digest::read(b"1234".chain(&b"56789"[..])).unwrap();
        assert_eq!(digest, Digest { bytes: 9, crc32c: 0xe306_9283 });
    }
}
