//! The `cluster local` command: etcd and some nodes, as children of this process.
//!
//! A child that ends is started again, so a user can kill a node and watch the failover.

use std::{
    net::{SocketAddr, TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_core::{Error, Result, engine::disk};
use tokio::signal::unix::{SignalKind, signal};

use super::process::{ChildProcess, stop_all};
use crate::{log, output::table, serve::default_root, signals::block_on};

const MAX_NODES: u16 = 32;

/// How often to check whether a child has ended.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

const INSTALL_ETCD: &str = "install it, as with `apt install etcd-server` or `brew install etcd`";

/// Starts a trial cluster on this machine, until Ctrl-C. It needs the program `etcd`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct LocalCluster {
    /// The number of nodes
    #[serde(default = "default_nodes")]
    nodes: u16,
    /// The first node serves its API and pages at this port, and the others at the next ones
    #[serde(default = "default_port")]
    port: u16,
    /// Where etcd's data, the store and the logs are kept. The same command again goes on from
    /// there
    #[serde(default = "default_state_dir")]
    #[schemars(extend("format" = "dir"))]
    state_dir: PathBuf,
    /// The folder that file endpoints are relative to, and cannot leave
    #[serde(default = "default_root")]
    #[schemars(extend("format" = "dir"))]
    root: PathBuf,
}

fn default_nodes() -> u16 {
    3
}

fn default_port() -> u16 {
    7878
}

fn default_state_dir() -> PathBuf {
    "tejo-cluster".into()
}

/// The children that have been started so far.
#[derive(Default)]
struct Children {
    etcd: Option<ChildProcess>,
    nodes: Vec<ChildProcess>,
}

impl LocalCluster {
    pub(super) fn run(self) -> Result {
        let are_ports_valid = self.port != 0 && self.port.checked_add(self.nodes).is_some();
        if !(1..=MAX_NODES).contains(&self.nodes) || !are_ports_valid {
            return Err(Error::usage(format!(
                "--nodes or --port is out of range; choose 1 to {MAX_NODES} nodes, and a port \
                 such as 7878"
            )));
        }
        disk::create_folder(&self.state_dir)?;
        block_on(self.run_until_signal())
    }

    async fn run_until_signal(&self) -> Result {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hang_up = signal(SignalKind::hangup())?;

        let mut children = Children::default();
        let outcome = tokio::select! {
            failed = self.start_and_supervise(&mut children) => failed,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = hang_up.recv() => Ok(()),
        };

        // The nodes stop their pipelines at a checkpoint, for which they need etcd.
        stop_all(&mut children.nodes);
        stop_all(children.etcd.as_mut_slice());
        outcome
    }

    /// Returns only if something fails. Each child is put into `children` as soon as it exists, so
    /// that it is stopped even if this future is dropped.
    async fn start_and_supervise(&self, children: &mut Children) -> Result {
        let ports = EtcdPorts::find_free()?;
        let command = self.etcd_command(&ports);
        let etcd = ChildProcess::start("etcd", command, &self.state_dir, Some(INSTALL_ETCD))?;
        let etcd = children.etcd.insert(etcd);
        etcd.wait_until_ready(|_| TcpStream::connect(ports.clients).is_ok())
            .await?;

        let mut rows = vec![["node", "pages and API", "process"].map(String::from)];
        for number in 1..=self.nodes {
            let name = format!("n{number}");
            let address = format!("127.0.0.1:{}", self.port + number - 1);
            let command = self.node_command(&name, &address, ports.clients)?;
            let node = ChildProcess::start(&name, command, &self.state_dir, None)?;
            let node = children.nodes.push_mut(node);
            // A node's log is the only sign that the port is its own, and that it has joined.
            node.wait_until_ready(|log| log.contains("listening on"))
                .await?;
            rows.push([name, format!("http://{address}"), node.id().to_string()]);
        }
        log::info(format_args!(
            "{nodes}The cluster is ready. Submit a job to any node, kill a node to see a \
             failover, and end all with Ctrl-C.\n",
            nodes = table(&rows)
        ));

        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            etcd.restart_if_ended()?;
            for node in &mut children.nodes {
                node.restart_if_ended()?;
            }
        }
    }

    fn etcd_command(&self, ports: &EtcdPorts) -> Command {
        let EtcdPorts { clients, peers } = ports;
        let mut command = Command::new("etcd");
        command.arg("--data-dir").arg(self.state_dir.join("etcd"));
        command.args(["--auto-compaction-retention", "1h"]);
        command.args([
            format!("--listen-client-urls=http://{clients}"),
            format!("--advertise-client-urls=http://{clients}"),
            format!("--listen-peer-urls=http://{peers}"),
            format!("--initial-advertise-peer-urls=http://{peers}"),
            format!("--initial-cluster=default=http://{peers}"),
        ]);
        command
    }

    fn node_command(&self, name: &str, address: &str, etcd: SocketAddr) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--node", name, "--listen", address]);
        command.arg("--cluster").arg(format!("etcd://{etcd}"));
        command.arg("--store").arg(self.state_dir.join("store"));
        command.arg("--state-dir").arg(&self.state_dir);
        command.arg("--root").arg(&self.root);
        command.envs(crate::log::level_for_children());
        Ok(command)
    }
}

/// The two addresses that etcd listens on.
struct EtcdPorts {
    clients: SocketAddr,
    peers: SocketAddr,
}

impl EtcdPorts {
    fn find_free() -> Result<Self> {
        // Both are bound at the same time, so that the ports differ.
        let clients = TcpListener::bind("127.0.0.1:0")?;
        let peers = TcpListener::bind("127.0.0.1:0")?;
        Ok(Self {
            clients: clients.local_addr()?,
            peers: peers.local_addr()?,
        })
    }
}
