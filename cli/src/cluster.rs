//! The flags that make `serve` a node of a cluster, and the `cluster` command.

use std::path::PathBuf;

use clap::{ArgMatches, Command};
use schemars::JsonSchema;
use serde::Deserialize;
use tejo_cluster::Settings;
use tejo_core::{Error, Result, Span};
use tejo_jobs::ServerConfig;

use crate::{
    flags::{Flags, given},
    print,
    trial::Trial,
};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Membership {
    /// Joins the cluster at etcd://HOST:PORT,…/NAME, or etcds:// for TLS [default: the variable TEJO_CLUSTER, or none]
    #[schemars(extend("format" = "url"))]
    cluster: Option<String>,
    /// Where the cluster keeps state: s3://BUCKET/PREFIX, or a folder that all nodes share [default: the variable TEJO_STORE]
    #[schemars(extend("format" = "url"))]
    store: Option<String>,
    /// This node's name [default: the machine's]
    #[schemars(extend("format" = "name"))]
    node: Option<String>,
    /// What operators can be pinned to, besides the name
    #[serde(default)]
    #[schemars(extend("items" = { "type": "string", "format": "label" }))]
    label: Vec<String>,
    /// Where to listen for other nodes. Any address but loopback needs --node-certs [default: a free port on loopback]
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

/// A store that is given as `file://DIR` becomes the folder's path.
fn plain_store(store: String) -> Result<String> {
    match store.trim().strip_prefix("file://") {
        None => Ok(store),
        Some(folder) if folder.is_empty() || folder.contains(['?', '%']) => Err(Error::usage(
            "--store is a file:// URL with no folder, or with `?` or `%`; give the folder's \
             plain path",
        )),
        Some(folder) => Ok(folder.to_owned()),
    }
}

impl Membership {
    pub(crate) fn add_to(self, mut premises: ServerConfig) -> Result<ServerConfig> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let Some(etcd) = self.cluster.or_else(|| variable("TEJO_CLUSTER")) else {
            let texts = [&self.store, &self.node, &self.node_listen, &self.advertise];
            let is_meant = texts.iter().any(|text| text.is_some())
                || !self.label.is_empty()
                || self.node_certs.is_some()
                || self.lease.is_some();
            return if is_meant {
                Err(Error::usage(
                    "a flag for a node of a cluster is given; add --cluster etcd://HOST:PORT",
                ))
            } else {
                Ok(premises)
            };
        };
        let no_store = || {
            Error::usage(
                "a cluster needs a store for its state; add --store s3://BUCKET, or a folder \
                 that all nodes share",
            )
        };
        let settings = Settings {
            etcd,
            store: plain_store(
                self.store
                    .or_else(|| variable("TEJO_STORE"))
                    .ok_or_else(no_store)?,
            )?,
            name: self.node.unwrap_or_else(|| {
                rustix::system::uname()
                    .nodename()
                    .to_string_lossy()
                    .into_owned()
            }),
            labels: self.label,
            listen: self.node_listen.unwrap_or("127.0.0.1:0".into()),
            advertise: self.advertise,
            certificates: self.node_certs,
            lease: self.lease.unwrap_or(Span::secs(5)).into(),
        };
        premises.cluster = Some(tejo_cluster::open(&settings)?);
        premises.private_dirs.extend(settings.certificates);
        premises
            .private_dirs
            .extend((!settings.store.contains("://")).then(|| settings.store.into()));
        Ok(premises)
    }
}

/// Makes the certificates with which nodes know each other.
#[derive(Deserialize, JsonSchema)]
struct Certs {
    /// Gets a folder for each node, and `authority`. Run it again with the same one to add nodes
    #[schemars(extend("format" = "dir"))]
    out: PathBuf,
    /// The nodes' names
    #[schemars(extend("items" = { "type": "string", "format": "name" }))]
    nodes: Vec<String>,
}

pub(crate) fn commands([serve]: [Command; 1]) -> [Command; 2] {
    let own = [
        Flags::of::<Trial>().command("local", true),
        Flags::of::<Certs>().command("certs", true),
    ];
    let cluster = Command::new("cluster")
        .about("Starts a trial cluster, or makes certificates for a real one");
    [
        serve
            .next_help_heading("In a cluster")
            .args(Flags::of::<Membership>().args(true)),
        cluster
            .subcommand_required(true)
            .arg_required_else_help(true)
            .subcommands(own),
    ]
}

pub(crate) fn run(matches: &ArgMatches) -> Result {
    match matches.subcommand() {
        Some(("certs", matches)) => {
            let Certs { out, nodes } = given(matches)?;
            tejo_cluster::make_certificates(&out, &nodes)?;
            let out = out.display();
            print(&format!(
                "Copy {out}/NAME to each node, and give it as --node-certs. Keep \
                 {out}/authority off the nodes.\n"
            ))
        }
        Some((_, matches)) => given::<Trial>(matches)?.run(),
        None => Ok(()),
    }
}
