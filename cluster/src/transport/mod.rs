//! The links between nodes.
//!
//! A *link* is one connection that carries all that one node sends to another, for all channels and
//! pipelines. The sender dials it, so two nodes that talk both ways have two links. A node's link
//! to itself is only a queue.
//!
//! # Invariants
//!
//! - The receiver always reads. Credits bound what is sent, so a blocked channel holds up no other.
//! - A link is never repaired. The frames that it has not delivered are lost, and so are all that
//!   are given to it later. A deployment keeps the [`LinkSender`]s that it began with, so no
//!   barrier ever follows a lost batch.
//! - Only a peer that can read etcd is listened to, because its hello must hold the secret from the
//!   receiver's key there.
//! - A request is pending only while the links to and from its receiver are both up. Links and
//!   requests share one lock, so no request can slip in after a loss and wait for ever.
//! - The [`TransportListener`] is called on the node thread, and never under the transport's lock.
//!
//! Sending or receiving a frame on a link does not take that lock.

mod certificates;
mod frame;
mod link;
mod messages;
mod network;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
pub use certificates::make_certificates;
pub(crate) use frame::{Frame, FrameKind, PROTOCOL, protocol_error};
use futures_util::future::{AbortHandle, Abortable};
use link::LinkTiming;
pub(crate) use messages::{DeployCommand, DeploymentId, PeerLost, StatusReport};
pub(crate) use network::{ByteStream, Handshake, Network, TcpNetwork};
use parking_lot::Mutex;
use tejo_core::cluster::Connection;
use tokio::{
    sync::{
        Semaphore,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
        oneshot,
    },
    time::{sleep, timeout},
};

use crate::{
    membership::{Member, Membership, NodeId},
    threads::Spawner,
};

/// The limit on connections that have not yet said who they are. Further ones are closed at once.
const MAX_UNAUTHENTICATED_CONNECTIONS: usize = 256;

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Receives the frames that arrive, and learns of the links that break.
pub(crate) trait TransportListener: Send + Sync {
    /// Handles a frame. An error ends the link that it came over.
    fn on_frame(&self, sender: NodeId, frame: Frame) -> io::Result<()>;

    /// The link to `peer` is gone, so frames that this node sent may not have arrived.
    fn on_outbound_lost(&self, peer: NodeId, reason: &str);

    /// The link from `peer` is gone, so frames that the peer sent may not have arrived.
    fn on_inbound_lost(&self, peer: NodeId, reason: &str);
}

/// This node's links, and the requests that it has sent over them.
pub(crate) struct Transport {
    network: Arc<dyn Network>,
    /// The source of this node's id and secret, for handshakes.
    membership: Arc<Membership>,
    /// This is weak because the listener owns the transport.
    listener: Weak<dyn TransportListener>,
    spawner: Spawner,
    timing: LinkTiming,
    bytes_sent: AtomicU64,
    state: Mutex<TransportState>,
}

#[derive(Default)]
struct TransportState {
    outbound: BTreeMap<NodeId, OutboundLink>,
    /// The task that reads from each peer.
    inbound: BTreeMap<NodeId, AbortOnDrop>,
    /// The requests that await a response, by their ids. Removing one fails it.
    requests: BTreeMap<u64, PendingRequest>,
}

/// Dropping this closes the link.
struct OutboundLink {
    sender: LinkSender,
    /// Whether the peer has accepted the hello. Until then, frames wait in the queue.
    is_up: bool,
    _task: AbortOnDrop,
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

struct PendingRequest {
    peer: NodeId,
    response: oneshot::Sender<RpcResponse>,
}

/// The answer to a request.
pub(crate) enum RpcResponse {
    Answered(Bytes),
    /// The peer does not serve requests, because it does not lead.
    NotLeader,
}

impl Transport {
    pub(crate) fn new(
        network: Arc<dyn Network>,
        membership: Arc<Membership>,
        listener: Weak<dyn TransportListener>,
        spawner: Spawner,
    ) -> Self {
        let timing = LinkTiming {
            ping_interval: membership.config().heartbeat_interval(),
            idle_timeout: membership.config().lease_ttl,
        };
        Self {
            network,
            membership,
            listener,
            spawner,
            timing,
            bytes_sent: AtomicU64::new(0),
            state: Mutex::default(),
        }
    }

    /// The bytes that this node has sent to other nodes since it started.
    pub(crate) fn bytes_sent(&self) -> u64 {
        self.bytes_sent.load(Relaxed)
    }

    /// Returns the link to a member, and begins to dial if there is none.
    pub(crate) fn connect(self: &Arc<Self>, peer: &Member) -> LinkSender {
        let mut state = self.state.lock();
        let entry = state.outbound.entry(peer.id);
        let link = entry.or_insert_with(|| self.start_outbound(peer.clone()));
        link.sender.clone()
    }

    /// Returns the link to a member if there is one, whether it is up or still being dialled.
    pub(crate) fn existing_link(&self, peer: NodeId) -> Option<LinkSender> {
        let state = self.state.lock();
        state.outbound.get(&peer).map(|link| link.sender.clone())
    }

    /// The members to which a link is up.
    pub(crate) fn connected_peers(&self) -> BTreeSet<NodeId> {
        let state = self.state.lock();
        let links_up = state.outbound.iter().filter(|(_, link)| link.is_up);
        links_up.map(|(peer, _)| *peer).collect()
    }

    /// Closes the link to a peer, and fails the requests to it. The listener is not told.
    pub(crate) fn close_outbound(&self, peer: NodeId) {
        let mut state = self.state.lock();
        state.outbound.remove(&peer);
        state.requests.retain(|_, request| request.peer != peer);
    }

    /// Closes the link from a peer, and fails the requests to it. The listener is not told.
    pub(crate) fn close_inbound(&self, peer: NodeId) {
        let mut state = self.state.lock();
        state.inbound.remove(&peer);
        state.requests.retain(|_, request| request.peer != peer);
    }

    /// Closes all links, and fails all requests. The listener is not told.
    pub(crate) fn close_all(&self) {
        *self.state.lock() = TransportState::default();
    }

    /// Sends a request, or returns `None` without sending unless the links both ways are up.
    ///
    /// The returned channel is closed if either link breaks before the response has come.
    pub(crate) fn send_request(
        &self,
        peer: NodeId,
        body: Bytes,
    ) -> Option<oneshot::Receiver<RpcResponse>> {
        let mut state = self.state.lock();
        // A peer that has not yet seen this node in etcd has no link to it, and could not respond.
        if !state.inbound.contains_key(&peer) {
            return None;
        }
        let link = state.outbound.get(&peer).filter(|link| link.is_up)?;

        let id = fastrand::u64(..);
        link.sender.send(Frame::new(FrameKind::Request, id, body));
        let (response, receiver) = oneshot::channel();
        state.requests.insert(id, PendingRequest { peer, response });
        Some(receiver)
    }

    /// Passes a response to the request's caller, if that still waits.
    pub(crate) fn complete_request(&self, id: u64, response: RpcResponse) {
        if let Some(request) = self.state.lock().requests.remove(&id) {
            let _ = request.response.send(response);
        }
    }

    /// Forgets the requests whose callers have stopped waiting.
    pub(crate) fn prune_requests(&self) {
        let mut state = self.state.lock();
        state
            .requests
            .retain(|_, request| !request.response.is_closed());
    }

    fn start_outbound(self: &Arc<Self>, peer: Member) -> OutboundLink {
        let (sender, queue) = unbounded_channel();
        let (abort_handle, abort_registration) = AbortHandle::new_pair();
        let local_id = self.membership.local_id();
        let task = self.clone().run_outbound(local_id, peer, queue);
        self.spawner.spawn(async {
            let _ = Abortable::new(task, abort_registration).await;
        });

        OutboundLink {
            sender: LinkSender(sender),
            is_up: false,
            _task: AbortOnDrop(abort_handle),
        }
    }

    /// The task of an outbound link. It is aborted when the link is closed, so it can never mark or
    /// close a later link to the same peer.
    async fn run_outbound(
        self: Arc<Self>,
        local_id: NodeId,
        peer: Member,
        queue: UnboundedReceiver<Frame>,
    ) {
        let Some(listener) = self.listener.upgrade() else {
            return;
        };
        let outcome = if peer.id == local_id {
            self.deliver_locally(local_id, queue, &*listener).await
        } else {
            self.deliver_remotely(local_id, &peer, queue).await
        };

        if let Err(cause) = outcome {
            self.close_outbound(peer.id);
            listener.on_outbound_lost(peer.id, &cause.to_string());
        }
    }

    async fn deliver_locally(
        &self,
        local_id: NodeId,
        mut queue: UnboundedReceiver<Frame>,
        listener: &dyn TransportListener,
    ) -> io::Result<()> {
        self.mark_up(local_id);
        while let Some(frame) = queue.recv().await {
            listener.on_frame(local_id, frame)?;
        }
        Ok(())
    }

    async fn deliver_remotely(
        &self,
        local_id: NodeId,
        peer: &Member,
        queue: UnboundedReceiver<Frame>,
    ) -> io::Result<()> {
        let stream = link::dial(&*self.network, local_id, peer, self.timing).await?;
        self.mark_up(peer.id);
        link::send_frames(stream, queue, self.timing, &self.bytes_sent).await
    }

    fn mark_up(&self, peer: NodeId) {
        if let Some(link) = self.state.lock().outbound.get_mut(&peer) {
            link.is_up = true;
        }
    }

    /// Accepts links from other nodes, for ever.
    pub(crate) async fn accept_links(self: Arc<Self>) {
        let unauthenticated = Arc::new(Semaphore::new(MAX_UNAUTHENTICATED_CONNECTIONS));
        loop {
            let Ok(handshake) = self.network.accept().await else {
                // The process may be out of file descriptors.
                sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            };
            let Ok(permit) = unauthenticated.clone().try_acquire_owned() else {
                continue;
            };

            let transport = self.clone();
            self.spawner.spawn(async move {
                let authenticate = transport.authenticate(handshake);
                let outcome = timeout(transport.timing.idle_timeout, authenticate).await;
                drop(permit);
                if let Ok(Ok((peer, stream))) = outcome {
                    transport.run_inbound(peer, stream).await;
                }
            });
        }
    }

    async fn authenticate(&self, handshake: Handshake) -> io::Result<(NodeId, ByteStream)> {
        let mut stream = handshake.await?;
        let peer = link::authenticate(&mut stream, &self.membership, self.timing).await?;
        Ok((peer, stream))
    }

    /// Receives from a peer until the link breaks or is closed.
    async fn run_inbound(&self, peer: NodeId, stream: ByteStream) {
        let Some(listener) = self.listener.upgrade() else {
            return;
        };

        // A peer dials again only after it has lost its link. That loss must be handled before the
        // new link's first frame, which could otherwise follow a gap.
        let replaces_link = self.state.lock().inbound.contains_key(&peer);
        if replaces_link {
            self.close_inbound(peer);
            listener.on_inbound_lost(peer, "the peer has connected anew");
        }

        let (abort_handle, abort_registration) = AbortHandle::new_pair();
        let task = AbortOnDrop(abort_handle);
        self.state.lock().inbound.insert(peer, task);

        let on_frame = |frame| listener.on_frame(peer, frame);
        let receive = link::receive_frames(stream, self.timing, on_frame);
        if let Ok(Err(cause)) = Abortable::new(receive, abort_registration).await {
            self.close_inbound(peer);
            listener.on_inbound_lost(peer, &cause.to_string());
        }
    }
}

/// Queues frames on one link. Once that link is gone, it drops them, even if there is a new link to
/// the same peer.
#[derive(Clone)]
pub(crate) struct LinkSender(UnboundedSender<Frame>);

impl LinkSender {
    pub(crate) fn send(&self, frame: Frame) {
        let _ = self.0.send(frame);
    }

    /// Makes the connection over which the engine sends one deployment's messages, as frames of the
    /// given kind.
    pub(crate) fn into_connection(
        self,
        kind: FrameKind,
        deployment: DeploymentId,
    ) -> Arc<dyn Connection> {
        Arc::new(DeploymentConnection {
            link: self,
            kind,
            deployment,
        })
    }
}

struct DeploymentConnection {
    link: LinkSender,
    kind: FrameKind,
    deployment: DeploymentId,
}

impl Connection for DeploymentConnection {
    fn send(&self, message: Vec<u8>) {
        let frame = Frame::new(self.kind, self.deployment, message.into());
        self.link.send(frame);
    }
}
