//! Lists, streams and lookups on a real Redis.

mod outages;

use serde_json::json;
use tejo::{
    io::{Message, read_messages},
    prelude::*,
};
use tejo_apps::synthetic::Synthetic;

use crate::{crashes::kill_repeatedly_and, reference::*, servers::*, support::*};

fn stream_lines(redis: &Redis, stream: &str) -> String {
    let entries: Vec<redis::Value> = redis.ask(&format!("XRANGE {stream} - +"));
    let entries = entries
        .into_iter()
        .map(|entry| redis::from_redis_value::<(String, (String, String))>(entry).unwrap());
    entries.map(|(_, (_, data))| data + "\n").collect()
}

#[test]
fn lists_and_streams_are_read_and_written_exactly_once_through_kills_and_dropped_connections() {
    let redis = Redis::start();
    for kind in ["list", "stream"] {
        let scratch = Scratch::new();
        let url = &redis.url;
        scratch.write("in.jsonl", numbers(0..8000));
        scratch.run(&format!("feed --from in.jsonl --to {url}?{kind}=in"), 0);
        let command = format!(
            "run parity --in {url}?{kind}=in&until=empty --even {url}?list=even --odd \
             {url}?stream=odd"
        );
        kill_repeatedly_and(&scratch, &command, 8000, || redis.drop_connections());
        assert!(redis.lines("even") == parity_side(0..8000, 0), "{kind}");
        assert!(
            stream_lines(&redis, "odd") == parity_side(0..8000, 1),
            "{kind}"
        );
        match kind {
            "list" => assert_eq!(redis.ask::<u32>("EXISTS in in:tejo:held"), 0),
            _ => assert_eq!(
                redis.ask::<Vec<redis::Value>>("XPENDING in tejo-parity-numbers - + 1"),
                []
            ),
        }
        // A finished run writes nothing again, even if the server has forgotten it.
        redis.ask::<()>("FLUSHALL");
        scratch.run(&format!("{command} --state-dir state"), 0);
        assert_eq!(redis.ask::<u32>("EXISTS even odd"), 0);
    }
}

#[test]
fn a_live_list_goes_on_after_a_restart_and_has_one_reader_for_each_name() {
    let mut redis = Redis::start();
    let scratch = Scratch::new();
    let command = format!(
        "run parity --in {url}?list=in&side=right --even /dev/null --odd {url}?list=odd&max_len=3",
        url = redis.url
    );
    let first = scratch.spawn_logged(&command);
    for round in 0..3 {
        redis.ask::<()>(&format!(
            "LPUSH in {}",
            numbers(round * 10..round * 10 + 10)
                .trim_end()
                .replace('\n', " ")
        ));
        wait_until("they come through", || {
            redis.lines("odd") == parity_side(round * 10 + 5..round * 10 + 10, 1)
        });
        if round == 0 {
            redis.restart();
        }
    }
    let second = scratch.spawn(&command);
    first.finish(1);
    assert_says(scratch.text("log"), &["another process", "`consumer`"]);
    second.stop();
}

#[test]
fn what_a_failed_run_without_state_had_taken_comes_again() {
    let redis = Redis::start();
    let scratch = Scratch::new();
    redis.ask::<()>(&format!(
        "RPUSH in {}",
        numbers(0..500).trim_end().replace('\n', " ")
    ));
    let input = format!("--in {}?list=in&until=empty", redis.url);
    assert_says(
        scratch.run(
            &format!("run solar {input} --out - --checkpoint-interval 1h"),
            1,
        ),
        &["wrong input"],
    );
    scratch.run(
        &format!("run parity {input} --even even.jsonl --odd /dev/null"),
        0,
    );
    assert_eq!(scratch.text("even.jsonl"), parity_side(0..500, 0));
}

#[test]
fn a_dead_consumers_entries_are_taken_over() {
    let redis = Redis::start();
    for command in [
        "XGROUP CREATE in readers 0 MKSTREAM",
        r#"XADD in 1-1 data {"NUMBER":"1"} origin roof"#,
        "XADD in 2-1 NUMBER 2 note plain",
        "XADD in 3-1 NUMBER 3",
        "XREADGROUP GROUP readers dead STREAMS in >",
        "XDEL in 3-1",
        r#"XADD in 4-1 payload {"NUMBER":"4"}"#,
    ] {
        redis.ask::<()>(command);
    }
    let pipeline = Pipeline::new("takeover");
    let out = pipeline
        .source(
            "in",
            read_messages(format!(
                "{}?stream=in&group=readers&claim_after=300ms",
                redis.url
            ))
            .unwrap(),
        )
        .collect("out");
    let handle = pipeline.start().unwrap();
    wait_until("all are acknowledged", || {
        handle.observe().totals.records_out == 3
            && redis
                .ask::<Vec<redis::Value>>("XPENDING in readers - + 9")
                .is_empty()
    });
    handle.stop();
    assert_says(
        &handle.wait().unwrap().dead_letters[0],
        &["deleted or trimmed"],
    );
    let mut got = out.take();
    got.sort_by_key(|message| message.id.clone());
    let want = [
        Message::new(json!({ "NUMBER": "1" }))
            .with_id("1-1")
            .with_header("origin", "roof"),
        Message::new(json!({ "NUMBER": "2", "note": "plain" })).with_id("2-1"),
        Message::new(json!({ "NUMBER": "4" })).with_id("4-1"),
    ];
    assert_eq!(got, want);
}

#[test]
fn logins_and_tls_work_and_mistakes_show_at_the_start() {
    let redis = Redis::start();
    let scratch = Scratch::new();
    let url = format!("{}?list=k", redis.url);
    let bare = format!("{}?list=k", redis.url.replace(&format!(":{PASSWORD}@"), ""));
    assert_refused(
        &scratch,
        &url.replace("word", "wrong"),
        &["refused the login", "TEJO_REDIS_PASSWORD"],
    );
    assert_refused(&scratch, &bare, &["refused the login"]);
    assert_refused(
        &scratch,
        &format!("redis://:{PASSWORD}@127.0.0.1:{}?list=k", free_port()),
        &["cannot connect", "refused"],
    );
    assert_refused(
        &scratch,
        &format!("{}?list=k", redis.tls_url.split('?').next().unwrap()),
        &["certificate", "ca=FILE"],
    );
    redis.ask::<()>("SET text x");
    assert_refused(
        &scratch,
        &url.replace("=k", "=text"),
        &["WRONGTYPE", "choose another key"],
    );

    Program::of(
        scratch
            .command(&format!("feed --from few.jsonl --to {bare}"))
            .env("TEJO_REDIS_PASSWORD", PASSWORD),
    )
    .finish(0);
    scratch.run(
        &format!(
            "run parity --in {tls}&list=k&until=empty --even {tls}&list=even --odd -",
            tls = redis.tls_url
        ),
        0,
    );
    assert_eq!(redis.lines("even"), parity_side(0..4, 0));
}

#[test]
fn gira_looks_the_weather_up_and_bzip2_passes_blocks() {
    let redis = Redis::start();
    let scratch = Scratch::new();
    Synthetic::new(1500).gira(scratch.root()).unwrap();
    let url = &redis.url;
    let command = GIRA.replace("--weather weather", &format!("--weather {}", redis.url));
    assert_says(
        scratch.run(&command, 1),
        &["holds no weather", "load-weather"],
    );
    assert_says(
        scratch.run(&format!("load-weather --from weather --to {url}"), 0),
        &["744 hours of 6 sensors"],
    );
    scratch.run(&command, 0);
    check_gira(&scratch, 5, 1000);

    scratch.write("in.bin", prose(1_000_000));
    scratch.run(&format!("run bzip2 --in in.bin --out {url}?list=blocks"), 0);
    scratch.write(
        "out.bz2",
        redis.ask::<Vec<Vec<u8>>>("LRANGE blocks 0 -1").concat(),
    );
    check_bzip2(&scratch);
    redis.ask::<()>("RPUSH raw one two");
    scratch.write("in.bin", "onetwo");
    scratch.run(
        &format!("run bzip2 --in {url}?list=raw&until=empty --out out.bz2"),
        0,
    );
    check_bzip2(&scratch);
}

#[test]
fn a_server_that_quotes_an_unknown_login_command_does_not_get_the_password_shown() {
    let scratch = Scratch::new();
    let port = free_port();
    let mut command = std::process::Command::new("redis-server");
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
    command.args(["--rename-command", "AUTH", ""]);
    let _server = Server::start(&mut command, &scratch, "redis-server", port);
    assert_refused(
        &scratch,
        &format!("redis://:{PASSWORD}@127.0.0.1:{port}?list=k"),
        &["lacks one of the commands AUTH"],
    );
}
