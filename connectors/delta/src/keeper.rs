//! The thread that looks after a Delta table beside its sink: overwritten commits, checkpoints of
//! the log, compaction and vacuum.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use tejo_core::{Error, Result};

use crate::{
    compaction::{CROWDED, Compactor},
    log::Log,
    parquet::DataFile,
    stored::Table,
    vacuum::vacuum,
};

/// How long it leaves the table alone after a failure.
const REST: Duration = Duration::from_secs(15);

/// How often it looks whether another writer has overwritten a recent commit.
const RECHECK: Duration = Duration::from_secs(2);

/// When this is dropped, the thread gives up what it is doing.
pub(crate) struct Keeper {
    /// Takes the day of each file that is committed.
    days: Option<Sender<Vec<String>>>,
    is_stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

struct Chores {
    table: Table,
    log: Arc<Log>,
    is_stopped: Arc<AtomicBool>,
    /// At least as many as each day has small files, or `None` if they have not been counted.
    small: Option<BTreeMap<String, usize>>,
    vacuum_at: Instant,
    recheck_at: Instant,
    compactor: Compactor,
}

impl Keeper {
    pub(crate) fn start(table: Table, log: Arc<Log>) -> Result<Self> {
        let (days, news) = channel();
        let is_stopped = Arc::new(AtomicBool::new(false));
        let chores = Chores {
            table,
            log,
            is_stopped: is_stopped.clone(),
            small: None,
            vacuum_at: Instant::now(),
            recheck_at: Instant::now(),
            compactor: Compactor::default(),
        };
        let thread = std::thread::Builder::new()
            .name("tejo-keeper".into())
            .spawn(move || chores.run(&news))?;
        Ok(Self {
            days: Some(days),
            is_stopped,
            thread: Some(thread),
        })
    }

    pub(crate) fn committed(&self, files: &[DataFile]) {
        self.days.iter().for_each(|days| {
            _ = days.send(files.iter().filter_map(|file| file.day.clone()).collect())
        });
    }

    /// Blocks until the thread has ended. If it is to `finish`, it first does all that is due.
    pub(crate) fn end(mut self, finish: bool) -> Result {
        self.is_stopped.store(!finish, Relaxed);
        self.days = None;
        self.thread
            .take()
            .map_or(Ok(()), JoinHandle::join)
            .map_err(|_| Error::permanent("the table's compaction panicked"))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.is_stopped.store(true, Relaxed);
    }
}

impl Chores {
    fn is_crowded(&self) -> bool {
        self.small
            .as_ref()
            .is_none_or(|days| days.values().any(|count| *count >= CROWDED))
    }

    fn step(&mut self) -> Result {
        if self.recheck_at <= Instant::now() {
            self.log.restore_overwritten()?;
            self.recheck_at = Instant::now() + RECHECK;
        }
        self.log.checkpoint()?;
        if let Some(snapshot) = self
            .log
            .latest()
            .filter(|_| self.vacuum_at <= Instant::now())
        {
            let pause = (self.log.retention(&snapshot) / 4)
                .clamp(Duration::from_secs(1), Duration::from_secs(6 * 3600));
            self.vacuum_at = Instant::now() + pause;
            vacuum(&self.table.location, &self.log)?;
        }
        if self.is_crowded() {
            self.small = Some(
                self.compactor
                    .compact(&self.table, &self.log, &self.is_stopped)?,
            );
        }
        Ok(())
    }

    fn run(mut self, news: &Receiver<Vec<String>>) {
        let mut rest_until = Instant::now();
        let mut is_last = false;
        while !self.is_stopped.load(Relaxed) {
            if (is_last || rest_until <= Instant::now())
                && let Err(cause) = self.step()
            {
                tracing::warn!(
                    "the table's upkeep is put off, which does not hold up writing: {cause}"
                );
                rest_until = Instant::now() + REST;
                if is_last {
                    return;
                }
            }
            if is_last && !self.is_crowded() {
                return;
            }
            let is_busy = self.is_crowded() && rest_until <= Instant::now();
            let first = news.recv_timeout(if is_busy {
                Duration::ZERO
            } else {
                Duration::from_secs(1)
            });
            is_last = first == Err(RecvTimeoutError::Disconnected);
            for day in first.into_iter().chain(news.try_iter()).flatten() {
                if let Some(days) = &mut self.small {
                    *days.entry(day.clone()).or_default() += 1;
                }
            }
        }
    }
}
