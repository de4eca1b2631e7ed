//! What an actor's parts share: its current turn, and the account of its time.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{Sequence, in_flight::InFlightPermit};
use crate::{
    base::Clock,
    metrics::{Activity, ActorMetrics},
};

/// An actor that has held its thread this long lets the others run.
const TIME_SLICE: Duration = Duration::from_micros(100);

pub(crate) struct TaskContext {
    pub(crate) metrics: Arc<ActorMetrics>,
    pub(crate) is_sequenced: bool,
    pub(crate) sequence: Cell<Option<Sequence>>,
    /// That of the latest input, which goes with what the actor sends.
    pub(crate) permit: RefCell<Option<InFlightPermit>>,
    pub(crate) polled_at: Cell<Instant>,
    time_slice: Duration,
}

impl TaskContext {
    pub(crate) fn new(metrics: Arc<ActorMetrics>, is_sequenced: bool, clock: Clock) -> Self {
        // A virtual clock stands still while an actor works.
        let time_slice = if clock.is_virtual() {
            Duration::ZERO
        } else {
            TIME_SLICE
        };
        Self {
            metrics,
            is_sequenced,
            sequence: None.into(),
            permit: None.into(),
            polled_at: Instant::now().into(),
            time_slice,
        }
    }

    /// Counts the wait for `future` as `activity`.
    pub(crate) async fn timed_as<F: Future>(&self, activity: Activity, future: F) -> F::Output {
        let before = self.metrics.begin(activity);
        let output = future.await;
        self.metrics.begin(before);
        output
    }

    /// Yields if the time slice is used up.
    ///
    /// tokio resumes a task that yielded only after the other ready ones, so a batch tends to go
    /// down the graph while it is still in cache.
    pub(crate) async fn yield_if_due(&self) {
        if self.polled_at.get().elapsed() >= self.time_slice {
            self.timed_as(Activity::Idle, tokio::task::yield_now())
                .await;
        }
    }
}
