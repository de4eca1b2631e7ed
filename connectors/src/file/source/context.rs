//! What all files of one source share, also with the threads that read them.

use std::sync::Arc;

use tejo_core::engine::Sandbox;

use super::siblings::SiblingCache;

/// What a source does at the end of a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadMode {
    /// Each file is read to its present end, and then the source ends.
    Once,
    /// One file is followed as it grows and is rotated.
    FollowFile,
    /// All files below a folder are followed, also those that appear later.
    FollowFolder,
}

pub(super) struct ReadContext {
    pub(super) mode: ReadMode,
    /// The sandbox in which each file must be when it is opened, if the job runs on a server.
    pub(super) sandbox: Option<Arc<Sandbox>>,
    pub(super) siblings: SiblingCache,
}

impl ReadContext {
    pub(super) fn new(mode: ReadMode, sandbox: Option<Arc<Sandbox>>) -> Self {
        Self {
            mode,
            sandbox,
            siblings: SiblingCache::default(),
        }
    }
}
