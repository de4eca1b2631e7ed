//! Tells a deployment from those that came before it.

use std::sync::Arc;

use super::CheckpointStore;
use crate::base::{Error, Result};

/// Keeps a sink on a node that was frozen or cut off from doing harm when it comes back.
///
/// Tejo calls [`confirm`](Self::confirm) before a sink opens, reconnects or commits. A process can
/// still be frozen just after that. To be safe then too, have the commit fail if it has been made
/// already, or if the target has seen a higher [`epoch`](Self::epoch). Outside a cluster there is
/// nothing to fence off.
#[derive(Clone, Default)]
pub struct Fence(Option<Arc<CheckpointStore>>);

impl Fence {
    pub(crate) fn of(store: &Arc<CheckpointStore>) -> Self {
        Self(Some(store.clone()))
    }

    /// In a cluster, the store whose epoch it guards.
    pub(crate) fn store(&self) -> Option<Arc<CheckpointStore>> {
        self.0.clone()
    }

    /// In a cluster, a number that is higher in each later deployment of the pipeline.
    pub fn epoch(&self) -> Option<u64> {
        self.0
            .as_ref()
            .map(|store| store.cached.lock().pointer.epoch)
    }

    /// In a cluster, the name of the pipeline whose epochs these are.
    pub fn pipeline(&self) -> Option<&str> {
        self.0.as_ref().map(|store| &*store.pipeline)
    }

    /// Fails unless no later deployment had begun when this was called. Return its error as it is.
    pub async fn confirm(&self) -> Result {
        match &self.0 {
            Some(store) => store.confirm().await,
            None => Ok(()),
        }
    }
}

fn superseded() -> Error {
    Error::interrupted("a later deployment has taken over")
}

impl CheckpointStore {
    pub(super) fn check_not_ended(&self) -> Result {
        if self.cached.lock().has_ended {
            Err(superseded())
        } else {
            Ok(())
        }
    }

    pub(crate) async fn confirm(&self) -> Result {
        self.check_not_ended()?;
        let current = self.read_pointer().await?.0.map(|pointer| pointer.epoch);
        if current == Some(self.pointer().epoch) {
            Ok(())
        } else {
            Err(superseded())
        }
    }
}
