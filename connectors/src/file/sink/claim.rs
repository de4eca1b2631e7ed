//! Shuts a cluster's earlier deployments out of a file or folder, even one that is frozen in the
//! middle of a write.
//!
//! A deployment's *claim* is a hidden folder named `PIPELINE@EPOCH`. A new deployment makes its own
//! and takes those of its predecessors away. Whatever a deployment publishes is renamed out of its
//! folder, which fails once the folder is gone. A file that a predecessor still holds open is
//! replaced by a copy, so that the predecessor's writes go nowhere.
//!
//! # Invariants
//!
//! - A deployment makes its folder before it confirms its epoch, so every later deployment finds
//!   that folder.
//! - A deployment takes away only folders that it saw before confirming its epoch, so never that of
//!   a later deployment.
//! - At most one of a pipeline's folders has anything in it, and the next deployment inherits those
//!   contents.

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

/// One deployment's right to write an output.
#[derive(Clone)]
pub(super) struct Claim {
    pub(super) folder: PathBuf,
    /// Whether whoever else holds the output's lock must be an earlier deployment of this pipeline,
    /// and cannot be another pipeline.
    pub(super) is_takeover: bool,
}

/// The claims to an output other than that of this deployment.
#[derive(Default)]
struct OtherClaims {
    /// The folders of this pipeline's other deployments.
    of_same_pipeline: Vec<PathBuf>,
    has_other_pipeline: bool,
}

impl Claim {
    /// Claims an output, all claims to which are in `claims_folder`. Outside a cluster there are no
    /// claims, and the result is `None`.
    pub(super) async fn take(claims_folder: PathBuf, fence: &Fence) -> Result<Option<Self>> {
        let (Some(pipeline), Some(epoch)) = (fence.pipeline(), fence.epoch()) else {
            return Ok(None);
        };
        let prefix = format!("{pipeline}@");
        let folder = claims_folder.join(format!("{prefix}{epoch}"));
        let own = folder.clone();
        unblock(move || disk::create_folder(&own)).await?;

        let mut has_predecessor = false;
        loop {
            let others = OtherClaims::list(&claims_folder, &folder, &prefix).await?;
            // If this epoch is still the latest, all listed deployments are earlier ones.
            fence.confirm().await?;
            if others.of_same_pipeline.is_empty() {
                let is_takeover = has_predecessor && !others.has_other_pipeline;
                return Ok(Some(Self {
                    folder,
                    is_takeover,
                }));
            }

            has_predecessor = true;
            let own = folder.clone();
            unblock(move || inherit_all(&others.of_same_pipeline, &own)).await?;
        }
    }

    /// Puts a copy of the first `length` bytes of `file` at its `path`. Returns the copy, locked.
    pub(super) fn replace_with_copy(&self, file: &File, length: u64, path: &Path) -> Result<File> {
        // The copy is named after the claim, because a predecessor may have its own copy open.
        let claim_name = self.folder.file_name().unwrap_or_default();
        let copy_path = self.folder.join(claim_name).with_added_extension("copy");

        let copy = copy_start(file, length, &copy_path).map_err(failed("take over", path))?;
        disk::rename(&copy_path, path)?;
        Ok(copy)
    }

    /// Removes the claim once all is committed, so that nothing stays beside the output.
    pub(super) async fn release(self) {
        unblock(move || {
            // A folder that is not empty stays, which does no harm.
            let _ = fs::remove_dir(&self.folder);
            if let Some(claims_folder) = self.folder.parent() {
                let _ = fs::remove_dir(claims_folder);
            }
        })
        .await;
    }
}

/// Fails if there is a claim, and a later deployment has taken it away.
pub(super) fn check_claim(claim: Option<&Claim>) -> Result {
    match claim {
        Some(claim) if !claim.folder.is_dir() => Err(Error::interrupted(
            "a later deployment has taken over the output",
        )),
        _ => Ok(()),
    }
}

impl OtherClaims {
    /// `prefix` begins the names of this pipeline's claims.
    async fn list(claims_folder: &Path, own: &Path, prefix: &str) -> Result<Self> {
        let claims_folder = claims_folder.to_owned();
        let entries = unblock(move || disk::list(&claims_folder)).await?;

        let mut others = Self::default();
        for (name, path) in entries {
            if path == own {
                continue;
            }
            if name.starts_with(prefix) {
                others.of_same_pipeline.push(path);
            } else {
                others.has_other_pipeline = true;
            }
        }
        Ok(others)
    }
}

fn inherit_all(earlier: &[PathBuf], own: &Path) -> Result {
    for folder in earlier {
        inherit(folder, own)?;
    }
    disk::sync_parent(own)
}

/// Takes away an earlier deployment's folder. If it is not empty, it becomes the `own` folder.
fn inherit(earlier: &Path, own: &Path) -> Result {
    let taken = match fs::remove_dir(earlier) {
        Err(cause) if cause.kind() == ErrorKind::DirectoryNotEmpty => fs::rename(earlier, own),
        removed => removed,
    };
    if let Err(cause) = taken
        && cause.kind() != ErrorKind::NotFound
    {
        return Err(Error::file("take over", earlier, &cause));
    }

    // A predecessor may have been interrupted in `replace_with_copy`.
    for (name, path) in disk::list(own)? {
        if name.ends_with(".copy") {
            fs::remove_file(&path).map_err(failed("remove", &path))?;
        }
    }
    Ok(())
}

/// Makes a durable copy of the first `length` bytes of `file`, and opens and locks it to append.
fn copy_start(file: &File, length: u64, copy_path: &Path) -> io::Result<File> {
    let mut copy = File::create(copy_path)?;
    io::copy(&mut file.take(length), &mut copy)?;
    copy.set_permissions(file.metadata()?.permissions())?;
    copy.sync_all()?;

    let reopened = File::options().read(true).append(true).open(copy_path)?;
    // A file system that has no locks is used without them.
    let _ = reopened.try_lock();
    Ok(reopened)
}
