//! A model of etcd's keys, revisions and leases. It knows nothing of faults.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use tokio::time::Instant;

use crate::etcd::{
    Condition, KeyRange, KeyValue, LeaseId, NO_LEASE, Operation, RangeResponse, Revision,
};

#[derive(Default)]
pub(crate) struct Keyspace {
    revision: Revision,
    entries: BTreeMap<String, KeyValue>,
    leases: BTreeMap<LeaseId, Lease>,
    last_lease: LeaseId,
}

struct Lease {
    ttl: Duration,
    expires_at: Instant,
}

impl Lease {
    fn renew(&mut self) {
        self.expires_at = Instant::now() + self.ttl;
    }
}

impl Keyspace {
    pub(crate) fn grant_lease(&mut self, ttl: Duration) -> LeaseId {
        self.last_lease += 1;
        let expires_at = Instant::now() + ttl;
        self.leases
            .insert(self.last_lease, Lease { ttl, expires_at });
        self.last_lease
    }

    /// Returns whether the lease still exists.
    pub(crate) fn renew_lease(&mut self, id: LeaseId) -> bool {
        let Some(lease) = self.leases.get_mut(&id) else {
            return false;
        };
        lease.renew();
        true
    }

    pub(crate) fn revoke_lease(&mut self, id: LeaseId) {
        self.leases.remove(&id);

        let count_before = self.entries.len();
        self.entries.retain(|_, entry| entry.lease != id);
        if self.entries.len() < count_before {
            self.revision += 1;
        }
    }

    pub(super) fn renew_all_leases(&mut self) {
        for lease in self.leases.values_mut() {
            lease.renew();
        }
    }

    pub(super) fn expire_leases(&mut self) {
        let expired: Vec<_> = self
            .leases
            .iter()
            .filter(|(_, lease)| lease.expires_at <= Instant::now())
            .map(|(id, _)| *id)
            .collect();
        for id in expired {
            self.revoke_lease(id);
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&KeyValue> {
        self.entries.get(key)
    }

    /// The key of the member that joined first. Only members' keys have leases.
    pub(crate) fn oldest_member(&self) -> Option<&KeyValue> {
        self.entries
            .values()
            .filter(|entry| entry.lease != NO_LEASE)
            .min_by_key(|entry| entry.create_revision)
    }

    pub(crate) fn range(&self, key: &str, range: KeyRange) -> RangeResponse {
        let matches = |entry: &&KeyValue| match range {
            KeyRange::Exact => entry.key == key,
            KeyRange::Prefix | KeyRange::NewestWithPrefix => entry.key.starts_with(key),
        };
        let mut entries: Vec<_> = self.entries.values().filter(matches).cloned().collect();
        let count = entries.len() as u64;

        if range == KeyRange::NewestWithPrefix {
            entries.sort_by_key(|entry| std::cmp::Reverse(entry.create_revision));
            entries.truncate(1);
        }
        RangeResponse {
            entries,
            count,
            revision: self.revision,
        }
    }

    /// Returns the revision that a transaction's writes get, or `None` if it is refused. The caller
    /// then makes each write with [`put`](Self::put).
    pub(crate) fn begin_transaction(
        &mut self,
        conditions: &[Condition],
        operations: &[Operation],
    ) -> Option<Revision> {
        let conditions_hold = conditions.iter().all(|condition| self.holds(condition));
        let leases_exist = operations.iter().all(|operation| match operation {
            Operation::Put { lease, .. } => *lease == NO_LEASE || self.leases.contains_key(lease),
            Operation::Delete { .. } => true,
        });
        if !conditions_hold || !leases_exist {
            return None;
        }

        self.revision += 1;
        Some(self.revision)
    }

    pub(crate) fn put(&mut self, key: String, value: Bytes, lease: LeaseId) {
        let create_revision = match self.get(&key) {
            Some(existing) => existing.create_revision,
            None => self.revision,
        };
        let entry = KeyValue {
            key: key.clone(),
            value,
            create_revision,
            mod_revision: self.revision,
            lease,
        };
        self.entries.insert(key, entry);
    }

    fn holds(&self, condition: &Condition) -> bool {
        match condition {
            Condition::CreatedAt { key, revision } => {
                self.get(key).map_or(0, |entry| entry.create_revision) == *revision
            }
            Condition::ModifiedAt { key, revision } => {
                self.get(key).map_or(0, |entry| entry.mod_revision) == *revision
            }
            Condition::HasValue { key, value } => {
                self.get(key).is_some_and(|entry| entry.value == value)
            }
        }
    }
}
