//! Joins and groups the records of two streams that share a key and a window.

use std::{marker::PhantomData, sync::Arc};

use tejo_core::{Data, Error, Key, Stream};

use super::Pairing;
use crate::{
    Aggregate, Either, KeyedStream, TimeDomain,
    window::{Shape, Windowed, WindowedStream},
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
    /// let timed = |id, times: [i64; 2]| pipeline.source(id, items(times)).event_time(|time| *time, Duration::ZERO);
    /// let windows = timed("left", [1, 25]).window(Tumbling::of(Duration::from_millis(10)));
    /// let out = windows.join("join", timed("right", [3, 7]), |left, right| (*left, *right)).collect("out");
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
        self.pair(id, right.into(), move |left, right| {
            Some(row(left?, right?))
        })
    }

    /// As [`join`](Self::join), and a left record whose window closes with no right one gets a row
    /// too.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// # let timed = |id, times: [i64; 2]| pipeline.source(id, items(times)).event_time(|time| *time, Duration::ZERO);
    /// let windows = timed("left", [1, 25]).window(Tumbling::of(Duration::from_millis(10)));
    /// let out = windows.left_join("join", timed("right", [3, 47]), |left, right| (*left, right.copied())).collect("out");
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
        self.pair(id, right.into(), move |left, right| Some(row(left?, right)))
    }

    /// As [`join`](Self::join), and a record of either side whose window closes with no partner
    /// gets a row too.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// # let timed = |id, times: [i64; 2]| pipeline.source(id, items(times)).event_time(|time| *time, Duration::ZERO);
    /// let windows = timed("left", [1, 25]).window(Tumbling::of(Duration::from_millis(10)));
    /// let rows = windows.full_join("join", timed("right", [3, 47]), |left, right| (left.copied(), right.copied()));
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
        self.pair(id, right.into(), move |left, right| Some(row(left, right)))
    }

    /// Gives `f` the records of both streams in each window of each key, and emits what it returns.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// # let timed = |id, times: [i64; 2]| pipeline.source(id, items(times)).event_time(|time| *time, Duration::ZERO);
    /// let windows = timed("left", [1, 25]).window(Tumbling::of(Duration::from_millis(10)));
    /// let sizes = windows.cogroup("sizes", timed("right", [3, 7]), |window| [(window.value.0.len(), window.value.1.len())]);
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
        self.group("cogroup", id, right.into(), f)
    }

    fn pair<R: Data + Clone, U: Data>(
        self,
        id: &str,
        right: KeyedStream<K, R>,
        row: impl Pairing<L, R, U>,
    ) -> Stream<U> {
        if !self.lateness.is_zero() {
            let why = "a join cannot take back rows; raise the sources' maximum delay instead, or use \
                 `cogroup`";
            self.keyed.site.check::<()>(Err(Error::usage(format!(
                "operator `{id}` allows lateness, but {why}"
            ))));
        }
        let row = Arc::new(row);
        self.group("window_join", id, right, move |window| {
            let row = row.clone();
            let (left, right) = window.value;
            // An empty side takes part as one missing record.
            let rows = left.len().max(1);
            let columns = right.len().max(1);
            let cells = (0..rows).flat_map(move |l| (0..columns).map(move |r| (l, r)));
            cells.filter_map(move |(l, r)| row(left.get(l), right.get(r)))
        })
    }

    fn group<R: Data + Clone, I: IntoIterator<Item: Data> + 'static>(
        self,
        kind: &'static str,
        id: &str,
        right: KeyedStream<K, R>,
        f: impl Fn(Windowed<K, (Vec<L>, Vec<R>)>) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        let Self {
            keyed,
            window,
            domain,
            lateness,
            global,
        } = self;
        let keyed = keyed.connect(right);
        match window.shape(id) {
            Ok(ref shape @ Shape::Grid(ref grid))
                if shape.is_tumbling() && domain == TimeDomain::Event =>
            {
                let grid = grid.clone();
                let window_of = move |time: i64| {
                    grid.pane(time.clamp(i64::MIN / 2, i64::MAX / 2))
                        .map_or(0, |(start, _)| start)
                };
                let spread = WindowedStream {
                    keyed: keyed.by_window(Arc::new(window_of)),
                    window,
                    domain,
                    lateness,
                    global: false,
                };
                spread.build(
                    kind,
                    id,
                    Sorting(PhantomData),
                    move |Windowed {
                              key: (key, _),
                              start,
                              end,
                              value,
                              late,
                          }| {
                        f(Windowed {
                            key,
                            start,
                            end,
                            value,
                            late,
                        })
                    },
                )
            }
            _ => WindowedStream {
                keyed,
                window,
                domain,
                lateness,
                global,
            }
            .build(kind, id, Sorting(PhantomData), f),
        }
    }
}

/// Keeps each side's records.
struct Sorting<L, R>(PhantomData<fn(L, R)>);

impl<L: Data + Clone, R: Data + Clone> Aggregate<Either<L, R>> for Sorting<L, R> {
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

    fn merge(&self, (left, right): &mut Self::State, later: &Self::State) {
        left.extend_from_slice(&later.0);
        right.extend_from_slice(&later.1);
    }

    fn finish(&self, state: Self::State) -> Self::State {
        state
    }
}
