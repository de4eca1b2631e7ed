//! State that outlives a process: snapshots, the checkpoints that hold them, and journals.
//!
//! The rest of the engine reaches stored state through [`StateBackend`] and [`Journal`]. `local`
//! implements them on a folder, and `cluster` on an object store. Both store the same manifest, and
//! fit it to a changed plan by the same rules.

mod backend;
mod checkpoint_info;
mod cluster;
mod compatibility;
mod files;
mod fingerprint;
mod journal;
mod local;
mod manifest;
mod pending;
mod savepoint;
mod snapshot;

pub(crate) use backend::{Recovery, StateBackend};
pub use checkpoint_info::CheckpointInfo;
pub(crate) use cluster::{CheckpointPointer, ClusterStateBackend};
pub use cluster::{
    CheckpointStore, ClusterStorage, Fence, MetadataEntry, MetadataStore, ObjectStorage,
};
pub(crate) use compatibility::{RecoveryInfo, RecoveryOptions};
pub(crate) use files::StateDirectory;
pub use files::{FileRef, StateFiles};
pub use fingerprint::FileFingerprint;
pub(crate) use fingerprint::OutputFingerprint;
pub(crate) use journal::Journal;
pub use local::{JournalInfo, StateFolder};
pub(crate) use local::{LocalStateBackend, journal_in_folder};
pub(crate) use manifest::{Checkpoint, Lineage};
pub(crate) use pending::{PendingCheckpoint, StateContent, TaskSnapshot};
pub(crate) use snapshot::{ClosedDownstream, PreCommitAction, SourceStart, run_pre_commit_actions};
pub use snapshot::{Restored, Snapshot};
