//! `bench`: finds the highest rate that an app sustains, and measures it below that rate and after
//! a burst.

mod feeder;
mod html;
mod trial;

use std::{path::PathBuf, time::Duration};

use feeder::Sample;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tejo_connectors::Endpoint;
use tejo_core::{Error, Result, Span, engine::GraphBuilder};
use trial::{Load, Subject, Trial};

use super::{catalogue::Entry, flags::of_flag, options::RunOptions, print, report, tell};

/// The search ends when a rate that holds is this near to one that does not.
const PRECISION: f64 = 1.07;
const FIRST_RATE: f64 = 4000.0;

#[derive(Deserialize, JsonSchema)]
pub(super) struct BenchOptions {
    /// The results go to NAME.json and NAME.html [default: the app's name, and -bench]
    #[schemars(extend("format" = "name"))]
    report: Option<PathBuf>,
    /// How long each rate is tried. It should span several of the app's windows and checkpoints [default: 3s]
    trial: Option<Span>,
    /// The fields that are set to the moment at which each record is due [default: those that the shipped apps use]
    #[schemars(extend("items" = { "type": "string", "format": "field" }))]
    #[serde(default)]
    restamp: Vec<String>,
}

/// Rates are records a second over all inputs, and times are in milliseconds.
#[derive(Serialize)]
struct Report {
    format: u32,
    app: &'static str,
    cores: usize,
    sustainable_rate: f64,
    search: Vec<Trial>,
    /// At a half and at nine tenths of that rate.
    steady: Vec<Trial>,
    /// At a fifth of it, with a third of a trial's time at ten times that.
    burst: Trial,
    /// From the end of the burst until delays were as before it. `None` if they never were.
    recovery_ms: Option<f64>,
}

/// The app's parameters that name files which its sources read, with a sample of each.
fn inputs(
    app: &Entry,
    params: &Value,
    options: &RunOptions,
    fields: &[String],
) -> Result<Vec<(String, Sample)>> {
    let pipeline = options.pipeline(app.name);
    (app.parse)(params.clone()).map_err(of_flag)?(&pipeline)?;
    let read = GraphBuilder::of(&pipeline).files_of_sources();
    let mut inputs = Vec::new();
    pipeline.check()?;
    for (name, value) in params.as_object().into_iter().flatten() {
        let endpoint = value
            .as_str()
            .and_then(|text| text.parse::<Endpoint>().ok());
        if let Some(path) = endpoint
            .as_ref()
            .and_then(Endpoint::path)
            .filter(|path| read.iter().any(|read| read == path))
        {
            inputs.push((name.clone(), Sample::read(path, fields)?));
        }
    }
    match inputs.is_empty() {
        true => Err(Error::usage(
            "it has no input to send; give a file of JSON Lines for each input, which is sent \
             over and over",
        )),
        false => Ok(inputs),
    }
}

/// The highest rate that holds. A rate that does not is tried once more, since one stall of the
/// machine can sink it.
fn search(mut try_rate: impl FnMut(f64) -> Result<bool>) -> Result<f64> {
    let mut holds: Option<f64> = None;
    let mut fails: Option<f64> = None;
    loop {
        let rate = match (holds, fails) {
            (None, None) => FIRST_RATE,
            (Some(low), None) => low * 8.0,
            (None, Some(high)) if high < 1.0 => {
                return Err(Error::permanent(
                    "it does not keep up with one record a second; give a longer --trial",
                ));
            }
            (None, Some(high)) => high / 8.0,
            (Some(low), Some(high)) if high / low <= PRECISION => return Ok(low),
            (Some(low), Some(high)) => (low * high).sqrt(),
        };
        *(if try_rate(rate)? || try_rate(rate)? {
            &mut holds
        } else {
            &mut fails
        }) = Some(rate);
    }
}

impl BenchOptions {
    pub(super) fn run(self, app: &Entry, params: Value, options: RunOptions) -> Result {
        let length = self.trial.map_or(Duration::from_secs(3), Span::into);
        if !(Duration::from_millis(300)..=Duration::from_secs(3600)).contains(&length) {
            return Err(Error::usage(
                "--trial is out of range; give from 300ms to 1h",
            ));
        }
        options.check_for_bench()?;
        let subject = Subject {
            inputs: inputs(app, &params, &options, &self.restamp)?,
            app,
            params,
            options,
        };
        let mut trials = Vec::new();
        let rate = search(|rate| {
            let trial = trials.push_mut(subject.run(Load::steady(rate, length))?);
            if trial.set_aside > 0.1 {
                return Err(Error::permanent(format!(
                    "{:.0} % of the records were late or refused, which would flatter it; name \
                     their time in --restamp, or see why with `run`",
                    trial.set_aside * 100.0
                )));
            }
            tell(format_args!(
                "{:>12} a second: {}\n",
                report::count(rate),
                if trial.holds { "holds" } else { "falls behind" }
            ));
            Ok(trial.holds)
        })?;
        let steady = [0.5, 0.9]
            .into_iter()
            .map(|share| subject.run(Load::steady(rate * share, length * 2)))
            .collect::<Result<_>>()?;
        let load = Load {
            rate: rate / 5.0,
            length: length * 3,
            burst: Some(length / 2..length / 2 + length / 3),
        };
        let burst = subject.run(load.clone())?;
        let cores = std::thread::available_parallelism()?.get();
        let recovery_ms = burst.recovery(&load);
        let report = Report {
            format: 1,
            app: app.name,
            cores,
            sustainable_rate: rate,
            search: trials,
            steady,
            burst,
            recovery_ms,
        };

        let stem = self
            .report
            .unwrap_or_else(|| format!("{}-bench", app.name).into());
        let json = serde_json::to_string_pretty(&report).map_err(Error::permanent)?;
        for (path, text) in [
            (stem.with_added_extension("json"), json),
            (stem.with_added_extension("html"), html::page(&report)),
        ] {
            std::fs::write(&path, text).map_err(|cause| Error::file("write", &path, &cause))?;
        }
        let latencies = report::table(&report.latencies());
        let operators = report::table(&report.operators());
        print(&format!(
            "{}\n\n{latencies}\n{operators}\nThe report is in {}.html\n",
            report.headline(),
            stem.display()
        ))
    }
}

impl Report {
    fn headline(&self) -> String {
        let recovery = self.recovery_ms.map_or(
            "It did not recover from a tenfold burst in time.".to_owned(),
            |millis| {
                format!(
                    "It recovers from a tenfold burst in {}.",
                    report::duration(Duration::from_secs_f64(millis / 1000.0))
                )
            },
        );
        format!(
            "{} sustains {} records a second. {recovery}",
            self.app,
            report::count(self.sustainable_rate)
        )
    }

    fn latencies(&self) -> Vec<[String; 5]> {
        let mut rows =
            vec![["records a second", "latency from", "p50", "p99", "p99.9"].map(String::from)];
        for trial in &self.steady {
            for (name, times) in [
                ("event time", trial.event_time_ms),
                ("reading", trial.processing_time_ms),
            ] {
                let shown =
                    |millis: f64| report::duration(Duration::from_secs_f64(millis / 1000.0));
                let [p50, p99, p999] = times.map_or_else(
                    || ["-"; 3].map(String::from),
                    |times| [times.p50, times.p99, times.p999].map(shown),
                );
                rows.push([report::count(trial.rate), name.to_owned(), p50, p99, p999]);
            }
        }
        rows
    }

    /// At the higher of the steady rates.
    fn operators(&self) -> Vec<[String; 4]> {
        let rows = self
            .steady
            .last()
            .into_iter()
            .flat_map(|trial| &trial.operators)
            .map(|operator| {
                let busy = operator.busy_cores * 100.0;
                let blocked = operator.blocked * 100.0;
                [
                    operator.id.clone(),
                    format!("{busy:.1} %"),
                    format!("{:.0} ns", operator.nanos_per_record),
                    format!("{blocked:.1} %"),
                ]
            });
        std::iter::once(
            [
                "operator",
                "busy, of one core",
                "for each record",
                "blocked",
            ]
            .map(String::from),
        )
        .chain(rows)
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_ends_just_below_the_limit_despite_a_stall() {
        for limit in [3.0, 5000.0, 7e6] {
            let mut stalls = [false, true].into_iter();
            let found =
                search(|rate| Ok(!stalls.next().unwrap_or(false) && rate <= limit)).unwrap();
            assert!(found <= limit && found * PRECISION > limit, "{found}");
        }
        assert!(search(|_| Ok(false)).is_err());
    }
}
