//! The ready-made aggregations of a window: sums, extremes and the top N.
//!
//! None of them keeps more of a pane than its result. Each is an operator of a kind of its own, so
//! that a saved sum is never taken for a maximum of the same type.

use std::{
    cmp::{Ordering, Reverse},
    ops::Add,
};

use tejo_core::{Data, Key, Stream};

use super::{stream::WindowedStream, windowed::Windowed};
use crate::keyed::{MappedAggregate, Ranking, ReduceAggregate, TopN, is_better};

impl<K: Key, T: Data> WindowedStream<K, T> {
    /// Emits the sum of `value` over each window's records.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let threes = pipeline
    ///     .source("in", items([5, 1, 9, 2, 3]))
    ///     .window(Count::tumbling(3));
    /// let sums = threes.clone().sum("sum", |n| *n);
    /// let least = threes.clone().min("min", |n| *n);
    /// let most = threes.max("max", |n| *n);
    /// let sums = sums.map(|window| window.value).collect("sums");
    /// let least = least.map(|window| window.value).collect("least");
    /// let most = most.map(|window| window.value).collect("most");
    /// pipeline.run()?;
    /// assert_eq!(sums.take(), [15, 5]);
    /// assert_eq!(least.take(), [1, 2]);
    /// assert_eq!(most.take(), [9, 3]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn sum<N: Data + Clone + Add<Output = N>>(
        self,
        id: &str,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<Windowed<K, N>> {
        self.reduce_values("window_sum", id, move |record| value(&record), N::add)
    }

    /// Emits the least `value` of each window's records. NaN loses to every number. See
    /// [`sum`](Self::sum) for an example.
    pub fn min<N: Data + Clone + PartialOrd>(
        self,
        id: &str,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<Windowed<K, N>> {
        let least = |best: N, new: N| {
            let replaces = is_better(&new, &best, Ordering::Less);
            if replaces { new } else { best }
        };
        self.reduce_values("window_min", id, move |record| value(&record), least)
    }

    /// Emits the greatest `value` of each window's records. NaN loses to every number. See
    /// [`sum`](Self::sum) for an example.
    pub fn max<N: Data + Clone + PartialOrd>(
        self,
        id: &str,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<Windowed<K, N>> {
        let greatest = |best: N, new: N| {
            let replaces = is_better(&new, &best, Ordering::Greater);
            if replaces { new } else { best }
        };
        self.reduce_values("window_max", id, move |record| value(&record), greatest)
    }

    /// Emits each window's record with the least `value`. NaN and ties are treated as by
    /// [`top_n`](Self::top_n). See [`max_by`](Self::max_by) for an example.
    pub fn min_by<N: PartialOrd>(
        self,
        id: &str,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<Windowed<K, T>>
    where
        T: Clone,
    {
        let sort_key = move |record: &T| Reverse(value(record));
        self.first_in_rank("window_min_by", id, sort_key)
    }

    /// Emits each window's record with the greatest `value`. NaN and ties are treated as by
    /// [`top_n`](Self::top_n).
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let bids = pipeline
    ///     .source("in", items([('a', 4), ('b', 9), ('c', 5)]))
    ///     .window(Count::tumbling(3));
    /// let lowest = bids.clone().min_by("min", |(_, price)| *price);
    /// let highest = bids.max_by("max", |(_, price)| *price);
    /// let lowest = lowest.map(|window| window.value).collect("lowest");
    /// let highest = highest.map(|window| window.value).collect("highest");
    /// pipeline.run()?;
    /// assert_eq!(lowest.take(), [('a', 4)]);
    /// assert_eq!(highest.take(), [('b', 9)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn max_by<N: PartialOrd>(
        self,
        id: &str,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<Windowed<K, T>>
    where
        T: Clone,
    {
        self.first_in_rank("window_max_by", id, value)
    }

    /// Emits the `n` records of each window that have the greatest `sort_key`, greatest first. For
    /// the least, wrap the sort key in [`Reverse`]. NaN loses to every number.
    ///
    /// At most `n` records are kept for a tumbling window or a session, and for each stretch that
    /// sliding windows share.
    ///
    /// Records with equal sort keys are ranked by their serialised form, so the result does not
    /// depend on the order in which they came. That holds if a record always serialises alike,
    /// which one with a `HashMap` does not. To choose among equals yourself, make the sort key a
    /// tuple.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let minutes = Tumbling::of(Duration::from_secs(60));
    /// let views_by_page = pipeline
    ///     .source("views", items("abcbcb".chars().zip(0_i64..)))
    ///     .event_time(|(_, millis)| *millis, Duration::ZERO)
    ///     .key_by(|(page, _)| *page)
    ///     .window(minutes.clone())
    ///     .count("count")
    ///     .map(|window| (window.key, window.value));
    /// let out = views_by_page
    ///     .window(minutes)
    ///     .top_n("most_viewed", 2, |(_, views)| *views)
    ///     .map(|window| window.value)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [[('b', 3), ('c', 2)]]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn top_n<N: PartialOrd>(
        mut self,
        id: &str,
        n: usize,
        sort_key: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<Windowed<K, Vec<T>>>
    where
        T: Clone,
    {
        self.keyed.declare_top_n(id, n);
        let ranking = Ranking { sort_key };
        self.add_operator("window_top_n", id, TopN { n, ranking }, |window| [window])
    }

    /// Adds an operator that keeps the record with the greatest `sort_key`.
    fn first_in_rank<N: PartialOrd>(
        self,
        kind: &'static str,
        id: &str,
        sort_key: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> Stream<Windowed<K, T>>
    where
        T: Clone,
    {
        let ranking = Ranking { sort_key };
        let first = move |best: T, new: T| {
            let replaces = ranking.is_before(&new, &best);
            if replaces { new } else { best }
        };
        self.reduce_values(kind, id, |record| record, first)
    }

    /// Adds an operator that takes a value of each record, and combines those two at a time.
    pub(super) fn reduce_values<N: Data + Clone>(
        self,
        kind: &'static str,
        id: &str,
        value_of: impl Fn(T) -> N + Send + Sync + 'static,
        reduce: impl Fn(N, N) -> N + Send + Sync + 'static,
    ) -> Stream<Windowed<K, N>> {
        let aggregate = MappedAggregate {
            value_of,
            inner: ReduceAggregate { reduce },
        };
        self.add_operator(kind, id, aggregate, |window| {
            window.filter_map(|reduced| Some(reduced?.value))
        })
    }
}
