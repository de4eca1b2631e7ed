//! The shipped apps give the right answers.

use tejo_apps::synthetic::Synthetic;

use crate::{reference::*, support::*};

#[test]
fn gira_is_the_same_at_any_parallelism() {
    let scratch = Scratch::new();
    Synthetic::new(4500).gira(scratch.root()).unwrap();
    for parallelism in [1, 2, 5] {
        let summary = scratch.run(&format!("{GIRA} --parallelism {parallelism}"), 0);
        assert_says(
            summary,
            &[
                "gira finished",
                "4,500 in",
                "0 late, 0 dead",
                "records a second",
                "latency  p50",
            ],
        );
        check_gira(&scratch, 5, 1000);
    }
}

#[test]
fn gira_sets_late_records_aside_and_crosses_hours() {
    let scratch = Scratch::new();
    Synthetic {
        disorder: 300,
        rate: 120.0,
        ..Synthetic::new(4500)
    }
    .gira(scratch.root())
    .unwrap();
    scratch.run(
        &format!(
            "{GIRA} --window 40ms --max-delay 100ms --parallelism 3 --dead-letters late.jsonl"
        ),
        0,
    );
    check_gira(&scratch, 40, 100);
    let late = scratch.json("late.jsonl");
    assert!(late.len() > 500);
    for letter in late {
        assert_says(&letter["reason"], &["late: ", "100ms is allowed"]);
        assert_eq!(
            letter["position"]["line"].as_i64(),
            letter["record"]["id"].as_i64().map(|id| id + 1)
        );
    }
}

#[test]
fn gira_has_no_weather_for_an_unknown_hour() {
    let scratch = Scratch::new();
    Synthetic::new(300).gira(scratch.root()).unwrap();
    for name in scratch.names("weather").iter() {
        scratch.write(
            &format!("weather/{name}"),
            "ANO,MS,DI,HR,1\r\n2018,1,1,0,.8\r\n",
        );
    }
    scratch.run(GIRA, 0);
    let rows = scratch.json("out.jsonl");
    assert!(!rows.is_empty() && rows.iter().all(|row| row["weather"].is_null()));
}

#[test]
fn solar_gives_tumbling_and_sliding_windows() {
    let scratch = Scratch::new();
    Synthetic {
        rate: 60.0,
        ..Synthetic::new(8000)
    }
    .solar(scratch.root(), 20)
    .unwrap();
    for (flags, size, slide) in [
        ("", 60_000, 60_000),
        ("--slide 5s", 60_000, 5000),
        ("--window 7s --slide 3s", 7000, 3000),
    ] {
        scratch.run(
            &format!("run solar --in readings.jsonl --out out.jsonl --parallelism 3 {flags}"),
            0,
        );
        check_solar(&scratch, size, slide);
    }
}

#[test]
fn parity_keeps_the_order_of_its_input() {
    let scratch = Scratch::new();
    Synthetic::new(60_000).parity(scratch.root()).unwrap();
    scratch.run(
        "run parity --in numbers.jsonl --even even.jsonl --odd odd?roll_size=50kB --parallelism 4",
        0,
    );
    assert!(scratch.text("even.jsonl") == parity_side(0..60_000, 0));
    assert!(scratch.text("odd") == parity_side(0..60_000, 1));
    assert!(scratch.names("odd").len() > 3);
    assert_says(
        scratch.run(
            "run parity --in numbers.jsonl --even even.jsonl --odd odd",
            1,
        ),
        &["part-", "choose another folder"],
    );
}

#[test]
fn bzip2_round_trips_under_every_balance() {
    let scratch = Scratch::new();
    for (bytes, balance) in [0, 900_000, 2_800_000]
        .into_iter()
        .flat_map(|bytes| ["demand", "round-robin", "credit"].map(|balance| (bytes, balance)))
    {
        scratch.write("in.bin", prose(bytes));
        scratch.run(
            &format!("run bzip2 --in in.bin --out out.bz2 --balance {balance} --parallelism 3"),
            0,
        );
        check_bzip2(&scratch);
    }
}

#[test]
fn the_demo_shows_results_and_leaves_nothing_behind() {
    let scratch = Scratch::new();
    assert_says(
        scratch.run("demo --events 3002", 0),
        &["synthetic", "beside jam", "°C", "3,002 in"],
    );
    assert_eq!(scratch.names(""), [""; 0]);
}

#[test]
fn a_slide_that_puts_each_record_in_millions_of_windows_is_warned_of() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", "");
    let run = |slide: &str| {
        scratch.run(
            &format!("run solar --in in.jsonl --out - --window 1d --slide {slide}"),
            0,
        )
    };
    assert_says(run("1ms"), &["puts each record in 86400000 windows"]);
    assert!(!run("1m").contains("windows"));
}
