//! Whether something that failed may start again, and after how long.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::run::{Run, remember};
use crate::{Error, ErrorKind, Fence, Restart, Restarts, Result, Span};

#[derive(Default)]
pub(super) struct History {
    /// The restarts that count towards the limit.
    recent: VecDeque<Instant>,
    latest: Option<Instant>,
    in_a_row: u32,
}

impl History {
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
pub(super) enum Reason {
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
    run: Arc<Run>,
    node: usize,
}

impl Restarter {
    pub(super) fn new(run: Arc<Run>, node: usize) -> Self {
        Self { run, node }
    }

    /// Records a restart and gives the wait before it, or gives the error that ends the pipeline.
    pub(super) fn admit(&self, cause: &Error, reason: Reason) -> Result<Duration> {
        let plan = &self.run.plan;
        let node = &plan.nodes[self.node];
        let policy = node.def.restarts.unwrap_or(plan.settings.restarts);
        let rolled_back = reason != Reason::Reconnection;
        let account = if rolled_back && node.def.restarts.is_none() {
            plan.nodes.len()
        } else {
            self.node
        };
        let now = Instant::now();
        let mut status = self.run.status.lock();
        let history = &mut status.histories[account];
        if policy.is_limit_set || reason == Reason::Rollback {
            if !history.admit(policy, now) {
                let within = Span(policy.within);
                return Err(Error::permanent(format!(
                    "{cause} (gave up after {limit} restarts within {within})",
                    limit = policy.limit
                )));
            }
        } else if reason
            == (Reason::PoisonRecord {
                explains_earlier: true,
            })
        {
            history.recent.pop_back();
        }
        // Waiting does nothing for a failure whose cause is a known record.
        let delay = if let Reason::PoisonRecord { .. } = reason {
            history.in_a_row = 0;
            Duration::ZERO
        } else {
            history.delay(policy, now)
        };
        tracing::warn!(
            pipeline = plan.name,
            operator = node.id,
            rolled_back,
            "restarting after: {cause}"
        );
        let restart = Restart {
            at: self.run.now(),
            operator: Some(node.id.clone()),
            cause: cause.to_string(),
            rolled_back,
        };
        remember(&mut status.restarts, restart);
        status.restart_counts[self.node] += 1;
        Ok(delay)
    }

    pub(crate) fn fence(&self) -> Fence {
        self.run.fence.clone()
    }

    pub(super) fn set_outage(&self, outage: Option<&Error>) {
        for actor in &self.run.actors[self.node] {
            *actor.outage.lock() = outage.map(Error::to_string);
        }
    }

    /// The connector has its connection again.
    pub(crate) fn recovered(&self) {
        if self.run.actors[self.node]
            .iter()
            .any(|actor| actor.outage.lock().is_some())
        {
            let plan = &self.run.plan;
            tracing::warn!(
                pipeline = plan.name,
                operator = plan.nodes[self.node].id,
                "connected again"
            );
        }
        self.set_outage(None);
    }

    /// Waits until a connector may try again after `cause`, or gives the error that ends the
    /// pipeline.
    pub(crate) async fn pause(&self, cause: Error) -> Result {
        if cause.kind() != ErrorKind::Retryable {
            return Err(cause);
        }
        if !self.run.is_patient() {
            return Err(Error::permanent(cause));
        }
        self.set_outage(Some(&cause));
        tokio::time::sleep(self.admit(&cause, Reason::Reconnection)?).await;
        // A journal's writer outlives its deployment, and must not outlive the run.
        if self.run.status.lock().ran_for.is_some() {
            return Err(Error::permanent(cause));
        }
        // Connecting again could shut out the connector of a later deployment.
        self.run.fence.confirm().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_longest_and_the_limit_holds_within_its_stretch() {
        let second = Duration::from_secs(1);
        let policy = Restarts::at_most(4, 60 * second).backoff(second, 4 * second);
        let mut history = History::default();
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
