//! The remedies of tables, stores and clusters.

mod cluster;
mod command_line;
mod table;

use super::{Case, Scenario};
use crate::{nodes::Service, support::*};

/// Started by the first case that needs it.
struct Etcd(Service);
struct S3(Option<Service>);

/// The URL of a cluster that no other case uses.
fn new_cluster(scenario: &Scenario) -> String {
    format!(
        "{}/c{}",
        scenario
            .server(|| Etcd(Service::etcd("127.0.0.1", false)))
            .0
            .url,
        fastrand::u32(..)
    )
}

/// Runs a case that needs S3. Outside CI, it passes where there is no S3 server.
fn with_s3(scenario: &Scenario, steps: impl FnOnce(&Service)) {
    match &scenario.server(|| S3(Service::s3("127.0.0.1", false))).0 {
        Some(s3) => steps(s3),
        None => {
            scenario.has_failed.set(true);
            scenario.is_exact.set(true);
        }
    }
}

/// Runs a command that the test has given more than its arguments, as [`Scenario::fails`] does.
#[track_caller]
fn command_fails(scenario: &Scenario, command: &mut std::process::Command, says: &[&str]) {
    let output = Program::of(command).output();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
    scenario.advised(String::from_utf8_lossy(&output.stderr), says);
}

pub const GROUPS: &[&[Case]] = &[table::CASES, cluster::CASES, command_line::CASES];
