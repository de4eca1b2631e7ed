//! The sink of all brokers.
//!
//! At-least-once, messages are sent at once, kept until the broker confirms them, and sent again
//! after a reconnection.
//!
//! Exactly-once, they are kept in the checkpoint and sent when it is published, together with a
//! token by which the broker can later tell how many it has. So nothing waits half-done in the
//! broker, where it could expire or be lost.

use std::collections::VecDeque;

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use tejo_core::{Error, Fence, Result, Sink, SinkContext};

use super::unique;
use crate::io::{Endpoint, Message, endpoint::Delivery, format::encode::OutgoingMessage};

/// With this much unconfirmed the sink waits, and with this much held back it asks for a
/// checkpoint.
const MAX_UNCONFIRMED: usize = 4 << 20;
const MAX_HELD: usize = 16 << 20;

/// Ready once the broker has some messages safe, except those that it will never take.
pub(super) type Confirmation = BoxFuture<'static, Result<Vec<Refused>>>;

/// A message that the broker has refused for good, by its index among those of one `send`.
pub(super) struct Refused {
    pub(super) index: usize,
    pub(super) reason: String,
}

#[allow(unused_variables)]
pub(super) trait Broker: Send + 'static {
    /// Whether it has [`commit`](Self::commit).
    const EXACTLY_ONCE: bool;

    /// Connects anew. `writer` is there if it will commit, and is the same in all runs from one
    /// state folder.
    async fn connect(&mut self, writer: Option<&str>) -> Result;

    /// Makes what the broker lacks for the messages to go to.
    async fn declare(&mut self) -> Result {
        Ok(())
    }

    /// Why the broker would refuse this message, if it would. It is asked once connected, before
    /// the message is held or sent.
    fn refusal(&self, message: &Message<Bytes>) -> Option<String> {
        None
    }

    /// `token` is the same when the same messages are sent again.
    async fn send(&mut self, messages: &[Message<Bytes>], token: &str) -> Result<Confirmation>;

    /// Where in each partition to look for messages that are committed from now on.
    async fn floor(&mut self) -> Result<Vec<i64>> {
        Ok(Vec::new())
    }

    /// Has each message arrive once. If `is_repeat`, some or all may be there already.
    async fn commit(&mut self, pending: &PendingCommit, is_repeat: bool, fence: &Fence) -> Result {
        Err(Error::permanent(
            "its state holds messages for a broker of another kind; give the endpoint that it had",
        ))
    }

    async fn close(&mut self) {}
}

/// What a checkpoint holds.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct PendingCommit {
    pub(super) writer: String,
    /// Tells these messages from all others.
    pub(super) token: String,
    pub(super) floor: Vec<i64>,
    pub(super) messages: Vec<Message<Bytes>>,
}

struct Sent {
    messages: Vec<Message<Bytes>>,
    token: String,
    bytes: usize,
    /// `None` while they are to be sent.
    receipt: Option<Confirmation>,
}

pub(super) struct BrokerSink<B> {
    broker: B,
    wants_exactly_once: bool,
    is_exactly_once: bool,
    writer: String,
    unconfirmed: VecDeque<Sent>,
    held: Vec<Message<Bytes>>,
    /// With the reason, until they are taken to be dead letters.
    refused: Vec<(OutgoingMessage, String)>,
    /// Of those that are unconfirmed or held.
    bytes: usize,
    /// The token of what was prepared in this process and has not yet been tried.
    untried: String,
    fence: Fence,
}

fn size(messages: &[Message<Bytes>]) -> usize {
    messages
        .iter()
        .map(|message| message.value.len() + size_of_val(message))
        .sum()
}

impl<B: Broker> BrokerSink<B> {
    pub(super) fn new(broker: B, endpoint: &Endpoint) -> Result<Self> {
        if !B::EXACTLY_ONCE && endpoint.options.is("delivery", "exactly-once") {
            return Err(Error::usage(format!(
                "{endpoint} cannot be written exactly once; remove `delivery`"
            )));
        }
        Ok(Self {
            broker,
            wants_exactly_once: B::EXACTLY_ONCE
                && endpoint.options.delivery() == Delivery::ExactlyOnce,
            is_exactly_once: false,
            writer: String::new(),
            unconfirmed: VecDeque::new(),
            held: Vec::new(),
            refused: Vec::new(),
            bytes: 0,
            untried: String::new(),
            fence: Fence::default(),
        })
    }

    /// Sends what is unsent, and waits until no more than `allowed` bytes are unconfirmed.
    async fn send(&mut self, allowed: usize) -> Result {
        for sent in self
            .unconfirmed
            .iter_mut()
            .filter(|sent| sent.receipt.is_none())
        {
            sent.receipt = Some(self.broker.send(&sent.messages, &sent.token).await?);
        }
        while let Some(Sent {
            receipt: Some(receipt),
            bytes,
            messages,
            ..
        }) = self.unconfirmed.front_mut()
        {
            let Some(confirmed) = (if self.bytes > allowed {
                Some(receipt.await)
            } else {
                receipt.now_or_never()
            }) else {
                break;
            };
            for Refused { index, reason } in confirmed? {
                self.refused.extend(
                    messages
                        .get(index)
                        .map(|message| (OutgoingMessage(message.clone()), reason)),
                );
            }
            self.bytes -= *bytes;
            self.unconfirmed.pop_front();
        }
        Ok(())
    }
}

impl<B: Broker> Sink for BrokerSink<B> {
    type Record = OutgoingMessage;
    type State = PendingCommit;

    /// Connecting here has a wrong address found before any other output is touched.
    async fn check(&mut self, resume: Option<&PendingCommit>, cx: &SinkContext) -> Result {
        (self.unconfirmed, self.held, self.bytes, self.untried) = Default::default();
        self.refused.clear();
        self.fence = cx.fence().clone();
        self.is_exactly_once = self.wants_exactly_once && cx.is_durable();
        self.writer = resume.map_or_else(unique, |pending| pending.writer.clone());
        self.reconnect().await
    }

    async fn open(&mut self, _: Option<&PendingCommit>, _: &SinkContext) -> Result {
        self.broker.declare().await
    }

    fn refusal(&self, OutgoingMessage(message): &OutgoingMessage) -> Option<String> {
        self.broker.refusal(message)
    }

    async fn write(&mut self, outgoing: &mut Vec<OutgoingMessage>) -> Result {
        // After a reconnection there are none, and only what is unconfirmed is sent.
        if !outgoing.is_empty() {
            let messages: Vec<_> = outgoing
                .drain(..)
                .map(|OutgoingMessage(message)| message)
                .collect();
            let bytes = size(&messages);
            self.bytes += bytes;
            match self.is_exactly_once {
                true => self.held.extend(messages),
                false => self.unconfirmed.push_back(Sent {
                    messages,
                    token: unique(),
                    bytes,
                    receipt: None,
                }),
            }
        }
        self.send(MAX_UNCONFIRMED).await
    }

    async fn take_refused(&mut self, wait: bool) -> Result<Vec<(OutgoingMessage, String)>> {
        if wait {
            self.send(0).await?;
        }
        Ok(std::mem::take(&mut self.refused))
    }

    fn wants_checkpoint(&self) -> bool {
        self.is_exactly_once && self.bytes >= MAX_HELD
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result<PendingCommit> {
        self.send(0).await?;
        let writer = self.writer.clone();
        if self.held.is_empty() {
            return Ok(PendingCommit {
                writer,
                ..PendingCommit::default()
            });
        }
        let floor = self.broker.floor().await?;
        self.untried = unique();
        self.bytes = 0;
        Ok(PendingCommit {
            writer,
            token: self.untried.clone(),
            floor,
            messages: std::mem::take(&mut self.held),
        })
    }

    async fn commit(&mut self, pending: &PendingCommit) -> Result {
        if pending.messages.is_empty() {
            return Ok(());
        }
        let is_repeat = std::mem::take(&mut self.untried) != pending.token;
        if self.is_exactly_once {
            return self.broker.commit(pending, is_repeat, &self.fence).await;
        }
        // The run that left these was exactly-once.
        self.broker.connect(Some(&self.writer)).await?;
        self.broker.commit(pending, is_repeat, &self.fence).await?;
        self.reconnect().await
    }

    async fn reconnect(&mut self) -> Result {
        for sent in &mut self.unconfirmed {
            sent.receipt = None;
        }
        self.broker
            .connect(self.is_exactly_once.then_some(&self.writer))
            .await
    }

    async fn close(&mut self) -> Result {
        self.broker.close().await;
        Ok(())
    }
}
