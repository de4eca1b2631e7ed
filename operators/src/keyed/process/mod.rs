//! The low-level keyed step: the user's own code, with state and timers for each key.
//!
//! This file has the traits that users implement and the methods that add the operator.
//! [`runner`] calls the user's code as records arrive, and [`ordered`] does so in event-time order.

mod closure;
mod context;
mod ordered;
mod runner;
mod state;

use std::{sync::Arc, time::Duration};

pub use context::ProcessContext;
use runner::{ProcessRunner, StateTtl};
use tejo_core::{
    Data, Key, Stream, Timestamp,
    engine::{OperatorSpec, whole_millis},
};

use super::{logic::KeyedLogic, stream::KeyedStream, time::TimeDomain};
use crate::either::Either;

/// How long a key's state is kept after the key's latest record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeToLive(pub TimeDomain, pub Duration);

/// Your own code for [`KeyedStream::process`] and [`KeyedStream::process_in_time_order`].
#[allow(unused_variables)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Process` of keys `{K}` and records `{T}`",
    note = "to give a closure, call `process_fn` or `process_fn_in_time_order`"
)]
pub trait Process<K, T>: Send + Sync + 'static {
    /// What is kept for each key: a value, a `Vec`, a `HashMap`, or a struct of several.
    type State: Data + Default;

    /// What it emits.
    type Output: Data;

    /// Handles a record.
    fn on_record(&self, record: T, cx: &mut ProcessContext<'_, K, Self::State, Self::Output>);

    /// A timer of this key has come due.
    fn on_timer(
        &self,
        domain: TimeDomain,
        time: Timestamp,
        cx: &mut ProcessContext<'_, K, Self::State, Self::Output>,
    ) {
    }

    /// Forgets the state of a key that has had no record for this long. Its timers stay.
    fn time_to_live(&self) -> Option<TimeToLive> {
        None
    }
}

/// Your own code for [`KeyedStream::co_process`]: as [`Process`], with a handler for each of two
/// streams.
#[allow(unused_variables)]
pub trait CoProcess<K, L, R>: Send + Sync + 'static {
    /// What is kept for each key, shared by both streams.
    type State: Data + Default;

    /// What it emits.
    type Output: Data;

    /// Handles a record of the first stream.
    fn on_left(&self, record: L, cx: &mut ProcessContext<'_, K, Self::State, Self::Output>);

    /// Handles a record of the second stream.
    fn on_right(&self, record: R, cx: &mut ProcessContext<'_, K, Self::State, Self::Output>);

    /// As [`Process::on_timer`].
    fn on_timer(
        &self,
        domain: TimeDomain,
        time: Timestamp,
        cx: &mut ProcessContext<'_, K, Self::State, Self::Output>,
    ) {
    }

    /// As [`Process::time_to_live`].
    fn time_to_live(&self) -> Option<TimeToLive> {
        None
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Runs your own code on each record as it arrives, with state and timers for each key.
    ///
    /// Records can arrive out of event-time order, and timers fire between batches. So a record can
    /// be handled before a timer of an earlier time, and how often that happens depends on the
    /// speed of the input. Prefer this when no result depends on that order, or when a result must
    /// not wait for the watermark. Otherwise use
    /// [`process_in_time_order`](Self::process_in_time_order), as for any timer that a later record
    /// cancels.
    ///
    /// ```
    /// # use tejo::{prelude::*, testkit::TestKit};
    /// /// Passes on a user's request, and then no other for a second of the wall clock.
    /// struct Throttle;
    /// impl Process<u32, u32> for Throttle {
    ///     type State = bool;
    ///     type Output = u32;
    ///     fn on_record(&self, user: u32, cx: &mut ProcessContext<'_, u32, bool, u32>) {
    ///         if !std::mem::replace(cx.state(), true) {
    ///             cx.emit(user);
    ///             cx.set_timer(TimeDomain::Processing, cx.now() + Duration::from_secs(1));
    ///         }
    ///     }
    ///     fn on_timer(
    ///         &self,
    ///         _: TimeDomain,
    ///         _: Timestamp,
    ///         cx: &mut ProcessContext<'_, u32, bool, u32>,
    ///     ) {
    ///         cx.clear();
    ///     }
    /// }
    /// let test = TestKit::default();
    /// let (input, requests) = test.input::<u32>("in");
    /// let out = test.output(
    ///     "out",
    ///     requests.key_by(|user| *user).process("throttle", Throttle),
    /// );
    /// input.send_all([7, 8, 7]);
    /// test.advance(Duration::from_secs(1));
    /// input.send(7);
    /// assert_eq!(out.take(), [7, 8, 7]);
    /// ```
    pub fn process<P: Process<K, T>>(self, id: &str, process: P) -> Stream<P::Output> {
        let spec = OperatorSpec::new("process").follows_event_time();
        self.add_process(id, spec, process, |runner| runner)
    }

    /// Adds the operator. `into_logic` wraps the runner in the logic that decides when the user's
    /// code gets each record and timer.
    fn add_process<P: Process<K, T>, L: KeyedLogic<Key = K, Input = T>>(
        self,
        id: &str,
        spec: OperatorSpec,
        process: P,
        into_logic: fn(ProcessRunner<K, T, P>) -> L,
    ) -> Stream<P::Output> {
        let mut spec = spec.id(id).state::<P::State>("state");
        let ttl = process
            .time_to_live()
            .and_then(|ttl| self.checked_ttl(id, ttl));
        if let Some(StateTtl { domain, .. }) = ttl {
            spec = spec.setting("time-to-live domain", format_args!("{domain:?}"));
            if domain == TimeDomain::Event {
                spec = spec.needs_event_time();
            }
        }

        let process = Arc::new(process);
        self.transform(spec, move |setup| {
            let runner = ProcessRunner::new(process.clone(), ttl, setup.output(0));
            Ok(into_logic(runner))
        })
    }

    /// Converts a time to live to milliseconds. An invalid one becomes an error of the graph.
    fn checked_ttl(&self, id: &str, ttl: TimeToLive) -> Option<StateTtl> {
        let TimeToLive(domain, duration) = ttl;
        let subject = format!("the time to live of operator `{id}`");
        let millis = self.graph.check(whole_millis(&subject, duration))?;
        Some(StateTtl { domain, millis })
    }
}

impl<K: Key, L: Data, R: Data> KeyedStream<K, Either<L, R>> {
    /// As [`process`](Self::process), for two streams that were [connected](Self::connect).
    ///
    /// ```
    /// # use tejo::{prelude::*, testkit::TestKit};
    /// /// Passes a user's payments while they stay within the latest limit.
    /// struct Limit;
    /// impl CoProcess<char, (char, u32), (char, u32)> for Limit {
    ///     type State = u32;
    ///     type Output = u32;
    ///     fn on_left(
    ///         &self,
    ///         (_, amount): (char, u32),
    ///         cx: &mut ProcessContext<'_, char, u32, u32>,
    ///     ) {
    ///         if amount <= *cx.state() {
    ///             cx.emit(amount);
    ///         }
    ///     }
    ///     fn on_right(
    ///         &self,
    ///         (_, limit): (char, u32),
    ///         cx: &mut ProcessContext<'_, char, u32, u32>,
    ///     ) {
    ///         *cx.state() = limit;
    ///     }
    /// }
    /// let test = TestKit::default();
    /// let (pay, payments) = test.input::<(char, u32)>("pay");
    /// let (allow, limits) = test.input::<(char, u32)>("allow");
    /// let both = payments
    ///     .key_by(|payment| payment.0)
    ///     .connect(limits.key_by(|limit| limit.0));
    /// let out = test.output("out", both.co_process("limit", Limit));
    /// allow.send(('a', 50));
    /// pay.send_all([('a', 80), ('a', 20), ('b', 20)]);
    /// assert_eq!(out.take(), [20]);
    /// ```
    pub fn co_process<P: CoProcess<K, L, R>>(self, id: &str, process: P) -> Stream<P::Output> {
        self.process(id, CoProcessAdapter(process))
    }
}

/// Runs a [`CoProcess`] as a [`Process`] whose records are of either stream.
struct CoProcessAdapter<P>(P);

impl<K, L, R, P: CoProcess<K, L, R>> Process<K, Either<L, R>> for CoProcessAdapter<P> {
    type State = P::State;
    type Output = P::Output;

    fn on_record(&self, record: Either<L, R>, cx: &mut ProcessContext<'_, K, P::State, P::Output>) {
        match record {
            Either::Left(record) => self.0.on_left(record, cx),
            Either::Right(record) => self.0.on_right(record, cx),
        }
    }

    fn on_timer(
        &self,
        domain: TimeDomain,
        time: Timestamp,
        cx: &mut ProcessContext<'_, K, P::State, P::Output>,
    ) {
        self.0.on_timer(domain, time, cx);
    }

    fn time_to_live(&self) -> Option<TimeToLive> {
        self.0.time_to_live()
    }
}
