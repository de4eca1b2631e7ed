//! Takes one deployment from its start to its end, through checkpoints.
//!
//! # Invariants
//!
//! - No sink opens until every other operator has and every sink has checked, so a refusal leaves
//!   all output untouched.
//! - One checkpoint is under way at a time, and the next begins only after all sinks have
//!   committed.
//! - Sinks commit only after the checkpoint that holds their pending output is published.
//! - A deployment ends, finished, stopped or to be moved, with a checkpoint and its commit.
//! - A checkpoint that outlasts its interval is followed by a pause, unless a sink cannot go on
//!   without the next.
//!
//! Without a state folder the same barriers flow and sinks commit at the same points, but nothing
//! is stored.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{mpsc::UnboundedReceiver, oneshot},
    time::{Instant, sleep_until},
};

use super::{
    CheckpointAck, ControlMessage, Deployment, Recipients, TaskEvent, TaskFailure, TaskReport,
};
use crate::{
    base::{Error, Result, Span},
    channel::Barrier,
    graph::Plan,
    job::{Run, push_recent},
    metrics::{CheckpointStats, State, Totals},
    state::{Lineage, PendingCheckpoint, RecoveryInfo, RecoveryOptions, Store},
};

/// The pause after a checkpoint is as long as that took, up to this or the interval, whichever is
/// longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// From a handle to its pipeline.
pub(crate) enum JobCommand {
    Stop,
    Savepoint {
        name: String,
        done: oneshot::Sender<Result>,
    },
}

/// What the coordinators of one run hand on to each other.
pub(crate) struct CoordinatorState {
    pub(crate) run: Arc<Run>,
    pub(crate) store: Option<Store>,
    pub(crate) commands: UnboundedReceiver<JobCommand>,
    pub(crate) stopping: bool,
    pub(crate) savepoints: Vec<(String, oneshot::Sender<Result>)>,
    pub(crate) next_checkpoint: u64,
    /// The gross totals and the number of kept dead letters that a rollback returns to.
    pub(crate) baseline: (Totals, usize),
    /// Those since the last checkpoint that was completed.
    pub(crate) failovers_in_a_row: u32,
    /// The ids that `drop_state` named already before this run.
    pub(crate) standing_drops: BTreeSet<String>,
    lineage: Lineage,
    /// What the log has been told of resuming, so that a rollback does not repeat it.
    warnings: BTreeSet<String>,
}

impl CoordinatorState {
    pub(crate) fn new(
        run: Arc<Run>,
        store: Option<Store>,
        commands: UnboundedReceiver<JobCommand>,
    ) -> Self {
        Self {
            run,
            store,
            commands,
            stopping: false,
            savepoints: Vec::new(),
            next_checkpoint: 1,
            baseline: (Totals::default(), 0),
            failovers_in_a_row: 0,
            standing_drops: BTreeSet::new(),
            lineage: Lineage::default(),
            warnings: BTreeSet::new(),
        }
    }

    /// A deployment is about to go on from this checkpoint. No checkpoint has had the number
    /// `next`.
    pub(crate) fn resume(&mut self, recovery_info: RecoveryInfo, next: u64) {
        self.next_checkpoint = self.next_checkpoint.max(next);
        self.lineage = recovery_info.lineage;
        let mut status = self.run.status.lock();
        if status.state != State::Starting {
            return;
        }
        status.resumed_from = recovery_info.checkpoint;
        self.standing_drops = recovery_info.standing_drops;
        for warning in recovery_info
            .warnings
            .into_iter()
            .filter(|warning| self.warnings.insert(warning.clone()))
        {
            tracing::warn!(pipeline = self.run.plan.name, "{warning}");
        }
    }

    pub(crate) fn accept(&mut self, command: JobCommand) {
        match command {
            JobCommand::Stop => self.stopping = true,
            JobCommand::Savepoint { name, done } => self.savepoints.push((name, done)),
        }
    }
}

/// Why a deployment ended early: the operator that failed, if it was one, and how.
pub(crate) struct DeploymentFailure {
    pub(crate) operator: Option<usize>,
    pub(crate) failure: TaskFailure,
}

impl From<Error> for DeploymentFailure {
    fn from(error: Error) -> Self {
        Self {
            operator: None,
            failure: error.into(),
        }
    }
}

pub(crate) struct Coordinator<'a> {
    shared: &'a mut CoordinatorState,
    deployment: &'a mut dyn Deployment,
    sources_reading: usize,
    /// Those that have not yet written all their input.
    sinks_writing: usize,
    sinks_to_commit: usize,
    /// Whether the sources were told to act as if their input had ended.
    drained: bool,
    /// Whether an actor has asked for the next checkpoint to come early.
    is_checkpoint_requested: bool,
    moving: bool,
    is_input_validated: bool,
    /// The gross totals from which its actors count.
    counted_before: Totals,
}

/// A time so far off that it stands for "never" is brought within what an `Instant` can hold.
pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    start + wait.min(Duration::from_secs(100 * 365 * 86_400))
}

/// Whether every source has given records before this checkpoint, and not all of them were dead
/// letters.
fn validates_input(plan: &Plan, shares: &BTreeMap<(usize, usize), CheckpointAck>) -> bool {
    let mut sources = shares
        .iter()
        .filter(|((operator, _), _)| Recipients::Sources.includes(&plan.operators[*operator]));
    let totals = shares.values().fold(Totals::default(), |sum, share| {
        sum.combine(share.totals, u64::wrapping_add)
    });
    sources.all(|(_, share)| share.totals.records_in > 0) && totals.records_in > totals.dead
}

impl<'a> Coordinator<'a> {
    pub(crate) fn new(
        shared: &'a mut CoordinatorState,
        deployment: &'a mut dyn Deployment,
    ) -> Self {
        let sources_reading = shared
            .run
            .plan
            .operators
            .iter()
            .filter(|operator| Recipients::Sources.includes(operator))
            .count();
        let sinks_writing = shared
            .run
            .plan
            .operators
            .iter()
            .filter(|operator| Recipients::Sinks.includes(operator))
            .count();
        let counted_before = if shared.run.is_leader {
            shared.run.gross_totals()
        } else {
            Totals::default()
        };
        Self {
            shared,
            deployment,
            sources_reading,
            sinks_writing,
            sinks_to_commit: 0,
            drained: false,
            is_checkpoint_requested: false,
            moving: false,
            is_input_validated: false,
            counted_before,
        }
    }

    /// Says how many actors that is.
    fn tell(&mut self, control: ControlMessage, recipients: Recipients) -> usize {
        self.deployment.tell(control, recipients);
        self.shared
            .run
            .plan
            .operators
            .iter()
            .filter(|operator| recipients.includes(operator))
            .map(|operator| operator.instances)
            .sum()
    }

    /// Gives [`State::Restarting`] if it ended in good order, to go on elsewhere.
    pub(crate) async fn run(mut self) -> Result<State, DeploymentFailure> {
        for recipients in [Recipients::All, Recipients::Sinks] {
            let mut opening = self.tell(ControlMessage::Open, recipients);
            while opening > 0 {
                if self.shared.stopping {
                    return Ok(State::Stopped);
                }
                let report = self.listen(None).await?;
                opening -= usize::from(matches!(
                    report,
                    Some(TaskReport {
                        event: TaskEvent::Opened,
                        ..
                    })
                ));
            }
        }
        // After several failovers in a row, only a checkpoint shows that their cause has passed.
        if self.shared.failovers_in_a_row <= 1 {
            self.shared.run.status.lock().waiting_for = None;
        }
        self.shared.run.set_state(State::Running);
        self.tell(ControlMessage::Go, Recipients::All);

        let settings = &self.shared.run.plan.settings;
        let interval = settings
            .checkpoint_interval
            .unwrap_or(settings.usual_interval);
        let mut due = after(Instant::now(), interval);
        loop {
            while !self.is_last()
                && !self.is_checkpoint_requested
                && self.shared.savepoints.is_empty()
                && Instant::now() < due
            {
                self.listen(Some(due)).await?;
            }
            let began = Instant::now();
            self.is_checkpoint_requested = false;
            let last = self.is_last();
            let finished = self.has_input_ended() && !self.drained;
            self.checkpoint(last, finished).await?;
            let pause = began.elapsed().min(interval.max(LONGEST_PAUSE));
            due = after(began, interval).max(Instant::now() + pause);
            if last {
                self.tell(ControlMessage::Close, Recipients::All);
                while let Some(report) = self.deployment.next_report().await? {
                    self.note(report)?;
                }
                return Ok(match (finished, self.moving && !self.shared.stopping) {
                    (true, _) => State::Finished,
                    (_, true) => State::Restarting,
                    _ => State::Stopped,
                });
            }
        }
    }

    /// A slow sink may write for long after the sources have ended, and checkpoints go on
    /// meanwhile.
    fn has_input_ended(&self) -> bool {
        self.sources_reading == 0 && self.sinks_writing == 0
    }

    /// With a state folder a stop is the next checkpoint. Without one, it is an early end of input.
    fn is_last(&mut self) -> bool {
        let durable = self.shared.store.is_some();
        if self.shared.stopping
            && !durable
            && self.sources_reading > 0
            && !std::mem::replace(&mut self.drained, true)
        {
            self.tell(ControlMessage::Drain, Recipients::Sources);
        }
        self.has_input_ended() || self.moving || (self.shared.stopping && durable)
    }

    /// Waits for one report, one command or the deadline.
    async fn listen(
        &mut self,
        deadline: Option<Instant>,
    ) -> Result<Option<TaskReport>, DeploymentFailure> {
        tokio::select! {
            biased;
            Some(command) = self.shared.commands.recv() => self.shared.accept(command),
            report = self.deployment.next_report() => {
                return self.note(report?.ok_or_else(|| Error::permanent("all actors stopped unasked"))?);
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
        }
        Ok(None)
    }

    fn note(&mut self, report: TaskReport) -> Result<Option<TaskReport>, DeploymentFailure> {
        match report.event {
            TaskEvent::Failed(failure) => {
                return Err(DeploymentFailure {
                    operator: Some(report.operator),
                    failure,
                });
            }
            TaskEvent::WantsCheckpoint => self.is_checkpoint_requested = true,
            TaskEvent::WantsRebalance => self.moving = true,
            TaskEvent::Ended
                if Recipients::Sinks.includes(&self.shared.run.plan.operators[report.operator]) =>
            {
                self.sinks_writing -= 1
            }
            TaskEvent::Ended => {
                self.sources_reading -= 1;
                self.shared
                    .run
                    .status
                    .lock()
                    .ended_sources
                    .push(report.operator);
            }
            TaskEvent::Committed
                if Recipients::Sinks.includes(&self.shared.run.plan.operators[report.operator]) =>
            {
                self.sinks_to_commit -= 1
            }
            _ => return Ok(Some(report)),
        }
        Ok(None)
    }

    async fn checkpoint(&mut self, last: bool, finished: bool) -> Result<(), DeploymentFailure> {
        let id = self.shared.next_checkpoint;
        let began = Instant::now();
        self.shared.next_checkpoint += 1;
        let savepoints = self.shared.savepoints.len();
        self.tell(ControlMessage::Announce(id), Recipients::Sinks);
        self.tell(
            ControlMessage::Checkpoint(Barrier { id, last }),
            Recipients::Sources,
        );
        let (shares, dead_letters) = self.collect(id, began).await?;
        if !self.is_input_validated && validates_input(&self.shared.run.plan, &shares) {
            self.is_input_validated = true;
            self.tell(ControlMessage::InputValidated, Recipients::Sinks);
        }

        let run = self.shared.run.clone();
        let mut pending = PendingCheckpoint::new(
            id,
            &run.plan,
            run.now(),
            finished,
            self.shared.lineage.clone(),
        );
        let mut totals = self.counted_before;
        let mut skipped = vec![Vec::new(); run.plan.operators.len()];
        for ((operator, _), share) in shares {
            totals = totals.combine(share.totals, u64::wrapping_add);
            skipped[operator].extend(share.skipped);
            pending.add(
                &run.plan.operators[operator],
                share.state,
                share.pre_commit_actions,
            );
        }
        if let Some(store) = self.shared.store.clone() {
            self.shared.lineage = pending.lineage().clone();
            if let Some(bytes) = store.publish(pending).await? {
                let stats = CheckpointStats {
                    id,
                    at: run.now(),
                    took: began.elapsed(),
                    bytes,
                };
                let mut status = run.status.lock();
                push_recent(&mut status.checkpoints, stats);
                status.checkpoint_count += 1;
            }
            self.shared.baseline = (totals, dead_letters);
            for (watch, skipped) in run.poison_trackers.iter().zip(skipped) {
                watch.checkpointed(&skipped);
            }
            *run.recovery_options.lock() = RecoveryOptions::default();
            self.shared.failovers_in_a_row = 0;
            run.status.lock().waiting_for = None;
        }

        self.tell(ControlMessage::Commit, Recipients::Sources);
        self.sinks_to_commit = self.tell(ControlMessage::Commit, Recipients::Sinks);
        while self.sinks_to_commit > 0 {
            self.listen(None).await?;
        }
        if let Some(store) = self.shared.store.clone() {
            // The last checkpoint is also the state at any later moment.
            let asked = if last {
                self.shared.savepoints.len()
            } else {
                savepoints
            };
            for (name, done) in self.shared.savepoints.drain(..asked) {
                let _ = done.send(store.save(name).await);
            }
            store
                .clean_up(run.plan.settings.journal_retention, last)
                .await?;
        }
        Ok(())
    }

    /// Every actor's share by node and instance, and how many dead letters were kept when their
    /// actor gave its share.
    async fn collect(
        &mut self,
        id: u64,
        began: Instant,
    ) -> Result<(BTreeMap<(usize, usize), CheckpointAck>, usize), DeploymentFailure> {
        let run = self.shared.run.clone();
        let plan = &run.plan;
        let mut shares = BTreeMap::new();
        let mut dead_letters = 0;
        let actors = plan
            .operators
            .iter()
            .map(|operator| operator.instances)
            .sum();
        let mut slow_at = after(began, plan.settings.slow_checkpoint);
        while shares.len() < actors {
            if let Some(TaskReport {
                operator,
                instance,
                event: TaskEvent::Saved(share),
            }) = self.listen(Some(slow_at)).await?
            {
                dead_letters = share.kept_dead_letters.max(dead_letters);
                shares.insert((operator, instance), *share);
            } else if Instant::now() >= slow_at {
                let waiting = |operator: &usize| {
                    (0..plan.operators[*operator].instances)
                        .any(|instance| !shares.contains_key(&(*operator, instance)))
                };
                let bottleneck =
                    &plan.operators[run.bottleneck((0..plan.operators.len()).filter(waiting))].id;
                let waited = Span::millis(began.elapsed().as_millis() as u64);
                if self.shared.store.is_some() {
                    tracing::warn!(
                        pipeline = plan.name,
                        "checkpoint {id} has taken {waited}; operator `{bottleneck}` holds it up"
                    );
                }
                run.status.lock().checkpoint_held_by = Some(bottleneck.clone());
                slow_at = after(
                    Instant::now(),
                    plan.settings.slow_checkpoint.max(Duration::from_secs(1)),
                );
            }
        }
        run.status.lock().checkpoint_held_by = None;
        Ok((shares, dead_letters))
    }
}
