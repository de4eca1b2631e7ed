//! The socket under lapin, which [repairs](super::repair) the frames that it receives.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use async_rs::{Runtime, Tokio, traits::Reactor, util::RuntimeParts};
use futures_io::{AsyncRead, AsyncWrite};
use futures_util::Stream;
use lapin::{
    AsyncTcpStream, Connection, ConnectionProperties,
    tcp::{AMQPUriTcpExt, OwnedTLSConfig},
    uri::AMQPUri,
};

use crate::repair::repair_frames;

const READ_SIZE: usize = 64 << 10;

pub(crate) async fn connect(uri: AMQPUri, tls: OwnedTLSConfig) -> lapin::Result<Connection> {
    let frame_max = Arc::new(AtomicUsize::new(usize::MAX));
    let shared_max = frame_max.clone();
    let tokio = Runtime::tokio_current();
    let open_socket = async move |uri: AMQPUri, _| {
        let socket = uri.connect_with_config_async(tls.as_ref(), &tokio).await?;
        Ok(AsyncTcpStream::Plain(Transport::new(
            socket,
            shared_max.clone(),
        )))
    };
    let runtime = Runtime::new(RuntimeParts::new(
        Tokio::current(),
        TransportReactor(Tokio::current()),
    ));
    let properties = ConnectionProperties::default().with_connection_name("tejo".into());
    let connection = Connection::connector(uri, runtime, open_socket, properties).await?;
    frame_max.store(connection.configuration().frame_max() as usize, Relaxed);
    Ok(connection)
}

type Socket = AsyncTcpStream<<Tokio as Reactor>::TcpStream>;

struct Transport {
    socket: Socket,
    /// The largest frame that lapin takes, once that is negotiated.
    frame_max: Arc<AtomicUsize>,
    /// Its first `filled` bytes are the beginning of a frame.
    received: Vec<u8>,
    filled: usize,
    /// Whole frames, of which lapin has read `given` bytes.
    repaired: Vec<u8>,
    given: usize,
}

impl Transport {
    fn new(socket: Socket, frame_max: Arc<AtomicUsize>) -> Self {
        Self {
            socket,
            frame_max,
            received: Vec::new(),
            filled: 0,
            repaired: Vec::new(),
            given: 0,
        }
    }
}

impl AsyncRead for Transport {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        while this.given == this.repaired.len() {
            if this.filled == this.received.len() {
                this.received.resize(this.filled + READ_SIZE, 0);
            }
            let count = ready!(
                Pin::new(&mut this.socket).poll_read(cx, &mut this.received[this.filled..])
            )?;
            if count == 0 {
                return Poll::Ready(Ok(0));
            }
            this.filled += count;
            this.repaired.clear();
            this.given = 0;
            let used = repair_frames(
                &this.received[..this.filled],
                this.frame_max.load(Relaxed),
                &mut this.repaired,
            );
            this.received.copy_within(used..this.filled, 0);
            this.filled -= used;
        }
        let count = buffer.len().min(this.repaired.len() - this.given);
        buffer[..count].copy_from_slice(&this.repaired[this.given..][..count]);
        this.given += count;
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for Transport {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, parts)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_close(cx)
    }
}

/// lapin takes the type of its socket from its reactor. It uses only this one's timers, since
/// [`connect`] opens the socket.
#[derive(Clone, Debug)]
struct TransportReactor(Tokio);

impl Reactor for TransportReactor {
    type TcpStream = Transport;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn register<H>(
        &self,
        _: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<Transport, _>(io::ErrorKind::Unsupported.into())
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn tcp_connect_addr(
        &self,
        _: SocketAddr,
    ) -> impl Future<Output = io::Result<Transport>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
