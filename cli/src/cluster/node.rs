//! The flags that make `serve` a node of a cluster.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_cluster::Settings;
use tejo_core::{Error, Result, Span};
use tejo_jobs::ServerConfig;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NodeOptions {
    /// Joins the cluster at etcd://HOST:PORT,…/NAME, or etcds:// for TLS
    /// [default: the variable TEJO_CLUSTER, or none]
    #[schemars(extend("format" = "url"))]
    cluster: Option<String>,
    /// Where the cluster keeps state: s3://BUCKET/PREFIX, or a folder that all nodes share
    /// [default: the variable TEJO_STORE]
    #[schemars(extend("format" = "url"))]
    store: Option<String>,
    /// This node's name [default: the machine's]
    #[schemars(extend("format" = "name"))]
    node: Option<String>,
    /// What operators can be pinned to, besides the name
    #[serde(default)]
    #[schemars(extend("items" = { "type": "string", "format": "label" }))]
    label: Vec<String>,
    /// Where to listen for other nodes. Any address but loopback needs --node-certs
    /// [default: a free port on loopback]
    #[schemars(extend("format" = "address"))]
    node_listen: Option<String>,
    /// Where other nodes reach this one [default: where it listens]
    #[schemars(extend("format" = "address"))]
    advertise: Option<String>,
    /// This node's folder from `cluster certs`
    #[schemars(extend("format" = "dir"))]
    node_certs: Option<PathBuf>,
    /// A node that is silent this long is taken for dead. Give all the same [default: 5s]
    lease: Option<Span>,
}

impl NodeOptions {
    /// Adds the cluster to a server's settings, if the flags or the environment name one.
    pub(crate) fn add_to(self, mut config: ServerConfig) -> Result<ServerConfig> {
        let Some(etcd) = self.cluster.clone().or_else(|| variable("TEJO_CLUSTER")) else {
            if self.has_node_flags() {
                return Err(Error::usage(
                    "a flag for a node of a cluster is given; add --cluster etcd://HOST:PORT",
                ));
            }
            return Ok(config);
        };

        let settings = self.into_settings(etcd)?;
        config.cluster = Some(tejo_cluster::open(&settings)?);

        // No job may read the node's key, or the other jobs' state.
        if let Some(folder) = settings.certificates {
            config.private_dirs.push(folder);
        }
        let is_store_a_folder = !settings.store.contains("://");
        if is_store_a_folder {
            config.private_dirs.push(settings.store.into());
        }
        Ok(config)
    }

    /// Whether any flag is given that has a meaning only in a cluster.
    fn has_node_flags(&self) -> bool {
        self.store.is_some()
            || self.node.is_some()
            || !self.label.is_empty()
            || self.node_listen.is_some()
            || self.advertise.is_some()
            || self.node_certs.is_some()
            || self.lease.is_some()
    }

    fn into_settings(self, etcd: String) -> Result<Settings> {
        let Some(store) = self.store.or_else(|| variable("TEJO_STORE")) else {
            return Err(Error::usage(
                "a cluster needs a store for its state; add --store s3://BUCKET, or a folder \
                 that all nodes share",
            ));
        };

        Ok(Settings {
            etcd,
            store: without_file_scheme(store)?,
            name: self.node.unwrap_or_else(machine_name),
            labels: self.label,
            listen: self.node_listen.unwrap_or("127.0.0.1:0".into()),
            advertise: self.advertise,
            certificates: self.node_certs,
            lease: self.lease.unwrap_or(Span::secs(5)).into(),
        })
    }
}

/// The value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn machine_name() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().into_owned()
}

/// Turns a store that is given as `file://DIR` into the folder's path.
fn without_file_scheme(store: String) -> Result<String> {
    match store.trim().strip_prefix("file://") {
        None => Ok(store),
        Some(folder) if folder.is_empty() || folder.contains(['?', '%']) => Err(Error::usage(
            "--store is a file:// URL with no folder, or with `?` or `%`; give the folder's \
             plain path",
        )),
        Some(folder) => Ok(folder.to_owned()),
    }
}
