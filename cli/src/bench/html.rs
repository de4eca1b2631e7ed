//! The report as one page, with no scripts and nothing to load.

use super::{
    measurement::TrialResult,
    plot::{self, PlotStyle, Point, Series},
    report::Report,
};
use crate::output::count;

const HEAD: &str = concat!(
    r#"<!doctype html><html lang="en"><meta charset="utf-8">"#,
    r#"<meta name="viewport" content="width=device-width">"#,
);

const STYLE: &str = "\
    body{font:16px/1.5 system-ui,sans-serif;max-width:50rem;margin:2rem auto;padding:0 1rem;\
    color-scheme:light dark}\
    :root{color-scheme:light dark}\
    table{border-collapse:collapse}\
    td,th{padding:.2rem 1.2rem .2rem 0;text-align:left;border-bottom:1px solid #8884}\
    svg{width:100%;font-size:13px}\
    text{fill:currentColor}\
    line{stroke:#8884}";

pub(super) fn page(report: &Report) -> String {
    format!(
        "{HEAD}\n\
         <title>{app}: benchmark</title><style>{STYLE}</style><h1>{app}</h1><p>{headline}</p>\n\
         <p>The load was made in the same process, which had {cores} cores.</p>\n\
         <h2>Latency</h2>{latencies}\n\
         <h2>The search</h2>\
         <p>Each trial's p99 latency, or its backlog at the end if that was more.</p>{search}\n\
         <h2>Where the time goes</h2><p>At nine tenths of the sustainable rate.</p>{operators}\n\
         <h2>A tenfold burst</h2><p>From {base_rate} records a second.</p>{burst}</html>\n",
        app = escape(report.app),
        headline = escape(&report.headline()),
        cores = report.cores,
        latencies = table(&report.latency_rows()),
        search = search_plot(&report.search),
        operators = table(&report.operator_rows()),
        base_rate = count(report.burst.rate),
        burst = timeline_plot(&report.burst),
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('"', "&quot;")
}

/// The first row is the header.
fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let mut html = "<table>".to_owned();
    for (index, cells) in rows.iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        html += "<tr>";
        for cell in cells {
            html += &format!("<{tag}>{}</{tag}>", escape(cell));
        }
        html += "</tr>";
    }
    html + "</table>"
}

fn search_plot(trials: &[TrialResult]) -> String {
    let series = |name, holds: bool| {
        let trials = trials.iter().filter(|trial| trial.holds == holds);
        let points = trials.map(worst_delay).collect();
        Series { name, points }
    };
    let all_series = [series("holds", true), series("falls behind", false)];
    plot::draw("records a second", PlotStyle::Scatter, &all_series)
}

/// A trial's p99 latency, or its backlog at the end if that is greater.
fn worst_delay(trial: &TrialResult) -> Point {
    let backlog = trial.timeline.last().map_or(0.0, |point| point.backlog_ms);
    let latency = trial.event_time_ms.or(trial.processing_time_ms);
    Point {
        x: trial.rate,
        millis: backlog.max(latency.map_or(0.0, |latency| latency.p99)),
    }
}

fn timeline_plot(trial: &TrialResult) -> String {
    let mut latency = Series {
        name: "latency of results",
        points: Vec::new(),
    };
    let mut backlog = Series {
        name: "wait to be read",
        points: Vec::new(),
    };

    for point in &trial.timeline {
        let x = point.at_ms / 1000.0;
        if let Some(millis) = point.latency_ms {
            latency.points.push(Point { x, millis });
        }
        let millis = point.backlog_ms;
        backlog.points.push(Point { x, millis });
    }
    plot::draw("seconds", PlotStyle::Lines, &[latency, backlog])
}
