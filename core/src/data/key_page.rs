//! The request for some of an operator's keys, and its answer.
//!
//! Each key has a *position*, by which all instances order their keys alike. A page is asked for by
//! the position at which the page before ended, so no instance remembers anything between pages.

use serde::{Deserialize, Serialize};

use super::record_sample::RecordSample;

/// Asks for the first keys after a position.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyQuery {
    /// It is empty for the first page.
    pub after: Vec<u8>,
    /// The greatest number of keys.
    pub count: usize,
}

/// A key that has state.
#[derive(Serialize, Deserialize)]
pub struct ListedKey {
    /// The key's place in the order of all keys.
    pub position: Vec<u8>,
    /// The key as JSON.
    pub key: RecordSample,
}

impl KeyQuery {
    /// Makes one answer of those of several instances.
    pub(crate) fn merge(&self, mut keys: Vec<ListedKey>) -> Vec<ListedKey> {
        keys.sort_unstable_by(|first, second| first.position.cmp(&second.position));
        keys.truncate(self.count);
        keys
    }
}
