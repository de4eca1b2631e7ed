//! How a share's counters reach the leader, which keeps a copy of them all. Only what has changed
//! is sent.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{mesh::Mesh, protocol::ChannelId};
use crate::{
    channel::Channel,
    job::{Run, push_recent},
    metrics::{Activity, ActorMetrics, JournalStats, Latencies, RawMetric, Restart},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct MetricsDelta {
    actors: Vec<ActorDelta>,
    /// With how much each counter has risen, and the depth.
    channels: Vec<(ChannelId, [u64; 3], u32)>,
    restarts: Vec<Restart>,
    metrics: Vec<(String, RawMetric)>,
}

/// Counts and times are those since the last readings.
#[derive(Serialize, Deserialize)]
struct ActorDelta {
    operator: usize,
    instance: usize,
    counts: [u64; 5],
    spent: [Duration; 3],
    activity: Activity,
    watermark: i64,
    state_bytes: u64,
    outage: Option<String>,
    progress: Option<(u64, u64)>,
    journal: Option<JournalStats>,
    latencies: Option<Latencies>,
}

/// What a share has told so far.
#[derive(Default)]
pub(crate) struct LastReported {
    actors: HashMap<(usize, usize), ([u64; 5], [Duration; 3])>,
    depths: HashMap<ChannelId, u32>,
    metrics: BTreeMap<String, RawMetric>,
}

fn counters(channel: &Channel) -> [&std::sync::atomic::AtomicU64; 3] {
    [&channel.records, &channel.batches, &channel.bytes]
}

impl LastReported {
    pub(crate) fn read(&mut self, run: &Run, mesh: &Mesh) -> MetricsDelta {
        let is_here =
            |operator: usize, instance: usize| mesh.me == Some(mesh.placement[operator][instance]);
        let mut actors = Vec::new();
        let mut channels = Vec::new();
        // Later operators are read first, so that no count runs ahead of its cause.
        for (operator, all) in run.actors.iter().enumerate().rev() {
            let here = all
                .iter()
                .enumerate()
                .filter(|(instance, _)| is_here(operator, *instance));
            actors.extend(here.map(|(instance, metrics)| self.actor(operator, instance, metrics)));
        }
        for (index, (edge, wires)) in run.plan.edges.iter().zip(&run.wires).enumerate() {
            for (number, wire) in wires
                .iter()
                .enumerate()
                .filter(|(_, wire)| is_here(edge.from, wire.sender))
            {
                let more = counters(&wire.channel).map(|counter| counter.swap(0, Relaxed));
                let depth = wire.channel.depth();
                if self.depths.insert((index, number), depth).unwrap_or(0) != depth
                    || more != [0; 3]
                {
                    channels.push(((index, number), more, depth));
                }
            }
        }
        let restarts = run.status.lock().restarts.drain(..).collect();
        MetricsDelta {
            actors,
            channels,
            restarts,
            metrics: run.plan.metrics.changes(&mut self.metrics),
        }
    }

    fn actor(&mut self, operator: usize, instance: usize, metrics: &ActorMetrics) -> ActorDelta {
        let now = (
            metrics.counters().map(|counter| counter.load(Relaxed)),
            metrics.time_spent(),
        );
        let before = self
            .actors
            .insert((operator, instance), now)
            .unwrap_or_default();
        let take = |stats: &mut JournalStats| {
            let rest = JournalStats {
                source: stats.source.clone(),
                segments: stats.segments,
                ..JournalStats::default()
            };
            std::mem::replace(stats, rest)
        };
        ActorDelta {
            operator,
            instance,
            counts: std::array::from_fn(|index| now.0[index] - before.0[index]),
            spent: std::array::from_fn(|index| now.1[index].saturating_sub(before.1[index])),
            activity: metrics.activity(),
            watermark: metrics.watermark.load(Relaxed),
            state_bytes: metrics.state_bytes.load(Relaxed),
            outage: metrics.outage.lock().clone(),
            progress: *metrics.progress.lock(),
            journal: metrics.journal.lock().as_mut().map(take),
            latencies: metrics.latencies.lock().take(),
        }
    }
}

impl ActorDelta {
    fn add_to(self, copy: &ActorMetrics) {
        copy.counters()
            .iter()
            .zip(self.counts)
            .for_each(|(counter, more)| _ = counter.fetch_add(more, Relaxed));
        copy.add_time(self.spent, self.activity);
        copy.watermark.fetch_max(self.watermark, Relaxed);
        copy.state_bytes.store(self.state_bytes, Relaxed);
        *copy.outage.lock() = self.outage;
        if let Some(progress) = self.progress {
            *copy.progress.lock() = Some(progress);
        }
        if let Some(more) = self.latencies {
            copy.latencies.lock().get_or_insert_default().add(&more);
        }
        if let Some(more) = self.journal {
            let mut journal = copy.journal.lock();
            let JournalStats {
                entries,
                bytes,
                took,
                ..
            } = journal.take().unwrap_or_default();
            *journal = Some(JournalStats {
                entries: entries + more.entries,
                bytes: bytes + more.bytes,
                took: took + more.took,
                ..more
            });
        }
    }
}

impl MetricsDelta {
    pub(crate) fn add_to(self, run: &Run) {
        for actor in self.actors.into_iter().rev() {
            if let Some(copy) = run
                .actors
                .get(actor.operator)
                .and_then(|all| all.get(actor.instance))
            {
                actor.add_to(copy);
            }
        }
        for ((edge, wire), more, depth) in self.channels {
            let Some(wire) = run.wires.get(edge).and_then(|wires| wires.get(wire)) else {
                continue;
            };
            counters(&wire.channel)
                .iter()
                .zip(more)
                .for_each(|(counter, more)| _ = counter.fetch_add(more, Relaxed));
            wire.channel.set_depth(depth);
        }
        for (name, change) in &self.metrics {
            run.plan.metrics.apply(name, change);
        }
        let mut status = run.status.lock();
        for restart in self.restarts {
            let operator = run
                .plan
                .operators
                .iter()
                .position(|operator| Some(&operator.id) == restart.operator.as_ref());
            if let Some(operator) = operator {
                status.restart_counts[operator] += 1;
            }
            push_recent(&mut status.restarts, restart);
        }
    }
}
