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
    options::BasicAckOptions,
    protocol::constants::REPLY_SUCCESS,
    types::{FieldTable, ShortString},
};
use tejo_connectors::broker::{OnLoss, READ_BYTES};
use tejo_core::{Error, Lag, LagProbe, Result};
use tokio::time::{Instant, timeout};

use super::stream::{LastRead, consumer_arguments};
use crate::{
    client::Client,
    errors::{is_invalid_argument, names_classic_queue},
    protocol::{DELIVERY_COUNT, inspect_queue, number_header},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum QueueType {
    Classic,
    Quorum,
    Stream,
}

/// A message that has been returned this many times is consumed alone.
const ISOLATE_AFTER_RETURNS: u64 = 4;

/// How many deliveries may be under way behind a message that has been returned `returns` times.
///
/// A quorum queue counts each delivery that a closed channel returns, and drops the message at its
/// delivery limit. So with each failure in a row, only a sixteenth as many messages are put at
/// risk. The first failure changes nothing: returned messages go behind those that were returned
/// before, so their order holds only as long as all of them are taken at once.
fn safe_prefetch(max_prefetch: u16, returns: u64) -> u16 {
    if returns >= ISOLATE_AFTER_RETURNS {
        return 1;
    }
    let repeated_returns = returns.saturating_sub(1);
    (max_prefetch >> (4 * repeated_returns)).max(1)
}

/// One channel, with one consumer at a time. Delivery tags count from 1 across all its consumers.
pub(super) struct Subscription {
    client: Client,
    queue: ShortString,
    connection: Connection,
    channel: Channel,
    /// The channel on which the lag is asked for. A request that fails closes its channel, so this
    /// is not the consumer's. A stream has none, because it counts the messages that were read too.
    lag_channel: Option<Channel>,
    pub(super) queue_type: QueueType,
    /// `None` before the first read and while the source is paused.
    consumer: Option<Peekable<Consumer>>,
    consumer_tag: ShortString,
    /// The prefetch that the user asked for.
    max_prefetch: u16,
    /// The prefetch of the present consumer.
    prefetch: u16,
    /// The prefetch that the latest delivery allows for the next consumer.
    allowed_prefetch: u16,
    /// Whether the latest wait ended with a message that had been returned to a quorum queue.
    is_last_redelivered: bool,
    /// The tag of the last delivery that was taken.
    pub(super) taken_tag: u64,
    /// The tag of the last delivery before the present consumer's first.
    tag_before_consumer: u64,
    acknowledged_tag: u64,
    consuming_since: Instant,
    /// Whether the queue was empty when it was last inspected, with no delivery since.
    seemed_empty: bool,
}

impl Subscription {
    /// Finds the queue's type, and begins to consume it if it is a stream.
    pub(super) async fn open(
        client: &Client,
        connection: Connection,
        queue: &ShortString,
        max_prefetch: u16,
        last_read: Option<LastRead>,
    ) -> Result<Self> {
        let mut subscription = Self {
            client: client.clone(),
            queue: queue.clone(),
            channel: client.create_channel(&connection).await?,
            lag_channel: None,
            connection,
            queue_type: QueueType::Stream,
            consumer: None,
            consumer_tag: ShortString::default(),
            max_prefetch,
            prefetch: max_prefetch,
            allowed_prefetch: max_prefetch,
            is_last_redelivered: false,
            taken_tag: 0,
            tag_before_consumer: 0,
            acknowledged_tag: 0,
            consuming_since: Instant::now(),
            seemed_empty: false,
        };

        // AMQP has no way to ask for the type. But all queues other than streams refuse an offset,
        // and name their type as they do.
        let Err(refusal) = subscription.try_consume(last_read).await else {
            return Ok(subscription);
        };
        if !is_invalid_argument(&refusal) {
            return Err(client.error(refusal));
        }

        // The refusal has closed the channel.
        subscription.channel = client.create_channel(&subscription.connection).await?;
        // A broker that allows only one channel leaves the lag to be counted in the journal.
        subscription.lag_channel = subscription.connection.create_channel().await.ok();
        if names_classic_queue(&refusal) {
            subscription.queue_type = QueueType::Classic;
        } else {
            // Only the first delivery shows how often it has been returned, so it comes alone.
            subscription.queue_type = QueueType::Quorum;
            subscription.prefetch = 1;
            subscription.allowed_prefetch = 1;
        }
        Ok(subscription)
    }

    /// Counts the messages that the queue has not yet delivered.
    pub(super) fn lag_probe(&self) -> Option<LagProbe> {
        let channel = self.lag_channel.clone()?;
        let name = self.queue.clone();
        Some(LagProbe::new(async move || {
            let queue = inspect_queue(&channel, &name).await;
            let messages = queue.map_err(Error::retryable)?.message_count();
            Ok(Lag::messages(messages.into()))
        }))
    }

    pub(super) fn is_consuming(&self) -> bool {
        self.consumer.is_some()
    }

    /// Starts a consumer. `last_read` matters only for a stream.
    pub(super) async fn consume(&mut self, last_read: Option<LastRead>) -> Result {
        let started = self.try_consume(last_read).await;
        started.map_err(|cause| self.client.error(cause))
    }

    async fn try_consume(&mut self, last_read: Option<LastRead>) -> lapin::Result<()> {
        let arguments = match self.queue_type {
            QueueType::Stream => consumer_arguments(last_read),
            QueueType::Classic | QueueType::Quorum => FieldTable::default(),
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
        self.tag_before_consumer = self.taken_tag;
        self.consuming_since = Instant::now();
        Ok(())
    }

    /// Checks and passes over the message at which a stream's consumer began. Returns `false` if
    /// the stream sends nothing, which means that it ends before that message.
    pub(super) async fn skip_last_read(
        &mut self,
        last_read: LastRead,
        on_loss: OnLoss,
    ) -> Result<bool> {
        let Some(consumer) = &mut self.consumer else {
            return Ok(true);
        };
        let Ok(first) = timeout(self.client.timeout(), Pin::new(consumer).peek()).await else {
            // Silence means something only if the broker answers another request.
            self.inspect_queue().await?;
            return Ok(false);
        };

        if let Some(Ok(first)) = first
            && last_read.check_first_delivery(first, self.client.endpoint(), on_loss)?
        {
            self.receive(Duration::ZERO, 1).await?;
        }
        Ok(true)
    }

    /// Waits for a delivery, and returns up to `max_count` of those that have arrived. It returns
    /// none if `wait_timeout` passes first.
    pub(super) async fn receive(
        &mut self,
        wait_timeout: Duration,
        max_count: usize,
    ) -> Result<Vec<Delivery>> {
        let mut deliveries = Vec::new();
        let Some(consumer) = &mut self.consumer else {
            return Ok(deliveries);
        };

        // A failure drops the deliveries that are collected here. They are not acknowledged, so the
        // broker sends them again.
        let mut bytes = 0;
        let mut ready = timeout(wait_timeout, consumer.next()).await.ok();
        while let Some(item) = ready {
            let delivery = match item {
                Some(Ok(delivery)) => delivery,
                Some(Err(cause)) => return Err(self.client.error(cause)),
                None => {
                    return Err(Error::retryable(format!(
                        "{} cancelled its consumer, as when a queue is deleted",
                        self.client.endpoint()
                    )));
                }
            };
            bytes += delivery.data.len();
            deliveries.push(delivery);
            if deliveries.len() >= max_count || bytes >= READ_BYTES {
                break;
            }
            ready = consumer.next().now_or_never();
        }

        self.is_last_redelivered = false;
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
            self.is_last_redelivered = returns > 0;
            if self.taken_tag == 0 && returns >= ISOLATE_AFTER_RETURNS {
                tracing::warn!(
                    "{endpoint} has had its first message given back {returns} times, and drops \
                     it at its delivery limit; a pipeline with a state folder keeps messages \
                     through its failures",
                    endpoint = self.client.endpoint()
                );
            }
        }
        self.taken_tag = last.delivery_tag;
        self.seemed_empty = false;
    }

    /// Whether the consumer should be replaced by one with a larger prefetch.
    pub(super) fn may_raise_prefetch(&self) -> bool {
        self.allowed_prefetch > self.prefetch
    }

    /// Whether more messages may follow that have been returned to the queue before.
    pub(super) fn is_redelivering(&self) -> bool {
        self.is_last_redelivered && !self.is_saturated()
    }

    /// Whether the consumer gets nothing more until it acknowledges.
    pub(super) fn is_saturated(&self) -> bool {
        // The deliveries of an earlier consumer do not count against this one's prefetch.
        let outstanding = self.taken_tag - self.acknowledged_tag.max(self.tag_before_consumer);
        outstanding >= u64::from(self.prefetch)
    }

    /// Whether more than half of the prefetch is used up.
    pub(super) fn needs_acknowledgement(&self) -> bool {
        self.unacknowledged_count() > u64::from(self.prefetch / 2)
    }

    pub(super) fn unacknowledged_count(&self) -> u64 {
        self.taken_tag - self.acknowledged_tag
    }

    /// Cancels the consumer, and returns what it had been sent. All deliveries stay unacknowledged,
    /// and none goes back to the queue.
    pub(super) async fn cancel(&mut self) -> Result<Vec<Delivery>> {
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
        let Ok(drained) = timeout(self.client.timeout(), drain).await else {
            let endpoint = self.client.endpoint();
            return Err(Error::retryable(format!("{endpoint} does not answer")));
        };
        drained.map_err(|cause| self.client.error(cause))?;

        self.note_taken(&deliveries);
        Ok(deliveries)
    }

    /// Acknowledges the delivery with this tag, and all before it.
    pub(super) async fn acknowledge(&mut self, tag: u64) -> Result {
        if tag > self.acknowledged_tag {
            self.channel
                .basic_ack(tag, BasicAckOptions { multiple: true })
                .await
                .map_err(|cause| self.client.error(cause))?;
            self.acknowledged_tag = tag;
        }
        Ok(())
    }

    async fn inspect_queue(&self) -> Result<Queue> {
        let inspected = inspect_queue(&self.channel, &self.queue).await;
        inspected.map_err(|cause| self.client.error(cause))
    }

    /// Whether the queue has seemed empty in two calls in a row. After one call, a delivery could
    /// still be on its way.
    pub(super) async fn is_empty(&mut self) -> Result<bool> {
        let queue = self.inspect_queue().await?;
        let seems_empty = match self.queue_type {
            // A quorum queue with no leader reports no messages and no consumers, although this
            // source is a consumer.
            QueueType::Classic | QueueType::Quorum => {
                queue.message_count() == 0 && queue.consumer_count() > 0
            }
            // A stream counts all messages that it holds, read or not. But once it has begun to
            // deliver, it sends what an acknowledgement allows before it answers the next request.
            QueueType::Stream if self.taken_tag > self.tag_before_consumer => true,
            // The count includes the broker's bookkeeping, which may be all that retention has
            // left. So only a long silence shows that there is nothing to deliver.
            QueueType::Stream => self.consuming_since.elapsed() >= self.client.timeout(),
        };

        let is_empty = self.seemed_empty && seems_empty;
        self.seemed_empty = seems_empty;
        Ok(is_empty)
    }

    /// Closes the connection in order. An acknowledgement gets no reply, but closing does, and so
    /// shows that the broker has them all. If it fails, the messages are delivered again.
    pub(super) async fn close(self) {
        let closing = async {
            self.channel.close(REPLY_SUCCESS, "OK".into()).await?;
            self.connection.close(REPLY_SUCCESS, "OK".into()).await
        };
        let _ = timeout(self.client.timeout(), closing).await;
    }
}
