//! Who the nodes are, and which of them leads.
//!
//! Each node creates the key `members/NAME` in etcd under a lease, and keeps renewing the lease. If
//! the lease ends, etcd deletes the key. A node that finds its lease ended drops all its work and
//! joins again, as a new member with a new [`NodeId`].
//!
//! # Leader election
//!
//! The member whose key is oldest leads. There is no vote: each node polls the list of members and
//! takes the first, in [`Membership::leader`]. A key that is created later always has a higher
//! revision, so a member that is the oldest stays so until its own key is deleted.
//!
//! A node's view can be out of date. A leader that was frozen past its lease still believes that it
//! leads when it wakes, while a successor is at work. **Nothing in this module prevents that.** The
//! stale leader is fenced in `storage::metadata`, where etcd accepts a write only while the
//! writer's key exists. So safety depends neither on a clock nor on a fresh view.
//!
//! The local clock only makes a node step down sooner. A node that has not renewed its lease for a
//! whole time to live reports no leader, not even itself.

mod member;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use member::MEMBERS_PREFIX;
pub(crate) use member::{Member, NodeConfig, NodeId};
use parking_lot::Mutex;
use tejo_core::{Error, ErrorKind, Result, cluster::ObjectStorage, engine::hung_actor};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    crypto::random_u128,
    etcd::{Condition, KeyRange, KvStore, LeaseId, NO_LEASE, Operation},
};

/// The object that holds the store's random id. Nodes that read different ids do not share a store.
const STORE_ID_OBJECT: &str = "store-id";

/// How long a node waits at its start for etcd and the store, which may be starting too.
const JOIN_TIMEOUT: Duration = Duration::from_secs(60);

/// This node's registration in etcd, and its view of the other members.
pub(crate) struct Membership {
    config: NodeConfig,
    /// The version of the wire protocol that this node announces.
    protocol: u8,
    kv: Arc<dyn KvStore>,
    state: Mutex<MembershipState>,
}

struct MembershipState {
    /// This node as a member, or `None` while it has no lease.
    local: Option<Member>,
    /// The latest lease that this node has registered under.
    lease: LeaseId,
    /// Until this time, the lease is known to hold. It is counted from when the last renewal was
    /// requested, and so is never later than the expiry in etcd.
    lease_valid_until: Instant,
    /// Whether the node has left for good.
    has_left: bool,
    /// The members as last read from etcd, the oldest first.
    members: Arc<[Member]>,
}

/// Why a node registers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Registration {
    ProcessStarted,
    LeaseExpired,
}

impl Membership {
    pub(crate) fn new(config: NodeConfig, protocol: u8, kv: Arc<dyn KvStore>) -> Self {
        let state = MembershipState {
            local: None,
            lease: NO_LEASE,
            lease_valid_until: Instant::now(),
            has_left: false,
            members: Arc::default(),
        };
        Self {
            config,
            protocol,
            kv,
            state: Mutex::new(state),
        }
    }

    pub(crate) fn config(&self) -> &NodeConfig {
        &self.config
    }

    /// This node as a member, or `None` while it has no lease.
    pub(crate) fn local_member(&self) -> Option<Member> {
        self.state.lock().local.clone()
    }

    /// This node's id. While it has no lease this is zero, which is no member's id.
    pub(crate) fn local_id(&self) -> NodeId {
        let state = self.state.lock();
        state.local.as_ref().map_or(0, |local| local.id)
    }

    /// The members as last read from etcd, the oldest first.
    pub(crate) fn members(&self) -> Arc<[Member]> {
        self.state.lock().members.clone()
    }

    /// The oldest member. A node that is not sure of its own lease cannot trust its list either,
    /// and knows of no leader.
    pub(crate) fn leader(&self) -> Option<Member> {
        let state = self.state.lock();
        let has_lease = state.local.is_some() && Instant::now() < state.lease_valid_until;
        if !has_lease {
            return None;
        }
        state.members.first().cloned()
    }

    /// Registers this node for the first time, and waits up to [`JOIN_TIMEOUT`] for that to work.
    pub(crate) async fn join(&self, objects: &dyn ObjectStorage) -> Result {
        let deadline = Instant::now() + JOIN_TIMEOUT;
        let mut has_warned = false;
        loop {
            let Err(cause) = self.try_join(objects).await else {
                return Ok(());
            };
            if cause.kind() != ErrorKind::Interrupted || Instant::now() >= deadline {
                let error = Error::permanent(&cause).with_source(cause);
                return Err(error.at("this node cannot join the cluster"));
            }

            if !has_warned {
                let seconds = JOIN_TIMEOUT.as_secs();
                tracing::warn!("waiting up to {seconds} s to join the cluster: {cause}");
                has_warned = true;
            }
            sleep(self.config.heartbeat_interval() / 2).await;
        }
    }

    async fn try_join(&self, objects: &dyn ObjectStorage) -> Result {
        let store_id = identify_store(objects).await?;
        self.register(store_id, Registration::ProcessStarted).await
    }

    /// Creates this node's key under a new lease.
    async fn register(&self, store_id: String, registration: Registration) -> Result {
        let local = Member {
            protocol: self.protocol,
            version: env!("CARGO_PKG_VERSION").into(),
            name: self.config.name.clone(),
            address: self.config.address.clone(),
            labels: self.config.labels.clone(),
            cores: self.config.cores,
            store_id,
            secret: random_u128(),
            id: 0,
        };
        self.check_existing_members(&local, registration).await?;

        let requested_at = Instant::now();
        let lease = self.kv.grant_lease(self.config.lease_ttl).await?;
        let value = serde_json::to_vec(&local).map_err(Error::permanent)?;
        let put = Operation::Put {
            key: local.key(),
            value: value.into(),
            lease,
        };
        let is_absent = Condition::absent(local.key());
        let Some(id) = self.kv.transact(&[is_absent], &[put]).await? else {
            return Err(name_taken(&local.name));
        };

        let mut state = self.state.lock();
        state.local = Some(Member { id, ..local });
        state.lease = lease;
        state.lease_valid_until = requested_at + self.config.lease_ttl;
        Ok(())
    }

    /// Fails if a member is incompatible with this node, or has its name. If that member is this
    /// node's dead predecessor, it is removed instead.
    async fn check_existing_members(&self, local: &Member, registration: Registration) -> Result {
        let own_key = local.key();
        let found = self.kv.range(MEMBERS_PREFIX, KeyRange::Prefix).await?;
        for entry in found.entries {
            let other = Member::from_entry(&entry);
            if entry.key != own_key {
                local.check_compatible(&other).map_err(Error::permanent)?;
            } else if registration == Registration::ProcessStarted && other.address == local.address
            {
                // This process has the address, so the one that had it is dead.
                self.kv.revoke_lease(entry.lease).await?;
            } else {
                return Err(name_taken(&local.name));
            }
        }
        Ok(())
    }

    /// Renews the lease until the node leaves. If the lease has ended, this calls `on_expired`, and
    /// registers again one heartbeat later.
    pub(crate) async fn keep_alive(&self, on_expired: impl Fn()) {
        let store_id = self.local_member().unwrap_or_default().store_id;
        let heartbeat = self.config.heartbeat_interval();
        let mut attempted_at = Instant::now();
        let mut is_healthy = true;
        loop {
            let delay = if is_healthy { heartbeat } else { heartbeat / 4 };
            sleep_until(attempted_at + delay).await;
            attempted_at = Instant::now();

            let lease = {
                let state = self.state.lock();
                if state.has_left {
                    return;
                }
                state.local.is_some().then_some(state.lease)
            };
            let outcome = if let Some(hang) = hung_actor() {
                // Without renewal the lease ends, and the others take over this node's work.
                Err(Error::permanent(hang))
            } else if let Some(lease) = lease {
                self.renew(lease, attempted_at, &on_expired).await
            } else {
                self.register(store_id.clone(), Registration::LeaseExpired)
                    .await
            };

            if is_healthy && let Err(cause) = &outcome {
                tracing::warn!("cannot keep this node's place in the cluster: {cause}");
            }
            is_healthy = outcome.is_ok();
        }
    }

    async fn renew(&self, lease: LeaseId, requested_at: Instant, on_expired: impl Fn()) -> Result {
        let exists = self.kv.renew_lease(lease).await?;

        let mut state = self.state.lock();
        if exists {
            state.lease_valid_until = requested_at + self.config.lease_ttl;
        } else if !state.has_left {
            state.local = None;
            drop(state);
            tracing::warn!("this node was taken for dead, and joins anew");
            on_expired();
        }
        Ok(())
    }

    /// Reads the members from etcd, the oldest first. Returns `None` if they are those of
    /// [`members`](Self::members), or if etcd does not answer.
    ///
    /// The caller adopts the list with [`set_members`](Self::set_members), after it has dealt with
    /// the members that are gone.
    pub(crate) async fn poll_members(&self) -> Option<Vec<Member>> {
        // A member never changes, and one that joins is the newest. So the list is the same if its
        // length and its newest member are.
        let known = self.members();
        let newest = self.kv.range(MEMBERS_PREFIX, KeyRange::NewestWithPrefix);
        let newest = newest.await.ok()?;
        let newest_id = newest.entries.first().map(|entry| entry.create_revision);
        let newest_known_id = known.last().map(|member| member.id);
        if newest.count == known.len() as u64 && newest_id == newest_known_id {
            return None;
        }

        let all = self.kv.range(MEMBERS_PREFIX, KeyRange::Prefix).await.ok()?;
        let mut members: Vec<_> = all.entries.iter().map(Member::from_entry).collect();
        members.sort_by_key(|member| member.id);
        Some(members)
    }

    pub(crate) fn set_members(&self, members: Vec<Member>) {
        self.state.lock().members = members.into();
    }

    /// Stops being a member, and stops renewing the lease. The others learn of that when the lease
    /// ends.
    pub(crate) fn leave(&self) {
        let mut state = self.state.lock();
        state.has_left = true;
        state.local = None;
    }

    /// Ends the lease now, which deletes this node's key.
    pub(crate) async fn revoke_lease(&self) -> Result {
        let lease = self.state.lock().lease;
        self.kv.revoke_lease(lease).await
    }
}

/// This is an interruption, because the holder of the name may be dead with its lease still
/// running.
fn name_taken(name: &str) -> Error {
    Error::interrupted(format!(
        "there is a node `{name}` already; give each its own --node"
    ))
}

/// Returns the store's id, which the first node to come creates.
///
/// This also tests the store's conditional writes, on which the fencing of journals depends: a
/// second attempt to create the object, with other content, must fail.
async fn identify_store(objects: &dyn ObjectStorage) -> Result<String> {
    let new_id = || Bytes::from(format!("{:032x}\n", random_u128()));
    objects.create(STORE_ID_OBJECT, new_id()).await?;
    let was_overwritten = objects.create(STORE_ID_OBJECT, new_id()).await?;
    if was_overwritten {
        return Err(Error::permanent(
            "the store overwrites an object in spite of `If-None-Match`; use one with \
             conditional writes",
        ));
    }

    let stored = objects.get(STORE_ID_OBJECT, None).await?;
    let stored = stored.unwrap_or_default();
    Ok(String::from_utf8_lossy(&stored).trim().to_owned())
}
