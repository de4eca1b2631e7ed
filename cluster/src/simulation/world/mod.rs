//! The state of all that is outside the nodes, and the faults that are active in it.

mod keyspace;

use std::{collections::BTreeMap, fmt::Display, sync::Arc, time::Duration};

use bytes::Bytes;
use fastrand::Rng;
use keyspace::Keyspace;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{io::DuplexStream, sync::mpsc::UnboundedSender, time::Instant};

use super::{NODE_COUNT, faults::Fault};

/// How long a breakpoint waits for a node to reach it.
const BREAKPOINT_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) type SharedWorld = Arc<Mutex<World>>;

pub(super) struct World {
    pub(super) rng: Rng,
    pub(super) began_at: Instant,
    faults: Vec<ActiveFault>,
    delayed_requests: Vec<DelayedRequest>,
    pub(super) etcd: Keyspace,
    pub(super) objects: BTreeMap<String, Bytes>,
    /// For each node, the channel on which its latest process accepts connections.
    pub(super) listeners: [Option<UnboundedSender<DuplexStream>>; NODE_COUNT],
    /// The number of the broker's messages that are acknowledged, and so gone for good.
    pub(super) acknowledged: u64,
    /// The rows that the sink has committed.
    pub(super) output: Vec<OutputRow>,
    /// The records of the dead letters, if they could be read when the pipeline finished.
    pub(super) dead_letters: Option<Vec<serde_json::Value>>,
    pub(super) has_finished: bool,
    /// Invariants that were broken inside a node, where a panic would be caught.
    pub(super) violations: Vec<String>,
    /// One line for each event, with its time in milliseconds.
    pub(super) trace: Vec<String>,
}

/// The sum of one key's numbers in one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct OutputRow {
    pub(super) window_start: i64,
    pub(super) key: u64,
    pub(super) sum: u64,
}

struct ActiveFault {
    fault: Fault,
    until: Instant,
}

/// A request that takes effect after its sender has given it up.
struct DelayedRequest {
    arrives_at: Instant,
    effect: Box<dyn FnOnce(&mut World) + Send>,
}

impl World {
    pub(super) fn new(rng: Rng) -> SharedWorld {
        Arc::new(Mutex::new(Self {
            rng,
            began_at: Instant::now(),
            faults: Vec::new(),
            delayed_requests: Vec::new(),
            etcd: Keyspace::default(),
            objects: BTreeMap::new(),
            listeners: Default::default(),
            acknowledged: 0,
            output: Vec::new(),
            dead_letters: None,
            has_finished: false,
            violations: Vec::new(),
            trace: Vec::new(),
        }))
    }

    /// Adds a line to the trace.
    pub(super) fn log(&mut self, event: impl Display) {
        let millis = self.began_at.elapsed().as_millis();
        self.trace.push(format!("{millis:>6} {event}"));
    }

    pub(super) fn inject(&mut self, fault: Fault, duration: Duration) {
        self.log(format_args!("{fault:?} for {duration:?}"));
        let duration = match fault {
            Fault::Breakpoint(_) => BREAKPOINT_TIMEOUT,
            _ => duration,
        };
        let until = Instant::now() + duration;
        self.faults.push(ActiveFault { fault, until });
    }

    pub(super) fn has_fault(&self, fault: Fault) -> bool {
        self.faults.iter().any(|active| active.fault == fault)
    }

    /// Ends one occurrence of a fault, and returns whether there was one.
    pub(super) fn take_fault(&mut self, fault: Fault) -> bool {
        let Some(index) = self.faults.iter().position(|active| active.fault == fault) else {
            return false;
        };
        self.faults.remove(index);
        true
    }

    /// Whether connections between two nodes break.
    pub(super) fn is_reset(&self, a: usize, b: usize) -> bool {
        self.has_fault(Fault::Reset(a, b)) || self.has_fault(Fault::Reset(b, a))
    }

    /// Whether nothing passes between two nodes.
    pub(super) fn is_partitioned(&self, a: usize, b: usize) -> bool {
        self.has_fault(Fault::Partition(a, b))
            || self.has_fault(Fault::Partition(b, a))
            || self.has_fault(Fault::Isolated(a))
            || self.has_fault(Fault::Isolated(b))
    }

    /// Has a request take effect at the first tick after `delay`.
    pub(super) fn delay_request(
        &mut self,
        delay: Duration,
        effect: impl FnOnce(&mut World) + Send + 'static,
    ) {
        self.delayed_requests.push(DelayedRequest {
            arrives_at: Instant::now() + delay,
            effect: Box::new(effect),
        });
    }

    /// Lets time take its effect: leases and faults end, and delayed requests arrive.
    pub(super) fn tick(&mut self) {
        // etcd gives all leases their full time again when it comes back.
        if self.has_fault(Fault::EtcdDown) {
            self.etcd.renew_all_leases();
        }
        self.etcd.expire_leases();

        let now = Instant::now();
        self.faults.retain(|active| active.until > now);

        let arrived: Vec<_> = self
            .delayed_requests
            .extract_if(.., |request| request.arrives_at <= now)
            .collect();
        for request in arrived {
            self.log("a request arrives late");
            (request.effect)(self);
        }
    }
}
