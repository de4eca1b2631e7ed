//! An operator's typed output: gathers records into batches that are bounded in count and in bytes.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    rc::Rc,
    task::{Context, Poll},
};

use super::{Barrier, Packet, Sequence, router::OutputRouter, task_context::TaskContext};
use crate::{
    base::NO_TIME,
    data::{Batch, Data, Stamp, size_of_encoded},
    metrics::Activity,
};

/// A batch is full at about this many bytes of encoded records.
pub(crate) const BATCH_BYTES: usize = 512 << 10;

/// Weighing every record would cost as much as encoding it, so one in at most this many is weighed.
const MEASURE_EVERY: usize = 64;

/// Where an operator puts its results. Clones share one buffer.
pub struct Output<T>(Rc<OutputBuffer<T>>);

impl<T> Clone for Output<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

struct OutputBuffer<T> {
    open: RefCell<OpenBatch<T>>,
    router: RefCell<OutputRouter>,
    watermark: Cell<i64>,
    task_context: Rc<TaskContext>,
    batch_size: usize,
    /// Dead letters are counted apart from results.
    counted: bool,
}

struct OpenBatch<T> {
    batch: Batch<T>,
    direct: Vec<u32>,
    bytes: usize,
    measured: usize,
    measure_at: usize,
    /// The size of the batch before, as a guess for this one.
    expected: usize,
}

impl<T: Data> Output<T> {
    pub(crate) fn new(
        router: OutputRouter,
        task_context: Rc<TaskContext>,
        batch_size: usize,
        counted: bool,
    ) -> Self {
        let open = OpenBatch {
            batch: Batch::with_capacity(0),
            direct: Vec::new(),
            bytes: 0,
            measured: 0,
            measure_at: 1,
            expected: 0,
        };
        let open = open.into();
        let router = router.into();
        let watermark = NO_TIME.into();
        Self(Rc::new(OutputBuffer {
            open,
            router,
            watermark,
            task_context,
            batch_size,
            counted,
        }))
    }

    pub(crate) fn port(&self) -> Rc<dyn OutputPort> {
        self.0.clone()
    }

    /// Adds a record. If that filled a batch it returns `true`, and the caller should await
    /// [`ready`](Self::ready) before it adds many more.
    #[inline(always)]
    pub fn push(&self, record: T, stamp: Stamp) -> bool {
        let mut open = self.0.open.borrow_mut();
        open.batch.push(record, stamp);
        if open.batch.records.len() < open.measure_at || !open.measure(self.0.batch_size) {
            return false;
        }
        drop(open);
        self.0.send_open_batch(false);
        true
    }

    /// As [`push`](Self::push), to one instance of a consumer that is routed directly.
    pub fn push_to(&self, instance: usize, record: T, stamp: Stamp) -> bool {
        {
            let open = &mut *self.0.open.borrow_mut();
            open.direct.resize(open.batch.records.len(), 0);
            open.direct.push(instance as u32);
        }
        self.push(record, stamp)
    }

    /// Adds a record, and waits if the consumer has no room.
    #[inline]
    pub async fn emit(&self, record: T, stamp: Stamp) {
        if self.push(record, stamp) {
            self.ready().await;
        }
    }

    /// Adds a whole batch without copying it. The caller keeps it within bounds.
    pub fn send(&self, batch: Batch<T>) {
        if batch.records.is_empty() {
            return;
        }
        if !self.0.open.borrow().batch.records.is_empty() {
            self.0.send_open_batch(false);
        }
        // It stays open, so that it can leave in one packet with the end of its turn.
        let mut open = self.0.open.borrow_mut();
        open.measured = batch.records.len();
        open.bytes = BATCH_BYTES;
        open.batch = batch;
    }

    /// Waits until the full batches have left, and lets the thread's other actors run.
    pub async fn ready(&self) {
        let task_context = &self.0.task_context;
        if self.0.is_clear() {
            task_context.yield_if_due().await;
        } else {
            task_context
                .timed_as(Activity::Blocked, poll_fn(|cx| self.0.poll_clear(cx)))
                .await;
        }
    }
}

impl<T: Data> OpenBatch<T> {
    /// Takes the newest record's size for all since the last weighing, and says whether the batch
    /// is full.
    #[cold]
    #[inline(never)]
    fn measure(&mut self, batch_size: usize) -> bool {
        let count = self.batch.records.len();
        let size = self
            .batch
            .records
            .last()
            .map_or(0, |record| size_of_encoded(record, BATCH_BYTES));
        let size = size.max(size_of::<T>()).max(1);
        self.bytes += size * (count - self.measured);
        self.measured = count;
        if count >= batch_size || self.bytes >= BATCH_BYTES {
            return true;
        }
        if count == 1 {
            self.batch.records.reserve(self.expected);
            self.batch.stamps.reserve(self.expected);
        }
        self.measure_at =
            batch_size.min(count + ((BATCH_BYTES - self.bytes) / size).clamp(1, MEASURE_EVERY));
        false
    }
}

impl<T: Data> OutputBuffer<T> {
    /// Sends what has gathered, with the watermark and the end of the turn where those are due.
    #[inline(never)]
    fn send_open_batch(&self, ends_sequence: bool) {
        let sequence = self.task_context.sequence.get().map(|sequence| Sequence {
            last: ends_sequence,
            ..sequence
        });
        let (batch, direct) = {
            let open = &mut *self.open.borrow_mut();
            let count = open.batch.records.len();
            if count > 0 {
                open.bytes = 0;
                open.measured = 0;
                open.measure_at = 1;
                open.expected = count + count / 8;
            }
            let batch =
                (count > 0).then(|| std::mem::replace(&mut open.batch, Batch::with_capacity(0)));
            (batch, std::mem::take(&mut open.direct))
        };
        // Between turns, only a turn's end may carry a watermark: receivers take it to cover all
        // earlier turns.
        let watermark = if self.task_context.is_sequenced && !ends_sequence {
            NO_TIME
        } else {
            self.watermark.replace(NO_TIME)
        };
        if batch.is_none() && watermark == NO_TIME && !ends_sequence {
            return;
        }
        if let Some(batch) = batch.as_ref().filter(|_| self.counted) {
            self.task_context.metrics.add_out(batch.count());
        }
        let packet = Packet {
            batch: batch.map(Into::into),
            sequence,
            watermark,
        };
        self.router
            .borrow_mut()
            .send(packet, &direct, self.task_context.permit.borrow().clone());
    }
}

/// An output as its actor sees it, without the type.
pub(crate) trait OutputPort {
    fn flush(&self);
    fn end_sequence(&self);
    /// The watermark leaves with the next batch or flush.
    fn set_watermark(&self, watermark: i64);
    fn send_barrier(&self, barrier: Barrier);
    fn send_end(&self);
    /// The results in the open batch. Dead letters are none.
    fn unsent_results(&self) -> u64;
    fn is_clear(&self) -> bool;
    fn poll_clear(&self, cx: &Context<'_>) -> Poll<()>;
}

impl<T: Data> OutputPort for OutputBuffer<T> {
    fn flush(&self) {
        self.send_open_batch(false);
    }

    fn end_sequence(&self) {
        self.send_open_batch(true);
    }

    fn set_watermark(&self, watermark: i64) {
        self.watermark.set(watermark);
    }

    fn send_barrier(&self, barrier: Barrier) {
        self.send_open_batch(false);
        self.router.borrow_mut().send_barrier(barrier);
    }

    fn send_end(&self) {
        self.send_open_batch(false);
        self.router.borrow_mut().send_end();
    }

    fn unsent_results(&self) -> u64 {
        if self.counted {
            self.open.borrow().batch.count()
        } else {
            0
        }
    }

    fn is_clear(&self) -> bool {
        self.router.borrow().is_clear()
    }

    fn poll_clear(&self, cx: &Context<'_>) -> Poll<()> {
        self.router.borrow_mut().poll_clear(cx)
    }
}
