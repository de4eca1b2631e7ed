//! Recognises an input or output file again after a restart, by its content.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::base::{Error, Result};

/// A fingerprint covers this many bytes at the start of a file, and as many before its offset.
const SAMPLE_BYTES: usize = 1024;

/// Recognises a file by what it holds before an offset, so that one that has grown, moved or been
/// copied still counts as the same, and one that was replaced does not.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct FileFingerprint {
    /// The offset: the length of the part of the file that is recognised.
    pub length: u64,
    checksum: u64,
}

impl FileFingerprint {
    /// The fingerprint of the first `length` bytes, which covers their first and last kibibyte.
    pub fn of(file: &File, length: u64) -> io::Result<Self> {
        let size = length.min(SAMPLE_BYTES as u64) as usize;
        let mut samples = [0; 2 * SAMPLE_BYTES];
        let (first, last) = samples.split_at_mut(SAMPLE_BYTES);
        file.read_exact_at(&mut first[..size], 0)?;
        file.read_exact_at(&mut last[..size], length - size as u64)?;

        let checksum = if length == 0 { 0 } else { xxh3_64(&samples) };
        Ok(Self { length, checksum })
    }

    /// As [`matches`](Self::matches), for an input that cannot seek.
    pub fn matches_stream(self, input: impl Read) -> bool {
        checksum_stream(input, self.length).is_ok_and(|checksum| checksum == self.checksum)
    }

    /// Whether the file begins with the bytes that this fingerprint was taken of.
    pub fn matches(self, file: &File, path: &Path) -> Result<bool> {
        match Self::of(file, self.length) {
            Ok(found) => Ok(found == self),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            Err(cause) => Err(Error::file("read", path, &cause)),
        }
    }
}

/// Checksums the same two samples as [`FileFingerprint::of`], by reading through the input.
fn checksum_stream(mut input: impl Read, length: u64) -> io::Result<u64> {
    let size = length.min(SAMPLE_BYTES as u64) as usize;
    let mut samples = [0; 2 * SAMPLE_BYTES];
    let (first, last) = samples.split_at_mut(SAMPLE_BYTES);
    input.read_exact(&mut first[..size])?;

    // The samples may overlap, so the first is read again on the way to the last.
    let mut from_start = (&first[..size]).chain(input);
    let mut skipped = from_start.by_ref().take(length - size as u64);
    io::copy(&mut skipped, &mut io::sink())?;
    from_start.read_exact(&mut last[..size])?;
    Ok(xxh3_64(&samples))
}

/// A file that a sink has written, as far as a checkpoint covers it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutputFingerprint {
    pub(crate) path: PathBuf,
    /// Manifests store it under its released name.
    #[serde(rename = "mark")]
    pub(crate) fingerprint: FileFingerprint,
}
