//! The parts of deployments that this node runs.
//!
//! On the leader's order, the worker builds the pipeline anew from the job, and hands it to the
//! engine's [`run_worker`] with connections to the deployment's other nodes. After that it only
//! delivers the deployment's messages, until the leader cancels it or a node is lost.
//!
//! # Invariants
//!
//! - A deployment ends here as soon as a link that it sends on is lost, and the leader is told.
//!   Deployments begin and links are lost only on the node thread, so none can begin with a link
//!   whose loss has been handled already.
//! - A worker does not check that a deployment's leader still leads. What a stale deployment writes
//!   is fenced by its epoch, as `storage::metadata` explains.

mod status;

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use bytes::Bytes;
use parking_lot::Mutex;
pub(crate) use status::StatusReporter;
use tejo_core::{
    cluster::{BuildPipeline, WorkerAssignment, run_worker},
    unblock,
};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::{
    membership::{Member, NodeId},
    storage::StorageProvider,
    transport::{
        DeployCommand, DeploymentId, Frame, FrameKind, PeerLost, Transport, protocol_error,
    },
};

/// Runs this node's parts of all deployments.
pub(crate) struct Worker {
    transport: Arc<Transport>,
    storage: StorageProvider,
    /// The server's function for building a job's pipeline, which is known once the node joins.
    build_pipeline: OnceLock<BuildPipeline>,
    /// Only the node thread takes this lock, so a frame of records never waits for it.
    deployments: Mutex<BTreeMap<DeploymentId, LocalDeployment>>,
    /// The number of deployments that have actors here. It includes those that have been ended, and
    /// whose actors are not gone yet.
    running_count: Arc<AtomicUsize>,
}

/// This node's part of a deployment. Dropping it closes the inbox, which stops the actors.
struct LocalDeployment {
    inbox: UnboundedSender<Bytes>,
    leader: Member,
    workers: Vec<NodeId>,
}

impl Worker {
    pub(crate) fn new(transport: Arc<Transport>, storage: StorageProvider) -> Self {
        Self {
            transport,
            storage,
            build_pipeline: OnceLock::new(),
            deployments: Mutex::default(),
            running_count: Arc::default(),
        }
    }

    /// Sets the function that builds pipelines. Only the first call counts.
    pub(crate) fn set_pipeline_builder(&self, build_pipeline: BuildPipeline) {
        let _ = self.build_pipeline.set(build_pipeline);
    }

    /// Whether the actors of all deployments are gone.
    pub(crate) fn is_idle(&self) -> bool {
        self.running_count.load(SeqCst) == 0
    }

    /// Starts this node's part of a deployment. This must run on the node thread.
    pub(crate) fn deploy(
        &self,
        id: DeploymentId,
        command: DeployCommand,
        local_id: NodeId,
    ) -> io::Result<()> {
        let DeployCommand {
            job,
            leader,
            workers,
        } = command;
        let Some(own_index) = workers.iter().position(|worker| worker.id == local_id) else {
            return Err(protocol_error(
                "the leader sent a deployment that is meant for other nodes",
            ));
        };
        let Some(build_pipeline) = self.build_pipeline.get().cloned() else {
            return Err(protocol_error(
                "the leader sent a deployment before this node had joined",
            ));
        };

        let connect = |peer, kind| self.transport.connect(peer).into_connection(kind, id);
        let (inbox_sender, inbox) = unbounded_channel();
        let assignment = WorkerAssignment {
            worker: own_index,
            connections: workers
                .iter()
                .map(|worker| connect(worker, FrameKind::ToWorker))
                .collect(),
            leader: connect(&leader, FrameKind::ToLeader),
            inbox,
            storage: self.storage.for_worker(),
        };

        let deployment = LocalDeployment {
            inbox: inbox_sender,
            leader,
            workers: workers.iter().map(|worker| worker.id).collect(),
        };
        self.deployments.lock().insert(id, deployment);

        let running_count = self.running_count.clone();
        running_count.fetch_add(1, SeqCst);
        tokio::task::spawn_local(async move {
            let pipeline = unblock(move || build_pipeline(&job)).await;
            run_worker(pipeline, assignment).await;
            running_count.fetch_sub(1, SeqCst);
        });
        Ok(())
    }

    /// Passes a message to a deployment. It is dropped if the deployment does not run here.
    pub(crate) fn deliver(&self, id: DeploymentId, message: Bytes) {
        if let Some(deployment) = self.deployments.lock().get(&id) {
            let _ = deployment.inbox.send(message);
        }
    }

    pub(crate) fn cancel(&self, id: DeploymentId) {
        self.deployments.lock().remove(&id);
    }

    /// Ends all deployments, without telling their leaders.
    pub(crate) fn cancel_all(&self) {
        self.deployments.lock().clear();
    }

    /// Ends the deployments that send to `peer`.
    pub(crate) fn on_outbound_lost(&self, peer: NodeId, reason: &str) {
        self.fail_deployments(peer, reason, |deployment| {
            deployment.leader.id == peer || deployment.workers.contains(&peer)
        });
    }

    /// Ends the deployments that `peer` leads, because an order to cancel them may have been lost.
    /// A loss between two workers is left for the sender to report.
    pub(crate) fn on_inbound_lost(&self, peer: NodeId, reason: &str) {
        self.fail_deployments(peer, reason, |deployment| deployment.leader.id == peer);
    }

    /// Ends the deployments that cannot go on without `peer`, and tells their leaders.
    fn fail_deployments(
        &self,
        peer: NodeId,
        reason: &str,
        is_affected: impl Fn(&LocalDeployment) -> bool,
    ) {
        let failed: Vec<_> = self
            .deployments
            .lock()
            .extract_if(.., |_, deployment| is_affected(deployment))
            .collect();

        let report = PeerLost {
            peer,
            reason: reason.to_owned(),
        };
        for (id, deployment) in failed {
            let frame = Frame::encode(FrameKind::PeerLost, id, &report);
            self.transport.connect(&deployment.leader).send(frame);
        }
    }
}
