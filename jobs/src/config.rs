//! The settings of a server that runs jobs.

use std::{path::PathBuf, sync::Arc};

use tejo_core::cluster::Cluster;

/// Where a server keeps its jobs, and what those jobs may reach.
pub struct ServerConfig {
    /// The folder for jobs and their state. A node of a cluster keeps neither there.
    pub state_dir: PathBuf,
    /// The folder that file endpoints are relative to, and cannot leave.
    pub root: PathBuf,
    /// The folders besides `state_dir` that file endpoints cannot enter.
    pub private_dirs: Vec<PathBuf>,
    /// The hosts that endpoints may reach. An empty list allows all.
    pub allowed_hosts: Vec<String>,
    /// The cluster that the server is a node of.
    pub cluster: Option<Arc<dyn Cluster>>,
}
