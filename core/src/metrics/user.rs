//! Metrics that users define.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::latency::{Durations, Percentiles};
use crate::base::{Error, Result};

/// A count that only rises. It counts work done, so records that are replayed after a rollback
/// count again.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    /// Adds to the count.
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// The count so far.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A value that goes up and down.
#[derive(Clone, Default)]
pub struct Gauge(Arc<AtomicU64>);

impl Gauge {
    /// Replaces the value.
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }

    /// The value last set, or zero.
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }
}

/// A histogram of durations.
#[derive(Clone, Default)]
pub struct Timer(Arc<Mutex<Durations>>);

impl Timer {
    /// Adds one duration.
    pub fn record(&self, duration: Duration) {
        self.0
            .lock()
            .record(duration.as_nanos().try_into().unwrap_or(i64::MAX), 1);
    }

    /// Runs `work`, and adds the time it took.
    pub fn time<R>(&self, work: impl FnOnce() -> R) -> R {
        let started = Instant::now();
        let result = work();
        self.record(started.elapsed());
        result
    }

    /// The durations so far, if there are any.
    pub fn get(&self) -> Option<Percentiles> {
        self.0.lock().percentiles()
    }
}

/// A user's metric at one moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Metric {
    /// The name it was made with.
    pub name: String,
    /// Its reading.
    pub value: MetricValue,
}

/// The reading of a [`Metric`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MetricValue {
    /// Of a [`Counter`].
    Counter(u64),
    /// Of a [`Gauge`].
    Gauge(f64),
    /// Of a [`Timer`].
    Timer(Option<Percentiles>),
}

#[derive(Clone)]
enum AnyMetric {
    Counter(Counter),
    Gauge(Gauge),
    Timer(Timer),
}

/// A metric's value on one node, or how that has changed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum RawMetric {
    Counter(u64),
    Gauge(f64),
    Timer(Durations),
}

#[derive(Default)]
pub(crate) struct UserMetrics(BTreeMap<String, AnyMetric>);

impl UserMetrics {
    fn find<M>(
        &mut self,
        name: &str,
        new: AnyMetric,
        unwrap: impl FnOnce(AnyMetric) -> Option<M>,
    ) -> Result<M> {
        let valid = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.len() <= 100
            && name
                .bytes()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'_');
        if !valid {
            return Err(Error::usage(format!(
                "{name:?} cannot name a metric; use up to 100 of a-z, 0-9 and `_`, beginning \
                 with a letter"
            )));
        }
        unwrap(self.0.entry(name.to_owned()).or_insert(new).clone()).ok_or_else(|| {
            Error::usage(format!(
                "two metrics of different kinds are named `{name}`; rename one"
            ))
        })
    }

    pub(crate) fn counter(&mut self, name: &str) -> Result<Counter> {
        self.find(name, AnyMetric::Counter(Counter::default()), |metric| {
            if let AnyMetric::Counter(it) = metric {
                Some(it)
            } else {
                None
            }
        })
    }

    pub(crate) fn gauge(&mut self, name: &str) -> Result<Gauge> {
        self.find(name, AnyMetric::Gauge(Gauge::default()), |metric| {
            if let AnyMetric::Gauge(it) = metric {
                Some(it)
            } else {
                None
            }
        })
    }

    pub(crate) fn timer(&mut self, name: &str) -> Result<Timer> {
        self.find(name, AnyMetric::Timer(Timer::default()), |metric| {
            if let AnyMetric::Timer(it) = metric {
                Some(it)
            } else {
                None
            }
        })
    }

    /// What has changed since `last_reported`, which is brought up to date.
    pub(crate) fn changes(
        &self,
        last_reported: &mut BTreeMap<String, RawMetric>,
    ) -> Vec<(String, RawMetric)> {
        let change = |(name, metric): (&String, &AnyMetric)| {
            let now = match metric {
                AnyMetric::Counter(counter) => RawMetric::Counter(counter.get()),
                AnyMetric::Gauge(gauge) => RawMetric::Gauge(gauge.get()),
                AnyMetric::Timer(timer) => RawMetric::Timer(timer.0.lock().clone()),
            };
            let change = match (last_reported.insert(name.clone(), now.clone()), now) {
                (Some(RawMetric::Counter(before)), RawMetric::Counter(now)) => {
                    RawMetric::Counter(now.wrapping_sub(before))
                }
                (Some(RawMetric::Timer(before)), RawMetric::Timer(now)) => {
                    RawMetric::Timer(now.since(&before))
                }
                (Some(RawMetric::Gauge(before)), RawMetric::Gauge(now))
                    if before.to_bits() == now.to_bits() =>
                {
                    return None;
                }
                (None, RawMetric::Gauge(0.0)) => return None,
                (_, now) => now,
            };
            Some((name.clone(), change))
        };
        self.0.iter().filter_map(change).collect()
    }

    /// Takes in another node's change. A gauge shows the latest that any node has set.
    pub(crate) fn apply(&self, name: &str, change: &RawMetric) {
        match (self.0.get(name), change) {
            (Some(AnyMetric::Counter(counter)), RawMetric::Counter(more)) => counter.add(*more),
            (Some(AnyMetric::Gauge(gauge)), RawMetric::Gauge(value)) => gauge.set(*value),
            (Some(AnyMetric::Timer(timer)), RawMetric::Timer(more)) => timer.0.lock().add(more),
            _ => {}
        }
    }

    pub(crate) fn read(&self) -> Vec<Metric> {
        let read = |(name, metric): (&String, &AnyMetric)| {
            let value = match metric {
                AnyMetric::Counter(counter) => MetricValue::Counter(counter.get()),
                AnyMetric::Gauge(gauge) => MetricValue::Gauge(gauge.get()),
                AnyMetric::Timer(timer) => MetricValue::Timer(timer.get()),
            };
            Metric {
                name: name.clone(),
                value,
            }
        };
        self.0.iter().map(read).collect()
    }
}
