//! The window join and `cogroup`: the records of two streams that share a key and a window.
//!
//! Both are one window operator over the connected streams, whose accumulator is a list of each
//! side's records. A join emits the product of the two lists.

use std::{marker::PhantomData, sync::Arc};

use tejo_core::{Data, Error, Key, Stream};

use super::JoinFunction;
use crate::{
    either::Either,
    keyed::{Aggregate, KeyedStream, TimeDomain},
    window::{WindowAssigner, Windowed, WindowedStream},
};

impl<K: Key, L: Data + Clone> WindowedStream<K, L> {
    /// Emits a row for every pair of records with the same key in the same window, when the window
    /// closes.
    ///
    /// Rows are made only as fast as the next operator takes them. `right` is a keyed stream, or a
    /// plain one if this window is global. Tumbling windows are spread over all instances, even
    /// those of one key.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let timed = |id, times: [i64; 2]| {
    ///     pipeline
    ///         .source(id, items(times))
    ///         .event_time(|time| *time, Duration::ZERO)
    /// };
    /// let windows = timed("left", [1, 25]).window(Tumbling::of(Duration::from_millis(10)));
    /// let out = windows
    ///     .join("join", timed("right", [3, 7]), |left, right| {
    ///         (*left, *right)
    ///     })
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.sorted(), [(1, 3), (1, 7)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn join<R: Data + Clone, U: Data>(
        self,
        id: &str,
        right: impl Into<KeyedStream<K, R>>,
        row: impl Fn(&L, &R) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.add_join(id, right.into(), move |left, right| {
            Some(row(left?, right?))
        })
    }

    /// As [`join`](Self::join), and a left record whose window closes with no right one gets a row
    /// too.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// # let timed = |id, times: [i64; 2]| {
    /// #     pipeline.source(id, items(times)).event_time(|time| *time, Duration::ZERO)
    /// # };
    /// let windows = timed("left", [1, 25]).window(Tumbling::of(Duration::from_millis(10)));
    /// let rows = windows.left_join("join", timed("right", [3, 47]), |left, right| {
    ///     (*left, right.copied())
    /// });
    /// let out = rows.collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.sorted(), [(1, Some(3)), (25, None)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn left_join<R: Data + Clone, U: Data>(
        self,
        id: &str,
        right: impl Into<KeyedStream<K, R>>,
        row: impl Fn(&L, Option<&R>) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.add_join(id, right.into(), move |left, right| Some(row(left?, right)))
    }

    /// As [`join`](Self::join), and a record of either side whose window closes with no partner
    /// gets a row too.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// # let timed = |id, times: [i64; 2]| {
    /// #     pipeline.source(id, items(times)).event_time(|time| *time, Duration::ZERO)
    /// # };
    /// let windows = timed("left", [1, 25]).window(Tumbling::of(Duration::from_millis(10)));
    /// let rows = windows.full_join("join", timed("right", [3, 47]), |left, right| {
    ///     (left.copied(), right.copied())
    /// });
    /// let out = rows.collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.sorted(), [(None, Some(47)), (Some(1), Some(3)), (Some(25), None)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn full_join<R: Data + Clone, U: Data>(
        self,
        id: &str,
        right: impl Into<KeyedStream<K, R>>,
        row: impl Fn(Option<&L>, Option<&R>) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.add_join(id, right.into(), move |left, right| Some(row(left, right)))
    }

    /// Gives `f` the records of both streams in each window of each key, and emits what it returns.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// # let timed = |id, times: [i64; 2]| {
    /// #     pipeline.source(id, items(times)).event_time(|time| *time, Duration::ZERO)
    /// # };
    /// let windows = timed("left", [1, 25]).window(Tumbling::of(Duration::from_millis(10)));
    /// let sizes = windows.cogroup("sizes", timed("right", [3, 7]), |window| {
    ///     let (left, right) = window.value;
    ///     [(left.len(), right.len())]
    /// });
    /// let out = sizes.collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.sorted(), [(1, 0), (1, 2)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn cogroup<R: Data + Clone, I: IntoIterator<Item: Data> + 'static>(
        self,
        id: &str,
        right: impl Into<KeyedStream<K, R>>,
        f: impl Fn(Windowed<K, (Vec<L>, Vec<R>)>) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        self.add_cogroup("cogroup", id, right.into(), f)
    }

    fn add_join<R: Data + Clone, U: Data>(
        self,
        id: &str,
        right: KeyedStream<K, R>,
        row: impl JoinFunction<L, R, U>,
    ) -> Stream<U> {
        if !self.lateness.is_zero() {
            let message = format!(
                "operator `{id}` allows lateness, but a join cannot take back rows; raise the \
                 sources' maximum delay instead, or use `cogroup`"
            );
            self.keyed.graph.check::<()>(Err(Error::usage(message)));
        }

        let row = Arc::new(row);
        self.add_cogroup("window_join", id, right, move |window| {
            let row = row.clone();
            let (left, right) = window.value;

            // An empty side takes part as one missing record.
            let left_count = left.len().max(1);
            let right_count = right.len().max(1);
            let pairs = (0..left_count).flat_map(move |l| (0..right_count).map(move |r| (l, r)));
            pairs.filter_map(move |(l, r)| row(left.get(l), right.get(r)))
        })
    }

    fn add_cogroup<R: Data + Clone, I: IntoIterator<Item: Data> + 'static>(
        self,
        kind: &'static str,
        id: &str,
        right: KeyedStream<K, R>,
        f: impl Fn(Windowed<K, (Vec<L>, Vec<R>)>) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        let both = WindowedStream {
            keyed: self.keyed.connect(right),
            window: self.window,
            domain: self.domain,
            lateness: self.lateness,
            is_global: self.is_global,
        };
        let aggregate = CoGroupAggregate(PhantomData);
        let grid = match both.window.assigner(id) {
            Ok(WindowAssigner::Time(grid))
                if grid.is_tumbling() && both.domain == TimeDomain::Event =>
            {
                grid
            }
            _ => return both.add_operator(kind, id, aggregate, f),
        };

        // A record is in exactly one tumbling window, so the window can be part of its key. Then
        // even a join with one key uses all instances.
        let window_of = move |time: i64| {
            // The clamp keeps a record with no event time from overflowing the arithmetic.
            let window = grid.pane(time.clamp(i64::MIN / 2, i64::MAX / 2));
            window.map_or(0, |window| window.start)
        };
        let by_key_and_window = WindowedStream {
            keyed: both.keyed.by_window(Arc::new(window_of)),
            window: both.window,
            domain: both.domain,
            lateness: both.lateness,
            is_global: false,
        };
        by_key_and_window.add_operator(kind, id, aggregate, move |window| {
            f(window.map_key(|(key, _window_start)| key))
        })
    }
}

/// Keeps a list of each side's records.
struct CoGroupAggregate<L, R>(PhantomData<fn(L, R)>);

impl<L: Data + Clone, R: Data + Clone> Aggregate<Either<L, R>> for CoGroupAggregate<L, R> {
    type State = (Vec<L>, Vec<R>);
    type Output = Self::State;

    fn start(&self) -> Self::State {
        Default::default()
    }

    fn add(&self, (left, right): &mut Self::State, record: Either<L, R>) {
        match record {
            Either::Left(record) => left.push(record),
            Either::Right(record) => right.push(record),
        }
    }

    fn merge(&self, (left, right): &mut Self::State, (later_left, later_right): &Self::State) {
        left.extend_from_slice(later_left);
        right.extend_from_slice(later_right);
    }

    fn finish(&self, state: Self::State) -> Self::State {
        state
    }
}
