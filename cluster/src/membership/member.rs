//! The description of a node: as it is configured, and as the others read it in etcd.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::etcd::{KeyValue, Revision};

/// The prefix of the members' keys in etcd. The rest of each key is the node's name.
pub(super) const MEMBERS_PREFIX: &str = "members/";

/// Identifies a node from when it joins until its lease ends.
///
/// It is the revision that created the node's key in etcd. So it is never zero, a lower id means an
/// older member, and a node that joins again gets a new one.
pub(crate) type NodeId = Revision;

/// What a node is told about itself at its start.
pub(crate) struct NodeConfig {
    pub(crate) name: String,
    /// The address that other nodes dial.
    pub(crate) address: String,
    pub(crate) labels: Vec<String>,
    pub(crate) cores: usize,
    /// How long the node's lease lasts without renewal. A link may be silent for as long.
    pub(crate) lease_ttl: Duration,
}

impl NodeConfig {
    /// How often the node shows etcd, the leader and its peers that it is alive.
    pub(crate) fn heartbeat_interval(&self) -> Duration {
        (self.lease_ttl / 5).min(Duration::from_secs(1))
    }
}

/// A node from when it joins until its lease ends. It never changes during that time.
///
/// It is JSON in etcd, with every field optional, so that any version can read its `protocol`. It
/// is also sent in frames, by position. So both the names and the order of its fields are fixed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Member {
    /// The version of the wire protocol that the node speaks.
    pub(crate) protocol: u8,
    /// The version of Tejo that the node runs.
    pub(crate) version: String,
    pub(crate) name: String,
    /// The address that other nodes dial.
    pub(crate) address: String,
    pub(crate) labels: Vec<String>,
    pub(crate) cores: usize,
    /// The id that the node read in its object store.
    #[serde(rename = "store")]
    pub(crate) store_id: String,
    /// The value that a peer must present to open a link to this node.
    pub(crate) secret: u128,
    /// This is zero in etcd, because the revision is not known before the key is written.
    #[serde(rename = "since")]
    pub(crate) id: NodeId,
}

impl Member {
    /// Reads a member's key in etcd. A value that cannot be parsed gives a member of protocol zero,
    /// with which no node is compatible.
    pub(super) fn from_entry(entry: &KeyValue) -> Self {
        Self {
            name: entry.key.trim_start_matches(MEMBERS_PREFIX).to_owned(),
            id: entry.create_revision,
            ..serde_json::from_slice(&entry.value).unwrap_or_default()
        }
    }

    /// The member's key in etcd.
    pub(crate) fn key(&self) -> String {
        format!("{MEMBERS_PREFIX}{name}", name = self.name)
    }

    /// Fails if this member cannot work with `other`. The reason is worded to follow a mention of
    /// this member.
    pub(crate) fn check_compatible(&self, other: &Self) -> Result<(), String> {
        let name = &other.name;
        if self.protocol != other.protocol {
            return Err(format!(
                "it speaks protocol {ours}, and node `{name}`, of version {version}, speaks \
                 {theirs}; stop all nodes of one before starting the other",
                ours = self.protocol,
                version = other.version,
                theirs = other.protocol,
            ));
        }
        if self.store_id != other.store_id {
            return Err(format!(
                "its store is not that of node `{name}`; give all nodes the same --store"
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_json_in_etcd_keeps_its_field_names_and_order() {
        let stored = concat!(
            r#"{"protocol":2,"version":"1","name":"a","address":"h:1","labels":["x"],"#,
            r#""cores":4,"store":"s","secret":9,"since":7}"#,
        );
        let member: Member = serde_json::from_str(stored).unwrap();
        assert_eq!(member.store_id, "s");
        assert_eq!(member.id, 7);
        assert_eq!(serde_json::to_string(&member).unwrap(), stored);
    }
}
