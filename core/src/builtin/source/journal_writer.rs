//! Reads a source that cannot rewind, journals what it gives, and has it acknowledge that.
//!
//! # Invariants
//!
//! - A batch is in the journal before the source hears `commit` and before the pipeline sees the
//!   batch.
//! - An entry holds the source's position after it, so the source resumes from the journal's end,
//!   not a checkpoint. The position is empty in an entry from before the source was first opened.
//! - The first entry of a segment holds all remembered ids, and each other entry the new ones.
//! - The pump stays only a few entries ahead of the pipeline.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::IgnoredAny;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::Instant,
};

use super::{
    SourceStatus,
    outbox::{Outbox, OutboxItem, ReadLimits},
    reader::{SourceReader, decoded, encoded},
    seen_ids::SeenIds,
};
use crate::{
    base::{Clock, Error, ErrorKind, Result, catch_async},
    data::Data,
    job::ActorName,
    metrics::ActorMetrics,
    state::Journal,
};

/// When the pipeline takes nothing for this long, the source is paused.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(1);

/// After a smaller entry, the next read waits for [`Journal::linger`].
const SMALL_BYTES: u64 = 32 << 10;

/// The source's position, the number of records, the records, and ids.
type JournalEntry<Items> = (Bytes, u64, Items, Bytes);

/// Reads one entry into `out`.
pub(super) async fn read_entry<T: Data>(
    journal: &Arc<dyn Journal>,
    entry: u64,
    out: &mut Outbox<T>,
) -> Result {
    (_, out.count, out.items, _) = journal
        .read(entry, decoded::<JournalEntry<Vec<OutboxItem<T>>>>)
        .await?;
    Ok(())
}

/// The source's position at the journal's end, and the ids that it had seen by then.
pub(super) async fn last_position(journal: &Arc<dyn Journal>) -> Result<(Option<Bytes>, SeenIds)> {
    let mut position = None;
    let mut seen = SeenIds::default();
    let mut entries = stream::iter(journal.last_segment())
        .map(|entry| journal.read(entry, decoded::<JournalEntry<IgnoredAny>>))
        .buffered(8);
    while let Some((after, _, _, ids)) = entries.try_next().await? {
        seen.restore(&ids);
        position = Some(after).filter(|after| !after.is_empty());
    }
    Ok((position, seen))
}

/// Adds an entry with no records, and gives the ids back.
pub(super) async fn append_position(
    journal: &Arc<dyn Journal>,
    position: Option<Bytes>,
    seen: SeenIds,
) -> Result<SeenIds> {
    let encode = |(position, seen): &mut (Bytes, SeenIds), first| {
        encoded(&(
            position,
            0_u64,
            Vec::<OutboxItem<()>>::new(),
            Bytes::from(seen.save(first)),
        ))
    };
    let ((_, seen), _) = journal
        .append((position.unwrap_or_default(), seen), encode)
        .await?;
    Ok(seen)
}

pub(super) struct JournalWriter<T> {
    entries: mpsc::Receiver<Outbox<T>>,
    /// Dropping it stops the pump.
    running: oneshot::Sender<()>,
    task: Option<JoinHandle<Result>>,
    /// How many records the pipeline last had room for in one read.
    room: Arc<AtomicUsize>,
}

impl<T: Data> JournalWriter<T> {
    pub(super) fn start(
        source: Box<dyn SourceReader<T>>,
        journal: Arc<dyn Journal>,
        metrics: Arc<ActorMetrics>,
        actor: Arc<ActorName>,
        limits: ReadLimits,
        seen: SeenIds,
    ) -> Self {
        let (sender, entries) = mpsc::channel(2);
        let (running, stop) = oneshot::channel();
        let room = Arc::new(AtomicUsize::new(limits.room));
        let work = WriterTask {
            source,
            journal,
            metrics,
            room: room.clone(),
            least_read: limits.rate,
            out: Outbox {
                seen,
                ..Outbox::new(limits)
            },
            linger_until: None,
        };
        let writing = actor.watched(catch_async(work.run(sender, stop)));
        // The source is gone with the pump, so a rollback does not help. A cluster's does, because
        // it makes a new source.
        let last = |cause: Error| {
            if cause.kind() == ErrorKind::Interrupted {
                cause
            } else {
                Error::permanent(&cause).with_source(cause)
            }
        };
        let task = tokio::task::spawn_local(async move { writing.await.flatten().map_err(last) });
        Self {
            entries,
            running,
            task: Some(task),
            room,
        }
    }

    /// The next entry, or nothing at the end of input.
    pub(super) async fn next(&mut self, room: usize) -> Result<Option<Outbox<T>>> {
        self.room.store(room, Relaxed);
        let entry = self.entries.recv().await;
        let Some(task) = self.task.as_mut().filter(|_| entry.is_none()) else {
            return Ok(entry);
        };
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

struct WriterTask<T> {
    source: Box<dyn SourceReader<T>>,
    journal: Arc<dyn Journal>,
    metrics: Arc<ActorMetrics>,
    room: Arc<AtomicUsize>,
    /// What the pipeline's rate allows for one read, when the journal is quick.
    least_read: Option<usize>,
    out: Outbox<T>,
    /// When the next read may begin, if not at once.
    linger_until: Option<Instant>,
}

impl<T: Data> WriterTask<T> {
    async fn run(
        mut self,
        entries: mpsc::Sender<Outbox<T>>,
        mut stop: oneshot::Receiver<()>,
    ) -> Result {
        loop {
            self.out.limits.room = self.room.load(Relaxed);
            let status = tokio::select! {
                biased;
                _ = &mut stop => None,
                status = self.source.read(&mut self.out) => Some(status?),
            };
            if status.is_none() {
                self.source.stop(&mut self.out).await?;
            }
            let first = self.persist().await?;
            let mut held = None;
            if first.is_some()
                && tokio::time::timeout(PAUSE_TIMEOUT, entries.reserve())
                    .await
                    .is_err()
            {
                self.source.pause(&mut self.out).await?;
                held = self.persist().await?;
            }
            for entry in [first, held].into_iter().flatten() {
                // If the pipeline has stopped listening, the entry waits in the journal for the
                // next run.
                let _ = entries.send(entry).await;
            }
            if status != Some(SourceStatus::More) {
                return Ok(());
            }
            match self.linger_until.take() {
                Some(until) => tokio::time::sleep_until(until).await,
                None => tokio::task::coop::consume_budget().await,
            }
        }
    }

    /// Journals what is in the outbox, if anything, and commits. Even a read with no records may
    /// have dropped copies.
    async fn persist(&mut self) -> Result<Option<Outbox<T>>> {
        let position = self.source.position().encode()?;
        let mut entry = None;
        if !self.out.items.is_empty() {
            let fresh = Outbox::new(self.out.limits);
            let mut out = std::mem::replace(&mut self.out, fresh);
            out.items
                .insert(0, OutboxItem::ReadAt(Clock::SYSTEM.micros()));
            let encode = |(position, out): &mut (Bytes, Outbox<T>), first| {
                encoded(&(
                    position,
                    out.count,
                    &out.items,
                    Bytes::from(out.seen.save(first)),
                ))
            };
            let began = Instant::now();
            let ((_, mut out), written) =
                self.journal.append((position.clone(), out), encode).await?;
            if let Some(stats) = &mut *self.metrics.journal.lock() {
                stats.entries += 1;
                stats.bytes += written.bytes;
                stats.took += began.elapsed();
                stats.segments = written.segments;
            }
            self.out.seen = std::mem::take(&mut out.seen);
            // Waiting gathers nothing if the sender is waiting too, or if a limit has cut the read
            // short.
            let gathers = written.bytes < SMALL_BYTES
                && !out.awaits_commit
                && out.limits.rate.is_none()
                && !out.is_full();
            self.linger_until = gathers.then(|| began + self.journal.linger());
            self.keep_up_with_rate(began.elapsed());
            entry = Some(out);
        }
        self.source.commit(&position).await.map(|()| entry)
    }

    /// Has the next read take at least what the rate allows in the time of an append. A journal in
    /// S3 would otherwise hold the source far below its rate.
    fn keep_up_with_rate(&mut self, append_took: Duration) {
        let (Some(per_second), Some(least_read)) = (self.out.limits.per_second, self.least_read)
        else {
            return;
        };
        let due = per_second * append_took.min(PAUSE_TIMEOUT).as_secs_f64();
        self.out.limits.rate = Some(least_read.max(due.ceil() as usize));
    }
}
