//! TCP in both directions, and `feed`.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use tejo::Timestamp;

use crate::{servers::free_port, support::*};

pub fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("tcp://{}", listener.local_addr().unwrap());
    (listener, url)
}

fn connect(port: u16) -> TcpStream {
    let mut stream = None;
    wait_until("it listens", || {
        stream = TcpStream::connect(("127.0.0.1", port)).ok();
        stream.is_some()
    });
    stream.unwrap()
}

#[test]
fn one_connection_is_read_to_its_end_and_another_is_written() {
    let (scratch, (input, from), (output, to)) = (Scratch::new(), listener(), listener());
    let process = scratch.spawn(&format!(
        "run parity --in {from} --even {to}?format=csv --odd odd.jsonl --state-dir state --rate 200000"
    ));
    let sender = std::thread::spawn(move || {
        input.accept().unwrap().0.write_all(numbers(0..30_000).trim_end().as_bytes()).unwrap()
    });
    let mut received = String::new();
    output.accept().unwrap().0.read_to_string(&mut received).unwrap();
    sender.join().unwrap();
    assert_says(process.finish(0), &["finished", "30,000 in"]);
    assert!(
        received == (0..30_000).step_by(2).fold("number\n".to_owned(), |text, number| text + &format!("{number}\n"))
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
    let (scratch, (input, from)) = (Scratch::new(), listener());
    let process = scratch.spawn(&format!("run parity --in {from}?greeting=GO%0A --follow --even - --odd odd.jsonl"));
    for round in 0..3 {
        let (mut stream, mut greeting) = (input.accept().unwrap().0, [0; 3]);
        stream.read_exact(&mut greeting).unwrap();
        assert_eq!(&greeting, b"GO\n");
        stream.write_all(numbers(round * 10..round * 10 + 10).as_bytes()).unwrap();
    }
    wait_until("all has come", || scratch.text("odd.jsonl") == parity_side(0..30, 1));
    assert_says(process.stop(), &["the other side closed it"]);
}

#[test]
fn senders_to_a_port_do_not_mix_their_lines_or_stop_each_other() {
    let (scratch, port) = (Scratch::new(), free_port());
    let process = scratch.spawn_logged(&format!(
        "run parity --in tcp://127.0.0.1:{port}?listen --even - --odd odd.jsonl --dead-letters dead.jsonl"
    ));
    let (mut slow, mut table) = (connect(port), connect(port));
    slow.write_all(b"{\"NUMBER\":\"1\"}\n{\"NUMBER\":").unwrap();
    table.write_all(b"NUMBER\n3\n").unwrap();
    wait_until("both are read", || scratch.json("odd.jsonl").len() == 2);
    connect(port).write_all(b"\x1f\x8bnot gzip at all").unwrap();
    scratch.await_log("gzip");
    slow.write_all(b"\"5\"}\n{\"NUMBER\":\"7").unwrap();
    wait_until("the line is whole", || scratch.json("odd.jsonl").len() == 3);
    process.stop();
    assert_says(scratch.text("dead.jsonl"), &["the pipeline stopped", "\\\"7"]);
}

#[test]
fn feed_restamps_and_sends_in_bursts() {
    let scratch = Scratch::new();
    scratch.write("in.csv", (0..40).fold("id,time\n".to_owned(), |text, id| text + &format!("{id},2018-01-01\n")));
    let before = Timestamp::now().millis();
    scratch.run("feed --from in.csv --to out.jsonl --rate 100 --burst 10 --restamp", 0);
    let rows = scratch.json("out.jsonl");
    assert!(rows.iter().map(|row| row["id"].as_str().unwrap().parse::<i64>().unwrap()).eq(0..40));
    // Lower bounds hold however slow the machine is.
    assert!(rows.iter().zip(0..).all(|(row, number)| row["time"].as_i64().unwrap() >= before + number / 10 * 100));

    scratch.run("feed --travels t.jsonl --jams j.csv --irregularities i.jsonl.gz --events 300", 0);
    assert_says(scratch.run("feed --from j.csv --to - --restamp --time when", 0), &["100 dead"]);
    assert_says(scratch.run("feed --to out.jsonl", 2), &["--from and --to"]);
}
