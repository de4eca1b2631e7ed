//! The main loop of a run: it injects the scheduled faults, and starts, stops and polls the
//! processes as those require.

use std::{future::poll_fn, pin::pin, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    NODE_COUNT,
    environment::Environment,
    faults::{FAULT_WINDOW, Fault, ScheduledFault},
    job::Job,
    process::Process,
    world::SharedWorld,
};

/// The longest time between two ticks of the world.
const TICK_INTERVAL: Duration = Duration::from_millis(100);

/// How long the pipeline may take to finish, after the last fault can have begun.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(120);

/// Runs the cluster until the pipeline has finished. The schedule has its latest fault first.
pub(super) async fn run_cluster(world: &SharedWorld, job: Job, mut schedule: Vec<ScheduledFault>) {
    let mut processes: [Option<Process>; NODE_COUNT] = Default::default();
    let began_at = Instant::now();
    while !world.lock().has_finished {
        let elapsed = began_at.elapsed();
        assert!(
            elapsed < FAULT_WINDOW + RECOVERY_TIMEOUT,
            "the pipeline did not finish"
        );

        while let Some(due) = schedule.pop_if(|next| next.start <= elapsed) {
            world.lock().inject(due.fault, due.duration);
        }
        world.lock().tick();
        for (node, slot) in processes.iter_mut().enumerate() {
            supervise(world, node, slot, job).await;
        }

        let until_tick = match schedule.last() {
            Some(next) => TICK_INTERVAL.min(next.start.saturating_sub(elapsed)),
            None => TICK_INTERVAL,
        };
        run_processes(world, &mut processes, until_tick).await;
    }
}

/// Kills or terminates a node's process while a fault says so, and otherwise keeps one running.
async fn supervise(world: &SharedWorld, node: usize, slot: &mut Option<Process>, job: Job) {
    if world.lock().has_fault(Fault::Dead(node)) {
        *slot = None;
        return;
    }

    let is_terminated = world.lock().has_fault(Fault::Terminated(node));
    if let Some(exited) = slot.take_if(|process| process.has_exited()) {
        exited.reap().await;
    }
    match slot {
        Some(process) if is_terminated => process.terminate(),
        None if !is_terminated => {
            let world = world.clone();
            *slot = Some(Process::start(Environment { world, node }, job));
        }
        _ => {}
    }
}

/// Lets each process run for `duration`, except while it is frozen.
async fn run_processes(world: &SharedWorld, processes: &mut [Option<Process>], duration: Duration) {
    let mut end = pin!(sleep(duration));
    poll_fn(|context| {
        for (node, slot) in processes.iter_mut().enumerate() {
            let is_frozen = world.lock().has_fault(Fault::Frozen(node));
            if !is_frozen && let Some(process) = slot {
                process.poll(context);
            }
        }
        end.as_mut().poll(context)
    })
    .await;
}
