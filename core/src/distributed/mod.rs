//! A pipeline across nodes.
//!
//! One node *leads* it, with the supervisor and coordinator that an embedded pipeline has. Each
//! deployment is a *crew* of *shares*, one on each node that has actors. A share builds the
//! pipeline anew, runs its own actors, and ends with its deployment. What they say to each other is
//! defined here; finding nodes and carrying bytes is a [`Scheduler`]'s work.

mod leader;
mod membership;
mod mesh;
mod metrics_delta;
mod protocol;
mod remote_channel;
mod resources;
mod worker;

use std::sync::Arc;

use bytes::Bytes;
pub(crate) use leader::DistributedDeployment;
pub use membership::{BuildPipeline, Cluster, LeaderTerm, NodeStatus, RpcRequest, Usage};
pub(crate) use mesh::{Mesh, Peer};
pub(crate) use protocol::RemoteCall;
#[cfg(feature = "testkit")]
pub use remote_channel::read_message;
pub(crate) use remote_channel::{EncodedMessage, RemoteCredit, RemoteReceiver, RemoteSender};
pub use resources::{OperatorChain, ResourceRequest};
use tokio::sync::mpsc::UnboundedReceiver;
pub use worker::{WorkerAssignment, run_worker};

use crate::{base::Result, graph::Pipeline, runtime::Handle, state::ClusterStorage};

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

    /// Places them, and has each node that gets any call [`run_worker`].
    fn allocate(&self, request: &ResourceRequest) -> Result<Allocation>;
}

impl dyn Scheduler {
    /// Starts a pipeline that this node leads.
    pub fn start(self: Arc<Self>, pipeline: Pipeline) -> Result<Handle> {
        Handle::start(pipeline.into_plan()?, Some(self))
    }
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

type Release = Box<dyn FnOnce(Option<(usize, String)>)>;

/// From a fleet to the leader of a deployment.
pub enum ClusterEvent {
    /// From a share.
    Message(Bytes),
    /// A node, or a link between two, is lost.
    Lost(String),
    /// The actors would be better placed elsewhere.
    Rebalance,
}
