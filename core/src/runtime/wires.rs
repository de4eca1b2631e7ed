//! Joins the actors of one deployment: channels between instances, and timelines between sources.

use std::{collections::HashMap, sync::Arc};

use super::{
    Courier, Mailbox,
    cell::{Reporter, Unstarted},
    remote::{Dock, Mesh},
    run::Run,
};
use crate::{
    channel::{ChannelTarget, Fork, Gate, Link, Outlet},
    graph::{Flow, PlannedNode},
    time::timeline::{Ledger, Timeline},
};

/// What one actor needs, gathered before it moves to its thread.
pub(super) struct Kit {
    pub(super) mailbox: Mailbox,
    pub(super) unstarted: Unstarted,
    pub(super) reporter: Reporter,
    pub(super) gate: Gate,
    pub(super) outlets: HashMap<usize, Outlet>,
}

/// `kits` has those of the actors in this process, by node and instance. Gives the ends here of the
/// channels that come from other nodes, by edge and wire.
pub(super) fn wire(
    run: &Run,
    mesh: Option<&Arc<Mesh>>,
    kits: &mut [Vec<Option<Kit>>],
) -> HashMap<(usize, usize), Dock> {
    let mut docks = HashMap::new();
    let elsewhere = |node, instance| mesh?.elsewhere(node, instance);
    for (index, (edge, wires)) in run.plan.edges.iter().zip(&run.wires).enumerate() {
        let mut incoming = vec![0; kits[edge.to].len()];
        for wire in wires.iter() {
            incoming[wire.receiver] += 1;
        }
        let receivers = kits[edge.to].iter_mut().enumerate();
        let instances = incoming.len();
        let first_slot = |(instance, kit): (usize, &mut Option<Kit>)| {
            kit.as_mut().map_or(0, |kit| {
                kit.gate
                    .add(edge, incoming[instance], (instance, instances))
            })
        };
        let mut slots: Vec<_> = receivers.map(first_slot).collect();
        let mut number = 0;
        for wires in wires.chunk_by(|a, b| a.sender == b.sender) {
            let sender = wires[0].sender;
            let mut links = Vec::new();
            for wire in wires {
                let id = (index, number);
                let slot = slots[wire.receiver];
                number += 1;
                slots[wire.receiver] = slot + 1;
                let far = match (&kits[edge.from][sender], &kits[edge.to][wire.receiver]) {
                    (Some(_), Some(to)) => Some(ChannelTarget::Local(to.mailbox.clone(), slot)),
                    (Some(from), None) => elsewhere(edge.to, wire.receiver).map(|to| {
                        ChannelTarget::Remote(Courier::new(
                            id,
                            to,
                            run.places.clone(),
                            from.reporter.clone(),
                        ))
                    }),
                    (None, Some(to)) => {
                        let dock = |from| {
                            (
                                id,
                                Dock::new(id, from, to.mailbox.clone(), slot, edge.decoder),
                            )
                        };
                        docks.extend(elsewhere(edge.from, sender).map(dock));
                        None
                    }
                    (None, None) => None,
                };
                links.extend(far.map(|far| Link {
                    channel: wire.channel.clone(),
                    far,
                }));
            }
            let Some(kit) = &mut kits[edge.from][sender] else {
                continue;
            };
            let twin = run
                .plan
                .is_twinned(edge)
                .then_some(if edge.flow == Flow::Merge { sender } else { 0 });
            let outlet = kit.outlets.entry(edge.port).or_default();
            outlet.copier = run.plan.nodes[edge.from]
                .def
                .ports
                .get(edge.port)
                .and_then(|port| port.copier);
            outlet.forks.push(Fork::new(edge, links, twin));
        }
    }
    docks
}

/// For each node, the ledger that it shares with its source or its `event_time`.
pub(super) fn ledgers(nodes: &[PlannedNode], mesh: Option<&Arc<Mesh>>) -> Vec<Option<Ledger>> {
    let mut groups: HashMap<usize, Arc<Timeline>> = HashMap::new();
    let mut sources: HashMap<usize, Ledger> = HashMap::new();
    let ledger = |node: &PlannedNode| {
        let time = node.time?;
        let add = || {
            let is_foreign = mesh.is_some_and(|mesh| mesh.elsewhere(time.source, 0).is_some());
            let met = nodes
                .iter()
                .filter_map(|node| node.time)
                .filter(|other| other.group == time.group);
            let herald = mesh
                .filter(|_| !is_foreign)
                .and_then(|mesh| mesh.herald(time.source, met.map(|other| other.source)));
            groups
                .entry(time.group)
                .or_default()
                .add_source(time.timing.delay, is_foreign, herald)
        };
        Some(sources.entry(time.source).or_insert_with(add).clone())
    };
    nodes.iter().map(ledger).collect()
}
