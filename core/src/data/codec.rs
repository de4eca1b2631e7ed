//! The binary form of state and keys.
//!
//! The form is MessagePack with field names. Being self-describing, it round-trips
//! `serde_json::Value`, untagged enums, `flatten` and `skip_serializing_if`, which positional
//! formats write and then cannot read.

use std::io;

use serde::{Serialize, de::DeserializeOwned};

use crate::base::{Error, Result};

/// Appends a value's binary form.
#[inline]
pub fn encode(out: &mut impl io::Write, value: &impl Serialize) -> Result {
    rmp_serde::encode::write_named(out, value).map_err(cannot_serialise)
}

#[cold]
fn cannot_serialise(cause: rmp_serde::encode::Error) -> Error {
    Error::permanent(format!("cannot serialise: {cause}")).with_source(cause)
}

/// Takes one value off the front of `bytes`.
pub fn decode<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    rmp_serde::from_read(bytes).map_err(|cause| Error::permanent(&cause).with_source(cause))
}

/// The size of a value's binary form, without field names. Counting stops at `limit`, which bounds
/// the cost.
pub fn size_of_encoded(value: &impl Serialize, limit: usize) -> usize {
    let mut counter = ByteCounter { count: 0, limit };
    // The write fails at the limit, or if the value cannot be serialised. The count so far is the
    // answer in both cases.
    let _ = rmp_serde::encode::write(&mut counter, value);
    counter.count
}

/// A writer that only counts, and fails once it has reached its limit.
struct ByteCounter {
    count: usize,
    limit: usize,
}

impl io::Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.count += bytes.len();
        if self.count < self.limit {
            Ok(bytes.len())
        } else {
            Err(io::ErrorKind::StorageFull.into())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizing_stops_at_the_limit() {
        assert_eq!(size_of_encoded(&"abc", 100), 4);
        assert_eq!(size_of_encoded(&vec![1_u8; 100_000], 100), 100);
    }
}
