//! Decides which waits are logged: each once when it begins, and once when it ends.
//!
//! A wait can come and go all day, as it does when an input gives one record a minute. So after a
//! cause has been logged it is *muted*, each time for twice as long. A wait that outlasts the
//! muting is logged then.

use std::{collections::HashMap, time::Duration};

use super::rules::rounded;
use crate::metrics::{Severity, Wait, WaitCause};

const SHORTEST_MUTING: Duration = Duration::from_secs(10);
const LONGEST_MUTING: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct WaitLog {
    /// The wait whose beginning is in the log, and whose end is not.
    open: Option<LoggedWait>,
    mutings: HashMap<WaitCause, Muting>,
}

struct LoggedWait {
    wait: Wait,
    since: Duration,
}

#[derive(Clone, Copy)]
struct Muting {
    length: Duration,
    until: Duration,
}

pub(super) struct LogLine {
    pub(super) text: String,
    severity: Severity,
}

impl LogLine {
    pub(super) fn write(&self, pipeline: &str) {
        match self.severity {
            Severity::Quiet => tracing::info!(pipeline, "{}", self.text),
            Severity::Stall | Severity::Outage => tracing::warn!(pipeline, "{}", self.text),
        }
    }
}

/// Whether two waits differ only in their figures.
fn is_same_wait(first: &Wait, second: &Wait) -> bool {
    first.cause == second.cause
        && first.severity == second.severity
        && first.operator == second.operator
        && first.source == second.source
}

impl WaitLog {
    /// Takes the job's present wait, and returns what is to be logged. `now` counts from the job's
    /// start.
    pub(super) fn note(&mut self, waiting: Option<Wait>, now: Duration) -> Vec<LogLine> {
        let mut lines = Vec::new();
        let has_ended = |open: &mut LoggedWait| {
            let waiting = waiting.as_ref();
            waiting.is_none_or(|wait| !is_same_wait(wait, &open.wait))
        };
        if let Some(LoggedWait { wait, since }) = self.open.take_if(has_ended) {
            let after = rounded(now.saturating_sub(since));
            lines.push(LogLine {
                text: format!("no longer waiting, {after} after: {wait}"),
                severity: wait.severity,
            });
        }

        if let Some(wait) = waiting
            && self.open.is_none()
            && self.admit(wait.cause, now)
        {
            // Whoever finds an outage logs it at once.
            if wait.severity != Severity::Outage {
                lines.push(LogLine {
                    text: format!("waiting: {wait}"),
                    severity: wait.severity,
                });
            }
            // A connector also logs that it has connected again.
            if wait.cause != WaitCause::Reconnecting {
                self.open = Some(LoggedWait { wait, since: now });
            }
        }
        lines
    }

    /// Whether this cause may be logged now. If so, it is muted from now on.
    fn admit(&mut self, cause: WaitCause, now: Duration) -> bool {
        let length = match self.mutings.get(&cause) {
            Some(muting) if now < muting.until => return false,
            Some(muting) if now < muting.until + LONGEST_MUTING => 2 * muting.length,
            _ => SHORTEST_MUTING,
        };
        let length = length.min(LONGEST_MUTING);
        let until = now + length;
        self.mutings.insert(cause, Muting { length, until });
        true
    }
}
