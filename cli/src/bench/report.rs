//! The results of a benchmark, and the headline and tables that the terminal and the page share.

use std::time::Duration;

use serde::Serialize;

use super::measurement::{LatencyMillis, TrialResult};
use crate::output::{count, duration};

/// The version of the JSON report.
pub(super) const FORMAT: u32 = 1;

const LATENCY_COLUMNS: [&str; 5] = ["records a second", "latency from", "p50", "p99", "p99.9"];
const OPERATOR_COLUMNS: [&str; 4] = [
    "operator",
    "busy, of one core",
    "for each record",
    "blocked",
];

/// The JSON report. Rates are records a second over all inputs, and times are milliseconds.
#[derive(Serialize)]
pub(super) struct Report {
    pub(super) format: u32,
    pub(super) app: &'static str,
    pub(super) cores: usize,
    pub(super) sustainable_rate: f64,
    /// The trials by which that rate was found.
    pub(super) search: Vec<TrialResult>,
    /// The trials at a half and at nine tenths of that rate.
    pub(super) steady: Vec<TrialResult>,
    /// The trial at a fifth of that rate, with a tenfold burst for a third of `--trial`.
    pub(super) burst: TrialResult,
    /// The time from the end of the burst until the delays were as before it. It is `None` if they
    /// never were.
    pub(super) recovery_ms: Option<f64>,
}

impl Report {
    pub(super) fn headline(&self) -> String {
        let recovery = match self.recovery_ms {
            Some(millis) => format!(
                "It recovers from a tenfold burst in {}.",
                format_millis(millis)
            ),
            None => "It did not recover from a tenfold burst in time.".to_owned(),
        };
        format!(
            "{app} sustains {rate} records a second. {recovery}",
            app = self.app,
            rate = count(self.sustainable_rate)
        )
    }

    /// The table of the latencies at the steady rates, with its header.
    pub(super) fn latency_rows(&self) -> Vec<[String; 5]> {
        let mut rows = vec![LATENCY_COLUMNS.map(String::from)];
        for trial in &self.steady {
            rows.push(latency_row(trial.rate, "event time", trial.event_time_ms));
            rows.push(latency_row(trial.rate, "reading", trial.processing_time_ms));
        }
        rows
    }

    /// The table of the operators' costs at the higher of the steady rates, with its header.
    pub(super) fn operator_rows(&self) -> Vec<[String; 4]> {
        let mut rows = vec![OPERATOR_COLUMNS.map(String::from)];
        if let Some(trial) = self.steady.last() {
            for operator in &trial.operators {
                rows.push([
                    operator.id.clone(),
                    format!("{:.1} %", operator.busy_cores * 100.0),
                    format!("{:.0} ns", operator.nanos_per_record),
                    format!("{:.1} %", operator.blocked * 100.0),
                ]);
            }
        }
        rows
    }
}

fn latency_row(rate: f64, measured_from: &str, latency: Option<LatencyMillis>) -> [String; 5] {
    let [p50, p99, p999] = match latency {
        Some(latency) => [latency.p50, latency.p99, latency.p999].map(format_millis),
        None => ["-"; 3].map(String::from),
    };
    [count(rate), measured_from.to_owned(), p50, p99, p999]
}

fn format_millis(millis: f64) -> String {
    duration(Duration::from_secs_f64(millis / 1000.0))
}
