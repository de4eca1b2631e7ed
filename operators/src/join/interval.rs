//! Joins records with the same key whose times are near each other.

use std::{collections::VecDeque, marker::PhantomData, ops::RangeInclusive, sync::Arc};

use serde::{Deserialize, Serialize};
use tejo_core::{
    Data, Error, Key, Result, Stream,
    engine::{Context, END_OF_TIME, OperatorSpec, Output, Stamp},
};

use super::Pairing;
use crate::{
    Either, KeyedStream, TimeDomain,
    keyed::{Due, Logic},
};

impl<K: Key, L: Data> KeyedStream<K, L> {
    /// Emits a row for each left and right record with the same key whose times differ by `millis`,
    /// right minus left.
    ///
    /// A row leaves as soon as both records are there. Each record is kept until no partner can
    /// come.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let timed = |id, events: Vec<(char, i64)>| {
    ///     pipeline.source(id, items(events)).event_time(|event| event.1, Duration::ZERO).key_by(|event| event.0)
    /// };
    /// let (views, clicks) = (timed("views", vec![('a', 0)]), timed("clicks", vec![('a', 800), ('b', 900), ('a', 6000)]));
    /// let out = views.interval_join("clicked", clicks, 0..=5000, |view, click| click.1 - view.1).collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.take(), [800]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn interval_join<R: Data, U: Data>(
        self,
        id: &str,
        right: KeyedStream<K, R>,
        millis: RangeInclusive<i64>,
        row: impl Fn(&L, &R) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.pair_within(id, right, millis, move |left, right| {
            Some(row(left?, right?))
        })
    }

    /// As [`interval_join`](Self::interval_join), and a left record gets a row of its own once no
    /// partner can come.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// # let timed = |id, events: Vec<(char, i64)>| {
    /// #     pipeline.source(id, items(events)).event_time(|event| event.1, Duration::ZERO).key_by(|event| event.0)
    /// # };
    /// let (orders, payments) = (timed("orders", vec![('a', 0), ('b', 0)]), timed("payments", vec![('a', 800)]));
    /// let rows = orders.left_interval_join("paid", payments, 0..=5000, |order, payment| (order.0, payment.is_some()));
    /// let out = rows.collect("out");
    /// pipeline.run()?;
    /// assert_eq!(out.sorted(), [('a', true), ('b', false)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn left_interval_join<R: Data, U: Data>(
        self,
        id: &str,
        right: KeyedStream<K, R>,
        millis: RangeInclusive<i64>,
        row: impl Fn(&L, Option<&R>) -> U + Send + Sync + 'static,
    ) -> Stream<U> {
        self.pair_within(id, right, millis, move |left, right| {
            Some(row(left?, right))
        })
    }

    fn pair_within<R: Data, U: Data>(
        self,
        id: &str,
        right: KeyedStream<K, R>,
        millis: RangeInclusive<i64>,
        row: impl Pairing<L, R, U>,
    ) -> Stream<U> {
        const TEN_THOUSAND_YEARS: u64 = 10_000 * 366 * 86_400_000;
        let low = *millis.start();
        let high = *millis.end();
        if low > high || low.unsigned_abs().max(high.unsigned_abs()) > TEN_THOUSAND_YEARS {
            let mistake = format!(
                "operator `{id}` has the interval {millis:?} ms; give the lower bound first, \
                 and stay within 10,000 years"
            );
            self.site.check::<()>(Err(Error::usage(mistake)));
        }
        let spec = OperatorSpec::new("interval_join")
            .id(id)
            .needs_event_time()
            .setting("interval", format_args!("{low}..={high} ms"));
        let row = Arc::new(row);
        self.connect(right).run(
            spec.state::<L>("left record").state::<R>("right record"),
            move |setup| {
                Ok(Interval {
                    low,
                    high,
                    row: row.clone(),
                    out: setup.output(0),
                    types: PhantomData,
                })
            },
        )
    }
}

struct Interval<K, L, R, U, F> {
    low: i64,
    high: i64,
    row: Arc<F>,
    out: Output<U>,
    types: PhantomData<fn(K, L, R)>,
}

/// A record, its stamp, and whether it has found a partner.
#[derive(Serialize, Deserialize)]
struct Held<T>(T, Stamp, bool);

/// In order of time.
type Side<T> = VecDeque<Held<T>>;

/// Pairs a new record with the other side's records from `low` to `high` after it, and then keeps
/// it.
async fn meet<A, B, U: Data>(
    mut new: Held<A>,
    (own, others): (&mut Side<A>, &mut Side<B>),
    (low, high): (i64, i64),
    row: impl Fn(&A, &B) -> Option<U>,
    out: &Output<U>,
) {
    let time = new.1.time;
    let first = others.partition_point(|other| other.1.time < time.saturating_add(low));
    for other in others
        .range_mut(first..)
        .take_while(|other| other.1.time <= time.saturating_add(high))
    {
        new.2 = true;
        other.2 = true;
        if let Some(row) = row(&new.0, &other.0) {
            out.emit(row, new.1.merge(other.1)).await;
        }
    }
    own.insert(own.partition_point(|earlier| earlier.1.time <= time), new);
}

/// The watermark at which the oldest record can find no more partners, if they come up to `reach`
/// after it.
fn expiry<T>(side: &Side<T>, reach: i64) -> i64 {
    side.front().map_or(END_OF_TIME, |oldest| {
        oldest.1.time.saturating_add(reach.max(0) + 1)
    })
}

impl<K: Key, L: Data, R: Data, U: Data, F: Pairing<L, R, U>> Logic for Interval<K, L, R, U, F> {
    type Key = K;
    type Input = Either<L, R>;
    type State = (Side<L>, Side<R>);

    async fn on_record(
        &mut self,
        _: &K,
        (left, right): &mut Self::State,
        record: Self::Input,
        stamp: Stamp,
        _: &Context,
    ) -> Result<bool> {
        let Self {
            low,
            high,
            row,
            out,
            ..
        } = &*self;
        match record {
            Either::Left(new) => {
                meet(
                    Held(new, stamp, false),
                    (left, right),
                    (*low, *high),
                    |l, r| row(Some(l), Some(r)),
                    out,
                )
                .await
            }
            Either::Right(new) => {
                meet(
                    Held(new, stamp, false),
                    (right, left),
                    (-high, -low),
                    |r, l| row(Some(l), Some(r)),
                    out,
                )
                .await
            }
        }
        Ok(true)
    }

    async fn on_due(
        &mut self,
        _: &K,
        (left, right): &mut Self::State,
        _: TimeDomain,
        time: i64,
        _: &Context,
    ) -> Result {
        while let (due, Some(_)) = (expiry(left, self.high), left.front())
            && due <= time
        {
            if let Some(Held(record, stamp, false)) = left.pop_front()
                && let Some(row) = (self.row)(Some(&record), None)
            {
                self.out.emit(row, stamp.at(due - 1)).await;
            }
        }
        while !right.is_empty() && expiry(right, -self.low) <= time {
            right.pop_front();
        }
        Ok(())
    }

    fn due(&self, (left, right): &Self::State) -> Due {
        Due::at(
            TimeDomain::Event,
            expiry(left, self.high).min(expiry(right, -self.low)),
        )
    }

    fn is_empty(&self, (left, right): &Self::State) -> bool {
        left.is_empty() && right.is_empty()
    }
}
