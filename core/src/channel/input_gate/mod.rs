//! An actor's input gate: it reads all incoming channels as one stream.
//!
//! The gate aligns barriers, takes the minimum of its channels' watermarks, and puts sequenced
//! packets back in order. It only queues and chooses; the actor calls [`InputGate::next`] whenever
//! it is ready for more.
//!
//! # Invariants
//!
//! - Messages of one channel are taken in the order in which they came.
//! - A channel that has delivered a barrier is not read until every other channel has delivered it
//!   too. The checkpoint thus covers exactly the records before the barrier, on all channels.
//! - On an edge that is read in sequence order, no packet of a sequence is taken before the last
//!   packet of the sequence before it, whichever channels the two came by.
//! - The watermark never falls. It is the minimum over the channels that have event time, and a
//!   channel that has ended does not hold it back. The channels of an edge that is read in sequence
//!   order count as one channel, because together they carry one ordered stream.
//! - The end of input is reported once, when the last channel has ended.

mod loading;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::VecDeque, ops::Range};

use super::{Barrier, ChannelMessage, Packet, Sequence, TableLoad, credit::Credit};
use crate::{
    base::{END_OF_TIME, NO_TIME},
    data::AnyBatch,
    plan::{PlannedEdge, Sequencing, TableRole},
};

/// All incoming channels of one actor. A channel's *slot* is its number at this gate.
#[derive(Default)]
pub(crate) struct InputGate {
    edges: Vec<InputEdge>,
    /// Indexed by slot.
    channels: Vec<InputChannel>,
    /// The slot at which the search for the next message starts, so that no channel starves.
    first_slot_to_try: usize,
    queued_messages: usize,
    channels_at_barrier: usize,
    ended_channels: usize,
    /// The highest watermark that any channel with event time has brought before its end.
    highest_watermark: Option<i64>,
}

/// What the channels of one edge have in common.
struct InputEdge {
    /// The number of the operator's input that the edge feeds.
    input: usize,
    sequencing: Sequencing,
    has_event_time: bool,
    table_role: TableRole,
    priority: i8,
    slots: Range<usize>,
    /// The sequence number that is due, if the edge is read in sequence order.
    next_sequence: u64,
    /// The distance from one of this instance's sequence numbers to its next.
    sequence_step: u64,
    watermark: i64,
}

impl InputEdge {
    fn is_read_in_sequence_order(&self) -> bool {
        matches!(self.sequencing, Sequencing::Merge | Sequencing::Rescale)
    }
}

struct InputChannel {
    /// An index into [`InputGate::edges`].
    edge: usize,
    queue: VecDeque<QueuedMessage>,
    /// Whether the channel has delivered a barrier that another channel has not.
    is_at_barrier: bool,
    has_ended: bool,
    /// What the channel has said of the table that it leads to.
    load: Option<TableLoad>,
    watermark: i64,
}

impl InputChannel {
    fn next_message(&self) -> Option<&ChannelMessage> {
        self.queue.front().map(|queued| &queued.message)
    }
}

struct QueuedMessage {
    message: ChannelMessage,
    credit: Option<Credit>,
}

/// What the actor must handle next.
pub(crate) enum InputEvent {
    /// A batch, the end of a sequence, or both.
    Records {
        /// The number of the operator's input.
        input: usize,
        batch: Option<AnyBatch>,
        /// The sequence number that the actor must pass on with its results.
        sequence: Option<Sequence>,
        /// The actor drops the credit when it has processed the batch.
        credit: Option<Credit>,
    },
    /// A channel moved, but there is nothing to process. The watermark may have risen.
    Progress,
    /// The barrier has come on all channels.
    Barrier(Barrier),
    /// All channels have ended.
    End,
}

impl InputGate {
    /// Adds the channels of one edge, and returns the slot of the first. The gate belongs to
    /// instance `instance` of an operator that has `instances`.
    pub(crate) fn add(
        &mut self,
        edge: &PlannedEdge,
        channels: usize,
        instance: usize,
        instances: usize,
    ) -> usize {
        let first_slot = self.channels.len();
        for _ in 0..channels {
            self.channels.push(InputChannel {
                edge: self.edges.len(),
                queue: VecDeque::new(),
                is_at_barrier: false,
                has_ended: false,
                load: None,
                watermark: NO_TIME,
            });
        }

        // After a rescale, instance `i` of `n` gets only the sequences `i`, `i + n`, and so on.
        let is_rescaled = edge.sequencing == Sequencing::Rescale;
        self.edges.push(InputEdge {
            input: edge.input,
            sequencing: edge.sequencing,
            has_event_time: edge.has_event_time,
            table_role: edge.table_role,
            priority: edge.route.priority,
            slots: first_slot..self.channels.len(),
            next_sequence: if is_rescaled { instance as u64 } else { 0 },
            sequence_step: if is_rescaled { instances as u64 } else { 1 },
            watermark: NO_TIME,
        });
        first_slot
    }

    /// Queues a message that has come on the channel in `slot`.
    pub(crate) fn push(&mut self, slot: usize, message: ChannelMessage, credit: Option<Credit>) {
        let queue = &mut self.channels[slot].queue;

        // No credit bounds bare watermarks, so each is folded into the packet queued before it.
        if let ChannelMessage::Packet(packet) = &message
            && !packet.needs_credit()
            && let Some(newest) = queue.back_mut()
            && let ChannelMessage::Packet(previous) = &mut newest.message
        {
            previous.watermark = previous.watermark.max(packet.watermark);
            return;
        }

        queue.push_back(QueuedMessage { message, credit });
        self.queued_messages += 1;
    }

    /// The lowest watermark of the inputs that have event time.
    pub(crate) fn watermark(&self) -> i64 {
        self.edges
            .iter()
            .filter(|edge| edge.has_event_time)
            .map(|edge| edge.watermark)
            .min()
            .unwrap_or(NO_TIME)
    }

    /// Takes the next message. Returns `None` if all queues are empty, or must wait for a barrier
    /// or for an earlier sequence.
    pub(crate) fn next(&mut self) -> Option<InputEvent> {
        if self.queued_messages == 0 {
            return None;
        }
        let slot = self.choose_slot()?;
        if self.catch_up_before_end(slot) {
            return Some(InputEvent::Progress);
        }

        self.first_slot_to_try = (slot + 1) % self.channels.len();
        self.queued_messages -= 1;
        let QueuedMessage { message, credit } = self.channels[slot].queue.pop_front()?;
        Some(match message {
            ChannelMessage::Packet(packet) => self.take_packet(slot, packet, credit),
            ChannelMessage::Barrier(barrier) => self.take_barrier(slot, barrier),
            ChannelMessage::Loaded(load) => self.take_load(slot, load),
            ChannelMessage::End => self.take_end(slot),
        })
    }

    /// The readable channel with the highest priority. Among equals, the choice is round-robin.
    fn choose_slot(&self) -> Option<usize> {
        let first = self.first_slot_to_try;
        let slots = (first..self.channels.len()).chain(0..first);
        slots
            .filter(|&slot| self.is_readable(&self.channels[slot]))
            .min_by_key(|&slot| Reverse(self.edge_of(&self.channels[slot]).priority))
    }

    fn edge_of(&self, channel: &InputChannel) -> &InputEdge {
        &self.edges[channel.edge]
    }

    /// Whether the channel has a message that may be taken now.
    fn is_readable(&self, channel: &InputChannel) -> bool {
        if channel.is_at_barrier {
            return false;
        }
        let Some(message) = channel.next_message() else {
            return false;
        };

        let edge = self.edge_of(channel);
        if edge.is_read_in_sequence_order()
            && let ChannelMessage::Packet(packet) = message
            && let Some(sequence) = packet.sequence
        {
            return sequence.number == edge.next_sequence;
        }
        true
    }

    /// Just before the last channel with event time ends, raises the watermark to the highest that
    /// any channel has brought. The last watermark before the end then does not depend on the order
    /// in which channels end. Returns whether the watermark has risen.
    fn catch_up_before_end(&mut self, slot: usize) -> bool {
        let channel = &self.channels[slot];
        if !matches!(channel.next_message(), Some(ChannelMessage::End)) {
            return false;
        }
        let Some(highest) = self.highest_watermark else {
            return false;
        };
        if highest <= self.watermark() || !self.is_last_to_bound_watermark(channel) {
            return false;
        }

        for edge in &mut self.edges {
            edge.watermark = edge.watermark.max(highest);
        }
        true
    }

    /// Whether this is the only channel that has event time and has not ended.
    fn is_last_to_bound_watermark(&self, channel: &InputChannel) -> bool {
        let bounds_watermark =
            |channel: &&InputChannel| self.edge_of(channel).has_event_time && !channel.has_ended;
        bounds_watermark(&channel) && self.channels.iter().filter(bounds_watermark).count() == 1
    }

    fn take_packet(&mut self, slot: usize, packet: Packet, credit: Option<Credit>) -> InputEvent {
        self.raise_watermark(slot, packet.watermark);

        let edge = &mut self.edges[self.channels[slot].edge];
        if packet.ends_sequence() {
            edge.next_sequence += edge.sequence_step;
        }

        // A merge has restored the order, so the sequence numbers go no further.
        let sequence = match edge.sequencing {
            Sequencing::Merge => None,
            _ => packet.sequence,
        };
        if packet.batch.is_none() && sequence.is_none() {
            return InputEvent::Progress;
        }
        InputEvent::Records {
            input: edge.input,
            batch: packet.batch,
            sequence,
            credit,
        }
    }

    fn take_barrier(&mut self, slot: usize, barrier: Barrier) -> InputEvent {
        self.channels[slot].is_at_barrier = true;
        self.channels_at_barrier += 1;
        if self.channels_at_barrier < self.channels.len() {
            return InputEvent::Progress;
        }

        self.channels_at_barrier = 0;
        for channel in &mut self.channels {
            channel.is_at_barrier = false;
        }
        InputEvent::Barrier(barrier)
    }

    fn take_end(&mut self, slot: usize) -> InputEvent {
        self.channels[slot].has_ended = true;
        self.raise_watermark(slot, END_OF_TIME);

        self.ended_channels += 1;
        if self.ended_channels == self.channels.len() {
            InputEvent::End
        } else {
            InputEvent::Progress
        }
    }

    /// Raises the watermark of a channel, and with it that of the channel's edge.
    fn raise_watermark(&mut self, slot: usize, watermark: i64) {
        let channel = &mut self.channels[slot];
        if watermark <= channel.watermark {
            return;
        }
        channel.watermark = watermark;

        let edge = &mut self.edges[channel.edge];
        if edge.has_event_time && watermark != END_OF_TIME {
            self.highest_watermark = self.highest_watermark.max(Some(watermark));
        }

        // Sequences that are taken in order are one stream, whichever channels they come by. The
        // end of one channel is not the end of that stream.
        let edge_watermark = if edge.is_read_in_sequence_order() && !channel.has_ended {
            watermark
        } else {
            let channels = &self.channels[edge.slots.clone()];
            let watermarks = channels.iter().map(|channel| channel.watermark);
            watermarks.min().unwrap_or(watermark)
        };
        edge.watermark = edge.watermark.max(edge_watermark);
    }
}
