//! The wall clock, or a virtual one that tests move.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

/// The longest wait between two readings of the clock, because the wall clock can be set meanwhile.
const MAX_WAIT_MICROS: i64 = 60_000_000;

/// The source of processing time for a job.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    /// For a virtual clock, the reading of tokio's paused clock that stands for the epoch.
    epoch: Option<Instant>,
}

impl Clock {
    pub(crate) const SYSTEM: Self = Self { epoch: None };

    /// A clock that reads zero now and follows the current runtime's time.
    #[cfg(feature = "testkit")]
    pub(crate) fn from_zero() -> Self {
        Self {
            epoch: Some(Instant::now()),
        }
    }

    pub(crate) fn is_virtual(self) -> bool {
        self.epoch.is_some()
    }

    /// The time in epoch microseconds.
    pub(crate) fn micros(self) -> i64 {
        let elapsed = match self.epoch {
            Some(epoch) => epoch.elapsed(),
            None => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        };
        elapsed.as_micros() as i64
    }

    /// The time in epoch milliseconds.
    pub(crate) fn millis(self) -> i64 {
        self.micros() / 1000
    }

    /// When to read the clock again while waiting for the epoch time `millis`. That is at most a
    /// minute from now.
    pub(crate) fn next_check(self, millis: i64) -> Instant {
        let remaining = millis.saturating_mul(1000).saturating_sub(self.micros());
        let wait = remaining.clamp(0, MAX_WAIT_MICROS);
        Instant::now() + Duration::from_micros(wait as u64)
    }
}
