//! An open input file, which yields preprocessed bytes from a position on. All of this blocks.
//!
//! A position counts preprocessed bytes. A plain file seeks to it. A file that is compressed or in
//! another encoding is read from its start, and the bytes before the position are discarded.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

use tejo_core::engine::FileFingerprint;
use tejo_formats::{FramingRules, PIECE_BYTES, Preprocessor};

pub(super) struct OpenFile {
    pub(super) handle: File,
    preprocessor: Preprocessor,
    /// How many preprocessed bytes are still to be skipped, as they were emitted before.
    bytes_to_skip: u64,
    /// Whether the first byte after the skipped ones is yet to be taken as `last_emitted`.
    rereads_last_byte: bool,
    /// The last byte that was emitted before the file was opened, once it has been read again. It
    /// tells whether the position is in the middle of a line.
    pub(super) last_emitted: Option<u8>,
    /// The fingerprint of the raw bytes that have been read.
    pub(super) fingerprint: FileFingerprint,
}

impl OpenFile {
    /// `handle` is at the file's start, and `offset` is the first preprocessed byte to yield.
    pub(super) fn new(
        handle: File,
        fingerprint: FileFingerprint,
        offset: u64,
        rules: &FramingRules,
    ) -> Self {
        Self {
            handle,
            preprocessor: Preprocessor::new(rules),
            bytes_to_skip: offset.saturating_sub(1),
            rereads_last_byte: offset > 0,
            last_emitted: None,
            fingerprint,
        }
    }

    /// Appends about `wanted` bytes to `buffer`, and returns whether the file ended first.
    /// `is_complete` says that the file will not grow.
    pub(super) fn read(
        &mut self,
        buffer: &mut Vec<u8>,
        wanted: usize,
        is_complete: bool,
    ) -> io::Result<bool> {
        let start = buffer.len();
        let target_length = start + wanted + usize::from(self.rereads_last_byte);
        let mut piece = [0; PIECE_BYTES];
        let mut at_end = false;
        while buffer.len() < target_length && !at_end {
            at_end = if self.preprocessor.is_plain() {
                self.read_plain(buffer, target_length)?
            } else {
                self.read_preprocessed(&mut piece, buffer, is_complete)?
            };
        }

        if self.rereads_last_byte && buffer.len() > start {
            self.last_emitted = Some(buffer.remove(start));
            self.rereads_last_byte = false;
        }

        let length = self.handle.stream_position()?;
        self.fingerprint = FileFingerprint::of(&self.handle, length)?;
        Ok(at_end)
    }

    /// Reads straight into `buffer`, and returns whether the file ended before `target_length`.
    fn read_plain(&mut self, buffer: &mut Vec<u8>, target_length: usize) -> io::Result<bool> {
        let skip = std::mem::take(&mut self.bytes_to_skip);
        self.handle.seek(SeekFrom::Current(skip as i64))?;

        let missing = (target_length - buffer.len()) as u64;
        (&self.handle).take(missing).read_to_end(buffer)?;
        Ok(buffer.len() < target_length)
    }

    /// Passes one piece through the preprocessor, and returns whether the file has ended.
    fn read_preprocessed(
        &mut self,
        piece: &mut [u8],
        buffer: &mut Vec<u8>,
        is_complete: bool,
    ) -> io::Result<bool> {
        let start = buffer.len();
        let count = self.handle.read(piece)?;
        let at_end = count == 0;
        self.preprocessor
            .push(&piece[..count], at_end && is_complete, buffer)?;

        let skipped = self.bytes_to_skip.min((buffer.len() - start) as u64);
        buffer.drain(start..start + skipped as usize);
        self.bytes_to_skip -= skipped;
        Ok(at_end)
    }
}
