//! Reuses large buffers. A fresh one costs page faults and cache misses, and sources and encoders
//! make and free them all the time.
//!
//! # Invariants
//!
//! - A pool never holds more buffers than were once in use together.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// Contents that fill less than one part in so many are copied out, so that they hold no large
/// buffer while they wait.
const SPARSE_RATIO: usize = 4;

/// A buffer that grew beyond this for one long record is not kept.
const MAX_KEPT_BYTES: usize = 2 << 20;

/// Free buffers. Clones of a pool share them.
#[derive(Clone, Default)]
pub(crate) struct BufferPool {
    free: Arc<Mutex<Vec<Vec<u8>>>>,
}

/// A buffer that returns to its pool when it is dropped.
struct PooledBuffer {
    buffer: Vec<u8>,
    pool: BufferPool,
}

impl BufferPool {
    /// An empty buffer, the one most recently used if there is any.
    pub(crate) fn take(&self, capacity: usize) -> Vec<u8> {
        let mut buffer = self.free.lock().pop().unwrap_or_default();
        buffer.clear();
        buffer.reserve_exact(capacity);
        buffer
    }

    /// The buffer's contents. The buffer comes back when the last part of them is dropped.
    pub(crate) fn freeze(&self, buffer: Vec<u8>) -> Bytes {
        let is_sparse = buffer.len() < buffer.capacity() / SPARSE_RATIO;
        let pooled = PooledBuffer {
            buffer,
            pool: self.clone(),
        };
        if is_sparse {
            Bytes::copy_from_slice(&pooled.buffer)
        } else {
            Bytes::from_owner(pooled)
        }
    }
}

impl AsRef<[u8]> for PooledBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        if self.buffer.capacity() <= MAX_KEPT_BYTES {
            self.pool.free.lock().push(std::mem::take(&mut self.buffer));
        }
    }
}
