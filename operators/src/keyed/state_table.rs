//! The keyed state that is in memory, and its timer queues.
//!
//! # Invariants
//!
//! - A key's state says when the key is next due. The timer queues are only an index of that, so
//!   they are not part of a checkpoint.
//! - A timer in a queue may be stale or too early, but a timer that is needed is never missing.

use std::collections::BTreeMap;

use foldhash::HashMap;
use smallvec::SmallVec;
use tejo_core::engine::END_OF_TIME;

use super::time::{DueTimes, PerDomain, TimeDomain};

/// All state of an operator instance, or a cache of it if the state is on disk.
pub(super) struct StateTable<K, S> {
    pub(super) entries: HashMap<K, StateEntry<S>>,
    pub(super) timers: TimerQueues<K>,
}

/// One key's state in the table.
pub(super) struct StateEntry<S> {
    pub(super) state: S,
    /// The times under which the key is in the timer queues. Its timers of other times are stale.
    pub(super) registered: DueTimes,
    /// For state on disk: whether the entry has changed since it was read or written.
    pub(super) is_dirty: bool,
    /// For state on disk: whether the disk may hold a value of this key. If so, emptying the state
    /// must write a tombstone, or the old value would come back.
    pub(super) is_stored: bool,
}

impl<S: Default> Default for StateEntry<S> {
    fn default() -> Self {
        Self {
            state: S::default(),
            registered: DueTimes::NEVER,
            is_dirty: false,
            is_stored: false,
        }
    }
}

/// The keys whose timers have the same time.
pub(super) type TimerKeys<K> = SmallVec<[K; 1]>;

/// For each domain, the keys that have a timer, by the timer's time.
pub(super) struct TimerQueues<K> {
    queues: PerDomain<BTreeMap<i64, TimerKeys<K>>>,
}

impl<K: Clone> TimerQueues<K> {
    fn new() -> Self {
        Self {
            queues: PerDomain::from_fn(|_| BTreeMap::new()),
        }
    }

    /// Queues `key` in each domain where it is `due` before its `registered` time, and updates
    /// that time. A later due time needs no timer yet: it is queued when the earlier one fires.
    pub(super) fn register(&mut self, key: &K, registered: &mut DueTimes, due: DueTimes) {
        for domain in TimeDomain::ALL {
            let time = due[domain];
            if time < registered[domain] {
                registered[domain] = time;
                let keys = self.queues[domain].entry(time).or_default();
                keys.push(key.clone());
            }
        }
    }

    /// The time of the domain's first timer, or `END_OF_TIME` if there is none.
    pub(super) fn first_time(&self, domain: TimeDomain) -> i64 {
        self.queues[domain]
            .first_key_value()
            .map_or(END_OF_TIME, |(time, _)| *time)
    }

    /// Removes the domain's earliest timers if they are due by `until`. Returns their time and
    /// keys.
    pub(super) fn pop_due(
        &mut self,
        domain: TimeDomain,
        until: i64,
    ) -> Option<(i64, TimerKeys<K>)> {
        let first = self.queues[domain].first_entry()?;
        (*first.key() <= until).then(|| first.remove_entry())
    }
}

impl<K: tejo_core::Key, S> StateTable<K, S> {
    pub(super) fn new() -> Self {
        Self {
            entries: HashMap::default(),
            timers: TimerQueues::new(),
        }
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.timers = TimerQueues::new();
    }

    /// Adds state that comes from a checkpoint or from a list of known keys.
    pub(super) fn insert_restored(&mut self, key: K, state: S, due: DueTimes) {
        let mut entry = StateEntry {
            state,
            registered: DueTimes::NEVER,
            is_dirty: true,
            is_stored: true,
        };
        self.timers.register(&key, &mut entry.registered, due);
        self.entries.insert(key, entry);
    }
}
