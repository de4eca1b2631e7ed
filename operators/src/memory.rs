//! Sources and sinks in the program's own memory, for examples, tests and embedding.

use std::{marker::PhantomData, sync::Arc};

use parking_lot::Mutex;
use tejo_core::{
    Data, Lag, Outbox, Result, Sink, SinkContext, Source, SourceStatus, Stream, Terminal,
};

/// A source of the items of a collection or iterator. To rewind, it starts again from a clone.
pub fn items<I>(items: I) -> Items<I::IntoIter>
where
    I: IntoIterator<Item: Data, IntoIter: Clone + Send + 'static>,
{
    let all = items.into_iter();
    Items {
        rest: all.clone(),
        all,
        position: 0,
    }
}

/// The source that [`items`] makes.
pub struct Items<I> {
    /// The iterator before its first item, from which a rewind starts.
    all: I,
    rest: I,
    /// The number of items that have been read.
    position: u64,
}

impl<I: Iterator<Item: Data> + Clone + Send + 'static> Source for Items<I> {
    type Record = I::Item;
    type Position = u64;

    async fn open(&mut self, resume: Option<u64>) -> Result {
        self.rest = self.all.clone();
        self.position = resume.unwrap_or(0);
        if let Some(last_read) = self.position.checked_sub(1) {
            self.rest.nth(last_read as usize);
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<I::Item>) -> Result<SourceStatus> {
        let mut status = SourceStatus::More;
        while !out.is_full() && status == SourceStatus::More {
            match self.rest.next() {
                Some(item) => {
                    out.push(item);
                    self.position += 1;
                }
                None => status = SourceStatus::End,
            }
        }

        if let (_, Some(remaining)) = self.rest.size_hint() {
            let total = self.position.saturating_add(remaining as u64);
            out.progress(self.position, total);
            out.lag(Lag::records(remaining as u64));
        }
        Ok(status)
    }

    fn position(&self) -> u64 {
        self.position
    }

    fn is_live(&self) -> bool {
        false
    }
}

/// Sinks that need no endpoint.
pub trait Collect<T: Data>: crate::Sealed {
    /// Keeps the records in memory. A rollback within the run takes back those that will come
    /// again.
    fn collect(self, id: &str) -> Collected<T>;

    /// Drops the records, for a stream that is not needed.
    fn discard(self, id: &str) -> Terminal;
}

impl<T: Data> Collect<T> for Stream<T> {
    fn collect(self, id: &str) -> Collected<T> {
        let buffer = Arc::new(Mutex::new(CollectBuffer {
            records: Vec::new(),
            offset: 0,
        }));
        self.sink(id, CollectSink(buffer.clone()));
        Collected(buffer)
    }

    fn discard(self, id: &str) -> Terminal {
        self.sink(id, DiscardSink(PhantomData))
    }
}

/// The records that have reached [`Collect::collect`].
pub struct Collected<T>(Arc<Mutex<CollectBuffer<T>>>);

struct CollectBuffer<T> {
    records: Vec<T>,
    /// The number of records before these, which were taken already or came in an earlier run.
    offset: u64,
}

impl<T> Collected<T> {
    /// Takes the records that came since the last call, in the order they came.
    pub fn take(&self) -> Vec<T> {
        let mut buffer = self.0.lock();
        buffer.offset += buffer.records.len() as u64;
        std::mem::take(&mut buffer.records)
    }

    /// As [`take`](Self::take), sorted.
    pub fn sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        let mut records = self.take();
        records.sort();
        records
    }
}

struct CollectSink<T>(Arc<Mutex<CollectBuffer<T>>>);

impl<T: Data> Sink for CollectSink<T> {
    type Record = T;
    /// The number of records that have been written.
    type State = u64;

    async fn open(&mut self, resume: Option<&u64>, _: &SinkContext) -> Result {
        let mut buffer = self.0.lock();
        let checkpointed = resume.copied().unwrap_or(0);

        // The records after the checkpoint will come again.
        let keep = checkpointed.saturating_sub(buffer.offset);
        buffer.records.truncate(keep as usize);
        buffer.offset = checkpointed - buffer.records.len() as u64;
        Ok(())
    }

    async fn write(&mut self, records: &mut Vec<T>) -> Result {
        self.0.lock().records.append(records);
        Ok(())
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result<u64> {
        let buffer = self.0.lock();
        Ok(buffer.offset + buffer.records.len() as u64)
    }

    fn takes_back(&self) -> bool {
        true
    }
}

struct DiscardSink<T>(PhantomData<fn(T)>);

impl<T: Data> Sink for DiscardSink<T> {
    type Record = T;
    type State = ();

    async fn write(&mut self, _: &mut Vec<T>) -> Result {
        Ok(())
    }

    fn takes_back(&self) -> bool {
        true
    }
}
