//! Metrics, as Prometheus itself sees them, and what a server holds on to.

use std::process::Command;

use serde_json::{Value, json};

use crate::{nodes::*, promises::assert_promised, served::*, servers::*, support::*};

pub fn scrape(served: &Served) -> String {
    let bearer = format!("Bearer {}", served.token);
    request(
        "GET",
        &format!("{}/metrics", served.url),
        &[("authorization", &bearer)],
        b"",
    )
    .unwrap()
    .text
}

const MONITORING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/monitoring");

struct Prometheus {
    _server: Server,
    _folder: Scratch,
    url: String,
}

impl Prometheus {
    /// It has the project's alert rules.
    fn scraping(servers: &[Served]) -> Self {
        let folder = Scratch::new();
        let port = free_port();
        let targets = Vec::from_iter(servers.iter().map(|served| &served.url[7..]));
        let job = json!({
            "job_name": "tejo", "scrape_interval": "500ms", "static_configs": [{ "targets": targets }],
            "authorization": { "credentials": TOKEN },
        });
        let settings =
            json!({ "scrape_configs": [job], "rule_files": [format!("{MONITORING}/alerts.yml")] });
        folder.write("prometheus.yml", settings.to_string());
        let flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address=127.0.0.1:{port}"),
        ];
        let _server = Server::start(
            Command::new("prometheus").args(flags),
            &folder,
            "prometheus",
            port,
        );
        let prometheus = Self {
            _server,
            _folder: folder,
            url: format!("http://127.0.0.1:{port}/api/v1"),
        };
        wait_until("it has scraped", || {
            prometheus.first(&format!("count(tejo_build_info) / {}", servers.len())) == "1"
        });
        prometheus
    }

    fn get(&self, path: &str) -> Value {
        let answer = request("GET", &format!("{}/{path}", self.url), &[], b"").unwrap();
        serde_json::from_str::<Value>(&answer.text).unwrap_or_default()["data"].clone()
    }

    /// The value of the first series that an expression gives.
    fn first(&self, expression: &str) -> Value {
        let escaped: String = expression
            .bytes()
            .map(|byte| format!("%{byte:02x}"))
            .collect();
        self.get(&format!("query?query={escaped}"))["result"][0]["value"][1].clone()
    }
}

/// Each metric's name and type, with its labels.
fn names(scrape: &str) -> String {
    let described = |declared: &str| {
        let (name, kind) = declared.split_once(' ').unwrap();
        let sample = scrape.lines().find(|line| {
            line.split(['{', ' '])
                .next()
                .unwrap()
                .trim_end_matches("_count")
                == name
        });
        let labels = sample
            .unwrap()
            .split(['{', ','])
            .skip(1)
            .map(|label| label.split('=').next().unwrap());
        format!("{name}{{{}}} {kind}\n", Vec::from_iter(labels).join(","))
    };
    scrape
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE "))
        .map(described)
        .collect()
}

#[test]
fn a_cluster_has_the_promised_metrics_and_data_for_every_panel_and_alert() {
    let mut cluster = Cluster::of_three(false);
    let node = &cluster.nodes[cluster.leader()];
    node.create(
        "solar",
        "solar",
        json!({ "in": "api://", "out": "out.jsonl", "window": "10ms", "max_delay": "0s" }),
    );
    cluster.write("in.jsonl", numbers(0..10));
    node.create(
        "parity",
        "parity",
        json!({ "in": "in.jsonl", "even": "even.jsonl", "odd": "odd.jsonl" }),
    );
    node.await_state("solar", "running");
    let prometheus = Prometheus::scraping(&cluster.nodes);

    let dashboard: Value =
        serde_json::from_slice(&std::fs::read(format!("{MONITORING}/dashboard.json")).unwrap())
            .unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let targets = list(&dashboard["panels"])
        .into_iter()
        .flat_map(|panel| list(&panel["targets"]));
    let variables = list(&dashboard["templating"]["list"])
        .into_iter()
        .filter(|variable| variable["type"] == "query");
    let variables = variables.map(|variable| {
        let query = text(&variable["query"]);
        let (series, label) = query["label_values(".len()..query.len() - 1]
            .rsplit_once(", ")
            .unwrap();
        format!("{series} unless on ({label}) vector(1)")
    });
    // An alert ends with its threshold. With `bool` it gives data whether or not that is crossed.
    let alerts = list(&prometheus.get("rules")["groups"][0]["rules"])
        .into_iter()
        .map(|rule| {
            let query = text(&rule["query"]);
            let (comparison, threshold) = query.rsplit_once(' ').unwrap();
            format!("{comparison} bool {threshold}")
        });
    let queries = Vec::from_iter(
        targets
            .map(|target| text(&target["expr"]))
            .chain(variables)
            .chain(alerts),
    );
    assert!(queries.len() > 30);
    for query in queries {
        let query = query
            .replace("$job", "tejo")
            .replace("$pipeline", "solar")
            .replace("$__rate_interval", "1m");
        wait_until(&format!("{query} gives a number"), || {
            let reading =
                json!({ "sensor": "a", "time": tejo::Timestamp::now().millis(), "value": 1 });
            node.send(
                "POST /pipelines/solar/sources/readings",
                &[],
                reading.to_string().as_bytes(),
            );
            prometheus
                .first(&query)
                .as_str()
                .is_some_and(|value| value != "NaN")
        });
    }
    assert_promised("metrics.txt", &names(&scrape(node)));

    let probe = |path| {
        request("GET", &format!("{}{path}", cluster.nodes[0].url), &[], b"")
            .unwrap()
            .status
    };
    assert_eq!(probe("/readyz"), 200);
    cluster.etcd.kill();
    wait_until("a node without etcd is not ready", || {
        probe("/readyz") == 503
    });
    assert_eq!(probe("/healthz"), 200);
}

#[test]
fn prometheus_accepts_and_scrapes_the_metrics_and_a_deleted_pipeline_has_none() {
    let served = Served::start();
    served.create(
        "notes",
        "trouble",
        json!({ "in": "api://", "out": "out.jsonl", "checkpoint_interval": "20ms" }),
    );
    served.write(
        "in.jsonl",
        "{\"sensor\":\"a\",\"time\":1,\"value\":1}\n{\"sensor\":\"a\",\"time\":99000,\"value\":1}\n",
    );
    served.create(
        "solar",
        "solar",
        json!({ "in": "in.jsonl", "out": "solar.jsonl", "follow": true }),
    );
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
    assert!(
        check.status.success() && check.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&check.stderr)
    );

    let prometheus = Prometheus::scraping(std::slice::from_ref(&served));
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
        assert_eq!(prometheus.first(expression), "1", "{expression}");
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
    let entries = |folder: &str| {
        std::fs::read_dir(format!("{process}/{folder}"))
            .unwrap()
            .flatten()
    };
    let names = || {
        entries("task").filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok())
    };
    let arbiters = || names().filter(|name| name.starts_with("tejo-")).count();
    let create = |name: &str| {
        served.create(
            name,
            "trouble",
            json!({ "in": "api://", "out": format!("{name}.jsonl") }),
        )
    };
    let delete = |name: &str| {
        served.note(name, "a");
        served.call(&format!("POST /pipelines/{name}/stop"), Value::Null, 200);
        served.call(&format!("DELETE /pipelines/{name}"), Value::Null, 204);
    };
    create("first");
    delete("first");
    let threads = arbiters();
    let files = entries("fd").count();

    let many: Vec<_> = (0..200).map(|number| format!("p{number}")).collect();
    for name in many.iter() {
        create(name);
    }
    wait_until("all run", || {
        served
            .get("/pipelines")
            .as_array()
            .unwrap()
            .iter()
            .all(|pipeline| pipeline["state"] == "running")
    });
    assert_eq!(arbiters(), threads);
    for name in many.iter() {
        delete(name);
    }
    for _ in 0..std::env::var("TEJO_CYCLES").map_or(40, |count| count.parse().unwrap()) {
        create("again");
        delete("again");
    }
    wait_until("its files are closed", || entries("fd").count() <= files);
    assert_eq!(
        (arbiters(), served.names("state/pipelines")),
        (threads, vec![])
    );
}

#[test]
fn no_counter_falls_at_a_rollback() {
    let served = Served::start();
    let params =
        json!({ "in": "api://", "out": "out.jsonl", "delay_ms": 20, "checkpoint_interval": "1h" });
    served.create("notes", "trouble", params);
    served.await_state("notes", "running");
    for _ in 0..20 {
        served.note("notes", "fine");
    }
    served.await_that("notes", "has written", |pipeline| {
        pipeline["records_out"] == 20
    });

    let mut highest = std::collections::BTreeMap::new();
    let mut scrape_counters = || {
        let text = scrape(&served);
        for (series, value) in text.lines().filter_map(|line| line.rsplit_once(' ')) {
            if series.starts_with("tejo_") && series.contains("_total{") {
                let value: f64 = value.parse().unwrap();
                let before = highest.insert(series.to_owned(), value).unwrap_or(0.0);
                assert!(value >= before, "{series} fell from {before} to {value}");
            }
        }
        text
    };
    scrape_counters();
    served.note("notes", "panic");
    wait_until("the note is set aside", || {
        scrape_counters().contains("tejo_pipeline_dead_letters_total{pipeline=\"notes\"} 1")
    });
    served.call("POST /pipelines/notes/stop", Value::Null, 200);
    let totals = [
        "tejo_pipeline_records_in_total{pipeline=\"notes\"} 21\n",
        "tejo_pipeline_records_out_total{pipeline=\"notes\"} 20\n",
    ];
    assert_says(scrape_counters(), &totals);
}
