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
    Connection,
    protocol::{RemoteCall, WorkerMessage, malformed},
};
use crate::{base::Result, operator::ProgressBroadcaster, runtime::unanswered};

pub(crate) struct Mesh {
    /// `None` for the leader, whose own node may be a party too.
    pub(crate) me: Option<usize>,
    pub(crate) names: Vec<String>,
    pub(crate) placement: Vec<Vec<usize>>,
    pub(crate) connections: Vec<Arc<dyn Connection>>,
    calls: Mutex<PendingCalls>,
}

#[derive(Default)]
struct PendingCalls {
    next: u64,
    waiting: BTreeMap<u64, oneshot::Sender<Bytes>>,
    is_closed: bool,
}

/// Another node of a deployment.
#[derive(Clone)]
pub(crate) struct Peer(Arc<Mesh>, usize);

impl Mesh {
    pub(crate) fn new(
        me: Option<usize>,
        names: Vec<String>,
        placement: Vec<Vec<usize>>,
        connections: Vec<Arc<dyn Connection>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            me,
            names,
            placement,
            connections,
            calls: Mutex::default(),
        })
    }

    pub(crate) fn name_of(&self, operator: usize, instance: usize) -> &str {
        &self.names[self.placement[operator][instance]]
    }

    /// Where an actor is, unless it is here.
    pub(crate) fn elsewhere(self: &Arc<Self>, operator: usize, instance: usize) -> Option<Peer> {
        Some(self.placement[operator][instance])
            .filter(|worker| self.me != Some(*worker))
            .map(|worker| Peer(self.clone(), worker))
    }

    /// The other parties that have instances of these operators.
    pub(crate) fn hosts(self: &Arc<Self>, operators: impl Iterator<Item = usize>) -> Vec<Peer> {
        let workers: BTreeSet<_> = operators
            .flat_map(|operator| &self.placement[operator])
            .collect();
        workers
            .into_iter()
            .filter(|worker| self.me != Some(**worker))
            .map(|worker| Peer(self.clone(), *worker))
            .collect()
    }

    /// For a source here that meets others, if any of those is elsewhere.
    pub(crate) fn broadcaster(
        self: &Arc<Self>,
        source: usize,
        met: impl Iterator<Item = usize>,
    ) -> Option<ProgressBroadcaster> {
        let workers = Some(self.hosts(met)).filter(|workers| !workers.is_empty())?;
        Some(Box::new(move |progress| {
            for worker in workers.iter() {
                WorkerMessage::Progress { source, progress }.send(worker.connection());
            }
        }))
    }

    pub(crate) fn receive_reply(&self, id: u64, result: Bytes) {
        self.calls
            .lock()
            .waiting
            .remove(&id)
            .into_iter()
            .for_each(|asker| _ = asker.send(result.clone()));
    }

    /// The deployment is over, so all questions fail.
    pub(crate) fn close(&self) {
        *self.calls.lock() = PendingCalls {
            is_closed: true,
            ..PendingCalls::default()
        };
    }
}

impl Peer {
    pub(crate) fn connection(&self) -> &dyn Connection {
        &*self.0.connections[self.1]
    }

    /// Asks at once, whether or not the answer is awaited.
    pub(crate) fn call<A: DeserializeOwned>(
        &self,
        call: RemoteCall,
    ) -> impl Future<Output = Result<A>> + use<A> {
        let (asker, answer) = oneshot::channel();
        let calls = &mut *self.0.calls.lock();
        if !calls.is_closed {
            calls.next += 1;
            calls.waiting.insert(calls.next, asker);
            WorkerMessage::Call {
                from: self.0.me,
                id: calls.next,
                call,
            }
            .send(self.connection());
        }
        async {
            rmp_serde::from_slice(&answer.await.map_err(|_| unanswered())?).map_err(malformed)?
        }
    }
}
