//! The settings of `map_async`.

use std::time::Duration;

/// The settings of [`AsyncMap::map_async`](super::AsyncMap::map_async). By default: 64 calls at
/// once, 30 s each, no retries, results in order.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Async {
    pub(super) concurrency: usize,
    pub(super) timeout: Duration,
    pub(super) retries: u32,
    pub(super) first_delay: Duration,
    pub(super) ordered: bool,
}

impl Default for Async {
    fn default() -> Self {
        Self {
            concurrency: 64,
            timeout: Duration::from_secs(30),
            retries: 0,
            first_delay: Duration::ZERO,
            ordered: true,
        }
    }
}

impl Async {
    /// The most records that an instance has under way at once.
    pub fn concurrency(self, records: usize) -> Self {
        Self {
            concurrency: records.max(1),
            ..self
        }
    }

    /// How long each attempt may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Tries again up to `retries` times after an error or timeout, waiting `first_delay` and then
    /// twice as long.
    pub fn retries(self, retries: u32, first_delay: Duration) -> Self {
        Self {
            retries,
            first_delay,
            ..self
        }
    }

    /// Results leave as they come. The watermark still waits for every record before it.
    pub fn unordered(self) -> Self {
        Self {
            ordered: false,
            ..self
        }
    }
}
