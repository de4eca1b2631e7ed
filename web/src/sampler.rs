//! Looks at every pipeline once a second, turns its counters into rates, and keeps a short history
//! of those.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use schemars::JsonSchema;
use serde::Serialize;
use tejo_core::{ActorStats, Observation, Timestamp, Totals, engine::Latencies, spread::Usage};

use crate::{front::Front, registry::Run, views::Latency};

const PERIOD: Duration = Duration::from_secs(1);

/// How many samples are kept of a pipeline, and of each of its actors.
const KEPT: usize = 300;
const KEPT_OF_ACTORS: usize = 120;

/// One second of a pipeline.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub(crate) struct Sample {
    /// In epoch milliseconds.
    pub(crate) at: i64,
    /// Records a second.
    pub(crate) rate_in: f32,
    pub(crate) rate_out: f32,
    event_time_latency: Option<Latency>,
    processing_time_latency: Option<Latency>,
    /// Of the whole process, or in a cluster of all nodes.
    #[serde(flatten)]
    usage: Usage,
}

/// One second of an actor.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub(crate) struct Pace {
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

/// One second of a channel.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub(crate) rate: f32,
    pub(crate) fill: f32,
    pub(crate) byte_rate: f32,
}

pub(crate) fn cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime)
        .try_into()
        .unwrap_or_default()
}

/// Zero where the system does not say.
fn resident_bytes() -> u64 {
    let pages = std::fs::read_to_string("/proc/self/statm")
        .ok()
        .and_then(|text| text.split(' ').nth(1)?.parse().ok());
    pages.unwrap_or(0_u64) * rustix::param::page_size() as u64
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) samples: VecDeque<Sample>,
    /// By second, and then in the order of the observation's actors.
    pub(crate) paces: VecDeque<(i64, Vec<Pace>)>,
    /// In the order of the observation's channels.
    pub(crate) flows: Vec<Traffic>,
    pub(crate) bottleneck: Option<String>,
    before: Option<Before>,
    /// The highest totals of this run that a scrape has shown.
    scraped: Totals,
}

struct Before {
    at: Instant,
    seen: Observation,
    latencies: Latencies,
}

fn push<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    queue.drain(..(queue.len() + 1).saturating_sub(most));
    queue.push_back(item);
}

fn pace(now: &ActorStats, before: &ActorStats, seconds: f32) -> Pace {
    let spent = [
        (now.busy, before.busy),
        (now.blocked, before.blocked),
        (now.idle, before.idle),
    ];
    let spent = spent.map(|(now, before)| now.saturating_sub(before).as_secs_f32());
    let [busy, blocked, idle] =
        spent.map(|part| (part / spent.iter().sum::<f32>().max(1e-6) * 1000.0).round() / 1000.0);
    let rate = |now: u64, before| now.saturating_sub(before) as f32 / seconds;
    Pace {
        rate_in: rate(now.records_in, before.records_in),
        rate_out: rate(now.records_out, before.records_out),
        busy,
        blocked,
        idle,
    }
}

/// The operator with the busiest actor, if that has no time to spare or others are held up. On
/// shared cores no actor need be near its limit, but a source that waits for credit still shows
/// that the pipeline is at its own.
fn bottleneck(actors: &[ActorStats], paces: &[Pace]) -> Option<String> {
    let (actor, busiest) = actors
        .iter()
        .zip(paces)
        .max_by(|(_, a), (_, b)| a.busy.total_cmp(&b.busy))?;
    let is_held_up = paces.iter().any(|pace| pace.blocked > 0.3);
    (busiest.busy > 0.8 || (is_held_up && busiest.busy > 0.05)).then(|| actor.operator.clone())
}

impl History {
    /// Actors and channels may differ from those of the run before.
    pub(crate) fn begin_run(&mut self) {
        *self = Self {
            samples: std::mem::take(&mut self.samples),
            ..Self::default()
        };
    }

    /// The totals for Prometheus, which takes a counter that falls for one that began again at
    /// zero. A rollback lowers the pipeline's totals, so these stand still until the replay has
    /// caught up.
    pub(crate) fn rising_totals(&mut self, now: Totals) -> Totals {
        let highest = &mut self.scraped;
        highest.records_in = highest.records_in.max(now.records_in);
        highest.records_out = highest.records_out.max(now.records_out);
        highest.late = highest.late.max(now.late);
        highest.dead = highest.dead.max(now.dead);
        *highest
    }

    fn add(&mut self, now: Before, usage: Usage) {
        if let Some(before) = self.before.take() {
            let at = Timestamp::now().millis();
            let seconds = (now.at - before.at).as_secs_f32().max(1e-3);
            let rate = |now: u64, before| now.saturating_sub(before) as f32 / seconds;
            let totals = now.seen.totals;
            let earlier = before.seen.totals;
            let sample = Sample {
                at,
                rate_in: rate(totals.records_in, earlier.records_in),
                rate_out: rate(totals.records_out, earlier.records_out),
                event_time_latency: now
                    .latencies
                    .event_time
                    .since(&before.latencies.event_time)
                    .percentiles()
                    .map(Latency::from),
                processing_time_latency: (now
                    .latencies
                    .processing_time
                    .since(&before.latencies.processing_time)
                    .percentiles())
                .map(Latency::from),
                usage,
            };
            push(&mut self.samples, sample, KEPT);
            let paces: Vec<_> = now
                .seen
                .actors
                .iter()
                .zip(&before.seen.actors)
                .map(|(now, before)| pace(now, before, seconds))
                .collect();
            self.bottleneck = bottleneck(&now.seen.actors, &paces);
            push(&mut self.paces, (at, paces), KEPT_OF_ACTORS);
            // A depth is that of one instant, so two are averaged.
            let channels = now.seen.channels.iter().zip(&before.seen.channels);
            let flows = channels.map(|(now, before)| Traffic {
                rate: rate(now.records, before.records),
                fill: (now.depth + before.depth) as f32 / (2 * now.credits) as f32,
                byte_rate: rate(now.bytes, before.bytes),
            });
            self.flows = flows.collect();
        }
        self.before = Some(now);
    }
}

pub(crate) async fn run(front: Arc<Front>) {
    let mut ticks = tokio::time::interval(PERIOD);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut before = (Instant::now() - PERIOD, cpu_time());
    loop {
        ticks.tick().await;
        let now = (Instant::now(), cpu_time());
        let usage = Usage {
            cpu: (now.1 - before.1).div_duration_f32(now.0 - before.0),
            memory: resident_bytes(),
        };
        before = now;
        *front.usage.lock() = usage;
        if let Some(cluster) = &front.cluster {
            cluster.report(usage);
        }
        let add = |sum: Usage, node: Usage| Usage {
            cpu: sum.cpu + node.cpu,
            memory: sum.memory + node.memory,
        };
        let usage = front
            .nodes()
            .iter()
            .map(|node| node.usage)
            .fold(Usage::default(), add);
        for entry in front.registry().all() {
            let Ok(Run {
                handle, monitor, ..
            }) = entry.running()
            else {
                entry.live.lock().history.before = None;
                continue;
            };
            let now = Before {
                at: Instant::now(),
                seen: handle.observe(),
                latencies: monitor.latencies(),
            };
            let mut live = entry.live.lock();
            if live.run.as_ref().is_some_and(|run| run.monitor == monitor) {
                live.history.add(now, usage);
            }
        }
        front.news.send_replace(());
    }
}
