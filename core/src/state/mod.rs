//! State that outlives a process: snapshots, the checkpoints that hold them, and journals.

mod backend;
mod cluster;
mod compatibility;
mod files;
mod fingerprint;
mod journal;
mod local;
mod manifest;
mod savepoint;
mod snapshot;

pub(crate) use backend::Store;
pub(crate) use cluster::{CheckpointPointer, ClusterDeadLetterSink};
pub use cluster::{
    CheckpointStore, ClusterStorage, Fence, MetadataEntry, MetadataStore, ObjectStorage,
};
pub(crate) use compatibility::{RecoveryInfo, RecoveryOptions};
pub(crate) use files::StateDirectory;
pub use files::{FileRef, StateFiles};
pub use fingerprint::FileFingerprint;
pub(crate) use fingerprint::OutputFingerprint;
pub(crate) use journal::Journal;
pub(crate) use local::LockedFolder;
pub use local::{CheckpointInfo, JournalInfo, StateFolder};
pub(crate) use manifest::{Checkpoint, Lineage, PendingCheckpoint, StateContent, TaskSnapshot};
pub(crate) use snapshot::PreCommitAction;
pub use snapshot::{Restored, Snapshot};
