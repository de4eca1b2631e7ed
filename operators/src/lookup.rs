//! Joins each record to a value that is looked up elsewhere, through a cache.

use std::{
    future::poll_fn,
    marker::PhantomData,
    path::PathBuf,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use dashmap::DashMap;
use futures_util::{StreamExt as _, TryStreamExt, stream};
use tejo_core::{
    Data, Key, Result, Stream,
    engine::{AnyBatch, Context, END_OF_TIME, Operator, OperatorSpec, Output, Sandbox, StreamExt},
};

/// How many of a batch's missing keys are asked for at once.
const CONCURRENT_MISSES: usize = 32;

/// Somewhere to look values up: a file, a database, a service. All instances of the operator in a
/// process share one.
#[allow(async_fn_in_trait)]
pub trait Lookup: Send + Sync + 'static {
    /// What is asked for.
    type Key: Key + Sync;

    /// What is found. It is cloned once for each batch that needs it, so large values belong in an
    /// `Arc`.
    type Value: Clone + Send + Sync + 'static;

    /// Connects or loads, before any output is touched. It is called again after a rollback.
    async fn open(&self) -> Result {
        Ok(())
    }

    /// Finds a value. After a [retryable](tejo_core::Error::retryable) error it is asked again,
    /// with backoff.
    async fn get(&self, key: &Self::Key) -> Result<Option<Self::Value>>;

    /// The files that it reads, so that a pipeline which would write to them is refused.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// A [`Lookup`] behind a bounded cache, which also remembers that a key has no value.
#[must_use]
pub struct Cached<L: Lookup> {
    lookup: L,
    capacity: usize,
    lifetime: i64,
    entries: DashMap<L::Key, Entry<L::Value>, foldhash::fast::RandomState>,
}

struct Entry<V> {
    value: Option<V>,
    expires: i64,
    used: AtomicBool,
}

impl<L: Lookup> Cached<L> {
    /// Caches up to 10,000 keys, with no expiry.
    pub fn new(lookup: L) -> Self {
        Self {
            lookup,
            capacity: 10_000,
            lifetime: END_OF_TIME,
            entries: DashMap::default(),
        }
    }

    /// The most keys that are cached. Those not used lately make room.
    pub fn capacity(self, keys: usize) -> Self {
        Self {
            capacity: keys,
            ..self
        }
    }

    /// Asks again for a key that was fetched this long ago.
    pub fn expire_after(self, lifetime: Duration) -> Self {
        Self {
            lifetime: lifetime.as_millis().try_into().unwrap_or(END_OF_TIME),
            ..self
        }
    }

    async fn get(&self, key: &L::Key, cx: &Context) -> Result<Option<L::Value>> {
        if let Some(entry) = self
            .entries
            .get(key)
            .filter(|entry| entry.expires > cx.now())
        {
            entry.used.store(true, Relaxed);
            return Ok(entry.value.clone());
        }
        let value = self.lookup.get(key).await?;
        if self.entries.len() >= self.capacity {
            self.make_room(cx.now());
        }
        if self.capacity > 0 {
            let entry = Entry {
                value: value.clone(),
                expires: cx.now().saturating_add(self.lifetime),
                used: false.into(),
            };
            self.entries.insert(key.clone(), entry);
        }
        Ok(value)
    }

    /// Keeps at most three quarters of the capacity, chosen from what was used since the last time.
    fn make_room(&self, now: i64) {
        let mut room = self.capacity * 3 / 4;
        self.entries.retain(|_, entry| {
            let keep = room > 0 && entry.expires > now && entry.used.swap(false, Relaxed);
            room -= usize::from(keep);
            keep
        });
    }
}

/// Adds looked-up values to records.
pub trait Enrich<T: Data>: crate::Sealed {
    /// Looks up each record's `key` in `table`, and gives `join` the record and the value, if there
    /// is one.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// struct Stations;
    /// impl Lookup for Stations {
    ///     type Key = u32;
    ///     type Value = String;
    ///     async fn get(&self, id: &u32) -> tejo::Result<Option<String>> {
    ///         Ok((*id == 101).then(|| "Rossio".to_owned()))
    ///     }
    /// }
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([101, 999]))
    ///     .lookup("stations", Cached::new(Stations), |id| *id, |id, name| (id, name.cloned()))
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [(101, Some("Rossio".to_owned())), (999, None)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn lookup<L: Lookup, U: Data>(
        self,
        id: &str,
        table: Cached<L>,
        key: impl Fn(&T) -> L::Key + Send + Sync + 'static,
        join: impl Fn(T, Option<&L::Value>) -> U + Send + Sync + 'static,
    ) -> Stream<U>;
}

impl<T: Data> Enrich<T> for Stream<T> {
    fn lookup<L: Lookup, U: Data>(
        self,
        id: &str,
        table: Cached<L>,
        key: impl Fn(&T) -> L::Key + Send + Sync + 'static,
        join: impl Fn(T, Option<&L::Value>) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        let spec = OperatorSpec::new("lookup")
            .id(id)
            .in_order()
            .reads(table.lookup.files());
        let shared = Arc::new((table, key, join));
        let confinement = self.graph().sandbox();
        let node = self.then(spec, move |setup| {
            Ok(Joiner {
                shared: shared.clone(),
                confinement: confinement.clone(),
                opens: setup.is_first_here(),
                out: setup.output(0),
                input: PhantomData,
            })
        });
        node.output("out")
    }
}

struct Joiner<T, U, L: Lookup, K, J> {
    shared: Arc<(Cached<L>, K, J)>,
    confinement: Option<Arc<Sandbox>>,
    opens: bool,
    out: Output<U>,
    input: PhantomData<fn(T)>,
}

/// Runs a lookup's future under the pipeline's confinement, if it has one. The lookup's endpoints
/// are hidden inside it.
async fn confined<R>(confinement: Option<&Arc<Sandbox>>, work: impl Future<Output = R>) -> R {
    let Some(confinement) = confinement else {
        return work.await;
    };
    let mut work = pin!(work);
    poll_fn(|task| confinement.apply(|| work.as_mut().poll(task))).await
}

#[async_trait(?Send)]
impl<T: Data, U: Data, L: Lookup, K, J> Operator for Joiner<T, U, L, K, J>
where
    K: Fn(&T) -> L::Key + 'static,
    J: Fn(T, Option<&L::Value>) -> U + 'static,
{
    async fn start(&mut self, _: tejo_core::engine::Restored, cx: &Context) -> Result {
        while self.opens
            && let Err(cause) =
                confined(self.confinement.as_ref(), self.shared.0.lookup.open()).await
        {
            cx.pause_after(cause).await?;
        }
        Ok(())
    }

    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        let (table, key_of, join) = &*self.shared;
        let batch = batch.into_typed::<T>();
        // The shared cache is asked once for each distinct key of the batch.
        let mut keys = Vec::new();
        let mut numbers = foldhash::HashMap::default();
        let mut number_of = |key: L::Key| match keys.last() {
            Some(last) if *last == key => keys.len() - 1,
            _ => *numbers.entry(key).or_insert_with_key(|key| {
                keys.push(key.clone());
                keys.len() - 1
            }),
        };
        let wanted: Vec<usize> = batch
            .records
            .iter()
            .map(|record| number_of(key_of(record)))
            .collect();
        let values: Vec<_> = loop {
            let lookups = stream::iter(&keys)
                .map(|key| table.get(key, cx))
                .buffered(CONCURRENT_MISSES);
            match confined(self.confinement.as_ref(), lookups.try_collect()).await {
                Ok(values) => break values,
                Err(cause) => cx.pause_after(cause).await?,
            }
        };
        for ((record, stamp), number) in batch.into_iter().zip(wanted) {
            if self.out.push(join(record, values[number].as_ref()), stamp) {
                self.out.ready().await;
            }
        }
        Ok(())
    }
}
