//! The messages between the leader and the workers of a deployment. A message is MessagePack. If it
//! carries a batch, that follows it in the form that [`super::batch_codec`] defines.
//!
//! Changing any of this changes the cluster's protocol, whose version must then rise. Variants
//! are sent by name, and so keep their released names through `serde(rename)`. Fields are sent by
//! position.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{metrics_delta::MetricsDelta, scheduler::Connection};
use crate::{
    base::{
        Error, Result,
        log::{LevelChange, LogLine},
    },
    channel::{Barrier, ChannelId, Sequence, TapRequest},
    data::{KeyQuery, Resend},
    job::PoisonRecord,
    operator::{ValidationReport, WatermarkProgress},
    runtime::{ControlMessage, Recipients, TaskReport},
    state::{CheckpointPointer, RecoveryOptions},
};

#[derive(Serialize, Deserialize)]
pub(super) enum WorkerMessage {
    /// The leader's first message to a worker.
    Assign(Box<Assignment>),
    /// To the leader: the worker can take messages from the others.
    Ready,
    /// To the leader: the worker cannot start, or cannot go on.
    Refused {
        worker: usize,
        error: Error,
        /// Whether the fault is that node's alone, so that the job may run on the others.
        is_node_fault: bool,
    },
    /// From the coordinator to a worker's actors.
    Control {
        control: ControlMessage,
        recipients: Recipients,
        /// The operators that must still take one record at a time.
        isolating: Vec<usize>,
    },
    /// From an actor to the coordinator.
    Report(TaskReport),
    #[serde(rename = "Readings")]
    Metrics(MetricsDelta),
    /// To the leader: what the worker's actors have logged.
    Log(Vec<LogLine>),
    /// To a worker: the log level has been set.
    LogLevel(LevelChange),
    /// A message on a channel between workers. Its batch, if it has one, follows.
    Channel(ChannelId, Payload),
    /// A part of a long batch follows. The channel's next message comes without its batch, and
    /// takes these parts for it.
    Fragment(ChannelId),
    /// From a channel's receiver to its sender: one credit is returned.
    Credit(ChannelId),
    /// How far a source has come in event time, for the sources that keep pace with it.
    #[serde(rename = "Reach")]
    Progress {
        source: usize,
        progress: WatermarkProgress,
    },
    Call {
        /// The calling worker, or `None` for the leader.
        from: Option<usize>,
        id: u64,
        call: RemoteCall,
    },
    /// The encoded answer to the call with this id.
    Reply { id: u64, result: Bytes },
}

/// What the workers need to know to run their parts of a deployment.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Assignment {
    /// The leader's plan, as [`super::resources::graph_signature`] describes it.
    pub(super) graph: Vec<String>,
    /// By worker, the name of its node.
    pub(super) names: Vec<String>,
    /// By operator and instance, the worker that runs it.
    pub(super) placement: Vec<Vec<usize>>,
    /// The deployment's epoch, and the checkpoint that it goes on from.
    pub(super) pointer: CheckpointPointer,
    pub(super) recovery_options: RecoveryOptions,
    /// By operator, its poison records if it is isolating.
    pub(super) poison_records: Vec<Option<Vec<PoisonRecord>>>,
    /// Whether a connector that fails as it opens is tried again.
    pub(super) retries_connectors: bool,
}

/// A channel's message, without its batch.
#[derive(Serialize, Deserialize)]
pub(super) enum Payload {
    Packet {
        sequence: Option<Sequence>,
        watermark: i64,
    },
    Barrier(Barrier),
    End,
}

/// A request to a worker. The first three come from an operator's instances on other workers, and
/// are those of [`RemoteCoordinator`](crate::operator::RemoteCoordinator). The others come from the
/// leader, and are those of [`JobGateway`](crate::runtime::JobGateway).
#[derive(Serialize, Deserialize)]
pub(super) enum RemoteCall {
    #[serde(rename = "Rule")]
    Watermarks {
        source: usize,
        sequence: u64,
        newest: Option<i64>,
    },
    #[serde(rename = "Screen")]
    Validate {
        operator: usize,
        report: ValidationReport,
    },
    Agree {
        operator: usize,
        proposal: Vec<String>,
    },
    State {
        operator: String,
        key: String,
    },
    Resend(Resend),
    Post {
        source: String,
        bytes: Bytes,
        id: Option<String>,
    },
    Tap(TapRequest),
    Keys {
        operator: String,
        query: KeyQuery,
    },
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::permanent(format!(
        "a node sent a malformed message ({cause}); check that all run the same program"
    ))
}

/// Encodes one of Tejo's own types, which cannot fail.
pub(super) fn encoded(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).unwrap_or_default()
}

impl WorkerMessage {
    pub(super) fn send(&self, connection: &dyn Connection) {
        connection.send(encoded(self));
    }

    /// Decodes a message, and returns it with the bytes that follow it.
    pub(super) fn read(bytes: &Bytes) -> Result<(Self, Bytes)> {
        let mut rest = &bytes[..];
        let message = rmp_serde::from_read(&mut rest).map_err(malformed)?;
        Ok((message, bytes.slice_ref(rest)))
    }
}
