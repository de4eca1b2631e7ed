//! One node's client of the simulated object store.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use tejo_core::{Result, Timestamp, cluster::ObjectStorage};

use super::{environment::Environment, faults::Action, world::World};

pub(super) struct SimulatedStore(pub(super) Environment);

#[async_trait]
impl ObjectStorage for SimulatedStore {
    async fn put(&self, name: &str, chunks: Vec<Bytes>) -> Result {
        // The state that a worker uploads by itself has a name that ends in a number.
        if name.ends_with(char::is_numeric) {
            self.0.log(format_args!("has uploaded {name}"));
        }

        let name = name.to_owned();
        let put = move |world: &mut World| {
            world.objects.insert(name, chunks.concat().into());
        };
        self.0.request(Action::PutObject, put).await
    }

    async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        let name = name.to_owned();
        let create = move |world: &mut World| {
            let stored = world.objects.entry(name).or_insert(bytes.clone());
            *stored == bytes
        };
        self.0.request(Action::CreateObject, create).await
    }

    async fn get(&self, name: &str, range: Option<Range<usize>>) -> Result<Option<Bytes>> {
        let name = name.to_owned();
        let get = move |world: &mut World| {
            let bytes = world.objects.get(&name)?;
            Some(bytes.slice(range.unwrap_or(0..bytes.len())))
        };
        self.0.request(Action::ReadObjects, get).await
    }

    async fn written_at(&self, name: &str) -> Result<Option<Timestamp>> {
        let object = self.get(name, None).await?;
        Ok(object.map(|_| Timestamp::default()))
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = format!("{folder}/");
        let list = move |world: &mut World| {
            let names = world.objects.keys();
            names
                .filter_map(|name| name.strip_prefix(&prefix))
                .map(String::from)
                .collect()
        };
        self.0.request(Action::ReadObjects, list).await
    }

    async fn delete(&self, names: Vec<String>) -> Result {
        let delete = move |world: &mut World| {
            for name in &names {
                world.objects.remove(name);
            }
        };
        self.0.request(Action::DeleteObjects, delete).await
    }
}
