//! Writes blocks to one connection, and waits for as long as its peer takes to read them.
//!
//! # Invariants
//!
//! - The sink holds at most one block.
//! - Any of the sink's futures may be dropped. The next call goes on at the same byte of the same
//!   connection.

use std::io;

use tejo_core::{Error, Result, Sink, SinkContext};
use tejo_formats::Block;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::peer::Peer;

pub(super) struct TcpSink {
    peer: Peer,
    connection: Option<OutboundConnection>,
    /// The block that is being written.
    block: Option<Block>,
}

struct OutboundConnection {
    stream: TcpStream,
    /// How many bytes of the head, such as a CSV header, have been written. Only the first block
    /// is sent with its head, so this is `usize::MAX` afterwards.
    head_written: usize,
    /// How many bytes of the current block have been written.
    block_written: usize,
}

impl OutboundConnection {
    async fn write(&mut self, block: &Block) -> io::Result<()> {
        write_rest(&mut self.stream, &block.head, &mut self.head_written).await?;
        self.head_written = usize::MAX;
        write_rest(&mut self.stream, &block.bytes, &mut self.block_written).await?;
        self.block_written = 0;
        Ok(())
    }
}

/// Writes the bytes from `written` on, and keeps that count up to date in case it is dropped.
async fn write_rest(stream: &mut TcpStream, bytes: &[u8], written: &mut usize) -> io::Result<()> {
    while *written < bytes.len() {
        match stream.write(&bytes[*written..]).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => *written += count,
        }
    }
    Ok(())
}

/// Keeps Linux from queueing megabytes for a slow peer. Linux wakes a writer only when a third of
/// that queue has gone, and a checkpoint would wait that long. The bytes in flight are not limited,
/// so a fast peer is not slowed down.
#[cfg(target_os = "linux")]
fn limit_unsent(stream: &TcpStream) {
    const MAX_UNSENT_BYTES: u32 = 32 << 10;
    // A kernel that lacks the option only queues more.
    let _ = socket2::SockRef::from(stream).set_tcp_notsent_lowat(MAX_UNSENT_BYTES);
}

impl TcpSink {
    pub(super) fn new(peer: Peer) -> Self {
        Self {
            peer,
            connection: None,
            block: None,
        }
    }

    fn write_error(&self, cause: io::Error) -> Error {
        let message = format!(
            "cannot write to {endpoint}: {cause}; rows on their way may be lost",
            endpoint = self.peer.endpoint
        );
        Error::retryable(message).with_source(cause)
    }
}

impl Sink for TcpSink {
    type Record = Block;
    type State = ();

    /// After a rollback the connection stays, and a block that was begun is finished, so that no
    /// line is cut.
    async fn check(&mut self, _: Option<&()>, _: &SinkContext) -> Result {
        if self.connection.is_none() {
            self.reconnect().await
        } else {
            Ok(())
        }
    }

    async fn write(&mut self, blocks: &mut Vec<Block>) -> Result {
        self.flush().await?;
        while !blocks.is_empty() {
            self.block = Some(blocks.remove(0));
            self.flush().await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result {
        let Some(block) = &self.block else {
            return Ok(());
        };
        let Some(connection) = &mut self.connection else {
            return Err(self.write_error(io::ErrorKind::NotConnected.into()));
        };
        if let Err(cause) = connection.write(block).await {
            self.connection = None;
            return Err(self.write_error(cause));
        }
        self.block = None;
        Ok(())
    }

    async fn reconnect(&mut self) -> Result {
        let stream = self.peer.connect().await?;
        #[cfg(target_os = "linux")]
        limit_unsent(&stream);
        self.connection = Some(OutboundConnection {
            stream,
            head_written: 0,
            block_written: 0,
        });
        Ok(())
    }

    async fn close(&mut self) -> Result {
        let Some(mut connection) = self.connection.take() else {
            return Ok(());
        };
        connection
            .stream
            .shutdown()
            .await
            .map_err(|cause| self.write_error(cause))
    }
}
