//! Stateless steps that take one record at a time.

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
    /// let out = pipeline.source("in", items([1, 2, 3])).map(|n| n * 10).collect("out");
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
    /// let out = pipeline.source("in", items([2, 3])).flat_map(|n| 0..n).collect("out");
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
    /// let out = pipeline.source("in", items(1..=4)).filter(|n| n % 2 == 0).collect("out");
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
    /// let out = pipeline.source("in", items(1..=4)).filter_not(|n| n % 2 == 0).collect("out");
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
    /// let out = pipeline.source("in", items([3_u8, 0, 8])).filter_map(|n| n.checked_sub(1)).collect("out");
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
    /// pipeline.source("in", items([1, 2, 3])).inspect(move |n| counter.add(*n)).discard("out");
    /// pipeline.run()?;
    /// assert_eq!(total.get(), 6);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn inspect(self, look: impl Fn(&T) + Send + Sync + 'static) -> Stream<T>;
}

impl<T: Data> Transform<T> for Stream<T> {
    fn map<U: Data>(self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        each(self, "map", move |record| Ok([f(record)]))
    }

    fn try_map<U: Data, E: Display>(
        self,
        f: impl Fn(&T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Stream<U> {
        each(self, "try_map", move |record| match f(&record) {
            Ok(result) => Ok([result]),
            Err(reason) => Err(Box::new((record, reason.to_string()))),
        })
    }

    fn flat_map<I: IntoIterator<Item: Data> + 'static>(
        self,
        f: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        each(self, "flat_map", move |record| Ok(f(record)))
    }

    fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        each(self, "filter", move |record| {
            Ok(keep(&record).then_some(record))
        })
    }

    fn filter_not(self, unwanted: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        each(self, "filter_not", move |record| {
            Ok((!unwanted(&record)).then_some(record))
        })
    }

    fn filter_map<U: Data>(self, f: impl Fn(T) -> Option<U> + Send + Sync + 'static) -> Stream<U> {
        each(self, "filter_map", move |record| Ok(f(record)))
    }

    fn inspect(self, look: impl Fn(&T) + Send + Sync + 'static) -> Self {
        each(self, "inspect", move |record| {
            look(&record);
            Ok([record])
        })
    }
}

/// A record that could not be processed, and why.
type Refused<T> = Box<(T, String)>;

fn each<T: Data, I: IntoIterator<Item: Data> + 'static>(
    stream: Stream<T>,
    kind: &'static str,
    f: impl Fn(T) -> Result<I, Refused<T>> + Send + Sync + 'static,
) -> Stream<I::Item> {
    let f = Arc::new(f);
    stream
        .then(OperatorSpec::new(kind).in_order(), move |setup| {
            Ok(Each {
                f: f.clone(),
                out: setup.output(0),
                input: PhantomData,
            })
        })
        .output("out")
}

struct Each<T, U, F> {
    f: Arc<F>,
    out: Output<U>,
    input: PhantomData<fn(T)>,
}

/// A record's further results once the output is full, or its refusal.
type Stop<T, R> = (Result<R, Refused<T>>, Stamp);

impl<T, U: Data, I: IntoIterator<Item = U>, F: Fn(T) -> Result<I, Refused<T>>> Each<T, U, F> {
    /// Goes on until it would have to wait. Outside a future, its variables can stay in registers.
    #[inline(never)]
    fn run(&self, records: &mut impl Iterator<Item = (T, Stamp)>) -> Option<Stop<T, I::IntoIter>> {
        for (record, stamp) in records {
            match (self.f)(record).map(I::into_iter) {
                Ok(mut results) => {
                    if results.any(|result| self.out.push(result, stamp)) {
                        return Some((Ok(results), stamp));
                    }
                }
                refused => return Some((refused, stamp)),
            }
        }
        None
    }
}

#[async_trait(?Send)]
impl<T: Data, U: Data, I, F> Operator for Each<T, U, F>
where
    F: Fn(T) -> Result<I, Refused<T>> + 'static,
    I: IntoIterator<Item = U> + 'static,
{
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        let mut records = batch.into_typed::<T>().into_iter();
        while let Some((stopped_at, stamp)) = self.run(&mut records) {
            match stopped_at {
                Ok(rest) => {
                    self.out.ready().await;
                    for result in rest {
                        self.out.emit(result, stamp).await;
                    }
                }
                Err(refused) => cx.dead_letter(&refused.0, stamp, &refused.1).await?,
            }
        }
        Ok(())
    }
}
