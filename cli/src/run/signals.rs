//! The signals that ask the program to stop.

use std::time::{Duration, Instant};

use tejo_core::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The same signal again within this time is the same request. `timeout` signals its child and then
/// its whole process group, and a wrapper may pass on a Ctrl-C that the terminal has delivered too.
const SAME_REQUEST: Duration = Duration::from_millis(250);

/// SIGINT and SIGTERM. From its creation on, they no longer end the process by themselves.
pub(crate) struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    /// The exit status of the latest request, and when it came.
    latest: Option<(i32, Instant)>,
}

impl StopSignals {
    /// It needs a runtime.
    pub(crate) fn listen() -> Result<Self> {
        let interrupt = signal(SignalKind::interrupt())?;
        Ok(Self {
            interrupt,
            terminate: signal(SignalKind::terminate())?,
            latest: None,
        })
    }

    /// Waits for the next request to stop, and gives the status with which a process that is killed
    /// by it exits.
    pub(crate) async fn next(&mut self) -> i32 {
        loop {
            let status = tokio::select! {
                _ = self.interrupt.recv() => 130,
                _ = self.terminate.recv() => 143,
            };
            if self
                .latest
                .is_none_or(|(latest, at)| latest != status || at.elapsed() >= SAME_REQUEST)
            {
                self.latest = Some((status, Instant::now()));
                return status;
            }
        }
    }
}
