//! Maps whose work takes long: calls to other services, and heavy computation.
//!
//! `map_async` runs futures on the actor's own thread, and `parallel_map` runs a blocking function
//! on the pool. Neither has state, because a checkpoint waits for the work under way.

mod operator;
mod parallel;
mod settings;

use std::{fmt::Display, sync::Arc};

use operator::AsyncMapOperator;
use parallel::ParallelMapOperator;
pub use settings::Async;
use tejo_core::{
    Balance, Data, Result, Routing, Stream,
    engine::{OperatorSpec, StreamExt},
};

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
    /// let calls = Async::default()
    ///     .concurrency(8)
    ///     .timeout(Duration::from_secs(2))
    ///     .retries(3, Duration::from_millis(50));
    /// let out = pipeline
    ///     .source("in", items([1, 2, 3]))
    ///     .map_async(calls, price)
    ///     .collect("out");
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
    /// let sums = pipeline
    ///     .source("in", items([100_000_u64, 3]))
    ///     .parallel_map(|n| (1..=n).sum::<u64>());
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
        let spec = OperatorSpec::new("map_async").one_by_default();
        let operator = self.then(spec, move |setup| {
            Ok(AsyncMapOperator::new(
                call.clone(),
                settings,
                setup.output(0),
            ))
        });
        operator.output("out")
    }

    fn parallel_map<U: Data>(self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        let f = Arc::new(f);
        let one_by_one_on_demand = Routing::balanced(Balance::Demand)
            .batch_size(1)
            .keep_order();
        let routed = self.route(one_by_one_on_demand);
        let operator = routed.then(OperatorSpec::new("parallel_map"), move |setup| {
            Ok(ParallelMapOperator::new(f.clone(), setup.output(0)))
        });
        operator.output("out")
    }
}
