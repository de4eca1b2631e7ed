//! Limits a source's records in flight to what the pipeline works off in a few seconds. Flink calls
//! this buffer debloating.
//!
//! Credits bound memory, but a barrier still waits behind every record that they admit. Behind a
//! slow operator that can take hours. So each read gets a [`InFlightPermit`], which travels with
//! its batches and with all that is made from them. When the last copy is dropped, the read has
//! been worked off, and the time that took adjusts the limit.
//!
//! The limit begins low and doubles with each round trip, because nothing is known of the
//! pipeline's speed before its channels are full. A fast pipeline outgrows it within milliseconds.
//!
//! A ticket does not cross to another node. It is dropped when that node gives back the batch's
//! credit.

use std::{
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

/// The limit begins here, and never falls below it.
const MIN_RECORDS: u64 = 256;

/// A read that is worked off sooner raises the limit.
const FAST_READ: Duration = Duration::from_secs(2);

/// A read that takes longer lowers it, to what would take `TARGET_READ`.
const SLOW_READ: Duration = Duration::from_secs(4);
const TARGET_READ: Duration = Duration::from_secs(3);

/// One source's limit.
pub(crate) struct InFlightLimit(Arc<Mutex<InFlightState>>);

struct InFlightState {
    limit: u64,
    in_flight: u64,
    /// The limit is cut into so many reads that each instance of the next operator has work.
    reads_at_once: u64,
    source: Option<Waker>,
}

/// Stands for the records of one read. Clones share it.
#[derive(Clone)]
pub(crate) struct InFlightPermit {
    _read: Arc<InFlightRead>,
}

struct InFlightRead {
    state: Arc<Mutex<InFlightState>>,
    began: Instant,
    records: u64,
    /// The records in flight when it began, with its own.
    queue: u64,
    /// Whether the limit was holding the source back. If it was not, a quick read says nothing
    /// about a higher one.
    was_limited: bool,
}

impl InFlightState {
    fn read_size(&self) -> u64 {
        self.limit.div_ceil(self.reads_at_once)
    }
}

impl InFlightLimit {
    pub(crate) fn new(parallelism: usize) -> Self {
        let state = InFlightState {
            limit: MIN_RECORDS,
            in_flight: 0,
            reads_at_once: 2 * parallelism as u64,
            source: None,
        };
        Self(Arc::new(state.into()))
    }

    /// Ready when the source may read, with the most records that it should take.
    pub(crate) fn poll_room(&self, task: &Context<'_>) -> Poll<usize> {
        let mut state = self.0.lock();
        if state.in_flight < state.limit {
            return Poll::Ready(state.read_size() as usize);
        }
        state.source = Some(task.waker().clone());
        Poll::Pending
    }

    pub(crate) fn issue(&self, records: u64) -> InFlightPermit {
        let mut state = self.0.lock();
        state.in_flight += records;
        let was_limited = 2 * records >= state.read_size() || 2 * state.in_flight >= state.limit;
        let read = InFlightRead {
            state: self.0.clone(),
            began: Instant::now(),
            records,
            queue: state.in_flight,
            was_limited,
        };
        InFlightPermit {
            _read: Arc::new(read),
        }
    }
}

impl Drop for InFlightRead {
    fn drop(&mut self) {
        let took = self.began.elapsed();
        let mut state = self.state.lock();
        state.in_flight -= self.records;
        if took > SLOW_READ {
            let bearable = (self.queue as f64 * TARGET_READ.div_duration_f64(took)) as u64;
            state.limit = state.limit.min(bearable).max(MIN_RECORDS);
        } else if took < FAST_READ && self.was_limited {
            state.limit += self.records;
        }
        if let Some(source) = state.source.take() {
            source.wake();
        }
    }
}
