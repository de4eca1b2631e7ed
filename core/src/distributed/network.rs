//! How a worker's actors reach those on other workers.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{
    mesh::{Mesh, Peer},
    protocol::{RemoteCall, WorkerMessage},
    remote_channel::RemoteSender,
};
use crate::{
    base::Result,
    channel::{ChannelId, ChannelSender},
    data::PartitionIds,
    operator::{
        Placement, ProgressBroadcaster, RemoteCoordinator, SequenceWatermarks, ValidationReport,
    },
    runtime::{Network, Reporter},
};

pub(super) struct WorkerNetwork {
    pub(super) mesh: Arc<Mesh>,
    pub(super) partition_ids: Arc<PartitionIds>,
}

impl Placement for WorkerNetwork {
    fn is_local(&self, operator: usize, instance: usize) -> bool {
        self.mesh.is_local(operator, instance)
    }

    fn remote_coordinator(&self, operator: usize) -> Option<Box<dyn RemoteCoordinator>> {
        let peer = self.mesh.peer_of(operator, 0)?;
        Some(Box::new(PeerCoordinator { peer, operator }))
    }
}

impl Network for WorkerNetwork {
    fn remote_sender(
        &self,
        channel: ChannelId,
        operator: usize,
        instance: usize,
        reporter: &Reporter,
    ) -> Option<Box<dyn ChannelSender>> {
        let peer = self.mesh.peer_of(operator, instance)?;
        Some(Box::new(RemoteSender::new(
            channel,
            peer,
            self.partition_ids.clone(),
            reporter.clone(),
        )))
    }

    fn progress_broadcaster(&self, source: usize, group: &[usize]) -> Option<ProgressBroadcaster> {
        let peers = self.mesh.peers_of(group);
        if peers.is_empty() {
            return None;
        }
        Some(Box::new(move |progress| {
            for peer in &peers {
                WorkerMessage::Progress { source, progress }.send(peer.connection());
            }
        }))
    }
}

/// The coordinator of an operator whose first instance is on another worker.
struct PeerCoordinator {
    peer: Peer,
    operator: usize,
}

impl RemoteCoordinator for PeerCoordinator {
    fn watermarks(
        &self,
        sequence: u64,
        newest: Option<i64>,
    ) -> BoxFuture<'static, Result<SequenceWatermarks>> {
        Box::pin(self.peer.call(RemoteCall::Watermarks {
            source: self.operator,
            sequence,
            newest,
        }))
    }

    fn validate(&self, report: ValidationReport) -> BoxFuture<'static, Result<bool>> {
        Box::pin(self.peer.call(RemoteCall::Validate {
            operator: self.operator,
            report,
        }))
    }

    fn agree(&self, proposal: Vec<String>) -> BoxFuture<'static, Result<Vec<String>>> {
        Box::pin(self.peer.call(RemoteCall::Agree {
            operator: self.operator,
            proposal,
        }))
    }
}
