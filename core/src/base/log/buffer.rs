//! The latest lines of one pipeline's log.
//!
//! # Invariants
//!
//! - Ids rise from line to line. An id is at least the time of its line's arrival in epoch
//!   microseconds, so ids also rise across restarts of a server, and a reader can follow on.

use std::collections::VecDeque;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{level::LogLevel, line::LogLine};
use crate::base::Timestamp;

/// A buffer keeps at most this many lines.
pub const MAX_LINES: usize = 1000;

/// The messages of those lines have at most this many bytes.
const MAX_BYTES: usize = 256 << 10;

/// A bounded list of log lines, which drops the oldest.
#[derive(Default)]
pub struct LogBuffer(Mutex<Lines>);

#[derive(Default)]
struct Lines {
    kept: VecDeque<LogLine>,
    /// The size of the messages in `kept`.
    bytes: usize,
    newest_id: u64,
    /// The id of the newest line that was dropped.
    newest_dropped_id: u64,
    dropped_count: u64,
}

/// Which lines to read.
pub struct LogQuery {
    /// The lines that follow this id. Without it, the newest lines.
    pub after: Option<u64>,
    /// Only the lines of this level, and graver ones.
    pub level: LogLevel,
    /// The greatest number of lines.
    pub count: usize,
}

// The doc comments are published in the OpenAPI document.
/// Some lines of a pipeline's log.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LogPage {
    /// Oldest first.
    pub lines: Vec<LogLine>,
    /// For the request that asks for the lines after these.
    pub after: u64,
    /// Whether lines that followed the request's `after` have been dropped, to bound the log.
    pub missed: bool,
}

impl Lines {
    /// Adds a line under its own id, or under the next if that would not be the highest.
    fn push(&mut self, mut line: LogLine) {
        line.id = line.id.max(self.newest_id.saturating_add(1));
        self.newest_id = line.id;
        self.bytes += line.message.len();
        self.kept.push_back(line);

        while (self.kept.len() > MAX_LINES || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.kept.pop_front()
        {
            self.bytes -= oldest.message.len();
            self.newest_dropped_id = oldest.id;
            self.dropped_count += 1;
        }
    }
}

impl LogBuffer {
    /// Adds a line, and gives it its id.
    pub fn push(&self, line: LogLine) {
        let id = u64::try_from(Timestamp::now().millis()).unwrap_or(0) * 1000;
        self.0.lock().push(LogLine { id, ..line });
    }

    /// Puts lines that were stored before those that the buffer has.
    pub fn prepend(&self, stored: Vec<LogLine>) {
        let mut lines = self.0.lock();
        let later = std::mem::take(&mut *lines);
        for line in stored.into_iter().chain(later.kept) {
            lines.push(line);
        }
        lines.newest_dropped_id = lines.newest_dropped_id.max(later.newest_dropped_id);
    }

    /// The id of the newest line, or 0 if there is none.
    pub fn newest_id(&self) -> u64 {
        self.0.lock().newest_id
    }

    /// Copies the lines that a query asks for.
    pub fn read(&self, query: &LogQuery) -> LogPage {
        let lines = self.0.lock();
        let after = query.after.unwrap_or(0);
        let is_wanted = |line: &&LogLine| line.id > after && line.level <= query.level;
        let mut wanted: Vec<_> = lines.kept.iter().filter(is_wanted).collect();

        let mut next_after = lines.newest_id.max(after);
        if query.after.is_none() {
            wanted.drain(..wanted.len().saturating_sub(query.count));
        } else if wanted.len() > query.count {
            wanted.truncate(query.count);
            next_after = wanted.last().map_or(after, |line| line.id);
        }
        LogPage {
            lines: wanted.into_iter().cloned().collect(),
            after: next_after,
            missed: query.after.is_some() && after < lines.newest_dropped_id,
        }
    }

    /// Empties the buffer. If it has dropped lines, the first of those returned says so.
    pub(crate) fn take(&self) -> VecDeque<LogLine> {
        let Lines {
            mut kept,
            dropped_count,
            ..
        } = std::mem::take(&mut *self.0.lock());
        if dropped_count > 0 {
            let message = format!("{dropped_count} lines came too fast, and are left out");
            kept.push_front(LogLine::new(LogLevel::Warn, &message));
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(buffer: &LogBuffer, after: Option<u64>, count: usize) -> LogPage {
        let level = LogLevel::Trace;
        buffer.read(&LogQuery {
            after,
            level,
            count,
        })
    }

    #[test]
    fn a_buffer_is_bounded_in_lines_and_bytes_and_tells_of_what_it_dropped() {
        for (size, kept) in [(1, MAX_LINES), (4096, MAX_BYTES / 4096)] {
            let buffer = LogBuffer::default();
            buffer.push(LogLine::new(LogLevel::Info, "first"));
            let after_first = read(&buffer, None, 1).after;
            for _ in 0..=MAX_LINES {
                buffer.push(LogLine::new(LogLevel::Info, &"x".repeat(size)));
            }

            let page = read(&buffer, Some(after_first), usize::MAX);
            assert_eq!((page.lines.len(), page.missed), (kept, true));
            assert!(!read(&buffer, Some(page.after), 1).missed);
            assert!(buffer.take()[0].message.contains("left out"));
        }
    }

    #[test]
    fn ids_rise_after_stored_lines_even_if_the_clock_has_gone_back() {
        let buffer = LogBuffer::default();
        buffer.push(LogLine::new(LogLevel::Info, "new"));
        let stored = LogLine {
            id: 1 << 52,
            ..LogLine::new(LogLevel::Info, "stored")
        };
        buffer.prepend(vec![stored]);

        let first = read(&buffer, Some(0), 1);
        let second = read(&buffer, Some(first.after), 1);
        assert_eq!(first.lines[0].message, "stored");
        assert_eq!(second.lines[0].message, "new");
    }
}
