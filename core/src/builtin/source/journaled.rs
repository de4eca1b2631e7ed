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
    id: String,
    pipeline: String,
    actor: Arc<ActorName>,
    metrics: Arc<ActorMetrics>,
    journal: Option<Arc<dyn Journal>>,
    /// Until the pump takes it.
    source: Option<Box<dyn SourceReader<T>>>,
    seen: SeenIds,
    partitions: Vec<String>,
    writer: Option<JournalWriter<T>>,
    next: u64,
    /// Entries from here on come straight from the pump. Those before are read back from the
    /// journal.
    fresh: u64,
    reopens: bool,
    /// If the user has given up its state, the entry to go on from, where that is known.
    starting_over: Option<Option<u64>>,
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
            starting_over: None,
            metrics,
            backend,
            id: id.to_owned(),
            journal: None,
            source: Some(source),
            seen: SeenIds::default(),
            partitions: Vec::new(),
            writer: None,
            next: 0,
            fresh: 0,
        }
    }
}

#[async_trait(?Send)]
impl<T: Data> SourceReader<T> for JournaledReader<T> {
    async fn open(&mut self, position: Option<&[u8]>) -> Result {
        // A saved position is from after the state was given up.
        self.starting_over.take_if(|_| position.is_some());
        let from = position
            .map(decoded)
            .transpose()?
            .or(self.starting_over.flatten());
        // After a rollback, the pump has the journal that was opened before.
        let journal = match &self.journal {
            Some(journal) => journal,
            None => self
                .journal
                .insert(self.backend.journal(&self.id, from).await?),
        };
        let extent = journal.extent();
        self.next = from.unwrap_or(extent.start);
        if self.starting_over.is_some() {
            self.next = self.next.clamp(extent.start, extent.end);
        }
        if !(extent.start..=extent.end).contains(&self.next) {
            return Err(Error::state_mismatch(format!(
                "the checkpoint goes on from entry {next} of the journal, which holds \
                 {extent:?}; restore the state folder from a backup",
                next = self.next
            )));
        }
        if let Some(source) = &mut self.source {
            let (position, seen) = last_position(journal).await?;
            let position = position.filter(|_| self.starting_over.is_none());
            // This proves that the journal can be written, before the source takes anything that it
            // could not keep.
            self.seen = append_position(journal, position.clone(), seen).await?;
            self.fresh = journal.extent().end;
            source.open(position.as_deref()).await?;
            self.partitions = source.partitions();
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        let Some(journal) = &self.journal else {
            return Ok(SourceStatus::End);
        };
        if self.next < self.fresh {
            match read_entry(journal, self.next, out).await {
                Err(cause) if cause.is_state_mismatch() && self.starting_over.is_some() => {
                    tracing::warn!(
                        pipeline = self.pipeline,
                        "giving up entry {entry} of the journal of `{id}`, whose records are of \
                         the type that it had before",
                        entry = self.next,
                        id = self.id
                    )
                }
                read => read?,
            }
            self.next += 1;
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
        *out = entry;
        self.next += 1;
        self.fresh += 1;
        Ok(SourceStatus::More)
    }

    fn position(&self) -> ReaderPosition {
        ReaderPosition::of(self.next)
    }

    fn reopens(&self) -> bool {
        self.reopens
    }

    fn start_over(&mut self, entry: Option<u64>) {
        self.starting_over = Some(entry);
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
        Some(self.next)
    }
}
