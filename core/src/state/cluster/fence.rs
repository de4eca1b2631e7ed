//! Where a stale node is fenced.
//!
//! A node that was frozen or cut off may wake up and go on working after a later deployment has
//! replaced its own. It cannot publish a checkpoint, because its swap of the checkpoint pointer
//! fails. Its other writes go to systems that know nothing of epochs, so they are fenced by
//! *write-then-check*:
//!
//! 1. The node makes its write, in a place where a later deployment will look.
//! 2. It reads the epoch again from the metadata store, in [`CheckpointStore::confirm_epoch`].
//! 3. It treats the write as done only if the epoch is still its own.
//!
//! A new deployment raises the epoch before it reads any state. If the check passes, the write was
//! therefore complete before any successor began to read, and every successor sees it. If the check
//! fails, a successor may or may not see the write, so the node must not act on it.
//!
//! The other order is not safe. A node that checks first can be frozen just after the check, and
//! make its write when the successor has finished reading.
//!
//! For example, a source appends entry 7 to its journal, confirms its epoch, and only then
//! acknowledges the records to its broker. Without the check, a successor that had found the
//! journal to end at entry 6 would not replay those records, and the broker would not resend them.
//!
//! Deletions follow the same rule: a node lists the objects, confirms its epoch, and deletes only
//! what it listed. No object of a successor can be in that list.
//!
//! The engine also checks the epoch before a connector opens or commits. That alone only narrows
//! the gap, and [`Fence`] says how a sink closes it.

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
    /// The fence of the deployment that this store belongs to.
    pub(crate) fn of(store: &Arc<CheckpointStore>) -> Self {
        Self(Some(store.clone()))
    }

    /// In a cluster, the store whose epoch the fence guards.
    pub(crate) fn store(&self) -> Option<Arc<CheckpointStore>> {
        self.0.clone()
    }

    /// In a cluster, a number that is higher in each later deployment of the pipeline.
    pub fn epoch(&self) -> Option<u64> {
        self.0.as_ref().map(|store| store.epoch())
    }

    /// In a cluster, the name of the pipeline whose epochs these are.
    pub fn pipeline(&self) -> Option<&str> {
        self.0.as_ref().map(|store| &*store.pipeline)
    }

    /// Fails unless no later deployment had begun when this was called. Return its error as it is.
    pub async fn confirm(&self) -> Result {
        match &self.0 {
            Some(store) => store.confirm_epoch().await,
            None => Ok(()),
        }
    }
}

fn superseded() -> Error {
    Error::interrupted("a later deployment has taken over")
}

impl CheckpointStore {
    /// Fails if this worker knows already that its deployment has ended. It makes no request.
    pub(super) fn check_not_ended(&self) -> Result {
        if self.cached.lock().worker.has_ended {
            return Err(superseded());
        }
        Ok(())
    }

    /// The check of write-then-check: fails unless the metadata store still has this deployment's
    /// epoch. If it passes, every later deployment sees what this node wrote before the call.
    pub(super) async fn confirm_epoch(&self) -> Result {
        self.check_not_ended()?;
        match self.read_pointer().await? {
            Some(current) if current.epoch == self.epoch() => Ok(()),
            _ => Err(superseded()),
        }
    }
}
