//! How a node becomes a worker of one deployment: it takes the leader's assignment, plans the
//! pipeline itself, and runs a [`WorkerDeployment`].
//!
//! # Invariants
//!
//! - A worker starts no actor unless its own plan is the same as the leader's.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    protocol::{Assignment, WorkerMessage, malformed},
    resources::graph_signature,
    scheduler::Connection,
    worker_deployment::WorkerDeployment,
};
use crate::{
    base::{Error, Result},
    graph::{ExecutablePlan, Pipeline},
    state::ClusterStorage,
};

/// What a node is given to be a worker of one deployment.
pub struct WorkerAssignment {
    /// Its number among the deployment's workers.
    pub worker: usize,
    /// By worker, the connection to it.
    pub connections: Vec<Arc<dyn Connection>>,
    /// The connection to the leader.
    pub leader: Arc<dyn Connection>,
    /// The messages from the leader and all workers. The worker ends when it is closed.
    pub inbox: UnboundedReceiver<Bytes>,
    /// Where state is kept.
    pub storage: ClusterStorage,
}

/// Runs a node's part of a deployment, and returns when its actors are gone.
pub async fn run_worker(pipeline: Result<Pipeline>, mut node: WorkerAssignment) {
    let Some(first_message) = node.inbox.recv().await else {
        return;
    };
    let leader = node.leader.clone();
    let worker = node.worker;
    let refuse = |error, is_node_fault| {
        WorkerMessage::Refused {
            worker,
            error,
            is_node_fault,
        }
        .send(&*leader);
    };

    let Ok((WorkerMessage::Assign(assignment), _)) = WorkerMessage::read(&first_message) else {
        return refuse(malformed("the first message is not an assignment"), true);
    };
    let executable = match plan_like_leader(pipeline, &assignment, node.connections.len()) {
        Ok(executable) => executable,
        Err(error) => return refuse(error, true),
    };
    if let Err(error) = WorkerDeployment::run(executable, *assignment, node).await {
        refuse(error, false);
    }
}

/// Plans the pipeline, and fails unless the plan is the leader's and the placement fits it.
fn plan_like_leader(
    pipeline: Result<Pipeline>,
    assignment: &Assignment,
    connections: usize,
) -> Result<ExecutablePlan> {
    let executable = pipeline
        .and_then(Pipeline::into_plan)
        .map_err(|cause| cause.at("the node cannot build the pipeline"))?;
    let plan = &executable.plan;
    plan.check_files()?;

    let signature = graph_signature(plan);
    for line in 0..signature.len().max(assignment.graph.len()) {
        let ours = signature.get(line).map_or("nothing", String::as_str);
        let theirs = assignment.graph.get(line).map_or("nothing", String::as_str);
        if ours != theirs {
            return Err(Error::permanent(format!(
                "its graph has {ours} where the leader's has {theirs}; run the same program on all \
                 nodes"
            )));
        }
    }

    let placement = &assignment.placement;
    let instances = plan.operators.iter().map(|operator| operator.instances);
    let places_all_actors = placement.iter().map(Vec::len).eq(instances);
    let workers = connections.min(assignment.names.len());
    if !places_all_actors || placement.iter().flatten().any(|worker| *worker >= workers) {
        return Err(malformed("the placement does not fit the graph"));
    }
    Ok(executable)
}
