//! The object store: S3 or a shared folder, through the `object_store` crate.
//!
//! No request carries more than [`PART_SIZE`] bytes, unless it creates an object conditionally or reads
//! one whole. So one timeout suits objects of all sizes.

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    Error as StoreError, ObjectStore, ObjectStoreExt, PutMode, PutPayload, WriteMultipart,
    local::LocalFileSystem, path::Path, prefix::PrefixStore,
};
use tejo_core::{Error, Result, Timestamp, cluster::ObjectStorage, engine::disk};
use tejo_s3::{ACCESS_DENIED_REMEDY, PART_SIZE, root_cause};

use crate::{settings::parse_url_options, threads::ServiceThread};

/// How many parts of one object are uploaded or downloaded at a time.
const CONCURRENT_PARTS: usize = 4;

/// The store that `--store` names.
pub(crate) struct ObjectStoreClient {
    store: Arc<dyn ObjectStore>,
    /// The store's URL without its options, for messages.
    location: String,
    thread: ServiceThread,
}

impl ObjectStoreClient {
    /// Makes a client for the value of `--store`. A folder is created if it is missing.
    pub(crate) fn open(url: &str) -> Result<Self> {
        let trimmed = url.trim();
        let (location, query) = trimmed.split_once('?').unwrap_or((trimmed, ""));
        let store = match location.split_once("://") {
            Some(("s3", bucket_and_prefix)) => open_s3(bucket_and_prefix, query)?,
            Some(_) => {
                return Err(Error::usage(
                    "--store is neither s3://BUCKET/PREFIX nor a folder",
                ));
            }
            None => open_folder(url)?,
        };

        Ok(Self {
            store,
            location: location.to_owned(),
            thread: ServiceThread::start("tejo-store")?,
        })
    }

    /// Runs a request about the object or folder `name` on the store's thread.
    async fn run<T: Send + 'static, F>(
        &self,
        name: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let request = request(self.store.clone(), Path::from(name));
        let outcome = self.thread.run(request).await?;
        outcome.map_err(|cause| self.explain(name, &cause))
    }

    /// The cause is not kept as the error's source, because S3 may echo a session token in it.
    fn explain(&self, name: &str, cause: &StoreError) -> Error {
        let location = &self.location;
        let reason = root_cause(cause);
        match cause {
            StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. } => {
                Error::permanent(format!(
                    "the store {location} refused access; {ACCESS_DENIED_REMEDY}"
                ))
            }
            // A missing object has been turned into `None` by now, so it is the bucket.
            StoreError::NotFound { .. } if location.starts_with("s3:") => Error::permanent(
                format!("the store {location} has no such bucket; create it"),
            ),
            _ if name.is_empty() => {
                Error::interrupted(format!("the store {location} failed: {reason:.300}"))
            }
            _ => Error::interrupted(format!(
                "the store {location} failed at {name}: {reason:.300}"
            )),
        }
    }
}

fn open_s3(bucket_and_prefix: &str, query: &str) -> Result<Arc<dyn ObjectStore>> {
    let (bucket, prefix) = match bucket_and_prefix.split_once('/') {
        // A secret key may hold a `/`. Text with a login is passed on whole, to be refused.
        Some(parts) if !bucket_and_prefix.contains('@') => parts,
        _ => (bucket_and_prefix, ""),
    };
    let options = parse_url_options("--store", query, ["endpoint", "region", "ca"])?;
    let options = options.each_ref().map(Option::as_deref);

    let store = tejo_s3::open(bucket, options).map_err(|cause| cause.at("--store"))?;
    Ok(Arc::new(PrefixStore::new(store, prefix)))
}

fn open_folder(path: &str) -> Result<Arc<dyn ObjectStore>> {
    disk::create_folder(path.as_ref())?;
    let folder = LocalFileSystem::new_with_prefix(path)
        .map_err(|cause| Error::permanent(&cause).with_source(cause))?;
    let folder = folder.with_fsync(true).with_automatic_cleanup(true);
    Ok(Arc::new(folder))
}

fn none_if_missing<T>(outcome: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match outcome {
        Err(StoreError::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Writes the concatenation of `chunks` as one object, in parts if it is large.
async fn upload(
    store: &dyn ObjectStore,
    path: &Path,
    chunks: Vec<Bytes>,
) -> Result<(), StoreError> {
    let size: usize = chunks.iter().map(Bytes::len).sum();
    if size <= PART_SIZE {
        store.put(path, PutPayload::from_iter(chunks)).await?;
        return Ok(());
    }

    let multipart = store.put_multipart(path).await?;
    let mut writer = WriteMultipart::new_with_chunk_size(multipart, PART_SIZE);
    for mut chunk in chunks {
        while !chunk.is_empty() {
            writer.wait_for_capacity(CONCURRENT_PARTS).await?;
            writer.put(chunk.split_to(chunk.len().min(PART_SIZE)));
        }
    }
    writer.finish().await?;
    Ok(())
}

/// Writes an object unless it exists. Returns whether the object now has these bytes.
async fn create_if_absent(
    store: &dyn ObjectStore,
    path: &Path,
    bytes: Bytes,
) -> Result<bool, StoreError> {
    let payload = PutPayload::from(bytes.clone());
    match store.put_opts(path, payload, PutMode::Create.into()).await {
        Ok(_) => Ok(true),
        // The object may be there from an attempt whose answer was lost.
        Err(StoreError::AlreadyExists { .. }) => match none_if_missing(store.get(path).await)? {
            Some(existing) => Ok(existing.bytes().await? == bytes),
            None => Ok(false),
        },
        Err(cause) => Err(cause),
    }
}

/// Reads a whole object, or a range of it in parts.
async fn download(
    store: &dyn ObjectStore,
    path: &Path,
    range: Option<Range<usize>>,
) -> Result<Bytes, StoreError> {
    let Some(Range { start, end }) = range else {
        return store.get(path).await?.bytes().await;
    };

    let part_ranges = (start..end)
        .step_by(PART_SIZE)
        .map(|offset| offset as u64..end.min(offset + PART_SIZE) as u64);
    let mut parts = stream::iter(part_ranges)
        .map(|range| store.get_range(path, range))
        .buffered(CONCURRENT_PARTS);

    let mut bytes = Vec::new();
    while let Some(part) = parts.try_next().await? {
        bytes.extend_from_slice(&part);
    }
    Ok(bytes.into())
}

async fn delete_all(store: &dyn ObjectStore, names: Vec<String>) -> Result<(), StoreError> {
    let paths = stream::iter(names).map(|name| Ok(Path::from(name))).boxed();
    let mut outcomes = store.delete_stream(paths);
    while let Some(outcome) = outcomes.next().await {
        none_if_missing(outcome)?;
    }
    Ok(())
}

#[async_trait]
impl ObjectStorage for ObjectStoreClient {
    async fn put(&self, name: &str, chunks: Vec<Bytes>) -> Result {
        self.run(name, async |store, path| {
            upload(&*store, &path, chunks).await
        })
        .await
    }

    async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        self.run(name, async |store, path| {
            create_if_absent(&*store, &path, bytes).await
        })
        .await
    }

    async fn get(&self, name: &str, range: Option<Range<usize>>) -> Result<Option<Bytes>> {
        self.run(name, async |store, path| {
            none_if_missing(download(&*store, &path, range).await)
        })
        .await
    }

    async fn written_at(&self, name: &str) -> Result<Option<Timestamp>> {
        let request = self.run(name, async |store, path| {
            none_if_missing(store.head(&path).await)
        });
        let Some(object) = request.await? else {
            return Ok(None);
        };
        let millis = object.last_modified.timestamp_millis();
        Ok(Some(Timestamp::from_millis(millis)))
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let request = self.run(folder, async |store, path| {
            store.list(Some(&path)).try_collect().await
        });
        let objects: Vec<_> = request.await?;

        let prefix_length = folder.len() + "/".len();
        let names = objects
            .iter()
            .filter_map(|object| object.location.as_ref().get(prefix_length..));
        Ok(names.map(String::from).collect())
    }

    async fn delete(&self, names: Vec<String>) -> Result {
        self.run("", async |store, _| delete_all(&*store, names).await)
            .await
    }
}
