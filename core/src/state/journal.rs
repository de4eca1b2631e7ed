//! The journal: the stored batches of a source that cannot rewind.
//!
//! Such a source appends each batch before it acknowledges the records. A checkpoint holds the
//! number of the first entry that it does not cover, and recovery replays from there.

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use tokio::sync::oneshot;

use crate::base::Result;

/// Takes the bytes of an entry that was read.
pub(super) type EntryConsumer = Box<dyn FnOnce(&[u8]) -> Result + Send>;

/// Makes the bytes of an entry, given whether that is the first of its segment.
pub(super) type EntryProducer = Box<dyn FnOnce(bool) -> Result<Vec<u8>> + Send>;

/// A durable list of entries that grows at its end, and is trimmed at its start by whole segments.
///
/// # Invariants
///
/// - Entries are numbered with no gaps.
/// - An append returns only when every later deployment is sure to find its entry. The source may
///   then acknowledge the records in it.
/// - The last segment is never deleted, because it holds the source's own position.
#[async_trait(?Send)]
pub(crate) trait Journal: Send + Sync {
    /// The numbers of the entries that the journal holds.
    fn extent(&self) -> Range<u64>;

    /// The entries of the segment that was written last.
    fn last_segment(&self) -> Range<u64>;

    /// The least time from one small entry to the next. An append costs about the same for one
    /// record as for many, so a writer lets records gather for this long.
    fn linger(&self) -> Duration;

    /// Reads an entry, and calls `consume` with it on a thread that may block.
    async fn read_raw(&self, entry: u64, consume: EntryConsumer) -> Result;

    /// Calls `produce` on a thread that may block, and adds its result as the next entry.
    async fn append_raw(&self, produce: EntryProducer) -> Result<AppendedEntry>;
}

/// What an append has written.
pub(crate) struct AppendedEntry {
    /// The size of the entry.
    pub(crate) bytes: u64,
    /// The number of segments that the journal now has.
    pub(crate) segments: usize,
}

impl dyn Journal {
    /// Reads an entry, and decodes it off the actor's thread.
    pub(crate) async fn read<R: Send + 'static>(
        &self,
        entry: u64,
        decode: fn(&[u8]) -> Result<R>,
    ) -> Result<R> {
        let (sender, mut decoded) = oneshot::channel();
        let consume = move |bytes: &[u8]| {
            let _ = sender.send(decode(bytes)?);
            Ok(())
        };
        self.read_raw(entry, Box::new(consume)).await?;
        Ok(decoded
            .try_recv()
            .expect("a read that succeeds has called its consumer"))
    }

    /// Encodes `value` off the actor's thread, adds it as an entry, and gives it back. `encode` is
    /// told whether the entry is the first of a segment.
    pub(crate) async fn append<T: Send + 'static>(
        &self,
        mut value: T,
        encode: fn(&mut T, bool) -> Result<Vec<u8>>,
    ) -> Result<(T, AppendedEntry)> {
        let (sender, mut returned) = oneshot::channel();
        let produce = move |begins_segment| {
            let bytes = encode(&mut value, begins_segment)?;
            let _ = sender.send(value);
            Ok(bytes)
        };
        let appended = self.append_raw(Box::new(produce)).await?;
        let value = returned
            .try_recv()
            .expect("an append that succeeds has called its producer");
        Ok((value, appended))
    }
}
