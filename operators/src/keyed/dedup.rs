//! Keeps the first record of each key.

use std::time::Duration;

use tejo_core::{
    Counter, Data, Key, Result, Stream,
    engine::{Context, END_OF_TIME, OperatorBuilder, OperatorSpec, Output, Stamp, whole_millis},
};

use super::{Due, KeyedStream, Known, Logic, TimeDomain};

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
    /// let events = pipeline.source("in", items([(7, 'a'), (8, 'b'), (7, 'c')])).key_by(|(id, _)| *id);
    /// let (firsts, copies) = events.dedup("seen").keep_for(Duration::from_secs(3600)).split();
    /// let (firsts, copies) = (firsts.collect("firsts"), copies.collect("copies"));
    /// pipeline.run()?;
    /// assert_eq!((firsts.sorted(), copies.take()), (vec![(7, 'a'), (8, 'b')], vec![(7, 'c')]));
    /// # Ok::<(), tejo::Error>(())
    /// ```
    pub fn dedup(self, id: &str) -> Dedup<K, T> {
        Dedup {
            keyed: self,
            id: id.to_owned(),
            lifetime: None,
            known: None,
            sink: None,
            fingerprint: None,
        }
    }
}

/// What [`KeyedStream::dedup`] gives.
#[must_use = "call `firsts` or `split`"]
pub struct Dedup<K, T> {
    keyed: KeyedStream<K, T>,
    id: String,
    lifetime: Option<i64>,
    pub(crate) known: Option<Known<K>>,
    /// The id of the sink whose output has the `known` keys.
    pub(crate) sink: Option<String>,
    /// What its keys are made of, if their type does not tell.
    pub(crate) fingerprint: Option<String>,
}

impl<K: Key, T: Data> Dedup<K, T> {
    /// Forgets a key this long after its first record came, by the wall clock, to the next second.
    /// The default is never.
    ///
    /// A later run can change it, and it then holds for the keys that are still remembered too.
    pub fn keep_for(self, lifetime: Duration) -> Self {
        Self {
            lifetime: self
                .keyed
                .site
                .check(whole_millis("the time to keep keys for", lifetime)),
            ..self
        }
    }

    /// The first records.
    pub fn firsts(self) -> Stream<T> {
        self.add(false).output("out")
    }

    /// The first records, and the copies.
    pub fn split(self) -> (Stream<T>, Stream<T>) {
        let node = self.add(true);
        (node.output("out"), node.output("copies"))
    }

    fn add(self, has_copies: bool) -> OperatorBuilder {
        let Self {
            keyed,
            id,
            lifetime,
            known,
            sink,
            fingerprint: meaning,
        } = self;
        let counter = keyed
            .site
            .pipeline()
            .counter(&crate::metric_name(&id, "copies"));
        let mut spec = OperatorSpec::new("dedup");
        if let Some(meaning) = meaning {
            spec = spec.setting("key", meaning);
        }
        if let Some(sink) = sink {
            spec = spec.rebuilt_from(&sink);
        }
        keyed.add(spec.id(id).state::<Seen>("state"), move |setup| {
            let firsts = setup.output(0);
            let copies = has_copies.then(|| setup.output(1));
            let counter = counter.clone();
            let known = known.clone();
            Ok(Firsts {
                firsts,
                copies,
                counter,
                uncounted: 0,
                lifetime,
                now: 0,
                known,
            })
        })
    }
}

/// When a key's first record came, in epoch seconds, rounded up.
type Seen = Option<i64>;

fn seen_at(millis: i64) -> Seen {
    Some((millis + 999).div_euclid(1000))
}

struct Firsts<K, T> {
    firsts: Output<T>,
    copies: Option<Output<T>>,
    counter: Counter,
    uncounted: u64,
    lifetime: Option<i64>,
    now: i64,
    known: Option<Known<K>>,
}

impl<K, T> Firsts<K, T> {
    fn expiry(&self, seen: i64) -> i64 {
        self.lifetime
            .map_or(END_OF_TIME, |lifetime| seen * 1000 + lifetime)
    }
}

impl<K: Key, T: Data> Logic for Firsts<K, T> {
    type Key = K;
    type Input = T;
    type State = Seen;
    const BORN: Option<fn(&Seen) -> Option<i64>> = Some(|seen| Some((*seen)? * 1000));

    fn lifetime(&self) -> Option<i64> {
        self.lifetime
    }

    fn known(&self) -> Option<Known<K>> {
        self.known.clone()
    }

    fn seed(&self, cx: &Context) -> Seen {
        seen_at(cx.now())
    }

    fn begin_batch(&mut self, cx: &Context) {
        self.now = cx.now();
    }

    fn end_batch(&mut self) {
        self.counter.add(std::mem::take(&mut self.uncounted));
    }

    #[inline]
    fn only_reads(&self, seen: &Seen) -> bool {
        seen.is_some_and(|seen| self.now < self.expiry(seen))
    }

    #[inline]
    async fn on_record(
        &mut self,
        _: &K,
        seen: &mut Seen,
        record: T,
        stamp: Stamp,
        _: &Context,
    ) -> Result<bool> {
        if !self.only_reads(seen) {
            *seen = seen_at(self.now);
            self.firsts.emit(record, stamp).await;
            return Ok(self.lifetime.is_some());
        }
        self.uncounted += 1;
        if let Some(copies) = &self.copies {
            copies.emit(record, stamp).await;
        }
        Ok(false)
    }

    async fn on_due(
        &mut self,
        _: &K,
        seen: &mut Seen,
        _: TimeDomain,
        time: i64,
        _: &Context,
    ) -> Result {
        seen.take_if(|seen| self.expiry(*seen) <= time);
        Ok(())
    }

    fn due(&self, seen: &Seen) -> Due {
        Due::at(
            TimeDomain::Processing,
            seen.map_or(END_OF_TIME, |seen| self.expiry(seen)),
        )
    }

    fn is_empty(&self, seen: &Seen) -> bool {
        seen.is_none()
    }
}
