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

/// Collects a number of records, and is closed when it has them or is dropped.
pub(crate) struct Tap(Arc<SampleBuffer>);

struct SampleBuffer {
    wanted: usize,
    samples: Mutex<Vec<RecordSample>>,
    full: Notify,
}

impl Tap {
    pub(crate) fn new(wanted: usize) -> Self {
        Self(Arc::new(SampleBuffer {
            wanted,
            samples: Mutex::default(),
            full: Notify::new(),
        }))
    }

    /// Waits until it has all that were wanted.
    pub(crate) async fn filled(&self) {
        self.0.full.notified().await;
    }

    /// What it has.
    pub(crate) fn close(self) -> Vec<RecordSample> {
        std::mem::take(&mut self.0.samples.lock())
    }
}

/// The taps on one channel.
#[derive(Default)]
pub(crate) struct Taps {
    any: AtomicBool,
    buffers: Mutex<Vec<Weak<SampleBuffer>>>,
}

impl Taps {
    pub(crate) fn add(&self, tap: &Tap) {
        let mut buffers = self.buffers.lock();
        buffers.retain(|buffer| buffer.strong_count() > 0);
        buffers.push(Arc::downgrade(&tap.0));
        self.any.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn offer(&self, batch: &AnyBatch) {
        if self.any.load(Relaxed) {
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
            let mut samples = buffer.samples.lock();
            let room = buffer.wanted - samples.len();
            samples.extend(batch.record_samples(room));
            let is_full = samples.len() == buffer.wanted;
            if is_full {
                buffer.full.notify_one();
            }
            !is_full
        });
        self.any.store(!buffers.is_empty(), Relaxed);
    }
}
