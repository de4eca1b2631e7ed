//! One stream into several.

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use tejo_core::{
    Data, Result, Stream,
    engine::{AnyBatch, Context, Operator, OperatorSpec, Output, StreamExt},
};

use crate::Either;

/// Sends each record one of several ways. To send every record to several consumers, clone the
/// stream.
///
/// ```
/// # use tejo::prelude::*;
/// # let pipeline = Pipeline::new("example");
/// let numbers = pipeline.source("in", items([1, 2]));
/// let both = numbers.clone().map(|n| n * 10).union(numbers).collect("out");
/// pipeline.run()?;
/// assert_eq!(both.sorted(), [1, 2, 10, 20]);
/// # Ok::<(), tejo::Error>(())
/// ```
pub trait Split<T: Data>: crate::Sealed {
    /// The records for which `test` is true, and the others.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let (even, odd) = pipeline.source("in", items(1..=4)).split(|n| n % 2 == 0);
    /// let (even, odd) = (even.collect("even"), odd.collect("odd"));
    /// pipeline.run()?;
    /// assert_eq!((even.take(), odd.take()), (vec![2, 4], vec![1, 3]));
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn split(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> (Stream<T>, Stream<T>);

    /// One stream for each name. `choose` names a record's way; any other name makes it a dead
    /// letter.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let [cold, mild, hot] = pipeline.source("in", items([35, 4, 20])).branch(["cold", "mild", "hot"], |c| match c {
    ///     ..10 => "cold",
    ///     10..30 => "mild",
    ///     _ => "hot",
    /// });
    /// let (extreme, mild) = (cold.union(hot).collect("extreme"), mild.collect("mild"));
    /// pipeline.run()?;
    /// assert_eq!((extreme.sorted(), mild.take()), (vec![4, 35], vec![20]));
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn branch<const N: usize>(
        self,
        names: [&'static str; N],
        choose: impl Fn(&T) -> &str + Send + Sync + 'static,
    ) -> [Stream<T>; N];
}

/// Side outputs: any operator can emit [`Either`], and this gives each side a stream of its own
/// type.
pub trait SplitEither<L: Data, R: Data>: crate::Sealed {
    /// The left records and the right ones.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let (numbers, notes) = pipeline
    ///     .source("in", items(["7", "x"].map(String::from)))
    ///     .map(|text| text.parse::<u32>().map_or(Either::Right(format!("skipped {text}")), Either::Left))
    ///     .side_output();
    /// let (numbers, notes) = (numbers.collect("numbers"), notes.collect("notes"));
    /// pipeline.run()?;
    /// assert_eq!((numbers.take(), notes.take()), (vec![7], vec!["skipped x".to_owned()]));
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn side_output(self) -> (Stream<L>, Stream<R>);
}

impl<T: Data> Split<T> for Stream<T> {
    fn split(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> (Self, Self) {
        fork(self, "split", ["true", "false"], move |record| {
            if test(&record) {
                Either::Left(record)
            } else {
                Either::Right(record)
            }
        })
    }

    fn branch<const N: usize>(
        self,
        names: [&'static str; N],
        choose: impl Fn(&T) -> &str + Send + Sync + 'static,
    ) -> [Self; N] {
        let choose = Arc::new(choose);
        let node = self.then(OperatorSpec::new("branch").in_order(), move |setup| {
            Ok(Branch {
                choose: choose.clone(),
                ways: (0..N)
                    .map(|port| (names[port], setup.output::<T>(port)))
                    .collect(),
            })
        });
        names.map(|name| node.output(name))
    }
}

impl<L: Data, R: Data> SplitEither<L, R> for Stream<Either<L, R>> {
    fn side_output(self) -> (Stream<L>, Stream<R>) {
        fork(self, "side_output", ["main", "side"], |record| record)
    }
}

fn fork<T: Data, L: Data, R: Data>(
    stream: Stream<T>,
    kind: &'static str,
    [left, right]: [&str; 2],
    choose: impl Fn(T) -> Either<L, R> + Send + Sync + 'static,
) -> (Stream<L>, Stream<R>) {
    let choose = Arc::new(choose);
    let node = stream.then(OperatorSpec::new(kind).in_order(), move |setup| {
        Ok(Fork {
            choose: choose.clone(),
            left: setup.output(0),
            right: setup.output(1),
            input: PhantomData,
        })
    });
    (node.output(left), node.output(right))
}

struct Fork<T, L, R, F> {
    choose: Arc<F>,
    left: Output<L>,
    right: Output<R>,
    input: PhantomData<fn(T)>,
}

#[async_trait(?Send)]
impl<T: Data, L: Data, R: Data, F: Fn(T) -> Either<L, R> + 'static> Operator for Fork<T, L, R, F> {
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, _: &Context) -> Result {
        // The results are no larger than the batch, so waiting for credit can be left until its
        // end.
        for (record, stamp) in batch.into_typed::<T>() {
            match (self.choose)(record) {
                Either::Left(record) => self.left.push(record, stamp),
                Either::Right(record) => self.right.push(record, stamp),
            };
        }
        Ok(())
    }
}

struct Branch<T, F> {
    choose: Arc<F>,
    ways: Vec<(&'static str, Output<T>)>,
}

#[async_trait(?Send)]
impl<T: Data, F: Fn(&T) -> &str + 'static> Operator for Branch<T, F> {
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        for (record, stamp) in batch.into_typed::<T>() {
            let chosen = (self.choose)(&record);
            if let Some((_, out)) = self.ways.iter().find(|(name, _)| *name == chosen) {
                out.push(record, stamp);
            } else {
                let names: Vec<_> = self.ways.iter().map(|(name, _)| name).collect();
                cx.dead_letter(
                    &record,
                    stamp,
                    format!("there is no branch {chosen:?}, only {names:?}"),
                )
                .await?;
            }
        }
        Ok(())
    }
}
