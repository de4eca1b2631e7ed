//! Copies a few records off channels for someone who is watching.
//!
//! A channel with no tap costs its sender one load of a flag for each batch. One with a tap costs
//! the encoding of as many records as the watcher asked for, and then that load again: a watcher
//! that is slow only sees fewer.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::data::{AnyBatch, RecordSample};

/// Collects a number of record samples. A tap closes when it has them all, or is dropped.
pub(crate) struct Tap(Arc<SampleBuffer>);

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
    pub(crate) fn new(wanted: usize) -> Self {
        Self(Arc::new(SampleBuffer {
            wanted,
            samples: Mutex::default(),
            full: Notify::new(),
        }))
    }

    /// Waits until the tap has all the samples that were wanted.
    pub(crate) async fn filled(&self) {
        self.0.full.notified().await;
    }

    /// Closes the tap, and returns the samples that it has collected.
    pub(crate) fn close(self) -> Vec<RecordSample> {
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
    pub(crate) fn add(&self, tap: &Tap) {
        let mut buffers = self.buffers.lock();
        buffers.retain(|buffer| buffer.strong_count() > 0);
        buffers.push(Arc::downgrade(&tap.0));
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
