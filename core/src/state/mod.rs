//! State that outlives a process: snapshots, the checkpoints that hold them, and journals.

mod archive;
mod compatibility;
mod depot;
pub mod disk;
mod folder;
mod held;
mod journal;
mod manifest;
mod mark;
mod savepoint;
mod segments;
mod shape;
mod snapshot;
mod store;

pub(crate) use archive::{CheckpointPointer, ClusterDeadLetterSink};
pub use archive::{
    CheckpointStore, ClusterStorage, Fence, MetadataEntry, MetadataStore, ObjectStorage,
};
pub(crate) use compatibility::{RecoveryInfo, RecoveryOptions};
pub(crate) use depot::{FileMeta, StateDirectory};
pub use depot::{FileRef, StateFiles};
pub use folder::{CheckpointInfo, JournalInfo, StateFolder};
pub(crate) use held::LockedFolder;
pub(crate) use journal::Journal;
pub(crate) use manifest::{Checkpoint, Lineage, PendingCheckpoint, StateContent, TaskSnapshot};
pub use mark::FileFingerprint;
pub(crate) use mark::OutputFingerprint;
pub use shape::added_field;
pub(crate) use shape::shape_of;
pub(crate) use snapshot::PreCommitAction;
pub use snapshot::{Restored, Snapshot};
pub(crate) use store::Store;
