//! Tracks the dead letters that go in again at a source, until a checkpoint covers them.
//!
//! # Invariants
//!
//! - Whoever sent a record in is answered only after a checkpoint that covers it is published.
//! - That checkpoint lists the letter, so the list and the record's effects are saved together.

use tokio::sync::oneshot;

use crate::{base::Result, data::Resend};

#[derive(Default)]
pub(super) struct ResendTracker {
    /// The dead letters to give as soon as the deployment runs.
    pub(super) at_start: Vec<Resend>,
    /// The letters that were given since the last snapshot.
    unsaved_letters: Vec<String>,
    /// The requests whose records no barrier has followed yet.
    awaiting_barrier: Vec<oneshot::Sender<Result>>,
    /// The requests whose records are in the checkpoint under way.
    awaiting_commit: Vec<oneshot::Sender<Result>>,
}

impl ResendTracker {
    /// Notes that the record of this letter has been sent downstream.
    pub(super) fn note_sent(&mut self, letter: String) {
        self.unsaved_letters.push(letter);
    }

    /// Answers a request once a checkpoint covers all that has been sent so far.
    pub(super) fn answer_after_checkpoint(&mut self, answer: oneshot::Sender<Result>) {
        self.awaiting_barrier.push(answer);
    }

    pub(super) fn on_barrier(&mut self) {
        self.awaiting_commit.append(&mut self.awaiting_barrier);
    }

    pub(super) fn take_unsaved_letters(&mut self) -> Vec<String> {
        std::mem::take(&mut self.unsaved_letters)
    }

    pub(super) fn on_commit(&mut self) {
        for answer in self.awaiting_commit.drain(..) {
            let _ = answer.send(Ok(()));
        }
    }
}
