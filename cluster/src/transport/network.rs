//! Connections between nodes.

use std::{io, net::ToSocketAddrs, sync::OnceLock};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tejo_core::{Error, Result};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::{Settings, certificates};

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub(crate) type ByteStream = Box<dyn Duplex>;

#[async_trait]
pub(crate) trait Network: Send + Sync {
    async fn dial(&self, address: &str) -> io::Result<ByteStream>;

    /// Gives the handshake to be done, so that a slow one holds up no other.
    async fn accept(&self) -> io::Result<BoxFuture<'static, io::Result<ByteStream>>>;
}

pub(crate) struct Tcp {
    /// Until it is first used, on the thread that will serve it.
    bound: Mutex<Option<std::net::TcpListener>>,
    listener: OnceLock<TcpListener>,
    tls: Option<(TlsAcceptor, TlsConnector)>,
}

impl Tcp {
    /// With the address that other nodes are told.
    pub(crate) fn bind(
        Settings {
            listen,
            advertise,
            certificates,
            ..
        }: &Settings,
    ) -> Result<(Self, String)> {
        let address = listen
            .to_socket_addrs()
            .ok()
            .and_then(|mut found| found.next());
        let address = address.ok_or_else(|| {
            Error::usage(format!(
                "`{listen}` is no address; write it as 10.0.0.5:7879"
            ))
        })?;
        if !address.ip().is_loopback() && certificates.is_none() {
            return Err(Error::usage(format!(
                "others can reach {address}, so nodes need TLS; make certificates with `cluster \
                 certs`, and give --node-certs"
            )));
        }
        if address.ip().is_unspecified() && advertise.is_none() {
            return Err(Error::usage(format!(
                "other nodes cannot dial {address}; give --advertise HOST:PORT"
            )));
        }
        if advertise.as_ref().is_some_and(|given| {
            given
                .rsplit_once(':')
                .is_none_or(|(_, port)| port.parse::<u16>().is_err())
        }) {
            return Err(Error::usage(
                "--advertise has no port; write it as HOST:PORT",
            ));
        }
        let tls = certificates
            .as_deref()
            .map(certificates::load)
            .transpose()?;
        let taken = |cause| {
            Error::permanent(format!(
                "cannot listen on {address}: {cause}; choose another --node-listen"
            ))
        };
        let bound = std::net::TcpListener::bind(address).map_err(taken)?;
        bound.set_nonblocking(true)?;
        let address = advertise.clone().unwrap_or(bound.local_addr()?.to_string());
        Ok((
            Self {
                bound: Some(bound).into(),
                listener: OnceLock::new(),
                tls,
            },
            address,
        ))
    }
}

#[async_trait]
impl Network for Tcp {
    async fn dial(&self, address: &str) -> io::Result<ByteStream> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some((_, tls)) => Ok(Box::new(
                tls.connect(
                    certificates::NAME.try_into().map_err(io::Error::other)?,
                    stream,
                )
                .await?,
            )),
            None if stream.peer_addr()?.ip().is_loopback() => Ok(Box::new(stream)),
            None => Err(io::Error::other(
                "it is not on loopback, and this node has no --node-certs",
            )),
        }
    }

    async fn accept(&self) -> io::Result<BoxFuture<'static, io::Result<ByteStream>>> {
        if let Some(bound) = self.bound.lock().take() {
            let _ = self.listener.set(TcpListener::from_std(bound)?);
        }
        let (stream, _) = self
            .listener
            .get()
            .ok_or(io::ErrorKind::NotConnected)?
            .accept()
            .await?;
        let tls = self.tls.as_ref().map(|(tls, _)| tls.clone());
        Ok(Box::pin(async move {
            stream.set_nodelay(true)?;
            Ok(match tls {
                Some(tls) => Box::new(tls.accept(stream).await?) as ByteStream,
                None => Box::new(stream),
            })
        }))
    }
}
