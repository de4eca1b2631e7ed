//! [`WindowedStream`]: the methods with which a user cuts a stream into windows and computes their
//! results. Each of them comes down to an [`Aggregate`] and a function over its result.

use std::{marker::PhantomData, time::Duration};

use tejo_core::{Data, Key, Stream};

use super::{spec::Window, windowed::Windowed};
use crate::keyed::{
    Aggregate, CountAggregate, FoldAggregate, KeyedStream, ListAggregate, TimeDomain,
};

/// Windows over a whole stream.
pub trait GlobalWindow<T: Data>: crate::Sealed {
    /// Puts all records into the same windows, whatever their key. One instance does the work,
    /// except in a join.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([100_i64, 900, 1200]))
    ///     .event_time(|millis| *millis, Duration::ZERO)
    ///     .window(Tumbling::of(Duration::from_secs(1)))
    ///     .count("per_second")
    ///     .map(|window| (window.start, window.value))
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [(0, 2), (1000, 1)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    fn window(self, window: impl Into<Window>) -> WindowedStream<(), T>;
}

impl<T: Data> GlobalWindow<T> for Stream<T> {
    fn window(self, window: impl Into<Window>) -> WindowedStream<(), T> {
        WindowedStream {
            is_global: true,
            ..KeyedStream::from(self).window(window)
        }
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Puts each key's records into windows of its own.
    pub fn window(self, window: impl Into<Window>) -> WindowedStream<K, T> {
        WindowedStream {
            keyed: self,
            window: window.into(),
            domain: TimeDomain::Event,
            lateness: Duration::ZERO,
            is_global: false,
        }
    }
}

/// A stream that is cut into windows. Its methods say what to compute for each window.
#[must_use = "a stream must lead to a sink"]
pub struct WindowedStream<K, T> {
    pub(crate) keyed: KeyedStream<K, T>,
    pub(crate) window: Window,
    pub(crate) domain: TimeDomain,
    /// The allowed lateness.
    pub(crate) lateness: Duration,
    /// Whether all records have the same key, so that one instance is enough.
    pub(crate) is_global: bool,
}

/// Computes several results over the same windows. See [`sum`](WindowedStream::sum) for an example.
impl<K: Key, T: Data + Clone> Clone for WindowedStream<K, T> {
    fn clone(&self) -> Self {
        Self {
            keyed: self.keyed.clone(),
            window: self.window.clone(),
            ..*self
        }
    }
}

impl<K: Key, T: Data> WindowedStream<K, T> {
    /// Goes by the wall clock when each record arrives. The results then have no event time, and a
    /// replay may cut the windows elsewhere.
    ///
    /// ```
    /// # use tejo::{prelude::*, testkit::TestKit};
    /// let test = TestKit::default();
    /// let (input, clicks) = test.input::<char>("in");
    /// let counts = clicks
    ///     .window(Tumbling::of(Duration::from_secs(10)))
    ///     .by_processing_time()
    ///     .count("clicks");
    /// let out = test.output("out", counts.map(|window| window.value));
    /// input.send_all(['a', 'b']);
    /// test.advance(Duration::from_secs(10));
    /// assert_eq!(out.take(), [2]);
    /// ```
    pub fn by_processing_time(self) -> Self {
        Self {
            domain: TimeDomain::Processing,
            ..self
        }
    }

    /// Gives each window's result on time, and again whenever a record comes that is late by up to
    /// `lateness`.
    ///
    /// This widens what the sources before it let through, so their other windows take those
    /// records too, and wait for them. If several windows allow lateness, the longest counts for
    /// all. Records that are later still go to [`late_records`](Stream::late_records) or become
    /// dead letters.
    ///
    /// ```
    /// # use tejo::{prelude::*, testkit::TestKit};
    /// let test = TestKit::default();
    /// let (input, stream) = test.input::<i64>("in");
    /// let stream = stream.event_time(|millis| *millis, Duration::ZERO);
    /// let too_late = test.output("too_late", stream.late_records());
    /// let counts = stream
    ///     .window(Tumbling::of(Duration::from_secs(1)))
    ///     .allowed_lateness(Duration::from_secs(5))
    ///     .count("n");
    /// let out = test.output(
    ///     "out",
    ///     counts.map(|window| (window.start, window.value, window.late)),
    /// );
    /// for millis in [100, 1100, 200, 9000, 300] {
    ///     input.send(millis);
    /// }
    /// assert_eq!(out.take(), [(0, 1, false), (0, 2, true), (1000, 1, false)]);
    /// assert_eq!(too_late.take(), [300]);
    /// ```
    pub fn allowed_lateness(self, lateness: Duration) -> Self {
        Self { lateness, ..self }
    }

    /// Summarises each window with an [`Aggregate`]. Sliding windows share summaries of their
    /// common stretches, so a record is added once however many windows hold it.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// struct Sum;
    /// impl Aggregate<i64> for Sum {
    ///     type State = i64;
    ///     type Output = i64;
    ///     fn start(&self) -> i64 {
    ///         0
    ///     }
    ///     fn add(&self, sum: &mut i64, n: i64) {
    ///         *sum += n
    ///     }
    ///     fn merge(&self, sum: &mut i64, later: &i64) {
    ///         *sum += later
    ///     }
    ///     fn finish(&self, sum: i64) -> i64 {
    ///         sum
    ///     }
    /// }
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([1_i64, 12]))
    ///     .event_time(|n| *n, Duration::ZERO)
    ///     .window(Sliding::of(
    ///         Duration::from_millis(20),
    ///         Duration::from_millis(10),
    ///     ))
    ///     .aggregate("sum", Sum)
    ///     .map(|window| (window.start, window.value))
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [(-10, 1), (0, 13), (10, 12)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn aggregate<A: Aggregate<T>>(
        self,
        id: &str,
        aggregate: A,
    ) -> Stream<Windowed<K, A::Output>> {
        self.add_operator("window", id, aggregate, |result| [result])
    }

    /// Counts each window's records. See [`GlobalWindow::window`] for an example.
    pub fn count(self, id: &str) -> Stream<Windowed<K, u64>> {
        self.aggregate(id, CountAggregate)
    }

    /// Combines each window's records two at a time. `f` must not depend on how they are grouped.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([0_i64, 20, 500]))
    ///     .event_time(|millis| *millis, Duration::ZERO)
    ///     .window(Session::with_gap(Duration::from_millis(100)))
    ///     .reduce("last", i64::max)
    ///     .map(|session| (session.start, session.end, session.value))
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [(0, 120, 20), (500, 600, 500)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn reduce(
        self,
        id: &str,
        f: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Stream<Windowed<K, T>>
    where
        T: Clone,
    {
        self.reduce_values("window", id, |record| record, f)
    }

    /// Folds each window's records into a value, starting from `initial`.
    ///
    /// Folds cannot be merged, so sliding and session windows keep their records for this. An
    /// [`aggregate`](Self::aggregate) does not.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let pairs = pipeline
    ///     .source("in", items("abcde".chars()))
    ///     .window(Count::tumbling(2));
    /// let out = pairs
    ///     .fold("pairs", String::new(), |text, letter| text.push(letter))
    ///     .map(|pair| pair.value)
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), ["ab", "cd", "e"]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn fold<S: Data + Clone + Sync>(
        self,
        id: &str,
        initial: S,
        f: impl Fn(&mut S, T) + Send + Sync + 'static,
    ) -> Stream<Windowed<K, S>>
    where
        T: Clone,
    {
        let assigner = self.window.assigner(id);
        if assigner.is_ok_and(|assigner| assigner.is_tumbling()) {
            return self.aggregate(id, FoldAggregate { initial, fold: f });
        }

        let fold_all = move |records: Vec<T>| {
            let mut state = initial.clone();
            for record in records {
                f(&mut state, record);
            }
            state
        };
        self.process(id, move |window| [window.map(&fold_all)])
    }

    /// Gives `f` all records of each window, and emits what it returns.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let threes = pipeline
    ///     .source("in", items([5, 1, 9, 2, 3]))
    ///     .window(Count::sliding(3, 1));
    /// let medians = threes.process("median", |mut window| {
    ///     window.value.sort();
    ///     (window.value.len() == 3).then(|| window.value[1])
    /// });
    /// let out = medians.collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [5, 2, 3]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn process<I>(
        self,
        id: &str,
        f: impl Fn(Windowed<K, Vec<T>>) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item>
    where
        T: Clone,
        I: IntoIterator<Item: Data> + 'static,
    {
        self.add_operator("window", id, ListAggregate(PhantomData), f)
    }
}
