//! Reuses large buffers. A fresh one costs page faults and cache misses, and these are made and
//! freed all the time.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// Contents that fill less than one part in so many are copied out, so that they hold no large
/// buffer while they wait.
const SPARSE: usize = 4;

/// A buffer that grew beyond this for one long record is not kept.
const LARGE: usize = 2 << 20;

/// It never holds more buffers than were once in use together.
#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<Mutex<Vec<Vec<u8>>>>);

struct Loan(Vec<u8>, Pool);

impl Pool {
    /// An empty buffer, the one most recently used if there is any.
    pub(crate) fn take(&self, capacity: usize) -> Vec<u8> {
        let mut buffer = self.0.lock().pop().unwrap_or_default();
        buffer.clear();
        buffer.reserve_exact(capacity);
        buffer
    }

    /// The buffer comes back when the last part of its contents is dropped.
    pub(crate) fn lend(&self, buffer: Vec<u8>) -> Bytes {
        let loan = Loan(buffer, self.clone());
        if loan.0.len() < loan.0.capacity() / SPARSE {
            Bytes::copy_from_slice(&loan.0)
        } else {
            Bytes::from_owner(loan)
        }
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.0.capacity() <= LARGE {
            self.1.0.lock().push(std::mem::take(&mut self.0));
        }
    }
}
