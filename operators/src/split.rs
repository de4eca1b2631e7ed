//! Splits one stream into several. Each record goes to exactly one output.

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use tejo_core::{
    Data, Result, Stream,
    engine::{AnyBatch, Context, Operator, OperatorSpec, Output, StreamExt},
};

use crate::either::Either;

/// Sends each record to one of several streams. To send every record to several consumers, clone
/// the stream.
///
/// ```
/// # use tejo::prelude::*;
/// # let pipeline = Pipeline::new("example");
/// let numbers = pipeline.source("in", items([1, 2]));
/// let both = numbers
///     .clone()
///     .map(|n| n * 10)
///     .union(numbers)
///     .collect("out");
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
    /// let even = even.collect("even");
    /// let odd = odd.collect("odd");
    /// pipeline.run()?;
    /// assert_eq!((even.take(), odd.take()), (vec![2, 4], vec![1, 3]));
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn split(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> (Stream<T>, Stream<T>);

    /// One stream for each name. `choose` names a record's stream; any other name makes it a dead
    /// letter.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let [cold, mild, hot] =
    ///     pipeline
    ///         .source("in", items([35, 4, 20]))
    ///         .branch(["cold", "mild", "hot"], |c| match c {
    ///             ..10 => "cold",
    ///             10..30 => "mild",
    ///             _ => "hot",
    ///         });
    /// let extreme = cold.union(hot).collect("extreme");
    /// let mild = mild.collect("mild");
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
    ///     .map(|text| {
    ///         text.parse::<u32>()
    ///             .map_or(Either::Right(format!("skipped {text}")), Either::Left)
    ///     })
    ///     .side_output();
    /// let numbers = numbers.collect("numbers");
    /// let notes = notes.collect("notes");
    /// pipeline.run()?;
    /// assert_eq!(
    ///     (numbers.take(), notes.take()),
    ///     (vec![7], vec!["skipped x".to_owned()])
    /// );
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn side_output(self) -> (Stream<L>, Stream<R>);
}

impl<T: Data> Split<T> for Stream<T> {
    fn split(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> (Self, Self) {
        add_split(self, "split", ["true", "false"], move |record| {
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
        let operator = self.then(OperatorSpec::new("branch").in_order(), move |setup| {
            Ok(BranchOperator {
                choose: choose.clone(),
                names,
                outputs: std::array::from_fn(|port| setup.output::<T>(port)),
            })
        });
        names.map(|name| operator.output(name))
    }
}

impl<L: Data, R: Data> SplitEither<L, R> for Stream<Either<L, R>> {
    fn side_output(self) -> (Stream<L>, Stream<R>) {
        add_split(self, "side_output", ["main", "side"], |record| record)
    }
}

/// Adds an operator with two outputs of the given names. `choose` picks one for each record.
fn add_split<T: Data, L: Data, R: Data>(
    stream: Stream<T>,
    kind: &'static str,
    [left_name, right_name]: [&str; 2],
    choose: impl Fn(T) -> Either<L, R> + Send + Sync + 'static,
) -> (Stream<L>, Stream<R>) {
    let choose = Arc::new(choose);
    let operator = stream.then(OperatorSpec::new(kind).in_order(), move |setup| {
        Ok(SplitOperator {
            choose: choose.clone(),
            left: setup.output(0),
            right: setup.output(1),
            input: PhantomData,
        })
    });
    (operator.output(left_name), operator.output(right_name))
}

struct SplitOperator<T, L, R, F> {
    choose: Arc<F>,
    left: Output<L>,
    right: Output<R>,
    input: PhantomData<fn(T)>,
}

#[async_trait(?Send)]
impl<T: Data, L: Data, R: Data, F: Fn(T) -> Either<L, R> + 'static> Operator
    for SplitOperator<T, L, R, F>
{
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

struct BranchOperator<T, F, const N: usize> {
    choose: Arc<F>,
    /// The name of each output.
    names: [&'static str; N],
    outputs: [Output<T>; N],
}

#[async_trait(?Send)]
impl<T: Data, F: Fn(&T) -> &str + 'static, const N: usize> Operator for BranchOperator<T, F, N> {
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, cx: &Context) -> Result {
        for (record, stamp) in batch.into_typed::<T>() {
            let chosen = (self.choose)(&record);
            if let Some(port) = self.names.iter().position(|name| *name == chosen) {
                self.outputs[port].push(record, stamp);
            } else {
                let reason = format!("there is no branch {chosen:?}, only {:?}", self.names);
                cx.dead_letter(&record, stamp, reason).await?;
            }
        }
        Ok(())
    }
}
