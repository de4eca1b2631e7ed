//! Joins the actors of one deployment: channels between instances, and watermark aligners between
//! sources.

use std::{collections::HashMap, sync::Arc};

use super::{
    messages::Reporter,
    task::{Mail, Mailbox, TaskParts},
};
use crate::{
    channel::{
        Channel, ChannelId, ChannelMessage, ChannelSender, ChannelWriter, Credit, EdgeWriter,
        InFlightPermit,
    },
    job::{InstanceChannel, Job},
    operator::{
        AlignmentRules, Placement, ProgressBroadcaster, RemoteCoordinator, SourceProgress,
        WatermarkAligner,
    },
    plan::{Plan, PlannedEdge, PlannedOperator, Sequencing, SourceTime},
};

/// The way from this process to the actors of the same deployment in others.
pub(crate) trait Network: Placement {
    /// The sender of a channel to this instance of an operator, or `None` if the instance is in
    /// this process. A batch that cannot be sent is reported through `reporter`.
    fn remote_sender(
        &self,
        channel: ChannelId,
        operator: usize,
        instance: usize,
        reporter: &Reporter,
    ) -> Option<Box<dyn ChannelSender>>;

    /// What tells the processes of the sources in `group` how far `source` has come, or `None` if
    /// all those are in this process.
    fn progress_broadcaster(&self, source: usize, group: &[usize]) -> Option<ProgressBroadcaster>;
}

/// The network of a deployment that has all its actors in this process.
pub(super) struct SingleProcess;

impl Placement for SingleProcess {
    fn is_local(&self, _: usize, _: usize) -> bool {
        true
    }

    fn remote_coordinator(&self, _: usize) -> Option<Box<dyn RemoteCoordinator>> {
        None
    }
}

impl Network for SingleProcess {
    fn remote_sender(
        &self,
        _: ChannelId,
        _: usize,
        _: usize,
        _: &Reporter,
    ) -> Option<Box<dyn ChannelSender>> {
        None
    }

    fn progress_broadcaster(&self, _: usize, _: &[usize]) -> Option<ProgressBroadcaster> {
        None
    }
}

/// Where a channel ends at an actor in this process.
pub(crate) struct ChannelEnd {
    pub(crate) mailbox: Mailbox,
    /// The channel's number at the actor's input gate.
    pub(crate) slot: usize,
}

impl ChannelSender for ChannelEnd {
    fn send(
        &self,
        channel: &Arc<Channel>,
        message: ChannelMessage,
        permit: Option<InFlightPermit>,
    ) {
        let credit = message
            .needs_credit()
            .then(|| Credit::Local(channel.clone(), permit));
        self.mailbox.post(Mail::Channel {
            slot: self.slot,
            message,
            credit,
        });
    }

    fn is_local(&self) -> bool {
        true
    }
}

/// By operator and instance, the parts of the actors that are in this process.
pub(super) type LocalTasks = Vec<Vec<Option<TaskParts>>>;

/// Gives each local actor its incoming and outgoing channels. Returns the ends of the channels
/// whose senders are in other processes.
pub(super) fn connect_channels(
    job: &Job,
    network: &dyn Network,
    tasks: &mut LocalTasks,
) -> Vec<(ChannelId, ChannelEnd)> {
    let mut inbound = Vec::new();
    for (number, edge) in job.plan().edges.iter().enumerate() {
        let channels = &job.metrics.channels[number];
        let ends = add_inputs(edge, channels, &mut tasks[edge.to]);

        let senders = &mut tasks[edge.from];
        let mut writers: Vec<Vec<_>> = senders.iter().map(|_| Vec::new()).collect();
        for (index, (channel, end)) in channels.iter().zip(ends).enumerate() {
            let id = ChannelId {
                edge: number,
                index,
            };
            let sender: Option<Box<dyn ChannelSender>> = match (&senders[channel.sender], end) {
                (Some(_), Some(end)) => Some(Box::new(end)),
                (Some(task), None) => {
                    network.remote_sender(id, edge.to, channel.receiver, &task.reporter)
                }
                (None, Some(end)) => {
                    inbound.push((id, end));
                    None
                }
                (None, None) => None,
            };
            if let Some(sender) = sender {
                let writer = ChannelWriter::new(channel.channel.clone(), sender);
                writers[channel.sender].push(writer);
            }
        }

        for (task, writers) in senders.iter_mut().zip(writers) {
            if let Some(task) = task {
                add_output(job.plan(), edge, writers, task);
            }
        }
    }
    inbound
}

/// Adds an edge to the gates of its local receivers. Returns the end of each of its channels, or
/// `None` for one that ends in another process.
fn add_inputs(
    edge: &PlannedEdge,
    channels: &[InstanceChannel],
    receivers: &mut [Option<TaskParts>],
) -> Vec<Option<ChannelEnd>> {
    let instances = receivers.len();
    let mut channel_counts = vec![0; instances];
    for channel in channels {
        channel_counts[channel.receiver] += 1;
    }

    let mut next_slots = vec![0; instances];
    for (instance, task) in receivers.iter_mut().enumerate() {
        if let Some(task) = task {
            let count = channel_counts[instance];
            next_slots[instance] = task.gate.add(edge, count, instance, instances);
        }
    }

    let end_of = |channel: &InstanceChannel| {
        let mailbox = receivers[channel.receiver].as_ref()?.mailbox.clone();
        let slot = next_slots[channel.receiver];
        next_slots[channel.receiver] += 1;
        Some(ChannelEnd { mailbox, slot })
    };
    channels.iter().map(end_of).collect()
}

/// Adds an edge to the output of one of its senders, which has these channels on it.
fn add_output(plan: &Plan, edge: &PlannedEdge, writers: Vec<ChannelWriter>, task: &mut TaskParts) {
    // A one-to-one edge has a single channel for each sender. If it merges sequences, it has one to
    // every receiver.
    let forward_peer = match edge.sequencing {
        _ if !plan.is_one_to_one(edge) => None,
        Sequencing::Merge => Some(task.reporter.instance),
        _ => Some(0),
    };
    let port = plan.operators[edge.from].def.ports.get(edge.port);
    let router = task.routers.entry(edge.port).or_default();
    router.copier = port.and_then(|port| port.copier);
    router
        .edges
        .push(EdgeWriter::new(edge, writers, forward_peer));
}

/// By operator, the progress that a source shares with its `event_time` operator. Other operators
/// have none.
pub(super) fn connect_watermarks(
    plan: &Plan,
    network: &dyn Network,
) -> Vec<Option<SourceProgress>> {
    let mut aligners: HashMap<usize, Arc<WatermarkAligner>> = HashMap::new();
    let mut add_source = |time: SourceTime| {
        let is_remote = !network.is_local(time.source, 0);
        let broadcaster = if is_remote {
            None
        } else {
            network.progress_broadcaster(time.source, &sources_of_group(plan, time.group))
        };
        let aligner = aligners.entry(time.group).or_default();
        let progress = aligner.add_source(time.settings.delay, is_remote, broadcaster);
        progress.set_rules(AlignmentRules {
            idle_keeps_time: time.settings.idle_keeps_time,
            read_ahead: time
                .reads_ahead
                .then_some(plan.settings.read_ahead.0 as usize),
        });
        progress
    };

    let mut by_source: HashMap<usize, SourceProgress> = HashMap::new();
    let progress_of = |operator: &PlannedOperator| {
        let time = operator.time?;
        let progress = by_source
            .entry(time.source)
            .or_insert_with(|| add_source(time));
        Some(progress.clone())
    };
    plan.operators.iter().map(progress_of).collect()
}

/// The sources that keep pace with each other in this group. A source may be listed twice.
fn sources_of_group(plan: &Plan, group: usize) -> Vec<usize> {
    let times = plan.operators.iter().filter_map(|operator| operator.time);
    times
        .filter(|time| time.group == group)
        .map(|time| time.source)
        .collect()
}
