//! What a server needs of the cluster that it is a node of. The cluster knows nothing of HTTP, and
//! the server nothing of etcd.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::scheduler::Scheduler;
use crate::{base::Result, graph::Pipeline, state::ClusterStorage};

/// Builds the pipeline of a job, which is in whatever form the server gave to
/// [`LeaderTerm::scheduler`].
pub type BuildPipeline = Arc<dyn Fn(&[u8]) -> Result<Pipeline> + Send + Sync>;

/// A request from another node, and where its answer goes.
pub type RpcRequest = (Bytes, oneshot::Sender<Bytes>);

/// This node's place in a cluster.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// This node's name.
    fn name(&self) -> &str;

    /// Joins the cluster, and from then on runs the actors that the leader assigns to this node.
    async fn join(&self, build: BuildPipeline) -> Result;

    /// Waits until this node leads.
    async fn next_term(&self) -> Arc<dyn LeaderTerm>;

    /// The name of the leader, if this node knows of one.
    fn leader(&self) -> Option<String>;

    /// Sends a request to the leader, and returns its answer. After a retryable error the leader
    /// did not get the request. After an interruption that is not known.
    async fn ask_leader(&self, question: Bytes) -> Result<Bytes>;

    /// Reports this node's use of its machine, for the leader to show.
    fn report(&self, usage: Usage);

    /// This node as it is now.
    fn own_status(&self) -> NodeStatus;

    /// Asks the leader to move this node's actors elsewhere, and returns when the node has none.
    async fn drain(&self);

    /// Leaves at once, so that nobody has to wait for its lease to end.
    async fn leave(&self);
}

/// The time during which this node leads. Changes made through a term fail once it is over.
#[async_trait]
pub trait LeaderTerm: Send + Sync {
    /// Where pipelines' state is kept.
    fn storage(&self) -> ClusterStorage;

    /// All pipelines' definitions, by name.
    async fn definitions(&self) -> Result<Vec<(String, Bytes)>>;

    /// Stores a pipeline's definition.
    async fn store_definition(&self, pipeline: &str, definition: Bytes) -> Result;

    /// Deletes a pipeline's definition, and its checkpoint pointer.
    async fn delete_definition(&self, pipeline: &str) -> Result;

    /// The scheduler for one run of a job. Each worker builds the pipeline from `job`.
    fn scheduler(&self, job: Bytes) -> Arc<dyn Scheduler>;

    /// All members, the oldest first.
    fn nodes(&self) -> Vec<NodeStatus>;

    /// The next request from another node, or `None` once the term is over.
    async fn next_request(&self) -> Option<RpcRequest>;

    /// Waits until the term is over.
    async fn end(&self);
}

/// What a process takes of its machine.
#[derive(Clone, Copy, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Usage {
    /// Cores in use.
    pub cpu: f32,
    /// Resident bytes.
    pub memory: u64,
}

// The doc comments of this type and of `Usage` are published in the OpenAPI description, word for
// word.
/// A node.
#[derive(Clone, Default, Serialize, schemars::JsonSchema)]
#[schemars(rename = "Node")]
pub struct NodeStatus {
    /// Its name.
    pub id: String,
    /// Where the other nodes reach it. Null without a cluster.
    pub address: Option<String>,
    /// The version of Tejo that it runs.
    pub version: String,
    /// What operators can be pinned to, besides its name.
    pub labels: Vec<String>,
    /// How many it has.
    pub cores: usize,
    /// Whether it supervises the pipelines.
    pub leads: bool,
    /// Whether it is handing over its actors before it leaves.
    pub draining: bool,
    /// Why it gets no actors.
    pub problem: Option<String>,
    /// How many it runs.
    pub actors: usize,
    /// To other nodes, since it started.
    pub bytes_sent: u64,
    /// In the last second.
    #[serde(flatten)]
    pub usage: Usage,
}
