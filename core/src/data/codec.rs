//! The binary form of state and keys.
//!
//! The form is MessagePack with field names. Being self-describing, it round-trips
//! `serde_json::Value`, untagged enums, `flatten` and `skip_serializing_if`, which positional
//! formats write happily and then cannot read.

use std::io;

use serde::{Serialize, de::DeserializeOwned};

use crate::base::{Error, Result};

/// Appends a value's binary form.
#[inline]
pub fn encode(out: &mut impl io::Write, value: &impl Serialize) -> Result {
    rmp_serde::encode::write_named(out, value)
        .map_err(|cause| Error::permanent(format!("cannot serialise: {cause}")))
}

/// Takes one value off the front of `bytes`.
pub fn decode<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    rmp_serde::from_read(bytes).map_err(Error::permanent)
}

/// The size of a value's binary form. Counting stops at `limit`, which bounds the cost.
pub fn size_of_encoded(value: &impl Serialize, limit: usize) -> usize {
    struct Counter {
        seen: usize,
        limit: usize,
    }
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.seen += bytes.len();
            if self.seen < self.limit {
                Ok(bytes.len())
            } else {
                Err(io::ErrorKind::StorageFull.into())
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter { seen: 0, limit };
    let _ = rmp_serde::encode::write(&mut counter, value);
    counter.seen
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
