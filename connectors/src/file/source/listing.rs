//! Lists the files that a source has to read. All of this blocks.
//!
//! A file's *name* is its path below the source's root. The name is empty if the root is the file
//! itself, and otherwise begins with `/`. Checkpoints store positions under these names.

use std::{
    collections::BTreeMap,
    fs::Metadata,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use tejo_core::{Error, Result, engine::disk};
use xxhash_rust::xxh3::xxh3_64;

use super::copies::{live_name, modified};

/// How deeply folders may nest. A link to a folder above it would otherwise be followed for ever.
const MAX_DEPTH: usize = 16;

pub(super) struct ListedFile {
    pub(super) name: String,
    pub(super) metadata: Metadata,
}

/// The path of the file with this name.
pub(super) fn path_of(root: &Path, name: &str) -> PathBuf {
    match name.strip_prefix('/') {
        Some(below_root) => root.join(below_root),
        None => root.to_owned(),
    }
}

/// The files at or below `root`, leaving out hidden ones and markers such as `_SUCCESS`.
pub(super) fn files(root: &Path) -> Result<Vec<ListedFile>> {
    let mut found = Vec::new();
    walk(root, String::new(), 0, &mut found)?;
    Ok(found)
}

fn walk(path: &Path, name: String, depth: usize, found: &mut Vec<ListedFile>) -> Result {
    let metadata = match path.metadata() {
        // The entry was removed since its folder was listed. A link that leads nowhere is an error.
        Err(cause) if cause.kind() == ErrorKind::NotFound && depth > 0 && !path.is_symlink() => {
            return Ok(());
        }
        result => result.map_err(disk::failed("open", path))?,
    };
    if depth > MAX_DEPTH {
        return Err(Error::permanent(format!(
            "{path} is more than {MAX_DEPTH} folders deep; give a folder further down, or remove \
             the link that leads in a circle",
            path = path.display()
        )));
    }

    if metadata.is_file() {
        found.push(ListedFile { name, metadata });
    } else if metadata.is_dir() {
        for (child, child_path) in disk::list(path)? {
            if !child.starts_with(['.', '_']) {
                walk(&child_path, format!("{name}/{child}"), depth + 1, found)?;
            }
        }
    } else {
        return Err(Error::permanent(format!(
            "{path} is a pipe or device inside a folder; move it out, or read it alone",
            path = path.display()
        )));
    }
    Ok(())
}

/// A followed file together with its rotated copies, which are all one partition.
pub(super) struct Log {
    /// A hash that changes when any of the files does.
    pub(super) version: u64,
    /// When any of the files was last written.
    pub(super) modified: SystemTime,
    /// The inode of the live file, which is the one that has the log's own name.
    pub(super) live_inode: Option<u64>,
    pub(super) oldest_copy: Option<RotatedCopy>,
}

/// Copies are ordered by age, the oldest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RotatedCopy {
    modified: SystemTime,
    pub(super) inode: u64,
}

impl Log {
    fn add(&mut self, metadata: &Metadata, is_live: bool) {
        let hashed = [
            self.version,
            metadata.ino(),
            metadata.len(),
            metadata.mtime() as u64,
            metadata.mtime_nsec() as u64,
        ];
        self.version = xxh3_64(hashed.map(u64::to_le_bytes).as_flattened());
        self.modified = self.modified.max(modified(metadata));

        if is_live {
            self.live_inode = Some(metadata.ino());
            return;
        }
        let copy = RotatedCopy {
            modified: modified(metadata),
            inode: metadata.ino(),
        };
        if self.oldest_copy.is_none_or(|oldest| copy < oldest) {
            self.oldest_copy = Some(copy);
        }
    }
}

/// The logs below a folder, by the name of the live file, which need not exist.
pub(super) fn logs(root: &Path) -> Result<BTreeMap<String, Log>> {
    let mut logs = BTreeMap::new();
    for ListedFile { name, metadata } in files(root)? {
        let log_name = live_name(&name);
        let log = logs.entry(log_name.to_owned()).or_insert(Log {
            version: 0,
            modified: modified(&metadata),
            live_inode: None,
            oldest_copy: None,
        });
        log.add(&metadata, log_name == name);
    }
    Ok(logs)
}
