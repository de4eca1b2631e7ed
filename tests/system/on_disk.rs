//! Keyed state on disk. The seeded tests of windows, joins and keyed steps also run with it.

use tejo::{io::read_lines, observe::StateFolder, prelude::*, testkit::TestKit};
use tejo_apps::synthetic::Synthetic;

use crate::{crashes::*, reference::*, support::*};

const SOLAR: &str = "run solar --in readings.jsonl --out out.jsonl --window 7s --slide 3s";

#[test]
fn windows_on_disk_survive_kills_and_rescaling() {
    let scratch = Scratch::new();
    Synthetic {
        rate: 100.0,
        ..Synthetic::new(10_000)
    }
    .solar(scratch.root(), 400)
    .unwrap();
    kill_repeatedly(
        &scratch,
        &format!("{SOLAR} --state-on-disk --state-memory 40kB"),
        10_000,
    );
    check_solar(&scratch, 7000, 3000);
}

#[test]
fn state_moves_between_memory_and_disk_from_run_to_run() {
    let scratch = Scratch::new();
    Synthetic {
        rate: 100.0,
        ..Synthetic::new(10_000)
    }
    .solar(scratch.root(), 400)
    .unwrap();
    let command =
        format!("{SOLAR} --state-dir state --checkpoint-interval 15ms --state-memory 40kB");
    for flags in [
        "--parallelism 2",
        "--state-on-disk --parallelism 3",
        "--parallelism 2",
        "--state-on-disk --parallelism 1",
    ] {
        let before = scratch.text("out.jsonl").len();
        let program = scratch.spawn(&format!("{command} --rate 1000 {flags}"));
        wait_until("more windows are out", || {
            scratch.text("out.jsonl").len() > before
        });
        program.stop();
    }
    assert!(!scratch.names("state/keyed").is_empty());
    scratch.run(&command, 0);
    check_solar(&scratch, 7000, 3000);
}

/// Deduplicates the lines of a file that is followed.
fn follow(scratch: &Scratch, keep_for: Duration) -> tejo::Result<tejo::Handle> {
    let pipeline = Pipeline::new("lines")
        .state_dir(scratch.path("state"))
        .checkpoint_interval(ms(10));
    let pipeline = pipeline
        .state_memory(Size(400_000))
        .input_option("follow", "true");
    let lines = pipeline
        .source("in", read_lines(scratch.path("in.txt"))?)
        .key_by(String::clone)
        .on_disk();
    lines
        .dedup("seen")
        .keep_for(keep_for)
        .firsts()
        .sink("out", write(scratch.path("out.txt"))?);
    pipeline.start()
}

fn keys(range: std::ops::Range<u64>) -> String {
    range
        .map(|key| format!("{:032x}\n", key.wrapping_mul(0x9E37_79B9_7F4A_7C15)))
        .collect()
}

#[test]
fn a_checkpoint_writes_what_changed_and_expired_keys_leave_the_disk() {
    let scratch = Scratch::new();
    let year = ms(365 * 86_400_000);
    let out = |count: usize| {
        wait_until("they are out", || {
            scratch.text("out.txt").lines().count() == count
        })
    };
    let on_disk = || {
        scratch
            .names("state/keyed")
            .iter()
            .filter_map(|name| {
                Some(
                    scratch
                        .path("state/keyed")
                        .join(name)
                        .metadata()
                        .ok()?
                        .len(),
                )
            })
            .sum::<u64>()
    };
    scratch.write("in.txt", keys(0..30_000) + &"x".repeat(70_000) + "\n");
    let handle = follow(&scratch, year).unwrap();
    out(30_000);
    wait_until("the long key is refused", || {
        handle.observe().totals.dead == 1
    });
    handle.stop();
    assert_says(
        &handle.wait().unwrap().dead_letters[0].reason,
        &["65,000 bytes"],
    );
    StateFolder::open(scratch.path("state"))
        .unwrap()
        .save("full")
        .unwrap();

    scratch.append("in.txt", keys(0..30_010));
    let handle = follow(&scratch, year).unwrap();
    out(30_010);
    handle.stop();
    // A merge that ends in this time is in one of them too.
    let sizes = handle
        .wait()
        .unwrap()
        .checkpoints
        .iter()
        .map(|checkpoint| checkpoint.bytes)
        .collect::<Vec<_>>();
    assert!(
        on_disk() > 500_000 && sizes.iter().any(|size| *size < 20_000),
        "{sizes:?}"
    );

    let handle = follow(&scratch, ms(1)).unwrap();
    wait_until("the keys are gone", || {
        handle
            .observe()
            .actors
            .iter()
            .all(|actor| actor.state_bytes < 1000)
            && !handle.observe().checkpoints.is_empty()
    });
    scratch.append("in.txt", keys(0..5));
    out(30_015);
    wait_until("their files are gone", || on_disk() < 20_000);
    handle.stop();
    handle.wait().unwrap();

    StateFolder::open(scratch.path("state"))
        .unwrap()
        .restore("full")
        .unwrap();
    let handle = follow(&scratch, year).unwrap();
    out(30_010);
    handle.stop();
    handle.wait().unwrap();

    for name in scratch.names("state/keyed") {
        let mut bytes = std::fs::read(scratch.path("state/keyed").join(&name)).unwrap();
        bytes[100] ^= 1;
        scratch.write(&format!("state/keyed/{name}"), bytes);
    }
    scratch.append("in.txt", keys(0..30_000));
    assert_says(
        follow(&scratch, year).unwrap().wait().unwrap_err(),
        &[".sst is damaged"],
    );
}

#[test]
fn a_key_is_forgotten_after_its_time_in_memory_and_on_disk() {
    for pipeline in [
        Pipeline::new("test"),
        Pipeline::new("test").state_on_disk().state_memory(Size(1)),
    ] {
        let kit = TestKit::new(pipeline.parallelism(1));
        let (input, letters) = kit.input::<char>("in");
        let out = kit.output(
            "out",
            letters
                .key_by(|letter| *letter)
                .dedup("seen")
                .keep_for(ms(10_000))
                .firsts(),
        );
        for (letter, wait, passes) in [
            ('a', 6000, true),
            ('b', 3999, true),
            ('a', 1, false),
            ('a', 0, true),
            ('b', 0, false),
        ] {
            input.send(letter);
            assert_eq!(
                out.take().len(),
                usize::from(passes),
                "{letter} at {}",
                kit.now()
            );
            kit.advance(ms(wait));
        }
    }
}
