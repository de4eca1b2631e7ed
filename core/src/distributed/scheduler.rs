//! What the engine needs of a cluster to run a job on it: nodes, and connections between them.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc::UnboundedReceiver;

use super::resources::ResourceRequest;
use crate::{base::Result, state::ClusterStorage};

/// The most bytes in one message.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// Carries one deployment's messages to one node, in order. After one is lost, all later ones are
/// too.
pub trait Connection: Send + Sync {
    /// Sends a message. This never waits, because credits bound what is under way.
    fn send(&self, message: Vec<u8>);
}

/// The nodes that one job may run on, as its leader knows them.
///
/// A failure that may pass by itself is an [interruption](crate::ErrorKind::Interrupted). Any other
/// error ends the pipeline.
pub trait Scheduler: Send + Sync {
    /// Where state is kept.
    fn storage(&self) -> ClusterStorage;

    /// Fails unless the actors could be placed now.
    fn check(&self, request: &ResourceRequest) -> Result;

    /// Places the actors, and has each node that gets any call [`run_worker`](super::run_worker).
    fn allocate(&self, request: &ResourceRequest) -> Result<Allocation>;
}

/// The nodes of one deployment, which are its *workers*.
pub struct Allocation {
    /// By worker, the name of its node.
    pub names: Vec<String>,
    /// By worker, the connection to it.
    pub connections: Vec<Arc<dyn Connection>>,
    /// By chain and instance, the worker that runs it.
    pub placement: Vec<Vec<usize>>,
    /// The workers' messages to the leader, and the scheduler's own events.
    pub events: UnboundedReceiver<ClusterEvent>,
    /// Ends the deployment on all workers. If one of them cannot run this job, it is given that
    /// worker's number and the reason.
    pub release: Release,
}

pub(super) type Release = Box<dyn FnOnce(Option<(usize, String)>)>;

/// What a scheduler tells the leader of a deployment.
pub enum ClusterEvent {
    /// A message from a worker.
    Message(Bytes),
    /// A node, or a connection between two, is lost. The text says which.
    Lost(String),
    /// The actors would be better placed elsewhere.
    Rebalance,
}
