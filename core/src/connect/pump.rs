//! Reads a source that cannot rewind, journals what it gives, and has it acknowledge that.
//!
//! # Invariants
//!
//! - A batch is in the journal before the source hears `commit` and before the pipeline sees the batch.
//! - An entry holds the source's position after it, so the source resumes from the journal's end, not a checkpoint.
//! - The first entry of a segment holds all remembered ids, and each other entry the new ones.
//! - The pump stays only a few entries ahead of the pipeline.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use serde::de::IgnoredAny;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use super::{
    Outbox, SourceStatus,
    feed::{Feed, decoded, encoded},
    outbox::{Item, Limits},
    seen::Seen,
};
use crate::{
    Data, Error, Result,
    metrics::ActorMetrics,
    runtime::{catch_async, unblock},
    state::Journal,
    time::Clock,
};

/// When the pipeline takes nothing for this long, the source is paused.
const PATIENCE: Duration = Duration::from_secs(1);

/// After a small entry, the next read begins no sooner than this after that one was written. A sync costs the same for
/// one record as for many, and at a few thousand records a second, one for each would take a third of a core.
const GATHER: Duration = Duration::from_millis(4);
const SMALL_BYTES: u64 = 32 << 10;

/// The source's position, the number of records, the records, and ids.
type Entry<Items> = (Bytes, u64, Items, Bytes);

/// Reads one entry into `out`.
pub(super) async fn read_entry<T: Data>(journal: &Arc<Journal>, entry: u64, out: &mut Outbox<T>) -> Result {
    let journal = journal.clone();
    let (_, count, items, _) = unblock(move || decoded::<Entry<Vec<Item<T>>>>(&journal.read(entry)?)).await?;
    (out.count, out.items) = (count, items);
    Ok(())
}

/// The source's position at the journal's end, and the ids that it had seen by then.
pub(super) fn latest(journal: &Journal) -> Result<(Option<Bytes>, Seen)> {
    let (mut position, mut seen) = (None, Seen::default());
    for entry in journal.last_segment() {
        let (after, _, _, ids) = decoded::<Entry<IgnoredAny>>(&journal.read(entry)?)?;
        seen.restore(&ids);
        position = Some(after);
    }
    Ok((position, seen))
}

pub(super) struct Pump<T> {
    entries: mpsc::Receiver<Outbox<T>>,
    /// Dropping it stops the pump.
    running: oneshot::Sender<()>,
    task: Option<JoinHandle<Result>>,
}

impl<T: Data> Pump<T> {
    pub(super) fn start(
        source: Box<dyn Feed<T>>,
        journal: Arc<Journal>,
        metrics: Arc<ActorMetrics>,
        limits: Limits,
        seen: Seen,
    ) -> Self {
        let ((sender, entries), (running, stop)) = (mpsc::channel(2), oneshot::channel());
        let work = Work { source, journal, metrics, out: Outbox { seen, ..Outbox::new(limits) }, gather_until: None };
        let pumping = catch_async(work.run(sender, stop));
        let task = tokio::task::spawn_local(async { pumping.await.flatten().map_err(Error::permanent) });
        Self { entries, running, task: Some(task) }
    }

    /// The next entry, or nothing at the end of input.
    pub(super) async fn next(&mut self) -> Result<Option<Outbox<T>>> {
        let entry = self.entries.recv().await;
        let Some(task) = self.task.as_mut().filter(|_| entry.is_none()) else { return Ok(entry) };
        // Waiting in place keeps the pump's error if a rollback drops this future.
        let result = task.await.map_err(Error::permanent).flatten();
        self.task = None;
        result.map(|()| None)
    }

    pub(super) async fn stop(self) -> Result {
        drop((self.running, self.entries));
        match self.task {
            Some(task) => task.await.map_err(Error::permanent)?,
            None => Ok(()),
        }
    }
}

struct Work<T> {
    source: Box<dyn Feed<T>>,
    journal: Arc<Journal>,
    metrics: Arc<ActorMetrics>,
    out: Outbox<T>,
    /// When the next read may begin, if not at once.
    gather_until: Option<Instant>,
}

impl<T: Data> Work<T> {
    async fn run(mut self, entries: mpsc::Sender<Outbox<T>>, mut stop: oneshot::Receiver<()>) -> Result {
        loop {
            let status = tokio::select! {
                biased;
                _ = &mut stop => None,
                status = self.source.read(&mut self.out) => Some(status?),
            };
            if status.is_none() {
                self.source.stop(&mut self.out).await?;
            }
            let (first, mut held) = (self.secure().await?, None);
            if first.is_some() && tokio::time::timeout(PATIENCE, entries.reserve()).await.is_err() {
                self.source.pause(&mut self.out).await?;
                held = self.secure().await?;
            }
            for entry in [first, held].into_iter().flatten() {
                // If the pipeline has stopped listening, the entry waits in the journal for the next run.
                let _ = entries.send(entry).await;
            }
            if status != Some(SourceStatus::More) {
                return Ok(());
            }
            match self.gather_until.take() {
                Some(until) => tokio::time::sleep_until(until.into()).await,
                None => tokio::task::coop::consume_budget().await,
            }
        }
    }

    /// Journals what is in the outbox, if anything, and commits. Even a read with no records may have dropped copies.
    async fn secure(&mut self) -> Result<Option<Outbox<T>>> {
        let (position, mut entry) = (Bytes::from(self.source.position()?), None);
        if !self.out.items.is_empty() {
            let fresh = Outbox::new(self.out.limits);
            let mut out = std::mem::replace(&mut self.out, fresh);
            out.items.insert(0, Item::ReadAt(Clock::SYSTEM.micros()));
            let (position, journal, metrics) = (position.clone(), self.journal.clone(), self.metrics.clone());
            let began = Instant::now();
            let (mut out, bytes) = unblock(move || {
                let mut bytes = 0;
                let entry = |first| encoded(&(position, out.count, &out.items, Bytes::from(out.seen.save(first))));
                let segments = journal.append(|first| entry(first).inspect(|entry| bytes = entry.len() as u64))?;
                if let Some(stats) = &mut *metrics.journal.lock() {
                    (stats.entries, stats.bytes) = (stats.entries + 1, stats.bytes + bytes);
                    (stats.took, stats.segments) = (stats.took + began.elapsed(), segments);
                }
                Ok::<_, Error>((out, bytes))
            })
            .await?;
            self.out.seen = std::mem::take(&mut out.seen);
            // Waiting gathers nothing if the sender is waiting too, or if a rate has cut the read short.
            let gathers = bytes < SMALL_BYTES && !out.awaits_commit && out.limits.rate.is_none();
            self.gather_until = gathers.then(|| began + GATHER);
            entry = Some(out);
        }
        self.source.commit(&position).await.map(|()| entry)
    }
}
