//! What a node does while it leads: it tracks the workers, places deployments on them, and lets its
//! server supervise all pipelines.
//!
//! A *term* is the time during which this node acts as leader. It begins at the first tick at which
//! the node sees itself as the oldest member, unless it is draining; `membership` explains the
//! election. It ends at the first tick at which it no longer does, or when its lease is found to
//! have ended. So a stale leader's term can overlap its successor's. That is safe because every
//! write of a term is fenced in `storage::metadata`, and not because of anything here.
//!
//! # Invariants
//!
//! - A term ends under the leader's lock. So whoever holds the lock, and finds that its own term
//!   has not ended, is looking at that term's state.
//! - A deployment is placed, recorded and sent to its workers under one hold of the lock, and the
//!   loss of a worker is recorded under the same lock. So a lost worker is either not chosen, or
//!   its loss fails the deployment. No reply from a worker can come before its deployment is known.
//! - The [`ClusterView`] for a decision is taken after the lock, so it is never older than the
//!   losses that the state has recorded.

mod deployment;
mod handle;
mod placement;
mod scheduler;
mod state;
mod workers;

use std::{io, sync::Arc};

use bytes::Bytes;
use handle::LeaderHandle;
use parking_lot::Mutex;
use state::LeaderState;
use tejo_core::cluster::LeaderTerm;
use tokio::sync::{mpsc::UnboundedSender, oneshot};
use workers::ClusterView;

use crate::{
    membership::{Member, Membership, NodeId},
    storage::StorageProvider,
    transport::{Frame, Transport},
};

/// This node's role as leader. Between terms it ignores all that it is told.
pub(crate) struct Leader {
    membership: Arc<Membership>,
    transport: Arc<Transport>,
    storage: StorageProvider,
    /// The channel on which each term is announced to the server.
    new_terms: UnboundedSender<Arc<dyn LeaderTerm>>,
    /// The state of the current term, or `None` between terms.
    term: Mutex<Option<LeaderState>>,
}

impl Leader {
    pub(crate) fn new(
        membership: Arc<Membership>,
        transport: Arc<Transport>,
        storage: StorageProvider,
        new_terms: UnboundedSender<Arc<dyn LeaderTerm>>,
    ) -> Self {
        Self {
            membership,
            transport,
            storage,
            new_terms,
            term: Mutex::new(None),
        }
    }

    pub(crate) fn has_term(&self) -> bool {
        self.term.lock().is_some()
    }

    /// Does the periodic work of a node that is the oldest member, as `local`. This begins a term
    /// if there is none, unless the node is draining.
    pub(crate) fn tick(self: &Arc<Self>, local: Member, is_draining: bool) {
        let mut term = self.term.lock();
        if term.is_none() && !is_draining {
            *term = Some(LeaderState::new(local));
        }

        let view = self.view();
        for member in view.members.iter() {
            self.transport.connect(member);
        }

        let Some(state) = term.as_mut() else {
            return;
        };
        state.workers.expire(&view.members);
        if let Some(requests) = state.take_requests_when_ready(&view) {
            let handle = LeaderHandle::new(self.clone(), state.token(), requests);
            let _ = self.new_terms.send(Arc::new(handle));
        }
        state.rebalance(&view);
    }

    /// Ends the current term, if there is one.
    pub(crate) fn step_down(&self) {
        *self.term.lock() = None;
    }

    /// Handles a worker's `Status` frame.
    pub(crate) fn on_status(&self, worker: NodeId, frame: &Frame) -> io::Result<()> {
        if let Some(state) = self.term.lock().as_mut() {
            state.workers.record_report(worker, frame.decode()?);
        }
        Ok(())
    }

    /// Handles a worker's `PeerLost` frame.
    pub(crate) fn on_peer_lost(&self, reporter: NodeId, frame: &Frame) -> io::Result<()> {
        match self.term.lock().as_mut() {
            Some(state) => state.on_peer_lost(reporter, frame, &self.membership.members()),
            None => Ok(()),
        }
    }

    /// Handles a worker's `ToLeader` frame.
    pub(crate) fn on_deployment_message(&self, frame: Frame) {
        if let Some(state) = self.term.lock().as_ref() {
            state.on_deployment_message(frame);
        }
    }

    /// Handles the loss of this node's link to or from a worker.
    pub(crate) fn on_link_lost(&self, worker: NodeId, reason: &str) {
        if let Some(state) = self.term.lock().as_mut() {
            state.on_link_lost(worker, reason, &self.membership.members());
        }
    }

    /// Passes another node's request to the server. The returned channel is closed without a
    /// response if the server has no term.
    pub(crate) fn submit_request(&self, body: Bytes) -> oneshot::Receiver<Bytes> {
        let (responder, response) = oneshot::channel();
        if let Some(state) = self.term.lock().as_ref() {
            state.submit_request((body, responder));
        }
        response
    }

    /// The caller must hold the lock of `term`.
    fn view(&self) -> ClusterView {
        ClusterView {
            members: self.membership.members(),
            connected: self.transport.connected_peers(),
        }
    }
}
