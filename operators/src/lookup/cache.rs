//! The cache in front of a [`Lookup`], which all instances of the operator in a process share.
//!
//! `quick_cache` bounds the number of keys. Expiry is checked here, because it must follow the
//! pipeline's clock, which tests advance.

use std::time::Duration;

use foldhash::fast::RandomState;
use quick_cache::{
    UnitWeighter,
    sync::{Cache, DefaultLifecycle},
};
use tejo_core::{
    Result,
    engine::{Context, END_OF_TIME},
};

use super::table::Lookup;

const DEFAULT_CAPACITY: usize = 10_000;

/// A large cache has this many shards, each with its own lock and an equal part of the capacity.
const SHARDS: usize = 16;

/// A smaller cache has one shard, because keys would fill small shards unevenly.
const MIN_SHARDED_CAPACITY: usize = 4096;

/// A [`Lookup`] behind a bounded cache, which also remembers that a key has no value.
#[must_use]
pub struct Cached<L: Lookup> {
    pub(super) lookup: L,
    /// How long an answer is used, in milliseconds.
    time_to_live: i64,
    answers: AnswerCache<L::Key, L::Value>,
}

type AnswerCache<K, V> = Cache<K, CachedAnswer<V>, UnitWeighter, RandomState>;

#[derive(Clone)]
struct CachedAnswer<V> {
    value: Option<V>,
    expires_at: i64,
}

/// A cache that never holds more than `capacity` keys.
fn new_cache<K: tejo_core::Key, V: Clone>(capacity: usize) -> AnswerCache<K, V> {
    let shards = if capacity >= MIN_SHARDED_CAPACITY {
        SHARDS
    } else {
        1
    };
    // `quick_cache` would round each shard's part up.
    let capacity = capacity - capacity % shards;

    let options = quick_cache::OptionsBuilder::new()
        .shards(shards)
        .estimated_items_capacity(capacity)
        .weight_capacity(capacity as u64)
        .build()
        .expect("both required options are set");
    let lifecycle = DefaultLifecycle::default();
    Cache::with_options(options, UnitWeighter, RandomState::default(), lifecycle)
}

impl<L: Lookup> Cached<L> {
    /// Caches up to 10,000 keys, with no expiry.
    pub fn new(lookup: L) -> Self {
        Self {
            lookup,
            time_to_live: END_OF_TIME,
            answers: new_cache(DEFAULT_CAPACITY),
        }
    }

    /// The most keys that are cached. Those not used lately make room.
    pub fn capacity(self, keys: usize) -> Self {
        Self {
            answers: new_cache(keys),
            ..self
        }
    }

    /// Asks again for a key that was fetched this long ago.
    pub fn expire_after(self, lifetime: Duration) -> Self {
        Self {
            time_to_live: lifetime.as_millis().try_into().unwrap_or(END_OF_TIME),
            ..self
        }
    }

    /// The key's value, from the cache or else from the lookup. An error is not cached.
    pub(super) async fn get(&self, key: &L::Key, cx: &Context) -> Result<Option<L::Value>> {
        if let Some(answer) = self.answers.get(key)
            && answer.expires_at > cx.now()
        {
            return Ok(answer.value);
        }

        let value = self.lookup.get(key).await?;
        let answer = CachedAnswer {
            value: value.clone(),
            expires_at: cx.now().saturating_add(self.time_to_live),
        };
        self.answers.insert(key.clone(), answer);
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(capacity: usize, keys: usize) -> AnswerCache<usize, ()> {
        let cache = new_cache(capacity);
        for key in 0..keys {
            let answer = CachedAnswer {
                value: None,
                expires_at: END_OF_TIME,
            };
            cache.insert(key, answer);
        }
        cache
    }

    #[test]
    fn a_cache_fills_up_and_never_exceeds_its_capacity() {
        for capacity in [0, 1, 8, 1001, MIN_SHARDED_CAPACITY + 1] {
            let cached = filled(capacity, capacity * 3 + 10).len();
            assert!(cached <= capacity, "{cached} keys in room for {capacity}");
            assert!(cached > capacity.saturating_sub(SHARDS) || capacity == 0);
        }
    }

    #[test]
    fn the_largest_capacity_keeps_every_key() {
        assert_eq!(filled(usize::MAX, 1000).len(), 1000);
    }
}
