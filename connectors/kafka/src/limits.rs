//! Which messages a topic takes, so that the others are refused before they enter a checkpoint.
//!
//! The limits come from the topic's settings. A user who may not see those learns them from the
//! brokers' refusals.

use bytes::Bytes;
use tejo_formats::Message;

use crate::{client::Client, topic::TopicSettings};

/// The brokers' default for `max.message.bytes`.
const DEFAULT_MAX_BYTES: usize = 1_048_588;

/// librdkafka's default for `batch.size`.
const DEFAULT_BATCH_BYTES: usize = 1_000_000;

/// The Java client's default for `batch.size`, which topics can be expected to take.
const SMALL_BATCH_BYTES: usize = 16_384;

/// The most that a batch of one message adds to its key, value and headers, with Tejo's own headers
/// but not the id.
const OVERHEAD: usize = 200;

/// The most that the two lengths of a header take.
const HEADER_OVERHEAD: usize = 10;

const RAISE_TOPIC_LIMIT: &str = "raise the topic's `max.message.bytes`";

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The settings that these limits were made from.
    pub(crate) settings: Option<TopicSettings>,
    /// The topic's limit holds for whole batches, so a batch must be no larger.
    pub(crate) batch_bytes: usize,
    /// A compacted topic takes only messages with a key.
    pub(crate) is_compacted: bool,
    max_bytes: usize,
    /// How the user raises `max_bytes`.
    size_remedy: &'static str,
}

/// Why a topic does not take a message.
pub(crate) struct Refusal {
    pub(crate) reason: String,
    /// What has the topic take this very message.
    pub(crate) remedy: &'static str,
    /// What has the next such record become a message that the topic takes.
    pub(crate) prevention: Option<&'static str>,
}

/// No less than a broker counts for the message, before compression.
pub(crate) fn stored_size(message: &Message<Bytes>) -> usize {
    let headers: usize = message
        .headers
        .iter()
        .map(|(name, value)| HEADER_OVERHEAD + name.len() + value.len())
        .sum();
    let key = message.key.as_ref().map_or(0, Bytes::len);
    let id = message.id.as_ref().map_or(0, String::len);
    OVERHEAD + message.value.len() + key + id + headers
}

impl Limits {
    pub(crate) fn new(client: &Client, settings: Option<TopicSettings>) -> Self {
        let number = |name| {
            client
                .user_setting(name)
                .and_then(|value| value.parse::<usize>().ok())
        };
        let codec = client
            .user_setting("compression.type")
            .or(client.user_setting("compression.codec"));
        let compresses = codec.is_some_and(|codec| codec != "none");
        let topic_limit = settings.map(|settings| settings.max_bytes);
        // The topic's limit holds after compression, so it does not say how large a message may be
        // before.
        let (max_bytes, size_remedy) = match (number("message.max.bytes"), topic_limit) {
            (Some(own), topic) if compresses || topic.is_none_or(|topic| own < topic) => {
                (own, "raise `kafka.message.max.bytes`")
            }
            (_, Some(topic)) if compresses => (topic.max(DEFAULT_MAX_BYTES), RAISE_TOPIC_LIMIT),
            (_, Some(topic)) => (topic, RAISE_TOPIC_LIMIT),
            (_, None) => (
                DEFAULT_MAX_BYTES,
                "give the user DescribeConfigs on the topic, so that its real limit holds",
            ),
        };
        let batch_bytes = number("batch.size").unwrap_or(DEFAULT_BATCH_BYTES);
        Self {
            settings,
            batch_bytes: batch_bytes
                .min(max_bytes)
                .min(topic_limit.unwrap_or(usize::MAX))
                .max(1),
            is_compacted: settings.is_some_and(|settings| settings.is_compacted),
            max_bytes,
            size_remedy,
        }
    }

    pub(crate) fn refusal(&self, message: &Message<Bytes>) -> Option<Refusal> {
        if self.is_compacted && message.key.is_none() {
            return Some(Refusal {
                reason: "it has no key, and the topic is compacted".to_owned(),
                remedy: "set the topic's `cleanup.policy` to `delete`",
                prevention: Some("name a field that every record has with `key=FIELD`"),
            });
        }
        let size = stored_size(message);
        (size > self.max_bytes).then(|| Refusal {
            reason: format!(
                "it takes {size} bytes, and the limit is {limit}",
                limit = self.max_bytes
            ),
            remedy: self.size_remedy,
            prevention: None,
        })
    }

    /// A broker has refused a batch as too large, and the batch had a message of this size.
    ///
    /// Batches shrink first. Only the refusal of a batch of one shows that the message itself is
    /// too large.
    pub(crate) fn learn_too_large(&mut self, size: usize) {
        if self.batch_bytes > SMALL_BATCH_BYTES {
            self.batch_bytes = SMALL_BATCH_BYTES;
        } else if size < self.batch_bytes + OVERHEAD && self.batch_bytes > 1 {
            self.batch_bytes = 1;
        } else {
            self.max_bytes = size - 1;
            self.size_remedy = RAISE_TOPIC_LIMIT;
        }
    }
}
