//! Reads a source that cannot rewind, journals what it gives, and has it acknowledge that.
//!
//! # Invariants
//!
//! - A batch is in the journal before the source's `commit` is called and before the pipeline sees
//!   the batch.
//! - An entry holds the source's position after it, so the source resumes from the journal's end,
//!   not a checkpoint. The position is empty in an entry from before the source was first opened.
//! - The first entry of a segment holds all remembered ids, and each other entry the new ones.
//! - The writer stays only a few entries ahead of the pipeline.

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

/// The most entries that are read at once when a source resumes.
const CONCURRENT_READS: usize = 8;

/// The most entries that wait for the pipeline to take them.
const QUEUED_ENTRIES: usize = 2;

/// The source's position, the number of records, the outbox's items, and message ids. It is a tuple
/// because journals store an entry as an array, without field names.
pub(super) type JournalEntry<Items> = (Bytes, u64, Items, Bytes);

/// Encodes a [`JournalEntry`].
fn encode_entry<T: Data>(
    position: &Bytes,
    count: u64,
    items: &[OutboxItem<T>],
    ids: Vec<u8>,
) -> Result<Vec<u8>> {
    encoded(&(position, count, items, Bytes::from(ids)))
}

/// Reads one entry into `out`.
pub(super) async fn read_entry<T: Data>(
    journal: &Arc<dyn Journal>,
    entry: u64,
    out: &mut Outbox<T>,
) -> Result {
    let decode = decoded::<JournalEntry<Vec<OutboxItem<T>>>>;
    let (_position, count, items, _ids) = journal.read(entry, decode).await?;
    out.count = count;
    out.items = items;
    Ok(())
}

/// The source's position at the journal's end, and the ids that it had seen by then.
pub(super) async fn last_position(journal: &Arc<dyn Journal>) -> Result<(Option<Bytes>, SeenIds)> {
    let mut position = None;
    let mut seen = SeenIds::default();
    let mut entries = stream::iter(journal.last_segment())
        .map(|entry| journal.read(entry, decoded::<JournalEntry<IgnoredAny>>))
        .buffered(CONCURRENT_READS);
    while let Some((position_after, _count, _items, ids)) = entries.try_next().await? {
        seen.restore(&ids);
        position = (!position_after.is_empty()).then_some(position_after);
    }
    Ok((position, seen))
}

/// Adds an entry with no records, and gives the ids back.
pub(super) async fn append_position(
    journal: &Arc<dyn Journal>,
    position: Option<Bytes>,
    seen: SeenIds,
) -> Result<SeenIds> {
    let encode = |(position, seen): &mut (Bytes, SeenIds), starts_segment| {
        encode_entry::<()>(position, 0, &[], seen.save(starts_segment))
    };
    let entry = (position.unwrap_or_default(), seen);
    let ((_position, seen), _appended) = journal.append(entry, encode).await?;
    Ok(seen)
}

/// The source is dropped with a writer that fails, so a rollback would not help. A cluster's
/// failover does, because it makes a new source.
fn permanent_unless_interrupted(cause: Error) -> Error {
    if cause.kind() == ErrorKind::Interrupted {
        cause
    } else {
        Error::permanent(&cause).with_source(cause)
    }
}

/// The pipeline's end of a [`WriterTask`].
pub(super) struct JournalWriter<T> {
    entries: mpsc::Receiver<Outbox<T>>,
    /// Dropping it stops the task.
    running: oneshot::Sender<()>,
    /// `None` once the task's outcome has been taken.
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
        let (sender, entries) = mpsc::channel(QUEUED_ENTRIES);
        let (running, stop) = oneshot::channel();
        let room = Arc::new(AtomicUsize::new(limits.room));
        let writer = WriterTask {
            source,
            journal,
            metrics,
            room: room.clone(),
            min_allowance: limits.rate,
            out: Outbox {
                seen,
                ..Outbox::new(limits)
            },
            linger_until: None,
        };

        let writing = actor.watched(catch_async(writer.run(sender, stop)));
        let task = tokio::task::spawn_local(async move {
            let outcome = writing.await.flatten();
            outcome.map_err(permanent_unless_interrupted)
        });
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
        if let Some(entry) = self.entries.recv().await {
            return Ok(Some(entry));
        }
        let Some(task) = &mut self.task else {
            return Ok(None);
        };

        // The task is awaited in place, which keeps its error if a rollback drops this future.
        let outcome = task.await.map_err(Error::permanent).flatten();
        self.task = None;
        outcome.map(|()| None)
    }

    /// Stops the source, and waits until the records that it still held are in the journal.
    pub(super) async fn stop(self) -> Result {
        drop(self.running);
        drop(self.entries);
        match self.task {
            Some(task) => task.await.map_err(Error::permanent)?,
            None => Ok(()),
        }
    }
}

/// Owns the source, and reads it into the journal. It outlives rollbacks.
struct WriterTask<T> {
    source: Box<dyn SourceReader<T>>,
    journal: Arc<dyn Journal>,
    metrics: Arc<ActorMetrics>,
    room: Arc<AtomicUsize>,
    /// What the pipeline's rate allows for one read, when the journal is quick.
    min_allowance: Option<usize>,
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

            let entry = self.persist().await?;
            let mut entry_at_pause = None;
            if entry.is_some() && is_stalled(&entries).await {
                self.source.pause(&mut self.out).await?;
                entry_at_pause = self.persist().await?;
            }
            for entry in [entry, entry_at_pause].into_iter().flatten() {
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

    /// Journals what is in the outbox, if anything, and commits. A read with no records is
    /// committed too, because it may have dropped duplicates that must be acknowledged.
    async fn persist(&mut self) -> Result<Option<Outbox<T>>> {
        let position = self.source.position().encode()?;
        let entry = if self.out.items.is_empty() {
            None
        } else {
            Some(self.append_outbox(position.clone()).await?)
        };
        self.source.commit(&position).await?;
        Ok(entry)
    }

    /// Appends the outbox to the journal, and returns it for the pipeline.
    async fn append_outbox(&mut self, position: Bytes) -> Result<Outbox<T>> {
        let empty = Outbox::new(self.out.limits);
        let mut out = std::mem::replace(&mut self.out, empty);
        let read_at = OutboxItem::ReadAt(Clock::SYSTEM.micros());
        out.items.insert(0, read_at);

        let encode = |(position, out): &mut (Bytes, Outbox<T>), starts_segment| {
            let ids = out.seen.save(starts_segment);
            encode_entry(position, out.count, &out.items, ids)
        };
        let began = Instant::now();
        let ((_position, mut out), appended) = self.journal.append((position, out), encode).await?;
        self.out.seen = std::mem::take(&mut out.seen);
        self.metrics
            .source
            .set_journal_end(self.journal.extent().end);

        if let Some(stats) = &mut *self.metrics.journal.lock() {
            stats.entries += 1;
            stats.bytes += appended.bytes;
            stats.took += began.elapsed();
            stats.segments = appended.segments;
        }

        // Lingering gains no records if the producer is waiting too, or if a limit has cut the read
        // short.
        let should_linger = appended.bytes < SMALL_BYTES
            && !out.awaits_commit
            && out.limits.rate.is_none()
            && !out.is_full();
        self.linger_until = should_linger.then(|| began + self.journal.linger());
        self.keep_up_with_rate(began.elapsed());
        Ok(out)
    }

    /// Has the next read take at least what the rate allows in the time of an append. A journal in
    /// S3 would otherwise hold the source far below its rate.
    fn keep_up_with_rate(&mut self, append_took: Duration) {
        let Some(per_second) = self.out.limits.per_second else {
            return;
        };
        let Some(min_allowance) = self.min_allowance else {
            return;
        };
        let due = per_second * append_took.min(PAUSE_TIMEOUT).as_secs_f64();
        self.out.limits.rate = Some(min_allowance.max(due.ceil() as usize));
    }
}

/// Waits for room in the queue, and returns whether none came within [`PAUSE_TIMEOUT`].
async fn is_stalled<T>(entries: &mpsc::Sender<T>) -> bool {
    let room = tokio::time::timeout(PAUSE_TIMEOUT, entries.reserve()).await;
    room.is_err()
}
