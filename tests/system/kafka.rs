//! The Kafka connectors, on Apache Kafka.

mod access;
pub mod cluster;
mod outages;
mod reading;
mod relay;
pub mod topic;
mod writing;

use serde_json::json;

use crate::support::*;

/// Input for `weather` and `solar`.
fn readings(station: &str, times: impl Iterator<Item = i64>) -> String {
    let reading = |time| json!({ "station": station, "sensor": station, "time": time, "temp_out_f": 50, "value": 1 });
    times.map(|time| format!("{}\n", reading(time))).collect()
}

/// Reads numbers from the endpoint into `odd.jsonl`, with a state folder.
pub fn read_from(endpoint: &str) -> String {
    format!(
        "run parity --in {endpoint} --even /dev/null --odd odd.jsonl --state-dir state \
         --checkpoint-interval 50ms"
    )
}

/// Writes the odd numbers of `in.jsonl` to the endpoint, all with the last checkpoint.
pub fn write_to(endpoint: &str) -> String {
    format!(
        "run parity --in in.jsonl --even /dev/null --odd {endpoint} --state-dir state \
         --checkpoint-interval 1h"
    )
}

/// Copies the notes of `in.jsonl` to the endpoint.
pub fn copy_to(endpoint: &str) -> String {
    format!("run trouble --in in.jsonl --out {endpoint} --state-dir state --checkpoint-interval 1h")
}

/// A line for [`copy_to`] with so many bytes of text.
pub fn note(number: usize, bytes: usize) -> String {
    format!(
        "{}\n",
        json!({ "text": format!("{number} {}", "x".repeat(bytes)) })
    )
}

/// Leaves the state as it is after a kill between the last checkpoint and the note that all sinks
/// have committed it.
pub fn forget_commit(scratch: &Scratch) {
    let checkpoint = scratch
        .names("state/checkpoints")
        .into_iter()
        .find(|name| name.parse() == Ok(scratch.checkpoint()));
    std::fs::remove_file(scratch.path(&format!(
        "state/checkpoints/{}/committed",
        checkpoint.unwrap()
    )))
    .unwrap();
}
