//! The recent rates of a job.
//!
//! Actors only count. Once a second the server reads those counters, and the difference between two
//! readings gives the rates. The doc comments of the `JsonSchema` types are published in the
//! OpenAPI document.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::{
    ActorStats, ChannelStats, Observation, Percentiles, Timestamp, Totals,
    cluster::Usage,
    engine::{Durations, Latencies},
};

/// The number of samples that are kept of the whole pipeline.
const MAX_SAMPLES: usize = 300;

/// The number of samples that are kept of its actors.
const MAX_ACTOR_SAMPLES: usize = 120;

/// An actor that is busy for more than this share of the time has none to spare.
const SATURATED_SHARE: f32 = 0.8;

/// An actor that is blocked for more than this share of the time is under backpressure.
const BACKPRESSURED_SHARE: f32 = 0.3;

/// An actor that is busy for no more than this share of the time is never the bottleneck.
const NEGLIGIBLE_SHARE: f32 = 0.05;

/// Events that happened this long before a run began are history, and not a backlog.
const HISTORY_AGE: Duration = Duration::from_secs(3600);

/// Whether latencies from event time are only the age of old input, in a run that has lasted this
/// long. A live pipeline that falls behind cannot fall further behind than it has run.
pub fn is_replay(latency: Option<Percentiles>, elapsed: Duration) -> bool {
    latency.is_some_and(|latency| latency.p50 > elapsed + HISTORY_AGE)
}

/// Percentiles, in seconds.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Latency {
    p50: f32,
    p99: f32,
    p999: f32,
}

impl From<Percentiles> for Latency {
    fn from(percentiles: Percentiles) -> Self {
        Self {
            p50: percentiles.p50.as_secs_f32(),
            p99: percentiles.p99.as_secs_f32(),
            p999: percentiles.p999.as_secs_f32(),
        }
    }
}

/// One second of a pipeline.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub struct Sample {
    /// In epoch milliseconds.
    at: i64,
    /// Records a second.
    rate_in: f32,
    rate_out: f32,
    event_time_latency: Option<Latency>,
    processing_time_latency: Option<Latency>,
    /// Whether `event_time_latency` is the age of old input that is being replayed.
    replay: bool,
    /// Of the whole process, or in a cluster of all nodes.
    #[serde(flatten)]
    usage: Usage,
}

impl Sample {
    /// The records a second that sources read.
    pub fn rate_in(&self) -> f32 {
        self.rate_in
    }

    /// The records a second that sinks were given.
    pub fn rate_out(&self) -> f32 {
        self.rate_out
    }
}

/// One second of an actor.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
#[schemars(rename = "Pace")]
pub struct ActorRates {
    /// Records a second.
    rate_in: f32,
    rate_out: f32,
    /// The share of the time that it worked.
    busy: f32,
    /// The share that it waited for the actors after it.
    blocked: f32,
    /// The share that it waited for input, or for its thread.
    idle: f32,
}

impl ActorRates {
    fn between(previous: &ActorStats, current: &ActorStats, seconds: f32) -> Self {
        let spent = |from: Duration, to: Duration| to.saturating_sub(from).as_secs_f32();
        let busy = spent(previous.busy, current.busy);
        let blocked = spent(previous.blocked, current.blocked);
        let idle = spent(previous.idle, current.idle);

        let total = (busy + blocked + idle).max(1e-6);
        let rounded_share = |part: f32| (part / total * 1000.0).round() / 1000.0;
        Self {
            rate_in: rate(previous.records_in, current.records_in, seconds),
            rate_out: rate(previous.records_out, current.records_out, seconds),
            busy: rounded_share(busy),
            blocked: rounded_share(blocked),
            idle: rounded_share(idle),
        }
    }
}

/// One second of all actors of a pipeline.
pub struct ActorSample {
    /// The end of the second, in epoch milliseconds.
    pub at: i64,
    /// The rates, in the order of the observation's actors.
    pub actors: Vec<ActorRates>,
}

/// One second of a channel.
#[derive(Clone, Copy, Default)]
pub struct ChannelRates {
    /// The records a second that passed.
    pub record_rate: f32,
    /// The share of the channel's credits that was in use.
    pub fill: f32,
    /// The bytes a second that crossed the network.
    pub byte_rate: f32,
}

impl ChannelRates {
    fn between(previous: &ChannelStats, current: &ChannelStats, seconds: f32) -> Self {
        Self {
            record_rate: rate(previous.records, current.records, seconds),
            // A depth is that of one instant, so the two are averaged.
            fill: (current.depth + previous.depth) as f32 / (2 * current.credits) as f32,
            byte_rate: rate(previous.bytes, current.bytes, seconds),
        }
    }
}

/// A pipeline's counters at one instant.
pub(crate) struct CounterReading {
    pub(crate) at: Instant,
    pub(crate) observation: Observation,
    pub(crate) latencies: Latencies,
}

/// The recent rates of a job. The samples of the whole pipeline span runs, and the rest is of the
/// latest run.
#[derive(Default)]
pub struct History {
    /// The samples of the whole pipeline, oldest first.
    pub samples: VecDeque<Sample>,
    /// The samples of the actors, oldest first.
    pub actor_samples: VecDeque<ActorSample>,
    /// The channels' latest rates, in the order of the observation's channels.
    pub channel_rates: Vec<ChannelRates>,
    /// The operator that held the others back in the latest sample, if one did.
    pub bottleneck: Option<String>,
    previous_reading: Option<CounterReading>,
    /// The highest totals that [`Self::monotonic_totals`] has returned in this run.
    highest_totals: Totals,
}

impl History {
    /// Forgets the actors and channels, which may differ in the new run.
    pub(crate) fn begin_run(&mut self) {
        *self = Self {
            samples: std::mem::take(&mut self.samples),
            ..Self::default()
        };
    }

    /// Forgets the latest reading, so that no rate spans a time in which the job did not run.
    pub(crate) fn pause(&mut self) {
        self.previous_reading = None;
    }

    /// Returns totals that never fall within a run. A rollback lowers the pipeline's own totals, so
    /// these stand still until the replay has caught up.
    pub(crate) fn monotonic_totals(&mut self, current: Totals) -> Totals {
        let highest = &mut self.highest_totals;
        highest.records_in = highest.records_in.max(current.records_in);
        highest.records_out = highest.records_out.max(current.records_out);
        highest.late = highest.late.max(current.late);
        highest.dead = highest.dead.max(current.dead);
        *highest
    }

    /// Takes in a reading. The first of a run gives no sample yet.
    pub(crate) fn record(&mut self, reading: CounterReading, usage: Usage) {
        if let Some(previous) = self.previous_reading.take() {
            self.add_samples(&previous, &reading, usage);
        }
        self.previous_reading = Some(reading);
    }

    fn add_samples(&mut self, previous: &CounterReading, current: &CounterReading, usage: Usage) {
        let at = Timestamp::now().millis();
        let seconds = (current.at - previous.at).as_secs_f32().max(1e-3);
        let before = &previous.observation;
        let after = &current.observation;

        let event_time = percentiles_between(
            &previous.latencies.event_time,
            &current.latencies.event_time,
        );
        let processing_time = percentiles_between(
            &previous.latencies.processing_time,
            &current.latencies.processing_time,
        );
        let sample = Sample {
            at,
            rate_in: rate(before.totals.records_in, after.totals.records_in, seconds),
            rate_out: rate(before.totals.records_out, after.totals.records_out, seconds),
            event_time_latency: event_time.map(Latency::from),
            processing_time_latency: processing_time.map(Latency::from),
            replay: is_replay(event_time, after.elapsed),
            usage,
        };
        push_bounded(&mut self.samples, sample, MAX_SAMPLES);

        let actors: Vec<_> = std::iter::zip(&before.actors, &after.actors)
            .map(|(before, after)| ActorRates::between(before, after, seconds))
            .collect();
        self.bottleneck = find_bottleneck(&after.actors, &actors);
        let actor_sample = ActorSample { at, actors };
        push_bounded(&mut self.actor_samples, actor_sample, MAX_ACTOR_SAMPLES);

        self.channel_rates = std::iter::zip(&before.channels, &after.channels)
            .map(|(before, after)| ChannelRates::between(before, after, seconds))
            .collect();
    }
}

/// A counter's growth a second. It is zero if a rollback has lowered the counter.
fn rate(previous: u64, current: u64, seconds: f32) -> f32 {
    current.saturating_sub(previous) as f32 / seconds
}

fn percentiles_between(previous: &Durations, current: &Durations) -> Option<Percentiles> {
    current.since(previous).percentiles()
}

/// Adds an item, and drops the oldest if the queue is full.
fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, capacity: usize) {
    if queue.len() >= capacity {
        queue.pop_front();
    }
    queue.push_back(item);
}

/// The operator with the busiest actor, if that actor has no time to spare or any actor is under
/// backpressure. On shared cores no actor need be near its limit, but a source that waits for
/// credit still shows that the pipeline is at its own.
fn find_bottleneck(actors: &[ActorStats], rates: &[ActorRates]) -> Option<String> {
    let (actor, busiest) = std::iter::zip(actors, rates)
        .max_by(|(_, first), (_, second)| first.busy.total_cmp(&second.busy))?;

    let is_saturated = busiest.busy > SATURATED_SHARE;
    let has_backpressure = rates.iter().any(|own| own.blocked > BACKPRESSURED_SHARE);
    let causes_backpressure = has_backpressure && busiest.busy > NEGLIGIBLE_SHARE;
    (is_saturated || causes_backpressure).then(|| actor.operator.clone())
}
