//! TCP in both directions, and `feed`.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use tejo::{Timestamp, prelude::*};

use crate::{servers::free_port, support::*};

pub fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("tcp://{}", listener.local_addr().unwrap());
    (listener, url)
}

pub fn connect(port: u16) -> TcpStream {
    connect_to("127.0.0.1", port)
}

pub fn connect_to(host: &str, port: u16) -> TcpStream {
    let mut stream = None;
    wait_until("it listens", || {
        stream = TcpStream::connect((host, port)).ok();
        stream.is_some()
    });
    stream.unwrap()
}

/// Starts `parity` on a port, in a process that may open so many files. It logs to `log`.
pub fn listen_with_open_files(scratch: &Scratch, port: u16, open_files: u32) -> Program {
    let script = format!(
        "ulimit -n {open_files} && exec \"$0\" run parity --in 'tcp://127.0.0.1:{port}?listen' \
         --even /dev/null --odd odd.jsonl --dead-letters dead.jsonl 2>log"
    );
    Program::of(
        Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_tejo-under-test")])
            .current_dir(scratch.root()),
    )
}

#[test]
fn one_connection_is_read_to_its_end_and_another_is_written() {
    let scratch = Scratch::new();
    let (input, from) = listener();
    let (output, to) = listener();
    let process = scratch.spawn(&format!(
        "run parity --in {from} --even {to}?format=csv --odd odd.jsonl --state-dir state --rate \
         200000"
    ));
    let sender = std::thread::spawn(move || {
        input
            .accept()
            .unwrap()
            .0
            .write_all(numbers(0..30_000).trim_end().as_bytes())
            .unwrap()
    });
    let mut received = String::new();
    output
        .accept()
        .unwrap()
        .0
        .read_to_string(&mut received)
        .unwrap();
    sender.join().unwrap();
    assert_says(process.finish(0), &["finished", "30,000 in"]);
    assert!(
        received
            == (0..30_000)
                .step_by(2)
                .fold("number\n".to_owned(), |text, number| text
                    + &format!("{number}\n"))
    );
    assert!(scratch.text("odd.jsonl") == parity_side(0..30_000, 1));

    let closed = format!("tcp://127.0.0.1:{}", free_port());
    assert_says(
        scratch.run(&format!("run parity --in {closed} --even - --odd -"), 1),
        &[&closed, "refused", "check the host"],
    );
}

#[test]
fn a_followed_connection_is_made_again_and_greets_each_time() {
    let scratch = Scratch::new();
    let (input, from) = listener();
    let process = scratch.spawn(&format!(
        "run parity --in {from}?greeting=GO%0A --follow --even - --odd odd.jsonl"
    ));
    for round in 0..3 {
        let mut stream = input.accept().unwrap().0;
        let mut greeting = [0; 3];
        stream.read_exact(&mut greeting).unwrap();
        assert_eq!(&greeting, b"GO\n");
        stream
            .write_all(numbers(round * 10..round * 10 + 10).as_bytes())
            .unwrap();
    }
    wait_until("all has come", || {
        scratch.text("odd.jsonl") == parity_side(0..30, 1)
    });
    assert_says(process.stop(), &["the other side closed it"]);
}

#[test]
fn senders_to_a_port_do_not_mix_their_lines_or_stop_each_other() {
    let scratch = Scratch::new();
    let port = free_port();
    let process = scratch.spawn_logged(&format!(
        "run parity --in tcp://127.0.0.1:{port}?listen --even - --odd odd.jsonl --dead-letters \
         dead.jsonl"
    ));
    let mut slow = connect(port);
    let mut table = connect(port);
    slow.write_all(b"{\"NUMBER\":\"1\"}\n{\"NUMBER\":").unwrap();
    table.write_all(b"NUMBER\n3\n").unwrap();
    wait_until("both are read", || scratch.json("odd.jsonl").len() == 2);
    connect(port).write_all(b"\x1f\x8bnot gzip at all").unwrap();
    scratch.await_log("gzip");
    slow.write_all(b"\"5\"}\n{\"NUMBER\":\"7").unwrap();
    wait_until("the line is whole", || scratch.json("odd.jsonl").len() == 3);
    process.stop();
    assert_says(
        scratch.text("dead.jsonl"),
        &["the pipeline stopped", "\\\"7"],
    );
}

#[test]
fn silent_senders_do_not_keep_others_from_being_heard() {
    for (open_files, is_crowded) in [(1000, false), (400, true)] {
        let scratch = Scratch::new();
        let port = free_port();
        let process = listen_with_open_files(&scratch, port, open_files);
        let mut oldest = connect(port);
        oldest
            .write_all(b"{\"NUMBER\":\"1\"}\n{\"NUMBER\":")
            .unwrap();
        wait_until("the first is heard", || {
            scratch.json("odd.jsonl").len() == 1
        });
        let _silent: Vec<_> = (0..300).map(|_| connect(port)).collect();
        connect(port).write_all(numbers(3..4).as_bytes()).unwrap();
        wait_until("the last is heard", || {
            scratch.text("odd.jsonl") == parity_side(0..4, 1)
        });
        process.stop();
        assert_eq!(
            scratch.text("log").contains("closes the silent connection"),
            is_crowded
        );
        assert_says(
            scratch.text("dead.jsonl"),
            &[if is_crowded {
                "other senders were waiting"
            } else {
                "stopped"
            }],
        );
    }
}

#[test]
fn a_rollback_in_the_middle_of_a_write_keeps_the_connection_and_cuts_no_line() {
    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
    let scratch = Scratch::new();
    let (output, url) = listener();
    let line = |number: u32| format!("{number:01000}");
    let pipeline = Pipeline::new("slow").state_dir(scratch.path("state"));
    pipeline
        .source("lines", items((0..10_000).map(line)))
        .sink("out", write(format!("{url}?format=text")).unwrap());
    let (trigger, triggers) = tokio::sync::mpsc::channel::<u8>(1);
    pipeline
        .source("trigger", triggers)
        .map(|_| assert!(HAS_PANICKED.swap(true, Relaxed)))
        .discard("rest");
    let handle = pipeline.start().unwrap();
    let mut peer = output.accept().unwrap().0;
    peer.peek(&mut [0]).unwrap();
    trigger.blocking_send(0).unwrap();
    wait_until("it has rolled back", || {
        !handle.observe().restarts.is_empty()
    });
    drop(trigger);
    let mut received = String::new();
    peer.read_to_string(&mut received).unwrap();
    handle.wait().unwrap();
    let mut lines = sorted(received.lines());
    lines.dedup();
    assert!(lines.into_iter().eq((0..10_000).map(line)));
}

#[test]
fn feed_restamps_and_sends_in_bursts() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        (0..40).fold("id,time\n".to_owned(), |text, id| {
            text + &format!("{id},2018-01-01\n")
        }),
    );
    let before = Timestamp::now().millis();
    scratch.run(
        "feed --from in.csv --to out.jsonl --rate 100 --burst 10 --restamp",
        0,
    );
    let rows = scratch.json("out.jsonl");
    assert!(
        rows.iter()
            .map(|row| row["id"].as_str().unwrap().parse::<i64>().unwrap())
            .eq(0..40)
    );
    // Lower bounds hold however slow the machine is.
    assert!(
        rows.iter()
            .zip(0..)
            .all(|(row, number)| row["time"].as_i64().unwrap() >= before + number / 10 * 100)
    );

    scratch.run(
        "feed --travels t.jsonl --jams j.csv --irregularities i.jsonl.gz --events 300",
        0,
    );
    assert_says(
        scratch.run("feed --from j.csv --to - --restamp --time when", 0),
        &["100 dead"],
    );
    assert_says(scratch.run("feed --to out.jsonl", 2), &["--from and --to"]);
}
