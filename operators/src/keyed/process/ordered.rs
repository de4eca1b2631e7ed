//! `process` in event-time order: records wait in their key's state until the watermark has passed
//! them.
//!
//! # Invariants
//!
//! - A record of time `t` is handled once the watermark is past `t`, because until then more
//!   records of that time can come.
//! - An event-time timer of time `t` fires after all of its key's records before `t`, and before
//!   those of `t` and later.
//! - What a handler is told about event time comes from its record or timer, and never from how far
//!   the watermark has come.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tejo_core::{
    Data, Key, Result, Stream,
    engine::{Context, END_OF_TIME, NO_TIME, OperatorSpec, Stamp, catch_panic, decode, encode},
};
use xxhash_rust::xxh3::xxh3_64;

use super::{BothSides, CoProcess, Process, Running, Slot, TimeDomain};
use crate::{
    Either,
    keyed::{Due, KeyedStream, Logic, state_table::KEYS_PER_BREATH},
};

const EVENT: usize = TimeDomain::Event as usize;

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// As [`process`](Self::process), with each key's records and event-time timers in order of
    /// event time. The results are then the same at any speed, batch size and parallelism.
    ///
    /// A record waits in state until the watermark has passed it, so results come later by the
    /// stream's maximum delay. On live input, an idle timeout lets the last records through.
    ///
    /// - A timer fires before the records of its own time. One that is set for the past fires
    ///   before the next record.
    /// - Records of equal time keep the order of their partition. Those of different partitions,
    ///   and results of windows, joins and timers, come in an arbitrary order that is the same in
    ///   every run.
    /// - When the input ends, the waiting records are handled and the timers fire. A timer that
    ///   then fires after its key's last record can set no further one, so a repeating timer ends
    ///   at the last watermark.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// /// Reports when a sensor has been silent for a minute.
    /// struct Silence;
    /// impl Process<char, (char, i64)> for Silence {
    ///     type State = Option<Timestamp>;
    ///     type Output = (char, i64);
    ///     fn on_record(&self, _: (char, i64), cx: &mut ProcessContext<'_, char, Self::State, Self::Output>) {
    ///         let alarm = cx.time() + Duration::from_secs(60);
    ///         if let Some(earlier) = cx.state().replace(alarm) {
    ///             cx.cancel_timer(TimeDomain::Event, earlier);
    ///         }
    ///         cx.set_timer(TimeDomain::Event, alarm);
    ///     }
    ///     fn on_timer(&self, _: TimeDomain, at: Timestamp, cx: &mut ProcessContext<'_, char, Self::State, Self::Output>) {
    ///         cx.clear();
    ///         cx.emit((*cx.key(), at.millis() / 1000));
    ///     }
    /// }
    /// # let pipeline = Pipeline::new("example");
    /// let alarms = pipeline
    ///     .source("beats", items([('a', 0), ('a', 30), ('a', 200), ('a', 195)]))
    ///     .event_time(|(_, second)| second * 1000, Duration::from_secs(10))
    ///     .key_by(|(sensor, _)| *sensor)
    ///     .process_in_time_order("silence", Silence)
    ///     .collect("alarms");
    /// pipeline.run()?;
    /// assert_eq!(alarms.take(), [('a', 90), ('a', 260)]);
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn process_in_time_order<P: Process<K, T>>(
        self,
        id: &str,
        process: P,
    ) -> Stream<P::Output> {
        let spec = OperatorSpec::new("ordered_process")
            .needs_event_time()
            .state::<T>("record");
        self.run_process(id, spec, process, |running| Ordered {
            running,
            partitions: HashMap::default(),
            watermark: NO_TIME,
        })
    }
}

impl<K: Key, L: Data, R: Data> KeyedStream<K, Either<L, R>> {
    /// As [`process_in_time_order`](Self::process_in_time_order), for two streams that were
    /// [connected](Self::connect).
    pub fn co_process_in_time_order<P: CoProcess<K, L, R>>(
        self,
        id: &str,
        process: P,
    ) -> Stream<P::Output> {
        self.process_in_time_order(id, BothSides(process))
    }
}

#[derive(Serialize, Deserialize)]
struct OrderedSlot<S, T> {
    slot: Slot<S>,
    /// The records that the watermark has not passed, by event time.
    waiting: BTreeMap<i64, Vec<Waiting<T>>>,
}

impl<S: Default, T> Default for OrderedSlot<S, T> {
    fn default() -> Self {
        Self {
            slot: Slot::default(),
            waiting: BTreeMap::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Waiting<T> {
    #[serde(rename = "r")]
    record: T,
    #[serde(rename = "s")]
    stamp: Stamp,
    /// A hash of the partition's name, and the record's offset in that partition. A stored stamp
    /// has neither.
    #[serde(rename = "o")]
    origin: Option<(u64, u64)>,
}

/// Puts records of equal time in an order that does not depend on the order of their arrival.
fn break_ties<T: Data>(records: &mut [Waiting<T>]) {
    records.sort_by_cached_key(|waiting| {
        let mut encoded = Vec::new();
        if waiting.origin.is_none() {
            // A record that cannot be serialised fails at the same byte every time, so it still has
            // one rank.
            let _ = encode(&mut encoded, &waiting.record);
        }
        (waiting.origin, encoded)
    });
}

struct Ordered<K, T, P: Process<K, T>> {
    running: Running<K, T, P>,
    /// The hash of each partition's name, by the number that the partition has in this run.
    partitions: HashMap<u32, u64>,
    watermark: i64,
}

impl<K: Key, T: Data, P: Process<K, T>> Ordered<K, T, P> {
    fn origin(&mut self, stamp: Stamp, cx: &Context) -> Option<(u64, u64)> {
        let (place, offset) = stamp.origin()?;
        let hash_name = || {
            let name = cx
                .position(stamp)
                .map(|position| format!("{}/{}", position.source, position.file));
            xxh3_64(name.unwrap_or_default().as_bytes())
        };
        Some((
            *self.partitions.entry(place).or_insert_with(hash_name),
            offset,
        ))
    }

    /// The supervisor cannot blame a panic on a record that is handled after its batch. So while a
    /// panic is expected, this keeps a copy of the state, and makes the record a dead letter as if
    /// it had never come.
    async fn handle(
        &mut self,
        key: &K,
        slot: &mut Slot<P::State>,
        waiting: Waiting<T>,
        cx: &Context,
    ) -> Result {
        let Waiting { record, stamp, .. } = waiting;
        self.running.times[EVENT] = stamp.time;
        if cx.expects_panic() {
            let mut copy = Vec::new();
            encode(&mut copy, &(&*slot, &record))?;
            if let Err(panic) = catch_panic(|| self.running.handle(key, slot, record, stamp.time)) {
                let (slot_before, record): (_, T) = decode(&mut &copy[..])?;
                *slot = slot_before;
                self.running.effects.clear();
                return cx.dead_letter(&record, stamp, panic).await;
            }
        } else {
            self.running.handle(key, slot, record, stamp.time);
        }
        // Whether a stamp still has its origin depends on when checkpoints came, so no result is
        // given one.
        self.running
            .apply_effects(stamp, cx.stamp_or_watermark(stamp.at(stamp.time)), cx)
            .await
    }

    /// Handles the key's records before `until` and its event-time timers up to `until`, in order.
    async fn catch_up(
        &mut self,
        key: &K,
        state: &mut OrderedSlot<P::State, T>,
        until: i64,
        cx: &Context,
    ) -> Result {
        let mut now = NO_TIME;
        let mut records_of_now = Vec::new().into_iter();
        for step in 1_usize.. {
            let next_timer = self.running.due(&state.slot).0[EVENT];
            let next_record = match records_of_now.len() {
                0 => state.waiting.keys().next().copied().unwrap_or(END_OF_TIME),
                _ => now,
            };
            if next_timer <= next_record.min(until) {
                now = now.max(next_timer);
                let is_after_the_end = self.watermark == END_OF_TIME && next_record == END_OF_TIME;
                self.running.times[EVENT] = if is_after_the_end { END_OF_TIME } else { now };
                self.running
                    .fire(key, &mut state.slot, TimeDomain::Event, next_timer, now, cx)
                    .await?;
            } else if let Some(waiting) = records_of_now.next() {
                self.handle(key, &mut state.slot, waiting, cx).await?;
            } else if let Some(entry) = state
                .waiting
                .first_entry()
                .filter(|entry| *entry.key() < until)
            {
                now = *entry.key();
                let mut records = entry.remove();
                break_ties(&mut records);
                records_of_now = records.into_iter();
            } else {
                break;
            }
            if step.is_multiple_of(KEYS_PER_BREATH) {
                cx.ready().await;
            }
        }
        Ok(())
    }
}

impl<K: Key, T: Data, P: Process<K, T>> Logic for Ordered<K, T, P> {
    type Key = K;
    type Input = T;
    type State = OrderedSlot<P::State, T>;

    fn begin_batch(&mut self, cx: &Context) {
        self.running.begin_batch(cx);
    }

    fn note_watermark(&mut self, watermark: i64) {
        self.watermark = watermark;
    }

    async fn on_record(
        &mut self,
        _: &K,
        state: &mut Self::State,
        record: T,
        stamp: Stamp,
        cx: &Context,
    ) -> Result<bool> {
        let origin = self.origin(stamp, cx);
        let stamp = cx.stamp_or_watermark(stamp);
        state
            .waiting
            .entry(stamp.time)
            .or_insert_with(|| Vec::with_capacity(1))
            .push(Waiting {
                record,
                stamp,
                origin,
            });
        Ok(true)
    }

    async fn on_due(
        &mut self,
        key: &K,
        state: &mut Self::State,
        domain: TimeDomain,
        time: i64,
        cx: &Context,
    ) -> Result {
        if domain == TimeDomain::Processing {
            self.running.note_watermark(self.watermark);
            return self
                .running
                .on_due(key, &mut state.slot, domain, time, cx)
                .await;
        }
        self.running.begin_batch(cx);
        self.catch_up(key, state, time, cx).await
    }

    fn due(&self, state: &Self::State) -> Due {
        let mut due = self.running.due(&state.slot);
        if let Some(first) = state.waiting.keys().next() {
            due.0[EVENT] = due.0[EVENT].min(first + 1);
        }
        due
    }

    fn view(&self, state: &Self::State) -> serde_json::Result<serde_json::Value> {
        self.running.view(&state.slot)
    }

    fn is_empty(&self, state: &Self::State) -> bool {
        state.waiting.is_empty() && self.running.is_empty(&state.slot)
    }
}
