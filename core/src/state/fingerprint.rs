//! Recognises a file again.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::base::{Result, disk::failed};

/// Recognises a file by what it holds before an offset, so that one that has grown, moved or been
/// copied still counts as the same, and one that was replaced does not.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct FileFingerprint {
    /// The offset.
    pub length: u64,
    checksum: u64,
}

impl FileFingerprint {
    /// Covers the first and the last kibibyte of the first `length` bytes.
    pub fn of(file: &File, length: u64) -> io::Result<Self> {
        let size = length.min(1024) as usize;
        let mut ends = [0; 2048];
        file.read_exact_at(&mut ends[..size], 0)?;
        file.read_exact_at(&mut ends[1024..][..size], length - size as u64)?;
        Ok(Self {
            length,
            checksum: if length == 0 { 0 } else { xxh3_64(&ends) },
        })
    }

    /// Whether these are the bytes that were marked, for an input that can only be read through.
    pub fn matches_stream(self, mut input: impl Read) -> bool {
        let size = self.length.min(1024) as usize;
        let mut ends = [0; 2048];
        let mut read = || {
            input.read_exact(&mut ends[..size])?;
            let first = ends[..size].to_vec();
            let mut whole = first.chain(&mut input);
            io::copy(
                &mut (&mut whole).take(self.length - size as u64),
                &mut io::sink(),
            )?;
            whole.read_exact(&mut ends[1024..][..size])
        };
        read().is_ok() && xxh3_64(&ends) == self.checksum
    }

    /// Whether the file begins with the bytes that were marked.
    pub fn matches(self, file: &File, path: &Path) -> Result<bool> {
        match Self::of(file, self.length) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            found => Ok(found.map_err(failed("read", path))? == self),
        }
    }
}

/// A file that a sink has written, as far as a checkpoint covers it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutputFingerprint {
    pub(crate) path: PathBuf,
    /// Manifests store it under its released name.
    #[serde(rename = "mark")]
    pub(crate) fingerprint: FileFingerprint,
}
