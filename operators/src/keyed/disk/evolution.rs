//! Reads and rewrites state on disk without knowing its type: for the check of a changed type, for
//! its conversion, and for an export.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use lsm_tree::Cache;
use tejo_core::{
    Error, Result,
    engine::{Restored, VisitState, decode},
};

use super::{
    DiskState, created_at, entry,
    file::{FileHandle, FileStore, Storage},
    run::{self, RunWriter, SortedRun},
    tree::TreeManifest,
};
use crate::keyed::logic::KeyedLogic;

impl<L: KeyedLogic> DiskState<L> {
    /// If the state's type has changed, rewrites all restored runs as one of the new type.
    pub(in crate::keyed) async fn convert(&mut self, restored: &Restored) -> Result {
        let Some(conversion) = restored.conversion() else {
            return Ok(());
        };
        let created_at: fn(&[u8]) -> Option<i64> = created_at::<L>;
        let rewrite = move |runs: &[Arc<SortedRun>], writer: &mut RunWriter<'_>| {
            let mut converted = Vec::new();
            for stored in run::newest_entries(runs, None) {
                let mut stored = stored?;
                // No older run is left, so a tombstone would hide nothing.
                if stored.is_tombstone() {
                    continue;
                }
                let mut created = None;
                if entry::is_state_key(&stored.key.user_key) {
                    let (timers, mut state) = split_value(&stored.value)?;
                    converted.clear();
                    converted.extend_from_slice(timers);
                    conversion.apply(&mut state, &mut converted)?;
                    created = created_at(&converted);
                    stored.value = converted.as_slice().into();
                }
                writer.push(stored, created)?;
            }
            Ok(())
        };
        self.tree.rewrite(rewrite).await
    }
}

/// Splits the value of a state's entry into its timers, with their flags, and its state.
fn split_value(value: &[u8]) -> Result<(&[u8], &[u8])> {
    let timers = value.first().map_or(0, |flags| flags.count_ones() as usize);
    value
        .split_at_checked(1 + timers * size_of::<i64>())
        .ok_or_else(|| Error::state_mismatch("a value on disk is cut short"))
}

/// Visits the stored key and state of each key in one instance's part of a checkpoint. It blocks.
pub(crate) fn scan_files(mut part: &[u8], folder: &Path, visit: VisitState<'_>) -> Result {
    let manifest: TreeManifest = decode(&mut part)?;
    let storage = Storage {
        files: Arc::new(ReadOnlyFolder(folder.to_owned())),
        block_cache: Arc::new(Cache::with_capacity_bytes(0)),
    };
    let mut runs = Vec::new();
    for saved in manifest.runs {
        runs.extend(SortedRun::open(saved, &(0..u16::MAX), &storage)?.map(Arc::new));
    }

    for stored in run::newest_entries(&runs, None) {
        let stored = stored?;
        if !entry::is_state_key(&stored.key.user_key) {
            break;
        }
        if !stored.is_tombstone() {
            let (_, key) = entry::split_key(&stored.key.user_key).unwrap_or_default();
            let (_, state) = split_value(&stored.value)?;
            visit(key, state)?;
        }
    }
    Ok(())
}

struct ReadOnlyFolder(PathBuf);

impl FileStore for ReadOnlyFolder {
    fn create(&self) -> Result<FileHandle> {
        Err(Error::permanent(
            "state that is being examined is only read",
        ))
    }

    fn open(&self, name: &str) -> FileHandle {
        FileHandle {
            name: name.to_owned(),
            path: self.0.join(name),
            file_ref: None,
        }
    }
}
