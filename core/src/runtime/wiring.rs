//! Joins the actors of one deployment: channels between instances, and timelines between sources.

use std::{collections::HashMap, sync::Arc};

use super::task::{Mailbox, Reporter, UnstartedActor};
use crate::{
    channel::{ChannelTarget, ChannelWriter, EdgeWriter, InputGate, OutputRouter},
    distributed::{Mesh, RemoteReceiver, RemoteSender},
    graph::{PlannedOperator, Sequencing},
    job::Run,
    operator::{SourceProgress, WatermarkAligner},
};

/// What one actor needs, gathered before it moves to its thread.
pub(crate) struct TaskParts {
    pub(crate) mailbox: Mailbox,
    pub(crate) unstarted: UnstartedActor,
    pub(crate) reporter: Reporter,
    pub(crate) gate: InputGate,
    pub(crate) routers: HashMap<usize, OutputRouter>,
}

/// `all_parts` has those of the actors in this process, by node and instance. Gives the ends here of the
/// channels that come from other nodes, by edge and wire.
pub(crate) fn wire(
    run: &Run,
    mesh: Option<&Arc<Mesh>>,
    all_parts: &mut [Vec<Option<TaskParts>>],
) -> HashMap<(usize, usize), RemoteReceiver> {
    let mut inbound = HashMap::new();
    let elsewhere = |operator, instance| mesh?.elsewhere(operator, instance);
    for (index, (edge, wires)) in run.plan.edges.iter().zip(&run.wires).enumerate() {
        let mut incoming = vec![0; all_parts[edge.to].len()];
        for wire in wires.iter() {
            incoming[wire.receiver] += 1;
        }
        let receivers = all_parts[edge.to].iter_mut().enumerate();
        let instances = incoming.len();
        let first_slot = |(instance, parts): (usize, &mut Option<TaskParts>)| {
            parts.as_mut().map_or(0, |parts| {
                parts
                    .gate
                    .add(edge, incoming[instance], (instance, instances))
            })
        };
        let mut slots: Vec<_> = receivers.map(first_slot).collect();
        let mut number = 0;
        for wires in wires.chunk_by(|a, b| a.sender == b.sender) {
            let sender = wires[0].sender;
            let mut writers = Vec::new();
            for wire in wires {
                let id = (index, number);
                let slot = slots[wire.receiver];
                number += 1;
                slots[wire.receiver] = slot + 1;
                let target = match (
                    &all_parts[edge.from][sender],
                    &all_parts[edge.to][wire.receiver],
                ) {
                    (Some(_), Some(to)) => Some(ChannelTarget::Local(to.mailbox.clone(), slot)),
                    (Some(from), None) => elsewhere(edge.to, wire.receiver).map(|to| {
                        ChannelTarget::Remote(RemoteSender::new(
                            id,
                            to,
                            run.partition_ids.clone(),
                            from.reporter.clone(),
                        ))
                    }),
                    (None, Some(to)) => {
                        let receiver = |from| {
                            (
                                id,
                                RemoteReceiver::new(
                                    id,
                                    from,
                                    to.mailbox.clone(),
                                    slot,
                                    edge.decoder,
                                ),
                            )
                        };
                        inbound.extend(elsewhere(edge.from, sender).map(receiver));
                        None
                    }
                    (None, None) => None,
                };
                writers.extend(target.map(|target| ChannelWriter {
                    channel: wire.channel.clone(),
                    target,
                }));
            }
            let Some(parts) = &mut all_parts[edge.from][sender] else {
                continue;
            };
            let forward_peer =
                run.plan
                    .is_one_to_one(edge)
                    .then_some(if edge.sequencing == Sequencing::Merge {
                        sender
                    } else {
                        0
                    });
            let router = parts.routers.entry(edge.port).or_default();
            router.copier = run.plan.operators[edge.from]
                .def
                .ports
                .get(edge.port)
                .and_then(|port| port.copier);
            router
                .edges
                .push(EdgeWriter::new(edge, writers, forward_peer));
        }
    }
    inbound
}

/// For each node, the ledger that it shares with its source or its `event_time`.
pub(crate) fn progress_by_operator(
    operators: &[PlannedOperator],
    mesh: Option<&Arc<Mesh>>,
) -> Vec<Option<SourceProgress>> {
    let mut groups: HashMap<usize, Arc<WatermarkAligner>> = HashMap::new();
    let mut sources: HashMap<usize, SourceProgress> = HashMap::new();
    let source_progress = |operator: &PlannedOperator| {
        let time = operator.time?;
        let add = || {
            let is_remote = mesh.is_some_and(|mesh| mesh.elsewhere(time.source, 0).is_some());
            let met = operators
                .iter()
                .filter_map(|operator| operator.time)
                .filter(|other| other.group == time.group);
            let broadcaster = mesh
                .filter(|_| !is_remote)
                .and_then(|mesh| mesh.broadcaster(time.source, met.map(|other| other.source)));
            groups.entry(time.group).or_default().add_source(
                time.timing.delay,
                is_remote,
                broadcaster,
            )
        };
        Some(sources.entry(time.source).or_insert_with(add).clone())
    };
    operators.iter().map(source_progress).collect()
}
