//! One actor's end of one edge: it splits batches by the route, numbers them where the edge is
//! sequenced, and sends them as credit allows.

use std::{cmp::Reverse, collections::VecDeque, task::Waker};

use crate::{
    base::NO_TIME,
    channel::{ChannelMessage, ChannelWriter, InFlightPermit, Packet, Sequence},
    data::{AnyBatch, Stamp},
    plan::{Balance, LatenessFilter, PlannedEdge, Route, RouteKind, Sequencing, TableRole},
};

/// Sends to one consumer, by a channel to each of its instances that this actor can reach.
pub(crate) struct EdgeWriter {
    route: Route,
    sequencing: Sequencing,
    has_event_time: bool,
    lateness_filter: Option<LatenessFilter>,
    pub(super) table_role: TableRole,
    writers: Vec<ChannelWriter>,
    /// The index of the writer to the instance with this actor's own number, if the edge is one to
    /// one.
    forward_peer: Option<usize>,
    backlog: VecDeque<PendingMessage>,
    /// The permit of the packet that is being routed. Each of the packet's parts gets a clone.
    current_permit: Option<InFlightPermit>,
    /// The writer that was last picked for [`WriterChoice::Any`].
    last_balanced_writer: usize,
    /// Whether the sequence that is being dispatched has begun, and so has its instance.
    is_mid_sequence: bool,
    /// The next sequence number, if this edge numbers its batches itself.
    next_sequence: u64,
    highest_watermark_sent: i64,
    /// The instance for each record of the batch that is being split. It is kept for its memory.
    targets: Vec<u32>,
}

/// A message in the backlog.
struct PendingMessage {
    writer: WriterChoice,
    message: ChannelMessage,
    permit: Option<InFlightPermit>,
}

/// Which channel a message goes on.
#[derive(Clone, Copy)]
enum WriterChoice {
    /// The writer with this index.
    Fixed(usize),
    /// The writer that the route's balance picks at the moment when the message is sent.
    Any,
    /// The writer that was last picked for `Any`, so that a sequence stays on one instance.
    SameAsLast,
}

impl EdgeWriter {
    pub(crate) fn new(
        edge: &PlannedEdge,
        writers: Vec<ChannelWriter>,
        forward_peer: Option<usize>,
    ) -> Self {
        Self {
            route: edge.route.clone(),
            sequencing: edge.sequencing,
            has_event_time: edge.has_event_time,
            lateness_filter: edge.lateness_filter,
            table_role: edge.table_role,
            // Round-robin then begins with the first writer.
            last_balanced_writer: writers.len() - 1,
            writers,
            forward_peer,
            backlog: VecDeque::new(),
            current_permit: None,
            is_mid_sequence: false,
            next_sequence: 0,
            highest_watermark_sent: NO_TIME,
            targets: Vec::new(),
        }
    }

    pub(super) fn send(
        &mut self,
        mut packet: Packet,
        direct_targets: &[u32],
        permit: Option<InFlightPermit>,
    ) {
        if !self.has_event_time {
            packet.watermark = NO_TIME;
        }
        if let Some(filter) = self.lateness_filter {
            self.filter_late(&mut packet, filter);
        }

        self.current_permit = permit;
        match self.sequencing {
            Sequencing::PassThrough => self.enqueue(WriterChoice::Fixed(0), packet),
            Sequencing::Dispatch { renumber: false } => self.dispatch(packet),
            Sequencing::Dispatch { renumber: true } => self.number_and_dispatch(packet),
            Sequencing::Rescale => self.rescale(packet),
            Sequencing::Merge => self.distribute(packet, direct_targets),
            Sequencing::Unsequenced => {
                packet.sequence = None;
                self.distribute(packet, direct_targets);
            }
        }
        self.current_permit = None;

        self.send_backlog();
    }

    /// Sends a message that needs no credit on every channel, behind what is in the backlog.
    pub(super) fn send_to_all(&mut self, make_message: impl Fn() -> ChannelMessage) {
        for writer in 0..self.writers.len() {
            self.backlog.push_back(PendingMessage {
                writer: WriterChoice::Fixed(writer),
                message: make_message(),
                permit: None,
            });
        }
        self.send_backlog();
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Has `waker` woken when a credit comes back on any of the channels.
    pub(super) fn wake_on_credit(&self, waker: &Waker) {
        for writer in &self.writers {
            writer.wake_on_credit(waker);
        }
    }

    /// Sends from the front of the backlog while there is credit.
    pub(super) fn send_backlog(&mut self) {
        while let Some(pending) = self.backlog.front() {
            let writer = match pending.writer {
                WriterChoice::Fixed(writer) => writer,
                WriterChoice::SameAsLast => self.last_balanced_writer,
                WriterChoice::Any => self.pick_balanced_writer(),
            };
            if pending.message.needs_credit() && self.writers[writer].free_credits() == 0 {
                return;
            }

            if matches!(pending.writer, WriterChoice::Any) {
                self.last_balanced_writer = writer;
            }
            if let Some(pending) = self.backlog.pop_front() {
                self.writers[writer].send(pending.message, pending.permit);
            }
        }
    }

    /// Makes the packet what it would be if no other consumer allowed more lateness than this one.
    fn filter_late(&mut self, packet: &mut Packet, filter: LatenessFilter) {
        if packet.watermark != NO_TIME {
            packet.watermark = packet.watermark.saturating_add(filter.watermark_lead);
        }

        let is_late = |stamp: &Stamp| stamp.lateness_grade() > filter.max_grade;
        let has_late = |batch: &mut AnyBatch| batch.stamps().iter().any(is_late);
        if let Some(batch) = packet.batch.take_if(has_late) {
            self.targets.clear();
            let parts = batch.stamps().iter().map(|stamp| u32::from(is_late(stamp)));
            self.targets.extend(parts);
            packet.batch = batch.scatter(&self.targets, 2).swap_remove(0);
        }
    }

    /// Queues a packet that has its sequence number. The first packet of a sequence goes to any
    /// instance, and the others follow it there.
    fn dispatch(&mut self, packet: Packet) {
        let writer = if self.is_mid_sequence {
            WriterChoice::SameAsLast
        } else {
            WriterChoice::Any
        };
        self.is_mid_sequence = packet.sequence.is_some_and(|sequence| !sequence.last);
        self.enqueue(writer, packet);
    }

    /// Makes each piece of the packet's batch a sequence of its own, for any instance. A watermark
    /// that rises without a batch becomes an empty sequence.
    fn number_and_dispatch(&mut self, packet: Packet) {
        let pieces = match packet.batch {
            Some(batch) => self.cut_to_batch_size(batch),
            None => Vec::new(),
        };
        if pieces.is_empty() && packet.watermark > self.highest_watermark_sent {
            self.enqueue_as_new_sequence(None, packet.watermark);
        }
        self.highest_watermark_sent = self.highest_watermark_sent.max(packet.watermark);

        // The watermark holds only after the whole batch, so only the last piece carries it.
        let piece_count = pieces.len();
        for (index, piece) in pieces.into_iter().enumerate() {
            let is_last = index + 1 == piece_count;
            let watermark = if is_last { packet.watermark } else { NO_TIME };
            self.enqueue_as_new_sequence(Some(piece), watermark);
        }
    }

    fn enqueue_as_new_sequence(&mut self, batch: Option<AnyBatch>, watermark: i64) {
        let sequence = Sequence {
            number: self.next_sequence,
            last: true,
        };
        self.next_sequence += 1;

        let packet = Packet {
            batch,
            sequence: Some(sequence),
            watermark,
        };
        self.enqueue(WriterChoice::Any, packet);
    }

    /// Queues sequence *k* for instance *k* modulo the number of instances, which expects it.
    fn rescale(&mut self, packet: Packet) {
        let number = packet.sequence.map_or(0, |sequence| sequence.number);
        let writer = number % self.writers.len() as u64;
        self.enqueue(WriterChoice::Fixed(writer as usize), packet);
    }

    /// Queues for each instance the records that the route gives it. If a sequence ends or the
    /// watermark rises, the instances without records get a packet too, or they would wait for it.
    fn distribute(&mut self, packet: Packet, direct_targets: &[u32]) {
        let must_notify_all =
            packet.ends_sequence() || packet.watermark > self.highest_watermark_sent;

        let mut parts = match packet.batch {
            Some(batch) => self.split(batch, direct_targets, packet.sequence),
            None => Vec::new(),
        };
        parts.resize_with(self.writers.len(), || None);
        self.highest_watermark_sent = self.highest_watermark_sent.max(packet.watermark);

        for (writer, batch) in parts.into_iter().enumerate() {
            if batch.is_some() || must_notify_all {
                self.enqueue(WriterChoice::Fixed(writer), Packet { batch, ..packet });
            }
        }
    }

    /// Splits a batch into the part for each writer. Trailing writers with no part may be left out.
    ///
    /// A batch that is balanced rather than routed is queued at once, and leaves no parts.
    fn split(
        &mut self,
        batch: AnyBatch,
        direct_targets: &[u32],
        sequence: Option<Sequence>,
    ) -> Vec<Option<AnyBatch>> {
        let writer_count = self.writers.len();
        match (&self.route.kind, self.forward_peer) {
            (RouteKind::Balanced(_), _) | (RouteKind::Forward, None) => {
                self.enqueue_balanced(batch, sequence);
                Vec::new()
            }
            (RouteKind::Forward, Some(forward_peer)) => whole_for(forward_peer, batch),
            (RouteKind::Global, _) => whole_for(0, batch),
            _ if writer_count == 1 => whole_for(0, batch),
            (RouteKind::Broadcast(copy), _) => {
                let mut parts: Vec<_> = (1..writer_count).map(|_| Some(copy(&batch))).collect();
                parts.push(Some(batch));
                parts
            }
            (RouteKind::Key(partitioner) | RouteKind::Custom(partitioner), _) => {
                self.targets.clear();
                partitioner(&batch, writer_count, &mut self.targets);
                batch.scatter(&self.targets, writer_count)
            }
            (RouteKind::Direct, _) => {
                let in_range = |target: &u32| target % writer_count as u32;
                self.targets.clear();
                self.targets.extend(direct_targets.iter().map(in_range));
                // Records for which the operator chose no instance go to the first.
                self.targets.resize(batch.count() as usize, 0);
                batch.scatter(&self.targets, writer_count)
            }
        }
    }

    /// Queues a batch for any instance. It carries neither the end of its sequence nor a watermark,
    /// because all instances need those: [`distribute`](Self::distribute) sends them afterwards.
    fn enqueue_balanced(&mut self, batch: AnyBatch, sequence: Option<Sequence>) {
        let unfinished = sequence.map(|sequence| Sequence {
            last: false,
            ..sequence
        });
        for piece in self.cut_to_batch_size(batch) {
            let packet = Packet {
                batch: Some(piece),
                sequence: unfinished,
                watermark: NO_TIME,
            };
            self.enqueue(WriterChoice::Any, packet);
        }
    }

    fn cut_to_batch_size(&self, batch: AnyBatch) -> Vec<AnyBatch> {
        batch.into_chunks(self.route.batch_size.unwrap_or(usize::MAX))
    }

    fn enqueue(&mut self, writer: WriterChoice, packet: Packet) {
        self.backlog.push_back(PendingMessage {
            writer,
            message: ChannelMessage::Packet(packet),
            permit: self.current_permit.clone(),
        });
    }

    /// The writer for a batch that any instance may take: the next one for round-robin, and
    /// otherwise the one with the most free credit.
    fn pick_balanced_writer(&self) -> usize {
        let writer_count = self.writers.len();
        let preferred = match self.route.kind {
            RouteKind::Balanced(Balance::RoundRobin) => {
                return (self.last_balanced_writer + 1) % writer_count;
            }
            RouteKind::Balanced(_) => self.last_balanced_writer + 1,
            // The first local instance is on the sender's thread, so light load crosses no core.
            _ => self.first_local_writer().unwrap_or(0),
        };

        // `min_by_key` takes the first of equals, so a tie goes to the preferred writer.
        let is_loaded = self.writers.iter().any(|writer| writer.channel.depth() > 0);
        let candidates = (preferred..preferred + writer_count).map(|index| index % writer_count);
        candidates
            .min_by_key(|&index| Reverse(weighted_credit(&self.writers[index], is_loaded)))
            .unwrap_or(0)
    }

    fn first_local_writer(&self) -> Option<usize> {
        self.writers.iter().position(ChannelWriter::is_local)
    }
}

/// A writer's free credit, with a bonus that makes other nodes go first under load. Their batches
/// hold credit while they are still on the way, and this node also has the dispatching to do.
fn weighted_credit(writer: &ChannelWriter, is_loaded: bool) -> u32 {
    let free = writer.free_credits();
    if free > 0 && is_loaded && !writer.is_local() {
        free + writer.channel.credits / 2
    } else {
        free
    }
}

/// The parts of a batch that goes whole to one writer.
fn whole_for(writer: usize, batch: AnyBatch) -> Vec<Option<AnyBatch>> {
    let mut parts = Vec::with_capacity(writer + 1);
    parts.resize_with(writer, || None);
    parts.push(Some(batch));
    parts
}
