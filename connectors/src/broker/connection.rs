//! How a broker is reached: its server, the timeout, and the files for TLS.

use std::{fmt::Display, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_core::{Error, Result, Span, unblock};

use crate::{
    connector::{ConnectorInfo, Endpoint, Request, Server},
    options::FilePath,
};

#[derive(Deserialize, JsonSchema)]
struct TimeoutOptions {
    /// How long the server may take to answer.
    #[serde(default = "default_timeout")]
    timeout: Span,
}

fn default_timeout() -> Span {
    Span::secs(10)
}

/// The files for a connection with TLS.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct TlsOptions {
    /// The authority that signed the server's certificate, in PEM. [default: the system's]
    pub ca: Option<FilePath>,
    /// The client's certificate, in PEM.
    pub cert: Option<FilePath>,
    /// The key of the client's certificate, in PEM.
    pub cert_key: Option<FilePath>,
}

/// All that any broker's client needs in order to connect.
#[derive(Clone)]
pub struct ConnectionSettings {
    /// The endpoint, for messages.
    pub endpoint: Endpoint,
    /// The hosts, path and login.
    pub server: Server,
    /// How long the server may take to answer.
    pub timeout: Duration,
    /// None of these is given unless the scheme asks for TLS.
    pub tls: TlsOptions,
}

/// The contents of the files in [`TlsOptions`], in PEM.
pub struct Certificates {
    /// Without an authority, the system's are trusted.
    pub authority: Option<Vec<u8>>,
    /// The client's own certificate and key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl ConnectionSettings {
    /// Adds the options that [`of`](Self::of) takes to a connector's description.
    pub fn declare(info: ConnectorInfo) -> ConnectorInfo {
        info.options::<TimeoutOptions>("Any connection")
            .options::<TlsOptions>("A connection with TLS")
    }

    /// The settings of the request's endpoint.
    pub fn of(request: &mut Request) -> Result<Self> {
        let endpoint = request.endpoint();
        let server = endpoint.server()?;
        let TimeoutOptions { timeout } = request.options()?;
        let tls = if server.has_tls() {
            request.options()?
        } else {
            TlsOptions::default()
        };
        Ok(Self {
            endpoint: endpoint.clone(),
            server: server.clone(),
            timeout: timeout.into(),
            tls,
        })
    }

    /// Reads the files for TLS. Call it for each connection, so that renewed ones are taken up.
    pub async fn certificates(&self) -> Result<Certificates> {
        let TlsOptions { ca, cert, cert_key } = self.tls.clone();
        if cert.is_some() != cert_key.is_some() {
            return Err(Error::usage(format!(
                "{endpoint} has only one of `cert` and `cert_key`; give both",
                endpoint = self.endpoint
            )));
        }
        unblock(move || {
            Ok(Certificates {
                authority: read(ca)?,
                identity: read(cert)?.zip(read(cert_key)?),
            })
        })
        .await
    }

    /// The error for a connection that could not be made.
    pub fn unreachable(&self, cause: impl Display) -> Error {
        let remedy = if mentions_tls(&cause.to_string()) {
            "check that the port speaks TLS, and name the authority that signed its certificate \
             with `&ca=FILE`"
        } else {
            "check the host and port, that the server is running, and whether it expects TLS"
        };
        let endpoint = &self.endpoint;
        Error::retryable(format!("cannot connect to {endpoint}: {cause}; {remedy}"))
    }
}

fn read(file: Option<FilePath>) -> Result<Option<Vec<u8>>> {
    let Some(FilePath(path)) = file else {
        return Ok(None);
    };
    let contents = std::fs::read(&path).map_err(|cause| Error::file("read", &path, &cause))?;
    Ok(Some(contents))
}

/// The brokers' client libraries pass a failure of TLS on as text only. This chooses the wording of
/// a remedy, and nothing else: the error's kind is the same either way.
fn mentions_tls(cause: &str) -> bool {
    let cause = cause.to_ascii_lowercase();
    let signs = ["certificate", "tls", "handshake", "corrupt message"];
    signs.iter().any(|sign| cause.contains(sign))
}
