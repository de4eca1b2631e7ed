//! Windows: results over the records of a stretch of time, a burst of activity, or a count.
//!
//! A window holds its start and not its end. It closes when the watermark reaches its end, or when
//! the input ends. Its result stands at its last instant in event time, so windows can follow
//! windows.

mod count;
mod emitter;
mod grid;
mod panes;
mod session;
mod sliding;
mod spec;

use std::{marker::PhantomData, sync::Arc, time::Duration};

use emitter::{Closer, Timing};
use serde::{Deserialize, Serialize};
pub(crate) use spec::Shape;
pub use spec::{Count, Session, Sliding, Tumbling, Window};
use tejo_core::{
    Data, Error, Key, Result, Span, Stream,
    engine::{OperatorSpec, Setup, whole_millis},
};

use crate::{
    Aggregate, KeyedStream, TimeDomain,
    keyed::{Counting, Folding, Listing, Reducing},
};

/// The result of one window of one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Windowed<K, V> {
    /// The key, or `()` for a global window.
    pub key: K,
    /// Where the window starts, in epoch milliseconds. For a count window, how many of the key's
    /// records came before.
    pub start: i64,
    /// Where the window ends, in the same unit.
    pub end: i64,
    /// The result.
    pub value: V,
    /// Whether a late record caused this result. It then replaces earlier results that overlap it
    /// as a session, or have the same bounds otherwise.
    pub late: bool,
}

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
            global: true,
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
            global: false,
        }
    }
}

/// A stream cut into windows, waiting to be told what to make of each.
#[must_use = "a stream must lead to a sink"]
pub struct WindowedStream<K, T> {
    pub(crate) keyed: KeyedStream<K, T>,
    pub(crate) window: Window,
    pub(crate) domain: TimeDomain,
    pub(crate) lateness: Duration,
    pub(crate) global: bool,
}

impl<K: Key, T: Data> WindowedStream<K, T> {
    /// Goes by the wall clock when each record arrives. The results then have no event time, and a
    /// replay may cut the windows elsewhere.
    ///
    /// ```
    /// # use tejo::{prelude::*, testkit::TestKit};
    /// let test = TestKit::default();
    /// let (input, clicks) = test.input::<char>("in");
    /// let counts = clicks.window(Tumbling::of(Duration::from_secs(10))).by_processing_time().count("clicks");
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
    /// let counts = stream.window(Tumbling::of(Duration::from_secs(1))).allowed_lateness(Duration::from_secs(5)).count("n");
    /// let out = test.output("out", counts.map(|window| (window.start, window.value, window.late)));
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
    ///     fn start(&self) -> i64 { 0 }
    ///     fn add(&self, sum: &mut i64, n: i64) { *sum += n }
    ///     fn merge(&self, sum: &mut i64, later: &i64) { *sum += later }
    ///     fn finish(&self, sum: i64) -> i64 { sum }
    /// }
    /// # let pipeline = Pipeline::new("example");
    /// let out = pipeline
    ///     .source("in", items([1_i64, 12]))
    ///     .event_time(|n| *n, Duration::ZERO)
    ///     .window(Sliding::of(Duration::from_millis(20), Duration::from_millis(10)))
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
        self.build("window", id, aggregate, |result| [result])
    }

    /// Counts each window's records. See [`GlobalWindow::window`] for an example.
    pub fn count(self, id: &str) -> Stream<Windowed<K, u64>> {
        self.aggregate(id, Counting)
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
        self.build(
            "window",
            id,
            Reducing(f),
            |Windowed {
                 key,
                 start,
                 end,
                 value,
                 late,
             }| {
                value.map(|(value,)| Windowed {
                    key,
                    start,
                    end,
                    value,
                    late,
                })
            },
        )
    }

    /// Folds each window's records into a value, starting from `initial`.
    ///
    /// Folds cannot be merged, so sliding and session windows keep their records for this. An
    /// [`aggregate`](Self::aggregate) does not.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let pairs = pipeline.source("in", items("abcde".chars())).window(Count::tumbling(2));
    /// let out = pairs.fold("pairs", String::new(), |text, letter| text.push(letter)).map(|pair| pair.value).collect("out");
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
        if self.window.shape(id).is_ok_and(|shape| shape.is_tumbling()) {
            return self.aggregate(id, Folding(initial, f));
        }
        self.process(id, move |window| {
            [window.map(|records| {
                let mut state = initial.clone();
                for record in records {
                    f(&mut state, record);
                }
                state
            })]
        })
    }

    /// Gives `f` all records of each window, and emits what it returns.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let threes = pipeline.source("in", items([5, 1, 9, 2, 3])).window(Count::sliding(3, 1));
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
        self.build("window", id, Listing(PhantomData), f)
    }

    /// Adds the operator. `results` turns each window's summary into what is emitted.
    pub(crate) fn build<A: Aggregate<T>, I: IntoIterator<Item: Data> + 'static>(
        self,
        kind: &'static str,
        id: &str,
        aggregate: A,
        results: impl Fn(Windowed<K, A::Output>) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        let Self {
            keyed,
            window,
            domain,
            lateness,
            global,
        } = self;
        window.warn_of_overlap(id);
        let checked = window
            .shape(id)
            .and_then(|shape| Ok((checked_lateness(id, &shape, domain, lateness)?, shape)));
        let (lateness, shape) = keyed
            .site
            .check(checked)
            .unwrap_or((0, Shape::Session { gap: 1 }));
        let mut spec = OperatorSpec::new(kind)
            .id(id)
            .state::<A::State>("state")
            .setting("window", &window)
            .allowed_lateness(lateness);
        spec = match (&shape, domain) {
            (Shape::Count(_), _) => spec,
            (_, TimeDomain::Event) => spec.needs_event_time().setting("time", "event"),
            (_, TimeDomain::Processing) => spec.drops_event_time().setting("time", "processing"),
        };
        spec = if global { spec.one_by_default() } else { spec };

        let functions = Arc::new((aggregate, results));
        let closer = move |setup: &Setup| Closer {
            functions: functions.clone(),
            out: setup.output(0),
            types: PhantomData,
        };
        let timing = move |setup: &Setup| Timing {
            domain,
            early: if lateness > 0 { setup.grace() } else { 0 },
            now: 0,
        };
        match shape {
            Shape::Grid(grid) => keyed.run(spec, move |setup| {
                Ok(sliding::ByTime {
                    grid: grid.clone(),
                    timing: timing(setup),
                    closer: closer(setup),
                })
            }),
            Shape::Session { gap } => keyed.run(spec, move |setup| {
                Ok(session::Sessions {
                    gap,
                    timing: timing(setup),
                    closer: closer(setup),
                })
            }),
            Shape::Count(grid) => keyed.run(spec, move |setup| {
                Ok(count::ByCount {
                    grid: grid.clone(),
                    closer: closer(setup),
                })
            }),
        }
    }
}

fn checked_lateness(
    id: &str,
    shape: &Shape,
    domain: TimeDomain,
    lateness: Duration,
) -> Result<i64> {
    if !lateness.is_zero() && (domain == TimeDomain::Processing || matches!(shape, Shape::Count(_)))
    {
        return Err(Error::usage(format!(
            "operator `{id}` allows {lateness} of lateness, but only windows by event time have \
             late records; remove it",
            lateness = Span(lateness)
        )));
    }
    whole_millis(
        &format!("the allowed lateness of operator `{id}`"),
        lateness,
    )
}

impl<K, V> Windowed<K, V> {
    /// The same window with another value.
    pub fn map<U>(self, f: impl FnOnce(V) -> U) -> Windowed<K, U> {
        Windowed {
            key: self.key,
            start: self.start,
            end: self.end,
            value: f(self.value),
            late: self.late,
        }
    }
}
