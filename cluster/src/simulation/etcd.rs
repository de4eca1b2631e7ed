//! One node's client of the simulated etcd. It also checks each write of a checkpoint pointer,
//! which is where a failure of fencing would first show.

use std::time::Duration;

use async_trait::async_trait;
use tejo_core::Result;

use super::{environment::Environment, faults::Action, world::World};
use crate::etcd::{Condition, KeyRange, KvStore, LeaseId, Operation, RangeResponse, Revision};

pub(super) struct SimulatedEtcd(pub(super) Environment);

#[async_trait]
impl KvStore for SimulatedEtcd {
    async fn grant_lease(&self, ttl: Duration) -> Result<LeaseId> {
        let grant = move |world: &mut World| world.etcd.grant_lease(ttl);
        self.0.request(Action::Membership, grant).await
    }

    async fn renew_lease(&self, lease: LeaseId) -> Result<bool> {
        let renew = move |world: &mut World| world.etcd.renew_lease(lease);
        self.0.request(Action::Membership, renew).await
    }

    async fn revoke_lease(&self, lease: LeaseId) -> Result {
        let revoke = move |world: &mut World| world.etcd.revoke_lease(lease);
        self.0.request(Action::Membership, revoke).await
    }

    async fn range(&self, key: &str, range: KeyRange) -> Result<RangeResponse> {
        let action = match range {
            KeyRange::Exact => Action::ReadKey,
            KeyRange::Prefix | KeyRange::NewestWithPrefix => Action::Membership,
        };
        let key = key.to_owned();
        let read = move |world: &mut World| world.etcd.range(&key, range);
        self.0.request(action, read).await
    }

    async fn transact(
        &self,
        conditions: &[Condition],
        operations: &[Operation],
    ) -> Result<Option<Revision>> {
        let node = self.0.node;
        let conditions = conditions.to_vec();
        let operations = operations.to_vec();
        let apply = move |world: &mut World| transact(world, node, &conditions, operations);
        self.0.request(Action::Transact, apply).await
    }
}

fn transact(
    world: &mut World,
    node: usize,
    conditions: &[Condition],
    operations: Vec<Operation>,
) -> Option<Revision> {
    let Some(revision) = world.etcd.begin_transaction(conditions, &operations) else {
        world.log(format_args!("etcd refused n{node}"));
        return None;
    };

    for operation in operations {
        let Operation::Put { key, value, lease } = operation else {
            unreachable!("no pipeline is deleted");
        };

        if key.starts_with("heads/") {
            check_pointer_write(world, node, &key, &value);
            let pointer = String::from_utf8_lossy(&value);
            world.log(format_args!("n{node} sets {key} {pointer}"));
        } else {
            world.log(format_args!("n{node} sets {key}"));
        }
        world.etcd.put(key, value, lease);
    }
    Some(revision)
}

/// The fields of a checkpoint pointer that are checked. Each is zero where it is missing.
#[derive(Debug, Default)]
struct Pointer {
    epoch: u64,
    checkpoint: u64,
    /// The epoch in which the checkpoint was taken.
    checkpoint_epoch: u64,
}

impl Pointer {
    fn parse(json: &[u8]) -> Self {
        let pointer: serde_json::Value = serde_json::from_slice(json).unwrap();
        Self {
            epoch: pointer["epoch"].as_u64().unwrap_or(0),
            checkpoint: pointer["checkpoint"][0].as_u64().unwrap_or(0),
            checkpoint_epoch: pointer["checkpoint"][1].as_u64().unwrap_or(0),
        }
    }

    /// Whether the manifest of the checkpoint is in the store, or there is no checkpoint.
    fn is_complete(&self, world: &World) -> bool {
        let manifest = format!(
            "{checkpoint:012}-{epoch}.manifest",
            checkpoint = self.checkpoint,
            epoch = self.checkpoint_epoch
        );
        self.checkpoint == 0 || world.objects.keys().any(|name| name.ends_with(&manifest))
    }
}

/// Records a violation unless the writer is the oldest member, the pointer only moves forward, and
/// a new checkpoint is of the current epoch and is in the store.
fn check_pointer_write(world: &mut World, node: usize, key: &str, value: &[u8]) {
    let before = match world.etcd.get(key) {
        Some(entry) => Pointer::parse(&entry.value),
        None => Pointer::default(),
    };
    let after = Pointer::parse(value);

    let oldest = world.etcd.oldest_member();
    let is_by_leader = oldest.is_some_and(|oldest| oldest.key == format!("members/n{node}"));
    let keeps_checkpoint = after.checkpoint == before.checkpoint;
    let advances_checkpoint =
        after.checkpoint > before.checkpoint && after.checkpoint_epoch == before.epoch;
    let is_sound = is_by_leader
        && after.epoch >= before.epoch
        && (keeps_checkpoint || advances_checkpoint)
        && after.is_complete(world);

    if !is_sound {
        let violation = format!("n{node} changed the pointer from {before:?} to {after:?}");
        world.violations.push(violation);
    }
}
