//! Unpacks gzip, up to a limit on how far it may swell.

use std::io::{self, Read, Take};

use flate2::read::MultiGzDecoder;

/// Text shrinks about tenfold. Only a file of repeats comes near gzip's most, which is 1,032.
const MAX_RATIO: u64 = 200;
/// This much is unpacked whatever the ratio.
const FREE_BYTES: u64 = 32 << 20;

pub(super) struct Unpacker<R> {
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
