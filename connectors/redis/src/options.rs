//! The options of Redis endpoints. The doc comments of the fields are the help that users see.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::Span;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ListSourceOptions {
    /// The key of the list to read. Items are moved to the list `KEY:CONSUMER:held`, and deleted
    /// there once they are journaled. Their count is kept in `KEY:CONSUMER:ledger`.
    pub(crate) list: String,
    /// The name under which the list is read. Each process that reads the list needs a name of its
    /// own, because a second one with the same name stops the first.
    #[serde(default = "default_list_consumer")]
    pub(crate) consumer: String,
    /// The end of the list that items are taken from. [default: left]
    pub(crate) side: Option<Side>,
}

/// With one name for all pipelines, the items that one of them has left in the held list go to
/// whichever reads the list next.
fn default_list_consumer() -> String {
    "tejo".to_owned()
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct StreamSourceOptions {
    /// The key of the stream to read. It is read in a consumer group, and entries are acknowledged
    /// once they are journaled.
    pub(crate) stream: String,
    /// The consumer group, which is created if it is missing. [default: tejo-PIPELINE-SOURCE]
    pub(crate) group: Option<String>,
    /// The consumer's name in the group. Each process that shares the group needs a name of its
    /// own. [default: tejo-PIPELINE-SOURCE]
    pub(crate) consumer: Option<String>,
    /// Entries that a consumer has left unacknowledged for this long are taken over. They may be
    /// late, and they repeat if that consumer had journaled them.
    #[serde(default = "default_claim_after")]
    pub(crate) claim_after: Span,
    /// The field of an entry that holds the record. An entry without it gives its only field if
    /// that holds a JSON object, and otherwise all its fields as the record.
    #[serde(default = "default_field")]
    pub(crate) field: String,
    /// Where a new group begins: at the stream's oldest entry, or after its newest. A group that
    /// exists goes on where it was.
    #[serde(default)]
    pub(crate) start: Start,
}

fn default_claim_after() -> Span {
    Span::secs(60)
}

fn default_field() -> String {
    "data".to_owned()
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ListSinkOptions {
    /// The key of the list to add to.
    pub(crate) list: String,
    /// The end of the list that items are added at. [default: right]
    pub(crate) side: Option<Side>,
    /// Trims the list to this many of its newest items. [default: no limit]
    pub(crate) max_len: Option<NonZeroU64>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct StreamSinkOptions {
    /// The key of the stream to add to.
    pub(crate) stream: String,
    /// The field of each entry that holds the record. A message's headers become further fields.
    #[serde(default = "default_field")]
    pub(crate) field: String,
    /// Trims the stream to about this many of its newest entries. [default: no limit]
    pub(crate) max_len: Option<NonZeroU64>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct PrefixOptions {
    /// What all keys begin with. A sink stores each record under this prefix and the record's key,
    /// where `RedisKeys` can look it up. It needs `key=FIELD`, unless the records are messages with
    /// keys. A record whose key is null, missing or empty becomes a dead letter.
    pub(crate) prefix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Start {
    #[default]
    Earliest,
    Latest,
}
