//! Runs a pipeline's deployments one after another, and decides after each failure whether there is a next.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    Restarter,
    coordinator::{Breakdown, Command, Coordinator, Desk},
    deployment::Deployment,
    run::Run,
    unblock,
};
use crate::{
    Error, ErrorKind, Result, State, Totals,
    graph::Factory,
    state::{Checkpoint, Store},
};

pub(super) async fn supervise(
    run: Arc<Run>,
    factories: Arc<[Factory]>,
    commands: UnboundedReceiver<Command>,
) -> Result<State> {
    let store = match run.plan.settings.state_dir.clone() {
        Some(folder) => Some(Arc::new(unblock(move || Store::open(&folder)).await?)),
        None => None,
    };
    let (savepoints, baseline) = (Vec::new(), (Totals::default(), 0));
    let mut desk = Desk { run, store, commands, stopping: false, savepoints, next_checkpoint: 1, baseline };
    let outcome = deploy_until_done(&mut desk, &factories).await;
    if let Some(store) = desk.store.take() {
        unblock(move || store.close()).await;
    }
    outcome
}

async fn deploy_until_done(desk: &mut Desk, factories: &Arc<[Factory]>) -> Result<State> {
    let mut checkpoint = restore(desk).await?;
    desk.run.status.lock().resumed_from = checkpoint.as_ref().map(|checkpoint| checkpoint.manifest.id);
    loop {
        let mut deployment = Deployment::spawn(&desk.run, factories, checkpoint.take().as_ref(), desk.store.as_ref());
        let outcome = Coordinator::new(desk, &mut deployment).run().await;
        deployment.abort().await;
        let delay = match outcome {
            Ok(state) => return Ok(state),
            Err(breakdown) => judge(desk, breakdown)?,
        };

        desk.run.set_state(State::Restarting);
        undo_counts(desk);
        let mut wait = std::pin::pin!(tokio::time::sleep(delay));
        while !desk.stopping {
            tokio::select! {
                Some(command) = desk.commands.recv() => desk.accept(command),
                () = &mut wait => break,
            }
        }
        if desk.stopping {
            return Ok(State::Stopped);
        }
        checkpoint = restore(desk).await?;
    }
}

async fn restore(desk: &mut Desk) -> Result<Option<Checkpoint>> {
    let Some(store) = desk.store.clone() else { return Ok(None) };
    let run = desk.run.clone();
    let (checkpoint, next) = unblock(move || store.resume(&run.plan)).await?;
    desk.next_checkpoint = desk.next_checkpoint.max(next);
    Ok(checkpoint)
}

/// The wait before a rollback, or the error that ends the pipeline.
fn judge(desk: &Desk, Breakdown { node, failure }: Breakdown) -> Result<std::time::Duration> {
    let (run, error) = (&desk.run, failure.error);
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
            let delay = if failure.guilty.is_some() { std::time::Duration::ZERO } else { delay };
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
