//! An actor's incoming channels: which packet is next, what the watermark is, and when a barrier
//! has come on all.

use std::{collections::VecDeque, ops::Range};

use super::{Barrier, ChannelMessage, Packet, Sequence, credit::Credit};
use crate::{
    base::{END_OF_TIME, NO_TIME},
    data::AnyBatch,
    plan::{PlannedEdge, Sequencing},
};

#[derive(Default)]
pub(crate) struct InputGate {
    edges: Vec<InputEdge>,
    slots: Vec<InputChannel>,
    /// Where the search for the next packet starts, so that no channel starves.
    cursor: usize,
    queued: usize,
    aligned: usize,
    ended: usize,
    /// The highest watermark that any channel with event time has brought before its end.
    highest: Option<i64>,
}

struct InputEdge {
    input: usize,
    sequencing: Sequencing,
    timed: bool,
    priority: i8,
    slots: Range<usize>,
    next_sequence: u64,
    sequence_step: u64,
    watermark: i64,
}

impl InputEdge {
    fn takes_in_order(&self) -> bool {
        matches!(self.sequencing, Sequencing::Merge | Sequencing::Rescale)
    }
}

struct InputChannel {
    edge: usize,
    queue: VecDeque<(ChannelMessage, Option<Credit>)>,
    at_barrier: bool,
    ended: bool,
    watermark: i64,
}

pub(crate) enum InputEvent {
    Records {
        input: usize,
        batch: Option<AnyBatch>,
        sequence: Option<Sequence>,
        credit: Option<Credit>,
    },
    /// A channel moved, but there is nothing to process. The watermark may have risen.
    Progress,
    Barrier(Barrier),
    End,
}

impl InputGate {
    /// Adds the channels of one edge to instance `instance` of `instances`, and gives the slot of
    /// the first.
    pub(crate) fn add(
        &mut self,
        edge: &PlannedEdge,
        channels: usize,
        instance: usize,
        instances: usize,
    ) -> usize {
        let (next_sequence, sequence_step) = if edge.sequencing == Sequencing::Rescale {
            (instance as u64, instances as u64)
        } else {
            (0, 1)
        };
        let first = self.slots.len();
        let slot = |_| InputChannel {
            edge: self.edges.len(),
            queue: VecDeque::new(),
            at_barrier: false,
            ended: false,
            watermark: NO_TIME,
        };
        self.slots.extend((0..channels).map(slot));
        self.edges.push(InputEdge {
            input: edge.input,
            sequencing: edge.sequencing,
            timed: edge.timed,
            priority: edge.route.priority,
            slots: first..self.slots.len(),
            next_sequence,
            sequence_step,
            watermark: NO_TIME,
        });
        first
    }

    pub(crate) fn push(&mut self, slot: usize, message: ChannelMessage, credit: Option<Credit>) {
        let queue = &mut self.slots[slot].queue;
        if let (ChannelMessage::Packet(bare), Some((ChannelMessage::Packet(last), _))) =
            (&message, queue.back_mut())
            && !bare.needs_credit()
        {
            last.watermark = last.watermark.max(bare.watermark);
            return;
        }
        queue.push_back((message, credit));
        self.queued += 1;
    }

    /// The lowest watermark of the inputs that have event time.
    pub(crate) fn watermark(&self) -> i64 {
        self.edges
            .iter()
            .filter(|edge| edge.timed)
            .map(|edge| edge.watermark)
            .min()
            .unwrap_or(NO_TIME)
    }

    fn is_ready(&self, slot: &InputChannel) -> bool {
        let edge = &self.edges[slot.edge];
        match slot.queue.front() {
            _ if slot.at_barrier => false,
            Some((
                ChannelMessage::Packet(Packet {
                    sequence: Some(sequence),
                    ..
                }),
                _,
            )) if edge.takes_in_order() => sequence.number == edge.next_sequence,
            front => front.is_some(),
        }
    }

    pub(crate) fn next(&mut self) -> Option<InputEvent> {
        if self.queued == 0 {
            return None;
        }
        let in_rotation = (self.cursor..self.slots.len()).chain(0..self.cursor);
        let ready = in_rotation.filter(|&slot| self.is_ready(&self.slots[slot]));
        let index =
            ready.min_by_key(|&slot| -i16::from(self.edges[self.slots[slot].edge].priority))?;
        if self.catch_up_before_end(index) {
            return Some(InputEvent::Progress);
        }
        self.cursor = (index + 1) % self.slots.len();
        self.queued -= 1;
        let (message, credit) = self.slots[index].queue.pop_front()?;
        Some(match message {
            ChannelMessage::Packet(packet) => self.take_packet(index, packet, credit),
            ChannelMessage::Barrier(barrier) => self.take_barrier(index, barrier),
            ChannelMessage::End => self.take_end(index),
        })
    }

    /// Just before the last channel with event time ends, raises the watermark to the highest that
    /// any has brought. The last watermark before the end then does not depend on the order in
    /// which channels end. Says whether it has risen.
    fn catch_up_before_end(&mut self, slot: usize) -> bool {
        if !matches!(
            self.slots[slot].queue.front(),
            Some((ChannelMessage::End, _))
        ) {
            return false;
        }
        let Some(highest) = self.highest.filter(|highest| *highest > self.watermark()) else {
            return false;
        };
        let is_open = |other: &InputChannel| self.edges[other.edge].timed && !other.ended;
        if !is_open(&self.slots[slot])
            || self.slots.iter().filter(|other| is_open(other)).count() > 1
        {
            return false;
        }
        for edge in &mut self.edges {
            edge.watermark = edge.watermark.max(highest);
        }
        true
    }

    fn take_packet(&mut self, slot: usize, packet: Packet, credit: Option<Credit>) -> InputEvent {
        let Packet {
            batch,
            sequence,
            watermark,
        } = packet;
        self.raise_watermark(slot, watermark);
        let edge = &mut self.edges[self.slots[slot].edge];
        if sequence.is_some_and(|sequence| sequence.last) {
            edge.next_sequence += edge.sequence_step;
        }
        let sequence = sequence.filter(|_| edge.sequencing != Sequencing::Merge);
        if batch.is_none() && sequence.is_none() {
            return InputEvent::Progress;
        }
        InputEvent::Records {
            input: edge.input,
            batch,
            sequence,
            credit,
        }
    }

    fn take_barrier(&mut self, slot: usize, barrier: Barrier) -> InputEvent {
        self.slots[slot].at_barrier = true;
        self.aligned += 1;
        if self.aligned < self.slots.len() {
            return InputEvent::Progress;
        }
        self.aligned = 0;
        for slot in &mut self.slots {
            slot.at_barrier = false;
        }
        InputEvent::Barrier(barrier)
    }

    fn take_end(&mut self, slot: usize) -> InputEvent {
        self.slots[slot].ended = true;
        self.raise_watermark(slot, END_OF_TIME);
        self.ended += 1;
        if self.ended == self.slots.len() {
            InputEvent::End
        } else {
            InputEvent::Progress
        }
    }

    fn raise_watermark(&mut self, slot: usize, watermark: i64) {
        if watermark <= self.slots[slot].watermark {
            return;
        }
        self.slots[slot].watermark = watermark;
        let edge = &mut self.edges[self.slots[slot].edge];
        if edge.timed && watermark != END_OF_TIME {
            self.highest = self.highest.max(Some(watermark));
        }
        let slots = &self.slots[edge.slots.clone()];
        // Turns taken in order are one stream, whichever channels they come by.
        let reached = if edge.takes_in_order() && !self.slots[slot].ended {
            watermark
        } else {
            slots
                .iter()
                .map(|slot| slot.watermark)
                .min()
                .unwrap_or(watermark)
        };
        edge.watermark = edge.watermark.max(reached);
    }
}
