//! A journal in a folder, as a row of sled databases. Everything here blocks.
//!
//! # Invariants
//!
//! - Entries are numbered from 0 with no gaps, and [`SledJournal::append`] returns only when its
//!   entry is on disk.
//! - A segment is one sled database, and is deleted whole. sled does not give space back, and its
//!   memory follows the size of a database more than its cache setting. Segments bound both.
//! - The last entry is never deleted, because it holds the source's own position.
//! - Only the segment that is being written stays open. Any other is opened for a moment to read
//!   ahead in it, and in one process only one at a time. An open database has 6 MB of page tables,
//!   which an allocator that reuses memory must clear and so makes resident.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use sled::IVec;

use super::sled_segment::{
    Segment, SegmentWriter, recover_segments, segment_age, segment_path, sync_segment,
};
use crate::base::{Error, Result, disk};

pub(super) struct SledJournal {
    folder: PathBuf,
    state: Mutex<JournalState>,
}

#[derive(Default)]
struct JournalState {
    /// The first entry of each segment.
    segments: Vec<u64>,
    next_entry: u64,
    /// The segment that is being written. Each process begins a segment of its own.
    writer: Option<SegmentWriter>,
    /// Entries that were read ahead, until they are asked for.
    read_ahead: BTreeMap<u64, IVec>,
    is_closed: bool,
}

impl SledJournal {
    /// Opens the journal in `folder`, which is created if it is missing.
    pub(super) fn open(folder: &Path) -> Result<Self> {
        disk::create_folder(folder)?;
        disk::remove_leftovers(folder)?;

        let mut state = JournalState {
            segments: recover_segments(folder)?,
            ..JournalState::default()
        };
        if let Some(&last) = state.segments.last() {
            state.next_entry = Segment::with_open(folder, last, Segment::end)?;
            // An entry that the last process wrote but did not sync is about to be relied on.
            sync_segment(folder, last)?;
        }
        Ok(Self {
            folder: folder.to_owned(),
            state: Mutex::new(state),
        })
    }

    /// The numbers of the entries that the journal holds.
    pub(super) fn extent(&self) -> Range<u64> {
        let state = self.state.lock();
        let start = state.segments.first().copied().unwrap_or(state.next_entry);
        start..state.next_entry
    }

    /// The entries of the segment that was written last.
    pub(super) fn last_segment(&self) -> Range<u64> {
        let state = self.state.lock();
        let start = state.segments.last().copied().unwrap_or(state.next_entry);
        start..state.next_entry
    }

    /// Adds an entry durably, and returns the number of segments. `produce` makes the entry, and is
    /// told whether that is the first of a segment.
    pub(super) fn append(&self, produce: impl FnOnce(bool) -> Result<Vec<u8>>) -> Result<usize> {
        let state = &mut *self.lock_if_open()?;
        let entry = state.next_entry;

        if let Some(writer) = &mut state.writer
            && !writer.is_full()
        {
            writer.append(entry, &produce(false)?)?;
        } else {
            // The full segment is closed before the next is opened.
            state.writer = None;
            // Reads that overtook each other at the start may have left entries behind.
            state.read_ahead.clear();

            let mut writer = SegmentWriter::create(&self.folder, entry)?;
            writer.append(entry, &produce(true)?)?;
            writer.publish(&self.folder)?;
            state.segments.push(entry);
            state.writer = Some(writer);
        }

        state.next_entry += 1;
        Ok(state.segments.len())
    }

    pub(super) fn read(&self, entry: u64) -> Result<IVec> {
        let state = &mut *self.lock_if_open()?;
        let missing = || {
            Error::permanent(format!(
                "the journal {folder} has lost entry {entry}; restore the state folder from a \
                 backup",
                folder = self.folder.display()
            ))
        };
        let Some(&first) = state.segments.iter().rfind(|&&first| first <= entry) else {
            return Err(missing());
        };

        if let Some(writer) = &state.writer
            && writer.segment.first == first
        {
            return writer.segment.get(entry)?.ok_or_else(missing);
        }
        if !state.read_ahead.contains_key(&entry) {
            let read_ahead = |segment: &Segment| segment.read_ahead(entry);
            state.read_ahead = Segment::with_open(&self.folder, first, read_ahead)?;
        }
        state.read_ahead.remove(&entry).ok_or_else(missing)
    }

    /// Deletes the segments that end before `first_needed` and were last written more than
    /// `retention` ago.
    pub(super) fn trim(&self, first_needed: u64, retention: Duration) -> Result {
        loop {
            let mut state = self.lock_if_open()?;
            let [oldest, next, ..] = state.segments[..] else {
                return Ok(());
            };
            // Opening a segment changes its files, so the next segment's age tells when this one
            // was last written.
            let is_retained = segment_age(&self.folder, next).is_some_and(|age| age < retention);
            if next > first_needed || is_retained {
                return Ok(());
            }

            state.segments.remove(0);
            // Appends need not wait for the removal.
            drop(state);
            disk::remove_folder(&segment_path(&self.folder, oldest))?;
        }
    }

    /// Closes the open segment. All later reads and writes fail.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.writer = None;
        state.read_ahead.clear();
        state.is_closed = true;
    }

    fn lock_if_open(&self) -> Result<MutexGuard<'_, JournalState>> {
        let state = self.state.lock();
        if state.is_closed {
            let folder = self.folder.display();
            return Err(Error::permanent(format!("the journal {folder} is closed")));
        }
        Ok(state)
    }
}
