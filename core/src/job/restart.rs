//! Whether something that failed may start again, and after how long.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::Job;
use crate::{
    base::{Error, ErrorKind, Result, Span},
    metrics::Restart,
    plan::Restarts,
    state::Fence,
};

#[derive(Default)]
pub(super) struct RestartHistory {
    /// The restarts that count towards the limit.
    recent: VecDeque<Instant>,
    latest: Option<Instant>,
    in_a_row: u32,
}

impl RestartHistory {
    /// Counts a restart towards the limit, unless there have been too many.
    fn admit(&mut self, policy: Restarts, now: Instant) -> bool {
        self.recent.retain(|&earlier| now - earlier < policy.within);
        let has_room = self.recent.len() < policy.limit as usize;
        self.recent.extend(has_room.then_some(now));
        has_room
    }

    /// The wait before a restart, which doubles with each in a row.
    fn delay(&mut self, policy: Restarts, now: Instant) -> Duration {
        // Running for longer than any wait counts as having recovered.
        if self
            .latest
            .replace(now)
            .is_none_or(|latest| now - latest > policy.longest_delay.saturating_mul(2))
        {
            self.in_a_row = 0;
        }
        let delay = policy
            .first_delay
            .saturating_mul(1 << self.in_a_row.min(30))
            .min(policy.longest_delay);
        self.in_a_row = self.in_a_row.saturating_add(1);
        delay - (delay / 2).mul_f64(fastrand::f64())
    }
}

/// Why something is restarted. The default limit counts only plain rollbacks, and one that the user
/// has set counts all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RestartReason {
    /// A connector has lost its server.
    Reconnection,
    Rollback,
    /// A rollback after which the record that caused a panic is set aside, so the pipeline has come
    /// a step further. `explains_earlier` is true if the rollback before was for the same panic,
    /// whose record was not known then.
    PoisonRecord {
        explains_earlier: bool,
    },
}

/// Speaks for the supervisor about the failures of one operator.
#[derive(Clone)]
pub(crate) struct Restarter {
    job: Arc<Job>,
    operator: usize,
}

impl Restarter {
    pub(crate) fn new(job: Arc<Job>, operator: usize) -> Self {
        Self { job, operator }
    }

    /// Records a restart and gives the wait before it, or gives the error that ends the pipeline.
    pub(crate) fn admit(&self, cause: &Error, reason: RestartReason) -> Result<Duration> {
        let plan = self.job.plan();
        let operator = &plan.operators[self.operator];
        let policy = operator.def.restarts.unwrap_or(plan.settings.restarts);
        let rolled_back = reason != RestartReason::Reconnection;
        let now = Instant::now();
        let restarts = &mut self.job.status.lock().restarts;
        let history = if rolled_back && operator.def.restarts.is_none() {
            &mut restarts.pipeline_history
        } else {
            &mut restarts.operator_histories[self.operator]
        };
        if policy.is_limit_set || reason == RestartReason::Rollback {
            if !history.admit(policy, now) {
                let within = Span(policy.within);
                return Err(Error::permanent(format!(
                    "{cause} (gave up after {limit} restarts within {within})",
                    limit = policy.limit
                )));
            }
        } else if reason
            == (RestartReason::PoisonRecord {
                explains_earlier: true,
            })
        {
            history.recent.pop_back();
        }
        // Waiting does nothing for a failure whose cause is a known record.
        let delay = if let RestartReason::PoisonRecord { .. } = reason {
            history.in_a_row = 0;
            Duration::ZERO
        } else {
            history.delay(policy, now)
        };
        tracing::warn!(
            pipeline = plan.name,
            operator = operator.id,
            rolled_back,
            "restarting after: {cause}"
        );
        let restart = Restart {
            at: self.job.now(),
            operator: Some(operator.id.clone()),
            cause: cause.to_string(),
            rolled_back,
        };
        restarts.record(restart, Some(self.operator));
        Ok(delay)
    }

    pub(crate) fn fence(&self) -> Fence {
        self.job.info.fence.clone()
    }

    pub(crate) fn set_outage(&self, outage: Option<&Error>) {
        for actor in &self.job.metrics.actors[self.operator] {
            *actor.outage.lock() = outage.map(Error::to_string);
        }
    }

    /// The connector has its connection again.
    pub(crate) fn recovered(&self) {
        if self.job.metrics.actors[self.operator]
            .iter()
            .any(|actor| actor.outage.lock().is_some())
        {
            let plan = self.job.plan();
            tracing::warn!(
                pipeline = plan.name,
                operator = plan.operators[self.operator].id,
                "connected again"
            );
        }
        self.set_outage(None);
    }

    /// Waits until a connector may try again after `cause`, or gives the error that ends the
    /// pipeline.
    pub(crate) async fn wait_to_retry(&self, cause: Error) -> Result {
        if cause.kind() != ErrorKind::Retryable {
            return Err(cause);
        }
        if !self.job.retries_connectors() {
            return Err(Error::permanent(cause));
        }
        self.set_outage(Some(&cause));
        tokio::time::sleep(self.admit(&cause, RestartReason::Reconnection)?).await;
        // A journal's writer outlives its deployment, and must not outlive the run.
        if self.job.status.has_ended() {
            return Err(Error::permanent(cause));
        }
        // Connecting again could shut out the connector of a later deployment.
        self.job.info.fence.confirm().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_longest_and_the_limit_holds_within_its_stretch() {
        let second = Duration::from_secs(1);
        let policy = Restarts::at_most(4, 60 * second).backoff(second, 4 * second);
        let mut history = RestartHistory::default();
        let start = Instant::now();
        for full in [1, 2, 4, 4] {
            assert!(history.admit(policy, start));
            let wait = history.delay(policy, start);
            assert!(
                (full * second / 2..=full * second).contains(&wait),
                "{wait:?} for {full}"
            );
        }
        assert!(!history.admit(policy, start + 59 * second));
        assert!(history.admit(policy, start + 60 * second));
        assert!(history.delay(policy, start + 60 * second) <= second);
    }
}
