//! Maps whose work takes long: calls to other services, and heavy computation.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Display,
    marker::PhantomData,
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

use async_trait::async_trait;
use tejo_core::{
    Balance, Data, Error, Result, Routing, Span, Stream,
    engine::{
        AnyBatch, Context, Operator, OperatorSpec, Output, Setup, Stamp, StreamExt, catch_async,
    },
    unblock,
};
use tokio::task::JoinSet;

/// The settings of [`AsyncMap::map_async`]. By default: 64 calls at once, 30 s each, no retries,
/// results in order.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Async {
    concurrency: usize,
    timeout: Duration,
    retries: u32,
    first_delay: Duration,
    ordered: bool,
}

impl Default for Async {
    fn default() -> Self {
        Self {
            concurrency: 64,
            timeout: Duration::from_secs(30),
            retries: 0,
            first_delay: Duration::ZERO,
            ordered: true,
        }
    }
}

impl Async {
    /// The most records that an instance has under way at once.
    pub fn concurrency(self, records: usize) -> Self {
        Self {
            concurrency: records.max(1),
            ..self
        }
    }

    /// How long each attempt may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Tries again up to `retries` times after an error or timeout, waiting `first_delay` and then
    /// twice as long.
    pub fn retries(self, retries: u32, first_delay: Duration) -> Self {
        Self {
            retries,
            first_delay,
            ..self
        }
    }

    /// Results leave as they come. The watermark still waits for every record before it.
    pub fn unordered(self) -> Self {
        Self {
            ordered: false,
            ..self
        }
    }
}

/// Maps that must not hold up their thread.
pub trait AsyncMap<T: Data>: crate::Sealed {
    /// Calls an async function for many records at once. A record whose attempts all fail is a dead
    /// letter.
    ///
    /// It has one instance unless given more, so order and concurrency hold for the whole stream. A
    /// checkpoint waits for the calls under way. After a recovery, calls made since the checkpoint
    /// are made again.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// async fn price(item: u32) -> Result<u32, String> {
    ///     Ok(item * 100)
    /// }
    /// # let pipeline = Pipeline::new("example");
    /// let calls = Async::default().concurrency(8).timeout(Duration::from_secs(2)).retries(3, Duration::from_millis(50));
    /// let out = pipeline.source("in", items([1, 2, 3])).map_async(calls, price).collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [100, 200, 300]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn map_async<U: Data, E: Display + 'static, F>(
        self,
        settings: Async,
        call: impl Fn(T) -> F + Send + Sync + 'static,
    ) -> Stream<U>
    where
        T: Clone,
        F: Future<Output = Result<U, E>> + 'static;

    /// A map for heavy or blocking work. Each record goes to the next free instance, which works on
    /// another thread than the actors', and results go on in the order of the input.
    ///
    /// For work of a few microseconds, a plain [`map`](crate::Transform::map) is faster and
    /// parallel too.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let sums = pipeline.source("in", items([100_000_u64, 3])).parallel_map(|n| (1..=n).sum::<u64>());
    /// let out = sums.parallelism(4).collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [5_000_050_000, 6]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn parallel_map<U: Data>(self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U>;
}

impl<T: Data> AsyncMap<T> for Stream<T> {
    fn map_async<U: Data, E: Display + 'static, F>(
        self,
        settings: Async,
        call: impl Fn(T) -> F + Send + Sync + 'static,
    ) -> Stream<U>
    where
        T: Clone,
        F: Future<Output = Result<U, E>> + 'static,
    {
        let call = Arc::new(call);
        let node = self.then(
            OperatorSpec::new("map_async").one_by_default(),
            move |setup| {
                let (calls, waiting, watermarks) = Default::default();
                Ok(Caller {
                    call: call.clone(),
                    settings,
                    out: setup.output(0),
                    calls,
                    waiting,
                    watermarks,
                    next: 0,
                    returned: None,
                })
            },
        );
        node.output("out")
    }

    fn parallel_map<U: Data>(self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        let f = Arc::new(f);
        let on_demand = self.route(
            Routing::balanced(Balance::Demand)
                .batch_size(1)
                .keep_order(),
        );
        let make = move |setup: &Setup| {
            Ok(Worker {
                f: f.clone(),
                out: setup.output(0),
                input: PhantomData,
            })
        };
        on_demand
            .then(OperatorSpec::new("parallel_map"), make)
            .output("out")
    }
}

/// A call's number, and its result or else its record and why it failed. The outer error is a
/// panic.
type Returned<T, U> = (u64, Result<Result<U, (T, String)>>);

struct Caller<T, U, C> {
    call: Arc<C>,
    settings: Async,
    out: Output<U>,
    /// Each call is a task, so that it goes on while the actor waits for credit.
    calls: JoinSet<Returned<T, U>>,
    returned: Option<Result<Returned<T, U>>>,
    /// The records under way by number, with the result of those that wait for an earlier one.
    waiting: BTreeMap<u64, (Stamp, Option<U>)>,
    /// Each may pass once the records numbered below it have left.
    watermarks: VecDeque<(u64, i64)>,
    next: u64,
}

async fn attempts<T: Clone, U, E: Display, F: Future<Output = Result<U, E>>>(
    call: Arc<impl Fn(T) -> F>,
    record: T,
    Async {
        timeout,
        retries,
        first_delay,
        ..
    }: Async,
) -> Result<U, (T, String)> {
    let mut failures = 0;
    loop {
        let reason = match tokio::time::timeout(timeout, call(record.clone())).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => format!("no answer within {timeout}", timeout = Span(timeout)),
        };
        if failures == retries {
            return Err((
                record,
                if retries == 0 {
                    reason
                } else {
                    format!("{reason} (after {retries} retries)")
                },
            ));
        }
        tokio::time::sleep(first_delay.saturating_mul(1 << failures.min(16))).await;
        failures += 1;
    }
}

impl<T: Data, U: Data, C> Caller<T, U, C> {
    async fn take(&mut self, (number, outcome): Returned<T, U>, cx: &Context) -> Result {
        match outcome? {
            Ok(result) if self.settings.ordered => {
                self.waiting
                    .entry(number)
                    .and_modify(|(_, slot)| *slot = Some(result));
            }
            outcome => match (self.waiting.remove(&number), outcome) {
                (Some((stamp, _)), Ok(result)) => self.out.emit(result, stamp).await,
                (Some((stamp, _)), Err((record, reason))) => {
                    cx.dead_letter(&record, stamp, reason).await?
                }
                (None, _) => {}
            },
        }
        while let Some(first) = self
            .waiting
            .first_entry()
            .filter(|first| first.get().1.is_some())
        {
            if let (stamp, Some(result)) = first.remove() {
                self.out.emit(result, stamp).await;
            }
        }
        self.release_watermarks(cx);
        Ok(())
    }

    fn release_watermarks(&mut self, cx: &Context) {
        let oldest = self
            .waiting
            .first_key_value()
            .map_or(u64::MAX, |(number, _)| *number);
        while let Some(&(_, watermark)) = self
            .watermarks
            .front()
            .filter(|(before, _)| *before <= oldest)
        {
            cx.advance_watermark(watermark);
            self.watermarks.pop_front();
        }
    }

    /// Takes results until no more than `limit` records are under way.
    async fn drain_to(&mut self, limit: usize, cx: &Context) -> Result {
        while self.waiting.len() > limit {
            let returned = match self.calls.try_join_next() {
                Some(returned) => Some(returned),
                None => {
                    cx.flush();
                    cx.ready().await;
                    self.calls.join_next().await
                }
            };
            let Some(returned) = returned else { break };
            self.take(returned.map_err(Error::permanent)?, cx).await?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl<T: Data + Clone, U: Data, E: Display + 'static, F, C> Operator for Caller<T, U, C>
where
    C: Fn(T) -> F + 'static,
    F: Future<Output = Result<U, E>> + 'static,
{
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        for (record, stamp) in batch.into_typed::<T>() {
            self.drain_to(self.settings.concurrency - 1, cx).await?;
            let number = self.next;
            let call = catch_async(attempts(self.call.clone(), record, self.settings));
            self.calls.spawn_local(async move { (number, call.await) });
            self.waiting.insert(number, (stamp, None));
            self.next += 1;
        }
        Ok(())
    }

    async fn on_watermark(&mut self, watermark: i64, cx: &Context) -> Result {
        if self
            .watermarks
            .back()
            .is_some_and(|(before, _)| *before == self.next)
        {
            self.watermarks.pop_back();
        }
        self.watermarks.push_back((self.next, watermark));
        self.release_watermarks(cx);
        Ok(())
    }

    fn poll_wake(&mut self, task: &mut task::Context<'_>, _: &Context) -> Poll<()> {
        self.returned = task::ready!(self.calls.poll_join_next(task))
            .map(|returned| returned.map_err(Error::permanent));
        if self.returned.is_some() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    async fn on_wake(&mut self, cx: &Context) -> Result {
        match self.returned.take() {
            Some(returned) => self.take(returned?, cx).await,
            None => Ok(()),
        }
    }

    async fn finish_pending(&mut self, cx: &Context) -> Result {
        self.drain_to(0, cx).await
    }
}

struct Worker<T, U, F> {
    f: Arc<F>,
    out: Output<U>,
    input: PhantomData<fn(T)>,
}

#[async_trait(?Send)]
impl<T: Data, U: Data, F: Fn(T) -> U + Send + Sync + 'static> Operator for Worker<T, U, F> {
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, _: &Context) -> Result {
        for (record, stamp) in batch.into_typed::<T>() {
            let f = self.f.clone();
            self.out.emit(unblock(move || f(record)).await, stamp).await;
        }
        Ok(())
    }
}
