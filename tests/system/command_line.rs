//! Flags, help, plans and signals.

use std::{io::Write, process::Stdio, time::Instant};

use serde_json::json;

use crate::{served::Served, support::*};

#[test]
fn apps_are_listed_and_their_help_shows_their_flags() {
    let scratch = Scratch::new();
    assert_says(
        scratch.run("apps", 0),
        &["gira ", "solar ", "parity ", "bzip2 ", "Lisbon"],
    );
    assert_says(
        scratch.run("run gira --help", 0),
        &[
            "--travels <ENDPOINT>",
            "--window <DURATION>",
            "[default: 5ms]",
            "--state-dir <DIR>",
        ],
    );
    assert_says(
        scratch.run("run bzip2 --help", 0),
        &["demand", "round-robin", "credit"],
    );
}

#[test]
fn wrong_usage_names_the_flag_or_operator_and_exits_with_2() {
    let scratch = Scratch::new();
    for (flags, says) in [
        ("--in a.jsonl", "--out"),
        ("--in a.jsonl --out b.jsonl --windw 1s", "--window"),
        (
            "--in a.jsonl --out b.jsonl --window 5",
            "--window: `5` is not a duration",
        ),
        (
            "--in a.jsonl --out b.jsonl --window 0s",
            "window size of operator `quality` is zero",
        ),
        (
            "--in a.jsonl --out b.jsonl --slide 0s",
            "window slide of operator `quality` is zero",
        ),
        (
            "--in a.jsonl --out b.jsonl --parallelism 0",
            "parallelism 0",
        ),
        (
            "--in a.jsonl --out b.jsonl --parallelism two",
            "--parallelism: `two`",
        ),
        (
            "--in a.jsonl --out b.jsonl?delimiter=tab",
            "add `format=csv`",
        ),
        ("--in a.jsonl?format=xml --out b.jsonl", "no format `xml`"),
        (
            "--in a.jsonl?folow=true --out b.jsonl",
            "did you mean `follow`",
        ),
        (
            "--in a.jsonl --out b.jsonl --time-zone Lisbon",
            "such as Europe/Lisbon",
        ),
        ("--in a.jsonl --out b.jsonl --rate 0", "rate is 0"),
        ("--in a.jsonl --out b.jsonl --min 5 --max -5", "--min is 5"),
        (
            "--in a.jsonl?colour=red --out b.jsonl",
            "--in: option `colour`",
        ),
        (
            "--in a.jsonl --out b.jsonl?roll_age=1s",
            "`roll_age` of b.jsonl does not apply",
        ),
        (
            "--in kafka://me:secret@127.0.0.1:1 --out b.jsonl",
            "kafka://127.0.0.1:1 names no topic",
        ),
        (
            "--in kafka://127.0.0.1:1/t?kafka.sasl.password=secret --out b.jsonl",
            "made by Tejo",
        ),
        (
            "--in amqp://me:a/secret#@b@127.0.0.1:1 --out b.jsonl",
            "amqp://127.0.0.1:1 names no queue",
        ),
        ("--in amqp://me:secret --out b.jsonl", "not of the form"),
        (
            "--in amqp:/me:secret@127.0.0.1:1 --out b.jsonl",
            "not of the form",
        ),
        (
            "--in amqp://me:1?secret=x@127.0.0.1:1 --out b.jsonl",
            "not of the form",
        ),
        (
            "--in a.jsonl --out amqp://me:secret@127.0.0.1:1?queue=q&delivery=exactly-once",
            "cannot be written exactly once",
        ),
        (
            "--in redis://:secret@127.0.0.1:1?list=a&prefetch=1 --out b.jsonl",
            "`prefetch` of redis://127.0.0.1:1?list=a",
        ),
        (
            "--in redis://:secret@127.0.0.1:1?list=a&format=csv --out b.jsonl",
            "`&columns=a,b,c`",
        ),
        (
            "--in pulsar://me:secret@127.0.0.1:1 --out b.jsonl",
            "no endpoint `pulsar://`",
        ),
        (
            "--in a.jsonl --out b.jsonl redis://:secret@127.0.0.1:1",
            "unexpected argument",
        ),
        (
            "--in a.jsonl --out b.jsonl --window redis://:secret@127.0.0.1:1",
            "--window",
        ),
    ] {
        let printed = scratch.run(&format!("run solar {flags}"), 2);
        assert_says(&printed, &[says]);
        assert!(!printed.contains("secret"));
    }
    assert_eq!(scratch.names(""), [""; 0]);
}

#[test]
fn a_plan_is_printed_in_every_form_without_running() {
    let scratch = Scratch::new();
    assert_says(
        scratch.run("plan gira --parallelism 3", 0),
        &["second_join", "window_join ×3", "first_join (key)"],
    );
    assert_says(
        scratch.run("plan parity --as mermaid", 0),
        &["flowchart LR", "-->|\"true\"|"],
    );
    assert_says(
        scratch.run("plan bzip2 --as dot --balance demand", 0),
        &["digraph \"bzip2\"", "-> \"compress\" [label=\"demand\"]"],
    );
    let plan: serde_json::Value =
        serde_json::from_str(&scratch.run("plan solar --as json", 0)).unwrap();
    assert!(
        plan["edges"]
            .as_array()
            .unwrap()
            .iter()
            .any(|edge| edge["to"] == "quality" && edge["routing"] == "key")
    );
    assert_eq!(scratch.names(""), [""; 0]);
}

#[test]
fn ctrl_c_without_state_processes_what_was_read() {
    let scratch = Scratch::new();
    let mut process = Program::of(
        scratch
            .command("run solar --in - --out out.jsonl --window 1s --max-delay 0s")
            .stdin(Stdio::piped()),
    );
    let mut input = process.child().stdin.take().unwrap();
    input
        .write_all(b"{\"sensor\":\"a\",\"time\":1,\"value\":1}\n{\"sensor\":\"a\",\"time\":1001,\"value\":2}\n")
        .unwrap();
    wait_until("the first window closes", || {
        scratch.json("out.jsonl").len() == 1
    });
    process.signal("INT");
    assert_says(
        process.finish(0),
        &["solar stopped", "closed early", "2 in, 2 out"],
    );
    assert_eq!(scratch.json("out.jsonl")[1]["mean"], 2.0);
}

#[test]
fn a_signal_stops_at_a_checkpoint_and_the_next_run_goes_on() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", numbers(0..5000));
    let command = "run parity --in in.jsonl --even even.jsonl --odd odd --state-dir state \
         --checkpoint-interval 1h";
    for signal in ["INT", "TERM"] {
        let before = scratch.text("even.jsonl").len();
        let mut process = scratch.spawn(&format!("{command} --rate 20"));
        wait_until("there is more output", || {
            scratch.text("even.jsonl").len() > before + 20
        });
        process.signal(signal);
        assert_says(
            process.finish(0),
            &["parity stopped", "goes on from its last checkpoint"],
        );
        assert!(
            scratch
                .json("even.jsonl")
                .len()
                .abs_diff(scratch.json("odd").len())
                <= 1
        );
    }
    assert_says(scratch.run(command, 0), &["resumed from"]);
    assert!(
        scratch.text("even.jsonl") == parity_side(0..5000, 0)
            && scratch.text("odd") == parity_side(0..5000, 1)
    );

    let changed = || {
        ["even.jsonl", "odd"].map(|name| scratch.path(name).metadata().unwrap().modified().unwrap())
    };
    let before = changed();
    assert_says(
        scratch.run(&format!("{command} --parallelism 3"), 0),
        &["0 in, 0 out"],
    );
    assert_eq!(changed(), before, "a finished run changes no output");
}

#[test]
fn a_second_signal_exits_at_once() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", numbers(0..2_000_000));
    let mut process = scratch.spawn("run parity --in in.jsonl --even - --odd odd.jsonl");
    // Nobody reads standard output, so with more than a pipe's worth on its way the pipeline cannot
    // stop.
    wait_until("the pipe is full", || {
        scratch.text("odd.jsonl").len() > 100_000
    });
    wait_until("it exits", || {
        process.signal("INT");
        process.has_ended()
    });
    assert_eq!(process.output().status.code(), Some(130));
}

/// Signals a process twice within a few milliseconds, as `timeout` does. Says whether the machine
/// was quick enough for that.
fn signal_twice(process: &mut Program) -> bool {
    let id = process.child().id();
    let script = format!(
        "kill -TERM {id}; n=0; while [ $n -lt 10000 ]; do n=$((n + 1)); done; kill -TERM {id}"
    );
    let began = Instant::now();
    std::process::Command::new("sh")
        .args(["-c", &script])
        .status()
        .unwrap();
    began.elapsed() < ms(150)
}

/// A server with a pipeline that takes this long to stop.
fn slow_to_stop(millis: u64) -> (Program, Served) {
    let mut served = Served::start();
    served.create(
        "slow",
        "trouble",
        json!({ "in": "api://", "out": "out.jsonl", "delay_ms": millis }),
    );
    served.await_state("slow", "running");
    served.note("slow", "a");
    (served.process.take().unwrap(), served)
}

#[test]
fn one_signal_that_is_delivered_twice_stops_run_and_serve_in_good_order() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", numbers(0..2_000_000));
    wait_until("`run` was signalled quickly enough", || {
        scratch.write("odd.jsonl", "");
        let mut process = scratch.spawn("run parity --in in.jsonl --even - --odd odd.jsonl");
        // It cannot stop before its standard output is read.
        wait_until("the pipe is full", || {
            scratch.text("odd.jsonl").len() > 50_000
        });
        signal_twice(&mut process) && process.finish(0).contains("parity stopped")
    });
    wait_until("`serve` was signalled quickly enough", || {
        let (mut process, served) = slow_to_stop(1000);
        signal_twice(&mut process) && {
            process.finish(0);
            served.json("out.jsonl").len() == 1
        }
    });
}

#[test]
fn a_second_signal_ends_a_server_at_once() {
    let (mut process, _served) = slow_to_stop(600_000);
    wait_until("it exits", || {
        process.signal("TERM");
        process.has_ended()
    });
    process.finish(143);
}

#[test]
fn bench_measures_a_programs_own_app_and_writes_its_reports() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", "{\"text\":\"a\"}\n");
    let command = "bench trouble --in in.jsonl --out /dev/null --delay-ms 1 --trial 300ms";
    assert_says(
        scratch.run(&format!("{command} --report r --state-dir state"), 0),
        &["trouble sustains", "p99.9", "slow", "r.html"],
    );
    let report: serde_json::Value = serde_json::from_str(&scratch.text("r.json")).unwrap();
    let rate = &report["sustainable_rate"];
    let search = report["search"].as_array().unwrap();
    assert!(
        search
            .iter()
            .all(|trial| trial["rate"].as_f64() <= rate.as_f64() || trial["holds"] == false)
    );
    assert!(
        search
            .iter()
            .any(|trial| trial["rate"] == *rate && trial["holds"] == true)
    );
    assert_eq!(
        (
            scratch.text("r.html").matches("<svg").count(),
            scratch.path("state").exists()
        ),
        (2, false)
    );
    assert_says(
        scratch.run(&format!("{command} --state-dir ."), 2),
        &["give a new path"],
    );
    assert_says(
        scratch.run(&format!("{command} --restamp at"), 2),
        &["in.jsonl:1", "--restamp"],
    );
}

#[test]
fn with_json_logs_every_line_of_standard_error_is_json() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", "{\"text\":\"panic\"}\n");
    let mut lines = Vec::new();
    for (command, status) in [
        (
            "run trouble --in in.jsonl --out out.jsonl --state-dir state --log-format json",
            0,
        ),
        (
            "--log-format json run trouble --in missing.jsonl --out out.jsonl",
            1,
        ),
    ] {
        let printed = scratch.run(command, status);
        lines.extend(
            printed
                .lines()
                .map(|line| serde_json::from_str::<serde_json::Value>(line).expect(line)),
        );
    }
    let said = |level| {
        lines
            .iter()
            .filter(|line| line["level"] == level)
            .map(|line| line.to_string())
            .collect::<String>()
    };
    assert_says(
        said("WARN"),
        &[
            "\"pipeline\":\"trouble\"",
            "a note asked for it",
            "timestamp",
        ],
    );
    assert_says(said("INFO"), &["trouble finished"]);
    assert_says(said("ERROR"), &["missing.jsonl"]);
}

#[test]
fn bash_completes_a_programs_own_apps_and_their_flags() {
    let scratch = Scratch::new();
    assert_eq!(
        scratch.run("--version", 0),
        format!("tejo {}\n", env!("CARGO_PKG_VERSION"))
    );
    scratch.write("script", scratch.run("completions bash", 0));
    for (words, want) in [("run trou", "trouble"), ("run trouble --del", "--delay-ms")] {
        let count = words.split(' ').count();
        let last = words.rsplit(' ').next().unwrap();
        let ask = format!(
            "source ./script; COMP_WORDS=(tejo {words}) COMP_CWORD={count}; _tejo tejo {last} \
             x; echo $COMPREPLY"
        );
        let answer = std::process::Command::new("bash")
            .args(["-c", &ask])
            .current_dir(scratch.root())
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&answer.stdout).trim(), want);
    }
}
