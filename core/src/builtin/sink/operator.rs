//! Runs a sink: two-phase commit, the supervisor's retries, and the latency histograms.
//!
//! # A sink that is full
//!
//! A sink that has asked for a checkpoint gets no more records until that checkpoint's barrier is
//! announced, and then only those ahead of the barrier. So what it holds back is bounded, however
//! long the coordinator is busy with other things.
//!
//! # A sink that is slow
//!
//! When a sink has kept an announced barrier waiting, the barrier *overtakes*: the records ahead of
//! it go into the backlog unwritten, and the checkpoint holds them, as Flink's unaligned
//! checkpoints do. They are written after the commit.

use std::{
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use async_trait::async_trait;
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::Instant,
};

use super::{Sink, SinkContext, backlog::Backlog};
use crate::{
    base::{END_OF_TIME, Error, Result, catch_async},
    channel::Barrier,
    data::{AnyBatch, Batch, to_json},
    job::Restarter,
    operator::{Context, Operator, Setup},
    state::{Restored, Snapshot},
};

/// A barrier overtakes once writes have kept it waiting this long.
const OVERTAKE_AFTER: Duration = Duration::from_secs(2);

/// With a backlog of this size, the barrier waits for room.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// If no records come for this many milliseconds while a barrier overtakes, the barrier is held up
/// elsewhere, and writing goes on.
const OVERTAKING_GAP: i64 = 200;

pub(super) struct SinkOperator<S: Sink> {
    sink: OwnedMutexGuard<S>,
    restarter: Restarter,
    context: SinkContext,
    /// The state that the sink has prepared and not yet committed.
    prepared: Option<S::State>,
    backlog: Backlog<S::Record>,
    /// Whether records were written since the last flush.
    needs_flush: bool,
    /// Whether the sink has asked for a checkpoint since the last one.
    is_full: bool,
    /// While a barrier is announced, how long writes have kept it waiting.
    barrier_delay: Option<Duration>,
    /// How long the latest write took. A barrier may have been announced during it, so it counts
    /// towards that barrier's delay.
    latest_write: Duration,
    /// Whether a barrier may overtake. That needs a state folder. It is also off while a poison
    /// record is sought, which is found only if records are written as they come.
    may_overtake: bool,
    /// Whether the backlog waits for the commit of the checkpoint that holds it. After the last
    /// checkpoint it waits for good.
    is_paused: bool,
    /// When records last came or were written, by the wall clock.
    last_active: i64,
}

/// Repeats a call on the sink, reconnecting in between, until it succeeds or the supervisor gives
/// up.
macro_rules! retry {
    ($operator:ident, $call:expr) => {
        loop {
            match $call.await {
                Ok(value) => break value,
                Err(cause) => $operator.reconnect(cause).await?,
            }
        }
    };
}

impl<S: Sink> SinkOperator<S> {
    /// One sink serves all deployments, and each deployment is gone before the next begins.
    pub(super) fn new(sink: Arc<Mutex<S>>, setup: &Setup) -> Result<Self> {
        Ok(Self {
            sink: sink.try_lock_owned().map_err(Error::permanent)?,
            restarter: setup.restarter(),
            context: SinkContext {
                is_durable: setup.backend.is_some(),
                is_rewound: false,
                is_committed: false,
                fence: setup.fence(),
                barrier: Barrier { id: 0, last: false },
                has_ended: false,
                pre_commit_actions: Vec::new(),
                outputs: Vec::new(),
            },
            prepared: None,
            backlog: Backlog::new(setup.settings().batch_size),
            needs_flush: false,
            is_full: false,
            barrier_delay: None,
            latest_write: Duration::ZERO,
            may_overtake: false,
            is_paused: false,
            last_active: 0,
        })
    }

    fn is_overtaking(&self) -> bool {
        let is_overdue = self
            .barrier_delay
            .is_some_and(|delay| delay >= OVERTAKE_AFTER);
        is_overdue && self.may_overtake && self.backlog.bytes() < MAX_BACKLOG_BYTES
    }

    fn waits_for_checkpoint(&self) -> bool {
        self.is_full && self.barrier_delay.is_none()
    }

    fn may_write(&self) -> bool {
        !self.is_paused && !self.waits_for_checkpoint() && !self.is_overtaking()
    }

    /// Gives the sink the oldest records of the backlog.
    async fn write_next(&mut self, cx: &Context) -> Result {
        let Some(mut unwritten) = self.backlog.pop() else {
            return Ok(());
        };
        let began = Instant::now();
        if unwritten.is_restored && cx.expects_panic() {
            self.write_one_by_one(unwritten.records, cx).await?;
        } else {
            retry!(self, self.sink.write(&mut unwritten.records));
        }
        self.latest_write = began.elapsed();
        if let Some(delay) = &mut self.barrier_delay {
            *delay += self.latest_write;
        }
        self.last_active = cx.now();
        self.needs_flush = true;

        self.dead_letter_refused(false, cx).await?;
        if !self.is_full && self.sink.wants_checkpoint() {
            self.is_full = true;
            cx.request_checkpoint();
        }

        let mut latencies = cx.metrics().latencies.lock();
        let latencies = latencies.get_or_insert_default();
        latencies.record(&unwritten.sample, unwritten.count, cx.clock().micros());
        Ok(())
    }

    /// Writes restored records one at a time, and makes dead letters of those that panic. Record
    /// isolation sees only the records that come from a channel, not those from a checkpoint.
    async fn write_one_by_one(&mut self, records: Vec<S::Record>, cx: &Context) -> Result {
        for record in records {
            let copy = to_json(&record);
            let mut single = vec![record];
            let write = async {
                retry!(self, self.sink.write(&mut single));
                Ok::<_, Error>(())
            };
            match catch_async(write).await {
                Ok(written) => written?,
                Err(panic) => cx.dead_letter(&copy, cx.fresh_stamp(), panic).await?,
            }
        }
        Ok(())
    }

    /// Makes dead letters of the records that the sink's destination would refuse.
    async fn without_refused(
        &self,
        batch: Batch<S::Record>,
        cx: &Context,
    ) -> Result<Batch<S::Record>> {
        let is_accepted = |record| self.sink.refusal(record).is_none();
        if batch.records.iter().all(is_accepted) {
            return Ok(batch);
        }

        let mut accepted = Batch::with_capacity(batch.records.len());
        for (record, stamp) in batch {
            match self.sink.refusal(&record) {
                Some(reason) => cx.dead_letter(&record, stamp, reason).await?,
                None => accepted.push(record, stamp),
            }
        }
        Ok(accepted)
    }

    /// Makes dead letters of the records that the destination has refused after they were written.
    async fn dead_letter_refused(&mut self, wait: bool, cx: &Context) -> Result {
        let refused = retry!(self, self.sink.take_refused(wait));
        for (record, reason) in refused {
            cx.dead_letter(&record, cx.fresh_stamp(), reason).await?;
        }
        Ok(())
    }

    async fn reconnect(&mut self, mut cause: Error) -> Result {
        loop {
            self.restarter.wait_to_retry(cause).await?;
            match self.sink.reconnect().await {
                Ok(()) => break,
                Err(again) => cause = again,
            }
        }
        self.restarter.recovered();
        Ok(())
    }
}

#[async_trait(?Send)]
impl<S: Sink> Operator for SinkOperator<S> {
    async fn check(&mut self, restored: &Restored) -> Result {
        let (prepared, backlog) = restored.own_and_rest()?;
        self.prepared = prepared;
        self.backlog.restore(backlog);
        self.context.is_rewound = restored.rewound;
        self.context.is_committed = restored.committed;

        self.context.fence.confirm().await?;
        while let Err(cause) = self.sink.check(self.prepared.as_ref(), &self.context).await {
            self.restarter.wait_to_retry(cause).await?;
        }
        Ok(())
    }

    async fn start(&mut self, restored: Restored, cx: &Context) -> Result {
        self.may_overtake = self.context.is_durable && !cx.expects_panic();
        self.context.fence.confirm().await?;
        while let Err(cause) = self.sink.open(self.prepared.as_ref(), &self.context).await {
            self.restarter.wait_to_retry(cause).await?;
        }
        self.restarter.recovered();

        // The restored state is committed again, unless that is known to have been done.
        if restored.committed {
            self.prepared = None;
        }
        self.on_commit(cx).await
    }

    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        let batch = self.without_refused(batch.into_typed(), cx).await?;
        self.backlog.push(batch);
        self.last_active = cx.now();
        Ok(())
    }

    fn takes_input(&self) -> bool {
        self.is_overtaking()
            || !(self.backlog.has_batch() || self.waits_for_checkpoint() || self.is_paused)
    }

    fn poll_wake(&mut self, _: &mut task::Context<'_>, _: &Context) -> Poll<()> {
        if self.backlog.has_batch() && self.may_write() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    async fn on_wake(&mut self, cx: &Context) -> Result {
        self.write_next(cx).await
    }

    fn deadline(&self) -> i64 {
        if self.is_overtaking() && !self.backlog.is_empty() {
            self.last_active + OVERTAKING_GAP
        } else {
            END_OF_TIME
        }
    }

    async fn on_deadline(&mut self, _: i64, cx: &Context) -> Result {
        self.write_next(cx).await
    }

    async fn on_idle(&mut self, cx: &Context) -> Result {
        if self.may_write() {
            self.write_next(cx).await?;
        }
        if std::mem::take(&mut self.needs_flush) {
            retry!(self, self.sink.flush());
        }
        Ok(())
    }

    /// The sink counts as drained when less than a batch is left for `finish_pending` to write.
    fn is_drained(&self) -> bool {
        self.backlog.is_empty() || (!self.backlog.has_batch() && self.may_write())
    }

    fn on_checkpoint_announced(&mut self, checkpoint: u64) {
        if checkpoint > self.context.barrier.id {
            self.barrier_delay = Some(self.latest_write);
        }
    }

    /// The barrier follows this, so refused records are awaited here. Their dead letters are then
    /// in the same checkpoint as the records.
    async fn finish_pending(&mut self, cx: &Context) -> Result {
        while !self.backlog.is_empty() && !self.is_overtaking() {
            self.write_next(cx).await?;
        }
        self.dead_letter_refused(true, cx).await
    }

    async fn on_input_validated(&mut self) -> Result {
        self.context.fence.confirm().await?;
        retry!(self, self.sink.input_proved());
        Ok(())
    }

    async fn on_barrier(&mut self, barrier: Barrier, cx: &Context) -> Result {
        self.context.barrier = barrier;
        self.context.has_ended = cx.is_ending() && self.backlog.is_empty();
        self.context.pre_commit_actions.clear();
        self.context.outputs.clear();

        self.may_overtake = self.context.is_durable && !cx.expects_panic();
        self.is_full = false;
        self.barrier_delay = None;
        self.is_paused = !self.backlog.is_empty();

        self.prepared = Some(retry!(self, self.sink.prepare(&mut self.context)));
        Ok(())
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, _: &Context) -> Result {
        snapshot.pre_commit_actions = std::mem::take(&mut self.context.pre_commit_actions);
        snapshot.outputs = std::mem::take(&mut self.context.outputs);
        if let Some(state) = &self.prepared {
            snapshot.put(state)?;
        }
        self.backlog.save(snapshot)
    }

    async fn on_commit(&mut self, _: &Context) -> Result {
        if let Some(state) = self.prepared.take() {
            self.context.fence.confirm().await?;
            retry!(self, self.sink.commit(&state));
        }
        if !self.context.barrier.last {
            self.is_paused = false;
        }
        Ok(())
    }

    async fn close(&mut self, _: &Context) -> Result {
        self.sink.close().await
    }
}
