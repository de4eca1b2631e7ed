//! Routes an output's batches onto its channels, and holds back what has no credit yet.

use std::{
    collections::VecDeque,
    task::{Context, Poll},
};

use super::{Barrier, Link, Message, Packet, Sequence, Ticket};
use crate::{
    batch::AnyBatch,
    graph::{Balance, Copier, Flow, PlannedEdge, Route, RouteKind},
    time::NO_TIME,
};

/// All consumers of one output of one actor.
#[derive(Default)]
pub(crate) struct Outlet {
    pub(crate) forks: Vec<Fork>,
    pub(crate) copier: Option<Copier>,
}

/// One consumer: a link to each of its instances that this actor can reach.
pub(crate) struct Fork {
    route: Route,
    flow: Flow,
    timed: bool,
    links: Vec<Link>,
    /// The link to the instance with this actor's own index, if the two operators are equally wide.
    twin: Option<usize>,
    backlog: VecDeque<(Target, Message, Option<Ticket>)>,
    /// That of the packet which is being routed, for each of its parts.
    ticket: Option<Ticket>,
    last_link: usize,
    /// Whether the turn being dealt has begun, and so has its instance.
    mid_turn: bool,
    next_turn: u64,
    watermark_sent: i64,
    targets: Vec<u32>,
}

#[derive(Clone, Copy)]
enum Target {
    Link(usize),
    /// Chosen when it is sent, by the route's balance.
    Any,
    /// Where the message before it went.
    Same,
}

impl Outlet {
    /// `direct` holds the instance that the sender chose for each record, if it chose any.
    pub(super) fn send(&mut self, mut packet: Packet, direct: &[u32], ticket: Option<Ticket>) {
        let Some((last, others)) = self.forks.split_last_mut() else {
            return;
        };
        for fork in others {
            let batch = packet
                .batch
                .as_ref()
                .zip(self.copier)
                .map(|(batch, copy)| copy(batch));
            fork.send(Packet { batch, ..packet }, direct, ticket.clone());
        }
        last.send(
            Packet {
                batch: packet.batch.take(),
                ..packet
            },
            direct,
            ticket,
        );
    }

    pub(super) fn send_barrier(&mut self, barrier: Barrier) {
        for fork in &mut self.forks {
            fork.send_to_all(|| Message::Barrier(barrier));
        }
    }

    pub(super) fn send_end(&mut self) {
        for fork in &mut self.forks {
            fork.send_to_all(|| Message::End);
        }
    }

    pub(super) fn is_clear(&self) -> bool {
        self.forks.iter().all(|fork| fork.backlog.is_empty())
    }

    /// Ready once everything has been sent.
    pub(super) fn poll_clear(&mut self, cx: &Context<'_>) -> Poll<()> {
        for fork in self
            .forks
            .iter_mut()
            .filter(|fork| !fork.backlog.is_empty())
        {
            for link in &fork.links {
                link.wake_on_credit(cx.waker());
            }
            fork.pump();
        }
        if self.is_clear() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

impl Fork {
    pub(crate) fn new(edge: &PlannedEdge, links: Vec<Link>, twin: Option<usize>) -> Self {
        Self {
            route: edge.route.clone(),
            flow: edge.flow,
            timed: edge.timed,
            last_link: links.len() - 1,
            links,
            twin,
            backlog: VecDeque::new(),
            ticket: None,
            mid_turn: false,
            next_turn: 0,
            watermark_sent: NO_TIME,
            targets: Vec::new(),
        }
    }

    fn send(&mut self, mut packet: Packet, direct: &[u32], ticket: Option<Ticket>) {
        self.ticket = ticket;
        if !self.timed {
            packet.watermark = NO_TIME;
        }
        match self.flow {
            Flow::Carry => self.queue(Target::Link(0), packet),
            Flow::Deal { renumber: false } => {
                let target = if self.mid_turn {
                    Target::Same
                } else {
                    Target::Any
                };
                self.mid_turn = packet.turn.is_some_and(|turn| !turn.last);
                self.queue(target, packet);
            }
            Flow::Deal { renumber: true } => self.deal(packet),
            Flow::Redeal => {
                let link = packet
                    .turn
                    .map_or(0, |turn| turn.number % self.links.len() as u64);
                self.queue(Target::Link(link as usize), packet);
            }
            Flow::Merge => self.spread(packet, direct),
            Flow::Plain => self.spread(
                Packet {
                    turn: None,
                    ..packet
                },
                direct,
            ),
        }
        self.ticket = None;
        self.pump();
    }

    /// Makes each piece of the batch a turn of its own.
    fn deal(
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
            let turn = Some(Sequence {
                number: self.next_turn,
                last: true,
            });
            self.next_turn += 1;
            self.queue(
                Target::Any,
                Packet {
                    batch,
                    turn,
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
    fn spread(
        &mut self,
        Packet {
            batch,
            turn,
            watermark,
        }: Packet,
        direct: &[u32],
    ) {
        let unfinished = turn.map(|turn| Sequence {
            last: false,
            ..turn
        });
        let mut parts = match batch {
            Some(batch) => self.split(batch, direct, unfinished),
            None => Vec::new(),
        };
        parts.resize_with(self.links.len(), || None);
        let news = turn.is_some_and(|turn| turn.last) || watermark > self.watermark_sent;
        self.watermark_sent = self.watermark_sent.max(watermark);
        for (link, batch) in parts.into_iter().enumerate() {
            if batch.is_some() || news {
                self.queue(
                    Target::Link(link),
                    Packet {
                        batch,
                        turn,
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
        turn: Option<Sequence>,
    ) -> Vec<Option<AnyBatch>> {
        let links = self.links.len();
        let only = |link: usize, batch| {
            let mut batch = Some(batch);
            (0..=link)
                .map(|part| batch.take_if(|_| part == link))
                .collect()
        };
        match (&self.route.kind, self.twin) {
            (RouteKind::Balanced(_), _) | (RouteKind::Forward, None) => {
                for piece in self.pieces(Some(batch)) {
                    self.queue(
                        Target::Any,
                        Packet {
                            batch: Some(piece),
                            turn,
                            watermark: NO_TIME,
                        },
                    );
                }
                Vec::new()
            }
            (RouteKind::Forward, Some(twin)) => only(twin, batch),
            (RouteKind::Global, _) => only(0, batch),
            _ if links == 1 => only(0, batch),
            (RouteKind::Broadcast(copy), _) => {
                let mut parts: Vec<_> = (1..links).map(|_| Some(copy(&batch))).collect();
                parts.push(Some(batch));
                parts
            }
            (RouteKind::Key(choose) | RouteKind::Custom(choose), _) => {
                self.targets.clear();
                choose(&batch, links, &mut self.targets);
                batch.scatter(&self.targets, links)
            }
            (RouteKind::Direct, _) => {
                self.targets.clear();
                self.targets
                    .extend(direct.iter().map(|target| target % links as u32));
                self.targets.resize(batch.count() as usize, 0);
                batch.scatter(&self.targets, links)
            }
        }
    }

    fn queue(&mut self, target: Target, packet: Packet) {
        self.backlog
            .push_back((target, Message::Packet(packet), self.ticket.clone()));
    }

    fn send_to_all(&mut self, message: impl Fn() -> Message) {
        self.backlog
            .extend((0..self.links.len()).map(|link| (Target::Link(link), message(), None)));
        self.pump();
    }

    /// Sends from the front of the backlog while there is credit.
    fn pump(&mut self) {
        while let Some((target, message, _)) = self.backlog.front() {
            let link = match *target {
                Target::Link(link) => link,
                Target::Same => self.last_link,
                Target::Any => self.choose(),
            };
            if matches!(message, Message::Packet(packet) if packet.needs_credit())
                && self.links[link].free_credits() == 0
            {
                return;
            }
            if matches!(target, Target::Any) {
                self.last_link = link;
            }
            if let Some((_, message, ticket)) = self.backlog.pop_front() {
                self.links[link].send(message, ticket);
            }
        }
    }

    fn choose(&self) -> usize {
        let links = self.links.len();
        let first = match self.route.kind {
            RouteKind::Balanced(Balance::RoundRobin) => return (self.last_link + 1) % links,
            RouteKind::Balanced(_) => self.last_link + 1,
            // The first local link is on the sender's thread, so light load crosses no core.
            _ => self.links.iter().position(Link::is_local).unwrap_or(0),
        };
        // Under load, other nodes go first. Their batches are still on the way, and this node has
        // the dealing to do.
        let is_loaded = self.links.iter().any(|link| link.channel.depth() > 0);
        let room = |link: &Link| match link.free_credits() {
            free @ 1.. if is_loaded && !link.is_local() => free + link.channel.credits / 2,
            free => free,
        };
        let candidates = (first..first + links).map(|link| link % links);
        candidates
            .min_by_key(|&link| std::cmp::Reverse(room(&self.links[link])))
            .unwrap_or(0)
    }
}
