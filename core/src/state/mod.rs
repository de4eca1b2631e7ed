//! State that outlives a process: snapshots, the checkpoints that hold them, and journals.

mod compatibility;
pub mod disk;
mod folder;
mod journal;
mod manifest;
mod shape;
mod snapshot;
mod store;

pub use folder::{CheckpointInfo, JournalInfo, StateFolder};
pub(crate) use journal::Journal;
pub(crate) use manifest::{Checkpoint, Draft};
pub(crate) use shape::shape_of;
pub use snapshot::{Restored, Snapshot};
pub(crate) use store::Store;
