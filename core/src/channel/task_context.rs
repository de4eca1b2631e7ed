//! What an actor's driver, context and outputs share: the current sequence number and permit, and
//! the accounting of the actor's time.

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

/// The state of one actor that its outputs need. It stays on the actor's thread.
pub(crate) struct TaskContext {
    pub(crate) metrics: Arc<ActorMetrics>,
    /// Whether the actor's results carry sequence numbers.
    pub(crate) is_sequenced: bool,
    /// The sequence that the actor is working on.
    pub(crate) sequence: Cell<Option<Sequence>>,
    /// The permit of the latest input. A clone goes with each packet that the actor sends.
    pub(crate) permit: RefCell<Option<InFlightPermit>>,
    /// When the actor last got its thread, which is when its time slice began.
    pub(crate) polled_at: Cell<Instant>,
    time_slice: Duration,
}

impl TaskContext {
    pub(crate) fn new(metrics: Arc<ActorMetrics>, is_sequenced: bool, clock: Clock) -> Self {
        // A virtual clock stands still while an actor works, so any longer slice would never end.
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
        let previous = self.metrics.begin(activity);
        let output = future.await;
        self.metrics.begin(previous);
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
