//! Sends what a source has read downstream, as stamped batches with sequence numbers.
//!
//! # Invariants
//!
//! - Sequence numbers count from zero in each deployment, with no gaps.
//! - A batch holds records of one partition.
//! - With event time, each sequence number is announced to the aligner before it is sent. A
//!   partition that closes or goes idle takes a number too, so that the event keeps its place among
//!   the records.

use std::{
    collections::BTreeMap,
    task::{self, Poll},
};

use super::{outbox::OutboxItem, partitions::Partitions};
use crate::{
    base::NO_TIME,
    channel::{BATCH_BYTES, Output, Sequence},
    data::{Batch, Data, Stamp, size_of_encoded},
    operator::{Context, EventTimeSnapshot, Setup, SourceEvent, SourceProgress},
};

/// The partition of records that were sent in again.
const RESENT_PARTITION: &str = "(sent again)";

pub(super) struct SourceEmitter<T> {
    out: Output<T>,
    /// `None` if the source's records get no event time.
    progress: Option<SourceProgress>,
    next_sequence: u64,
    pub(super) partitions: Partitions,
}

impl<T: Data> SourceEmitter<T> {
    pub(super) fn new(setup: &Setup) -> Self {
        let progress = setup.source_progress();
        Self {
            out: setup.output(0),
            partitions: Partitions::new(progress.clone(), setup.idle_timeout()),
            progress,
            next_sequence: 0,
        }
    }

    /// Tells the aligner that the source has named its first partitions, and goes on from this
    /// watermark.
    pub(super) fn open(&self, watermark: i64) {
        if let Some(progress) = &self.progress {
            progress.open(watermark);
        }
    }

    /// Ready unless watermark alignment has paused every partition.
    pub(super) fn poll_may_read(&self, task: &task::Context<'_>) -> Poll<()> {
        match &self.progress {
            Some(progress) => progress.poll_may_read(task),
            None => Poll::Ready(()),
        }
    }

    /// The watermark and the newest time of each partition, after all that has been sent.
    pub(super) async fn event_time(&self, cx: &Context) -> EventTimeSnapshot {
        match &self.progress {
            Some(progress) => {
                cx.as_idle(progress.snapshot_after(self.next_sequence))
                    .await
            }
            None => EventTimeSnapshot {
                watermark: NO_TIME,
                newest: BTreeMap::new(),
            },
        }
    }

    /// Sends the watermark downstream without a record.
    pub(super) async fn emit_watermark(&mut self, cx: &Context) {
        if self.progress.is_some() {
            self.emit_event(SourceEvent::Idle(Vec::new()), None, cx)
                .await;
        }
    }

    /// Reports the partitions that have been silent for the idle timeout, if there are any.
    pub(super) async fn emit_idle_partitions(&mut self, now: i64, cx: &Context) {
        let idle = self.partitions.check_idle(now, cx);
        if !idle.is_empty() {
            self.emit_event(SourceEvent::Idle(idle), None, cx).await;
        }
    }

    /// Sends the contents of an outbox, in batches of at most `batch_size` records.
    pub(super) async fn emit_items(
        &mut self,
        items: Vec<OutboxItem<T>>,
        batch_size: usize,
        cx: &Context,
    ) {
        let mut read_at = cx.clock().micros();
        for item in items {
            match item {
                OutboxItem::Partition(name) => self.switch_partition(name, cx).await,
                OutboxItem::Offset(offset) => self.partitions.seek(offset),
                OutboxItem::ReadAt(time) => read_at = time,
                OutboxItem::Closed(name) => self.close_partition(&name, cx).await,
                OutboxItem::Packed {
                    value,
                    count,
                    bytes,
                } => {
                    let pack = |first| Batch::packed(value, count, vec![first]);
                    self.emit_batch(read_at, count, bytes, pack, cx).await;
                }
                OutboxItem::Records(records) => {
                    self.emit_records(records, read_at, batch_size, cx).await
                }
            }
        }
    }

    /// Sends a dead letter's record again, in a partition of its own.
    pub(super) async fn emit_resent(&mut self, record: T, cx: &Context) {
        let current = std::mem::replace(&mut self.partitions.current, RESENT_PARTITION.to_owned());
        let pack = |stamp| Batch::new(vec![record], vec![stamp]);
        self.emit_batch(cx.clock().micros(), 1, 0, pack, cx).await;
        self.close_partition(RESENT_PARTITION, cx).await;
        self.partitions.current = current;
    }

    pub(super) async fn close_all_partitions(&mut self, cx: &Context) {
        while let Some(name) = self.partitions.first_name() {
            self.close_partition(&name, cx).await;
        }
    }

    /// Closes all partitions, and opens those that another input names. The watermark stays.
    pub(super) async fn replace_partitions(&mut self, named: &[String], cx: &Context) {
        self.close_all_partitions(cx).await;
        // A new partition holds the watermark back at once. Waiting for the records before it makes
        // the watermark at the switch the same in every run.
        self.event_time(cx).await;
        self.partitions.open_first(named, cx);
    }

    async fn switch_partition(&mut self, name: String, cx: &Context) {
        self.partitions.add(&name, cx);
        // Until the source names a partition, its id stands in for one. That one must not hold back
        // the watermark afterwards.
        if name != cx.id() && self.partitions.is_unused(cx.id()) {
            self.close_partition(cx.id(), cx).await;
        }
        self.partitions.current = name;
    }

    async fn close_partition(&mut self, name: &str, cx: &Context) {
        if let Some(partition) = self.partitions.remove(name)
            && self.progress.is_some()
        {
            self.emit_event(SourceEvent::Closed { partition }, None, cx)
                .await;
        }
    }

    /// Cuts records into batches. The first record of a batch stands for the size of the others.
    async fn emit_records(
        &mut self,
        records: Vec<T>,
        read_at: i64,
        batch_size: usize,
        cx: &Context,
    ) {
        let mut rest = records.into_iter();
        while let Some(next) = rest.as_slice().first() {
            let encoded_bytes = size_of_encoded(next, BATCH_BYTES);
            let record_bytes = encoded_bytes.max(size_of::<T>()).max(1);
            let max_records = (BATCH_BYTES / record_bytes).clamp(1, batch_size);
            let records: Vec<_> = rest.by_ref().take(max_records).collect();

            let count = records.len() as u64;
            let bytes = record_bytes * records.len();
            let pack = |first: Stamp| {
                let stamps = (0..count).map(|index| first.advanced(index)).collect();
                Batch::new(records, stamps)
            };
            self.emit_batch(read_at, count, bytes, pack, cx).await;
        }
    }

    /// Sends `count` records of the current partition, as the batch that `pack` makes from the
    /// first one's stamp.
    async fn emit_batch(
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
        self.emit_event(event, Some(pack(first)), cx).await;
    }

    /// Gives an event the next sequence number, sends it, and waits until it has left.
    async fn emit_event(&mut self, event: SourceEvent, batch: Option<Batch<T>>, cx: &Context) {
        let number = self.next_sequence;
        self.next_sequence += 1;
        if let Some(progress) = &self.progress {
            progress.announce(number, event);
        }

        cx.set_sequence(Some(Sequence { number, last: true }));
        if let Some(batch) = batch {
            self.out.send(batch);
        }
        cx.end_sequence();
        cx.ready().await;
    }
}
