//! Merges a day's small files. One commit swaps them, so a reader sees either the old ones or the
//! new. All of this blocks.

use std::{
    collections::{BTreeMap, HashSet},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use delta_kernel::arrow::{array::RecordBatch, datatypes::SchemaRef};
use tejo_core::{Error, ErrorKind, Result};

use crate::{
    columns::{adapt, arrow_schema},
    log::Log,
    parquet::{DataFile, FileReader, FileWriter},
    stored::Table,
};

/// A day with so many files under the target size is compacted.
pub(crate) const CROWDED: usize = 8;

/// Which of a crowded day's small files to merge, given the smallest first.
///
/// A file joins only when the smaller ones come near its size, so a row is rewritten a few times
/// and not at every commit.
fn choose(sizes: &[u64], target: u64) -> usize {
    let fills_one = sizes.iter().sum::<u64>() >= target.saturating_add(target / 8);
    let mut sum = 0_u64;
    let joins = |(at, size): &(usize, &u64)| {
        let is_due = fills_one || *at + CROWDED / 2 < sizes.len() || **size <= 2 * sum;
        let has_room = *at < 2 || (sum < target.saturating_mul(4) && *at < 2000);
        sum += **size;
        is_due && has_room
    };
    sizes.iter().enumerate().take_while(joins).count()
}

/// The files that one commit swaps.
#[derive(Default)]
struct Swap {
    old: HashSet<String>,
    new: Vec<DataFile>,
}

/// Opens a file, unless its values would change by being written with this schema.
fn open_unchanged(table: &Table, file: &DataFile, schema: &SchemaRef) -> Result<FileReader> {
    let reader = FileReader::open(&table.location, file, None)?;
    if reader.has_legacy_calendar() {
        return Err(Error::permanent("its dates are in Spark's legacy calendar"));
    }
    adapt(RecordBatch::new_empty(reader.schema().clone()), schema).map_err(Error::permanent)?;
    Ok(reader)
}

/// Commits a swap. If that is known not to have happened, it removes the new files.
fn commit(table: &Table, log: &Log, Swap { old, new }: &Swap) -> Result {
    let outcome = log.replace(old, new);
    // After a retryable error the commit may yet arrive, so only a vacuum may remove the new files.
    if outcome == Ok(true)
        || outcome
            .as_ref()
            .is_err_and(|cause| cause.kind() == ErrorKind::Retryable)
    {
        return outcome.map(drop);
    }
    // An attempt whose answer was lost may have made the commit.
    let known = log
        .refresh()?
        .map(|snapshot| log.known_files(&snapshot))
        .transpose()?
        .unwrap_or_default();
    remove(table, new.iter().filter(|file| !known.contains(&file.name)))?;
    outcome.map(drop)
}

fn remove<'a>(table: &Table, files: impl IntoIterator<Item = &'a DataFile>) -> Result {
    table.location.delete(
        files
            .into_iter()
            .map(|file| table.location.path(&file.name))
            .collect::<Result<_>>()?,
    )
}

/// The compaction of one table.
#[derive(Default)]
pub(crate) struct Compactor {
    /// The files that cannot be read, or cannot be rewritten as they are.
    left_alone: HashSet<String>,
    has_told_of_row_tracking: bool,
}

impl Compactor {
    /// A file that causes a permanent error is left out from now on, so that it does not keep the
    /// others from being merged.
    fn leave_alone(&mut self, table: &Table, file: &DataFile, cause: &Error) {
        if cause.kind() == ErrorKind::Retryable {
            return;
        }
        if self.left_alone.is_empty() {
            tracing::warn!(
                "compaction leaves {} of {} as it is, and any others like it: {cause}",
                file.name,
                table.location
            );
        }
        self.left_alone.insert(file.name.clone());
    }

    fn merge(
        &mut self,
        table: &Table,
        day: &str,
        files: &[DataFile],
        schema: &SchemaRef,
        swap: &mut Swap,
        is_stopped: &AtomicBool,
    ) -> Result {
        let mut writer = None;
        for file in files {
            let reader = match open_unchanged(table, file, schema) {
                Ok(reader) => reader,
                Err(cause) if cause.kind() == ErrorKind::Retryable => return Err(cause),
                Err(cause) => {
                    self.leave_alone(table, file, &cause);
                    continue;
                }
            };
            for batch in reader {
                if is_stopped.load(Relaxed) {
                    return Ok(());
                }
                let batch = batch.and_then(|batch| adapt(batch, schema).map_err(Error::permanent));
                let batch = batch.inspect_err(|cause| self.leave_alone(table, file, cause))?;
                let mut open = match writer.take() {
                    Some(open) => open,
                    None => FileWriter::new(&table.location, table.new_file(day), schema.clone())?,
                };
                match open.write(&batch, table.file_size)? {
                    true => swap.new.push(open.finish()?),
                    false => writer = Some(open),
                }
            }
            swap.old.insert(file.name.clone());
        }
        swap.new.extend(writer.map(FileWriter::finish).transpose()?);
        Ok(())
    }

    /// Compacts some of the crowded days, and gives the number of small files that each day now has
    /// at most.
    pub(crate) fn compact(
        &mut self,
        table: &Table,
        log: &Log,
        is_stopped: &AtomicBool,
    ) -> Result<BTreeMap<String, usize>> {
        let Some(snapshot) = log.latest() else {
            return Ok(BTreeMap::new());
        };
        if Log::tracks_rows(&snapshot) {
            if !std::mem::replace(&mut self.has_told_of_row_tracking, true) {
                tracing::warn!(
                    "{} has row tracking, so Tejo leaves its compaction to another writer",
                    table.location
                );
            }
            return Ok(BTreeMap::new());
        }
        let mut days = BTreeMap::<_, Vec<_>>::new();
        for (file, has_deletions) in log.files(&snapshot)? {
            let is_candidate = file.bytes < table.file_size
                && !has_deletions
                && !self.left_alone.contains(&file.name);
            if let Some(day) = file
                .day
                .clone()
                .filter(|day| is_candidate && day.parse::<jiff::civil::Date>().is_ok())
            {
                days.entry(day).or_default().push(file);
            }
        }
        let mut counts: BTreeMap<_, _> = days
            .iter()
            .map(|(day, files)| (day.clone(), files.len()))
            .collect();
        let mut crowded: Vec<_> = days
            .into_iter()
            .filter(|(_, files)| files.len() >= CROWDED)
            .collect();
        crowded.sort_by_key(|(_, files)| std::cmp::Reverse(files.len()));

        // These are only the columns of types that Tejo writes, so a file that has any other is
        // left alone.
        let schema = arrow_schema(Log::columns(&snapshot).to_fields())
            .map_err(|cause| table.location.failed(&cause))?;
        let mut swap = Swap::default();
        let mut outcome = Ok(());
        for (day, mut files) in crowded {
            if outcome.is_err()
                || swap.new.iter().map(|file| file.bytes).sum::<u64>() >= table.file_size
            {
                break;
            }
            files.sort_by_key(|file| file.bytes);
            files.truncate(choose(
                &files.iter().map(|file| file.bytes).collect::<Vec<_>>(),
                table.file_size,
            ));
            // In order of arrival, times stay close together in each row group.
            files.sort_by_key(|file| file.written);
            outcome = self.merge(table, &day, &files, &schema, &mut swap, is_stopped);
            counts
                .entry(day)
                .and_modify(|count| *count -= files.len() - 1);
        }
        if outcome.is_err() || is_stopped.load(Relaxed) {
            // What cannot be removed now is left to a vacuum.
            let _ = remove(table, &swap.new);
        } else if !swap.old.is_empty() {
            commit(table, log, &swap)?;
        }
        outcome.map(|()| counts)
    }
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
            if small.len() >= CROWDED {
                small.sort_unstable();
                let merged: u64 = small.drain(..choose(&small, target)).sum();
                rewritten += merged;
                small.push(merged % target);
            }
            assert!(small.len() < CROWDED);
        }
        assert!(rewritten < 10 * 30_000, "{rewritten}");
    }
}
