//! Keyed state on disk. The table in memory is then a cache, which is written back at checkpoints
//! and emptied when full.
//!
//! # Invariants
//!
//! - A key that is in the table has its truth there. One that is known to have no state may be
//!   there too, as empty.
//! - An armed timer is in the queues if its key is in the table, and otherwise on disk, at or after
//!   its clock's cursor.
//! - A timer on disk is never deleted. A stale one only has its key read for nothing, and merges
//!   leave out those that are past.

mod entry;
mod run;
mod tree;

use std::marker::PhantomData;

use tejo_core::{
    Result,
    engine::{Context, END_OF_TIME, NO_TIME, Restored, Setup, Snapshot, size_of_encoded},
};
use tree::{Arena, Obsolete, Tree};

use super::{
    Logic,
    state_table::{KEYS_PER_BREATH, Slot, Table},
};

/// Why a key was left out by [`Disk::fetch`].
pub(super) const TOO_LONG: &str =
    "its key has over 65,000 bytes, which is the limit for state on disk; use a shorter key";

pub(super) struct Disk<L> {
    tree: Tree,
    /// For each clock, the time of the first timer that has not been read, and the key from which
    /// to read on.
    cursors: [(i64, Vec<u8>); 2],
    /// For the table.
    memory: usize,
    /// About how much memory a key takes, and how many more may be used until that is judged again.
    weight: (usize, usize),
    logic: PhantomData<L>,
}

fn cursor(clock: usize, time: i64) -> (i64, Vec<u8>) {
    (time, entry::timer_prefix(clock, time).into())
}

impl<L: Logic> Disk<L> {
    /// The rest of `memory` is for what is being written.
    pub(super) fn new(setup: &Setup, memory: usize) -> Self {
        let birth = |value: &[u8]| {
            L::BORN.filter(|_| !value.is_empty())?(&entry::state::<L::State>(value).ok()?.1)
        };
        Self {
            tree: Tree::new(
                setup.state_files(),
                setup.key_groups(),
                [memory * 45 / 100, memory / 10],
                birth,
            ),
            cursors: [0, 1].map(|clock| cursor(clock, END_OF_TIME)),
            memory: memory / 5,
            weight: (0, 0),
            logic: PhantomData,
        }
    }

    pub(super) async fn restore(&mut self, restored: &Restored) -> Result {
        let saved = restored.on_disk().collect::<Result<Vec<_>>>()?;
        if !saved.is_empty() {
            let floors = self.tree.restore(saved).await?;
            self.cursors = [0, 1].map(|clock| cursor(clock, floors[clock]));
        }
        Ok(())
    }

    /// No timer of this clock that is only on disk is due before this.
    pub(super) fn next_timer(&self, clock: usize) -> i64 {
        self.cursors[clock].0
    }

    /// Has these keys be in the table, except any that is too long.
    pub(super) async fn fetch(&mut self, keys: &[L::Key], table: &mut Table<L>) -> Result {
        let mut missing = Vec::new();
        let mut wanted = Arena::default();
        for key in keys.iter().filter(|key| !table.slots.contains_key(key)) {
            let start = wanted.bytes.len();
            entry::put_key(&mut wanted.bytes, key)?;
            if wanted.bytes.len() - start <= entry::LONGEST_KEY {
                wanted
                    .entries
                    .push([start, wanted.bytes.len(), wanted.bytes.len()]);
                missing.push(key);
            }
        }
        for (key, value) in missing.into_iter().zip(self.tree.get(wanted).await?) {
            let slot = match value.map(|value| entry::state(&value)).transpose()? {
                Some((armed, state)) => {
                    let mut slot = Slot {
                        state,
                        is_stored: true,
                        ..Slot::default()
                    };
                    table.timers.arm(key, &mut slot.armed, armed);
                    slot
                }
                None => Slot::default(),
            };
            table.slots.insert(key.clone(), slot);
        }
        Ok(())
    }

    /// Fetches some of the keys whose timers on disk are due by `until`.
    pub(super) async fn fetch_due(
        &mut self,
        clock: usize,
        until: i64,
        table: &mut Table<L>,
    ) -> Result {
        let is_due = move |key: &[u8]| {
            entry::timer(key).is_some_and(|timer| timer.0 == clock && timer.1 <= until)
        };
        let (timers, next) = self
            .tree
            .scan(self.cursors[clock].1.clone(), 1024, is_due)
            .await?;
        let next = next
            .and_then(|key| Some((entry::timer(&key).filter(|timer| timer.0 == clock)?.1, key)));
        self.cursors[clock] = next.unwrap_or_else(|| cursor(clock, END_OF_TIME));
        let keys = timers
            .iter()
            .map(|timer| entry::key(&timer.key.user_key))
            .collect::<Result<Vec<_>>>()?;
        self.fetch(&keys, table).await
    }

    /// Empties the table if it has outgrown its memory. `using` keys are about to be used.
    pub(super) async fn make_room(
        &mut self,
        using: usize,
        table: &mut Table<L>,
        logic: &L,
        cx: &Context,
    ) -> Result {
        self.weight.1 = self.weight.1.saturating_sub(using);
        if self.weight.1 == 0 && !table.slots.is_empty() {
            let sample = table
                .slots
                .iter()
                .take(16)
                .map(|(key, slot)| size_of_encoded(&(key, &slot.state), 1 << 20));
            let encoded = sample.sum::<usize>() / table.slots.len().min(16);
            self.weight = (
                size_of::<(L::Key, Slot<L::State>)>() * 3 / 2 + encoded * 2,
                table.slots.len().min(8192),
            );
        }
        if table.slots.len() * self.weight.0 > self.memory {
            self.write_back(table, logic, cx).await?;
            for clock in 0..2 {
                self.cursors[clock] = cursor(clock, table.timers.first(clock))
                    .min(std::mem::take(&mut self.cursors[clock]));
            }
            table.clear();
            self.tend(table, logic, cx).await?;
        }
        Ok(())
    }

    async fn write_back(&mut self, table: &mut Table<L>, logic: &L, cx: &Context) -> Result {
        let Arena {
            mut bytes,
            mut entries,
        } = Arena::default();
        for (count, (key, slot)) in table
            .slots
            .iter_mut()
            .filter(|(_, slot)| slot.is_changed)
            .enumerate()
        {
            let was_stored = std::mem::replace(&mut slot.is_stored, !logic.is_empty(&slot.state));
            slot.is_changed = false;
            if was_stored || slot.is_stored {
                let start = bytes.len();
                entry::put_key(&mut bytes, key)?;
                let middle = bytes.len();
                if middle - start > entry::LONGEST_KEY {
                    return Err(tejo_core::Error::permanent(TOO_LONG).at("saved state"));
                }
                if slot.is_stored {
                    entry::put_state(&mut bytes, slot.armed, &slot.state)?;
                }
                entries.push([start, middle, bytes.len()]);
                for (clock, time) in slot
                    .armed
                    .0
                    .into_iter()
                    .enumerate()
                    .filter(|(_, time)| *time != END_OF_TIME)
                {
                    let timer = bytes.len();
                    bytes.extend(entry::timer_prefix(clock, time));
                    bytes.extend_from_within(start + 1..middle);
                    entries.push([timer, bytes.len(), bytes.len()]);
                }
            }
            if count % KEYS_PER_BREATH == 0 {
                cx.ready().await;
            }
        }
        self.tree.write(Arena { bytes, entries }).await
    }

    fn floors(&self, table: &Table<L>) -> [i64; 2] {
        [0, 1].map(|clock| self.next_timer(clock).min(table.timers.first(clock)))
    }

    /// Keeps the merging going.
    pub(super) async fn tend(&mut self, table: &Table<L>, logic: &L, cx: &Context) -> Result {
        let born_before = logic
            .lifetime()
            .map_or(NO_TIME, |lifetime| cx.now() - lifetime);
        self.tree
            .tend(Obsolete {
                floors: self.floors(table),
                born_before,
            })
            .await
    }

    pub(super) async fn save(
        &mut self,
        table: &mut Table<L>,
        logic: &L,
        snapshot: &mut Snapshot,
        cx: &Context,
    ) -> Result {
        self.write_back(table, logic, cx).await?;
        self.tree.save(self.floors(table), snapshot)
    }

    /// Gives each key on disk and its state to `take`, and then has none.
    pub(super) async fn drain(
        &mut self,
        mut take: impl AsyncFnMut(L::Key, L::State) -> Result,
    ) -> Result {
        let is_state = |key: &[u8]| key < &entry::STATES[1][..];
        let mut from = Some(entry::STATES[0].to_vec());
        while let Some(key) = from.filter(|key| is_state(key) && !self.tree.is_empty()) {
            let entries;
            (entries, from) = self.tree.scan(key, KEYS_PER_BREATH, is_state).await?;
            for found in entries {
                take(
                    entry::key(&found.key.user_key)?,
                    entry::state(&found.value)?.1,
                )
                .await?;
            }
        }
        self.clear();
        Ok(())
    }

    fn clear(&mut self) {
        self.tree.clear();
        self.cursors = [0, 1].map(|clock| cursor(clock, END_OF_TIME));
    }
}
