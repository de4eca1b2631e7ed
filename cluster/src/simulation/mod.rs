//! Whole clusters on one thread and a virtual clock, under faults that a seed decides.
//!
//! Nodes, links, frames, the coordinator, the actors and the archive are the real ones. etcd, the
//! store, the network, a broker and an output are [simulated](world). A node is a `LocalSet`: to
//! freeze it is not to poll it, and to kill it is to drop it.
//! `TEJO_SEED=N cargo test -p tejo-cluster schedules -- --nocapture` runs one schedule and prints
//! its course.

mod job;
#[path = "etcd.rs"]
mod services;
mod world;

use std::{
    collections::BTreeMap,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use fastrand::Rng;
use job::Job;
use tejo_core::{
    State,
    engine::GraphBuilder,
    spread::{CheckpointStore, Cluster},
};
use tokio::{
    sync::oneshot,
    task::LocalSet,
    time::{Instant, sleep},
};
use world::{Access, Fault, NODES, Shared, World, ms};

use crate::{membership::Profile, node::Node};

const SCHEDULES: u64 = 1000;

/// Faults begin within the time that the input takes to come.
const TROUBLE: Duration = Duration::from_secs(14);

/// A server in small: it leads the one pipeline whenever it has a term, and hands over when it is
/// told to.
async fn serve(node: Arc<Node>, access: Access, job: Job, terminate: oneshot::Receiver<()>) {
    let builder = access.clone();
    while node
        .join(Arc::new({
            let access = builder.clone();
            move |_| Ok(job.pipeline(&access))
        }))
        .await
        .is_err()
    {}
    let running = std::cell::RefCell::new(None);
    let lead = async {
        loop {
            let term = node.next_term().await;
            let pipeline = job.pipeline(&access);
            access.note("leads");
            GraphBuilder::of(&pipeline).retry_at_start();
            let handle = term.scheduler(Default::default()).start(pipeline).unwrap();
            running.replace(Some(handle.clone()));
            match handle.await {
                Ok(summary) if summary.state == State::Finished => {
                    if let Ok((letters, _)) = CheckpointStore::of(&term.storage(), job::NAME)
                        .letters_before(u64::MAX)
                        .await
                    {
                        access.world.lock().letters = Some(
                            letters
                                .into_iter()
                                .map(|(_, letter)| letter.record)
                                .collect(),
                        );
                    }
                    access.world.lock().has_finished = true;
                }
                Err(error) if !error.to_string().contains("no longer leads") => {
                    panic!("the pipeline failed: {error}")
                }
                _ => {}
            }
        }
    };
    tokio::select! {
        biased;
        _ = terminate => {}
        () = lead => {}
    }
    let hand_over = async {
        if let Some(handle) = running.take() {
            handle.stop();
            let _ = handle.await;
        }
        node.drain().await;
    };
    let _ = tokio::time::timeout(Duration::from_secs(20), hand_over).await;
    node.leave().await;
}

struct Process {
    tasks: LocalSet,
    server: tokio::task::JoinHandle<()>,
    terminate: Option<oneshot::Sender<()>>,
}

impl Process {
    fn start(world: &Shared, index: usize, job: Job) -> Self {
        let access = Access::new(world, index);
        let profile = Profile {
            name: format!("n{index}"),
            address: index.to_string(),
            labels: Vec::new(),
            cores: 1,
            lease: ms(5000),
        };
        let (node, work) = Node::new(
            profile,
            Arc::new(access.clone()),
            Arc::new(access.clone()),
            Arc::new(access.listen()),
        );
        let tasks = LocalSet::new();
        let (terminate, terminated) = oneshot::channel();
        tasks.spawn_local(work.run());
        Self {
            server: tasks.spawn_local(serve(Arc::new(node), access, job, terminated)),
            tasks,
            terminate: Some(terminate),
        }
    }
}

/// Each fault with when it begins and how long it lasts.
fn schedule(rng: &mut Rng) -> Vec<(Duration, Fault, Duration)> {
    let mut faults = Vec::new();
    for _ in 0..rng.usize(1..=6) {
        let at = ms(rng.u64(..TROUBLE.as_millis() as u64));
        let node = rng.usize(..NODES);
        let other = (node + rng.usize(1..NODES)) % NODES;
        let lasts = ms(if rng.bool() {
            rng.u64(..3000)
        } else {
            rng.u64(3000..12_000)
        });
        let chosen = match rng.u8(..16) {
            0 | 1 => vec![Fault::Dead(node)],
            2 => vec![Fault::Dead(node), Fault::Dead(other)],
            3 => (0..NODES).map(Fault::Dead).collect(),
            4 => vec![Fault::Dead(node), Fault::Isolated(node)],
            5 => vec![Fault::Frozen(node)],
            6 => vec![Fault::Isolated(node)],
            7 => vec![Fault::Cut(node, other)],
            8 => vec![if rng.bool() {
                Fault::Reset(node, other)
            } else {
                Fault::Terminated(node)
            }],
            9 => vec![if rng.bool() {
                Fault::NoEtcd(node)
            } else {
                Fault::Terminated(node)
            }],
            10 => vec![Fault::EtcdAway],
            11 => vec![Fault::StoreAway],
            12 => vec![Fault::Flaky],
            _ => vec![Fault::Trap(rng.u8(..world::STEPS))],
        };
        faults.extend(chosen.into_iter().map(|fault| (at, fault, lasts)));
    }
    faults.sort_by_key(|(at, ..)| std::cmp::Reverse(*at));
    faults
}

async fn run(world: &Shared, job: Job, mut faults: Vec<(Duration, Fault, Duration)>) {
    let mut processes: [Option<Process>; NODES] = Default::default();
    let began = Instant::now();
    while !world.lock().has_finished {
        assert!(
            began.elapsed() < TROUBLE + Duration::from_secs(120),
            "it did not finish"
        );
        while let Some((_, fault, lasts)) = faults.pop_if(|(at, ..)| *at <= began.elapsed()) {
            world.lock().begin(fault, lasts);
        }
        world.lock().tick();
        for (index, slot) in processes.iter_mut().enumerate() {
            let [is_dead, is_terminated] =
                [Fault::Dead, Fault::Terminated].map(|fault| world.lock().has(fault(index)));
            if let Some(ended) = slot
                .take_if(|process| is_dead || process.server.is_finished())
                .filter(|_| !is_dead)
            {
                ended
                    .server
                    .await
                    .unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
            }
            match slot {
                Some(process) if is_terminated => drop(process.terminate.take()),
                None if !is_dead && !is_terminated => {
                    *slot = Some(Process::start(world, index, job))
                }
                _ => {}
            }
        }
        let next = faults
            .last()
            .map_or(Duration::MAX, |(at, ..)| at.saturating_sub(began.elapsed()));
        let mut pause = pin!(sleep(next.min(ms(100))));
        poll_fn(|cx| {
            for (index, process) in processes.iter_mut().enumerate() {
                if let Some(process) = process
                    .as_mut()
                    .filter(|_| !world.lock().has(Fault::Frozen(index)))
                {
                    let _ = Pin::new(&mut process.tasks).poll(cx);
                }
            }
            pause.as_mut().poll(cx)
        })
        .await;
    }
}

/// Runs and checks the schedule of a seed, and gives its course.
fn simulate(seed: u64) -> Vec<String> {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let rng = &mut Rng::with_seed(seed);
    let job = Job::new(rng);
    let faults = schedule(rng);
    let world = runtime.block_on(async { World::new(rng.fork()) });
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        tejo_core::testkit::simulate(|| runtime.block_on(run(&world, job, faults.clone())));
        job.check(&world.lock());
    }));
    let course = std::mem::take(&mut world.lock().course);
    assert!(
        outcome.is_ok(),
        "seed {seed} fails, with {job:?} and {faults:?}, after:\n{}",
        course[course.len().saturating_sub(40)..].join("\n")
    );
    course
}

#[test]
fn a_thousand_fault_schedules_give_exact_output_and_repeat_from_their_seeds() {
    if let Ok(seed) = std::env::var("TEJO_SEED") {
        return println!("{}", simulate(seed.parse().unwrap()).join("\n"));
    }
    let next = AtomicU64::new(0);
    let counts = parking_lot::Mutex::new(BTreeMap::<_, u64>::new());
    let work = || {
        while let seed @ ..SCHEDULES = next.fetch_add(1, Relaxed) {
            let course = simulate(seed);
            // Repeating them all doubles the time, and is asked for by the variable.
            if seed % 10 == 0 || std::env::var("TEJO_REPEAT_ALL").is_ok() {
                assert!(
                    simulate(seed) == course,
                    "seed {seed} took another course the second time"
                );
            }
            for kind in [
                "Dead",
                "Frozen",
                "Isolated",
                "EtcdAway",
                "StoreAway",
                "trapped",
                "refused",
                "again",
                "late",
                "stashed",
            ] {
                *counts.lock().entry(kind).or_default() +=
                    u64::from(course.iter().any(|line| line.contains(kind)));
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().map_or(1, usize::from))
            .for_each(|_| _ = scope.spawn(work))
    });
    let counts = counts.into_inner();
    assert!(
        counts.values().all(|count| *count >= 10),
        "the schedules must reach what they are to test: {counts:?}"
    );
    println!("schedules in which each thing happened: {counts:?}");
}
