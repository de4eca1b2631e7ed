//! Where a table is: a folder or a prefix on S3. All of this blocks.

use std::{
    fmt,
    io::ErrorKind,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    Error as Failure, ObjectMeta, ObjectStore, ObjectStoreExt, local::LocalFileSystem, path::Path,
};
use tejo_connectors::Endpoint;
use tejo_core::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};
use url::Url;

use crate::{connector::S3Options, schema::PARTITION};

pub(crate) struct Location {
    /// Of the whole bucket or file system.
    pub(crate) store: Arc<dyn ObjectStore>,
    /// It ends with a `/`.
    pub(crate) url: Url,
    pub(crate) root: Path,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) runtime: Handle,
    shown: String,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the table {}", self.shown)
    }
}

/// It drives the connections of all tables.
fn runtime() -> Result<Handle> {
    static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
    let start = || {
        Ok(Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("tejo-table")
            .enable_all()
            .build()?)
    };
    RUNTIME
        .get_or_init(start)
        .as_ref()
        .map(|runtime| runtime.handle().clone())
        .map_err(Clone::clone)
}

impl Location {
    /// It touches nothing yet.
    pub(crate) fn open(endpoint: &Endpoint, s3: &S3Options) -> Result<Self> {
        let unusable = || {
            Error::usage(format!(
                "{endpoint} cannot name a table; use a plain path, without `..`"
            ))
        };
        let (store, url, folder): (Arc<dyn ObjectStore>, _, _) = match endpoint.bucket() {
            Some(place) => {
                let mut names = place.split('/');
                let ca = s3.ca.as_ref().and_then(|ca| ca.0.to_str());
                let options = [s3.endpoint.as_deref(), s3.region.as_deref(), ca];
                let bucket = names.next().unwrap_or_default();
                let mut url = Url::parse(&format!("s3://{bucket}/")).map_err(|_| unusable())?;
                url.path_segments_mut()
                    .map_err(|()| unusable())?
                    .clear()
                    .extend(names)
                    .push("");
                (
                    Arc::new(tejo_s3::open(bucket, options).map_err(|cause| cause.at(endpoint))?),
                    url,
                    None,
                )
            }
            _ => {
                let folder = endpoint
                    .path()
                    .and_then(tejo_core::engine::real_path)
                    .ok_or_else(unusable)?;
                let url = Url::from_directory_path(&folder).map_err(|()| unusable())?;
                (
                    Arc::new(LocalFileSystem::new().with_fsync(true)),
                    url,
                    Some(folder),
                )
            }
        };
        let root = Path::from_url_path(url.path()).map_err(|_| unusable())?;
        Ok(Self {
            store,
            url,
            root,
            folder,
            runtime: runtime()?,
            shown: endpoint.to_string(),
        })
    }

    /// Of a file as a log names it, if it is in this store.
    pub(crate) fn path(&self, name: &str) -> Result<Path> {
        let url = self
            .url
            .join(name)
            .ok()
            .filter(|url| url.as_str().starts_with(self.url.as_str()));
        let path = url.and_then(|url| Path::from_url_path(url.path()).ok());
        path.ok_or_else(|| {
            Error::permanent(format!(
                "{self} has the file `{name:.200}`, which is outside it; copy that in"
            ))
        })
    }

    /// What may pass by itself is retryable.
    pub(crate) fn failed(&self, cause: &(dyn std::error::Error + 'static)) -> Error {
        let of_store =
            std::iter::successors(Some(cause), |cause| cause.source()).find_map(|cause| {
                let wrapped = || {
                    cause
                        .downcast_ref::<std::io::Error>()?
                        .get_ref()?
                        .downcast_ref::<Failure>()
                };
                cause.downcast_ref::<Failure>().or_else(wrapped)
            });
        let what =
            of_store.map_or_else(|| cause.to_string(), |failure| tejo_s3::root_cause(failure));
        let is_forbidden =
            std::iter::successors(of_store.and_then(std::error::Error::source), |&cause| {
                cause.source()
            })
            .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
            .any(|cause| {
                matches!(
                    cause.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
                )
            });
        match (of_store, &self.folder) {
            (Some(_), None) if what.contains("NoSuchBucket") => {
                Error::permanent(format!("{self} has no such bucket; create it"))
            }
            (Some(failure), None)
                if what.contains("403 Forbidden")
                    || matches!(
                        failure,
                        Failure::PermissionDenied { .. } | Failure::Unauthenticated { .. }
                    ) =>
            {
                Error::permanent(format!(
                    "S3 refused access to {self}; {}",
                    tejo_s3::ACCESS_DENIED_REMEDY
                ))
            }
            (Some(_), Some(_)) if is_forbidden => {
                Error::permanent(format!("{self} failed: {what:.300}; check its permissions"))
            }
            (Some(_), _) => Error::retryable(format!("{self} failed: {what:.300}")),
            (None, _) => Error::permanent(format!("{self} failed: {what:.300}")),
        }
    }

    pub(crate) fn wait<T, E: std::error::Error + 'static>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        self.runtime
            .block_on(work)
            .map_err(|cause| self.failed(&cause))
    }

    pub(crate) fn exists(&self, path: &Path) -> Result<bool> {
        self.wait(async {
            match self.store.head(path).await {
                Err(Failure::NotFound { .. }) => Ok(false),
                found => found.map(|_| true),
            }
        })
    }

    pub(crate) fn is_empty(&self, folder: &str) -> Result<bool> {
        Ok(self
            .wait(self.store.list(Some(&self.path(folder)?)).try_next())?
            .is_none())
    }

    /// All that is below one of its folders.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        self.wait(self.store.list(Some(&self.path(folder)?)).try_collect())
    }

    /// The Parquet files in the folders of days.
    pub(crate) fn data_files(&self) -> Result<Vec<ObjectMeta>> {
        let folders = self
            .wait(self.store.list_with_delimiter(Some(&self.root)))?
            .common_prefixes;
        let is_day = |folder: &Path| {
            folder
                .filename()
                .and_then(|name| name.split_once('='))
                .is_some_and(|(name, _)| name == PARTITION)
        };
        let days = stream::iter(folders.into_iter().filter(is_day));
        let files = days
            .map(async |day| self.store.list(Some(&day)).try_collect::<Vec<_>>().await)
            .buffered(8);
        let mut files = self.wait(files.try_concat())?;
        files.retain(|file| file.location.extension() == Some("parquet"));
        Ok(files)
    }

    /// In order. Those that are missing are passed over.
    pub(crate) fn delete(&self, paths: Vec<Path>) -> Result {
        let deleted = self
            .store
            .delete_stream(stream::iter(paths).map(Ok).boxed());
        let missed = |outcome: Result<Path, Failure>| match outcome {
            Err(Failure::NotFound { .. }) => Ok(()),
            outcome => outcome.map(drop),
        };
        self.wait(deleted.map(missed).try_collect())
    }
}
