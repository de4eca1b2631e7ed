//! Figures and tables for a terminal.

use std::time::Duration;

use indicatif::HumanCount;
use tejo_core::{MetricValue, Percentiles, State, Summary};

/// Text that came from input, without the control characters that a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|c| {
            if c.is_control() {
                c.escape_default().collect()
            } else {
                vec![c]
            }
        })
        .collect()
}

/// Columns that line up.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub(crate) fn count(number: f64) -> String {
    HumanCount(number.round() as u64).to_string()
}

/// Three significant digits.
pub(crate) fn duration(duration: Duration) -> String {
    let units = [
        (31_557_600.0, "years"),
        (86_400.0, "days"),
        (3600.0, "h"),
        (60.0, "min"),
        (1.0, "s"),
        (1e-3, "ms"),
    ];
    let (size, unit) = units
        .into_iter()
        .find(|(size, _)| duration.as_secs_f64() >= *size)
        .unwrap_or((1e-6, "µs"));
    let count = duration.as_secs_f64() / size;
    format!(
        "{count:.decimals$} {unit}",
        decimals = usize::from(count < 100.0) + usize::from(count < 10.0)
    )
}

fn percentiles(Percentiles { p50, p99, p999, .. }: Percentiles) -> String {
    format!(
        "p50 {}, p99 {}, p99.9 {}",
        duration(p50),
        duration(p99),
        duration(p999)
    )
}

/// `dead_letters` says where those went.
pub(crate) fn summary(summary: &Summary, dead_letters: &str, durable: bool) -> String {
    let totals = summary.totals;
    let took = duration(summary.elapsed);
    let mut text = match summary.state {
        State::Finished => format!("{name} finished in {took}\n", name = summary.name),
        _ if durable => {
            format!(
                "{name} stopped after {took}; the same command goes on from its last checkpoint\n",
                name = summary.name
            )
        }
        _ => format!(
            "{name} stopped after {took}; any open windows were closed early\n",
            name = summary.name
        ),
    };
    let mut row = |label: &str, value: String| text += &format!("  {label:<24} {value}\n");
    let [read, written, late, dead] = [
        totals.records_in,
        totals.records_out,
        totals.late,
        totals.dead,
    ]
    .map(HumanCount);
    let rate = |records: u64| {
        HumanCount((records as f64 / summary.elapsed.as_secs_f64().max(1e-6)) as u64)
    };
    row(
        "records",
        format!("{read} in, {written} out, {late} late, {dead} dead"),
    );
    row(
        "records a second",
        format!(
            "{} in, {} out",
            rate(totals.records_in),
            rate(totals.records_out)
        ),
    );
    if let Some(latency) = summary.processing_time_latency {
        row("processing-time latency", percentiles(latency));
    }
    if let Some(latency) = summary.event_time_latency {
        row("event-time latency", percentiles(latency));
    }
    if let Some(id) = summary.resumed_from {
        row("resumed from", format!("checkpoint {id}"));
    }
    if let Some(last) = summary.checkpoints.last() {
        row("latest checkpoint", last.id.to_string());
    }
    if let Some(last) = summary.restarts.last() {
        row(
            "restarts",
            format!(
                "{}, the last by `{}`: {}",
                summary.restarts.len(),
                last.operator.as_deref().unwrap_or("a failover"),
                printable(&last.cause)
            ),
        );
    }
    for metric in &summary.metrics {
        match metric.value {
            MetricValue::Counter(count) => row(&metric.name, HumanCount(count).to_string()),
            MetricValue::Gauge(value) => row(&metric.name, value.to_string()),
            MetricValue::Timer(Some(times)) => row(&metric.name, percentiles(times)),
            _ => {}
        }
    }
    if totals.late + totals.dead > 0 {
        row("dead letters", dead_letters.to_owned());
    }
    text
}
