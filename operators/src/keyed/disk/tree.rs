//! One operator instance's log-structured merge tree: a list of sorted runs.
//!
//! The list of runs is the checkpoint. That is why Tejo keeps it, and does not use a complete
//! key-value store: a restore must go back to an earlier list, and a rescale must hand parts of it
//! to other instances. All reading and writing happens off the actors' threads.
//!
//! # Invariants
//!
//! - Of two runs that share a key group, the later in the list is the newer.
//! - A key's value is its entry in the newest run that has one.

use std::{ops::Range, sync::Arc};

use futures_util::future::select_all;
use lsm_tree::{Cache, InternalValue, Slice, ValueType};
use serde::{Deserialize, Serialize};
use tejo_core::{
    Error, Result,
    engine::{END_OF_TIME, Snapshot},
    unblock,
};
use tokio::task::{JoinError, JoinHandle};

use super::{
    buffer::EntryBuffer,
    compaction::{CompactionJob, CompactionPicker, Retention, ValueCreatedAt},
    entry::Timer,
    file::{self, FileStore, Storage},
    run::{self, RunManifest, RunWriter, SortedRun},
};
use crate::keyed::time::PerDomain;

/// Several compactions may run at once, so that small runs need not wait for a large merge.
const MAX_COMPACTIONS: usize = 3;

/// With more runs than this, the operator waits for compaction.
const MAX_RUNS: usize = 24;

/// A page of a scan ends once its values have more bytes than this.
const MAX_PAGE_BYTES: usize = 1 << 20;

/// What a checkpoint holds besides the files.
#[derive(Serialize, Deserialize)]
pub(super) struct TreeManifest {
    pub(super) runs: Vec<RunManifest>,
    /// For each domain, the time before which no timer is registered. Checkpoints hold this field
    /// as `floors`.
    #[serde(rename = "floors")]
    timer_floors: PerDomain<i64>,
}

/// The memory that a tree may use, in bytes.
pub(super) struct TreeMemory {
    /// For the Bloom filters and indexes that stay in memory.
    pub(super) indexes: usize,
    pub(super) block_cache: usize,
}

/// A part of the entries that a scan wants.
pub(super) struct ScanPage {
    pub(super) entries: Vec<InternalValue>,
    /// The key after this page, whether or not the scan wants it. `None` at the end of the tree.
    pub(super) next_key: Option<Vec<u8>>,
}

pub(super) struct LsmTree {
    /// The oldest run is first.
    runs: Vec<Arc<SortedRun>>,
    compactions: Vec<RunningCompaction>,
    storage: Storage,
    /// The key groups that this instance owns.
    groups: Range<u16>,
    index_budget: usize,
    created_at: ValueCreatedAt,
}

/// The run that replaces a compaction's inputs, if anything is left of them.
type CompactionOutput = Result<Option<Arc<SortedRun>>>;

struct RunningCompaction {
    /// Dropping this list cancels the compaction.
    inputs: Arc<Vec<Arc<SortedRun>>>,
    task: JoinHandle<CompactionOutput>,
}

impl LsmTree {
    pub(super) fn new(
        files: Arc<dyn FileStore>,
        groups: Range<u16>,
        memory: TreeMemory,
        created_at: ValueCreatedAt,
    ) -> Self {
        let block_cache = Arc::new(Cache::with_capacity_bytes(memory.block_cache as u64));
        Self {
            runs: Vec::new(),
            compactions: Vec::new(),
            storage: Storage { files, block_cache },
            groups,
            index_budget: memory.indexes,
            created_at,
        }
    }

    /// Takes over this instance's key groups from the trees that instances have saved, without
    /// copying any file. Returns the timer floors.
    pub(super) async fn restore(&mut self, manifests: Vec<TreeManifest>) -> Result<PerDomain<i64>> {
        let timer_floors = PerDomain::from_fn(|domain| {
            let floors = manifests.iter().map(|saved| saved.timer_floors[domain]);
            floors.min().unwrap_or(END_OF_TIME)
        });

        let groups = self.groups.clone();
        let storage = self.storage.clone();
        let open_runs = move || -> Result<_> {
            // The saved trees have no key group in common, so their order does not matter.
            let mut runs = Vec::new();
            for manifest in manifests.into_iter().flat_map(|saved| saved.runs) {
                if let Some(run) = SortedRun::open(manifest, &groups, &storage)? {
                    runs.push(Arc::new(run));
                }
            }
            Ok(runs)
        };
        self.runs = unblock(open_runs).await?;
        Ok(timer_floors)
    }

    /// Replaces all runs by the one that `write` makes of them. No compaction may be running.
    pub(super) async fn rewrite(
        &mut self,
        write: impl FnOnce(&[Arc<SortedRun>], &mut RunWriter<'_>) -> Result + Send + 'static,
    ) -> Result {
        let runs = self.runs.clone();
        let groups = self.groups.clone();
        let storage = self.storage.clone();
        let index_budget = self.index_budget * 3 / 4;
        let rewritten = unblock(move || {
            let mut writer = RunWriter::new(groups, index_budget, &storage);
            write(&runs, &mut writer)?;
            writer.finish()
        });
        self.runs = Vec::from_iter(rewritten.await?);
        Ok(())
    }

    pub(super) fn manifest(&self, timer_floors: PerDomain<i64>) -> TreeManifest {
        let runs = self.runs.iter().map(|run| run.manifest()).collect();
        TreeManifest { runs, timer_floors }
    }

    /// Adds the files and the manifest to a snapshot. An empty tree adds nothing, because a
    /// snapshot with no files is read as state in memory.
    pub(super) fn snapshot(&self, timer_floors: PerDomain<i64>, snapshot: &mut Snapshot) -> Result {
        if self.is_empty() {
            return Ok(());
        }
        for file in self.runs.iter().flat_map(|run| run.files()) {
            file.add_to(snapshot);
        }
        snapshot.put(&self.manifest(timer_floors))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Drops all runs, and cancels the compactions.
    pub(super) fn clear(&mut self) {
        self.runs.clear();
        self.compactions.clear();
    }

    /// The value of each key, if it has one.
    pub(super) async fn get(&self, keys: EntryBuffer) -> Result<Vec<Option<Slice>>> {
        if self.runs.is_empty() || keys.is_empty() {
            return Ok(vec![None; keys.len()]);
        }
        let runs = self.runs.clone();
        unblock(move || read_values(&runs, &keys)).await
    }

    /// Reads up to `max_entries` entries from a key on, for as long as their keys are wanted.
    pub(super) async fn scan(
        &self,
        from: Vec<u8>,
        max_entries: usize,
        is_wanted: impl Fn(&[u8]) -> bool + Send + 'static,
    ) -> Result<ScanPage> {
        let runs = self.runs.clone();
        unblock(move || read_page(&runs, &from, max_entries, is_wanted)).await
    }

    /// Writes entries as the newest run. They may be in any order, but each key must occur once.
    pub(super) async fn write(&mut self, entries: EntryBuffer) -> Result {
        if entries.is_empty() {
            return Ok(());
        }

        let groups = self.groups.clone();
        let storage = self.storage.clone();
        let created_at = self.created_at;
        let written = unblock(move || write_run(&entries, groups, &storage, created_at));
        if let Some(run) = written.await? {
            self.runs.push(run);
        }
        Ok(())
    }

    /// Installs the compactions that have finished, and starts those that are due. While there are
    /// too many runs, it also waits for compactions.
    pub(super) async fn compact(&mut self, retention: Retention) -> Result {
        loop {
            while let Some(finished) = self.finished_compaction() {
                let RunningCompaction { inputs, task } = self.compactions.swap_remove(finished);
                self.install(&inputs, task.await)?;
            }
            while self.compactions.len() < MAX_COMPACTIONS
                && let Some(positions) = self.picker().pick(retention)
            {
                self.start_compaction(positions, retention);
            }

            if self.runs.len() <= MAX_RUNS || self.compactions.is_empty() {
                return Ok(());
            }
            self.wait_for_compaction().await?;
        }
    }

    fn finished_compaction(&self) -> Option<usize> {
        self.compactions
            .iter()
            .position(|compaction| compaction.task.is_finished())
    }

    /// Waits until any compaction has finished, and installs it. At least one must be running.
    async fn wait_for_compaction(&mut self) -> Result {
        let tasks = self.compactions.iter_mut().map(|running| &mut running.task);
        let (outcome, finished, _) = select_all(tasks).await;
        let RunningCompaction { inputs, .. } = self.compactions.swap_remove(finished);
        self.install(&inputs, outcome)
    }

    /// Replaces a finished compaction's inputs by its output.
    fn install(
        &mut self,
        inputs: &[Arc<SortedRun>],
        outcome: Result<CompactionOutput, JoinError>,
    ) -> Result {
        let output = match outcome {
            Ok(output) => output?,
            Err(panic) => return Err(Error::permanent(&panic).with_source(panic)),
        };

        // Other compactions may have moved the inputs since this one started.
        let first = self
            .runs
            .iter()
            .position(|run| Arc::ptr_eq(run, &inputs[0]));
        if let Some(first) = first {
            self.runs.splice(first..first + inputs.len(), output);
        }
        Ok(())
    }

    fn picker(&self) -> CompactionPicker<'_> {
        let is_busy = |run| {
            let mut inputs = self.compactions.iter().flat_map(|running| &*running.inputs);
            inputs.any(|input| Arc::ptr_eq(input, run))
        };
        CompactionPicker {
            runs: &self.runs,
            is_busy: self.runs.iter().map(is_busy).collect(),
            index_budget: self.index_budget,
        }
    }

    fn start_compaction(&mut self, positions: Range<usize>, retention: Retention) {
        let inputs = Arc::new(self.runs[positions.clone()].to_vec());

        // The new run's indexes may take three quarters of the memory that the other runs leave.
        let used_by_others = index_memory(&self.runs) - index_memory(&inputs);
        let unused = self.index_budget.saturating_sub(used_by_others);
        let index_budget = (unused * 3 / 4).max(self.index_budget / 32);

        let job = CompactionJob {
            inputs: Arc::downgrade(&inputs),
            has_oldest_run: positions.start == 0,
            retention,
            created_at: self.created_at,
            groups: self.groups.clone(),
            index_budget,
            storage: self.storage.clone(),
        };
        let task = tokio::task::spawn_blocking(|| job.run());
        self.compactions.push(RunningCompaction { inputs, task });
    }
}

#[cfg(test)]
impl LsmTree {
    /// Compacts until nothing more is due, so that a test does not depend on timing.
    pub(super) async fn compact_fully(&mut self, retention: Retention) -> Result {
        self.compact(retention).await?;
        while !self.compactions.is_empty() {
            self.wait_for_compaction().await?;
            self.compact(retention).await?;
        }
        Ok(())
    }

    pub(super) fn runs(&self) -> &[Arc<SortedRun>] {
        &self.runs
    }
}

fn index_memory(runs: &[Arc<SortedRun>]) -> usize {
    runs.iter().map(|run| run.index_memory()).sum()
}

/// Looks all keys up in one run after another, from the newest to the oldest. It blocks.
fn read_values(runs: &[Arc<SortedRun>], keys: &EntryBuffer) -> Result<Vec<Option<Slice>>> {
    let mut values = vec![None; keys.len()];
    // Each key and its hash, until a run has answered for it.
    let mut pending: Vec<_> = keys
        .keys()
        .map(|key| Some((key, file::bloom_hash(key))))
        .collect();

    for run in runs.iter().rev() {
        for (lookup, value) in pending.iter_mut().zip(&mut values) {
            if let Some((key, hash)) = *lookup
                && let Some(found) = run.get(key, hash)?
            {
                *value = (!found.is_tombstone()).then_some(found.value);
                *lookup = None;
            }
        }
    }
    Ok(values)
}

/// The blocking part of [`LsmTree::scan`].
fn read_page(
    runs: &[Arc<SortedRun>],
    from: &[u8],
    max_entries: usize,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Result<ScanPage> {
    let mut page = ScanPage {
        entries: Vec::new(),
        next_key: None,
    };
    let mut value_bytes = 0;

    for entry in run::newest_entries(runs, Some(from)) {
        let entry = entry?;
        let is_full = page.entries.len() == max_entries || value_bytes > MAX_PAGE_BYTES;
        if is_full || !is_wanted(&entry.key.user_key) {
            page.next_key = Some(entry.key.user_key.to_vec());
            break;
        }

        value_bytes += entry.value.len();
        if !entry.is_tombstone() {
            page.entries.push(entry);
        }
    }
    Ok(page)
}

/// The blocking part of [`LsmTree::write`].
fn write_run(
    entries: &EntryBuffer,
    groups: Range<u16>,
    storage: &Storage,
    created_at: ValueCreatedAt,
) -> Result<Option<Arc<SortedRun>>> {
    // A flushed run is no larger than the table was, so its indexes always stay in memory.
    let mut writer = RunWriter::new(groups, usize::MAX, storage);
    for (key, value) in entries.sorted() {
        // A timer never has a value. A state's entry without one is a deletion.
        let value_type = if value.is_empty() && Timer::of_key(key).is_none() {
            ValueType::Tombstone
        } else {
            ValueType::Value
        };
        let entry = InternalValue::from_components(key, value, 0, value_type);
        writer.push(entry, created_at(value))?;
    }
    writer.finish()
}
