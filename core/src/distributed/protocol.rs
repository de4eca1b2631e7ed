//! What the parties of a deployment say. A message is MessagePack, and a batch follows it as
//! [`super::remote_channel`] packs it.
//!
//! Changing any of this changes the cluster's protocol, whose version must then rise. Variants
//! are sent by name, and so keep their released names through `serde(rename)`. Fields are sent by
//! position.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{metrics_delta::MetricsDelta, scheduler::Connection};
use crate::{
    base::{Error, Result},
    channel::{Barrier, ChannelId, Sequence},
    data::Resend,
    job::PoisonRecord,
    operator::{ValidationReport, WatermarkProgress},
    runtime::{ControlMessage, Recipients, TaskReport},
    state::{CheckpointPointer, RecoveryOptions},
};

#[derive(Serialize, Deserialize)]
pub(super) enum WorkerMessage {
    /// The leader's first word to a share.
    Assign(Box<Assignment>),
    /// A share can take messages from the others.
    Ready,
    /// A share cannot start. If `is_node_fault`, the fault is its node's, and the others may do
    /// without it.
    Refused {
        worker: usize,
        error: Error,
        is_node_fault: bool,
    },
    /// With the operators that are still to be run carefully.
    Control(ControlMessage, Recipients, Vec<usize>),
    Report(TaskReport),
    #[serde(rename = "Readings")]
    Metrics(MetricsDelta),
    Channel(ChannelId, Payload),
    /// A part of a long batch follows. The channel's next message comes without its batch, and
    /// takes these parts for it.
    Fragment(ChannelId),
    Credit(ChannelId),
    #[serde(rename = "Reach")]
    Progress {
        source: usize,
        progress: WatermarkProgress,
    },
    /// `from` is `None` for the leader.
    Call {
        from: Option<usize>,
        id: u64,
        call: RemoteCall,
    },
    Reply {
        id: u64,
        result: Bytes,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Assignment {
    /// As [`super::resources::graph_signature`] gives it.
    pub(super) graph: Vec<String>,
    pub(super) names: Vec<String>,
    /// The party of each instance of each operator.
    pub(super) placement: Vec<Vec<usize>>,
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

/// A question to a share.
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
    Tap {
        from: String,
        to: String,
        count: usize,
        wait: Duration,
    },
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::permanent(format!(
        "a node sent a malformed message ({cause}); check that all run the same program"
    ))
}

/// For Tejo's own types, which can always be encoded.
pub(crate) fn encoded(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).unwrap_or_default()
}

impl WorkerMessage {
    pub(super) fn send(&self, connection: &dyn Connection) {
        connection.send(encoded(self));
    }

    /// With what follows it.
    pub(super) fn read(bytes: &Bytes) -> Result<(Self, Bytes)> {
        let mut rest = &bytes[..];
        Ok((
            rmp_serde::from_read(&mut rest).map_err(malformed)?,
            bytes.slice_ref(rest),
        ))
    }
}
