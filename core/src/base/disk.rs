//! File operations that are durable when they return, with errors that name the path.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::error::{Error, Result};

/// Turns a failure into "cannot `action` `path`".
pub fn failed<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |cause| Error::file(action, path, &cause)
}

/// Makes a file's contents, or a folder's list of names, durable.
pub fn sync(path: &Path) -> Result {
    File::open(path)
        .and_then(|file| file.sync_all())
        .map_err(failed("sync", path))
}

/// Makes it durable that `path` exists, or no longer does.
pub fn sync_parent(path: &Path) -> Result {
    sync(
        path.parent()
            .filter(|parent| !parent.as_os_str().is_empty())
            .unwrap_or(Path::new(".")),
    )
}

/// Creates a folder and any missing parents.
pub fn create_folder(path: &Path) -> Result {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_folder)?;
    fs::create_dir_all(path).map_err(failed("create", path))?;
    sync_parent(path)
}

/// Writes a new file. Its name is durable only once its folder is synced.
pub(crate) fn write<'a>(path: &Path, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result {
    let mut file = File::create(path).map_err(failed("create", path))?;
    pieces
        .into_iter()
        .try_for_each(|piece| file.write_all(piece))
        .map_err(failed("write", path))?;
    file.sync_all().map_err(failed("sync", path))
}

/// Gives something its final name, in one step.
pub fn rename(from: &Path, to: &Path) -> Result {
    fs::rename(from, to).map_err(failed("rename", from))?;
    sync_parent(to)
}

/// The names and paths in a folder, sorted. A missing folder is empty.
pub fn list(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries
            .and_then(Iterator::collect::<io::Result<Vec<_>>>)
            .map_err(failed("list", folder))?,
    };
    let mut named: Vec<_> = entries
        .iter()
        .map(|entry| {
            (
                entry.file_name().to_string_lossy().into_owned(),
                entry.path(),
            )
        })
        .collect();
    named.sort();
    Ok(named)
}

/// The entries of a folder whose names are numbers, in order.
pub(crate) fn numbered(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    Ok(list(folder)?
        .into_iter()
        .filter_map(|(name, path)| Some((name.parse().ok()?, path)))
        .collect())
}

/// The name under which a folder is built or taken apart. Whatever has such a name may be deleted.
pub(crate) fn scratch_name(path: &Path) -> PathBuf {
    path.with_file_name(format!(
        ".{name}.tmp",
        name = path.file_name().unwrap_or_default().display()
    ))
}

/// Removes a folder so that, wherever this is interrupted, it is either whole or gone.
pub fn remove_folder(path: &Path) -> Result {
    let scratch = scratch_name(path);
    remove_scratch(&scratch)?;
    rename(path, &scratch)?;
    remove_scratch(&scratch)
}

pub(crate) fn remove_scratch(path: &Path) -> Result {
    match fs::remove_dir_all(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(Error::file("remove", path, &cause))
        }
        _ => Ok(()),
    }
}

/// Removes what interrupted work left in a folder.
pub fn sweep(folder: &Path) -> Result {
    let left = list(folder)?
        .into_iter()
        .filter(|(name, _)| name.starts_with('.') && name.ends_with(".tmp"));
    left.into_iter()
        .try_for_each(|(_, path)| remove_scratch(&path))
}
