//! What all kinds of window have in common: telling a record's time, and turning a summary into
//! results.

use std::{marker::PhantomData, sync::Arc};

use tejo_core::{
    Data, Key, Result, Timestamp,
    engine::{Context, Output, Stamp},
};

use super::Windowed;
use crate::{Aggregate, TimeDomain};

pub(super) struct Timing {
    pub(super) domain: TimeDomain,
    /// With allowed lateness, a window gives its first result this long before the watermark
    /// reaches its end.
    pub(super) early: i64,
    /// The wall clock at the start of the batch. It is kept from going back.
    pub(super) now: i64,
}

impl Timing {
    pub(super) fn look_at_clock(&mut self, cx: &Context) {
        if self.domain == TimeDomain::Processing {
            self.now = self.now.max(cx.now());
        }
    }

    /// Where the record falls, unless it has no event time.
    #[inline]
    pub(super) fn of(&self, stamp: Stamp) -> Option<i64> {
        match self.domain {
            TimeDomain::Event => (stamp.time >= Timestamp::MIN.millis()
                && stamp.time < i64::MAX / 2)
                .then_some(stamp.time),
            TimeDomain::Processing => Some(self.now),
        }
    }

    /// The stamp for the result of a window that ends at `end`.
    pub(super) fn result(&self, inputs: Stamp, end: i64) -> Stamp {
        if self.domain == TimeDomain::Event {
            inputs.at(end - 1)
        } else {
            inputs
        }
    }
}

/// For a record that an actor made before there was any watermark, or after the last.
#[cold]
pub(super) async fn refuse_untimed(record: &impl Data, stamp: Stamp, cx: &Context) -> Result<bool> {
    cx.dead_letter(record, stamp, "it has no event time, so it is in no window")
        .await
        .map(|()| false)
}

/// A window operator's functions.
pub(super) trait Close: 'static {
    type Key: Key;
    type Input: Data;
    type Aggregate: Aggregate<Self::Input>;

    fn aggregate(&self) -> &Self::Aggregate;

    /// Emits the results of the window with these bounds and this summary.
    async fn close(
        &self,
        key: &Self::Key,
        bounds: (i64, i64),
        summary: Summary<Self>,
        late: bool,
        stamp: Stamp,
    );
}

pub(super) type Summary<C> = <<C as Close>::Aggregate as Aggregate<<C as Close>::Input>>::State;

pub(super) struct Closer<K, T, A, F, U> {
    pub(super) functions: Arc<(A, F)>,
    pub(super) out: Output<U>,
    pub(super) types: PhantomData<fn(K, T)>,
}

impl<K: Key, T: Data, A: Aggregate<T>, F, I, U: Data> Close for Closer<K, T, A, F, U>
where
    F: Fn(Windowed<K, A::Output>) -> I + 'static,
    I: IntoIterator<Item = U> + 'static,
{
    type Key = K;
    type Input = T;
    type Aggregate = A;

    #[inline]
    fn aggregate(&self) -> &A {
        &self.functions.0
    }

    async fn close(
        &self,
        key: &K,
        (start, end): (i64, i64),
        summary: A::State,
        late: bool,
        stamp: Stamp,
    ) {
        let (aggregate, results) = &*self.functions;
        for result in results(Windowed {
            key: key.clone(),
            start,
            end,
            value: aggregate.finish(summary),
            late,
        }) {
            if self.out.push(result, stamp) {
                self.out.ready().await;
            }
        }
    }
}
