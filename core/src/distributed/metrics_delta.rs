//! How a worker's metrics reach the leader, which keeps a copy of all workers' metrics. Only what
//! has changed is sent.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::mesh::Mesh;
use crate::{
    channel::{Channel, ChannelId},
    job::Job,
    metrics::{
        Activity, ActorMetrics, InputProgress, JournalStats, Latencies, RawMetric, Restart,
        SourceReading,
    },
};

/// What has changed on one worker since its last report.
#[derive(Serialize, Deserialize)]
pub(super) struct MetricsDelta {
    /// The worker's actors, those of later operators first.
    actors: Vec<ActorDelta>,
    channels: Vec<ChannelDelta>,
    restarts: Vec<Restart>,
    /// The changes of the user's own metrics, by name.
    metrics: Vec<(String, RawMetric)>,
}

/// The change of a channel whose sender is on the worker.
#[derive(Serialize, Deserialize)]
struct ChannelDelta {
    id: ChannelId,
    /// How much each of [`counters`] has risen.
    counts: [u64; 3],
    /// The channel's depth now.
    depth: u32,
}

/// The change of one actor. Counts and times are those since the last report.
#[derive(Serialize, Deserialize)]
struct ActorDelta {
    operator: usize,
    instance: usize,
    /// How much each of [`ActorMetrics::counters`] has risen.
    counts: [u64; 5],
    /// Busy, blocked and idle time.
    spent: [Duration; 3],
    activity: Activity,
    watermark: i64,
    state_bytes: u64,
    outage: Option<String>,
    progress: Option<InputProgress>,
    journal: Option<JournalStats>,
    latencies: Option<Latencies>,
    /// `None` unless the actor is a source.
    source: Option<SourceReading>,
    loading: Option<usize>,
}

/// What a worker has reported so far.
#[derive(Default)]
pub(super) struct LastReported {
    /// By operator and instance.
    actors: HashMap<(usize, usize), ActorTotals>,
    depths: HashMap<ChannelId, u32>,
    metrics: BTreeMap<String, RawMetric>,
}

/// An actor's counts and times since the deployment began.
#[derive(Clone, Copy, Default)]
struct ActorTotals {
    counts: [u64; 5],
    spent: [Duration; 3],
}

fn counters(channel: &Channel) -> [&AtomicU64; 3] {
    [&channel.records, &channel.batches, &channel.bytes]
}

/// Takes a journal's counts, and leaves them at zero.
fn take_journal_counts(stats: &mut JournalStats) -> JournalStats {
    let zeroed = JournalStats {
        source: stats.source.clone(),
        segments: stats.segments,
        ..JournalStats::default()
    };
    std::mem::replace(stats, zeroed)
}

impl LastReported {
    /// What has changed on this worker since the last call.
    pub(super) fn take_delta(&mut self, job: &Job, mesh: &Mesh) -> MetricsDelta {
        // Later operators are read first, so that no count runs ahead of its cause.
        let mut actors = Vec::new();
        for (operator, instances) in job.metrics.actors.iter().enumerate().rev() {
            for (instance, metrics) in instances.iter().enumerate() {
                if mesh.is_local(operator, instance) {
                    let mut delta = self.take_actor_delta(operator, instance, metrics);
                    if job.plan().operators[operator].def.spec.role.is_source() {
                        delta.source = Some(metrics.source.read());
                    }
                    actors.push(delta);
                }
            }
        }

        let mut channels = Vec::new();
        for (id, edge, between) in job.metrics.all_channels() {
            if !mesh.is_local(edge.from, between.sender) {
                continue;
            }
            let counts = counters(&between.channel).map(|counter| counter.swap(0, Relaxed));
            let depth = between.channel.depth();
            let depth_before = self.depths.insert(id, depth).unwrap_or(0);
            if depth != depth_before || counts != [0; 3] {
                channels.push(ChannelDelta { id, counts, depth });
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

    fn take_actor_delta(
        &mut self,
        operator: usize,
        instance: usize,
        metrics: &ActorMetrics,
    ) -> ActorDelta {
        let now = ActorTotals {
            counts: metrics.counters().map(|counter| counter.load(Relaxed)),
            spent: metrics.time_spent(),
        };
        let before = self.actors.insert((operator, instance), now);
        let before = before.unwrap_or_default();

        ActorDelta {
            operator,
            instance,
            counts: std::array::from_fn(|at| now.counts[at] - before.counts[at]),
            spent: std::array::from_fn(|at| now.spent[at].saturating_sub(before.spent[at])),
            activity: metrics.activity(),
            watermark: metrics.watermark.load(Relaxed),
            state_bytes: metrics.state_bytes.load(Relaxed),
            outage: metrics.outage.lock().clone(),
            progress: *metrics.progress.lock(),
            journal: metrics.journal.lock().as_mut().map(take_journal_counts),
            latencies: metrics.latencies.lock().take(),
            source: None,
            loading: *metrics.loading.lock(),
        }
    }
}

impl ActorDelta {
    /// Adds the change to the leader's copy of the actor's metrics.
    fn add_to(self, copy: &ActorMetrics) {
        for (counter, more) in copy.counters().iter().zip(self.counts) {
            counter.fetch_add(more, Relaxed);
        }
        copy.add_time(self.spent, self.activity);
        copy.watermark.fetch_max(self.watermark, Relaxed);
        copy.state_bytes.store(self.state_bytes, Relaxed);
        *copy.outage.lock() = self.outage;
        *copy.loading.lock() = self.loading;
        if let Some(reading) = self.source {
            *copy.source.reading.lock() = reading;
        }
        if let Some(progress) = self.progress {
            *copy.progress.lock() = Some(progress);
        }
        if let Some(more) = self.latencies {
            copy.latencies.lock().get_or_insert_default().add(&more);
        }
        if let Some(more) = self.journal {
            let mut journal = copy.journal.lock();
            let before = journal.take().unwrap_or_default();
            *journal = Some(JournalStats {
                entries: before.entries + more.entries,
                bytes: before.bytes + more.bytes,
                took: before.took + more.took,
                ..more
            });
        }
    }
}

impl MetricsDelta {
    /// Adds the changes to the leader's copy of the job's metrics.
    pub(super) fn add_to(self, job: &Job) {
        // Earlier operators are added first, so that no count runs ahead of its cause.
        for actor in self.actors.into_iter().rev() {
            if let Some(instances) = job.metrics.actors.get(actor.operator)
                && let Some(copy) = instances.get(actor.instance)
            {
                actor.add_to(copy);
            }
        }

        for delta in self.channels {
            let Some(channel) = job.metrics.channel(delta.id) else {
                continue;
            };
            for (counter, more) in counters(channel).iter().zip(delta.counts) {
                counter.fetch_add(more, Relaxed);
            }
            channel.set_depth(delta.depth);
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
