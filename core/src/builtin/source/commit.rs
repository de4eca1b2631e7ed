//! The position that a source is told to commit after a checkpoint.
//!
//! # Invariants
//!
//! - A position is committed only after the checkpoint that covers it is published. A source
//!   acknowledges records when it commits, so an earlier commit could lose them.

use bytes::Bytes;

use super::reader::ReaderPosition;
use crate::{base::Result, channel::Barrier};

#[derive(Default)]
pub(super) enum PendingCommit {
    #[default]
    Nothing,
    /// The position at the latest barrier, whose checkpoint is not published yet.
    Prepared(Bytes),
    /// A position that may be committed as soon as no read is under way.
    Published(Bytes),
}

impl PendingCommit {
    pub(super) fn is_pending(&self) -> bool {
        !matches!(self, Self::Nothing)
    }

    /// Notes the position at which a barrier passes the source.
    pub(super) fn prepare(&mut self, position: &ReaderPosition, barrier: Barrier) -> Result {
        // A commit that still waits for the read to return is as good as this one would be.
        if barrier.last || !matches!(self, Self::Published(_)) {
            *self = Self::Prepared(position.encode()?);
        }
        Ok(())
    }

    /// Notes that the checkpoint of the latest barrier is published.
    pub(super) fn publish(&mut self) {
        if let Self::Prepared(position) = self {
            *self = Self::Published(std::mem::take(position));
        }
    }

    /// Takes the position, if it may be committed.
    pub(super) fn take_published(&mut self) -> Option<Bytes> {
        let Self::Published(position) = self else {
            return None;
        };
        let position = std::mem::take(position);
        *self = Self::Nothing;
        Some(position)
    }
}
