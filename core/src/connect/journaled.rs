//! Makes a source that cannot rewind into one that can, by way of a journal.
//!
//! # Invariants
//!
//! - A batch is in the journal before the source hears `commit` and before the pipeline sees the batch.
//! - An entry holds the source's position after it, so the source resumes from the journal's end, not a checkpoint.
//! - The pump that fills the journal outlives rollbacks, and stays only a few entries ahead of the pipeline.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use serde::de::IgnoredAny;
use tokio::sync::{mpsc, oneshot};

use super::{
    Outbox, SourceStatus,
    feed::{Feed, decoded, encoded},
    outbox::{Item, Limits},
};
use crate::{
    Data, Error, Result, StateFolder,
    runtime::{catch_async, unblock},
    state::{Journal, Store},
    time::Clock,
};

/// Reads one entry into `out`.
async fn read_entry<T: Data>(journal: &Arc<Journal>, entry: u64, out: &mut Outbox<T>) -> Result {
    let journal = journal.clone();
    let (_, count, items) = unblock(move || decoded::<(IgnoredAny, u64, Vec<Item<T>>)>(&journal.read(entry)?)).await?;
    (out.count, out.items) = (count, items);
    Ok(())
}

pub(super) struct Journaled<T> {
    store: Arc<Store>,
    id: String,
    journal: Option<Arc<Journal>>,
    /// Until the pump takes it.
    source: Option<Box<dyn Feed<T>>>,
    partitions: Vec<String>,
    pump: Option<Pump<T>>,
    next: u64,
    /// Entries from here on come straight from the pump. Those before are read back from the journal.
    fresh: u64,
}

struct Pump<T> {
    entries: mpsc::Receiver<Outbox<T>>,
    /// Dropping it stops the pump.
    running: oneshot::Sender<()>,
    task: tokio::task::JoinHandle<Result>,
}

impl<T: Data> Journaled<T> {
    pub(super) fn new(source: Box<dyn Feed<T>>, store: Arc<Store>, id: &str) -> Self {
        Self {
            store,
            id: id.to_owned(),
            journal: None,
            source: Some(source),
            partitions: Vec::new(),
            pump: None,
            next: 0,
            fresh: 0,
        }
    }

    /// Stops the pump if it still runs, and gives its error if it failed.
    async fn join_pump(&mut self) -> Result {
        let Some(Pump { running, task, entries }) = self.pump.take() else { return Ok(()) };
        drop((running, entries));
        task.await.map_err(Error::permanent)?
    }
}

#[async_trait(?Send)]
impl<T: Data> Feed<T> for Journaled<T> {
    async fn open(&mut self, position: Option<&[u8]>) -> Result {
        let (store, id) = (self.store.clone(), self.id.clone());
        let journal = self.journal.insert(unblock(move || store.journal(&id)).await?).clone();
        let extent = journal.extent();
        self.next = position.map_or(Ok(extent.start), decoded)?;
        if !(extent.start..=extent.end).contains(&self.next) {
            return Err(Error::permanent(format!(
                "the checkpoint goes on from entry {next} of the journal, which holds {extent:?}; restore the state \
                 folder from a backup, or start over with a new one",
                next = self.next
            )));
        }
        if let Some(source) = &mut self.source {
            let last = extent.end.checked_sub(1);
            let position = unblock(move || last.map(|entry| last_position(&journal, entry)).transpose()).await?;
            source.open(position.as_deref()).await?;
            (self.partitions, self.fresh) = (source.partitions(), extent.end);
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        let Some(journal) = &self.journal else { return Ok(SourceStatus::End) };
        if self.next < self.fresh {
            read_entry(journal, self.next, out).await?;
            self.next += 1;
            return Ok(SourceStatus::More);
        }
        if let Some(source) = self.source.take() {
            let ((sender, entries), (running, stop)) = (mpsc::channel(2), oneshot::channel());
            let pumping = catch_async(pump(source, journal.clone(), out.limits, sender, stop));
            let task = tokio::task::spawn_local(async { pumping.await.flatten().map_err(Error::permanent) });
            self.pump = Some(Pump { entries, running, task });
        }
        let Some(pump) = &mut self.pump else { return Ok(SourceStatus::End) };
        let Some(entry) = pump.entries.recv().await else {
            // Waiting in place keeps the pump's error if a rollback drops this future.
            let result = (&mut pump.task).await.map_err(Error::permanent).flatten();
            self.pump = None;
            return result.map(|()| SourceStatus::End);
        };
        *out = entry;
        (self.next, self.fresh) = (self.next + 1, self.fresh + 1);
        Ok(SourceStatus::More)
    }

    fn position(&self) -> Result<Vec<u8>> {
        encoded(&self.next)
    }

    fn is_live(&self) -> bool {
        true
    }

    fn partitions(&self) -> Vec<String> {
        self.partitions.clone()
    }

    async fn stop(&mut self, _: &mut Outbox<T>) -> Result {
        self.join_pump().await
    }

    fn journal_entry(&self) -> Option<u64> {
        Some(self.next)
    }
}

fn last_position(journal: &Journal, entry: u64) -> Result<Bytes> {
    decoded::<(Bytes, IgnoredAny, IgnoredAny)>(&journal.read(entry)?).map(|(position, ..)| position)
}

/// Reads, journals and acknowledges, until the input ends or `stop` is dropped.
async fn pump<T: Data>(
    mut source: Box<dyn Feed<T>>,
    journal: Arc<Journal>,
    limits: Limits,
    entries: mpsc::Sender<Outbox<T>>,
    mut stop: oneshot::Receiver<()>,
) -> Result {
    loop {
        let mut out = Outbox::new(limits);
        let status = tokio::select! {
            biased;
            _ = &mut stop => None,
            status = source.read(&mut out) => Some(status?),
        };
        if status.is_none() {
            source.stop(&mut out).await?;
        }
        if !out.items.is_empty() {
            out.items.insert(0, Item::ReadAt(Clock::SYSTEM.micros()));
            let (position, journal) = (Bytes::from(source.position()?), journal.clone());
            let entry = position.clone();
            out = unblock(move || journal.append(&encoded(&(entry, out.count, &out.items))?).map(|_| out)).await?;
            source.commit(&position).await?;
            // If the pipeline has stopped listening, the entry waits in the journal for the next run.
            let _ = entries.send(out).await;
        }
        if status != Some(SourceStatus::More) {
            return Ok(());
        }
        tokio::task::coop::consume_budget().await;
    }
}

/// Reads the journal of another state folder from its oldest entry, in place of the source.
pub(super) struct Replay {
    folder: PathBuf,
    id: String,
    open: Option<(Arc<Store>, Arc<Journal>)>,
    next: u64,
}

impl Replay {
    pub(super) fn new(folder: &Path, id: &str) -> Self {
        Self { folder: folder.to_owned(), id: id.to_owned(), open: None, next: 0 }
    }
}

/// The folder's lock can be taken once, so the sources that replay it share one store.
fn shared_store(folder: &Path) -> Result<Arc<Store>> {
    static OPEN: parking_lot::Mutex<Vec<(PathBuf, std::sync::Weak<Store>)>> = parking_lot::Mutex::new(Vec::new());
    let mut open = OPEN.lock();
    open.retain(|(_, store)| store.strong_count() > 0);
    if let Some(store) = open.iter().filter(|(path, _)| path == folder).find_map(|(_, store)| store.upgrade()) {
        return Ok(store);
    }
    StateFolder::open(folder)?;
    let store = Arc::new(Store::open(folder)?);
    open.push((folder.to_owned(), Arc::downgrade(&store)));
    Ok(store)
}

#[async_trait(?Send)]
impl<T: Data> Feed<T> for Replay {
    async fn open(&mut self, position: Option<&[u8]>) -> Result {
        let (folder, id) = (self.folder.clone(), self.id.clone());
        let (store, journal) = unblock(move || {
            let store = shared_store(&folder)?;
            if !store.has_journal(&id) {
                return Err(Error::usage(format!(
                    "{folder} has no journal of a source `{id}` to replay",
                    folder = folder.display()
                )));
            }
            store.journal(&id).map(|journal| (store, journal))
        })
        .await?;
        self.next = position.map_or(Ok(journal.extent().start), decoded)?;
        self.open = Some((store, journal));
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        let Some((_, journal)) = self.open.as_ref().filter(|(_, journal)| self.next < journal.extent().end) else {
            return Ok(SourceStatus::End);
        };
        read_entry(journal, self.next, out).await?;
        // History is read now, as far as latency goes.
        out.items.retain(|item| !matches!(item, Item::ReadAt(_)));
        self.next += 1;
        out.progress(self.next - journal.extent().start, journal.extent().count() as u64);
        Ok(SourceStatus::More)
    }

    fn position(&self) -> Result<Vec<u8>> {
        encoded(&self.next)
    }

    fn is_live(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        Vec::new()
    }
}
