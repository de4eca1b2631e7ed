//! The operator of `lookup`. It looks up each distinct key of a batch once, and then emits the
//! batch's results in order.

use std::{future::poll_fn, marker::PhantomData, pin::pin, sync::Arc};

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tejo_core::{
    Data, Key, Result,
    engine::{AnyBatch, Context, Operator, Output, Restored, Sandbox, Setup},
};

use super::{cache::Cached, table::Lookup};

/// How many of a batch's missing keys are asked for at once.
const CONCURRENT_MISSES: usize = 32;

/// What the table has for one key. The error is that of a bad value.
type Answer<V> = Result<Option<V>>;

/// Tells a bad value, which is an answer, from a failure of the lookup itself.
fn into_answer<V>(outcome: Result<Option<V>>) -> Result<Answer<V>> {
    match outcome {
        Err(failure) if !failure.is_bad_value() => Err(failure),
        answer => Ok(answer),
    }
}

/// The table and the user's functions, which all instances in a process share.
pub(super) struct LookupJoin<L: Lookup, K, J> {
    pub(super) table: Cached<L>,
    pub(super) key_of: K,
    pub(super) join: J,
}

pub(super) struct LookupOperator<T, U, L: Lookup, K, J> {
    shared: Arc<LookupJoin<L, K, J>>,
    sandbox: Option<Arc<Sandbox>>,
    /// Whether this is the one instance in the process that opens the table.
    opens_table: bool,
    out: Output<U>,
    input: PhantomData<fn(T)>,
}

impl<T, U: Data, L: Lookup, K, J> LookupOperator<T, U, L, K, J> {
    pub(super) fn new(
        shared: Arc<LookupJoin<L, K, J>>,
        sandbox: Option<Arc<Sandbox>>,
        setup: &Setup,
    ) -> Self {
        Self {
            shared,
            sandbox,
            opens_table: setup.is_first_local_instance(),
            out: setup.output(0),
            input: PhantomData,
        }
    }

    /// Runs a future of the lookup in the pipeline's sandbox, if there is one. A lookup's endpoints
    /// are hidden in its code, so they cannot be checked when the graph is built.
    async fn sandboxed<R>(&self, work: impl Future<Output = R>) -> R {
        let Some(sandbox) = &self.sandbox else {
            return work.await;
        };
        let mut work = pin!(work);
        poll_fn(|task| sandbox.apply(|| work.as_mut().poll(task))).await
    }

    /// The answer for each key. After a retryable error it waits, and then starts again.
    async fn get_all(&self, keys: &[L::Key], cx: &Context) -> Result<Vec<Answer<L::Value>>> {
        loop {
            let lookups = stream::iter(keys)
                .map(|key| self.shared.table.get(key, cx).map(into_answer))
                .buffered(CONCURRENT_MISSES);
            match self.sandboxed(lookups.try_collect()).await {
                Ok(answers) => return Ok(answers),
                Err(cause) => cx.wait_to_retry(cause).await?,
            }
        }
    }
}

/// The distinct keys of a batch, in order of their first records.
struct DistinctKeys<K> {
    keys: Vec<K>,
    indexes: foldhash::HashMap<K, usize>,
}

impl<K: Key> DistinctKeys<K> {
    fn new() -> Self {
        Self {
            keys: Vec::new(),
            indexes: foldhash::HashMap::default(),
        }
    }

    /// The index of `key` among the keys, to which it is added if it is new.
    #[inline]
    fn index_of(&mut self, key: K) -> usize {
        // Neighbouring records often have the same key, which then need not be hashed.
        if self.keys.last() == Some(&key) {
            return self.keys.len() - 1;
        }
        *self.indexes.entry(key).or_insert_with_key(|key| {
            self.keys.push(key.clone());
            self.keys.len() - 1
        })
    }
}

#[async_trait(?Send)]
impl<T: Data, U: Data, L: Lookup, K, J> Operator for LookupOperator<T, U, L, K, J>
where
    K: Fn(&T) -> L::Key + 'static,
    J: Fn(T, Option<&L::Value>) -> U + 'static,
{
    async fn start(&mut self, _: Restored, cx: &Context) -> Result {
        if !self.opens_table {
            return Ok(());
        }
        while let Err(cause) = self.sandboxed(self.shared.table.lookup.open()).await {
            cx.wait_to_retry(cause).await?;
        }
        Ok(())
    }

    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        let LookupJoin { key_of, join, .. } = &*self.shared;
        let batch = batch.into_typed::<T>();

        let mut distinct = DistinctKeys::new();
        let key_indexes: Vec<usize> = batch
            .records
            .iter()
            .map(|record| distinct.index_of(key_of(record)))
            .collect();
        let answers = self.get_all(&distinct.keys, cx).await?;

        for ((record, stamp), index) in batch.into_iter().zip(key_indexes) {
            let value = match &answers[index] {
                Ok(value) => value.as_ref(),
                Err(bad_value) => {
                    cx.dead_letter(&record, stamp, bad_value).await?;
                    continue;
                }
            };
            let is_full = self.out.push(join(record, value), stamp);
            if is_full {
                self.out.ready().await;
            }
        }
        Ok(())
    }
}
