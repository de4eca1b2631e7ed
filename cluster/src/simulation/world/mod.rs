//! All that is outside the nodes, and what is wrong with it just now.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use fastrand::Rng;
use parking_lot::Mutex;
use tejo_core::{Error, Result};
use tokio::{
    io::DuplexStream,
    sync::mpsc::UnboundedSender,
    time::{Instant, sleep},
};

use super::services::Keys;

pub(super) const NODES: usize = 3;

pub(super) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    Dead(usize),
    Terminated(usize),
    Frozen(usize),
    /// From everything.
    Isolated(usize),
    Cut(usize, usize),
    /// Connections between the two break, and lose what they carry.
    Reset(usize, usize),
    NoEtcd(usize),
    EtcdAway,
    StoreAway,
    /// Answers of etcd and the store are lost, and requests take effect long after they were given
    /// up.
    Flaky,
    /// The next node to take this [`Step`] is frozen just before it, past its lease.
    Trap(u8),
}

/// What a node does to the world.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Change,
    Put,
    Create,
    Delete,
    Acknowledge,
    Commit,
    Read,
    Fetch,
    Lease,
}

/// How many kinds can be trapped.
pub(super) const STEPS: u8 = Step::Lease as u8;

type Late = Box<dyn FnOnce(&mut World) + Send>;

pub(super) type Shared = Arc<Mutex<World>>;

pub(super) struct World {
    pub(super) rng: Rng,
    pub(super) began: Instant,
    faults: Vec<(Fault, Instant)>,
    late: Vec<(Instant, Late)>,
    pub(super) keys: Keys,
    pub(super) objects: BTreeMap<String, Bytes>,
    pub(super) listeners: [Option<UnboundedSender<DuplexStream>>; NODES],
    /// How many of the broker's messages are gone for good.
    pub(super) acknowledged: u64,
    pub(super) output: Vec<super::job::Row>,
    pub(super) letters: Option<Vec<serde_json::Value>>,
    pub(super) has_finished: bool,
    /// Invariants that were broken inside a node, where a panic would be caught.
    pub(super) violations: Vec<String>,
    pub(super) course: Vec<String>,
}

impl World {
    pub(super) fn new(rng: Rng) -> Shared {
        Arc::new(Mutex::new(Self {
            rng,
            began: Instant::now(),
            faults: Vec::new(),
            late: Vec::new(),
            keys: Keys::default(),
            objects: BTreeMap::new(),
            listeners: Default::default(),
            acknowledged: 0,
            output: Vec::new(),
            letters: None,
            has_finished: false,
            violations: Vec::new(),
            course: Vec::new(),
        }))
    }

    pub(super) fn note(&mut self, what: impl std::fmt::Display) {
        self.course
            .push(format!("{:>6} {what}", self.began.elapsed().as_millis()));
    }

    pub(super) fn begin(&mut self, fault: Fault, lasts: Duration) {
        self.note(format_args!("{fault:?} for {lasts:?}"));
        self.faults.push((
            fault,
            Instant::now()
                + if matches!(fault, Fault::Trap(_)) {
                    ms(60_000)
                } else {
                    lasts
                },
        ));
    }

    pub(super) fn has(&self, fault: Fault) -> bool {
        self.faults.iter().any(|(known, _)| *known == fault)
    }

    pub(super) fn between(&self, fault: fn(usize, usize) -> Fault, a: usize, b: usize) -> bool {
        self.has(fault(a, b)) || self.has(fault(b, a))
    }

    pub(super) fn is_cut(&self, a: usize, b: usize) -> bool {
        self.between(Fault::Cut, a, b)
            || self.has(Fault::Isolated(a))
            || self.has(Fault::Isolated(b))
    }

    pub(super) fn tick(&mut self) {
        let now = Instant::now();
        let is_away = self.has(Fault::EtcdAway);
        self.keys.age_leases(is_away);
        self.faults.retain(|(_, until)| *until > now);
        for (_, effect) in self
            .late
            .extract_if(.., |(at, _)| *at <= now)
            .collect::<Vec<_>>()
        {
            self.note("a request arrives late");
            effect(self);
        }
    }
}

/// The world as one node reaches it.
#[derive(Clone)]
pub(super) struct Access {
    pub(super) world: Shared,
    pub(super) node: usize,
}

impl Access {
    pub(super) fn new(world: &Shared, node: usize) -> Self {
        Self {
            world: world.clone(),
            node,
        }
    }

    pub(super) fn note(&self, what: impl std::fmt::Display) {
        self.world
            .lock()
            .note(format_args!("n{} {what}", self.node));
    }

    pub(super) async fn travel(&self) {
        let delay = ms(self.world.lock().rng.u64(1..8));
        sleep(delay).await;
    }

    /// A node that is frozen here has made its last check, and acts on that when it wakes.
    pub(super) async fn approach(&self, step: Step) {
        {
            let world = &mut *self.world.lock();
            if let Some(trap) = world
                .faults
                .iter()
                .position(|(fault, _)| *fault == Fault::Trap(step as u8))
            {
                world.faults.remove(trap);
                world.note(format_args!("n{} is trapped", self.node));
                let lasts = ms(world.rng.u64(5000..14_000));
                world.begin(Fault::Frozen(self.node), lasts);
            }
        }
        self.travel().await;
    }

    /// One request to etcd or the store.
    pub(super) async fn request<T: Send>(
        &self,
        step: Step,
        effect: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Result<T> {
        self.approach(step).await;
        let is_etcd = matches!(step, Step::Change | Step::Read | Step::Lease);
        let answer = {
            let world = &mut *self.world.lock();
            let away = if is_etcd {
                [Fault::EtcdAway, Fault::NoEtcd(self.node)]
            } else {
                [Fault::StoreAway; 2]
            };
            match if world.has(Fault::Flaky) {
                world.rng.u8(..8)
            } else {
                7
            } {
                _ if world.has(Fault::Isolated(self.node))
                    || away.into_iter().any(|fault| world.has(fault)) =>
                {
                    None
                }
                0 => {
                    effect(world);
                    None
                }
                1 => {
                    let at = Instant::now() + ms(world.rng.u64(1500..9000));
                    world.late.push((at, Box::new(|world| drop(effect(world)))));
                    None
                }
                _ => Some(effect(world)),
            }
        };
        match answer {
            Some(_) => self.travel().await,
            None => sleep(ms(1500)).await,
        }
        answer.ok_or_else(|| Error::interrupted("there was no answer"))
    }
}
