//! Which changes of a type are accepted, how the others are refused, and what the report says.

use serde::{Deserialize, Serialize};

use super::*;

/// A struct whose fields are all given.
macro_rules! stored {
    ($name:ident $fields:tt) => {
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        struct $name $fields
    };
}

stored!(Plain { total: u32 });
stored!(Noted { total: u32, note: Option<String> });

/// Asserts that a start is refused in these words, and changes no checkpoint.
#[track_caller]
fn assert_refused<K: Key, S: Data + Clone>(job: &Job, says: &[&str]) {
    let before = job.checkpoints();
    let refusal = run(job.pipeline(), vec![], first::<K, S>).map(drop);
    assert_says(refusal.unwrap_err(), says);
    assert!(job.checkpoints() == before);
}

#[test]
fn a_removed_field_does_not_come_back_with_its_old_values() {
    in_memory_and_on_disk(|job| {
        let noted = |note: Option<&str>| Noted {
            total: 7,
            note: note.map(str::to_owned),
        };
        run(job.pipeline(), vec![(1_u8, noted(Some("old")))], first).unwrap();
        // This version never touches the key.
        run(job.pipeline(), vec![(2_u8, Plain::default())], first).unwrap();
        let read = run(job.pipeline(), vec![(1_u8, Noted::default())], first);
        assert_eq!(read, Ok(vec![(1, noted(None))]));
    });
}

#[test]
fn what_serde_would_read_wrongly_is_refused() {
    in_memory_and_on_disk(|job| {
        run(job.pipeline(), vec![(1_u8, 0.5_f64), (2, 0.1)], first).unwrap();
        assert_refused::<u8, f32>(
            job,
            &["was `f64` and is `f32`", "key 2: 0.1 would be rounded"],
        );
    });
    in_memory_and_on_disk(|job| {
        run(job.pipeline(), vec![(1_u8, (300_u32,))], first).unwrap();
        assert_refused::<u8, Plain>(job, &["was a tuple of 1 and is a struct", "by position"]);
        assert_refused::<u8, (u8,)>(job, &["was `u32` and is `u8`", "key 1"]);
        let narrowed = run(job.pipeline(), vec![(1_u8, (0_u16,))], first);
        assert_eq!(narrowed, Ok(vec![(1, (300,))]));
    });
}

#[test]
fn a_later_variant_of_a_nested_enum_can_be_added_but_not_removed_while_it_is_stored() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Two {
        A,
        B,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Three {
        A,
        B,
        C,
    }
    in_memory_and_on_disk(|job| {
        run(job.pipeline(), vec![(1_u8, vec![Two::A, Two::B])], first).unwrap();
        let read = run(
            job.pipeline(),
            vec![(1_u8, vec![]), (2, vec![Three::C])],
            first,
        )
        .unwrap();
        assert!(read.contains(&(1, vec![Three::A, Three::B])));
        assert_refused::<u8, Vec<Two>>(job, &["variant `1.C` of the state is gone", "key 2"]);
    });
}

#[test]
fn a_key_may_change_its_type_only_if_it_keeps_its_bytes() {
    stored!(Key1 { a: u8, b: u8 });
    stored!(Wider { a: u64, b: u8 });
    stored!(Reordered { b: u8, a: u8 });
    in_memory_and_on_disk(|job| {
        run(job.pipeline(), vec![(Key1 { a: 1, b: 2 }, 7_u8)], first).unwrap();
        assert_refused::<Reordered, u8>(job, &["type of the key", "stored as other bytes"]);
        let key = Wider { a: 1, b: 2 };
        let read = run(
            job.pipeline().parallelism(3),
            vec![(key.clone(), 0_u8)],
            first,
        );
        assert_eq!(read, Ok(vec![(key, 7)]));
    });
}

#[test]
fn a_migration_that_panics_or_could_never_act_is_refused() {
    in_memory_and_on_disk(|job| {
        run(job.pipeline(), vec![(1_u8, 0_u32)], first).unwrap();
        type Step = Stream<(u8, Plain)>;
        let refusal = |add: fn(Step) -> Step| {
            run(job.pipeline(), vec![], |records| add(first(records))).unwrap_err()
        };
        assert_says(
            refusal(|step| step.migrate_from(|old: u32| Plain { total: 1 / old })),
            &["operator `first`", "key 1", "divide by zero"],
        );
        assert_says(
            refusal(|step| step.migrate_from(|old: Plain| old)),
            &["give a field of the new type another name"],
        );
        assert_says(
            refusal(|step| step.migrate_from(|_: u32| Noted::default())),
            &["does not store the type that this gives"],
        );
        assert_says(
            refusal(|step| step.map(|it| it).migrate_from(|total| Plain { total })),
            &["right after the stateful step"],
        );
    });
}

/// A program with five steps, all of which differ in its second version.
fn five_steps(pipeline: &Pipeline, numbers: Stream<u32>, is_second: bool) {
    let numbers = numbers.event_time(|number| i64::from(*number), ms(0));
    let keyed = || numbers.clone().key_by(|_| 0_u8);
    let window = Tumbling::of(ms(if is_second { 20_000 } else { 10_000 }));
    let counts = keyed().window(window).count("window").map(|_| ());
    let noted = |id| keyed().fold(id, Noted::default(), |_, _| {}).map(|_| ());
    let plain = |id| keyed().fold(id, Plain::default(), |_, _| {}).map(|_| ());
    let text = |id| keyed().fold(id, String::new(), |_, _| {}).map(|_| ());
    let steps = if is_second {
        pipeline.rename_state("old", "new");
        let migrated = keyed()
            .fold("migrated", Plain::default(), |_, _| {})
            .migrate_from(|_: String| Plain::default())
            .map(|_| ());
        vec![
            plain("evolved"),
            migrated,
            plain("new"),
            plain("retyped"),
            plain("added"),
        ]
    } else {
        vec![
            noted("evolved"),
            text("migrated"),
            plain("old"),
            text("retyped"),
        ]
    };
    steps.into_iter().fold(counts, Stream::union).discard("out");
}

#[test]
fn the_report_of_a_running_job_lists_everything_and_the_start_refuses_in_the_same_words() {
    in_memory_and_on_disk(|job| {
        let version = |pipeline: Pipeline, is_second| {
            five_steps(
                &pipeline,
                pipeline.source("in", items(0..9999_u32)),
                is_second,
            );
            pipeline.rate(100.0).checkpoint_interval(ms(5))
        };
        let empty = job.dry_run(version(job.pipeline(), false), None);
        assert!(
            verdicts(&empty)
                .iter()
                .all(|(_, verdict)| *verdict == Verdict::Added)
        );
        assert_eq!((empty.checkpoint, empty.operators.len()), (None, 7));

        let running = version(job.pipeline(), false).start().unwrap();
        wait_until("there is state", || job.scratch.checkpoint() > 5);
        running.savepoint("early").wait().unwrap();
        for savepoint in [None, Some("early")] {
            let report = job.dry_run(version(job.pipeline(), true), savepoint);
            assert_eq!(
                verdicts(&report),
                [
                    ("added", Verdict::Added),
                    ("evolved", Verdict::Evolved),
                    ("in", Verdict::Kept),
                    ("migrated", Verdict::Migrated),
                    ("new", Verdict::Renamed),
                    ("out", Verdict::Kept),
                    ("retyped", Verdict::DoesNotFit),
                    ("window", Verdict::DoesNotFit),
                ]
            );
            assert_says(
                report.warnings.concat(),
                &["field `note` of the state is gone"],
            );
        }
        running.stop();
        running.wait().unwrap();

        let before = job.checkpoints();
        let report = job.dry_run(version(job.pipeline(), true), None);
        let refusal = version(job.pipeline(), true).run().unwrap_err().to_string();
        assert_eq!(report.refusal.as_ref(), Some(&refusal));
        assert_says(
            refusal,
            &[
                "2 changes do not fit",
                "the state was text and is a struct",
                "from `tumbling 10s` to `tumbling 20s`",
                r#"`Pipeline::drop_state("retyped")` and `Pipeline::drop_state("window")`"#,
            ],
        );
        assert!(job.checkpoints() == before);

        let remedied = || {
            version(
                job.pipeline().drop_state("retyped").drop_state("window"),
                true,
            )
        };
        let report = job.dry_run(remedied(), None);
        assert!(report.fits() && verdicts(&report).contains(&("retyped", Verdict::Dropped)));
        let running = remedied().start().unwrap();
        running.savepoint("late").wait().unwrap();
        running.stop();
        running.wait().unwrap();
        let report = job.dry_run(remedied(), None);
        assert!(
            verdicts(&report)
                .iter()
                .all(|(_, verdict)| *verdict == Verdict::Kept)
        );
    });
}

#[test]
fn a_file_of_state_is_refused_at_its_first_bad_line_and_is_loaded_once() {
    in_memory_and_on_disk(|job| {
        let loading = |lines: &str| {
            job.scratch.write("first.jsonl", lines);
            let pipeline = job.pipeline();
            pipeline.load_state("first", job.scratch.path("first.jsonl"));
            pipeline
        };
        let good = "{\"key\":1,\"value\":[1,{\"total\":7}]}\n\n";
        for (bad, says) in [
            ("{\"key\":2,", "not a JSON object"),
            (r#"{"value":[2,{"total":7}]}"#, "`key` is missing"),
            (r#"{"key":"a","value":[2,{"total":7}]}"#, "its key"),
            (r#"{"key":2,"value":[2,{}]}"#, "missing field `total`"),
            (
                r#"{"key":2,"value":[2,{"total":7,"totl":8}]}"#,
                "no field `totl`",
            ),
            (good, "line 1 has the same key"),
        ] {
            let refusal = run(loading(&format!("{good}{bad}")), vec![], first::<u8, Plain>);
            assert_says(refusal.unwrap_err(), &["line 3 of", "first.jsonl", says]);
        }

        for lines in [good, "no longer read"] {
            let read = run(loading(lines), vec![(1_u8, Plain::default())], first);
            assert_eq!(read, Ok(vec![(1, Plain { total: 7 })]));
        }
        assert_says(
            job.scratch.run("state state --export other", 2),
            &["no state `other`", "first, in, out"],
        );
    });
}
