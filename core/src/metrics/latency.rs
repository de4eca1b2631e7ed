//! Histograms of how long records took to reach a sink.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::{base::NO_TIME, data::Stamp};

/// Durations in nanoseconds, to two significant digits.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
pub struct Durations(Histogram<u64>);

impl From<Durations> for Vec<(u64, u64)> {
    fn from(durations: Durations) -> Self {
        durations
            .0
            .iter_recorded()
            .map(|step| (step.value_iterated_to(), step.count_at_value()))
            .collect()
    }
}

impl From<Vec<(u64, u64)>> for Durations {
    fn from(counts: Vec<(u64, u64)>) -> Self {
        let mut durations = Self::default();
        for (nanos, count) in counts {
            durations.record(nanos as i64, count);
        }
        durations
    }
}

impl Default for Durations {
    fn default() -> Self {
        Self(Histogram::new(2).expect("two significant digits are within hdrhistogram's limit"))
    }
}

impl Durations {
    pub(crate) fn record(&mut self, nanos: i64, count: u64) {
        // The histogram grows to hold any value up to `i64::MAX / 2`, which is 146 years.
        let _ = self.0.record_n(nanos.clamp(0, i64::MAX / 2) as u64, count);
    }

    pub(crate) fn add(&mut self, other: &Self) {
        // Adding fails only for histograms that cannot grow.
        let _ = self.0.add(&other.0);
    }

    /// Those that came after `earlier` was copied from it.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let mut later = self.clone();
        if later.0.subtract(&earlier.0).is_ok() {
            later
        } else {
            self.clone()
        }
    }

    /// How many were no longer than `limit`.
    pub fn count_within(&self, limit: Duration) -> u64 {
        self.0
            .count_between(0, limit.as_nanos().try_into().unwrap_or(u64::MAX))
    }

    /// `None` if there are none.
    pub fn percentiles(&self) -> Option<Percentiles> {
        let at = |quantile| Duration::from_nanos(self.0.value_at_quantile(quantile));
        let percentiles = || Percentiles {
            count: self.0.len(),
            mean: Duration::from_nanos(self.0.mean() as u64),
            p50: at(0.5),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
        };
        (!self.0.is_empty()).then(percentiles)
    }
}

/// A summary of many durations, each accurate to 1 %.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Percentiles {
    /// How many there were.
    pub count: u64,
    /// Their mean.
    pub mean: Duration,
    /// The median.
    pub p50: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The 99.9th percentile.
    pub p999: Duration,
    /// The longest.
    pub max: Duration,
}

/// How long results took to reach the sinks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Latencies {
    /// From the event time of their newest input.
    pub event_time: Durations,
    /// From when that was read.
    pub processing_time: Durations,
}

impl Latencies {
    /// Counts `records` records that reached the sink at `now` (epoch microseconds), from a sample
    /// of their stamps.
    pub(crate) fn record(&mut self, sample: &[Stamp], records: u64, now: i64) {
        let size = sample.len() as u64;
        for (index, stamp) in (0..).zip(sample) {
            let share = records * (index + 1) / size - records * index / size;
            if stamp.ingested != NO_TIME {
                self.processing_time.record(
                    now.saturating_sub(stamp.ingested).saturating_mul(1000),
                    share,
                );
            }
            if stamp.newest() != NO_TIME {
                self.event_time.record(
                    now.saturating_sub(stamp.newest().saturating_mul(1000))
                        .saturating_mul(1000),
                    share,
                );
            }
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.event_time.add(&other.event_time);
        self.processing_time.add(&other.processing_time);
    }
}
