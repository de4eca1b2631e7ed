//! What lasts from a pipeline's start to its end, across restarts: its plan, its counters and its
//! history.

mod poison;
mod restart;
mod watchdog;

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
pub(crate) use poison::{PoisonRecord, PoisonTracker, RecordIsolation};
use restart::RestartHistory;
pub(crate) use restart::{RestartReason, Restarter};
use tokio::sync::watch;
use watchdog::hang_since;
pub use watchdog::hung_actor;
pub(crate) use watchdog::{ActorName, ThreadActivity, run_watchdog};

use crate::{
    base::{Clock, END_OF_TIME, Error, NO_TIME, Timestamp},
    channel::Channel,
    data::{DeadLetter, PartitionIds},
    distributed::Mesh,
    graph::{DEAD_LETTER_PORT, Plan, PlannedOperator},
    metrics::{
        Activity, ActorMetrics, ActorStats, ChannelStats, CheckpointStats, JournalStats, Latencies,
        Observation, Restart, State, Totals,
    },
    runtime::{Executor, Mailbox},
    state::{Fence, RecoveryOptions},
};

pub(crate) struct Run {
    pub(crate) plan: Plan,
    pub(crate) executor: Executor,
    pub(crate) clock: Clock,
    pub(crate) partition_ids: Arc<PartitionIds>,
    /// By node, then instance.
    pub(crate) actors: Vec<Vec<Arc<ActorMetrics>>>,
    /// By edge.
    pub(crate) wires: Vec<Vec<InstanceChannel>>,
    /// By node.
    pub(crate) poison_trackers: Vec<PoisonTracker>,
    /// Those of the current deployment that are in this process, by node.
    pub(crate) mailboxes: Mutex<Vec<Vec<Mailbox>>>,
    /// Whether its actors are on a cluster's nodes, and its counters are copies of theirs.
    pub(crate) is_leader: bool,
    /// In a cluster, that of the latest deployment.
    pub(crate) mesh: Mutex<Option<Arc<Mesh>>>,
    pub(crate) fence: Fence,
    pub(crate) recovery_options: Mutex<RecoveryOptions>,
    /// Once a stop has been asked for, how long it may take.
    pub(crate) stop_within: watch::Sender<Option<Duration>>,
    /// The watchdog's verdict, once one of its actors has been hung for too long.
    pub(crate) given_up_as_hung: watch::Sender<Option<Error>>,
    pub(crate) status: Mutex<Status>,
    pub(crate) started: Instant,
}

/// A channel between two instances.
pub(crate) struct InstanceChannel {
    pub(crate) sender: usize,
    pub(crate) receiver: usize,
    pub(crate) channel: Arc<Channel>,
}

pub(crate) struct Status {
    pub(crate) state: State,
    pub(crate) ran_for: Option<Duration>,
    pub(crate) failure: Option<Error>,
    pub(crate) resumed_from: Option<u64>,
    pub(crate) checkpoints: VecDeque<CheckpointStats>,
    pub(crate) checkpoint_held_by: Option<String>,
    pub(crate) checkpoint_count: u64,
    pub(crate) restarts: VecDeque<Restart>,
    /// By node.
    pub(crate) restart_counts: Vec<u64>,
    pub(crate) failovers: u64,
    pub(crate) waiting_for: Option<String>,
    /// The sources of this deployment whose input has ended.
    pub(crate) ended_sources: Vec<usize>,
    /// By node for operators with restart limits of their own or connectors, and last for the
    /// pipeline.
    pub(crate) histories: Vec<RestartHistory>,
    /// What was counted and then rolled back.
    pub(crate) undone: Totals,
    pub(crate) dead_letters: Vec<DeadLetter>,
}

/// Adds to a list that keeps the latest 100.
pub(crate) fn push_recent<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() == 100 {
        list.pop_front();
    }
    list.push_back(item);
}

impl Run {
    pub(crate) fn new(plan: Plan, executor: Executor, clock: Clock) -> Self {
        let wires = plan.edges.iter().map(|edge| {
            let wire = |(sender, receiver)| InstanceChannel {
                sender,
                receiver,
                channel: Arc::new(Channel::new(plan.credits(edge))),
            };
            plan.pairs(edge).into_iter().map(wire).collect()
        });
        let status = Status {
            state: State::Starting,
            ran_for: None,
            failure: None,
            resumed_from: None,
            checkpoints: VecDeque::new(),
            checkpoint_held_by: None,
            checkpoint_count: 0,
            restarts: VecDeque::new(),
            restart_counts: vec![0; plan.operators.len()],
            histories: (0..=plan.operators.len())
                .map(|_| RestartHistory::default())
                .collect(),
            failovers: 0,
            waiting_for: None,
            ended_sources: Vec::new(),
            undone: Totals::default(),
            dead_letters: Vec::new(),
        };
        Self {
            executor,
            clock,
            partition_ids: Arc::default(),
            actors: plan
                .operators
                .iter()
                .map(|operator| (0..operator.instances).map(|_| Arc::default()).collect())
                .collect(),
            wires: wires.collect(),
            poison_trackers: plan
                .operators
                .iter()
                .map(|_| PoisonTracker::default())
                .collect(),
            mailboxes: Mutex::default(),
            is_leader: false,
            mesh: Mutex::default(),
            fence: Fence::default(),
            recovery_options: RecoveryOptions::at_start(&plan).into(),
            stop_within: watch::Sender::new(None),
            given_up_as_hung: watch::Sender::new(None),
            status: status.into(),
            started: Instant::now(),
            plan,
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.clock.millis())
    }

    /// A pipeline that is stopping stays so until it has ended.
    /// Of several limits on a stop, the tightest holds.
    pub(crate) fn limit_stop(&self, limit: Duration) {
        self.stop_within.send_modify(|within| {
            *within = Some(within.map_or(limit, |earlier| earlier.min(limit)))
        });
    }

    pub(crate) fn set_state(&self, state: State) {
        let mut status = self.status.lock();
        if matches!(state, State::Stopped | State::Finished | State::Failed) {
            status.state = state;
            status.ran_for = Some(self.started.elapsed());
        } else if status.state != State::Stopping && status.ran_for.is_none() {
            status.state = state;
        }
    }

    /// Whether a connector that cannot open is tried again. At the very first start it is not, so
    /// that a wrong host shows at once.
    pub(crate) fn retries_connectors(&self) -> bool {
        let status = self.status.lock();
        self.plan.settings.retry_at_start
            || status.state != State::Starting
            || status.resumed_from.is_some()
    }

    /// Waits until the watchdog gives the pipeline up.
    pub(crate) async fn hang(&self) -> Error {
        let mut verdicts = self.given_up_as_hung.subscribe();
        loop {
            if let Some(verdict) = verdicts.borrow_and_update().clone() {
                return verdict;
            }
            let _ = verdicts.changed().await;
        }
    }

    /// A hung actor or a lost server that holds the pipeline up.
    pub(crate) fn blocker(&self) -> Option<String> {
        let outage = |(operator, actors): (&PlannedOperator, &Vec<Arc<ActorMetrics>>)| {
            let cause = actors
                .iter()
                .find_map(|actor| actor.outage.lock().clone())?;
            Some(format!(
                "operator `{id}` is reconnecting: {cause}",
                id = operator.id
            ))
        };
        hang_since(self.started).or_else(|| {
            self.plan
                .operators
                .iter()
                .zip(&self.actors)
                .find_map(outage)
        })
    }

    pub(crate) fn note_failover(&self, cause: String) {
        tracing::warn!(
            pipeline = self.plan.name,
            "going back to the last checkpoint: {cause}"
        );
        let mut status = self.status.lock();
        push_recent(
            &mut status.restarts,
            Restart {
                at: self.now(),
                operator: None,
                cause,
                rolled_back: true,
            },
        );
        status.failovers += 1;
    }

    /// One actor's part in the totals. Parts are added with wrapping, because a decoder's is
    /// negative.
    pub(crate) fn totals_of(&self, operator: usize, actor: &ActorMetrics) -> Totals {
        let operator = &self.plan.operators[operator];
        let role = operator.def.spec.role;
        let results = !operator.after_dead_letters;
        let read = if role.is_source() {
            actor.records_out.load(Relaxed)
        } else {
            0
        };
        // A sink's dead letters are records that it has refused.
        let dead = actor.dead.load(Relaxed);
        Totals {
            records_in: read.wrapping_sub(actor.ignored.load(Relaxed)),
            records_out: if role.is_sink() && results {
                actor.records_in.load(Relaxed).saturating_sub(dead)
            } else {
                0
            },
            late: actor.late.load(Relaxed),
            dead,
        }
    }

    /// The totals with what was rolled back still in them. Later nodes are read first, so no count
    /// runs ahead of its cause.
    pub(crate) fn gross_totals(&self) -> Totals {
        let actors = self
            .actors
            .iter()
            .enumerate()
            .rev()
            .flat_map(|(operator, actors)| actors.iter().map(move |actor| (operator, actor)));
        actors.fold(Totals::default(), |sum, (operator, actor)| {
            sum.combine(self.totals_of(operator, actor), u64::wrapping_add)
        })
    }

    pub(crate) fn latencies(&self) -> Latencies {
        let mut latencies = Latencies::default();
        let results = self
            .plan
            .operators
            .iter()
            .zip(&self.actors)
            .filter(|(operator, _)| !operator.after_dead_letters);
        for actor in results.flat_map(|(_, actors)| actors) {
            for own in actor.latencies.lock().iter() {
                latencies.add(own);
            }
        }
        latencies
    }

    pub(crate) fn observe(&self) -> Observation {
        let latencies = self.latencies();
        let journals = self.journal_stats();
        let actors = self.actor_stats();
        let channels = self.channel_stats();
        let progress = self.progress();
        let blocker = self.blocker();
        let status = self.status.lock();
        Observation {
            name: self.plan.name.clone(),
            state: status.state,
            elapsed: status.ran_for.unwrap_or_else(|| self.started.elapsed()),
            totals: self
                .gross_totals()
                .combine(status.undone, u64::saturating_sub),
            progress,
            event_time_latency: latencies.event_time.percentiles(),
            processing_time_latency: latencies.processing_time.percentiles(),
            actors,
            channels,
            resumed_from: status.resumed_from,
            checkpoints: status.checkpoints.iter().cloned().collect(),
            checkpoint_count: status.checkpoint_count,
            journals,
            checkpoint_held_by: status.checkpoint_held_by.clone(),
            restarts: status.restarts.iter().cloned().collect(),
            failovers: status.failovers,
            waiting_for: status
                .waiting_for
                .clone()
                .or(blocker)
                .filter(|_| status.ran_for.is_none()),
            metrics: self.plan.metrics.read(),
        }
    }

    /// Of the operators that a checkpoint waits for, in graph order, the first that is working. The
    /// ones before it wait for its credit, and the ones after it for its barrier.
    pub(crate) fn bottleneck(&self, waiting: impl Iterator<Item = usize> + Clone) -> usize {
        let working = |operator: &usize| {
            self.actors[*operator]
                .iter()
                .any(|actor| actor.activity() == Activity::Busy)
        };
        let unblocked = |operator: &usize| {
            self.actors[*operator]
                .iter()
                .all(|actor| actor.activity() != Activity::Blocked)
        };
        waiting
            .clone()
            .find(working)
            .or_else(|| waiting.clone().find(unblocked))
            .or(waiting.last())
            .unwrap_or(0)
    }

    fn progress(&self) -> Option<f64> {
        let sources = self
            .plan
            .operators
            .iter()
            .zip(&self.actors)
            .filter(|(operator, _)| operator.def.spec.role.is_source());
        let mut sizes = sources
            .flat_map(|(_, actors)| actors)
            .map(|actor| *actor.progress.lock());
        let (done, total) = sizes.try_fold((0, 0), |(done, total), own| {
            own.map(|own| (done + own.0, total + own.1))
        })?;
        Some(if total == 0 {
            1.0
        } else {
            (done as f64 / total as f64).min(1.0)
        })
    }

    fn journal_stats(&self) -> Vec<JournalStats> {
        let journals = self
            .actors
            .iter()
            .flatten()
            .filter_map(|actor| actor.journal.lock().clone());
        journals.collect()
    }

    pub(crate) fn actor_id(&self, operator: usize, instance: usize) -> String {
        format!(
            "{operator}/{instance}",
            operator = self.plan.operators[operator].id
        )
    }

    fn actor_stats(&self) -> Vec<ActorStats> {
        let mut depths: Vec<_> = self
            .actors
            .iter()
            .map(|actors| vec![0; actors.len()])
            .collect();
        for (edge, wires) in self.plan.edges.iter().zip(&self.wires) {
            for wire in wires.iter() {
                depths[edge.to][wire.receiver] += wire.channel.depth();
            }
        }
        let mut stats = Vec::new();
        let restarts = self.status.lock().restart_counts.clone();
        let mesh = self.mesh.lock().clone();
        for (operator, actors) in self.actors.iter().enumerate() {
            stats.extend(actors.iter().enumerate().map(|(instance, actor)| {
                let [busy, blocked, idle] = actor.time_spent();
                let watermark = actor.watermark.load(Relaxed);
                ActorStats {
                    id: self.actor_id(operator, instance),
                    operator: self.plan.operators[operator].id.clone(),
                    instance,
                    node: mesh
                        .as_ref()
                        .map(|mesh| mesh.name_of(operator, instance).to_owned()),
                    records_in: actor.records_in.load(Relaxed),
                    records_out: actor.records_out.load(Relaxed),
                    late: actor.late.load(Relaxed),
                    dead: actor.dead.load(Relaxed),
                    busy,
                    blocked,
                    idle,
                    queue_depth: depths[operator][instance],
                    watermark: (watermark != NO_TIME && watermark != END_OF_TIME)
                        .then(|| watermark.into()),
                    restarts: restarts[operator],
                    reconnecting: actor.outage.lock().is_some(),
                    state_bytes: actor.state_bytes.load(Relaxed),
                }
            }));
        }
        stats
    }

    fn channel_stats(&self) -> Vec<ChannelStats> {
        let edges = self
            .plan
            .edges
            .iter()
            .zip(&self.wires)
            .filter(|(edge, _)| edge.port != DEAD_LETTER_PORT);
        let wires = edges.flat_map(|(edge, wires)| wires.iter().map(move |wire| (edge, wire)));
        let stats = wires.map(
            |(
                edge,
                InstanceChannel {
                    sender,
                    receiver,
                    channel,
                },
            )| ChannelStats {
                from: self.actor_id(edge.from, *sender),
                to: self.actor_id(edge.to, *receiver),
                records: channel.records.load(Relaxed),
                batches: channel.batches.load(Relaxed),
                bytes: channel.bytes.load(Relaxed),
                depth: channel.depth(),
                credits: channel.credits,
            },
        );
        stats.collect()
    }
}
