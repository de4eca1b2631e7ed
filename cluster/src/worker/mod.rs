//! The shares of deployments that this node runs.

use std::{io, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tejo_core::{
    spread::{WorkerAssignment, run_worker},
    unblock,
};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::{
    frame::{Frame, Kind, invalid},
    membership::Member,
    node::{Inner, State},
};

/// An order to run one. It describes the nodes in full, because this one may not yet have read of
/// them in etcd.
#[derive(Serialize, Deserialize)]
pub(crate) struct Enlistment {
    pub(crate) job: Bytes,
    pub(crate) leader: Member,
    pub(crate) parties: Vec<Member>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Blame {
    pub(crate) lost: u64,
    pub(crate) why: String,
}

/// Dropping it ends the share.
pub(crate) struct Share {
    inbox: UnboundedSender<Bytes>,
    pub(crate) leader: Member,
    parties: Vec<u64>,
}

impl Share {
    pub(crate) fn give(&self, message: Bytes) {
        let _ = self.inbox.send(message);
    }

    pub(crate) fn involves(&self, peer: u64) -> bool {
        self.leader.since == peer || self.parties.contains(&peer)
    }
}

impl Inner {
    pub(crate) fn enlist(
        self: &Arc<Self>,
        state: &mut State,
        address: u64,
        Enlistment {
            job,
            leader,
            parties,
        }: Enlistment,
    ) -> io::Result<()> {
        let party = parties
            .iter()
            .position(|party| party.since == state.since());
        let (party, build) = party
            .zip(self.build.get().cloned())
            .ok_or_else(|| invalid("it enlisted another node"))?;
        let (sender, inbox) = unbounded_channel();
        let seat = WorkerAssignment {
            worker: party,
            connections: parties
                .iter()
                .map(|party| self.link(state, party).line(Kind::ToShare, address))
                .collect(),
            leader: self.link(state, &leader).line(Kind::ToLeader, address),
            inbox,
            storage: self.vault(None),
        };
        state.shares.insert(
            address,
            Share {
                inbox: sender,
                leader,
                parties: parties.iter().map(|party| party.since).collect(),
            },
        );
        state.running_shares += 1;
        let node = self.clone();
        tokio::task::spawn_local(async move {
            run_worker(unblock(move || build(&job)).await, seat).await;
            node.state.lock().running_shares -= 1;
        });
        Ok(())
    }

    /// Ends the shares that cannot go on without a node, and tells their leaders.
    pub(crate) fn abandon_shares(
        self: &Arc<Self>,
        state: &mut State,
        lost: u64,
        why: &str,
        is_hit: impl Fn(&Share) -> bool,
    ) {
        let hit: Vec<_> = state
            .shares
            .extract_if(.., |_, share| is_hit(share))
            .collect();
        for (address, Share { leader, .. }) in hit {
            self.link(state, &leader).send(Frame::of(
                Kind::Blame,
                address,
                &Blame {
                    lost,
                    why: why.to_owned(),
                },
            ));
        }
    }
}
