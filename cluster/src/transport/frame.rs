//! What goes over a link: frames of a version (1 byte), a kind (1), a length (4), an address (8)
//! and a body.
//!
//! Numbers are big-endian. The address is a deployment's or a question's.

use std::{io, time::Duration};

use bytes::{Buf, BufMut, Bytes};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Of frames, and of all that they carry. Nodes that differ in it do not work together.
pub(crate) const PROTOCOL: u8 = 2;

const HEADER: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The dialler's first frame, and the answer to it: nothing, or why it is refused.
    Hello,
    Ping,
    /// From each node to the leader, once a second.
    Status,
    /// From the leader: run a share of a deployment, or end it.
    Enlist,
    Dismiss,
    /// To the leader: a share has lost its link to another node.
    Blame,
    ToShare,
    ToLeader,
    Question,
    Answer,
    /// In place of an answer, from a node that does not lead.
    Decline,
}

const KINDS: [Kind; 11] = {
    use Kind::*;
    [
        Hello, Ping, Status, Enlist, Dismiss, Blame, ToShare, ToLeader, Question, Answer, Decline,
    ]
};

#[derive(Debug, PartialEq)]
pub(crate) struct Frame {
    pub(crate) kind: Kind,
    pub(crate) address: u64,
    pub(crate) body: Bytes,
}

pub(crate) fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}

impl Frame {
    pub(crate) fn bare(kind: Kind, address: u64) -> Self {
        Self {
            kind,
            address,
            body: Bytes::new(),
        }
    }

    pub(crate) fn of(kind: Kind, address: u64, value: &impl Serialize) -> Self {
        Self {
            kind,
            address,
            body: rmp_serde::to_vec(value).unwrap_or_default().into(),
        }
    }

    pub(crate) fn value<T: DeserializeOwned>(&self) -> io::Result<T> {
        rmp_serde::from_slice(&self.body).map_err(invalid)
    }

    /// Says how many bytes that was.
    pub(crate) async fn write(&self, out: &mut (impl AsyncWrite + Unpin)) -> io::Result<usize> {
        let mut header = [0; HEADER];
        let mut rest = &mut header[..];
        rest.put_slice(&[PROTOCOL, self.kind as u8]);
        rest.put_u32(self.body.len().try_into().map_err(invalid)?);
        rest.put_u64(self.address);
        out.write_all_buf(&mut Buf::chain(&header[..], &self.body[..]))
            .await
            .map(|()| HEADER + self.body.len())
    }

    /// Fails if nothing comes for `silence`. Memory is taken as bytes come, whatever the header
    /// claims.
    pub(crate) async fn read(
        input: &mut (impl AsyncRead + Unpin),
        limit: usize,
        silence: Duration,
    ) -> io::Result<Self> {
        let silent = |_| {
            io::Error::new(
                io::ErrorKind::TimedOut,
                format!("it has been silent for {} s", silence.as_secs()),
            )
        };
        let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection");
        let mut header = [0; HEADER];
        let read = tokio::time::timeout(silence, input.read_exact(&mut header))
            .await
            .map_err(silent)?;
        read.map_err(|cause| {
            if cause.kind() == io::ErrorKind::UnexpectedEof {
                closed()
            } else {
                cause
            }
        })?;
        let mut rest = &header[..];
        let version = rest.get_u8();
        let kind = rest.get_u8();
        let length = rest.get_u32() as usize;
        let address = rest.get_u64();
        if version != PROTOCOL {
            return Err(invalid(format!(
                "it does not speak protocol {PROTOCOL}; check its version, and that all nodes \
                 or none have TLS"
            )));
        }
        let kind = *KINDS
            .get(usize::from(kind))
            .ok_or_else(|| invalid("it sent a frame of an unknown kind"))?;
        if length > limit {
            return Err(invalid(format!(
                "it sent a frame of {length} bytes, and the limit is {limit}"
            )));
        }
        let mut body = Vec::new();
        while body.len() < length {
            let missing = length - body.len();
            body.reserve_exact(if body.len() < body.capacity() {
                0
            } else {
                missing.min(body.len().max(1 << 20))
            });
            let mut room = (&mut body).limit(missing);
            if tokio::time::timeout(silence, input.read_buf(&mut room))
                .await
                .map_err(silent)??
                == 0
            {
                return Err(closed());
            }
        }
        Ok(Self {
            kind,
            address,
            body: body.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_frame_comes_back_and_a_bad_one_is_refused() {
        let frame = Frame {
            kind: Kind::Decline,
            address: 7,
            body: vec![9; 3 << 20].into(),
        };
        let mut bytes = Vec::new();
        frame.write(&mut bytes).await.unwrap();
        let read = async |bytes: &[u8], limit| {
            Frame::read(&mut { bytes }, limit, Duration::from_secs(60))
                .await
                .map_err(|cause| cause.to_string())
        };
        assert!(read(&bytes, 3 << 20).await.unwrap() == frame);
        assert!(
            read(&bytes, 1000)
                .await
                .unwrap_err()
                .contains("the limit is 1000")
        );
        assert!(
            read(&bytes[..5000], usize::MAX)
                .await
                .unwrap_err()
                .contains("closed")
        );
        assert!(
            read(&[&[1], &bytes[1..]].concat(), usize::MAX)
                .await
                .unwrap_err()
                .contains("protocol 2")
        );
        assert!(
            read(&[&[2, 11], &bytes[2..]].concat(), usize::MAX)
                .await
                .unwrap_err()
                .contains("unknown kind")
        );
        assert!(
            KINDS
                .iter()
                .enumerate()
                .all(|(index, kind)| *kind as usize == index)
        );
    }
}
