//! Reads a classic queue, a quorum queue or a stream.
//!
//! # Invariants
//!
//! - A delivery is acknowledged only in `commit`, and only on the channel that it came on.
//! - The source does not consume beside an earlier connection of its own that the broker still
//!   takes for alive. That connection's deliveries would come back after later ones, and be late.
//! - A message whose id and body were seen recently is acknowledged, but not emitted.

mod message;
mod stream;
mod subscription;

use std::time::Duration;

use lapin::{Connection, message::Delivery, types::ShortString};
use message::to_message;
use serde::{Deserialize, Serialize};
use stream::LastRead;
use subscription::{QueueType, Subscription};
use tejo_connectors::broker::{ConnectionSettings, OnLoss, unique_id};
use tejo_core::{Error, LagProbe, Outbox, Result, Source, SourceStatus};
use tejo_formats::Chunk;
use tokio::time::{Instant, sleep};

use crate::{
    client::{Client, IfMissing},
    options::SourceOptions,
    protocol::{inspect_queue, short_string},
};

/// The heartbeat of a source in a cluster. It is short because the broker keeps a lost node's
/// deliveries until it takes that node for dead.
const CLUSTER_HEARTBEAT_SECONDS: u16 = 2;

/// How long a read waits for a delivery while there is something to acknowledge or to check.
const RECEIVE_TIMEOUT: Duration = Duration::from_millis(50);

/// Replaces [`RECEIVE_TIMEOUT`] while no delivery can come before an acknowledgement.
const SATURATED_TIMEOUT: Duration = Duration::from_millis(1);

/// How often the broker is asked whether an earlier consumer is gone.
const CONSUMER_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct QueueSource {
    client: Client,
    queue: ShortString,
    prefetch: u16,
    on_loss: OnLoss,
    ends_when_empty: bool,
    subscription: Option<Subscription>,
    /// Whether `open` has succeeded in this process. A queue that goes missing after that is not
    /// declared anew, which would hide that its messages are gone.
    was_open: bool,
    /// Whether this source is taken to be the queue's only consumer. Any other is then likely to be
    /// its own predecessor.
    is_sole_consumer: bool,
    position: QueuePosition,
    /// Whether the source has ended or been stopped, and takes no more deliveries.
    is_finished: bool,
}

/// How far a source has read.
// Stored checkpoints know the type and two fields by other names.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename = "Position")]
pub(crate) struct QueuePosition {
    /// Identifies the channel, because deliveries are numbered anew on each.
    #[serde(rename = "channel")]
    channel_id: String,
    /// The tag of the last delivery that was taken.
    #[serde(rename = "number")]
    delivery_tag: u64,
    /// The last message, if the queue is a stream.
    #[serde(default, deserialize_with = "tejo_core::engine::added_field")]
    last_read: Option<LastRead>,
}

impl QueueSource {
    pub(crate) fn new(
        settings: ConnectionSettings,
        options: &SourceOptions,
        ends_when_empty: bool,
        is_clustered: bool,
    ) -> Result<Self> {
        let mut client = Client::new(settings);
        if is_clustered {
            client.heartbeat_seconds = CLUSTER_HEARTBEAT_SECONDS;
        }
        let queue = short_string("queue", &options.queue)?;
        let Ok(prefetch) = u16::try_from(options.prefetch.get()) else {
            return Err(Error::usage(format!(
                "the prefetch of {} is over 65535; lower it",
                client.endpoint()
            )));
        };

        Ok(Self {
            client,
            queue,
            prefetch,
            on_loss: options.lost,
            ends_when_empty,
            subscription: None,
            was_open: false,
            // In a cluster, even the first `open` may follow a consumer on a node that was lost.
            is_sole_consumer: is_clustered,
            position: QueuePosition::default(),
            is_finished: false,
        })
    }

    fn subscription(&mut self) -> Result<&mut Subscription> {
        let subscription = self.subscription.as_mut();
        subscription.ok_or_else(|| self.client.not_open())
    }

    fn queue_type(&self) -> Option<QueueType> {
        Some(self.subscription.as_ref()?.queue_type)
    }

    /// Advances the position past the deliveries, and puts those that are no duplicates into `out`.
    fn emit(&mut self, deliveries: Vec<Delivery>, out: &mut Outbox<Chunk>) {
        let Some(last) = deliveries.last() else {
            return;
        };
        self.position.delivery_tag = last.delivery_tag;
        if self.queue_type() == Some(QueueType::Stream) {
            self.position.last_read = LastRead::of(last);
        }

        let mut messages = Vec::with_capacity(deliveries.len());
        for delivery in deliveries {
            let message = to_message(delivery);
            // The body counts too, so that a producer whose ids are not unique loses nothing by it.
            let is_new = match &message.id {
                Some(id) => out.is_new(&[id.as_bytes(), &message.value]),
                None => true,
            };
            if is_new {
                messages.push(message);
            }
        }
        Chunk::push_messages(messages, out);
    }

    /// Waits until the broker has dropped this source's earlier consumer.
    ///
    /// A consumer that is still there after the broker would have dropped a silent one is somebody
    /// else's. The next `open` then does not wait.
    async fn await_predecessor(&mut self, connection: &Connection) -> Result {
        let channel = self.client.create_channel(connection).await?;
        let max_wait_seconds = 3 * u64::from(self.client.heartbeat_seconds) + 2;
        let deadline = Instant::now() + Duration::from_secs(max_wait_seconds);
        loop {
            let queue = inspect_queue(&channel, &self.queue)
                .await
                .map_err(|cause| self.client.error(cause))?;
            let has_no_consumer = queue.consumer_count() == 0;
            if has_no_consumer || !self.is_sole_consumer || Instant::now() > deadline {
                self.is_sole_consumer = has_no_consumer;
                return Ok(());
            }
            sleep(CONSUMER_POLL_INTERVAL).await;
        }
    }

    /// Has a stream's new consumer go on after the last message that was read.
    async fn resume_stream(&mut self) -> Result {
        let Some(last_read) = self.position.last_read else {
            return Ok(());
        };
        let on_loss = self.on_loss;
        let subscription = self.subscription()?;
        if subscription.skip_last_read(last_read, on_loss).await? {
            self.position.delivery_tag = subscription.taken_tag;
            return Ok(());
        }

        let problem = format!(
            "{endpoint} ends before offset {offset}, which was read from it",
            endpoint = self.client.endpoint(),
            offset = last_read.offset
        );
        if self.was_open {
            return Err(Error::retryable(format!(
                "{problem}; its replica is behind, or it was declared anew"
            )));
        }
        Err(Error::state_mismatch(format!(
            "{problem}, as when a stream is declared anew; give the stream that was read"
        )))
    }

    /// Starts a consumer, if this is the first read or the first after a pause.
    async fn ensure_consuming(&mut self) -> Result {
        let last_read = self.position.last_read;
        let subscription = self.subscription()?;
        if subscription.is_consuming() {
            return Ok(());
        }
        subscription.consume(last_read).await?;
        self.resume_stream().await
    }

    /// Replaces a quorum queue's consumer by one with a larger prefetch, once that is safe.
    ///
    /// The broker takes back, and counts, the deliveries that are under way when a consumer is
    /// cancelled. A saturated consumer has none under way.
    async fn raise_prefetch(&mut self, out: &mut Outbox<Chunk>) -> Result {
        let deadline = Instant::now() + RECEIVE_TIMEOUT;
        while self.subscription()?.may_raise_prefetch() && Instant::now() < deadline {
            let subscription = self.subscription()?;
            if subscription.is_saturated() {
                self.pause(out).await?;
                return self.subscription()?.consume(None).await;
            }
            let deliveries = subscription.receive(RECEIVE_TIMEOUT, usize::MAX).await?;
            self.emit(deliveries, out);
        }
        Ok(())
    }

    /// Takes all messages that a quorum queue delivers again, however slow the pipeline is. They
    /// are then in the journal at once, and another crash does not count against them.
    async fn take_redelivered(&mut self, out: &mut Outbox<Chunk>) -> Result {
        while self.subscription()?.is_redelivering() {
            let subscription = self.subscription()?;
            let deliveries = subscription.receive(RECEIVE_TIMEOUT, usize::MAX).await?;
            self.emit(deliveries, out);
        }
        Ok(())
    }
}

impl Source for QueueSource {
    type Record = Chunk;
    type Position = QueuePosition;

    async fn open(&mut self, resume: Option<QueuePosition>) -> Result {
        self.subscription = None;
        let resume = resume.unwrap_or_default();
        let if_missing = if self.was_open {
            IfMissing::Fail
        } else {
            IfMissing::Declare
        };

        let connection = self.client.connect().await?;
        self.client
            .ensure_queue(&connection, &self.queue, if_missing)
            .await?;
        self.await_predecessor(&connection).await?;
        let subscription = Subscription::open(
            &self.client,
            connection,
            &self.queue,
            self.prefetch,
            resume.last_read,
        )
        .await?;

        let is_stream = subscription.queue_type == QueueType::Stream;
        if is_stream && resume.last_read.is_none() && resume.delivery_tag > 0 {
            tracing::warn!(
                "{endpoint} is a stream and the saved state has no offset in it, so it is read \
                 from its oldest message",
                endpoint = self.client.endpoint()
            );
        }
        self.subscription = Some(subscription);
        self.position = QueuePosition {
            channel_id: unique_id(),
            delivery_tag: 0,
            last_read: resume.last_read.filter(|_| is_stream),
        };

        self.resume_stream().await?;
        self.was_open = true;
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<Chunk>) -> Result<SourceStatus> {
        let ends_when_empty = self.ends_when_empty;
        self.ensure_consuming().await?;

        // `commit` is called only between reads. So a read may wait without limit only if there is
        // nothing to acknowledge, and no end of the queue to look for.
        let subscription = self.subscription()?;
        let wait_timeout = if subscription.is_saturated() {
            SATURATED_TIMEOUT
        } else if subscription.unacknowledged_count() == 0 && !ends_when_empty {
            Duration::MAX
        } else {
            RECEIVE_TIMEOUT
        };
        let max_count = Chunk::messages_wanted(out);
        let deliveries = subscription.receive(wait_timeout, max_count).await?;
        let may_be_at_end = ends_when_empty && deliveries.is_empty();

        self.emit(deliveries, out);
        self.raise_prefetch(out).await?;
        self.take_redelivered(out).await?;

        // The source ends only when all deliveries are acknowledged.
        let subscription = self.subscription()?;
        let is_all_acknowledged = subscription.unacknowledged_count() == 0;
        if subscription.needs_acknowledgement() || (may_be_at_end && !is_all_acknowledged) {
            out.await_commit();
        }
        self.is_finished =
            ends_when_empty && is_all_acknowledged && subscription.is_empty().await?;
        if self.is_finished {
            return Ok(SourceStatus::End);
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) -> QueuePosition {
        self.position.clone()
    }

    async fn commit(&mut self, safe: QueuePosition) -> Result {
        // On a later channel, the same tags stand for other deliveries, which may not be safe yet.
        if safe.channel_id != self.position.channel_id {
            return Ok(());
        }
        let Some(subscription) = &mut self.subscription else {
            return Ok(());
        };
        subscription.acknowledge(safe.delivery_tag).await?;

        let is_last_commit = self.is_finished && safe.delivery_tag == self.position.delivery_tag;
        if is_last_commit && let Some(subscription) = self.subscription.take() {
            subscription.close().await;
        }
        Ok(())
    }

    /// Cancels the consumer and emits what it had been sent, so that no delivery waits for the
    /// broker's consumer timeout.
    async fn pause(&mut self, out: &mut Outbox<Chunk>) -> Result {
        let Some(subscription) = &mut self.subscription else {
            return Ok(());
        };
        let deliveries = subscription.cancel().await?;
        self.emit(deliveries, out);
        Ok(())
    }

    /// Deliveries that were not taken go back to the queue when the channel closes. A quorum queue
    /// would count them as failed, so all that it has sent are taken.
    async fn stop(&mut self, out: &mut Outbox<Chunk>) -> Result {
        self.is_finished = true;
        if self.queue_type() == Some(QueueType::Quorum)
            && let Err(cause) = self.pause(out).await
        {
            tracing::warn!("{cause}; the messages that it had sent go back to the queue");
        }
        Ok(())
    }

    fn rewinds(&self) -> bool {
        false
    }

    fn lag_probe(&self) -> Option<LagProbe> {
        self.subscription.as_ref()?.lag_probe()
    }

    fn partitions(&self) -> Vec<String> {
        vec![self.client.endpoint().to_string()]
    }
}
