//! The remedies of RabbitMQ, Redis, TCP and endpoints.

use std::{cell::RefMut, io::Write, ops::Range};

use serde_json::{Value, json};
use tejo::{io::RedisKeys, prelude::*};

use super::{Case, Scenario};
use crate::{served::*, servers::*, sockets::*, support::*};

fn rabbit<'a>(scenario: &'a Scenario) -> RefMut<'a, Rabbit> {
    scenario.server(|| Rabbit::start(1_800_000))
}

/// It is empty.
fn redis<'a>(scenario: &'a Scenario) -> RefMut<'a, Redis> {
    let redis = scenario.server(Redis::start);
    redis.ask::<()>("FLUSHALL");
    redis
}

/// The command that reads an input to its end, with a state folder.
fn reading(input: &str) -> String {
    format!("run parity --even even.jsonl --odd odd.jsonl --state-dir state --in {input}")
}

/// The command that writes the even ones of ten numbers, with a state folder.
fn writing(scenario: &Scenario, output: &str) -> String {
    scenario.write("in.jsonl", numbers(0..10));
    format!("run parity --in in.jsonl --odd odd.jsonl --state-dir state --even {output}")
}

#[track_caller]
fn reads(scenario: &Scenario, input: &str, range: Range<u64>) {
    scenario.run(&reading(input), 0);
    scenario.exact(scenario.text("even.jsonl"), parity_side(range, 0));
}

/// Reading a broker's `wrong` endpoint fails, and reading the `right` one gives what was sent
/// there.
#[track_caller]
fn corrected(scenario: &Scenario, wrong: &str, says: &[&str], right: &str) {
    scenario.feed(right, 0..10);
    scenario.fails(&reading(wrong), says);
    reads(scenario, &format!("{right}&until=empty"), 0..10);
}

/// Reading `wrong` fails, and reading the file `right` works.
#[track_caller]
fn corrected_to_a_file(scenario: &Scenario, wrong: &str, says: &[&str], right: &str) {
    scenario.write("in.jsonl", numbers(0..10));
    scenario.fails(&reading(wrong), says);
    reads(scenario, right, 0..10);
}

/// The records in a broker's endpoint.
fn drained(scenario: &Scenario, url: &str) -> String {
    scenario.run(
        &format!("feed --from {url}&until=empty --to drained.jsonl"),
        0,
    );
    scenario.text("drained.jsonl")
}

/// Writes notes, of which `odd_one` becomes a dead letter. After `mend`, its record is sent again.
/// Gives all notes.
#[track_caller]
fn resent(
    scenario: &Scenario,
    output: &str,
    odd_one: &str,
    says: &[&str],
    mend: impl FnOnce(),
) -> String {
    let usual = notes("usual", 300);
    scenario.write("in.jsonl", [&*usual, &notes(odd_one, 1), &usual].concat());
    scenario.run(
        &format!(
            "run trouble --in in.jsonl --out {output} --state-dir state --dead-letters dead.jsonl"
        ),
        0,
    );
    let [letter] = &scenario.json("dead.jsonl")[..] else {
        panic!("{:.500}", scenario.text("dead.jsonl"))
    };
    scenario.advised(letter, says);
    mend();
    scenario.write("again.jsonl", format!("{}\n", letter["record"]));
    scenario.run(&format!("run trouble --in again.jsonl --out {output}"), 0);
    [&*usual, &usual, &notes(odd_one, 1)].concat()
}

/// Looks up the key `k`.
fn look_up(url: &str) -> tejo::Result<Vec<Option<u32>>> {
    let pipeline = Pipeline::new("lookup").fail_on_dead_letter();
    let keys = Cached::new(RedisKeys::<u32>::new(url)?);
    let out = pipeline
        .source("in", items([0]))
        .lookup("keys", keys, |_| "k".into(), |_, value| value.copied())
        .collect("out");
    pipeline.run().map(|_| out.take())
}

/// A server refuses a job whose `in` is `wrong`. With `flags`, one runs the job whose `in` is
/// `right`.
#[track_caller]
fn served(
    scenario: &Scenario,
    wrong: &str,
    says: &[&str],
    flags: &str,
    right: &str,
    send: impl FnOnce(&Served),
) {
    let params = |input: &str| json!({ "in": input, "even": "even.jsonl", "odd": "odd.jsonl" });
    let strict = Served::with(Scratch::new(), "--allow-host 127.0.0.1");
    let job = json!({ "name": "p", "app": "parity", "params": params(wrong) });
    scenario.advised(strict.call("POST /pipelines", job, 422), says);
    let server = Served::with(Scratch::new(), flags);
    server.write("in.jsonl", numbers(0..10));
    server.create("p", "parity", params(right));
    send(&server);
    wait_until("the rows come", || {
        server.text("even.jsonl").lines().count() == 5
    });
    scenario.exact(server.text("even.jsonl"), parity_side(0..10, 0));
}

/// A stream that a pipeline has read is declared anew, and gets the numbers from 10 to `end`.
#[track_caller]
fn stream_declared_anew(scenario: &Scenario, name: &str, end: u64, says: &str) {
    let rabbit = rabbit(scenario);
    let url = rabbit.declare(name, "stream", &[]);
    let input = format!("{url}&until=empty&timeout=3s");
    scenario.feed(&url, 0..10);
    reads(scenario, &input, 0..10);
    rabbit.delete(name);
    scenario.feed(&rabbit.declare(name, "stream", &[]), 10..end);
    scenario.fails(&reading(&input), &[says, "--drop-state numbers"]);
    reads(scenario, &format!("{input} --drop-state numbers"), 0..end);
}

/// A running pipeline meets a Redis whose `setting` has the value 1, until that is raised to
/// `value`.
#[track_caller]
fn raised(scenario: &Scenario, setting: &str, value: &str) {
    let redis = redis(scenario);
    let mut admin = redis.connection().unwrap();
    let process = scenario.spawn_logged(&format!(
        "{} --follow",
        writing(scenario, &format!("{}?list=out", redis.url))
    ));
    wait_until("rows come", || !redis.lines("out").is_empty());
    for command in [
        &format!("CONFIG SET {setting} 1"),
        "CLIENT KILL TYPE normal",
    ] {
        ask_on::<()>(&mut admin, command).unwrap();
    }
    scenario.append("in.jsonl", numbers(10..20));
    scenario.await_log(&format!("raise `{setting}`"));
    scenario.advised(scenario.text("log"), &[setting]);
    ask_on::<()>(&mut admin, &format!("CONFIG SET {setting} {value}")).unwrap();
    wait_until("the rest comes", || {
        redis.lines("out").lines().count() >= 10
    });
    process.stop();
    scenario.exact(redis.lines("out"), parity_side(0..20, 0));
}

pub const CASES: &[Case] = &[
    ("rabbitmq: a name is too long", |scenario| {
        let url = format!("{}?queue=long", rabbit(scenario).url);
        corrected(
            scenario,
            &format!("{url}{}", "g".repeat(300)),
            &["over 255 bytes; shorten it"],
            &url,
        );
    }),
    ("rabbitmq: no queue is named", |scenario| {
        let url = rabbit(scenario).url.clone();
        corrected(
            scenario,
            &url,
            &["add `?queue=NAME`"],
            &format!("{url}?queue=named"),
        );
    }),
    ("rabbitmq: the prefetch is too large", |scenario| {
        let url = format!("{}?queue=prefetch", rabbit(scenario).url);
        scenario.feed(&url, 0..10);
        scenario.fails(
            &reading(&format!("{url}&prefetch=65536")),
            &["over 65535; lower it"],
        );
        reads(
            scenario,
            &format!("{url}&prefetch=65535&until=empty"),
            0..10,
        );
    }),
    ("rabbitmq: a wrong password", |scenario| {
        let url = format!("{}?queue=login", rabbit(scenario).url);
        corrected(
            scenario,
            &url.replace("word", "wrong"),
            &["check the user and password"],
            &url,
        );
    }),
    ("rabbitmq: a wrong virtual host", |scenario| {
        let url = format!("{}?queue=vhost", rabbit(scenario).url);
        corrected(
            scenario,
            &url.replace('?', "/nowhere?"),
            &["check the virtual host"],
            &url,
        );
    }),
    ("rabbitmq: an unknown authority", |scenario| {
        let url = format!("{}&queue=tls", rabbit(scenario).tls_url);
        let (start, rest) = url.split_once("ca=").unwrap();
        corrected(
            scenario,
            &format!("{start}{}", rest.split_once('&').unwrap().1),
            &["with `&ca=FILE`"],
            &url,
        );
    }),
    ("rabbitmq: a user may not read", |scenario| {
        let rabbit = rabbit(scenario);
        let permit = |pattern: &str| {
            rabbit.eval(&format!(
                r#"rabbit_auth_backend_internal:set_permissions(<<"tejo">>, <<"/">>, <<".*">>, <<".*">>, <<"{pattern}">>, <<"test">>)."#
            ))
        };
        let url = format!("{}?queue=forbidden", rabbit.url);
        scenario.feed(&url, 0..10);
        permit("^$");
        scenario.fails(&reading(&url), &["check the user's permissions"]);
        permit(".*");
        reads(scenario, &format!("{url}&until=empty"), 0..10);
    }),
    ("rabbitmq: a queue is deleted", |scenario| {
        let rabbit = rabbit(scenario);
        let process = scenario.spawn_logged(&reading(&rabbit.declare("deleted", "classic", &[])));
        wait_until("it consumes", || rabbit.counts("deleted").1 == 1);
        rabbit.delete("deleted");
        scenario.await_log("declare it again");
        scenario.advised(scenario.text("log"), &["was deleted"]);
        scenario.feed(&rabbit.declare("deleted", "classic", &[]), 0..10);
        wait_until("they come", || scenario.json("even.jsonl").len() == 5);
        process.stop();
        scenario.exact(scenario.text("even.jsonl"), parity_side(0..10, 0));
    }),
    (
        "rabbitmq: an exchange is missing, and then has no queue",
        |scenario| {
            let rabbit = rabbit(scenario);
            let command = writing(
                scenario,
                &format!("{}?exchange=later&routing_key=k", rabbit.url),
            );
            scenario.fails(&command, &["declare the exchange"]);
            rabbit.on_channel(async |channel| {
                let kind = lapin::ExchangeKind::Direct;
                channel
                    .exchange_declare("later".into(), kind, Default::default(), Default::default())
                    .await
            });
            scenario.fails(&command, &["could not route", "bind one to that key"]);
            let queue = rabbit.declare("bound", "classic", &[]);
            rabbit.bind("bound", "later", "k");
            scenario.run(&command, 0);
            scenario.exact(drained(scenario, &queue), parity_side(0..10, 0));
        },
    ),
    ("rabbitmq: one key has no queue", |scenario| {
        let rabbit = rabbit(scenario);
        let queue = rabbit.declare("keyed", "quorum", &[]);
        rabbit.bind("keyed", "amq.direct", "usual");
        let output = format!("{}?exchange=amq.direct&key=text", rabbit.url);
        let want = resent(
            scenario,
            &output,
            "rare",
            &["bind a queue to that key"],
            || rabbit.bind("keyed", "amq.direct", "rare"),
        );
        scenario.exact(drained(scenario, &queue), want);
    }),
    ("rabbitmq: a message is too large", |scenario| {
        let rabbit = rabbit(scenario);
        let limit = |bytes: u32| {
            rabbit.eval(&format!(
                "application:set_env(rabbit, max_message_size, {bytes}), \
                 persistent_term:put(max_message_size, {bytes})."
            ))
        };
        let queue = rabbit.declare("large", "classic", &[]);
        limit(1000);
        let says = ["at most 1000; raise the broker's `max_message_size`"];
        let want = resent(scenario, &queue, &"x".repeat(2000), &says, || {
            limit(16 << 20)
        });
        scenario.exact(drained(scenario, &queue), want);
    }),
    (
        "rabbitmq: a stream is declared anew, and is longer",
        |scenario| {
            stream_declared_anew(scenario, "longer", 40, "has another message at offset 9");
        },
    ),
    (
        "rabbitmq: a stream is declared anew, and is shorter",
        |scenario| {
            stream_declared_anew(scenario, "shorter", 14, "ends before offset 9");
        },
    ),
    (
        "rabbitmq: a stream's retention removes what was not read",
        |scenario| {
            let limits = [
                ("x-max-length-bytes", 6000),
                ("x-stream-max-segment-size-bytes", 1000),
            ];
            let url = rabbit(scenario).declare("retained", "stream", &limits);
            scenario.feed(&url, 0..2);
            reads(scenario, &format!("{url}&until=empty"), 0..2);
            for round in 0..6 {
                scenario.feed(&url, 2 + round * 20..22 + round * 20);
            }
            let oldest_kept = || {
                let first: Value =
                    serde_json::from_str(drained(scenario, &url).lines().next().unwrap()).unwrap();
                first["NUMBER"].as_str().unwrap().parse::<u64>().unwrap()
            };
            wait_until("retention has been at work", || oldest_kept() > 22);
            scenario.fails(
                &reading(&format!("{url}&until=empty")),
                &["offsets from 2 to", "add `&lost=skip`"],
            );
            scenario.run(&reading(&format!("{url}&until=empty&lost=skip")), 0);
            scenario.exact(
                scenario.text("even.jsonl"),
                parity_side(0..2, 0) + &parity_side(oldest_kept()..122, 0),
            );
        },
    ),
    ("redis: the path is no database", |scenario| {
        let url = redis(scenario).url.clone();
        corrected(
            scenario,
            &format!("{url}x?list=k"),
            &["name a key with `?list=KEY`"],
            &format!("{url}?list=k"),
        );
    }),
    ("redis: nothing is named to read", |scenario| {
        let url = redis(scenario).url.clone();
        corrected(
            scenario,
            &url,
            &["add `?list=KEY` or `?stream=KEY`"],
            &format!("{url}?stream=k"),
        );
    }),
    (
        "redis: nothing is named to write, and a prefix has no key",
        |scenario| {
            let redis = redis(scenario);
            scenario.fails(&writing(scenario, &redis.url), &["`?prefix=TEXT`"]);
            scenario.fails(
                &writing(scenario, &format!("{}?prefix=n", redis.url)),
                &["add `&key=FIELD`"],
            );
            scenario.run(
                &writing(scenario, &format!("{}?prefix=n&key=number", redis.url)),
                0,
            );
            scenario.exact(
                redis.ask::<Vec<String>>("MGET n0 n2 n4 n6 n8").join("\n") + "\n",
                parity_side(0..10, 0),
            );
        },
    ),
    ("redis: messages have no keys", |scenario| {
        let redis = redis(scenario);
        scenario.write("in.jsonl", numbers(0..1));
        let command = format!("feed --from in.jsonl --to {}?prefix=n", redis.url);
        let summary = scenario.run(&command, 0);
        let (_, letters) = summary.split_once("dead letters").unwrap();
        scenario.advised(scenario.text(letters.trim()), &["`&key=FIELD`"]);
        scenario.run(&format!("{command}&key=NUMBER"), 0);
        scenario.exact(redis.ask::<String>("GET n0") + "\n", numbers(0..1));
    }),
    (
        "redis: a checkpoint holds records with no key",
        |scenario| {
            let redis = redis(scenario);
            let list = writing(scenario, &format!("{}?list=out", redis.url));
            redis.ask::<()>("CONFIG SET maxmemory 1");
            scenario.fails(&format!("{list} --max-restarts 0"), &["maxmemory"]);
            redis.ask::<()>("CONFIG SET maxmemory 0");
            scenario.fails(
                &writing(scenario, &format!("{}?prefix=n&key=number", redis.url)),
                &["to a `?list=KEY` first"],
            );
            scenario.run(&list, 0);
            scenario.exact(redis.lines("out"), parity_side(0..10, 0));
        },
    ),
    ("redis: a group is told to start where it was", |scenario| {
        let url = format!("{}?stream=k", redis(scenario).url);
        scenario.feed(&url, 0..10);
        scenario.fails(
            &reading(&format!("{url}&start=committed")),
            &["one of: earliest, latest"],
        );
        reads(
            scenario,
            &format!("{url}&start=earliest&until=empty"),
            0..10,
        );
    }),
    ("redis: a wrong password", |scenario| {
        let url = format!("{}?list=k", redis(scenario).url);
        corrected(
            scenario,
            &url.replace("word", "wrong"),
            &["check the user and password"],
            &url,
        );
    }),
    ("redis: a wrong port", |scenario| {
        let redis = redis(scenario);
        let url = format!("{}?list=k", redis.url);
        let wrong = url.replace(&redis.address(), &format!("127.0.0.1:{}", free_port()));
        corrected(scenario, &wrong, &["check the host and port"], &url);
    }),
    ("redis: a certificate has no key", |scenario| {
        let url = redis(scenario).tls_url.replace('?', "?list=k&");
        corrected(
            scenario,
            url.split("&cert_key").next().unwrap(),
            &["give both"],
            &url,
        );
    }),
    ("redis: a key holds something else", |scenario| {
        let redis = redis(scenario);
        redis.ask::<()>("SET text x");
        let url = format!("{}?list=k", redis.url);
        corrected(
            scenario,
            &url.replace("=k", "=text"),
            &["choose another key"],
            &url,
        );
    }),
    ("redis: a sink's key gets another type", |scenario| {
        let redis = redis(scenario);
        let process = scenario.spawn_logged(&format!(
            "{} --follow",
            writing(scenario, &format!("{}?list=a", redis.url))
        ));
        wait_until("rows come", || redis.lines("a") == parity_side(0..10, 0));
        redis.ask::<()>("SET a text");
        scenario.append("in.jsonl", numbers(10..20));
        process.finish(1);
        scenario.advised(scenario.text("log"), &["choose another key"]);
        scenario.run(
            &format!(
                "run parity --in in.jsonl --odd odd.jsonl --state-dir state --even {}?list=b",
                redis.url
            ),
            0,
        );
        scenario.exact(redis.lines("b"), parity_side(10..20, 0));
    }),
    ("redis: two readers have one name", |scenario| {
        let redis = redis(scenario);
        let url = format!("{}?list=k", redis.url);
        let first = scenario.spawn_logged(&reading(&url));
        wait_until("it has the list", || redis.ask("EXISTS k:tejo:ledger"));
        scenario.run(
            &format!("run parity --in {url}&until=empty --even - --odd -"),
            0,
        );
        first.finish(1);
        scenario.advised(scenario.text("log"), &["give each its own `consumer`"]);
        scenario.feed(&url, 0..10);
        reads(
            scenario,
            &format!("{url}&consumer=first&until=empty"),
            0..10,
        );
    }),
    ("redis: it is full", |scenario| {
        raised(scenario, "maxmemory", "0")
    }),
    ("redis: it is out of connections", |scenario| {
        raised(scenario, "maxclients", "100")
    }),
    ("redis: a record is too large", |scenario| {
        let redis = redis(scenario);
        redis.ask::<()>("CONFIG SET proto-max-bulk-len 1mb");
        let raise = || redis.ask("CONFIG SET proto-max-bulk-len 512mb");
        let says = ["raise the server's `proto-max-bulk-len`"];
        let want = resent(
            scenario,
            &format!("{}?list=out", redis.url),
            &"x".repeat(1 << 20),
            &says,
            raise,
        );
        scenario.exact(redis.lines("out") == want, true);
    }),
    ("redis: a lookup's endpoint or value is wrong", |scenario| {
        let redis = redis(scenario);
        scenario.advised(
            look_up("keys.jsonl").unwrap_err(),
            &["give a `redis://` endpoint"],
        );
        redis.ask::<()>("RPUSH k 1");
        scenario.advised(
            look_up(&redis.url).unwrap_err(),
            &["holds no string; correct or delete it"],
        );
        redis.ask::<()>("SET k seven");
        scenario.advised(
            look_up(&redis.url).unwrap_err(),
            &["wrong JSON", "correct or delete it"],
        );
        redis.ask::<()>("SET k 7");
        scenario.exact(look_up(&redis.url).unwrap(), vec![Some(7)]);
    }),
    ("tcp: a URL has a path, and nothing listens", |scenario| {
        let (listener, url) = listener();
        scenario.fails(&reading(&format!("{url}/path")), &["no user or path"]);
        scenario.fails(
            &reading(&format!("tcp://127.0.0.1:{}", free_port())),
            &["that something listens there"],
        );
        let sender = std::thread::spawn(move || {
            listener
                .accept()
                .unwrap()
                .0
                .write_all(numbers(0..10).as_bytes())
        });
        reads(scenario, &url, 0..10);
        sender.join().unwrap().unwrap();
    }),
    ("tcp: a port is taken", |scenario| {
        let (_taken, url) = listener();
        scenario.fails(&reading(&format!("{url}?listen")), &["choose another port"]);
        let port = free_port();
        let process = scenario.spawn(&reading(&format!("tcp://127.0.0.1:{port}?listen")));
        connect(port).write_all(numbers(0..10).as_bytes()).unwrap();
        wait_until("they come", || scenario.json("even.jsonl").len() == 5);
        process.stop();
        scenario.exact(scenario.text("even.jsonl"), parity_side(0..10, 0));
    }),
    ("tcp: too many senders", |scenario| {
        for open_files in [200, 400] {
            let port = free_port();
            let process = listen_with_open_files(scenario, port, open_files);
            let mut senders: Vec<_> = (0..110).map(|_| connect(port)).collect();
            if open_files == 200 {
                scenario.await_log("raise the limit of open files");
                scenario.advised(scenario.text("log"), &["serves 100 senders"]);
            } else {
                senders[109].write_all(numbers(0..10).as_bytes()).unwrap();
                wait_until("they come", || scenario.json("odd.jsonl").len() == 5);
                scenario.exact(
                    (
                        scenario.text("odd.jsonl"),
                        scenario.text("log").contains("senders"),
                    ),
                    (parity_side(0..10, 1), false),
                );
            }
            process.stop();
        }
    }),
    ("endpoint: an unknown scheme", |scenario| {
        corrected_to_a_file(scenario, "ftp://in.jsonl", &["use a path"], "in.jsonl")
    }),
    ("endpoint: empty", |scenario| {
        corrected_to_a_file(
            scenario,
            "?format=json",
            &["give a path"],
            "in.jsonl?format=json",
        )
    }),
    ("endpoint: a bucket is read", |scenario| {
        corrected_to_a_file(scenario, "s3://bucket", &["give a path"], "in.jsonl")
    }),
    ("endpoint: a misspelt option", |scenario| {
        corrected_to_a_file(
            scenario,
            "in.jsonl?fromat=json",
            &["did you mean `format`?"],
            "in.jsonl?format=json",
        );
    }),
    ("endpoint: an unknown option", |scenario| {
        corrected_to_a_file(scenario, "in.jsonl?zzz=1", &["remove it"], "in.jsonl")
    }),
    ("endpoint: an option twice", |scenario| {
        corrected_to_a_file(
            scenario,
            "in.jsonl?format=json&format=json",
            &["remove one"],
            "in.jsonl?format=json",
        );
    }),
    ("endpoint: an option of another kind", |scenario| {
        corrected_to_a_file(
            scenario,
            "in.jsonl?queue=q",
            &["which takes: ", "format"],
            "in.jsonl?format=json",
        );
    }),
    (
        "endpoint: a value that is none of the choices",
        |scenario| {
            corrected_to_a_file(
                scenario,
                "in.jsonl?epoch=days",
                &["one of: s, ms"],
                "in.jsonl?epoch=s",
            );
        },
    ),
    ("endpoint: an `@` in an option", |scenario| {
        let url = redis(scenario).url.clone();
        corrected(
            scenario,
            &format!("{url}?list=a@b"),
            &["as %40"],
            &format!("{url}?list=a%40b"),
        );
    }),
    ("endpoint: several hosts", |scenario| {
        let redis = redis(scenario);
        let url = format!("{}?list=k", redis.url);
        corrected(
            scenario,
            &url.replace("/1?", &format!(",{}/1?", redis.address())),
            &["takes one host"],
            &url,
        );
    }),
    ("server: standard input", |scenario| {
        served(scenario, "-", &["give a path"], "", "in.jsonl", |_| {})
    }),
    ("server: a path above the root", |scenario| {
        served(
            scenario,
            "../in.jsonl",
            &["below it"],
            "",
            "in.jsonl",
            |_| {},
        )
    }),
    ("server: its state folder", |scenario| {
        served(
            scenario,
            "state/in.jsonl",
            &["another path"],
            "",
            "in.jsonl",
            |_| {},
        )
    }),
    ("server: a host that is not allowed", |scenario| {
        let port = free_port();
        let url = format!("tcp://localhost:{port}?listen");
        let send = |_: &Served| {
            connect_to("localhost", port)
                .write_all(numbers(0..10).as_bytes())
                .unwrap()
        };
        served(
            scenario,
            &url,
            &["can add `--allow-host`"],
            "--allow-host localhost",
            &url,
            send,
        );
    }),
    ("server: an address that it may not listen on", |scenario| {
        let port = free_port();
        let url = format!("tcp://127.0.0.2:{port}?listen");
        let job =
            json!({ "name": "p", "app": "trouble", "params": { "in": url, "out": "out.jsonl" } });
        scenario.advised(
            Served::start().call("POST /pipelines", job, 422),
            &["where its operator's `--allow-host` says"],
        );
        let send = |_: &Served| {
            connect_to("127.0.0.2", port)
                .write_all(numbers(0..10).as_bytes())
                .unwrap()
        };
        served(
            scenario,
            &url,
            &["--allow-host"],
            "--allow-host 127.0.0.2",
            &url,
            send,
        );
    }),
    ("server: its root is its state folder", |scenario| {
        scenario.fails(
            &format!(
                "serve --listen 127.0.0.1:{} --state-dir . --root .",
                free_port()
            ),
            &["keep them apart"],
        );
        let server = Served::start();
        server.write("in.jsonl", notes("a", 2));
        server.create(
            "p",
            "trouble",
            json!({ "in": "in.jsonl", "out": "out.jsonl" }),
        );
        server.await_state("p", "finished");
        scenario.exact(server.text("out.jsonl"), notes("a", 2));
    }),
];
