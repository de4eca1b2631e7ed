//! Savepoints in an object store. Each is a folder of the same form as in a state folder, and can
//! be copied to or from one.

use super::{CheckpointStore, checkpoints::prefix};
use crate::{
    base::{Error, ErrorKind, Result, check_name, unblock},
    state::{
        checkpoint_info::CheckpointInfo,
        manifest::Manifest,
        savepoint::{check_outputs, savepoint_exists},
    },
};

const FOLDER: &str = "savepoints/";

fn prefix_of(name: &str) -> Result<String> {
    check_name("a savepoint's name", name).map(|()| format!("{FOLDER}{name}/"))
}

impl CheckpointStore {
    pub(super) async fn savepoint_manifests(&self) -> Result<Vec<(String, Result<Manifest>)>> {
        let mut manifests = Vec::new();
        for name in self
            .list(FOLDER)
            .await?
            .iter()
            .filter_map(|name| name.strip_suffix("/manifest"))
        {
            match self.manifest(&format!("{FOLDER}{name}/")).await {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => return Err(cause),
                manifest => manifests.push((name.to_owned(), manifest)),
            }
        }
        Ok(manifests)
    }

    /// Its savepoints. Their state is checked against its checksums only when it is used.
    pub async fn savepoints(&self) -> Result<Vec<CheckpointInfo>> {
        let describe = |(name, manifest): (String, Result<Manifest>)| {
            let damage = manifest.as_ref().err().map(ToString::to_string);
            CheckpointInfo {
                savepoint: Some(name),
                damage,
                ..manifest.map(CheckpointInfo::of).unwrap_or_default()
            }
        };
        Ok(self
            .savepoint_manifests()
            .await?
            .into_iter()
            .map(describe)
            .collect())
    }

    /// Keeps the latest checkpoint under `name`.
    pub async fn save(&self, name: &str) -> Result {
        let to = prefix_of(name)?;
        if self
            .objects()
            .written(&self.path(format_args!("{to}manifest")))
            .await?
            .is_some()
        {
            return Err(savepoint_exists(name));
        }
        let none = || {
            Error::usage(format!(
                "pipeline `{}` has no checkpoint yet",
                self.pipeline
            ))
        };
        let from = self
            .read_pointer()
            .await?
            .0
            .and_then(|pointer| pointer.checkpoint)
            .map(prefix)
            .ok_or_else(none)?;
        let (manifest, state) = self
            .fetch(&from, self.manifest(&from).await?, |_, _| true)
            .await?
            .flatten();
        self.copy_files(&manifest, "", &to).await?;
        self.copy_letters("", &to).await?;
        self.objects()
            .put(&self.path(format_args!("{to}state")), state)
            .await?;
        self.objects()
            .put(
                &self.path(format_args!("{to}manifest")),
                vec![manifest.text()?.into()],
            )
            .await
    }

    /// Makes the next run go on from the savepoint `name`. The pipeline must not be running.
    ///
    /// It fails, and changes nothing, if the next run could not go on from there.
    pub async fn restore(&self, name: &str) -> Result {
        let from = prefix_of(name)?;
        let (mut manifest, state) = self
            .fetch(&from, self.manifest(&from).await?, |_, _| true)
            .await?
            .flatten();
        // The latest checkpoint may be damaged, which is a reason to go back.
        let latest = self.latest_manifest().await.ok().flatten();
        let name = name.to_owned();
        let savepoint = manifest.clone();
        unblock(move || check_outputs(&name, &savepoint, latest.as_ref(), None)).await?;

        self.begin_epoch().await?;
        self.copy_files(&manifest, &from, "").await?;
        // A savepoint of format 1 has no copy of the dead letters. Their sink deletes the later
        // ones.
        if manifest.version > 1 {
            self.copy_letters(&from, "").await?;
        }
        let pointer = self.pointer();
        manifest.rewind_after(pointer.checkpoint.map(|(id, _)| id));
        let checkpoint = (manifest.id, pointer.epoch);
        self.write(&prefix(checkpoint), &manifest, state).await?;
        self.update_pointer(|pointer| {
            (pointer.checkpoint, pointer.committed) = (Some(checkpoint), false)
        })
        .await
    }

    /// Deletes the savepoint `name`.
    pub async fn delete_savepoint(&self, name: &str) -> Result {
        let prefix = prefix_of(name)?;
        self.delete(&prefix, ["manifest".to_owned()]).await?;
        self.delete(&prefix, self.list(&prefix).await?).await
    }
}
