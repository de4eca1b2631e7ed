//! The temporal table join: joins a stream to a table that another stream keeps changing.
//!
//! With event time, records and changes both wait until the watermark has passed them, and are
//! then applied in order of time. A change comes before a record of the same time.

use std::{collections::VecDeque, marker::PhantomData, sync::Arc};

use serde::{Deserialize, Serialize};
use tejo_core::{
    Data, Key, Result, Stream,
    engine::{Context, END_OF_TIME, NO_TIME, OperatorSpec, Output, Stamp},
};

use crate::{
    either::Either,
    keyed::{DueTimes, KeyedLogic, KeyedStream, Present, Schedule, TimeDomain, stored_as_tuple},
};

type IsDeletion<R> = Arc<dyn Fn(&R) -> bool + Send + Sync>;

/// A keyed stream seen as a table: each record replaces the row of its key.
#[must_use = "a table does nothing until a stream is joined to it"]
pub struct Table<K, R> {
    changes: KeyedStream<K, R>,
    is_deletion: IsDeletion<R>,
}

impl<K, R> Table<K, R> {
    /// A record for which `test` is true removes the row of its key.
    pub fn deleted_when(self, test: impl Fn(&R) -> bool + Send + Sync + 'static) -> Self {
        Self {
            is_deletion: Arc::new(test),
            ..self
        }
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// This stream as a table, for [`join_table`](Self::join_table).
    pub fn table(self) -> Table<K, T> {
        Table {
            changes: self,
            is_deletion: Arc::new(|_| false),
        }
    }

    /// Gives `row` each record and the table's row for its key, if there is one.
    ///
    /// If both have event time, a record gets the row as it was at the record's time, and waits for
    /// the watermark to be sure of that; a table that seldom changes then needs an idle timeout.
    /// Otherwise it gets the latest row.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// // Currency, time and amount or rate.
    /// let timed = |id, events: Vec<(char, i64, u32)>| {
    ///     pipeline
    ///         .source(id, items(events))
    ///         .event_time(|event| event.1, Duration::ZERO)
    ///         .key_by(|event| event.0)
    /// };
    /// let rates = timed("rates", vec![('$', 10, 2), ('$', 30, 3)]).table();
    /// let orders = timed(
    ///     "orders",
    ///     vec![('$', 5, 100), ('$', 20, 100), ('$', 30, 100)],
    /// );
    /// let out = orders
    ///     .join_table("convert", rates, |order, rate| {
    ///         rate.map(|rate| order.2 * rate.2)
    ///     })
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [None, Some(200), Some(300)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn join_table<R: Data, U: Data>(
        self,
        id: &str,
        table: Table<K, R>,
        row: impl Fn(T, Option<&R>) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        let Table {
            changes,
            is_deletion,
        } = table;
        let row = Arc::new(row);
        let spec = OperatorSpec::new("table_join")
            .id(id)
            .follows_event_time()
            .state::<T>("record")
            .state::<R>("row");
        let input_count = self.input_count() + changes.input_count();

        self.connect(changes).transform(spec, move |setup| {
            Ok(TableJoin {
                is_by_event_time: (0..input_count).all(|input| setup.has_event_time(input)),
                is_deletion: is_deletion.clone(),
                row: row.clone(),
                out: setup.output(0),
                types: PhantomData,
            })
        })
    }
}

struct TableJoin<K, T, R, U, F> {
    /// Whether all inputs have event time.
    is_by_event_time: bool,
    is_deletion: IsDeletion<R>,
    row: Arc<F>,
    out: Output<U>,
    types: PhantomData<fn(K, T)>,
}

/// One key's state.
#[derive(Serialize, Deserialize)]
struct TableJoinState<T, R> {
    /// The table's row as of the watermark.
    current: Option<Present<R>>,
    /// The changes to the row that the watermark has not passed.
    changes: TimeQueue<R>,
    /// The records that the watermark has not passed.
    waiting: TimeQueue<T>,
}

impl<T, R> Default for TableJoinState<T, R> {
    fn default() -> Self {
        Self {
            current: None,
            changes: TimeQueue::new(),
            waiting: TimeQueue::new(),
        }
    }
}

impl<T, R> TableJoinState<T, R> {
    /// The time of the first change or record that waits, or `END_OF_TIME`.
    fn first_time(&self) -> i64 {
        first_time(&self.changes).min(first_time(&self.waiting))
    }
}

/// Values in order of event time. Those of equal time are in order of arrival.
type TimeQueue<V> = VecDeque<Stamped<V>>;

struct Stamped<V> {
    value: V,
    stamp: Stamp,
}

stored_as_tuple!(Stamped<V> { value, stamp });

fn enqueue<V>(queue: &mut TimeQueue<V>, value: V, stamp: Stamp) {
    let position = queue.partition_point(|earlier| earlier.stamp.time <= stamp.time);
    queue.insert(position, Stamped { value, stamp });
}

fn first_time<V>(queue: &TimeQueue<V>) -> i64 {
    queue.front().map_or(END_OF_TIME, |first| first.stamp.time)
}

impl<K, T, R, U: Data, F: Fn(T, Option<&R>) -> U> TableJoin<K, T, R, U, F> {
    fn apply_change(&self, state: &mut TableJoinState<T, R>, change: R) {
        state.current = if (self.is_deletion)(&change) {
            None
        } else {
            Some(Present { value: change })
        };
    }

    async fn join(&self, state: &TableJoinState<T, R>, record: T, stamp: Stamp) {
        let current = state.current.as_ref().map(|row| &row.value);
        self.out.emit((self.row)(record, current), stamp).await;
    }
}

impl<K: Key, T: Data, R: Data, U: Data, F> KeyedLogic for TableJoin<K, T, R, U, F>
where
    F: Fn(T, Option<&R>) -> U + 'static,
{
    type Key = K;
    type Input = Either<T, R>;
    type State = TableJoinState<T, R>;
    const LAYOUT: crate::layouts::Declared = Some(crate::layouts::TABLE_JOIN);

    async fn on_record(
        &mut self,
        _: &K,
        state: &mut Self::State,
        record: Self::Input,
        stamp: Stamp,
        cx: &Context,
    ) -> Result<Schedule> {
        let must_wait = self.is_by_event_time && stamp.time != NO_TIME;
        match record {
            Either::Left(record) if must_wait => enqueue(&mut state.waiting, record, stamp),
            Either::Right(change) if must_wait => enqueue(&mut state.changes, change, stamp),
            Either::Left(record) => self.join(state, record, cx.stamp_or_watermark(stamp)).await,
            Either::Right(change) => self.apply_change(state, change),
        }
        Ok(Schedule::Changed)
    }

    async fn on_due(
        &mut self,
        _: &K,
        state: &mut Self::State,
        _: TimeDomain,
        time: i64,
        _: &Context,
    ) -> Result {
        while state.first_time() < time {
            let is_change_next = first_time(&state.changes) <= first_time(&state.waiting);
            if is_change_next && let Some(change) = state.changes.pop_front() {
                self.apply_change(state, change.value);
            } else if let Some(record) = state.waiting.pop_front() {
                self.join(state, record.value, record.stamp).await;
            }
        }
        Ok(())
    }

    fn due_times(&self, state: &Self::State) -> DueTimes {
        DueTimes::at(TimeDomain::Event, state.first_time().saturating_add(1))
    }

    fn is_empty(&self, state: &Self::State) -> bool {
        state.current.is_none() && state.changes.is_empty() && state.waiting.is_empty()
    }
}
