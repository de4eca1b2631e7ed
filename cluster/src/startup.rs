//! Builds a node that uses the real etcd, object store and network.

use std::sync::Arc;

use tejo_core::{Result, cluster::Cluster};

use crate::{
    crypto, etcd::EtcdClient, membership::NodeConfig, node::NodeHandle, settings::Settings,
    storage::ObjectStoreClient, threads::Spawner, transport::TcpNetwork,
};

/// Checks the settings and begins to listen for other nodes. The node joins the cluster when its
/// server starts.
pub fn open(settings: &Settings) -> Result<Arc<dyn Cluster>> {
    settings.validate()?;

    // The HTTP client takes the process's provider, and fails if there is none.
    let _ = crypto::provider().install_default();
    let etcd = EtcdClient::open(&settings.etcd)?;
    let objects = ObjectStoreClient::open(&settings.store)?;
    let network = TcpNetwork::bind(settings)?;

    let config = NodeConfig {
        name: settings.name.clone(),
        address: network.advertised_address().to_owned(),
        labels: settings.labels.clone(),
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        lease_ttl: settings.lease,
    };
    let (spawner, tasks) = Spawner::new();
    let node = NodeHandle::new(
        config,
        Arc::new(etcd),
        Arc::new(objects),
        Arc::new(network),
        spawner,
    );

    tasks.start_thread("tejo-links")?;
    Ok(Arc::new(node))
}
