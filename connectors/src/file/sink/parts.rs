//! The part files of an output folder: their names, how they are published, and what recovery makes
//! of them. All of this blocks.
//!
//! A reader may take a part away as soon as it is published. So a part that is nowhere to be found
//! after a crash is either published or lost, and a hidden note tells which. The note holds the
//! number of the last part that was there when its publishing began.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tejo_core::{
    Error, Result, Timestamp,
    engine::{
        FileFingerprint,
        disk::{self, failed},
    },
};

use super::claim::Claim;

const NOTE: &str = ".published";

/// What a checkpoint holds of a folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Parts {
    /// Whole, and visible once committed.
    pub(super) closed: Vec<u64>,
    /// The number of the open part, or of the next one.
    pub(super) number: u64,
    pub(super) mark: FileFingerprint,
    pub(super) begun: Timestamp,
    /// What the parts' names end with.
    pub(super) ending: String,
    /// Whether its writer keeps the note of what it has published. The first release did not.
    #[serde(default, deserialize_with = "tejo_core::engine::added_field")]
    pub(super) keeps_note: bool,
}

#[derive(Clone)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
    pub(super) ending: &'static str,
    pub(super) claim: Option<Claim>,
}

impl Folder {
    /// Where the hidden parts are.
    fn pending(&self) -> &Path {
        self.claim
            .as_ref()
            .map_or(&self.path, |claim| &claim.folder)
    }

    pub(super) fn visible(&self, number: u64) -> PathBuf {
        self.path
            .join(format!("part-{number:08}.{ending}", ending = self.ending))
    }

    pub(super) fn hidden(&self, number: u64) -> PathBuf {
        self.pending()
            .join(format!(".part-{number:08}.{ending}", ending = self.ending))
    }

    /// The numbers of the parts whose names begin with `prefix`, in order.
    fn numbers(&self, within: &Path, prefix: &str) -> Result<Vec<u64>> {
        let number = |name: &str| {
            name.strip_prefix(prefix)?
                .strip_suffix(self.ending)?
                .strip_suffix('.')?
                .parse()
                .ok()
        };
        Ok(disk::list(within)?
            .iter()
            .filter_map(|(name, _)| number(name))
            .collect())
    }

    /// The last visible part, if `parts` does not account for it.
    pub(super) fn later_part(&self, parts: &Parts) -> Result<Option<u64>> {
        Ok(self
            .numbers(&self.path, "part-")?
            .pop()
            .filter(|&last| last >= parts.number))
    }

    /// In a cluster, what is missing may have gone to a later deployment.
    fn check_claim(&self) -> Result {
        self.claim.iter().try_for_each(Claim::check)
    }

    /// The closed parts that are no longer hidden. Fails unless they are known to have been
    /// published.
    pub(super) fn published(&self, parts: &Parts, is_committed: bool) -> Result<Vec<u64>> {
        let noted = fs::read_to_string(self.pending().join(NOTE))
            .ok()
            .and_then(|text| text.parse::<u64>().ok());
        let gone: Vec<_> = parts
            .closed
            .iter()
            .copied()
            .filter(|number| !self.hidden(*number).exists())
            .collect();
        if is_committed || !parts.keeps_note {
            return Ok(gone);
        }
        let is_lost = |number: &&u64| noted < Some(**number) && !self.visible(**number).exists();
        let Some(lost) = gone.iter().find(is_lost) else {
            return Ok(gone);
        };
        self.check_claim()?;
        Err(Error::state_mismatch(format!(
            "{part} is in the checkpoint, and was removed before it could be published; put it \
             back",
            part = self.hidden(*lost).display()
        )))
    }

    /// Goes on after any later output that was allowed to stay, and removes the hidden parts that
    /// are not needed.
    pub(super) fn recover(&self, resume: Option<Parts>) -> Result<Parts> {
        let is_first_start = resume.is_none();
        let mut parts = resume.unwrap_or_default();
        if let Some(last) = self.later_part(&parts)? {
            parts.number = last + 1;
            parts.mark = FileFingerprint::default();
        }
        if is_first_start {
            self.remove_note();
        }
        for number in self.numbers(self.pending(), ".part-")? {
            if !parts.closed.contains(&number) && (number != parts.number || parts.mark.length == 0)
            {
                let part = self.hidden(number);
                if is_first_start {
                    tracing::warn!(
                        "removing {part}, which an earlier run did not publish",
                        part = part.display()
                    );
                }
                fs::remove_file(&part).map_err(failed("remove", &part))?;
            }
        }
        Ok(parts)
    }

    /// Gives these parts, which are in order, their visible names.
    pub(super) fn publish(&self, numbers: &[u64], durable: bool) -> Result {
        self.note_and_rename(numbers, durable)
            .or_else(|failure| self.check_claim().and(Err(failure)))
    }

    fn note_and_rename(&self, numbers: &[u64], durable: bool) -> Result {
        let Some(last) = numbers.last() else {
            return Ok(());
        };
        let unpublished = |number: u64, cause: std::io::Error| match cause.kind() {
            ErrorKind::NotFound => Error::permanent(format!(
                "{part} was removed before it could be published; keep other programs away from \
                 the hidden files of {folder}, and run again",
                part = self.hidden(number).display(),
                folder = self.path.display()
            )),
            _ => Error::file("publish", &self.visible(number), &cause),
        };
        if durable {
            for &number in numbers {
                self.hidden(number)
                    .metadata()
                    .map_err(|cause| unpublished(number, cause))?;
            }
            self.write_note(*last)?;
        }
        for &number in numbers {
            fs::rename(self.hidden(number), self.visible(number))
                .map_err(|cause| unpublished(number, cause))?;
        }
        if durable {
            disk::sync(&self.path)
        } else {
            Ok(())
        }
    }

    /// The number has a fixed width, so that one write replaces it.
    fn write_note(&self, number: u64) -> Result {
        let path = self.pending().join(NOTE);
        let write = || {
            let mut note = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .open(&path)?;
            note.write_all(format!("{number:020}").as_bytes())?;
            note.sync_data()
        };
        write().map_err(failed("write", &path))
    }

    /// There may be none, and one that stays does no harm.
    pub(super) fn remove_note(&self) {
        let _ = fs::remove_file(self.pending().join(NOTE));
    }
}
