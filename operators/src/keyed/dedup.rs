//! Deduplication: keeps the first record of each key.
//!
//! A key's state is only the time of its first record, so a later run can change the time to live.

use std::time::Duration;

use tejo_core::{
    Counter, Data, Key, Result, Stream,
    engine::{Context, END_OF_TIME, OperatorBuilder, OperatorSpec, Output, Stamp, whole_millis},
};

use super::{
    KnownKeys,
    logic::{CreatedAt, KeyedLogic, Schedule},
    stream::KeyedStream,
    time::{DueTimes, TimeDomain},
};

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Keeps the first record of each key, in its partition's order. Whole keys are compared, so it
    /// is exact.
    ///
    /// The counter `ID_copies` counts the others. For more keys than memory holds, call
    /// [`on_disk`](Self::on_disk) first.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// # let pipeline = Pipeline::new("example");
    /// let events = pipeline
    ///     .source("in", items([(7, 'a'), (8, 'b'), (7, 'c')]))
    ///     .key_by(|(id, _)| *id);
    /// let (firsts, copies) = events
    ///     .dedup("seen")
    ///     .keep_for(Duration::from_secs(3600))
    ///     .split();
    /// let firsts = firsts.collect("firsts");
    /// let copies = copies.collect("copies");
    /// pipeline.run()?;
    /// assert_eq!(
    ///     (firsts.sorted(), copies.take()),
    ///     (vec![(7, 'a'), (8, 'b')], vec![(7, 'c')])
    /// );
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn dedup(self, id: &str) -> Dedup<K, T> {
        Dedup {
            keyed: self,
            id: id.to_owned(),
            time_to_live: None,
            known: None,
            sink: None,
            fingerprint: None,
        }
    }
}

/// The settings of a deduplication, which [`KeyedStream::dedup`] returns.
#[must_use = "call `firsts` or `split`"]
pub struct Dedup<K, T> {
    keyed: KeyedStream<K, T>,
    id: String,
    /// How long a key is remembered, in milliseconds.
    time_to_live: Option<i64>,
    /// The keys that are already in a sink's output, and so count as seen.
    pub(crate) known: Option<KnownKeys<K>>,
    /// The id of the sink whose output has the `known` keys.
    pub(crate) sink: Option<String>,
    /// What the keys are made of, if their type does not tell. Checkpoints record it, so that a
    /// changed key is noticed.
    pub(crate) fingerprint: Option<String>,
}

impl<K: Key, T: Data> Dedup<K, T> {
    /// Forgets a key this long after its first record came, by the wall clock, to the next second.
    /// The default is never.
    ///
    /// A later run can change it, and it then holds for the keys that are still remembered too.
    pub fn keep_for(self, lifetime: Duration) -> Self {
        let millis = whole_millis("the time to keep keys for", lifetime);
        Self {
            time_to_live: self.keyed.graph.check(millis),
            ..self
        }
    }

    /// The first record of each key.
    pub fn firsts(self) -> Stream<T> {
        self.add_operator(Copies::Dropped).output("out")
    }

    /// The first record of each key, and the copies.
    pub fn split(self) -> (Stream<T>, Stream<T>) {
        let operator = self.add_operator(Copies::Emitted);
        (operator.output("out"), operator.output("copies"))
    }

    fn add_operator(self, copies: Copies) -> OperatorBuilder {
        let counter_name = crate::metric_name(&self.id, "copies");
        let copy_counter = self.keyed.graph.pipeline().counter(&counter_name);

        let mut spec = OperatorSpec::new("dedup").in_order_if_single();
        if let Some(fingerprint) = self.fingerprint {
            spec = spec.setting("key", fingerprint);
        }
        if let Some(sink) = &self.sink {
            spec = spec.rebuilt_from(sink);
        }
        let spec = spec.id(self.id).state::<FirstSeen>("state");

        let time_to_live = self.time_to_live;
        let known_keys = self.known;
        self.keyed.add_operator(spec, move |setup| {
            Ok(DedupLogic {
                firsts: setup.output(0),
                copies: (copies == Copies::Emitted).then(|| setup.output(1)),
                copy_counter: copy_counter.clone(),
                copies_in_batch: 0,
                time_to_live,
                now: 0,
                passes_resent: setup.keeps_order(),
                known_keys: known_keys.clone(),
            })
        })
    }
}

/// What becomes of a key's records after the first, besides being counted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Copies {
    Dropped,
    Emitted,
}

/// When a key's first record came, in epoch seconds, rounded up.
type FirstSeen = Option<i64>;

fn first_seen_at(millis: i64) -> FirstSeen {
    Some((millis + 999).div_euclid(1000))
}

struct DedupLogic<K, T> {
    firsts: Output<T>,
    copies: Option<Output<T>>,
    copy_counter: Counter,
    /// Added to the shared counter once for each batch.
    copies_in_batch: u64,
    time_to_live: Option<i64>,
    /// The wall clock at the start of the batch.
    now: i64,
    /// Whether a dead letter that is sent in again is never a copy. That is so before `event_time`,
    /// which sets late records aside after their keys are remembered.
    passes_resent: bool,
    known_keys: Option<KnownKeys<K>>,
}

impl<K, T> DedupLogic<K, T> {
    /// When a key that was first seen at `second` is forgotten, in epoch milliseconds.
    fn expiry(&self, second: i64) -> i64 {
        self.time_to_live
            .map_or(END_OF_TIME, |time_to_live| second * 1000 + time_to_live)
    }

    /// Whether the key has been seen and has not expired since.
    #[inline]
    fn is_remembered(&self, first_seen: &FirstSeen) -> bool {
        first_seen.is_some_and(|second| self.now < self.expiry(second))
    }
}

impl<K: Key, T: Data> KeyedLogic for DedupLogic<K, T> {
    type Key = K;
    type Input = T;
    type State = FirstSeen;

    const CREATED_AT: Option<CreatedAt<FirstSeen>> =
        Some(|first_seen| first_seen.map(|second| second * 1000));

    fn time_to_live(&self) -> Option<i64> {
        self.time_to_live
    }

    fn known_keys(&self) -> Option<KnownKeys<K>> {
        self.known_keys.clone()
    }

    fn bootstrap_state(&self, cx: &Context) -> FirstSeen {
        first_seen_at(cx.now())
    }

    fn begin_batch(&mut self, cx: &Context) {
        self.now = cx.now();
    }

    fn end_batch(&mut self) {
        let copies = std::mem::take(&mut self.copies_in_batch);
        self.copy_counter.add(copies);
    }

    #[inline]
    fn is_read_only(&self, first_seen: &FirstSeen) -> bool {
        self.is_remembered(first_seen)
    }

    #[inline]
    async fn on_record(
        &mut self,
        _: &K,
        first_seen: &mut FirstSeen,
        record: T,
        stamp: Stamp,
        cx: &Context,
    ) -> Result<Schedule> {
        if !self.is_remembered(first_seen) {
            *first_seen = first_seen_at(self.now);
            self.firsts.emit(record, stamp).await;
            return Ok(Schedule::changed_if(self.time_to_live.is_some()));
        }

        if self.passes_resent && cx.is_resent(stamp) {
            self.firsts.emit(record, stamp).await;
            return Ok(Schedule::Unchanged);
        }

        self.copies_in_batch += 1;
        if let Some(copies) = &self.copies {
            copies.emit(record, stamp).await;
        }
        Ok(Schedule::Unchanged)
    }

    async fn on_due(
        &mut self,
        _: &K,
        first_seen: &mut FirstSeen,
        _: TimeDomain,
        time: i64,
        _: &Context,
    ) -> Result {
        if first_seen.is_some_and(|second| self.expiry(second) <= time) {
            *first_seen = None;
        }
        Ok(())
    }

    fn due_times(&self, first_seen: &FirstSeen) -> DueTimes {
        let expiry = first_seen.map_or(END_OF_TIME, |second| self.expiry(second));
        DueTimes::at(TimeDomain::Processing, expiry)
    }

    fn is_empty(&self, first_seen: &FirstSeen) -> bool {
        first_seen.is_none()
    }
}
