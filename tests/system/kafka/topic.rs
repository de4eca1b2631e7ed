//! A topic of a test's own, written and read with plain clients, not with Tejo.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use rdkafka::{
    Message as _, Offset, TopicPartitionList,
    admin::{
        AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
        TopicReplication,
    },
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode},
    message::OwnedMessage,
    producer::{BaseProducer, BaseRecord, Producer},
};

use super::cluster::Kafka;
use crate::support::*;

/// Names and values of a topic's settings.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// The cleaner compacts such a topic as soon as another message has come.
pub const COMPACTED: Settings = &[
    ("cleanup.policy", "compact"),
    ("segment.ms", "50"),
    ("min.cleanable.dirty.ratio", "0"),
];

pub struct Topic {
    pub kafka: Arc<Kafka>,
    /// No topic's name is a prefix of another's.
    pub name: String,
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(future)
}

fn patiently() -> AdminOptions {
    AdminOptions::new().operation_timeout(Some(ms(50_000)))
}

impl Topic {
    /// A name that the brokers do not have yet.
    pub fn unmade(kafka: &Arc<Kafka>) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self {
            kafka: kafka.clone(),
            name: format!("t{:04}", COUNT.fetch_add(1, Relaxed)),
        }
    }

    pub fn new(kafka: &Arc<Kafka>, partitions: i32, settings: Settings) -> Self {
        let topic = Self::unmade(kafka);
        topic.create(partitions, settings);
        topic
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.kafka.config().create().unwrap()
    }

    /// Every broker gets a replica.
    pub fn create(&self, partitions: i32, settings: Settings) {
        self.create_with(
            partitions,
            TopicReplication::Fixed(self.kafka.broker_count() as i32),
            settings,
        );
    }

    pub fn create_with(&self, partitions: i32, replicas: TopicReplication<'_>, settings: Settings) {
        let topic = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(&self.name, partitions, replicas)
        };
        block_on(self.admin().create_topics([&topic], &patiently()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.await_partitions(partitions as usize);
    }

    fn await_partitions(&self, count: usize) {
        wait_until("the partitions have leaders", || {
            self.try_offsets("read_uncommitted", Offset::End)
                .is_some_and(|ends| ends.len() == count)
        });
    }

    /// Deletes it, and makes an empty one of the same name.
    pub fn make_anew(&self, partitions: i32, settings: Settings) {
        block_on(self.admin().delete_topics(&[&self.name], &patiently()))
            .unwrap()
            .remove(0)
            .unwrap();
        wait_until("the topic is gone", || {
            self.try_offsets("read_uncommitted", Offset::End).is_none()
        });
        self.create(partitions, settings);
    }

    pub fn grow_to(&self, partitions: usize) {
        let request = NewPartitions::new(&self.name, partitions);
        block_on(self.admin().create_partitions([&request], &patiently()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.await_partitions(partitions);
    }

    /// All other settings go back to their defaults.
    pub fn configure(&self, name: &str, value: &str) {
        let admin = self.admin();
        let change = AlterConfig::new(ResourceSpecifier::Topic(&self.name)).set(name, value);
        block_on(admin.alter_configs([&change], &patiently()))
            .unwrap()
            .remove(0)
            .unwrap();
        wait_until("the setting holds", || {
            let found = block_on(admin.describe_configs([&change.specifier], &patiently()))
                .unwrap()
                .remove(0)
                .unwrap();
            found.get(name).unwrap().value.as_deref() == Some(value)
        });
    }

    /// Has retention delete all that it holds.
    pub fn expire(&self) {
        self.configure("retention.ms", "1");
        wait_until("retention has emptied it", || {
            self.offsets("read_uncommitted", Offset::Beginning) == self.ends()
        });
        self.configure("retention.ms", "-1");
    }

    /// Writes messages with the key `filler` until the cleaner has removed the first partition's
    /// message at `offset`.
    pub fn compact_away(&self, offset: i64) {
        wait_until("the topic is compacted", || {
            self.send([BaseRecord::to(&self.name)
                .partition(0)
                .key("filler")
                .payload("")]);
            !self
                .messages()
                .iter()
                .any(|message| message.partition() == 0 && message.offset() == offset)
        });
    }

    pub fn url(&self) -> String {
        format!("kafka://{}/{}", self.kafka.addresses(), self.name)
    }

    /// For a user who logs in at this port.
    pub fn url_at(&self, user: &str, port: u16) -> String {
        format!("kafka://{user}:{PASSWORD}@127.0.0.1:{port}/{}", self.name)
    }

    pub fn url_for(&self, user: &str) -> String {
        self.url_at(user, self.kafka.ports.login)
    }

    pub fn allow(&self, user: &str, operations: &[&str]) {
        self.kafka
            .allow(user, operations, &format!("--topic {}", self.name));
    }

    pub fn send<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, str, str>>) {
        let producer: BaseProducer = self
            .kafka
            .config()
            .set("enable.idempotence", "true")
            .create()
            .unwrap();
        for record in records {
            producer.send(record).unwrap();
        }
        producer.flush(ms(120_000)).unwrap();
    }

    /// Each line becomes a message without a key.
    pub fn produce(&self, partition: i32, lines: &str) {
        self.send(lines.lines().map(|line| {
            BaseRecord::to(&self.name)
                .partition(partition)
                .payload(line)
        }));
    }

    /// Sends the records in a transaction, and leaves that open.
    pub fn begin_with<'a>(
        &self,
        records: impl IntoIterator<Item = BaseRecord<'a, str, str>>,
    ) -> Transaction {
        let mut config = self.kafka.config();
        config
            .set("transactional.id", format!("other-{}", self.name))
            .set("transaction.timeout.ms", "600000");
        let producer: BaseProducer = config.create().unwrap();
        producer.init_transactions(ms(120_000)).unwrap();
        producer.begin_transaction().unwrap();
        for record in records {
            producer.send(record).unwrap();
        }
        producer.flush(ms(120_000)).unwrap();
        Transaction { producer }
    }

    /// Sends lines to the first partition in a transaction, and leaves that open.
    pub fn begin(&self, lines: &str) -> Transaction {
        self.begin_with(
            lines
                .lines()
                .map(|line| BaseRecord::to(&self.name).partition(0).payload(line)),
        )
    }

    fn try_offsets(&self, isolation: &str, end: Offset) -> Option<Vec<i64>> {
        let reader: BaseConsumer = self
            .kafka
            .config()
            .set("isolation.level", isolation)
            .create()
            .unwrap();
        let metadata = reader.fetch_metadata(Some(&self.name), ms(2000)).ok()?;
        let mut list = TopicPartitionList::new();
        for partition in 0..metadata.topics().first()?.partitions().len() {
            list.add_partition_offset(&self.name, partition as i32, end)
                .unwrap();
        }
        let found = reader.offsets_for_times(list, ms(2000)).ok()?;
        found
            .elements()
            .iter()
            .map(|element| element.offset().to_raw().filter(|offset| *offset >= 0))
            .collect()
    }

    fn offsets(&self, isolation: &str, end: Offset) -> Vec<i64> {
        let mut offsets = None;
        wait_until("the offsets are listed", || {
            offsets = self.try_offsets(isolation, end);
            offsets.is_some()
        });
        offsets.unwrap()
    }

    pub fn ends(&self) -> Vec<i64> {
        self.offsets("read_uncommitted", Offset::End)
    }

    pub fn has_open_transaction(&self) -> bool {
        let ends = self.ends();
        self.offsets("read_committed", Offset::End)
            .iter()
            .zip(&ends)
            .any(|(stable, end)| stable < end)
    }

    fn read(&self, isolation: &str) -> Vec<OwnedMessage> {
        let mut config = self.kafka.config();
        config
            .set("group.id", "test")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true");
        config
            .set("isolation.level", isolation)
            .set("fetch.wait.max.ms", "10");
        let reader: BaseConsumer = config.create().unwrap();
        let mut unread: HashSet<_> = (0..self.ends().len() as i32).collect();
        let mut list = TopicPartitionList::new();
        for partition in &unread {
            list.add_partition_offset(&self.name, *partition, Offset::Beginning)
                .unwrap();
        }
        reader.assign(&list).unwrap();
        let mut messages = Vec::new();
        while !unread.is_empty() {
            match reader.poll(ms(120_000)).expect("the topic gives nothing") {
                Ok(message) => messages.push(message.detach()),
                Err(KafkaError::PartitionEOF(partition)) => drop(unread.remove(&partition)),
                Err(KafkaError::MessageConsumption(RDKafkaErrorCode::BrokerTransportFailure)) => {}
                Err(cause) => panic!("{cause}"),
            }
        }
        messages
    }

    /// What a `read_committed` reader gets, once no transaction is open. Markers are written after
    /// a commit has returned.
    pub fn messages(&self) -> Vec<OwnedMessage> {
        wait_until("no transaction is open", || !self.has_open_transaction());
        self.read("read_committed")
    }

    /// How many messages were aborted.
    pub fn aborted(&self) -> usize {
        let committed = self.messages().len();
        self.read("read_uncommitted").len() - committed
    }

    /// The values of [`messages`](Self::messages) that are not empty, each on a line.
    pub fn lines(&self) -> String {
        let messages = self.messages();
        let values = messages
            .iter()
            .filter_map(|message| message.payload_view::<str>())
            .map(Result::unwrap);
        values
            .filter(|value| !value.is_empty())
            .map(|value| format!("{value}\n"))
            .collect()
    }

    /// The offset that a group has committed.
    pub fn committed(&self, group: &str, partition: i32) -> Option<i64> {
        let reader: BaseConsumer = self.kafka.config().set("group.id", group).create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.name, partition);
        let found = reader.committed_offsets(list, ms(10_000)).ok()?;
        found.elements()[0]
            .offset()
            .to_raw()
            .filter(|offset| *offset >= 0)
    }
}

pub struct Transaction {
    producer: BaseProducer,
}

impl Transaction {
    pub fn commit(self) {
        self.producer.commit_transaction(ms(120_000)).unwrap();
    }

    pub fn abort(self) {
        self.producer.abort_transaction(ms(120_000)).unwrap();
    }
}
