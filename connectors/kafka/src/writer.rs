//! Produces to a topic: idempotently, and for exactly-once in transactions that follow each
//! checkpoint.
//!
//! librdkafka cannot take up another process's transaction, so none is left open across a
//! checkpoint. One that expires or is cut short is aborted and made again from the checkpoint's
//! copy of its messages.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::Mutex;
use rdkafka::{
    Offset,
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer},
};
use tejo_connectors::broker::{Broker, Confirmation, OnLoss, PendingCommit, Refused};
use tejo_core::{Error, Fence, Result, unblock};
use tejo_formats::Message;

use crate::{
    client::{BlockingDrop, Client, READ_UNCOMMITTED, Reader},
    errors::{LastError, code_of},
    headers::ID_HEADER,
    limits::{Limits, Refusal, stored_size},
    read_back,
    read_back::COMMIT_HEADER,
};

/// The bytes in a transaction: at first, at least, and at most. One message is always allowed.
const FIRST_TRANSACTION: usize = 2 << 20;
const SMALLEST_TRANSACTION: usize = 16 << 10;
const LARGEST_TRANSACTION: usize = 64 << 20;

pub(crate) struct Writer {
    client: Client,
    session: Option<Arc<BlockingDrop<Session>>>,
    /// The limits for the next session, with what the brokers' refusals have shown.
    learnt: Arc<Mutex<Limits>>,
    /// How many bytes the next transaction may have. Under a quota, a whole checkpoint's would
    /// expire every time.
    transaction_bytes: usize,
}

struct Session {
    client: Client,
    producer: FutureProducer<LastError>,
    /// For partitions and offsets. A quota on the producer does not hold up its connections.
    reader: Reader,
    limits: Limits,
}

/// A message that has been given to the producer.
struct InFlight {
    delivery: DeliveryFuture,
    size: usize,
    has_key: bool,
}

impl Client {
    /// How long the brokers let a transaction stay open.
    pub(crate) fn transaction_timeout(&self) -> Duration {
        let millis = self
            .user_setting("transaction.timeout.ms")
            .and_then(|millis| millis.parse().ok());
        Duration::from_millis(millis.unwrap_or(60_000))
    }
}

impl Session {
    fn open(
        client: Client,
        transactional_id: Option<&str>,
        learnt: &Mutex<Limits>,
    ) -> Result<Self> {
        let reader = client.reader(&[READ_UNCOMMITTED])?;
        // A new topic can be written once its partitions have leaders.
        client.offsets(&reader, client.partitions(&reader)?, Offset::End)?;
        let settings = client.settings()?;
        let limits = {
            let mut learnt = learnt.lock();
            if learnt.settings != settings {
                *learnt = Limits::new(&client, settings);
            }
            *learnt
        };
        let mut defaults = vec![
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
        ];
        // In a transaction, messages time out with it. Otherwise they must outlast the delays of a
        // quota.
        defaults.push(
            transactional_id.map_or(("message.timeout.ms", "120000"), |id| {
                ("transactional.id", id)
            }),
        );
        // `limits` judges the size of messages, so librdkafka's own limit is set to the highest
        // that it takes.
        let fixed = [
            ("message.max.bytes", "1000000000"),
            ("batch.size", &limits.batch_bytes.to_string()),
        ];
        let producer: FutureProducer<LastError> = client.create(&defaults, &fixed)?;
        if transactional_id.is_some() {
            // This fences earlier producers with the same id, and ends the transaction that one has
            // left open.
            let begun = producer.init_transactions(client.timeout());
            begun.map_err(|cause| client.failed("begin transactions on", &cause))?;
        }
        Ok(Self {
            client,
            producer,
            reader,
            limits,
        })
    }

    /// After a fatal error the producer drops its messages, and their own errors do not say why.
    fn write_failed(&self, cause: KafkaError) -> Error {
        let fatal = self
            .producer
            .client()
            .fatal_error()
            .map(|(code, _)| KafkaError::MessageProduction(code));
        self.client.failed("write to", &fatal.unwrap_or(cause))
    }

    /// Where each partition ends. This fails unless every partition's leader answers.
    fn ends(&self) -> Result<Vec<i64>> {
        self.client.offsets(
            &self.reader,
            self.client.partitions(&self.reader)?,
            Offset::End,
        )
    }

    /// A checkpoint may hold a message that was accepted under other limits. It is too late to make
    /// that a dead letter.
    fn check_held(&self, message: &Message<Bytes>) -> Result {
        let Some(Refusal { reason, remedy, .. }) = self.limits.refusal(message) else {
            return Ok(());
        };
        let endpoint = &self.client.endpoint;
        if self.client.options.lost == OnLoss::Fail {
            return Err(Error::permanent(format!(
                "{endpoint} refuses a message that is already in a checkpoint: {reason}; \
                 {remedy}, or add `lost=skip` to leave out such messages"
            )));
        }
        tracing::warn!("a message for {endpoint} is left out: {reason}");
        Ok(())
    }

    async fn enqueue(&self, message: &Message<Bytes>, tag: Option<&str>) -> Result<InFlight> {
        let mut record =
            FutureRecord::<[u8], [u8]>::to(self.client.topic()).payload(&message.value);
        record.key = message.key.as_deref();
        let given = message
            .headers
            .iter()
            .filter(|(name, _)| name != COMMIT_HEADER);
        let given = given.map(|(name, value)| (name.as_str(), &value[..]));
        let own = [(ID_HEADER, message.id.as_deref()), (COMMIT_HEADER, tag)];
        let own = own
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?.as_bytes())));
        for (key, value) in given.chain(own) {
            let headers = record.headers.take().unwrap_or_else(OwnedHeaders::new);
            record.headers = Some(headers.insert(Header {
                key,
                value: Some(value),
            }));
        }
        loop {
            match self.producer.send_result(record) {
                Ok(delivery) => {
                    return Ok(InFlight {
                        delivery,
                        size: stored_size(message),
                        has_key: message.key.is_some(),
                    });
                }
                Err((KafkaError::MessageProduction(Code::QueueFull), refused)) => record = refused,
                Err((cause, _)) => return Err(self.write_failed(cause)),
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    fn commit_transaction(&self) -> Result {
        // The producer's thread has yet to let go of the last reports, and committing would wait
        // 100 ms for that.
        let began = Instant::now();
        while self.producer.flush(Duration::ZERO).is_err()
            && began.elapsed() < Duration::from_millis(100)
        {
            std::thread::sleep(Duration::from_micros(200));
        }
        let committed = self.producer.commit_transaction(self.client.timeout());
        committed.map_err(|cause| self.client.failed("commit a transaction on", &cause))
    }
}

/// Waits until the brokers have all the messages. If they refuse one for its size or its key,
/// `learnt` is corrected.
async fn confirm(
    session: Arc<BlockingDrop<Session>>,
    sent: Vec<InFlight>,
    learnt: Arc<Mutex<Limits>>,
) -> Result {
    let client = &session.client;
    let mut failure = None;
    for InFlight {
        mut delivery,
        size,
        has_key,
    } in sent
    {
        let delivered = loop {
            if let Some(delivered) = (&mut delivery).now_or_never() {
                break delivered;
            }
            if let Ok(delivered) = tokio::time::timeout(client.timeout(), &mut delivery).await {
                break delivered;
            }
            // A quota is waited out, but brokers that are gone are reported.
            let session = session.clone();
            unblock(move || session.ends()).await?;
        };
        let cause = match delivered {
            Ok(Ok(_)) => continue,
            Ok(Err((cause, _))) => cause,
            Err(_) => KafkaError::Canceled,
        };
        match code_of(&cause) {
            Some(Code::MessageSizeTooLarge) => learnt.lock().learn_too_large(size),
            Some(Code::InvalidRecord) if !has_key && !session.limits.is_compacted => {
                learnt.lock().is_compacted = true
            }
            // One failure takes other messages with it, so the search for the cause goes on.
            Some(Code::PurgeQueue | Code::PurgeInflight | Code::InvalidRecord) => {
                failure.get_or_insert(cause);
                continue;
            }
            _ => return Err(session.write_failed(cause)),
        }
        return Err(Error::retryable(format!(
            "{} has stricter limits than it seemed: {cause}",
            client.endpoint
        )));
    }
    failure.map_or(Ok(()), |cause| Err(session.write_failed(cause)))
}

impl Writer {
    pub(crate) fn new(mut client: Client) -> Self {
        client.creates_topic = true;
        let endpoint = &client.endpoint;
        if client.user_setting("isolation.level").is_some() {
            tracing::warn!(
                "`kafka.isolation.level` has no effect on the sink {endpoint}, since it is for \
                 readers"
            );
        }
        let learnt = Arc::new(Mutex::new(Limits::new(&client, None)));
        Self {
            client,
            session: None,
            learnt,
            transaction_bytes: FIRST_TRANSACTION,
        }
    }

    fn session(&self) -> Result<Arc<BlockingDrop<Session>>> {
        self.session.clone().ok_or_else(|| self.client.not_open())
    }

    /// Sends the messages that the topic takes.
    ///
    /// `tag` gives the value of [`COMMIT_HEADER`] for the message with this index, if it is to have
    /// one.
    async fn produce(
        &self,
        messages: &[Message<Bytes>],
        tag: impl Fn(usize) -> Option<String>,
    ) -> Result<Confirmation> {
        let session = self.session()?;
        let mut sent = Vec::with_capacity(messages.len());
        let mut refused = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            if let Some(reason) = self.refusal(message) {
                refused.push(Refused::new(index, reason));
                continue;
            }
            match session.enqueue(message, tag(index).as_deref()).await {
                Ok(in_flight) => sent.push(in_flight),
                // A producer takes no more once its transaction has failed. An earlier delivery
                // then says why.
                Err(error) => {
                    return confirm(session, sent, self.learnt.clone())
                        .await
                        .and(Err(error));
                }
            }
            tokio::task::coop::consume_budget().await;
        }
        let confirmed = confirm(session, sent, self.learnt.clone());
        Ok(Box::pin(async move { confirmed.await.map(|()| refused) }))
    }

    async fn transact(&self, pending: &PendingCommit, range: Range<usize>) -> Result {
        let session = self.session()?;
        let messages = &pending.messages[range.clone()];
        messages
            .iter()
            .try_for_each(|message| session.check_held(message))?;
        let begun = session.producer.begin_transaction();
        begun.map_err(|cause| self.client.failed("begin a transaction on", &cause))?;
        let tag = |index| Some(read_back::tag(pending, range.start + index, range.end));
        self.produce(messages, tag).await?.await?;
        unblock(move || session.commit_transaction()).await
    }

    /// Aims at transactions that take a tenth of their timeout. They grow slowly, because a quota
    /// allows a burst.
    fn resize_transactions(&mut self, bytes: usize, took: Duration, is_committed: bool) {
        let aim = self.client.transaction_timeout() / 10;
        let next = if took > aim {
            (bytes as f64 * aim.div_duration_f64(took)) as usize
        } else if is_committed {
            self.transaction_bytes.max(2 * bytes)
        } else {
            self.transaction_bytes
        };
        self.transaction_bytes = next.clamp(SMALLEST_TRANSACTION, LARGEST_TRANSACTION);
    }
}

impl Broker for Writer {
    const EXACTLY_ONCE: bool = true;

    async fn connect(&mut self, writer: Option<&str>) -> Result {
        self.session = None;
        let client = self.client.clone();
        let learnt = self.learnt.clone();
        let id = writer.map(|writer| format!("tejo-{writer}"));
        let session =
            unblock(move || Session::open(client, id.as_deref(), &learnt).map(BlockingDrop::new))
                .await?;
        self.session = Some(Arc::new(session));
        Ok(())
    }

    fn refusal(&self, message: &Message<Bytes>) -> Option<String> {
        let Refusal {
            reason,
            remedy,
            prevention,
        } = self.session.as_ref()?.limits.refusal(message)?;
        Some(format!(
            "{endpoint} would refuse it: {reason}; {remedy}, start the pipeline again, and send \
             the record in anew",
            endpoint = self.client.endpoint,
            remedy = prevention.unwrap_or(remedy)
        ))
    }

    async fn send(&mut self, messages: &[Message<Bytes>], _: &str) -> Result<Confirmation> {
        self.produce(messages, |_| None).await
    }

    async fn end_offsets(&mut self) -> Result<Vec<i64>> {
        let session = self.session()?;
        unblock(move || session.ends()).await
    }

    /// The transactional id fences: a producer that has been fenced must connect again, and then
    /// looks before it repeats.
    async fn commit(&mut self, pending: &PendingCommit, is_repeat: bool, _: &Fence) -> Result {
        let is_compacted = self.session()?.limits.is_compacted;
        let mut start = if is_repeat {
            read_back::committed(&self.client, pending, is_compacted).await?
        } else {
            0
        };
        while start < pending.messages.len() {
            let mut end = start;
            let mut bytes = 0;
            while bytes < self.transaction_bytes && end < pending.messages.len() {
                bytes += stored_size(&pending.messages[end]);
                end += 1;
            }
            let began = Instant::now();
            let committed = self.transact(pending, start..end).await;
            self.resize_transactions(bytes, began.elapsed(), committed.is_ok());
            committed?;
            start = end;
        }
        Ok(())
    }
}
