//! `cluster local`: etcd and some nodes, as children of this process.

use std::{
    fs::File,
    net::{TcpListener, TcpStream},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use schemars::JsonSchema;
use serde::Deserialize;
use tejo_core::{Error, Result, engine::disk};
use tokio::signal::unix::{SignalKind, signal};

use crate::{report::table, tell};

const MAX_NODES: u16 = 32;

/// A node that has ended is started again after this long, which leaves time to watch the others
/// take over.
const COMEBACK: Duration = Duration::from_secs(15);

/// Starts a trial cluster on this machine, until Ctrl-C. It needs the program `etcd`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Trial {
    /// How many
    #[serde(default = "three")]
    nodes: u16,
    /// The first node serves its API and pages at this port, and the others at the next ones
    #[serde(default = "first_port")]
    port: u16,
    /// Where etcd's data, the store and the logs are kept. The same command again goes on from there
    #[serde(default = "folder")]
    #[schemars(extend("format" = "dir"))]
    state_dir: PathBuf,
    /// The folder that file endpoints are relative to, and cannot leave
    #[serde(default = "super::serve::here")]
    #[schemars(extend("format" = "dir"))]
    root: PathBuf,
}

fn three() -> u16 {
    3
}

fn first_port() -> u16 {
    7878
}

fn folder() -> PathBuf {
    "tejo-cluster".into()
}

struct Process {
    name: String,
    command: Command,
    log: PathBuf,
    child: Child,
    ended: Option<Instant>,
}

impl Process {
    /// In a group of its own, so that Ctrl-C reaches this process alone, which stops them in order.
    fn start(name: String, mut command: Command, folder: &Path) -> Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let file = File::create(&log).map_err(disk::failed("create", &log))?;
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file);
        let remedy = if name == "etcd" {
            "; install it, as with `apt install etcd-server` or `brew install etcd`"
        } else {
            ""
        };
        let child = command
            .spawn()
            .map_err(|cause| Error::permanent(format!("cannot start {name}: {cause}{remedy}")))?;
        Ok(Self {
            name,
            command,
            log,
            child,
            ended: None,
        })
    }

    async fn await_ready(&mut self, is_ready: impl Fn(&str) -> bool) -> Result {
        loop {
            let log = std::fs::read_to_string(&self.log).unwrap_or_default();
            if self.child.try_wait()?.is_some() {
                let log = std::fs::read_to_string(&self.log).unwrap_or_default();
                return Err(Error::permanent(format!(
                    "{} has ended: {}",
                    self.name,
                    log.lines().last().unwrap_or_default()
                )));
            }
            if is_ready(&log) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn keep_up(&mut self) -> Result {
        match self.ended {
            None if self.child.try_wait()?.is_some() => {
                tell(format_args!(
                    "{} has ended, and is started again in {} s\n",
                    self.name,
                    COMEBACK.as_secs()
                ));
                self.ended = Some(Instant::now());
            }
            Some(at) if at.elapsed() >= COMEBACK => {
                self.child = self.command.spawn()?;
                self.ended = None;
                tell(format_args!(
                    "{} is back as process {}\n",
                    self.name,
                    self.child.id()
                ));
            }
            _ => {}
        }
        Ok(())
    }

    /// Asks it to stop, once, because a second signal would have it exit at once.
    fn ask_to_stop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            [Signal::TERM, Signal::CONT]
                .into_iter()
                .for_each(|signal| _ = kill_process(Pid::from_child(&self.child), signal));
        }
    }
}

impl Trial {
    pub(crate) fn run(self) -> Result {
        if !(1..=MAX_NODES).contains(&self.nodes)
            || self.port == 0
            || self.port.checked_add(self.nodes).is_none()
        {
            return Err(Error::usage(format!(
                "--nodes or --port is out of range; choose 1 to {MAX_NODES} nodes, and a port \
                 such as 7878"
            )));
        }
        disk::create_folder(&self.state_dir)?;
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(async {
                let mut interrupt = signal(SignalKind::interrupt())?;
                let mut terminate = signal(SignalKind::terminate())?;
                let mut hang_up = signal(SignalKind::hangup())?;
                let mut processes = Vec::new();
                let outcome = tokio::select! {
                    failed = self.keep(&mut processes) => failed,
                    _ = interrupt.recv() => Ok(()),
                    _ = terminate.recv() => Ok(()),
                    _ = hang_up.recv() => Ok(()),
                };
                // The nodes stop their pipelines at a checkpoint, for which they need etcd.
                let count = processes.len().min(1);
                let (etcd, nodes) = processes.split_at_mut(count);
                for group in [nodes, etcd] {
                    group.iter_mut().for_each(Process::ask_to_stop);
                    group
                        .iter_mut()
                        .for_each(|process| _ = process.child.wait());
                }
                outcome
            })
    }

    /// Returns only if something fails.
    async fn keep(&self, processes: &mut Vec<Process>) -> Result {
        let listeners = [
            TcpListener::bind("127.0.0.1:0")?,
            TcpListener::bind("127.0.0.1:0")?,
        ];
        let clients = listeners[0].local_addr()?;
        let peers = listeners[1].local_addr()?;
        drop(listeners);
        let mut etcd = Command::new("etcd");
        etcd.arg("--data-dir")
            .arg(self.state_dir.join("etcd"))
            .args(["--auto-compaction-retention", "1h"]);
        etcd.args(
            ["listen-client", "advertise-client"]
                .map(|flag| format!("--{flag}-urls=http://{clients}")),
        );
        etcd.args(
            ["listen-peer", "initial-advertise-peer"]
                .map(|flag| format!("--{flag}-urls=http://{peers}")),
        );
        etcd.arg(format!("--initial-cluster=default=http://{peers}"));
        processes
            .push_mut(Process::start("etcd".into(), etcd, &self.state_dir)?)
            .await_ready(|_| TcpStream::connect(clients).is_ok())
            .await?;

        let mut rows = vec![["node", "pages and API", "process"].map(String::from)];
        for number in 1..=self.nodes {
            let name = format!("n{number}");
            let address = format!("127.0.0.1:{}", self.port + number - 1);
            let mut node = Command::new(std::env::current_exe()?);
            node.args([
                "serve",
                "--node",
                &name,
                "--listen",
                &address,
                "--cluster",
                &format!("etcd://{clients}"),
            ]);
            node.arg("--store")
                .arg(self.state_dir.join("store"))
                .arg("--state-dir")
                .arg(&self.state_dir)
                .arg("--root")
                .arg(&self.root);
            let process = processes.push_mut(Process::start(name.clone(), node, &self.state_dir)?);
            process
                .await_ready(|log| log.contains("listening on"))
                .await?;
            rows.push([
                name,
                format!("http://{address}"),
                process.child.id().to_string(),
            ]);
        }
        tell(format_args!(
            "{}The cluster is ready. Submit a job to any node, kill a node to see a failover, \
             and end all with Ctrl-C.\n",
            table(&rows)
        ));
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            processes.iter_mut().try_for_each(Process::keep_up)?;
        }
    }
}
