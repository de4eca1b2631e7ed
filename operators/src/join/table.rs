//! Joins a stream to a table that another stream keeps changing.

use std::{collections::VecDeque, marker::PhantomData, sync::Arc};

use serde::{Deserialize, Serialize};
use tejo_core::{
    Data, Key, Result, Stream,
    engine::{Context, END_OF_TIME, NO_TIME, OperatorSpec, Output, Stamp},
};

use crate::{
    Either, KeyedStream, TimeDomain,
    keyed::{Due, Logic},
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
    ///     pipeline.source(id, items(events)).event_time(|event| event.1, Duration::ZERO).key_by(|event| event.0)
    /// };
    /// let rates = timed("rates", vec![('$', 10, 2), ('$', 30, 3)]).table();
    /// let orders = timed("orders", vec![('$', 5, 100), ('$', 20, 100), ('$', 30, 100)]);
    /// let out = orders.join_table("convert", rates, |order, rate| rate.map(|rate| order.2 * rate.2)).collect("out");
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
        let inputs = self.inputs() + changes.inputs();
        self.connect(changes).run(spec, move |setup| {
            let by_time = (0..inputs).all(|input| setup.has_event_time(input));
            Ok(Joining {
                by_time,
                is_deletion: is_deletion.clone(),
                row: row.clone(),
                out: setup.output(0),
                types: PhantomData,
            })
        })
    }
}

struct Joining<K, T, R, U, F> {
    by_time: bool,
    is_deletion: IsDeletion<R>,
    row: Arc<F>,
    out: Output<U>,
    types: PhantomData<fn(K, T)>,
}

/// Both lists are in order of time.
#[derive(Serialize, Deserialize)]
struct Rows<T, R> {
    /// The row as of the watermark. A one-tuple, so that no row and a row that is itself null are
    /// stored differently.
    current: Option<(R,)>,
    changes: VecDeque<(R, Stamp)>,
    waiting: VecDeque<(T, Stamp)>,
}

impl<T, R> Default for Rows<T, R> {
    fn default() -> Self {
        Self {
            current: None,
            changes: VecDeque::new(),
            waiting: VecDeque::new(),
        }
    }
}

fn enqueue<V>(queue: &mut VecDeque<(V, Stamp)>, value: V, stamp: Stamp) {
    queue.insert(
        queue.partition_point(|(_, earlier)| earlier.time <= stamp.time),
        (value, stamp),
    );
}

fn first_time<V>(queue: &VecDeque<(V, Stamp)>) -> i64 {
    queue.front().map_or(END_OF_TIME, |(_, stamp)| stamp.time)
}

impl<K, T, R, U: Data, F: Fn(T, Option<&R>) -> U> Joining<K, T, R, U, F> {
    fn change(&self, rows: &mut Rows<T, R>, row: R) {
        rows.current = (!(self.is_deletion)(&row)).then_some((row,));
    }

    async fn join(&self, rows: &Rows<T, R>, record: T, stamp: Stamp) {
        self.out
            .emit(
                (self.row)(record, rows.current.as_ref().map(|(row,)| row)),
                stamp,
            )
            .await;
    }
}

impl<K: Key, T: Data, R: Data, U: Data, F: Fn(T, Option<&R>) -> U + 'static> Logic
    for Joining<K, T, R, U, F>
{
    type Key = K;
    type Input = Either<T, R>;
    type State = Rows<T, R>;

    async fn on_record(
        &mut self,
        _: &K,
        rows: &mut Self::State,
        record: Self::Input,
        stamp: Stamp,
        cx: &Context,
    ) -> Result<bool> {
        match (record, self.by_time && stamp.time != NO_TIME) {
            (Either::Left(record), true) => enqueue(&mut rows.waiting, record, stamp),
            (Either::Right(row), true) => enqueue(&mut rows.changes, row, stamp),
            (Either::Left(record), false) => {
                self.join(rows, record, cx.stamp_or_watermark(stamp)).await
            }
            (Either::Right(row), false) => self.change(rows, row),
        }
        Ok(true)
    }

    async fn on_due(
        &mut self,
        _: &K,
        rows: &mut Self::State,
        _: TimeDomain,
        time: i64,
        _: &Context,
    ) -> Result {
        while first_time(&rows.changes).min(first_time(&rows.waiting)) < time {
            if first_time(&rows.changes) <= first_time(&rows.waiting) {
                if let Some((row, _)) = rows.changes.pop_front() {
                    self.change(rows, row);
                }
            } else if let Some((record, stamp)) = rows.waiting.pop_front() {
                self.join(rows, record, stamp).await;
            }
        }
        Ok(())
    }

    fn due(&self, rows: &Self::State) -> Due {
        Due::at(
            TimeDomain::Event,
            first_time(&rows.changes)
                .min(first_time(&rows.waiting))
                .saturating_add(1),
        )
    }

    fn is_empty(&self, rows: &Self::State) -> bool {
        rows.current.is_none() && rows.changes.is_empty() && rows.waiting.is_empty()
    }
}
