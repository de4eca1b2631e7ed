//! Routes an output's batches onto its channels, and holds back what has no credit yet.
//!
//! An [`OutputRouter`] has one [`EdgeWriter`] for each consumer of the output. The edge writer
//! decides which of the consumer's instances gets which records, by the edge's route and its
//! [`Sequencing`](crate::plan::Sequencing).
//!
//! # Invariants
//!
//! - Sending never waits. What has no credit goes into the edge's *backlog*, and the actor waits
//!   for [`OutputRouter::poll_clear`] before it takes more input.
//! - The backlog is sent strictly from its front. A barrier needs no credit, but still never
//!   overtakes a batch that waits for one.

mod edge_writer;
#[cfg(test)]
mod tests;

use std::task::{Context, Poll};

pub(crate) use edge_writer::EdgeWriter;

use super::{Barrier, ChannelMessage, Packet, TableLoad, in_flight::InFlightPermit};
use crate::plan::{BatchCopier, TableRole};

/// Sends one output of one actor to all its consumers.
#[derive(Default)]
pub(crate) struct OutputRouter {
    /// One writer for each consumer.
    pub(crate) edges: Vec<EdgeWriter>,
    /// Copies batches. The planner refuses an output that has several consumers and no copier.
    pub(crate) copier: Option<BatchCopier>,
}

impl OutputRouter {
    /// Sends a packet to every consumer. `direct_targets` holds the instance that the operator
    /// chose for each record, if it chose any.
    pub(crate) fn send(
        &mut self,
        packet: Packet,
        direct_targets: &[u32],
        permit: Option<InFlightPermit>,
    ) {
        let Some((last_edge, other_edges)) = self.edges.split_last_mut() else {
            return;
        };

        for edge in other_edges {
            let batch = match (&packet.batch, self.copier) {
                (Some(batch), Some(copy)) => Some(copy(batch)),
                _ => None,
            };
            edge.send(Packet { batch, ..packet }, direct_targets, permit.clone());
        }
        last_edge.send(packet, direct_targets, permit);
    }

    pub(crate) fn send_barrier(&mut self, barrier: Barrier) {
        for edge in &mut self.edges {
            edge.send_to_all(|| ChannelMessage::Barrier(barrier));
        }
    }

    /// Tells the consumers that lead to a table that its initial contents have been sent.
    pub(crate) fn send_table_load(&mut self, load: TableLoad) {
        for edge in &mut self.edges {
            if edge.table_role != TableRole::None {
                edge.send_to_all(|| ChannelMessage::Loaded(load));
            }
        }
    }

    pub(crate) fn send_end(&mut self) {
        for edge in &mut self.edges {
            edge.send_to_all(|| ChannelMessage::End);
        }
    }

    /// Whether nothing waits for credit.
    pub(crate) fn is_clear(&self) -> bool {
        !self.edges.iter().any(EdgeWriter::has_backlog)
    }

    /// Sends what has credit now, and is ready once everything has been sent.
    pub(crate) fn poll_clear(&mut self, cx: &Context<'_>) -> Poll<()> {
        for edge in &mut self.edges {
            if edge.has_backlog() {
                // The waker comes first, so that a credit that returns meanwhile is not missed.
                edge.wake_on_credit(cx.waker());
                edge.send_backlog();
            }
        }

        if self.is_clear() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}
