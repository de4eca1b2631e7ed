//! What the API says of a pipeline. Durations are seconds, and times are epoch milliseconds.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tejo_core::{CheckpointStats, MetricValue, Observation, Percentiles, State};

use crate::{
    registry::{Entry, Live},
    sampler::{Pace, Traffic},
    shelf::Home,
};

/// The name of a server that is in no cluster.
pub(crate) const NODE: &str = "local";

/// Where a pipeline is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "they are those of `State`, and without docs the schema is a plain enum"
)]
pub enum Status {
    Starting,
    Running,
    Restarting,
    Stopping,
    Stopped,
    Finished,
    Failed,
}

impl From<State> for Status {
    fn from(state: State) -> Self {
        match state {
            State::Starting => Self::Starting,
            State::Restarting => Self::Restarting,
            State::Stopping => Self::Stopping,
            State::Stopped => Self::Stopped,
            State::Finished => Self::Finished,
            State::Failed => Self::Failed,
            _ => Self::Running,
        }
    }
}

/// Percentiles, in seconds.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Latency {
    p50: f32,
    p99: f32,
    p999: f32,
}

impl From<Percentiles> for Latency {
    fn from(Percentiles { p50, p99, p999, .. }: Percentiles) -> Self {
        Self {
            p50: p50.as_secs_f32(),
            p99: p99.as_secs_f32(),
            p999: p999.as_secs_f32(),
        }
    }
}

/// A pipeline. Its counts are those of its latest run since the server started.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Pipeline")]
pub struct PipelineView {
    /// Its name.
    pub name: String,
    /// Where it is in its life.
    pub state: Status,
    /// Why it failed.
    pub error: Option<String>,
    /// Null for a pipeline of an embedding program, which the server cannot start.
    pub app: Option<String>,
    /// As they were given, without credentials.
    pub params: Map<String, Value>,
    /// The most instances that an operator has.
    pub parallelism: Option<usize>,
    /// When its latest run began.
    pub started: Option<i64>,
    /// The share of its input that has been read, if that has an end.
    pub progress: Option<f64>,
    /// Read by sources.
    pub records_in: u64,
    /// Given to sinks.
    pub records_out: u64,
    /// Found late.
    pub late: u64,
    /// Made dead letters for any other reason.
    pub dead: u64,
    /// Records read in the last second.
    pub rate_in: f32,
    /// Records written in the last second.
    pub rate_out: f32,
    /// The operator that holds the others back, if one does.
    pub bottleneck: Option<String>,
    /// How many restarts there were.
    pub restarts: u64,
    /// How many of those were failovers in a cluster.
    pub failovers: u64,
    /// What holds it up, such as a broker that is away.
    pub waiting_for: Option<String>,
    /// The number of its latest checkpoint.
    pub checkpoint: Option<u64>,
    /// The operator that a slow checkpoint is waiting for.
    pub checkpoint_held_by: Option<String>,
    event_time_latency: Option<Latency>,
    processing_time_latency: Option<Latency>,
    /// The app's own: a number, or a timer's percentiles.
    metrics: Map<String, Value>,
}

/// An endpoint that was accepted has no `@` after its credentials.
fn without_credentials(value: &Value) -> Value {
    match value {
        Value::String(text) => {
            match text
                .split_once("://")
                .and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)))
            {
                Some((scheme, rest)) => format!("{scheme}://…@{rest}").into(),
                None => value.clone(),
            }
        }
        Value::Array(items) => items.iter().map(without_credentials).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (name.clone(), without_credentials(value)))
            .collect(),
        _ => value.clone(),
    }
}

/// An entry with what its latest run shows now.
pub(crate) struct Look<'a> {
    name: &'a str,
    is_clustered: bool,
    live: parking_lot::MutexGuard<'a, Live>,
    seen: Option<Observation>,
}

impl<'a> Look<'a> {
    pub(crate) fn at(entry: &'a Entry) -> Self {
        let live = entry.live.lock();
        Self {
            name: &entry.name,
            is_clustered: matches!(entry.home, Home::Vault(_)),
            seen: live.run.as_ref().map(|run| run.handle.observe()),
            live,
        }
    }

    pub(crate) fn into_observation(self) -> Option<Observation> {
        self.seen
    }

    pub(crate) fn state(&self) -> Status {
        match (&self.live.fault, &self.seen, &self.live.definition) {
            (Some(_), ..) => Status::Failed,
            (_, Some(seen), _) => seen.state.into(),
            (.., Some(stored)) if stored.state != Status::Running => stored.state,
            _ => Status::Starting,
        }
    }

    /// Rates are those of the last second only while it runs.
    fn is_moving(&self) -> bool {
        matches!(self.state(), Status::Running | Status::Stopping)
            && !self.live.history.paces.is_empty()
    }

    pub(crate) fn pipeline(&self) -> PipelineView {
        let live = &*self.live;
        let seen = self.seen.as_ref();
        let job = self.live.definition.as_ref().map(|stored| &stored.job);
        let sample = live
            .history
            .samples
            .back()
            .filter(|_| self.is_moving())
            .copied()
            .unwrap_or_default();
        let failure = match &live.run {
            Some(run) => run.monitor.failure().map(|error| error.to_string()),
            None => live
                .definition
                .as_ref()
                .and_then(|stored| stored.error.clone()),
        };
        let totals = seen.map(|seen| seen.totals).unwrap_or_default();
        let metrics = seen.iter().flat_map(|seen| &seen.metrics).map(|metric| {
            let value = match metric.value {
                MetricValue::Counter(count) => count.into(),
                MetricValue::Gauge(value) => value.into(),
                MetricValue::Timer(times) => serde_json::json!(times.map(Latency::from)),
                _ => Value::Null,
            };
            (metric.name.clone(), value)
        });
        let restarts = seen
            .iter()
            .flat_map(|seen| &seen.actors)
            .filter(|actor| actor.instance == 0);
        let failovers = seen.map_or(0, |seen| seen.failovers);
        PipelineView {
            name: self.name.to_owned(),
            state: self.state(),
            error: live.fault.clone().or(failure),
            app: job.map(|job| job.app.clone()),
            params: job
                .iter()
                .flat_map(|job| &job.params)
                .map(|(name, value)| (name.clone(), without_credentials(value)))
                .collect(),
            parallelism: live
                .blueprint
                .iter()
                .flat_map(|plan| &plan.operators)
                .map(|operator| operator.parallelism)
                .max(),
            started: live.run.as_ref().map(|run| run.began.millis()),
            progress: seen.and_then(|seen| seen.progress),
            records_in: totals.records_in,
            records_out: totals.records_out,
            late: totals.late,
            dead: totals.dead,
            rate_in: sample.rate_in,
            rate_out: sample.rate_out,
            bottleneck: live.history.bottleneck.clone().filter(|_| self.is_moving()),
            restarts: restarts.map(|actor| actor.restarts).sum::<u64>() + failovers,
            failovers,
            waiting_for: seen.and_then(|seen| seen.waiting_for.clone()),
            checkpoint: seen.and_then(|seen| {
                seen.checkpoints
                    .last()
                    .map(|last| last.id)
                    .or(seen.resumed_from)
            }),
            checkpoint_held_by: seen.and_then(|seen| seen.checkpoint_held_by.clone()),
            event_time_latency: seen
                .and_then(|seen| seen.event_time_latency)
                .map(Latency::from),
            processing_time_latency: seen
                .and_then(|seen| seen.processing_time_latency)
                .map(Latency::from),
            metrics: metrics.collect(),
        }
    }

    pub(crate) fn graph(&self, with_channels: bool) -> Graph {
        let (Some(plan), history) = (&self.live.blueprint, &self.live.history) else {
            return Graph::default();
        };
        let operators = plan.operators.iter().map(|operator| Operator {
            id: operator.id.clone(),
            kind: operator.kind.clone(),
            parallelism: operator.parallelism,
            stateful: operator.stateful,
            exposed: operator.exposed,
            takes_records: operator.takes_records,
        });
        let paces = history
            .paces
            .back()
            .filter(|_| self.is_moving())
            .map_or(&[][..], |(_, paces)| paces);
        let seen = self
            .seen
            .iter()
            .flat_map(|seen| seen.actors.iter().enumerate());
        let seen: HashMap<_, _> = seen
            .map(|(index, actor)| (&*actor.id, (actor, paces.get(index))))
            .collect();
        let mut actors = Vec::new();
        for (operator, instance) in plan.operators.iter().flat_map(|operator| {
            (0..operator.parallelism).map(move |instance| (&operator.id, instance))
        }) {
            let mut actor = Actor {
                id: format!("{operator}/{instance}"),
                operator: operator.clone(),
                instance,
                node: (!self.is_clustered).then(|| NODE.to_owned()),
                ..Actor::default()
            };
            if let Some((stats, pace)) = seen.get(&*actor.id) {
                actor.records_in = stats.records_in;
                actor.records_out = stats.records_out;
                actor.late = stats.late;
                actor.dead = stats.dead;
                actor.queue_depth = stats.queue_depth;
                actor.state_bytes = stats.state_bytes;
                actor.restarts = stats.restarts;
                actor.node = stats.node.clone().or(actor.node);
                actor.reconnecting = stats.reconnecting && self.is_moving();
                actor.watermark = stats.watermark.map(|time| time.millis());
                actor.pace = pace.copied().unwrap_or_default();
            }
            actors.push(actor);
        }

        let mut edges: Vec<_> = (plan.edges.iter())
            .map(|edge| Edge {
                from: edge.from.clone(),
                to: edge.to.clone(),
                port: edge.port.clone(),
                routing: edge.routing.clone(),
                flow: Flow::default(),
            })
            .collect();
        let places: HashMap<_, _> = plan
            .edges
            .iter()
            .enumerate()
            .rev()
            .map(|(index, edge)| ((&*edge.from, &*edge.to), index))
            .collect();
        let mut channels = Vec::new();
        for (index, stats) in self
            .seen
            .iter()
            .flat_map(|seen| seen.channels.iter().enumerate())
        {
            let operator = |actor| seen.get(actor).map_or("", |(stats, _)| &*stats.operator);
            let Some(edge) = places
                .get(&(operator(&*stats.from), operator(&*stats.to)))
                .map(|place| &mut edges[*place].flow)
            else {
                continue;
            };
            let Traffic {
                rate,
                fill,
                byte_rate,
            } = history
                .flows
                .get(index)
                .filter(|_| self.is_moving())
                .copied()
                .unwrap_or_default();
            let [from, to] = [&stats.from, &stats.to]
                .map(|actor| seen.get(&**actor).map(|(stats, _)| &stats.node));
            let flow = Flow {
                records: stats.records,
                rate,
                fill,
                remote: from != to,
                bytes: stats.bytes,
                byte_rate,
            };
            *edge = Flow {
                records: edge.records + flow.records,
                rate: edge.rate + rate,
                fill: edge.fill.max(fill),
                remote: edge.remote || flow.remote,
                bytes: edge.bytes + flow.bytes,
                byte_rate: edge.byte_rate + byte_rate,
            };
            let channel = || Channel {
                from: stats.from.clone(),
                to: stats.to.clone(),
                flow,
            };
            channels.extend(with_channels.then(channel));
        }
        Graph {
            operators: operators.collect(),
            edges,
            actors,
            channels,
        }
    }

    pub(crate) fn restarts(&self) -> Vec<Restart> {
        let restarts = self.seen.iter().flat_map(|seen| seen.restarts.iter().rev());
        let view = |restart: &tejo_core::Restart| Restart {
            at: restart.at.millis(),
            operator: restart.operator.clone(),
            cause: restart.cause.clone(),
            rolled_back: restart.rolled_back,
        };
        restarts.map(view).collect()
    }

    pub(crate) fn checkpoints(&self) -> Vec<Checkpoint> {
        let view = |&CheckpointStats {
                        id,
                        at,
                        took,
                        bytes,
                        ..
                    }| Checkpoint {
            id,
            at: at.millis(),
            took: took.as_secs_f32(),
            bytes,
        };
        self.seen
            .iter()
            .flat_map(|seen| seen.checkpoints.iter().rev())
            .map(view)
            .collect()
    }
}

/// A pipeline's operators, and the actors that they consist of.
#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Graph {
    /// Each comes after its inputs.
    operators: Vec<Operator>,
    edges: Vec<Edge>,
    actors: Vec<Actor>,
    /// Empty until it has run since the server started.
    channels: Vec<Channel>,
}

#[derive(Serialize, JsonSchema)]
struct Operator {
    id: String,
    /// What it does, such as `map` or `window_join`.
    kind: String,
    parallelism: usize,
    stateful: bool,
    /// Whether keys can be looked up in its state.
    exposed: bool,
    /// Whether it is a source that records can be posted to.
    takes_records: bool,
}

#[derive(Default, Serialize, JsonSchema)]
struct Flow {
    records: u64,
    /// Records a second.
    rate: f32,
    /// The share of its credits that is in use. For an edge, that of its fullest channel.
    fill: f32,
    /// Whether it goes from one node to another. For an edge, whether any of its channels does.
    remote: bool,
    /// Sent over the network.
    bytes: u64,
    /// Of those, a second.
    byte_rate: f32,
}

/// All channels from one operator to another.
#[derive(Serialize, JsonSchema)]
struct Edge {
    from: String,
    to: String,
    /// The sender's output.
    port: String,
    /// Such as `forward`, `key` or `shuffle`.
    routing: String,
    #[serde(flatten)]
    flow: Flow,
}

/// From one actor to another.
#[derive(Serialize, JsonSchema)]
struct Channel {
    from: String,
    to: String,
    #[serde(flatten)]
    flow: Flow,
}

/// An instance of an operator. Its counts include replayed records.
#[derive(Default, Serialize, JsonSchema)]
struct Actor {
    /// `operator/instance`.
    id: String,
    operator: String,
    instance: usize,
    /// Null in a cluster until it has been placed.
    node: Option<String>,
    records_in: u64,
    records_out: u64,
    late: u64,
    dead: u64,
    #[serde(flatten)]
    pace: Pace,
    /// Batches that wait for it.
    queue_depth: u32,
    watermark: Option<i64>,
    /// In the latest checkpoint.
    state_bytes: u64,
    /// Those that its operator caused.
    restarts: u64,
    /// Whether it is a connector that has lost its server.
    reconnecting: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Restart {
    at: i64,
    /// Null for a failover.
    operator: Option<String>,
    cause: String,
    /// Whether the whole pipeline went back to a checkpoint. Otherwise one connector was restarted alone.
    rolled_back: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Checkpoint {
    id: u64,
    at: i64,
    /// Seconds.
    took: f32,
    bytes: u64,
}
