//! The socket under lapin, which [repairs](repair) the frames that it receives.
//!
//! It lies between TLS and lapin. Incoming bytes are held back until they make a whole frame, and
//! outgoing bytes pass unchanged.

mod repair;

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
use repair::repair_frames;

/// How much the receive buffer grows when it is full.
const BUFFER_GROWTH: usize = 64 << 10;

/// Opens a connection whose incoming frames are repaired.
pub(crate) async fn connect(uri: AMQPUri, tls: OwnedTLSConfig) -> lapin::Result<Connection> {
    let frame_max = Arc::new(AtomicUsize::new(usize::MAX));
    let socket_frame_max = frame_max.clone();
    let tokio = Runtime::tokio_current();
    let open_socket = async move |uri: AMQPUri, _| {
        let socket = uri.connect_with_config_async(tls.as_ref(), &tokio).await?;
        // The socket has its TLS already, so to lapin the stream is a plain one.
        let socket = RepairingSocket::new(socket, socket_frame_max.clone());
        Ok(AsyncTcpStream::Plain(socket))
    };

    let runtime = Runtime::new(RuntimeParts::new(
        Tokio::current(),
        RepairingReactor(Tokio::current()),
    ));
    let properties = ConnectionProperties::default().with_connection_name("tejo".into());
    let connection = Connection::connector(uri, runtime, open_socket, properties).await?;
    frame_max.store(connection.configuration().frame_max() as usize, Relaxed);
    Ok(connection)
}

type Socket = AsyncTcpStream<<Tokio as Reactor>::TcpStream>;

struct RepairingSocket {
    socket: Socket,
    /// The largest frame that lapin takes, once that is negotiated.
    frame_max: Arc<AtomicUsize>,
    /// The receive buffer. Its first `received_len` bytes are the beginning of a frame.
    received: Vec<u8>,
    received_len: usize,
    /// Whole frames, of which lapin has read `read_len` bytes.
    repaired: Vec<u8>,
    read_len: usize,
}

impl RepairingSocket {
    fn new(socket: Socket, frame_max: Arc<AtomicUsize>) -> Self {
        Self {
            socket,
            frame_max,
            received: Vec::new(),
            received_len: 0,
            repaired: Vec::new(),
            read_len: 0,
        }
    }

    /// Reads from the socket once, and replaces `repaired` by the frames that are then complete.
    /// Returns the number of bytes read, which is 0 at the end of the stream.
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if self.received_len == self.received.len() {
            self.received.resize(self.received_len + BUFFER_GROWTH, 0);
        }
        let free_space = &mut self.received[self.received_len..];
        let count = ready!(Pin::new(&mut self.socket).poll_read(cx, free_space))?;
        if count == 0 {
            return Poll::Ready(Ok(0));
        }
        self.received_len += count;

        self.repaired.clear();
        self.read_len = 0;
        let input = &self.received[..self.received_len];
        let used = repair_frames(input, self.frame_max.load(Relaxed), &mut self.repaired);
        self.received.copy_within(used..self.received_len, 0);
        self.received_len -= used;
        Poll::Ready(Ok(count))
    }
}

impl AsyncRead for RepairingSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        while this.read_len == this.repaired.len() {
            if ready!(this.poll_receive(cx))? == 0 {
                return Poll::Ready(Ok(0));
            }
        }

        let unread = &this.repaired[this.read_len..];
        let count = buffer.len().min(unread.len());
        buffer[..count].copy_from_slice(&unread[..count]);
        this.read_len += count;
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for RepairingSocket {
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

/// A reactor that exists because lapin takes the type of its socket from one. Only its timers are
/// used, since [`connect`] opens the socket.
#[derive(Clone, Debug)]
struct RepairingReactor(Tokio);

impl Reactor for RepairingReactor {
    type TcpStream = RepairingSocket;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn register<H>(
        &self,
        _: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<RepairingSocket, _>(io::ErrorKind::Unsupported.into())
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
    ) -> impl Future<Output = io::Result<RepairingSocket>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
