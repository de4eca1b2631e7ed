//! The wall clock, or a virtual one that tests move.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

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

    pub(crate) fn micros(self) -> i64 {
        let elapsed = match self.epoch {
            Some(epoch) => epoch.elapsed(),
            None => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        };
        elapsed.as_micros() as i64
    }

    pub(crate) fn millis(self) -> i64 {
        self.micros() / 1000
    }

    /// When to look at the clock again for `millis`. The wall clock can be set, so that is within a
    /// minute.
    pub(crate) fn next_check(self, millis: i64) -> Instant {
        let wait = millis
            .saturating_mul(1000)
            .saturating_sub(self.micros())
            .clamp(0, 60_000_000);
        Instant::now() + Duration::from_micros(wait as u64)
    }
}
