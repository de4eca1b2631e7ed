//! The state of one term, and the decisions that need nothing else: which deployments a loss ends,
//! which workers can take actors, and when a deployment should move.
//!
//! Nothing here is stored. A new leader starts with empty state, learns of the workers from their
//! reports, and deploys every pipeline anew.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use tejo_core::cluster::{ClusterEvent, NodeStatus, RpcRequest};
use tokio::{
    sync::{
        Semaphore,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    },
    time::Instant,
};

use super::{
    deployment::{ActiveDeployment, Refusals},
    placement::{Candidate, place},
    workers::{ClusterView, WorkerRegistry, member_name},
};
use crate::{
    membership::{Member, NodeId},
    transport::{DeploymentId, Frame, PeerLost},
};

/// How long a new leader waits for all members to report, before it places actors without some.
const REGISTRATION_TIMEOUT: Duration = Duration::from_millis(1500);

/// Pipelines spread onto a new worker only when no other has come for this long, so that several
/// new workers cost one move.
const REBALANCE_DELAY: Duration = Duration::from_secs(3);

/// Identifies a term to those who outlive it, and tells them when it has ended.
#[derive(Clone)]
pub(super) struct TermToken {
    /// This node, as the member that leads in this term.
    pub(super) leader: Member,
    /// This has no permits, and is closed when the term ends.
    end: Arc<Semaphore>,
}

impl TermToken {
    pub(super) fn has_ended(&self) -> bool {
        self.end.is_closed()
    }

    pub(super) async fn wait_for_end(&self) {
        let _ = self.end.acquire().await;
    }
}

/// All that the leader knows during one term.
///
/// Dropping it ends the term, and closes the channels to the server and to all coordinators.
pub(super) struct LeaderState {
    token: TermToken,
    began_at: Instant,
    /// The server's end of `requests`, until the term is announced to the server.
    request_receiver: Option<UnboundedReceiver<RpcRequest>>,
    /// The channel that takes other nodes' requests to the server.
    requests: UnboundedSender<RpcRequest>,
    pub(super) workers: WorkerRegistry,
    pub(super) deployments: BTreeMap<DeploymentId, ActiveDeployment>,
}

impl Drop for LeaderState {
    fn drop(&mut self) {
        self.token.end.close();
    }
}

/// The outcome of checking whether one deployment should move.
#[derive(Default)]
struct PlacementReview {
    should_move: bool,
    /// The new workers that the check has taken into account.
    considered: Vec<NodeId>,
}

impl LeaderState {
    pub(super) fn new(leader: Member) -> Self {
        let (requests, request_receiver) = unbounded_channel();
        let token = TermToken {
            leader: leader.clone(),
            end: Arc::new(Semaphore::new(0)),
        };
        Self {
            token,
            began_at: Instant::now(),
            request_receiver: Some(request_receiver),
            requests,
            workers: WorkerRegistry::new(leader),
            deployments: BTreeMap::new(),
        }
    }

    pub(super) fn token(&self) -> TermToken {
        self.token.clone()
    }

    /// Returns the server's end of the requests, once only: when all members have reported, or when
    /// [`REGISTRATION_TIMEOUT`] has passed. The caller then announces the term to the server.
    pub(super) fn take_requests_when_ready(
        &mut self,
        view: &ClusterView,
    ) -> Option<UnboundedReceiver<RpcRequest>> {
        let is_available = |member| self.workers.is_available(member, view);
        let all_have_reported = view.members.iter().all(is_available);
        if all_have_reported || self.began_at.elapsed() >= REGISTRATION_TIMEOUT {
            self.request_receiver.take()
        } else {
            None
        }
    }

    /// Passes a request to the server. It is dropped if the term has not been announced yet.
    pub(super) fn submit_request(&self, request: RpcRequest) {
        let is_announced = self.request_receiver.is_none();
        if is_announced {
            let _ = self.requests.send(request);
        }
    }

    /// Passes a worker's message to its deployment's coordinator, if the deployment still runs.
    pub(super) fn on_deployment_message(&self, frame: Frame) {
        if let Some(deployment) = self.deployments.get(&frame.id) {
            deployment.notify(ClusterEvent::Message(frame.body));
        }
    }

    /// Fails the deployment in which one worker has lost another, and quarantines the lost one.
    pub(super) fn on_peer_lost(
        &mut self,
        reporter: NodeId,
        frame: &Frame,
        members: &[Member],
    ) -> io::Result<()> {
        let Some(deployment) = self.deployments.get_mut(&frame.id) else {
            return Ok(());
        };
        // Only the first loss counts. Both ends of a broken path may report it, each blaming the
        // other.
        if deployment.has_failed {
            return Ok(());
        }

        let PeerLost { peer, reason } = frame.decode()?;
        let reason = format!(
            "node `{reporter}` lost node `{peer}`: {reason}",
            reporter = member_name(members, reporter),
            peer = member_name(members, peer),
        );
        deployment.fail(reason.clone());

        // The leader is never quarantined, since every worker must reach it in any case.
        if members.first().is_some_and(|leader| leader.id != peer) {
            self.workers.quarantine(peer, reason);
        }
        Ok(())
    }

    /// Makes a worker unavailable, and fails all deployments that run on it.
    pub(super) fn on_link_lost(&mut self, worker: NodeId, reason: &str, members: &[Member]) {
        self.workers.record_link_failure(worker, reason);

        let name = member_name(members, worker);
        for deployment in self.deployments.values_mut() {
            if deployment.runs_on(worker) {
                deployment.fail(format!("node `{name}` was lost: {reason}"));
            }
        }
    }

    /// Returns the members that may get a job's actors. Each has the load of all deployments but
    /// `replaced`.
    pub(super) fn candidates<'a>(
        &self,
        view: &'a ClusterView,
        refusals: &Refusals,
        replaced: Option<DeploymentId>,
    ) -> Vec<Candidate<'a>> {
        let mut candidates = Vec::new();
        for member in view.members.iter() {
            let is_eligible = self.workers.is_available(member, view)
                && !self.workers.is_draining(member.id)
                && !refusals.contains(member.id);
            if is_eligible {
                candidates.push(Candidate {
                    member,
                    actors: self.actors_on(member.id, replaced),
                    is_last_resort: self.workers.is_quarantined(member.id),
                });
            }
        }
        candidates
    }

    /// Counts a worker's actors in all deployments but `excluded`.
    fn actors_on(&self, worker: NodeId, excluded: Option<DeploymentId>) -> usize {
        self.deployments
            .iter()
            .filter(|(id, _)| Some(**id) != excluded)
            .map(|(_, deployment)| deployment.actors_on(worker).all)
            .sum()
    }

    /// Tells a deployment to move if one of its workers is draining, or if it would use a worker
    /// that has come since it was placed.
    pub(super) fn rebalance(&mut self, view: &ClusterView) {
        let is_stable = view
            .members
            .iter()
            .filter_map(|member| self.workers.available_since(member, view).ok())
            .all(|since| since.elapsed() >= REBALANCE_DELAY);

        let ids: Vec<_> = self.deployments.keys().copied().collect();
        for id in ids {
            let review = self.review_placement(id, view, is_stable);
            if let Some(deployment) = self.deployments.get_mut(&id) {
                deployment.considered.extend(review.considered);
                if review.should_move {
                    deployment.rebalance();
                }
            }
        }
    }

    fn review_placement(
        &self,
        id: DeploymentId,
        view: &ClusterView,
        is_stable: bool,
    ) -> PlacementReview {
        let deployment = &self.deployments[&id];
        if deployment.is_rebalancing {
            return PlacementReview::default();
        }

        let mut workers = deployment.actor_counts.keys();
        if workers.any(|worker| self.workers.is_draining(*worker)) {
            return PlacementReview {
                should_move: true,
                considered: Vec::new(),
            };
        }

        let new_workers = self.new_workers(deployment, view);
        if !is_stable || new_workers.is_empty() {
            return PlacementReview::default();
        }

        let candidates = self.candidates(view, &deployment.refusals, Some(id));
        let placement = place(&deployment.chains, &candidates).unwrap_or_default();
        let mut chosen = placement.iter().flatten();
        PlacementReview {
            should_move: chosen.any(|member| new_workers.contains(&member.id)),
            considered: new_workers,
        }
    }

    /// Returns the sound workers that a deployment's placement has not had the choice of.
    fn new_workers(&self, deployment: &ActiveDeployment, view: &ClusterView) -> Vec<NodeId> {
        view.members
            .iter()
            .filter(|member| self.workers.is_available(member, view))
            .map(|member| member.id)
            .filter(|id| !self.workers.is_quarantined(*id) && !deployment.considered.contains(id))
            .collect()
    }

    /// Describes a member, all but whether it leads.
    pub(super) fn describe(&self, member: &Member, view: &ClusterView) -> NodeStatus {
        let counts = self
            .deployments
            .values()
            .map(|deployment| deployment.actors_on(member.id));
        NodeStatus {
            actors: counts.map(|count| count.shown).sum(),
            ..self.workers.describe(member, view)
        }
    }
}
