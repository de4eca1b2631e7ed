//! Puts a job's counters and status together as an [`Observation`].

use std::sync::atomic::Ordering::Relaxed;

use super::{Job, watchdog::hang_since};
use crate::{
    base::{END_OF_TIME, NO_TIME},
    metrics::{ActorStats, ChannelStats, Observation, Severity},
    plan::DEAD_LETTER_PORT,
};

impl Job {
    /// Takes an observation. In a cluster, `node_of` names the node that runs an operator's
    /// instance.
    pub(crate) fn observe(&self, node_of: impl Fn(usize, usize) -> Option<String>) -> Observation {
        let latencies = self.metrics.latencies();
        let journals = self.metrics.journals();
        let actors = self.actor_stats(node_of);
        let channels = self.channel_stats();
        let progress = self.metrics.progress();
        let diagnosis = self.diagnose();
        let waiting_for = match &diagnosis.waiting {
            Some(wait) if wait.severity != Severity::Quiet => Some(wait.message.clone()),
            _ => None,
        };

        let status = self.status.lock();
        let elapsed = status
            .ran_for
            .unwrap_or_else(|| self.status.started.elapsed());
        let gross_totals = self.metrics.gross_totals();
        Observation {
            name: self.plan().name.clone(),
            state: status.state,
            elapsed,
            totals: gross_totals.combine(status.undone, u64::saturating_sub),
            progress,
            event_time_latency: latencies.event_time.percentiles(),
            processing_time_latency: latencies.processing_time.percentiles(),
            actors,
            channels,
            resumed_from: status.checkpoints.resumed_from,
            checkpoints: status.checkpoints.recent.iter().cloned().collect(),
            checkpoint_count: status.checkpoints.count,
            journals,
            checkpoint_held_by: status.checkpoints.held_by.clone(),
            restarts: status.restarts.recent.iter().cloned().collect(),
            failovers: status.restarts.failovers,
            waiting_for,
            metrics: self.plan().metrics.read(),
            waiting: diagnosis.waiting,
            waits: diagnosis.waits,
            sources: diagnosis.sources,
        }
    }

    /// Describes a hung actor or a lost server that holds the job up.
    pub(crate) fn blocker(&self) -> Option<String> {
        let outage = || self.metrics.outages().into_iter().flatten().next();
        hang_since(self.status.started).or_else(outage)
    }

    /// The number of batches in each actor's incoming channels, by operator and instance.
    fn queue_depths(&self) -> Vec<Vec<u32>> {
        let operators = self.plan().operators.iter();
        let mut depths: Vec<_> = operators
            .map(|operator| vec![0; operator.instances])
            .collect();
        for (_, edge, pair) in self.metrics.all_channels() {
            depths[edge.to][pair.receiver] += pair.channel.depth();
        }
        depths
    }

    fn actor_stats(&self, node_of: impl Fn(usize, usize) -> Option<String>) -> Vec<ActorStats> {
        let plan = self.plan();
        let depths = self.queue_depths();
        let restarts = self.status.lock().restarts.counts.clone();

        let mut stats = Vec::new();
        for (operator, actors) in self.metrics.actors.iter().enumerate() {
            for (instance, actor) in actors.iter().enumerate() {
                let [busy, blocked, idle] = actor.time_spent();
                let watermark = match actor.watermark.load(Relaxed) {
                    NO_TIME | END_OF_TIME => None,
                    time => Some(time.into()),
                };
                stats.push(ActorStats {
                    id: plan.actor_id(operator, instance),
                    operator: plan.operators[operator].id.clone(),
                    instance,
                    node: node_of(operator, instance),
                    records_in: actor.records_in.load(Relaxed),
                    records_out: actor.records_out.load(Relaxed),
                    late: actor.late.load(Relaxed),
                    dead: actor.dead.load(Relaxed),
                    busy,
                    blocked,
                    idle,
                    queue_depth: depths[operator][instance],
                    watermark,
                    restarts: restarts[operator],
                    reconnecting: actor.outage.lock().is_some(),
                    state_bytes: actor.state_bytes.load(Relaxed),
                });
            }
        }
        stats
    }

    fn channel_stats(&self) -> Vec<ChannelStats> {
        self.metrics
            .all_channels()
            .filter(|(_, edge, _)| edge.port != DEAD_LETTER_PORT)
            .map(|(_, edge, pair)| ChannelStats {
                from: self.plan().actor_id(edge.from, pair.sender),
                to: self.plan().actor_id(edge.to, pair.receiver),
                records: pair.channel.records.load(Relaxed),
                batches: pair.channel.batches.load(Relaxed),
                bytes: pair.channel.bytes.load(Relaxed),
                depth: pair.channel.depth(),
                credits: pair.channel.credits,
            })
            .collect()
    }
}
