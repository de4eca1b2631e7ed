//! A table stays exact through kills, other writers, lost replies and failovers, and stays tidy.

mod other_writers;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::json;

use crate::{crashes::*, nodes::*, support::*, tables::*};

#[test]
fn a_table_is_exact_through_kills_and_no_reader_sees_a_row_twice_or_go() {
    let scratch = Scratch::new();
    let mut seen = 0;
    scratch.write("in.jsonl", with_copies(0..9000));
    let table = Table::in_folder(&scratch, "t");
    kill_repeatedly_and(
        &scratch,
        &format!("{INGEST} --out t?file_size=20kB --state-memory 100kB"),
        18_000,
        || {
            let rows = table.rows();
            assert!(rows.len() >= std::mem::replace(&mut seen, rows.len()));
            assert_firsts(&rows, seen as u64);
        },
    );
    assert_firsts(&table.rows(), 9000);
    assert!(
        table
            .days()
            .values()
            .all(|sizes| sizes.iter().filter(|size| **size < 20_000).count() < 8)
    );
}

#[test]
fn plain_parquet_is_exact_through_kills_and_knows_its_keys_again() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", with_copies(0..5000));
    let command = format!("{INGEST} --out t?format=parquet");
    kill_repeatedly(&scratch, &command, 10_000);
    assert_says(scratch.run(&command, 0), &[" 0 out"]);
    let days = scratch
        .names("t")
        .into_iter()
        .filter(|name| name.starts_with("dt="));
    let files = days.flat_map(|day| {
        scratch
            .names(&format!("t/{day}"))
            .into_iter()
            .map(move |file| format!("t/{day}/{file}"))
    });
    let rows = files.map(|file| {
        let reader = delta_kernel::parquet::file::metadata::ParquetMetaDataReader::new();
        reader
            .parse_and_finish(&std::fs::File::open(scratch.path(&file)).unwrap())
            .unwrap()
            .file_metadata()
            .num_rows()
    });
    assert_eq!(rows.sum::<i64>(), 5000);
}

#[test]
fn two_writers_compact_around_each_other_and_replaced_files_are_removed() {
    let scratch = Scratch::new();
    let writers = [0, 1].map(|half| {
        scratch.write(
            &format!("{half}.jsonl"),
            (0..1500)
                .map(|n| event(n * 2 + half, 0))
                .collect::<String>(),
        );
        scratch.spawn(&format!(
            "run ingest --in {half}.jsonl --key id --time at --out t --rate 500 \
             --checkpoint-interval 20ms"
        ))
    });
    writers.into_iter().for_each(|writer| _ = writer.finish(0));
    let table = Table::in_folder(&scratch, "t");
    assert_firsts(&table.rows(), 3000);
    let replaced: Vec<_> = actions(&scratch, "t")
        .iter()
        .filter_map(|action| Some(format!("t/{}", action["remove"]["path"].as_str()?)))
        .collect();
    assert!(!replaced.is_empty() && replaced.iter().all(|file| scratch.path(file).exists()));
    assert!(
        scratch
            .names("t/_delta_log")
            .iter()
            .any(|name| name.ends_with(".checkpoint.parquet"))
    );

    scratch.write("in.jsonl", "");
    let idle = scratch.spawn(&format!(
        "{INGEST} --follow --out t?retain=100ms --checkpoint-interval 20ms"
    ));
    wait_until("replaced files are gone", || {
        replaced.iter().all(|file| !scratch.path(file).exists())
    });
    idle.stop();
    assert_firsts(&table.rows(), 3000);
}

#[test]
fn going_back_to_a_savepoint_repeats_no_row_and_an_old_backup_is_refused() {
    let scratch = Scratch::new();
    let table = "--follow --out t --checkpoint-interval 20ms --state-dir";
    let run_to = |count: u64, state: &str| {
        scratch.write("in.jsonl", with_copies(0..count));
        let program = scratch.spawn(&format!("{INGEST} {table} {state}"));
        wait_until("all rows are there", || {
            Table::in_folder(&scratch, "t").rows().len() as u64 >= count
        });
        program.stop();
        assert_firsts(&Table::in_folder(&scratch, "t").rows(), count);
    };
    run_to(300, "state");
    tejo::observe::StateFolder::open(scratch.path("state"))
        .unwrap()
        .save("early")
        .unwrap();
    assert!(
        std::process::Command::new("cp")
            .args(["-r", "state", "backup"])
            .current_dir(scratch.root())
            .status()
            .unwrap()
            .success()
    );
    run_to(600, "state");
    assert_says(
        scratch.run(&format!("{INGEST} {table} backup"), 1),
        &["newer than this pipeline's state"],
    );
    tejo::observe::StateFolder::open(scratch.path("state"))
        .unwrap()
        .restore("early")
        .unwrap();
    run_to(900, "state");
}

/// Passes requests on to S3, and hangs up instead of answering every third commit. Gives its port
/// and the count of those.
fn forgetful(port: u16) -> (u16, Arc<AtomicUsize>) {
    let commits = Arc::new(AtomicUsize::new(0));
    let counted = commits.clone();
    let is_answered = move |request: &[u8]| {
        !(request.starts_with(b"PUT /bucket/t/_delta_log/0")
            && counted.fetch_add(1, SeqCst).is_multiple_of(3))
    };
    (relay(port, is_answered), commits)
}

#[test]
fn a_commit_to_s3_whose_reply_is_lost_is_not_repeated() {
    let Some(s3) = Service::s3("127.0.0.1", false) else {
        return;
    };
    let scratch = Scratch::new();
    let (port, commits) = forgetful(s3.port);
    scratch.write("in.jsonl", "");
    let command = |bucket: &str| {
        scratch.command(&format!(
            "{INGEST} --follow --out s3://{bucket}/t?endpoint=http://127.0.0.1:{port} \
             --checkpoint-interval 20ms"
        ))
    };
    assert_says(
        Program::of(&mut command("missing")).finish(1),
        &["no such bucket"],
    );
    assert_says(
        Program::of(command("bucket").env("AWS_SECRET_ACCESS_KEY", "wrong")).finish(1),
        &["refused access"],
    );
    let program = Program::of(&mut command("bucket"));
    let table = Table::on_s3(&s3, "t");
    for round in 0..12 {
        let before = commits.load(SeqCst);
        scratch.append("in.jsonl", with_copies(round * 5..round * 5 + 5));
        wait_until("it commits", || {
            commits.load(SeqCst) > before && table.rows().len() as u64 >= round * 5 + 5
        });
    }
    wait_until("it has compacted", || {
        table.days().values().all(|files| files.len() < 8)
    });
    program.stop();
    assert_firsts(&table.rows(), 60);
}

#[test]
fn in_a_cluster_keys_on_disk_follow_their_actors() {
    let mut cluster = Cluster::of_three(true);
    let table = Table::in_folder(&cluster, "t");
    cluster.write("in.jsonl", "");
    let params = json!({ "in": "in.jsonl?follow", "out": "t", "key": "id", "time": "at", "checkpoint_interval": "100ms", "state_memory": "30kB" });
    cluster.submit("events", "ingest", 3, params);
    let add = |cluster: &Cluster, round: u64| {
        cluster.append("in.jsonl", with_copies(round * 1000..round * 1000 + 1000));
        wait_until("all rows are there", || {
            table.rows().len() as u64 >= round * 1000 + 1000
        });
    };
    add(&cluster, 0);
    cluster.nodes[0].call(
        "POST /pipelines/events/savepoints",
        json!({ "name": "early" }),
        201,
    );
    let victim = cluster.host("events", "out.seen/1");
    cluster.kill(victim);
    add(&cluster, 1);
    cluster.start_all();
    cluster.await_spread("events", &[0, 1, 2]);
    cluster.nodes[0].call(
        "POST /pipelines/events/rescale",
        json!({ "parallelism": 5 }),
        200,
    );
    add(&cluster, 2);
    cluster.nodes[0].call("POST /pipelines/events/stop", serde_json::Value::Null, 200);
    cluster.nodes[0].call(
        "POST /pipelines/events/savepoints/early/restore",
        serde_json::Value::Null,
        200,
    );
    cluster.nodes[0].call("POST /pipelines/events/start", serde_json::Value::Null, 200);
    add(&cluster, 3);
    assert_firsts(&table.rows(), 4000);
    let job = json!({ "name": "p", "app": "ingest", "params": { "in": "in.jsonl", "out": "s3://bucket/t", "key": "id", "time": "at" } });
    assert_says(
        &cluster.nodes[0].call("POST /pipelines", job, 422)["detail"],
        &["--allow-host s3://bucket"],
    );
}

#[test]
fn an_endpoint_option_wins_over_the_variables_and_each_variable_is_heard() {
    let Some(s3) = Service::s3("127.0.0.1", false) else {
        return;
    };
    let scratch = Scratch::new();
    scratch.write("in.jsonl", with_copies(0..10));
    let endpoint = format!("http://127.0.0.1:{}", s3.port);
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let other = relay(s3.port, move |_| counted.fetch_add(1, SeqCst) < usize::MAX);

    let mut command = scratch.command(&format!(
        "{INGEST} --out s3://bucket/option?endpoint={endpoint}"
    ));
    Program::of(command.env("AWS_ENDPOINT_URL_S3", format!("http://127.0.0.1:{other}"))).finish(0);
    assert_eq!(requests.load(SeqCst), 0);
    assert_firsts(&Table::on_s3(&s3, "option").rows(), 10);

    Program::of(
        scratch
            .command(&format!("{INGEST} --out s3://bucket/variable"))
            .env("AWS_ENDPOINT_URL_S3", &endpoint),
    )
    .finish(0);
    assert_firsts(&Table::on_s3(&s3, "variable").rows(), 10);
}

#[test]
fn keys_come_from_the_aws_profile_unless_variables_give_some() {
    let Some(s3) = Service::s3("127.0.0.1", false) else {
        return;
    };
    let scratch = Scratch::new();
    scratch.write("in.jsonl", with_copies(0..10));
    std::fs::create_dir(scratch.path(".aws")).unwrap();
    let password = PASSWORD;
    scratch.write(
        ".aws/credentials",
        format!("[lake]\naws_access_key_id = tejo\naws_secret_access_key = {password}\n"),
    );
    let mut command = scratch.command(&format!(
        "{INGEST} --out s3://bucket/t?endpoint=http://127.0.0.1:{}",
        s3.port
    ));
    command
        .env("HOME", scratch.root())
        .env("AWS_PROFILE", "lake");
    Program::of(
        command
            .env_remove("AWS_ACCESS_KEY_ID")
            .env_remove("AWS_SECRET_ACCESS_KEY"),
    )
    .finish(0);
    assert_firsts(&Table::on_s3(&s3, "t").rows(), 10);
    command
        .env("AWS_ACCESS_KEY_ID", "tejo")
        .env("AWS_SECRET_ACCESS_KEY", password);
    assert_says(
        Program::of(&mut command).finish(0),
        &["AWS_PROFILE is not used"],
    );
}

#[test]
fn in_ci_a_test_that_cannot_run_fails() {
    let run = |ci: &str| {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args([
            "--exact",
            "table_faults::a_commit_to_s3_whose_reply_is_lost_is_not_repeated",
        ]);
        command
            .env("PATH", "/nowhere")
            .env("CI", ci)
            .output()
            .unwrap()
    };
    let outside = run("");
    assert!(outside.status.success());
    assert_says(String::from_utf8_lossy(&outside.stderr), &["NOT RUN"]);
    let inside = run("true");
    assert!(!inside.status.success());
    assert_says(
        String::from_utf8_lossy(&inside.stdout),
        &["in CI every test must run"],
    );
}
