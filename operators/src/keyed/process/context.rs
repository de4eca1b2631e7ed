//! [`ProcessContext`]: what the user's code can do while it handles a record or a timer.
//!
//! The user's handlers are not async, and so cannot wait for credit. Their output is therefore
//! collected as [`Effect`]s, which the operator applies after the handler has returned.

use std::{cell::OnceCell, fmt::Display};

use serde::Serialize;
use tejo_core::{
    Timestamp,
    engine::{END_OF_TIME, NO_TIME},
};

use super::state::ProcessState;
use crate::keyed::time::{PerDomain, TimeDomain};

/// One key's state and timers, and the way out for results.
pub struct ProcessContext<'a, K, S, U> {
    pub(super) key: &'a K,
    pub(super) state: &'a mut ProcessState<S>,
    pub(super) effects: &'a mut Vec<Effect<U>>,
    /// The event time of the record or timer, or `NO_TIME`.
    pub(super) event_time: i64,
    /// The watermark and the wall clock.
    pub(super) clocks: PerDomain<i64>,
    /// What [`state_ref`](Self::state_ref) lends for a key that has no state.
    pub(super) default_state: OnceCell<S>,
}

/// Output that a handler has asked for.
pub(super) enum Effect<U> {
    Emit(U),
    EmitAll(Box<dyn Iterator<Item = U>>),
    Reject {
        record: serde_json::Value,
        reason: String,
    },
}

impl<K, S: Default, U> ProcessContext<'_, K, S, U> {
    /// The key of the record or timer being handled.
    pub fn key(&self) -> &K {
        self.key
    }

    /// The key's state, which is the default at first. It is kept until [`clear`](Self::clear) or
    /// its time to live.
    ///
    /// This borrows the whole context, so Rust refuses `cx.emit(f(cx.state()))`. Write
    /// [`state_ref`](Self::state_ref) there, or use [`emit_with`](Self::emit_with) if `f` changes
    /// the state.
    pub fn state(&mut self) -> &mut S {
        &mut self.state.user_state.get_or_insert_default().value
    }

    /// The key's state, for reading. Unlike [`state`](Self::state), it can stand in the arguments
    /// of the context's other methods, and stores nothing for a key that has no state.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// fn on_record(price: u32, cx: &mut ProcessContext<'_, char, Vec<u32>, u32>) {
    ///     cx.state().push(price);
    ///     cx.emit(cx.state_ref().iter().sum());
    /// }
    /// ```
    pub fn state_ref(&self) -> &S {
        match &self.state.user_state {
            Some(present) => &present.value,
            None => self.default_state.get_or_init(S::default),
        }
    }

    /// Removes the key's state and returns it. The key's timers stay.
    pub fn clear(&mut self) -> S {
        self.state.user_state.take().unwrap_or_default().value
    }

    /// Emits a result.
    pub fn emit(&mut self, result: U) {
        self.effects.push(Effect::Emit(result));
    }

    /// Emits the result that `make` returns for the key's [state](Self::state), which it may
    /// change.
    ///
    /// ```
    /// # use tejo::prelude::*;
    /// fn on_record(price: u32, cx: &mut ProcessContext<'_, char, Vec<u32>, Vec<u32>>) {
    ///     cx.state().push(price);
    ///     if cx.state().len() == 10 {
    ///         cx.emit_with(std::mem::take);
    ///     }
    /// }
    /// ```
    pub fn emit_with(&mut self, make: impl FnOnce(&mut S) -> U) {
        let result = make(self.state());
        self.emit(result);
    }

    /// Emits many results. The iterator is advanced only as fast as the next operator takes them.
    pub fn emit_all(&mut self, results: impl IntoIterator<Item = U, IntoIter: 'static>) {
        self.effects
            .push(Effect::EmitAll(Box::new(results.into_iter())));
    }

    /// Makes the record being handled a dead letter.
    pub fn reject(&mut self, record: &impl Serialize, reason: impl Display) {
        let record = serde_json::to_value(record).unwrap_or_else(|cause| cause.to_string().into());
        let reason = reason.to_string();
        self.effects.push(Effect::Reject { record, reason });
    }

    /// The event time of the record or timer being handled. Without event time, it is the wall
    /// clock.
    pub fn time(&self) -> Timestamp {
        if self.event_time == NO_TIME {
            self.now()
        } else {
            self.event_time.into()
        }
    }

    /// The watermark: no record older than this will come.
    pub fn watermark(&self) -> Timestamp {
        Timestamp::from(self.clocks.event).clamp(Timestamp::MIN, Timestamp::MAX)
    }

    /// The wall clock.
    pub fn now(&self) -> Timestamp {
        self.clocks.processing.into()
    }

    /// Has `on_timer` called for this key when the watermark or the wall clock reaches `time`.
    /// Setting the same timer twice sets it once.
    ///
    /// When the input ends, all event-time timers fire, and timers set by those do not.
    /// Processing-time timers that are not yet due never fire.
    pub fn set_timer(&mut self, domain: TimeDomain, time: Timestamp) {
        // After the end of input, a repeating event-time timer would otherwise fire for ever.
        let has_input_ended = self.clocks.event == END_OF_TIME;
        if has_input_ended && domain == TimeDomain::Event {
            return;
        }
        self.state.add_timer(domain, timer_millis(time));
    }

    /// Cancels a timer, if it is set.
    pub fn cancel_timer(&mut self, domain: TimeDomain, time: Timestamp) {
        self.state.remove_timer(domain, timer_millis(time));
    }
}

/// A timer's time, kept below `END_OF_TIME`, which stands for no timer.
#[inline]
fn timer_millis(time: Timestamp) -> i64 {
    time.min(Timestamp::MAX).millis()
}
