//! Sorts log lines by pipeline, and holds the log level of the process.
//!
//! Code logs with `tracing`. The program's subscriber makes a [`LogLine`] of each event that has a
//! `pipeline` field or a [`LogOrigin`], and gives it to [`append`]. The line goes into the buffers
//! that are open under that pipeline's name, and is dropped if there are none.
//!
//! # Invariants
//!
//! - A line's message is one line of printable text, with no URL's credentials in it.
//! - A buffer has a bounded size, and drops its oldest lines to stay within it.
//! - Nothing here costs anything for each record. An actor's origin is set once for each poll.

mod buffer;
mod level;
mod line;
mod origin;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

pub use buffer::{LogBuffer, LogPage, LogQuery, MAX_LINES};
pub(crate) use level::{LevelChange, adopt_level, latest_level_change};
pub use level::{LogLevel, install_level_control, level, set_level};
pub use line::{LogLine, on_one_line, without_credentials};
pub use origin::LogOrigin;
use parking_lot::Mutex;

/// The target of events whose lines are in their pipeline's log already. A subscriber only prints
/// them.
pub const APPENDED_TARGET: &str = "tejo::appended";

/// The open buffers, by the name of their pipeline.
static BUFFERS: Mutex<BTreeMap<String, OpenBuffers>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct OpenBuffers {
    /// The logs that servers in this process keep.
    logs: Vec<Weak<LogBuffer>>,
    /// On a cluster's worker, the lines that are on their way to the leader.
    relay: Weak<LogBuffer>,
}

/// Opens a log for the pipeline with this name. It gets lines until it is dropped.
pub fn open(pipeline: &str) -> Arc<LogBuffer> {
    register(pipeline, |buffers, log| buffers.logs.push(log))
}

/// Opens the buffer from which a worker sends its actors' lines to the leader. Those lines then go
/// there alone, so that a leader which is also a worker does not get them twice.
pub(crate) fn open_relay(pipeline: &str) -> Arc<LogBuffer> {
    register(pipeline, |buffers, relay| buffers.relay = relay)
}

fn register(pipeline: &str, add: impl FnOnce(&mut OpenBuffers, Weak<LogBuffer>)) -> Arc<LogBuffer> {
    let mut all = BUFFERS.lock();
    all.retain(|_, buffers| {
        buffers.logs.retain(|log| log.strong_count() > 0);
        !buffers.logs.is_empty() || buffers.relay.strong_count() > 0
    });

    let buffer = Arc::default();
    let buffers = all.entry(pipeline.to_owned()).or_default();
    add(buffers, Arc::downgrade(&buffer));
    buffer
}

/// Adds a line to the log of the pipeline with this name.
pub fn append(pipeline: &str, line: LogLine) {
    let all = BUFFERS.lock();
    let Some(buffers) = all.get(pipeline) else {
        return;
    };

    // A line that names its node has come through a relay already.
    let is_from_local_actor = line.actor.is_some() && line.node.is_none();
    if is_from_local_actor && let Some(relay) = buffers.relay.upgrade() {
        relay.push(line);
        return;
    }
    for log in buffers.logs.iter().filter_map(Weak::upgrade) {
        log.push(line.clone());
    }
}
