//! The store: S3 or a shared folder, through `object_store`.

use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    BackoffConfig, Certificate, ClientOptions, Error as Failure, ObjectStore, ObjectStoreExt, PutMode, PutPayload,
    RetryConfig, WriteMultipart,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    local::LocalFileSystem,
    path::Path,
    prefix::PrefixStore,
};
use tejo_core::{Error, Result, Timestamp, engine::disk, spread::Objects};

use crate::{Background, options, read, root_cause};

/// No request carries more, so that one timeout suits all.
const PIECE: usize = 8 << 20;
const TIMEOUT: Duration = Duration::from_secs(15);

type Store = Arc<dyn ObjectStore>;

pub(crate) struct Bucket {
    store: Store,
    /// Without options.
    shown: String,
    background: Background,
}

fn s3(place: &str, query: &str) -> Result<Store> {
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let [endpoint, region, authority] = options("--store", query, ["endpoint", "region", "ca"])?;
    if place.contains('@') || endpoint.as_ref().is_some_and(|endpoint| endpoint.contains('@')) {
        return Err(Error::usage("--store takes no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
    }
    let unusable = |cause: Failure| Error::usage(format!("--store cannot be used: {cause}"));
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    builder = region.into_iter().fold(builder, AmazonS3Builder::with_region);
    builder = endpoint.into_iter().fold(builder, AmazonS3Builder::with_endpoint);
    let endpoint = builder.get_config_value(&AmazonS3ConfigKey::Endpoint);
    let has_login = [AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::WebIdentityTokenFile]
        .iter()
        .any(|key| builder.get_config_value(key).is_some());
    // Only on Amazon's own S3 is it worth asking the machine for its role.
    if !has_login && endpoint.as_ref().is_some_and(|endpoint| !endpoint.contains(".amazonaws.com")) {
        return Err(Error::usage("--store needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
    }
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    let mut client = ClientOptions::new()
        .with_timeout(TIMEOUT)
        .with_connect_timeout(Duration::from_secs(2))
        .with_allow_http(is_plain);
    if let Some(file) = authority {
        let certificates = Certificate::from_pem_bundle(&read(file)?).map_err(unusable)?;
        client = certificates
            .into_iter()
            .fold(client.with_no_system_certificates(true), ClientOptions::with_root_certificate);
    }
    // A longer absence is ridden out by going back to the last checkpoint, which also bounds what sinks hold back.
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 20, retry_timeout: Duration::from_secs(4) };
    let store = builder.with_client_options(client).with_retry(retry).build().map_err(unusable)?;
    Ok(Arc::new(PrefixStore::new(store, prefix)))
}

impl Bucket {
    pub(crate) fn open(url: &str) -> Result<Self> {
        let (shown, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let store: Store = match shown.split_once("://") {
            Some(("s3", place)) => s3(place, query)?,
            Some(_) => return Err(Error::usage("--store is neither s3://BUCKET/PREFIX nor a folder")),
            None => {
                disk::create_folder(url.as_ref())?;
                let folder = LocalFileSystem::new_with_prefix(url).map_err(Error::permanent)?;
                Arc::new(folder.with_fsync(true).with_automatic_cleanup(true))
            }
        };
        Ok(Self { store, shown: shown.to_owned(), background: Background::start("tejo-store")? })
    }

    async fn run<T: Send + 'static, F>(&self, name: &str, work: impl FnOnce(Store, Path) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        let (work, shown) = (work(self.store.clone(), Path::from(name)), &self.shown);
        self.background.run(async { Ok(work.await) }).await?.map_err(|cause| match cause {
            Failure::PermissionDenied { .. } | Failure::Unauthenticated { .. } => Error::permanent(format!(
                "the store {shown} refused access; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may \
                 read, write, list and delete there"
            )),
            Failure::NotFound { .. } if shown.starts_with("s3:") => Error::permanent(format!("the store {shown} has no such bucket; create it")),
            _ => Error::interrupted(format!("the store {shown} failed: {:.300}", root_cause(&cause))),
        })
    }
}

fn found<T>(outcome: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match outcome {
        Err(Failure::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[async_trait]
impl Objects for Bucket {
    async fn put(&self, name: &str, pieces: Vec<Bytes>) -> Result {
        self.run(name, async |store, path| {
            if pieces.iter().map(Bytes::len).sum::<usize>() <= PIECE {
                return store.put(&path, PutPayload::from_iter(pieces)).await.map(drop);
            }
            let mut upload = WriteMultipart::new_with_chunk_size(store.put_multipart(&path).await?, PIECE);
            for mut piece in pieces {
                while !piece.is_empty() {
                    upload.wait_for_capacity(4).await?;
                    upload.put(piece.split_to(piece.len().min(PIECE)));
                }
            }
            upload.finish().await.map(drop)
        })
        .await
    }

    async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        self.run(name, async move |store, path| {
            match store.put_opts(&path, bytes.clone().into(), PutMode::Create.into()).await {
                // It may be there from an attempt whose answer was lost.
                Err(Failure::AlreadyExists { .. }) => match found(store.get(&path).await)? {
                    Some(there) => Ok(there.bytes().await? == bytes),
                    None => Ok(false),
                },
                outcome => outcome.map(|_| true),
            }
        })
        .await
    }

    async fn get(&self, name: &str, range: Option<Range<usize>>) -> Result<Option<Bytes>> {
        self.run(name, async move |store, path| {
            let read = async {
                let Some(Range { start, end }) = range else { return store.get(&path).await?.bytes().await };
                let pieces = (start..end).step_by(PIECE).map(|at| at as u64..end.min(at + PIECE) as u64);
                let pieces = stream::iter(pieces).map(|range| store.get_range(&path, range)).buffered(4);
                pieces
                    .try_fold(Vec::new(), async |mut whole, piece| {
                        whole.extend_from_slice(&piece);
                        Ok(whole)
                    })
                    .await
                    .map(Bytes::from)
            };
            found(read.await)
        })
        .await
    }

    async fn written(&self, name: &str) -> Result<Option<Timestamp>> {
        let head = self.run(name, async |store, path| found(store.head(&path).await)).await?;
        Ok(head.map(|object| Timestamp::from_millis(object.last_modified.timestamp_millis())))
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let all: Vec<_> = self.run(folder, async |store, path| store.list(Some(&path)).try_collect().await).await?;
        Ok(all.iter().filter_map(|object| Some(object.location.as_ref().get(folder.len() + 1..)?.to_owned())).collect())
    }

    async fn delete(&self, names: Vec<String>) -> Result {
        let paths = stream::iter(names).map(|name| Ok(Path::from(name))).boxed();
        self.run("", async |store, _| store.delete_stream(paths).map(found).try_for_each(async |_| Ok(())).await).await
    }
}
