//! Topics on librdkafka's mock cluster, which speaks the protocol on real sockets.
//!
//! It shows aborted messages to readers, so these tests hold only if nothing is ever produced twice.

use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    mocking::MockCluster,
    producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer},
    types::{RDKafkaApiKey as Api, RDKafkaRespErr as Fault},
};
use serde_json::{Value, json};
use tejo::{
    io::{Message, read_messages, write_messages},
    prelude::*,
};

use crate::{crashes::kill_repeatedly, servers::*, support::*};

struct Kafka(MockCluster<'static, DefaultProducerContext>);

impl Kafka {
    fn with(topics: &[(&str, i32)]) -> Self {
        let cluster = MockCluster::new(2).unwrap();
        topics.iter().for_each(|(topic, partitions)| cluster.create_topic(topic, *partitions, 1).unwrap());
        Self(cluster)
    }

    fn url(&self, topic: &str) -> String {
        format!("kafka://{}/{topic}", self.0.bootstrap_servers())
    }

    fn config(&self) -> ClientConfig {
        ClientConfig::from_iter([("bootstrap.servers".to_owned(), self.0.bootstrap_servers())])
    }

    fn produce(&self, topic: &str, partition: i32, lines: &str) {
        let producer: BaseProducer = self.config().create().unwrap();
        lines
            .lines()
            .for_each(|line| producer.send(BaseRecord::<(), _>::to(topic).partition(partition).payload(line)).unwrap());
        producer.flush(ms(60_000)).unwrap();
    }

    fn messages(&self, topic: &str) -> Vec<Message<Value>> {
        let pipeline = Pipeline::new("reader").fail_on_dead_letter();
        let out = pipeline.source("in", read_messages(self.url(topic) + "?until=empty").unwrap()).collect("out");
        pipeline.run().unwrap();
        out.take()
    }

    fn committed(&self, group: &str, topic: &str, partition: i32) -> Offset {
        let (reader, mut list) =
            (self.config().set("group.id", group).create::<BaseConsumer>().unwrap(), TopicPartitionList::new());
        list.add_partition(topic, partition);
        reader.committed_offsets(list, ms(60_000)).unwrap().elements()[0].offset()
    }
}

fn readings(station: &str, times: impl Iterator<Item = i64>) -> String {
    times
        .map(|time| {
            format!(
                "{}\n",
                json!({ "station": station, "sensor": station, "time": time, "temp_out_f": 50, "value": 1 })
            )
        })
        .collect()
}

#[test]
fn weather_goes_from_topic_to_topic_exactly_once_through_kills() {
    let (kafka, scratch) = (Kafka::with(&[("raw", 3), ("clean", 2)]), Scratch::new());
    (0..3).for_each(|partition| kafka.produce("raw", partition, &readings(&format!("s{partition}"), 0..1000)));
    let command = format!("run weather --in {}?until=empty --out {}?key=station", kafka.url("raw"), kafka.url("clean"));
    kill_repeatedly(&scratch, &command, 1500);
    let messages = kafka.messages("clean");
    for station in ["s0", "s1", "s2"] {
        let own = messages.iter().filter(|message| message.key.as_deref() == Some(station.as_bytes()));
        assert_same(
            &own.map(|message| message.value["time"].as_i64().unwrap()).collect::<Vec<_>>(),
            &Vec::from_iter(0..1000),
            station,
        );
    }
    assert_eq!((messages.len(), kafka.committed("tejo-weather-readings", "raw", 2)), (3000, Offset::Offset(1000)));
}

#[test]
fn a_transaction_that_fails_or_expires_is_made_good() {
    for (api, fault) in [
        (Api::AddPartitionsToTxn, Fault::RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH),
        (Api::EndTxn, Fault::RD_KAFKA_RESP_ERR_INVALID_TXN_STATE),
    ] {
        let (kafka, scratch) = (Kafka::with(&[("out", 1)]), Scratch::new());
        kafka.0.request_errors(api, &[fault]);
        let sent: Vec<_> = (0..500)
            .map(|n| Message::new(json!(n)).with_id(format!("m{n}")).with_key("k").with_header("h", "v"))
            .collect();
        let pipeline = Pipeline::new("expiry").state_dir(scratch.path("state"));
        pipeline.source("in", items(sent.clone())).sink("out", write_messages(kafka.url("out")).unwrap());
        assert_eq!(pipeline.run().unwrap().restarts.len(), 1, "{api:?}");
        let mut got = kafka.messages("out");
        got.iter_mut().for_each(|message| assert_eq!(message.headers.pop().unwrap().0, "tejo-commit"));
        assert_same(&got, &sent, api);
    }
}

#[test]
fn each_partition_has_its_own_watermark() {
    let (kafka, scratch) = (Kafka::with(&[("in", 3)]), Scratch::new());
    kafka.produce("in", 0, &readings("a", 20_000..30_000));
    kafka.produce("in", 1, &(readings("a", 0..20_000) + &readings("a", 5..6)));
    let summary = scratch.run(
        &format!(
            "run solar --in {}?until=empty --out out.jsonl --window 10s --dead-letters dead.jsonl",
            kafka.url("in")
        ),
        0,
    );
    assert_says(summary, &["30,001 in, 3 out, 1 late"]);
    assert!(scratch.json("out.jsonl").iter().all(|row| row["count"] == 10_000));
    assert_eq!(
        scratch.json("dead.jsonl")[0]["position"],
        json!({ "source": "readings", "file": "in/1", "line": 20_000 })
    );
}

#[test]
fn a_new_partition_is_read_from_its_start_and_lost_offsets_are_named() {
    let (before, after, scratch) = (Kafka::with(&[("in", 1)]), Kafka::with(&[("in", 2)]), Scratch::new());
    let command = |kafka: &Kafka, options| {
        format!(
            "run parity --in {}?start=latest{options} --even /dev/null --odd odd.jsonl --state-dir state --checkpoint-interval 20ms",
            kafka.url("in")
        )
    };
    let run_until = |command: String, kafka: &Kafka, lines: &str, end: &str| {
        let (checkpoint, process) = (scratch.checkpoint(), scratch.spawn_logged(&command));
        wait_until("it has started", || scratch.checkpoint() > checkpoint);
        kafka.produce("in", 0, lines);
        wait_until("all is read", || scratch.text("odd.jsonl").contains(end));
        process.stop();
    };
    before.produce("in", 0, &numbers(100..110));
    run_until(command(&before, ""), &before, &numbers(0..10), ":9}");
    // The mock cannot add a partition, so a second cluster stands for the first at a later time.
    after.produce("in", 0, &numbers(100..120));
    after.produce("in", 1, &numbers(10..20));
    run_until(command(&after, ""), &after, "", ":19}");
    assert_eq!(scratch.text("odd.jsonl"), parity_side(0..20, 1));

    // It keeps 5 MiB of each partition.
    after.produce("in", 0, &format!("{{\"NUMBER\":\"0\"}}{}\n", " ".repeat(500_000)).repeat(14));
    assert_says(scratch.run(&command(&after, ""), 1), &["partition 0 of kafka://", "offsets 20 to", "lost=skip"]);
    run_until(command(&after, "&lost=skip"), &after, &numbers(21..22), ":21}");
    assert_says(scratch.text("log"), &["deleted before they were read"]);
    assert_says(scratch.run(&command(&before, ""), 1), &["has 1 partitions and had 2"]);
}

#[test]
fn a_broker_that_is_away_is_waited_for_and_one_that_never_was_is_named() {
    let (kafka, scratch) = (Kafka::with(&[("in", 1), ("odd", 1)]), Scratch::new());
    let closed = format!("kafka://me:{PASSWORD}@127.0.0.1:{}/in", free_port());
    assert_refused(&scratch, &closed, &["Connection refused", "check the host"]);
    assert_refused(
        &scratch,
        &(kafka.url("in").replace("kafka:", "kafkas:") + "?timeout=2s"),
        &["cannot reach kafkas://"],
    );

    let process = scratch.spawn_logged(&format!(
        "run parity --in {}?group=g --even - --odd {}",
        kafka.url("in"),
        kafka.url("odd")
    ));
    kafka.produce("in", 0, &numbers(0..10));
    wait_until("the first are committed", || kafka.committed("g", "in", 0) == Offset::Offset(10));
    (1..=2).for_each(|broker| kafka.0.broker_down(broker).unwrap());
    scratch.await_log("restarting");
    (1..=2).for_each(|broker| kafka.0.broker_up(broker).unwrap());
    kafka.produce("in", 0, &numbers(10..20));
    wait_until("the rest are committed", || kafka.committed("g", "in", 0) == Offset::Offset(20));
    process.stop();
    assert!(
        kafka.messages("odd").iter().map(|message| message.value["number"].as_u64().unwrap()).eq((1..20).step_by(2))
    );
    assert_says(
        scratch.run(&format!("run parity --in {}?group=g&until=empty --even - --odd -", kafka.url("in")), 0),
        &["0 in"],
    );
}
