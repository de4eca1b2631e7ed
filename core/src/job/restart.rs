//! Decides whether a failed connector or deployment may start again, and after how long.
//!
//! Delays grow exponentially, with jitter. A job fails when it exceeds its limit on restarts.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::Job;
use crate::{
    base::{Error, ErrorKind, Result, Span},
    metrics::{ActorMetrics, Restart},
    plan::Restarts,
    state::Fence,
};

/// The restarts that share one limit and one growing delay.
#[derive(Default)]
pub(super) struct RestartHistory {
    /// The times of the restarts that count towards the limit.
    recent: VecDeque<Instant>,
    /// The time of the latest restart that had a delay.
    latest: Option<Instant>,
    /// The number of restarts since the last recovery.
    in_a_row: u32,
}

impl RestartHistory {
    /// Counts a restart towards the limit, or returns false if there have been too many.
    fn admit(&mut self, policy: Restarts, now: Instant) -> bool {
        self.recent.retain(|&earlier| now - earlier < policy.within);
        let has_room = self.recent.len() < policy.limit as usize;
        if has_room {
            self.recent.push_back(now);
        }
        has_room
    }

    /// The delay before a restart, which doubles with each restart in a row.
    fn delay(&mut self, policy: Restarts, now: Instant) -> Duration {
        // Running for longer than any delay counts as having recovered.
        let recovery_time = policy.longest_delay.saturating_mul(2);
        if self
            .latest
            .is_none_or(|latest| now - latest > recovery_time)
        {
            self.in_a_row = 0;
        }
        self.latest = Some(now);

        let factor = 1 << self.in_a_row.min(30);
        let delay = policy
            .first_delay
            .saturating_mul(factor)
            .min(policy.longest_delay);
        self.in_a_row = self.in_a_row.saturating_add(1);

        let jitter = (delay / 2).mul_f64(fastrand::f64());
        delay - jitter
    }

    /// Returns the delay before a restart, or `None` if the restart would exceed the limit.
    fn schedule(
        &mut self,
        policy: Restarts,
        reason: RestartReason,
        now: Instant,
    ) -> Option<Duration> {
        if policy.is_limit_set || reason == RestartReason::Rollback {
            if !self.admit(policy, now) {
                return None;
            }
        } else if let RestartReason::PoisonRecord {
            explains_earlier: true,
        } = reason
        {
            // The rollback before has turned out to be for a poison record, so it does not count.
            self.recent.pop_back();
        }

        // Waiting does nothing for a failure whose cause is a known record.
        if let RestartReason::PoisonRecord { .. } = reason {
            self.in_a_row = 0;
            return Some(Duration::ZERO);
        }
        Some(self.delay(policy, now))
    }
}

/// Why something is restarted. The default limit counts only plain rollbacks, and one that the user
/// has set counts all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RestartReason {
    /// A connector has lost its server.
    Reconnection,
    /// An operator has failed, and the job goes back to its latest checkpoint.
    Rollback,
    /// A rollback after which the record that caused a panic is set aside, so the pipeline has come
    /// a step further. `explains_earlier` is true if the rollback before was for the same panic,
    /// whose record was not known then.
    PoisonRecord { explains_earlier: bool },
}

/// Applies the job's restart policy to the failures of one operator.
#[derive(Clone)]
pub(crate) struct Restarter {
    job: Arc<Job>,
    operator: usize,
}

impl Restarter {
    pub(crate) fn new(job: Arc<Job>, operator: usize) -> Self {
        Self { job, operator }
    }

    /// Records a restart and returns the delay before it, or returns the error that ends the job.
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
        let Some(delay) = history.schedule(policy, reason, now) else {
            return Err(Error::permanent(format!(
                "{cause} (gave up after {limit} restarts within {within})",
                limit = policy.limit,
                within = Span(policy.within)
            )));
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

    /// The metrics of a connector, which has one instance.
    pub(crate) fn metrics(&self) -> &ActorMetrics {
        &self.job.metrics.actors[self.operator][0]
    }

    /// Shows in the operator's metrics why its connector is reconnecting, or that it no longer is.
    pub(crate) fn set_outage(&self, outage: Option<&Error>) {
        for actor in &self.job.metrics.actors[self.operator] {
            *actor.outage.lock() = outage.map(Error::to_string);
        }
    }

    /// Ends the connector's outage, and logs that if there was one.
    pub(crate) fn recovered(&self) {
        let actors = &self.job.metrics.actors[self.operator];
        if actors.iter().any(|actor| actor.outage.lock().is_some()) {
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
        let delay = self.admit(&cause, RestartReason::Reconnection)?;
        tokio::time::sleep(delay).await;

        // A journal's writer outlives its deployment, and must not outlive the job.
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
    fn delays_double_up_to_the_longest_and_the_limit_holds_within_its_period() {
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
