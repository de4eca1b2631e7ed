//! Finds the commits that another writer has overwritten on S3, and makes them again.
//!
//! Some writers, such as Spark with its default log store, check that the next version does not
//! exist and then write it with no condition. If Tejo commits that version in between, its commit
//! is gone, while its data files are still there. So the log remembers its recent commits, and
//! looks at them again. An overwrite that no running pipeline saw leaves a gap in the numbers of
//! the pipeline's transactions, which the next start finds.
//!
//! A table in a folder needs none of this: there, writers commit by a rename that replaces nothing.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::{Duration, Instant},
};

use delta_kernel::SnapshotRef;
use futures_util::TryStreamExt;
use object_store::{ObjectMeta, ObjectStoreExt, path::Path};
use tejo_core::Result;

use super::{
    DeltaLog, LogState, MAX_COMMIT_ATTEMPTS, TransactionId, commit_file_name, files::ActionFields,
};
use crate::{
    storage::{DataFile, LOG_FOLDER},
    transaction::Transaction,
};

/// How long a commit is watched. This must outlast the other writer's upload of its own commit.
const WATCH_DURATION: Duration = Duration::from_secs(600);

const MAX_WATCHED_COMMITS: usize = 256;

/// What a commit does to the table, which is all that is needed to make it again.
#[derive(Clone)]
pub(super) enum TableChange {
    Append(Transaction),
    Compaction {
        old: HashSet<String>,
        new: Vec<DataFile>,
    },
}

impl TableChange {
    /// The name of a file that the change adds. No other writer's commit contains that text.
    fn marker(&self) -> Option<&str> {
        let files = match self {
            Self::Append(transaction) => &transaction.files,
            Self::Compaction { new, .. } => new,
        };
        files.first()?.name.rsplit('/').next()
    }
}

/// A commit that this process has made, or has tried to make.
#[derive(Clone)]
pub(super) struct WatchedCommit {
    version: u64,
    made_at: Instant,
    change: TableChange,
    /// The commit's file in the log, as it was when it was last found to be Tejo's own.
    confirmed: Option<ObjectMeta>,
}

/// The id under which a transaction that was made again is recorded. The writer's own id cannot
/// record it, since the number under that id must only rise.
fn restored_app_id(writer_id: &str, number: i64) -> String {
    format!("{writer_id}/{number}")
}

impl DeltaLog {
    /// Begins to watch a commit. Call this before each attempt, because an attempt can succeed
    /// without an answer. It replaces the record of an earlier attempt at the same change.
    pub(super) fn watch(&self, state: &mut LogState, version: u64, change: TableChange) {
        if self.location.is_local() || change.marker().is_none() {
            return;
        }
        let watched = &mut state.watched;
        watched.retain(|commit| commit.change.marker() != change.marker());
        if watched.len() == MAX_WATCHED_COMMITS {
            watched.remove(0);
        }
        watched.push(WatchedCommit {
            version,
            made_at: Instant::now(),
            change,
            confirmed: None,
        });
    }

    /// Makes each recent commit again that another writer has overwritten.
    pub(crate) fn restore_overwritten(&self) -> Result {
        let missing = self.find_missing(&mut self.state.lock())?;
        for commit in missing {
            match &commit.change {
                TableChange::Append(transaction) => {
                    self.restore_append(&mut self.state.lock(), commit.version, transaction)?;
                }
                TableChange::Compaction { old, new } => self.restore_compaction(old, new)?,
            }
            let watched = &mut self.state.lock().watched;
            watched.retain(|other| other.made_at != commit.made_at);
        }
        Ok(())
    }

    /// The watched commits that are not in the log. This stops watching the old ones that are.
    fn find_missing(&self, state: &mut LogState) -> Result<Vec<WatchedCommit>> {
        let versions = state.watched.iter().map(|commit| commit.version);
        let Some(first_version) = versions.min() else {
            return Ok(Vec::new());
        };
        let log_files = self.list_log_from(first_version)?;

        let mut missing = Vec::new();
        for commit in &mut state.watched {
            let path = self.location.path(&commit_file_name(commit.version))?;
            self.confirm(commit, log_files.get(&path))?;
            if commit.confirmed.is_none() {
                missing.push(commit.clone());
            }
        }

        state.watched.retain(|commit| {
            commit.confirmed.is_none() || commit.made_at.elapsed() < WATCH_DURATION
        });
        Ok(missing)
    }

    /// The log's files from this version on, by their paths.
    fn list_log_from(&self, version: u64) -> Result<HashMap<Path, ObjectMeta>> {
        let location = &self.location;
        // A listing begins after its offset, and a name without its ending sorts just before it.
        let offset = location.path(commit_file_name(version).trim_end_matches(".json"))?;
        let folder = location.path(LOG_FOLDER)?;
        let listing = location.store.list_with_offset(Some(&folder), &offset);
        let by_path = listing.map_ok(|file| (file.location.clone(), file));
        location.block_on(by_path.try_collect())
    }

    /// Updates `commit.confirmed`, given the file that now has the commit's version. That is read
    /// only if it has changed since it was last confirmed.
    fn confirm(&self, commit: &mut WatchedCommit, log_file: Option<&ObjectMeta>) -> Result {
        if log_file == commit.confirmed.as_ref() {
            return Ok(());
        }
        commit.confirmed = None;

        if let Some(log_file) = log_file
            && let Some(marker) = commit.change.marker()
        {
            let store = &self.location.store;
            let read = async { store.get(&log_file.location).await?.bytes().await };
            let content = self.location.block_on(read)?;
            if memchr::memmem::find(&content, marker.as_bytes()).is_some() {
                commit.confirmed = Some(log_file.clone());
            }
        }
        Ok(())
    }

    /// Reads the log from its checkpoint, because the cached snapshot may come from a commit that
    /// is gone.
    fn read_without_cache(&self, state: &mut LogState) -> Result<SnapshotRef> {
        state.snapshot = None;
        state.read_at = None;
        let snapshot = self.recent_snapshot(state)?;
        snapshot.ok_or_else(|| self.missing_log_error())
    }

    /// Those of the files that the log knows nothing of.
    fn lost_files(&self, snapshot: &SnapshotRef, files: &[DataFile]) -> Result<Vec<DataFile>> {
        let known = self.known_files(snapshot)?;
        let lost = files.iter().filter(|file| !known.contains(&file.name));
        Ok(lost.cloned().collect())
    }

    fn restore_append(
        &self,
        state: &mut LogState,
        lost_version: u64,
        transaction: &Transaction,
    ) -> Result {
        let writer_id = &transaction.writer_id;
        let number = transaction.number;
        for _ in 0..MAX_COMMIT_ATTEMPTS {
            let snapshot = self.read_without_cache(state)?;
            // A compaction or a log checkpoint may have kept some of the files' rows.
            let lost = self.lost_files(&snapshot, &transaction.files)?;

            let app_id = restored_app_id(writer_id, number);
            let mut ids = vec![TransactionId { app_id, number }];
            if self.committed_number_in(state, writer_id)? < number {
                let app_id = writer_id.clone();
                ids.push(TransactionId { app_id, number });
            }

            let new_version = snapshot.version() + 1;
            let commit = self.build_append(snapshot, &lost, &transaction.schema()?, ids)?;
            if !lost.is_empty() {
                let restored = Transaction {
                    files: lost,
                    ..transaction.clone()
                };
                self.watch(state, new_version, TableChange::Append(restored));
            }
            state.last_committed = None;
            if self.try_commit(state, commit)? {
                tracing::warn!(
                    "version {lost_version} of {} is not the commit that Tejo made, so Tejo has \
                     made it again as version {new_version}. Have all its writers commit with a \
                     condition",
                    self.location
                );
                return Ok(());
            }
        }
        Err(self.contention_error())
    }

    /// A compaction that is gone does no harm, unless a later one has used its files. The table
    /// then has their rows twice, and so the old files must be removed after all.
    fn restore_compaction(&self, old: &HashSet<String>, new: &[DataFile]) -> Result {
        let snapshot = self.read_without_cache(&mut self.state.lock())?;
        let lost = self.lost_files(&snapshot, new)?;
        if lost.len() < new.len() {
            self.replace_files(old, &lost)?;
        }
        Ok(())
    }

    /// The number of the first of this writer's transactions that the log lacks although it has a
    /// later one. Only the commits since the log checkpoint can tell.
    pub(crate) fn first_missing_number(
        &self,
        snapshot: &SnapshotRef,
        writer_id: &str,
    ) -> Result<Option<i64>> {
        let segment = snapshot.log_segment();
        // A compacted part of the log has only each writer's latest number.
        let is_log_compacted = !segment.listed.ascending_compaction_files.is_empty();
        if self.location.is_local() || is_log_compacted {
            return Ok(None);
        }

        let mut committed = BTreeSet::new();
        if segment.checkpoint_version.is_none() {
            // The whole log is read, so it must have every number from 1 on.
            committed.insert(0);
        }
        let mut restored = HashSet::new();
        let fields = ActionFields {
            action: "txn",
            text: "appId",
            number: "version",
        };
        self.read_actions(snapshot, fields, |app_id, number| {
            let Some(number) = number else { return };
            if app_id == writer_id {
                committed.insert(number);
            } else if app_id == restored_app_id(writer_id, number) {
                restored.insert(number);
            }
        })
        .map_err(|cause| self.kernel_error(cause))?;

        let (Some(&first), Some(&last)) = (committed.first(), committed.last()) else {
            return Ok(None);
        };
        let is_missing = |number: &i64| !committed.contains(number) && !restored.contains(number);
        Ok((first..last).find(is_missing))
    }
}
