//! TCP connections as a source and as a sink. Nothing is acknowledged on them, so what is under way
//! when one breaks is lost.

mod sink;
mod source;

use std::io;

pub(super) use sink::TcpSink;
pub(super) use source::TcpSource;
use tejo_core::{Error, Result};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};

use super::Endpoint;

async fn connect(endpoint: &Endpoint, address: &str) -> Result<TcpStream> {
    let connecting = async {
        let mut stream = timeout(endpoint.options.timeout(), TcpStream::connect(address)).await??;
        stream.set_nodelay(true)?;
        stream
            .write_all(
                endpoint
                    .options
                    .text("greeting")
                    .unwrap_or_default()
                    .as_bytes(),
            )
            .await?;
        Ok::<_, io::Error>(stream)
    };
    let remedy = "check the host and port, and that something listens there";
    connecting.await.map_err(|cause| {
        Error::retryable(format!("cannot connect to {endpoint}: {cause}; {remedy}"))
    })
}
