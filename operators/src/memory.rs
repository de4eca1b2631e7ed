//! Sources and sinks in the program's own memory.

use std::sync::Arc;

use parking_lot::Mutex;
use tejo_core::{Data, Outbox, Result, Sink, SinkContext, Source, SourceStatus, Stream, Terminal};

/// A source of the items of a collection or iterator. To rewind, it starts again from a clone.
pub fn items<I>(items: I) -> Items<I::IntoIter>
where
    I: IntoIterator<Item: Data, IntoIter: Clone + Send + 'static>,
{
    let all = items.into_iter();
    Items {
        rest: all.clone(),
        all,
        given: 0,
    }
}

/// The source that [`items`] makes.
pub struct Items<I> {
    all: I,
    rest: I,
    given: u64,
}

impl<I: Iterator<Item: Data> + Clone + Send + 'static> Source for Items<I> {
    type Record = I::Item;
    type Position = u64;

    async fn open(&mut self, resume: Option<u64>) -> Result {
        self.rest = self.all.clone();
        self.given = resume.unwrap_or(0);
        if let Some(last) = self.given.checked_sub(1) {
            self.rest.nth(last as usize);
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<I::Item>) -> Result<SourceStatus> {
        let mut status = SourceStatus::More;
        while !out.is_full() && status == SourceStatus::More {
            match self.rest.next() {
                Some(item) => {
                    out.push(item);
                    self.given += 1;
                }
                None => status = SourceStatus::End,
            }
        }
        if let Some(left) = self.rest.size_hint().1 {
            out.progress(self.given, self.given.saturating_add(left as u64));
        }
        Ok(status)
    }

    fn position(&self) -> u64 {
        self.given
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
        let kept = Arc::new(Mutex::new(Kept {
            records: Vec::new(),
            before: 0,
        }));
        self.sink(id, Collector(kept.clone()));
        Collected(kept)
    }

    fn discard(self, id: &str) -> Terminal {
        self.sink(id, Discard(std::marker::PhantomData))
    }
}

/// The records that have reached [`Collect::collect`].
pub struct Collected<T>(Arc<Mutex<Kept<T>>>);

struct Kept<T> {
    records: Vec<T>,
    /// How many came before these: taken already, or in an earlier run.
    before: u64,
}

impl<T> Collected<T> {
    /// Takes the records that came since the last call, in the order they came.
    pub fn take(&self) -> Vec<T> {
        let mut kept = self.0.lock();
        kept.before += kept.records.len() as u64;
        std::mem::take(&mut kept.records)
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

struct Collector<T>(Arc<Mutex<Kept<T>>>);

impl<T: Data> Sink for Collector<T> {
    type Record = T;
    type State = u64;

    async fn open(&mut self, resume: Option<&u64>, _: &SinkContext) -> Result {
        let mut kept = self.0.lock();
        let count = resume.copied().unwrap_or(0);
        let keep = count.saturating_sub(kept.before);
        kept.records.truncate(keep as usize);
        kept.before = count - kept.records.len() as u64;
        Ok(())
    }

    async fn write(&mut self, records: &mut Vec<T>) -> Result {
        self.0.lock().records.append(records);
        Ok(())
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result<u64> {
        let kept = self.0.lock();
        Ok(kept.before + kept.records.len() as u64)
    }

    fn takes_back(&self) -> bool {
        true
    }
}

struct Discard<T>(std::marker::PhantomData<fn(T)>);

impl<T: Data> Sink for Discard<T> {
    type Record = T;
    type State = ();

    async fn write(&mut self, _: &mut Vec<T>) -> Result {
        Ok(())
    }

    fn takes_back(&self) -> bool {
        true
    }
}
