//! Savepoints in an object store. Each is a folder of the same form as in a state folder, and can
//! be copied to or from one.
//!
//! # Invariants
//!
//! - A savepoint exists exactly while its manifest does. So the manifest is written last and
//!   deleted first.

use std::collections::HashSet;

use super::CheckpointStore;
use crate::{
    base::{Error, ErrorKind, Result, check_name, unblock},
    state::{
        checkpoint::Checkpoint,
        checkpoint_info::CheckpointInfo,
        manifest::Manifest,
        savepoint::{LatestCheckpoint, check_outputs, for_copy, savepoint_exists},
    },
};

const FOLDER: &str = "savepoints/";

/// What the names of a savepoint's objects begin with. It fails for a name that is not allowed.
pub(super) fn savepoint_prefix(name: &str) -> Result<String> {
    check_name("a savepoint's name", name)?;
    Ok(format!("{FOLDER}{name}/"))
}

impl CheckpointStore {
    /// The name of each savepoint, with its manifest or with what is wrong with that.
    ///
    /// An interruption fails the whole call. Taking it for damage would let a clean-up delete the
    /// journal entries that the savepoint needs.
    pub(super) async fn savepoint_manifests(&self) -> Result<Vec<(String, Result<Manifest>)>> {
        let mut manifests = Vec::new();
        for object in self.list(FOLDER).await? {
            let Some(name) = object.strip_suffix("/manifest") else {
                continue;
            };
            match self.read_manifest(&format!("{FOLDER}{name}/")).await {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => return Err(cause),
                manifest => manifests.push((name.to_owned(), manifest)),
            }
        }
        Ok(manifests)
    }

    /// The pipeline's savepoints. Their state is checked against its checksums only when it is
    /// used.
    pub async fn savepoints(&self) -> Result<Vec<CheckpointInfo>> {
        let mut savepoints = Vec::new();
        for (name, manifest) in self.savepoint_manifests().await? {
            let mut info = match manifest {
                Ok(manifest) => CheckpointInfo::of(manifest),
                Err(damage) => CheckpointInfo {
                    damage: Some(damage.to_string()),
                    ..CheckpointInfo::default()
                },
            };
            info.savepoint = Some(name);
            savepoints.push(info);
        }
        Ok(savepoints)
    }

    /// Copies the latest checkpoint to the savepoint `name`.
    pub async fn create_savepoint(&self, name: &str) -> Result {
        let prefix = savepoint_prefix(name)?;
        let manifest_path = self.manifest_path(&prefix);
        if self.objects().written_at(&manifest_path).await?.is_some() {
            return Err(savepoint_exists(name));
        }
        let Some(latest) = self.read_latest_checkpoint().await? else {
            let pipeline = &self.pipeline;
            return Err(Error::usage(format!(
                "pipeline `{pipeline}` has no checkpoint yet"
            )));
        };
        let (manifest, state) = self.read_whole(&latest.prefix()).await?.flatten();

        self.copy_files(&manifest, "", &prefix).await?;
        self.copy_letters("", &prefix).await?;
        self.objects().put(&self.state_path(&prefix), state).await?;
        let manifest_text = manifest.to_text()?;
        self.objects()
            .put(&manifest_path, vec![manifest_text.into()])
            .await
    }

    /// Makes the next run go on from the savepoint `name`. The pipeline must not be running.
    ///
    /// It fails, and changes nothing, if the next run could not go on from there.
    pub async fn restore_savepoint(&self, name: &str) -> Result {
        let prefix = savepoint_prefix(name)?;
        let (mut manifest, state) = self.read_whole(&prefix).await?.flatten();

        // The latest checkpoint may be damaged, which is a reason to go back.
        let latest = self.read_latest_manifest().await.unwrap_or(None);
        let name = name.to_owned();
        let savepoint = manifest.clone();
        unblock(move || check_outputs(&name, &savepoint, latest.as_ref(), None)).await?;

        self.begin_epoch().await?;
        self.copy_files(&manifest, &prefix, "").await?;
        // A savepoint of format 1 has no copy of the dead letters. Their sink deletes the later
        // ones.
        if manifest.version > 1 {
            self.copy_letters(&prefix, "").await?;
        }

        let latest_number = self.pointer().checkpoint.map(|latest| latest.number);
        manifest.rewind_after(latest_number);
        self.write_and_publish(&manifest, state).await
    }

    /// What there is to go on from. The pipeline must not be running.
    pub async fn latest_checkpoint(&self) -> Result<LatestCheckpoint> {
        let pointer = self.read_pointer().await?.unwrap_or_default();
        Ok(match pointer.checkpoint {
            None => LatestCheckpoint::None,
            Some(_) if pointer.committed => LatestCheckpoint::Committed,
            Some(_) => LatestCheckpoint::Uncommitted,
        })
    }

    /// Makes the savepoint `name` the first checkpoint of another pipeline, whose store has just
    /// been opened. The state of the operators in `private` is left out.
    pub async fn copy_savepoint(&self, name: &str, copy: &Self, private: &[String]) -> Result {
        if copy.read_latest_checkpoint().await?.is_some() {
            return Err(Error::usage(format!(
                "the store still has the state of an earlier pipeline `{pipeline}`; choose another \
                 name",
                pipeline = copy.pipeline
            )));
        }
        let prefix = savepoint_prefix(name)?;
        let savepoint = self.read_whole(&prefix).await?;
        let (manifest, state) = for_copy(savepoint, &copy.pipeline, private).flatten();

        copy.begin_epoch().await?;
        let mut copied = HashSet::new();
        for file in manifest.files().filter(|file| copied.insert(&file.name)) {
            let bytes = self.get_file(&prefix, file).await?;
            copy.put_file("", file, bytes).await?;
        }
        copy.write_and_publish(&manifest, state).await
    }

    /// Deletes the savepoint `name`.
    pub async fn delete_savepoint(&self, name: &str) -> Result {
        let prefix = savepoint_prefix(name)?;
        self.delete(&prefix, ["manifest".to_owned()]).await?;

        let rest = self.list(&prefix).await?;
        self.delete(&prefix, rest).await
    }

    /// Reads all parts of the checkpoint or savepoint with this prefix.
    async fn read_whole(&self, prefix: &str) -> Result<Checkpoint> {
        let manifest = self.read_manifest(prefix).await?;
        self.read_parts(prefix, manifest, |_, _| true).await
    }
}
