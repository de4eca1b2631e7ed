//! Runs a source: reads from it, sends on what it gives in turns, and saves and commits its
//! position.

use std::{
    collections::BTreeMap,
    sync::Arc,
    task::{self, Poll},
};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{FutureExt, future::LocalBoxFuture};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Mutex, oneshot},
    time::Instant,
};

use super::{
    SourceStatus,
    outbox::{Outbox, OutboxItem, ReadLimits},
    partitions::{Partitions, SavedPartitions},
    rate_limiter::RateLimiter,
    reader::{ReaderPosition, SourceReader},
};
use crate::{
    base::{END_OF_TIME, Error, NO_TIME, Result},
    channel::{BATCH_BYTES, Barrier, InFlightLimit, Output, Sequence},
    data::{AnyBatch, Batch, Data, Resend, Stamp, size_of_encoded},
    operator::{Context, Operator, Request, Setup, SourceEvent, SourceProgress},
    state::{Restored, Snapshot},
};

/// The partition of records that were sent in again.
const RESENT: &str = "(sent again)";

type SharedReader<T> = Arc<Mutex<Box<dyn SourceReader<T>>>>;

pub(crate) struct SourceOperator<T> {
    reader: SharedReader<T>,
    out: Output<T>,
    source_progress: Option<SourceProgress>,
    /// Shared with the read under way, so that it survives if that read is dropped.
    outbox: Arc<Mutex<Outbox<T>>>,
    reading: Option<LocalBoxFuture<'static, Result<CompletedRead>>>,
    read: Option<Result<CompletedRead>>,
    /// Not if its input had ended in an earlier run.
    opened: bool,
    /// Whether it will read no more.
    halted: bool,
    position: SourcePosition,
    /// The position at the latest barrier, and whether its checkpoint is published.
    to_commit: Option<(Bytes, bool)>,
    rate_limiter: RateLimiter,
    in_flight: InFlightLimit,
    /// Whether it waits for the records in flight to be worked off.
    is_held_back: bool,
    sequences: u64,
    partitions: Partitions,
    /// Those who wait for a record that they have sent in, with whether a barrier has followed it.
    resent: Vec<(oneshot::Sender<Result>, bool)>,
    /// The dead letters that it gives as soon as it may.
    resends: Vec<Resend>,
    /// Those that it has given since the last barrier.
    resent_letters: Vec<String>,
}

struct CompletedRead {
    status: SourceStatus,
    position: SourcePosition,
}

struct SourcePosition {
    own: ReaderPosition,
    journal: Option<u64>,
}

impl SourcePosition {
    fn of<T>(reader: &dyn SourceReader<T>) -> Self {
        Self {
            own: reader.position(),
            journal: reader.journal_entry(),
        }
    }
}

/// A source's share of a checkpoint.
#[derive(Serialize, Deserialize)]
struct SavedSource {
    position: Bytes,
    progress: Option<(u64, u64)>,
    current: String,
    watermark: i64,
    partitions: SavedPartitions,
}

fn no_record(cause: &serde_json::Error, cx: &Context) -> Error {
    Error::usage(format!(
        "it is no record of source `{id}`: {cause}",
        id = cx.id()
    ))
}

impl<T: Data> SourceOperator<T> {
    pub(crate) fn new(reader: SharedReader<T>, setup: &Setup) -> Self {
        let settings = setup.settings();
        let rate_limiter = RateLimiter::new(settings.rate, settings.burst);
        let limits = ReadLimits {
            batch: settings.batch_size,
            per_second: settings.rate,
            rate: rate_limiter.allowance(),
            room: usize::MAX,
        };
        let source_progress = setup.source_progress();
        let partitions = Partitions::new(source_progress.clone(), setup.idle_timeout());
        Self {
            reader,
            out: setup.output(0),
            source_progress,
            outbox: Arc::new(Outbox::new(limits).into()),
            reading: None,
            read: None,
            opened: false,
            halted: false,
            position: SourcePosition {
                own: ReaderPosition::saved(Bytes::new()),
                journal: None,
            },
            to_commit: None,
            rate_limiter,
            in_flight: InFlightLimit::new(settings.parallelism),
            is_held_back: false,
            sequences: 0,
            partitions,
            resent: Vec::new(),
            resends: Vec::new(),
            resent_letters: Vec::new(),
        }
    }

    async fn close_partition(&mut self, name: &str, cx: &Context) {
        let Some(partition_id) = self.partitions.remove(name) else {
            return;
        };
        if self.source_progress.is_some() {
            self.send_sequence(
                SourceEvent::Closed {
                    partition: partition_id,
                },
                None,
                cx,
            )
            .await;
        }
    }

    async fn send_sequence(&mut self, event: SourceEvent, batch: Option<Batch<T>>, cx: &Context) {
        if let Some(source_progress) = &self.source_progress {
            source_progress.announce(self.sequences, event);
        }
        cx.set_sequence(Some(Sequence {
            number: self.sequences,
            last: true,
        }));
        self.sequences += 1;
        if let Some(batch) = batch {
            self.out.send(batch);
        }
        cx.end_sequence();
        cx.ready().await;
    }

    /// Sends `count` records of the current partition, as the batch that `pack` makes from the
    /// first one's stamp.
    async fn send(
        &mut self,
        read_at: i64,
        count: u64,
        bytes: usize,
        pack: impl FnOnce(Stamp) -> Batch<T>,
        cx: &Context,
    ) {
        let Some((partition, first)) = self.partitions.advance(count, read_at, cx) else {
            return;
        };
        let event = SourceEvent::Records { partition, bytes };
        self.send_sequence(event, Some(pack(first)), cx).await;
    }

    /// Sends all that is in the outbox.
    async fn empty_outbox(&mut self, cx: &Context) {
        let mut outbox = self.outbox.clone().lock_owned().await;
        let items = std::mem::take(&mut outbox.items);
        let count = std::mem::take(&mut outbox.count);
        let limit = outbox.limits.batch;
        cx.set_permit((count > 0).then(|| self.in_flight.issue(count)));
        let mut read_at = cx.clock().micros();
        for item in items {
            match item {
                OutboxItem::Partition(name) => {
                    self.partitions.add(&name, cx);
                    // The partition that stands in until the source names one must not hold back
                    // the watermark.
                    if name != cx.id() && self.partitions.is_unused(cx.id()) {
                        self.close_partition(cx.id(), cx).await;
                    }
                    self.partitions.current = name;
                }
                OutboxItem::Offset(offset) => self.partitions.seek(offset),
                OutboxItem::ReadAt(time) => read_at = time,
                OutboxItem::Closed(name) => self.close_partition(&name, cx).await,
                OutboxItem::Packed {
                    value,
                    count,
                    bytes,
                } => {
                    self.send(
                        read_at,
                        count,
                        bytes,
                        |first| Batch::packed(value, count, vec![first]),
                        cx,
                    )
                    .await;
                }
                OutboxItem::Records(records) => {
                    let mut rest = records.into_iter();
                    while let Some(next) = rest.as_slice().first() {
                        let size = size_of_encoded(next, BATCH_BYTES)
                            .max(size_of::<T>())
                            .max(1);
                        let records: Vec<_> = rest
                            .by_ref()
                            .take((BATCH_BYTES / size).clamp(1, limit))
                            .collect();
                        let count = records.len() as u64;
                        let pack = |first: Stamp| {
                            Batch::new(
                                records,
                                (0..count).map(|index| first.advanced(index)).collect(),
                            )
                        };
                        self.send(read_at, count, size * count as usize, pack, cx)
                            .await;
                    }
                }
            }
        }
        cx.set_permit(None);
        if let Some(behind) = outbox.behind.take() {
            self.partitions.set_behind(behind);
        }
        if std::mem::take(&mut outbox.awaits_commit) && !cx.is_durable() && self.to_commit.is_none()
        {
            cx.request_checkpoint();
        }
        if let Some(progress) = outbox.progress.take() {
            *cx.metrics().progress.lock() = Some(progress);
        }
        self.rate_limiter.charge(count as usize);
        outbox.limits.rate = self.rate_limiter.allowance();
    }

    /// Gives a dead letter's record, in a partition of its own.
    async fn resend(&mut self, record: T, letter: String, cx: &Context) {
        let current = std::mem::replace(&mut self.partitions.current, RESENT.to_owned());
        self.send(
            cx.clock().micros(),
            1,
            0,
            |stamp| Batch::new(vec![record], vec![stamp]),
            cx,
        )
        .await;
        self.close_partition(RESENT, cx).await;
        self.partitions.current = current;
        self.resent_letters.push(letter);
        cx.request_checkpoint();
    }

    /// `room` is the most records that the read should give.
    fn begin_read(&mut self, room: usize) -> LocalBoxFuture<'static, Result<CompletedRead>> {
        let paused = self.partitions.paused();
        let slowest = self.partitions.slowest();
        let commit = self.to_commit.take_if(|(_, published)| *published);
        let reader = self.reader.clone();
        let outbox = self.outbox.clone();
        let at = self.rate_limiter.next_read();
        self.partitions.start_listening(at);
        Box::pin(async move {
            let mut reader = reader.lock().await;
            let mut outbox = outbox.lock().await;
            if let Some((position, _)) = commit {
                reader.commit(&position).await?;
            }
            if at > Instant::now() {
                tokio::time::sleep_until(at).await;
            }
            outbox.paused = paused;
            outbox.slowest = slowest;
            outbox.limits.room = room;
            let status = reader.read(&mut outbox).await?;
            Ok(CompletedRead {
                status,
                position: SourcePosition::of(&**reader),
            })
        })
    }

    async fn commit_now(&mut self) -> Result {
        match self.to_commit.take_if(|(_, published)| *published) {
            Some((position, _)) => self.reader.lock().await.commit(&position).await,
            None => Ok(()),
        }
    }

    /// Drops the read under way, and lets the source give up what it holds.
    async fn stop_reading(&mut self) -> Result<SourcePosition> {
        self.reading = None;
        let mut reader = self.reader.lock().await;
        reader.stop(&mut *self.outbox.lock().await).await?;
        Ok(SourcePosition::of(&**reader))
    }
}

#[async_trait(?Send)]
impl<T: Data> Operator for SourceOperator<T> {
    async fn start(&mut self, restored: Restored, cx: &Context) -> Result {
        let mut saved = restored.own::<SavedSource>()?;
        let mut reader = self.reader.clone().lock_owned().await;
        if let Some(saved) = saved.as_mut().filter(|_| restored.source.forgets_time) {
            saved.watermark = NO_TIME;
            for (_, newest) in saved.partitions.values_mut() {
                *newest = NO_TIME;
            }
        }
        let position = saved.as_ref().map(|saved| saved.position.clone());
        let watermark = saved.as_ref().map_or(NO_TIME, |saved| saved.watermark);
        *cx.metrics().progress.lock() = saved.as_ref().and_then(|saved| saved.progress);
        self.opened = !restored.has_ended() || (restored.source.may_reopen && reader.reopens());
        self.halted = !self.opened;
        if self.opened {
            if restored.source.is_given_up || (saved.is_none() && restored.source.journal.is_some())
            {
                reader.start_over(restored.source.journal);
            }
            reader.open(position.as_deref()).await?;
            self.position = SourcePosition::of(&**reader);
            if !reader.is_live() {
                self.partitions.disable_idleness();
            }
            let (partitions, current) = saved
                .map(|saved| (saved.partitions, saved.current))
                .unwrap_or_default();
            self.partitions
                .restore(partitions, current, &reader.partitions(), cx);
        } else {
            self.position = SourcePosition {
                own: ReaderPosition::saved(position.unwrap_or_default()),
                journal: restored.source.journal,
            };
            if restored.source.may_reopen {
                let reset = cx.plan().how_to_reset(cx.id());
                tracing::warn!(
                    pipeline = cx.plan().name,
                    "source `{id}` reads nothing, because its input ended in an earlier run; \
                     {reset} has it begin again",
                    id = cx.id()
                );
            }
        }
        self.resends = restored.source.resends;
        if let Some(source_progress) = &self.source_progress {
            source_progress.open(watermark);
        }
        Ok(())
    }

    /// After a recovery, the watermark goes out again before any record has come.
    async fn on_running(&mut self, cx: &Context) -> Result {
        self.rate_limiter.start();
        if self.source_progress.is_some() {
            self.send_sequence(SourceEvent::Idle(Vec::new()), None, cx)
                .await;
        }
        for Resend { record, letter, .. } in std::mem::take(&mut self.resends) {
            match T::deserialize(&record) {
                Ok(record) => self.resend(record, letter, cx).await,
                Err(cause) => {
                    cx.dead_letter(&record, cx.fresh_stamp(), no_record(&cause, cx))
                        .await?
                }
            }
        }
        if self.halted {
            cx.end();
        }
        Ok(())
    }

    fn is_held_back(&self) -> bool {
        self.is_held_back && !self.halted
    }

    async fn on_batch(&mut self, _: usize, _: AnyBatch, _: &Context) -> Result {
        Ok(())
    }

    fn poll_wake(&mut self, task: &mut task::Context<'_>, _: &Context) -> Poll<()> {
        if self.halted {
            return Poll::Pending;
        }
        if self.reading.is_none() {
            task::ready!(
                self.source_progress
                    .as_ref()
                    .map_or(Poll::Ready(()), |source_progress| source_progress
                        .poll_may_read(task))
            );
            let room = self.in_flight.poll_room(task);
            // A wake with nothing read ends the wait that is counted as blocked.
            if std::mem::replace(&mut self.is_held_back, room.is_pending()) && room.is_ready() {
                return Poll::Ready(());
            }
            self.reading = Some(self.begin_read(task::ready!(room)));
        }
        let Some(reading) = &mut self.reading else {
            return Poll::Pending;
        };
        self.read = Some(task::ready!(reading.poll_unpin(task)));
        self.reading = None;
        self.partitions.stop_listening();
        Poll::Ready(())
    }

    async fn on_wake(&mut self, cx: &Context) -> Result {
        let Some(CompletedRead { status, position }) = self.read.take().transpose()? else {
            return Ok(());
        };
        self.position = position;
        self.empty_outbox(cx).await;
        if status == SourceStatus::End {
            self.halted = true;
            cx.end();
        } else if self.deadline() != END_OF_TIME && cx.now() >= self.deadline() {
            // A busy partition must not keep a silent one from being noticed.
            self.on_deadline(cx.now(), cx).await?;
        }
        Ok(())
    }

    fn deadline(&self) -> i64 {
        if self.halted {
            END_OF_TIME
        } else {
            self.partitions.next_idle_check()
        }
    }

    async fn on_deadline(&mut self, now: i64, cx: &Context) -> Result {
        let idle = self.partitions.check_idle(now, cx);
        if !idle.is_empty() {
            self.send_sequence(SourceEvent::Idle(idle), None, cx).await;
        }
        Ok(())
    }

    async fn on_barrier(&mut self, barrier: Barrier, _: &Context) -> Result {
        self.halted |= barrier.last;
        for (_, covered) in &mut self.resent {
            *covered = true;
        }
        // A commit that is still waiting for the read to return is as good as this one will be.
        if self
            .to_commit
            .as_ref()
            .is_none_or(|(_, published)| !published)
            || barrier.last
        {
            self.to_commit = Some((self.position.own.encode()?, false));
        }
        Ok(())
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, cx: &Context) -> Result {
        let (watermark, newest) = match &self.source_progress {
            Some(source_progress) => cx.as_idle(source_progress.after(self.sequences)).await,
            None => (NO_TIME, BTreeMap::new()),
        };
        snapshot.journal = self.position.journal;
        snapshot.resent = std::mem::take(&mut self.resent_letters);
        let progress = *cx.metrics().progress.lock();
        snapshot.put(&SavedSource {
            position: self.position.own.encode()?,
            progress,
            current: self.partitions.current.clone(),
            watermark,
            partitions: self.partitions.save(&newest),
        })
    }

    async fn on_request(&mut self, request: Request, cx: &Context) -> Result {
        let Request::Resend(Resend { record, letter, .. }, answer) = request else {
            return Ok(());
        };
        let record = match T::deserialize(record) {
            _ if self.halted => Err(Error::permanent(format!(
                "source `{id}` has just ended or stopped; send it again",
                id = cx.id()
            ))),
            record => record.map_err(|cause| no_record(&cause, cx)),
        };
        match record {
            Ok(record) => {
                self.resend(record, letter, cx).await;
                self.resent.push((answer, false));
            }
            Err(refusal) => drop(answer.send(Err(refusal))),
        }
        Ok(())
    }

    async fn on_commit(&mut self, _: &Context) -> Result {
        for (answer, _) in self.resent.extract_if(.., |(_, covered)| *covered) {
            drop(answer.send(Ok(())));
        }
        if let Some((_, published)) = &mut self.to_commit {
            *published = self.opened;
        }
        if self.reading.is_none() {
            self.commit_now().await
        } else {
            Ok(())
        }
    }

    async fn on_end(&mut self, cx: &Context) -> Result {
        if !std::mem::replace(&mut self.halted, true) {
            self.position = self.stop_reading().await?;
            self.empty_outbox(cx).await;
        }
        while let Some(name) = self.partitions.first_name() {
            self.close_partition(&name, cx).await;
        }
        for (done, total) in cx.metrics().progress.lock().iter_mut() {
            *total = *done;
        }
        Ok(())
    }

    async fn close(&mut self, cx: &Context) -> Result {
        self.reading = None;
        self.commit_now().await?;
        // What the source gives up now is read again, from the checkpoint's position or from the
        // journal.
        if cx.is_ending() {
            Ok(())
        } else {
            self.stop_reading().await.map(drop)
        }
    }
}
