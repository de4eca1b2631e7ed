//! One case's run on one endpoint: the steps that cases are made of, and what has been sent.

use std::{fs, ops::Range, time::Duration};

use tejo_core::{DeadLetter, Error, Result};
use tempfile::TempDir;

use super::{
    Claim, Fixture, Record, Side,
    comparison::Expectation,
    pipeline::{Instruction, Job, Status},
    process::{Deadline, POLL_INTERVAL, PipelineProcess},
    reference::Recorder,
};
use crate::Endpoint;

pub(super) const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(40);

/// Records a second. It keeps a backlog in the system, so that faults come in the midst of one.
const RATE: f64 = 500.0;

/// How many records are sent at once while they flow.
pub(super) const BATCH: u64 = 40;

/// More is sent whenever fewer records than this wait for the pipeline.
const BACKLOG: u64 = 2 * BATCH;

/// When so many records have been read and the sink has none, a step before the sink is taken to
/// hold them until a checkpoint, as a table does while it chooses the types of its columns.
const MAX_HELD_BACK: u64 = 400;

pub(super) struct Scenario<'a, F> {
    pub(super) fixture: &'a mut F,
    pub(super) claim: Claim,
    /// What the next process will run.
    pub(super) job: Job,
    /// How many records have been sent. They are numbered from 0.
    pub(super) sent: u64,
    /// The records that were under way at each fault, which a weak guarantee may lose.
    pub(super) at_risk: Vec<Range<u64>>,
    test: &'a str,
    _folder: TempDir,
}

/// What has come out of a pipeline.
pub(super) struct Output {
    pub(super) records: Vec<Record>,
    /// A sink's messages that are no records.
    pub(super) garbled: Vec<String>,
}

impl<'a, F: Fixture> Scenario<'a, F> {
    /// A scenario on a fresh endpoint, or `None` if the fixture lacks that side.
    pub(super) fn new(fixture: &'a mut F, test: &'a str, side: Side) -> Result<Option<Self>> {
        let folder = TempDir::with_prefix("tejo-contract-")?;
        let mut job = Job {
            side,
            endpoint: String::new(),
            folder: folder.path().to_owned(),
            parallelism: 2,
            checkpoint_interval: CHECKPOINT_INTERVAL,
            rate: Some(RATE),
            is_keyed: false,
        };

        let fixture_folder = job.fixture_folder();
        fs::create_dir(&fixture_folder)?;
        let claim = match side {
            Side::Source => fixture.source(&fixture_folder),
            Side::Sink => fixture.sink(&fixture_folder),
        };
        let Some(claim) = claim else {
            return Ok(None);
        };
        job.endpoint.clone_from(&claim.endpoint);

        Ok(Some(Self {
            fixture,
            claim,
            job,
            sent: 0,
            at_risk: Vec::new(),
            test,
            _folder: folder,
        }))
    }

    /// Starts a process, which may fail at once.
    pub(super) fn spawn(&self) -> Result<PipelineProcess> {
        PipelineProcess::spawn(self.test, &self.job, self.fixture)
    }

    /// Starts a process, and waits until its pipeline runs.
    pub(super) fn start(&self) -> Result<PipelineProcess> {
        let mut process = self.spawn()?;
        process.instruct(&Instruction::Release(self.sent));
        process.wait_until("the pipeline runs", |status| status.is_running)?;
        Ok(process)
    }

    /// The next `count` records as messages. They count as sent.
    pub(super) fn next_messages(&mut self, count: u64) -> Vec<Vec<u8>> {
        let numbers = self.sent..self.sent + count;
        self.sent = numbers.end;
        numbers
            .map(|number| self.fixture.encode(&Record::new(number)))
            .collect()
    }

    /// Gives the pipeline `count` more records.
    pub(super) fn send(&mut self, process: &mut PipelineProcess, count: u64) {
        match self.job.side {
            Side::Source => {
                let messages = self.next_messages(count);
                self.fixture.send(&messages);
            }
            Side::Sink => {
                self.sent += count;
                process.instruct(&Instruction::Release(self.sent));
            }
        }
    }

    /// Keeps records flowing until `count` new ones have been read, the sink has been given some,
    /// and then `checkpoints` more have been published. It returns with records still under way.
    pub(super) fn flow(
        &mut self,
        process: &mut PipelineProcess,
        count: u64,
        checkpoints: u64,
    ) -> Result {
        let first = self.sent;
        let mut last_checkpoint = None;
        let deadline = Deadline::new();
        loop {
            let status = process.status()?;
            // Records from before `first` may have been lost, and then are no backlog.
            if self.sent < status.reached.max(first) + BACKLOG {
                self.send(process, BATCH);
            }

            let new_records = status.reached.saturating_sub(first);
            let is_written = status.written > 0 || new_records >= MAX_HELD_BACK;
            if new_records >= count && is_written {
                let last = *last_checkpoint.get_or_insert(status.checkpoints + checkpoints);
                if status.checkpoints >= last {
                    return Ok(());
                }
            }
            deadline.pause("records flow and checkpoints are taken", &status)?;
        }
    }

    /// The number from which records may still be under way, for a guarantee that may lose those.
    pub(super) fn first_under_way(&mut self) -> Result<u64> {
        if !self.claim.guarantee.may_lose() {
            return Ok(self.sent);
        }
        let records = self.output()?.records;
        let highest = records.iter().map(|record| record.number).max();
        Ok(highest.map_or(0, |number| number.saturating_add(1)))
    }

    /// Sends the last records, waits for them, stops the pipeline, and checks all that came out.
    /// Returns the dead letters.
    pub(super) fn finish(&mut self, mut process: PipelineProcess) -> Result<Vec<DeadLetter>> {
        self.send(&mut process, BATCH);
        let deadline = Deadline::new();
        loop {
            let status = process.status()?;
            let output = self.output()?;
            if self.expectation().is_complete(&output.records) {
                break;
            }
            if deadline.has_passed() {
                self.expectation().check(&output)?;
            }
            deadline.pause("the last records have arrived", &status)?;
            // Reading a whole output can cost as much as writing it.
            std::thread::sleep(4 * POLL_INTERVAL);
        }

        process.stop()?;
        self.check_no_password(&process)?;
        let output = self.output()?;
        self.expectation().check(&output)?;
        Recorder::committed(&self.job.dead_letters_file())
    }

    /// Fails if the process has shown the password of its endpoint anywhere.
    pub(super) fn check_no_password(&self, process: &PipelineProcess) -> Result {
        match password_of(&self.job.endpoint) {
            Some(password) => check_hidden(&password, process),
            None => Ok(()),
        }
    }

    fn expectation(&self) -> Expectation<'_> {
        Expectation {
            claim: &self.claim,
            side: self.job.side,
            is_keyed: self.job.is_keyed,
            sent: self.sent,
            at_risk: &self.at_risk,
        }
    }

    fn output(&mut self) -> Result<Output> {
        let mut output = Output {
            records: Vec::new(),
            garbled: Vec::new(),
        };
        if self.job.side == Side::Source {
            output.records = Recorder::committed(&self.job.records_file())?;
            return Ok(output);
        }
        for message in self.fixture.received() {
            match self.fixture.decode(&message) {
                Some(record) => output.records.push(record),
                None => output.garbled.push(message.escape_ascii().to_string()),
            }
        }
        Ok(output)
    }
}

/// The endpoint's password, unless it is so short that a message could have it by chance.
fn password_of(endpoint: &str) -> Option<String> {
    let endpoint: Endpoint = endpoint.parse().ok()?;
    let password = endpoint.server().ok()?.password()?;
    (password.len() >= 10).then_some(password)
}

/// Fails if an error, a cause of waiting or the process's output has the password.
pub(super) fn check_hidden(password: &str, process: &PipelineProcess) -> Result {
    let Status { causes, error, .. } = process.last_status()?;
    let mut texts = causes.into_iter().chain(error).chain([process.log()?]);
    match texts.find(|text| text.contains(password)) {
        Some(text) => Err(Error::permanent(format!(
            "a message shows the password: {}",
            text.replace(password, "<the password>")
        ))),
        None => Ok(()),
    }
}
