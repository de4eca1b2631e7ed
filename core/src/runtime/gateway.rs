//! Carries requests from outside a job to the actors of its current deployment.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

use super::{
    deployment::{LocalDeployment, Mailboxes},
    task::{Mail, Mailbox},
};
use crate::{
    base::{Error, Result},
    channel::{OpenTaps, TapRequest},
    data::{IngestRequest, KeyQuery, ListedKey, RecordSample, Resend},
    job::Job,
    operator::Request,
};

/// The way to a job's actors, wherever they run. [`Monitor`](super::Monitor) describes the
/// requests.
///
/// A gateway outlives deployments. A request that no deployment answers fails with [`unanswered`].
#[async_trait]
pub(crate) trait JobGateway: Send + Sync {
    /// In a cluster, the name of the node on which the latest deployment has put an actor.
    fn node_of(&self, operator: usize, instance: usize) -> Option<String>;

    async fn post(&self, source: &str, bytes: Bytes, id: Option<String>) -> Result<u64>;

    async fn tap(&self, request: TapRequest) -> Vec<RecordSample>;

    async fn state(&self, operator: &str, key: &str) -> Result<Option<Value>>;

    async fn keys(&self, operator: &str, query: KeyQuery) -> Result<Vec<ListedKey>>;

    async fn resend(&self, resend: Resend) -> Result;
}

pub(crate) fn unanswered() -> Error {
    Error::interrupted("the pipeline ended or restarted before it could answer")
}

/// The gateway to the actors in this process.
pub(crate) struct LocalGateway {
    job: Arc<Job>,
    /// The mailboxes of the current deployment, which owns them.
    mailboxes: Mutex<Weak<Mailboxes>>,
    taps: OpenTaps,
}

impl LocalGateway {
    pub(crate) fn new(job: Arc<Job>) -> Self {
        Self {
            job,
            mailboxes: Mutex::default(),
            taps: OpenTaps::default(),
        }
    }

    /// Sends later requests to this deployment.
    pub(crate) fn attach(&self, deployment: &LocalDeployment) {
        *self.mailboxes.lock() = deployment.mailboxes();
    }

    /// Posts a request to each local instance of the operator with this id, if it is running.
    fn ask<A>(
        &self,
        id: &str,
        request: impl Fn(oneshot::Sender<A>) -> Request,
    ) -> Vec<oneshot::Receiver<A>> {
        let Some(operator) = self.job.plan().operator_number(id) else {
            return Vec::new();
        };
        let Some(mailboxes) = self.mailboxes.lock().upgrade() else {
            return Vec::new();
        };
        let post = |mailbox: &Mailbox| {
            let (sender, answer) = oneshot::channel();
            mailbox.post(Mail::Request(request(sender)));
            answer
        };
        mailboxes[operator].iter().map(post).collect()
    }
}

#[async_trait]
impl JobGateway for LocalGateway {
    fn node_of(&self, _: usize, _: usize) -> Option<String> {
        None
    }

    async fn post(&self, source: &str, bytes: Bytes, id: Option<String>) -> Result<u64> {
        let queues = &self.job.plan().settings.ingest_queues;
        let queue = queues.get(source).ok_or_else(unanswered)?;
        let (done, answer) = oneshot::channel();
        queue.offer(IngestRequest { bytes, id, done });
        answer.await.map_err(|_| unanswered())?
    }

    async fn tap(&self, request: TapRequest) -> Vec<RecordSample> {
        let channels = self
            .job
            .metrics
            .channels_between(&request.from, &request.to);
        if channels.is_empty() {
            return Vec::new();
        }
        let taps: Vec<_> = channels.iter().map(|channel| &channel.taps).collect();
        self.taps.sample(request, &taps).await
    }

    async fn state(&self, operator: &str, key: &str) -> Result<Option<Value>> {
        let answers = self.ask(operator, |answer| Request::State(key.to_owned(), answer));
        if answers.is_empty() {
            return Err(unanswered());
        }
        for answer in answers {
            if let Some(state) = answer.await.map_err(|_| unanswered())?? {
                return Ok(Some(state));
            }
        }
        Ok(None)
    }

    async fn keys(&self, operator: &str, query: KeyQuery) -> Result<Vec<ListedKey>> {
        let answers = self.ask(operator, |answer| Request::Keys(query.clone(), answer));
        if answers.is_empty() {
            return Err(unanswered());
        }
        let mut keys = Vec::new();
        for answer in answers {
            keys.extend(answer.await.map_err(|_| unanswered())??);
        }
        Ok(query.merge(keys))
    }

    async fn resend(&self, resend: Resend) -> Result {
        let mut answers = self.ask(&resend.source, |answer| {
            Request::Resend(resend.clone(), answer)
        });
        let answer = answers.pop().ok_or_else(unanswered)?;
        answer.await.map_err(|_| unanswered())?
    }
}
