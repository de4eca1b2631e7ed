//! Where a table is, which is a folder or a prefix on S3, and blocking access to the files there.

use std::{
    fmt,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    Error as StoreError, ObjectMeta, ObjectStore, ObjectStoreExt, local::LocalFileSystem,
    path::Path,
};
use tejo_connectors::Endpoint;
use tejo_core::{Error, Result, engine::real_path};
use tokio::runtime::{Builder, Handle, Runtime};
use url::Url;

use crate::{connector::S3Options, schema::PARTITION_COLUMN};

/// The folder of a Delta table's log.
pub(crate) const LOG_FOLDER: &str = "_delta_log";

/// How many partitions are listed at once.
const CONCURRENT_LISTINGS: usize = 8;

/// A table's place in an object store. It is displayed as "the table ENDPOINT".
pub(crate) struct TableLocation {
    /// The store of the whole bucket or file system.
    pub(crate) store: Arc<dyn ObjectStore>,
    /// The table's URL, which ends with a `/`.
    pub(crate) url: Url,
    /// The table's path in the store.
    pub(crate) root: Path,
    /// The table's folder, unless it is on S3.
    pub(crate) folder: Option<PathBuf>,
    /// The runtime that drives the store's requests.
    pub(crate) runtime: Handle,
    display_name: String,
}

impl fmt::Display for TableLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the table {}", self.display_name)
    }
}

impl TableLocation {
    /// The location that an endpoint names. This makes no request to the store, and creates
    /// nothing.
    pub(crate) fn open(endpoint: &Endpoint, s3: &S3Options) -> Result<Self> {
        let unusable = || {
            Error::usage(format!(
                "{endpoint} cannot name a table; use a plain path, without `..`"
            ))
        };

        let url;
        let store: Arc<dyn ObjectStore>;
        let mut folder = None;
        if let Some(bucket_and_prefix) = endpoint.bucket() {
            let mut segments = bucket_and_prefix.split('/');
            let bucket = segments.next().unwrap_or_default();
            url = s3_url(bucket, segments).ok_or_else(unusable)?;
            store = open_bucket(bucket, s3).map_err(|cause| cause.at(endpoint))?;
        } else {
            let path = endpoint.path().and_then(real_path).ok_or_else(unusable)?;
            url = Url::from_directory_path(&path).map_err(|()| unusable())?;
            store = Arc::new(LocalFileSystem::new().with_fsync(true));
            folder = Some(path);
        }

        let root = Path::from_url_path(url.path()).map_err(|_| unusable())?;
        Ok(Self {
            store,
            url,
            root,
            folder,
            runtime: shared_runtime()?,
            display_name: endpoint.to_string(),
        })
    }

    /// Whether the table is in a folder, and not on S3.
    pub(crate) fn is_local(&self) -> bool {
        self.folder.is_some()
    }

    /// The store's path for a file, given its name in a log. It fails if that is outside the table.
    pub(crate) fn path(&self, name: &str) -> Result<Path> {
        if let Ok(url) = self.url.join(name)
            && url.as_str().starts_with(self.url.as_str())
            && let Ok(path) = Path::from_url_path(url.path())
        {
            return Ok(path);
        }
        Err(Error::permanent(format!(
            "{self} has the file `{name:.200}`, which is outside it; copy that in"
        )))
    }

    /// Blocks until a request to the store is done.
    pub(crate) fn block_on<T, E: std::error::Error + Send + Sync + 'static>(
        &self,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let outcome = self.runtime.block_on(request);
        outcome.map_err(|cause| self.error(cause))
    }

    pub(crate) fn exists(&self, path: &Path) -> Result<bool> {
        match self.runtime.block_on(async { self.store.head(path).await }) {
            Ok(_) => Ok(true),
            Err(StoreError::NotFound { .. }) => Ok(false),
            Err(cause) => Err(self.error(cause)),
        }
    }

    /// Whether there is any file in the folder of the Delta log.
    pub(crate) fn has_log(&self) -> Result<bool> {
        let mut listing = self.store.list(Some(&self.path(LOG_FOLDER)?));
        Ok(self.block_on(listing.try_next())?.is_some())
    }

    /// All files below one of the table's folders.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        let listing = self.store.list(Some(&self.path(folder)?));
        self.block_on(listing.try_collect())
    }

    /// The Parquet files in the folders of partitions, whether or not a log names them.
    pub(crate) fn list_data_files(&self) -> Result<Vec<ObjectMeta>> {
        let top_level = self.block_on(self.store.list_with_delimiter(Some(&self.root)))?;
        let partitions = top_level.common_prefixes.into_iter().filter(is_partition);
        let listings = stream::iter(partitions)
            .map(async |folder| self.store.list(Some(&folder)).try_collect::<Vec<_>>().await)
            .buffered(CONCURRENT_LISTINGS);

        let mut files = self.block_on(listings.try_concat())?;
        files.retain(|file| file.location.extension() == Some("parquet"));
        Ok(files)
    }

    /// Deletes files in the order given. A file that is already gone is no error.
    pub(crate) fn delete(&self, paths: Vec<Path>) -> Result {
        let paths = stream::iter(paths).map(Ok).boxed();
        let outcomes = self
            .store
            .delete_stream(paths)
            .map(|outcome| match outcome {
                Ok(_) | Err(StoreError::NotFound { .. }) => Ok(()),
                Err(cause) => Err(cause),
            });
        self.block_on(outcomes.try_collect())
    }
}

/// The one runtime that drives the connections of all tables.
fn shared_runtime() -> Result<Handle> {
    static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
    let started = RUNTIME.get_or_init(|| {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("tejo-table")
            .enable_all()
            .build()?;
        Ok(runtime)
    });
    match started {
        Ok(runtime) => Ok(runtime.handle().clone()),
        Err(cause) => Err(cause.clone()),
    }
}

fn s3_url<'a>(bucket: &str, prefix: impl Iterator<Item = &'a str>) -> Option<Url> {
    let mut url = Url::parse(&format!("s3://{bucket}/")).ok()?;
    url.path_segments_mut()
        .ok()?
        .clear()
        .extend(prefix)
        .push("");
    Some(url)
}

fn open_bucket(bucket: &str, options: &S3Options) -> Result<Arc<dyn ObjectStore>> {
    let ca = options.ca.as_ref().and_then(|ca| ca.0.to_str());
    let settings = [options.endpoint.as_deref(), options.region.as_deref(), ca];
    Ok(Arc::new(tejo_s3::open(bucket, settings)?))
}

/// Whether a folder has a name such as `dt=2024-05-01`.
fn is_partition(folder: &Path) -> bool {
    let column_and_value = folder.filename().and_then(|name| name.split_once('='));
    column_and_value.is_some_and(|(column, _)| column == PARTITION_COLUMN)
}
