//! What tells one keyed step from another.

use std::sync::Arc;

use tejo_core::{
    Data, Key, Result,
    engine::{Context, END_OF_TIME, Stamp},
};

use super::TimeDomain;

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

impl Default for Due {
    fn default() -> Self {
        Self::NEVER
    }
}

/// Opens a list of keys, which come in batches. It blocks.
pub type Known<K> =
    Arc<dyn Fn() -> Result<Box<dyn Iterator<Item = Result<Vec<K>>> + Send>> + Send + Sync>;

pub(super) type Birth<S> = fn(&S) -> Option<i64>;

/// What a keyed step does with one key's state.
#[allow(unused_variables)]
pub(crate) trait Logic: 'static {
    type Key: Key;
    type Input: Data;
    type State: Data + Default;

    /// Whether it has an [`on_end`](Self::on_end), for which all state must be read.
    const ENDS: bool = false;

    /// Whether it has an [`absorb`](Self::absorb).
    const ABSORBS: bool = false;

    /// When a state was born, if it simply lapses after a [`lifetime`](Self::lifetime). On disk
    /// that takes no timer, so `on_record` must itself pass over one that has lapsed.
    const BORN: Option<Birth<Self::State>> = None;

    fn lifetime(&self) -> Option<i64> {
        None
    }

    /// Keys that are to have the state [`seed`](Self::seed) when there is no saved state to go on
    /// from.
    fn known(&self) -> Option<Known<Self::Key>> {
        None
    }

    fn seed(&self, cx: &Context) -> Self::State {
        Self::State::default()
    }

    /// Called before each batch, for what need not be done for each record.
    fn begin_batch(&mut self, cx: &Context) {}

    fn end_batch(&mut self) {}

    /// Whether `on_record` would leave this state as it is, so that it need not be written again.
    fn only_reads(&self, state: &Self::State) -> bool {
        false
    }

    /// Takes in a record without waiting, if that changes the state but not when it is due.
    /// Otherwise gives it back.
    #[inline]
    fn absorb(
        &mut self,
        state: &mut Self::State,
        record: Self::Input,
        stamp: Stamp,
    ) -> Option<Self::Input> {
        Some(record)
    }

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
