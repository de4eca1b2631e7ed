//! Runs a pipeline's deployments one after another, and decides after each failure whether there is
//! a next.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep_until},
};

use super::{
    Failure, Restarter, Scheduler, Troupe,
    backoff::Reason,
    coordinator::{Breakdown, Command, Coordinator, Desk, after},
    deployment::Deployment,
    remote::Crew,
    run::Run,
    unblock,
};
use crate::{
    Error, ErrorKind, Result, Span, State,
    graph::Factory,
    state::{CheckpointStore, Resumed, Store},
};

/// The wait before a cluster's pipeline is deployed again, which lets all nodes notice what was
/// lost.
const REGROUP: Duration = Duration::from_millis(300);

/// That wait doubles with each failover that no checkpoint has followed, up to this.
const LONGEST_FAILOVER_DELAY: Duration = Duration::from_secs(10);

/// Each record that panics costs a replay from the checkpoint. So many before the next one are a
/// bug, and no bad input.
const MAX_POISON_RECORDS: usize = 1000;

/// Where a pipeline's actors run.
pub(super) enum Stage {
    Here(Arc<[Factory]>),
    Fleet(Arc<dyn Scheduler>),
}

pub(super) async fn supervise(
    run: Arc<Run>,
    stage: Stage,
    commands: UnboundedReceiver<Command>,
) -> Result<State> {
    let store = match (&stage, run.plan.settings.state_dir.clone()) {
        (Stage::Here(_), Some(folder)) => Some(unblock(move || Store::open(&folder)).await?),
        _ => None,
    };
    let mut desk = Desk::new(run.clone(), store, commands);
    let outcome = tokio::select! {
        biased;
        outcome = deploy_until_done(&mut desk, &stage) => outcome,
        overdue = stop_deadline(&run) => overdue,
        hang = run.hang() => Err(hang),
    };
    if let Some(store) = desk.store.take() {
        store.close().await;
    }
    outcome
}

/// Waits until a stop has taken too long, and gives the pipeline's outcome.
async fn stop_deadline(run: &Run) -> Result<State> {
    let mut limits = run.stop_within.subscribe();
    let mut earliest: Option<(Instant, Duration)> = None;
    let limit = loop {
        let asked = limits
            .borrow_and_update()
            .map(|limit| (after(Instant::now(), limit), limit));
        earliest = earliest.into_iter().chain(asked).min();
        let (deadline, limit) = earliest.unwrap_or((Instant::now(), Duration::ZERO));
        tokio::select! {
            () = sleep_until(deadline), if earliest.is_some() => break Span(limit),
            _ = limits.changed() => {}
        }
    };
    let holder = || {
        format!(
            "operator `{id}` holds it up",
            id = run.plan.nodes[run.holder(0..run.plan.nodes.len())].id
        )
    };
    let overdue = format!(
        "the stop has taken {limit}, and {obstacle}",
        obstacle = run.obstacle().unwrap_or_else(holder)
    );
    if run.plan.settings.is_durable() {
        tracing::warn!(
            pipeline = run.plan.name,
            "{overdue}; giving it up, so the next run goes on from the last checkpoint"
        );
        return Ok(State::Stopped);
    }
    Err(Error::permanent(format!(
        "{overdue}, so the records that were under way are not written; for the next run, set a \
         state folder or raise {setting}",
        setting = run.plan.how_to_set("stop_timeout")
    )))
}

async fn deploy_until_done(desk: &mut Desk, stage: &Stage) -> Result<State> {
    loop {
        let delay = match deploy(desk, stage).await {
            Ok(mut deployment) => {
                let outcome = Coordinator::new(desk, &mut *deployment).run().await;
                deployment.abort().await;
                let is_starting = desk.run.status.lock().state == State::Starting;
                let delay = match outcome {
                    Ok(State::Restarting) => Duration::ZERO,
                    Ok(state) => return Ok(state),
                    Err(breakdown) => judge(desk, breakdown)?,
                };
                desk.run.set_state(if is_starting {
                    State::Starting
                } else {
                    State::Restarting
                });
                undo_counts(desk);
                delay
            }
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {
                let cause = cause.to_string();
                if desk
                    .run
                    .status
                    .lock()
                    .waiting_for
                    .replace(cause.clone())
                    .is_none_or(|before| before != cause)
                {
                    tracing::warn!(pipeline = desk.run.plan.name, "waiting: {cause}");
                }
                2 * REGROUP
            }
            Err(cause) => return Err(cause),
        };
        let mut wait = std::pin::pin!(tokio::time::sleep(delay));
        while !desk.stopping {
            tokio::select! {
                biased;
                Some(command) = desk.commands.recv() => desk.accept(command),
                () = &mut wait => break,
            }
        }
        if desk.stopping {
            return Ok(State::Stopped);
        }
    }
}

/// Starts actors that go on from the latest checkpoint.
async fn deploy(desk: &mut Desk, stage: &Stage) -> Result<Box<dyn Troupe>> {
    let run = desk.run.clone();
    let resumption = run.resumption.lock().clone();
    match stage {
        Stage::Here(factories) => {
            let (checkpoint, resumed, next) = match (desk.store.clone(), run.clone()) {
                (Some(Store::Folder(folder)), run) => {
                    unblock(move || folder.resume(&run.plan, &resumption)).await?
                }
                _ => (None, Resumed::first_start(&run.plan), 1),
            };
            desk.resume(resumed, next);
            Ok(Box::new(Deployment::spawn(
                &run,
                factories,
                checkpoint.as_ref(),
                desk.store.as_ref(),
            )))
        }
        Stage::Fleet(fleet) => {
            let demand = super::ResourceRequest::of(&run.plan);
            fleet.check(&demand)?;
            let archive = CheckpointStore::of(&fleet.storage(), &run.plan.name);
            let resumed = archive.resume(&run.plan, &resumption).await?;
            let next = resumed.checkpoint.map_or(1, |id| id + 1);
            desk.resume(resumed, next);
            let crew = Crew::new(&run, fleet.allocate(&demand)?, &demand, archive.head());
            desk.store = Some(Store::Archive(archive));
            Ok(Box::new(crew))
        }
    }
}

/// The wait before a rollback, or the error that ends the pipeline.
fn judge(desk: &mut Desk, Breakdown { node, failure }: Breakdown) -> Result<Duration> {
    let run = desk.run.clone();
    if failure.error.kind() == ErrorKind::Interrupted && run.is_lead {
        return Ok(fail_over(desk, &failure.error));
    }
    let Some(node) = node else {
        return Err(failure.error);
    };
    let is_durable = desk.store.is_some();
    let is_starting = run.status.lock().state == State::Starting;
    let outcome = match failure.error.kind() {
        _ if failure.error.is_state_mismatch() && is_durable => {
            drop_state(desk, node, failure.error)
        }
        ErrorKind::Panic if !is_durable && !is_starting => {
            let remedy = "with a state folder the pipeline would roll back and set the record aside, and \
                 `skip_on_panic` skips it without one";
            Err(Error::new(
                ErrorKind::Panic,
                format!("{error}; {remedy}", error = failure.error),
            ))
        }
        ErrorKind::Panic | ErrorKind::Retryable if is_durable && !is_starting => {
            roll_back(&run, node, failure)
        }
        _ => Err(failure.error),
    };
    outcome.map_err(|error| {
        error.at(format_args!(
            "operator `{id}`",
            id = run.plan.nodes[node].id
        ))
    })
}

/// A cluster never gives up, but it does not hammer what is away, and its status says why it keeps
/// going back.
fn fail_over(desk: &mut Desk, cause: &Error) -> Duration {
    desk.run.note_failover(cause.to_string());
    desk.run.status.lock().waiting_for = Some(format!("failing over: {cause}"));
    let delay = REGROUP
        .saturating_mul(1 << desk.failovers_in_a_row.min(16))
        .min(LONGEST_FAILOVER_DELAY);
    desk.failovers_in_a_row += 1;
    delay
}

/// An operator has found that its state does not fit. If the user allows, the next deployment goes
/// without that state.
fn drop_state(desk: &Desk, node: usize, mismatch: Error) -> Result<Duration> {
    let run = &desk.run;
    let id = &run.plan.nodes[node].id;
    if desk.standing_drops.contains(id) {
        return Err(run.plan.with_reset_remedy(mismatch, id));
    }
    if !run.plan.settings.drop_state.contains(id) {
        return Err(run.plan.with_drop_remedy(mismatch, id));
    }
    if !run.resumption.lock().dropped.insert(id.clone()) {
        return Err(mismatch);
    }
    tracing::warn!(
        pipeline = run.plan.name,
        "dropping the state of `{id}`, which would be refused otherwise: {mismatch}"
    );
    Ok(Duration::ZERO)
}

fn roll_back(run: &Arc<Run>, node: usize, Failure { error, guilty }: Failure) -> Result<Duration> {
    let watch = &run.watches[node];
    if guilty.is_some() && watch.guilty_count() >= MAX_POISON_RECORDS {
        return Err(Error::permanent(format!(
            "{error}; {MAX_POISON_RECORDS} other records since the last checkpoint made it \
             panic too, so mend its code, or call `skip_on_panic` on it"
        )));
    }
    let reason = match guilty {
        Some(_) => Reason::PoisonRecord {
            explains_earlier: watch.has_unexplained_panic(),
        },
        None => Reason::Rollback,
    };
    let delay = Restarter::new(run.clone(), node).admit(&error, reason)?;
    if error.kind() == ErrorKind::Panic {
        watch.panicked(guilty.map(|guilty| *guilty));
    }
    Ok(delay)
}

/// Takes what will be replayed out of the totals.
fn undo_counts(desk: &mut Desk) {
    let gross = desk.run.gross_totals();
    let (at_checkpoint, dead_letters) = desk.baseline;
    let mut status = desk.run.status.lock();
    status.undone = status.undone.combine(
        gross.combine(at_checkpoint, u64::wrapping_sub),
        u64::wrapping_add,
    );
    status.dead_letters.truncate(dead_letters);
    status.checkpoint_held_by = None;
    status.ended_sources.clear();
    desk.baseline.0 = gross;
}
