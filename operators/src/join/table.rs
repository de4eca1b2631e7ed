//! The temporal table join: joins a stream to a table that another stream keeps changing.
//!
//! With event time, records and changes both wait until the watermark has passed them, and are
//! then applied in order of time. A change comes before a record of the same time.
//!
//! Otherwise both are applied as they come, except that records wait while a table is loaded first.
//! They wait in their key's state, so checkpoints, rescaling and state on disk cover them.

use std::{collections::VecDeque, marker::PhantomData, sync::Arc};

use serde::{Deserialize, Serialize};
use tejo_core::{
    Data, Key, Result, Stream,
    engine::{Context, END_OF_TIME, NO_TIME, OperatorSpec, Output, Stamp, TableLoad},
};

use crate::{
    either::Either,
    keyed::{
        DueTimes, KeyedLogic, KeyedStream, Present, Schedule, TimeDomain, WHEN_LOADED,
        stored_as_tuple,
    },
};

type IsDeletion<R> = Arc<dyn Fn(&R) -> bool + Send + Sync>;

/// A keyed stream seen as a table: each record replaces the row of its key.
#[must_use = "a table does nothing until a stream is joined to it"]
pub struct Table<K, R> {
    changes: KeyedStream<K, R>,
    is_deletion: IsDeletion<R>,
    is_loaded_first: bool,
    /// Kept apart from `is_deletion`, which `deleted_when` replaces.
    is_filtered_out: IsDeletion<R>,
}

/// Each join with a cloned table keeps its own copy of the rows. See [`Table::filter`] for an
/// example.
impl<K: Key, R: Data + Clone> Clone for Table<K, R> {
    fn clone(&self) -> Self {
        Self {
            changes: self.changes.clone(),
            is_deletion: self.is_deletion.clone(),
            is_loaded_first: self.is_loaded_first,
            is_filtered_out: self.is_filtered_out.clone(),
        }
    }
}

impl<K: Key, R: Data> Table<K, R> {
    /// Keeps the rows for which `keep` is true. A change that fails the test removes its key's row,
    /// whereas [`KeyedStream::filter`] would skip the change and leave the earlier row.
    ///
    /// ```
    /// # use tejo::{prelude::*, testkit::TestKit};
    /// let test = TestKit::default();
    /// let (stock, changes) = test.input::<(char, u32)>("stock");
    /// let (order, orders) = test.input::<char>("orders");
    /// let orders = orders.key_by(|item| *item);
    /// let listed = changes.key_by(|(item, _)| *item).table();
    /// let available = listed.clone().filter(|(_, units)| *units > 0);
    /// let is_listed = orders.clone().join_table("listed", listed, |_, row| row.is_some());
    /// let is_available = orders.join_table("available", available, |_, row| row.is_some());
    /// let is_listed = test.output("is_listed", is_listed);
    /// let is_available = test.output("is_available", is_available);
    /// for units in [3, 0] {
    ///     stock.send(('a', units));
    ///     order.send('a');
    /// }
    /// assert_eq!(is_listed.take(), [true, true]);
    /// assert_eq!(is_available.take(), [true, false]);
    /// ```
    pub fn filter(self, keep: impl Fn(&R) -> bool + Send + Sync + 'static) -> Self {
        let earlier = self.is_filtered_out;
        Self {
            is_filtered_out: Arc::new(move |row| earlier(row) || !keep(row)),
            ..self
        }
    }
}

impl<K, R> Table<K, R> {
    /// Loads the table before any record is joined, and then gives each record the latest row.
    ///
    /// The table is loaded when its input has ended, or if that is live, has given all that it held
    /// at the start. Later changes apply as they come. The table's event time is ignored, so its
    /// silence holds nothing back, and the results keep the stream's time.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let rates = pipeline.source("rates", items([('$', 2), ('$', 3)]));
    /// let rates = rates.key_by(|rate| rate.0).table().load_first();
    /// let out = pipeline
    ///     .source("orders", items([('$', 100), ('£', 100)]))
    ///     .key_by(|order| order.0)
    ///     .join_table("convert", rates, |order, rate| rate.map(|rate| order.1 * rate.1))
    ///     .collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.sorted(), [None, Some(300)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn load_first(self) -> Self {
        Self {
            is_loaded_first: true,
            ..self
        }
    }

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
            is_loaded_first: false,
            is_filtered_out: Arc::new(|_| false),
        }
    }

    /// Gives `row` each record and the table's row for its key, if there is one.
    ///
    /// If both have event time, a record gets the row as it was at the record's time, and waits for
    /// the watermark to be sure of that; a table that seldom changes then needs an idle timeout.
    /// Otherwise it gets the latest row, which depends on which input is read sooner. For a table
    /// that should be complete before the first record, use [`Table::load_first`].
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
            is_loaded_first,
            is_filtered_out,
        } = table;
        let is_deletion: IsDeletion<R> =
            Arc::new(move |change| is_deletion(change) || is_filtered_out(change));
        let row = Arc::new(row);
        let spec = OperatorSpec::new("table_join")
            .id(id)
            .state::<T>("record")
            .state::<R>("row");
        let spec = if is_loaded_first {
            spec.loads_tables_from(self.input_count())
        } else {
            spec.follows_event_time()
        };
        let input_count = self.input_count() + changes.input_count();

        self.connect(changes).transform(spec, move |setup| {
            let mode = if is_loaded_first {
                Mode::Loading
            } else if (0..input_count).all(|input| setup.has_event_time(input)) {
                Mode::ByEventTime
            } else {
                Mode::Latest
            };
            Ok(TableJoin {
                mode,
                is_deletion: is_deletion.clone(),
                row: row.clone(),
                out: setup.output(0),
                types: PhantomData,
            })
        })
    }
}

/// Which row a record gets. It is no part of the state, so a later run may have another mode.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// The row as it was at the record's time.
    ByEventTime,
    /// The row as it is when the record comes.
    Latest,
    /// The row as it will be when the table is loaded.
    Loading,
    /// None, because the table will never be loaded.
    Abandoned,
}

struct TableJoin<K, T, R, U, F> {
    mode: Mode,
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
    /// The records that the watermark has not passed, or in order of arrival those that wait for
    /// the table to be loaded.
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

impl<K, T: Data, R, U: Data, F: Fn(T, Option<&R>) -> U> TableJoin<K, T, R, U, F> {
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

    /// Joins a record to the row as it is now.
    async fn join_latest(
        &self,
        state: &TableJoinState<T, R>,
        record: T,
        stamp: Stamp,
        cx: &Context,
    ) -> Result {
        if self.mode == Mode::Abandoned {
            let reason = "the pipeline stopped before the table was loaded; with a state folder, \
                 records wait for the next run";
            return cx.dead_letter(&record, stamp, reason).await;
        }
        self.join(state, record, cx.stamp_or_watermark(stamp)).await;
        Ok(())
    }

    /// Applies the changes that a run by event time has left waiting.
    fn apply_all_changes(&self, state: &mut TableJoinState<T, R>) {
        while let Some(change) = state.changes.pop_front() {
            self.apply_change(state, change.value);
        }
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
        let is_by_event_time = self.mode == Mode::ByEventTime;
        if !is_by_event_time {
            self.apply_all_changes(state);
        }

        let must_wait = is_by_event_time && stamp.time != NO_TIME;
        match record {
            Either::Left(record) if must_wait => enqueue(&mut state.waiting, record, stamp),
            Either::Right(change) if must_wait => enqueue(&mut state.changes, change, stamp),
            Either::Left(value) if self.mode == Mode::Loading => {
                state.waiting.push_back(Stamped { value, stamp })
            }
            Either::Left(record) => self.join_latest(state, record, stamp, cx).await?,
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
        cx: &Context,
    ) -> Result {
        if self.mode != Mode::ByEventTime {
            self.apply_all_changes(state);
            for Stamped { value, stamp } in std::mem::take(&mut state.waiting) {
                self.join_latest(state, value, stamp, cx).await?;
            }
            return Ok(());
        }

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

    fn on_tables_loaded(&mut self, load: TableLoad) {
        self.mode = match load {
            TableLoad::Complete => Mode::Latest,
            TableLoad::Abandoned => Mode::Abandoned,
        };
    }

    fn due_times(&self, state: &Self::State) -> DueTimes {
        match state.first_time() {
            END_OF_TIME => DueTimes::NEVER,
            _ if self.mode == Mode::Loading => DueTimes::at(TimeDomain::Event, WHEN_LOADED),
            first => DueTimes::at(TimeDomain::Event, first + 1),
        }
    }

    fn is_empty(&self, state: &Self::State) -> bool {
        state.current.is_none() && state.changes.is_empty() && state.waiting.is_empty()
    }
}
