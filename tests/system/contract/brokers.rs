//! Fixtures of RabbitMQ, Redis and Kafka. Each has a server of its own, since it takes that away.

use std::path::Path;

use lapin::{BasicProperties, options::BasicGetOptions};
use rdkafka::{
    Message as _,
    producer::{BaseProducer, BaseRecord, Producer},
};
use tejo::connector::contract::{Claim, Fixture, Guarantee};

use crate::{
    kafka::{cluster::Kafka, topic::Topic},
    servers::{Rabbit, Redis},
    support::ms,
};

pub struct RabbitQueue {
    rabbit: Rabbit,
    /// The number of the newest queue.
    queue_number: usize,
    /// It gives each message its id.
    messages_sent: usize,
    /// The messages that have been taken out of the newest queue.
    taken: Vec<Vec<u8>>,
}

impl RabbitQueue {
    pub fn start() -> Self {
        Self {
            rabbit: Rabbit::start(1_800_000),
            queue_number: 0,
            messages_sent: 0,
            taken: Vec::new(),
        }
    }

    fn queue(&self) -> String {
        format!("q{}", self.queue_number)
    }

    fn declare_next(&mut self) -> String {
        self.queue_number += 1;
        self.taken.clear();
        self.rabbit.declare(&self.queue(), "classic", &[])
    }
}

impl Fixture for RabbitQueue {
    fn source(&mut self, _: &Path) -> Option<Claim> {
        Some(Claim::new(self.declare_next(), Guarantee::ExactlyOnce))
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        const PERSISTENT: u8 = 2;

        let queue = self.queue();
        self.rabbit.on_channel(async |channel| {
            channel.confirm_select(Default::default()).await?;
            let mut confirms = Vec::new();
            for message in messages {
                self.messages_sent += 1;
                let properties = BasicProperties::default()
                    .with_delivery_mode(PERSISTENT)
                    .with_message_id(self.messages_sent.to_string().into());
                let options = Default::default();
                let key = queue.as_str().into();
                let publish = channel.basic_publish("".into(), key, options, message, properties);
                confirms.push(publish.await?);
            }
            for confirm in confirms {
                assert!(confirm.await?.is_ack());
            }
            Ok(())
        });
    }

    fn sink(&mut self, _: &Path) -> Option<Claim> {
        Some(Claim::new(self.declare_next(), Guarantee::AtLeastOnce))
    }

    fn received(&mut self) -> Vec<Vec<u8>> {
        let queue = self.queue();
        self.rabbit.on_channel(async |channel| {
            let options = BasicGetOptions { no_ack: true };
            while let Some(message) = channel.basic_get(queue.as_str().into(), options).await? {
                self.taken.push(message.delivery.data);
            }
            Ok(())
        });
        self.taken.clone()
    }

    fn outage(&mut self, meanwhile: impl FnOnce()) {
        self.rabbit.be_away_during(meanwhile);
    }
}

#[derive(Clone, Copy)]
pub enum RedisType {
    List,
    Stream,
}

pub struct RedisKey {
    redis: Redis,
    key_type: RedisType,
}

impl RedisKey {
    const KEY: &str = "records";

    pub fn start(key_type: RedisType) -> Self {
        Self {
            redis: Redis::start(),
            key_type,
        }
    }

    fn emptied(&self) -> Claim {
        self.redis.ask::<()>("FLUSHALL");
        let options = match self.key_type {
            RedisType::List => format!("list={}", Self::KEY),
            RedisType::Stream => format!("stream={}&field=data", Self::KEY),
        };
        let endpoint = format!("{}?{options}", self.redis.url);
        Claim::new(endpoint, Guarantee::ExactlyOnce)
    }
}

impl Fixture for RedisKey {
    fn source(&mut self, _: &Path) -> Option<Claim> {
        Some(self.emptied())
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        let mut commands = redis::pipe();
        for message in messages {
            match self.key_type {
                RedisType::List => commands.cmd("RPUSH").arg(Self::KEY),
                RedisType::Stream => commands.cmd("XADD").arg(&[Self::KEY, "*", "data"]),
            };
            commands.arg(message);
        }
        let mut connection = self.redis.connection().unwrap();
        commands.exec(&mut connection).unwrap();
    }

    fn sink(&mut self, _: &Path) -> Option<Claim> {
        Some(self.emptied())
    }

    fn received(&mut self) -> Vec<Vec<u8>> {
        let key = Self::KEY;
        if let RedisType::List = self.key_type {
            return self.redis.ask(&format!("LRANGE {key} 0 -1"));
        }
        let entries: Vec<redis::Value> = self.redis.ask(&format!("XRANGE {key} - +"));
        let value_of = |entry| {
            let (_id, (_field, value)): (String, (String, Vec<u8>)) =
                redis::from_redis_value(entry).unwrap();
            value
        };
        entries.into_iter().map(value_of).collect()
    }

    fn outage(&mut self, meanwhile: impl FnOnce()) {
        self.redis.be_away_during(meanwhile);
    }
}

pub struct KafkaTopic {
    /// It is dropped first, while its broker still runs.
    producer: BaseProducer,
    topic: Topic,
}

impl KafkaTopic {
    pub fn start() -> Self {
        let kafka = Kafka::of_brokers(1);
        Self {
            producer: Self::producer(&kafka),
            topic: Topic::unmade(&kafka),
        }
    }

    fn producer(kafka: &Kafka) -> BaseProducer {
        let mut config = kafka.config();
        config.set("enable.idempotence", "true").create().unwrap()
    }

    fn create_next(&mut self) -> Claim {
        self.topic = Topic::new(&self.topic.kafka, 1, &[]);
        let endpoint = self.topic.url() + "?timeout=5s";
        Claim::new(endpoint, Guarantee::ExactlyOnce)
    }
}

impl Fixture for KafkaTopic {
    fn source(&mut self, _: &Path) -> Option<Claim> {
        Some(self.create_next())
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        for message in messages {
            let record = BaseRecord::<(), _>::to(&self.topic.name).payload(message);
            self.producer.send(record).unwrap();
        }
        self.producer.flush(ms(120_000)).unwrap();
    }

    fn sink(&mut self, _: &Path) -> Option<Claim> {
        Some(self.create_next())
    }

    fn received(&mut self) -> Vec<Vec<u8>> {
        let messages = self.topic.messages();
        let payloads = messages.iter().filter_map(|message| message.payload());
        payloads.map(<[u8]>::to_vec).collect()
    }

    fn outage(&mut self, meanwhile: impl FnOnce()) {
        let kafka = &self.topic.kafka;
        kafka.kill(1);
        meanwhile();
        kafka.restart(1);
        // The old producer may have backed off for seconds.
        self.producer = Self::producer(kafka);
    }
}
