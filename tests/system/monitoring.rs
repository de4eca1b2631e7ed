//! Metrics, as Prometheus itself sees them, and what a server holds on to.

use std::process::Command;

use serde_json::{Value, json};

use crate::{served::*, servers::*, support::*};

fn scrape(served: &Served) -> String {
    request("GET", &format!("{}/metrics", served.url), &[], b"").unwrap().text
}

#[test]
fn prometheus_accepts_and_scrapes_the_metrics_and_a_deleted_pipeline_has_none() {
    let served = Served::start();
    served.create("notes", "trouble", json!({ "in": "api://", "out": "out.jsonl", "checkpoint_interval": "20ms" }));
    served.write(
        "in.jsonl",
        "{\"sensor\":\"a\",\"time\":1,\"value\":1}\n{\"sensor\":\"a\",\"time\":99000,\"value\":1}\n",
    );
    served.create("solar", "solar", json!({ "in": "in.jsonl", "out": "solar.jsonl", "follow": true }));
    served.note("notes", "four");
    for name in ["notes", "solar"] {
        served.await_that(name, "has written", |pipeline| {
            pipeline["records_out"] == 1 && pipeline["checkpoint"].is_u64()
        });
    }
    served.write("metrics", scrape(&served));
    let check = Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(std::fs::File::open(served.path("metrics")).unwrap())
        .output();
    let check = check.expect("promtool is needed; run tests/run, or `apt-get install prometheus`");
    assert!(check.status.success() && check.stderr.is_empty(), "{}", String::from_utf8_lossy(&check.stderr));

    let (folder, port) = (Scratch::new(), free_port());
    let targets = json!([{ "job_name": "tejo", "scrape_interval": "200ms", "static_configs": [{ "targets": [&served.url[7..]] }] }]);
    folder.write("prometheus.yml", json!({ "scrape_configs": targets }).to_string());
    let flags =
        ["--config.file=prometheus.yml", "--storage.tsdb.path=data", &format!("--web.listen-address=127.0.0.1:{port}")];
    let _prometheus = Server::start(Command::new("prometheus").args(flags), &folder, "prometheus", port);
    let query = |expression: &str| {
        let form = [("content-type", "application/x-www-form-urlencoded")];
        let answer = request(
            "POST",
            &format!("http://127.0.0.1:{port}/api/v1/query"),
            &form,
            format!("query={expression}").as_bytes(),
        );
        serde_json::from_str::<Value>(&answer.unwrap().text).unwrap_or_default()["data"]["result"][0]["value"][1]
            .clone()
    };
    wait_until("it has scraped", || query("up") == "1");
    for expression in [
        "tejo_pipeline_state{pipeline='notes',state='running'}",
        "sum(tejo_actor_records_in_total{operator='slow'})",
        "sum(tejo_channel_records_total{from='slow'})",
        "tejo_journal_entries_total",
        "tejo_processing_time_latency_seconds_count{pipeline='notes'}",
        "tejo_event_time_latency_seconds_bucket{le=~'.Inf'}",
        "tejo_app_notes_total",
        "tejo_app_last_length/4",
        "tejo_app_pause_seconds_count",
        "count(tejo_pipeline_checkpoint_size_bytes>0)/2",
        "count(process_resident_memory_bytes>0)",
    ] {
        assert_eq!(query(expression), "1", "{expression}");
    }
    served.call("POST /pipelines/notes/stop", Value::Null, 200);
    served.call("DELETE /pipelines/notes", Value::Null, 204);
    assert!(!scrape(&served).contains("notes") && scrape(&served).contains("solar"));
}

/// `TEJO_CYCLES` sets how many pipelines come and go, 40 by default.
#[test]
fn many_pipelines_share_the_arbiters_and_leave_nothing_behind() {
    let mut served = Served::start();
    let process = format!("/proc/{}", served.process.as_mut().unwrap().child().id());
    let entries = |folder: &str| std::fs::read_dir(format!("{process}/{folder}")).unwrap().flatten();
    let names = || entries("task").filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok());
    let arbiters = || names().filter(|name| name.starts_with("tejo-")).count();
    let create = |name: &str| served.create(name, "trouble", json!({ "in": "api://", "out": format!("{name}.jsonl") }));
    let delete = |name: &str| {
        served.note(name, "a");
        served.call(&format!("POST /pipelines/{name}/stop"), Value::Null, 200);
        served.call(&format!("DELETE /pipelines/{name}"), Value::Null, 204);
    };
    create("first");
    delete("first");
    let (threads, files) = (arbiters(), entries("fd").count());

    let many: Vec<_> = (0..200).map(|number| format!("p{number}")).collect();
    many.iter().for_each(|name| create(name));
    wait_until("all run", || {
        served.get("/pipelines").as_array().unwrap().iter().all(|pipeline| pipeline["state"] == "running")
    });
    assert_eq!(arbiters(), threads);
    many.iter().for_each(|name| delete(name));
    for _ in 0..std::env::var("TEJO_CYCLES").map_or(40, |count| count.parse().unwrap()) {
        create("again");
        delete("again");
    }
    wait_until("its files are closed", || entries("fd").count() <= files);
    assert_eq!((arbiters(), served.names("state/pipelines")), (threads, vec![]));
}
