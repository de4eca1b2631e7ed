//! The unit in which undecoded input travels from a source to its decoder.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tejo_core::Outbox;

use super::Layout;
use crate::{
    message::Message,
    text::{prefix, preview},
};

/// The usual size of a chunk. It is small enough that a chunk and what is decoded from it stay in a
/// core's cache.
pub const CHUNK_BYTES: usize = 128 << 10;

/// How much of a record that is refused unread its dead letter shows.
pub(crate) const SHOWN_BYTES: usize = 200;

const MAX_MESSAGES_PER_READ: usize = 2048;

/// How many of a chunk's messages a tap shows.
const PREVIEWED_MESSAGES: usize = 3;

/// Some whole records that are not yet decoded. A connector's source gives these, so that decoding
/// can be spread over all cores.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Chunk(pub(crate) ChunkContent);

/// Journals hold chunks in this form, under the names that `rename` gives.
///
/// With `remote`, the derived code becomes inherent functions, which the traits below call for
/// binary formats.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Self", rename = "Chunk")]
pub(crate) enum ChunkContent {
    /// A part of a stream of bytes.
    Records(Arc<Layout>, Bytes),
    /// A broker's messages, each of which is one record.
    Messages(Vec<Message<Bytes>>),
    /// Lines that are no records, such as a header.
    Skipped,
    /// Input that is to be a dead letter without being decoded.
    Refused {
        start: Bytes,
        #[serde(rename = "why")]
        reason: String,
    },
}

/// As JSON a chunk is only a preview, for someone who taps its channel.
impl Serialize for ChunkContent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return Self::serialize(self, serializer);
        }
        match self {
            Self::Records(_, bytes) | Self::Refused { start: bytes, .. } => {
                serializer.serialize_str(&preview(bytes))
            }
            Self::Messages(messages) => {
                let shown = messages.iter().take(PREVIEWED_MESSAGES);
                serializer.collect_seq(shown.map(|message| preview(&message.value)))
            }
            Self::Skipped => serializer.serialize_str("(a header)"),
        }
    }
}

/// A chunk is read from JSON when a dead letter's record is sent in again.
impl<'de> Deserialize<'de> for ChunkContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Self::deserialize(deserializer);
        }
        let record = serde_json::Value::deserialize(deserializer)?;
        Self::of_resent(record).map_err(serde::de::Error::custom)
    }
}

impl Chunk {
    /// How many messages a source should take from its server in one read.
    pub fn messages_wanted(out: &Outbox<Self>) -> usize {
        let allowed = out.rate_limit().unwrap_or(usize::MAX);
        allowed.min(MAX_MESSAGES_PER_READ)
    }

    /// Puts messages into a source's outbox. Each holds one record.
    pub fn push_messages(messages: Vec<Message<Bytes>>, out: &mut Outbox<Self>) {
        let mut rest = messages.into_iter();
        while rest.len() > 0 {
            let count = messages_in_chunk(rest.as_slice());
            let messages = rest.by_ref().take(count).collect();
            push_chunk(out, Self(ChunkContent::Messages(messages)), count);
        }
    }

    /// Makes a dead letter of input that the source cannot give as a message. The letter shows the
    /// start of `bytes`.
    pub fn push_refused(bytes: &[u8], reason: &str, out: &mut Outbox<Self>) {
        let chunk = Self::refused(prefix(bytes, SHOWN_BYTES), reason.to_owned());
        push_chunk(out, chunk, 1);
    }

    pub(super) fn refused(shown: &[u8], reason: String) -> Self {
        let start = Bytes::copy_from_slice(shown);
        Self(ChunkContent::Refused { start, reason })
    }

    pub(super) fn records(layout: Arc<Layout>, bytes: Bytes) -> Self {
        Self(ChunkContent::Records(layout, bytes))
    }
}

/// The number of messages, from the first on, that fill a chunk.
fn messages_in_chunk(messages: &[Message<Bytes>]) -> usize {
    let mut count = 0;
    let mut size = 0;
    while count < messages.len() && size < CHUNK_BYTES {
        size += messages[count].value.len();
        count += 1;
    }
    count
}

/// Puts a chunk into a source's outbox. `count` is how many lines or messages it stands for.
pub fn push_chunk(out: &mut Outbox<Chunk>, chunk: Chunk, count: usize) {
    let size = match &chunk.0 {
        ChunkContent::Records(_, bytes) | ChunkContent::Refused { start: bytes, .. } => bytes.len(),
        ChunkContent::Messages(messages) => {
            messages.iter().map(|message| message.value.len()).sum()
        }
        ChunkContent::Skipped => 0,
    };
    tejo_core::engine::push_packed(out, chunk, count as u64, size);
}

/// Whether the chunk stands for lines that are no records, such as a header.
pub fn is_skipped(chunk: &Chunk) -> bool {
    matches!(chunk.0, ChunkContent::Skipped)
}
