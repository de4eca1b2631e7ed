//! Tells a live source that works off a backlog from one that is silent or trickles.
//!
//! Watermark alignment pauses the sources that are ahead, so that the slowest can catch up. That
//! helps only if the slowest has something to read. While it is *slow*, the others may read ahead.
//!
//! Time here is that which reads have waited. A source that is held up by later operators is thus
//! never slow, and a join of two backlogs stays within its small limit.

use std::time::Duration;

use crate::operator::{Setup, SourceProgress};

/// A source is slow if its slowest partition gives less than [`BACKLOG_BYTES`] in this time.
const PERIOD: Duration = Duration::from_millis(250);
const BACKLOG_BYTES: usize = 64 << 10;

pub(super) struct Pace {
    progress: SourceProgress,
    /// The time that reads had waited when the present period began.
    period_start: Duration,
    /// The bytes that the slowest partition has given since.
    bytes: usize,
    is_slow: bool,
}

impl Pace {
    /// `None` unless some source of this one's group may read ahead.
    pub(super) fn new(setup: &Setup) -> Option<Self> {
        let group = setup.planned().time?.group;
        let operators = setup.job.plan().operators.iter();
        let mut times = operators.filter_map(|operator| operator.time);
        if !times.any(|time| time.group == group && time.reads_ahead) {
            return None;
        }
        Some(Self {
            progress: setup.source_progress()?,
            period_start: Duration::ZERO,
            bytes: 0,
            is_slow: false,
        })
    }

    pub(super) fn is_slow(&self) -> bool {
        self.is_slow
    }

    /// Counts a batch. `listened` is the time that reads have waited, in all.
    pub(super) fn count(&mut self, partition: u32, bytes: usize, listened: Duration) {
        let slowest = self.progress.slowest_partition();
        if slowest.is_none_or(|slowest| slowest == partition) {
            self.bytes += bytes;
        }
        if self.bytes >= BACKLOG_BYTES {
            self.end_period(false, listened);
        }
    }

    pub(super) fn check(&mut self, listened: Duration) {
        if listened >= self.period_start + PERIOD {
            self.end_period(true, listened);
        }
    }

    fn end_period(&mut self, is_slow: bool, listened: Duration) {
        self.period_start = listened;
        self.bytes = 0;
        if is_slow != self.is_slow {
            self.is_slow = is_slow;
            self.progress.set_slow(is_slow);
        }
    }
}
