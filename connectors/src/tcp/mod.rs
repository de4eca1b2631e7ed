//! TCP connections as a source and as a sink. Nothing is acknowledged on them, so what is under way
//! when one breaks is lost.
//!
//! `source` serves any number of `connection`s within the bounds of `limits`, and `sink` writes to
//! one connection. Both connect through `peer`.

mod connection;
mod limits;
mod peer;
mod sink;
mod source;

use peer::{ConnectOptions, Peer};
use schemars::JsonSchema;
use serde::Deserialize;
use sink::TcpSink;
use source::{ConnectMode, TcpSource};
use tejo_core::{Error, Result};

use crate::connector::{AnySink, AnySource, Connector, ConnectorInfo, Endpoint, Request, Scheme};

/// The connector of `tcp://`.
pub(crate) struct Tcp;

#[derive(Deserialize, JsonSchema)]
struct ListenOptions {
    /// Listens instead of connecting. Each sender has its own format and header, and all are one
    /// partition.
    #[serde(default)]
    listen: bool,
}

#[derive(Deserialize, JsonSchema)]
struct FollowOptions {
    /// Connects again when the other side closes.
    #[serde(default)]
    follow: bool,
}

impl Connector for Tcp {
    fn info(&self) -> ConnectorInfo {
        ConnectorInfo::new("tcp", "A TCP connection, or a port that is listened on.")
            .scheme(Scheme::socket("tcp"))
            .options::<ListenOptions>("A source")
            .options::<FollowOptions>("A source that connects")
            .options::<ConnectOptions>("A source that connects, or a sink")
    }

    fn source(&self, request: &mut Request) -> Result<AnySource> {
        let ListenOptions { listen } = request.options()?;
        let mut connect_options = ConnectOptions::default();
        let mode = if listen {
            request.describe_as("a port that is listened on");
            ConnectMode::Listen
        } else {
            request.describe_as("a connection that is read");
            let FollowOptions { follow } = request.options()?;
            connect_options = request.options()?;
            if follow {
                ConnectMode::Follow
            } else {
                ConnectMode::Once
            }
        };
        let peer = Peer::new(request.endpoint(), connect_options)?;
        Ok(AnySource::of_bytes(move |cx| {
            Ok(TcpSource::new(peer, mode, cx.splitter()))
        }))
    }

    fn sink(&self, request: &mut Request) -> Result<AnySink> {
        request.describe_as("a connection that is written");
        let peer = Peer::new(request.endpoint(), request.options()?)?;
        Ok(AnySink::of_bytes(TcpSink::new(peer)))
    }

    fn allow_on_server(&self, endpoint: &Endpoint, option: &str) -> Result {
        if option == "listen" && !endpoint.server()?.may_listen() {
            return Err(Error::usage(
                "a server listens only on 127.0.0.1, or where its operator's `--allow-host` says",
            ));
        }
        Ok(())
    }
}
