//! Finds a followed file again after it was rotated, and the file that comes after it.

use std::{
    fs::{File, Metadata},
    io::Read,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    time::SystemTime,
};

use flate2::read::MultiGzDecoder;
use tejo_core::{
    Result,
    engine::{FileFingerprint, disk},
};

use super::siblings::{Neighbour, Neighbours};

pub(super) fn modified(about: &Metadata) -> SystemTime {
    about.modified().unwrap_or(SystemTime::UNIX_EPOCH)
}

/// `a.log` for itself, and for `a.log.1`, `a.log.2.gz`, `a.log.gz` and `a.log-2024-01-31`.
pub(super) fn live_name(name: &str) -> &str {
    let unpacked = name.strip_suffix(".gz").unwrap_or(name);
    let stem =
        unpacked.trim_end_matches(|letter: char| letter.is_ascii_digit() || ".-_".contains(letter));
    let has_ending = stem
        .rsplit_once('.')
        .is_some_and(|(_, ending)| ending.bytes().all(|byte| byte.is_ascii_alphabetic()));
    if has_ending && !unpacked[stem.len()..].starts_with(|letter: char| letter.is_ascii_digit()) {
        stem
    } else {
        name
    }
}

/// The file that was being read as `home`, wherever it is now, and whether it has been compressed
/// since.
pub(super) fn find(
    home: &Path,
    inode: u64,
    mark: FileFingerprint,
    neighbours: &Neighbours,
) -> Result<Option<(File, bool)>> {
    let matching = |path: &Path| match File::open(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
        file => {
            let file = file.map_err(disk::failed("open", path))?;
            Ok::<_, tejo_core::Error>(mark.matches(&file, path)?.then_some((file, false)))
        }
    };
    let at_home = matching(home)?;
    if at_home.as_ref().is_some_and(|(file, _)| {
        inode == 0 || file.metadata().is_ok_and(|about| about.ino() == inode)
    }) {
        return Ok(at_home);
    }
    let others = neighbours.of(home, inode)?;
    let moved = others
        .iter()
        .find(|other| other.about.ino() == inode && (other.is_copy || mark.length > 0));
    let found = moved
        .map(|other| matching(&other.path))
        .transpose()?
        .flatten()
        .or(at_home);
    if found.is_some() || mark.length == 0 {
        return Ok(found);
    }
    for copy in others.iter().rev().filter(|other| other.is_copy) {
        let packed = || {
            File::open(&copy.path).is_ok_and(|file| mark.matches_stream(MultiGzDecoder::new(file)))
        };
        match matching(&copy.path)? {
            None if packed() => return Ok(File::open(&copy.path).ok().map(|file| (file, true))),
            None => {}
            found => return Ok(found),
        }
    }
    Ok(None)
}

/// The first bytes of what a file holds, compressed or not.
fn beginning(file: &File) -> Vec<u8> {
    let mut raw = vec![0; 4096];
    let mut unpacked = Vec::new();
    let count = file.read_at(&mut raw, 0).unwrap_or(0);
    raw.truncate(count);
    let _ = MultiGzDecoder::new(&raw[..])
        .take(4096)
        .read_to_end(&mut unpacked);
    if raw.starts_with(&[0x1f, 0x8b]) {
        unpacked
    } else {
        raw
    }
}

/// The inode of the file that follows `current`, once there is one and its writer has begun it.
///
/// In a followed folder, a file that was given another ordinary name has none: it goes on under
/// that name.
pub(super) fn successor(
    home: &Path,
    current: &File,
    in_folder: bool,
    neighbours: &Neighbours,
) -> Result<Option<u64>> {
    let own = current.metadata().map_err(disk::failed("read", home))?;
    let live = home.metadata().ok();
    if live.as_ref().is_some_and(|live| live.ino() == own.ino()) {
        return Ok(None);
    }
    let others = neighbours.of(home, own.ino())?;
    let start = beginning(current);
    if in_folder
        && others
            .iter()
            .any(|other| !other.is_copy && other.about.ino() == own.ino())
    {
        return Ok(None);
    }
    // A copy that is being made or compressed looks newer than the file that it is a copy of.
    let differs = |path: &Path| {
        File::open(path).is_ok_and(|file| beginning(&file).iter().zip(&start).any(|(a, b)| a != b))
    };
    let is_later = |other: &&Neighbour| {
        other.is_copy && modified(&other.about) > modified(&own) && differs(&other.path)
    };
    let next = others.iter().find(is_later).map(|other| &other.about);
    Ok(next
        .or(live.as_ref().filter(|live| live.len() > 0))
        .map(MetadataExt::ino))
}

#[cfg(test)]
mod tests {
    use super::live_name;

    #[test]
    fn rotated_copies_are_told_from_files_that_only_have_numbers() {
        for name in [
            "/a.log",
            "/a.log.1",
            "/a.log.2.gz",
            "/a.log.gz",
            "/a.log-2024-01-31",
        ] {
            assert_eq!(live_name(name), "/a.log");
        }
        for name in [
            "/part-1",
            "/part-1.jsonl",
            "/a.bz2",
            "/v1.x/part-2",
            "/2024.01.31",
            "/a.gz",
        ] {
            assert_eq!(live_name(name), name);
        }
    }
}
