//! Runs a pipeline's deployments one after another, and decides after each failure whether there is
//! a next.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep_until},
};

use super::{
    Deployment, TaskFailure,
    coordinator::{Coordinator, CoordinatorState, DeploymentFailure, JobCommand, after},
    deployment::LocalDeployment,
    thread_pool::unblock,
};
use crate::{
    base::{Error, ErrorKind, Result, Span},
    distributed::{DistributedDeployment, ResourceRequest, Scheduler},
    graph::OperatorFactory,
    job::{RestartReason, Restarter, Run},
    metrics::State,
    state::{CheckpointStore, RecoveryInfo, Store},
};

/// The wait before a cluster's pipeline is deployed again, which lets all nodes notice what was
/// lost.
const REDEPLOY_DELAY: Duration = Duration::from_millis(300);

/// That wait doubles with each failover that no checkpoint has followed, up to this.
const LONGEST_FAILOVER_DELAY: Duration = Duration::from_secs(10);

/// Each record that panics costs a replay from the checkpoint. So many before the next one are a
/// bug, and no bad input.
const MAX_POISON_RECORDS: usize = 1000;

/// Where a pipeline's actors run.
pub(crate) enum Stage {
    Here(Arc<[OperatorFactory]>),
    Fleet(Arc<dyn Scheduler>),
}

pub(crate) async fn supervise(
    run: Arc<Run>,
    stage: Stage,
    commands: UnboundedReceiver<JobCommand>,
) -> Result<State> {
    let store = match (&stage, run.plan.settings.state_dir.clone()) {
        (Stage::Here(_), Some(folder)) => Some(unblock(move || Store::open(&folder)).await?),
        _ => None,
    };
    let mut shared = CoordinatorState::new(run.clone(), store, commands);
    let outcome = tokio::select! {
        biased;
        outcome = deploy_until_done(&mut shared, &stage) => outcome,
        overdue = stop_deadline(&run) => overdue,
        hang = run.hang() => Err(hang),
    };
    if let Some(store) = shared.store.take() {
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
    let bottleneck = || {
        format!(
            "operator `{id}` holds it up",
            id = run.plan.operators[run.bottleneck(0..run.plan.operators.len())].id
        )
    };
    let overdue = format!(
        "the stop has taken {limit}, and {blocker}",
        blocker = run.blocker().unwrap_or_else(bottleneck)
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

async fn deploy_until_done(shared: &mut CoordinatorState, stage: &Stage) -> Result<State> {
    loop {
        let delay = match deploy(shared, stage).await {
            Ok(mut deployment) => {
                let outcome = Coordinator::new(shared, &mut *deployment).run().await;
                deployment.abort().await;
                let is_starting = shared.run.status.lock().state == State::Starting;
                let delay = match outcome {
                    Ok(State::Restarting) => Duration::ZERO,
                    Ok(state) => return Ok(state),
                    Err(failure) => judge(shared, failure)?,
                };
                shared.run.set_state(if is_starting {
                    State::Starting
                } else {
                    State::Restarting
                });
                undo_counts(shared);
                delay
            }
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {
                let cause = cause.to_string();
                if shared
                    .run
                    .status
                    .lock()
                    .waiting_for
                    .replace(cause.clone())
                    .is_none_or(|before| before != cause)
                {
                    tracing::warn!(pipeline = shared.run.plan.name, "waiting: {cause}");
                }
                2 * REDEPLOY_DELAY
            }
            Err(cause) => return Err(cause),
        };
        let mut wait = std::pin::pin!(tokio::time::sleep(delay));
        while !shared.stopping {
            tokio::select! {
                biased;
                Some(command) = shared.commands.recv() => shared.accept(command),
                () = &mut wait => break,
            }
        }
        if shared.stopping {
            return Ok(State::Stopped);
        }
    }
}

/// Starts actors that go on from the latest checkpoint.
async fn deploy(shared: &mut CoordinatorState, stage: &Stage) -> Result<Box<dyn Deployment>> {
    let run = shared.run.clone();
    let recovery_options = run.recovery_options.lock().clone();
    match stage {
        Stage::Here(factories) => {
            let (checkpoint, recovery_info, next) = match (shared.store.clone(), run.clone()) {
                (Some(Store::Folder(folder)), run) => {
                    unblock(move || folder.resume(&run.plan, &recovery_options)).await?
                }
                _ => (None, RecoveryInfo::first_start(&run.plan), 1),
            };
            shared.resume(recovery_info, next);
            Ok(Box::new(LocalDeployment::spawn(
                &run,
                factories,
                checkpoint.as_ref(),
                shared.store.as_ref(),
            )))
        }
        Stage::Fleet(scheduler) => {
            let demand = ResourceRequest::of(&run.plan);
            scheduler.check(&demand)?;
            let archive = CheckpointStore::of(&scheduler.storage(), &run.plan.name);
            let recovery_info = archive.resume(&run.plan, &recovery_options).await?;
            let next = recovery_info.checkpoint.map_or(1, |id| id + 1);
            shared.resume(recovery_info, next);
            let crew = DistributedDeployment::new(
                &run,
                scheduler.allocate(&demand)?,
                &demand,
                archive.pointer(),
            );
            shared.store = Some(Store::Archive(archive));
            Ok(Box::new(crew))
        }
    }
}

/// The wait before a rollback, or the error that ends the pipeline.
fn judge(
    shared: &mut CoordinatorState,
    DeploymentFailure { operator, failure }: DeploymentFailure,
) -> Result<Duration> {
    let run = shared.run.clone();
    if failure.error.kind() == ErrorKind::Interrupted && run.is_leader {
        return Ok(fail_over(shared, &failure.error));
    }
    let Some(operator) = operator else {
        return Err(failure.error);
    };
    let is_durable = shared.store.is_some();
    let is_starting = run.status.lock().state == State::Starting;
    let outcome = match failure.error.kind() {
        _ if failure.error.is_state_mismatch() && is_durable => {
            drop_state(shared, operator, failure.error)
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
            roll_back(&run, operator, failure)
        }
        _ => Err(failure.error),
    };
    outcome.map_err(|error| {
        error.at(format_args!(
            "operator `{id}`",
            id = run.plan.operators[operator].id
        ))
    })
}

/// A cluster never gives up, but it does not hammer what is away, and its status says why it keeps
/// going back.
fn fail_over(shared: &mut CoordinatorState, cause: &Error) -> Duration {
    shared.run.note_failover(cause.to_string());
    shared.run.status.lock().waiting_for = Some(format!("failing over: {cause}"));
    let delay = REDEPLOY_DELAY
        .saturating_mul(1 << shared.failovers_in_a_row.min(16))
        .min(LONGEST_FAILOVER_DELAY);
    shared.failovers_in_a_row += 1;
    delay
}

/// An operator has found that its state does not fit. If the user allows, the next deployment goes
/// without that state.
fn drop_state(shared: &CoordinatorState, operator: usize, mismatch: Error) -> Result<Duration> {
    let run = &shared.run;
    let id = &run.plan.operators[operator].id;
    if shared.standing_drops.contains(id) {
        return Err(run.plan.with_reset_remedy(mismatch, id));
    }
    if !run.plan.settings.drop_state.contains(id) {
        return Err(run.plan.with_drop_remedy(mismatch, id));
    }
    if !run.recovery_options.lock().dropped.insert(id.clone()) {
        return Err(mismatch);
    }
    tracing::warn!(
        pipeline = run.plan.name,
        "dropping the state of `{id}`, which would be refused otherwise: {mismatch}"
    );
    Ok(Duration::ZERO)
}

fn roll_back(
    run: &Arc<Run>,
    operator: usize,
    TaskFailure {
        error,
        poison_record,
    }: TaskFailure,
) -> Result<Duration> {
    let watch = &run.poison_trackers[operator];
    if poison_record.is_some() && watch.poison_record_count() >= MAX_POISON_RECORDS {
        return Err(Error::permanent(format!(
            "{error}; {MAX_POISON_RECORDS} other records since the last checkpoint made it \
             panic too, so mend its code, or call `skip_on_panic` on it"
        )));
    }
    let reason = match poison_record {
        Some(_) => RestartReason::PoisonRecord {
            explains_earlier: watch.has_unexplained_panic(),
        },
        None => RestartReason::Rollback,
    };
    let delay = Restarter::new(run.clone(), operator).admit(&error, reason)?;
    if error.kind() == ErrorKind::Panic {
        watch.panicked(poison_record.map(|poison_record| *poison_record));
    }
    Ok(delay)
}

/// Takes what will be replayed out of the totals.
fn undo_counts(shared: &mut CoordinatorState) {
    let gross = shared.run.gross_totals();
    let (at_checkpoint, dead_letters) = shared.baseline;
    let mut status = shared.run.status.lock();
    status.undone = status.undone.combine(
        gross.combine(at_checkpoint, u64::wrapping_sub),
        u64::wrapping_add,
    );
    status.dead_letters.truncate(dead_letters);
    status.checkpoint_held_by = None;
    status.ended_sources.clear();
    shared.baseline.0 = gross;
}
