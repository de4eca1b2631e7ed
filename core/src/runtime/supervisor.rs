//! Runs a pipeline's deployments one after another, and decides after each failure whether there is a next.

use std::{sync::Arc, time::Duration};

use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    Fleet, Restarter, Troupe,
    coordinator::{Breakdown, Command, Coordinator, Desk},
    deployment::Deployment,
    remote::Crew,
    run::Run,
    unblock,
};
use crate::{
    Error, ErrorKind, Result, State, Totals,
    graph::Factory,
    state::{Archive, Store},
};

/// The wait before a cluster's pipeline is deployed again, which lets all nodes notice what was lost.
const REGROUP: Duration = Duration::from_millis(300);

/// Where a pipeline's actors run.
pub(super) enum Stage {
    Here(Arc<[Factory]>),
    Fleet(Arc<dyn Fleet>),
}

pub(super) async fn supervise(run: Arc<Run>, stage: Stage, commands: UnboundedReceiver<Command>) -> Result<State> {
    let store = match (&stage, run.plan.settings.state_dir.clone()) {
        (Stage::Here(_), Some(folder)) => Some(unblock(move || Store::open(&folder)).await?),
        _ => None,
    };
    let (savepoints, baseline) = (Vec::new(), (Totals::default(), 0));
    let mut desk = Desk { run, store, commands, stopping: false, savepoints, next_checkpoint: 1, baseline };
    let outcome = deploy_until_done(&mut desk, &stage).await;
    if let Some(store) = desk.store.take() {
        store.close().await;
    }
    outcome
}

async fn deploy_until_done(desk: &mut Desk, stage: &Stage) -> Result<State> {
    loop {
        let delay = match deploy(desk, stage).await {
            Ok(mut deployment) => {
                desk.run.status.lock().waiting_for = None;
                let outcome = Coordinator::new(desk, &mut *deployment).run().await;
                deployment.abort().await;
                let is_starting = desk.run.status.lock().state == State::Starting;
                let delay = match outcome {
                    Ok(State::Restarting) => Duration::ZERO,
                    Ok(state) => return Ok(state),
                    Err(breakdown) => judge(desk, breakdown)?,
                };
                desk.run.set_state(if is_starting { State::Starting } else { State::Restarting });
                undo_counts(desk);
                delay
            }
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {
                if desk.run.status.lock().waiting_for.replace(cause.to_string()).is_none() {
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
            desk.run.status.lock().waiting_for = None;
            return Ok(State::Stopped);
        }
    }
}

/// Starts actors that go on from the latest checkpoint.
async fn deploy(desk: &mut Desk, stage: &Stage) -> Result<Box<dyn Troupe>> {
    let run = desk.run.clone();
    let (deployment, resumed, next): (Box<dyn Troupe>, _, _) = match stage {
        Stage::Here(factories) => {
            let (checkpoint, next) = match (desk.store.clone(), run.clone()) {
                (Some(Store::Folder(folder)), run) => unblock(move || folder.resume(&run.plan)).await?,
                _ => (None, 1),
            };
            let deployment = Deployment::spawn(&run, factories, checkpoint.as_ref(), desk.store.as_ref());
            (Box::new(deployment), checkpoint.map(|checkpoint| checkpoint.manifest.id), next)
        }
        Stage::Fleet(fleet) => {
            let demand = super::Demand::of(&run.plan);
            fleet.check(&demand)?;
            let archive = Archive::of(&fleet.vault(), &run.plan.name);
            let resumed = archive.resume(&run.plan).await?;
            let crew = Crew::new(&run, fleet.enlist(&demand)?, &demand, archive.head());
            desk.store = Some(Store::Archive(archive));
            (Box::new(crew), resumed, resumed.map_or(1, |id| id + 1))
        }
    };
    desk.next_checkpoint = desk.next_checkpoint.max(next);
    let mut status = run.status.lock();
    if status.state == State::Starting {
        status.resumed_from = resumed;
    }
    Ok(deployment)
}

/// The wait before a rollback, or the error that ends the pipeline.
fn judge(desk: &Desk, Breakdown { node, failure }: Breakdown) -> Result<Duration> {
    let (run, error) = (&desk.run, failure.error);
    if error.kind() == ErrorKind::Interrupted && run.is_lead {
        run.note_failover(error.to_string());
        return Ok(REGROUP);
    }
    let Some(node) = node else { return Err(error) };
    let place = format!("operator `{id}`", id = run.plan.nodes[node].id);
    let starting = run.status.lock().state == State::Starting;
    match error.kind() {
        ErrorKind::Panic if desk.store.is_none() && !starting => {
            let remedy = "with a state folder the pipeline would roll back and set the record aside, \
                          and `skip_on_panic` skips it without one";
            Err(Error::new(ErrorKind::Panic, format!("{error}; {remedy}")).at(place))
        }
        ErrorKind::Panic | ErrorKind::Retryable if desk.store.is_some() && !starting => {
            let delay = Restarter::new(run.clone(), node).admit(&error, true).map_err(|last| last.at(place))?;
            // Waiting does nothing for a failure whose cause is a known record.
            let delay = if failure.guilty.is_some() { Duration::ZERO } else { delay };
            if error.kind() == ErrorKind::Panic {
                run.watches[node].panicked(failure.guilty.map(|guilty| *guilty));
            }
            Ok(delay)
        }
        _ => Err(error.at(place)),
    }
}

/// Takes what will be replayed out of the totals.
fn undo_counts(desk: &mut Desk) {
    let (gross, (at_checkpoint, dead_letters)) = (desk.run.gross_totals(), desk.baseline);
    let mut status = desk.run.status.lock();
    status.undone = status.undone.combine(gross.combine(at_checkpoint, u64::wrapping_sub), u64::wrapping_add);
    status.dead_letters.truncate(dead_letters);
    status.checkpoint_held_by = None;
    desk.baseline.0 = gross;
}
