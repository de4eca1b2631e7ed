//! One node: its membership, transport, worker and leader, and the events that pass between them.
//!
//! Each of those parts guards its own state, and [`Node`] has none. It routes each frame to the
//! part that it is for, and carries out the *transitions* that touch several parts: a tick, a
//! change of members, the loss of a link, the end of the lease, draining and leaving.
//!
//! # Invariants
//!
//! - **Transitions and frames are handled on the node thread, with no `await` inside.** So each is
//!   atomic to all others, although it takes several locks one after another. For example, no frame
//!   is handled between the closing of a link and the end of the deployments that used it.
//!   [`NodeHandle`] sends the server's transitions to that thread.
//! - Other threads can see a transition half done. They change more than one value in only two
//!   places, each under a single lock: the scheduler allocates and releases under the leader's, and
//!   a request is sent under the transport's. Those modules say why that is enough.
//! - When the lease ends or the node leaves, the term ends before the links are closed. So an
//!   allocation that races with that leaves no link behind that was opened under the old id.
//! - Locks are taken in the order leader, transport, membership. The worker's locks are never held
//!   while another is taken.
//! - A frame of records takes only the lock of the worker's deployments, which no other thread
//!   uses.

mod handle;

use std::{
    io,
    sync::{Arc, Weak},
};

pub(crate) use handle::NodeHandle;
use tejo_core::{
    Result,
    cluster::{BuildPipeline, LeaderTerm},
};
use tokio::{sync::mpsc::UnboundedSender, time::sleep};

use crate::{
    leader::Leader,
    membership::{Member, Membership, NodeId},
    storage::StorageProvider,
    threads::Spawner,
    transport::{
        Frame, FrameKind, Network, RpcResponse, Transport, TransportListener, protocol_error,
    },
    worker::{StatusReporter, Worker},
};

struct Node {
    membership: Arc<Membership>,
    transport: Arc<Transport>,
    worker: Worker,
    status: StatusReporter,
    leader: Arc<Leader>,
    storage: StorageProvider,
    spawner: Spawner,
}

impl Node {
    fn new(
        membership: Membership,
        storage: StorageProvider,
        network: Arc<dyn Network>,
        spawner: Spawner,
        new_terms: UnboundedSender<Arc<dyn LeaderTerm>>,
    ) -> Arc<Self> {
        let heartbeat_interval = membership.config().heartbeat_interval();
        let membership = Arc::new(membership);

        Arc::new_cyclic(|node: &Weak<Self>| {
            let listener = node.clone();
            let transport = Transport::new(network, membership.clone(), listener, spawner.clone());
            let transport = Arc::new(transport);
            let leader = Leader::new(
                membership.clone(),
                transport.clone(),
                storage.clone(),
                new_terms,
            );
            Self {
                worker: Worker::new(transport.clone(), storage.clone()),
                status: StatusReporter::new(transport.clone(), heartbeat_interval),
                leader: Arc::new(leader),
                membership,
                transport,
                storage,
                spawner,
            }
        })
    }

    /// Registers in etcd, and then starts the node's tasks.
    async fn join(self: &Arc<Self>, build_pipeline: BuildPipeline) -> Result {
        self.worker.set_pipeline_builder(build_pipeline);
        self.membership.join(self.storage.objects()).await?;

        self.spawner.spawn(self.clone().keep_lease());
        self.spawner.spawn(self.clone().watch_members());
        self.spawner.spawn(self.transport.clone().accept_links());
        self.spawner.spawn(self.clone().run_ticks());
        Ok(())
    }

    async fn keep_lease(self: Arc<Self>) {
        self.membership.keep_alive(|| self.drop_all_work()).await;
    }

    async fn watch_members(self: Arc<Self>) {
        let interval = self.membership.config().heartbeat_interval() / 2;
        loop {
            if let Some(members) = self.membership.poll_members().await {
                self.on_members_changed(members);
            }
            sleep(interval).await;
        }
    }

    async fn run_ticks(self: Arc<Self>) {
        let interval = self.membership.config().heartbeat_interval() / 4;
        loop {
            self.tick();
            sleep(interval).await;
        }
    }

    /// Acts on the outcome of the election: begins, keeps up or ends this node's term, and reports
    /// to whoever leads.
    fn tick(&self) {
        self.transport.prune_requests();

        let elected = self.membership.leader();
        match (&elected, self.membership.local_member()) {
            (Some(elected), Some(local)) if elected.id == local.id => {
                self.leader.tick(local, self.status.current().is_draining);
            }
            _ => self.leader.step_down(),
        }

        if let Some(elected) = &elected {
            self.status.report_if_due(elected);
        }
    }

    fn on_members_changed(&self, members: Vec<Member>) {
        // The old list stays in place for this, so that messages can name the nodes that are gone.
        for old in self.membership.members().iter() {
            let is_gone = members.iter().all(|member| member.id != old.id);
            if is_gone {
                self.transport.close_outbound(old.id);
                self.on_outbound_lost(old.id, "it has left, or its lease has ended");
                self.transport.close_inbound(old.id);
            }
        }

        self.membership.set_members(members);
        self.tick();
    }

    /// Asks the leader to move this node's actors elsewhere, and begins no further term.
    fn start_draining(&self) {
        self.status.start_draining();
        self.tick();
    }

    fn leave(&self) {
        self.membership.leave();
        self.drop_all_work();
    }

    /// Ends all that this node did as the member that it no longer is.
    fn drop_all_work(&self) {
        self.leader.step_down();
        self.worker.cancel_all();
        self.transport.close_all();
    }

    /// Has the server answer another node's request, and sends the response when it is ready.
    fn serve_request(&self, sender: NodeId, request: Frame) {
        let id = request.id;
        let response = self.leader.submit_request(request.body);

        let membership = self.membership.clone();
        let transport = self.transport.clone();
        self.spawner.spawn(async move {
            let frame = match response.await {
                Ok(body) => Frame::new(FrameKind::Response, id, body),
                Err(_) => Frame::empty(FrameKind::NotLeader, id),
            };
            let members = membership.members();
            if let Some(sender) = members.iter().find(|member| member.id == sender) {
                transport.connect(sender).send(frame);
            }
        });
    }
}

impl TransportListener for Node {
    fn on_frame(&self, sender: NodeId, frame: Frame) -> io::Result<()> {
        match frame.kind {
            FrameKind::Hello => return Err(protocol_error("the peer said hello twice")),
            FrameKind::Ping => {}

            FrameKind::Deploy => {
                let local_id = self.membership.local_id();
                self.worker.deploy(frame.id, frame.decode()?, local_id)?;
            }
            FrameKind::Cancel => self.worker.cancel(frame.id),
            FrameKind::ToWorker => self.worker.deliver(frame.id, frame.body),

            FrameKind::Status => self.leader.on_status(sender, &frame)?,
            FrameKind::PeerLost => self.leader.on_peer_lost(sender, &frame)?,
            FrameKind::ToLeader => self.leader.on_deployment_message(frame),

            FrameKind::Request => self.serve_request(sender, frame),
            FrameKind::Response => {
                let response = RpcResponse::Answered(frame.body);
                self.transport.complete_request(frame.id, response);
            }
            FrameKind::NotLeader => {
                let response = RpcResponse::NotLeader;
                self.transport.complete_request(frame.id, response);
            }
        }
        Ok(())
    }

    fn on_outbound_lost(&self, peer: NodeId, reason: &str) {
        self.worker.on_outbound_lost(peer, reason);
        self.leader.on_link_lost(peer, reason);
    }

    fn on_inbound_lost(&self, peer: NodeId, reason: &str) {
        self.worker.on_inbound_lost(peer, reason);
        self.leader.on_link_lost(peer, reason);
    }
}
