//! Holds back the records that are posted to a job while it changes from one run to the next.
//!
//! A run that stops cannot answer the requests that it has not journaled yet, and between two runs
//! nobody could take any. So a change first waits for the requests under way, and later ones wait
//! for the next run. The lock is fair, so a steady stream of requests cannot keep a change waiting.

use std::sync::Arc;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

#[derive(Default)]
pub(crate) struct Intake(Arc<RwLock<()>>);

/// Requests wait until this is dropped.
pub(crate) type IntakePause = OwnedRwLockWriteGuard<()>;

impl Intake {
    pub(crate) async fn permit(&self) -> OwnedRwLockReadGuard<()> {
        self.0.clone().read_owned().await
    }

    pub(crate) async fn pause(&self) -> IntakePause {
        self.0.clone().write_owned().await
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.0.try_read().is_err()
    }
}
