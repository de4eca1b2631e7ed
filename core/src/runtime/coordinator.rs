//! The checkpoint coordinator. It takes one deployment from its start to its end: it opens the
//! actors, takes checkpoints, and closes the actors after the last one.
//!
//! # The life of a checkpoint
//!
//! Checkpoints use aligned barriers, and sinks commit in two phases, as in Flink.
//! [`Coordinator::run_checkpoints`] decides when one is due: after the interval, or at once for a
//! savepoint, a stop, a rebalance, the end of input or an actor's request.
//! [`Coordinator::checkpoint`] then takes these steps:
//!
//! 1. **Trigger.** The sinks get [`ControlMessage::Announce`], so that a slow one can let the
//!    barrier overtake its unwritten records. The sources get [`ControlMessage::Checkpoint`], and
//!    put the barrier into their output.
//! 2. **Align and snapshot.** An actor's input gate holds back each channel that has brought the
//!    barrier until all have. The actor's `Driver::checkpoint` then forwards the barrier and takes
//!    the operator's snapshot. A sink pre-commits here, in [`Sink::prepare`](crate::Sink::prepare).
//! 3. **Acknowledge.** Each actor sends a [`CheckpointAck`], and [`Coordinator::collect_acks`]
//!    waits for all of them. In a cluster, a worker first uploads its actors' state. There is no
//!    timeout: a slow checkpoint is reported, and is abandoned only with its deployment.
//! 4. **Publish.** [`Coordinator::publish`] joins the snapshots and calls
//!    [`StateBackend::publish`], which makes the checkpoint the latest in one atomic step. That is
//!    the commit point. A crash before it recovers from the previous checkpoint, and a crash after
//!    it from this one.
//! 5. **Commit.** Sources and sinks get [`ControlMessage::Commit`], which is Flink's
//!    `notifyCheckpointComplete`. Sinks make their prepared output visible, and sources acknowledge
//!    their input. The coordinator waits for the sinks. After a crash in this step, each sink
//!    commits its restored state when it opens.
//! 6. **Clean up.** The savepoints that were asked for are copied from the checkpoint, and the
//!    backend deletes what only earlier checkpoints need.
//!
//! Without a state folder the same barriers flow and sinks commit at the same points, but nothing
//! is stored.
//!
//! # Invariants
//!
//! - No sink opens until every other operator has and every sink has checked, so a refusal leaves
//!   all output untouched.
//! - One checkpoint is under way at a time, and the next begins only after all sinks have
//!   committed.
//! - Sinks commit only after the checkpoint that holds their pending output is published.
//! - A running deployment that finishes, stops or is rebalanced ends with a checkpoint and its
//!   commit.
//! - A checkpoint that outlasts its interval is followed by a pause, unless a sink cannot go on
//!   without the next.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::{
    coordinator_state::{CoordinatorState, RollbackBaseline},
    deployment::Deployment,
    messages::{CheckpointAck, ControlMessage, Recipients, TaskEvent, TaskFailure, TaskReport},
};
use crate::{
    base::{Error, Result, Span},
    channel::Barrier,
    job::Job,
    metrics::{CheckpointStats, State, Totals},
    plan::{Plan, TrialScope},
    state::{PendingCheckpoint, RecoveryOptions, StateBackend},
};

/// The pause after a checkpoint is as long as that took, up to this or the interval, whichever is
/// longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A slow checkpoint is reported again no sooner than this.
const MIN_REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// Why a deployment ended early.
pub(super) struct DeploymentFailure {
    /// The operator that failed, if the failure was an operator's.
    pub(super) operator: Option<usize>,
    pub(super) failure: TaskFailure,
}

impl From<Error> for DeploymentFailure {
    fn from(error: Error) -> Self {
        Self {
            operator: None,
            failure: error.into(),
        }
    }
}

/// Each actor's answer to a barrier, by operator and instance.
type CheckpointAcks = BTreeMap<(usize, usize), CheckpointAck>;

pub(super) struct Coordinator<'a> {
    job: Arc<Job>,
    state: &'a mut CoordinatorState,
    deployment: &'a mut dyn Deployment,
    /// How many sources have not reached the end of their input.
    sources_reading: usize,
    /// How many sinks have not written all their input.
    sinks_writing: usize,
    /// How many sinks have yet to commit the latest checkpoint.
    sinks_to_commit: usize,
    /// Whether the sources were told to act as if their input had ended.
    is_drained: bool,
    /// Whether an actor has asked for the next checkpoint to come early.
    is_checkpoint_requested: bool,
    /// Whether a cluster wants the actors to stop at a checkpoint, and go on from it elsewhere.
    is_rebalancing: bool,
    /// Whether the sinks have been sent [`ControlMessage::InputValidated`].
    is_input_validated: bool,
    /// By operator, how many of its instances have their tables.
    loaded_instances: Vec<usize>,
    /// See [`Deployment::counted_before`].
    counted_before: Totals,
}

/// The instant `wait` after `start`. A wait so long that it stands for "never" is brought within
/// what an `Instant` can hold.
pub(super) fn deadline_after(start: Instant, wait: Duration) -> Instant {
    start + wait.min(Duration::from_secs(100 * 365 * 86_400))
}

fn sum_totals(acks: &CheckpointAcks) -> Totals {
    let mut sum = Totals::default();
    for ack in acks.values() {
        sum = sum.combine(ack.totals, u64::wrapping_add);
    }
    sum
}

/// Whether every source has given records before this checkpoint, and not all of them were dead
/// letters.
fn validates_input(plan: &Plan, acks: &CheckpointAcks) -> bool {
    let has_silent_source = acks.iter().any(|((operator, _), ack)| {
        Recipients::Sources.includes(&plan.operators[*operator]) && ack.totals.records_in == 0
    });
    let totals = sum_totals(acks);
    !has_silent_source && totals.records_in > totals.dead
}

impl<'a> Coordinator<'a> {
    pub(super) fn new(state: &'a mut CoordinatorState, deployment: &'a mut dyn Deployment) -> Self {
        let job = state.job.clone();
        Self {
            sources_reading: Recipients::Sources.in_plan(job.plan()).count(),
            sinks_writing: Recipients::Sinks.in_plan(job.plan()).count(),
            sinks_to_commit: 0,
            is_drained: false,
            is_checkpoint_requested: false,
            is_rebalancing: false,
            is_input_validated: false,
            loaded_instances: vec![0; job.plan().operators.len()],
            counted_before: deployment.counted_before(),
            job,
            state,
            deployment,
        }
    }

    /// Runs the deployment to its end. Returns [`State::Restarting`] if it ended at a checkpoint
    /// for a rebalance.
    pub(super) async fn run(mut self) -> Result<State, DeploymentFailure> {
        // Sinks only check in the first round, and open in the second.
        for recipients in [Recipients::All, Recipients::Sinks] {
            let mut opening = self.broadcast(ControlMessage::Open, recipients);
            while opening > 0 {
                if self.state.is_stopping {
                    return Ok(State::Stopped);
                }
                if let Some(report) = self.next_event(None).await?
                    && matches!(report.event, TaskEvent::Opened)
                {
                    opening -= 1;
                }
            }
            if !self.hold_for_trial(recipients).await? {
                return Ok(State::Stopped);
            }
        }
        // After several failovers in a row, only a checkpoint shows that their cause has passed.
        if self.state.failovers_in_a_row <= 1 {
            self.job.status.lock().waiting_for = None;
        }
        self.job.status.set_state(State::Running);
        tracing::info!("running");
        self.broadcast(ControlMessage::Go, Recipients::All);

        let is_finished = self.run_checkpoints().await?;

        self.broadcast(ControlMessage::Close, Recipients::All);
        while let Some(report) = self.deployment.next_report().await? {
            self.handle_report(report)?;
        }
        Ok(if is_finished {
            State::Finished
        } else if self.is_rebalancing && !self.state.is_stopping {
            State::Restarting
        } else {
            State::Stopped
        })
    }

    /// If the job is on a trial that ends with this round of opening, waits for its confirmation.
    /// Returns false if the job is stopped instead.
    async fn hold_for_trial(&mut self, opened: Recipients) -> Result<bool, DeploymentFailure> {
        let Some(trial) = self.job.plan().settings.pending_trial().cloned() else {
            return Ok(true);
        };
        if matches!(opened, Recipients::All) && trial.scope() == TrialScope::OpenSinks {
            return Ok(true);
        }
        while !self.state.is_stopping {
            tokio::select! {
                () = trial.pass() => return Ok(true),
                event = self.next_event(None) => drop(event?),
            }
        }
        Ok(false)
    }

    /// Takes checkpoints up to the deployment's last, and says whether all input had ended by then.
    async fn run_checkpoints(&mut self) -> Result<bool, DeploymentFailure> {
        let settings = &self.job.plan().settings;
        let interval = settings
            .checkpoint_interval
            .unwrap_or(settings.default_checkpoint_interval);
        let mut due = deadline_after(Instant::now(), interval);
        loop {
            self.drain_if_stopping();
            while !self.is_checkpoint_urgent() && Instant::now() < due {
                self.next_event(Some(due)).await?;
                self.drain_if_stopping();
            }

            let began = Instant::now();
            let is_last = self.is_last_checkpoint();
            let is_finished = self.has_input_ended() && !self.is_drained;
            self.is_checkpoint_requested = false;
            self.checkpoint(is_last, is_finished).await?;
            if is_last {
                return Ok(is_finished);
            }

            let pause = began.elapsed().min(interval.max(LONGEST_PAUSE));
            due = deadline_after(began, interval).max(Instant::now() + pause);
        }
    }

    /// Sends a control message, and returns the number of actors that get it.
    fn broadcast(&mut self, control: ControlMessage, recipients: Recipients) -> usize {
        self.deployment.broadcast(control, recipients);
        recipients
            .in_plan(self.job.plan())
            .map(|operator| operator.instances)
            .sum()
    }

    /// Whether the sources have ended and the sinks have written everything. A slow sink may write
    /// for long after the sources have ended, and checkpoints go on meanwhile.
    fn has_input_ended(&self) -> bool {
        self.sources_reading == 0 && self.sinks_writing == 0
    }

    /// Without stored state, a stop is an early end of input.
    fn drain_if_stopping(&mut self) {
        if self.state.is_stopping
            && !self.state.is_durable()
            && self.sources_reading > 0
            && !self.is_drained
        {
            self.is_drained = true;
            self.broadcast(ControlMessage::Drain, Recipients::Sources);
        }
    }

    /// Whether the next checkpoint ends the deployment. With stored state, that is how it stops.
    fn is_last_checkpoint(&self) -> bool {
        self.has_input_ended()
            || self.is_rebalancing
            || (self.state.is_stopping && self.state.is_durable())
    }

    /// Whether the next checkpoint should not wait for its time.
    fn is_checkpoint_urgent(&self) -> bool {
        self.is_last_checkpoint()
            || self.is_checkpoint_requested
            || !self.state.savepoints.is_empty()
    }

    /// Waits for one report, one command or the deadline. Returns a report that is left for the
    /// caller to handle.
    async fn next_event(
        &mut self,
        deadline: Option<Instant>,
    ) -> Result<Option<TaskReport>, DeploymentFailure> {
        tokio::select! {
            biased;
            Some(command) = self.state.commands.recv() => self.state.accept(command),
            report = self.deployment.next_report() => {
                let report = report?.ok_or_else(|| Error::permanent("all actors stopped unasked"))?;
                return self.handle_report(report);
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
        }
        Ok(None)
    }

    /// Handles the reports that may come at any time, and gives the others back.
    fn handle_report(
        &mut self,
        report: TaskReport,
    ) -> Result<Option<TaskReport>, DeploymentFailure> {
        let is_sink = Recipients::Sinks.includes(&self.job.plan().operators[report.operator]);
        match report.event {
            TaskEvent::Failed(failure) => {
                return Err(DeploymentFailure {
                    operator: Some(report.operator),
                    failure,
                });
            }
            TaskEvent::WantsCheckpoint => self.is_checkpoint_requested = true,
            TaskEvent::WantsRebalance => self.is_rebalancing = true,
            TaskEvent::TablesLoaded => self.count_loaded_instance(report.operator),
            TaskEvent::Ended if is_sink => self.sinks_writing -= 1,
            TaskEvent::Ended => {
                self.sources_reading -= 1;
                self.job.status.lock().ended_sources.push(report.operator);
            }
            TaskEvent::Committed if is_sink => self.sinks_to_commit -= 1,
            _ => return Ok(Some(report)),
        }
        Ok(None)
    }

    /// Lets the sources that wait for a join read, once all its instances have their tables.
    fn count_loaded_instance(&mut self, join: usize) {
        self.loaded_instances[join] += 1;
        if self.loaded_instances[join] == self.job.plan().operators[join].instances {
            self.broadcast(ControlMessage::JoinLoaded(join), Recipients::Sources);
        }
    }

    /// Takes one checkpoint: sends the barrier, collects the state, publishes it, and has the sinks
    /// commit.
    async fn checkpoint(
        &mut self,
        is_last: bool,
        is_finished: bool,
    ) -> Result<(), DeploymentFailure> {
        let id = self.state.next_checkpoint;
        self.state.next_checkpoint += 1;
        let began = Instant::now();
        let savepoints_before_barrier = self.state.savepoints.len();

        self.broadcast(ControlMessage::Announce(id), Recipients::Sinks);
        let barrier = Barrier { id, last: is_last };
        self.broadcast(ControlMessage::Checkpoint(barrier), Recipients::Sources);

        let acks = self.collect_acks(id, began).await?;
        if !self.is_input_validated && validates_input(self.job.plan(), &acks) {
            self.is_input_validated = true;
            self.broadcast(ControlMessage::InputValidated, Recipients::Sinks);
        }

        let backend = self.state.backend.clone();
        if let Some(backend) = &backend {
            self.publish(&**backend, id, is_finished, acks, began)
                .await?;
        }

        self.broadcast(ControlMessage::Commit, Recipients::Sources);
        self.sinks_to_commit = self.broadcast(ControlMessage::Commit, Recipients::Sinks);
        while self.sinks_to_commit > 0 {
            self.next_event(None).await?;
        }
        self.job.status.lock().checkpoints.committed = id;

        if let Some(backend) = &backend {
            // The last checkpoint is also the state at any later moment.
            let covered = if is_last {
                self.state.savepoints.len()
            } else {
                savepoints_before_barrier
            };
            for request in self.state.savepoints.drain(..covered) {
                let created = match request.name {
                    Some(name) => backend.create_savepoint(name).await,
                    None => Ok(()),
                };
                let _ = request.done.send(created);
            }
            let retention = self.job.plan().settings.journal_retention;
            backend.clean_up(retention, is_last).await?;
        }
        Ok(())
    }

    /// Waits until every actor has answered the barrier, and reports the checkpoint if it is slow.
    async fn collect_acks(
        &mut self,
        id: u64,
        began: Instant,
    ) -> Result<CheckpointAcks, DeploymentFailure> {
        let plan = self.job.plan();
        let actors = plan
            .operators
            .iter()
            .map(|operator| operator.instances)
            .sum();
        let slow_after = plan.settings.slow_checkpoint;

        let mut acks = CheckpointAcks::new();
        let mut report_at = deadline_after(began, slow_after);
        while acks.len() < actors {
            if let Some(report) = self.next_event(Some(report_at)).await?
                && let TaskEvent::Saved(ack) = report.event
            {
                acks.insert((report.operator, report.instance), *ack);
            } else if Instant::now() >= report_at {
                self.report_slow_checkpoint(id, began, &acks);
                report_at = deadline_after(Instant::now(), slow_after.max(MIN_REPORT_INTERVAL));
            }
        }
        self.job.status.lock().checkpoints.held_by = None;
        Ok(acks)
    }

    /// Names the operator that holds a checkpoint up, in the status and in the log.
    fn report_slow_checkpoint(&self, id: u64, began: Instant, acks: &CheckpointAcks) {
        let plan = self.job.plan();
        let is_awaited = |operator: &usize| {
            let mut instances = 0..plan.operators[*operator].instances;
            instances.any(|instance| !acks.contains_key(&(*operator, instance)))
        };
        let awaited = (0..plan.operators.len()).filter(is_awaited);
        let bottleneck = &self.job.metrics.bottleneck(awaited).id;

        if self.state.is_durable() {
            let waited = Span::millis(began.elapsed().as_millis() as u64);
            tracing::warn!(
                pipeline = plan.name,
                "checkpoint {id} has taken {waited}; operator `{bottleneck}` holds it up"
            );
        }
        self.job.status.lock().checkpoints.held_by = Some(bottleneck.clone());
    }

    /// Stores the checkpoint, and makes it the point that a rollback returns to.
    async fn publish(
        &mut self,
        backend: &dyn StateBackend,
        id: u64,
        is_finished: bool,
        acks: CheckpointAcks,
        began: Instant,
    ) -> Result {
        let job = &self.job;
        let plan = job.plan();
        let kept_dead_letters = acks.values().map(|ack| ack.kept_dead_letters).max();
        let counted = sum_totals(&acks);
        let baseline = RollbackBaseline {
            gross_totals: self.counted_before.combine(counted, u64::wrapping_add),
            kept_dead_letters: kept_dead_letters.unwrap_or(0),
        };

        let lineage = self.state.lineage_at(baseline.gross_totals);
        let mut pending = PendingCheckpoint::new(id, plan, job.now(), is_finished, lineage);
        let mut skipped = vec![Vec::new(); plan.operators.len()];
        for ((operator, _), ack) in acks {
            skipped[operator].extend(ack.skipped);
            pending.add(&plan.operators[operator], ack.state, ack.pre_commit_actions);
        }
        self.state.lineage = pending.lineage().clone();

        if let Some(bytes) = backend.publish(pending).await? {
            let stats = CheckpointStats {
                id,
                at: job.now(),
                took: began.elapsed(),
                bytes,
            };
            job.status.lock().checkpoints.record(stats);
            tracing::debug!("checkpoint {id} is published, with {bytes} bytes");
        }

        for (tracker, skipped) in job.poison_trackers.iter().zip(skipped) {
            tracker.checkpointed(&skipped);
        }
        self.state.baseline = baseline;
        self.state.recovery_options = RecoveryOptions::default();
        self.state.failovers_in_a_row = 0;
        job.status.lock().waiting_for = None;
        Ok(())
    }
}
