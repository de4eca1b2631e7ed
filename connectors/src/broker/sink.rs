//! The [`Broker`] trait, and the one sink that writes to any broker.
//!
//! With at-least-once delivery, messages are sent at once, kept until the broker confirms them, and
//! sent again after a reconnection.
//!
//! With exactly-once delivery, messages are held back and stored in the next checkpoint. They are
//! sent when that is published, together with a token by which the broker can later tell how many
//! of them it has. So nothing waits half-done in the broker, where it could expire or be lost.
//!
//! # Invariants
//!
//! - `prepare` returns only when every message before the barrier is confirmed, refused, or in the
//!   state that it returns.
//! - A commit counts as a repeat unless this process prepared it and has not tried it yet.

use std::{collections::VecDeque, pin::Pin};

use bytes::Bytes;
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tejo_core::{Error, Fence, Result, Sink, SinkContext};
use tejo_formats::{Message, OutgoingMessage};

use super::unique_id;
use crate::{
    connector::{AnySink, Endpoint},
    options::Delivery,
};

/// With more bytes than this unconfirmed, the sink waits for the broker.
const MAX_UNCONFIRMED_BYTES: usize = 4 << 20;

/// With this many bytes held back, the sink asks for a checkpoint.
const MAX_HELD_BYTES: usize = 16 << 20;

/// Ready once the broker has the messages of one [`Broker::send`] safe, except those that it will
/// never take.
pub type Confirmation = Pin<Box<dyn Future<Output = Result<Vec<Refused>>> + Send>>;

/// A message that the broker has refused for good. It becomes a dead letter.
#[non_exhaustive]
pub struct Refused {
    /// The message's index among those of one [`Broker::send`].
    pub index: usize,
    /// Why the broker refused it.
    pub reason: String,
}

impl Refused {
    /// The message with this index was refused for this reason.
    pub fn new(index: usize, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self { index, reason }
    }
}

/// The client of a system that takes messages. [`AnySink::of_broker`] makes a sink of it, which
/// buffers, retries and takes part in checkpoints.
///
/// After a [retryable](Error::retryable) error, [`connect`](Self::connect) is called with backoff,
/// and then what failed is tried again.
#[allow(async_fn_in_trait, unused_variables)]
pub trait Broker: Send + 'static {
    /// Whether this client implements [`commit`](Self::commit).
    const EXACTLY_ONCE: bool;

    /// Connects anew. `writer` is given if `commit` will be used. It identifies the sink, and is
    /// the same in all runs from one state folder.
    async fn connect(&mut self, writer: Option<&str>) -> Result;

    /// Creates what the messages go to, such as a queue, if the broker lacks it. It is called once
    /// all sinks of the pipeline have connected.
    async fn declare(&mut self) -> Result {
        Ok(())
    }

    /// Why the broker would refuse this message, if it would. The message then becomes a dead
    /// letter. It is asked once connected, before the message is held or sent.
    fn refusal(&self, message: &Message<Bytes>) -> Option<String> {
        None
    }

    /// Sends messages at once, for a sink that is at-least-once or has no state folder. `token` is
    /// the same when the same messages are sent again after a lost connection.
    async fn send(&mut self, messages: &[Message<Bytes>], token: &str) -> Result<Confirmation>;

    /// The present end of each partition. It is stored in [`PendingCommit::start_offsets`], for a
    /// `commit` that must search the broker for what an earlier one has written.
    async fn end_offsets(&mut self) -> Result<Vec<i64>> {
        Ok(Vec::new())
    }

    /// Writes the messages of a published checkpoint, so that each arrives exactly once.
    ///
    /// If `is_repeat`, an earlier call may have written some or all of them, possibly in a process
    /// that was then killed. In a cluster, confirm `fence` before the messages can be seen, unless
    /// the broker shuts out earlier writers by itself.
    async fn commit(&mut self, pending: &PendingCommit, is_repeat: bool, fence: &Fence) -> Result {
        Err(Error::permanent(
            "the sink's state holds messages for a broker of another kind; give the endpoint that \
             the sink had",
        ))
    }

    /// The pipeline has finished or stopped, and all messages are confirmed.
    async fn close(&mut self) {}
}

/// The messages that a checkpoint holds for an exactly-once [`Broker`].
// Stored checkpoints know the type and one field by other names.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename = "Pending")]
#[non_exhaustive]
pub struct PendingCommit {
    /// Identifies the sink, in all runs from one state folder.
    pub writer: String,
    /// Tells these messages from all others. It consists of letters and digits.
    pub token: String,
    /// What [`Broker::end_offsets`] returned before any of these messages was written.
    #[serde(rename = "floor")]
    pub start_offsets: Vec<i64>,
    /// The messages, in order.
    pub messages: Vec<Message<Bytes>>,
}

/// The messages of one [`Broker::send`].
struct UnconfirmedBatch {
    messages: Vec<Message<Bytes>>,
    token: String,
    bytes: usize,
    /// This is `None` while the batch is yet to be sent on the current connection.
    confirmation: Option<Confirmation>,
}

struct BrokerSink<B> {
    broker: B,
    wants_exactly_once: bool,
    /// Whether this run is exactly-once, for which the pipeline must also store its checkpoints.
    is_exactly_once: bool,
    /// The sink's identity, as in [`PendingCommit::writer`].
    writer: String,
    /// The batches of an at-least-once sink, the oldest first.
    unconfirmed: VecDeque<UnconfirmedBatch>,
    /// The messages that an exactly-once sink has been given since its last `prepare`.
    held: Vec<Message<Bytes>>,
    /// The refused messages with the reasons, until the engine takes them as dead letters.
    refused: Vec<(OutgoingMessage, String)>,
    /// The size of the messages that are unconfirmed or held.
    buffered_bytes: usize,
    /// The token of the commit that this process has prepared and not yet tried, or empty.
    untried_token: String,
    fence: Fence,
}

/// About how much memory the messages take.
fn size_in_memory(messages: &[Message<Bytes>]) -> usize {
    messages
        .iter()
        .map(|message| message.value.len() + size_of_val(message))
        .sum()
}

impl AnySink {
    /// A sink that writes each record as a message to this broker. With no `delivery`, it is
    /// exactly-once if the broker can be. `endpoint` is only named in errors.
    pub fn of_broker<B: Broker>(
        broker: B,
        endpoint: &Endpoint,
        delivery: Option<Delivery>,
    ) -> Result<Self> {
        if !B::EXACTLY_ONCE && delivery == Some(Delivery::ExactlyOnce) {
            return Err(Error::usage(format!(
                "{endpoint} cannot be written exactly once; remove `delivery`"
            )));
        }
        let wants_exactly_once = B::EXACTLY_ONCE && delivery != Some(Delivery::AtLeastOnce);
        Ok(Self::of_messages(BrokerSink::new(
            broker,
            wants_exactly_once,
        )))
    }
}

impl<B: Broker> BrokerSink<B> {
    fn new(broker: B, wants_exactly_once: bool) -> Self {
        Self {
            broker,
            wants_exactly_once,
            is_exactly_once: false,
            writer: String::new(),
            unconfirmed: VecDeque::new(),
            held: Vec::new(),
            refused: Vec::new(),
            buffered_bytes: 0,
            untried_token: String::new(),
            fence: Fence::default(),
        }
    }

    /// Holds the messages for the next checkpoint, or queues them to be sent.
    fn buffer(&mut self, messages: Vec<Message<Bytes>>) {
        let bytes = size_in_memory(&messages);
        self.buffered_bytes += bytes;

        if self.is_exactly_once {
            self.held.extend(messages);
        } else {
            self.unconfirmed.push_back(UnconfirmedBatch {
                messages,
                token: unique_id(),
                bytes,
                confirmation: None,
            });
        }
    }

    /// Sends what is unsent, and waits until no more than `max_bytes` are unconfirmed.
    async fn send_and_confirm(&mut self, max_bytes: usize) -> Result {
        for batch in &mut self.unconfirmed {
            if batch.confirmation.is_none() {
                batch.confirmation = Some(self.broker.send(&batch.messages, &batch.token).await?);
            }
        }

        while let Some(batch) = self.unconfirmed.front_mut()
            && let Some(confirmation) = &mut batch.confirmation
        {
            let confirmed = if self.buffered_bytes > max_bytes {
                confirmation.await
            } else if let Some(confirmed) = confirmation.now_or_never() {
                confirmed
            } else {
                break;
            };

            for Refused { index, reason } in confirmed? {
                if let Some(message) = batch.messages.get(index) {
                    self.refused
                        .push((OutgoingMessage(message.clone()), reason));
                }
            }
            self.buffered_bytes -= batch.bytes;
            self.unconfirmed.pop_front();
        }
        Ok(())
    }
}

impl<B: Broker> Sink for BrokerSink<B> {
    type Record = OutgoingMessage;
    type State = PendingCommit;

    /// The sink connects here, so that a wrong address is found before any output is touched.
    async fn check(&mut self, resume: Option<&PendingCommit>, cx: &SinkContext) -> Result {
        // After a rollback, whatever was buffered is written again.
        self.unconfirmed = VecDeque::new();
        self.held = Vec::new();
        self.refused.clear();
        self.buffered_bytes = 0;
        self.untried_token.clear();

        self.fence = cx.fence().clone();
        self.is_exactly_once = self.wants_exactly_once && cx.is_durable();
        self.writer = resume.map_or_else(unique_id, |pending| pending.writer.clone());
        self.reconnect().await
    }

    async fn open(&mut self, _: Option<&PendingCommit>, _: &SinkContext) -> Result {
        self.broker.declare().await
    }

    fn refusal(&self, OutgoingMessage(message): &OutgoingMessage) -> Option<String> {
        self.broker.refusal(message)
    }

    async fn write(&mut self, outgoing: &mut Vec<OutgoingMessage>) -> Result {
        // After a reconnection there are no new messages, and the unconfirmed ones are sent again.
        if !outgoing.is_empty() {
            let messages = outgoing.drain(..).map(|OutgoingMessage(message)| message);
            self.buffer(messages.collect());
        }
        self.send_and_confirm(MAX_UNCONFIRMED_BYTES).await
    }

    async fn take_refused(&mut self, wait: bool) -> Result<Vec<(OutgoingMessage, String)>> {
        if wait {
            self.send_and_confirm(0).await?;
        }
        Ok(std::mem::take(&mut self.refused))
    }

    fn wants_checkpoint(&self) -> bool {
        self.is_exactly_once && self.buffered_bytes >= MAX_HELD_BYTES
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result<PendingCommit> {
        self.send_and_confirm(0).await?;
        let writer = self.writer.clone();
        if self.held.is_empty() {
            return Ok(PendingCommit {
                writer,
                ..PendingCommit::default()
            });
        }

        let start_offsets = self.broker.end_offsets().await?;
        self.untried_token = unique_id();
        self.buffered_bytes = 0;
        Ok(PendingCommit {
            writer,
            token: self.untried_token.clone(),
            start_offsets,
            messages: std::mem::take(&mut self.held),
        })
    }

    async fn commit(&mut self, pending: &PendingCommit) -> Result {
        if pending.messages.is_empty() {
            return Ok(());
        }
        let is_repeat = std::mem::take(&mut self.untried_token) != pending.token;
        if self.is_exactly_once {
            return self.broker.commit(pending, is_repeat, &self.fence).await;
        }

        // The run that left these messages was exactly-once, and this one is not. They are
        // committed on a connection of their own.
        self.broker.connect(Some(&self.writer)).await?;
        self.broker.commit(pending, is_repeat, &self.fence).await?;
        self.reconnect().await
    }

    async fn reconnect(&mut self) -> Result {
        for batch in &mut self.unconfirmed {
            batch.confirmation = None;
        }
        let writer = self.is_exactly_once.then_some(self.writer.as_str());
        self.broker.connect(writer).await
    }

    async fn close(&mut self) -> Result {
        self.broker.close().await;
        Ok(())
    }
}
