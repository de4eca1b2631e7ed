//! Stateless steps that take one record at a time.
//!
//! All of them are one operator, a flat map that can also reject a record.

use std::{fmt::Display, marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use tejo_core::{
    Data, Result, Stream,
    engine::{AnyBatch, Context, Operator, OperatorSpec, Output, Stamp, StreamExt},
};

/// Stateless steps. They run on all cores, and keep the order of a source's records.
pub trait Transform<T: Data>: crate::Sealed + Sized {
    /// Turns each record into another.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([1, 2, 3]))
    ///     .map(|n| n * 10)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [10, 20, 30]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn map<U: Data>(self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U>;

    /// Turns each record into another, or into a dead letter if `f` fails. `f` borrows, so the
    /// letter has the record.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let texts = pipeline.source("in", items(["7", "seven"].map(String::from)));
    /// let out = texts.try_map(|text| text.parse::<u32>()).collect("out");
    /// let summary = pipeline.run()?;
    /// assert_eq!(out.take(), [7]);
    /// assert_eq!(summary.dead_letters[0].record, "seven");
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn try_map<U: Data, E: Display>(
        self,
        f: impl Fn(&T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Stream<U>;

    /// Turns each record into any number. The iterator is advanced only as fast as the next
    /// operator takes them.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([2, 3]))
    ///     .flat_map(|n| 0..n)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [0, 1, 0, 1, 2]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn flat_map<I: IntoIterator<Item: Data> + 'static>(
        self,
        f: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item>;

    /// Keeps the records for which `keep` is true.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items(1..=4))
    ///     .filter(|n| n % 2 == 0)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [2, 4]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Stream<T>;

    /// Leaves out the records for which `unwanted` is true.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items(1..=4))
    ///     .filter_not(|n| n % 2 == 0)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [1, 3]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn filter_not(self, unwanted: impl Fn(&T) -> bool + Send + Sync + 'static) -> Stream<T>;

    /// Turns each record into another, or leaves it out.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([3_u8, 0, 8]))
    ///     .filter_map(|n| n.checked_sub(1))
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [2, 7]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn filter_map<U: Data>(self, f: impl Fn(T) -> Option<U> + Send + Sync + 'static) -> Stream<U>;

    /// Looks at each record and passes it on.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let total = pipeline.counter("total");
    /// let counter = total.clone();
    /// pipeline
    ///     .source("in", items([1, 2, 3]))
    ///     .inspect(move |n| counter.add(*n))
    ///     .discard("out");
    /// pipeline.run()?;
    /// assert_eq!(total.get(), 6);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn inspect(self, look: impl Fn(&T) + Send + Sync + 'static) -> Stream<T>;
}

impl<T: Data> Transform<T> for Stream<T> {
    fn map<U: Data>(self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        add_flat_map(self, "map", move |record| Ok([f(record)]))
    }

    fn try_map<U: Data, E: Display>(
        self,
        f: impl Fn(&T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Stream<U> {
        add_flat_map(self, "try_map", move |record| match f(&record) {
            Ok(result) => Ok([result]),
            Err(cause) => {
                let reason = cause.to_string();
                Err(Box::new(Rejected { record, reason }))
            }
        })
    }

    fn flat_map<I: IntoIterator<Item: Data> + 'static>(
        self,
        f: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        add_flat_map(self, "flat_map", move |record| Ok(f(record)))
    }

    fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        add_flat_map(self, "filter", move |record| {
            Ok(keep(&record).then_some(record))
        })
    }

    fn filter_not(self, unwanted: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        add_flat_map(self, "filter_not", move |record| {
            Ok((!unwanted(&record)).then_some(record))
        })
    }

    fn filter_map<U: Data>(self, f: impl Fn(T) -> Option<U> + Send + Sync + 'static) -> Stream<U> {
        add_flat_map(self, "filter_map", move |record| Ok(f(record)))
    }

    fn inspect(self, look: impl Fn(&T) + Send + Sync + 'static) -> Self {
        add_flat_map(self, "inspect", move |record| {
            look(&record);
            Ok([record])
        })
    }
}

/// A record that could not be processed, and why. It is boxed so that results stay small.
struct Rejected<T> {
    record: T,
    reason: String,
}

/// The results of one record, or its rejection.
type Outcome<T, I> = Result<I, Box<Rejected<T>>>;

fn add_flat_map<T: Data, I: IntoIterator<Item: Data> + 'static>(
    stream: Stream<T>,
    kind: &'static str,
    f: impl Fn(T) -> Outcome<T, I> + Send + Sync + 'static,
) -> Stream<I::Item> {
    let f = Arc::new(f);
    let operator = stream.then(OperatorSpec::new(kind).in_order(), move |setup| {
        Ok(FlatMapOperator {
            f: f.clone(),
            out: setup.output(0),
            input: PhantomData,
        })
    });
    operator.output("out")
}

struct FlatMapOperator<T, U, F> {
    f: Arc<F>,
    out: Output<U>,
    input: PhantomData<fn(T)>,
}

/// A record at which the fast path has stopped, because handling it means waiting.
enum SlowRecord<T, R> {
    /// The output is full, and the record may have further results.
    OutputFull { rest: R, stamp: Stamp },
    Rejected {
        rejected: Box<Rejected<T>>,
        stamp: Stamp,
    },
}

impl<T, U: Data, I: IntoIterator<Item = U>, F: Fn(T) -> Outcome<T, I>> FlatMapOperator<T, U, F> {
    /// Handles records until one would have to wait.
    ///
    /// This is not inlined into the caller's future, so that its variables can stay in registers.
    #[inline(never)]
    fn run_fast_path(
        &self,
        records: &mut impl Iterator<Item = (T, Stamp)>,
    ) -> Option<SlowRecord<T, I::IntoIter>> {
        for (record, stamp) in records {
            let mut rest = match (self.f)(record) {
                Ok(results) => results.into_iter(),
                Err(rejected) => return Some(SlowRecord::Rejected { rejected, stamp }),
            };
            let is_full = rest.any(|result| self.out.push(result, stamp));
            if is_full {
                return Some(SlowRecord::OutputFull { rest, stamp });
            }
        }
        None
    }
}

#[async_trait(?Send)]
impl<T: Data, U: Data, I, F> Operator for FlatMapOperator<T, U, F>
where
    F: Fn(T) -> Outcome<T, I> + 'static,
    I: IntoIterator<Item = U> + 'static,
{
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        let mut records = batch.into_typed::<T>().into_iter();
        while let Some(slow_record) = self.run_fast_path(&mut records) {
            match slow_record {
                SlowRecord::OutputFull { rest, stamp } => {
                    self.out.ready().await;
                    for result in rest {
                        self.out.emit(result, stamp).await;
                    }
                }
                SlowRecord::Rejected { rejected, stamp } => {
                    let Rejected { record, reason } = &*rejected;
                    cx.dead_letter(record, stamp, reason).await?;
                }
            }
        }
        Ok(())
    }
}
