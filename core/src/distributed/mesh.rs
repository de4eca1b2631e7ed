//! Where a deployment's actors are, the connections to their workers, and the calls that await an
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
    protocol::{RemoteCall, WorkerMessage, malformed},
    scheduler::Connection,
};
use crate::{base::Result, runtime::unanswered};

/// The workers of one deployment, as the leader or one of those workers sees them.
pub(super) struct Mesh {
    /// The number of the worker that has this mesh. `None` in the leader's, although the leader's
    /// node may be a worker too.
    this_worker: Option<usize>,
    /// By worker, the name of its node.
    pub(super) names: Vec<String>,
    /// By operator and instance, the worker that runs it.
    pub(super) placement: Vec<Vec<usize>>,
    /// By worker, the connection to it.
    pub(super) connections: Vec<Arc<dyn Connection>>,
    calls: Mutex<PendingCalls>,
}

/// The calls that await an answer, by id.
#[derive(Default)]
struct PendingCalls {
    last_id: u64,
    waiting: BTreeMap<u64, oneshot::Sender<Bytes>>,
    is_closed: bool,
}

/// Another worker of a deployment.
#[derive(Clone)]
pub(super) struct Peer {
    mesh: Arc<Mesh>,
    worker: usize,
}

impl Mesh {
    pub(super) fn new(
        this_worker: Option<usize>,
        names: Vec<String>,
        placement: Vec<Vec<usize>>,
        connections: Vec<Arc<dyn Connection>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            this_worker,
            names,
            placement,
            connections,
            calls: Mutex::default(),
        })
    }

    /// The name of the node that runs an actor.
    pub(super) fn node_of(&self, operator: usize, instance: usize) -> &str {
        &self.names[self.placement[operator][instance]]
    }

    pub(super) fn is_local(&self, operator: usize, instance: usize) -> bool {
        self.this_worker == Some(self.placement[operator][instance])
    }

    /// The worker with this number, unless that is this one.
    fn peer(self: &Arc<Self>, worker: usize) -> Option<Peer> {
        (self.this_worker != Some(worker)).then(|| Peer {
            mesh: self.clone(),
            worker,
        })
    }

    /// The worker that runs an actor, unless that is this one.
    pub(super) fn peer_of(self: &Arc<Self>, operator: usize, instance: usize) -> Option<Peer> {
        self.peer(self.placement[operator][instance])
    }

    /// The other workers that run instances of these operators, each once.
    pub(super) fn peers_of(self: &Arc<Self>, operators: &[usize]) -> Vec<Peer> {
        let workers: BTreeSet<_> = operators
            .iter()
            .flat_map(|operator| &self.placement[*operator])
            .collect();
        workers
            .into_iter()
            .filter_map(|worker| self.peer(*worker))
            .collect()
    }

    /// Hands an answer to the call that waits for it.
    pub(super) fn receive_reply(&self, id: u64, result: Bytes) {
        if let Some(caller) = self.calls.lock().waiting.remove(&id) {
            let _ = caller.send(result);
        }
    }

    /// The deployment is over, so all calls fail, those that wait and later ones.
    pub(super) fn close(&self) {
        *self.calls.lock() = PendingCalls {
            is_closed: true,
            ..PendingCalls::default()
        };
    }
}

impl Peer {
    pub(super) fn connection(&self) -> &dyn Connection {
        &*self.mesh.connections[self.worker]
    }

    /// Sends the call at once, whether or not the answer is awaited.
    pub(super) fn call<A: DeserializeOwned>(
        &self,
        call: RemoteCall,
    ) -> impl Future<Output = Result<A>> + use<A> {
        let (caller, answer) = oneshot::channel();
        let calls = &mut *self.mesh.calls.lock();
        if !calls.is_closed {
            calls.last_id += 1;
            calls.waiting.insert(calls.last_id, caller);
            let message = WorkerMessage::Call {
                from: self.mesh.this_worker,
                id: calls.last_id,
                call,
            };
            message.send(self.connection());
        }
        async {
            let bytes = answer.await.map_err(|_| unanswered())?;
            rmp_serde::from_slice(&bytes).map_err(malformed)?
        }
    }
}
