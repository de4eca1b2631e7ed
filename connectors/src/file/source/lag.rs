//! How many bytes a file source has yet to read.
//!
//! The source publishes its place after each read. The probe compares that with the files, which
//! may grow while the source is not read at all.

use std::{
    collections::HashMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use tejo_core::{Lag, LagProbe, Result, unblock};

use super::{
    copies::{live_name, modified},
    listing::{self, ListedFile},
    position::{FilePosition, FilePositions},
};

/// Where a source stands in its files.
#[derive(Clone)]
pub(super) enum ReadState {
    /// The files are not followed, so their lengths are known, and this many bytes are left.
    Remaining(u64),
    Following {
        positions: FilePositions,
        /// The bytes that the positions' fingerprints cover, and that are not yet emitted.
        read_ahead: u64,
    },
}

pub(super) fn probe(root: PathBuf, state: Arc<Mutex<ReadState>>) -> LagProbe {
    LagProbe::new(async move || {
        let state = state.lock().clone();
        match state {
            ReadState::Remaining(bytes) => Ok(Lag::bytes(bytes)),
            ReadState::Following {
                positions,
                read_ahead,
            } => {
                let root = root.clone();
                let unread = unblock(move || unread_bytes(&root, &positions)).await?;
                Ok(Lag::bytes(unread + read_ahead))
            }
        }
    })
}

/// The bytes at or below `root` that come after the positions. It blocks.
fn unread_bytes(root: &Path, positions: &FilePositions) -> Result<u64> {
    let files = listing::files(root)?;
    let mut logs = HashMap::<&str, Vec<&ListedFile>>::new();
    for file in &files {
        logs.entry(live_name(&file.name)).or_default().push(file);
    }

    let unread = logs.iter().map(|(name, files)| match positions.get(*name) {
        Some(position) => unread_in_log(name, files, position),
        None => files.iter().map(|file| file.metadata.len()).sum(),
    });
    Ok(unread.sum())
}

/// The rest of the file that is being read, and the whole of the log's newer files.
fn unread_in_log(name: &str, files: &[&ListedFile], position: &FilePosition) -> u64 {
    let is_live = |file: &ListedFile| file.name == name;
    let current = files.iter().find(|file| match position.inode {
        0 => is_live(file),
        inode => file.metadata.ino() == inode,
    });
    let is_newer = |file: &ListedFile| match current {
        Some(current) if is_live(current) => false,
        Some(current) => is_live(file) || modified(&file.metadata) > modified(&current.metadata),
        None => is_live(file),
    };

    let rest = current.map_or(0, |file| {
        let length = file.metadata.len();
        // A file that is shorter than what was read has been truncated, and is read from its start.
        length
            .checked_sub(position.fingerprint.length)
            .unwrap_or(length)
    });
    let newer = files.iter().filter(|file| is_newer(file));
    rest + newer.map(|file| file.metadata.len()).sum::<u64>()
}
