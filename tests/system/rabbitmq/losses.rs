//! The ways in which a broker could drop or skip messages without a word.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::Value;
use tejo::{io::read_messages, prelude::*};

use crate::{served::notes, servers::*, support::*};

const EVEN_AND_ODD: &str = "--even even.jsonl --odd odd.jsonl";

#[track_caller]
fn assert_has_numbers(scratch: &Scratch, count: u64) {
    for (side, name) in [(0, "even.jsonl"), (1, "odd.jsonl")] {
        let text = scratch.text(name);
        assert_same(
            &sorted(text.lines()),
            &sorted(parity_side(0..count, side).lines()),
            name,
        );
    }
}

#[test]
fn stops_and_kills_do_not_spend_a_delivery_limit() {
    let rabbit = Rabbit::start(1_800_000);
    for signal in ["TERM", "KILL"] {
        let scratch = Scratch::new();
        let url = rabbit.declare(signal, "quorum", &[("x-delivery-limit", 5)]);
        let command = format!(
            "run parity {EVEN_AND_ODD} --state-dir state --checkpoint-interval 50ms --in {url}"
        );
        for round in 0..8 {
            // A stop journals all that was delivered, so each round needs messages of its own.
            scratch.feed(&url, round * 375..(round + 1) * 375);
            let has_consumers = |count| rabbit.counts(signal).1 == count;
            wait_until("the consumer before has gone", || has_consumers(0));
            let mut process = scratch.spawn(&format!("{command} --rate 300"));
            // Checkpoints of the journal's replay must not count. A kill just after that would have
            // the same messages come back twice, which may change their order.
            wait_until("it consumes", || has_consumers(1));
            let before = scratch.checkpoint();
            wait_until("it has run a while", || scratch.checkpoint() > before + 1);
            process.signal(signal);
            process.output();
        }
        scratch.run(&format!("{command}&until=empty"), 0);
        assert!(
            scratch.text("even.jsonl") == parity_side(0..3000, 0),
            "rows are missing or out of order"
        );
    }
}

/// Nothing can keep the message that fails such a pipeline, but those behind it are spared.
#[test]
fn failures_with_no_state_folder_spend_the_delivery_limit_of_one_message_only() {
    let rabbit = Rabbit::start(1_800_000);
    let scratch = Scratch::new();
    let url = rabbit.declare("failing", "quorum", &[("x-delivery-limit", 20)]);
    let good: String = (0..999)
        .map(|number| notes(&number.to_string(), 1))
        .collect();
    scratch.write("in.jsonl", notes("panic", 1) + &good);
    scratch.run(&format!("feed --from in.jsonl --to {url}"), 0);
    let mut written = BTreeSet::new();
    let mut log = String::new();
    wait_until("the broker has dropped the bad message", || {
        wait_until("the consumer before has gone", || {
            rabbit.counts("failing").1 == 0
        });
        let command =
            format!("run trouble --in {url}&until=empty --out out.jsonl --checkpoint-interval 1h");
        let output = scratch.spawn(&command).output();
        log += &String::from_utf8_lossy(&output.stderr);
        written.extend(scratch.text("out.jsonl").lines().map(str::to_owned));
        output.status.success()
    });
    assert_eq!(written.len(), 999);
    assert_says(log, &["given back 20 times", "state folder"]);
}

/// A publisher that sends bytes as they are given, which no client library does.
struct RawPublisher(TcpStream);

fn short(text: &[u8]) -> Vec<u8> {
    [&[text.len() as u8], text].concat()
}

fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

impl RawPublisher {
    fn connect(rabbit: &Rabbit) -> Self {
        let mut publisher =
            Self(TcpStream::connect(rabbit.url.rsplit_once('@').unwrap().1).unwrap());
        publisher.0.write_all(b"AMQP\0\0\x09\x01").unwrap();
        publisher.expect([10, 10]);
        let login = format!("\0tejo\0{PASSWORD}");
        publisher.call(
            0,
            [10, 11],
            &[
                long(b""),
                short(b"PLAIN"),
                long(login.as_bytes()),
                short(b"en_US"),
            ]
            .concat(),
        );
        let limits = publisher.expect([10, 30]);
        publisher.call(0, [10, 31], &limits);
        publisher.call(0, [10, 40], b"\x01/\0\0");
        publisher.expect([10, 41]);
        publisher.call(1, [20, 10], b"\0");
        publisher.expect([20, 11]);
        publisher.call(1, [85, 10], b"\0");
        publisher.expect([85, 11]);
        publisher
    }

    fn send(&mut self, kind: u8, channel: u8, payload: &[u8]) {
        self.0
            .write_all(&[&[kind, 0, channel][..], &long(payload), &[0xce]].concat())
            .unwrap();
    }

    fn call(&mut self, channel: u8, [class, method]: [u8; 2], arguments: &[u8]) {
        self.send(1, channel, &[&[0, class, 0, method], arguments].concat());
    }

    /// Reads the frame of this method, and gives its arguments.
    fn expect(&mut self, [class, method]: [u8; 2]) -> Vec<u8> {
        let mut start = [0; 7];
        self.0.read_exact(&mut start).unwrap();
        let mut rest = vec![0; u32::from_be_bytes(*start.last_chunk().unwrap()) as usize + 1];
        self.0.read_exact(&mut rest).unwrap();
        assert_eq!(
            rest[..4],
            [0, class, 0, method],
            "{}",
            String::from_utf8_lossy(&rest)
        );
        rest[4..rest.len() - 1].to_vec()
    }

    /// Publishes to `amq.fanout`. `properties` begins with its flags.
    fn publish(&mut self, key: &[u8], properties: &[u8], body: &[u8]) {
        self.call(
            1,
            [60, 40],
            &[&[0, 0][..], &short(b"amq.fanout"), &short(key), &[0]].concat(),
        );
        self.send(
            2,
            1,
            &[
                &[0, 60, 0, 0][..],
                &(body.len() as u64).to_be_bytes(),
                properties,
            ]
            .concat(),
        );
        self.send(3, 1, body);
        self.expect([60, 80]);
    }
}

#[test]
fn a_message_with_properties_that_are_not_text_is_delivered_like_any_other() {
    let rabbit = Rabbit::start(1_800_000);
    let scratch = Scratch::new();
    let quorum = rabbit.declare("quorum", "quorum", &[("x-delivery-limit", 3)]);
    let classic = rabbit.declare("classic", "classic", &[]);
    rabbit.bind("quorum", "amq.fanout", "");
    rabbit.bind("classic", "amq.fanout", "");

    let bad = b"\xff\xfe\x01";
    let property = |bit: u8, bytes: Vec<u8>| [&(1_u16 << bit).to_be_bytes()[..], &bytes].concat();
    let header = |name: &[u8], value: &[u8]| property(13, long(&[&short(name), value].concat()));
    let deep = (0..100).fold(b"V".to_vec(), |inner, _| {
        [&b"A"[..], &long(&inner)].concat()
    });
    let inner_name = [&b"F"[..], &long(&[&short(bad)[..], b"V"].concat())].concat();
    let mut odd_ones = vec![
        property(7, short(bad)),
        header(bad, b"t\x01"),
        header(b"a", &deep),
        header(b"b", &inner_name),
    ];
    odd_ones.push(property(7, short(&[0xff; 255])));
    // Content type and encoding, correlation id, reply to, type, app id and cluster id.
    odd_ones.extend([15, 14, 10, 9, 5, 3, 2].map(|bit| property(bit, short(bad))));
    let mut publisher = RawPublisher::connect(&rabbit);
    for (index, line) in numbers(0..130).lines().enumerate() {
        match odd_ones.get(index / 10).filter(|_| index % 10 == 5) {
            Some(properties) => publisher.publish(b"key", properties, line.as_bytes()),
            None => publisher.publish(
                if index == 125 { bad } else { b"key" },
                &[0, 0],
                line.as_bytes(),
            ),
        }
    }
    scratch.run(
        &format!(
            "run parity --in {quorum}&until=empty {EVEN_AND_ODD} --state-dir state --max-restarts 0"
        ),
        0,
    );
    assert_has_numbers(&scratch, 130);

    let pipeline = Pipeline::new("envelopes").parallelism(1);
    let out = pipeline
        .source(
            "in",
            read_messages::<Value>(format!("{classic}&until=empty")).unwrap(),
        )
        .collect("out");
    pipeline.run().unwrap();
    let messages = out.take();
    assert_eq!(messages[5].id.as_deref(), Some("%FF%FE\x01"));
    assert_eq!(
        messages[15].headers,
        [("%FF%FE\x01".to_owned(), "true".into())]
    );
    assert_eq!(messages[25].headers, [("a".to_owned(), deep.into())]);
    assert_eq!(messages[125].key, Some("%FF%FE\x01".into()));

    // A stream adds a header, which makes these properties larger than a frame.
    let stream = rabbit.declare("stream", "stream", &[]);
    rabbit.bind("stream", "amq.fanout", "");
    let large = header(
        b"large",
        &[&b"S"[..], &long(&[b'x'; 131_072 - 40])].concat(),
    );
    for line in numbers(0..2).lines() {
        publisher.publish(b"key", &large, line.as_bytes());
    }
    assert_says(
        scratch.run(
            &format!("run parity --in {stream}&until=empty {EVEN_AND_ODD}"),
            0,
        ),
        &["some are left out"],
    );
    assert_has_numbers(&scratch, 2);
}

#[test]
fn a_stream_is_read_from_its_start_and_through_stops_and_kills() {
    let rabbit = Rabbit::start(1_800_000);
    let scratch = Scratch::new();
    let url = rabbit.declare("stream", "stream", &[]);
    assert_says(
        scratch.run(
            &format!("run parity --in {url}&until=empty&timeout=2s {EVEN_AND_ODD}"),
            0,
        ),
        &["0 in"],
    );
    // These have no ids, so only their offsets keep them from coming twice.
    let publish = |range| {
        rabbit.on_channel(async |channel| {
            channel.confirm_select(Default::default()).await?;
            for line in numbers(range).lines() {
                let body = line.as_bytes();
                channel
                    .basic_publish(
                        "".into(),
                        "stream".into(),
                        Default::default(),
                        body,
                        Default::default(),
                    )
                    .await?;
            }
            channel.wait_for_confirms().await
        })
    };
    publish(0..1000);
    scratch.run(
        &format!("run parity --in {url}&until=empty&prefetch=7 {EVEN_AND_ODD}"),
        0,
    );
    assert_has_numbers(&scratch, 1000);

    let command = format!(
        "run parity {EVEN_AND_ODD} --state-dir state --checkpoint-interval 50ms --in {url}"
    );
    for (round, signal) in (1..).zip(["TERM", "KILL", "TERM", "KILL"]) {
        let before = scratch.checkpoint();
        let mut process = scratch.spawn(&format!("{command}&prefetch=50 --rate 2000"));
        wait_until("it has run a while", || scratch.checkpoint() > before + 1);
        process.signal(signal);
        process.output();
        publish(round * 1000..round * 1000 + 1000);
    }
    for _ in 0..2 {
        scratch.run(&format!("{command}&until=empty"), 0);
        assert!(scratch.text("even.jsonl") == parity_side(0..5000, 0));
    }
}

#[test]
fn a_quorum_queue_that_does_not_answer_is_not_taken_for_empty() {
    let rabbit = Rabbit::start(1_800_000);
    let scratch = Scratch::new();
    let url = rabbit.declare("silent", "quorum", &[]);
    scratch.feed(&url, 0..1000);
    let command = format!(
        "run parity --in {url}&until=empty&prefetch=2 {EVEN_AND_ODD} --state-dir state --rate 400"
    );
    // Once it has a consumer, the queue's only member stops answering for a while. To a channel
    // that is as an election.
    let silence = "Queue = whereis('%2F_silent'), Wait = fun Wait() -> case \
         rabbit_fifo_client:stat({'%2F_silent', node()}) of {ok, N, 1} when N < 980 -> ok; _ -> \
         timer:sleep(5), Wait() end end, spawn(fun() -> Wait(), sys:suspend(Queue), \
         timer:sleep(3000), sys:resume(Queue) end).";
    rabbit.eval(silence);
    scratch.run(&command, 0);
    assert_has_numbers(&scratch, 1000);
}
