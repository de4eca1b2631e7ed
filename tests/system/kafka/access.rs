//! Logins, TLS and ACLs.

use std::process::Command;

use super::{cluster::Kafka, topic::*, *};
use crate::servers::*;

/// Writes the odd numbers through `url`, has the sink read them back as after a kill, and reads
/// them with a source.
fn round_trip(topic: &Topic, url: &str, run: impl Fn(&Scratch, &str)) {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", note(1, 5));
    run(&scratch, &copy_to(url));
    forget_commit(&scratch);
    run(&scratch, &copy_to(url));
    assert_eq!(topic.lines(), note(1, 5));
    run(
        &scratch,
        &format!(
            "run trouble --in {url}&until=empty&group={} --out out.jsonl",
            topic.name
        ),
    );
    assert_eq!(scratch.text("out.jsonl"), note(1, 5));
}

fn plainly(scratch: &Scratch, command: &str) {
    scratch.run(command, 0);
}

fn tls_url(topic: &Topic) -> String {
    topic
        .url_at("tejo", topic.kafka.ports.tls)
        .replace("kafka:", "kafkas:")
        + "?sasl=scram-sha-512"
}

#[test]
fn each_login_works_and_a_wrong_password_is_refused() {
    let kafka = Kafka::shared();
    for mechanism in ["plain", "scram-sha-256", "scram-sha-512"] {
        let topic = Topic::new(&kafka, 1, &[]);
        let url = format!("{}?sasl={mechanism}", topic.url_for("tejo"));
        round_trip(&topic, &url, plainly);
        assert_refused(
            &Scratch::new(),
            &url.replace("word@", "wrong@"),
            &["check the user and password"],
        );
    }
}

#[test]
fn tls_works_with_a_login_or_with_a_clients_certificate() {
    let kafka = Kafka::shared();
    let topic = Topic::new(&kafka, 1, &[]);
    round_trip(
        &topic,
        &format!("{}&ca={}", tls_url(&topic), kafka.pem("ca")),
        plainly,
    );
    let topic = Topic::new(&kafka, 1, &[]);
    let files = format!(
        "ca={}&cert={}&cert_key={}",
        kafka.pem("ca"),
        kafka.pem("cert"),
        kafka.pem("key")
    );
    round_trip(
        &topic,
        &format!(
            "kafkas://127.0.0.1:{}/{}?{files}",
            kafka.ports.mutual, topic.name
        ),
        plainly,
    );
}

#[test]
fn without_ca_the_systems_authorities_are_trusted() {
    let kafka = Kafka::shared();
    let topic = Topic::new(&kafka, 1, &[]);
    assert_refused(
        &Scratch::new(),
        &tls_url(&topic),
        &["certificate verify failed", "`ca=FILE`"],
    );
    // In a mount namespace of its own, the program sees a system whose only authority is the
    // test's.
    round_trip(&topic, &tls_url(&topic), |scratch, arguments| {
        let program = scratch.command(arguments);
        let script = r#"mount --bind "$0" /etc/ssl/certs/ca-certificates.crt && exec "$@""#;
        let mut command = Command::new("unshare");
        command.args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            script,
            &kafka.pem("ca"),
        ]);
        command
            .arg(program.get_program())
            .args(program.get_args())
            .current_dir(scratch.root());
        let output = command
            .env_remove("SSL_CERT_FILE")
            .env_remove("SSL_CERT_DIR")
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    });
    let topic = Topic::new(&kafka, 1, &[]);
    round_trip(&topic, &tls_url(&topic), |scratch, arguments| {
        Program::of(
            scratch
                .command(arguments)
                .env("SSL_CERT_FILE", kafka.pem("ca")),
        )
        .finish(0);
    });
}

#[test]
fn the_permissions_in_the_manual_are_enough() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    topic.kafka.allow(
        "ana",
        &["Read"],
        &format!("--topic {name} --group {name}", name = topic.name),
    );
    topic.kafka.allow(
        "ana",
        &["Write"],
        &format!("--topic {} --transactional-id tejo-", topic.name),
    );
    round_trip(
        &topic,
        &format!("{}?sasl=plain", topic.url_for("ana")),
        plainly,
    );
}

#[test]
fn a_user_who_may_not_see_the_topics_limit_gets_smaller_batches() {
    let topic = Topic::new(&Kafka::shared(), 1, &[("max.message.bytes", "262144")]);
    topic.kafka.allow(
        "bea",
        &["Read", "Write"],
        &format!("--topic {}", topic.name),
    );
    topic
        .kafka
        .allow("bea", &["Write"], "--transactional-id tejo-");
    let scratch = Scratch::new();
    let notes: String = (0..200).map(|number| note(number, 10_000)).collect();
    scratch.write("in.jsonl", &notes);
    scratch.run(
        &copy_to(&format!("{}?kafka.linger.ms=500", topic.url_for("bea"))),
        0,
    );
    assert!(topic.lines() == notes);
}

#[test]
fn a_broker_that_never_was_or_speaks_no_tls_is_named() {
    let topic = Topic::new(&Kafka::shared(), 1, &[]);
    let scratch = Scratch::new();
    assert_refused(
        &scratch,
        &topic.url_at("me", free_port()),
        &["Connection refused", "check the host"],
    );
    let url = topic.url().replace("kafka:", "kafkas:") + "?timeout=2s";
    assert_refused(
        &scratch,
        &url,
        &["cannot reach kafkas://", "whether it expects TLS"],
    );
}
