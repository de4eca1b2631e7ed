//! A node as its server sees it. The server calls this from its own threads.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{
    Error, Result,
    cluster::{BuildPipeline, Cluster, LeaderTerm, NodeStatus, ObjectStorage, Usage},
};
use tokio::{
    sync::{
        Mutex,
        mpsc::{UnboundedReceiver, unbounded_channel},
        oneshot,
    },
    time::{sleep, timeout},
};

use super::Node;
use crate::{
    etcd::KvStore,
    membership::{Membership, NodeConfig},
    storage::StorageProvider,
    threads::Spawner,
    transport::{Network, PROTOCOL, RpcResponse},
};

/// How often a draining node looks whether its actors are gone.
const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How long a leaving node waits for the node thread, which a stalled disk can hold up.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct NodeHandle {
    node: Arc<Node>,
    /// The terms that have been announced, and that the server has not taken yet.
    terms: Mutex<UnboundedReceiver<Arc<dyn LeaderTerm>>>,
}

impl NodeHandle {
    /// Makes a node that has not joined yet. The caller must run the queue of `spawner`.
    pub(crate) fn new(
        config: NodeConfig,
        kv: Arc<dyn KvStore>,
        objects: Arc<dyn ObjectStorage>,
        network: Arc<dyn Network>,
        spawner: Spawner,
    ) -> Self {
        let membership = Membership::new(config, PROTOCOL, kv.clone());
        let storage = StorageProvider::new(objects, kv);
        let (new_terms, terms) = unbounded_channel();
        Self {
            node: Node::new(membership, storage, network, spawner, new_terms),
            terms: Mutex::new(terms),
        }
    }

    /// Runs a transition on the node thread, and waits until it is done.
    async fn run_transition(&self, transition: fn(&Node)) {
        let (done, is_done) = oneshot::channel();
        let node = self.node.clone();
        self.node.spawner.spawn(async move {
            transition(&node);
            let _ = done.send(());
        });
        let _ = is_done.await;
    }
}

/// This is retryable, because no leader has acted on the request.
fn no_leader() -> Error {
    Error::retryable("the cluster has no leader just now, or this node cannot reach it or etcd")
}

#[async_trait]
impl Cluster for NodeHandle {
    fn name(&self) -> &str {
        &self.node.membership.config().name
    }

    async fn join(&self, build: BuildPipeline) -> Result {
        self.node.join(build).await
    }

    async fn next_term(&self) -> Arc<dyn LeaderTerm> {
        match self.terms.lock().await.recv().await {
            Some(term) => term,
            None => std::future::pending().await,
        }
    }

    fn leader(&self) -> Option<String> {
        self.node.membership.leader().map(|leader| leader.name)
    }

    async fn ask_leader(&self, request: Bytes) -> Result<Bytes> {
        let leader = self.node.membership.leader().ok_or_else(no_leader)?;
        let Some(response) = self.node.transport.send_request(leader.id, request) else {
            return Err(no_leader());
        };

        match response.await {
            Ok(RpcResponse::Answered(body)) => Ok(body),
            Ok(RpcResponse::NotLeader) => Err(no_leader()),
            Err(_) => Err(Error::interrupted("the leader was lost before it answered")),
        }
    }

    fn report(&self, usage: Usage) {
        self.node.status.set_usage(usage);
    }

    fn own_status(&self) -> NodeStatus {
        let local = self.node.membership.local_member().unwrap_or_default();
        NodeStatus {
            id: self.name().to_owned(),
            leads: self.node.leader.has_term(),
            ..self.node.status.current().to_node_status(&local)
        }
    }

    async fn drain(&self) {
        self.run_transition(Node::start_draining).await;
        loop {
            // The wait comes first, because an order to deploy may be on its way.
            sleep(DRAIN_POLL_INTERVAL).await;
            if self.node.worker.is_idle() {
                return;
            }
        }
    }

    async fn leave(&self) {
        let _ = timeout(LEAVE_TIMEOUT, self.run_transition(Node::leave)).await;
        if let Err(cause) = self.node.membership.revoke_lease().await {
            tracing::warn!("the others will miss this node only when its lease ends: {cause}");
        }
    }
}
