//! The thread that maintains a Delta table beside its sink. It restores overwritten commits, writes
//! log checkpoints, vacuums and compacts.
//!
//! A failure here never fails the sink. It is logged, and the work is tried again later.

mod compaction;
mod vacuum;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use compaction::{COMPACTION_THRESHOLD, Compactor, SmallFileCounts};
use tejo_core::{Error, Result};
use vacuum::vacuum;

use crate::{log::DeltaLog, storage::DataFile, table::TargetTable};

/// How long the table is left alone after a failure.
const RETRY_DELAY: Duration = Duration::from_secs(15);

/// How often the log is checked for commits that another writer has overwritten.
const OVERWRITE_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// How long an idle thread waits for a commit before it looks for work that is due by time.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// A vacuum runs four times in the retention period, but within these bounds.
const MIN_VACUUM_INTERVAL: Duration = Duration::from_secs(1);
const MAX_VACUUM_INTERVAL: Duration = Duration::from_secs(6 * 3600);

/// The sink's handle on the thread. Dropping it cancels what the thread is doing, without waiting.
pub(crate) struct TableMaintenance {
    /// Takes the day of each file that is committed. Closing it asks the thread to finish.
    committed_days: Option<Sender<Vec<String>>>,
    is_cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl TableMaintenance {
    pub(crate) fn start(table: TargetTable, log: Arc<DeltaLog>) -> Result<Self> {
        let (sender, receiver) = channel();
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let maintenance_loop = MaintenanceLoop {
            compactor: Compactor::new(table.clone(), log.clone(), is_cancelled.clone()),
            table,
            log,
            is_cancelled: is_cancelled.clone(),
            small_files: None,
            next_vacuum: Instant::now(),
            next_overwrite_check: Instant::now(),
        };
        let thread = std::thread::Builder::new()
            .name("tejo-compactor".into())
            .spawn(move || maintenance_loop.run(&receiver))?;
        Ok(Self {
            committed_days: Some(sender),
            is_cancelled,
            thread: Some(thread),
        })
    }

    /// Tells the thread of files that the sink has committed.
    pub(crate) fn notify_committed(&self, files: &[DataFile]) {
        if let Some(sender) = &self.committed_days {
            let days = files.iter().filter_map(|file| file.day.clone()).collect();
            // This fails only if the thread has panicked, which `stop` reports.
            let _ = sender.send(days);
        }
    }

    /// Blocks until the thread has ended. With `finish_due_work` the thread first does all that is
    /// due, and otherwise it gives up what it is doing.
    pub(crate) fn stop(mut self, finish_due_work: bool) -> Result {
        self.is_cancelled.store(!finish_due_work, Relaxed);
        self.committed_days = None;
        let Some(thread) = self.thread.take() else {
            return Ok(());
        };
        thread
            .join()
            .map_err(|_| Error::permanent("the table's compaction panicked"))
    }
}

impl Drop for TableMaintenance {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Relaxed);
    }
}

/// The state of the thread.
struct MaintenanceLoop {
    table: TargetTable,
    log: Arc<DeltaLog>,
    compactor: Compactor,
    is_cancelled: Arc<AtomicBool>,
    /// An upper bound on each day's number of small files, or `None` before they are first counted.
    small_files: Option<SmallFileCounts>,
    next_vacuum: Instant,
    next_overwrite_check: Instant,
}

impl MaintenanceLoop {
    fn run(mut self, committed_days: &Receiver<Vec<String>>) {
        let mut retry_at = Instant::now();
        let mut is_finishing = false;
        while !self.is_cancelled.load(Relaxed) {
            if (is_finishing || retry_at <= Instant::now())
                && let Err(cause) = self.do_due_work()
            {
                tracing::warn!(
                    "the table's maintenance is put off, which does not hold up writing: {cause}"
                );
                if is_finishing {
                    return;
                }
                retry_at = Instant::now() + RETRY_DELAY;
            }
            if is_finishing && !self.needs_compaction() {
                return;
            }

            let has_work = self.needs_compaction() && retry_at <= Instant::now();
            let timeout = if has_work {
                Duration::ZERO
            } else {
                IDLE_TIMEOUT
            };
            match committed_days.recv_timeout(timeout) {
                Ok(days) => self.count_new_files(days),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => is_finishing = true,
            }
            for days in committed_days.try_iter() {
                self.count_new_files(days);
            }
        }
    }

    fn do_due_work(&mut self) -> Result {
        if self.next_overwrite_check <= Instant::now() {
            self.log.restore_overwritten()?;
            self.next_overwrite_check = Instant::now() + OVERWRITE_CHECK_INTERVAL;
        }

        self.log.checkpoint_if_due()?;

        if let Some(snapshot) = self.log.cached_snapshot()
            && self.next_vacuum <= Instant::now()
        {
            let retention = self.log.retention(&snapshot);
            let interval = (retention / 4).clamp(MIN_VACUUM_INTERVAL, MAX_VACUUM_INTERVAL);
            self.next_vacuum = Instant::now() + interval;
            vacuum(&self.table.location, &self.log)?;
        }

        if self.needs_compaction() {
            self.small_files = Some(self.compactor.compact()?);
        }
        Ok(())
    }

    fn needs_compaction(&self) -> bool {
        let Some(counts) = &self.small_files else {
            return true;
        };
        counts.values().any(|count| *count >= COMPACTION_THRESHOLD)
    }

    /// Counts each new file as small. The next compaction looks at the real sizes.
    fn count_new_files(&mut self, days: Vec<String>) {
        if let Some(counts) = &mut self.small_files {
            for day in days {
                *counts.entry(day).or_default() += 1;
            }
        }
    }
}
