//! Metrics that users define: counters, gauges and timers, each with a name.
//!
//! A metric is a handle that closures clone, so all instances in one process share its value.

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
        let nanos = duration.as_nanos().try_into().unwrap_or(i64::MAX);
        self.0.lock().record(nanos, 1);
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
    /// The name that the metric was made with.
    pub name: String,
    /// The metric's reading.
    pub value: MetricValue,
}

/// The reading of a [`Metric`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MetricValue {
    /// The count of a [`Counter`].
    Counter(u64),
    /// The value of a [`Gauge`].
    Gauge(f64),
    /// The summary of a [`Timer`], or `None` if it has no durations yet.
    Timer(Option<Percentiles>),
}

#[derive(Clone)]
enum AnyMetric {
    Counter(Counter),
    Gauge(Gauge),
    Timer(Timer),
}

impl AnyMetric {
    fn raw_value(&self) -> RawMetric {
        match self {
            Self::Counter(counter) => RawMetric::Counter(counter.get()),
            Self::Gauge(gauge) => RawMetric::Gauge(gauge.get()),
            Self::Timer(timer) => RawMetric::Timer(timer.0.lock().clone()),
        }
    }

    fn value(&self) -> MetricValue {
        match self {
            Self::Counter(counter) => MetricValue::Counter(counter.get()),
            Self::Gauge(gauge) => MetricValue::Gauge(gauge.get()),
            Self::Timer(timer) => MetricValue::Timer(timer.get()),
        }
    }
}

/// A metric's value on one node, or how that has changed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum RawMetric {
    Counter(u64),
    Gauge(f64),
    Timer(Durations),
}

impl RawMetric {
    /// The change from `before` to this value. A gauge that this node has not changed has none, so
    /// that it does not overwrite what another node has set.
    fn change_since(self, before: Option<Self>) -> Option<Self> {
        match (before, self) {
            (Some(Self::Counter(before)), Self::Counter(now)) => {
                Some(Self::Counter(now.wrapping_sub(before)))
            }
            (Some(Self::Timer(before)), Self::Timer(now)) => Some(Self::Timer(now.since(&before))),
            (Some(Self::Gauge(before)), Self::Gauge(now)) if before.to_bits() == now.to_bits() => {
                None
            }
            (None, Self::Gauge(0.0)) => None,
            (_, now) => Some(now),
        }
    }
}

/// The metrics of one pipeline, by name.
#[derive(Default)]
pub(crate) struct UserMetrics(BTreeMap<String, AnyMetric>);

impl UserMetrics {
    /// The metric with this name, which is `new` if there was none. It may be of another kind than
    /// `new`.
    fn get_or_insert(&mut self, name: &str, new: AnyMetric) -> Result<&AnyMetric> {
        check_metric_name(name)?;
        Ok(self.0.entry(name.to_owned()).or_insert(new))
    }

    pub(crate) fn counter(&mut self, name: &str) -> Result<Counter> {
        match self.get_or_insert(name, AnyMetric::Counter(Counter::default()))? {
            AnyMetric::Counter(counter) => Ok(counter.clone()),
            _ => Err(kind_conflict(name)),
        }
    }

    pub(crate) fn gauge(&mut self, name: &str) -> Result<Gauge> {
        match self.get_or_insert(name, AnyMetric::Gauge(Gauge::default()))? {
            AnyMetric::Gauge(gauge) => Ok(gauge.clone()),
            _ => Err(kind_conflict(name)),
        }
    }

    pub(crate) fn timer(&mut self, name: &str) -> Result<Timer> {
        match self.get_or_insert(name, AnyMetric::Timer(Timer::default()))? {
            AnyMetric::Timer(timer) => Ok(timer.clone()),
            _ => Err(kind_conflict(name)),
        }
    }

    /// The changes since `last_reported`, for the leader. `last_reported` is brought up to date.
    pub(crate) fn changes(
        &self,
        last_reported: &mut BTreeMap<String, RawMetric>,
    ) -> Vec<(String, RawMetric)> {
        let mut changes = Vec::new();
        for (name, metric) in &self.0 {
            let now = metric.raw_value();
            let before = last_reported.insert(name.clone(), now.clone());
            if let Some(change) = now.change_since(before) {
                changes.push((name.clone(), change));
            }
        }
        changes
    }

    /// Applies a change from another node. A gauge shows the latest value that any node has set.
    pub(crate) fn apply(&self, name: &str, change: &RawMetric) {
        match (self.0.get(name), change) {
            (Some(AnyMetric::Counter(counter)), RawMetric::Counter(more)) => counter.add(*more),
            (Some(AnyMetric::Gauge(gauge)), RawMetric::Gauge(value)) => gauge.set(*value),
            (Some(AnyMetric::Timer(timer)), RawMetric::Timer(more)) => timer.0.lock().add(more),
            _ => {}
        }
    }

    pub(crate) fn read(&self) -> Vec<Metric> {
        self.0
            .iter()
            .map(|(name, metric)| Metric {
                name: name.clone(),
                value: metric.value(),
            })
            .collect()
    }
}

fn check_metric_name(name: &str) -> Result {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let starts_with_letter = name.starts_with(|c: char| c.is_ascii_lowercase());
    if starts_with_letter && name.len() <= 100 && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{name:?} cannot name a metric; use up to 100 of a-z, 0-9 and `_`, beginning with a letter"
    )))
}

fn kind_conflict(name: &str) -> Error {
    Error::usage(format!(
        "two metrics of different kinds are named `{name}`; rename one"
    ))
}
