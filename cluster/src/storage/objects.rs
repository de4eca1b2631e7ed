//! The store: S3 or a shared folder, through `object_store`.

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    Error as Failure, ObjectStore, ObjectStoreExt, PutMode, PutPayload, WriteMultipart,
    local::LocalFileSystem, path::Path, prefix::PrefixStore,
};
use tejo_core::{Error, Result, Timestamp, engine::disk, spread::ObjectStorage};
use tejo_s3::{PIECE, REFUSED, root_cause};

use crate::{Background, options};

type Store = Arc<dyn ObjectStore>;

pub(crate) struct Bucket {
    store: Store,
    /// Without options.
    shown: String,
    background: Background,
}

fn s3(place: &str, query: &str) -> Result<Store> {
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let options = options("--store", query, ["endpoint", "region", "ca"])?;
    let store = tejo_s3::open(
        if place.contains('@') { place } else { bucket },
        options.each_ref().map(Option::as_deref),
    );
    let store = store.map_err(|cause| cause.at("--store"))?;
    Ok(Arc::new(PrefixStore::new(store, prefix)))
}

impl Bucket {
    pub(crate) fn open(url: &str) -> Result<Self> {
        let (shown, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let store: Store = match shown.split_once("://") {
            Some(("s3", place)) => s3(place, query)?,
            Some(_) => {
                return Err(Error::usage(
                    "--store is neither s3://BUCKET/PREFIX nor a folder",
                ));
            }
            None => {
                disk::create_folder(url.as_ref())?;
                let folder = LocalFileSystem::new_with_prefix(url).map_err(Error::permanent)?;
                Arc::new(folder.with_fsync(true).with_automatic_cleanup(true))
            }
        };
        Ok(Self {
            store,
            shown: shown.to_owned(),
            background: Background::start("tejo-store")?,
        })
    }

    async fn run<T: Send + 'static, F>(
        &self,
        name: &str,
        work: impl FnOnce(Store, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        let work = work(self.store.clone(), Path::from(name));
        let shown = &self.shown;
        self.background
            .run(async { Ok(work.await) })
            .await?
            .map_err(|cause| match cause {
                Failure::PermissionDenied { .. } | Failure::Unauthenticated { .. } => {
                    Error::permanent(format!("the store {shown} refused access; {REFUSED}"))
                }
                Failure::NotFound { .. } if shown.starts_with("s3:") => {
                    Error::permanent(format!("the store {shown} has no such bucket; create it"))
                }
                _ if name.is_empty() => Error::interrupted(format!(
                    "the store {shown} failed: {:.300}",
                    root_cause(&cause)
                )),
                _ => Error::interrupted(format!(
                    "the store {shown} failed at {name}: {:.300}",
                    root_cause(&cause)
                )),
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
impl ObjectStorage for Bucket {
    async fn put(&self, name: &str, pieces: Vec<Bytes>) -> Result {
        self.run(name, async |store, path| {
            if pieces.iter().map(Bytes::len).sum::<usize>() <= PIECE {
                return store
                    .put(&path, PutPayload::from_iter(pieces))
                    .await
                    .map(drop);
            }
            let mut upload =
                WriteMultipart::new_with_chunk_size(store.put_multipart(&path).await?, PIECE);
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
            match store
                .put_opts(&path, bytes.clone().into(), PutMode::Create.into())
                .await
            {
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
                let Some(Range { start, end }) = range else {
                    return store.get(&path).await?.bytes().await;
                };
                let pieces = (start..end)
                    .step_by(PIECE)
                    .map(|at| at as u64..end.min(at + PIECE) as u64);
                let pieces = stream::iter(pieces)
                    .map(|range| store.get_range(&path, range))
                    .buffered(4);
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
        let head = self
            .run(name, async |store, path| found(store.head(&path).await))
            .await?;
        Ok(head.map(|object| Timestamp::from_millis(object.last_modified.timestamp_millis())))
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let all: Vec<_> = self
            .run(folder, async |store, path| {
                store.list(Some(&path)).try_collect().await
            })
            .await?;
        Ok(all
            .iter()
            .filter_map(|object| Some(object.location.as_ref().get(folder.len() + 1..)?.to_owned()))
            .collect())
    }

    async fn delete(&self, names: Vec<String>) -> Result {
        let paths = stream::iter(names).map(|name| Ok(Path::from(name))).boxed();
        self.run("", async |store, _| {
            store
                .delete_stream(paths)
                .map(found)
                .try_for_each(async |_| Ok(()))
                .await
        })
        .await
    }
}
