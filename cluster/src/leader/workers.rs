//! What the leader knows of each member as a worker, and whether it can be given actors.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tejo_core::cluster::NodeStatus;
use tokio::time::Instant;

use crate::{
    membership::{Member, NodeId},
    transport::StatusReport,
};

/// How long a worker is quarantined, after another has lost it while the leader has not.
const QUARANTINE_DURATION: Duration = Duration::from_secs(60);

/// A snapshot of the membership and the transport, on which the leader bases one decision.
pub(super) struct ClusterView {
    /// The members, the oldest first.
    pub(super) members: Arc<[Member]>,
    /// The members to which the leader's link is up.
    pub(super) connected: BTreeSet<NodeId>,
}

/// Returns the name of a member for a message, or `?` if it is not in the list.
pub(super) fn member_name(members: &[Member], id: NodeId) -> &str {
    let member = members.iter().find(|member| member.id == id);
    member.map_or("?", |member| &member.name)
}

/// The status of each worker during one term.
pub(super) struct WorkerRegistry {
    /// The leader itself, with which each worker must be compatible.
    leader: Member,
    workers: BTreeMap<NodeId, WorkerStatus>,
}

#[derive(Default)]
struct WorkerStatus {
    /// The worker's latest report.
    report: StatusReport,
    /// The time since which the worker has reported with no link breaking.
    reporting_since: Option<Instant>,
    /// Why a link between the worker and the leader last broke.
    link_failure: Option<String>,
    quarantine: Option<Quarantine>,
    /// Why the worker last could not run a job.
    last_refusal: Option<String>,
}

/// A time during which a worker gets only the actors that can go nowhere else.
struct Quarantine {
    until: Instant,
    reason: String,
}

impl WorkerRegistry {
    pub(super) fn new(leader: Member) -> Self {
        Self {
            leader,
            workers: BTreeMap::new(),
        }
    }

    pub(super) fn record_report(&mut self, worker: NodeId, report: StatusReport) {
        let status = self.workers.entry(worker).or_default();
        status.report = report;
        status.reporting_since.get_or_insert_with(Instant::now);
    }

    /// Makes a worker unavailable until its next report.
    pub(super) fn record_link_failure(&mut self, worker: NodeId, reason: &str) {
        let status = self.workers.entry(worker).or_default();
        status.reporting_since = None;
        status.link_failure = Some(reason.to_owned());
    }

    pub(super) fn record_refusal(&mut self, worker: NodeId, reason: String) {
        self.workers.entry(worker).or_default().last_refusal = Some(reason);
    }

    pub(super) fn quarantine(&mut self, worker: NodeId, reason: String) {
        let until = Instant::now() + QUARANTINE_DURATION;
        self.workers.entry(worker).or_default().quarantine = Some(Quarantine { until, reason });
    }

    /// Forgets the workers that have left, and lifts the quarantines that are over.
    pub(super) fn expire(&mut self, members: &[Member]) {
        self.workers.retain(|id, _| {
            let is_member = members.iter().any(|member| member.id == *id);
            // A worker can report before the leader has read of it in etcd.
            let has_just_joined = members.last().is_some_and(|newest| newest.id < *id);
            is_member || has_just_joined
        });

        let now = Instant::now();
        for status in self.workers.values_mut() {
            status
                .quarantine
                .take_if(|quarantine| quarantine.until <= now);
        }
    }

    pub(super) fn is_draining(&self, worker: NodeId) -> bool {
        let status = self.workers.get(&worker);
        status.is_some_and(|status| status.report.is_draining)
    }

    pub(super) fn is_quarantined(&self, worker: NodeId) -> bool {
        let status = self.workers.get(&worker);
        status.is_some_and(|status| status.quarantine.is_some())
    }

    /// Whether a member is compatible with the leader, and has working links both ways.
    pub(super) fn is_available(&self, member: &Member, view: &ClusterView) -> bool {
        self.available_since(member, view).is_ok()
    }

    /// Returns since when a member [is available](Self::is_available), or why it is not.
    pub(super) fn available_since(
        &self,
        member: &Member,
        view: &ClusterView,
    ) -> Result<Instant, String> {
        member.check_compatible(&self.leader)?;

        let status = self.workers.get(&member.id);
        if view.connected.contains(&member.id)
            && let Some(since) = status.and_then(|status| status.reporting_since)
        {
            return Ok(since);
        }

        let reason = status
            .and_then(|status| status.link_failure.as_deref())
            .unwrap_or("it has not been heard from");
        Err(format!("the leader has no link with this node: {reason}"))
    }

    /// Describes a member by its latest report, and by its gravest problem if it has any.
    pub(super) fn describe(&self, member: &Member, view: &ClusterView) -> NodeStatus {
        let never_reported = WorkerStatus::default();
        let status = self.workers.get(&member.id).unwrap_or(&never_reported);
        let problem = if let Err(reason) = self.available_since(member, view) {
            Some(reason)
        } else if let Some(quarantine) = &status.quarantine {
            Some(quarantine.reason.clone())
        } else {
            status.last_refusal.clone()
        };

        NodeStatus {
            problem,
            ..status.report.to_node_status(member)
        }
    }
}
