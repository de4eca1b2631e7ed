//! A source's connection to its queue, and the consumer on it.
//!
//! # Invariants
//!
//! - A delivery that has left the consumer is handed on before the next `await`. An acknowledgement
//!   covers all earlier deliveries, so one that a dropped future held would be lost.
//! - A quorum queue sends nothing before the first read, and then no more than [`safe_prefetch`]
//!   allows.

use std::{pin::Pin, time::Duration};

use futures_util::{FutureExt, StreamExt, stream::Peekable};
use lapin::{
    Channel, Connection, Consumer, Queue,
    message::Delivery,
    options::{BasicAckOptions, QueueDeclareOptions},
    protocol::AMQPSoftError,
    types::{FieldTable, ShortString},
};
use tejo_connectors::broker::{OnLoss, READ_BYTES};
use tejo_core::{Error, Result};
use tokio::time::{Instant, timeout};

use crate::{
    client::{Client, DELIVERY_COUNT, is, number_header},
    stream::{LastRead, consumer_arguments},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueueType {
    Classic,
    Quorum,
    Stream,
}

/// After this many failed deliveries of a message, it is consumed alone.
const ALONE_AFTER: u64 = 4;

/// How many deliveries may be under way behind a message that has been given back `returns` times.
///
/// A quorum queue counts each delivery that a closed channel gives back, and drops the message at
/// its delivery limit. So with each failure in a row fewer messages are put at risk. The first
/// failure changes nothing: what is given back goes behind what was given back before, so the order
/// holds only as long as all of it is taken at once.
fn safe_prefetch(prefetch: u16, returns: u64) -> u16 {
    if returns >= ALONE_AFTER {
        1
    } else {
        (prefetch >> (4 * returns.saturating_sub(1))).max(1)
    }
}

pub(crate) struct Subscription {
    client: Client,
    queue: ShortString,
    connection: Connection,
    channel: Channel,
    pub(crate) queue_type: QueueType,
    /// `None` before the first read and while paused.
    consumer: Option<Peekable<Consumer>>,
    consumer_tag: ShortString,
    /// The prefetch that the user asked for.
    max_prefetch: u16,
    /// The prefetch of the consumer.
    pub(crate) prefetch: u16,
    /// The prefetch that the latest delivery allows.
    allowed_prefetch: u16,
    /// Whether the latest wait ended with a message that had been given back to a quorum queue
    /// before.
    is_given_back: bool,
    /// The tag of the last delivery that was taken.
    pub(crate) taken: u64,
    /// The tag of the last delivery before the present consumer's first.
    taken_before: u64,
    acknowledged: u64,
    consuming_since: Instant,
    /// Whether the queue was empty at the last look, with nothing since.
    seemed_empty: bool,
}

impl Subscription {
    /// Finds the queue's type, and begins to consume it if it is a stream.
    pub(crate) async fn open(
        client: &Client,
        connection: Connection,
        queue: &ShortString,
        max_prefetch: u16,
        last_read: Option<LastRead>,
    ) -> Result<Self> {
        let mut subscription = Self {
            client: client.clone(),
            queue: queue.clone(),
            channel: client.channel(&connection).await?,
            connection,
            queue_type: QueueType::Stream,
            consumer: None,
            consumer_tag: ShortString::default(),
            max_prefetch,
            prefetch: max_prefetch,
            allowed_prefetch: max_prefetch,
            is_given_back: false,
            taken: 0,
            taken_before: 0,
            acknowledged: 0,
            consuming_since: Instant::now(),
            seemed_empty: false,
        };
        // AMQP has no way to ask for the type. But all other queues refuse an offset, and name
        // their type as they do.
        let Err(cause) = subscription.try_consume(last_read).await else {
            return Ok(subscription);
        };
        let refusal = cause.to_string();
        if !is(&cause, AMQPSoftError::PRECONDITIONFAILED) || !refusal.contains("invalid arg") {
            return Err(client.failed(&cause));
        }
        subscription.channel = client.channel(&subscription.connection).await?;
        if refusal.ends_with("rabbit_classic_queue") {
            subscription.queue_type = QueueType::Classic;
        } else {
            subscription.queue_type = QueueType::Quorum;
            subscription.prefetch = 1;
            subscription.allowed_prefetch = 1;
        }
        Ok(subscription)
    }

    pub(crate) fn is_consuming(&self) -> bool {
        self.consumer.is_some()
    }

    pub(crate) async fn consume(&mut self, last_read: Option<LastRead>) -> Result {
        self.try_consume(last_read)
            .await
            .map_err(|cause| self.client.failed(&cause))
    }

    async fn try_consume(&mut self, last_read: Option<LastRead>) -> lapin::Result<()> {
        let is_stream = self.queue_type == QueueType::Stream;
        let arguments = if is_stream {
            consumer_arguments(last_read)
        } else {
            FieldTable::default()
        };
        self.prefetch = self.allowed_prefetch;
        self.channel
            .basic_qos(self.prefetch, Default::default())
            .await?;
        let consumer = self
            .channel
            .basic_consume(self.queue.clone(), "".into(), Default::default(), arguments)
            .await?;
        self.consumer_tag = consumer.tag();
        self.consumer = Some(consumer.peekable());
        self.taken_before = self.taken;
        self.consuming_since = Instant::now();
        Ok(())
    }

    /// Passes over the message at which a stream's consumer began. Gives `false` if the stream
    /// sends nothing.
    pub(crate) async fn skip_last_read(
        &mut self,
        last_read: LastRead,
        on_loss: OnLoss,
    ) -> Result<bool> {
        let Some(consumer) = &mut self.consumer else {
            return Ok(true);
        };
        let Ok(first) = timeout(self.client.settings.timeout, Pin::new(consumer).peek()).await
        else {
            // Silence means something only if the broker answers otherwise.
            return self.look().await.map(|_| false);
        };
        if let Some(Ok(first)) = first
            && last_read.is_repeated_by(first, &self.client.settings.endpoint, on_loss)?
        {
            self.receive(Duration::ZERO, 1).await?;
        }
        Ok(true)
    }

    /// Waits at most `patience` for a delivery, and gives up to `wanted` of those that are at hand.
    pub(crate) async fn receive(
        &mut self,
        patience: Duration,
        wanted: usize,
    ) -> Result<Vec<Delivery>> {
        let mut deliveries = Vec::new();
        let Some(consumer) = &mut self.consumer else {
            return Ok(deliveries);
        };
        let mut next = timeout(patience, consumer.next()).await.ok();
        let mut bytes = 0;
        // After a failure, what has come and is not yet given will come again.
        while let Some(delivery) = next {
            let endpoint = &self.client.settings.endpoint;
            let cancelled = || {
                Error::retryable(format!(
                    "{endpoint} cancelled its consumer, as when a queue is deleted"
                ))
            };
            let delivery = delivery
                .ok_or_else(cancelled)?
                .map_err(|cause| self.client.failed(&cause))?;
            bytes += delivery.data.len();
            deliveries.push(delivery);
            let has_room = deliveries.len() < wanted && bytes < READ_BYTES;
            next = if has_room {
                consumer.next().now_or_never()
            } else {
                None
            };
        }
        self.is_given_back = false;
        self.note_taken(&deliveries);
        Ok(deliveries)
    }

    fn note_taken(&mut self, deliveries: &[Delivery]) {
        let Some(last) = deliveries.last() else {
            return;
        };
        if self.queue_type == QueueType::Quorum {
            let returns = number_header(last, DELIVERY_COUNT).unwrap_or(0);
            self.allowed_prefetch = safe_prefetch(self.max_prefetch, returns).max(self.prefetch);
            self.is_given_back = returns > 0;
            if self.taken == 0 && returns >= ALONE_AFTER {
                tracing::warn!(
                    "{endpoint} has had its first message given back {returns} times, and drops \
                     it at its delivery limit; a pipeline with a state folder keeps messages \
                     through its failures",
                    endpoint = self.client.settings.endpoint
                );
            }
        }
        self.taken = last.delivery_tag;
        self.seemed_empty = false;
    }

    /// Whether the consumer should be replaced by one with a larger prefetch.
    pub(crate) fn may_widen(&self) -> bool {
        self.allowed_prefetch > self.prefetch
    }

    /// Whether more messages may follow that have been given back before.
    pub(crate) fn is_redelivering(&self) -> bool {
        self.is_given_back && !self.is_saturated()
    }

    /// Whether the consumer gets nothing more until it acknowledges.
    pub(crate) fn is_saturated(&self) -> bool {
        self.taken - self.acknowledged.max(self.taken_before) >= self.prefetch.into()
    }

    pub(crate) fn unacknowledged(&self) -> u64 {
        self.taken - self.acknowledged
    }

    /// Cancels the consumer, and gives what it had been sent. Deliveries stay unacknowledged, and
    /// are not given back.
    pub(crate) async fn cancel(&mut self) -> Result<Vec<Delivery>> {
        // If this future is dropped, the consumer is gone with it, and no later delivery is taken.
        let Some(mut consumer) = self.consumer.take() else {
            return Ok(Vec::new());
        };
        let mut deliveries = Vec::new();
        let drain = async {
            self.channel
                .basic_cancel(self.consumer_tag.clone(), Default::default())
                .await?;
            while let Some(delivery) = consumer.next().await {
                deliveries.push(delivery?);
            }
            Ok(())
        };
        let drained = timeout(self.client.settings.timeout, drain).await;
        let silent =
            |_| Error::retryable(format!("{} does not answer", self.client.settings.endpoint));
        drained
            .map_err(silent)?
            .map_err(|cause| self.client.failed(&cause))?;
        self.note_taken(&deliveries);
        Ok(deliveries)
    }

    pub(crate) async fn acknowledge(&mut self, tag: u64) -> Result {
        if tag > self.acknowledged {
            let sent = self
                .channel
                .basic_ack(tag, BasicAckOptions { multiple: true })
                .await;
            sent.map_err(|cause| self.client.failed(&cause))?;
            self.acknowledged = tag;
        }
        Ok(())
    }

    async fn look(&self) -> Result<Queue> {
        let passive = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let queue = self
            .channel
            .queue_declare(self.queue.clone(), passive, FieldTable::default())
            .await;
        queue.map_err(|cause| self.client.failed(&cause))
    }

    /// Whether nothing has waited in the queue for two looks in a row. At one, a delivery could be
    /// on its way.
    pub(crate) async fn is_empty(&mut self) -> Result<bool> {
        let queue = self.look().await?;
        let is_empty = match self.queue_type {
            // A quorum queue with no leader reports no messages and no consumers, although this
            // source is one.
            QueueType::Classic | QueueType::Quorum => {
                queue.message_count() == 0 && queue.consumer_count() > 0
            }
            // A stream counts all that it holds. But once it has begun to deliver, it sends what an
            // acknowledgement allows before it answers the next request.
            QueueType::Stream if self.taken > self.taken_before => true,
            // Its count includes the broker's bookkeeping, which may be all that retention has
            // left. So only silence tells.
            QueueType::Stream => self.consuming_since.elapsed() >= self.client.settings.timeout,
        };
        Ok(std::mem::replace(&mut self.seemed_empty, is_empty) && is_empty)
    }

    /// An acknowledgement has no answer, but closing has. If this fails the messages come again.
    pub(crate) async fn close(self) {
        let closing = async {
            self.channel.close(200, "OK".into()).await?;
            self.connection.close(200, "OK".into()).await
        };
        let _ = timeout(self.client.settings.timeout, closing).await;
    }
}
