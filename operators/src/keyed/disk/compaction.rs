//! Compaction: which runs to merge, and what a merge may drop.
//!
//! Compaction is size-tiered. Runs of similar size are merged, so an entry is rewritten about log₄
//! times, however small the checkpoints are. A tombstone is far smaller than what it hides, and
//! might never meet that. So all runs are merged once maps and lists have deleted a third of them.
//!
//! # Invariants
//!
//! - Only neighbouring runs are merged, so the runs stay in order of age.
//! - A run is the input of at most one compaction at a time.
//! - A tombstone is dropped only if the oldest run is among the inputs. Otherwise the value that it
//!   hides would come back.

use std::{
    ops::Range,
    sync::{Arc, Weak},
};

use lsm_tree::InternalValue;
use tejo_core::Result;

use super::{
    entry::Timer,
    file::Storage,
    run::{self, RunWriter, SortedRun},
};
use crate::keyed::time::PerDomain;

const MIN_RUNS_TO_MERGE: usize = 4;

/// Runs whose sizes differ by this little always count as similar.
const SIZE_SLACK_BYTES: u64 = 64 << 10;

/// A run is rewritten for its index's sake only if that exceeds the budget by this much.
const INDEX_SLACK_BYTES: usize = 8 << 20;

/// Returns when the state in an entry's value was created, if such state can expire.
pub(super) type ValueCreatedAt = fn(&[u8]) -> Option<i64>;

/// What a compaction must keep.
#[derive(Clone, Copy)]
pub(super) struct Retention {
    /// For each domain, the time before which no timer is registered.
    pub(super) timer_floors: PerDomain<i64>,
    /// State that was created before this time has expired. A key's creation time never goes back,
    /// so any older value that such state hides has expired too, and no tombstone is needed.
    pub(super) oldest_creation: i64,
}

/// Chooses the inputs of the next compaction.
pub(super) struct CompactionPicker<'a> {
    /// All runs, with the oldest first.
    pub(super) runs: &'a [Arc<SortedRun>],
    /// For each run, whether it is the input of a running compaction.
    pub(super) is_busy: Vec<bool>,
    /// The memory for the Bloom filters and indexes of all runs.
    pub(super) index_budget: usize,
}

impl CompactionPicker<'_> {
    /// The positions of the neighbours to merge, or of one run to rewrite.
    pub(super) fn pick(&self, retention: Retention) -> Option<Range<usize>> {
        if self.is_much_deleted() && !self.is_busy.contains(&true) {
            return Some(0..self.runs.len());
        }

        let mut newest_first = (0..self.runs.len()).rev();
        if let Some(tier) = newest_first.find_map(|newest| self.tier_ending_at(newest)) {
            return Some(tier);
        }

        let position = self
            .half_expired_run(retention)
            .or_else(|| self.run_over_index_budget())?;
        Some(position..position + 1)
    }

    fn is_much_deleted(&self) -> bool {
        let bytes: u64 = self.runs.iter().map(|run| run.bytes()).sum();
        deleted_bytes(self.runs) > bytes / 3
    }

    /// The run at `newest` and its older neighbours of similar size, if they are enough to merge.
    fn tier_ending_at(&self, newest: usize) -> Option<Range<usize>> {
        if self.is_busy[newest] {
            return None;
        }

        let mut oldest = newest;
        let mut tier_bytes = self.runs[newest].bytes();
        for older in (0..newest).rev() {
            let bytes = self.runs[older].bytes();
            let is_similar = bytes <= tier_bytes * 5 / 4 + SIZE_SLACK_BYTES;
            if self.is_busy[older] || !is_similar {
                break;
            }
            oldest = older;
            tier_bytes += bytes;
        }

        let tier = oldest..newest + 1;
        (tier.len() >= MIN_RUNS_TO_MERGE).then_some(tier)
    }

    fn half_expired_run(&self, retention: Retention) -> Option<usize> {
        (0..self.runs.len()).find(|&position| {
            !self.is_busy[position]
                && self.runs[position].is_half_created_before(retention.oldest_creation)
        })
    }

    /// A run that was written under a larger memory budget than the present one. It is rewritten
    /// only while no other compaction runs.
    fn run_over_index_budget(&self) -> Option<usize> {
        if self.is_busy.contains(&true) {
            return None;
        }
        self.runs.iter().position(|run| {
            run.files().len() > 1 && run.index_memory() > self.index_budget + INDEX_SLACK_BYTES
        })
    }
}

fn deleted_bytes(runs: &[Arc<SortedRun>]) -> u64 {
    runs.iter().map(|run| run.deleted_bytes()).sum()
}

/// The work of one compaction, which runs on a blocking thread.
pub(super) struct CompactionJob {
    /// The runs to merge, with the oldest first. The job gives up when the tree drops this list.
    pub(super) inputs: Weak<Vec<Arc<SortedRun>>>,
    /// Whether the tree's oldest run is among the inputs.
    pub(super) has_oldest_run: bool,
    pub(super) retention: Retention,
    pub(super) created_at: ValueCreatedAt,
    pub(super) groups: Range<u16>,
    /// The memory for the Bloom filters and indexes of the new run.
    pub(super) index_budget: usize,
    pub(super) storage: Storage,
}

impl CompactionJob {
    /// Merges the inputs. There is no new run if nothing had to be kept, or if the job gave up.
    pub(super) fn run(self) -> Result<Option<Arc<SortedRun>>> {
        // The list is copied and let go, so that the tree holds the only strong reference to it.
        let Some(inputs) = self.inputs.upgrade().map(|inputs| inputs.to_vec()) else {
            return Ok(None);
        };

        let mut writer = RunWriter::new(self.groups.clone(), self.index_budget, &self.storage);
        if !self.has_oldest_run {
            writer.count_deleted(deleted_bytes(&inputs));
        }
        for entry in run::newest_entries(&inputs, None) {
            let is_cancelled = self.inputs.strong_count() == 0;
            if is_cancelled {
                return Ok(None);
            }

            let entry = entry?;
            let created_at = (self.created_at)(&entry.value);
            if self.must_keep(&entry, created_at) {
                writer.push(entry, created_at)?;
            }
        }
        writer.finish()
    }

    fn must_keep(&self, entry: &InternalValue, created_at: Option<i64>) -> bool {
        match Timer::of_key(&entry.key.user_key) {
            Some(timer) => timer.time >= self.retention.timer_floors[timer.domain],
            None if entry.is_tombstone() => !self.has_oldest_run,
            None => created_at.is_none_or(|time| time >= self.retention.oldest_creation),
        }
    }
}
