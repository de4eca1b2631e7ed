//! The two ends of one link's connection: the handshake, and the loops that send and receive.
//!
//! The dialler sends a [`Hello`], and the acceptor answers whether it is accepted. After that,
//! frames flow only from the dialler. The acceptor sends pings back, and the dialler sends them
//! when it has nothing else, so each end notices when the other falls silent.

use std::{
    io,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tejo_core::cluster::MAX_MESSAGE_BYTES;
use tokio::{
    io::{AsyncWriteExt, BufReader, BufWriter},
    sync::mpsc::UnboundedReceiver,
    time::{sleep, timeout},
};

use super::{
    frame::{Frame, FrameKind, protocol_error},
    network::{ByteStream, Network},
};
use crate::membership::{Member, Membership, NodeId};

/// The limit on the body of a hello and of its answer, which come before the peer is trusted.
const MAX_HELLO_LENGTH: usize = 1 << 10;

/// Small frames are gathered up to this size.
const BUFFER_SIZE: usize = 32 << 10;

#[derive(Clone, Copy)]
pub(super) struct LinkTiming {
    pub(super) ping_interval: Duration,
    /// A peer that is silent for this long is lost.
    pub(super) idle_timeout: Duration,
}

/// The dialler's first message. It is encoded by position.
#[derive(Serialize, Deserialize)]
struct Hello {
    sender: NodeId,
    /// The secret from the acceptor's key in etcd.
    secret: u128,
}

/// Connects to a member, and returns once it has accepted this node's hello.
pub(super) async fn dial(
    network: &dyn Network,
    local_id: NodeId,
    peer: &Member,
    timing: LinkTiming,
) -> io::Result<ByteStream> {
    let address = &peer.address;
    let mut stream = timeout(timing.idle_timeout, network.dial(address))
        .await
        .map_err(|_| io::Error::other(format!("{address} does not answer")))?
        .map_err(|cause| io::Error::other(format!("cannot connect to {address}: {cause}")))?;

    let hello = Hello {
        sender: local_id,
        secret: peer.secret,
    };
    let hello = Frame::encode(FrameKind::Hello, 0, &hello);
    hello.write(&mut stream).await?;
    stream.flush().await?;

    let answer = Frame::read(&mut stream, MAX_HELLO_LENGTH, timing.idle_timeout).await?;
    let answer: Result<(), String> = answer.decode()?;
    answer.map_err(protocol_error)?;
    Ok(stream)
}

/// Reads and answers a dialler's hello. Returns the dialler's id if it knows this node's secret.
pub(super) async fn authenticate(
    stream: &mut ByteStream,
    membership: &Membership,
    timing: LinkTiming,
) -> io::Result<NodeId> {
    let hello = Frame::read(stream, MAX_HELLO_LENGTH, timing.idle_timeout).await?;
    let hello: Hello = hello.decode()?;

    let answer = match membership.local_member() {
        Some(local) if equal_in_constant_time(local.secret, hello.secret) => Ok(()),
        _ => Err("another node answers at its address; check --advertise"),
    };
    let frame = Frame::encode(FrameKind::Hello, 0, &answer);
    frame.write(stream).await?;
    stream.flush().await?;

    answer.map_err(protocol_error)?;
    Ok(hello.sender)
}

fn equal_in_constant_time(a: u128, b: u128) -> bool {
    a.to_be_bytes().ct_eq(&b.to_be_bytes()).into()
}

/// Writes the queue's frames, until the queue is closed or the connection fails.
pub(super) async fn send_frames(
    stream: ByteStream,
    mut queue: UnboundedReceiver<Frame>,
    timing: LinkTiming,
    bytes_sent: &AtomicU64,
) -> io::Result<()> {
    let (mut input, output) = tokio::io::split(stream);
    let read_pings = async {
        loop {
            Frame::read(&mut input, 0, timing.idle_timeout).await?;
        }
    };
    let write_frames = async {
        let mut output = BufWriter::with_capacity(BUFFER_SIZE, output);
        loop {
            let frame = match timeout(timing.ping_interval, queue.recv()).await {
                Ok(Some(frame)) => frame,
                Ok(None) => return Ok(()),
                Err(_) => Frame::empty(FrameKind::Ping, 0),
            };

            let size = frame.write(&mut output).await?;
            bytes_sent.fetch_add(size as u64, Relaxed);
            if queue.is_empty() {
                output.flush().await?;
            }
        }
    };

    tokio::select! {
        biased;
        outcome = read_pings => outcome,
        outcome = write_frames => outcome,
    }
}

/// Passes each frame to `on_frame`, until that or the connection fails.
pub(super) async fn receive_frames(
    stream: ByteStream,
    timing: LinkTiming,
    on_frame: impl Fn(Frame) -> io::Result<()>,
) -> io::Result<()> {
    let (input, mut output) = tokio::io::split(stream);
    let read_frames = async {
        let mut input = BufReader::with_capacity(BUFFER_SIZE, input);
        loop {
            let frame = Frame::read(&mut input, MAX_MESSAGE_BYTES, timing.idle_timeout).await?;
            on_frame(frame)?;
        }
    };
    let write_pings = async {
        loop {
            sleep(timing.ping_interval).await;
            Frame::empty(FrameKind::Ping, 0).write(&mut output).await?;
            output.flush().await?;
        }
    };

    tokio::select! {
        biased;
        outcome = write_pings => outcome,
        outcome = read_frames => outcome,
    }
}
