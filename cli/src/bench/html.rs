//! The report as one page, with no scripts and nothing to load.

use std::fmt::Write;

use super::{Report, trial::Trial};
use crate::report::count;

const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;max-width:50rem;margin:2rem auto;padding:0 \
     1rem;color-scheme:light dark}:root{color-scheme:light \
     dark}table{border-collapse:collapse}td,th{padding:.2rem 1.2rem .2rem \
     0;text-align:left;border-bottom:1px solid \
     #8884}svg{width:100%;font-size:13px}text{fill:currentColor}line{stroke:#8884}";
const COLOURS: [&str; 2] = ["#1f83b4", "#d9730d"];
const SIZE: (f64, f64) = (680.0, 220.0);

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('"', "&quot;")
}

fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let row = |(number, cells): (usize, &[String; N])| {
        let tag = if number == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>",
            cells
                .iter()
                .map(|cell| format!("<{tag}>{}</{tag}>", escaped(cell)))
                .collect::<String>()
        )
    };
    format!(
        "<table>{}</table>",
        rows.iter().enumerate().map(row).collect::<String>()
    )
}

/// From a value to its share of an axis, and the ticks.
fn axis(
    values: impl Iterator<Item = f64> + Clone,
    is_log: bool,
) -> (impl Fn(f64) -> f64, Vec<f64>) {
    let scale = move |value: f64| {
        if is_log {
            value.max(0.1).log10()
        } else {
            value
        }
    };
    let low = if is_log {
        values
            .clone()
            .map(scale)
            .reduce(f64::min)
            .unwrap_or(0.0)
            .floor()
    } else {
        0.0
    };
    let high = values.map(scale).fold(low + 1.0, f64::max);
    let step = if is_log {
        1.0
    } else {
        10_f64.powf((high / 2.0).log10().floor())
    };
    let step = if high / step > 10.0 && !is_log {
        step * 5.0
    } else {
        step
    };
    let steps = ((high - low) / step).ceil();
    let ticks = (0..=steps as u32)
        .map(|tick| low + f64::from(tick) * step)
        .map(|at| if is_log { 10_f64.powf(at) } else { at });
    (
        move |value| (scale(value) - low) / (steps * step),
        ticks.collect(),
    )
}

/// Milliseconds on a logarithmic axis, as points or as lines.
fn plot(across: &str, is_search: bool, series: [(&str, Vec<(f64, f64)>); 2]) -> String {
    let points = series.iter().flat_map(|(_, points)| points);
    let (x, x_ticks) = axis(points.clone().map(|point| point.0), is_search);
    let (y, y_ticks) = axis(points.map(|point| point.1), true);
    let x = |value| x(value) * SIZE.0;
    let y = |value| (1.0 - y(value)) * SIZE.1;
    let (width, height) = SIZE;
    let label = |value: f64| {
        if value < 1.0 {
            format!("{value:.1}")
        } else {
            count(value)
        }
    };
    let mut svg = format!(
        r#"<svg role="img" aria-label="Milliseconds against {across}" viewBox="-80 -35 {} {}">"#,
        width + 120.0,
        height + 85.0
    );
    for tick in y_ticks {
        let _ = write!(
            svg,
            r#"<line x2="{width}" y1="{0:.1}" y2="{0:.1}"/><text x="-8" y="{0:.1}" dy="4" text-anchor="end">{1} ms</text>"#,
            y(tick),
            label(tick)
        );
    }
    for tick in x_ticks {
        let _ = write!(
            svg,
            r#"<text x="{:.1}" y="{}" text-anchor="middle">{}</text>"#,
            x(tick),
            height + 20.0,
            label(tick)
        );
    }
    for (((name, points), colour), left) in series.iter().zip(COLOURS).zip([0, 200]) {
        let step = |point: &(f64, f64)| format!("{:.1},{:.1}", x(point.0), y(point.1));
        let path: String = points
            .iter()
            .map(|point| {
                if is_search {
                    format!("M{}h0", step(point))
                } else {
                    step(point) + " "
                }
            })
            .collect();
        let (start, thickness) = if is_search || points.is_empty() {
            ("", 9)
        } else {
            ("M", 2)
        };
        let _ = write!(
            svg,
            r#"<path d="{start}{path}" fill="none" stroke="{colour}" stroke-width="{thickness}" stroke-linecap="round"/><text x="{left}" y="-18" style="fill:{colour}">● {name}</text>"#
        );
    }
    svg + &format!(
        r#"<text x="{}" y="{}" text-anchor="middle">{across}</text></svg>"#,
        width / 2.0,
        height + 42.0
    )
}

fn over_time(trial: &Trial) -> String {
    let looks = || trial.timeline.iter();
    let latency = looks()
        .filter_map(|look| Some((look.at_ms / 1000.0, look.latency_ms?)))
        .collect();
    let backlog = looks()
        .map(|look| (look.at_ms / 1000.0, look.backlog_ms))
        .collect();
    plot(
        "seconds",
        false,
        [
            ("latency of results", latency),
            ("wait to be read", backlog),
        ],
    )
}

pub(super) fn page(report: &Report) -> String {
    let delays = |holds: bool| {
        let worst = |trial: &Trial| {
            trial
                .timeline
                .last()
                .map_or(0.0, |look| look.backlog_ms)
                .max(
                    trial
                        .event_time_ms
                        .or(trial.processing_time_ms)
                        .map_or(0.0, |times| times.p99),
                )
        };
        report
            .search
            .iter()
            .filter(|trial| trial.holds == holds)
            .map(|trial| (trial.rate, worst(trial)))
            .collect()
    };
    format!(
        r#"<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{app}: benchmark</title><style>{STYLE}</style><h1>{app}</h1><p>{headline}</p>
<p>The load was made in the same process, which had {cores} cores.</p>
<h2>Latency</h2>{latencies}
<h2>The search</h2><p>Each trial's p99 latency, or its backlog at the end if that was more.</p>{search}
<h2>Where the time goes</h2><p>At nine tenths of the sustainable rate.</p>{operators}
<h2>A tenfold burst</h2><p>From {base} records a second.</p>{burst}</html>
"#,
        app = escaped(report.app),
        headline = escaped(&report.headline()),
        cores = report.cores,
        latencies = table(&report.latencies()),
        search = plot(
            "records a second",
            true,
            [("holds", delays(true)), ("falls behind", delays(false))]
        ),
        operators = table(&report.operators()),
        base = count(report.burst.rate),
        burst = over_time(&report.burst),
    )
}
