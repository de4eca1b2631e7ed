//! etcd, the store and the network, in memory.

use std::{collections::BTreeMap, io, ops::Range, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use tejo_core::{Result, Timestamp, spread::ObjectStorage};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, duplex},
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    time::{Instant, sleep},
};

use super::world::{Access, Fault, Step, World, ms};
use crate::{
    directory::{Change, Condition, Directory, Entry, Found, Scope},
    network::{ByteStream, Network},
};

#[derive(Default)]
pub(super) struct Keys {
    revision: u64,
    entries: BTreeMap<String, Entry>,
    /// Each with its length and its end.
    leases: BTreeMap<u64, (Duration, Instant)>,
    granted: u64,
}

impl Keys {
    /// etcd gives all leases their full length again when it comes back.
    pub(super) fn age_leases(&mut self, is_away: bool) {
        for (length, end) in self.leases.values_mut().filter(|_| is_away) {
            *end = Instant::now() + *length;
        }
        let ended: Vec<_> = self
            .leases
            .iter()
            .filter(|(_, (_, end))| *end <= Instant::now())
            .map(|(id, _)| *id)
            .collect();
        for lease in ended {
            self.revoke(lease);
        }
    }

    fn revoke(&mut self, lease: u64) {
        self.leases.remove(&lease);
        self.revision += u64::from(
            self.entries
                .extract_if(.., |_, entry| entry.lease == lease)
                .count()
                > 0,
        );
    }

    fn holds(&self, condition: &Condition) -> bool {
        match condition {
            Condition::Created(key, at) => {
                self.entries.get(key).map_or(0, |entry| entry.created) == *at
            }
            Condition::Changed(key, at) => {
                self.entries.get(key).map_or(0, |entry| entry.changed) == *at
            }
            Condition::Holds(key, value) => self
                .entries
                .get(key)
                .is_some_and(|entry| entry.value == value),
        }
    }
}

/// A head only moves forward, only at the hand of the oldest member, and only to a checkpoint that
/// is in the store.
fn check_head(world: &World, node: usize, before: Option<&Entry>, after: &[u8]) -> Option<String> {
    let read = |bytes: &[u8]| {
        let head: serde_json::Value = serde_json::from_slice(bytes).unwrap();
        [
            &head["epoch"],
            &head["checkpoint"][0],
            &head["checkpoint"][1],
        ]
        .map(|number| number.as_u64().unwrap_or(0))
    };
    let before = before.map_or([0; 3], |entry| read(&entry.value));
    let after @ [epoch, id, of] = read(after);
    let members = world.keys.entries.values().filter(|entry| entry.lease != 0);
    let is_sound = members
        .min_by_key(|entry| entry.created)
        .is_some_and(|oldest| oldest.key == format!("members/n{node}"))
        && epoch >= before[0]
        && (id == before[1] || (id > before[1] && of == before[0]))
        && (id == 0
            || world
                .objects
                .keys()
                .any(|name| name.ends_with(&format!("{id:012}-{of}.manifest"))));
    (!is_sound).then(|| format!("n{node} changed the head from {before:?} to {after:?}"))
}

#[async_trait]
impl Directory for Access {
    async fn grant(&self, lease: Duration) -> Result<u64> {
        self.request(Step::Lease, move |World { keys, .. }| {
            keys.granted += 1;
            keys.leases
                .insert(keys.granted, (lease, Instant::now() + lease));
            keys.granted
        })
        .await
    }

    async fn renew(&self, lease: u64) -> Result<bool> {
        self.request(Step::Lease, move |world| {
            world
                .keys
                .leases
                .get_mut(&lease)
                .map(|(length, end)| *end = Instant::now() + *length)
                .is_some()
        })
        .await
    }

    async fn revoke(&self, lease: u64) -> Result {
        self.request(Step::Lease, move |world| world.keys.revoke(lease))
            .await
    }

    async fn get(&self, key: &str, scope: Scope) -> Result<Found> {
        let key = key.to_owned();
        self.request(
            if scope == Scope::One {
                Step::Read
            } else {
                Step::Lease
            },
            move |World { keys, .. }| {
                let matches = |entry: &&Entry| {
                    if scope == Scope::One {
                        entry.key == key
                    } else {
                        entry.key.starts_with(&key)
                    }
                };
                let all = keys.entries.values().filter(matches);
                let entries = match scope {
                    Scope::Newest => all
                        .clone()
                        .max_by_key(|entry| entry.created)
                        .into_iter()
                        .cloned()
                        .collect(),
                    _ => all.clone().cloned().collect(),
                };
                Found {
                    entries,
                    count: all.count() as u64,
                    revision: keys.revision,
                }
            },
        )
        .await
    }

    async fn change(&self, conditions: &[Condition], changes: &[Change]) -> Result<Option<u64>> {
        let conditions = conditions.to_vec();
        let changes = changes.to_vec();
        let node = self.node;
        self.request(Step::Change, move |world| {
            let has_lease = |change: &Change| !matches!(change, Change::Put(.., lease @ 1..) if !world.keys.leases.contains_key(lease));
            if !conditions.iter().all(|condition| world.keys.holds(condition)) || !changes.iter().all(has_lease) {
                world.note(format_args!("etcd refused n{node}"));
                return None;
            }
            world.keys.revision += 1;
            for change in changes {
                let Change::Put(key, value, lease) = change else { unreachable!("no pipeline is deleted") };
                let before = world.keys.entries.get(&key);
let changed = world.keys.revision;
                let created = before.map_or(changed, |entry| entry.created);
let is_head = key.starts_with("heads/");
                world.violations.extend(is_head.then(|| check_head(world, node, before, &value)).flatten());
                world.note(format_args!("n{node} sets {key} {}", if is_head { str::from_utf8(&value).unwrap() } else { "" }));
                world.keys.entries.insert(key.clone(), Entry { key, value, created, changed, lease });
            }
            Some(world.keys.revision)
        })
        .await
    }
}

#[async_trait]
impl ObjectStorage for Access {
    async fn put(&self, name: &str, pieces: Vec<Bytes>) -> Result {
        if name.ends_with(char::is_numeric) {
            self.note(format_args!("has stashed {name}"));
        }
        let name = name.to_owned();
        self.request(Step::Put, move |world| {
            drop(world.objects.insert(name, pieces.concat().into()))
        })
        .await
    }

    async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        let name = name.to_owned();
        self.request(Step::Create, move |world| {
            *world.objects.entry(name).or_insert(bytes.clone()) == bytes
        })
        .await
    }

    async fn get(&self, name: &str, range: Option<Range<usize>>) -> Result<Option<Bytes>> {
        let name = name.to_owned();
        self.request(Step::Fetch, move |world| {
            world
                .objects
                .get(&name)
                .map(|bytes| bytes.slice(range.unwrap_or(0..bytes.len())))
        })
        .await
    }

    async fn written(&self, name: &str) -> Result<Option<Timestamp>> {
        Ok(ObjectStorage::get(self, name, None)
            .await?
            .map(|_| Timestamp::default()))
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = format!("{folder}/");
        self.request(Step::Fetch, move |world| {
            world
                .objects
                .keys()
                .filter_map(|name| Some(name.strip_prefix(&prefix)?.to_owned()))
                .collect()
        })
        .await
    }

    async fn delete(&self, names: Vec<String>) -> Result {
        self.request(Step::Delete, move |world| {
            names
                .iter()
                .for_each(|name| drop(world.objects.remove(name)))
        })
        .await
    }
}

pub(super) struct Socket(Access, tokio::sync::Mutex<UnboundedReceiver<DuplexStream>>);

impl Access {
    pub(super) fn listen(&self) -> Socket {
        let (listener, arrivals) = unbounded_channel();
        self.world.lock().listeners[self.node] = Some(listener);
        Socket(self.clone(), arrivals.into())
    }

    /// Carries one direction of a connection with another node. While they are cut off, not even
    /// its end arrives.
    async fn carry(
        &self,
        other: usize,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(1 << 20);
        loop {
            let count = from.read_buf(&mut bytes).await?;
            self.travel().await;
            while self.world.lock().is_cut(self.node, other) {
                sleep(ms(200)).await;
            }
            if count == 0 || self.world.lock().between(Fault::Reset, self.node, other) {
                return Ok(());
            }
            to.write_all(&bytes).await?;
            bytes.clear();
        }
    }
}

#[async_trait]
impl Network for Socket {
    async fn dial(&self, address: &str) -> io::Result<ByteStream> {
        let access = self.0.clone();
        let other = address.parse::<usize>().unwrap();
        access.travel().await;
        while access.world.lock().is_cut(access.node, other) {
            sleep(ms(1000)).await;
        }
        let (ours, near) = duplex(1 << 20);
        let (theirs, far) = duplex(1 << 20);
        access.world.lock().listeners[other]
            .as_ref()
            .and_then(|listener| listener.send(theirs).ok())
            .ok_or(io::ErrorKind::ConnectionRefused)?;
        tokio::spawn(async move {
            let (from_near, to_near) = tokio::io::split(near);
            let (from_far, to_far) = tokio::io::split(far);
            tokio::select! {
                biased;
                _ = access.carry(other, from_near, to_far) => {}
                _ = access.carry(other, from_far, to_near) => {}
            }
        });
        Ok(Box::new(ours))
    }

    async fn accept(&self) -> io::Result<BoxFuture<'static, io::Result<ByteStream>>> {
        let stream = self
            .1
            .lock()
            .await
            .recv()
            .await
            .ok_or(io::ErrorKind::NotConnected)?;
        Ok(Box::pin(async { Ok(Box::new(stream) as ByteStream) }))
    }
}
