//! What the engine needs of a cluster to run a job on it: nodes, and connections between them.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc::UnboundedReceiver;

use super::resources::ResourceRequest;
use crate::{base::Result, state::ClusterStorage};

/// The most bytes in one message.
pub const MAX_MESSAGE: usize = 256 << 20;

/// Carries one deployment's messages to one node, in order. After one is lost, all later ones are
/// too.
pub trait Connection: Send + Sync {
    /// It never waits: credits bound what is under way.
    fn send(&self, message: Vec<u8>);
}

/// The nodes that one job may run on, as its leader knows them.
///
/// What may pass by itself is an [interruption](crate::ErrorKind::Interrupted). Any other error
/// ends the pipeline.
pub trait Scheduler: Send + Sync {
    /// Where state is kept.
    fn storage(&self) -> ClusterStorage;

    /// Fails unless the actors could be placed now.
    fn check(&self, request: &ResourceRequest) -> Result;

    /// Places them, and has each node that gets any call [`run_worker`](super::run_worker).
    fn allocate(&self, request: &ResourceRequest) -> Result<Allocation>;
}

/// The nodes of one deployment, which are its *parties*.
pub struct Allocation {
    /// By party.
    pub names: Vec<String>,
    /// By party.
    pub connections: Vec<Arc<dyn Connection>>,
    /// The party of each instance of each chain.
    pub placement: Vec<Vec<usize>>,
    /// What the leader hears.
    pub events: UnboundedReceiver<ClusterEvent>,
    /// Ends the shares. It is told of a party that cannot run this job, and why.
    pub release: Release,
}

pub(super) type Release = Box<dyn FnOnce(Option<(usize, String)>)>;

/// From a fleet to the leader of a deployment.
pub enum ClusterEvent {
    /// From a share.
    Message(Bytes),
    /// A node, or a link between two, is lost.
    Lost(String),
    /// The actors would be better placed elsewhere.
    Rebalance,
}
