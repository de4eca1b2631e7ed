//! What actors count as they work, and what an observer sees of it.

mod actor;
mod latency;
mod observation;
mod user;

pub(crate) use actor::{Activity, ActorMetrics, InputProgress};
pub use latency::{Durations, Latencies, Percentiles};
pub use observation::{
    ActorStats, ChannelStats, CheckpointStats, JournalStats, Observation, Restart, State, Totals,
};
pub use user::{Counter, Gauge, Metric, MetricValue, Timer};
pub(crate) use user::{RawMetric, UserMetrics};
