//! The frames that travel over a link.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | [`PROTOCOL`] |
//! | 1 | The [`FrameKind`] |
//! | 4 | The length of the body |
//! | 8 | The id of the deployment or request that the frame is about, or zero |
//! | any | The body |
//!
//! Numbers are big-endian. The fuzzer compiles this file by itself, so it must use no other module
//! of this crate.

use std::{io, time::Duration};

use bytes::{Buf, BufMut, Bytes};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The version of the frames, and of all that they carry. Nodes that differ in it do not work
/// together.
pub(crate) const PROTOCOL: u8 = 3;

const HEADER_SIZE: usize = 14;

/// The most memory that is reserved for a body before any of it has come.
const INITIAL_BODY_CAPACITY: usize = 1 << 20;

/// What a frame means. The numbers are those on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FrameKind {
    /// The dialler's first frame, and the answer to it: nothing, or why the dialler is refused.
    Hello = 0,
    /// Shows that a link with nothing to carry is alive.
    Ping = 1,
    /// From each node to the leader, at every heartbeat.
    Status = 2,
    /// From the leader: run a part of a deployment.
    Deploy = 3,
    /// From the leader: end the part of a deployment.
    Cancel = 4,
    /// To the leader: a worker has ended its part of a deployment, because it lost another node.
    PeerLost = 5,
    /// A deployment's message to one of its workers. All records travel in these.
    ToWorker = 6,
    /// A deployment's message to its coordinator on the leader.
    ToLeader = 7,
    /// A request for the leader's server.
    Request = 8,
    Response = 9,
    /// In place of a response, from a node that does not lead.
    NotLeader = 10,
}

impl FrameKind {
    /// All kinds, each at the index of its number.
    const ALL: [Self; 11] = [
        Self::Hello,
        Self::Ping,
        Self::Status,
        Self::Deploy,
        Self::Cancel,
        Self::PeerLost,
        Self::ToWorker,
        Self::ToLeader,
        Self::Request,
        Self::Response,
        Self::NotLeader,
    ];
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Frame {
    pub(crate) kind: FrameKind,
    /// The id of the deployment or request that the frame is about, or zero.
    pub(crate) id: u64,
    pub(crate) body: Bytes,
}

/// The error for a peer that breaks the protocol. It ends the link.
pub(crate) fn protocol_error(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

impl Frame {
    pub(crate) fn new(kind: FrameKind, id: u64, body: Bytes) -> Self {
        Self { kind, id, body }
    }

    pub(crate) fn empty(kind: FrameKind, id: u64) -> Self {
        Self::new(kind, id, Bytes::new())
    }

    /// Makes a frame whose body is a message in MessagePack, with structs as arrays.
    pub(crate) fn encode(kind: FrameKind, id: u64, message: &impl Serialize) -> Self {
        // The messages are plain data, which always encodes.
        let body = rmp_serde::to_vec(message).unwrap_or_default();
        Self::new(kind, id, body.into())
    }

    /// Reads the message that [`encode`](Self::encode) put in the body.
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> io::Result<T> {
        rmp_serde::from_slice(&self.body).map_err(protocol_error)
    }

    /// Writes the frame without flushing, and returns its size in bytes.
    pub(crate) async fn write(&self, output: &mut (impl AsyncWrite + Unpin)) -> io::Result<usize> {
        let length = u32::try_from(self.body.len()).map_err(protocol_error)?;
        let mut header = [0; HEADER_SIZE];
        let mut unwritten = &mut header[..];
        unwritten.put_u8(PROTOCOL);
        unwritten.put_u8(self.kind as u8);
        unwritten.put_u32(length);
        unwritten.put_u64(self.id);

        let mut bytes = Buf::chain(&header[..], &self.body[..]);
        output.write_all_buf(&mut bytes).await?;
        Ok(HEADER_SIZE + self.body.len())
    }

    /// Reads one frame. Fails if its body is longer than `max_length`, or if nothing comes for
    /// `idle_timeout`.
    pub(crate) async fn read(
        input: &mut (impl AsyncRead + Unpin),
        max_length: usize,
        idle_timeout: Duration,
    ) -> io::Result<Self> {
        let mut header = [0; HEADER_SIZE];
        match unless_idle(idle_timeout, input.read_exact(&mut header)).await {
            Ok(_) => {}
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Err(closed()),
            Err(cause) => return Err(cause),
        }

        let mut unread = &header[..];
        let protocol = unread.get_u8();
        let kind = unread.get_u8();
        let length = unread.get_u32() as usize;
        let id = unread.get_u64();

        if protocol != PROTOCOL {
            return Err(protocol_error(format!(
                "the peer does not speak protocol {PROTOCOL}; check its version, and that all \
                 nodes or none have TLS"
            )));
        }
        let Some(&kind) = FrameKind::ALL.get(usize::from(kind)) else {
            return Err(protocol_error("the peer sent a frame of an unknown kind"));
        };
        if length > max_length {
            return Err(protocol_error(format!(
                "the peer sent a frame of {length} bytes, and the limit is {max_length}"
            )));
        }

        let body = read_body(input, length, idle_timeout).await?;
        Ok(Self { kind, id, body })
    }
}

/// Reads `length` bytes. The buffer doubles as bytes come, so that a header alone cannot claim much
/// memory.
async fn read_body(
    input: &mut (impl AsyncRead + Unpin),
    length: usize,
    idle_timeout: Duration,
) -> io::Result<Bytes> {
    let mut body = Vec::new();
    while body.len() < length {
        let missing = length - body.len();
        if body.len() == body.capacity() {
            let growth = body.len().max(INITIAL_BODY_CAPACITY);
            body.reserve_exact(growth.min(missing));
        }

        let mut room = (&mut body).limit(missing);
        let count = unless_idle(idle_timeout, input.read_buf(&mut room)).await?;
        if count == 0 {
            return Err(closed());
        }
    }
    Ok(body.into())
}

/// Fails a read that takes longer than `idle_timeout`.
async fn unless_idle(
    idle_timeout: Duration,
    read: impl Future<Output = io::Result<usize>>,
) -> io::Result<usize> {
    let Ok(outcome) = tokio::time::timeout(idle_timeout, read).await else {
        let seconds = idle_timeout.as_secs();
        let reason = format!("the peer has been silent for {seconds} s");
        return Err(io::Error::new(io::ErrorKind::TimedOut, reason));
    };
    outcome
}

fn closed() -> io::Error {
    io::Error::new(
        io::ErrorKind::UnexpectedEof,
        "the peer closed the connection",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn write(frame: &Frame) -> Vec<u8> {
        let mut bytes = Vec::new();
        frame.write(&mut bytes).await.unwrap();
        bytes
    }

    async fn read(mut bytes: &[u8], max_length: usize) -> io::Result<Frame> {
        Frame::read(&mut bytes, max_length, Duration::from_secs(60)).await
    }

    async fn assert_refused(bytes: &[u8], max_length: usize, expected: &str) {
        let message = read(bytes, max_length).await.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }

    #[tokio::test]
    async fn a_frame_comes_back_and_a_bad_one_is_refused() {
        let frame = Frame::new(FrameKind::NotLeader, 7, vec![9; 3 << 20].into());
        let bytes = write(&frame).await;
        assert!(read(&bytes, 3 << 20).await.unwrap() == frame);

        assert_refused(&bytes, 1000, "the limit is 1000").await;
        assert_refused(&bytes[..5000], usize::MAX, "closed").await;

        let old_protocol = [&[1], &bytes[1..]].concat();
        assert_refused(&old_protocol, usize::MAX, "protocol 3").await;

        let unknown_kind = [&[PROTOCOL, 11], &bytes[2..]].concat();
        assert_refused(&unknown_kind, usize::MAX, "unknown kind").await;
    }

    #[tokio::test]
    async fn the_header_keeps_its_layout() {
        let frame = Frame::new(FrameKind::ToWorker, 0x0102, Bytes::from_static(&[9]));
        let expected = [3, 6, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 2, 9];
        assert_eq!(write(&frame).await, expected);
    }

    #[test]
    fn each_kind_is_listed_at_its_number() {
        for (index, kind) in FrameKind::ALL.into_iter().enumerate() {
            assert_eq!(kind as usize, index);
        }
    }
}
