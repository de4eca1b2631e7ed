//! The stored form of a checkpoint: a folder with a manifest and a file of state.
//!
//! The manifest's first line is `tejo-checkpoint VERSION CHECKSUM`, and the rest is the JSON that the checksum
//! covers. It lists each instance's part of the state file with a checksum of its own. Checksums are XXH3-64.

use std::{collections::BTreeMap, fs, path::Path};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Snapshot, disk, snapshot::Chore};
use crate::{Error, ErrorKind, Result, Timestamp, data::KEY_GROUPS, graph::PlannedNode};

const MAGIC: &str = "tejo-checkpoint";
const VERSION: u32 = 1;
const MANIFEST: &str = "manifest";
pub(super) const COMMITTED: &str = "committed";
const STATE: &str = "state";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) id: u64,
    pub(crate) pipeline: String,
    pub(crate) taken: Timestamp,
    pub(crate) key_groups: usize,
    /// Whether all input had ended.
    pub(crate) finished: bool,
    /// Whether this is a savepoint that the user went back to, so that sinks may hold later output.
    pub(crate) rewound: bool,
    pub(crate) operators: BTreeMap<String, SavedOperator>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedOperator {
    pub(crate) kind: String,
    pub(crate) meaning: BTreeMap<String, String>,
    pub(crate) incidental: bool,
    pub(crate) ended: bool,
    pub(crate) journal: Option<u64>,
    pub(crate) parts: Vec<Part>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    offset: usize,
    pub(crate) length: usize,
    checksum: String,
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

/// Damage is a permanent error. A format from a later release is a usage error, and never a reason to fall back.
fn damaged(folder: &Path, how: impl std::fmt::Display) -> Error {
    Error::permanent(format!("{folder} is damaged: {how}", folder = folder.display()))
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    fs::read(folder.join(name)).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::NotFound => damaged(folder, format_args!("its file `{name}` is missing")),
        _ => Error::new(ErrorKind::Retryable, Error::file("read", &folder.join(name), &cause)),
    })
}

impl Manifest {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let text = String::from_utf8_lossy(&read(folder, MANIFEST)?).into_owned();
        let (header, json) = text.split_once('\n').unwrap_or_default();
        let (version, stated) = match header.split(' ').collect::<Vec<_>>()[..] {
            [MAGIC, version, stated] => (version.parse().unwrap_or(0_u32), stated),
            _ => (0, ""),
        };
        if version == 0 || stated != checksum(json.as_bytes()) {
            return Err(damaged(folder, "its manifest does not match its checksum"));
        }
        if version > VERSION {
            return Err(Error::usage(format!(
                "{folder} has format version {version}, and this program reads up to {VERSION}; use a newer one",
                folder = folder.display()
            )));
        }
        serde_json::from_str(json).map_err(|cause| damaged(folder, cause))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.operators.values().flat_map(|operator| &operator.parts).map(|part| part.length as u64).sum()
    }

    /// Writes the checkpoint under a scratch name, and then publishes it with one rename.
    pub(super) fn write<'a>(&self, folder: &Path, state: impl IntoIterator<Item = &'a [u8]>) -> Result {
        let json = serde_json::to_string_pretty(self).map_err(Error::permanent)?;
        let header = format!("{MAGIC} {VERSION} {checksum}\n", checksum = checksum(json.as_bytes()));
        let scratch = disk::scratch_name(folder);
        let written = (|| {
            fs::create_dir_all(&scratch).map_err(disk::failed("create", &scratch))?;
            disk::write(&scratch.join(STATE), state)?;
            disk::write(&scratch.join(MANIFEST), [header.as_bytes(), json.as_bytes()])?;
            disk::sync(&scratch)?;
            disk::rename(&scratch, folder)
        })();
        // On a full disk, the space is worth more than the fragment.
        written.inspect_err(|_| drop(disk::remove_scratch(&scratch)))
    }
}

/// A checkpoint that was read whole and matched its checksums.
pub(crate) struct Checkpoint {
    pub(crate) manifest: Manifest,
    /// Whether all sinks are known to have committed it.
    pub(crate) committed: bool,
    state: Bytes,
}

impl Checkpoint {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let (manifest, state) = (Manifest::read(folder)?, Bytes::from(read(folder, STATE)?));
        for (id, operator) in &manifest.operators {
            for part in &operator.parts {
                let bytes = state.get(part.offset..part.offset.saturating_add(part.length));
                if bytes.is_none_or(|bytes| checksum(bytes) != part.checksum) {
                    return Err(damaged(
                        folder,
                        format_args!("the state of operator `{id}` does not match its checksum"),
                    ));
                }
            }
        }
        Ok(Self { manifest, committed: folder.join(COMMITTED).exists(), state })
    }

    pub(super) fn bytes_of(&self, part: &Part) -> Bytes {
        self.state.slice(part.offset..part.offset + part.length)
    }

    pub(super) fn write(&self, folder: &Path) -> Result {
        self.manifest.write(folder, [&self.state[..]])
    }
}

/// A checkpoint that is being put together.
pub(crate) struct Draft {
    pub(super) manifest: Manifest,
    pub(super) parts: Vec<(String, Vec<u8>)>,
    pub(super) chores: Vec<Chore>,
}

impl Draft {
    pub(crate) fn new(id: u64, pipeline: &str, taken: Timestamp, finished: bool) -> Self {
        let (pipeline, operators) = (pipeline.to_owned(), BTreeMap::new());
        let manifest = Manifest { id, pipeline, taken, key_groups: KEY_GROUPS, finished, rewound: false, operators };
        Self { manifest, parts: Vec::new(), chores: Vec::new() }
    }

    /// Adds the next instance of an operator.
    pub(crate) fn add(&mut self, node: &PlannedNode, snapshot: Snapshot, ended: bool) {
        let spec = &node.def.spec;
        if !spec.stateful {
            return;
        }
        let saved = self.manifest.operators.entry(node.id.clone()).or_insert_with(|| SavedOperator {
            kind: spec.kind.to_owned(),
            meaning: spec.meaning.clone(),
            incidental: spec.incidental,
            ended: true,
            journal: snapshot.journal,
            parts: Vec::new(),
        });
        saved.ended &= ended;
        self.parts.push((node.id.clone(), snapshot.bytes));
        self.chores.extend(snapshot.chores);
    }

    /// Lists the parts in the manifest. Checksumming is work for the writer's thread.
    pub(super) fn seal(&mut self) {
        let mut offset = 0;
        for (id, bytes) in &self.parts {
            let part = Part { offset, length: bytes.len(), checksum: checksum(bytes) };
            self.manifest.operators.entry(id.clone()).and_modify(|saved| saved.parts.push(part));
            offset += bytes.len();
        }
    }
}
