//! What there is to read at a path.

use std::{
    collections::BTreeMap,
    fs::Metadata,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use tejo_core::{Error, Result, engine::disk};

use super::rotation::{live_name, modified};

/// A link to a folder above itself would otherwise be followed without end.
const MAX_DEPTH: usize = 16;

/// A file by its path below the root, which is empty if the root is the file and otherwise begins
/// with `/`.
pub(super) type Found = (String, Metadata);

pub(super) fn path_of(root: &Path, name: &str) -> PathBuf {
    name.strip_prefix('/')
        .map_or_else(|| root.to_owned(), |below| root.join(below))
}

/// The files at or below `root`, leaving out hidden ones and markers such as `_SUCCESS`.
pub(super) fn files(root: &Path) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    walk(root, String::new(), 0, &mut found).map(|()| found)
}

fn walk(path: &Path, name: String, depth: usize, found: &mut Vec<Found>) -> Result {
    let about = match path.metadata() {
        // It was removed since it was listed. A link that leads nowhere is an error.
        Err(cause) if cause.kind() == ErrorKind::NotFound && depth > 0 && !path.is_symlink() => {
            return Ok(());
        }
        about => about.map_err(disk::failed("open", path))?,
    };
    let shown = path.display();
    if depth > MAX_DEPTH {
        return Err(Error::permanent(format!(
            "{shown} is more than {MAX_DEPTH} folders deep; give a folder further down, or \
             remove the link that leads in a circle"
        )));
    }
    if about.is_file() {
        found.push((name, about));
    } else if about.is_dir() {
        for (child, path) in disk::list(path)?
            .into_iter()
            .filter(|(child, _)| !child.starts_with(['.', '_']))
        {
            walk(&path, format!("{name}/{child}"), depth + 1, found)?;
        }
    } else {
        return Err(Error::permanent(format!(
            "{shown} is a pipe or device inside a folder; move it out, or read it alone"
        )));
    }
    Ok(())
}

/// A file that is followed, together with its rotated copies.
pub(super) struct Log {
    /// Changes when any of them does.
    pub(super) version: u64,
    pub(super) modified: SystemTime,
    /// The inode of the file that has the name itself.
    pub(super) live: Option<u64>,
    /// When the oldest copy was written, and its inode.
    pub(super) oldest: Option<(SystemTime, u64)>,
}

/// The logs below a folder, by the name of the live file, which need not be there.
pub(super) fn logs(root: &Path) -> Result<BTreeMap<String, Log>> {
    let mut logs = BTreeMap::new();
    for (name, about) in files(root)? {
        let written = modified(&about);
        let live = live_name(&name);
        let fresh = Log {
            version: 0,
            modified: written,
            live: None,
            oldest: None,
        };
        let log = logs.entry(live.to_owned()).or_insert(fresh);
        let facts = [
            log.version,
            about.ino(),
            about.len(),
            about.mtime() as u64,
            about.mtime_nsec() as u64,
        ];
        log.version = xxhash_rust::xxh3::xxh3_64(facts.map(u64::to_le_bytes).as_flattened());
        log.modified = log.modified.max(written);
        match live == name {
            true => log.live = Some(about.ino()),
            false => log.oldest = log.oldest.into_iter().chain([(written, about.ino())]).min(),
        }
    }
    Ok(logs)
}
