//! What runs in the child process: one pipeline, with the side that is tested and its counterpart.
//!
//! The child gets its [`Job`] in an environment variable and [`Instruction`]s on standard input,
//! and keeps its [`Status`] in a file.
//!
//! # Invariants
//!
//! - The child exits when its standard input closes, so it cannot outlive a test that is killed.
//! - The status file is replaced by a rename, so it is always whole.

use std::{
    collections::BTreeSet,
    fs,
    path::PathBuf,
    process::exit,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tejo_core::{Error, Handle, Observation, Pipeline, Restarts, Result, Severity, State, Stream};
use tejo_operators::{KeyBy, Transform};

use super::{
    Fixture, Record, Side,
    process::{POLL_INTERVAL, WAIT_TIMEOUT},
    reference::{Generator, Recorder},
};

/// The environment variable that makes a test the child of another.
pub(super) const JOB_VARIABLE: &str = "TEJO_CONTRACT_JOB";

/// The pipeline that a child is to run.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) side: Side,
    pub(super) endpoint: String,
    /// The folder of the case, which outlasts the child.
    pub(super) folder: PathBuf,
    pub(super) parallelism: usize,
    pub(super) checkpoint_interval: Duration,
    /// The most records that the source reads in a second.
    pub(super) rate: Option<f64>,
    /// Whether the pipeline counts the records of each key.
    pub(super) is_keyed: bool,
}

impl Job {
    /// The job, if this process is a child.
    pub(super) fn of_this_process() -> Option<Self> {
        let json = std::env::var(JOB_VARIABLE).ok()?;
        Some(serde_json::from_str(&json).expect("only the suite sets this variable"))
    }

    pub(super) fn fixture_folder(&self) -> PathBuf {
        self.folder.join("fixture")
    }

    pub(super) fn status_file(&self) -> PathBuf {
        self.folder.join("status.json")
    }

    /// Where the records of a source that is tested are written.
    pub(super) fn records_file(&self) -> PathBuf {
        self.folder.join("records.jsonl")
    }

    pub(super) fn dead_letters_file(&self) -> PathBuf {
        self.folder.join("dead-letters.jsonl")
    }
}

/// What the test tells a child, as a line of JSON.
#[derive(Serialize, Deserialize)]
pub(super) enum Instruction {
    /// The generator may give all records below this number.
    Release(u64),
    /// Stop in good order, and exit.
    Stop,
}

/// What a child says about its pipeline.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Status {
    pub(super) is_running: bool,
    /// Whether the pipeline says that it waits for a server.
    pub(super) is_waiting: bool,
    /// One more than the highest number that the source has given in this process.
    pub(super) reached: u64,
    /// How many records the sink has been given in this process.
    pub(super) written: u64,
    /// How many checkpoints this process has published.
    pub(super) checkpoints: u64,
    /// The cause of each wait and restart so far.
    pub(super) causes: BTreeSet<String>,
    /// What the pipeline has failed with, and the sources of that error.
    pub(super) error: Option<String>,
}

impl Status {
    fn update(&mut self, observation: Observation) {
        self.is_running = observation.state == State::Running;
        let outage = observation
            .waiting
            .filter(|wait| wait.severity == Severity::Outage);
        self.is_waiting = outage.is_some();
        self.written = observation.totals.records_out;
        self.checkpoints = observation.checkpoint_count;
        self.causes.extend(outage.map(|wait| wait.message));
        for restart in observation.restarts {
            self.causes.insert(restart.cause);
        }
    }

    fn publish(&self, job: &Job) -> Result {
        let draft = job.folder.join("status.draft");
        fs::write(&draft, serde_json::to_vec(self).map_err(Error::permanent)?)?;
        Ok(fs::rename(draft, job.status_file())?)
    }
}

/// Runs the job until it is stopped or fails, and ends the process.
pub(super) fn run_and_exit<F: Fixture>(job: &Job) -> ! {
    let mut status = Status::default();
    if let Err(error) = run::<F>(job, &mut status) {
        status.error = Some(with_sources(&error));
    }
    let is_published = status.publish(job).is_ok();
    exit(i32::from(status.error.is_some() || !is_published))
}

fn run<F: Fixture>(job: &Job, status: &mut Status) -> Result {
    let instructions = read_instructions();
    let released = Arc::new(AtomicU64::new(0));
    let reached = Arc::new(AtomicU64::new(0));
    let handle = start::<F>(job, released.clone(), reached.clone())?;
    let _beside_the_pipeline = F::on_start(&handle, &job.fixture_folder())?;

    loop {
        match instructions.recv_timeout(POLL_INTERVAL) {
            Ok(Instruction::Release(count)) => released.store(count, Relaxed),
            Ok(Instruction::Stop) => handle.stop(),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => exit(1),
        }

        let outcome = handle.outcome();
        let before = status.clone();
        status.update(handle.observe());
        status.reached = reached.load(Relaxed);
        if let Some(outcome) = outcome {
            return outcome.map(drop);
        }
        if *status != before {
            status.publish(job)?;
        }
    }
}

fn read_instructions() -> Receiver<Instruction> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let input = serde_json::Deserializer::from_reader(std::io::stdin());
        for instruction in input.into_iter().map_while(Result::ok) {
            let _ = sender.send(instruction);
        }
    });
    receiver
}

fn start<F: Fixture>(
    job: &Job,
    released: Arc<AtomicU64>,
    reached: Arc<AtomicU64>,
) -> Result<Handle> {
    // With the default backoff, a connector would notice only after seconds that an outage is over.
    let restarts = Restarts::default().backoff(Duration::from_millis(50), Duration::from_secs(1));
    let mut pipeline = Pipeline::new("contract")
        .state_dir(job.folder.join("state"))
        .parallelism(job.parallelism)
        .checkpoint_interval(job.checkpoint_interval)
        .stop_timeout(WAIT_TIMEOUT)
        .restarts(restarts);
    if let Some(rate) = job.rate {
        pipeline = pipeline.rate(rate);
    }

    let input = match job.side {
        Side::Source => F::attach_source(&pipeline, "in", &job.endpoint)?,
        Side::Sink => pipeline.source("in", Generator::new(released)),
    };
    let mut records = input.map(move |record: Record| {
        reached.fetch_max(record.number.saturating_add(1), Relaxed);
        record
    });
    if job.is_keyed {
        records = count_by_key(records);
    }
    match job.side {
        Side::Source => records.sink("out", Recorder::new(job.records_file())),
        Side::Sink => F::attach_sink(records, "out", &job.endpoint)?,
    };

    let dead_letters = Recorder::new(job.dead_letters_file());
    pipeline.dead_letters().sink("dead", dead_letters);
    pipeline.start()
}

fn count_by_key(records: Stream<Record>) -> Stream<Record> {
    let count = |latest: &mut Record, record: Record| {
        latest.number = record.number;
        latest.count += 1;
    };
    records
        .key_by(Record::key)
        .fold("counts", Record::new(0), count)
        .map(|(_, record)| record)
}

/// The error's message and those of its sources, since a password could be in any of them.
fn with_sources(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let messages: Vec<_> = chain.map(ToString::to_string).collect();
    messages.join("; caused by: ")
}
