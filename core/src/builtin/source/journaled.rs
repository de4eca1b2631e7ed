//! Makes a source that cannot rewind into one that can, by way of a journal.
//!
//! What the pipeline has not yet covered with a checkpoint is read back from the journal, and the
//! rest comes from the [`JournalWriter`], which outlives rollbacks.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    SourceStatus,
    journal_writer::{JournalWriter, append_position, last_position, read_entry},
    outbox::Outbox,
    reader::{ReaderPosition, SourceReader, decoded},
    seen_ids::SeenIds,
};
use crate::{
    base::{Error, Result},
    data::Data,
    job::ActorName,
    metrics::{ActorMetrics, JournalStats},
    operator::Setup,
    state::{Journal, StateBackend},
};

pub(super) struct JournaledReader<T> {
    backend: Arc<dyn StateBackend>,
    /// The source's id.
    id: String,
    pipeline: String,
    actor: Arc<ActorName>,
    metrics: Arc<ActorMetrics>,
    /// `None` until the reader is first opened.
    journal: Option<Arc<dyn Journal>>,
    /// The source, until the writer takes it.
    source: Option<Box<dyn SourceReader<T>>>,
    /// The ids of the source's latest messages, until the writer takes them.
    seen: SeenIds,
    /// The partitions that the source named when it opened.
    partitions: Vec<String>,
    writer: Option<JournalWriter<T>>,
    /// The next entry to give to the pipeline.
    next_entry: u64,
    /// Entries from this one on come straight from the writer. Those before it are read back from
    /// the journal.
    first_live_entry: u64,
    reopens: bool,
    /// Whether the source has caught up in this run. The writer says so only once.
    has_caught_up: bool,
    /// Whether that must be said again, after a rollback.
    must_repeat_caught_up: bool,
    /// Whether the user has given up the source's state.
    is_starting_over: bool,
    /// When starting over, the entry to go on from, if that is known.
    start_over_entry: Option<u64>,
}

impl<T: Data> JournaledReader<T> {
    pub(super) fn new(
        source: Box<dyn SourceReader<T>>,
        backend: Arc<dyn StateBackend>,
        id: &str,
        setup: &Setup,
    ) -> Self {
        let metrics = setup.metrics();
        // The counts last for the whole run, so a rollback keeps them.
        metrics.journal.lock().get_or_insert_with(|| JournalStats {
            source: id.to_owned(),
            ..JournalStats::default()
        });
        Self {
            pipeline: setup.pipeline_name().to_owned(),
            actor: setup.actor_name(),
            reopens: source.reopens(),
            has_caught_up: false,
            must_repeat_caught_up: false,
            is_starting_over: false,
            start_over_entry: None,
            metrics,
            backend,
            id: id.to_owned(),
            journal: None,
            source: Some(source),
            seen: SeenIds::default(),
            partitions: Vec::new(),
            writer: None,
            next_entry: 0,
            first_live_entry: 0,
        }
    }
}

#[async_trait(?Send)]
impl<T: Data> SourceReader<T> for JournaledReader<T> {
    async fn open(&mut self, position: Option<&[u8]>) -> Result {
        self.must_repeat_caught_up = self.has_caught_up;
        let first_entry = match position {
            Some(position) => {
                // A saved position is from after the state was given up.
                self.is_starting_over = false;
                self.start_over_entry = None;
                Some(decoded(position)?)
            }
            None => self.start_over_entry,
        };
        // After a rollback, the writer still appends to the journal that was opened before.
        let journal = match &self.journal {
            Some(journal) => journal,
            None => {
                let opened = self.backend.journal(&self.id, first_entry).await?;
                self.journal.insert(opened)
            }
        };

        let extent = journal.extent();
        self.next_entry = first_entry.unwrap_or(extent.start);
        if self.is_starting_over {
            self.next_entry = self.next_entry.clamp(extent.start, extent.end);
        }
        if !(extent.start..=extent.end).contains(&self.next_entry) {
            return Err(Error::state_mismatch(format!(
                "the checkpoint goes on from entry {next} of the journal, which holds \
                 {extent:?}; restore the state folder from a backup",
                next = self.next_entry
            )));
        }

        if let Some(source) = &mut self.source {
            let (position, seen) = last_position(journal).await?;
            // This proves that the journal can be written, before the source takes anything that it
            // could not keep.
            self.seen = append_position(journal, position.clone(), seen).await?;
            self.first_live_entry = journal.extent().end;
            self.metrics.source.set_journal_end(self.first_live_entry);
            let position = position.filter(|_| !self.is_starting_over);
            source.open(position.as_deref()).await?;
            self.partitions = source.partitions();
        }
        Ok(())
    }

    /// A position that was given up is erased only now. Had the start failed, the version before
    /// would have needed it to go on.
    async fn on_running(&mut self) -> Result {
        if self.is_starting_over
            && self.source.is_some()
            && let Some(journal) = &self.journal
        {
            let seen = std::mem::take(&mut self.seen);
            self.seen = append_position(journal, None, seen).await?;
            self.first_live_entry = journal.extent().end;
            self.metrics.source.set_journal_end(self.first_live_entry);
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        let Some(journal) = &self.journal else {
            return Ok(SourceStatus::End);
        };
        if self.next_entry < self.first_live_entry {
            match read_entry(journal, self.next_entry, out).await {
                Err(cause) if cause.is_state_mismatch() && self.is_starting_over => {
                    tracing::warn!(
                        pipeline = self.pipeline,
                        "giving up entry {entry} of the journal of `{id}`, whose records are of \
                         the type that it had before",
                        entry = self.next_entry,
                        id = self.id
                    )
                }
                read => read?,
            }
            self.next_entry += 1;
            return Ok(SourceStatus::More);
        }

        if std::mem::take(&mut self.must_repeat_caught_up) {
            out.caught_up();
            return Ok(SourceStatus::More);
        }

        if let Some(source) = self.source.take() {
            self.writer = Some(JournalWriter::start(
                source,
                journal.clone(),
                self.metrics.clone(),
                self.actor.clone(),
                out.limits,
                std::mem::take(&mut self.seen),
            ));
        }
        let Some(writer) = &mut self.writer else {
            return Ok(SourceStatus::End);
        };
        let Some(entry) = writer.next(out.limits.room).await? else {
            return Ok(SourceStatus::End);
        };
        if entry.has_caught_up && entry.items.is_empty() {
            self.has_caught_up = true;
            out.caught_up();
            return Ok(SourceStatus::More);
        }
        *out = entry;
        self.next_entry += 1;
        self.first_live_entry += 1;
        Ok(SourceStatus::More)
    }

    fn position(&self) -> ReaderPosition {
        ReaderPosition::of(self.next_entry)
    }

    fn reopens(&self) -> bool {
        self.reopens
    }

    fn start_over(&mut self, entry: Option<u64>) {
        self.is_starting_over = true;
        self.start_over_entry = entry;
    }

    fn is_live(&self) -> bool {
        true
    }

    fn partitions(&self) -> Vec<String> {
        self.partitions.clone()
    }

    async fn stop(&mut self, _: &mut Outbox<T>) -> Result {
        match self.writer.take() {
            Some(writer) => writer.stop().await,
            None => Ok(()),
        }
    }

    fn journal_entry(&self) -> Option<u64> {
        Some(self.next_entry)
    }
}
