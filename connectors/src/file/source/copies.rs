//! Tells the rotated copies of a log by their names, and their order by their times.
//!
//! The *live* file is the one that has the followed path, such as `a.log`. Rotation either renames
//! it, or copies and then truncates it, and may compress the result. The result is a *copy*, such
//! as `a.log.1`.

use std::{fs::Metadata, time::SystemTime};

/// When a file was last written, or the start of 1970 if the platform does not tell.
pub(super) fn modified(metadata: &Metadata) -> SystemTime {
    metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH)
}

/// The name of the live file that `name` belongs to: `a.log` for itself, and for `a.log.1`,
/// `a.log.2.gz`, `a.log.gz` and `a.log-2024-01-31`.
pub(super) fn live_name(name: &str) -> &str {
    let uncompressed = name.strip_suffix(".gz").unwrap_or(name);
    let stem = uncompressed.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c));
    let suffix = &uncompressed[stem.len()..];

    let has_extension = stem
        .rsplit_once('.')
        .is_some_and(|(_, extension)| extension.bytes().all(|byte| byte.is_ascii_alphabetic()));
    // A digit right after the letters is part of the extension, as in `a.bz2`.
    let extension_goes_on = suffix.starts_with(|c: char| c.is_ascii_digit());
    if has_extension && !extension_goes_on {
        stem
    } else {
        name
    }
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
