//! A child process that runs a pipeline, as the test sees it.
//!
//! # Invariants
//!
//! - A child is killed and waited for when its [`PipelineProcess`] is dropped.
//! - Every wait is for a condition, and fails if the child ends or the time runs out.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use rustix::process::Signal;
use tejo_core::{Error, Result};

use super::{
    Fixture,
    pipeline::{Instruction, JOB_VARIABLE, Job, Status},
};

/// How long any one condition may take. It is generous, because test machines are often overloaded.
pub(super) const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The time that is left for one wait.
pub(super) struct Deadline(Instant);

impl Deadline {
    pub(super) fn new() -> Self {
        Self(Instant::now() + WAIT_TIMEOUT)
    }

    pub(super) fn has_passed(&self) -> bool {
        Instant::now() > self.0
    }

    /// Pauses before a condition is tried again, or fails if the time is up.
    pub(super) fn pause(&self, condition: &str, status: &Status) -> Result {
        if self.has_passed() {
            return Err(Error::permanent(format!(
                "timed out waiting until {condition}; the pipeline has read {reached} records, \
                 and has waited or restarted for: {causes:?}",
                reached = status.reached,
                causes = status.causes,
            )));
        }
        std::thread::sleep(POLL_INTERVAL);
        Ok(())
    }
}

pub(super) struct PipelineProcess {
    child: Child,
    status_file: PathBuf,
    /// Has the child's standard output and standard error.
    log_file: PathBuf,
}

impl PipelineProcess {
    /// Starts the test with the name `test` again, as a child that runs the job.
    pub(super) fn spawn(test: &str, job: &Job, fixture: &impl Fixture) -> Result<Self> {
        // The status of an earlier child must not be taken for this one's.
        let status_file = job.status_file();
        File::create(&status_file)?;
        let log_file = job.folder.join("log");
        let log = File::create(&log_file)?;

        let mut command = Command::new(std::env::current_exe()?);
        fixture.configure(&mut command);
        let job = serde_json::to_string(job).map_err(Error::permanent)?;
        command
            .args([test, "--exact", "--include-ignored", "--nocapture"])
            .env(JOB_VARIABLE, job)
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log);
        Ok(Self {
            child: command.spawn()?,
            status_file,
            log_file,
        })
    }

    /// A child that has ended gets no instruction. The next wait reports why it ended.
    pub(super) fn instruct(&mut self, instruction: &Instruction) {
        if let Some(input) = &mut self.child.stdin
            && let Ok(json) = serde_json::to_string(instruction)
        {
            let _ = input.write_all(format!("{json}\n").as_bytes());
        }
    }

    /// What the child has last said, whether or not it still runs.
    pub(super) fn last_status(&self) -> Result<Status> {
        let json = fs::read(&self.status_file)?;
        if json.is_empty() {
            return Ok(Status::default());
        }
        serde_json::from_slice(&json).map_err(Error::permanent)
    }

    /// The status of a child that should be running. It fails if the child has ended.
    pub(super) fn status(&mut self) -> Result<Status> {
        match self.child.try_wait()? {
            Some(exit) => Err(self.ended_unasked(exit)?),
            None => self.last_status(),
        }
    }

    pub(super) fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    pub(super) fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.log_file)?).into_owned())
    }

    pub(super) fn wait_until(
        &mut self,
        condition: &str,
        holds: impl Fn(&Status) -> bool,
    ) -> Result {
        let deadline = Deadline::new();
        loop {
            let status = self.status()?;
            if holds(&status) {
                return Ok(());
            }
            deadline.pause(condition, &status)?;
        }
    }

    /// Kills the child with SIGKILL. It fails if the child had already ended in another way.
    pub(super) fn kill(&mut self) -> Result {
        self.child.kill()?;
        let exit = self.child.wait()?;
        if exit.signal() != Some(Signal::KILL.as_raw()) {
            return Err(self.ended_unasked(exit)?);
        }
        Ok(())
    }

    /// Stops the pipeline in good order, and waits until the child has exited.
    pub(super) fn stop(&mut self) -> Result {
        self.instruct(&Instruction::Stop);
        let deadline = Deadline::new();
        loop {
            match self.child.try_wait()? {
                Some(exit) if exit.success() => return Ok(()),
                Some(exit) => return Err(self.ended_unasked(exit)?),
                None => deadline.pause("the pipeline has stopped", &self.last_status()?)?,
            }
        }
    }

    /// The error that explains why the child has ended.
    fn ended_unasked(&self, exit: ExitStatus) -> Result<Error> {
        Ok(Error::permanent(match self.last_status()?.error {
            Some(error) => format!("the pipeline failed: {error}"),
            None => format!(
                "the pipeline's process ended by itself ({exit}); a source must not end, and \
                 `contract::run` must be called on the test's own thread; it printed: {log}",
                log = self.log()?
            ),
        }))
    }
}

impl Drop for PipelineProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
