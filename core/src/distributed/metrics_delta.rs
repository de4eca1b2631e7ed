//! How a share's counters reach the leader, which keeps a copy of them all. Only what has changed
//! is sent.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::mesh::Mesh;
use crate::{
    channel::{Channel, ChannelId},
    job::Job,
    metrics::{Activity, ActorMetrics, InputProgress, JournalStats, Latencies, RawMetric, Restart},
};

#[derive(Serialize, Deserialize)]
pub(super) struct MetricsDelta {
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
    progress: Option<InputProgress>,
    journal: Option<JournalStats>,
    latencies: Option<Latencies>,
}

/// What a share has told so far.
#[derive(Default)]
pub(super) struct LastReported {
    actors: HashMap<(usize, usize), ([u64; 5], [Duration; 3])>,
    depths: HashMap<ChannelId, u32>,
    metrics: BTreeMap<String, RawMetric>,
}

fn counters(channel: &Channel) -> [&std::sync::atomic::AtomicU64; 3] {
    [&channel.records, &channel.batches, &channel.bytes]
}

impl LastReported {
    pub(super) fn read(&mut self, job: &Job, mesh: &Mesh) -> MetricsDelta {
        let mut actors = Vec::new();
        let mut channels = Vec::new();
        // Later operators are read first, so that no count runs ahead of its cause.
        for (operator, all) in job.metrics.actors.iter().enumerate().rev() {
            let here = all
                .iter()
                .enumerate()
                .filter(|(instance, _)| mesh.is_local(operator, *instance));
            actors.extend(here.map(|(instance, metrics)| self.actor(operator, instance, metrics)));
        }
        for (id, edge, link) in job.metrics.all_channels() {
            if !mesh.is_local(edge.from, link.sender) {
                continue;
            }
            let more = counters(&link.channel).map(|counter| counter.swap(0, Relaxed));
            let depth = link.channel.depth();
            let depth_before = self.depths.insert(id, depth).unwrap_or(0);
            if depth != depth_before || more != [0; 3] {
                channels.push((id, more, depth));
            }
        }
        let restarts = job.status.lock().restarts.recent.drain(..).collect();
        MetricsDelta {
            actors,
            channels,
            restarts,
            metrics: job.plan().metrics.changes(&mut self.metrics),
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
    pub(super) fn add_to(self, job: &Job) {
        for actor in self.actors.into_iter().rev() {
            if let Some(copy) = job
                .metrics
                .actors
                .get(actor.operator)
                .and_then(|all| all.get(actor.instance))
            {
                actor.add_to(copy);
            }
        }
        for (id, more, depth) in self.channels {
            let Some(channel) = job.metrics.channel(id) else {
                continue;
            };
            for (counter, more) in counters(channel).iter().zip(more) {
                counter.fetch_add(more, Relaxed);
            }
            channel.set_depth(depth);
        }
        for (name, change) in &self.metrics {
            job.plan().metrics.apply(name, change);
        }
        let mut status = job.status.lock();
        for restart in self.restarts {
            let id = restart.operator.as_deref();
            let operator = id.and_then(|id| job.plan().operator_number(id));
            status.restarts.record(restart, operator);
        }
    }
}
