//! Limits a source's records in flight to what the pipeline processes in a few seconds. Flink calls
//! this buffer debloating.
//!
//! Credits bound memory, but a barrier still waits behind every record that they admit. Behind a
//! slow operator that can take hours. So each read gets an [`InFlightPermit`], which travels with
//! its batches and with all that is made from them. When the last clone is dropped, the read is
//! fully processed, and the time that this took adjusts the limit.
//!
//! The limit begins low and doubles with each round trip, because nothing is known of the
//! pipeline's speed before its channels are full. A fast pipeline outgrows it within milliseconds.
//!
//! A permit does not cross to another node. It is dropped when that node gives back the batch's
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

/// A read that is processed in less than this time raises the limit.
const FAST_READ: Duration = Duration::from_secs(2);

/// A read that takes longer than this time lowers the limit.
const SLOW_READ: Duration = Duration::from_secs(4);

/// The time that a read should take once the limit has been lowered.
const TARGET_READ: Duration = Duration::from_secs(3);

/// The limit on one source's records in flight.
pub(crate) struct InFlightLimit(Arc<Mutex<InFlightState>>);

struct InFlightState {
    /// The number of records in flight at which the source stops reading.
    limit: u64,
    in_flight: u64,
    /// The number of reads that the limit is cut into, so that each instance of the next operator
    /// has work.
    reads_at_once: u64,
    /// Wakes the source when a read is fully processed.
    source_waker: Option<Waker>,
}

/// Stands for the records of one read. Clones share it.
#[derive(Clone)]
pub(crate) struct InFlightPermit {
    _read: Arc<InFlightRead>,
}

/// One read that is in flight. Dropping it frees its records and adjusts the limit.
struct InFlightRead {
    state: Arc<Mutex<InFlightState>>,
    started_at: Instant,
    records: u64,
    /// The number of records in flight when the read began, its own included.
    in_flight_at_start: u64,
    /// Whether the limit was holding the source back. If it was not, a fast read is no evidence
    /// that a higher limit would do.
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
            source_waker: None,
        };
        Self(Arc::new(state.into()))
    }

    /// Ready when the source may read, with the most records that it should take.
    pub(crate) fn poll_room(&self, task: &Context<'_>) -> Poll<usize> {
        let mut state = self.0.lock();
        if state.in_flight < state.limit {
            return Poll::Ready(state.read_size() as usize);
        }
        state.source_waker = Some(task.waker().clone());
        Poll::Pending
    }

    /// Counts the records of a read as in flight, until the permit and its clones are dropped.
    pub(crate) fn issue(&self, records: u64) -> InFlightPermit {
        let mut state = self.0.lock();
        state.in_flight += records;

        let is_large_read = 2 * records >= state.read_size();
        let is_near_limit = 2 * state.in_flight >= state.limit;
        let read = InFlightRead {
            state: self.0.clone(),
            started_at: Instant::now(),
            records,
            in_flight_at_start: state.in_flight,
            was_limited: is_large_read || is_near_limit,
        };
        InFlightPermit {
            _read: Arc::new(read),
        }
    }
}

impl Drop for InFlightRead {
    fn drop(&mut self) {
        let took = self.started_at.elapsed();
        let mut state = self.state.lock();
        state.in_flight -= self.records;

        if took > SLOW_READ {
            let scale = TARGET_READ.div_duration_f64(took);
            let target_limit = (self.in_flight_at_start as f64 * scale) as u64;
            state.limit = state.limit.min(target_limit).max(MIN_RECORDS);
        } else if took < FAST_READ && self.was_limited {
            state.limit += self.records;
        }

        if let Some(waker) = state.source_waker.take() {
            waker.wake();
        }
    }
}
