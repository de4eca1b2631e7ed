//! The counters of all a job's actors and channels, and the figures that are worked out from them.
//!
//! The counters last for the whole job, so they include what a rollback has undone.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use crate::{
    channel::{Channel, ChannelId},
    metrics::{Activity, ActorMetrics, JournalStats, Latencies, Totals},
    plan::{Plan, PlannedEdge, PlannedOperator},
};

pub(crate) struct JobMetrics {
    plan: Arc<Plan>,
    /// Each actor's counters, by operator and then by instance.
    pub(crate) actors: Vec<Vec<Arc<ActorMetrics>>>,
    /// The channels of each edge, in the order of their senders.
    pub(crate) channels: Vec<Vec<InstanceChannel>>,
}

/// The channel from one instance of an edge's sender to one of its receiver.
pub(crate) struct InstanceChannel {
    pub(crate) sender: usize,
    pub(crate) receiver: usize,
    pub(crate) channel: Arc<Channel>,
}

impl JobMetrics {
    pub(crate) fn new(plan: Arc<Plan>) -> Self {
        let actors_of =
            |operator: &PlannedOperator| (0..operator.instances).map(|_| Arc::default()).collect();
        let channels_of = |edge: &PlannedEdge| {
            let channel = |(sender, receiver)| InstanceChannel {
                sender,
                receiver,
                channel: Arc::new(Channel::new(plan.credits(edge))),
            };
            plan.instance_pairs(edge).into_iter().map(channel).collect()
        };
        Self {
            actors: plan.operators.iter().map(actors_of).collect(),
            channels: plan.edges.iter().map(channels_of).collect(),
            plan,
        }
    }

    /// The channel with this id, or `None` if the plan has no such channel.
    pub(crate) fn channel(&self, id: ChannelId) -> Option<&Channel> {
        Some(&self.channels.get(id.edge)?.get(id.index)?.channel)
    }

    /// Each channel, with its id and its edge.
    pub(crate) fn all_channels(
        &self,
    ) -> impl Iterator<Item = (ChannelId, &PlannedEdge, &InstanceChannel)> {
        self.channels
            .iter()
            .enumerate()
            .flat_map(move |(edge, channels)| {
                let planned = &self.plan.edges[edge];
                let numbered = channels.iter().enumerate();
                numbered.map(move |(index, channel)| (ChannelId { edge, index }, planned, channel))
            })
    }

    /// The channels from `from` to `to`. Each of those is the id of an operator or of an actor.
    pub(crate) fn channels_between(&self, from: &str, to: &str) -> Vec<&Channel> {
        let plan = &self.plan;
        let matches_name = |name: &str, operator: usize, instance: usize| {
            name == plan.operators[operator].id || name == plan.actor_id(operator, instance)
        };
        let mut found = Vec::new();
        for (_, edge, pair) in self.all_channels() {
            // This first test saves making the ids of most actors.
            if from.starts_with(&plan.operators[edge.from].id)
                && matches_name(from, edge.from, pair.sender)
                && matches_name(to, edge.to, pair.receiver)
            {
                found.push(&*pair.channel);
            }
        }
        found
    }

    /// Each actor's counters, with its operator.
    fn all_actors(&self) -> impl Iterator<Item = (&PlannedOperator, &ActorMetrics)> {
        let operators = self.plan.operators.iter().zip(&self.actors);
        operators
            .flat_map(|(operator, actors)| actors.iter().map(move |actor| (operator, &**actor)))
    }

    /// One actor's part in the totals. Parts must be added with wrapping, because a decoder reads
    /// nothing and takes its ignored lines off, so that its part is negative.
    pub(crate) fn totals_of(&self, operator: usize, actor: &ActorMetrics) -> Totals {
        let operator = &self.plan.operators[operator];
        let role = operator.def.spec.role;
        let read = if role.is_source() {
            actor.records_out.load(Relaxed)
        } else {
            0
        };
        let dead = actor.dead.load(Relaxed);
        let records_in = read.wrapping_sub(actor.ignored.load(Relaxed));
        let records_out = if role.is_sink() && !operator.after_dead_letters {
            // A sink's dead letters are records that it has refused.
            actor.records_in.load(Relaxed).saturating_sub(dead)
        } else {
            0
        };
        Totals {
            records_in,
            records_out,
            late: actor.late.load(Relaxed),
            dead,
        }
    }

    /// The totals, including the records that were rolled back.
    pub(crate) fn gross_totals(&self) -> Totals {
        let mut totals = Totals::default();
        // Later operators are read first, so that no count runs ahead of its cause.
        for (operator, actors) in self.actors.iter().enumerate().rev() {
            for actor in actors {
                totals = totals.combine(self.totals_of(operator, actor), u64::wrapping_add);
            }
        }
        totals
    }

    /// The latencies at all sinks, except those of dead letters.
    pub(crate) fn latencies(&self) -> Latencies {
        let mut latencies = Latencies::default();
        for (operator, actor) in self.all_actors() {
            if !operator.after_dead_letters
                && let Some(reported) = &*actor.latencies.lock()
            {
                latencies.add(reported);
            }
        }
        latencies
    }

    /// The part of the input that has been read, from 0 to 1, if all sources know their size.
    pub(crate) fn progress(&self) -> Option<f64> {
        let mut done = 0;
        let mut total = 0;
        for (operator, actor) in self.all_actors() {
            if operator.def.spec.role.is_source() {
                let reported = (*actor.progress.lock())?;
                done += reported.done;
                total += reported.total;
            }
        }
        if total == 0 {
            return Some(1.0);
        }
        Some((done as f64 / total as f64).min(1.0))
    }

    pub(crate) fn journals(&self) -> Vec<JournalStats> {
        self.all_actors()
            .filter_map(|(_, actor)| actor.journal.lock().clone())
            .collect()
    }

    /// For each operator, the description of its outage if it has lost its server.
    pub(crate) fn outages(&self) -> Vec<Option<String>> {
        let describe = |(operator, actors): (&PlannedOperator, &Vec<Arc<ActorMetrics>>)| {
            let cause = actors
                .iter()
                .find_map(|actor| actor.outage.lock().clone())?;
            Some(format!(
                "operator `{id}` is reconnecting: {cause}",
                id = operator.id
            ))
        };
        let operators = self.plan.operators.iter().zip(&self.actors);
        operators.map(describe).collect()
    }

    /// The operator that holds the others up, among those in `waiting`, which is in graph order.
    ///
    /// It is the first that is working. The operators before it wait for its credit, and those
    /// after it wait for its barrier.
    pub(crate) fn bottleneck(
        &self,
        waiting: impl Iterator<Item = usize> + Clone,
    ) -> &PlannedOperator {
        let has_actor = |operator: usize, activity: Activity| {
            let actors = &self.actors[operator];
            actors.iter().any(|actor| actor.activity() == activity)
        };
        let is_busy = |operator: &usize| has_actor(*operator, Activity::Busy);
        let is_unblocked = |operator: &usize| !has_actor(*operator, Activity::Blocked);

        let operator = waiting
            .clone()
            .find(is_busy)
            .or_else(|| waiting.clone().find(is_unblocked))
            .or_else(|| waiting.last())
            .unwrap_or(0);
        &self.plan.operators[operator]
    }
}
