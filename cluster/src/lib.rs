//! Tejo's clusters: who the nodes are and which leads, where actors go, the links between nodes,
//! and the store.
//!
//! Depend on the `tejo` crate, whose `serve` command uses this. What nodes say about a pipeline is
//! in `tejo_core`.

#[path = "transport/certificates.rs"]
mod certificates;
#[path = "etcd/kv_store.rs"]
mod directory;
#[path = "etcd/gateway.rs"]
mod etcd;
#[path = "leader/scheduler.rs"]
mod fleet;
#[path = "transport/frame.rs"]
mod frame;
#[path = "transport/link.rs"]
mod link;
mod membership;
#[path = "transport/network.rs"]
mod network;
mod node;
#[path = "storage/objects.rs"]
mod objects;
#[path = "leader/placement.rs"]
mod placement;
#[path = "worker/mod.rs"]
mod shares;
#[cfg(test)]
mod simulation;
#[path = "leader/mod.rs"]
mod term;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub use certificates::make_certificates;
use tejo_core::{Error, Result, engine::check_name, spread::Cluster};
use tokio::runtime::{Builder, Handle};

/// How a node joins.
pub struct Settings {
    /// `etcd://HOST:PORT,…/NAME`, or `etcds://…`.
    pub etcd: String,
    /// `s3://BUCKET/PREFIX`, or a folder that all nodes share.
    pub store: String,
    /// No other node may have it.
    pub name: String,
    /// What operators can be pinned to.
    pub labels: Vec<String>,
    /// Where to listen for other nodes.
    pub listen: String,
    /// Where they reach this one, if that is another address.
    pub advertise: Option<String>,
    /// A folder with `ca.pem`, `cert.pem` and `key.pem`.
    pub certificates: Option<PathBuf>,
    /// A node that is silent this long is taken for dead.
    pub lease: Duration,
}

/// Checks the settings and begins to listen. The node joins when its server starts.
pub fn open(settings: &Settings) -> Result<Arc<dyn Cluster>> {
    check_name("a node's name", &settings.name)?;
    settings
        .labels
        .iter()
        .try_for_each(|label| check_name("a label", label))?;
    if !(2..=600).contains(&settings.lease.as_secs()) {
        return Err(Error::usage(
            "--lease is out of range; choose from 2s to 10m",
        ));
    }
    // The HTTP client takes the process's provider, and fails if there is none.
    let _ = rustls::crypto::CryptoProvider::install_default(certificates::provider());
    let etcd = etcd::Etcd::open(&settings.etcd)?;
    let objects = objects::Bucket::open(&settings.store)?;
    let (network, address) = network::Tcp::bind(settings)?;
    let profile = membership::Profile {
        name: settings.name.clone(),
        address,
        labels: settings.labels.clone(),
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        lease: settings.lease,
    };
    let (node, work) = node::Node::new(
        profile,
        Arc::new(etcd),
        Arc::new(objects),
        Arc::new(network),
    );
    let runtime = Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new()
        .name("tejo-links".into())
        .spawn(move || tokio::task::LocalSet::new().block_on(&runtime, work.run()))?;
    Ok(Arc::new(node))
}

/// A thread for the requests to one service, so that neither actors nor links hold up its
/// connections.
#[derive(Clone)]
struct Background(Handle);

impl Background {
    fn start(name: &str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name(name.into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(Self(handle))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.0.spawn(work).await.map_err(Error::permanent)?
    }
}

/// The values of a URL's options, which must all be among `known`. None is quoted, in case it is a
/// misplaced secret.
fn options<const N: usize>(
    what: &str,
    query: &str,
    known: [&str; N],
) -> Result<[Option<String>; N]> {
    let mut values = [const { None }; N];
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let unknown = || {
            Error::usage(format!(
                "{what} has an option that is none of: {}",
                known.join(", ")
            ))
        };
        values[known
            .iter()
            .position(|known| *known == name)
            .ok_or_else(unknown)?] = Some(value.into_owned());
    }
    Ok(values)
}

fn read(path: impl AsRef<std::path::Path>) -> Result<Vec<u8>> {
    std::fs::read(&path).map_err(|cause| Error::usage(Error::file("read", path.as_ref(), &cause)))
}
