//! Brokers that die, freeze or drop connections, and a Tejo that is killed meanwhile.

use fastrand::Rng;
use rdkafka::{Message as _, admin::TopicReplication};
use serde_json::Value;

use super::{cluster::Kafka, relay::Mode, topic::*, *};

#[test]
fn weather_goes_from_topic_to_topic_exactly_once_through_ten_kills_and_the_loss_of_two_of_three_brokers()
 {
    const STATIONS: [&str; 3] = ["s0", "s1", "s2"];
    const READINGS: i64 = 20_000;
    let kafka = Kafka::of_brokers(3);
    let raw = Topic::new(&kafka, 3, &[]);
    let clean = Topic::new(&kafka, 3, &[]);
    let scratch = Scratch::new();
    for (partition, station) in (0..).zip(STATIONS) {
        raw.produce(partition, &readings(station, 0..READINGS));
    }
    let command = format!(
        "run weather --in {}?until=empty&timeout=3s --out {}?key=station&timeout=3s --state-dir \
         state --checkpoint-interval 30ms",
        raw.url(),
        clean.url()
    );
    let mut rng = Rng::with_seed(3);
    for kill in 0..10 {
        // Slow enough for the input to outlast the kills.
        let mut process = scratch.spawn_logged(&format!(
            "{command} --rate 500 --parallelism {}",
            rng.u8(1..=4)
        ));
        let mut await_progress = || {
            let before = scratch.checkpoint();
            wait_until("it commits", || {
                scratch.checkpoint() > before + 2 || process.has_ended()
            });
            assert!(!process.has_ended(), "{}", scratch.text("log"));
        };
        await_progress();
        match kill {
            // It goes on with two brokers.
            2 => {
                kafka.kill(1);
                await_progress();
            }
            // It waits while one is left, and goes on by itself when the others are back.
            4 => {
                kafka.kill(2);
                scratch.await_log("cannot ");
                kafka.restart(1);
                kafka.restart(2);
                await_progress();
            }
            // It is killed while two are lost, and starts again as they come back.
            7 => {
                kafka.kill(2);
                kafka.kill(3);
            }
            _ => {}
        }
        // This wait is the random moment, not a wait for something to happen.
        std::thread::sleep(ms(rng.i64(0..200)));
        drop(process);
        if kill == 7 {
            kafka.restart(2);
            kafka.restart(3);
        }
    }
    assert_says(scratch.run(&command, 0), &["resumed from"]);

    let messages = clean.messages();
    for station in STATIONS {
        let own = messages
            .iter()
            .filter(|message| message.key() == Some(station.as_bytes()));
        let rows =
            own.map(|message| serde_json::from_slice::<Value>(message.payload().unwrap()).unwrap());
        let times: Vec<_> = rows.map(|row| row["time"].as_i64().unwrap()).collect();
        assert_same(&times, &Vec::from_iter(0..READINGS), station);
    }
    assert_eq!(messages.len(), 3 * READINGS as usize);
}

fn solar(input: &str, topic: &Topic) -> String {
    let input = format!("{input}?group={}&timeout=6s", topic.name);
    format!(
        "run solar --in {input} --out out.jsonl --window 1s --max-delay 0s --idle-timeout 3s \
         --checkpoint-interval 50ms"
    )
}

#[test]
fn a_partition_whose_broker_is_dead_is_not_idle() {
    let kafka = Kafka::of_brokers(2);
    let topic = Topic::unmade(&kafka);
    topic.create_with(2, TopicReplication::Variable(&[&[1], &[2]]), &[]);
    let scratch = Scratch::new();
    let process = scratch.spawn_logged(&solar(&topic.url(), &topic));
    wait_until("the second partition is read", || {
        topic.produce(1, &readings("a", 0..1));
        topic.committed(&topic.name, 1) > Some(0)
    });
    topic.produce(1, &readings("a", 0..1));
    kafka.kill(2);
    topic.produce(0, &readings("a", 5000..5001));
    wait_until("it names the outage", || {
        scratch.text("log").contains("cannot ") || !scratch.text("out.jsonl").is_empty()
    });
    assert_eq!(
        scratch.text("out.jsonl"),
        "",
        "a window has closed without the second partition"
    );
    kafka.restart(2);
    wait_until("idleness closes both windows", || {
        scratch.text("out.jsonl").lines().count() == 2
    });
    process.stop();
}

#[test]
fn the_backlog_behind_a_frozen_connection_is_not_late() {
    let kafka = Kafka::shared();
    let topic = Topic::new(&kafka, 1, &[]);
    let relay = kafka.relay();
    let scratch = Scratch::new();
    let process = scratch.spawn_logged(&solar(&topic.url_at("tejo", relay.port), &topic));
    wait_until("the topic is read", || {
        topic.produce(0, &readings("a", 0..1));
        topic.committed(&topic.name, 0) > Some(0)
    });
    relay.set(Mode::Freeze);
    topic.produce(0, &readings("a", 1..1000));
    scratch.await_log("cannot ");
    relay.set(Mode::Pass);
    wait_until("idleness closes the window", || {
        scratch.text("out.jsonl").ends_with('\n')
    });
    process.stop();
    assert_eq!(scratch.json("out.jsonl")[0]["count"], topic.ends()[0]);
}

#[test]
fn a_connection_that_is_lost_during_a_login_is_made_again() {
    let kafka = Kafka::shared();
    let input = Topic::new(&kafka, 1, &[]);
    let odd = Topic::new(&kafka, 1, &[]);
    let relay = kafka.relay();
    let scratch = Scratch::new();
    let [from, to] = [&input, &odd]
        .map(|topic| topic.url_at("tejo", relay.port) + "?sasl=scram-sha-256&timeout=3s");
    let mut process = scratch.spawn_logged(&format!(
        "run parity --in {from} --even /dev/null --odd {to} --state-dir state"
    ));
    input.produce(0, &numbers(0..10));
    wait_until("the first are written", || {
        odd.lines() == parity_side(0..10, 1)
    });
    relay.set(Mode::Cut);
    scratch.await_log("cannot ");
    relay.set(Mode::CutLogins);
    input.produce(0, &numbers(10..20));
    scratch.await_log("handshake failed");
    relay.set(Mode::Pass);
    wait_until("the rest are written", || {
        process.has_ended() || odd.lines() == parity_side(0..20, 1)
    });
    assert!(!process.has_ended(), "{}", scratch.text("log"));
    process.stop();
}
