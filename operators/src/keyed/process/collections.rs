//! The maps and lists of a `process`: how they are declared, and how a handler reaches them.

use std::mem;

use serde::Serialize;
use tejo_core::{Data, Key, Result, engine::encode};

use super::{context::ProcessContext, state::ProcessState};
use crate::keyed::{
    entries::{EntryStore, KeyedList, KeyedMap, ListState, MapState, fail},
    stream::KeyedStream,
    time::PerDomain,
};

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Gives each key of the next step a map. That step must be a [`process`](Self::process) of any
    /// form. See [`MapState`] for an example.
    pub fn with_map<M: Data, V: Data>(mut self, map: MapState<M, V>) -> Self {
        self.collections.push(map.spec());
        self
    }

    /// Gives each key of the next step a list. That step must be a [`process`](Self::process) of
    /// any form. See [`ListState`] for an example.
    pub fn with_list<V: Data>(mut self, list: ListState<V>) -> Self {
        self.collections.push(list.spec());
        self
    }
}

impl<'a, K, S, U> ProcessContext<'a, K, S, U> {
    /// The key's map, which is empty at first. The operator fails unless the map was declared with
    /// [`with_map`](KeyedStream::with_map).
    ///
    /// The map is apart from the key's [`state`](Self::state), so neither [`clear`](Self::clear)
    /// nor the state's time to live touches it.
    #[inline]
    pub fn map<M: Data, V: Data>(&self, map: MapState<M, V>) -> KeyedMap<'a, M, V> {
        map.open(self.entries)
    }

    /// As [`map`](Self::map), for a list that was declared with
    /// [`with_list`](KeyedStream::with_list).
    #[inline]
    pub fn list<V: Data>(&self, list: ListState<V>) -> KeyedList<'a, V> {
        list.open(self.entries)
    }
}

/// A key's state while a handler runs. Its maps and lists are in the store until this is dropped,
/// so they come back after a panic too.
pub(super) struct OpenKey<'a, S> {
    pub(super) state: &'a mut ProcessState<S>,
    pub(super) store: Option<&'a EntryStore>,
}

impl<'a, S> OpenKey<'a, S> {
    #[inline]
    pub(super) fn new(
        store: Option<&'a EntryStore>,
        key: &impl Serialize,
        state: &'a mut ProcessState<S>,
        event_time: i64,
        clocks: PerDomain<i64>,
    ) -> Self {
        // Going by the handler's own time makes expiry the same however far the watermark lags.
        let now = PerDomain {
            event: event_time,
            ..clocks
        };
        if let Some(store) = store
            && let Err(error) = store.open(key, &mut state.collections, now)
        {
            fail(error);
        }
        Self { state, store }
    }
}

impl<S> Drop for OpenKey<'_, S> {
    #[inline]
    fn drop(&mut self) {
        if let Some(store) = self.store {
            self.state.collections = store.close();
        }
    }
}

impl<S: Serialize> ProcessState<S> {
    /// Appends the state and a record to `backup`, and starts to note changes to the maps and
    /// lists. Those are left out of the backup, because they can be of any size.
    pub(super) fn back_up(&mut self, record: &impl Serialize, backup: &mut Vec<u8>) -> Result {
        let collections = mem::take(&mut self.collections);
        let encoded = encode(backup, &(&*self, record));
        self.collections = collections;
        self.collections.begin();
        encoded
    }

    /// Goes back to the state in a [backup](Self::back_up), with the maps and lists of that time.
    pub(super) fn roll_back_to(&mut self, before: Self) {
        self.collections = mem::replace(self, before).collections;
        self.collections.roll_back();
    }
}
