//! The simulated network. A node's address is its index.
//!
//! A connection is two pipes in memory, with a relay between them that applies latency and faults.
//! The relay belongs to no node, so it goes on when one is frozen or killed.

use std::io;

use async_trait::async_trait;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, duplex, split},
    sync::{
        Mutex,
        mpsc::{UnboundedReceiver, unbounded_channel},
    },
    time::sleep,
};

use super::{environment::Environment, ms};
use crate::transport::{ByteStream, Handshake, Network};

const PIPE_CAPACITY: usize = 1 << 20;

pub(super) struct SimulatedNetwork {
    environment: Environment,
    incoming: Mutex<UnboundedReceiver<DuplexStream>>,
}

impl SimulatedNetwork {
    /// Takes over the node's address from any earlier process.
    pub(super) fn listen(environment: Environment) -> Self {
        let (listener, incoming) = unbounded_channel();
        environment.world.lock().listeners[environment.node] = Some(listener);
        Self {
            environment,
            incoming: Mutex::new(incoming),
        }
    }
}

#[async_trait]
impl Network for SimulatedNetwork {
    async fn dial(&self, address: &str) -> io::Result<ByteStream> {
        let Environment { world, node } = &self.environment;
        let peer: usize = address.parse().unwrap();
        self.environment.network_delay().await;
        while world.lock().is_partitioned(*node, peer) {
            sleep(ms(1000)).await;
        }

        let (dialler_end, dialler_pipe) = duplex(PIPE_CAPACITY);
        let (acceptor_end, acceptor_pipe) = duplex(PIPE_CAPACITY);
        let is_accepted = match &world.lock().listeners[peer] {
            Some(listener) => listener.send(acceptor_end).is_ok(),
            None => false,
        };
        if !is_accepted {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }

        let relay = Relay {
            dialler: self.environment.clone(),
            acceptor: peer,
        };
        tokio::spawn(relay.run(dialler_pipe, acceptor_pipe));
        Ok(Box::new(dialler_end))
    }

    async fn accept(&self) -> io::Result<Handshake> {
        let Some(stream) = self.incoming.lock().await.recv().await else {
            return Err(io::ErrorKind::NotConnected.into());
        };
        let stream: ByteStream = Box::new(stream);
        Ok(Box::pin(async { Ok(stream) }))
    }
}

struct Relay {
    dialler: Environment,
    /// The index of the node that was dialled.
    acceptor: usize,
}

impl Relay {
    /// Copies bytes both ways, until either way ends.
    async fn run(self, dialler_pipe: DuplexStream, acceptor_pipe: DuplexStream) {
        let (from_dialler, to_dialler) = split(dialler_pipe);
        let (from_acceptor, to_acceptor) = split(acceptor_pipe);
        tokio::select! {
            biased;
            _ = self.copy(from_dialler, to_acceptor) => {}
            _ = self.copy(from_acceptor, to_dialler) => {}
        }
    }

    /// Copies bytes one way. During a partition, not even the end of the stream arrives.
    async fn copy(
        &self,
        mut input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let Environment { world, node } = &self.dialler;
        let mut bytes = Vec::with_capacity(PIPE_CAPACITY);
        loop {
            let count = input.read_buf(&mut bytes).await?;
            self.dialler.network_delay().await;
            while world.lock().is_partitioned(*node, self.acceptor) {
                sleep(ms(200)).await;
            }
            if count == 0 || world.lock().is_reset(*node, self.acceptor) {
                return Ok(());
            }

            output.write_all(&bytes).await?;
            bytes.clear();
        }
    }
}
