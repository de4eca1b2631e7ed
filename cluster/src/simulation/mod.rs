//! Whole clusters on one thread and a virtual clock, under faults that a seed decides.
//!
//! The nodes, links, frames, coordinator, actors and checkpoint store are the real ones. etcd, the
//! object store, the network, a broker and an output are simulated, in one [`World`]. Each run
//! records a *trace* of its events, which is the same whenever its seed is.
//!
//! `TEJO_SEED=N cargo test -p tejo-cluster schedules -- --nocapture` runs one schedule and prints
//! its trace.

mod driver;
mod environment;
mod etcd;
mod faults;
mod job;
mod network;
mod objects;
mod process;
mod world;

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use fastrand::Rng;
use job::Job;
use parking_lot::Mutex;
use world::World;

const NODE_COUNT: usize = 3;
const SCHEDULE_COUNT: u64 = 1000;

/// Words in a trace that show a situation which the schedules are meant to reach.
const COVERAGE_MARKERS: [&str; 10] = [
    "Dead",
    "Frozen",
    "Isolated",
    "EtcdDown",
    "StoreDown",
    "breakpoint",
    "refused",
    "again",
    "late",
    "uploaded",
];

/// The number of schedules that must reach each of those situations.
const MIN_COVERAGE: u64 = 10;

/// The number of lines of its trace that a failed run shows.
const TRACE_TAIL: usize = 40;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Runs and checks the schedule of a seed, and returns its trace.
fn simulate(seed: u64) -> Vec<String> {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();

    let mut rng = Rng::with_seed(seed);
    let job = Job::random(&mut rng);
    let schedule = faults::random_schedule(&mut rng);
    // The world reads the virtual clock, which exists only inside the runtime.
    let world = runtime.block_on(async { World::new(rng.fork()) });

    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let run = driver::run_cluster(&world, job, schedule.clone());
        tejo_core::testkit::simulate(|| runtime.block_on(run));
        job.check_outcome(&world.lock());
    }));

    let trace = std::mem::take(&mut world.lock().trace);
    assert!(
        outcome.is_ok(),
        "seed {seed} fails, with {job:?} and {schedule:?}, after:\n{tail}",
        tail = trace[trace.len().saturating_sub(TRACE_TAIL)..].join("\n")
    );
    trace
}

/// Simulates a seed, checks that it repeats, and counts the situations that it reached.
fn check_seed(seed: u64, coverage: &Mutex<BTreeMap<&str, u64>>) {
    let trace = simulate(seed);

    // Repeating every seed doubles the time, so that is done only on request.
    if seed.is_multiple_of(10) || std::env::var("TEJO_REPEAT_ALL").is_ok() {
        assert!(
            simulate(seed) == trace,
            "seed {seed} gave another trace the second time"
        );
    }

    for marker in COVERAGE_MARKERS {
        let is_reached = trace.iter().any(|line| line.contains(marker));
        *coverage.lock().entry(marker).or_default() += u64::from(is_reached);
    }
}

#[test]
fn a_thousand_fault_schedules_give_exact_output_and_repeat_from_their_seeds() {
    if let Ok(seed) = std::env::var("TEJO_SEED") {
        let trace = simulate(seed.parse().unwrap());
        println!("{}", trace.join("\n"));
        return;
    }

    let next_seed = AtomicU64::new(0);
    let coverage = Mutex::new(BTreeMap::new());
    let check_seeds = || {
        while let seed @ ..SCHEDULE_COUNT = next_seed.fetch_add(1, Relaxed) {
            check_seed(seed, &coverage);
        }
    };
    let thread_count = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..thread_count {
            scope.spawn(check_seeds);
        }
    });

    let coverage = coverage.into_inner();
    assert!(
        coverage.values().all(|count| *count >= MIN_COVERAGE),
        "the schedules must reach what they are to test: {coverage:?}"
    );
    println!("schedules in which each thing happened: {coverage:?}");
}
