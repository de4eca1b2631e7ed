//! The position of a Kafka source. Checkpoints store it, so its serialised form must not change.

use rdkafka::{Message as _, Offset, TopicPartitionList, message::BorrowedMessage};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::client::Client;

/// How far a source has read. Both lists are indexed by partition.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Offsets {
    pub(super) topic: String,
    /// The next offset to read.
    pub(super) next: Vec<i64>,
    /// The fingerprint of a message before `next`.
    // Stored checkpoints know the field by another name.
    #[serde(
        rename = "witnesses",
        default,
        deserialize_with = "tejo_core::engine::added_field"
    )]
    pub(super) fingerprints: Vec<Option<MessageFingerprint>>,
}

impl Offsets {
    /// The next offsets, in the form in which librdkafka assigns and commits them.
    pub(super) fn to_partition_list(&self, client: &Client) -> TopicPartitionList {
        let offsets = self.next.iter().map(|next| Offset::Offset(*next));
        client.partition_list(offsets.enumerate())
    }
}

/// Identifies one message, so that its partition can be told from another with the same offsets.
// Stored checkpoints know the type by another name.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename = "Witness")]
pub(super) struct MessageFingerprint {
    pub(super) offset: i64,
    /// The XXH3-64 of the message's timestamp, key and value.
    checksum: u64,
}

impl MessageFingerprint {
    pub(super) fn of(message: &BorrowedMessage<'_>) -> Self {
        let time = message.timestamp().to_millis().unwrap_or(0);
        let seed = xxh3_64_with_seed(message.key().unwrap_or_default(), time as u64);
        Self {
            offset: message.offset(),
            checksum: xxh3_64_with_seed(message.payload().unwrap_or_default(), seed),
        }
    }

    /// Stands for a message that retention has deleted. Only another topic can have a message at
    /// this offset.
    pub(super) fn deleted(offset: i64) -> Self {
        Self {
            offset,
            checksum: 0,
        }
    }
}
