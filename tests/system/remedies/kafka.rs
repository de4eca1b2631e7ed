//! The remedies of Kafka.

use std::sync::Arc;

use serde_json::json;

use super::{Case, Trial};
use crate::{
    kafka::{cluster::Kafka, topic::*, *},
    served::Served,
    servers::*,
    support::*,
};

const SMALL: Settings = &[("max.message.bytes", "262144")];
const KEYED: Settings = &[("cleanup.policy", "compact")];

fn kafka(trial: &Trial) -> Arc<Kafka> {
    trial.server(Kafka::shared).clone()
}

fn empty(trial: &Trial, settings: Settings) -> Topic {
    Topic::new(&kafka(trial), 1, settings)
}

/// A topic with the numbers below 10.
fn filled(trial: &Trial) -> Topic {
    let topic = empty(trial, &[]);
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
fn reads(trial: &Trial, command: &str, numbers: std::ops::Range<u64>) {
    trial.run(command, 0);
    trial.exact(trial.text("odd.jsonl"), parity_side(numbers, 1));
}

/// Reading a [`filled`] topic from `wrong` fails, and from `right` it works.
#[track_caller]
fn corrected(trial: &Trial, wrong: &str, says: &str, right: &str) {
    trial.fails(&read_all(wrong), &[says]);
    reads(trial, &read_all(right), 0..10);
}

/// A topic whose numbers below 10 have been read.
fn once_read(trial: &Trial) -> Topic {
    let topic = filled(trial);
    trial.run(&read_all(&topic.url()), 0);
    topic
}

fn tls_url(topic: &Topic, port: u16) -> String {
    format!("kafkas://127.0.0.1:{port}/{}", topic.name)
}

/// An empty topic, and a small note for it in `in.jsonl`.
fn for_a_note(trial: &Trial) -> Topic {
    trial.write("in.jsonl", note(0, 5));
    empty(trial, &[])
}

#[track_caller]
fn copies(trial: &Trial, command: &str, topic: &Topic, want: &str) {
    trial.run(command, 0);
    trial.exact(topic.lines() == want, true);
}

/// The note becomes a dead letter. After `remedy`, which gives the endpoint to use, the same note
/// is written.
#[track_caller]
fn dead_letter(
    trial: &Trial,
    topic: &Topic,
    url: &str,
    bytes: usize,
    says: &str,
    remedy: impl Fn() -> String,
) {
    trial.write("in.jsonl", note(0, bytes));
    trial.run(&copy_to(url), 0);
    trial.advised(
        &trial.json("state/dead-letters.jsonl")[0]["reason"],
        &[says],
    );
    copies(
        trial,
        &copy_to(&remedy()).replace("-dir state", "-dir again"),
        topic,
        &note(0, bytes),
    );
}

/// A topic with these settings, and a checkpoint that holds a small, a large and a small note for
/// it.
fn held_for(trial: &Trial, settings: Settings) -> Topic {
    let topic = empty(trial, &[]);
    trial.write("in.jsonl", note(0, 5) + &note(1, 500_000) + &note(2, 5));
    trial.run(&copy_to(&topic.url()), 0);
    topic.make_anew(1, settings);
    forget_commit(trial);
    topic
}

pub const CASES: &[Case] = &[
    ("kafka: no topic is named", |trial| {
        let topic = filled(trial);
        corrected(
            trial,
            &topic.url().replace(&topic.name, ""),
            "write kafka://HOST:PORT/TOPIC",
            &topic.url(),
        );
    }),
    ("kafka: a setting is Tejo's own", |trial| {
        let url = filled(trial).url();
        corrected(
            trial,
            &format!("{url}?kafka.topic.auto.offset.reset=latest"),
            "is made by Tejo; remove it",
            &url,
        );
    }),
    ("kafka: the port is wrong", |trial| {
        let topic = filled(trial);
        corrected(
            trial,
            &topic.url_at("tejo", free_port()),
            "check the host and port",
            &topic.url_for("tejo"),
        );
    }),
    ("kafka: the password is wrong", |trial| {
        let url = filled(trial).url_for("tejo");
        corrected(
            trial,
            &url.replace("word@", "wrong@"),
            "check the user and password",
            &url,
        );
    }),
    ("kafka: the mechanism is wrong", |trial| {
        let url = filled(trial).url_for("tejo");
        let [wrong, right] =
            ["plain", "scram-sha-256"].map(|mechanism| format!("{url}?sasl={mechanism}"));
        corrected(
            trial,
            &wrong.replace("tejo:", "nobody:"),
            "and `sasl=`",
            &right,
        );
    }),
    (
        "kafka: the authority is unknown, and then the client has no certificate",
        |trial| {
            let topic = filled(trial);
            let [ca, cert, key] = ["ca", "cert", "key"].map(|name| topic.kafka.pem(name));
            let url = tls_url(&topic, topic.kafka.ports.mutual);
            trial.fails(&read_all(&url), &["with `ca=FILE`"]);
            let right = format!("{url}?ca={ca}&cert={cert}&cert_key={key}");
            corrected(
                trial,
                &format!("{url}?ca={ca}"),
                "`cert=FILE` and `cert_key=FILE`",
                &right,
            );
        },
    ),
    ("kafka: the topic does not exist", |trial| {
        let topic = Topic::unmade(&kafka(trial));
        trial.fails(&read_all(&topic.url()), &["create the topic"]);
        topic.create(1, &[]);
        topic.produce(0, &numbers(0..10));
        reads(trial, &read_all(&topic.url()), 0..10);
    }),
    (
        "kafka: a source may not read the topic, and then may not use the group",
        |trial| {
            let topic = filled(trial);
            let command = read_from(&topic.url_for("caio"));
            trial.fails(&command, &["the permission Read on the topic"]);
            topic.allow("caio", &["Read"]);
            trial.fails(
                &command,
                &[
                    "the group `tejo-parity-",
                    "Read on the group, or name another with `group=`",
                ],
            );
            topic.kafka.allow("caio", &["Read"], "--group caio");
            reads(
                trial,
                &read_all(&format!("{}?group=caio", topic.url_for("caio"))),
                0..10,
            );
        },
    ),
    (
        "kafka: a sink may not create the topic, and then may not use transactions",
        |trial| {
            trial.write("in.jsonl", note(0, 5));
            let topic = Topic::unmade(&kafka(trial));
            let command = copy_to(&topic.url_for("duda"));
            trial.fails(
                &command,
                &["Write and Read on the topic, and Create if it is new"],
            );
            topic.allow("duda", &["Write", "Read", "Create"]);
            trial.fails(
                &command,
                &[
                    "Write on transactional ids that begin with `tejo-`, or add \
                 `delivery=at-least-once`",
                ],
            );
            let at_least_once =
                copy_to(&format!("{}?delivery=at-least-once", topic.url_for("duda")));
            copies(
                trial,
                &at_least_once.replace("-dir state", "-dir other"),
                &topic,
                &note(0, 5),
            );
            topic
                .kafka
                .allow("duda", &["Write"], "--transactional-id tejo-");
            copies(trial, &command, &topic, &note(0, 5).repeat(2));
        },
    ),
    ("kafka: a sink may only read the topic", |trial| {
        let topic = for_a_note(trial);
        topic.allow("eva", &["Read"]);
        let command = copy_to(&format!("{}?delivery=at-least-once", topic.url_for("eva")));
        trial.fails(&command, &["give the user the permission", "Write"]);
        topic.allow("eva", &["Write"]);
        copies(trial, &command, &topic, &note(0, 5));
    }),
    ("kafka: the brokers allow no transaction as long", |trial| {
        let topic = for_a_note(trial);
        let url = format!("{}?kafka.transaction.timeout.ms=1000000", topic.url());
        trial.fails(
            &copy_to(&url),
            &["`transaction.max.timeout.ms` to 1000000, or add `delivery=at-least-once`"],
        );
        copies(
            trial,
            &copy_to(&format!("{url}&delivery=at-least-once")),
            &topic,
            &note(0, 5),
        );
    }),
    ("kafka: the source is given another topic", |trial| {
        let first = once_read(trial);
        let second = empty(trial, &[]);
        first.produce(0, &numbers(10..20));
        second.produce(0, &numbers(20..30));
        trial.fails(
            &read_all(&second.url()),
            &["; give that one", "--drop-state numbers"],
        );
        reads(trial, &read_all(&first.url()), 0..20);
        reads(
            trial,
            &(read_all(&second.url()) + " --drop-state numbers"),
            0..30,
        );
    }),
    ("kafka: the topic was made anew and is shorter", |trial| {
        let topic = once_read(trial);
        topic.make_anew(1, &[]);
        topic.produce(0, &numbers(10..14));
        trial.fails(
            &read_all(&topic.url()),
            &["now ends at 4", "add `lost=skip`"],
        );
        reads(
            trial,
            &read_all(&format!("{}?lost=skip", topic.url())),
            0..14,
        );
    }),
    ("kafka: the topic was made anew and is longer", |trial| {
        let topic = once_read(trial);
        topic.make_anew(1, &[]);
        topic.produce(0, &numbers(10..40));
        trial.fails(
            &read_all(&topic.url()),
            &["made anew", "--drop-state numbers"],
        );
        reads(
            trial,
            &(read_all(&topic.url()) + " --drop-state numbers"),
            0..40,
        );
    }),
    (
        "kafka: the topic was made anew with fewer partitions",
        |trial| {
            let topic = filled(trial);
            topic.grow_to(2);
            trial.run(&read_all(&topic.url()), 0);
            topic.make_anew(1, &[]);
            topic.produce(0, &numbers(10..20));
            trial.fails(
                &read_all(&topic.url()),
                &["has 1 partitions and had 2", "--drop-state numbers"],
            );
            reads(
                trial,
                &(read_all(&topic.url()) + " --drop-state numbers"),
                0..20,
            );
        },
    ),
    ("kafka: retention has deleted what was not read", |trial| {
        let topic = once_read(trial);
        topic.produce(0, &numbers(100..110));
        topic.expire();
        topic.produce(0, &numbers(10..20));
        trial.fails(
            &read_all(&topic.url()),
            &[
                "partition 0 of",
                "offsets 10 to 19 were deleted",
                "add `lost=skip`",
            ],
        );
        reads(
            trial,
            &read_all(&format!("{}?lost=skip", topic.url())),
            0..20,
        );
    }),
    (
        "kafka: retention has deleted the proof of a commit",
        |trial| {
            let topic = for_a_note(trial);
            trial.run(&copy_to(&topic.url()), 0);
            topic.expire();
            forget_commit(trial);
            trial.fails(
                &copy_to(&topic.url()),
                &["may or may not have been committed", "--drop-state out"],
            );
            trial.append("in.jsonl", note(1, 5));
            copies(
                trial,
                &(copy_to(&topic.url()) + " --drop-state out"),
                &topic,
                &note(1, 5),
            );
        },
    ),
    (
        "kafka: a sink is given another topic while a commit is in doubt",
        |trial| {
            let topic = for_a_note(trial);
            topic.produce(0, "first");
            trial.run(&copy_to(&topic.url()), 0);
            forget_commit(trial);
            trial.fails(
                &copy_to(&empty(trial, &[]).url()),
                &["another topic, which should then be given again"],
            );
            copies(
                trial,
                &copy_to(&topic.url()),
                &topic,
                &format!("first\n{}", note(0, 5)),
            );
        },
    ),
    (
        "kafka: a record is above the topic's limit, on a server",
        |trial| {
            let topic = empty(trial, &[]);
            let served = Served::start();
            served.write("in.jsonl", note(0, 1_100_000));
            let params = json!({ "in": "in.jsonl", "out": topic.url() });
            served.create("first", "trouble", params.clone());
            served.await_state("first", "finished");
            trial.advised(
                served.get("/pipelines/first/dead-letters"),
                &["raise the topic's `max.message.bytes`"],
            );
            topic.configure("max.message.bytes", "2000000");
            served.create("second", "trouble", params);
            served.await_state("second", "finished");
            trial.exact(topic.lines() == note(0, 1_100_000), true);
        },
    ),
    ("kafka: a record is above the user's own limit", |trial| {
        let topic = empty(trial, &[]);
        let url = |limit: usize| format!("{}?kafka.message.max.bytes={limit}", topic.url());
        dead_letter(
            trial,
            &topic,
            &url(5000),
            6000,
            "raise `kafka.message.max.bytes`",
            || url(7000),
        );
    }),
    (
        "kafka: a record is above the limit that is assumed",
        |trial| {
            let topic = empty(trial, &[("max.message.bytes", "2000000")]);
            topic.allow("fabio", &["Write"]);
            let url = format!("{}?delivery=at-least-once", topic.url_for("fabio"));
            dead_letter(
                trial,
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
        |trial| {
            let topic = empty(trial, KEYED);
            dead_letter(trial, &topic, &topic.url(), 5, "with `key=FIELD`", || {
                topic.url() + "?key=text"
            });
        },
    ),
    (
        "kafka: a checkpoint holds a message above the topic's limit",
        |trial| {
            let topic = held_for(trial, SMALL);
            trial.fails(
                &copy_to(&topic.url()),
                &[
                    "already in a checkpoint",
                    "raise the topic's `max.message.bytes`",
                ],
            );
            topic.configure("max.message.bytes", "600000");
            copies(
                trial,
                &copy_to(&topic.url()),
                &topic,
                &trial.text("in.jsonl"),
            );
        },
    ),
    (
        "kafka: a checkpoint holds a message above a limit that the user may not see",
        |trial| {
            let topic = held_for(trial, SMALL);
            topic.kafka.allow(
                "gil",
                &["Read", "Write"],
                &format!("--topic {}", topic.name),
            );
            topic
                .kafka
                .allow("gil", &["Write"], "--transactional-id tejo-");
            trial.fails(
                &copy_to(&topic.url_for("gil")),
                &["already in a checkpoint", "or add `lost=skip`"],
            );
            copies(
                trial,
                &copy_to(&format!("{}?lost=skip", topic.url_for("gil"))),
                &topic,
                &(note(0, 5) + &note(2, 5)),
            );
        },
    ),
    (
        "kafka: a checkpoint holds messages without keys for a compacted topic",
        |trial| {
            let topic = held_for(trial, KEYED);
            trial.fails(
                &copy_to(&topic.url()),
                &["has no key", "set the topic's `cleanup.policy` to `delete`"],
            );
            topic.configure("cleanup.policy", "delete");
            copies(
                trial,
                &copy_to(&topic.url()),
                &topic,
                &trial.text("in.jsonl"),
            );
        },
    ),
];
