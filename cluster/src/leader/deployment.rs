//! The leader's record of one running deployment.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tejo_core::cluster::{ClusterEvent, OperatorChain};
use tokio::sync::mpsc::UnboundedSender;

use crate::membership::NodeId;

/// The workers that could not run a job, each with its reason. They get none of its later
/// deployments. Clones share one list.
#[derive(Clone, Default)]
pub(super) struct Refusals(Arc<Mutex<BTreeMap<NodeId, String>>>);

impl Refusals {
    pub(super) fn insert(&self, worker: NodeId, reason: String) {
        self.0.lock().insert(worker, reason);
    }

    pub(super) fn contains(&self, worker: NodeId) -> bool {
        self.0.lock().contains_key(&worker)
    }

    pub(super) fn reasons(&self) -> Vec<String> {
        self.0.lock().values().cloned().collect()
    }
}

/// The actors that one worker runs.
#[derive(Clone, Copy, Default)]
pub(super) struct ActorCount {
    /// All of them, which is the load that placement balances.
    pub(super) all: usize,
    /// Those that the pipeline's graph shows, which is the number that users are told.
    pub(super) shown: usize,
}

/// A deployment, from when it is allocated until its coordinator releases it.
pub(super) struct ActiveDeployment {
    /// The channel to the deployment's coordinator.
    pub(super) events: UnboundedSender<ClusterEvent>,
    /// The operators that were placed, for trying other placements.
    pub(super) chains: Vec<OperatorChain>,
    /// The number of actors on each of the deployment's workers.
    pub(super) actor_counts: BTreeMap<NodeId, ActorCount>,
    pub(super) refusals: Refusals,
    /// The workers that placement has had the choice of. These are no reason to rebalance again.
    pub(super) considered: BTreeSet<NodeId>,
    /// Whether the coordinator has been told of a lost node.
    pub(super) has_failed: bool,
    /// Whether the coordinator has been told to rebalance.
    pub(super) is_rebalancing: bool,
}

impl ActiveDeployment {
    pub(super) fn notify(&self, event: ClusterEvent) {
        let _ = self.events.send(event);
    }

    pub(super) fn fail(&mut self, reason: String) {
        self.has_failed = true;
        self.notify(ClusterEvent::Lost(reason));
    }

    pub(super) fn rebalance(&mut self) {
        self.is_rebalancing = true;
        self.notify(ClusterEvent::Rebalance);
    }

    pub(super) fn runs_on(&self, worker: NodeId) -> bool {
        self.actor_counts.contains_key(&worker)
    }

    pub(super) fn actors_on(&self, worker: NodeId) -> ActorCount {
        self.actor_counts.get(&worker).copied().unwrap_or_default()
    }
}
