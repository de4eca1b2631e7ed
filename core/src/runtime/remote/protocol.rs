//! What the parties of a deployment say. A message is MessagePack, and a batch follows it as
//! [`super::courier`] packs it.
//!
//! Changing any of this changes the cluster's protocol, whose version must then rise.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Connection, readings::Readings};
use crate::{
    Error, Result,
    channel::{Barrier, Sequence},
    dead_letter::Resend,
    runtime::{Control, Report, Whom, careful::Suspect},
    screening::Finding,
    state::{CheckpointPointer, Resumption},
    time::timeline::Reach,
};

/// An edge's number, and the channel's among those of that edge.
pub(super) type ChannelId = (usize, usize);

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// The leader's first word to a share.
    Assign(Box<Assignment>),
    /// A share can take messages from the others.
    Ready,
    /// A share cannot start. If `is_unfit`, the fault is its node's, and the others may do without
    /// it.
    Refused {
        party: usize,
        error: Error,
        is_unfit: bool,
    },
    /// With the operators that are still to be run carefully.
    Control(Control, Whom, Vec<usize>),
    Report(Report),
    Readings(Readings),
    Channel(ChannelId, Cargo),
    /// A part of a long batch follows. The channel's next message comes without its batch, and
    /// takes these parts for it.
    Fragment(ChannelId),
    Credit(ChannelId),
    Reach {
        source: usize,
        reach: Reach,
    },
    /// `from` is `None` for the leader.
    Call {
        from: Option<usize>,
        id: u64,
        call: Call,
    },
    Reply {
        id: u64,
        result: Bytes,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Assignment {
    /// As [`super::demand::outline`] gives it.
    pub(super) graph: Vec<String>,
    pub(super) names: Vec<String>,
    /// The party of each instance of each operator.
    pub(super) placement: Vec<Vec<usize>>,
    pub(super) head: CheckpointPointer,
    pub(super) resumption: Resumption,
    pub(super) watches: Vec<Option<Vec<Suspect>>>,
    /// Whether a connector that fails as it opens is tried again.
    pub(super) is_patient: bool,
}

/// A channel's message, without its batch.
#[derive(Serialize, Deserialize)]
pub(super) enum Cargo {
    Packet {
        turn: Option<Sequence>,
        watermark: i64,
    },
    Barrier(Barrier),
    End,
}

/// A question to a share.
#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    Rule {
        source: usize,
        turn: u64,
        newest: Option<i64>,
    },
    Screen {
        node: usize,
        finding: Finding,
    },
    Agree {
        node: usize,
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
pub(super) fn encoded(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).unwrap_or_default()
}

impl Message {
    pub(super) fn send(&self, line: &dyn Connection) {
        line.send(encoded(self));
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
