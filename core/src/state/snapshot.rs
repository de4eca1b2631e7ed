//! One operator instance's state on its way into a checkpoint.

use serde::Serialize;

use super::{
    files::{FileMeta, FileRef},
    fingerprint::OutputFingerprint,
};
use crate::{base::Result, data::encode};

/// Slow work that a sink has left for another thread, and that must succeed before the checkpoint
/// is published.
pub(crate) type PreCommitAction = Box<dyn FnOnce() -> Result + Send>;

/// Runs the actions in order, up to the first that fails. It blocks.
pub(crate) fn run_pre_commit_actions(actions: Vec<PreCommitAction>) -> Result {
    for action in actions {
        action()?;
    }
    Ok(())
}

/// The state that an operator instance saves at a barrier: a list of values, and of files.
#[derive(Default)]
pub struct Snapshot {
    /// The encoded values, one after another.
    pub(crate) bytes: Vec<u8>,
    pub(crate) files: Vec<FileMeta>,
    /// These run off the actors' threads. The checkpoint is published only if they all succeed.
    pub(crate) pre_commit_actions: Vec<PreCommitAction>,
    /// For a journaled source: the first entry that the checkpoint does not cover.
    pub(crate) journal: Option<u64>,
    /// For a source: the dead letters that it has resent since the checkpoint before.
    pub(crate) resent: Vec<String>,
    /// For a sink: the files that it has written.
    pub(crate) outputs: Vec<OutputFingerprint>,
}

impl Snapshot {
    /// Adds a value. Keyed state is added as `(key, state)` pairs.
    pub fn put(&mut self, value: &impl Serialize) -> Result {
        encode(&mut self.bytes, value).map_err(|cause| cause.at("cannot save its state"))
    }

    /// Adds a file of this length. A snapshot that has files holds one value, which describes them.
    pub fn add_file(&mut self, file: &FileRef, bytes: u64) {
        self.files.push(FileMeta {
            name: file.name().to_owned(),
            bytes,
        });
    }
}
