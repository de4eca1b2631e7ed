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
    Control, Event, Failure, Report, Saved, Troupe, Whom,
    run::{Run, remember},
};
use crate::{
    CheckpointStats, Error, Result, Span, State, Totals,
    channel::Barrier,
    graph::Plan,
    state::{Draft, Lineage, Resumed, Resumption, Store},
};

/// The pause after a checkpoint is as long as that took, up to this or the interval, whichever is
/// longer.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// From a handle to its pipeline.
pub(super) enum Command {
    Stop,
    Savepoint {
        name: String,
        done: oneshot::Sender<Result>,
    },
}

/// What the coordinators of one run hand on to each other.
pub(super) struct Desk {
    pub(super) run: Arc<Run>,
    pub(super) store: Option<Store>,
    pub(super) commands: UnboundedReceiver<Command>,
    pub(super) stopping: bool,
    pub(super) savepoints: Vec<(String, oneshot::Sender<Result>)>,
    pub(super) next_checkpoint: u64,
    /// The gross totals and the number of kept dead letters that a rollback returns to.
    pub(super) baseline: (Totals, usize),
    /// Those since the last checkpoint that was completed.
    pub(super) failovers_in_a_row: u32,
    /// The ids that `drop_state` named already before this run.
    pub(super) standing_drops: BTreeSet<String>,
    lineage: Lineage,
    /// What the log has been told of resuming, so that a rollback does not repeat it.
    warnings: BTreeSet<String>,
}

impl Desk {
    pub(super) fn new(
        run: Arc<Run>,
        store: Option<Store>,
        commands: UnboundedReceiver<Command>,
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
    pub(super) fn resume(&mut self, resumed: Resumed, next: u64) {
        self.next_checkpoint = self.next_checkpoint.max(next);
        self.lineage = resumed.lineage;
        let mut status = self.run.status.lock();
        if status.state != State::Starting {
            return;
        }
        status.resumed_from = resumed.checkpoint;
        self.standing_drops = resumed.standing_drops;
        for warning in resumed
            .warnings
            .into_iter()
            .filter(|warning| self.warnings.insert(warning.clone()))
        {
            tracing::warn!(pipeline = self.run.plan.name, "{warning}");
        }
    }

    pub(super) fn accept(&mut self, command: Command) {
        match command {
            Command::Stop => self.stopping = true,
            Command::Savepoint { name, done } => self.savepoints.push((name, done)),
        }
    }
}

/// Why a deployment ended early: the operator that failed, if it was one, and how.
pub(super) struct Breakdown {
    pub(super) node: Option<usize>,
    pub(super) failure: Failure,
}

impl From<Error> for Breakdown {
    fn from(error: Error) -> Self {
        Self {
            node: None,
            failure: error.into(),
        }
    }
}

pub(super) struct Coordinator<'a> {
    desk: &'a mut Desk,
    deployment: &'a mut dyn Troupe,
    sources_reading: usize,
    /// Those that have not yet written all their input.
    sinks_writing: usize,
    sinks_to_commit: usize,
    /// Whether the sources were told to act as if their input had ended.
    drained: bool,
    /// Whether an actor has asked for the next checkpoint to come early.
    hurried: bool,
    moving: bool,
    is_input_proved: bool,
    /// The gross totals from which its actors count.
    counted_before: Totals,
}

/// A time so far off that it stands for "never" is brought within what an `Instant` can hold.
pub(super) fn after(start: Instant, wait: Duration) -> Instant {
    start + wait.min(Duration::from_secs(100 * 365 * 86_400))
}

/// Whether every source has given records before this checkpoint, and not all of them were dead
/// letters.
fn proves_input(plan: &Plan, shares: &BTreeMap<(usize, usize), Saved>) -> bool {
    let mut sources = shares
        .iter()
        .filter(|((node, _), _)| Whom::Sources.includes(&plan.nodes[*node]));
    let totals = shares.values().fold(Totals::default(), |sum, share| {
        sum.combine(share.totals, u64::wrapping_add)
    });
    sources.all(|(_, share)| share.totals.records_in > 0) && totals.records_in > totals.dead
}

impl<'a> Coordinator<'a> {
    pub(super) fn new(desk: &'a mut Desk, deployment: &'a mut dyn Troupe) -> Self {
        let sources_reading = desk
            .run
            .plan
            .nodes
            .iter()
            .filter(|node| Whom::Sources.includes(node))
            .count();
        let sinks_writing = desk
            .run
            .plan
            .nodes
            .iter()
            .filter(|node| Whom::Sinks.includes(node))
            .count();
        let counted_before = if desk.run.is_lead {
            desk.run.gross_totals()
        } else {
            Totals::default()
        };
        Self {
            desk,
            deployment,
            sources_reading,
            sinks_writing,
            sinks_to_commit: 0,
            drained: false,
            hurried: false,
            moving: false,
            is_input_proved: false,
            counted_before,
        }
    }

    /// Says how many actors that is.
    fn tell(&mut self, control: Control, whom: Whom) -> usize {
        self.deployment.tell(control, whom);
        self.desk
            .run
            .plan
            .nodes
            .iter()
            .filter(|node| whom.includes(node))
            .map(|node| node.instances)
            .sum()
    }

    /// Gives [`State::Restarting`] if it ended in good order, to go on elsewhere.
    pub(super) async fn run(mut self) -> Result<State, Breakdown> {
        for whom in [Whom::All, Whom::Sinks] {
            let mut opening = self.tell(Control::Open, whom);
            while opening > 0 {
                if self.desk.stopping {
                    return Ok(State::Stopped);
                }
                let report = self.listen(None).await?;
                opening -= usize::from(matches!(
                    report,
                    Some(Report {
                        event: Event::Opened,
                        ..
                    })
                ));
            }
        }
        // After several failovers in a row, only a checkpoint shows that their cause has passed.
        if self.desk.failovers_in_a_row <= 1 {
            self.desk.run.status.lock().waiting_for = None;
        }
        self.desk.run.set_state(State::Running);
        self.tell(Control::Go, Whom::All);

        let settings = &self.desk.run.plan.settings;
        let interval = settings
            .checkpoint_interval
            .unwrap_or(settings.usual_interval);
        let mut due = after(Instant::now(), interval);
        loop {
            while !self.is_last()
                && !self.hurried
                && self.desk.savepoints.is_empty()
                && Instant::now() < due
            {
                self.listen(Some(due)).await?;
            }
            let began = Instant::now();
            self.hurried = false;
            let last = self.is_last();
            let finished = self.has_input_ended() && !self.drained;
            self.checkpoint(last, finished).await?;
            let pause = began.elapsed().min(interval.max(LONGEST_PAUSE));
            due = after(began, interval).max(Instant::now() + pause);
            if last {
                self.tell(Control::Close, Whom::All);
                while let Some(report) = self.deployment.next_report().await? {
                    self.note(report)?;
                }
                return Ok(match (finished, self.moving && !self.desk.stopping) {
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
        let durable = self.desk.store.is_some();
        if self.desk.stopping
            && !durable
            && self.sources_reading > 0
            && !std::mem::replace(&mut self.drained, true)
        {
            self.tell(Control::Drain, Whom::Sources);
        }
        self.has_input_ended() || self.moving || (self.desk.stopping && durable)
    }

    /// Waits for one report, one command or the deadline.
    async fn listen(&mut self, deadline: Option<Instant>) -> Result<Option<Report>, Breakdown> {
        tokio::select! {
            biased;
            Some(command) = self.desk.commands.recv() => self.desk.accept(command),
            report = self.deployment.next_report() => {
                return self.note(report?.ok_or_else(|| Error::permanent("all actors stopped unasked"))?);
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
        }
        Ok(None)
    }

    fn note(&mut self, report: Report) -> Result<Option<Report>, Breakdown> {
        match report.event {
            Event::Failed(failure) => {
                return Err(Breakdown {
                    node: Some(report.node),
                    failure,
                });
            }
            Event::WantsCheckpoint => self.hurried = true,
            Event::WantsMove => self.moving = true,
            Event::Ended if Whom::Sinks.includes(&self.desk.run.plan.nodes[report.node]) => {
                self.sinks_writing -= 1
            }
            Event::Ended => {
                self.sources_reading -= 1;
                self.desk.run.status.lock().ended_sources.push(report.node);
            }
            Event::Committed if Whom::Sinks.includes(&self.desk.run.plan.nodes[report.node]) => {
                self.sinks_to_commit -= 1
            }
            _ => return Ok(Some(report)),
        }
        Ok(None)
    }

    async fn checkpoint(&mut self, last: bool, finished: bool) -> Result<(), Breakdown> {
        let id = self.desk.next_checkpoint;
        let began = Instant::now();
        self.desk.next_checkpoint += 1;
        let savepoints = self.desk.savepoints.len();
        self.tell(Control::Announce(id), Whom::Sinks);
        self.tell(Control::Checkpoint(Barrier { id, last }), Whom::Sources);
        let (shares, dead_letters) = self.collect(id, began).await?;
        if !self.is_input_proved && proves_input(&self.desk.run.plan, &shares) {
            self.is_input_proved = true;
            self.tell(Control::InputProved, Whom::Sinks);
        }

        let run = self.desk.run.clone();
        let mut draft = Draft::new(
            id,
            &run.plan,
            run.now(),
            finished,
            self.desk.lineage.clone(),
        );
        let mut totals = self.counted_before;
        let mut skipped = vec![Vec::new(); run.plan.nodes.len()];
        for ((node, _), share) in shares {
            totals = totals.combine(share.totals, u64::wrapping_add);
            skipped[node].extend(share.skipped);
            draft.add(&run.plan.nodes[node], share.state, share.chores);
        }
        if let Some(store) = self.desk.store.clone() {
            self.desk.lineage = draft.lineage().clone();
            if let Some(bytes) = store.publish(draft).await? {
                let stats = CheckpointStats {
                    id,
                    at: run.now(),
                    took: began.elapsed(),
                    bytes,
                };
                let mut status = run.status.lock();
                remember(&mut status.checkpoints, stats);
                status.checkpoint_count += 1;
            }
            self.desk.baseline = (totals, dead_letters);
            for (watch, skipped) in run.watches.iter().zip(skipped) {
                watch.checkpointed(&skipped);
            }
            *run.resumption.lock() = Resumption::default();
            self.desk.failovers_in_a_row = 0;
            run.status.lock().waiting_for = None;
        }

        self.tell(Control::Commit, Whom::Sources);
        self.sinks_to_commit = self.tell(Control::Commit, Whom::Sinks);
        while self.sinks_to_commit > 0 {
            self.listen(None).await?;
        }
        if let Some(store) = self.desk.store.clone() {
            // The last checkpoint is also the state at any later moment.
            let asked = if last {
                self.desk.savepoints.len()
            } else {
                savepoints
            };
            for (name, done) in self.desk.savepoints.drain(..asked) {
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
    ) -> Result<(BTreeMap<(usize, usize), Saved>, usize), Breakdown> {
        let run = self.desk.run.clone();
        let plan = &run.plan;
        let mut shares = BTreeMap::new();
        let mut dead_letters = 0;
        let actors = plan.nodes.iter().map(|node| node.instances).sum();
        let mut slow_at = after(began, plan.settings.slow_checkpoint);
        while shares.len() < actors {
            if let Some(Report {
                node,
                instance,
                event: Event::Saved(share),
            }) = self.listen(Some(slow_at)).await?
            {
                dead_letters = share.kept_dead_letters.max(dead_letters);
                shares.insert((node, instance), *share);
            } else if Instant::now() >= slow_at {
                let waiting = |node: &usize| {
                    (0..plan.nodes[*node].instances)
                        .any(|instance| !shares.contains_key(&(*node, instance)))
                };
                let holder = &plan.nodes[run.holder((0..plan.nodes.len()).filter(waiting))].id;
                let waited = Span::millis(began.elapsed().as_millis() as u64);
                if self.desk.store.is_some() {
                    tracing::warn!(
                        pipeline = plan.name,
                        "checkpoint {id} has taken {waited}; operator `{holder}` holds it up"
                    );
                }
                run.status.lock().checkpoint_held_by = Some(holder.clone());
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
