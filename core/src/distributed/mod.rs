//! A job across the nodes of a cluster.
//!
//! One node *leads* the job, with the same supervisor and coordinator that a job in one process
//! has. Each node that is given actors is a *worker* for the time of one deployment. A worker
//! builds the pipeline anew, runs its own actors, and ends with the deployment.
//!
//! What leader and workers say to each other is defined here. Finding nodes and carrying bytes is a
//! [`Scheduler`]'s work.

mod batch_codec;
mod gateway;
mod leader;
mod membership;
mod mesh;
mod metrics_delta;
mod network;
mod protocol;
mod remote_channel;
mod resources;
mod scheduler;
mod worker;
mod worker_deployment;

#[cfg(feature = "testkit")]
pub use batch_codec::read_message;
pub use membership::{BuildPipeline, Cluster, LeaderTerm, NodeStatus, RpcRequest, Usage};
pub use resources::{OperatorChain, ResourceRequest};
pub use scheduler::{Allocation, ClusterEvent, Connection, MAX_MESSAGE_BYTES, Scheduler};
pub use worker::{WorkerAssignment, run_worker};
