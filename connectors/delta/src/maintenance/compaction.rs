//! Merges a day's small files into larger ones.
//!
//! # Invariants
//!
//! - One commit swaps the files, so a reader sees either the old ones or the new.
//! - A file is merged whole and with every value unchanged, or else is left as it is.
//! - A new file is deleted only if its commit is known not to have happened.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use delta_kernel::{
    SnapshotRef,
    arrow::{array::RecordBatch, datatypes::SchemaRef},
};
use tejo_core::{Error, ErrorKind, Result};

use crate::{
    batch::{adapt_batch, arrow_schema},
    log::{DeltaLog, has_row_tracking, table_schema},
    storage::{DataFile, ParquetReader, ParquetWriter},
    table::TargetTable,
};

/// A day with this many files under the target size is compacted.
pub(super) const COMPACTION_THRESHOLD: usize = 8;

/// The most files of one day that are merged at once.
const MAX_MERGED_FILES: usize = 2000;

/// For each day, its number of files under the target size.
pub(super) type SmallFileCounts = BTreeMap<String, usize>;

/// The files that one commit swaps.
#[derive(Default)]
struct FileSwap {
    old: HashSet<String>,
    new: Vec<DataFile>,
}

/// The compaction of one table.
pub(super) struct Compactor {
    table: TargetTable,
    log: Arc<DeltaLog>,
    is_cancelled: Arc<AtomicBool>,
    /// The names of the files that cannot be read, or cannot be rewritten as they are.
    excluded: HashSet<String>,
    has_warned_of_row_tracking: bool,
}

impl Compactor {
    pub(super) fn new(
        table: TargetTable,
        log: Arc<DeltaLog>,
        is_cancelled: Arc<AtomicBool>,
    ) -> Self {
        Self {
            table,
            log,
            is_cancelled,
            excluded: HashSet::new(),
            has_warned_of_row_tracking: false,
        }
    }

    /// Compacts the days with the most small files, until it has written about one full file. It
    /// returns an upper bound on the number of small files that each day has then.
    pub(super) fn compact(&mut self) -> Result<SmallFileCounts> {
        let mut counts = SmallFileCounts::new();
        let Some(snapshot) = self.log.cached_snapshot() else {
            return Ok(counts);
        };
        if has_row_tracking(&snapshot) {
            self.warn_of_row_tracking();
            return Ok(counts);
        }

        let mut due_days = Vec::new();
        for (day, files) in self.small_files_by_day(&snapshot)? {
            counts.insert(day.clone(), files.len());
            if files.len() >= COMPACTION_THRESHOLD {
                due_days.push((day, files));
            }
        }
        due_days.sort_by_key(|(_, files)| Reverse(files.len()));

        // This has only the columns that Tejo can write, so a file with any other is excluded.
        let schema = arrow_schema(&table_schema(&snapshot))
            .map_err(|cause| self.table.location.error(cause))?;
        let target_bytes = self.table.target_file_bytes;
        let mut swap = FileSwap::default();
        for (day, files) in due_days {
            let written_bytes: u64 = swap.new.iter().map(|file| file.bytes).sum();
            if written_bytes >= target_bytes {
                break;
            }
            let files = select_files(files, target_bytes);
            if let Err(cause) = self.merge(&day, &files, &schema, &mut swap) {
                self.abandon(&swap);
                return Err(cause);
            }
            counts
                .entry(day)
                .and_modify(|count| *count -= files.len() - 1);
        }

        // A cancelled merge may have copied part of a file, so it must not be committed.
        if self.is_cancelled.load(Relaxed) {
            self.abandon(&swap);
        } else if !swap.old.is_empty() {
            self.commit(&swap)?;
        }
        Ok(counts)
    }

    fn warn_of_row_tracking(&mut self) {
        if !self.has_warned_of_row_tracking {
            self.has_warned_of_row_tracking = true;
            tracing::warn!(
                "{} has row tracking, so Tejo leaves its compaction to another writer",
                self.table.location
            );
        }
    }

    /// The files that are under the target size and can be merged.
    fn small_files_by_day(
        &self,
        snapshot: &SnapshotRef,
    ) -> Result<BTreeMap<String, Vec<DataFile>>> {
        let mut by_day = BTreeMap::<_, Vec<_>>::new();
        for live in self.log.live_files(snapshot)? {
            let file = live.file;
            let is_small = file.bytes < self.table.target_file_bytes;
            if !is_small || live.has_deletions || self.excluded.contains(&file.name) {
                continue;
            }
            // In another writer's table, the partition's value can be null or any text.
            if let Some(day) = &file.day
                && day.parse::<jiff::civil::Date>().is_ok()
            {
                by_day.entry(day.clone()).or_default().push(file);
            }
        }
        Ok(by_day)
    }

    /// Copies the rows of one day's files to new files, and adds both to `swap`.
    fn merge(
        &mut self,
        day: &str,
        files: &[DataFile],
        schema: &SchemaRef,
        swap: &mut FileSwap,
    ) -> Result {
        let location = self.table.location.clone();
        let mut open_writer = None;
        for file in files {
            let reader = match self.open_if_lossless(file, schema) {
                Ok(reader) => reader,
                Err(cause) if cause.kind() == ErrorKind::Retryable => return Err(cause),
                Err(cause) => {
                    self.exclude(file, &cause);
                    continue;
                }
            };

            for batch in reader {
                if self.is_cancelled.load(Relaxed) {
                    return Ok(());
                }
                // Some of the file's rows may be copied by now, so a failure ends the whole merge.
                let batch = batch
                    .and_then(|batch| adapt(batch, schema))
                    .inspect_err(|cause| self.exclude(file, cause))?;

                let mut writer = match open_writer.take() {
                    Some(writer) => writer,
                    None => {
                        ParquetWriter::new(&location, self.table.new_file(day), schema.clone())?
                    }
                };
                let is_full = writer.write(&batch, self.table.target_file_bytes)?;
                if is_full {
                    swap.new.push(writer.finish()?);
                } else {
                    open_writer = Some(writer);
                }
            }
            swap.old.insert(file.name.clone());
        }

        if let Some(writer) = open_writer {
            swap.new.push(writer.finish()?);
        }
        Ok(())
    }

    /// Opens a file, unless its values would change by being written with this schema.
    fn open_if_lossless(&self, file: &DataFile, schema: &SchemaRef) -> Result<ParquetReader> {
        let reader = ParquetReader::open(&self.table.location, file, None)?;
        if reader.has_legacy_calendar() {
            return Err(Error::permanent(
                "the file's dates are in Spark's legacy calendar",
            ));
        }
        adapt(RecordBatch::new_empty(reader.schema().clone()), schema)?;
        Ok(reader)
    }

    /// Leaves a file out from now on if its error is permanent, so that it does not keep the others
    /// from being merged.
    fn exclude(&mut self, file: &DataFile, cause: &Error) {
        if cause.kind() == ErrorKind::Retryable {
            return;
        }
        if self.excluded.is_empty() {
            tracing::warn!(
                "compaction leaves {} of {} as it is, and any others like it: {cause}",
                file.name,
                self.table.location
            );
        }
        self.excluded.insert(file.name.clone());
    }

    /// Commits a swap. If that is known not to have happened, this deletes the new files.
    fn commit(&self, swap: &FileSwap) -> Result {
        let outcome = match self.log.replace_files(&swap.old, &swap.new) {
            Ok(true) => return Ok(()),
            // The commit may yet arrive, so only a vacuum may delete the new files.
            Err(cause) if cause.kind() == ErrorKind::Retryable => return Err(cause),
            Ok(false) => Ok(()),
            Err(cause) => Err(cause),
        };

        // An earlier attempt, whose answer was lost, may have made the commit.
        let known = match self.log.refresh()? {
            Some(snapshot) => self.log.known_files(&snapshot)?,
            None => HashSet::new(),
        };
        self.delete(swap.new.iter().filter(|file| !known.contains(&file.name)))?;
        outcome
    }

    /// Deletes the new files of a swap whose commit was never tried.
    fn abandon(&self, swap: &FileSwap) {
        // What cannot be deleted now is left to a vacuum.
        let _ = self.delete(swap.new.iter());
    }

    fn delete<'a>(&self, files: impl Iterator<Item = &'a DataFile>) -> Result {
        let location = &self.table.location;
        let paths = files.map(|file| location.path(&file.name));
        location.delete(paths.collect::<Result<_>>()?)
    }
}

fn adapt(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    adapt_batch(batch, schema).map_err(|cause| Error::permanent(&cause).with_source(cause))
}

/// Those of a day's small files that are to be merged now, in the order in which to merge them.
fn select_files(mut files: Vec<DataFile>, target_bytes: u64) -> Vec<DataFile> {
    files.sort_by_key(|file| file.bytes);
    let sizes: Vec<_> = files.iter().map(|file| file.bytes).collect();
    files.truncate(count_to_merge(&sizes, target_bytes));
    // In order of arrival, times stay close together in each row group.
    files.sort_by_key(|file| file.written_at);
    files
}

/// How many of a day's small files to merge, given their sizes in ascending order.
///
/// The largest few files are merged only when the smaller ones together come near their size, or
/// when all of them fill a file. So a row is rewritten a few times, and not at every commit.
fn count_to_merge(sizes: &[u64], target_bytes: u64) -> usize {
    let total_bytes: u64 = sizes.iter().sum();
    let fills_a_file = total_bytes >= target_bytes.saturating_add(target_bytes / 8);

    let mut selected_bytes = 0;
    for (index, &size) in sizes.iter().enumerate() {
        let is_among_largest = index + COMPACTION_THRESHOLD / 2 >= sizes.len();
        let is_worthwhile = fills_a_file || !is_among_largest || size <= 2 * selected_bytes;
        let is_within_limits =
            selected_bytes < target_bytes.saturating_mul(4) && index < MAX_MERGED_FILES;
        // A merge needs two files, whatever the limits say.
        let has_room = index < 2 || is_within_limits;
        if !is_worthwhile || !has_room {
            return index;
        }
        selected_bytes += size;
    }
    sizes.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_rewritten_a_few_times_on_its_way_into_a_full_file() {
        let target = 3000;
        let mut small = Vec::new();
        let mut rewritten = 0;
        for _ in 0..30_000 {
            small.push(1);
            if small.len() >= COMPACTION_THRESHOLD {
                small.sort_unstable();
                let merged: u64 = small.drain(..count_to_merge(&small, target)).sum();
                rewritten += merged;
                small.push(merged % target);
            }
            assert!(small.len() < COMPACTION_THRESHOLD);
        }
        assert!(rewritten < 10 * 30_000, "{rewritten}");
    }
}
