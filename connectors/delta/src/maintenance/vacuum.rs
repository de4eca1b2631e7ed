//! Deletes what no reader of a Delta table needs any more: replaced files, files that were never
//! committed, and the old part of the log.
//!
//! # Invariants
//!
//! - A file of the table's latest version is never deleted.
//! - A replaced file stays for the retention period, for running queries and time travel.
//! - A file that the log does not know is deleted only if it is Tejo's own, and at least a week
//!   old.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    time::Duration,
};

use delta_kernel::{Snapshot, SnapshotRef};
use object_store::ObjectMeta;
use tejo_core::{Result, Timestamp, engine::disk};

use crate::{
    log::DeltaLog,
    storage::{LOG_FOLDER, OWN_FILE_PREFIX, TableLocation, is_own_file},
};

/// A file that no commit names is kept at least this long, since its writer may be down and commit
/// it on its return.
const MIN_UNCOMMITTED_RETENTION: Duration = Duration::from_secs(7 * 86_400);

/// How long the temporary file of an unfinished write is kept.
const PARTIAL_FILE_RETENTION: Duration = Duration::from_secs(86_400);

/// Delta's default for `delta.logRetentionDuration`.
const DEFAULT_LOG_RETENTION: Duration = Duration::from_secs(30 * 86_400);

/// The log is kept at least this long, whatever the table says, so that it outlasts any snapshot
/// that a running sink may commit on.
const MIN_LOG_RETENTION: Duration = Duration::from_secs(3600);

pub(super) fn vacuum(location: &TableLocation, log: &DeltaLog) -> Result {
    // The files are listed before the log is read. So a listed file that is committed in between is
    // seen to be in use.
    let listed = location.list_data_files()?;
    let Some(snapshot) = log.refresh()? else {
        return Ok(());
    };

    delete_unused_files(location, log, &snapshot, listed)?;
    if let Some(folder) = &location.folder {
        delete_partial_files(folder)?;
    }
    delete_expired_log(location, &snapshot)
}

fn delete_unused_files(
    location: &TableLocation,
    log: &DeltaLog,
    snapshot: &SnapshotRef,
    listed: Vec<ObjectMeta>,
) -> Result {
    let mut live_paths = HashSet::new();
    for live in log.live_files(snapshot)? {
        live_paths.insert(location.path(&live.file.name)?);
    }
    let mut removal_times = HashMap::new();
    for (name, removed_at) in log.removed_files(snapshot)? {
        if let Ok(path) = location.path(&name) {
            removal_times.insert(path, removed_at);
        }
    }

    let retention = log.retention(snapshot);
    let removed_cutoff = time_ago(retention);
    let uncommitted_cutoff = time_ago(retention.max(MIN_UNCOMMITTED_RETENTION));
    let is_unused = |file: &ObjectMeta| {
        if live_paths.contains(&file.location) {
            return false;
        }
        match removal_times.get(&file.location) {
            Some(removed_at) => *removed_at < removed_cutoff,
            None => modified_at(file) < uncommitted_cutoff && is_own_file(file),
        }
    };

    let unused = listed.into_iter().filter(is_unused);
    location.delete(unused.map(|file| file.location).collect())
}

/// In a folder, a write that was killed leaves `NAME#N`, which the store's listings do not show.
fn delete_partial_files(table_folder: &Path) -> Result {
    for (_, partition) in disk::list(table_folder)? {
        if !partition.is_dir() {
            continue;
        }
        for (name, path) in disk::list(&partition)? {
            let is_partial = name.starts_with(OWN_FILE_PREFIX) && name.contains('#');
            if is_partial && file_age(&path).is_some_and(|age| age > PARTIAL_FILE_RETENTION) {
                std::fs::remove_file(&path).map_err(disk::failed("remove", &path))?;
            }
        }
    }
    Ok(())
}

/// Deletes the log before the newest log checkpoint that is older than the log's retention, so
/// every version since can still be read.
fn delete_expired_log(location: &TableLocation, snapshot: &Snapshot) -> Result {
    let properties = snapshot.table_properties();
    if properties.enable_expired_log_cleanup == Some(false) {
        return Ok(());
    }
    let retention = properties
        .log_retention_duration
        .unwrap_or(DEFAULT_LOG_RETENTION);
    let cutoff = time_ago(retention.max(MIN_LOG_RETENTION));

    let mut files = location.list(LOG_FOLDER)?;
    let version = |file: &ObjectMeta| log_file_version(location, file);
    let is_expired_checkpoint = |file: &&ObjectMeta| {
        file.location.as_ref().ends_with(".checkpoint.parquet") && modified_at(file) < cutoff
    };
    let expired_checkpoints = files.iter().filter(is_expired_checkpoint);
    let first_kept = expired_checkpoints.filter_map(version).max().unwrap_or(0);

    files.retain(|file| version(file).is_some_and(|version| version < first_kept));
    // The oldest go first, so that an interruption leaves no gap in the log.
    files.sort_by_key(version);
    location.delete(files.into_iter().map(|file| file.location).collect())
}

/// The version that begins a file's name, if the file is directly in the log's folder.
fn log_file_version(location: &TableLocation, file: &ObjectMeta) -> Option<u64> {
    let is_in_log_folder = file.location.parts().count() == location.root.parts().count() + 2;
    if !is_in_log_folder {
        return None;
    }
    let (version, _) = file.location.filename()?.split_once('.')?;
    version.parse().ok()
}

/// The time that was `age` ago, in epoch milliseconds.
fn time_ago(age: Duration) -> i64 {
    let age_millis = age.as_millis().try_into().unwrap_or(i64::MAX);
    Timestamp::now().millis().saturating_sub(age_millis)
}

fn modified_at(file: &ObjectMeta) -> i64 {
    file.last_modified.timestamp_millis()
}

fn file_age(path: &Path) -> Option<Duration> {
    let modified = path.metadata().ok()?.modified().ok()?;
    modified.elapsed().ok()
}
