//! A child process that writes to a log file, and is started again if it ends.

use std::{
    fs::File,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use tejo_core::{Error, Result, engine::disk};

use crate::log;

/// A child that has ended is started again after this long, which leaves time to watch the other
/// nodes take over.
const RESTART_DELAY: Duration = Duration::from_secs(15);

const READY_POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct ChildProcess {
    name: String,
    command: Command,
    log_path: PathBuf,
    child: Child,
    /// When the child was found to have ended, unless it has been started again since.
    ended_at: Option<Instant>,
}

impl ChildProcess {
    /// Starts a child, with its output in `NAME.log` in `log_folder`. If it cannot be started, the
    /// error ends with `remedy`.
    pub(super) fn start(
        name: &str,
        mut command: Command,
        log_folder: &Path,
        remedy: Option<&str>,
    ) -> Result<Self> {
        let log_path = log_folder.join(format!("{name}.log"));
        let log_file = File::create(&log_path).map_err(disk::failed("create", &log_path))?;
        // The child gets a process group of its own, so that Ctrl-C reaches only this process,
        // which then stops its children in the right order.
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(log_file.try_clone()?)
            .stderr(log_file);

        let child = command.spawn().map_err(|cause| {
            let message = match remedy {
                Some(remedy) => format!("cannot start {name}: {cause}; {remedy}"),
                None => format!("cannot start {name}: {cause}"),
            };
            Error::permanent(message).with_source(cause)
        })?;
        Ok(Self {
            name: name.to_owned(),
            command,
            log_path,
            child,
            ended_at: None,
        })
    }

    /// The child's process id.
    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits until `is_ready`, which is given the log so far, is true. It fails if the child ends.
    pub(super) async fn wait_until_ready(&mut self, is_ready: impl Fn(&str) -> bool) -> Result {
        loop {
            let log = self.read_log();
            if self.child.try_wait()?.is_some() {
                // The child may have written its reason since the log was read.
                let log = self.read_log();
                return Err(Error::permanent(format!(
                    "{name} has ended: {last_line}",
                    name = self.name,
                    last_line = log.lines().last().unwrap_or_default()
                )));
            }
            if is_ready(&log) {
                return Ok(());
            }
            tokio::time::sleep(READY_POLL_INTERVAL).await;
        }
    }

    /// Notices that the child has ended, and starts it again at a call after [`RESTART_DELAY`].
    pub(super) fn restart_if_ended(&mut self) -> Result {
        let name = &self.name;
        match self.ended_at {
            None if self.child.try_wait()?.is_some() => {
                log::info(format_args!(
                    "{name} has ended, and is started again in {seconds} s\n",
                    seconds = RESTART_DELAY.as_secs()
                ));
                self.ended_at = Some(Instant::now());
            }
            Some(ended_at) if ended_at.elapsed() >= RESTART_DELAY => {
                self.child = self.command.spawn()?;
                self.ended_at = None;
                log::info(format_args!("{name} is back as process {}\n", self.id()));
            }
            _ => {}
        }
        Ok(())
    }

    fn read_log(&self) -> String {
        std::fs::read_to_string(&self.log_path).unwrap_or_default()
    }

    /// Asks the child to stop. This is done only once, because a second signal would have a node
    /// exit without its checkpoint.
    fn ask_to_stop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let pid = Pid::from_child(&self.child);
            let _ = kill_process(pid, Signal::TERM);
            // A child that the user has suspended must run to see the first signal.
            let _ = kill_process(pid, Signal::CONT);
        }
    }
}

/// Asks all these children to stop, and then waits for them.
pub(super) fn stop_all(processes: &mut [ChildProcess]) {
    for process in processes.iter_mut() {
        process.ask_to_stop();
    }
    for process in processes {
        let _ = process.child.wait();
    }
}
