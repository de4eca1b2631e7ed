//! [`Lookup`], the trait of a table in which values are looked up.

use std::path::PathBuf;

use tejo_core::{Key, Result};

/// Somewhere to look values up: a file, a database, a service. All instances of the operator in a
/// process share one.
#[allow(async_fn_in_trait)]
pub trait Lookup: Send + Sync + 'static {
    /// What is asked for.
    type Key: Key + Sync;

    /// What is found. It is cloned once for each batch that needs it, so large values belong in an
    /// `Arc`.
    type Value: Clone + Send + Sync + 'static;

    /// Connects or loads, before any output is touched. It is called again after a rollback.
    async fn open(&self) -> Result {
        Ok(())
    }

    /// Finds a value. After a [retryable](tejo_core::Error::retryable) error it is asked again,
    /// with backoff. A [bad value](tejo_core::Error::bad_value) makes dead letters of the records
    /// with this key, and is not cached. Any other error fails the pipeline.
    async fn get(&self, key: &Self::Key) -> Result<Option<Self::Value>>;

    /// The files that it reads, so that a pipeline which would write to them is refused.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}
