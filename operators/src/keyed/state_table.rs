//! The keyed state that is in memory.
//!
//! Each key's state says when it is next due, and the timer queues are only an index of that. An
//! entry in them may be stale or early; it is never missing.

use std::collections::BTreeMap;

use foldhash::HashMap;
use smallvec::SmallVec;
use tejo_core::engine::END_OF_TIME;

use super::{Due, Logic};

/// A long loop over keys lets other actors run this often.
pub(super) const KEYS_PER_BREATH: usize = 4096;

pub(super) struct Table<L: Logic> {
    pub(super) slots: HashMap<L::Key, Slot<L::State>>,
    pub(super) timers: Timers<L::Key>,
}

#[derive(Default)]
pub(super) struct Slot<S> {
    pub(super) state: S,
    /// The times under which the key is in the timer queues.
    pub(super) armed: Due,
    /// For state on disk: whether it differs from what is there, and whether anything is.
    pub(super) is_changed: bool,
    pub(super) is_stored: bool,
}

pub(super) struct Timers<K>(pub(super) [BTreeMap<i64, SmallVec<[K; 1]>>; 2]);

impl<K: Clone> Timers<K> {
    pub(super) fn arm(&mut self, key: &K, armed: &mut Due, due: Due) {
        for (queue, (armed, due)) in self.0.iter_mut().zip(armed.0.iter_mut().zip(due.0)) {
            if due < *armed {
                *armed = due;
                queue.entry(due).or_default().push(key.clone());
            }
        }
    }

    pub(super) fn first(&self, clock: usize) -> i64 {
        self.0[clock]
            .first_key_value()
            .map_or(END_OF_TIME, |(time, _)| *time)
    }
}

impl<L: Logic> Table<L> {
    pub(super) fn new() -> Self {
        Self {
            slots: HashMap::default(),
            timers: Timers(Default::default()),
        }
    }

    pub(super) fn clear(&mut self) {
        self.slots.clear();
        self.timers = Timers(Default::default());
    }

    /// Adds state that has been restored.
    pub(super) fn put(&mut self, key: L::Key, state: L::State, due: Due) {
        let mut slot = Slot {
            state,
            armed: Due::NEVER,
            is_changed: true,
            is_stored: true,
        };
        self.timers.arm(&key, &mut slot.armed, due);
        self.slots.insert(key, slot);
    }
}
