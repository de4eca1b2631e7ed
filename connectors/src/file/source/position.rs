//! What a checkpoint holds of input files.

use std::{fs::File, path::Path};

use serde::{Deserialize, Serialize};
use tejo_core::{
    Error, Result,
    engine::{FileFingerprint, disk::failed},
};
use tejo_formats::Progress;

/// The places of a source's files, by their names in the listing.
///
/// The engine asks for the position after every read. This map is persistent, so a copy costs the
/// same for any number of files.
pub(super) type Places = rpds::RedBlackTreeMapSync<String, Place>;

/// How far one file has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Place {
    /// In the unwrapped bytes.
    pub(super) progress: Progress,
    /// Of the file's own bytes, as far as they were read.
    pub(super) mark: FileFingerprint,
    /// Of a followed file. Otherwise 0.
    pub(super) inode: u64,
    pub(super) finished: bool,
}

impl Place {
    pub(super) fn at_start_of(inode: u64) -> Self {
        Self {
            inode,
            ..Self::default()
        }
    }

    /// Opens the file, and fails unless it is the one that this place is in.
    pub(super) fn check(&self, path: &Path) -> Result<File> {
        let file = File::open(path).map_err(failed("open", path))?;
        if self.mark.matches(&file, path)? {
            Ok(file)
        } else {
            Err(self.another_file(path))
        }
    }

    pub(super) fn another_file(&self, path: &Path) -> Error {
        Error::state_mismatch(format!(
            "{path} is not the file that was being read: its first {length} bytes are not the \
             same; give that file, as it was",
            path = path.display(),
            length = self.mark.length
        ))
    }
}
