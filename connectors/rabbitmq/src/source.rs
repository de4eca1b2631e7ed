//! Reads a classic queue, a quorum queue or a stream.
//!
//! # Invariants
//!
//! - A delivery is acknowledged only in `commit`, and only on the channel that it came on.
//! - It does not consume beside a connection of its own that the broker still takes for alive. That
//!   one's deliveries would come back after later ones, and be late.
//! - A message whose id and body were seen lately is acknowledged and not given.

use std::time::Duration;

use bytes::Bytes;
use lapin::{
    Connection,
    message::Delivery,
    options::QueueDeclareOptions,
    types::{AMQPValue, FieldTable, ShortString},
};
use serde::{Deserialize, Serialize};
use tejo_connectors::broker::{ConnectionSettings, OnLoss, unique_id};
use tejo_core::{Error, Outbox, Result, Source, SourceStatus};
use tejo_formats::{Chunk, Message};
use tokio::time::{Instant, sleep};

use crate::{
    client::{Client, HEARTBEAT, QUICK_HEARTBEAT, short},
    connector::SourceOptions,
    stream::LastRead,
    subscription::{QueueType, Subscription},
};

/// How long a read waits for a delivery when it has other things to see to.
const POLL: Duration = Duration::from_millis(50);

pub(crate) struct QueueSource {
    client: Client,
    queue: ShortString,
    prefetch: u16,
    on_loss: OnLoss,
    ends_when_empty: bool,
    subscription: Option<Subscription>,
    /// A queue that goes missing after this is not declared anew, which would hide that its
    /// messages are gone.
    was_open: bool,
    /// Whether another consumer of the queue is likely to be its own predecessor.
    is_alone: bool,
    position: Position,
    /// Whether no more will be taken.
    is_over: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    /// Names the channel, because deliveries are numbered anew on each.
    channel: String,
    /// The tag of the last delivery that was taken.
    number: u64,
    /// Only in a stream.
    #[serde(default, deserialize_with = "tejo_core::engine::added_field")]
    last_read: Option<LastRead>,
}

fn header_bytes(value: &AMQPValue) -> Bytes {
    match value {
        AMQPValue::LongString(text) => Bytes::copy_from_slice(text.as_bytes()),
        AMQPValue::ShortString(text) => text.to_string().into(),
        AMQPValue::ByteArray(bytes) => Bytes::copy_from_slice(bytes.as_slice()),
        // Each other kind is written as an object with one entry.
        other => match serde_json::to_value(other) {
            Ok(serde_json::Value::Object(kind)) => kind
                .values()
                .map(ToString::to_string)
                .collect::<String>()
                .into(),
            _ => Bytes::new(),
        },
    }
}

impl QueueSource {
    pub(crate) fn new(
        settings: ConnectionSettings,
        options: &SourceOptions,
        ends_when_empty: bool,
        is_clustered: bool,
    ) -> Result<Self> {
        let endpoint = settings.endpoint.clone();
        let too_many = |_| {
            Error::usage(format!(
                "the prefetch of {endpoint} is over 65535; lower it"
            ))
        };
        Ok(Self {
            client: Client {
                heartbeat: if is_clustered {
                    QUICK_HEARTBEAT
                } else {
                    HEARTBEAT
                },
                ..Client::new(settings)
            },
            is_alone: is_clustered,
            queue: short("queue", &options.queue)?,
            on_loss: options.lost,
            ends_when_empty,
            prefetch: u16::try_from(options.prefetch.get()).map_err(too_many)?,
            subscription: None,
            was_open: false,
            position: Position::default(),
            is_over: false,
        })
    }

    fn subscription(&mut self) -> Result<&mut Subscription> {
        self.subscription.as_mut().ok_or_else(|| {
            Error::retryable(format!("{} is not open", self.client.settings.endpoint))
        })
    }

    fn is_a(&self, queue_type: QueueType) -> bool {
        self.subscription
            .as_ref()
            .is_some_and(|subscription| subscription.queue_type == queue_type)
    }

    fn take(&mut self, deliveries: Vec<Delivery>, out: &mut Outbox<Chunk>) {
        let Some(last) = deliveries.last() else {
            return;
        };
        self.position.number = last.delivery_tag;
        if self.is_a(QueueType::Stream) {
            self.position.last_read = LastRead::of(last);
        }
        let mut messages = Vec::with_capacity(deliveries.len());
        for Delivery {
            routing_key,
            properties,
            data,
            ..
        } in deliveries
        {
            let id = properties
                .message_id()
                .as_ref()
                .map(ShortString::to_string)
                .filter(|id| !id.is_empty());
            // The body counts too, so that a producer whose ids are not unique loses nothing by it.
            if id
                .as_ref()
                .is_none_or(|id| out.is_new(&[id.as_bytes(), &data]))
            {
                let headers = properties.headers().iter().flat_map(FieldTable::inner);
                let headers = headers
                    .map(|(name, value)| (name.to_string(), header_bytes(value)))
                    .collect();
                let mut message = Message::new(data.into()).with_key(String::from(routing_key));
                message.id = id;
                message.headers = headers;
                messages.push(message);
            }
        }
        Chunk::push_messages(messages, out);
    }

    /// A consumer that is still there after the broker would have dropped a silent one is somebody
    /// else's.
    async fn await_predecessor(&mut self, connection: &Connection) -> Result {
        let channel = self.client.channel(connection).await?;
        let deadline =
            Instant::now() + Duration::from_secs(3 * u64::from(self.client.heartbeat) + 2);
        loop {
            let passive = QueueDeclareOptions {
                passive: true,
                ..Default::default()
            };
            let queue = channel
                .queue_declare(self.queue.clone(), passive, FieldTable::default())
                .await;
            let is_free = queue
                .map_err(|cause| self.client.failed(&cause))?
                .consumer_count()
                == 0;
            if is_free || !self.is_alone || Instant::now() > deadline {
                self.is_alone = is_free;
                return Ok(());
            }
            sleep(POLL).await;
        }
    }

    /// Has a stream's new consumer go on after the last message that was read.
    async fn resume_stream(&mut self) -> Result {
        let Some(last_read) = self.position.last_read else {
            return Ok(());
        };
        let on_loss = self.on_loss;
        if self
            .subscription()?
            .skip_last_read(last_read, on_loss)
            .await?
        {
            self.position.number = self.subscription()?.taken;
            return Ok(());
        }
        let endpoint = &self.client.settings.endpoint;
        let missing = format!(
            "{endpoint} ends before offset {}, which was read from it",
            last_read.offset
        );
        Err(match self.was_open {
            true => Error::retryable(format!(
                "{missing}; its replica is behind, or it was declared anew"
            )),
            false => Error::state_mismatch(format!(
                "{missing}, as when a stream is declared anew; give the stream that was read"
            )),
        })
    }

    /// Replaces a quorum queue's consumer by one with a larger prefetch, once that is safe.
    ///
    /// The broker takes back, and counts, the deliveries that are under way when a consumer is
    /// cancelled. A saturated consumer has none under way.
    async fn widen(&mut self, out: &mut Outbox<Chunk>) -> Result {
        let deadline = Instant::now() + POLL;
        while self.subscription()?.may_widen() && Instant::now() < deadline {
            let subscription = self.subscription()?;
            if subscription.is_saturated() {
                self.pause(out).await?;
                return self.subscription()?.consume(None).await;
            }
            let deliveries = subscription.receive(POLL, usize::MAX).await?;
            self.take(deliveries, out);
        }
        Ok(())
    }

    /// Takes all that a quorum queue sends again, however slow the pipeline is. It is then in the
    /// journal at once, and another kill does not count against it.
    async fn take_redelivered(&mut self, out: &mut Outbox<Chunk>) -> Result {
        while self.subscription()?.is_redelivering() {
            let deliveries = self.subscription()?.receive(POLL, usize::MAX).await?;
            self.take(deliveries, out);
        }
        Ok(())
    }
}

impl Source for QueueSource {
    type Record = Chunk;
    type Position = Position;

    async fn open(&mut self, resume: Option<Position>) -> Result {
        self.subscription = None;
        let resume = resume.unwrap_or_default();
        let connection = self.client.connect().await?;
        self.client
            .find_queue(&connection, &self.queue, !self.was_open)
            .await?;
        self.await_predecessor(&connection).await?;
        let opened = Subscription::open(
            &self.client,
            connection,
            &self.queue,
            self.prefetch,
            resume.last_read,
        )
        .await?;
        let is_stream = opened.queue_type == QueueType::Stream;
        if is_stream && resume.last_read.is_none() && resume.number > 0 {
            tracing::warn!(
                "{endpoint} is a stream and the saved state has no offset in it, so it is read \
                 from its oldest message",
                endpoint = self.client.settings.endpoint
            );
        }
        self.subscription = Some(opened);
        self.position = Position {
            channel: unique_id(),
            number: 0,
            last_read: resume.last_read.filter(|_| is_stream),
        };
        self.resume_stream().await?;
        self.was_open = true;
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let ends = self.ends_when_empty;
        if !self.subscription()?.is_consuming() {
            let last_read = self.position.last_read;
            self.subscription()?.consume(last_read).await?;
            self.resume_stream().await?;
        }
        let subscription = self.subscription()?;
        let patience = match subscription.unacknowledged() {
            _ if subscription.is_saturated() => Duration::from_millis(1),
            0 if !ends => Duration::MAX,
            _ => POLL,
        };
        let deliveries = subscription
            .receive(patience, Chunk::messages_wanted(out))
            .await?;
        let is_quiet = deliveries.is_empty();
        self.take(deliveries, out);
        self.widen(out).await?;
        self.take_redelivered(out).await?;
        let subscription = self.subscription()?;
        let waiting = subscription.unacknowledged();
        if waiting > u64::from(subscription.prefetch / 2) || (ends && is_quiet && waiting > 0) {
            out.await_commit();
        }
        self.is_over = ends && waiting == 0 && subscription.is_empty().await?;
        Ok(if self.is_over {
            SourceStatus::End
        } else {
            SourceStatus::More
        })
    }

    fn position(&self) -> Position {
        self.position.clone()
    }

    async fn commit(&mut self, safe: Position) -> Result {
        let Some(subscription) = self
            .subscription
            .as_mut()
            .filter(|_| safe.channel == self.position.channel)
        else {
            return Ok(());
        };
        subscription.acknowledge(safe.number).await?;
        if let Some(subscription) = self
            .subscription
            .take_if(|_| self.is_over && safe.number == self.position.number)
        {
            subscription.close().await;
        }
        Ok(())
    }

    /// Cancels the consumer and gives what it had been sent, so that no delivery waits for the
    /// broker's timeout.
    async fn pause(&mut self, out: &mut Outbox<Chunk>) -> Result {
        let Some(subscription) = &mut self.subscription else {
            return Ok(());
        };
        let deliveries = subscription.cancel().await?;
        self.take(deliveries, out);
        Ok(())
    }

    /// What was sent and not taken goes back to the queue when the channel closes. A quorum queue
    /// would count that as a failed delivery, so all that it has sent is taken.
    async fn stop(&mut self, out: &mut Outbox<Chunk>) -> Result {
        self.is_over = true;
        if self.is_a(QueueType::Quorum)
            && let Err(cause) = self.pause(out).await
        {
            tracing::warn!("{cause}; the messages that it had sent go back to the queue");
        }
        Ok(())
    }

    fn rewinds(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.client.settings.endpoint.to_string()]
    }
}
