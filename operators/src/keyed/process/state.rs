//! What a `process` operator stores for each key: the user's state, its timers and its expiry.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tejo_core::engine::END_OF_TIME;

use crate::keyed::{
    entries::Collections,
    stored::Present,
    time::{PerDomain, TimeDomain},
};

/// One key's state. The stored field names are short because every key repeats them.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ProcessState<S> {
    #[serde(rename = "s")]
    pub(super) user_state: Option<Present<S>>,
    /// The times of the user's timers. They are boxed, so that a key without any stays small.
    #[serde(rename = "t", default, skip_serializing_if = "Option::is_none")]
    timers: Option<Box<PerDomain<BTreeSet<i64>>>>,
    /// When the user's state expires, in the domain of the time to live.
    #[serde(rename = "e", default, skip_serializing_if = "Option::is_none")]
    pub(super) expires_at: Option<i64>,
    /// The user's maps and lists.
    #[serde(rename = "c", default, skip_serializing_if = "Collections::is_empty")]
    pub(super) collections: Collections,
}

impl<S> ProcessState<S> {
    pub(super) fn add_timer(&mut self, domain: TimeDomain, time: i64) {
        let no_timers = || Box::new(PerDomain::from_fn(|_| BTreeSet::new()));
        self.timers.get_or_insert_with(no_timers)[domain].insert(time);
    }

    /// Returns whether the timer was set.
    pub(super) fn remove_timer(&mut self, domain: TimeDomain, time: i64) -> bool {
        match &mut self.timers {
            Some(timers) => timers[domain].remove(&time),
            None => false,
        }
    }

    /// The time of the domain's first timer, or `END_OF_TIME` if there is none.
    pub(super) fn first_timer(&self, domain: TimeDomain) -> i64 {
        let first = self.timers.as_ref().and_then(|all| all[domain].first());
        first.copied().unwrap_or(END_OF_TIME)
    }

    fn has_timers(&self) -> bool {
        self.timers
            .as_ref()
            .is_some_and(|timers| !timers.event.is_empty() || !timers.processing.is_empty())
    }

    /// Frees the sets of timers if both are empty.
    pub(super) fn shrink_timers(&mut self) {
        if !self.has_timers() {
            self.timers = None;
        }
    }

    /// Clears the user's state if it has expired by `now`. The timers stay.
    pub(super) fn clear_if_expired(&mut self, now: i64) {
        if self.expires_at.is_some_and(|expiry| expiry <= now) {
            self.expires_at = None;
            self.user_state = None;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.user_state.is_none() && !self.has_timers() && self.collections.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_stored_form_is_stable() {
        let mut state = ProcessState {
            user_state: Some(Present { value: 7 }),
            timers: None,
            expires_at: Some(30),
            collections: Collections::default(),
        };
        state.add_timer(TimeDomain::Event, 10);
        state.add_timer(TimeDomain::Processing, 20);

        let stored = json!({ "s": [7], "t": [[10], [20]], "e": 30 });
        assert_eq!(serde_json::to_value(&state).unwrap(), stored);
    }
}
