//! Routes an output's batches onto its channels, and holds back what has no credit yet.

use std::{
    collections::VecDeque,
    task::{Context, Poll},
};

use super::{
    Barrier, ChannelMessage, Packet, Sequence, credit::ChannelWriter, in_flight::InFlightPermit,
};
use crate::{
    base::NO_TIME,
    data::AnyBatch,
    plan::{Balance, BatchCopier, PlannedEdge, Route, RouteKind, Sequencing},
};

/// All consumers of one output of one actor.
#[derive(Default)]
pub(crate) struct OutputRouter {
    pub(crate) edges: Vec<EdgeWriter>,
    pub(crate) copier: Option<BatchCopier>,
}

/// One consumer: a link to each of its instances that this actor can reach.
pub(crate) struct EdgeWriter {
    route: Route,
    sequencing: Sequencing,
    timed: bool,
    writers: Vec<ChannelWriter>,
    /// The link to the instance with this actor's own index, if the two operators are equally wide.
    forward_peer: Option<usize>,
    backlog: VecDeque<(WriterChoice, ChannelMessage, Option<InFlightPermit>)>,
    /// That of the packet which is being routed, for each of its parts.
    permit: Option<InFlightPermit>,
    last_writer: usize,
    /// Whether the turn being dealt has begun, and so has its instance.
    mid_sequence: bool,
    next_sequence: u64,
    watermark_sent: i64,
    targets: Vec<u32>,
}

#[derive(Clone, Copy)]
enum WriterChoice {
    Link(usize),
    /// Chosen when it is sent, by the route's balance.
    Any,
    /// Where the message before it went.
    Same,
}

impl OutputRouter {
    /// `direct` holds the instance that the sender chose for each record, if it chose any.
    pub(crate) fn send(
        &mut self,
        mut packet: Packet,
        direct: &[u32],
        permit: Option<InFlightPermit>,
    ) {
        let Some((last, others)) = self.edges.split_last_mut() else {
            return;
        };
        for edge in others {
            let batch = packet
                .batch
                .as_ref()
                .zip(self.copier)
                .map(|(batch, copy)| copy(batch));
            edge.send(Packet { batch, ..packet }, direct, permit.clone());
        }
        last.send(
            Packet {
                batch: packet.batch.take(),
                ..packet
            },
            direct,
            permit,
        );
    }

    pub(crate) fn send_barrier(&mut self, barrier: Barrier) {
        for edge in &mut self.edges {
            edge.send_to_all(|| ChannelMessage::Barrier(barrier));
        }
    }

    pub(crate) fn send_end(&mut self) {
        for edge in &mut self.edges {
            edge.send_to_all(|| ChannelMessage::End);
        }
    }

    pub(crate) fn is_clear(&self) -> bool {
        self.edges.iter().all(|edge| edge.backlog.is_empty())
    }

    /// Ready once everything has been sent.
    pub(crate) fn poll_clear(&mut self, cx: &Context<'_>) -> Poll<()> {
        for edge in self
            .edges
            .iter_mut()
            .filter(|edge| !edge.backlog.is_empty())
        {
            for writer in &edge.writers {
                writer.wake_on_credit(cx.waker());
            }
            edge.send_backlog();
        }
        if self.is_clear() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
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
            timed: edge.timed,
            last_writer: writers.len() - 1,
            writers,
            forward_peer,
            backlog: VecDeque::new(),
            permit: None,
            mid_sequence: false,
            next_sequence: 0,
            watermark_sent: NO_TIME,
            targets: Vec::new(),
        }
    }

    fn send(&mut self, mut packet: Packet, direct: &[u32], permit: Option<InFlightPermit>) {
        self.permit = permit;
        if !self.timed {
            packet.watermark = NO_TIME;
        }
        match self.sequencing {
            Sequencing::PassThrough => self.queue(WriterChoice::Link(0), packet),
            Sequencing::Dispatch { renumber: false } => {
                let target = if self.mid_sequence {
                    WriterChoice::Same
                } else {
                    WriterChoice::Any
                };
                self.mid_sequence = packet.sequence.is_some_and(|sequence| !sequence.last);
                self.queue(target, packet);
            }
            Sequencing::Dispatch { renumber: true } => self.dispatch(packet),
            Sequencing::Rescale => {
                let writer = packet
                    .sequence
                    .map_or(0, |sequence| sequence.number % self.writers.len() as u64);
                self.queue(WriterChoice::Link(writer as usize), packet);
            }
            Sequencing::Merge => self.distribute(packet, direct),
            Sequencing::Unsequenced => self.distribute(
                Packet {
                    sequence: None,
                    ..packet
                },
                direct,
            ),
        }
        self.permit = None;
        self.send_backlog();
    }

    /// Makes each piece of the batch a turn of its own.
    fn dispatch(
        &mut self,
        Packet {
            batch, watermark, ..
        }: Packet,
    ) {
        let mut pieces: Vec<_> = self.pieces(batch).map(Some).collect();
        if pieces.is_empty() && watermark > self.watermark_sent {
            pieces.push(None);
        }
        self.watermark_sent = self.watermark_sent.max(watermark);
        let count = pieces.len();
        for (index, batch) in pieces.into_iter().enumerate() {
            let sequence = Some(Sequence {
                number: self.next_sequence,
                last: true,
            });
            self.next_sequence += 1;
            self.queue(
                WriterChoice::Any,
                Packet {
                    batch,
                    sequence,
                    watermark: if index + 1 == count {
                        watermark
                    } else {
                        NO_TIME
                    },
                },
            );
        }
    }

    fn pieces(&self, batch: Option<AnyBatch>) -> impl Iterator<Item = AnyBatch> + use<> {
        let size = self.route.batch_size.unwrap_or(usize::MAX);
        batch.into_iter().flat_map(move |batch| batch.chop(size))
    }

    /// Sends each instance its records, and tells all of them when a turn ends or the watermark
    /// rises.
    fn distribute(
        &mut self,
        Packet {
            batch,
            sequence,
            watermark,
        }: Packet,
        direct: &[u32],
    ) {
        let unfinished = sequence.map(|sequence| Sequence {
            last: false,
            ..sequence
        });
        let mut parts = match batch {
            Some(batch) => self.split(batch, direct, unfinished),
            None => Vec::new(),
        };
        parts.resize_with(self.writers.len(), || None);
        let must_notify_all =
            sequence.is_some_and(|sequence| sequence.last) || watermark > self.watermark_sent;
        self.watermark_sent = self.watermark_sent.max(watermark);
        for (writer, batch) in parts.into_iter().enumerate() {
            if batch.is_some() || must_notify_all {
                self.queue(
                    WriterChoice::Link(writer),
                    Packet {
                        batch,
                        sequence,
                        watermark,
                    },
                );
            }
        }
    }

    /// The part for each link. What is balanced rather than routed is queued at once, and leaves no
    /// parts.
    fn split(
        &mut self,
        batch: AnyBatch,
        direct: &[u32],
        sequence: Option<Sequence>,
    ) -> Vec<Option<AnyBatch>> {
        let writers = self.writers.len();
        let only = |writer: usize, batch| {
            let mut batch = Some(batch);
            (0..=writer)
                .map(|part| batch.take_if(|_| part == writer))
                .collect()
        };
        match (&self.route.kind, self.forward_peer) {
            (RouteKind::Balanced(_), _) | (RouteKind::Forward, None) => {
                for piece in self.pieces(Some(batch)) {
                    self.queue(
                        WriterChoice::Any,
                        Packet {
                            batch: Some(piece),
                            sequence,
                            watermark: NO_TIME,
                        },
                    );
                }
                Vec::new()
            }
            (RouteKind::Forward, Some(forward_peer)) => only(forward_peer, batch),
            (RouteKind::Global, _) => only(0, batch),
            _ if writers == 1 => only(0, batch),
            (RouteKind::Broadcast(copy), _) => {
                let mut parts: Vec<_> = (1..writers).map(|_| Some(copy(&batch))).collect();
                parts.push(Some(batch));
                parts
            }
            (RouteKind::Key(choose) | RouteKind::Custom(choose), _) => {
                self.targets.clear();
                choose(&batch, writers, &mut self.targets);
                batch.scatter(&self.targets, writers)
            }
            (RouteKind::Direct, _) => {
                self.targets.clear();
                self.targets
                    .extend(direct.iter().map(|target| target % writers as u32));
                self.targets.resize(batch.count() as usize, 0);
                batch.scatter(&self.targets, writers)
            }
        }
    }

    fn queue(&mut self, target: WriterChoice, packet: Packet) {
        self.backlog
            .push_back((target, ChannelMessage::Packet(packet), self.permit.clone()));
    }

    fn send_to_all(&mut self, message: impl Fn() -> ChannelMessage) {
        self.backlog.extend(
            (0..self.writers.len()).map(|writer| (WriterChoice::Link(writer), message(), None)),
        );
        self.send_backlog();
    }

    /// Sends from the front of the backlog while there is credit.
    fn send_backlog(&mut self) {
        while let Some((target, message, _)) = self.backlog.front() {
            let writer = match *target {
                WriterChoice::Link(writer) => writer,
                WriterChoice::Same => self.last_writer,
                WriterChoice::Any => self.choose(),
            };
            if message.needs_credit() && self.writers[writer].free_credits() == 0 {
                return;
            }
            if matches!(target, WriterChoice::Any) {
                self.last_writer = writer;
            }
            if let Some((_, message, permit)) = self.backlog.pop_front() {
                self.writers[writer].send(message, permit);
            }
        }
    }

    fn choose(&self) -> usize {
        let writers = self.writers.len();
        let first = match self.route.kind {
            RouteKind::Balanced(Balance::RoundRobin) => return (self.last_writer + 1) % writers,
            RouteKind::Balanced(_) => self.last_writer + 1,
            // The first local link is on the sender's thread, so light load crosses no core.
            _ => self
                .writers
                .iter()
                .position(ChannelWriter::is_local)
                .unwrap_or(0),
        };
        // Under load, other nodes go first. Their batches are still on the way, and this node has
        // the dealing to do.
        let is_loaded = self.writers.iter().any(|writer| writer.channel.depth() > 0);
        let room = |writer: &ChannelWriter| match writer.free_credits() {
            free @ 1.. if is_loaded && !writer.is_local() => free + writer.channel.credits / 2,
            free => free,
        };
        let candidates = (first..first + writers).map(|writer| writer % writers);
        candidates
            .min_by_key(|&writer| std::cmp::Reverse(room(&self.writers[writer])))
            .unwrap_or(0)
    }
}
