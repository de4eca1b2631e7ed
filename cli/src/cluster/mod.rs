//! The `cluster` command, and the flags that `serve` has in a cluster.

mod local;
mod node;
mod process;

use std::path::PathBuf;

use clap::{ArgMatches, Command};
use local::LocalCluster;
pub(crate) use node::NodeOptions;
use schemars::JsonSchema;
use serde::Deserialize;
use tejo_core::Result;

use crate::{
    flags::{self, Flags},
    output::print,
};

/// Makes the certificates with which nodes know each other.
#[derive(Deserialize, JsonSchema)]
struct CertsOptions {
    /// Gets a folder for each node, and `authority`. Run it again with the same one to add nodes
    #[schemars(extend("format" = "dir"))]
    out: PathBuf,
    /// The nodes' names
    #[schemars(extend("items" = { "type": "string", "format": "name" }))]
    nodes: Vec<String>,
}

impl CertsOptions {
    fn run(self) -> Result {
        tejo_cluster::make_certificates(&self.out, &self.nodes)?;
        print(&format!(
            "Copy {out}/NAME to each node, and give it as --node-certs. Keep {out}/authority off \
             the nodes.\n",
            out = self.out.display()
        ))
    }
}

/// Adds the flags of a node to the `serve` command.
pub(crate) fn with_node_flags(serve: Command) -> Command {
    serve
        .next_help_heading("In a cluster")
        .args(Flags::of::<NodeOptions>().args())
}

pub(crate) fn command() -> Command {
    Command::new("cluster")
        .about("Starts a trial cluster, or makes certificates for a real one")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(Flags::of::<LocalCluster>().command("local"))
        .subcommand(Flags::of::<CertsOptions>().command("certs"))
}

pub(crate) fn run(matches: &ArgMatches) -> Result {
    match matches.subcommand() {
        Some(("certs", matches)) => flags::from_matches::<CertsOptions>(matches)?.run(),
        Some((_, matches)) => flags::from_matches::<LocalCluster>(matches)?.run(),
        None => Ok(()),
    }
}
