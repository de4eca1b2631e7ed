//! The numbered batches of a source that cannot rewind: on this machine's disk, or in a cluster's
//! store.

use std::{ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;

use super::{cluster::ObjectJournal, local::SledJournal};
use crate::{base::Result, runtime::unblock};

#[derive(Clone)]
pub(crate) enum Journal {
    Sled(Arc<SledJournal>),
    Objects(Arc<ObjectJournal>),
}

/// What an entry took.
pub(crate) struct AppendedEntry {
    pub(crate) bytes: u64,
    /// How many segments there now are.
    pub(crate) segments: usize,
}

impl Journal {
    /// The entries that it holds.
    pub(crate) fn extent(&self) -> Range<u64> {
        match self {
            Self::Sled(segments) => segments.extent(),
            Self::Objects(entries) => entries.extent(),
        }
    }

    /// The entries of the segment that was written last.
    pub(crate) fn last_segment(&self) -> Range<u64> {
        match self {
            Self::Sled(segments) => segments.last_segment(),
            Self::Objects(entries) => entries.last_segment(),
        }
    }

    /// The least time from one small entry to the next. A sync costs the same for one record as for
    /// many, and at a few thousand records a second, one for each would take a third of a core. An
    /// object store charges for each request.
    pub(crate) fn linger(&self) -> Duration {
        Duration::from_millis(if matches!(self, Self::Sled(_)) { 4 } else { 50 })
    }

    /// Reads an entry, and decodes it on another thread.
    pub(crate) async fn read<R: Send + 'static>(
        &self,
        entry: u64,
        decode: fn(&[u8]) -> Result<R>,
    ) -> Result<R> {
        match self.clone() {
            Self::Sled(segments) => unblock(move || decode(&segments.read(entry)?)).await,
            Self::Objects(entries) => {
                let bytes = entries.read(entry).await?;
                unblock(move || decode(&bytes)).await
            }
        }
    }

    /// Adds an entry durably, and gives `what` back. `encode` is told whether the entry is the
    /// first of a segment.
    pub(crate) async fn append<T: Send + 'static>(
        &self,
        mut what: T,
        encode: fn(&mut T, bool) -> Result<Vec<u8>>,
    ) -> Result<(T, AppendedEntry)> {
        match self.clone() {
            Self::Sled(journal) => {
                unblock(move || {
                    let mut bytes = 0;
                    let segments = journal.append(|first| {
                        encode(&mut what, first).inspect(|entry| bytes = entry.len() as u64)
                    })?;
                    Ok((what, AppendedEntry { bytes, segments }))
                })
                .await
            }
            Self::Objects(entries) => {
                let first = entries.begins_segment();
                let (entry, what) = unblock(move || (encode(&mut what, first), what)).await;
                let entry = Bytes::from(entry?);
                Ok((
                    what,
                    AppendedEntry {
                        bytes: entry.len() as u64,
                        segments: entries.append(entry).await?,
                    },
                ))
            }
        }
    }
}
