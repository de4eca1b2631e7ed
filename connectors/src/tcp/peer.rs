//! The other end of a TCP endpoint, and how to connect to it.

use std::{io, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_core::{Error, Result, Span};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};

use crate::connector::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct ConnectOptions {
    /// Text that is sent after each connect, with `%0A` for a line end.
    greeting: Option<String>,
    /// How long connecting may take. If it is given, a source also connects again after so long a
    /// silence. [default: 10s]
    timeout: Option<Span>,
}

/// An endpoint's address, with the options for connecting to it.
pub(super) struct Peer {
    pub(super) endpoint: Endpoint,
    /// The address to connect to or to listen on, as `HOST:PORT`.
    pub(super) address: String,
    options: ConnectOptions,
}

impl Peer {
    pub(super) fn new(endpoint: &Endpoint, options: ConnectOptions) -> Result<Self> {
        Ok(Self {
            endpoint: endpoint.clone(),
            address: endpoint.server()?.address(),
            options,
        })
    }

    /// The timeout, if the user has given one.
    pub(super) fn timeout(&self) -> Option<Duration> {
        self.options.timeout.map(Duration::from)
    }

    /// Connects, and sends the greeting.
    pub(super) async fn connect(&self) -> Result<TcpStream> {
        self.try_connect().await.map_err(|cause| {
            let message = format!(
                "cannot connect to {endpoint}: {cause}; check the host and port, and that \
                 something listens there",
                endpoint = self.endpoint
            );
            Error::retryable(message).with_source(cause)
        })
    }

    async fn try_connect(&self) -> io::Result<TcpStream> {
        let connect_timeout = self.timeout().unwrap_or(CONNECT_TIMEOUT);
        let mut stream = timeout(connect_timeout, TcpStream::connect(&self.address)).await??;
        stream.set_nodelay(true)?;
        if let Some(greeting) = &self.options.greeting {
            stream.write_all(greeting.as_bytes()).await?;
        }
        Ok(stream)
    }
}
