//! Pipelines on disk: `pipelines/NAME/pipeline.json`, with the state folder `state` beside it.
//!
//! A folder counts only once it has its `pipeline.json`, which is replaced by one rename.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tejo_core::{
    Error, Result,
    engine::disk::{self, failed},
};

use crate::{Job, Status};

const FORMAT: u32 = 1;
const DEFINITION: &str = "pipeline.json";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Definition {
    format: u32,
    pub(crate) job: Job,
    /// `running` if it is to run whenever the server does, and otherwise how it ended.
    pub(crate) state: Status,
    pub(crate) error: Option<String>,
}

impl Definition {
    pub(crate) fn new(job: Job, state: Status, error: Option<String>) -> Self {
        Self {
            format: FORMAT,
            job,
            state,
            error,
        }
    }

    pub(crate) fn parse(bytes: &[u8], place: impl std::fmt::Display) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
        let why = match json["format"].as_u64() {
            Some(format) if format > FORMAT.into() => {
                format!("has the unknown format {format}; use a newer program")
            }
            _ => "is damaged; restore it from a backup, or delete the pipeline".to_owned(),
        };
        let definition = serde_json::from_value::<Self>(json)
            .ok()
            .filter(|found| found.format == FORMAT);
        definition.ok_or_else(|| Error::permanent(format!("{place} {why}")))
    }
}

pub(crate) struct Disk {
    folder: PathBuf,
    /// The system releases it when the process ends, however that happens.
    _lock: File,
}

impl Disk {
    pub(crate) fn open(state_dir: &Path) -> Result<Self> {
        let folder = state_dir.join("pipelines");
        let path = state_dir.join("server.lock");
        disk::create_folder(&folder)?;
        let lock = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .map_err(failed("open", &path))?;
        lock.try_lock().map_err(|cause| match cause {
            TryLockError::Error(cause) => Error::file("lock", &path, &cause),
            TryLockError::WouldBlock => Error::permanent(format!(
                "the state folder {folder} is in use by another server; stop that one, or \
                 choose another folder",
                folder = state_dir.display()
            )),
        })?;
        disk::sweep(&folder)?;
        Ok(Self {
            folder: folder.canonicalize().map_err(failed("open", &folder))?,
            _lock: lock,
        })
    }

    /// `name` has been checked, so this is directly below `pipelines`.
    pub(crate) fn folder_of(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn state_dir_of(&self, name: &str) -> PathBuf {
        self.folder_of(name).join("state")
    }

    /// All that are stored, by name.
    pub(crate) fn load(&self) -> Result<Vec<(String, Result<Definition>)>> {
        let read = |path: &Path| {
            Definition::parse(
                &fs::read(path).map_err(failed("read", path))?,
                path.display(),
            )
        };
        let files = disk::list(&self.folder)?
            .into_iter()
            .map(|(name, folder)| (name, folder.join(DEFINITION)));
        Ok(files
            .filter(|(_, path)| path.exists())
            .map(|(name, path)| (name, read(&path)))
            .collect())
    }

    pub(crate) fn save(&self, definition: &Definition) -> Result {
        let folder = self.folder_of(&definition.job.name);
        disk::create_folder(&folder)?;
        let draft = folder.join("pipeline.tmp");
        let write = || {
            // Endpoints may hold passwords.
            let mut file = File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(definition)?)?;
            file.sync_all()
        };
        write().map_err(failed("write", &draft))?;
        disk::rename(&draft, &folder.join(DEFINITION))
    }

    pub(crate) fn remove(&self, name: &str) -> Result {
        let folder = self.folder_of(name);
        if folder.symlink_metadata().is_ok() {
            disk::remove_folder(&folder).and_then(|()| disk::sync(&self.folder))
        } else {
            Ok(())
        }
    }
}
