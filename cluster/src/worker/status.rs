//! A node's heartbeat to the leader.
//!
//! The leader gives actors only to nodes whose status it has received. The status also tells it
//! when a node is draining, and what to show about the node.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tejo_core::cluster::Usage;
use tokio::time::Instant;

use crate::{
    membership::{Member, NodeId},
    transport::{Frame, FrameKind, StatusReport, Transport},
};

/// Keeps this node's status, and sends it to the leader.
pub(crate) struct StatusReporter {
    transport: Arc<Transport>,
    interval: Duration,
    state: Mutex<ReporterState>,
}

#[derive(Default)]
struct ReporterState {
    usage: Usage,
    is_draining: bool,
    last_sent: Option<SentReport>,
}

#[derive(Clone, Copy)]
struct SentReport {
    leader: NodeId,
    at: Instant,
}

impl StatusReporter {
    pub(crate) fn new(transport: Arc<Transport>, interval: Duration) -> Self {
        Self {
            transport,
            interval,
            state: Mutex::default(),
        }
    }

    pub(crate) fn current(&self) -> StatusReport {
        let state = self.state.lock();
        StatusReport {
            usage: state.usage,
            is_draining: state.is_draining,
            bytes_sent: self.transport.bytes_sent(),
        }
    }

    pub(crate) fn set_usage(&self, usage: Usage) {
        self.state.lock().usage = usage;
    }

    /// Marks this node as draining, for good, and makes the next report due at once.
    pub(crate) fn start_draining(&self) {
        let mut state = self.state.lock();
        state.is_draining = true;
        state.last_sent = None;
    }

    /// Sends the status if the interval has passed, if the leader is new, or if the link to the
    /// leader has broken. This must run on the node thread.
    pub(crate) fn report_if_due(&self, leader: &Member) {
        let has_link = self.transport.existing_link(leader.id).is_some();
        let last_sent = self.state.lock().last_sent;
        let is_recent = last_sent
            .is_some_and(|sent| sent.leader == leader.id && sent.at.elapsed() < self.interval);
        if has_link && is_recent {
            return;
        }

        let frame = Frame::encode(FrameKind::Status, 0, &self.current());
        self.transport.connect(leader).send(frame);
        self.state.lock().last_sent = Some(SentReport {
            leader: leader.id,
            at: Instant::now(),
        });
    }
}
