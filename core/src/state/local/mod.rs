//! State in a folder.

mod locked_folder;
mod sled_journal;
mod state_folder;

pub(crate) use locked_folder::{LockedFolder, savepoint_exists};
pub(crate) use sled_journal::SledJournal;
pub use state_folder::{CheckpointInfo, JournalInfo, StateFolder};
