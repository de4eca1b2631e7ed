//! A job's log: its latest lines in memory, and a copy of them beside the job's state.
//!
//! The copy is replaced whole, about once a second while there are new lines. Its first line is
//! [`HEADER`], and each other is a [`LogLine`] in JSON.
//!
//! # Invariants
//!
//! - The copy is read before it is first replaced, so a restart of the server loses no stored line.
//! - No copy is written once the job has been removed.
//! - No operation on a job fails because of its log.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tejo_core::{
    Error, Result, Summary,
    cluster::CheckpointStore,
    engine::log::{self, APPENDED_TARGET, LogBuffer, LogLevel, LogLine, LogQuery},
    unblock,
};

use crate::{definition::JobDefinition, job::JobStatus};

/// The name of the stored copy, in a job's folder or among its objects.
pub(crate) const LOG_FILE: &str = "log.jsonl";

const HEADER: &str = "{\"format\":1}\n";

const WHOLE_LOG: LogQuery = LogQuery {
    after: None,
    level: LogLevel::Trace,
    count: usize::MAX,
};

/// The place where the copy of one job's log is.
pub(crate) enum LogArchive {
    /// A file on this machine, which may not exist yet.
    File(PathBuf),
    /// The cluster's store.
    Cluster(Arc<CheckpointStore>),
}

impl LogArchive {
    /// Reads the stored lines, and skips those that are damaged.
    async fn read(&self) -> Result<Vec<LogLine>> {
        let text = match self {
            Self::File(path) => {
                let path = path.clone();
                unblock(move || read_file(&path)).await?
            }
            Self::Cluster(store) => store.read_note(LOG_FILE).await?,
        };
        let parse = |line| serde_json::from_str(line).ok();
        Ok(text.lines().filter_map(parse).collect())
    }

    async fn replace(&self, lines: &[LogLine]) -> Result {
        let mut text = HEADER.to_owned();
        for line in lines {
            text += &serde_json::to_string(line).map_err(Error::permanent)?;
            text.push('\n');
        }
        match self {
            Self::File(path) => {
                let path = path.clone();
                let failed = |path: &Path, cause| Error::file("write", path, &cause);
                unblock(move || replace_file(&path, &text).map_err(|cause| failed(&path, cause)))
                    .await
            }
            Self::Cluster(store) => store.write_note(LOG_FILE, text).await,
        }
    }
}

fn read_file(path: &Path) -> Result<String> {
    match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(cause) => Err(Error::file("read", path, &cause)),
    }
}

fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let temporary = path.with_extension("tmp");
    // Only the owner may read the file, because lines may quote records.
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&temporary)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(&temporary, path)
}

/// The log of one job.
pub(crate) struct JobLog {
    pipeline: String,
    pub(crate) buffer: Arc<LogBuffer>,
    /// Whether the stored lines are in the buffer.
    is_loaded: AtomicBool,
    /// Its lock is held while the copy is read, written or removed.
    copy: tokio::sync::Mutex<StoredCopy>,
}

#[derive(Default)]
struct StoredCopy {
    /// The id of the copy's newest line.
    newest_id: u64,
    /// Whether the latest attempt to write the copy failed, which has then been reported.
    is_failing: bool,
    is_removed: bool,
}

impl JobLog {
    /// Opens the log, which from now on gets the lines that are logged for this pipeline.
    pub(crate) fn open(pipeline: &str) -> Self {
        Self {
            pipeline: pipeline.to_owned(),
            buffer: log::open(pipeline),
            is_loaded: AtomicBool::new(false),
            copy: tokio::sync::Mutex::default(),
        }
    }

    /// Logs what has been done to the job. The line is kept whatever the level and the subscriber.
    pub(crate) fn note(&self, message: impl Display) {
        let message = message.to_string();
        self.buffer.push(LogLine::new(LogLevel::Info, &message));
        tracing::info!(target: APPENDED_TARGET, pipeline = self.pipeline, "{message}");
    }

    /// Logs how a run has ended, in the way of [`note`](Self::note).
    pub(crate) fn note_outcome(&self, outcome: &Result<Summary>) {
        match outcome {
            Ok(summary) => self.note(format_args!(
                "{status}; this run read {read} records, and wrote {written}",
                status = JobStatus::from(summary.state).name(),
                read = summary.totals.records_in,
                written = summary.totals.records_out,
            )),
            Err(error) => {
                self.buffer.push(failure_line(error));
                tracing::error!(target: APPENDED_TARGET, pipeline = self.pipeline, "{error}");
            }
        }
    }

    /// Reads the stored lines into the buffer, unless it has them. The copy may lack the end that
    /// the job's definition tells of, if the server was killed just after that. It is then added.
    pub(crate) async fn load(
        &self,
        archive: &LogArchive,
        definition: Option<&JobDefinition>,
    ) -> Result {
        if self.is_loaded.load(Relaxed) {
            return Ok(());
        }
        let mut copy = self.copy.lock().await;
        if self.is_loaded.load(Relaxed) {
            return Ok(());
        }

        let stored = archive.read().await?;
        copy.newest_id = stored.last().map_or(0, |line| line.id);
        self.buffer.prepend(stored);
        self.is_loaded.store(true, Relaxed);

        if let Some(end) = definition.and_then(end_line) {
            let lines = self.buffer.read(&WHOLE_LOG).lines;
            let tells_end =
                |line: &LogLine| line.actor.is_none() && line.message.starts_with(&end.message);
            if !lines.iter().any(tells_end) {
                self.buffer.push(end);
            }
        }
        Ok(())
    }

    /// Replaces the copy if there are new lines. Of failures in a row, the first is reported.
    pub(crate) async fn save(&self, archive: &LogArchive, definition: &JobDefinition) {
        // The copy of an idle job is not even read.
        if self.buffer.newest_id() == 0 {
            return;
        }
        let loaded = self.load(archive, Some(definition)).await;
        let mut copy = self.copy.lock().await;
        if copy.is_removed || copy.newest_id >= self.buffer.newest_id() {
            return;
        }

        let page = self.buffer.read(&WHOLE_LOG);
        let saved = match loaded {
            Ok(()) => archive.replace(&page.lines).await,
            Err(error) => Err(error),
        };
        let was_failing = std::mem::replace(&mut copy.is_failing, saved.is_err());
        match saved {
            Ok(()) => copy.newest_id = page.after,
            Err(_) if was_failing => {}
            Err(error) => tracing::warn!(
                pipeline = self.pipeline,
                "its log is only in memory until it can be stored: {error}"
            ),
        }
    }

    /// Runs the removal of the job's files or objects, with no write of the copy beside or after it.
    pub(crate) async fn close_with(&self, removal: impl Future<Output = Result>) -> Result {
        let mut copy = self.copy.lock().await;
        removal.await?;
        copy.is_removed = true;
        Ok(())
    }
}

/// The beginning of the line for a job that has failed or finished.
fn end_line(definition: &JobDefinition) -> Option<LogLine> {
    match (&definition.error, definition.status) {
        (Some(error), _) => Some(failure_line(error)),
        (None, status @ JobStatus::Finished) => Some(LogLine::new(LogLevel::Info, status.name())),
        (None, _) => None,
    }
}

fn failure_line(error: impl Display) -> LogLine {
    LogLine::new(LogLevel::Error, &format!("failed: {error}"))
}
