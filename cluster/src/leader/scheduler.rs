//! The leader's deployments: which nodes get one, and when it should move.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tejo_core::{
    Error, Result,
    spread::{Allocation, ClusterEvent, ClusterStorage, OperatorChain, ResourceRequest, Scheduler},
};
use tokio::sync::{
    Semaphore,
    mpsc::{UnboundedSender, unbounded_channel},
};

use crate::{
    frame::{Frame, Kind},
    membership::Member,
    node::{Inner, State},
    placement::{Candidate, place},
    shares::Enlistment,
};

/// Pipelines spread onto a new node when no other has come for this long, so that several cost one
/// move.
const SETTLING: Duration = Duration::from_secs(3);

/// The nodes that could not run a job, and why.
type Unfit = Arc<Mutex<BTreeMap<u64, String>>>;

/// A deployment that is running.
pub(crate) struct Crew {
    heard: UnboundedSender<ClusterEvent>,
    chains: Vec<OperatorChain>,
    /// How many actors each of its nodes has.
    actors: BTreeMap<u64, usize>,
    unfit: Unfit,
    /// The nodes that it has had the choice of.
    considered: BTreeSet<u64>,
    pub(crate) is_lost: bool,
    is_moving: bool,
}

impl Crew {
    pub(crate) fn tell(&self, heard: ClusterEvent) {
        let _ = self.heard.send(heard);
    }

    pub(crate) fn lose(&mut self, what: String) {
        self.is_lost = true;
        self.tell(ClusterEvent::Lost(what));
    }

    pub(crate) fn has(&self, node: u64) -> bool {
        self.actors.contains_key(&node)
    }

    pub(crate) fn actors_on(&self, node: u64) -> usize {
        self.actors.get(&node).copied().unwrap_or(0)
    }
}

impl State {
    /// The members that may have a job's actors, with the load of all deployments but one.
    fn candidates(&self, unfit: &Unfit, without: Option<u64>) -> Vec<Candidate<'_>> {
        let (Some(reign), unfit) = (&self.reign, unfit.lock()) else {
            return Vec::new();
        };
        let candidate = |member| {
            self.standing(member)
                .ok()
                .filter(|_| !unfit.contains_key(&member.since))?;
            let subject = reign
                .subjects
                .get(&member.since)
                .filter(|subject| !subject.status.draining)?;
            let others = reign
                .crews
                .iter()
                .filter(|(address, _)| Some(**address) != without);
            Some(Candidate {
                member,
                actors: others.map(|(_, crew)| crew.actors_on(member.since)).sum(),
                is_last_resort: subject.shunned.is_some(),
            })
        };
        self.members.iter().filter_map(candidate).collect()
    }

    /// Has a deployment move if one of its nodes is draining, or if it would use one that has come
    /// since.
    pub(crate) fn review_placements(&mut self) {
        let Some(reign) = &self.reign else { return };
        let is_settled = self
            .members
            .iter()
            .filter_map(|member| self.standing(member).ok())
            .all(|since| since.elapsed() >= SETTLING);
        let is_new = |crew: &Crew, since: &u64| {
            reign
                .subjects
                .get(since)
                .is_some_and(|subject| subject.shunned.is_none())
                && !crew.considered.contains(since)
        };
        let mut verdicts = Vec::new();
        for (address, crew) in reign.crews.iter().filter(|(_, crew)| !crew.is_moving) {
            if crew.actors.keys().any(|since| {
                reign
                    .subjects
                    .get(since)
                    .is_some_and(|subject| subject.status.draining)
            }) {
                verdicts.push((*address, true, Vec::new()));
            } else if is_settled
                && self
                    .members
                    .iter()
                    .any(|member| is_new(crew, &member.since) && self.standing(member).is_ok())
            {
                let candidates = self.candidates(&crew.unfit, Some(*address));
                let moves = place(&crew.chains, &candidates).is_ok_and(|placed| {
                    placed
                        .iter()
                        .flatten()
                        .any(|member| is_new(crew, &member.since))
                });
                let seen = self
                    .members
                    .iter()
                    .filter(|member| is_new(crew, &member.since) && self.standing(member).is_ok());
                verdicts.push((*address, moves, seen.map(|member| member.since).collect()));
            }
        }
        for (address, moves, seen) in verdicts {
            let Some(crew) = self
                .reign
                .as_mut()
                .and_then(|reign| reign.crews.get_mut(&address))
            else {
                continue;
            };
            crew.considered.extend(seen);
            crew.is_moving = moves;
            if moves {
                crew.tell(ClusterEvent::Rebalance);
            }
        }
    }
}

pub(crate) struct JobFleet {
    node: Arc<Inner>,
    leader: Member,
    /// Closed when the term is over.
    end: Arc<Semaphore>,
    job: Bytes,
    unfit: Unfit,
}

impl JobFleet {
    pub(crate) fn new(node: Arc<Inner>, leader: Member, end: Arc<Semaphore>, job: Bytes) -> Self {
        Self {
            node,
            leader,
            end,
            job,
            unfit: Unfit::default(),
        }
    }

    fn place<'a>(
        &self,
        demand: &ResourceRequest,
        candidates: &[Candidate<'a>],
    ) -> Result<Vec<Vec<&'a Member>>> {
        if self.end.is_closed() {
            return Err(Error::permanent("this node no longer leads"));
        }
        let refusals = || {
            self.unfit
                .lock()
                .values()
                .map(|why| format!(". {why}"))
                .collect::<String>()
        };
        place(&demand.chains, candidates).map_err(|why| Error::interrupted(why + &refusals()))
    }
}

impl Scheduler for JobFleet {
    fn storage(&self) -> ClusterStorage {
        self.node.vault(Some(self.leader.clone()))
    }

    fn check(&self, demand: &ResourceRequest) -> Result {
        self.place(
            demand,
            &self.node.state.lock().candidates(&self.unfit, None),
        )
        .map(drop)
    }

    fn allocate(&self, demand: &ResourceRequest) -> Result<Allocation> {
        let state = &mut *self.node.state.lock();
        let address = fastrand::u64(..);
        let (teller, heard) = unbounded_channel();
        let candidates = state.candidates(&self.unfit, None);
        let placed = self.place(demand, &candidates)?;
        let mut actors = BTreeMap::new();
        for (chain, members) in demand.chains.iter().zip(&placed) {
            for member in members.iter() {
                *actors.entry(member.since).or_default() += chain.length;
            }
        }
        let parties: Vec<_> = state
            .members
            .iter()
            .filter(|member| actors.contains_key(&member.since))
            .cloned()
            .collect();
        let party = |member: &&Member| parties.partition_point(|party| party.since < member.since);
        let placement = placed
            .iter()
            .map(|members| members.iter().map(party).collect())
            .collect();
        let considered = candidates
            .iter()
            .filter(|candidate| !candidate.is_last_resort)
            .map(|candidate| candidate.member.since)
            .collect();

        let chains = demand.chains.clone();
        let unfit = self.unfit.clone();
        let crew = Crew {
            heard: teller,
            chains,
            actors,
            unfit,
            considered,
            is_lost: false,
            is_moving: false,
        };
        state
            .reign
            .iter_mut()
            .zip([crew])
            .for_each(|(reign, crew)| _ = reign.crews.insert(address, crew));
        let order = Frame::of(
            Kind::Enlist,
            address,
            &Enlistment {
                job: self.job.clone(),
                leader: self.leader.clone(),
                parties: parties.clone(),
            },
        );
        let enlist = |party| {
            let link = self.node.link(state, party);
            link.send(Frame {
                body: order.body.clone(),
                ..order
            });
            link.line(Kind::ToShare, address)
        };
        let lines = parties.iter().map(enlist).collect();
        let names = parties.iter().map(|party| party.name.clone()).collect();

        let node = self.node.clone();
        let unfit = self.unfit.clone();
        let dismiss = move |refusal: Option<(usize, String)>| {
            let state = &mut *node.state.lock();
            // Where a link is gone, so is the share.
            for link in parties
                .iter()
                .filter_map(|party| state.links.get(&party.since))
            {
                link.send(Frame::bare(Kind::Dismiss, address));
            }
            let Some(reign) = &mut state.reign else {
                return;
            };
            reign.crews.remove(&address);
            if let Some((party, why)) =
                refusal.and_then(|(party, why)| Some((parties.get(party)?, why)))
            {
                reign.subjects.entry(party.since).or_default().refusal = Some(why.clone());
                unfit.lock().insert(party.since, why);
            }
        };
        Ok(Allocation {
            names,
            connections: lines,
            placement,
            events: heard,
            release: Box::new(dismiss),
        })
    }
}
