//! The remedies of Kafka.

use std::sync::Arc;

use serde_json::json;

use super::{Case, Scenario};
use crate::{
    kafka::{cluster::Kafka, topic::*, *},
    served::Served,
    servers::*,
    support::*,
};

const SMALL: Settings = &[("max.message.bytes", "262144")];
const KEYED: Settings = &[("cleanup.policy", "compact")];

fn kafka(scenario: &Scenario) -> Arc<Kafka> {
    scenario.server(Kafka::shared).clone()
}

fn empty(scenario: &Scenario, settings: Settings) -> Topic {
    Topic::new(&kafka(scenario), 1, settings)
}

/// A topic with the numbers below 10.
fn filled(scenario: &Scenario) -> Topic {
    let topic = empty(scenario, &[]);
    topic.produce(0, &numbers(0..10));
    topic
}

/// `endpoint` may have options.
fn read_all(endpoint: &str) -> String {
    read_from(&format!(
        "{endpoint}{}until=empty",
        if endpoint.contains('?') { "&" } else { "?" }
    ))
}

#[track_caller]
fn reads(scenario: &Scenario, command: &str, numbers: std::ops::Range<u64>) {
    scenario.run(command, 0);
    scenario.exact(scenario.text("odd.jsonl"), parity_side(numbers, 1));
}

/// Reading a [`filled`] topic from `wrong` fails, and from `right` it works.
#[track_caller]
fn corrected(scenario: &Scenario, wrong: &str, says: &str, right: &str) {
    scenario.fails(&read_all(wrong), &[says]);
    reads(scenario, &read_all(right), 0..10);
}

/// A topic whose numbers below 10 have been read.
fn once_read(scenario: &Scenario) -> Topic {
    let topic = filled(scenario);
    scenario.run(&read_all(&topic.url()), 0);
    topic
}

fn tls_url(topic: &Topic, port: u16) -> String {
    format!("kafkas://127.0.0.1:{port}/{}", topic.name)
}

/// An empty topic, and a small note for it in `in.jsonl`.
fn for_a_note(scenario: &Scenario) -> Topic {
    scenario.write("in.jsonl", note(0, 5));
    empty(scenario, &[])
}

#[track_caller]
fn copies(scenario: &Scenario, command: &str, topic: &Topic, want: &str) {
    scenario.run(command, 0);
    scenario.exact(topic.lines() == want, true);
}

/// The note becomes a dead letter. After `remedy`, which gives the endpoint to use, the same note
/// is written.
#[track_caller]
fn dead_letter(
    scenario: &Scenario,
    topic: &Topic,
    url: &str,
    bytes: usize,
    says: &str,
    remedy: impl Fn() -> String,
) {
    scenario.write("in.jsonl", note(0, bytes));
    scenario.run(&copy_to(url), 0);
    scenario.advised(
        &scenario.json("state/dead-letters.jsonl")[0]["reason"],
        &[says],
    );
    copies(
        scenario,
        &copy_to(&remedy()).replace("-dir state", "-dir again"),
        topic,
        &note(0, bytes),
    );
}

/// A topic with these settings, and a checkpoint that holds a small, a large and a small note for
/// it.
fn held_for(scenario: &Scenario, settings: Settings) -> Topic {
    let topic = empty(scenario, &[]);
    scenario.write("in.jsonl", note(0, 5) + &note(1, 500_000) + &note(2, 5));
    scenario.run(&copy_to(&topic.url()), 0);
    topic.make_anew(1, settings);
    forget_commit(scenario);
    topic
}

pub const CASES: &[Case] = &[
    ("kafka: no topic is named", |scenario| {
        let topic = filled(scenario);
        corrected(
            scenario,
            &topic.url().replace(&topic.name, ""),
            "write kafka://HOST:PORT/TOPIC",
            &topic.url(),
        );
    }),
    ("kafka: a setting is Tejo's own", |scenario| {
        let url = filled(scenario).url();
        corrected(
            scenario,
            &format!("{url}?kafka.topic.auto.offset.reset=latest"),
            "is made by Tejo; remove it",
            &url,
        );
    }),
    ("kafka: the port is wrong", |scenario| {
        let topic = filled(scenario);
        corrected(
            scenario,
            &topic.url_at("tejo", free_port()),
            "check the host and port",
            &topic.url_for("tejo"),
        );
    }),
    ("kafka: the password is wrong", |scenario| {
        let url = filled(scenario).url_for("tejo");
        corrected(
            scenario,
            &url.replace("word@", "wrong@"),
            "check the user and password",
            &url,
        );
    }),
    ("kafka: the mechanism is wrong", |scenario| {
        let url = filled(scenario).url_for("tejo");
        let [wrong, right] =
            ["plain", "scram-sha-256"].map(|mechanism| format!("{url}?sasl={mechanism}"));
        corrected(
            scenario,
            &wrong.replace("tejo:", "nobody:"),
            "and `sasl=`",
            &right,
        );
    }),
    (
        "kafka: the authority is unknown, and then the client has no certificate",
        |scenario| {
            let topic = filled(scenario);
            let [ca, cert, key] = ["ca", "cert", "key"].map(|name| topic.kafka.pem(name));
            let url = tls_url(&topic, topic.kafka.ports.mutual);
            scenario.fails(&read_all(&url), &["with `ca=FILE`"]);
            let right = format!("{url}?ca={ca}&cert={cert}&cert_key={key}");
            corrected(
                scenario,
                &format!("{url}?ca={ca}"),
                "`cert=FILE` and `cert_key=FILE`",
                &right,
            );
        },
    ),
    ("kafka: the topic does not exist", |scenario| {
        let topic = Topic::unmade(&kafka(scenario));
        scenario.fails(&read_all(&topic.url()), &["create the topic"]);
        topic.create(1, &[]);
        topic.produce(0, &numbers(0..10));
        reads(scenario, &read_all(&topic.url()), 0..10);
    }),
    (
        "kafka: a source may not read the topic, and then may not use the group",
        |scenario| {
            let topic = filled(scenario);
            let command = read_from(&topic.url_for("caio"));
            scenario.fails(&command, &["the permission Read on the topic"]);
            topic.allow("caio", &["Read"]);
            scenario.fails(
                &command,
                &[
                    "the group `tejo-parity-",
                    "Read on the group, or name another with `group=`",
                ],
            );
            topic.kafka.allow("caio", &["Read"], "--group caio");
            reads(
                scenario,
                &read_all(&format!("{}?group=caio", topic.url_for("caio"))),
                0..10,
            );
        },
    ),
    (
        "kafka: a sink may not create the topic, and then may not use transactions",
        |scenario| {
            scenario.write("in.jsonl", note(0, 5));
            let topic = Topic::unmade(&kafka(scenario));
            let command = copy_to(&topic.url_for("duda"));
            scenario.fails(
                &command,
                &["Write and Read on the topic, and Create if it is new"],
            );
            topic.allow("duda", &["Write", "Read", "Create"]);
            scenario.fails(
                &command,
                &[
                    "Write on transactional ids that begin with `tejo-`, or add \
                 `delivery=at-least-once`",
                ],
            );
            let at_least_once =
                copy_to(&format!("{}?delivery=at-least-once", topic.url_for("duda")));
            copies(
                scenario,
                &at_least_once.replace("-dir state", "-dir other"),
                &topic,
                &note(0, 5),
            );
            topic
                .kafka
                .allow("duda", &["Write"], "--transactional-id tejo-");
            copies(scenario, &command, &topic, &note(0, 5).repeat(2));
        },
    ),
    ("kafka: a sink may only read the topic", |scenario| {
        let topic = for_a_note(scenario);
        topic.allow("eva", &["Read"]);
        let command = copy_to(&format!("{}?delivery=at-least-once", topic.url_for("eva")));
        scenario.fails(&command, &["give the user the permission", "Write"]);
        topic.allow("eva", &["Write"]);
        copies(scenario, &command, &topic, &note(0, 5));
    }),
    (
        "kafka: the brokers allow no transaction as long",
        |scenario| {
            let topic = for_a_note(scenario);
            let url = format!("{}?kafka.transaction.timeout.ms=1000000", topic.url());
            scenario.fails(
                &copy_to(&url),
                &["`transaction.max.timeout.ms` to 1000000, or add `delivery=at-least-once`"],
            );
            copies(
                scenario,
                &copy_to(&format!("{url}&delivery=at-least-once")),
                &topic,
                &note(0, 5),
            );
        },
    ),
    ("kafka: the source is given another topic", |scenario| {
        let first = once_read(scenario);
        let second = empty(scenario, &[]);
        first.produce(0, &numbers(10..20));
        second.produce(0, &numbers(20..30));
        scenario.fails(
            &read_all(&second.url()),
            &["; give that one", "--drop-state numbers"],
        );
        reads(scenario, &read_all(&first.url()), 0..20);
        reads(
            scenario,
            &(read_all(&second.url()) + " --drop-state numbers"),
            0..30,
        );
    }),
    (
        "kafka: the topic was made anew and is shorter",
        |scenario| {
            let topic = once_read(scenario);
            topic.make_anew(1, &[]);
            topic.produce(0, &numbers(10..14));
            scenario.fails(
                &read_all(&topic.url()),
                &["now ends at 4", "add `lost=skip`"],
            );
            reads(
                scenario,
                &read_all(&format!("{}?lost=skip", topic.url())),
                0..14,
            );
        },
    ),
    ("kafka: the topic was made anew and is longer", |scenario| {
        let topic = once_read(scenario);
        topic.make_anew(1, &[]);
        topic.produce(0, &numbers(10..40));
        scenario.fails(
            &read_all(&topic.url()),
            &["made anew", "--drop-state numbers"],
        );
        reads(
            scenario,
            &(read_all(&topic.url()) + " --drop-state numbers"),
            0..40,
        );
    }),
    (
        "kafka: the topic was made anew with fewer partitions",
        |scenario| {
            let topic = filled(scenario);
            topic.grow_to(2);
            scenario.run(&read_all(&topic.url()), 0);
            topic.make_anew(1, &[]);
            topic.produce(0, &numbers(10..20));
            scenario.fails(
                &read_all(&topic.url()),
                &["has 1 partitions and had 2", "--drop-state numbers"],
            );
            reads(
                scenario,
                &(read_all(&topic.url()) + " --drop-state numbers"),
                0..20,
            );
        },
    ),
    (
        "kafka: retention has deleted what was not read",
        |scenario| {
            let topic = once_read(scenario);
            topic.produce(0, &numbers(100..110));
            topic.expire();
            topic.produce(0, &numbers(10..20));
            scenario.fails(
                &read_all(&topic.url()),
                &[
                    "partition 0 of",
                    "offsets 10 to 19 were deleted",
                    "add `lost=skip`",
                ],
            );
            reads(
                scenario,
                &read_all(&format!("{}?lost=skip", topic.url())),
                0..20,
            );
        },
    ),
    (
        "kafka: retention has deleted the proof of a commit",
        |scenario| {
            let topic = for_a_note(scenario);
            scenario.run(&copy_to(&topic.url()), 0);
            topic.expire();
            forget_commit(scenario);
            scenario.fails(
                &copy_to(&topic.url()),
                &["may or may not have been committed", "--drop-state out"],
            );
            scenario.append("in.jsonl", note(1, 5));
            copies(
                scenario,
                &(copy_to(&topic.url()) + " --drop-state out"),
                &topic,
                &note(1, 5),
            );
        },
    ),
    (
        "kafka: a sink is given another topic while a commit is in doubt",
        |scenario| {
            let topic = for_a_note(scenario);
            topic.produce(0, "first");
            scenario.run(&copy_to(&topic.url()), 0);
            forget_commit(scenario);
            scenario.fails(
                &copy_to(&empty(scenario, &[]).url()),
                &["another topic, which should then be given again"],
            );
            copies(
                scenario,
                &copy_to(&topic.url()),
                &topic,
                &format!("first\n{}", note(0, 5)),
            );
        },
    ),
    (
        "kafka: a record is above the topic's limit, on a server",
        |scenario| {
            let topic = empty(scenario, &[]);
            let served = Served::start();
            served.write("in.jsonl", note(0, 1_100_000));
            let params = json!({ "in": "in.jsonl", "out": topic.url() });
            served.create("first", "trouble", params.clone());
            served.await_state("first", "finished");
            scenario.advised(
                served.get("/pipelines/first/dead-letters"),
                &["raise the topic's `max.message.bytes`"],
            );
            topic.configure("max.message.bytes", "2000000");
            served.create("second", "trouble", params);
            served.await_state("second", "finished");
            scenario.exact(topic.lines() == note(0, 1_100_000), true);
        },
    ),
    (
        "kafka: a record is above the user's own limit",
        |scenario| {
            let topic = empty(scenario, &[]);
            let url = |limit: usize| format!("{}?kafka.message.max.bytes={limit}", topic.url());
            dead_letter(
                scenario,
                &topic,
                &url(5000),
                6000,
                "raise `kafka.message.max.bytes`",
                || url(7000),
            );
        },
    ),
    (
        "kafka: a record is above the limit that is assumed",
        |scenario| {
            let topic = empty(scenario, &[("max.message.bytes", "2000000")]);
            topic.allow("fabio", &["Write"]);
            let url = format!("{}?delivery=at-least-once", topic.url_for("fabio"));
            dead_letter(
                scenario,
                &topic,
                &url,
                1_100_000,
                "give the user DescribeConfigs",
                || {
                    topic.allow("fabio", &["DescribeConfigs"]);
                    url.clone()
                },
            );
        },
    ),
    (
        "kafka: a record for a compacted topic has no key",
        |scenario| {
            let topic = empty(scenario, KEYED);
            dead_letter(
                scenario,
                &topic,
                &topic.url(),
                5,
                "with `key=FIELD`",
                || topic.url() + "?key=text",
            );
        },
    ),
    (
        "kafka: a checkpoint holds a message above the topic's limit",
        |scenario| {
            let topic = held_for(scenario, SMALL);
            scenario.fails(
                &copy_to(&topic.url()),
                &[
                    "already in a checkpoint",
                    "raise the topic's `max.message.bytes`",
                ],
            );
            topic.configure("max.message.bytes", "600000");
            copies(
                scenario,
                &copy_to(&topic.url()),
                &topic,
                &scenario.text("in.jsonl"),
            );
        },
    ),
    (
        "kafka: a checkpoint holds a message above a limit that the user may not see",
        |scenario| {
            let topic = held_for(scenario, SMALL);
            topic.kafka.allow(
                "gil",
                &["Read", "Write"],
                &format!("--topic {}", topic.name),
            );
            topic
                .kafka
                .allow("gil", &["Write"], "--transactional-id tejo-");
            scenario.fails(
                &copy_to(&topic.url_for("gil")),
                &["already in a checkpoint", "or add `lost=skip`"],
            );
            copies(
                scenario,
                &copy_to(&format!("{}?lost=skip", topic.url_for("gil"))),
                &topic,
                &(note(0, 5) + &note(2, 5)),
            );
        },
    ),
    (
        "kafka: a checkpoint holds messages without keys for a compacted topic",
        |scenario| {
            let topic = held_for(scenario, KEYED);
            scenario.fails(
                &copy_to(&topic.url()),
                &["has no key", "set the topic's `cleanup.policy` to `delete`"],
            );
            topic.configure("cleanup.policy", "delete");
            copies(
                scenario,
                &copy_to(&topic.url()),
                &topic,
                &scenario.text("in.jsonl"),
            );
        },
    ),
];
