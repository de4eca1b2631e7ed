//! A journal in an object store: `journals/SOURCE/ENTRY`, in segments of a fixed number of entries.
//!
//! # Invariants
//!
//! - An entry is created only if it does not exist, so two epochs cannot both write one.
//! - An entry counts as written only if its epoch is confirmed afterwards, so each later epoch
//!   finds it. This is the write-then-check that `fence` explains.
//! - The checkpoint pointer says where a journal begins before anything is deleted.
//! - A journal's last segment is never deleted.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::Instant;

use super::{CheckpointStore, pointer::read_pointer};
use crate::{
    base::{Error, Result, Timestamp, unblock},
    state::{
        journal::{AppendedEntry, EntryConsumer, EntryProducer, Journal},
        manifest::Manifest,
    },
};

/// The number of entries in a segment. A segment's first entry repeats all the ids that the source
/// remembers, and opening a journal reads its last segment.
const SEGMENT_ENTRIES: u64 = 64;

/// One clean-up deletes at most this many entries of a journal, because checkpoints wait for it.
/// The next clean-up is then due at once.
const MAX_TRIMMED_ENTRIES: u64 = 64 * SEGMENT_ENTRIES;

/// An object store charges for each request, so records gather for longer than in a folder.
const JOURNAL_LINGER: Duration = Duration::from_millis(50);

pub(super) struct ObjectJournal {
    store: Arc<CheckpointStore>,
    source: String,
    /// The number of the oldest entry when the journal was opened.
    start: u64,
    /// The number that the next entry will get.
    end: AtomicU64,
}

pub(super) fn entry_name(source: &str, entry: u64) -> String {
    format!("journals/{source}/{entry:020}")
}

/// The first entry of the segment that holds the entry just before `end`.
fn start_of_segment_before(end: u64) -> u64 {
    end.saturating_sub(1) / SEGMENT_ENTRIES * SEGMENT_ENTRIES
}

impl CheckpointStore {
    /// Opens the journal of a source, which is known to reach at least to the entry `from`.
    pub(super) async fn open_journal(
        self: &Arc<Self>,
        source: &str,
        from: Option<u64>,
    ) -> Result<ObjectJournal> {
        let start = self.journal_start(source);
        let end = self
            .find_journal_end(source, from.unwrap_or(0).max(start))
            .await?;
        Ok(ObjectJournal {
            store: self.clone(),
            source: source.to_owned(),
            start,
            end: AtomicU64::new(end),
        })
    }

    fn journal_start(&self, source: &str) -> u64 {
        self.pointer().journals.get(source).copied().unwrap_or(0)
    }

    /// Finds the first entry from `from` on that does not exist. A journal that is kept for days is
    /// too long to list, so this probes in doubling steps, and then bisects the last step.
    pub(super) async fn find_journal_end(&self, source: &str, from: u64) -> Result<u64> {
        let mut end = from;
        let mut step = 1;
        while self
            .entry_written_at(source, end + step - 1)
            .await?
            .is_some()
        {
            end += step;
            step *= 2;
        }
        while step > 1 {
            step /= 2;
            if self
                .entry_written_at(source, end + step - 1)
                .await?
                .is_some()
            {
                end += step;
            }
        }
        Ok(end)
    }

    /// When an entry was written, or `None` if it does not exist.
    async fn entry_written_at(&self, source: &str, entry: u64) -> Result<Option<Timestamp>> {
        let path = self.path(entry_name(source, entry));
        self.objects().written_at(&path).await
    }

    /// The store of another pipeline of the cluster, to read its journals.
    pub(super) async fn of_other_pipeline(&self, pipeline: &str) -> Result<Arc<Self>> {
        let pointer = read_pointer(&self.storage, pipeline).await?;
        Ok(Self::join(
            &self.storage,
            pipeline,
            pointer.unwrap_or_default(),
        ))
    }

    /// Deletes the segments that no checkpoint or savepoint needs, and that were last written more
    /// than `retention` ago.
    pub(super) async fn trim_journals(&self, latest: &Manifest, retention: Duration) -> Result {
        for (source, position) in latest.journal_positions() {
            self.trim_journal(source, position, retention).await?;
        }
        Ok(())
    }

    /// `position` is the first entry that the latest checkpoint does not cover.
    async fn trim_journal(&self, source: &str, position: u64, retention: Duration) -> Result {
        let start = self.journal_start(source);
        if start_of_segment_before(position) <= start {
            return Ok(());
        }

        let first_needed = self.first_needed_entry(source, position).await?;
        let limit = start_of_segment_before(first_needed).min(start + MAX_TRIMMED_ENTRIES);
        let mut new_start = start;
        while new_start < limit && !self.is_retained(source, new_start, retention).await? {
            new_start += SEGMENT_ENTRIES;
        }
        if new_start == start {
            return Ok(());
        }
        if new_start == start + MAX_TRIMMED_ENTRIES {
            self.cached.lock().leader.clean_up_at = Some(Instant::now());
        }

        // The pointer changes first, so that no later deployment looks for a deleted entry.
        self.swap_pointer(|pointer| {
            pointer.journals.insert(source.to_owned(), new_start);
        })
        .await?;
        let trimmed = (start..new_start).map(|entry| entry_name(source, entry));
        self.delete("", trimmed).await
    }

    /// The lowest of `position` and the journal positions of all readable savepoints.
    async fn first_needed_entry(&self, source: &str, position: u64) -> Result<u64> {
        let mut first_needed = position;
        for (_, manifest) in self.savepoint_manifests().await? {
            if let Ok(manifest) = manifest
                && let Some(position) = manifest.position_in_journal(source)
            {
                first_needed = first_needed.min(position);
            }
        }
        Ok(first_needed)
    }

    /// Whether the segment that begins at `first` ended less than `retention` ago, going by the
    /// first entry of the next segment.
    async fn is_retained(&self, source: &str, first: u64, retention: Duration) -> Result<bool> {
        if retention.is_zero() {
            return Ok(false);
        }
        let ended = self
            .entry_written_at(source, first + SEGMENT_ENTRIES)
            .await?;
        Ok(ended.is_some_and(|ended| ended + retention > Timestamp::now()))
    }
}

#[async_trait(?Send)]
impl Journal for ObjectJournal {
    fn extent(&self) -> Range<u64> {
        self.start..self.end.load(Relaxed)
    }

    fn last_segment(&self) -> Range<u64> {
        let Range { start, end } = self.extent();
        start_of_segment_before(end).max(start)..end
    }

    fn linger(&self) -> Duration {
        JOURNAL_LINGER
    }

    async fn read_raw(&self, entry: u64, consume: EntryConsumer) -> Result {
        let path = self.store.path(entry_name(&self.source, entry));
        let Some(bytes) = self.store.objects().get(&path, None).await? else {
            return Err(Error::permanent(format!(
                "the store has lost {path}; restore it from a backup"
            )));
        };
        unblock(move || consume(&bytes)).await
    }

    async fn append_raw(&self, produce: EntryProducer) -> Result<AppendedEntry> {
        let Range { start, end } = self.extent();
        let begins_segment = end.is_multiple_of(SEGMENT_ENTRIES);
        let entry = Bytes::from(unblock(move || produce(begins_segment)).await?);
        let bytes = entry.len() as u64;

        // Write, and then check. The source acknowledges the records only if this returns `Ok`.
        self.store.check_not_ended()?;
        let path = self.store.path(entry_name(&self.source, end));
        if !self.store.objects().create(&path, entry).await? {
            return Err(Error::interrupted(
                "an earlier deployment has written to the journal since it was opened",
            ));
        }
        self.store.confirm_epoch().await?;

        self.end.store(end + 1, Relaxed);
        let segments = (end + 1 - start).div_ceil(SEGMENT_ENTRIES) as usize;
        Ok(AppendedEntry { bytes, segments })
    }
}
