//! Lets an error say which endpoint it is about, so that a server can name the parameter at fault.
//!
//! An endpoint is known by a hash of its text, because the text itself may hold a password.

use std::{
    error::Error as _,
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
};

use tejo_core::Error;

use super::Endpoint;

/// The source of an error in an endpoint.
#[derive(Debug)]
struct WrongEndpoint {
    text_hash: u64,
}

impl fmt::Display for WrongEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the endpoint cannot be used as it is written")
    }
}

impl std::error::Error for WrongEndpoint {}

pub(super) fn hash_of(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

impl Endpoint {
    /// Marks the error as being about this endpoint. One that has a source keeps it, since a
    /// program may look at that.
    pub(crate) fn blame(&self, error: Error) -> Error {
        match self.text_hash {
            Some(text_hash) if error.source().is_none() => {
                error.with_source(WrongEndpoint { text_hash })
            }
            _ => error,
        }
    }
}

/// Whether the error is known to be about the endpoint that was parsed from `text`.
pub fn is_about_endpoint(error: &Error, text: &str) -> bool {
    let wrong = error.source().and_then(|source| source.downcast_ref());
    wrong.is_some_and(|WrongEndpoint { text_hash }| *text_hash == hash_of(text))
}
