//! Consumes a queue.
//!
//! # Invariants
//!
//! - A delivery is acknowledged only in `commit`, and only on the channel that it came on.
//! - It does not consume beside a connection of its own that the broker still takes for alive. That one's deliveries would
//!   come back after later ones, and be late.
//! - A message whose id and body were seen lately is acknowledged and not given.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use lapin::{
    Channel, Connection, Consumer,
    message::Delivery,
    options::{BasicAckOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable, ShortString},
};
use serde::{Deserialize, Serialize};
use tejo_core::{Error, Outbox, Result, Source, SourceStatus};
use tokio::time::{Instant, sleep, timeout};

use super::{Client, HEARTBEAT, QUICK_HEARTBEAT, short};
use crate::io::{
    Endpoint, Message,
    broker::{READ_BYTES, give, unique, wanted},
    endpoint::Server,
    format::splitter::Chunk,
};

/// Quorum queues hand out no more than this to one consumer.
const DEFAULT_PREFETCH: u16 = 2000;

pub(in crate::io::broker) struct QueueSource {
    client: Client,
    queue: ShortString,
    prefetch: u16,
    session: Option<Session>,
    /// A queue that goes missing after this is not declared anew, which would hide that its messages are gone.
    was_open: bool,
    /// Whether another consumer of the queue is likely to be its own predecessor.
    is_alone: bool,
    /// The last delivery that was taken.
    taken: Tag,
    /// Whether no more will be taken.
    is_over: bool,
}

struct Session {
    connection: Connection,
    channel: Channel,
    /// `None` while paused.
    consumer: Option<Consumer>,
    acknowledged: u64,
    /// Whether the queue was empty at the last look, with nothing since.
    seemed_empty: bool,
}

/// Deliveries are numbered anew on each channel.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::io::broker) struct Tag {
    channel: String,
    number: u64,
}

fn header_bytes(value: &AMQPValue) -> Bytes {
    match value {
        AMQPValue::LongString(text) => Bytes::copy_from_slice(text.as_bytes()),
        AMQPValue::ShortString(text) => text.to_string().into(),
        AMQPValue::ByteArray(bytes) => Bytes::copy_from_slice(bytes.as_slice()),
        // Each other kind is written as an object with one entry.
        other => match serde_json::to_value(other) {
            Ok(serde_json::Value::Object(kind)) => kind.values().map(ToString::to_string).collect::<String>().into(),
            _ => Bytes::new(),
        },
    }
}

impl QueueSource {
    pub(in crate::io::broker) fn new(endpoint: &Endpoint, server: &Server, is_clustered: bool) -> Result<Self> {
        let too_many = |_| Error::usage(format!("the prefetch of {endpoint} is over 65535; lower it"));
        Ok(Self {
            client: Client {
                heartbeat: if is_clustered { QUICK_HEARTBEAT } else { HEARTBEAT },
                ..Client::new(endpoint, server)
            },
            is_alone: is_clustered,
            queue: short("queue", endpoint.required("queue")?)?,
            prefetch: endpoint
                .options
                .number("prefetch")
                .map_or(Ok(DEFAULT_PREFETCH), u16::try_from)
                .map_err(too_many)?,
            session: None,
            was_open: false,
            taken: Tag::default(),
            is_over: false,
        })
    }

    fn take(&mut self, deliveries: Vec<Delivery>, out: &mut Outbox<Chunk>) {
        let mut messages = Vec::with_capacity(deliveries.len());
        for Delivery { delivery_tag, routing_key, properties, data, .. } in deliveries {
            self.taken.number = delivery_tag;
            let id = properties.message_id().as_ref().map(ShortString::to_string).filter(|id| !id.is_empty());
            // The body counts too, so that a producer whose ids are not unique loses nothing by it.
            if id.as_ref().is_none_or(|id| out.is_new(&[id.as_bytes(), &data])) {
                let headers = properties.headers().iter().flat_map(FieldTable::inner);
                let headers = headers.map(|(name, value)| (name.to_string(), header_bytes(value))).collect();
                messages.push(Message { value: data.into(), id, key: Some(String::from(routing_key).into()), headers });
            }
        }
        give(messages, out);
    }

    /// A consumer that is still there after the broker would have dropped a silent one is somebody else's.
    async fn await_predecessor(&mut self, channel: &Channel) -> Result {
        let deadline = Instant::now() + Duration::from_secs(3 * u64::from(self.client.heartbeat) + 2);
        loop {
            let passive = QueueDeclareOptions { passive: true, ..Default::default() };
            let queue = channel.queue_declare(self.queue.clone(), passive, FieldTable::default()).await;
            let is_free = queue.map_err(|cause| self.client.failed(&cause))?.consumer_count() == 0;
            if is_free || !self.is_alone || Instant::now() > deadline {
                self.is_alone = is_free;
                return Ok(());
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Whether nothing has waited in the queue for two looks in a row. At one, a delivery could be on its way.
    async fn is_empty(&mut self) -> Result<bool> {
        let Some(session) = &mut self.session else { return Ok(false) };
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = session.channel.queue_declare(self.queue.clone(), passive, FieldTable::default()).await;
        let is_empty = queue.map_err(|cause| self.client.failed(&cause))?.message_count() == 0;
        Ok(std::mem::replace(&mut session.seemed_empty, is_empty) && is_empty)
    }
}

impl Source for QueueSource {
    type Record = Chunk;
    type Position = Tag;

    async fn open(&mut self, _: Option<Tag>) -> Result {
        self.session = None;
        let connection = self.client.connect().await?;
        self.client.find_queue(&connection, &self.queue, !self.was_open).await?;
        let channel = self.client.channel(&connection).await?;
        self.await_predecessor(&channel).await?;
        channel.basic_qos(self.prefetch, Default::default()).await.map_err(|cause| self.client.failed(&cause))?;
        self.session = Some(Session { connection, channel, consumer: None, acknowledged: 0, seemed_empty: false });
        (self.taken, self.was_open) = (Tag { channel: unique(), number: 0 }, true);
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let (client, ends) = (&self.client, self.client.endpoint.options.has("until"));
        let Some(session) = &mut self.session else {
            return Err(Error::retryable(format!("{} is not open", client.endpoint)));
        };
        let consumer = match &mut session.consumer {
            Some(consumer) => consumer,
            none => {
                let consumer = session.channel.basic_consume(
                    self.queue.clone(),
                    "".into(),
                    Default::default(),
                    FieldTable::default(),
                );
                none.insert(consumer.await.map_err(|cause| client.failed(&cause))?)
            }
        };
        let unacknowledged = self.taken.number - session.acknowledged;
        let patience = match unacknowledged {
            _ if unacknowledged >= self.prefetch.into() => Duration::from_millis(1),
            0 if !ends => Duration::MAX,
            _ => Duration::from_millis(50),
        };
        let mut next = timeout(patience, consumer.next()).await.ok();
        let (mut deliveries, mut bytes) = (Vec::new(), 0);
        // After a failure, what has come and is not yet given will come again.
        while let Some(delivery) = next {
            let cancelled =
                || Error::retryable(format!("{} cancelled its consumer, as when a queue is deleted", client.endpoint));
            let delivery = delivery.ok_or_else(cancelled)?.map_err(|cause| client.failed(&cause))?;
            bytes += delivery.data.len();
            deliveries.push(delivery);
            next = (deliveries.len() < wanted(out) && bytes < READ_BYTES)
                .then(|| consumer.next().now_or_never())
                .flatten();
        }
        let (count, waiting) = (deliveries.len() as u64, unacknowledged + deliveries.len() as u64);
        session.seemed_empty &= count == 0;
        self.take(deliveries, out);
        if waiting > u64::from(self.prefetch / 2) || (ends && count == 0 && waiting > 0) {
            out.await_commit();
        }
        self.is_over = ends && waiting == 0 && self.is_empty().await?;
        Ok(if self.is_over { SourceStatus::End } else { SourceStatus::More })
    }

    fn position(&self) -> Tag {
        self.taken.clone()
    }

    async fn commit(&mut self, Tag { channel, number }: Tag) -> Result {
        let Some(session) = self.session.as_mut().filter(|_| channel == self.taken.channel) else { return Ok(()) };
        if number > session.acknowledged {
            let acknowledged = session.channel.basic_ack(number, BasicAckOptions { multiple: true }).await;
            acknowledged.map_err(|cause| self.client.failed(&cause))?;
            session.acknowledged = number;
        }
        if let Some(session) = self.session.take_if(|_| self.is_over && number == self.taken.number) {
            // An acknowledgement has no answer, but closing has. If this fails the messages come again.
            let _ = timeout(self.client.endpoint.options.timeout(), async {
                session.channel.close(200, "OK".into()).await?;
                session.connection.close(200, "OK".into()).await
            })
            .await;
        }
        Ok(())
    }

    /// Cancels the consumer and gives what it had been sent, so that no delivery waits for the broker's timeout.
    async fn pause(&mut self, out: &mut Outbox<Chunk>) -> Result {
        let Some(session) = &mut self.session else { return Ok(()) };
        let Some(mut consumer) = session.consumer.take() else { return Ok(()) };
        let mut deliveries = Vec::new();
        let drain = async {
            session.channel.basic_cancel(consumer.tag(), Default::default()).await?;
            while let Some(delivery) = consumer.next().await {
                deliveries.push(delivery?);
            }
            Ok(())
        };
        let drained = timeout(self.client.endpoint.options.timeout(), drain).await;
        let silent = |_| Error::retryable(format!("{} does not answer", self.client.endpoint));
        drained.map_err(silent)?.map_err(|cause| self.client.failed(&cause))?;
        self.take(deliveries, out);
        Ok(())
    }

    /// What was sent and not taken goes back to the queue when the channel closes.
    async fn stop(&mut self, _: &mut Outbox<Chunk>) -> Result {
        self.is_over = true;
        Ok(())
    }

    fn rewinds(&self) -> bool {
        false
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.client.endpoint.to_string()]
    }
}
