//! A part that many records have in common.

use std::{
    cell::Cell,
    fmt,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

thread_local! {
    static WRITING_JSON: Cell<bool> = const { Cell::new(false) };
}

/// Runs `write`, in which every serializer that is human-readable must be `serde_json`'s.
pub(crate) fn writing_json<R>(write: impl FnOnce() -> R) -> R {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            WRITING_JSON.set(false);
        }
    }
    WRITING_JSON.set(true);
    let _reset = Reset;
    write()
}

/// A value that appears in many records, such as one side of a join. Cloning it is cheap, and a JSON sink encodes
/// it once however many rows hold it. It serialises just as `T` does.
///
/// ```
/// # use tejo::prelude::*;
/// let station = Shared::new(("Rossio".to_owned(), 101));
/// let rows: Vec<_> = (0..3).map(|trip| (trip, station.clone())).collect();
/// assert_eq!(rows[2].1.0, "Rossio");
/// ```
pub struct Shared<T>(Arc<(T, OnceLock<Option<Box<RawValue>>>)>);

impl<T> Shared<T> {
    /// Shares a value.
    pub fn new(value: T) -> Self {
        Self(Arc::new((value, OnceLock::new())))
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (value, json) = &*self.0;
        if serializer.is_human_readable()
            && WRITING_JSON.get()
            && let Some(json) = json.get_or_init(|| serde_json::value::to_raw_value(value).ok())
        {
            return json.serialize(serializer);
        }
        value.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::new)
    }
}
