//! A link carries all that one node says to another, for all channels and pipelines, over one
//! connection.
//!
//! # Invariants
//!
//! - The receiver always reads. Credits bound what is sent, so a blocked channel holds up no other.
//! - A link is never mended. What it has not delivered is lost, and so is all that is given to it
//!   later. A deployment keeps the links that it began with, so no barrier ever follows a lost
//!   batch.
//! - Only who can read etcd can be heard, because a hello holds the secret from the receiver's
//!   entry there.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::{AbortHandle, Abortable, BoxFuture};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tejo_core::spread::{Connection, MAX_MESSAGE};
use tokio::{
    io::{AsyncWriteExt, BufReader, BufWriter},
    sync::{
        Semaphore,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    },
    time::{sleep, timeout},
};

use crate::{
    frame::{Frame, Kind, invalid},
    membership::Member,
    network::ByteStream,
    node::{Inner, State},
};

const MAX_HELLO: usize = 1 << 10;

/// Connections that have not yet said who they are.
const MAX_STRANGERS: usize = 256;

/// Small frames are gathered up to this size.
const BUFFER: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
struct Hello {
    since: u64,
    secret: u128,
}

/// The sending end.
pub(crate) struct Link {
    frames: UnboundedSender<Frame>,
    pub(crate) is_up: bool,
    task: AbortHandle,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The task that receives from a node.
pub(crate) struct Hearing(AbortHandle);

impl Drop for Hearing {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// One deployment's use of a link.
struct Lane(UnboundedSender<Frame>, Kind, u64);

impl Connection for Lane {
    fn send(&self, message: Vec<u8>) {
        let _ = self.0.send(Frame {
            kind: self.1,
            address: self.2,
            body: message.into(),
        });
    }
}

impl Link {
    pub(crate) fn send(&self, frame: Frame) {
        let _ = self.frames.send(frame);
    }

    pub(crate) fn line(&self, kind: Kind, address: u64) -> Arc<dyn Connection> {
        Arc::new(Lane(self.frames.clone(), kind, address))
    }
}

impl Inner {
    /// The link to a member, which is dialled if there is none.
    pub(crate) fn link<'a>(self: &Arc<Self>, state: &'a mut State, to: &Member) -> &'a Link {
        let since = state.since();
        state.links.entry(to.since).or_insert_with(|| {
            let (frames, queue) = unbounded_channel();
            let (task, abort) = AbortHandle::new_pair();
            let node = self.clone();
            let to = to.clone();
            let carry = async move {
                let Err(cause) = node.carry(since, &to, queue).await else {
                    return;
                };
                node.lose(&mut node.state.lock(), to.since, &cause.to_string());
            };
            self.spawn(async { _ = Abortable::new(carry, abort).await });
            Link {
                frames,
                is_up: false,
                task,
            }
        })
    }

    fn mark_up(&self, since: u64) {
        self.state
            .lock()
            .links
            .entry(since)
            .and_modify(|link| link.is_up = true);
    }

    async fn carry(
        self: &Arc<Self>,
        since: u64,
        to: &Member,
        mut queue: UnboundedReceiver<Frame>,
    ) -> io::Result<()> {
        if to.since == since {
            self.mark_up(since);
            while let Some(frame) = queue.recv().await {
                self.hear(since, frame)?;
            }
            return Ok(());
        }
        let silence = self.profile.lease;
        let unanswered = |_| io::Error::other(format!("{} does not answer", to.address));
        let dialled = timeout(silence, self.network.dial(&to.address))
            .await
            .map_err(unanswered)?;
        let mut connection = dialled.map_err(|cause| {
            io::Error::other(format!("cannot connect to {}: {cause}", to.address))
        })?;
        Frame::of(
            Kind::Hello,
            0,
            &Hello {
                since,
                secret: to.secret,
            },
        )
        .write(&mut connection)
        .await?;
        connection.flush().await?;
        Frame::read(&mut connection, MAX_HELLO, silence)
            .await?
            .value::<Result<(), String>>()?
            .map_err(invalid)?;
        self.mark_up(to.since);

        let (mut input, output) = tokio::io::split(connection);
        let listen = async {
            loop {
                Frame::read(&mut input, 0, silence).await?;
            }
        };
        let write = async {
            let mut output = BufWriter::with_capacity(BUFFER, output);
            while let Some(frame) = timeout(self.beat(), queue.recv())
                .await
                .unwrap_or(Some(Frame::bare(Kind::Ping, 0)))
            {
                self.bytes_sent
                    .fetch_add(frame.write(&mut output).await? as u64, Relaxed);
                if queue.is_empty() {
                    output.flush().await?;
                }
            }
            Ok(())
        };
        tokio::select! {
            biased;
            outcome = listen => outcome,
            outcome = write => outcome,
        }
    }

    pub(crate) async fn accept_links(self: Arc<Self>) {
        let strangers = Arc::new(Semaphore::new(MAX_STRANGERS));
        loop {
            match (
                self.network.accept().await,
                strangers.clone().try_acquire_owned(),
            ) {
                (Ok(handshake), Ok(permit)) => {
                    let node = self.clone();
                    self.spawn(async move {
                        let greeted = timeout(node.profile.lease, node.greet(handshake)).await;
                        drop(permit);
                        if let Ok(Ok((from, connection))) = greeted {
                            node.receive(from, connection).await;
                        }
                    });
                }
                (Ok(_), Err(_)) => {}
                // The process may be out of files.
                (Err(_), _) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn greet(
        &self,
        handshake: BoxFuture<'static, io::Result<ByteStream>>,
    ) -> io::Result<(u64, ByteStream)> {
        let mut connection = handshake.await?;
        let hello: Hello = Frame::read(&mut connection, MAX_HELLO, self.profile.lease)
            .await?
            .value()?;
        let is_known = self.state.lock().me.as_ref().is_some_and(|me| {
            me.secret
                .to_be_bytes()
                .ct_eq(&hello.secret.to_be_bytes())
                .into()
        });
        let verdict = if is_known {
            Ok(())
        } else {
            Err("another node answers at its address; check --advertise")
        };
        Frame::of(Kind::Hello, 0, &verdict)
            .write(&mut connection)
            .await?;
        connection.flush().await?;
        verdict.map(|()| (hello.since, connection)).map_err(invalid)
    }

    async fn receive(self: &Arc<Self>, from: u64, connection: ByteStream) {
        let (task, abort) = AbortHandle::new_pair();
        {
            let state = &mut *self.state.lock();
            if state.hearing.contains_key(&from) {
                self.stop_hearing(state, from, "it has connected anew");
            }
            state.hearing.insert(from, Hearing(task));
        }
        let (input, mut output) = tokio::io::split(connection);
        let listen = async {
            let mut input = BufReader::with_capacity(BUFFER, input);
            loop {
                self.hear(
                    from,
                    Frame::read(&mut input, MAX_MESSAGE, self.profile.lease).await?,
                )?;
            }
        };
        let ping = async {
            loop {
                sleep(self.beat()).await;
                Frame::bare(Kind::Ping, 0).write(&mut output).await?;
                output.flush().await?;
            }
        };
        let both = async {
            tokio::select! {
                biased;
                outcome = ping => outcome,
                outcome = listen => outcome,
            }
        };
        if let Ok::<io::Result<()>, _>(Err(cause)) = Abortable::new(both, abort).await {
            self.stop_hearing(&mut self.state.lock(), from, &cause.to_string());
        }
    }
}
