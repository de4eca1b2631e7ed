//! File operations that are durable when they return, with errors that name the path.
//!
//! A file's name is part of its folder, so creating or renaming a file is durable only once the
//! folder is synced too. Functions that leave that to their caller say so.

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
    // The parent of a bare name is the empty path, which cannot be opened.
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    sync(parent.unwrap_or(Path::new(".")))
}

/// Creates a folder and any missing parents.
pub fn create_folder(path: &Path) -> Result {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }

    // Each missing parent is created by a call of its own, which makes its name durable.
    if let Some(parent) = path.parent() {
        create_folder(parent)?;
    }
    fs::create_dir_all(path).map_err(failed("create", path))?;
    sync_parent(path)
}

/// Writes a new file. Its name is durable only once its folder is synced.
pub(crate) fn write<'a>(path: &Path, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result {
    let mut file = File::create(path).map_err(failed("create", path))?;
    for piece in pieces {
        file.write_all(piece).map_err(failed("write", path))?;
    }
    file.sync_all().map_err(failed("sync", path))
}

/// Gives a file or a folder its final name, atomically.
pub fn rename(from: &Path, to: &Path) -> Result {
    fs::rename(from, to).map_err(failed("rename", from))?;
    sync_parent(to)
}

/// The names and paths in a folder, sorted. A missing folder is empty.
pub fn list(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(failed("list", folder))?,
    };

    let mut named = Vec::new();
    for entry in entries {
        let entry = entry.map_err(failed("list", folder))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        named.push((name, entry.path()));
    }
    named.sort();
    Ok(named)
}

/// The entries of a folder whose names are numbers, sorted by name. That is numeric order if the
/// names are padded to one width.
pub(crate) fn numbered(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let mut numbered = Vec::new();
    for (name, path) in list(folder)? {
        if let Ok(number) = name.parse() {
            numbered.push((number, path));
        }
    }
    Ok(numbered)
}

/// The name under which a folder is built or taken apart. Whatever has such a name may be deleted.
pub(crate) fn scratch_name(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().display();
    path.with_file_name(format!(".{name}.tmp"))
}

fn is_scratch_name(name: &str) -> bool {
    name.starts_with('.') && name.ends_with(".tmp")
}

/// Removes a folder so that, wherever this is interrupted, it is either whole or gone.
pub fn remove_folder(path: &Path) -> Result {
    let scratch = scratch_name(path);
    remove_scratch(&scratch)?;
    rename(path, &scratch)?;
    remove_scratch(&scratch)
}

/// Removes a folder with all that is in it, neither atomically nor durably. A missing one is no
/// error.
pub(crate) fn remove_scratch(path: &Path) -> Result {
    match fs::remove_dir_all(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(Error::file("remove", path, &cause))
        }
        _ => Ok(()),
    }
}

/// Removes what interrupted work left in a folder.
pub fn remove_leftovers(folder: &Path) -> Result {
    for (name, path) in list(folder)? {
        if is_scratch_name(&name) {
            remove_scratch(&path)?;
        }
    }
    Ok(())
}
