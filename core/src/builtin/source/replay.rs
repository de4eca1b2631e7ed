//! Reads another pipeline's journal from its oldest entry, in place of a source.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;

use super::{
    SourceStatus,
    journal_writer::read_entry,
    outbox::{Outbox, OutboxItem},
    reader::{ReaderPosition, SourceReader, decoded},
};
use crate::{
    base::{Error, Result},
    data::Data,
    metrics::{Lag, LagGauge, LagUnit},
    operator::Setup,
    state::{Journal, StateBackend, journal_in_folder},
};

pub(super) struct ReplayReader {
    /// The other pipeline's state folder, or in a cluster its name.
    origin: PathBuf,
    /// The source's id, which is the same in both pipelines.
    source: String,
    /// This pipeline's own backend, if it has one.
    backend: Option<Arc<dyn StateBackend>>,
    /// `None` until the reader is opened.
    journal: Option<Arc<dyn Journal>>,
    /// The next entry to read.
    next: u64,
    lag: Arc<LagGauge>,
}

impl ReplayReader {
    pub(super) fn new(origin: &Path, source: &str, setup: &Setup) -> Self {
        Self {
            origin: origin.to_owned(),
            source: source.to_owned(),
            backend: setup.backend.clone(),
            journal: None,
            next: 0,
            lag: setup.metrics().source.add_lag_gauge(),
        }
    }
}

#[async_trait(?Send)]
impl<T: Data> SourceReader<T> for ReplayReader {
    async fn open(&mut self, position: Option<&[u8]>) -> Result {
        let journal = match &self.backend {
            Some(backend) => {
                backend
                    .journal_to_replay(&self.origin, &self.source)
                    .await?
            }
            None => journal_in_folder(&self.origin, &self.source).await?,
        };
        let Some(journal) = journal else {
            return Err(Error::usage(format!(
                "{origin} has no journal of a source `{source}` to replay",
                origin = self.origin.display(),
                source = self.source
            )));
        };
        self.next = match position {
            Some(position) => decoded(position)?,
            None => journal.extent().start,
        };
        self.journal = Some(journal);
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        let Some(journal) = &self.journal else {
            return Ok(SourceStatus::End);
        };
        let extent = journal.extent();
        if self.next >= extent.end {
            return Ok(SourceStatus::End);
        }

        read_entry(journal, self.next, out).await?;
        // Latency counts from now, and not from when the records were first read.
        out.items
            .retain(|item| !matches!(item, OutboxItem::ReadAt(_)));
        self.next += 1;
        out.progress(self.next - extent.start, extent.end - extent.start);
        self.lag.set(Some(Lag {
            amount: extent.end - self.next,
            unit: LagUnit::JournalEntries,
        }));
        Ok(SourceStatus::More)
    }

    fn position(&self) -> ReaderPosition {
        ReaderPosition::of(self.next)
    }

    fn reopens(&self) -> bool {
        true
    }

    fn is_live(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        Vec::new()
    }
}
