//! Two streams of different types, handled by one step.
//!
//! [`Either`] is also the record of connected keyed streams, and of a stream with a side output.

use serde::{Deserialize, Serialize};
use tejo_core::{Data, Stream};

use crate::transform::Transform;

/// A record of one of two streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Either<L, R> {
    /// A record of the first stream.
    Left(L),
    /// A record of the second stream.
    Right(R),
}

/// Pairs a stream with one of another type. For state shared between the two, see
/// [`KeyedStream::connect`](crate::KeyedStream::connect).
pub trait Connect<L: Data>: crate::Sealed {
    /// The two streams, for [`co_map`](Connected::co_map) or
    /// [`co_flat_map`](Connected::co_flat_map).
    fn connect<R: Data>(self, right: Stream<R>) -> Connected<L, R>;
}

impl<L: Data> Connect<L> for Stream<L> {
    fn connect<R: Data>(self, right: Stream<R>) -> Connected<L, R> {
        Connected(StreamPair { left: self, right })
    }
}

/// Two streams on their way to becoming one.
#[must_use = "a stream must lead to a sink"]
pub struct Connected<L, R>(StreamPair<L, R>);

/// The fields of [`Connected`], which the public API declares as a tuple struct.
struct StreamPair<L, R> {
    left: Stream<L>,
    right: Stream<R>,
}

impl<L: Data, R: Data> Connected<L, R> {
    /// Maps each side to a common type.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let numbers = pipeline.source("a", items([7]));
    /// let words = pipeline.source("b", items(["four".to_owned()]));
    /// let out = numbers
    ///     .connect(words)
    ///     .co_map(|n| n, |word| word.len())
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.sorted(), [4, 7]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn co_map<U: Data>(
        self,
        left: impl Fn(L) -> U + Send + Sync + 'static,
        right: impl Fn(R) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        let Self(streams) = self;
        streams.left.map(left).union(streams.right.map(right))
    }

    /// Turns each record of either side into any number of a common type.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let counts = pipeline.source("a", items([2]));
    /// let pairs = pipeline.source("b", items([(8, 9)]));
    /// let out = counts
    ///     .connect(pairs)
    ///     .co_flat_map(|n| 0..n, |(a, b)| [a, b])
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.sorted(), [0, 1, 8, 9]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn co_flat_map<
        U: Data,
        I: IntoIterator<Item = U> + 'static,
        J: IntoIterator<Item = U> + 'static,
    >(
        self,
        left: impl Fn(L) -> I + Send + Sync + 'static,
        right: impl Fn(R) -> J + Send + Sync + 'static,
    ) -> Stream<U> {
        let Self(streams) = self;
        let left = streams.left.flat_map(left);
        let right = streams.right.flat_map(right);
        left.union(right)
    }
}
