//! Where a deployment's actors are, the lines to their nodes, and the questions that await an
//! answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{
    Call, Connection,
    protocol::{Message, malformed},
};
use crate::{Result, runtime::monitor::unanswered, time::timeline::Herald};

pub(in crate::runtime) struct Mesh {
    /// `None` for the leader, whose own node may be a party too.
    pub(super) me: Option<usize>,
    pub(super) names: Vec<String>,
    pub(super) placement: Vec<Vec<usize>>,
    pub(super) lines: Vec<Arc<dyn Connection>>,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct Calls {
    next: u64,
    waiting: BTreeMap<u64, oneshot::Sender<Bytes>>,
    is_closed: bool,
}

/// Another node of a deployment.
#[derive(Clone)]
pub(crate) struct Party(Arc<Mesh>, usize);

impl Mesh {
    pub(super) fn new(
        me: Option<usize>,
        names: Vec<String>,
        placement: Vec<Vec<usize>>,
        lines: Vec<Arc<dyn Connection>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            me,
            names,
            placement,
            lines,
            calls: Mutex::default(),
        })
    }

    pub(in crate::runtime) fn name_of(&self, node: usize, instance: usize) -> &str {
        &self.names[self.placement[node][instance]]
    }

    /// Where an actor is, unless it is here.
    pub(in crate::runtime) fn elsewhere(
        self: &Arc<Self>,
        node: usize,
        instance: usize,
    ) -> Option<Party> {
        Some(self.placement[node][instance])
            .filter(|party| self.me != Some(*party))
            .map(|party| Party(self.clone(), party))
    }

    /// The other parties that have instances of these operators.
    pub(in crate::runtime) fn hosts(
        self: &Arc<Self>,
        nodes: impl Iterator<Item = usize>,
    ) -> Vec<Party> {
        let parties: BTreeSet<_> = nodes.flat_map(|node| &self.placement[node]).collect();
        parties
            .into_iter()
            .filter(|party| self.me != Some(**party))
            .map(|party| Party(self.clone(), *party))
            .collect()
    }

    /// For a source here that meets others, if any of those is elsewhere.
    pub(in crate::runtime) fn herald(
        self: &Arc<Self>,
        source: usize,
        met: impl Iterator<Item = usize>,
    ) -> Option<Herald> {
        let parties = Some(self.hosts(met)).filter(|parties| !parties.is_empty())?;
        Some(Box::new(move |reach| {
            for party in parties.iter() {
                Message::Reach { source, reach }.send(party.line());
            }
        }))
    }

    pub(super) fn hear_reply(&self, id: u64, result: Bytes) {
        self.calls
            .lock()
            .waiting
            .remove(&id)
            .into_iter()
            .for_each(|asker| _ = asker.send(result.clone()));
    }

    /// The deployment is over, so all questions fail.
    pub(super) fn close(&self) {
        *self.calls.lock() = Calls {
            is_closed: true,
            ..Calls::default()
        };
    }
}

impl Party {
    pub(super) fn line(&self) -> &dyn Connection {
        &*self.0.lines[self.1]
    }

    /// Asks at once, whether or not the answer is awaited.
    pub(crate) fn call<A: DeserializeOwned>(
        &self,
        call: Call,
    ) -> impl Future<Output = Result<A>> + use<A> {
        let (asker, answer) = oneshot::channel();
        let calls = &mut *self.0.calls.lock();
        if !calls.is_closed {
            calls.next += 1;
            calls.waiting.insert(calls.next, asker);
            Message::Call {
                from: self.0.me,
                id: calls.next,
                call,
            }
            .send(self.line());
        }
        async {
            rmp_serde::from_slice(&answer.await.map_err(|_| unanswered())?).map_err(malformed)?
        }
    }
}
