//! The `serve` command.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_core::{Error, Result};
use tejo_jobs::ServerConfig;
use tejo_web::Server;

use crate::{catalogue::Catalogue, run::signals::StopSignals, tell};

/// Serves the HTTP API, the live graph and metrics, and runs the pipelines that it is given.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Serve {
    /// Where to listen. Any address but loopback needs a token
    #[serde(default = "loopback")]
    #[schemars(extend("format" = "address"))]
    listen: String,
    /// Where pipelines and their state are kept, unless a cluster keeps them
    #[serde(default = "state_dir")]
    #[schemars(extend("format" = "dir"))]
    state_dir: PathBuf,
    /// The folder that file endpoints are relative to, and cannot leave
    #[serde(default = "here")]
    #[schemars(extend("format" = "dir"))]
    root: PathBuf,
    /// Endpoints may reach only these: HOST, HOST:PORT or *.DOMAIN [default: any]
    #[serde(default)]
    #[schemars(extend("items" = { "type": "string", "format": "host" }))]
    allow_host: Vec<String>,
    /// The names by which this server is reached, other than localhost and its addresses
    #[serde(default)]
    #[schemars(extend("items" = { "type": "string", "format": "name" }))]
    host_name: Vec<String>,
    /// Holds the token that requests must have [default: the variable TEJO_TOKEN]
    #[schemars(extend("format" = "file"))]
    token_file: Option<PathBuf>,
    /// Holds a token that may look but not change [default: the variable TEJO_READ_TOKEN]
    #[schemars(extend("format" = "file"))]
    read_token_file: Option<PathBuf>,
    /// Serves HTTPS with this certificate chain, in PEM
    #[schemars(extend("format" = "file"))]
    tls_cert: Option<PathBuf>,
    /// The key of that certificate
    #[schemars(extend("format" = "file"))]
    tls_key: Option<PathBuf>,
}

fn loopback() -> String {
    "127.0.0.1:7878".into()
}

fn state_dir() -> PathBuf {
    "tejo-state".into()
}

pub(crate) fn here() -> PathBuf {
    ".".into()
}

/// No flag takes a token itself, because other users of a machine can see a command line.
pub(crate) fn token(file: Option<&Path>, variable: &str) -> Result<Option<String>> {
    let read = |file| {
        std::fs::read_to_string(file)
            .map_err(|cause| Error::file("read the token in", file, &cause))
    };
    let token = file.map(read).transpose()?.or_else(|| {
        std::env::var(variable)
            .ok()
            .filter(|token| !token.is_empty())
    });
    Ok(token.map(|token| token.trim_start_matches('\u{feff}').trim().to_owned()))
}

pub(crate) fn with_tokens(server: Server, [full, read]: [Option<&Path>; 2]) -> Result<Server> {
    let server = token(full, "TEJO_TOKEN")?
        .iter()
        .fold(server, |server, token| server.token(token));
    Ok(token(read, "TEJO_READ_TOKEN")?
        .iter()
        .fold(server, |server, token| server.read_token(token)))
}

impl Serve {
    pub(crate) fn premises(&self) -> ServerConfig {
        let state_dir = self.state_dir.clone();
        let root = self.root.clone();
        let hosts = self.allow_host.clone();
        ServerConfig {
            state_dir,
            root,
            private_dirs: Vec::new(),
            allowed_hosts: hosts,
            cluster: None,
        }
    }

    pub(crate) fn run(self, catalogue: Catalogue, premises: ServerConfig) -> Result {
        let server = self
            .host_name
            .iter()
            .fold(Server::new().listen(&self.listen), |server, name| {
                server.host_name(name)
            });
        let server = match (self.tls_cert, self.tls_key) {
            (Some(certificate), Some(key)) => server.tls(certificate, key),
            (None, None) => server,
            _ => {
                return Err(Error::usage(
                    "--tls-cert and --tls-key go together; give both",
                ));
            }
        };
        let server = with_tokens(
            server,
            [self.token_file.as_deref(), self.read_token_file.as_deref()],
        )?;
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(async {
                // Listening begins first, so that no signal finds pipelines running and unguarded.
                let mut signals = StopSignals::listen()?;
                let is_node = premises.cluster.is_some();
                let server = server.apps(catalogue, premises);
                let serving = tokio::select! {
                    started = tejo_core::unblock(|| server.start()) => started?,
                    // A node may wait long for its cluster, and has nothing to hand over yet.
                    status = signals.next(), if is_node => std::process::exit(status),
                };
                tell(format_args!("listening on {}\n", serving.url()));
                signals.next().await;
                let what = if is_node {
                    "handing this node's work to the others"
                } else {
                    "stopping the pipelines, which go on when the server does"
                };
                tell(format_args!("{what}; a second signal exits at once\n"));
                tokio::select! {
                    stopped = tejo_core::unblock(|| serving.stop()) => stopped,
                    status = signals.next() => std::process::exit(status),
                }
            })
    }
}
