//! Bounds the descriptors and the memory that the senders to a listening source can take.
//!
//! # Invariants
//!
//! - At most one connection more than the limit is open. That one shows that senders are waiting.
//! - A connection that is closed here leaves its unfinished record as a dead letter.

use std::{collections::VecDeque, time::Duration};

use rustix::process::{Resource, getrlimit};
use tejo_core::{Outbox, Span};
use tejo_formats::Chunk;

use super::connection::InboundConnection;
use crate::connector::Endpoint;

/// The most senders that are ever served at once. Each read looks at every connection.
const MAX_SENDERS: u64 = 4096;

/// With too many senders, one that has been silent this long is closed to make room.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

/// This many senders can each hold an unfinished record of any size.
const FEW_SENDERS: usize = 256;

/// What the unfinished records of more than [`FEW_SENDERS`] may take together.
const MAX_UNFINISHED_BYTES: usize = 256 << 20;

/// The limit on the number of connections.
pub(super) struct SenderLimit {
    max_senders: usize,
    /// Whether the log has said that senders wait. It is reset once half the room is free.
    has_warned: bool,
}

impl SenderLimit {
    /// Half of the files that the process may open are left for its state and output.
    pub(super) fn new() -> Self {
        let max_senders = match getrlimit(Resource::Nofile).current {
            Some(max_files) => (max_files / 2).min(MAX_SENDERS),
            None => MAX_SENDERS,
        };
        Self {
            max_senders: max_senders as usize,
            has_warned: false,
        }
    }

    pub(super) fn is_exceeded_by(&self, connections: &VecDeque<InboundConnection>) -> bool {
        connections.len() > self.max_senders
    }

    /// If there are too many senders, closes the one that has been silent longest, provided that it
    /// has been silent long enough. Returns how soon to call again, or `None` if there is room.
    pub(super) fn make_room(
        &mut self,
        connections: &mut VecDeque<InboundConnection>,
        endpoint: &Endpoint,
        out: &mut Outbox<Chunk>,
    ) -> Option<Duration> {
        if !self.is_exceeded_by(connections) {
            if connections.len() <= self.max_senders / 2 {
                self.has_warned = false;
            }
            return None;
        }
        self.warn_once(endpoint);

        let index = (0..connections.len()).min_by_key(|&index| connections[index].last_active)?;
        let quietest = &mut connections[index];
        let silence = quietest.last_active.elapsed();
        if silence < SILENCE_TIMEOUT {
            return Some(SILENCE_TIMEOUT - silence);
        }

        // The sender may only have seemed silent, while the pipeline took nothing. A failure here
        // shows again when the connection is closed.
        let _ = quietest.fill();
        let has_sent = quietest.last_active.elapsed() < SILENCE_TIMEOUT;
        if has_sent && quietest.emit_terminated(out).is_ok() {
            return Some(Duration::ZERO);
        }

        if let Ok(peer) = quietest.stream.peer_addr() {
            tracing::warn!("{endpoint} closes the silent connection from {peer}");
        }
        let silent = connections.remove(index)?;
        silent.close(out, "it was silent, and other senders were waiting");
        Some(Duration::ZERO)
    }

    fn warn_once(&mut self, endpoint: &Endpoint) {
        if self.has_warned {
            return;
        }
        self.has_warned = true;

        let remedy = if (self.max_senders as u64) < MAX_SENDERS {
            "; raise the limit of open files with `ulimit -n`"
        } else {
            ""
        };
        tracing::warn!(
            "{endpoint} serves {count} senders at once, so further ones wait, and those that are \
             silent for {silence} are closed{remedy}",
            count = self.max_senders,
            silence = Span(SILENCE_TIMEOUT)
        );
    }
}

/// If unfinished records take too much memory, gives up the longest one with its connection.
pub(super) fn bound_unfinished(
    connections: &mut VecDeque<InboundConnection>,
    out: &mut Outbox<Chunk>,
) {
    if connections.len() <= FEW_SENDERS {
        return;
    }
    let sizes = connections.iter().map(InboundConnection::pending_bytes);
    if sizes.sum::<usize>() <= MAX_UNFINISHED_BYTES {
        return;
    }

    let longest = (0..connections.len()).max_by_key(|&index| connections[index].pending_bytes());
    if let Some(index) = longest
        && let Some(connection) = connections.remove(index)
    {
        let reason = "the unfinished records of all senders took too much memory";
        connection.abandon(out, reason);
    }
}
