//! Where a running pipeline keeps its state.

use std::{path::Path, sync::Arc, time::Duration};

use super::{
    cluster::CheckpointStore, files::StateDirectory, journal::Journal, local::LockedFolder,
    manifest::PendingCheckpoint,
};
use crate::{base::Result, runtime::unblock};

#[derive(Clone)]
pub(crate) enum Store {
    Folder(Arc<LockedFolder>),
    Archive(Arc<CheckpointStore>),
}

impl Store {
    /// It blocks.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        Ok(Self::Folder(Arc::new(LockedFolder::open(folder)?)))
    }

    /// Writes a checkpoint and gives its size, unless it would say the same as the one before.
    pub(crate) async fn publish(&self, pending: PendingCheckpoint) -> Result<Option<u64>> {
        match self.clone() {
            Self::Folder(folder) => unblock(move || folder.publish(pending)).await,
            Self::Archive(archive) => archive.publish(pending).await,
        }
    }

    /// Copies the latest checkpoint to a savepoint.
    pub(crate) async fn save(&self, name: String) -> Result {
        match self.clone() {
            Self::Folder(folder) => unblock(move || folder.save(&name)).await,
            Self::Archive(archive) => archive.save(&name).await,
        }
    }

    /// All sinks have committed the latest checkpoint, so what only earlier ones need can go.
    pub(crate) async fn clean_up(&self, retention: Duration, is_last: bool) -> Result {
        match self.clone() {
            Self::Folder(folder) => {
                unblock(move || {
                    folder.clean_up(retention).and_then(|()| {
                        if is_last {
                            folder.mark_committed()
                        } else {
                            Ok(())
                        }
                    })
                })
                .await
            }
            Self::Archive(archive) => archive.clean_up(retention, is_last).await,
        }
    }

    /// The journal of a source, which is known to reach at least to the entry `from`.
    pub(crate) async fn journal(&self, source: &str, from: Option<u64>) -> Result<Journal> {
        match (self.clone(), source.to_owned()) {
            (Self::Folder(folder), source) => unblock(move || folder.journal(&source))
                .await
                .map(Journal::Sled),
            (Self::Archive(archive), _) => Ok(Journal::Objects(Arc::new(
                archive.journal(source, from).await?,
            ))),
        }
    }

    pub(crate) fn directory(&self) -> Arc<StateDirectory> {
        match self {
            Self::Folder(folder) => folder.directory.clone(),
            Self::Archive(archive) => archive.directory(),
        }
    }

    pub(crate) async fn close(self) {
        if let Self::Folder(folder) = self {
            unblock(move || folder.close()).await;
        }
    }
}
