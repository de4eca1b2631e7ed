//! What actors count as they work, and what an observer sees of it.
//!
//! Actors only add to counters. An observer reads them from its own thread, so observing never
//! waits for an actor. In a cluster, workers send the changes of their counters to the leader,
//! which keeps a copy of each.

mod actor;
mod latency;
mod observation;
mod source;
mod user;
mod wait;

pub(crate) use actor::{Activity, ActorMetrics, InputProgress};
pub use latency::{Durations, Latencies, Percentiles};
pub use observation::{
    ActorStats, ChannelStats, CheckpointStats, JournalStats, Observation, Restart, State, Totals,
};
pub use source::{Lag, LagUnit, SourceStats};
pub(crate) use source::{LagGauge, SlowestPartition, SourceReading};
pub use user::{Counter, Gauge, Metric, MetricValue, Timer};
pub(crate) use user::{RawMetric, UserMetrics};
pub use wait::{Severity, Wait, WaitCause};
