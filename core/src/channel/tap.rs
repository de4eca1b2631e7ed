//! Copies a few records off channels for someone who is watching.
//!
//! A channel with no tap costs its sender one load of a flag for each batch. One with a tap costs
//! the encoding of as many records as the watcher asked for, and then that load again: a watcher
//! that is slow only sees fewer.
//!
//! A watcher that names itself has its tap left open between two requests. So it sees every record
//! of a stream that is slow enough to fit its count.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::data::{AnyBatch, RecordSample};

/// A tap that was left open serves its watcher's next request for this long.
const OPEN_TAP_TIMEOUT: Duration = Duration::from_secs(10);

/// With more taps than this left open in one pipeline, the oldest is closed.
const MAX_OPEN_TAPS: usize = 32;

/// Asks for some of the records that pass between two actors or operators.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TapRequest {
    /// The id of the sending actor, or of an operator for all its actors.
    pub from: String,
    /// The same for the receiver.
    pub to: String,
    /// The greatest number of records.
    pub count: usize,
    /// How long to wait for that many.
    pub wait: Duration,
    /// With a name here, the records since this watcher's previous request come first.
    pub watcher: Option<String>,
}

impl TapRequest {
    fn continues(&self, previous: &Self) -> bool {
        let has_same_channels = self.from == previous.from && self.to == previous.to;
        has_same_channels && self.count == previous.count && self.watcher == previous.watcher
    }
}

/// The taps that were left open for their watchers, oldest first.
#[derive(Default)]
pub(crate) struct OpenTaps(Mutex<VecDeque<OpenTap>>);

struct OpenTap {
    request: TapRequest,
    answered: Instant,
    tap: Tap,
}

impl OpenTaps {
    /// Answers a request for the records of these channels.
    pub(crate) async fn sample(
        &self,
        request: TapRequest,
        channels: &[&Taps],
    ) -> Vec<RecordSample> {
        let tap = self.take(&request);
        let tap = tap.unwrap_or_else(|| Tap::new(request.count));
        tap.attach(channels);
        let _ = tokio::time::timeout(request.wait, tap.filled()).await;
        let samples = tap.take_samples();

        if request.watcher.is_some() {
            // A channel lets go of a tap that it finds full.
            tap.attach(channels);
            self.leave_open(request, tap);
        }
        samples
    }

    /// Takes the tap that was left open for a request, and closes those whose time is over.
    fn take(&self, request: &TapRequest) -> Option<Tap> {
        let mut all = self.0.lock();
        all.retain(|open| open.answered.elapsed() < OPEN_TAP_TIMEOUT);
        let index = all
            .iter()
            .rposition(|open| request.continues(&open.request))?;
        all.remove(index).map(|open| open.tap)
    }

    fn leave_open(&self, request: TapRequest, tap: Tap) {
        let mut all = self.0.lock();
        if all.len() == MAX_OPEN_TAPS {
            all.pop_front();
        }
        all.push_back(OpenTap {
            request,
            answered: Instant::now(),
            tap,
        });
    }
}

/// Collects a number of record samples. A tap closes when it has them all, or is dropped.
struct Tap(Arc<SampleBuffer>);

struct SampleBuffer {
    wanted: usize,
    samples: Mutex<Vec<RecordSample>>,
    full: Notify,
}

impl SampleBuffer {
    /// Samples as many of the batch's records as there is room for. Returns whether the buffer is
    /// full.
    fn fill_from(&self, batch: &AnyBatch) -> bool {
        let mut samples = self.samples.lock();
        let room = self.wanted - samples.len();
        samples.extend(batch.record_samples(room));

        let is_full = samples.len() == self.wanted;
        if is_full {
            self.full.notify_one();
        }
        is_full
    }
}

impl Tap {
    fn new(wanted: usize) -> Self {
        Self(Arc::new(SampleBuffer {
            wanted,
            samples: Mutex::default(),
            full: Notify::new(),
        }))
    }

    fn attach(&self, channels: &[&Taps]) {
        for taps in channels {
            taps.add(self);
        }
    }

    fn is_full(&self) -> bool {
        let Self(buffer) = self;
        buffer.samples.lock().len() == buffer.wanted
    }

    /// Waits until the tap has all the samples that were wanted.
    async fn filled(&self) {
        // A notification may be left from before the samples were last taken.
        while !self.is_full() {
            self.0.full.notified().await;
        }
    }

    /// Returns the samples that the tap has collected, which makes room for as many more.
    fn take_samples(&self) -> Vec<RecordSample> {
        std::mem::take(&mut self.0.samples.lock())
    }
}

/// The taps on one channel.
#[derive(Default)]
pub(crate) struct Taps {
    /// Whether `buffers` has any entry, so that a sender can tell without the lock.
    has_taps: AtomicBool,
    buffers: Mutex<Vec<Weak<SampleBuffer>>>,
}

impl Taps {
    /// Adds a tap, unless the channel has it already.
    fn add(&self, tap: &Tap) {
        let added = Arc::downgrade(&tap.0);
        let mut buffers = self.buffers.lock();
        buffers.retain(|buffer| buffer.strong_count() > 0 && !buffer.ptr_eq(&added));
        buffers.push(added);
        self.has_taps.store(true, Relaxed);
    }

    /// Lets the open taps sample a batch that is being sent.
    #[inline]
    pub(super) fn offer(&self, batch: &AnyBatch) {
        if self.has_taps.load(Relaxed) {
            self.collect(batch);
        }
    }

    #[cold]
    fn collect(&self, batch: &AnyBatch) {
        let mut buffers = self.buffers.lock();
        buffers.retain(|buffer| {
            let Some(buffer) = buffer.upgrade() else {
                return false;
            };
            let is_full = buffer.fill_from(batch);
            !is_full
        });
        self.has_taps.store(!buffers.is_empty(), Relaxed);
    }
}
