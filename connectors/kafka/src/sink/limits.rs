//! Decides which messages a topic takes, so that the others are refused before they enter a
//! checkpoint.
//!
//! The limits come from the topic's settings. If the user may not see those, the sink assumes the
//! brokers' defaults and corrects them from the brokers' refusals.

use bytes::Bytes;
use tejo_formats::Message;

use crate::client::{Client, TopicSettings};

/// The brokers' default for `max.message.bytes`.
const DEFAULT_MAX_BYTES: usize = 1_048_588;

/// librdkafka's default for `batch.size`.
const DEFAULT_BATCH_BYTES: usize = 1_000_000;

/// The Java client's default for `batch.size`, which topics can be expected to take.
const SMALL_BATCH_BYTES: usize = 16_384;

/// The most bytes that a batch of one message adds to the key, value and headers. It includes
/// Tejo's own headers, but not the value of the id.
const MESSAGE_OVERHEAD: usize = 200;

/// The most bytes that the two lengths of a header take.
const HEADER_OVERHEAD: usize = 10;

const RAISE_TOPIC_LIMIT: &str = "raise the topic's `max.message.bytes`";

/// What a topic takes, as far as the sink knows.
#[derive(Clone, Copy)]
pub(super) struct TopicLimits {
    /// The settings that these limits were derived from.
    pub(super) settings: Option<TopicSettings>,
    /// The producer's `batch.size`. The topic's limit holds for whole batches, so a batch must be
    /// no larger than that.
    pub(super) batch_bytes: usize,
    /// A compacted topic takes only messages with a key.
    pub(super) is_compacted: bool,
    size_limit: SizeLimit,
}

/// The largest [`stored_size`] of a message that is sent.
#[derive(Clone, Copy)]
struct SizeLimit {
    bytes: usize,
    /// How the user raises this limit.
    remedy: &'static str,
}

/// Why a topic does not take a message.
pub(super) struct Refusal {
    pub(super) reason: String,
    /// How to make the topic take this message as it is.
    pub(super) remedy: &'static str,
    /// How to make such records into messages that the topic takes, if there is a way.
    pub(super) prevention: Option<&'static str>,
}

/// An upper bound on the bytes that a broker counts for the message, before compression.
pub(super) fn stored_size(message: &Message<Bytes>) -> usize {
    let headers: usize = message
        .headers
        .iter()
        .map(|(name, value)| HEADER_OVERHEAD + name.len() + value.len())
        .sum();
    let key = message.key.as_ref().map_or(0, Bytes::len);
    let id = message.id.as_ref().map_or(0, String::len);
    MESSAGE_OVERHEAD + message.value.len() + key + id + headers
}

/// The user's option `kafka.NAME` as a number.
fn user_number(client: &Client, name: &str) -> Option<usize> {
    client.user_setting(name)?.parse().ok()
}

impl SizeLimit {
    fn new(client: &Client, topic_limit: Option<usize>) -> Self {
        let codec = client
            .user_setting("compression.type")
            .or(client.user_setting("compression.codec"));
        // The topic's limit holds after compression, so it does not say how large a message may be
        // before.
        let compresses = codec.is_some_and(|codec| codec != "none");

        if let Some(user_limit) = user_number(client, "message.max.bytes")
            && (compresses || topic_limit.is_none_or(|topic_limit| user_limit < topic_limit))
        {
            return Self {
                bytes: user_limit,
                remedy: "raise `kafka.message.max.bytes`",
            };
        }
        match topic_limit {
            Some(bytes) if compresses => Self::of_topic(bytes.max(DEFAULT_MAX_BYTES)),
            Some(bytes) => Self::of_topic(bytes),
            None => Self {
                bytes: DEFAULT_MAX_BYTES,
                remedy: "give the user DescribeConfigs on the topic, so that its real limit holds",
            },
        }
    }

    fn of_topic(bytes: usize) -> Self {
        Self {
            bytes,
            remedy: RAISE_TOPIC_LIMIT,
        }
    }
}

impl TopicLimits {
    pub(super) fn new(client: &Client, settings: Option<TopicSettings>) -> Self {
        let topic_limit = settings.map(|settings| settings.max_bytes);
        let size_limit = SizeLimit::new(client, topic_limit);
        let max_batch_bytes = size_limit.bytes.min(topic_limit.unwrap_or(usize::MAX));
        let batch_bytes = user_number(client, "batch.size").unwrap_or(DEFAULT_BATCH_BYTES);
        Self {
            settings,
            batch_bytes: batch_bytes.min(max_batch_bytes).max(1),
            is_compacted: settings.is_some_and(|settings| settings.is_compacted),
            size_limit,
        }
    }

    pub(super) fn refusal(&self, message: &Message<Bytes>) -> Option<Refusal> {
        if self.is_compacted && message.key.is_none() {
            return Some(Refusal {
                reason: "it has no key, and the topic is compacted".to_owned(),
                remedy: "set the topic's `cleanup.policy` to `delete`",
                prevention: Some("name a field that every record has with `key=FIELD`"),
            });
        }

        let size = stored_size(message);
        let limit = self.size_limit.bytes;
        (size > limit).then(|| Refusal {
            reason: format!("it takes {size} bytes, and the limit is {limit}"),
            remedy: self.size_limit.remedy,
            prevention: None,
        })
    }

    /// Lowers a limit after a broker has refused a batch as too large. `size` is that of a message
    /// in the batch.
    ///
    /// Batches shrink first. Only the refusal of a batch of one shows that the message itself is
    /// too large.
    pub(super) fn tighten(&mut self, size: usize) {
        let may_have_shared_batch =
            self.batch_bytes > 1 && size < self.batch_bytes + MESSAGE_OVERHEAD;
        if self.batch_bytes > SMALL_BATCH_BYTES {
            self.batch_bytes = SMALL_BATCH_BYTES;
        } else if may_have_shared_batch {
            self.batch_bytes = 1;
        } else {
            self.size_limit = SizeLimit::of_topic(size - 1);
        }
    }
}
