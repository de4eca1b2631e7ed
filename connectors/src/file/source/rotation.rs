//! Finds a followed file again after it was rotated, and the file that comes after it. All of this
//! blocks.
//!
//! [`copies`](super::copies) defines the words *live* and *copy*.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use flate2::read::MultiGzDecoder;
use tejo_core::{
    Result,
    engine::{FileFingerprint, disk},
};

use super::{copies::modified, siblings::SiblingCache};

/// How many of their first bytes are compared to tell two files apart.
const COMPARED_BYTES: usize = 4096;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A file that was being read, found again.
pub(super) enum LocatedFile {
    /// The file begins with the same raw bytes as before.
    Unchanged(File),
    /// The file has been compressed since.
    Compressed(File),
}

/// Finds the file that was being read as `live_path`, wherever it is now. An `inode` of 0 is
/// unknown.
pub(super) fn locate(
    live_path: &Path,
    inode: u64,
    fingerprint: FileFingerprint,
    siblings: &SiblingCache,
) -> Result<Option<LocatedFile>> {
    let live = open_if_matches(live_path, fingerprint)?;
    if let Some(file) = &live
        && (inode == 0 || has_inode(file, inode))
    {
        return Ok(live.map(LocatedFile::Unchanged));
    }

    // An empty fingerprint matches any file, and inodes are reused. So a file of which nothing was
    // read is looked for only among the copies, and only by its inode.
    let has_read_any = fingerprint.length > 0;
    let siblings = siblings.siblings_of(live_path, inode)?;
    let moved = siblings
        .iter()
        .find(|sibling| sibling.metadata.ino() == inode && (sibling.is_copy || has_read_any));
    if let Some(moved) = moved
        && let Some(file) = open_if_matches(&moved.path, fingerprint)?
    {
        return Ok(Some(LocatedFile::Unchanged(file)));
    }
    if live.is_some() || !has_read_any {
        return Ok(live.map(LocatedFile::Unchanged));
    }

    // The inode is gone or has other contents, so the copies are searched, the newest first.
    for copy in siblings.iter().rev().filter(|sibling| sibling.is_copy) {
        if let Some(file) = open_if_matches(&copy.path, fingerprint)? {
            return Ok(Some(LocatedFile::Unchanged(file)));
        }
        if matches_decompressed(&copy.path, fingerprint) {
            return Ok(File::open(&copy.path).ok().map(LocatedFile::Compressed));
        }
    }
    Ok(None)
}

fn has_inode(file: &File, inode: u64) -> bool {
    file.metadata()
        .is_ok_and(|metadata| metadata.ino() == inode)
}

/// Opens the file if it exists and has this fingerprint.
fn open_if_matches(path: &Path, fingerprint: FileFingerprint) -> Result<Option<File>> {
    let file = match File::open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        result => result.map_err(disk::failed("open", path))?,
    };
    Ok(fingerprint.matches(&file, path)?.then_some(file))
}

fn matches_decompressed(path: &Path, fingerprint: FileFingerprint) -> bool {
    File::open(path).is_ok_and(|file| fingerprint.matches_stream(MultiGzDecoder::new(file)))
}

/// The inode of the file that follows `current`, once there is one and its writer has begun it.
///
/// In a followed folder, a file that was given another ordinary name has no successor: it goes on
/// under that name.
pub(super) fn successor(
    live_path: &Path,
    current: &File,
    in_folder: bool,
    siblings: &SiblingCache,
) -> Result<Option<u64>> {
    let current_metadata = current
        .metadata()
        .map_err(disk::failed("read", live_path))?;
    let inode = current_metadata.ino();
    let live = live_path.metadata().ok();
    if live.as_ref().is_some_and(|live| live.ino() == inode) {
        return Ok(None);
    }

    let siblings = siblings.siblings_of(live_path, inode)?;
    let current_start = first_bytes(current);
    let is_renamed = siblings
        .iter()
        .any(|sibling| !sibling.is_copy && sibling.metadata.ino() == inode);
    if in_folder && is_renamed {
        return Ok(None);
    }

    // A copy that is being made or compressed looks newer than the file that it is a copy of, so
    // the contents must differ too.
    let next_copy = siblings.iter().find(|sibling| {
        sibling.is_copy
            && modified(&sibling.metadata) > modified(&current_metadata)
            && starts_differently(&sibling.path, &current_start)
    });
    if let Some(copy) = next_copy {
        return Ok(Some(copy.metadata.ino()));
    }

    // While the live file is empty, its writer may still be writing to the current one.
    Ok(live.filter(|live| live.len() > 0).map(|live| live.ino()))
}

/// Whether the file differs from `start` in a byte that both have.
fn starts_differently(path: &Path, start: &[u8]) -> bool {
    let Ok(file) = File::open(path) else {
        return false;
    };
    first_bytes(&file).iter().zip(start).any(|(a, b)| a != b)
}

/// The first bytes of what a file holds, decompressed if it is gzip.
fn first_bytes(file: &File) -> Vec<u8> {
    let mut raw = vec![0; COMPARED_BYTES];
    let count = file.read_at(&mut raw, 0).unwrap_or(0);
    raw.truncate(count);
    if !raw.starts_with(&GZIP_MAGIC) {
        return raw;
    }

    // The compressed stream is cut short here, so an error is to be expected.
    let mut decompressed = Vec::new();
    let _ = MultiGzDecoder::new(&raw[..])
        .take(COMPARED_BYTES as u64)
        .read_to_end(&mut decompressed);
    decompressed
}
