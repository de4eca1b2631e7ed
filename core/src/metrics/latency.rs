//! Histograms of how long records took to reach a sink.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::{base::NO_TIME, data::Stamp};

/// A histogram of durations in nanoseconds, to two significant digits. It is serialised as pairs of
/// a duration and its count.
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
    /// Adds `count` durations of `nanos`. A negative one, as from clocks that disagree, counts as
    /// zero.
    pub(crate) fn record(&mut self, nanos: i64, count: u64) {
        // The histogram grows to hold any value up to `i64::MAX / 2`, which is 146 years.
        let _ = self.0.record_n(nanos.clamp(0, i64::MAX / 2) as u64, count);
    }

    pub(crate) fn add(&mut self, other: &Self) {
        // Adding fails only for histograms that cannot grow.
        let _ = self.0.add(&other.0);
    }

    /// The durations that were added after `earlier` was copied from this histogram. If `earlier`
    /// is not such a copy, that is all of them.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let mut later = self.clone();
        match later.0.subtract(&earlier.0) {
            Ok(()) => later,
            Err(_) => self.clone(),
        }
    }

    /// The number of durations that were no longer than `limit`.
    pub fn count_within(&self, limit: Duration) -> u64 {
        let nanos = limit.as_nanos().try_into().unwrap_or(u64::MAX);
        self.0.count_between(0, nanos)
    }

    /// A summary of the durations, or `None` if there are none.
    pub fn percentiles(&self) -> Option<Percentiles> {
        if self.0.is_empty() {
            return None;
        }

        let at = |quantile| Duration::from_nanos(self.0.value_at_quantile(quantile));
        Some(Percentiles {
            count: self.0.len(),
            mean: Duration::from_nanos(self.0.mean() as u64),
            p50: at(0.5),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
        })
    }
}

/// A summary of many durations, each accurate to 1 %.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Percentiles {
    /// The number of durations.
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
    /// The time since the event time of each result's newest input.
    pub event_time: Durations,
    /// The time since each result's newest input was read.
    pub processing_time: Durations,
}

impl Latencies {
    /// Counts `records` records that reached the sink at `now` (epoch microseconds), from a sample
    /// of their stamps.
    pub(crate) fn record(&mut self, sample: &[Stamp], records: u64, now: i64) {
        let nanos_since = |micros: i64| now.saturating_sub(micros).saturating_mul(1000);
        let sample_size = sample.len() as u64;

        for (index, stamp) in (0..).zip(sample) {
            // Each stamp stands for an equal number of records, rounded so that the total is exact.
            let weight = records * (index + 1) / sample_size - records * index / sample_size;
            if stamp.ingested != NO_TIME {
                self.processing_time
                    .record(nanos_since(stamp.ingested), weight);
            }
            if stamp.newest() != NO_TIME {
                let newest_micros = stamp.newest().saturating_mul(1000);
                self.event_time.record(nanos_since(newest_micros), weight);
            }
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.event_time.add(&other.event_time);
        self.processing_time.add(&other.processing_time);
    }
}
