//! A value that many records have in common, and whose JSON is written only once.

use std::{
    cell::Cell,
    fmt,
    ops::Deref,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::json::{Verbatim, takes_verbatim, write_json, write_verbatim};

/// A value that appears in many records, such as one side of a join. Cloning it is cheap, and a
/// JSON sink encodes it once however many rows hold it. It serialises just as `T` does.
///
/// ```
/// # use tejo::prelude::*;
/// let station = Shared::new(("Rossio".to_owned(), 101));
/// let rows: Vec<_> = (0..3).map(|trip| (trip, station.clone())).collect();
/// assert_eq!(rows[2].1.0, "Rossio");
/// ```
pub struct Shared<T>(Arc<SharedValue<T>>);

struct SharedValue<T> {
    value: T,
    /// The value's JSON, which is made when it is first written. `None` if that failed.
    json: OnceLock<Option<Box<[u8]>>>,
}

/// The most that a thread's scratch buffer keeps between uses.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

impl<T> Shared<T> {
    /// Shares a value.
    pub fn new(value: T) -> Self {
        Self(Arc::new(SharedValue {
            value,
            json: OnceLock::new(),
        }))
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
        &self.0.value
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

/// Encoding into a reused buffer leaves one allocation, of the right size.
fn to_json(value: &impl Serialize) -> Option<Box<[u8]>> {
    thread_local! {
        static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    }
    let mut buffer = BUFFER.take();
    let json = write_json(&mut buffer, value)
        .ok()
        .map(|()| buffer[..].into());
    buffer.clear();
    buffer.shrink_to(KEPT_BUFFER_BYTES);
    BUFFER.set(buffer);
    json
}

impl<T: Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let SharedValue { value, json } = &*self.0;
        if takes_verbatim::<S>()
            && let Some(json) = json.get_or_init(|| to_json(value))
        {
            return write_verbatim(serializer, Verbatim::Json, json);
        }
        value.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::new)
    }
}
