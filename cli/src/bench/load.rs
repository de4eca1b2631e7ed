//! The schedule by which a trial's records are due.

use std::{ops::Range, time::Duration};

/// During a burst the rate is this many times the usual one.
const BURST_FACTOR: f64 = 10.0;

/// The rate of a trial over time. Times count from the trial's start.
pub(super) struct Load {
    /// The usual rate, in records a second over all inputs.
    pub(super) rate: f64,
    pub(super) length: Duration,
    /// The time during which the rate is [`BURST_FACTOR`] times the usual one.
    pub(super) burst: Option<Range<Duration>>,
}

impl Load {
    pub(super) fn steady(rate: f64, length: Duration) -> Self {
        Self {
            rate,
            length,
            burst: None,
        }
    }

    /// The number of records that are due by `time`.
    pub(super) fn records_due_by(&self, time: Duration) -> f64 {
        let seconds = time.as_secs_f64();
        let in_burst = (seconds - self.burst_start()).clamp(0.0, self.burst_length());
        self.rate * (seconds + (BURST_FACTOR - 1.0) * in_burst)
    }

    /// The time by which this many records are due. It is the inverse of [`Self::records_due_by`].
    pub(super) fn due_time_of(&self, records: f64) -> Duration {
        // These are the seconds that the records would take at the usual rate: all of them, and
        // those that fall into the burst.
        let unhurried = records / self.rate;
        let in_burst =
            (unhurried - self.burst_start()).clamp(0.0, BURST_FACTOR * self.burst_length());
        Duration::from_secs_f64(unhurried - (1.0 - 1.0 / BURST_FACTOR) * in_burst)
    }

    fn burst_start(&self) -> f64 {
        let burst = self.burst.as_ref();
        burst.map_or(0.0, |burst| burst.start.as_secs_f64())
    }

    fn burst_length(&self) -> f64 {
        let burst = self.burst.as_ref();
        burst.map_or(0.0, |burst| (burst.end - burst.start).as_secs_f64())
    }
}
