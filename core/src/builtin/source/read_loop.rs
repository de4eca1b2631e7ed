//! Decides when a source's next read begins and how much it may take, and drives that read.

use std::{
    sync::Arc,
    task::{self, Poll},
};

use bytes::Bytes;
use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::Instant,
};

use super::{
    SourceStatus,
    outbox::{Outbox, ReadLimits},
    partitions::Partitions,
    rate_limiter::RateLimiter,
    reader::{ReaderPosition, SourceReader},
};
use crate::{
    base::Result,
    channel::{InFlightLimit, InFlightPermit},
    data::Data,
    plan::Settings,
};

/// One reader serves all deployments of a run.
pub(super) type SharedReader<T> = Arc<Mutex<Box<dyn SourceReader<T>>>>;

/// How far a source has read.
pub(super) struct SourcePosition {
    pub(super) reader: ReaderPosition,
    /// For a journaled source, the first entry that the pipeline has not been given.
    pub(super) journal: Option<u64>,
    /// The position in the source's history, for as long as that is being read.
    pub(super) history: Option<ReaderPosition>,
}

impl SourcePosition {
    pub(super) fn of<T>(reader: &dyn SourceReader<T>) -> Self {
        Self {
            reader: reader.position(),
            journal: reader.journal_entry(),
            history: reader.history_position(),
        }
    }
}

/// The outcome of a read. Its records are in the outbox.
pub(super) struct CompletedRead {
    pub(super) status: SourceStatus,
    pub(super) position: SourcePosition,
}

/// Runs one read at a time, within the pipeline's rate and the limit on records in flight.
///
/// A read is a future of its own, so the actor can pass on barriers while the source waits.
pub(super) struct ReadLoop<T> {
    reader: SharedReader<T>,
    /// It is shared with the read under way, so that its records survive if that read is dropped.
    outbox: Arc<Mutex<Outbox<T>>>,
    under_way: Option<LocalBoxFuture<'static, Result<CompletedRead>>>,
    completed: Option<Result<CompletedRead>>,
    rate_limiter: RateLimiter,
    in_flight: InFlightLimit,
    /// Whether the next read waits for records in flight to be worked off.
    is_held_back: bool,
}

impl<T: Data> ReadLoop<T> {
    pub(super) fn new(reader: SharedReader<T>, settings: &Settings) -> Self {
        let rate_limiter = RateLimiter::new(settings.rate, settings.burst);
        let limits = ReadLimits {
            batch: settings.batch_size,
            per_second: settings.rate,
            rate: rate_limiter.allowance(),
            room: usize::MAX,
        };
        Self {
            reader,
            outbox: Arc::new(Mutex::new(Outbox::new(limits))),
            under_way: None,
            completed: None,
            rate_limiter,
            in_flight: InFlightLimit::new(settings.parallelism),
            is_held_back: false,
        }
    }

    /// Locks the reader. A read holds that lock, so none may be under way.
    pub(super) async fn lock_reader(&self) -> OwnedMutexGuard<Box<dyn SourceReader<T>>> {
        self.reader.clone().lock_owned().await
    }

    /// Locks the outbox. A read holds that lock, so none may be under way.
    pub(super) async fn lock_outbox(&self) -> OwnedMutexGuard<Outbox<T>> {
        self.outbox.clone().lock_owned().await
    }

    /// Starts the rate limiter's clock.
    pub(super) fn start(&mut self) {
        self.rate_limiter.start();
    }

    pub(super) fn is_reading(&self) -> bool {
        self.under_way.is_some()
    }

    pub(super) fn is_held_back(&self) -> bool {
        self.is_held_back
    }

    /// Ready when few enough records are in flight, with the most that the next read should give.
    pub(super) fn poll_room(&mut self, task: &task::Context<'_>) -> Poll<usize> {
        let room = self.in_flight.poll_room(task);
        self.is_held_back = room.is_pending();
        room
    }

    /// Begins a read of at most `room` records. It first commits the position `commit`, if that is
    /// given, and then waits until the rate allows it.
    pub(super) fn begin(
        &mut self,
        room: usize,
        commit: Option<Bytes>,
        partitions: &mut Partitions,
    ) {
        let paused = partitions.paused();
        let slowest = partitions.slowest();
        let not_before = self.rate_limiter.next_read();
        partitions.start_listening(not_before);

        let reader = self.reader.clone();
        let outbox = self.outbox.clone();
        self.under_way = Some(Box::pin(async move {
            let mut reader = reader.lock().await;
            let mut outbox = outbox.lock().await;
            if let Some(position) = commit {
                reader.commit(&position).await?;
            }
            if not_before > Instant::now() {
                tokio::time::sleep_until(not_before).await;
            }

            outbox.paused = paused;
            outbox.slowest = slowest;
            outbox.limits.room = room;
            let status = reader.read(&mut outbox).await?;
            Ok(CompletedRead {
                status,
                position: SourcePosition::of(&**reader),
            })
        }));
    }

    /// Drives the read under way. Once this is ready, [`take_completed`](Self::take_completed) has
    /// its outcome.
    pub(super) fn poll_read(&mut self, task: &mut task::Context<'_>) -> Poll<()> {
        let Some(read) = &mut self.under_way else {
            return Poll::Pending;
        };
        self.completed = Some(task::ready!(read.poll_unpin(task)));
        self.under_way = None;
        Poll::Ready(())
    }

    pub(super) fn take_completed(&mut self) -> Result<Option<CompletedRead>> {
        self.completed.take().transpose()
    }

    /// Counts this many records as in flight until the permit and all its clones are dropped.
    pub(super) fn issue_permit(&self, records: u64) -> Option<InFlightPermit> {
        (records > 0).then(|| self.in_flight.issue(records))
    }

    /// Charges this many records to the rate, and sets what the next read may take.
    pub(super) fn charge(&mut self, records: u64, limits: &mut ReadLimits) {
        self.rate_limiter.charge(records as usize);
        limits.rate = self.rate_limiter.allowance();
    }

    /// Drops the read under way.
    pub(super) fn cancel(&mut self) {
        self.under_way = None;
    }

    /// Drops the read under way, and has the source put what it still holds into the outbox.
    pub(super) async fn stop(&mut self) -> Result<SourcePosition> {
        self.cancel();
        let mut reader = self.reader.lock().await;
        reader.stop(&mut *self.outbox.lock().await).await?;
        Ok(SourcePosition::of(&**reader))
    }
}
