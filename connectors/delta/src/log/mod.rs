//! A table's Delta log, which is read and written through `delta_kernel`. All calls block.
//!
//! This file keeps the process's view of the log up to date. The submodules each add one job to
//! [`DeltaLog`]. A *snapshot* here is the kernel's: one version of the table. A *log checkpoint* is
//! Delta's summary of the log, and has nothing to do with a pipeline's checkpoints.
//!
//! # Invariants
//!
//! - A commit creates the next file of the log only if that does not exist, so it never overwrites
//!   another writer's commit.
//! - After a conflict or a failure the log is read again. The writer's id and transaction number
//!   then tell whether the commit is there.
//! - Every version that is read has passed the checks in [`requirements`].

mod checkpoint;
mod commit;
mod create;
mod files;
mod overwrites;
mod requirements;

use std::{
    num::NonZero,
    sync::Arc,
    time::{Duration, Instant},
};

use delta_kernel::{Engine, KernelError, Snapshot, SnapshotRef};
use delta_kernel_default_engine::{
    DefaultEngineBuilder, executor::tokio::TokioMultiThreadExecutor,
};
use overwrites::WatchedCommit;
use parking_lot::Mutex;
pub(crate) use requirements::{ColumnRestrictions, has_row_tracking};
use tejo_core::{Error, Result};

use crate::{
    schema::ColumnType,
    storage::{LOG_FOLDER, TableLocation},
};

/// What commits give as their `engineInfo`.
const ENGINE_INFO: &str = concat!("Tejo/", env!("CARGO_PKG_VERSION"));

/// How often a commit is tried while other writers keep taking its version.
const MAX_COMMIT_ATTEMPTS: usize = 50;

/// Delta's default for `delta.deletedFileRetentionDuration`.
const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 86_400);

/// An older snapshot is read again before a commit, in case the log has been cleaned up past it.
const MAX_SNAPSHOT_AGE: Duration = Duration::from_secs(600);

/// How many of the log's files are read ahead. Each takes a thread, and each thread keeps the
/// memory that it has once used.
const READ_AHEAD_FILES: NonZero<usize> = NonZero::new(2).expect("it is not zero");

/// How many of the log's actions are read at once.
const ACTIONS_PER_BATCH: NonZero<usize> = NonZero::new(256).expect("it is not zero");

/// The log of one Delta table. A sink shares it with its maintenance thread.
pub(crate) struct DeltaLog {
    location: Arc<TableLocation>,
    engine: Box<dyn Engine>,
    /// The option `retain`, if the user gave it.
    retain: Option<Duration>,
    /// The lock is held through a commit, so this process's own commits never conflict.
    state: Mutex<LogState>,
}

/// What this process knows of the log.
#[derive(Default)]
struct LogState {
    /// The newest version that is known. It is `None` until the table is found to exist.
    snapshot: Option<SnapshotRef>,
    /// When the snapshot was last known to be the latest. It is `None` after a conflict or a
    /// failure.
    read_at: Option<Instant>,
    /// How often reading has found commits that this process did not know. While the count stays
    /// the same, the table has changed only by this process's commits.
    external_changes: u64,
    /// A writer's latest transaction in the snapshot, cached so that a commit need not search for
    /// it.
    last_committed: Option<TransactionId>,
    /// This process's recent commits, oldest first.
    watched: Vec<WatchedCommit>,
}

/// What a `txn` action in the log records.
#[derive(Clone)]
struct TransactionId {
    app_id: String,
    number: i64,
}

impl LogState {
    fn note_external_change(&mut self) {
        self.external_changes += 1;
        self.last_committed = None;
    }
}

/// The table's schema, without the partition column.
pub(crate) fn table_schema(snapshot: &Snapshot) -> ColumnType {
    ColumnType::from_delta_schema(&snapshot.schema())
}

/// The name of a commit's file, from the table's root.
fn commit_file_name(version: u64) -> String {
    format!("{LOG_FOLDER}/{version:020}.json")
}

impl DeltaLog {
    /// This reads nothing yet, and the table need not exist.
    pub(crate) fn new(location: Arc<TableLocation>, retain: Option<Duration>) -> Self {
        let executor = Arc::new(TokioMultiThreadExecutor::new(location.runtime.clone()));
        let engine = DefaultEngineBuilder::new(location.store.clone())
            .with_buffer_size(READ_AHEAD_FILES)
            .with_batch_size(ACTIONS_PER_BATCH)
            .with_task_executor(executor)
            .build();
        Self {
            location,
            engine: Box::new(engine),
            retain,
            state: Mutex::default(),
        }
    }

    /// Reads the log, and returns the table as it is now, if it exists.
    pub(crate) fn refresh(&self) -> Result<Option<SnapshotRef>> {
        let mut state = self.state.lock();
        self.read_latest(&mut state)?;
        Ok(state.snapshot.clone())
    }

    /// The table as this process last saw it.
    pub(crate) fn cached_snapshot(&self) -> Option<SnapshotRef> {
        self.state.lock().snapshot.clone()
    }

    /// How long a file stays after it has been replaced.
    pub(crate) fn retention(&self, snapshot: &Snapshot) -> Duration {
        self.retain
            .or(snapshot.table_properties().deleted_file_retention_duration)
            .unwrap_or(DEFAULT_RETENTION)
    }

    /// The number of this writer's latest transaction in the log, or 0 if it has none.
    pub(crate) fn committed_number(&self, writer_id: &str) -> Result<i64> {
        self.committed_number_in(&mut self.state.lock(), writer_id)
    }

    fn committed_number_in(&self, state: &mut LogState, writer_id: &str) -> Result<i64> {
        let Some(snapshot) = self.recent_snapshot(state)? else {
            return Ok(0);
        };
        if let Some(cached) = &state.last_committed
            && cached.app_id == writer_id
        {
            return Ok(cached.number);
        }

        let number = snapshot
            .get_app_id_version(writer_id, &*self.engine)
            .map_err(|cause| self.kernel_error(cause))?
            .unwrap_or(0);
        state.last_committed = Some(TransactionId {
            app_id: writer_id.to_owned(),
            number,
        });
        Ok(number)
    }

    /// The cached snapshot, which is first brought up to date if it is old or in doubt.
    fn recent_snapshot(&self, state: &mut LogState) -> Result<Option<SnapshotRef>> {
        let is_stale = |read_at: Instant| read_at.elapsed() > MAX_SNAPSHOT_AGE;
        if state.read_at.is_none_or(is_stale) {
            self.read_latest(state)?;
        }
        Ok(state.snapshot.clone())
    }

    /// Reads the commits that follow the cached snapshot, or the whole log if there is none.
    fn read_latest(&self, state: &mut LogState) -> Result {
        let built = match state.snapshot.clone() {
            Some(cached) => Snapshot::builder_from(cached).build(&*self.engine),
            // The kernel would log an error for a table that does not exist yet.
            None if !self.location.has_log()? => return Ok(()),
            None => Snapshot::builder_for(&self.location.url).build(&*self.engine),
        };
        let snapshot = built.map_err(|cause| self.kernel_error(cause))?;
        self.check_requirements(&snapshot)?;

        let cached_version = state.snapshot.as_ref().map(|cached| cached.version());
        if cached_version != Some(snapshot.version()) {
            state.note_external_change();
        }
        state.snapshot = Some(snapshot);
        state.read_at = Some(Instant::now());
        Ok(())
    }

    fn kernel_error(&self, cause: KernelError) -> Error {
        match cause {
            KernelError::Backtraced { source, .. } => self.kernel_error(*source),
            KernelError::ObjectStore(cause) => self.location.error(cause),
            // The kernel's own chain of causes skips what an Arrow error wraps.
            KernelError::Arrow(cause) => self.location.error(cause),
            KernelError::IOError(_) | KernelError::FileNotFound(_) | KernelError::Reqwest(_) => {
                as_retryable(self.location.error(cause))
            }
            cause => self.location.error(cause),
        }
    }

    fn contention_error(&self) -> Error {
        Error::retryable(format!(
            "other writers of {} came first {MAX_COMMIT_ATTEMPTS} times in a row",
            self.location
        ))
    }

    fn missing_log_error(&self) -> Error {
        Error::permanent(format!(
            "{} has lost its log; restore it from a backup",
            self.location
        ))
    }
}

fn as_retryable(error: Error) -> Error {
    Error::retryable(&error).with_source(error)
}
