//! The operator under every keyed step: a table of state by key, and timers.
//!
//! Timers are not stored apart from state. Each key's state says when it is next due, and the timer queues are only
//! an index of that, rebuilt on recovery. An entry in them may be stale or early; it is never missing.

use std::collections::BTreeMap;

use async_trait::async_trait;
use foldhash::HashMap;
use smallvec::SmallVec;
use tejo_core::{
    Data, Error, Key, Result,
    engine::{AnyBatch, Context, END_OF_TIME, NO_TIME, Operator, Request, Restored, Snapshot, Stamp, catch_panic},
};

use super::{TimeDomain, Unpack};

/// A long loop over keys lets other actors run this often.
const KEYS_PER_BREATH: usize = 4096;

/// When a key next needs attention, by watermark and by wall clock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Due(pub(crate) [i64; 2]);

impl Due {
    pub(crate) const NEVER: Self = Self([END_OF_TIME; 2]);

    pub(crate) fn at(domain: TimeDomain, time: i64) -> Self {
        let mut due = Self::NEVER;
        due.0[domain as usize] = time;
        due
    }
}

/// What a keyed step does with one key's state.
#[allow(unused_variables)]
pub(crate) trait Logic: 'static {
    type Key: Key;
    type Input: Data;
    type State: Data + Default;

    /// Called before each batch, for what need not be done for each record.
    fn begin_batch(&mut self, cx: &Context) {}

    /// Returns whether the state may now be empty or due at another time.
    async fn on_record(
        &mut self,
        key: &Self::Key,
        state: &mut Self::State,
        record: Self::Input,
        stamp: Stamp,
        cx: &Context,
    ) -> Result<bool>;

    /// Does what is due up to `time`. It may be called when nothing is.
    async fn on_due(
        &mut self,
        key: &Self::Key,
        state: &mut Self::State,
        domain: TimeDomain,
        time: i64,
        cx: &Context,
    ) -> Result {
        Ok(())
    }

    /// The last call for each key that still has state when the input ends.
    async fn on_end(&mut self, key: &Self::Key, state: Self::State, cx: &Context) -> Result {
        Ok(())
    }

    /// The watermark has risen. Called before any key is.
    fn note_watermark(&mut self, watermark: i64) {}

    fn due(&self, state: &Self::State) -> Due {
        Due::NEVER
    }

    fn is_empty(&self, state: &Self::State) -> bool;

    /// The state as someone who looks it up should see it.
    fn view(&self, state: &Self::State) -> serde_json::Result<serde_json::Value> {
        serde_json::to_value(state)
    }
}

pub(super) struct Keyed<L: Logic> {
    logic: L,
    unpack: Vec<Unpack<L::Key, L::Input>>,
    table: HashMap<L::Key, Slot<L::State>>,
    timers: Timers<L::Key>,
    watermark: i64,
}

struct Slot<S> {
    state: S,
    /// The times under which the key is in the timer queues.
    armed: Due,
}

struct Timers<K>([BTreeMap<i64, SmallVec<[K; 1]>>; 2]);

impl<K: Clone> Timers<K> {
    fn arm(&mut self, key: &K, armed: &mut Due, due: Due) {
        for (queue, (armed, due)) in self.0.iter_mut().zip(armed.0.iter_mut().zip(due.0)) {
            if due < *armed {
                *armed = due;
                queue.entry(due).or_default().push(key.clone());
            }
        }
    }
}

impl<L: Logic> Keyed<L> {
    pub(super) fn new(logic: L, unpack: Vec<Unpack<L::Key, L::Input>>) -> Self {
        Self { logic, unpack, table: HashMap::default(), timers: Timers(Default::default()), watermark: NO_TIME }
    }

    /// Attends to every key that is due by `until`, in order of time.
    async fn fire(&mut self, domain: TimeDomain, until: i64, cx: &Context) -> Result {
        let (queue, mut fired) = (domain as usize, 0);
        while let Some(first) = self.timers.0[queue].first_entry().filter(|first| *first.key() <= until) {
            let (time, keys) = first.remove_entry();
            for key in keys {
                let Some(slot) = self.table.get_mut(&key).filter(|slot| slot.armed.0[queue] == time) else { continue };
                slot.armed.0[queue] = END_OF_TIME;
                self.logic.on_due(&key, &mut slot.state, domain, time, cx).await?;
                if self.logic.is_empty(&slot.state) {
                    self.table.remove(&key);
                } else {
                    self.timers.arm(&key, &mut slot.armed, self.logic.due(&slot.state));
                }
                fired += 1;
                if fired % KEYS_PER_BREATH == 0 {
                    cx.ready().await;
                }
            }
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl<L: Logic> Operator for Keyed<L> {
    async fn start(&mut self, restored: Restored, cx: &Context) -> Result {
        for (count, entry) in restored.keyed::<L::Key, L::State>().enumerate() {
            let (key, state) = entry?;
            let mut armed = Due::NEVER;
            self.timers.arm(&key, &mut armed, self.logic.due(&state));
            self.table.insert(key, Slot { state, armed });
            if count % KEYS_PER_BREATH == 0 {
                cx.ready().await;
            }
        }
        Ok(())
    }

    async fn on_batch(&mut self, input: usize, batch: AnyBatch, cx: &Context) -> Result {
        let (keys, batch) = self.unpack[input](batch);
        self.logic.begin_batch(cx);
        for (key, (record, stamp)) in keys.into_iter().zip(batch) {
            let mut fresh = None;
            let slot = match self.table.get_mut(&key) {
                Some(slot) => slot,
                None => fresh.insert(Slot { state: L::State::default(), armed: Due::NEVER }),
            };
            if self.logic.on_record(&key, &mut slot.state, record, stamp, cx).await? {
                if self.logic.is_empty(&slot.state) {
                    self.table.remove(&key);
                    continue;
                }
                self.timers.arm(&key, &mut slot.armed, self.logic.due(&slot.state));
            }
            if let Some(slot) = fresh.filter(|slot| !self.logic.is_empty(&slot.state)) {
                self.table.insert(key, slot);
            }
        }
        // A record may have made something due at a time that the watermark has passed.
        self.fire(TimeDomain::Event, self.watermark, cx).await
    }

    async fn on_watermark(&mut self, watermark: i64, cx: &Context) -> Result {
        self.watermark = watermark;
        self.logic.note_watermark(watermark);
        self.fire(TimeDomain::Event, watermark, cx).await?;
        cx.advance_watermark(watermark);
        Ok(())
    }

    async fn on_request(&mut self, request: Request, _: &Context) -> Result {
        let Request::State(text, answer) = request else { return Ok(()) };
        // A key from outside must not bring the pipeline down, whatever the user's types make of it.
        let found = catch_panic(|| {
            let key: L::Key = serde_json::from_value(text.clone().into())
                .or_else(|_| serde_json::from_str(&text))
                .map_err(|cause| Error::usage(format!("it is no key of this operator: {cause}; write it as JSON")))?;
            self.table.get(&key).map(|slot| self.logic.view(&slot.state).map_err(Error::permanent)).transpose()
        });
        let _ = answer.send(found.flatten());
        Ok(())
    }

    fn deadline(&self) -> i64 {
        self.timers.0[TimeDomain::Processing as usize].first_key_value().map_or(END_OF_TIME, |(time, _)| *time)
    }

    async fn on_deadline(&mut self, now: i64, cx: &Context) -> Result {
        self.fire(TimeDomain::Processing, now, cx).await?;
        self.fire(TimeDomain::Event, self.watermark, cx).await
    }

    async fn snapshot(&mut self, snapshot: &mut Snapshot, cx: &Context) -> Result {
        for (count, (key, slot)) in self.table.iter().enumerate() {
            snapshot.put(&(key, &slot.state))?;
            if count % KEYS_PER_BREATH == 0 {
                cx.ready().await;
            }
        }
        Ok(())
    }

    async fn on_end(&mut self, cx: &Context) -> Result {
        self.timers = Timers(Default::default());
        for (key, slot) in std::mem::take(&mut self.table) {
            self.logic.on_end(&key, slot.state, cx).await?;
        }
        Ok(())
    }
}
