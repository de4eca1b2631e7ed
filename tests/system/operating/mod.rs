//! What someone who operates pipelines is shown: totals, logs, dead letters, keys and taps.

mod dead_letters;
mod inspector;
mod logs;
mod totals;

use serde_json::{Value, json};

use crate::{
    nodes::{Cluster, Service},
    served::*,
    support::*,
};

/// Posts to a route of the pipeline `p`.
#[track_caller]
fn post(served: &Served, route: &str, body: Value) -> Value {
    served.call(&format!("POST /pipelines/p/{route}"), body, 200)
}

/// Gives text to a source of the pipeline `p`.
#[track_caller]
fn feed(served: &Served, source: &str, text: &str) {
    let line = format!("POST /pipelines/p/sources/{source}");
    let answer = served.send(&line, &[], text.as_bytes());
    assert_eq!(answer.status, 200, "{}", answer.text);
}

/// Runs a command that talks to the server.
#[track_caller]
fn command(served: &Served, arguments: &str) -> String {
    served.run(&format!("{arguments} --server {}", served.url), 0)
}

/// The dead letters of the pipeline `p`, newest first.
fn letters(served: &Served) -> Vec<Value> {
    let page = served.get("/pipelines/p/dead-letters?count=500");
    page["letters"].as_array().unwrap().clone()
}

/// A cluster whose first node leads, and whose store is a folder.
fn cluster_of_two() -> Cluster {
    let etcd = Service::etcd("127.0.0.1", false);
    let mut cluster = Cluster::with(etcd, None, &["127.0.0.1"; 2]);
    for (_, flags) in &mut cluster.ways {
        flags.push_str(" --lease 3s");
    }
    cluster.start_all();
    cluster
}
