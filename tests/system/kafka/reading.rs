//! The source: partitions, transactions, retention, compaction, and topics that are made anew.

use rdkafka::producer::BaseRecord;
use serde_json::json;

use super::{cluster::Kafka, topic::*, *};

#[test]
fn each_partition_has_its_own_watermark() {
    let topic = Topic::new(&Kafka::shared(), 3, &[]);
    let scratch = Scratch::new();
    topic.produce(0, &readings("a", 20_000..30_000));
    topic.produce(1, &(readings("a", 0..20_000) + &readings("a", 5..6)));
    let command = format!(
        "run solar --in {}?until=empty --out out.jsonl --window 10s",
        topic.url()
    );
    assert_says(
        scratch.run(&format!("{command} --dead-letters dead.jsonl"), 0),
        &["30,001 in, 3 out, 1 late"],
    );
    assert!(
        scratch
            .json("out.jsonl")
            .iter()
            .all(|row| row["count"] == 10_000)
    );
    assert_eq!(
        scratch.json("dead.jsonl")[0]["position"],
        json!({ "source": "readings", "file": format!("{}/1", topic.name), "line": 20_000 })
    );
}

#[test]
fn aborted_messages_are_not_read_and_a_source_that_has_ended_reads_on_at_the_next_start() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = Scratch::new();
    let command = read_from(&format!("{}?until=empty&group={}", topic.url(), topic.name));
    topic.begin(&numbers(0..10)).commit();
    topic.begin(&numbers(100..110)).abort();
    let open = topic.begin(&numbers(10..20));
    assert_says(scratch.run(&command, 0), &["10 in"]);
    open.commit();
    topic.begin(&numbers(200..210)).abort();
    wait_until("the markers are written", || !topic.has_open_transaction());
    scratch.run(&command, 0);
    assert_eq!(scratch.text("odd.jsonl"), parity_side(0..20, 1));
    assert_eq!(
        topic.committed(&topic.name, 0),
        Some(topic.ends()[0]),
        "the group shows no lag"
    );
    assert_says(Scratch::new().run(&command, 0), &[" 0 in"]);
}

#[test]
fn added_partitions_are_read_from_their_start() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = Scratch::new();
    let command = read_from(&format!("{}?start=latest&discover=100ms", topic.url()));
    let await_numbers = |end| {
        wait_until("all is read", || {
            scratch.text("odd.jsonl") == parity_side(0..end, 1)
        })
    };
    topic.produce(0, &numbers(100..110));
    let process = scratch.spawn(&command);
    wait_until("it has started", || scratch.checkpoint() > 0);
    topic.produce(0, &numbers(0..10));
    await_numbers(10);
    topic.grow_to(2);
    topic.produce(1, &numbers(10..20));
    await_numbers(20);
    process.stop();
    topic.grow_to(3);
    topic.produce(2, &numbers(20..30));
    let process = scratch.spawn(&command);
    await_numbers(30);
    process.stop();
}

#[test]
fn retention_and_compaction_of_what_was_read_do_not_stop_a_resume() {
    let kafka = Kafka::shared();
    for is_compacted in [false, true] {
        let topic = Topic::new(&kafka, 1, if is_compacted { COMPACTED } else { &[] });
        let scratch = Scratch::new();
        let command = read_from(&format!("{}?until=empty", topic.url()));
        let send = |line: &str| topic.send([BaseRecord::to(&topic.name).key("same").payload(line)]);
        send(numbers(1..2).trim());
        scratch.run(&command, 0);
        if !is_compacted {
            topic.expire();
        }
        send(numbers(3..4).trim());
        if is_compacted {
            topic.compact_away(0);
        }
        scratch.run(&command, 0);
        assert_eq!(scratch.text("odd.jsonl"), parity_side(0..4, 1));
    }
}

#[test]
fn a_topic_made_anew_is_noticed_though_it_has_grown_past_the_saved_offsets() {
    let kafka = Kafka::shared();
    // The last message that was read has become another, has become a marker, or was only passed
    // over.
    for (start, first_transaction) in [("earliest", 30), ("earliest", 9), ("latest", 30)] {
        let topic = Topic::new(&kafka, 1, &[]);
        let scratch = Scratch::new();
        let command = |options| read_from(&format!("{}?start={start}{options}", topic.url()));
        topic.produce(0, &numbers(0..10));
        let process = scratch.spawn(&command(""));
        let read = parity_side(0..if start == "latest" { 0 } else { 10 }, 1);
        wait_until("all is read", || {
            scratch.checkpoint() > 0 && scratch.text("odd.jsonl") == read
        });
        process.stop();
        topic.make_anew(1, &[]);
        topic.begin(&numbers(10..10 + first_transaction)).commit();
        topic.produce(0, &numbers(10 + first_transaction..50));
        assert_says(
            scratch.run(&command("&until=empty"), 1),
            &["partition 0 of", "made anew", "`lost=skip`"],
        );
        assert_says(
            scratch.run(&command("&until=empty&lost=skip"), 0),
            &["made anew"],
        );
        assert_eq!(scratch.text("odd.jsonl"), read + &parity_side(10..50, 1));
    }
}

#[test]
fn a_topic_made_anew_is_noticed_by_a_source_that_was_held_up_meanwhile() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = Scratch::new();
    topic.produce(0, &numbers(0..10));
    let mut process = scratch.spawn(&read_from(&format!(
        "{}?discover=1s&lost=skip",
        topic.url()
    )));
    wait_until("all is read", || {
        scratch.text("odd.jsonl") == parity_side(0..10, 1)
    });
    process.signal("STOP");
    topic.make_anew(1, &[]);
    topic.produce(0, &numbers(10..40));
    // This is how long it is held up, not a wait for something to happen.
    std::thread::sleep(ms(2000));
    process.signal("CONT");
    wait_until("the new topic is read", || {
        scratch.text("odd.jsonl").contains(":39}")
    });
    assert_says(process.stop(), &["made anew"]);
    assert_eq!(scratch.text("odd.jsonl"), parity_side(0..40, 1));
}

#[test]
fn a_partition_is_not_idle_while_an_open_transaction_hides_its_messages() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = Scratch::new();
    topic.produce(0, &readings("a", 0..500));
    let open = topic.begin(&readings("a", 500..1000));
    let input = format!("{}?group={}", topic.url(), topic.name);
    let process = scratch.spawn(&format!(
        "run solar --in {input} --out out.jsonl --window 1s --max-delay 0s --idle-timeout 1s"
    ));
    wait_until("the first half is read", || {
        topic.committed(&topic.name, 0) == Some(500)
    });
    // The transaction stays open for longer than the idle timeout.
    std::thread::sleep(ms(2000));
    open.commit();
    wait_until("idleness closes the window", || {
        scratch.text("out.jsonl").ends_with('\n')
    });
    process.stop();
    assert_eq!(scratch.json("out.jsonl")[0]["count"], 1000);
}
