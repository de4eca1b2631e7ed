//! What lasts from a pipeline's start to its end, across its deployments.
//!
//! A *job* is one run of a pipeline. A *deployment* is one generation of its actors, and a failure
//! replaces that with the next. Nothing in this layer refers to actors or to connections, which
//! belong to a deployment.
//!
//! In a cluster the leader has a [`Job`] for the whole run, whose counters are copies. Each worker
//! has one for the time of one deployment.

mod diagnosis;
mod metrics;
mod observe;
mod poison;
mod restart;
mod status;
mod watchdog;

use std::sync::Arc;

use diagnosis::Diagnostics;
pub(crate) use metrics::InstanceChannel;
use metrics::JobMetrics;
pub(crate) use poison::{PoisonRecord, PoisonTracker};
pub(crate) use restart::{RestartReason, Restarter};
use status::JobStatus;
pub use watchdog::hung_actor;
pub(crate) use watchdog::{ActorName, ThreadActivity, run_watchdog};

use crate::{
    base::{Clock, Timestamp},
    data::PartitionIds,
    metrics::{Restart, State},
    plan::Plan,
    state::Fence,
};

/// The state that a job's supervisor, its actors and its observers share.
pub(crate) struct Job {
    pub(crate) info: JobInfo,
    pub(crate) metrics: JobMetrics,
    pub(crate) status: JobStatus,
    diagnostics: Diagnostics,
    /// The tracker of each operator, in the order of the plan.
    pub(crate) poison_trackers: Vec<PoisonTracker>,
}

/// What a job is given at its start.
pub(crate) struct JobInfo {
    pub(crate) plan: Arc<Plan>,
    pub(crate) clock: Clock,
    pub(crate) partition_ids: Arc<PartitionIds>,
    /// On a worker, the fence of its deployment's epoch. Elsewhere a fence that always passes.
    pub(crate) fence: Fence,
}

impl Job {
    pub(crate) fn new(plan: Plan, clock: Clock, fence: Fence) -> Arc<Self> {
        let plan = Arc::new(plan);
        Arc::new(Self {
            metrics: JobMetrics::new(plan.clone()),
            status: JobStatus::new(plan.operators.len()),
            diagnostics: Diagnostics::new(&plan),
            poison_trackers: plan
                .operators
                .iter()
                .map(|_| PoisonTracker::default())
                .collect(),
            info: JobInfo {
                plan,
                clock,
                partition_ids: Arc::default(),
                fence,
            },
        })
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.info.plan
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.info.clock.millis())
    }

    /// Whether a connector that cannot open is tried again. At a job's very first start it is not,
    /// so that a wrong host shows at once.
    pub(crate) fn retries_connectors(&self) -> bool {
        if self.plan().settings.pending_trial().is_some() {
            return false;
        }
        let status = self.status.lock();
        self.plan().settings.retry_at_start
            || status.state != State::Starting
            || status.checkpoints.resumed_from.is_some()
    }

    /// Logs that a cluster goes back to the last checkpoint, and lists that among the restarts.
    pub(crate) fn note_failover(&self, cause: String) {
        tracing::warn!(
            pipeline = self.plan().name,
            "going back to the last checkpoint: {cause}"
        );
        let restart = Restart {
            at: self.now(),
            operator: None,
            cause,
            rolled_back: true,
        };
        let restarts = &mut self.status.lock().restarts;
        restarts.record(restart, None);
        restarts.failovers += 1;
    }
}
