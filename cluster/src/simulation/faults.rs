//! The faults that can be injected, and the random schedules of them.

use std::{cmp::Reverse, time::Duration};

use fastrand::Rng;

use super::{NODE_COUNT, ms};

/// All faults begin within this time, which is as long as the input takes to come.
pub(super) const FAULT_WINDOW: Duration = Duration::from_secs(14);

/// Something that is wrong for a while. The numbers are the indices of nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// The process is killed.
    Dead(usize),
    /// The process is asked to stop, and hands over its work.
    Terminated(usize),
    /// The process does not run, and later goes on where it was.
    Frozen(usize),
    /// The node reaches nothing: no other node, nor etcd, nor the store.
    Isolated(usize),
    /// Nothing passes between the two nodes.
    Partition(usize, usize),
    /// Connections between the two nodes break, and lose what they carry.
    Reset(usize, usize),
    EtcdUnreachable(usize),
    EtcdDown,
    StoreDown,
    /// Some answers of etcd and the store are lost, and some requests take effect long after they
    /// were given up.
    Flaky,
    /// The next node to take this action is frozen just before it, for longer than its lease.
    Breakpoint(Action),
}

/// Something that a node does to the world.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Transact,
    ReadKey,
    /// A call about a lease, or a read of the members.
    Membership,
    PutObject,
    CreateObject,
    DeleteObjects,
    ReadObjects,
    /// An acknowledgement to the broker.
    Acknowledge,
    /// A commit to the output.
    Commit,
}

impl Action {
    /// The actions that a [`Fault::Breakpoint`] is set on.
    const BREAKPOINTS: [Self; 8] = [
        Self::Transact,
        Self::PutObject,
        Self::CreateObject,
        Self::DeleteObjects,
        Self::Acknowledge,
        Self::Commit,
        Self::ReadKey,
        Self::ReadObjects,
    ];

    pub(super) fn goes_to_etcd(self) -> bool {
        matches!(self, Self::Transact | Self::ReadKey | Self::Membership)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ScheduledFault {
    pub(super) fault: Fault,
    /// The time from the start of the run to the start of the fault.
    pub(super) start: Duration,
    pub(super) duration: Duration,
}

/// Returns the faults of one to six incidents, the latest first.
pub(super) fn random_schedule(rng: &mut Rng) -> Vec<ScheduledFault> {
    let mut schedule = Vec::new();
    for _ in 0..rng.usize(1..=6) {
        let start = ms(rng.u64(..FAULT_WINDOW.as_millis() as u64));
        let node = rng.usize(..NODE_COUNT);
        let other = (node + rng.usize(1..NODE_COUNT)) % NODE_COUNT;
        let is_short = rng.bool();
        let duration = if is_short {
            ms(rng.u64(..3000))
        } else {
            ms(rng.u64(3000..12_000))
        };

        for fault in random_incident(rng, node, other) {
            schedule.push(ScheduledFault {
                fault,
                start,
                duration,
            });
        }
    }

    schedule.sort_by_key(|scheduled| Reverse(scheduled.start));
    schedule
}

/// Returns faults that begin and end together.
fn random_incident(rng: &mut Rng, node: usize, other: usize) -> Vec<Fault> {
    match rng.u8(..16) {
        0 | 1 => vec![Fault::Dead(node)],
        2 => vec![Fault::Dead(node), Fault::Dead(other)],
        3 => (0..NODE_COUNT).map(Fault::Dead).collect(),
        // A loss of power: the others do not even see the connections close.
        4 => vec![Fault::Dead(node), Fault::Isolated(node)],
        5 => vec![Fault::Frozen(node)],
        6 => vec![Fault::Isolated(node)],
        7 => vec![Fault::Partition(node, other)],
        8 if rng.bool() => vec![Fault::Reset(node, other)],
        9 if rng.bool() => vec![Fault::EtcdUnreachable(node)],
        8 | 9 => vec![Fault::Terminated(node)],
        10 => vec![Fault::EtcdDown],
        11 => vec![Fault::StoreDown],
        12 => vec![Fault::Flaky],
        _ => {
            let index = rng.u8(..Action::BREAKPOINTS.len() as u8);
            vec![Fault::Breakpoint(Action::BREAKPOINTS[usize::from(index)])]
        }
    }
}
