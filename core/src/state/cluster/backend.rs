//! The state backend of a job that runs in a cluster.

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;

use super::CheckpointStore;
use crate::{
    base::Result,
    plan::Plan,
    state::{
        backend::{Recovery, StateBackend},
        files::StateDirectory,
        journal::Journal,
        pending::PendingCheckpoint,
        recovery::RecoveryOptions,
    },
};

/// Keeps state in a cluster's store. Each deployment has one on the leader and one on each worker.
///
/// The leader's backend recovers, publishes and cleans up. A worker's backend gives its actors
/// their journals and their folder of keyed state.
pub(crate) struct ClusterStateBackend {
    store: Arc<CheckpointStore>,
}

impl ClusterStateBackend {
    pub(crate) fn new(store: Arc<CheckpointStore>) -> Self {
        Self { store }
    }
}

#[async_trait(?Send)]
impl StateBackend for ClusterStateBackend {
    async fn recover(&self, plan: &Arc<Plan>, options: &RecoveryOptions) -> Result<Recovery> {
        self.store.recover(plan, options).await
    }

    async fn publish(&self, checkpoint: PendingCheckpoint) -> Result<Option<u64>> {
        self.store.publish(checkpoint).await
    }

    async fn create_savepoint(&self, name: String) -> Result {
        self.store.create_savepoint(&name).await
    }

    async fn clean_up(&self, retention: Duration, is_last: bool) -> Result {
        self.store.clean_up(retention, is_last).await
    }

    async fn journal(&self, source: &str, from: Option<u64>) -> Result<Arc<dyn Journal>> {
        let name = self
            .store
            .cached
            .lock()
            .worker
            .lineage
            .journal_name(source)
            .to_owned();
        Ok(Arc::new(self.store.open_journal(&name, from).await?))
    }

    async fn journal_to_replay(
        &self,
        origin: &Path,
        source: &str,
    ) -> Result<Option<Arc<dyn Journal>>> {
        let pipeline = origin.to_string_lossy();
        let other = self.store.of_other_pipeline(&pipeline).await?;
        let latest = other.read_latest_manifest().await?;
        let name = latest.as_ref().map_or(source, |it| it.journal_name(source));
        let journal = other.open_journal(name, None).await?;
        // An object store has no empty folders, so a journal exists only by its entries.
        if journal.extent().is_empty() {
            return Ok(None);
        }
        Ok(Some(Arc::new(journal)))
    }

    fn state_directory(&self) -> Arc<StateDirectory> {
        self.store.directory()
    }
}
