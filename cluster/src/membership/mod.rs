//! Who the nodes are. Each has a key in etcd under a lease, and the one whose key is oldest leads.
//!
//! Nothing's safety depends on a clock or on this node's view being fresh. The leader's changes are
//! conditional on its key, and it can have no older rival while that exists.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tejo_core::{Error, ErrorKind, Result, engine::hung_actor};
use tokio::time::{Instant, sleep};

use crate::{
    directory::{Change, Condition, Entry, Scope},
    frame::PROTOCOL,
    node::Inner,
};

const MEMBERS: &str = "members/";

/// In the store. Nodes that read different values there do not share one.
const STORE_ID: &str = "store-id";

/// How long a node waits at its start for etcd and the store, which may be starting too.
const JOINING: Duration = Duration::from_secs(60);

/// What a node is told about itself.
pub(crate) struct Profile {
    pub(crate) name: String,
    pub(crate) address: String,
    pub(crate) labels: Vec<String>,
    pub(crate) cores: usize,
    pub(crate) lease: Duration,
}

/// A node from when it joins until its lease ends. It is JSON in etcd, and any version can read its
/// `protocol`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Member {
    pub(crate) protocol: u8,
    pub(crate) version: String,
    pub(crate) name: String,
    pub(crate) address: String,
    pub(crate) labels: Vec<String>,
    pub(crate) cores: usize,
    pub(crate) store: String,
    pub(crate) secret: u128,
    /// The revision that created its key, by which it is known.
    pub(crate) since: u64,
}

impl Member {
    fn of(entry: &Entry) -> Self {
        let name = entry.key.trim_start_matches(MEMBERS).to_owned();
        Self {
            name,
            since: entry.created,
            ..serde_json::from_slice(&entry.value).unwrap_or_default()
        }
    }

    pub(crate) fn key(&self) -> String {
        format!("{MEMBERS}{}", self.name)
    }

    /// Why it cannot work with another.
    pub(crate) fn conflict(&self, other: &Self) -> Option<String> {
        let name = &other.name;
        let version = &other.version;
        let theirs = other.protocol;
        if self.protocol != theirs {
            Some(format!(
                "it speaks protocol {}, and node `{name}`, of version {version}, speaks \
                 {theirs}; stop all nodes of one before starting the other",
                self.protocol
            ))
        } else {
            (self.store != other.store).then(|| {
                format!("its store is not that of node `{name}`; give all nodes the same --store")
            })
        }
    }
}

fn secret() -> u128 {
    let mut bytes = [0; 16];
    // The system's generator fails only where TLS could not work either.
    let _ = crate::certificates::provider()
        .secure_random
        .fill(&mut bytes);
    u128::from_be_bytes(bytes)
}

impl Inner {
    /// How often a node shows that it is alive.
    pub(crate) fn beat(&self) -> Duration {
        (self.profile.lease / 5).min(Duration::from_secs(1))
    }

    pub(crate) async fn join(self: &Arc<Self>) -> Result {
        let deadline = Instant::now() + JOINING;
        let mut has_warned = false;
        loop {
            match async { self.register(self.store_id().await?, true).await }.await {
                Err(cause)
                    if cause.kind() == ErrorKind::Interrupted && Instant::now() < deadline =>
                {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!(
                            "waiting up to {} s to join the cluster: {cause}",
                            JOINING.as_secs()
                        );
                    }
                    sleep(self.beat() / 2).await;
                }
                outcome => {
                    break outcome.map_err(|cause| {
                        Error::permanent(cause).at("this node cannot join the cluster")
                    })?;
                }
            }
        }
        self.spawn(self.clone().stay());
        self.spawn(self.clone().follow());
        Ok(())
    }

    async fn store_id(&self) -> Result<String> {
        let fresh = || Bytes::from(format!("{:032x}\n", secret()));
        self.objects.create(STORE_ID, fresh()).await?;
        if self.objects.create(STORE_ID, fresh()).await? {
            return Err(Error::permanent(
                "the store overwrites an object in spite of `If-None-Match`; use one with \
                 conditional writes",
            ));
        }
        Ok(
            String::from_utf8_lossy(&self.objects.get(STORE_ID, None).await?.unwrap_or_default())
                .trim()
                .to_owned(),
        )
    }

    async fn register(&self, store: String, is_new_process: bool) -> Result {
        let Profile {
            name,
            address,
            labels,
            cores,
            lease,
        } = &self.profile;
        let name = name.clone();
        let address = address.clone();
        let labels = labels.clone();
        let version = env!("CARGO_PKG_VERSION").into();
        let me = Member {
            protocol: PROTOCOL,
            version,
            name,
            address,
            labels,
            cores: *cores,
            store,
            secret: secret(),
            since: 0,
        };
        let key = me.key();
        let taken = || {
            Error::interrupted(format!(
                "there is a node `{}` already; give each its own --node",
                me.name
            ))
        };
        for entry in self.directory.get(MEMBERS, Scope::All).await?.entries {
            let other = Member::of(&entry);
            if entry.key != key {
                me.conflict(&other)
                    .map_or(Ok(()), |why| Err(Error::permanent(why)))?;
            } else if is_new_process && other.address == me.address {
                // This process has the address, so the one that had it is dead.
                self.directory.revoke(entry.lease).await?;
            } else {
                return Err(taken());
            }
        }
        let asked = Instant::now();
        let id = self.directory.grant(*lease).await?;
        let put = Change::Put(
            key.clone(),
            serde_json::to_vec(&me).map_err(Error::permanent)?.into(),
            id,
        );
        let since = self
            .directory
            .change(&[Condition::Created(key, 0)], &[put])
            .await?
            .ok_or_else(taken)?;
        let state = &mut *self.state.lock();
        state.me = Some(Member { since, ..me });
        state.lease = id;
        state.sure_until = asked + *lease;
        Ok(())
    }

    /// Renews the lease, and joins anew if it has ended.
    async fn stay(self: Arc<Self>) {
        let store = self
            .state
            .lock()
            .me
            .as_ref()
            .map(|me| me.store.clone())
            .unwrap_or_default();
        let mut asked = Instant::now();
        let mut is_well = true;
        loop {
            tokio::time::sleep_until(
                asked
                    + if is_well {
                        self.beat()
                    } else {
                        self.beat() / 4
                    },
            )
            .await;
            asked = Instant::now();
            let (lease, is_member) = {
                let state = self.state.lock();
                if state.has_left {
                    return;
                }
                (state.lease, state.me.is_some())
            };
            let outcome = match (hung_actor(), is_member) {
                // The lease then ends, and the others take over this node's work.
                (Some(hang), _) => Err(Error::permanent(hang)),
                (None, true) => self
                    .directory
                    .renew(lease)
                    .await
                    .map(|exists| self.renewed(exists, asked)),
                (None, false) => self.register(store.clone(), false).await,
            };
            if let Some(cause) = outcome.as_ref().err().filter(|_| is_well) {
                tracing::warn!("cannot keep this node's place in the cluster: {cause}");
            }
            is_well = outcome.is_ok();
        }
    }

    fn renewed(self: &Arc<Self>, exists: bool, asked: Instant) {
        let state = &mut *self.state.lock();
        state.sure_until = asked + self.profile.lease;
        if !exists && !state.has_left {
            tracing::warn!("this node was taken for dead, and joins anew");
            self.forget_all(state);
        }
    }

    /// Keeps the list of members. They never change, so their number and the newest tell whether
    /// the list has.
    async fn follow(self: Arc<Self>) {
        loop {
            let known = {
                let members = &self.state.lock().members;
                (
                    members.len() as u64,
                    members.last().map(|newest| newest.since),
                )
            };
            let newest = self.directory.get(MEMBERS, Scope::Newest).await;
            if newest.is_ok_and(|found| {
                (
                    found.count,
                    found.entries.first().map(|entry| entry.created),
                ) != known
            }) && let Ok(found) = self.directory.get(MEMBERS, Scope::All).await
            {
                let mut members: Vec<_> = found.entries.iter().map(Member::of).collect();
                members.sort_by_key(|member| member.since);
                self.set_members(members);
            }
            sleep(self.beat() / 2).await;
        }
    }
}
