//! Merges a day's small files. One commit swaps them, so a reader sees either the old ones or the new. All of this blocks.

use std::{
    collections::{BTreeMap, HashSet},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use delta_kernel::arrow::datatypes::SchemaRef;
use tejo_core::Result;

use super::{
    columns::{adapt, arrow_schema},
    log::Log,
    parquet::{DataFile, FileReader, FileWriter},
    stored::Table,
};

/// A day with so many files under the target size is compacted.
pub(super) const CROWDED: usize = 8;

/// Which of a crowded day's small files to merge, given the smallest first.
///
/// A file joins only when the smaller ones come near its size, so a row is rewritten a few times and not at every commit.
fn choose(sizes: &[u64], target: u64) -> usize {
    let (fills_one, mut sum) = (sizes.iter().sum::<u64>() >= target.saturating_add(target / 8), 0_u64);
    let joins = |(at, size): &(usize, &u64)| {
        let is_due = fills_one || *at + CROWDED / 2 < sizes.len() || **size <= 2 * sum;
        let has_room = *at < 2 || (sum < target.saturating_mul(4) && *at < 2000);
        sum += **size;
        is_due && has_room
    };
    sizes.iter().enumerate().take_while(joins).count()
}

fn merge(
    table: &Table,
    day: &str,
    files: &[DataFile],
    schema: &SchemaRef,
    new: &mut Vec<DataFile>,
    is_stopped: &AtomicBool,
) -> Result {
    let (location, mut writer) = (&table.location, None);
    for file in files {
        for batch in FileReader::open(location, file, None)? {
            if is_stopped.load(Relaxed) {
                return Ok(());
            }
            let batch = adapt(batch?, schema).map_err(|cause| location.failed(&cause).at(&file.name))?;
            let mut open =
                writer.take().map_or_else(|| FileWriter::new(location, table.new_file(day), schema.clone()), Ok)?;
            match open.write(&batch, table.file_size)? {
                true => new.push(open.finish()?),
                false => writer = Some(open),
            }
        }
    }
    new.extend(writer.map(FileWriter::finish).transpose()?);
    Ok(())
}

/// Compacts some of the crowded days, and gives the number of small files that each day now has at most.
pub(super) fn compact(table: &Table, log: &Log, is_stopped: &AtomicBool) -> Result<BTreeMap<String, usize>> {
    let Some(snapshot) = log.latest() else { return Ok(BTreeMap::new()) };
    let mut days = BTreeMap::<_, Vec<_>>::new();
    for (file, has_deletions) in log.files(&snapshot)? {
        if let Some(day) = file
            .day
            .clone()
            .filter(|day| day.parse::<jiff::civil::Date>().is_ok() && file.bytes < table.file_size && !has_deletions)
        {
            days.entry(day).or_default().push(file);
        }
    }
    let mut counts: BTreeMap<_, _> = days.iter().map(|(day, files)| (day.clone(), files.len())).collect();
    let mut crowded: Vec<_> = days.into_iter().filter(|(_, files)| files.len() >= CROWDED).collect();
    crowded.sort_by_key(|(_, files)| std::cmp::Reverse(files.len()));

    let schema = arrow_schema(Log::data_fields(&snapshot)).map_err(|cause| table.location.failed(&cause))?;
    let (mut old, mut new, mut outcome) = (HashSet::new(), Vec::<DataFile>::new(), Ok(()));
    for (day, mut files) in crowded {
        if outcome.is_err() || new.iter().map(|file| file.bytes).sum::<u64>() >= table.file_size {
            break;
        }
        files.sort_by_key(|file| file.bytes);
        files.truncate(choose(&files.iter().map(|file| file.bytes).collect::<Vec<_>>(), table.file_size));
        // In order of arrival, times stay close together in each row group.
        files.sort_by_key(|file| file.written);
        outcome = merge(table, &day, &files, &schema, &mut new, is_stopped);
        counts.entry(day).and_modify(|count| *count -= files.len() - 1);
        old.extend(files.into_iter().map(|file| file.name));
    }
    if outcome.is_err() || is_stopped.load(Relaxed) {
        let _ = table.location.delete(new.iter().filter_map(|file| table.location.path(&file.name).ok()).collect());
    } else if !old.is_empty() {
        // From here on the new files may be in the table, whatever is answered, so only a vacuum may remove them.
        log.replace(&old, &new)?;
    }
    outcome.map(|()| counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_rewritten_a_few_times_on_its_way_into_a_full_file() {
        let (target, mut small, mut rewritten) = (3000, Vec::new(), 0);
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
