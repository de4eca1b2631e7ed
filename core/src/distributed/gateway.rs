//! Passes the requests that a job's leader gets on to the workers that can answer them.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{mesh::Mesh, protocol::RemoteCall};
use crate::{
    base::Result,
    channel::TapRequest,
    data::{KeyQuery, ListedKey, RecordSample, Resend},
    plan::Plan,
    runtime::{JobGateway, unanswered},
};

pub(super) struct LeaderGateway {
    plan: Arc<Plan>,
    /// The mesh of the latest deployment. The deployment closes it when it ends, after which it
    /// still says where the actors were.
    mesh: Mutex<Option<Arc<Mesh>>>,
}

impl LeaderGateway {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        Self {
            plan,
            mesh: Mutex::default(),
        }
    }

    /// Sends later requests to the workers of this mesh.
    pub(super) fn attach(&self, mesh: Arc<Mesh>) {
        *self.mesh.lock() = Some(mesh);
    }

    /// Calls each worker that has an instance of the operator with this id.
    fn call_workers<A: DeserializeOwned>(
        &self,
        id: &str,
        call: &dyn Fn() -> RemoteCall,
    ) -> FuturesUnordered<impl Future<Output = Result<A>> + use<A>> {
        let peers = match (&*self.mesh.lock(), self.plan.operator_number(id)) {
            (Some(mesh), Some(operator)) => mesh.peers_of(&[operator]),
            _ => Vec::new(),
        };
        peers.iter().map(|peer| peer.call(call())).collect()
    }
}

#[async_trait]
impl JobGateway for LeaderGateway {
    fn node_of(&self, operator: usize, instance: usize) -> Option<String> {
        let mesh = self.mesh.lock();
        Some(mesh.as_ref()?.node_of(operator, instance).to_owned())
    }

    async fn post(&self, source: &str, bytes: Bytes, id: Option<String>) -> Result<u64> {
        let call = || RemoteCall::Post {
            source: source.to_owned(),
            bytes: bytes.clone(),
            id: id.clone(),
        };
        let mut answers = self.call_workers(source, &call);
        answers.next().await.ok_or_else(unanswered)?
    }

    async fn tap(&self, request: TapRequest) -> Vec<RecordSample> {
        let TapRequest {
            ref from, count, ..
        } = request;
        let sender = from
            .split_once('/')
            .map_or(&**from, |(operator, _)| operator);
        let call = || RemoteCall::Tap(request.clone());
        let mut answers = self.call_workers::<Vec<_>>(sender, &call);

        let mut samples = Vec::new();
        while samples.len() < count
            && let Some(answer) = answers.next().await
        {
            samples.extend(answer.unwrap_or_default());
        }
        samples.truncate(count);
        samples
    }

    async fn state(&self, operator: &str, key: &str) -> Result<Option<Value>> {
        let call = || RemoteCall::State {
            operator: operator.to_owned(),
            key: key.to_owned(),
        };
        let answers: Vec<_> = self.call_workers(operator, &call).collect().await;

        // A worker that failed may be the one that has the key, so its error counts for more than
        // another's "not found".
        let weight = |answer: &Result<Option<Value>>| match answer {
            Ok(Some(_)) => 2,
            Err(_) => 1,
            Ok(None) => 0,
        };
        answers
            .into_iter()
            .max_by_key(weight)
            .ok_or_else(unanswered)?
    }

    async fn keys(&self, operator: &str, query: KeyQuery) -> Result<Vec<ListedKey>> {
        let call = || RemoteCall::Keys {
            operator: operator.to_owned(),
            query: query.clone(),
        };
        let mut answers = self.call_workers::<Vec<_>>(operator, &call);
        if answers.is_empty() {
            return Err(unanswered());
        }
        let mut keys = Vec::new();
        while let Some(answer) = answers.next().await {
            keys.extend(answer?);
        }
        Ok(query.merge(keys))
    }

    async fn resend(&self, resend: Resend) -> Result {
        let call = || RemoteCall::Resend(resend.clone());
        let mut answers = self.call_workers(&resend.source, &call);
        answers.next().await.ok_or_else(unanswered)?
    }
}
