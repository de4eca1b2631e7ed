//! The closer look at a running pipeline that a server needs.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::oneshot;

use super::{
    handle::Handle,
    task::{Mail, Mailbox},
};
use crate::{
    base::{Error, Result},
    channel::{RecordSample, Tap},
    data::{DeadLetter, IngestRequest, Resend},
    distributed::RemoteCall,
    job::Run,
    metrics::Latencies,
    operator::Request,
    plan::Blueprint,
};

/// Nothing that is done through it holds up the pipeline, or waits for long inside it.
#[derive(Clone)]
pub struct Monitor(pub(crate) Arc<Run>);

/// Whether both look at the same run.
impl PartialEq for Monitor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

pub(crate) fn unanswered() -> Error {
    Error::interrupted("the pipeline ended or restarted before it could answer")
}

impl Monitor {
    /// Of the pipeline with this handle.
    pub fn of(handle: &Handle) -> Self {
        Self(handle.run.clone())
    }

    /// Whether it has stopped, finished or failed, and so has let go of its state folder.
    pub fn has_ended(&self) -> bool {
        self.0.status.lock().ran_for.is_some()
    }

    /// Why it failed.
    pub fn failure(&self) -> Option<Error> {
        self.0.status.lock().failure.clone()
    }

    /// Its graph.
    pub fn blueprint(&self) -> Blueprint {
        Blueprint::of(&self.0.plan)
    }

    /// Its state folder.
    pub fn state_dir(&self) -> Option<std::path::PathBuf> {
        self.0.plan.settings.state_dir.clone()
    }

    /// All latencies of this run.
    pub fn latencies(&self) -> Latencies {
        self.0.latencies()
    }

    /// The file that its dead letters go to.
    pub fn dead_letter_file(&self) -> Option<std::path::PathBuf> {
        let after = self
            .0
            .plan
            .operators
            .iter()
            .filter(|operator| operator.after_dead_letters);
        after
            .flat_map(|operator| &operator.def.spec.writes)
            .next()
            .cloned()
    }

    /// The dead letters that it keeps itself, if they have no sink.
    pub fn kept_dead_letters(&self) -> Option<Vec<DeadLetter>> {
        let has_sink = self
            .0
            .plan
            .operators
            .iter()
            .any(|operator| operator.after_dead_letters && operator.def.spec.role.is_sink());
        (!has_sink).then(|| self.0.status.lock().dead_letters.clone())
    }

    /// Lists a failover that came before this run, and caused it.
    pub fn note_failover(&self, cause: &str) {
        self.0.note_failover(cause.to_owned());
    }

    /// In a cluster, asks each node that has an instance of one of these operators.
    fn forward<A: DeserializeOwned>(
        &self,
        is_meant: impl Fn(&str) -> bool,
        call: impl Fn() -> RemoteCall,
    ) -> FuturesUnordered<impl Future<Output = Result<A>>> {
        let operators = self
            .0
            .plan
            .operators
            .iter()
            .enumerate()
            .filter(|(_, operator)| is_meant(&operator.id))
            .map(|(operator, _)| operator);
        let workers = self
            .0
            .mesh
            .lock()
            .as_ref()
            .map(|mesh| mesh.hosts(operators))
            .unwrap_or_default();
        workers
            .into_iter()
            .map(|worker| worker.call(call()))
            .collect()
    }

    /// Gives input to a source that has an inlet, and says how many lines that was once they are
    /// safe.
    ///
    /// After a retryable error none was taken. After an interruption that is not known.
    pub async fn post(&self, source: &str, bytes: Bytes, id: Option<String>) -> Result<u64> {
        if self.0.is_leader {
            let call = || RemoteCall::Post {
                source: source.to_owned(),
                bytes: bytes.clone(),
                id: id.clone(),
            };
            return self
                .forward(|id| id == source, call)
                .next()
                .await
                .ok_or_else(unanswered)?;
        }
        let (done, answer) = oneshot::channel();
        self.0
            .plan
            .settings
            .ingest_queues
            .get(source)
            .ok_or_else(unanswered)?
            .offer(IngestRequest { bytes, id, done });
        answer.await.map_err(|_| unanswered())?
    }

    /// Up to `count` records that pass between two actors or operators within `wait`. `None` if no
    /// channel joins them.
    pub async fn tap(
        &self,
        from: &str,
        to: &str,
        count: usize,
        wait: Duration,
    ) -> Option<Vec<RecordSample>> {
        let plan = &self.0.plan;
        let tap = Tap::new(count);
        let is = |name: &str, operator: usize, instance: usize| {
            name == plan.operators[operator].id || name == self.0.actor_id(operator, instance)
        };
        let edges = plan
            .edges
            .iter()
            .zip(&self.0.wires)
            .filter(|(edge, _)| from.starts_with(&plan.operators[edge.from].id));
        let wires = edges.flat_map(|(edge, wires)| {
            wires
                .iter()
                .filter(|wire| is(from, edge.from, wire.sender) && is(to, edge.to, wire.receiver))
        });
        if wires.map(|wire| wire.channel.taps.add(&tap)).count() == 0 {
            return None;
        }
        if !self.0.is_leader {
            let _ = tokio::time::timeout(wait, tap.filled()).await;
            return Some(tap.close());
        }
        let call = || RemoteCall::Tap {
            from: from.to_owned(),
            to: to.to_owned(),
            count,
            wait,
        };
        let mut answers = self.forward::<Vec<_>>(|id| from.split('/').next() == Some(id), call);
        let mut caught = Vec::new();
        while caught.len() < count
            && let Some(answer) = answers.next().await
        {
            caught.extend(answer.unwrap_or_default());
        }
        caught.truncate(count);
        Some(caught)
    }

    /// Posts a request to each instance of an operator.
    fn ask<A>(
        &self,
        operator: &str,
        request: impl Fn(oneshot::Sender<A>) -> Request,
    ) -> Vec<oneshot::Receiver<A>> {
        let operator = self
            .0
            .plan
            .operators
            .iter()
            .position(|planned| planned.id == operator);
        let mailboxes = self.0.mailboxes.lock();
        let post = |mailbox: &Mailbox| {
            let (sender, answer) = oneshot::channel();
            mailbox.post(Mail::Request(request(sender)));
            answer
        };
        operator
            .and_then(|operator| mailboxes.get(operator))
            .into_iter()
            .flatten()
            .map(post)
            .collect()
    }

    /// The state of a key, in an operator that exposes it. It may be ahead of the latest
    /// checkpoint.
    pub async fn state(&self, operator: &str, key: &str) -> Result<Option<Value>> {
        if self.0.is_leader {
            let call = || RemoteCall::State {
                operator: operator.to_owned(),
                key: key.to_owned(),
            };
            let answers: Vec<Result<Option<Value>>> =
                self.forward(|id| id == operator, call).collect().await;
            let telling = |answer: &Result<Option<Value>>| {
                answer
                    .as_ref()
                    .map_or(1, |found| 2 * u8::from(found.is_some()))
            };
            return answers
                .into_iter()
                .max_by_key(telling)
                .ok_or_else(unanswered)?;
        }
        let answers = self.ask(operator, |answer| Request::State(key.to_owned(), answer));
        let mut found = if answers.is_empty() {
            Err(unanswered())
        } else {
            Ok(None)
        };
        for answer in answers {
            found = answer.await.map_err(|_| unanswered())?;
            if found != Ok(None) {
                break;
            }
        }
        found
    }

    /// Whether the input of the source with this id has ended, so that it takes no record until the
    /// next start.
    pub fn has_source_ended(&self, source: &str) -> bool {
        self.0
            .status
            .lock()
            .ended_sources
            .iter()
            .any(|operator| self.0.plan.operators[*operator].id == source)
    }

    /// Has a stop that was asked for take no longer than this from now.
    pub fn limit_stop(&self, limit: Duration) {
        self.0.limit_stop(limit);
    }

    /// Has a source give a record, in a partition of its own. It returns once a checkpoint covers
    /// that.
    pub async fn resend(&self, resend: Resend) -> Result {
        if self.0.is_leader {
            let mut answers = self.forward(
                |id| id == resend.source,
                || RemoteCall::Resend(resend.clone()),
            );
            return answers.next().await.ok_or_else(unanswered)?;
        }
        let answer = self
            .ask(&resend.source, |answer| {
                Request::Resend(resend.clone(), answer)
            })
            .pop();
        answer
            .ok_or_else(unanswered)?
            .await
            .map_err(|_| unanswered())?
    }
}
