//! One instance's runs, and the merging that keeps them few.
//!
//! Runs of like size are merged, so an entry is rewritten about log₄ times, however small the
//! checkpoints are.

use std::{
    ops::Range,
    sync::{Arc, Weak},
};

use futures_util::FutureExt;
use lsm_tree::{Cache, InternalValue, Slice, ValueType};
use serde::{Deserialize, Serialize};
use tejo_core::{
    Error, Result,
    engine::{END_OF_TIME, Snapshot, StateFiles},
    unblock,
};
use tokio::task::JoinHandle;

use super::{
    entry,
    run::{self, Listing, Run, RunWriter, Shelf},
};

const FEWEST_TO_MERGE: usize = 4;
/// So that small runs need not wait for a large merge.
const MERGES_AT_ONCE: usize = 3;
/// With more, writing waits for merging.
const MOST_RUNS: usize = 24;

/// When the state in an entry's value was born, if such state can expire.
pub(super) type Birth = fn(&[u8]) -> Option<i64>;

/// What a checkpoint holds besides the files.
#[derive(Serialize, Deserialize)]
pub(super) struct Index {
    runs: Vec<Listing>,
    floors: [i64; 2],
}

/// What a merge may leave out.
#[derive(Clone, Copy)]
pub(super) struct Obsolete {
    /// For each clock, no timer before this is armed.
    pub(super) floors: [i64; 2],
    /// State that was born before this has expired. A key's birth never goes back, so what it hides
    /// has too.
    pub(super) born_before: i64,
}

/// Byte strings in one buffer.
#[derive(Default)]
pub(super) struct Arena {
    pub(super) bytes: Vec<u8>,
    /// Where each entry begins, where its key ends, and where it ends. State with no value is
    /// deleted.
    pub(super) entries: Vec<[usize; 3]>,
}

pub(super) struct Tree {
    /// The oldest first.
    runs: Vec<Arc<Run>>,
    merges: Vec<Merge>,
    shelf: Shelf,
    groups: Range<u16>,
    /// For filters and indexes.
    memory: usize,
    birth: Birth,
}

struct Merge {
    /// The merge gives up when this is dropped.
    inputs: Arc<Vec<Arc<Run>>>,
    task: JoinHandle<Result<Option<Arc<Run>>>>,
}

impl Tree {
    pub(super) fn new(
        depot: StateFiles,
        groups: Range<u16>,
        [memory, cache]: [usize; 2],
        birth: Birth,
    ) -> Self {
        let shelf = Shelf {
            depot,
            cache: Arc::new(Cache::with_capacity_bytes(cache as u64)),
        };
        Self {
            runs: Vec::new(),
            merges: Vec::new(),
            shelf,
            groups,
            memory,
            birth,
        }
    }

    /// Takes over its own groups from what instances have saved, without copying them. Gives the
    /// floors of the timers.
    pub(super) async fn restore(&mut self, saved: Vec<Index>) -> Result<[i64; 2]> {
        let floors = [0, 1].map(|clock| {
            saved
                .iter()
                .map(|index| index.floors[clock])
                .min()
                .unwrap_or(END_OF_TIME)
        });
        let groups = self.groups.clone();
        let shelf = self.shelf.clone();
        let listings = saved.into_iter().flat_map(|index| index.runs);
        let open = move |listing| {
            Some(
                Run::open(listing, &groups, &shelf)
                    .transpose()?
                    .map(Arc::new),
            )
        };
        self.runs = unblock(|| listings.filter_map(open).collect::<Result<_>>()).await?;
        Ok(floors)
    }

    pub(super) fn save(&self, floors: [i64; 2], snapshot: &mut Snapshot) -> Result {
        for file in self.runs.iter().flat_map(|run| &run.files) {
            snapshot.add_file(&file.lease, file.bytes);
        }
        let runs: Vec<_> = self.runs.iter().map(|run| run.listing()).collect();
        if runs.is_empty() {
            Ok(())
        } else {
            snapshot.put(&Index { runs, floors })
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn clear(&mut self) {
        (self.runs, self.merges) = Default::default();
    }

    /// The value of each key, if it has one.
    pub(super) async fn get(&self, keys: Arena) -> Result<Vec<Option<Slice>>> {
        let runs = self.runs.clone();
        let mut values = vec![None; keys.entries.len()];
        if runs.is_empty() || values.is_empty() {
            return Ok(values);
        }
        unblock(move || {
            let keys = keys
                .entries
                .iter()
                .map(|[start, end, _]| &keys.bytes[*start..*end]);
            let mut wanted: Vec<_> = keys
                .zip(&mut values)
                .map(|(key, value)| Some((key, run::hash(key), value)))
                .collect();
            for run in runs.iter().rev() {
                for place in &mut wanted {
                    if let Some((key, hash, value)) = place
                        && let Some(found) = run.get(key, *hash)?
                    {
                        **value = (!found.is_tombstone()).then_some(found.value);
                        *place = None;
                    }
                }
            }
            Ok(values)
        })
        .await
    }

    /// Up to `most` entries from a key on, as long as they are `wanted`, and the key that comes
    /// next.
    pub(super) async fn scan(
        &self,
        from: Vec<u8>,
        most: usize,
        wanted: impl Fn(&[u8]) -> bool + Send + 'static,
    ) -> Result<(Vec<InternalValue>, Option<Vec<u8>>)> {
        let runs = self.runs.clone();
        unblock(move || {
            let mut entries = Vec::new();
            let mut bytes = 0;
            for entry in run::newest(&runs, Some(&from)) {
                let entry = entry?;
                if entries.len() == most || bytes > 1 << 20 || !wanted(&entry.key.user_key) {
                    return Ok((entries, Some(entry.key.user_key.to_vec())));
                }
                bytes += entry.value.len();
                entries.extend(Some(entry).filter(|entry| !entry.is_tombstone()));
            }
            Ok((entries, None))
        })
        .await
    }

    /// Writes entries, in any order and each key once, as the newest run.
    pub(super) async fn write(&mut self, Arena { bytes, entries }: Arena) -> Result {
        if entries.is_empty() {
            return Ok(());
        }
        let groups = self.groups.clone();
        let shelf = self.shelf.clone();
        let birth = self.birth;
        let written = unblock(move || {
            let key = |[start, end, _]: &[usize; 3]| &bytes[*start..*end];
            let head = |key: &[u8]| {
                u128::from_be_bytes(std::array::from_fn(|at| key.get(at).copied().unwrap_or(0)))
            };
            let mut order: Vec<_> = entries
                .iter()
                .map(|entry| (head(key(entry)), entry))
                .collect();
            order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
            let mut writer = RunWriter::new(groups, usize::MAX, &shelf);
            for (_, entry @ [_, middle, end]) in order {
                let key = key(entry);
                let value = &bytes[*middle..*end];
                let kind = if value.is_empty() && entry::timer(key).is_none() {
                    ValueType::Tombstone
                } else {
                    ValueType::Value
                };
                writer.push(
                    InternalValue::from_components(key, value, 0, kind),
                    birth(value),
                )?;
            }
            writer.finish()
        });
        self.runs.extend(written.await?);
        Ok(())
    }

    /// Puts in the merges that have finished, and begins those that are due.
    pub(super) async fn tend(&mut self, obsolete: Obsolete) -> Result {
        loop {
            while let Some(done) = self
                .merges
                .iter()
                .position(|merge| merge.task.is_finished())
            {
                let Merge { inputs, task } = self.merges.swap_remove(done);
                self.replace(&inputs, task.await.map_err(Error::permanent)??);
            }
            while let Some(range) = self
                .choose(obsolete)
                .filter(|_| self.merges.len() < MERGES_AT_ONCE)
            {
                self.begin(range, obsolete);
            }
            if self.runs.len() <= MOST_RUNS || self.merges.is_empty() {
                return Ok(());
            }
            let (merged, done, _) = futures_util::future::select_all(
                self.merges
                    .iter_mut()
                    .map(|merge| (&mut merge.task).boxed()),
            )
            .await;
            let Merge { inputs, .. } = self.merges.swap_remove(done);
            self.replace(&inputs, merged.map_err(Error::permanent)??);
        }
    }

    fn replace(&mut self, inputs: &[Arc<Run>], merged: Option<Arc<Run>>) {
        if let Some(first) = self
            .runs
            .iter()
            .position(|run| Arc::ptr_eq(run, &inputs[0]))
        {
            self.runs.splice(first..first + inputs.len(), merged);
        }
    }

    /// Neighbours to merge, or one run to rewrite.
    fn choose(&self, obsolete: Obsolete) -> Option<Range<usize>> {
        let mut taken = self.merges.iter().flat_map(|merge| merge.inputs.iter());
        let is_free = |at: &usize| {
            !taken
                .clone()
                .any(|input| Arc::ptr_eq(input, &self.runs[*at]))
        };
        let neighbours = (0..self.runs.len())
            .rev()
            .filter(is_free)
            .find_map(|newest| {
                let mut sum = self.runs[newest].bytes();
                let older = (0..newest).rev().take_while(is_free).take_while(|at| {
                    let size = self.runs[*at].bytes();
                    sum += size;
                    size <= (sum - size) * 5 / 4 + (64 << 10)
                });
                Some(older.last()?..newest + 1).filter(|range| range.len() >= FEWEST_TO_MERGE)
            });
        let free = (0..self.runs.len()).filter(is_free);
        let half_expired = |at: &usize| {
            self.runs[*at]
                .born
                .is_some_and(|(first, last)| first.midpoint(last) < obsolete.born_before)
        };
        let alone = free.clone().find(half_expired);
        // The budget is lower than when they were written.
        let is_too_much = |at: &usize| {
            self.runs[*at].files.len() > 1 && self.runs[*at].resident() > self.memory + (8 << 20)
        };
        let heavy = free
            .clone()
            .find(is_too_much)
            .filter(|_| taken.next().is_none());
        neighbours.or(alone.or(heavy).map(|at| at..at + 1))
    }

    fn begin(&mut self, range: Range<usize>, obsolete: Obsolete) {
        let inputs = Arc::new(self.runs[range.clone()].to_vec());
        let is_bottom = range.start == 0;
        let others = self
            .runs
            .iter()
            .enumerate()
            .filter(|(at, _)| !range.contains(at))
            .map(|(_, run)| run.resident());
        let memory = (self.memory.saturating_sub(others.sum()) * 3 / 4).max(self.memory / 32);
        let wanted = Arc::downgrade(&inputs);
        let groups = self.groups.clone();
        let shelf = self.shelf.clone();
        let birth = self.birth;
        let task = tokio::task::spawn_blocking(move || {
            merge(
                &wanted,
                RunWriter::new(groups, memory, &shelf),
                is_bottom,
                obsolete,
                birth,
            )
        });
        self.merges.push(Merge { inputs, task });
    }
}

fn merge(
    wanted: &Weak<Vec<Arc<Run>>>,
    mut writer: RunWriter<'_>,
    is_bottom: bool,
    obsolete: Obsolete,
    birth: Birth,
) -> Result<Option<Arc<Run>>> {
    let runs = wanted
        .upgrade()
        .map(|runs| runs.to_vec())
        .unwrap_or_default();
    for entry in run::newest(&runs, None) {
        if wanted.strong_count() == 0 {
            return Ok(None);
        }
        let entry = entry?;
        let born = birth(&entry.value);
        let is_needed = match entry::timer(&entry.key.user_key) {
            Some((clock, time)) => time >= obsolete.floors[clock],
            None if entry.is_tombstone() => !is_bottom,
            None => born.is_none_or(|born| born >= obsolete.born_before),
        };
        if is_needed {
            writer.push(entry, born)?;
        }
    }
    writer.finish()
}
