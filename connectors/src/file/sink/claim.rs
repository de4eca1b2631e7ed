//! Shuts a cluster's earlier deployments out of a file or folder, even one that is frozen in the
//! middle of a write.
//!
//! A deployment has a folder named by its epoch, and takes those of its predecessors away. Whatever
//! it publishes is renamed out of that folder, which fails once the folder is gone. A file that a
//! predecessor still holds open is replaced by a copy, so that its writes go nowhere.
//!
//! # Invariants
//!
//! - A deployment makes its folder before it confirms its epoch, so every later one finds that
//!   folder.
//! - It takes away only folders that it saw before confirming, so never that of a later one.
//! - At most one of a pipeline's folders has anything in it, and the next deployment inherits that.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use tejo_core::{
    Error, Fence, Result,
    engine::disk::{self, failed},
    unblock,
};

#[derive(Clone)]
pub(super) struct Claim {
    pub(super) folder: PathBuf,
    /// Whether whoever else holds the output must be an earlier deployment, and not another
    /// pipeline.
    pub(super) succeeds: bool,
}

impl Claim {
    /// `None` outside a cluster. All claims to the output are in the folder `home`.
    pub(super) async fn take(home: PathBuf, fence: &Fence) -> Result<Option<Self>> {
        let Some((pipeline, epoch)) = fence.pipeline().zip(fence.epoch()) else {
            return Ok(None);
        };
        let prefix = format!("{pipeline}@");
        let mut has_predecessor = false;
        let folder = home.join(format!("{prefix}{epoch}"));
        let own = folder.clone();
        unblock(move || disk::create_folder(&own)).await?;
        loop {
            let home = home.clone();
            let own = folder.clone();
            let others = unblock(move || disk::list(&home))
                .await?
                .into_iter()
                .filter(|(_, path)| *path != folder);
            let (earlier, foreign): (Vec<_>, Vec<_>) =
                others.partition(|(name, _)| name.starts_with(&prefix));
            fence.confirm().await?;
            if earlier.is_empty() {
                return Ok(Some(Self {
                    folder,
                    succeeds: has_predecessor && foreign.is_empty(),
                }));
            }
            has_predecessor = true;
            unblock(move || {
                earlier
                    .iter()
                    .try_for_each(|(_, path)| inherit(path, &own))
                    .and_then(|()| disk::sync_parent(&own))
            })
            .await?;
        }
    }

    pub(super) fn check(&self) -> Result {
        if self.folder.is_dir() {
            Ok(())
        } else {
            Err(Error::interrupted(
                "a later deployment has taken over the output",
            ))
        }
    }

    /// Puts a copy of the first `length` bytes of `file` in its place, and gives that, locked.
    pub(super) fn replace(&self, file: &File, length: u64, path: &Path) -> Result<File> {
        // A predecessor may have its own copy open, under its own name.
        let copy = self
            .folder
            .join(self.folder.file_name().unwrap_or_default())
            .with_added_extension("copy");
        let make = || {
            let mut draft = File::create(&copy)?;
            io::copy(&mut file.take(length), &mut draft)?;
            draft.set_permissions(file.metadata()?.permissions())?;
            draft.sync_all()?;
            File::options()
                .read(true)
                .append(true)
                .open(&copy)
                .inspect(|own| _ = own.try_lock())
        };
        let own = make().map_err(failed("take over", path))?;
        disk::rename(&copy, path).map(|()| own)
    }

    /// All is committed, so nothing need stay beside the output.
    pub(super) async fn release(self) {
        unblock(move || {
            self.folder
                .ancestors()
                .take(2)
                .for_each(|empty| _ = fs::remove_dir(empty))
        })
        .await;
    }
}

fn inherit(earlier: &Path, own: &Path) -> Result {
    let moved = fs::remove_dir(earlier).or_else(|cause| match cause.kind() {
        ErrorKind::DirectoryNotEmpty => fs::rename(earlier, own),
        _ => Err(cause),
    });
    match moved {
        Err(cause) if cause.kind() != ErrorKind::NotFound => {
            Err(Error::file("take over", earlier, &cause))
        }
        _ => {
            let copies = disk::list(own)?
                .into_iter()
                .filter(|(name, _)| name.ends_with(".copy"));
            copies
                .into_iter()
                .try_for_each(|(_, copy)| fs::remove_file(&copy).map_err(failed("remove", &copy)))
        }
    }
}
