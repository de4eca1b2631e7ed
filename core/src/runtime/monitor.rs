//! Lets a server inspect a running pipeline, and send requests to its actors.

use std::{path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use serde_json::Value;

use super::{gateway::JobGateway, handle::Handle};
use crate::{
    base::{Error, Result},
    channel::TapRequest,
    data::{DeadLetter, KeyQuery, ListedKey, RecordSample, Resend},
    job::Job,
    metrics::Latencies,
    plan::{GraphDescription, OperatorSpec},
};

/// Looks into a running pipeline, and sends requests to its actors.
///
/// Nothing that is done through it holds up the pipeline, or waits for long inside it.
#[derive(Clone)]
pub struct Monitor {
    job: Arc<Job>,
    gateway: Arc<dyn JobGateway>,
}

/// Two monitors are equal if they look at the same run.
impl PartialEq for Monitor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.job, &other.job)
    }
}

impl Monitor {
    /// The monitor of the pipeline with this handle.
    pub fn of(handle: &Handle) -> Self {
        Self {
            job: handle.job.clone(),
            gateway: handle.gateway.clone(),
        }
    }

    /// Whether the pipeline has stopped, finished or failed, and so has let go of its state folder.
    pub fn has_ended(&self) -> bool {
        self.job.status.has_ended()
    }

    /// Why the pipeline failed.
    pub fn failure(&self) -> Option<Error> {
        self.job.status.lock().failure.clone()
    }

    /// The pipeline's graph.
    pub fn description(&self) -> GraphDescription {
        GraphDescription::of(self.job.plan())
    }

    /// The pipeline's state folder.
    pub fn state_dir(&self) -> Option<PathBuf> {
        self.job.plan().settings.state_dir.clone()
    }

    /// All latencies of this run.
    pub fn latencies(&self) -> Latencies {
        self.job.metrics.latencies()
    }

    fn dead_letter_operators(&self) -> impl Iterator<Item = &OperatorSpec> {
        let operators = self.job.plan().operators.iter();
        operators
            .filter(|operator| operator.after_dead_letters)
            .map(|operator| &operator.def.spec)
    }

    /// The file that the pipeline's dead letters go to.
    pub fn dead_letter_file(&self) -> Option<PathBuf> {
        self.dead_letter_operators()
            .find_map(|spec| spec.writes.first().cloned())
    }

    /// The dead letters that the pipeline keeps itself, if they have no sink.
    pub fn kept_dead_letters(&self) -> Option<Vec<DeadLetter>> {
        let has_sink = self.dead_letter_operators().any(|spec| spec.role.is_sink());
        (!has_sink).then(|| self.job.status.lock().dead_letters.clone())
    }

    /// Lists a failover that came before this run, and caused it.
    pub fn note_failover(&self, cause: &str) {
        self.job.note_failover(cause.to_owned());
    }

    /// Gives input to a source that has an ingest queue, and says how many lines that was once they
    /// are safe.
    ///
    /// After a retryable error none was taken. After an interruption that is not known.
    pub async fn ingest(&self, source: &str, bytes: Bytes, id: Option<String>) -> Result<u64> {
        self.gateway.post(source, bytes, id).await
    }

    /// Some records that pass between two actors or operators. `None` if no channel joins them.
    pub async fn sample_records(&self, request: TapRequest) -> Option<Vec<RecordSample>> {
        let TapRequest { from, to, .. } = &request;
        if self.job.metrics.channels_between(from, to).is_empty() {
            return None;
        }
        Some(self.gateway.tap(request).await)
    }

    /// Some of the keys that have state, in an operator that exposes it.
    pub async fn keys(&self, operator: &str, query: KeyQuery) -> Result<Vec<ListedKey>> {
        self.gateway.keys(operator, query).await
    }

    /// The number of the latest checkpoint that all sinks have committed in this run, or 0.
    pub fn committed_checkpoint(&self) -> u64 {
        self.job.status.lock().checkpoints.committed
    }

    /// The state of a key, in an operator that exposes it. It may be ahead of the latest
    /// checkpoint.
    pub async fn state(&self, operator: &str, key: &str) -> Result<Option<Value>> {
        self.gateway.state(operator, key).await
    }

    /// Whether the input of the source with this id has ended, so that it takes no record until the
    /// next start.
    pub fn has_source_ended(&self, source: &str) -> bool {
        let source = self.job.plan().operator_number(source);
        source.is_some_and(|source| self.job.status.lock().ended_sources.contains(&source))
    }

    /// Has a stop that was asked for take no longer than this from now.
    pub fn limit_stop(&self, limit: Duration) {
        self.job.status.limit_stop(limit);
    }

    /// Has a source give a record, in a partition of its own. It returns once a checkpoint covers
    /// that.
    pub async fn resend(&self, resend: Resend) -> Result {
        self.gateway.resend(resend).await
    }
}
