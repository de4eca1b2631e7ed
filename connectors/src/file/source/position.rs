//! What a checkpoint stores of input files.

use std::{fs::File, path::Path};

use serde::{Deserialize, Serialize};
use tejo_core::{
    Error, Result,
    engine::{FileFingerprint, disk::failed},
};
use tejo_formats::Progress;

/// The positions of a source's files, by their names in the listing.
///
/// The engine asks for the source's position after every read. This map is persistent, so a copy
/// costs the same for any number of files.
pub(super) type FilePositions = rpds::RedBlackTreeMapSync<String, FilePosition>;

/// How far one file has been read.
// Stored checkpoints know the type and one field by other names.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename = "Place")]
pub(in crate::file) struct FilePosition {
    /// What has been emitted, counted in the bytes that come out of the preprocessor.
    pub(super) progress: Progress,
    /// Identifies the file by its raw bytes, as far as they were read.
    #[serde(rename = "mark")]
    pub(super) fingerprint: FileFingerprint,
    /// The inode of a followed file. It is 0 if the file is not followed or not yet known.
    pub(super) inode: u64,
    /// Whether the file was read to its end and its partition was closed.
    pub(super) finished: bool,
}

impl FilePosition {
    pub(super) fn at_start_of(inode: u64) -> Self {
        Self {
            inode,
            ..Self::default()
        }
    }

    /// Opens the file, and fails unless it is the one that this position belongs to.
    pub(super) fn open_verified(&self, path: &Path) -> Result<File> {
        let file = File::open(path).map_err(failed("open", path))?;
        if self.fingerprint.matches(&file, path)? {
            Ok(file)
        } else {
            Err(self.mismatch_error(path))
        }
    }

    /// The error for a file that does not match the fingerprint.
    pub(super) fn mismatch_error(&self, path: &Path) -> Error {
        Error::state_mismatch(format!(
            "{path} is not the file that was being read: its first {length} bytes are not the \
             same; give that file, as it was",
            path = path.display(),
            length = self.fingerprint.length
        ))
    }
}
