//! A term as the server sees it.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{
    Result,
    cluster::{ClusterStorage, LeaderTerm, NodeStatus, RpcRequest, Scheduler},
};
use tokio::sync::{Mutex, mpsc::UnboundedReceiver};

use super::{Leader, scheduler::JobScheduler, state::TermToken};
use crate::{
    membership::Member,
    storage::{FencedMetadata, not_leader},
};

/// The server's handle on one term. The server may keep it after the term has ended.
pub(super) struct LeaderHandle {
    leader: Arc<Leader>,
    token: TermToken,
    metadata: FencedMetadata,
    /// The requests that other nodes have passed on.
    requests: Mutex<UnboundedReceiver<RpcRequest>>,
}

impl LeaderHandle {
    pub(super) fn new(
        leader: Arc<Leader>,
        token: TermToken,
        requests: UnboundedReceiver<RpcRequest>,
    ) -> Self {
        Self {
            metadata: leader.storage.metadata_for_leader(&token.leader),
            leader,
            token,
            requests: Mutex::new(requests),
        }
    }
}

#[async_trait]
impl LeaderTerm for LeaderHandle {
    fn storage(&self) -> ClusterStorage {
        self.leader.storage.for_leader(&self.token.leader)
    }

    async fn definitions(&self) -> Result<Vec<(String, Bytes)>> {
        self.metadata.definitions().await
    }

    async fn store_definition(&self, pipeline: &str, definition: Bytes) -> Result {
        // The lease may outlast the term, and etcd would then accept this write. A pipeline that
        // ended only because the term did must not be stored as failed.
        if self.token.has_ended() {
            return Err(not_leader());
        }
        self.metadata.store_definition(pipeline, definition).await
    }

    async fn delete_definition(&self, pipeline: &str) -> Result {
        self.metadata.delete_definition(pipeline).await
    }

    fn scheduler(&self, job: Bytes) -> Arc<dyn Scheduler> {
        let scheduler = JobScheduler::new(self.leader.clone(), self.token.clone(), job);
        Arc::new(scheduler)
    }

    fn nodes(&self) -> Vec<NodeStatus> {
        let term = self.leader.term.lock();
        let Some(state) = term.as_ref() else {
            return Vec::new();
        };

        let view = self.leader.view();
        let describe = |member: &Member| NodeStatus {
            leads: member.id == self.token.leader.id,
            ..state.describe(member, &view)
        };
        view.members.iter().map(describe).collect()
    }

    async fn next_request(&self) -> Option<RpcRequest> {
        self.requests.lock().await.recv().await
    }

    async fn end(&self) {
        self.token.wait_for_end().await;
    }
}
