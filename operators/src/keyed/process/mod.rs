//! The low-level keyed step: your own code, with state and timers for each key.

mod ordered;

use std::{collections::BTreeSet, fmt::Display, marker::PhantomData, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tejo_core::{
    Data, Key, Result, Stream, Timestamp,
    engine::{Context, END_OF_TIME, NO_TIME, OperatorSpec, Output, Stamp, whole_millis},
};

use super::{Due, KeyedStream, Logic};
use crate::Either;

/// Which time something goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeDomain {
    /// The time in the records, as far as the watermark has come.
    Event,
    /// The wall clock.
    Processing,
}

/// How long a key's state is kept after the key's latest record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeToLive(pub TimeDomain, pub Duration);

/// Your own code for [`KeyedStream::process`] and [`KeyedStream::process_in_time_order`].
#[allow(unused_variables)]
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

/// One key's state and timers, and the way out for results.
pub struct ProcessContext<'a, K, S, U> {
    key: &'a K,
    slot: &'a mut Slot<S>,
    effects: &'a mut Vec<Effect<U>>,
    time: i64,
    times: [i64; 2],
}

enum Effect<U> {
    Emit(U),
    EmitAll(Box<dyn Iterator<Item = U>>),
    Reject(serde_json::Value, String),
}

#[derive(Default, Serialize, Deserialize)]
struct Slot<S> {
    /// A one-tuple, so that no state and a state that is itself null are stored differently.
    #[serde(rename = "s")]
    state: Option<(S,)>,
    #[serde(rename = "t", default, skip_serializing_if = "Option::is_none")]
    timers: Option<Box<[BTreeSet<i64>; 2]>>,
    #[serde(rename = "e", default, skip_serializing_if = "Option::is_none")]
    expires: Option<i64>,
}

impl<K, S: Default, U> ProcessContext<'_, K, S, U> {
    /// The key.
    pub fn key(&self) -> &K {
        self.key
    }

    /// The key's state, which is the default at first. It is kept until [`clear`](Self::clear) or
    /// its time to live.
    pub fn state(&mut self) -> &mut S {
        &mut self.slot.state.get_or_insert_default().0
    }

    /// Forgets the key's state, and gives it. Timers stay.
    pub fn clear(&mut self) -> S {
        self.slot.state.take().unwrap_or_default().0
    }

    /// Emits a result.
    pub fn emit(&mut self, result: U) {
        self.effects.push(Effect::Emit(result));
    }

    /// Emits many results. The iterator is advanced only as fast as the next operator takes them.
    pub fn emit_all(&mut self, results: impl IntoIterator<Item = U, IntoIter: 'static>) {
        self.effects
            .push(Effect::EmitAll(Box::new(results.into_iter())));
    }

    /// Makes the record being handled a dead letter.
    pub fn reject(&mut self, record: &impl Serialize, reason: impl Display) {
        let record = serde_json::to_value(record).unwrap_or_else(|cause| cause.to_string().into());
        self.effects
            .push(Effect::Reject(record, reason.to_string()));
    }

    /// The event time of the record or timer being handled. Without event time, it is the wall
    /// clock.
    pub fn time(&self) -> Timestamp {
        if self.time == NO_TIME {
            self.now()
        } else {
            self.time.into()
        }
    }

    /// No record older than this will come.
    pub fn watermark(&self) -> Timestamp {
        Timestamp::from(self.times[TimeDomain::Event as usize])
            .clamp(Timestamp::MIN, Timestamp::MAX)
    }

    /// The wall clock.
    pub fn now(&self) -> Timestamp {
        self.times[TimeDomain::Processing as usize].into()
    }

    /// Has `on_timer` called for this key when the watermark or the wall clock reaches `time`.
    /// Setting the same timer twice sets it once.
    ///
    /// When the input ends, all event-time timers fire, and timers set by those do not.
    /// Processing-time timers that are not yet due never fire.
    pub fn set_timer(&mut self, domain: TimeDomain, time: Timestamp) {
        if self.times[TimeDomain::Event as usize] != END_OF_TIME || domain == TimeDomain::Processing
        {
            self.slot.timers.get_or_insert_default()[domain as usize]
                .insert(time.min(Timestamp::MAX).millis());
        }
    }

    /// Takes back a timer, if it is set.
    pub fn cancel_timer(&mut self, domain: TimeDomain, time: Timestamp) {
        if let Some(timers) = &mut self.slot.timers {
            timers[domain as usize].remove(&time.min(Timestamp::MAX).millis());
        }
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
    ///     fn on_timer(&self, _: TimeDomain, _: Timestamp, cx: &mut ProcessContext<'_, u32, bool, u32>) {
    ///         cx.clear();
    ///     }
    /// }
    /// let test = TestKit::default();
    /// let (input, requests) = test.input::<u32>("in");
    /// let out = test.output("out", requests.key_by(|user| *user).process("throttle", Throttle));
    /// input.send_all([7, 8, 7]);
    /// test.advance(Duration::from_secs(1));
    /// input.send(7);
    /// assert_eq!(out.take(), [7, 8, 7]);
    /// ```
    pub fn process<P: Process<K, T>>(self, id: &str, process: P) -> Stream<P::Output> {
        self.run_process(
            id,
            OperatorSpec::new("process").follows_event_time(),
            process,
            |running| running,
        )
    }

    /// Adds the operator. `logic` decides when the user's code gets each record and timer.
    fn run_process<P: Process<K, T>, L: Logic<Key = K, Input = T>>(
        self,
        id: &str,
        spec: OperatorSpec,
        process: P,
        logic: fn(Running<K, T, P>) -> L,
    ) -> Stream<P::Output> {
        let mut spec = spec.id(id).state::<P::State>("state");
        let ttl = process.time_to_live().and_then(|TimeToLive(domain, span)| {
            Some((
                domain,
                self.site.check(whole_millis(
                    &format!("the time to live of operator `{id}`"),
                    span,
                ))?,
            ))
        });
        if let Some((domain, _)) = ttl {
            spec = spec.setting("time-to-live domain", format_args!("{domain:?}"));
            spec = if domain == TimeDomain::Event {
                spec.needs_event_time()
            } else {
                spec
            };
        }
        let process = Arc::new(process);
        self.run(spec, move |setup| {
            let process = process.clone();
            let out = setup.output(0);
            Ok(logic(Running {
                process,
                ttl,
                out,
                effects: Vec::new(),
                times: [NO_TIME; 2],
                types: PhantomData,
            }))
        })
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
    ///     fn on_left(&self, (_, amount): (char, u32), cx: &mut ProcessContext<'_, char, u32, u32>) {
    ///         if amount <= *cx.state() {
    ///             cx.emit(amount);
    ///         }
    ///     }
    ///     fn on_right(&self, (_, limit): (char, u32), cx: &mut ProcessContext<'_, char, u32, u32>) {
    ///         *cx.state() = limit;
    ///     }
    /// }
    /// let test = TestKit::default();
    /// let ((pay, payments), (allow, limits)) = (test.input::<(char, u32)>("pay"), test.input::<(char, u32)>("allow"));
    /// let both = payments.key_by(|payment| payment.0).connect(limits.key_by(|limit| limit.0));
    /// let out = test.output("out", both.co_process("limit", Limit));
    /// allow.send(('a', 50));
    /// pay.send_all([('a', 80), ('a', 20), ('b', 20)]);
    /// assert_eq!(out.take(), [20]);
    /// ```
    pub fn co_process<P: CoProcess<K, L, R>>(self, id: &str, process: P) -> Stream<P::Output> {
        self.process(id, BothSides(process))
    }
}

struct BothSides<P>(P);

impl<K, L, R, P: CoProcess<K, L, R>> Process<K, Either<L, R>> for BothSides<P> {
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

struct Running<K, T, P: Process<K, T>> {
    process: Arc<P>,
    ttl: Option<(TimeDomain, i64)>,
    out: Output<P::Output>,
    effects: Vec<Effect<P::Output>>,
    /// The watermark and the wall clock.
    times: [i64; 2],
    types: PhantomData<fn(K, T)>,
}

impl<K, T, P: Process<K, T>> Running<K, T, P> {
    /// Gives a record of this event time to the user's code. What that emits waits for
    /// [`Self::apply_effects`].
    #[inline]
    fn handle(&mut self, key: &K, slot: &mut Slot<P::State>, record: T, time: i64) {
        if let Some((domain, lifetime)) = self.ttl {
            // Going by the record's own time makes expiry the same however far the watermark lags.
            let now = if domain == TimeDomain::Event {
                time
            } else {
                self.times[domain as usize]
            };
            slot.expire(now);
            slot.expires = slot.expires.max(Some(now + lifetime));
        }
        let Self {
            process,
            effects,
            times,
            ..
        } = self;
        process.on_record(
            record,
            &mut ProcessContext {
                key,
                slot,
                effects,
                time,
                times: *times,
            },
        );
    }

    /// Fires the key's timer of this time, if it has one, and lets its state expire. Results of an
    /// event-time timer stand at `now`, which is later than `time` for a timer that was set for the
    /// past.
    async fn fire(
        &mut self,
        key: &K,
        slot: &mut Slot<P::State>,
        domain: TimeDomain,
        time: i64,
        now: i64,
        cx: &Context,
    ) -> Result {
        if slot
            .timers
            .as_mut()
            .is_some_and(|timers| timers[domain as usize].remove(&time))
        {
            let mut stamp = cx.fresh_stamp();
            if domain == TimeDomain::Event {
                stamp = cx.stamp_or_watermark((now, now, stamp.ingested).into());
            }
            let Self {
                process,
                effects,
                times,
                ..
            } = self;
            process.on_timer(
                domain,
                time.into(),
                &mut ProcessContext {
                    key,
                    slot,
                    effects,
                    time: stamp.time,
                    times: *times,
                },
            );
            self.apply_effects(stamp, stamp, cx).await?;
        }
        if self.ttl.is_some_and(|(expiry, _)| expiry == domain) {
            slot.expire(time);
        }
        slot.timers
            .take_if(|timers| timers.iter().all(BTreeSet::is_empty));
        Ok(())
    }

    async fn apply_effects(
        &mut self,
        record_stamp: Stamp,
        result_stamp: Stamp,
        cx: &Context,
    ) -> Result {
        for effect in self.effects.drain(..) {
            match effect {
                Effect::Emit(result) => self.out.emit(result, result_stamp).await,
                Effect::EmitAll(results) => {
                    for result in results {
                        self.out.emit(result, result_stamp).await;
                    }
                }
                Effect::Reject(record, reason) => {
                    cx.dead_letter(&record, record_stamp, reason).await?
                }
            }
        }
        Ok(())
    }
}

impl<S> Slot<S> {
    fn expire(&mut self, now: i64) {
        if self.expires.take_if(|expires| *expires <= now).is_some() {
            self.state = None;
        }
    }
}

impl<K: Key, T: Data, P: Process<K, T>> Logic for Running<K, T, P> {
    type Key = K;
    type Input = T;
    type State = Slot<P::State>;

    fn begin_batch(&mut self, cx: &Context) {
        self.times[TimeDomain::Processing as usize] = cx.now();
    }

    fn note_watermark(&mut self, watermark: i64) {
        self.times[TimeDomain::Event as usize] = watermark;
    }

    #[inline]
    async fn on_record(
        &mut self,
        key: &K,
        slot: &mut Self::State,
        record: T,
        stamp: Stamp,
        cx: &Context,
    ) -> Result<bool> {
        let stamp = cx.stamp_or_watermark(stamp);
        self.handle(key, slot, record, stamp.time);
        self.apply_effects(stamp, stamp, cx).await.map(|()| true)
    }

    async fn on_due(
        &mut self,
        key: &K,
        slot: &mut Self::State,
        domain: TimeDomain,
        time: i64,
        cx: &Context,
    ) -> Result {
        self.begin_batch(cx);
        self.fire(key, slot, domain, time, time, cx).await
    }

    fn due(&self, slot: &Self::State) -> Due {
        let first = |domain: usize| {
            slot.timers
                .as_ref()
                .and_then(|timers| timers[domain].first().copied())
        };
        let mut due = [0, 1].map(|domain| first(domain).unwrap_or(END_OF_TIME));
        if let Some(((domain, _), expires)) = self.ttl.zip(slot.expires) {
            due[domain as usize] = due[domain as usize].min(expires);
        }
        Due(due)
    }

    fn view(&self, slot: &Self::State) -> serde_json::Result<serde_json::Value> {
        serde_json::to_value(slot.state.as_ref().map(|(state,)| state))
    }

    fn is_empty(&self, slot: &Self::State) -> bool {
        slot.state.is_none()
            && slot
                .timers
                .iter()
                .flat_map(|timers| timers.iter())
                .all(BTreeSet::is_empty)
    }
}
