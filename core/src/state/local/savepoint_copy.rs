//! Starts a new state folder from a savepoint of another.

use std::path::Path;

use super::{
    locked_folder::{LockedFolder, checkpoint_path, list_checkpoints},
    state_folder::StateFolder,
};
use crate::{
    base::Result,
    state::{
        checkpoint::{COMMITTED_FILE, Checkpoint, keyed_folder_of, publish_by_rename},
        files,
        savepoint::{self, LatestCheckpoint},
    },
};

impl StateFolder {
    /// What there is to go on from. The pipeline must not be running.
    #[doc(hidden)]
    pub fn latest_checkpoint(&self) -> Result<LatestCheckpoint> {
        Ok(match list_checkpoints(self.root())?.pop() {
            None => LatestCheckpoint::None,
            Some((_, path)) if path.join(COMMITTED_FILE).exists() => LatestCheckpoint::Committed,
            Some(_) => LatestCheckpoint::Uncommitted,
        })
    }

    /// Makes the savepoint `name` the first checkpoint of another pipeline, whose state folder
    /// will be `folder`. The state of the operators in `private` is left out.
    #[doc(hidden)]
    pub fn copy_savepoint(
        &self,
        name: &str,
        pipeline: &str,
        folder: &Path,
        private: &[String],
    ) -> Result {
        let path = self.find_savepoint(name)?;
        let copy = savepoint::for_copy(Checkpoint::read(&path)?, pipeline, private);
        let (manifest, state) = copy.flatten();

        let locked = LockedFolder::open(folder)?;
        let keyed_folder = keyed_folder_of(&path);
        files::link_or_copy(manifest.files(), &keyed_folder, &locked.directory.folder)?;
        let first = checkpoint_path(folder, manifest.id);
        publish_by_rename(&first, &manifest, &state, |_| Ok(()))
    }
}
