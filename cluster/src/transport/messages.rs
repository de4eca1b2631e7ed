//! The bodies of the frames that the leader and the workers exchange.
//!
//! They are encoded by position. Adding, removing or moving a field changes the protocol, and needs
//! a new [`PROTOCOL`](super::PROTOCOL).

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tejo_core::cluster::{NodeStatus, Usage};

use crate::membership::{Member, NodeId};

/// Identifies a deployment in frames. It is random, so a frame of an earlier deployment finds no
/// receiver and is dropped.
pub(crate) type DeploymentId = u64;

/// The leader's order to run a part of a deployment.
///
/// It describes the nodes in full, because the receiver may not have read of them in etcd yet.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeployCommand {
    /// What the server builds the pipeline from.
    pub(crate) job: Bytes,
    pub(crate) leader: Member,
    /// All workers of the deployment. The engine knows each by its index here.
    pub(crate) workers: Vec<Member>,
}

/// A worker's report that it has ended its part of a deployment, because it lost another node.
#[derive(Serialize, Deserialize)]
pub(crate) struct PeerLost {
    pub(crate) peer: NodeId,
    pub(crate) reason: String,
}

/// What a node tells the leader about itself at every heartbeat.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct StatusReport {
    pub(crate) usage: Usage,
    /// Whether the node is handing over its actors before it leaves.
    pub(crate) is_draining: bool,
    /// The bytes that the node has sent to other nodes since it started.
    pub(crate) bytes_sent: u64,
}

impl StatusReport {
    /// Describes the member that made this report. What only the leader knows is left empty.
    pub(crate) fn to_node_status(self, member: &Member) -> NodeStatus {
        NodeStatus {
            id: member.name.clone(),
            address: Some(member.address.clone()),
            version: member.version.clone(),
            labels: member.labels.clone(),
            cores: member.cores,
            draining: self.is_draining,
            bytes_sent: self.bytes_sent,
            usage: self.usage,
            ..NodeStatus::default()
        }
    }
}
