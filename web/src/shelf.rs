//! Where a server keeps its pipelines: on its own disk, or with the cluster that it leads.

use std::{path::PathBuf, sync::Arc};

use tejo_core::{
    Error, Result,
    spread::{CheckpointStore, ClusterStorage, LeaderTerm, Scheduler},
    unblock,
};

use crate::{
    Job,
    stored::{Definition, Disk},
};

#[derive(Clone)]
pub(crate) enum Shelf {
    Disk(Arc<Disk>),
    Cluster(Arc<dyn LeaderTerm>),
}

/// Where one pipeline's state is.
pub(crate) enum Home {
    /// Wherever the program that runs it has put it.
    Embedded,
    /// In `state` below this folder.
    Folder(PathBuf),
    Vault(ClusterStorage),
}

impl Shelf {
    pub(crate) fn home_of(&self, name: &str) -> Home {
        match self {
            Self::Disk(disk) => Home::Folder(disk.folder_of(name)),
            Self::Cluster(term) => Home::Vault(term.storage()),
        }
    }

    /// In a cluster, the nodes that can run a job.
    pub(crate) fn fleet(&self, job: &Job) -> Option<Arc<dyn Scheduler>> {
        let Self::Cluster(term) = self else {
            return None;
        };
        Some(term.scheduler(serde_json::to_vec(job).unwrap_or_default().into()))
    }

    /// In a cluster, the cores of the nodes that can take actors.
    pub(crate) fn cores(&self) -> Option<usize> {
        let Self::Cluster(term) = self else {
            return None;
        };
        Some(
            term.nodes()
                .iter()
                .filter(|node| node.problem.is_none() && !node.draining)
                .map(|node| node.cores)
                .sum(),
        )
    }

    /// All that are stored, by name.
    pub(crate) async fn load(&self) -> Result<Vec<(String, Result<Definition>)>> {
        match self {
            Self::Disk(disk) => disk.load(),
            Self::Cluster(term) => {
                let stored = term.definitions().await?.into_iter();
                Ok(stored
                    .map(|(name, bytes)| {
                        (name, Definition::parse(&bytes, "its definition in etcd"))
                    })
                    .collect())
            }
        }
    }

    pub(crate) async fn save(&self, definition: &Definition) -> Result {
        match (self.clone(), definition.clone()) {
            (Self::Disk(disk), definition) => unblock(move || disk.save(&definition)).await,
            (Self::Cluster(term), _) => {
                term.store_definition(
                    &definition.job.name,
                    serde_json::to_vec(definition)
                        .map_err(Error::permanent)?
                        .into(),
                )
                .await
            }
        }
    }

    /// For a new pipeline. What lies under its name with no definition is no state of its own.
    pub(crate) async fn make_room(&self, name: &str) -> Result {
        match self {
            Self::Disk(_) => self.remove(name).await,
            Self::Cluster(term) => CheckpointStore::of(&term.storage(), name).open().await,
        }
    }

    pub(crate) async fn remove(&self, name: &str) -> Result {
        match (self.clone(), name.to_owned()) {
            (Self::Disk(disk), name) => unblock(move || disk.remove(&name)).await,
            (Self::Cluster(term), _) => {
                CheckpointStore::of(&term.storage(), name).erase().await?;
                term.delete_definition(name).await
            }
        }
    }
}
