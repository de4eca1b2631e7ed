//! The sink: new topics, transactions that fail, the read-back after a kill, limits and quotas.

use rdkafka::{Message as _, producer::BaseRecord};
use serde_json::{Value, json};
use tejo::{
    io::{Message, read_messages, write_messages},
    prelude::*,
};

use super::{cluster::Kafka, topic::*, *};

/// A folder whose `in.jsonl` has the numbers below 20.
fn with_numbers() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", numbers(0..20));
    scratch
}

#[test]
fn the_first_write_creates_the_topic() {
    let kafka = Kafka::shared();
    for delivery in ["exactly-once", "at-least-once"] {
        let topic = Topic::unmade(&kafka);
        with_numbers().run(
            &write_to(&format!("{}?delivery={delivery}", topic.url())),
            0,
        );
        assert_eq!(topic.lines(), parity_side(0..20, 1));
    }
}

#[test]
fn ids_keys_and_headers_are_kept() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = Scratch::new();
    let message = |n| {
        Message::new(json!(n))
            .with_id(format!("m{n}"))
            .with_key("k")
            .with_header("h", "v")
    };
    let sent: Vec<_> = (0..500).map(message).collect();
    let writer = Pipeline::new("writer").state_dir(scratch.path("state"));
    writer
        .source("in", items(sent.clone()))
        .sink("out", write_messages(topic.url()).unwrap());
    writer.run().unwrap();
    assert_eq!(topic.messages().len(), 500);
    let reader = Pipeline::new("reader").fail_on_dead_letter();
    let out = reader
        .source("in", read_messages(topic.url() + "?until=empty").unwrap())
        .collect("out");
    reader.run().unwrap();
    let mut got: Vec<Message<Value>> = out.take();
    for message in &mut got {
        assert_eq!(message.headers.pop().unwrap().0, "tejo-commit");
    }
    assert_same(&got, &sent, "messages");
}

#[test]
fn aborted_messages_are_sent_again_whatever_isolation_level_the_sink_is_given() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = with_numbers();
    let command = write_to(&format!(
        "{}?kafka.isolation.level=read_uncommitted",
        topic.url()
    ));
    scratch.run(&command, 0);
    // The topic is made to look as if the same transaction had been aborted.
    let sent = topic.messages();
    topic.make_anew(1, &[]);
    let copies = sent.iter().map(|message| {
        let value = message.payload_view::<str>().unwrap().unwrap();
        BaseRecord::to(&topic.name)
            .payload(value)
            .headers(message.headers().unwrap().clone())
    });
    topic.begin_with(copies).abort();
    forget_commit(&scratch);
    let printed = scratch.run(&command, 0);
    assert_eq!(topic.lines(), parity_side(0..20, 1));
    assert_says(printed, &["`kafka.isolation.level` has no effect"]);
}

#[test]
fn messages_that_another_writer_has_had_compacted_away_are_not_sent_again() {
    let kafka = Kafka::shared();
    for overwritten in [4, 10] {
        let topic = Topic::new(&kafka, 1, COMPACTED);
        let scratch = with_numbers();
        let command = write_to(&format!("{}?key=number", topic.url()));
        scratch.run(&command, 0);
        let keys: Vec<_> = (0..overwritten)
            .map(|index| (2 * index + 1).to_string())
            .collect();
        topic.send(keys.iter().map(|key| {
            BaseRecord::to(&topic.name)
                .key(key.as_str())
                .payload("newer")
        }));
        topic.compact_away(overwritten as i64 - 1);
        forget_commit(&scratch);
        scratch.run(&command, 0);
        assert_eq!(
            topic.lines(),
            parity_side(2 * overwritten as u64..20, 1) + &"newer\n".repeat(overwritten)
        );
    }
}

#[test]
fn messages_that_never_reached_a_compacted_topic_are_sent_though_another_writer_has_their_keys() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = with_numbers();
    let command = write_to(&format!("{}?key=number", topic.url()));
    scratch.run(&command, 0);
    topic.make_anew(1, &[("cleanup.policy", "compact")]);
    let keys: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    topic.send(
        keys.iter()
            .map(|key| BaseRecord::to(&topic.name).key(key.as_str()).payload("")),
    );
    forget_commit(&scratch);
    scratch.run(&command, 0);
    assert_eq!(topic.lines(), parity_side(0..20, 1));
}

#[test]
fn another_producers_open_transaction_is_waited_for_only_if_it_hides_the_answer() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = with_numbers();
    let command = write_to(&format!("{}?timeout=3s", topic.url()));
    let open = topic.begin("other");
    scratch.run(&command, 0);
    forget_commit(&scratch);
    let process = scratch.spawn_logged(&command);
    scratch.await_log(
        "until another producer ends the transaction that is open at offset 0 of partition 0",
    );
    open.abort();
    process.finish(0);
    assert_eq!(topic.lines(), parity_side(0..20, 1));

    // A checkpoint whose messages are not in the topic, so that the open transaction hides none of
    // them.
    topic.make_anew(1, &[]);
    let scratch = with_numbers();
    scratch.run(&command, 0);
    topic.make_anew(1, &[]);
    let open = topic.begin("other");
    forget_commit(&scratch);
    scratch.run(&command, 0);
    open.abort();
    assert_eq!(topic.lines(), parity_side(0..20, 1));
}

#[test]
fn a_record_that_the_topic_would_refuse_is_a_dead_letter() {
    let kafka = Kafka::shared();
    for (limit, delivery) in [
        (1_048_588, "exactly-once"),
        (262_144, "exactly-once"),
        (262_144, "at-least-once"),
    ] {
        let topic = Topic::new(&kafka, 1, &[("max.message.bytes", &limit.to_string())]);
        let scratch = Scratch::new();
        // The small ones would be too much for one batch.
        let fitting = (0..100)
            .map(|number| note(number, 10_000))
            .collect::<String>()
            + &note(100, limit - 220);
        scratch.write("in.jsonl", note(0, limit + 50_000) + &fitting);
        let printed = scratch.run(&copy_to(&format!("{}?delivery={delivery}", topic.url())), 0);
        assert!(
            topic.lines() == fitting && !printed.contains("stricter"),
            "{printed}"
        );
        let [letter] = &scratch.json("state/dead-letters.jsonl")[..] else {
            panic!("{printed}")
        };
        assert_says(&letter["reason"], &[&format!("the limit is {limit}")]);
        assert_eq!(letter["position"]["line"], 1);
    }
}

#[test]
fn a_record_that_fits_once_compressed_is_written() {
    let topic = Topic::new(&Kafka::shared(), 1, &[("max.message.bytes", "262144")]);
    let scratch = Scratch::new();
    scratch.write("in.jsonl", note(0, 3_000_000));
    scratch.run(
        &copy_to(&format!(
            "{}?kafka.compression.type=zstd&kafka.message.max.bytes=4000000",
            topic.url()
        )),
        0,
    );
    assert!(topic.lines() == note(0, 3_000_000));
}

/// A command that writes 8 MB to the topic under a quota, which takes longer than a transaction
/// may. Gives the 8 MB too.
fn under_quota(topic: &Topic, scratch: &Scratch) -> (String, String) {
    topic.kafka.limit(&topic.name, 1_000_000);
    let notes: String = (0..800).map(|number| note(number, 10_000)).collect();
    scratch.write("in.jsonl", &notes);
    let timeouts =
        "kafka.transaction.timeout.ms=3000&kafka.message.timeout.ms=3000&kafka.batch.size=100000";
    (
        copy_to(&format!(
            "{}?kafka.client.id={}&{timeouts}",
            topic.url(),
            topic.name
        )),
        notes,
    )
}

#[test]
fn a_checkpoint_that_a_quota_lets_through_slowly_goes_in_several_transactions() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = Scratch::new();
    let (command, notes) = under_quota(&topic, &scratch);
    let mut process = scratch.spawn_logged(&command);
    wait_until("all is written", || process.has_ended());
    process.finish(0);
    assert!(topic.lines() == notes);
}

#[test]
fn transactions_that_expire_or_are_cut_short_by_a_kill_are_made_good() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = Scratch::new();
    let (command, notes) = under_quota(&topic, &scratch);
    let mut process = scratch.spawn_logged(&command);
    // A transaction may end just before the signal, so this goes on until the broker has let one
    // expire.
    wait_until("a transaction has expired", || {
        wait_until("a transaction is open", || topic.has_open_transaction());
        process.signal("STOP");
        let aborted = topic.aborted();
        process.signal("CONT");
        aborted > 0
    });
    wait_until("half is written", || {
        topic.ends()[0] > 500 && topic.has_open_transaction() || process.has_ended()
    });
    drop(process);
    scratch.run(&command, 0);
    assert!(topic.lines() == notes);
}
