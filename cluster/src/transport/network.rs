//! Byte streams between nodes: the trait [`Network`], which the simulation also implements, and TCP
//! with optional TLS.
//!
//! # Invariants
//!
//! - A node without certificates neither listens nor connects beyond loopback.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    sync::OnceLock,
};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tejo_core::{Error, Result};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use super::certificates::{MutualTls, NODE_DNS_NAME};
use crate::settings::Settings;

pub(crate) trait AsyncStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> AsyncStream for T {}

pub(crate) type ByteStream = Box<dyn AsyncStream>;

/// The TLS handshake of an accepted connection, which gives the stream when it is done.
pub(crate) type Handshake = BoxFuture<'static, io::Result<ByteStream>>;

#[async_trait]
pub(crate) trait Network: Send + Sync {
    async fn dial(&self, address: &str) -> io::Result<ByteStream>;

    /// Waits for a connection. Its handshake is left to the caller, so that a slow one holds up no
    /// other.
    async fn accept(&self) -> io::Result<Handshake>;
}

pub(crate) struct TcpNetwork {
    /// The bound socket, until the first `accept` registers it with the thread that serves it.
    unregistered: Mutex<Option<std::net::TcpListener>>,
    listener: OnceLock<TcpListener>,
    tls: Option<MutualTls>,
    advertised_address: String,
}

impl TcpNetwork {
    /// Checks the settings of the network, and begins to listen.
    pub(crate) fn bind(settings: &Settings) -> Result<Self> {
        let address = resolve(&settings.listen)?;
        check_reachability(address, settings)?;
        let tls = match &settings.certificates {
            Some(folder) => Some(MutualTls::load(folder)?),
            None => None,
        };

        let socket = std::net::TcpListener::bind(address).map_err(|cause| {
            let message =
                format!("cannot listen on {address}: {cause}; choose another --node-listen");
            Error::permanent(message).with_source(cause)
        })?;
        socket.set_nonblocking(true)?;
        let advertised_address = match &settings.advertise {
            Some(address) => address.clone(),
            None => socket.local_addr()?.to_string(),
        };

        Ok(Self {
            unregistered: Mutex::new(Some(socket)),
            listener: OnceLock::new(),
            tls,
            advertised_address,
        })
    }

    /// The address that other nodes are told to dial.
    pub(crate) fn advertised_address(&self) -> &str {
        &self.advertised_address
    }

    fn listener(&self) -> io::Result<&TcpListener> {
        if let Some(socket) = self.unregistered.lock().take() {
            let _ = self.listener.set(TcpListener::from_std(socket)?);
        }
        let listener = self.listener.get();
        listener.ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}

fn resolve(listen: &str) -> Result<SocketAddr> {
    let no_address = || {
        Error::usage(format!(
            "`{listen}` is no address; write it as 10.0.0.5:7879"
        ))
    };
    let mut addresses = listen
        .to_socket_addrs()
        .map_err(|cause| no_address().with_source(cause))?;
    addresses.next().ok_or_else(no_address)
}

/// Fails unless other nodes could dial this one, and safely so.
fn check_reachability(address: SocketAddr, settings: &Settings) -> Result {
    if !address.ip().is_loopback() && settings.certificates.is_none() {
        return Err(Error::usage(format!(
            "others can reach {address}, so nodes need TLS; make certificates with `cluster \
             certs`, and give --node-certs"
        )));
    }

    match &settings.advertise {
        None if address.ip().is_unspecified() => Err(Error::usage(format!(
            "other nodes cannot dial {address}; give --advertise HOST:PORT"
        ))),
        Some(advertised) if !has_port(advertised) => Err(Error::usage(
            "--advertise has no port; write it as HOST:PORT",
        )),
        _ => Ok(()),
    }
}

fn has_port(address: &str) -> bool {
    address
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

async fn server_handshake(stream: TcpStream, tls: Option<TlsAcceptor>) -> io::Result<ByteStream> {
    stream.set_nodelay(true)?;
    match tls {
        Some(acceptor) => Ok(Box::new(acceptor.accept(stream).await?)),
        None => Ok(Box::new(stream)),
    }
}

#[async_trait]
impl Network for TcpNetwork {
    async fn dial(&self, address: &str) -> io::Result<ByteStream> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;

        match &self.tls {
            Some(tls) => {
                let name = ServerName::try_from(NODE_DNS_NAME).map_err(io::Error::other)?;
                Ok(Box::new(tls.connector.connect(name, stream).await?))
            }
            None if stream.peer_addr()?.ip().is_loopback() => Ok(Box::new(stream)),
            None => Err(io::Error::other(
                "the peer is not on loopback, and this node has no --node-certs",
            )),
        }
    }

    async fn accept(&self) -> io::Result<Handshake> {
        let (stream, _) = self.listener()?.accept().await?;
        let acceptor = self.tls.as_ref().map(|tls| tls.acceptor.clone());
        Ok(Box::pin(server_handshake(stream, acceptor)))
    }
}
