//! A journal in an object store: `journals/SOURCE/ENTRY`, in segments of a fixed number of entries.
//!
//! # Invariants
//!
//! - An entry is created only if it does not exist, so two epochs cannot both write one.
//! - An entry counts as written only if its epoch is confirmed afterwards. So each later epoch
//!   finds it.
//! - The head says where a journal begins before anything is deleted, and its last segment is never
//!   deleted.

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

use super::CheckpointStore;
use crate::{
    base::{Error, Result, Timestamp, unblock},
    state::{
        journal::{AppendedEntry, EntryConsumer, EntryProducer, Journal},
        manifest::Manifest,
    },
};

/// The first entry of a segment has all remembered ids, and opening a journal reads its last
/// segment.
const SEGMENT: u64 = 64;

/// One cleaning deletes at most so many entries of a journal, because checkpoints wait for it. The
/// next follows at once.
const MAX_TRIMMED: u64 = 64 * SEGMENT;

/// An object store charges for each request.
const JOURNAL_LINGER: Duration = Duration::from_millis(50);

pub(super) struct ObjectJournal {
    store: Arc<CheckpointStore>,
    source: String,
    start: u64,
    end: AtomicU64,
}

fn name(source: &str, entry: u64) -> String {
    format!("journals/{source}/{entry:020}")
}

fn segment_before(end: u64) -> u64 {
    end.saturating_sub(1) / SEGMENT * SEGMENT
}

impl CheckpointStore {
    /// Finds the end by asking for ever further entries, since a journal that is kept for days is
    /// too long to list.
    pub(super) async fn journal(
        self: &Arc<Self>,
        source: &str,
        from: Option<u64>,
    ) -> Result<ObjectJournal> {
        let start = self.pointer().journals.get(source).copied().unwrap_or(0);
        let exists = async |entry| {
            Ok::<_, Error>(
                self.objects()
                    .written(&self.path(name(source, entry)))
                    .await?
                    .is_some(),
            )
        };
        let mut end = from.unwrap_or(0).max(start);
        let mut step = 1;
        while exists(end + step - 1).await? {
            end += step;
            step *= 2;
        }
        while step > 1 {
            step /= 2;
            end += if exists(end + step - 1).await? {
                step
            } else {
                0
            };
        }
        Ok(ObjectJournal {
            store: self.clone(),
            source: source.to_owned(),
            start,
            end: end.into(),
        })
    }

    /// That of another pipeline of the cluster, to read its journals.
    pub(super) async fn of_other_pipeline(&self, pipeline: &str) -> Result<Arc<Self>> {
        let pointer = Self::of(&self.storage, pipeline).read_pointer().await?.0;
        Ok(Self::join(
            &self.storage,
            pipeline,
            pointer.unwrap_or_default(),
        ))
    }

    /// Deletes the segments that no checkpoint or savepoint needs, and that were left more than
    /// `retention` ago.
    pub(super) async fn trim_journals(&self, latest: &Manifest, retention: Duration) -> Result {
        for (source, covered) in latest.journal_positions() {
            let start = self.pointer().journals.get(source).copied().unwrap_or(0);
            if segment_before(covered) <= start {
                continue;
            }
            let savepoints = self
                .savepoint_manifests()
                .await?
                .into_iter()
                .filter_map(|(_, manifest)| manifest.ok());
            let needed = savepoints
                .filter_map(|manifest| manifest.journal_position(source))
                .fold(covered, u64::min);
            let mut end = start;
            while end < segment_before(needed).min(start + MAX_TRIMMED) {
                let next = self.path(name(source, end + SEGMENT));
                if !retention.is_zero()
                    && self
                        .objects()
                        .written(&next)
                        .await?
                        .is_some_and(|at| at + retention > Timestamp::now())
                {
                    break;
                }
                end += SEGMENT;
            }
            if end == start + MAX_TRIMMED {
                self.cached.lock().clean_at = Some(tokio::time::Instant::now());
            }
            if end > start {
                self.update_pointer(|pointer| _ = pointer.journals.insert(source.clone(), end))
                    .await?;
                self.delete("", (start..end).map(|entry| name(source, entry)))
                    .await?;
            }
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Journal for ObjectJournal {
    fn extent(&self) -> Range<u64> {
        self.start..self.end.load(Relaxed)
    }

    fn last_segment(&self) -> Range<u64> {
        let Range { start, end } = self.extent();
        segment_before(end).max(start)..end
    }

    fn linger(&self) -> Duration {
        JOURNAL_LINGER
    }

    async fn read_raw(&self, entry: u64, consume: EntryConsumer) -> Result {
        let name = self.store.path(name(&self.source, entry));
        let Some(bytes) = self.store.objects().get(&name, None).await? else {
            return Err(Error::permanent(format!(
                "the store has lost {name}; restore it from a backup"
            )));
        };
        unblock(move || consume(&bytes)).await
    }

    async fn append_raw(&self, produce: EntryProducer) -> Result<AppendedEntry> {
        let Range { start, end } = self.extent();
        let begins_segment = end.is_multiple_of(SEGMENT);
        let entry = Bytes::from(unblock(move || produce(begins_segment)).await?);
        let bytes = entry.len() as u64;

        self.store.check_not_ended()?;
        let name = self.store.path(name(&self.source, end));
        if !self.store.objects().create(&name, entry).await? {
            return Err(Error::interrupted(
                "an earlier deployment has written to the journal since it was opened",
            ));
        }
        self.store.confirm().await?;

        self.end.store(end + 1, Relaxed);
        let segments = (end + 1 - start).div_ceil(SEGMENT) as usize;
        Ok(AppendedEntry { bytes, segments })
    }
}
