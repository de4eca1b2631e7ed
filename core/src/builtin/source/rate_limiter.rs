//! Holds a source to the pipeline's rate, by limiting how much one read takes and when the next may
//! begin.

use std::time::Duration;

use tokio::time::Instant;

/// One read takes the records that the rate allows in this time. A source that was held up catches
/// up by at most ten times that.
const PACE: Duration = Duration::from_millis(2);

/// With bursts, a source that was held up catches up by this much.
const BURST_SLACK: Duration = Duration::from_secs(1);

pub(super) struct RateLimiter {
    /// In records a second. `None` is no limit.
    rate: Option<f64>,
    /// With bursts, the pause comes only after this many records.
    burst: Option<usize>,
    read_since_pause: usize,
    next_read: Instant,
}

impl RateLimiter {
    pub(super) fn new(rate: Option<f64>, burst: Option<usize>) -> Self {
        Self {
            rate,
            burst,
            read_since_pause: 0,
            next_read: Instant::now(),
        }
    }

    /// Counts from now, so that the time that a start took is not caught up on.
    pub(super) fn start(&mut self) {
        self.next_read = Instant::now();
    }

    pub(super) fn next_read(&self) -> Instant {
        self.next_read
    }

    /// The most records that the next read should give.
    pub(super) fn allowance(&self) -> Option<usize> {
        let rate = self.rate?;
        Some(match self.burst {
            Some(burst) => burst - self.read_since_pause,
            None => (rate * PACE.as_secs_f64()).ceil() as usize,
        })
    }

    /// Puts off the next read by the time that the rate allows for this many records.
    pub(super) fn charge(&mut self, records: usize) {
        let Some(rate) = self.rate else { return };
        let burst = self.burst.unwrap_or(0);
        self.read_since_pause += records;
        if self.read_since_pause < burst {
            return;
        }

        let records_read = std::mem::take(&mut self.read_since_pause);
        let pause = Duration::from_secs_f64(records_read as f64 / rate);
        let slack = if burst > 0 { BURST_SLACK } else { 10 * PACE };
        let earliest = Instant::now().checked_sub(slack).unwrap_or(self.next_read);
        self.next_read = self.next_read.max(earliest) + pause;
    }
}
