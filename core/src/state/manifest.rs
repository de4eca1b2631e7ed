//! The stored form of a checkpoint: a folder with a manifest and a file of state.
//!
//! The manifest's first line is `tejo-checkpoint VERSION CHECKSUM`, and the rest is the JSON that
//! the checksum covers. It lists each instance's part of the state file with a checksum of its own.
//! Checksums are XXH3-64. A part may also list files of keyed state, which carry their own
//! checksums.
//!
//! The manifest stores fields by name. A `serde(rename)` keeps the name that released programs read
//! and write.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    files,
    files::{FileMeta, KEYED},
    fingerprint::OutputFingerprint,
};
use crate::{
    base::{Error, ErrorKind, Result, Timestamp, disk},
    plan::KEY_TYPE_SETTING,
};

const MAGIC: &str = "tejo-checkpoint";
pub(super) const MANIFEST_VERSION: u32 = 2;
const MANIFEST: &str = "manifest";
pub(super) const COMMITTED: &str = "committed";
const STATE: &str = "state";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) id: u64,
    pub(super) pipeline: String,
    pub(super) taken: Timestamp,
    pub(super) key_groups: usize,
    /// Whether all input had ended.
    pub(super) finished: bool,
    /// Whether this is a savepoint that the user went back to, so that sinks may hold later output.
    pub(super) rewound: bool,
    pub(super) operators: BTreeMap<String, SavedOperator>,
    /// The resets that were asked for, and so have happened and must not happen again.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) resets: BTreeSet<String>,
    /// The ids that `drop_state` named when it was taken.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) drops: BTreeSet<String>,
    #[serde(default)]
    pub(super) lineage: Lineage,
    /// The format that it was read in.
    #[serde(skip)]
    pub(super) version: u32,
    /// The operators whose state the user has given up, which
    /// [`reconcile`](super::compatibility::reconcile) has taken out.
    #[serde(skip)]
    pub(super) given_up: BTreeSet<String>,
}

/// What each checkpoint takes over from the one before, whatever becomes of the operators.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// For a source whose state was given up: the first entry of its journal that has not been
    /// processed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) journals: BTreeMap<String, u64>,
    /// The dead letters that were sent in again.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) resent: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedOperator {
    pub(super) kind: String,
    #[serde(rename = "meaning")]
    pub(super) fingerprint: BTreeMap<String, String>,
    #[serde(rename = "incidental")]
    pub(super) discardable: bool,
    pub(super) ended: bool,
    pub(super) journal: Option<u64>,
    pub(super) parts: Vec<StatePart>,
    /// It has given results for the event time before this, so an earlier record is late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) closed_until: Option<i64>,
    /// Whether it gave results because its input had ended, and would give them again after new
    /// input.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) gave_final_results: bool,
    /// For a sink: the files that it can go on with only as they were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) outputs: Vec<OutputFingerprint>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StatePart {
    pub(super) offset: usize,
    pub(super) length: usize,
    checksum: String,
    /// In a cluster, the object that a node has put it in, instead of the checkpoint's own file of
    /// state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) object: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) files: Vec<FileMeta>,
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

impl StatePart {
    /// The part that begins at `offset`, which is moved past it.
    pub(super) fn next(bytes: &[u8], offset: &mut usize) -> Self {
        *offset += bytes.len();
        Self {
            object: None,
            files: Vec::new(),
            offset: *offset - bytes.len(),
            length: bytes.len(),
            checksum: checksum(bytes),
        }
    }

    pub(super) fn with_files(self, files: Vec<FileMeta>) -> Self {
        Self { files, ..self }
    }

    pub(super) fn size(&self) -> u64 {
        self.length as u64 + self.files.iter().map(|file| file.bytes).sum::<u64>()
    }

    pub(super) fn has_same_bytes(&self, other: &Self) -> bool {
        (self.length, &self.checksum) == (other.length, &other.checksum)
    }

    /// Its bytes, out of those of its file from `start` on.
    pub(super) fn take(
        &self,
        file: &Bytes,
        start: usize,
        operator: &str,
        place: &Path,
    ) -> Result<Bytes> {
        let range = self.offset - start..(self.offset - start).saturating_add(self.length);
        match file
            .get(range.clone())
            .is_some_and(|bytes| checksum(bytes) == self.checksum)
        {
            true => Ok(file.slice(range)),
            false => Err(damaged(
                place,
                format_args!("the state of operator `{operator}` does not match its checksum"),
            )),
        }
    }
}

/// Damage is a permanent error. A format from a later release is a usage error, and never a reason
/// to fall back.
pub(crate) fn damaged(folder: &Path, how: impl std::fmt::Display) -> Error {
    Error::permanent(format!(
        "{folder} is damaged: {how}",
        folder = folder.display()
    ))
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    fs::read(folder.join(name)).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::NotFound => {
            damaged(folder, format_args!("its file `{name}` is missing"))
        }
        _ => Error::new(
            ErrorKind::Retryable,
            Error::file("read", &folder.join(name), &cause),
        ),
    })
}

impl Manifest {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        Self::parse(&read(folder, MANIFEST)?, folder)
    }

    pub(super) fn parse(bytes: &[u8], folder: &Path) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        let (header, json) = text.split_once('\n').unwrap_or_default();
        let (version, stated) = match header.split(' ').collect::<Vec<_>>()[..] {
            [MAGIC, version, stated] => (version.parse().unwrap_or(0_u32), stated),
            _ => (0, ""),
        };
        if version == 0 || stated != checksum(json.as_bytes()) {
            return Err(damaged(folder, "its manifest does not match its checksum"));
        }
        if version > MANIFEST_VERSION {
            return Err(Error::usage(format!(
                "{folder} has format version {version}, and this program reads up to \
                 {MANIFEST_VERSION}; use a newer one",
                folder = folder.display()
            )));
        }
        let mut manifest: Self =
            serde_json::from_str(json).map_err(|cause| damaged(folder, cause))?;
        manifest.version = version;
        // Format 1 kept no keyed state past the end of input, and no note of what an actor had
        // given at that end.
        for saved in manifest
            .operators
            .values_mut()
            .filter(|saved| version == 1 && saved.ended)
        {
            saved.gave_final_results =
                saved.kind == "actor" || saved.fingerprint.contains_key(KEY_TYPE_SETTING);
        }
        let is_sound = manifest
            .files()
            .all(|file| files::epoch_of(&file.name).is_some());
        if is_sound {
            Ok(manifest)
        } else {
            Err(damaged(folder, "it lists a file that is none of Tejo's"))
        }
    }

    fn parts(&self) -> impl Iterator<Item = &StatePart> {
        self.operators.values().flat_map(|operator| &operator.parts)
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &FileMeta> {
        self.parts().flat_map(|part| &part.files)
    }

    /// The first entry of a source's journal that this checkpoint does not cover.
    pub(super) fn journal_position(&self, source: &str) -> Option<u64> {
        self.operators.get(source)?.journal
    }

    /// Each journaled source, with the first entry that this checkpoint does not cover.
    pub(super) fn journal_positions(&self) -> impl Iterator<Item = (&String, u64)> {
        self.operators
            .iter()
            .filter_map(|(source, saved)| Some((source, saved.journal?)))
    }

    /// Turns the manifest of a savepoint into that of the next checkpoint, which goes back to it.
    /// `latest` is the number of the pipeline's latest checkpoint, if it has one.
    pub(super) fn rewind_after(&mut self, latest: Option<u64>) {
        self.id = latest.unwrap_or(self.id) + 1;
        self.rewound = true;
    }

    /// Its size, without the files that it shares with the one before.
    pub(super) fn bytes_after(&self, before: Option<&Self>) -> u64 {
        let mut seen: HashSet<_> = before
            .into_iter()
            .flat_map(Self::files)
            .map(|file| &file.name)
            .collect();
        let files = self
            .files()
            .filter(|file| seen.insert(&file.name))
            .map(|file| file.bytes);
        files
            .chain(self.parts().map(|part| part.length as u64))
            .sum()
    }

    /// Whether it would say the same as the one before.
    pub(super) fn repeats(&self, latest: &Self) -> bool {
        let has_same_state = latest.operators == self.operators && latest.lineage == self.lineage;
        let has_same_settings = latest.resets == self.resets && latest.drops == self.drops;
        has_same_state && has_same_settings && latest.finished == self.finished && !latest.rewound
    }

    pub(super) fn text(&self) -> Result<String> {
        let json = serde_json::to_string_pretty(self).map_err(Error::permanent)?;
        Ok(format!(
            "{MAGIC} {MANIFEST_VERSION} {checksum}\n{json}",
            checksum = checksum(json.as_bytes())
        ))
    }

    /// Writes the checkpoint under a scratch name, and then publishes it with one rename. `attach`
    /// adds what else belongs in its folder.
    pub(super) fn write(
        &self,
        folder: &Path,
        state: &[Bytes],
        attach: impl FnOnce(&Path) -> Result,
    ) -> Result {
        let text = self.text()?;
        let scratch = disk::scratch_name(folder);
        let written = (|| {
            fs::create_dir_all(&scratch).map_err(disk::failed("create", &scratch))?;
            disk::write(&scratch.join(STATE), state.iter().map(|bytes| &bytes[..]))?;
            disk::write(&scratch.join(MANIFEST), [text.as_bytes()])?;
            attach(&scratch)?;
            disk::sync(&scratch)?;
            disk::rename(&scratch, folder)
        })();
        // On a full disk, the space is worth more than the fragment.
        written.inspect_err(|_| drop(disk::remove_scratch(&scratch)))
    }
}

/// A checkpoint that was read whole and matched its checksums.
pub(crate) struct Checkpoint {
    pub(super) manifest: Manifest,
    /// Whether all sinks are known to have committed it.
    pub(crate) committed: bool,
    /// By operator and instance. In a cluster, those that a node does not need are empty.
    pub(crate) parts: BTreeMap<String, Vec<Bytes>>,
}

/// The folder of a checkpoint's files. A savepoint has its own, and checkpoints share that of their
/// state folder.
pub(super) fn files_of(checkpoint: &Path) -> PathBuf {
    let own = checkpoint.join(KEYED);
    let root = checkpoint.ancestors().nth(2);
    root.filter(|_| !own.is_dir())
        .map_or(own, |root| root.join(KEYED))
}

impl Checkpoint {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let manifest = Manifest::read(folder)?;
        let state = Bytes::from(read(folder, STATE)?);
        let files = files_of(folder);
        let is_there = |file: &&FileMeta| {
            files
                .join(&file.name)
                .metadata()
                .is_ok_and(|found| found.len() == file.bytes)
        };
        if let Some(file) = manifest.files().find(|file| !is_there(file)) {
            return Err(damaged(
                folder,
                format_args!(
                    "{} is missing or cut short",
                    files.join(&file.name).display()
                ),
            ));
        }
        let parts = manifest.operators.iter().map(|(id, operator)| {
            Ok((
                id.clone(),
                operator
                    .parts
                    .iter()
                    .map(|part| part.take(&state, 0, id, folder))
                    .collect::<Result<_>>()?,
            ))
        });
        Ok(Self {
            parts: parts.collect::<Result<_>>()?,
            manifest,
            committed: folder.join(COMMITTED).exists(),
        })
    }

    /// The manifest and the one file of state of a copy that refers to nothing else.
    pub(super) fn flatten(mut self) -> (Manifest, Vec<Bytes>) {
        let mut offset = 0;
        for (saved, parts) in self
            .manifest
            .operators
            .values_mut()
            .zip(self.parts.values())
        {
            for (part, bytes) in saved.parts.iter_mut().zip(parts) {
                *part = StatePart {
                    files: std::mem::take(&mut part.files),
                    ..StatePart::next(bytes, &mut offset)
                };
            }
        }
        (self.manifest, self.parts.into_values().flatten().collect())
    }
}
