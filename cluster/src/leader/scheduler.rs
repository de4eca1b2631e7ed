//! Allocates workers to each deployment of a job, and releases them.
//!
//! The job's supervisor calls this from its own thread, while the node thread may be handling a
//! loss. The header of [`leader`](super) says why the leader's lock makes that safe.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use tejo_core::{
    Error, Result,
    cluster::{Allocation, ClusterStorage, Connection, OperatorChain, ResourceRequest, Scheduler},
};
use tokio::sync::mpsc::unbounded_channel;

use super::{
    Leader,
    deployment::{ActiveDeployment, ActorCount, Refusals},
    placement::{Candidate, Placement, place},
    state::{LeaderState, TermToken},
};
use crate::{
    membership::{Member, NodeId},
    transport::{DeployCommand, DeploymentId, Frame, FrameKind},
};

/// The scheduler for one run of a job, within one term.
#[derive(Clone)]
pub(super) struct JobScheduler {
    leader: Arc<Leader>,
    token: TermToken,
    /// What the workers build the pipeline from.
    job: Bytes,
    refusals: Refusals,
}

impl JobScheduler {
    pub(super) fn new(leader: Arc<Leader>, token: TermToken, job: Bytes) -> Self {
        Self {
            leader,
            token,
            job,
            refusals: Refusals::default(),
        }
    }

    /// Returns the locked state if it is that of this scheduler's term, and not of a later one.
    fn own_term<'a>(&self, term: &'a mut Option<LeaderState>) -> Result<&'a mut LeaderState> {
        match term {
            Some(state) if !self.token.has_ended() => Ok(state),
            _ => Err(Error::permanent("this node no longer leads")),
        }
    }

    /// A failure is an interruption, because a fitting worker may yet come.
    fn place<'a>(
        &self,
        request: &ResourceRequest,
        candidates: &[Candidate<'a>],
    ) -> Result<Placement<'a>> {
        place(&request.chains, candidates).map_err(|reason| {
            let mut sentences = vec![reason];
            sentences.extend(self.refusals.reasons());
            Error::interrupted(sentences.join(". "))
        })
    }

    /// Orders each worker to start, and returns the coordinator's connection to each.
    ///
    /// A worker's order and its connection use the same link, so the order arrives before any of
    /// the deployment's messages.
    fn deploy(&self, id: DeploymentId, workers: &[Member]) -> Vec<Arc<dyn Connection>> {
        let command = DeployCommand {
            job: self.job.clone(),
            leader: self.token.leader.clone(),
            workers: workers.to_vec(),
        };
        let frame = Frame::encode(FrameKind::Deploy, id, &command);

        let mut connections = Vec::new();
        for worker in workers {
            let link = self.leader.transport.connect(worker);
            link.send(frame.clone());
            connections.push(link.into_connection(FrameKind::ToWorker, id));
        }
        connections
    }

    /// Ends a deployment on its workers. `refusal` is the index of a worker that could not run the
    /// job, with its reason.
    fn release(&self, id: DeploymentId, workers: &[Member], refusal: Option<(usize, String)>) {
        let mut term = self.leader.term.lock();
        for worker in workers {
            // A worker that has lost its link from the leader ends the deployment by itself.
            if let Some(link) = self.leader.transport.existing_link(worker.id) {
                link.send(Frame::empty(FrameKind::Cancel, id));
            }
        }

        let Some(state) = term.as_mut() else {
            return;
        };
        state.deployments.remove(&id);
        if let Some((index, reason)) = refusal
            && let Some(worker) = workers.get(index)
        {
            state.workers.record_refusal(worker.id, reason.clone());
            self.refusals.insert(worker.id, reason);
        }
    }
}

impl Scheduler for JobScheduler {
    fn storage(&self) -> ClusterStorage {
        self.leader.storage.for_leader(&self.token.leader)
    }

    fn check(&self, request: &ResourceRequest) -> Result {
        let mut term = self.leader.term.lock();
        let state = self.own_term(&mut term)?;
        let view = self.leader.view();
        let candidates = state.candidates(&view, &self.refusals, None);
        self.place(request, &candidates)?;
        Ok(())
    }

    fn allocate(&self, request: &ResourceRequest) -> Result<Allocation> {
        let id = fastrand::u64(..);

        // The lock must be held until the workers have their orders.
        let mut term = self.leader.term.lock();
        let state = self.own_term(&mut term)?;
        let view = self.leader.view();
        let candidates = state.candidates(&view, &self.refusals, None);
        let placement = self.place(request, &candidates)?;

        let (event_sender, events) = unbounded_channel();
        let deployment = ActiveDeployment {
            events: event_sender,
            chains: request.chains.clone(),
            actor_counts: count_actors(&request.chains, &placement),
            refusals: self.refusals.clone(),
            considered: preferred_workers(&candidates),
            has_failed: false,
            is_rebalancing: false,
        };
        let workers: Vec<_> = view
            .members
            .iter()
            .filter(|member| deployment.runs_on(member.id))
            .cloned()
            .collect();
        state.deployments.insert(id, deployment);
        let connections = self.deploy(id, &workers);
        drop(term);

        let scheduler = self.clone();
        Ok(Allocation {
            names: workers.iter().map(|worker| worker.name.clone()).collect(),
            connections,
            placement: worker_indices(&placement, &workers),
            events,
            release: Box::new(move |refusal| scheduler.release(id, &workers, refusal)),
        })
    }
}

/// Counts the actors that each worker gets: one for each operator of each instance of a chain.
fn count_actors(
    chains: &[OperatorChain],
    placement: &Placement<'_>,
) -> BTreeMap<NodeId, ActorCount> {
    let mut counts = BTreeMap::<_, ActorCount>::new();
    for (chain, members) in chains.iter().zip(placement) {
        for member in members {
            let count = counts.entry(member.id).or_default();
            count.all += chain.length;
            count.shown += chain.shown_length;
        }
    }
    counts
}

/// Leaves out quarantined workers, so that each counts as new when its quarantine is over.
fn preferred_workers(candidates: &[Candidate<'_>]) -> BTreeSet<NodeId> {
    candidates
        .iter()
        .filter(|candidate| !candidate.is_last_resort)
        .map(|candidate| candidate.member.id)
        .collect()
}

/// Replaces each member in a placement by its index in `workers`, which are sorted by id.
fn worker_indices(placement: &Placement<'_>, workers: &[Member]) -> Vec<Vec<usize>> {
    let index_of = |member: &&Member| workers.partition_point(|worker| worker.id < member.id);
    placement
        .iter()
        .map(|members| members.iter().map(index_of).collect())
        .collect()
}
