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

pub(crate) use archive::{CheckpointPointer, LetterSink};
pub use archive::{
    CheckpointStore, ClusterStorage, Fence, MetadataEntry, MetadataStore, ObjectStorage,
};
pub(crate) use compatibility::{Resumed, Resumption};
pub(crate) use depot::{FileMeta, StateDirectory};
pub use depot::{FileRef, StateFiles};
pub use folder::{CheckpointInfo, JournalInfo, StateFolder};
pub(crate) use held::HeldFolder;
pub(crate) use journal::Journal;
pub(crate) use manifest::{Checkpoint, Content, Contribution, Draft, Lineage};
pub use mark::FileFingerprint;
pub(crate) use mark::OutputMark;
pub use shape::added_field;
pub(crate) use shape::shape_of;
pub(crate) use snapshot::Chore;
pub use snapshot::{Restored, Snapshot};
pub(crate) use store::Store;
