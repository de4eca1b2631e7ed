//! The `bench` command. It finds the highest rate that an app sustains, and then measures the app
//! below that rate and through a burst.
//!
//! Each measurement is a *trial*: a fresh run of the app, whose input files are replaced by sockets
//! on which their records are sent over and over.

mod feeder;
mod html;
mod load;
mod measurement;
mod plot;
mod report;
mod search;
mod trial;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{ArgMatches, Command};
use load::Load;
use measurement::TrialResult;
use report::Report;
use schemars::JsonSchema;
use search::search;
use serde::Deserialize;
use tejo_core::{Error, Result, Span};
use trial::TrialRunner;

use crate::{
    catalogue::RegisteredApp,
    flags::Flags,
    log,
    output::{self, print, table},
};

const DEFAULT_TRIAL_LENGTH: Duration = Duration::from_secs(3);
const MIN_TRIAL_LENGTH: Duration = Duration::from_millis(300);
const MAX_TRIAL_LENGTH: Duration = Duration::from_secs(3600);

/// A trial counts only if no more than this share of its records were late or refused.
const MAX_DEAD_LETTER_SHARE: f64 = 0.1;

/// The shares of the sustainable rate at which latencies are measured.
const STEADY_SHARES: [f64; 2] = [0.5, 0.9];

#[derive(Deserialize, JsonSchema)]
struct BenchOptions {
    /// The results go to NAME.json and NAME.html [default: the app's name, and -bench]
    #[schemars(extend("format" = "name"))]
    report: Option<PathBuf>,
    /// How long each rate is tried. It should span several of the app's windows and checkpoints
    /// [default: 3s]
    trial: Option<Span>,
    /// The fields that are set to the moment at which each record is due
    /// [default: those that the shipped apps use]
    #[schemars(extend("items" = { "type": "string", "format": "field" }))]
    #[serde(default)]
    restamp: Vec<String>,
}

/// The subcommand of `bench` for one app.
pub(crate) fn app_command(app: &RegisteredApp) -> Command {
    app.flags
        .command(app.name)
        .next_help_heading("Options of bench")
        .args(bench_flags(app).args())
        .next_help_heading("Options of all apps")
        .args(app.common_flags().args())
}

fn bench_flags(app: &RegisteredApp) -> Flags {
    Flags::of::<BenchOptions>().without(&app.flags)
}

pub(crate) fn run(app: &RegisteredApp, matches: &ArgMatches) -> Result {
    let bench: BenchOptions = bench_flags(app).parse(matches)?;
    let params = app.flags.values(matches)?;
    let options = app.common_options(matches)?;

    let length = bench.trial.map_or(DEFAULT_TRIAL_LENGTH, Span::into);
    if !(MIN_TRIAL_LENGTH..=MAX_TRIAL_LENGTH).contains(&length) {
        return Err(Error::usage(
            "--trial is out of range; give from 300ms to 1h",
        ));
    }
    options.check_for_bench()?;

    let runner = TrialRunner::new(app, params, options, &bench.restamp)?;
    let report = measure(app.name, &runner, length)?;

    let default_stem = || format!("{}-bench", app.name).into();
    let stem = bench.report.unwrap_or_else(default_stem);
    write_report(&report, &stem)?;
    print(&format!(
        "{headline}\n\n{latencies}\n{operators}\nThe report is in {stem}.html\n",
        headline = report.headline(),
        latencies = table(&report.latency_rows()),
        operators = table(&report.operator_rows()),
        stem = stem.display()
    ))
}

/// Runs all trials. `length` is that of one trial of the search, and the later ones are longer.
fn measure(app: &'static str, runner: &TrialRunner<'_>, length: Duration) -> Result<Report> {
    let mut search_trials = Vec::new();
    let sustainable_rate = search(|rate| {
        let trial = run_search_trial(runner, &Load::steady(rate, length))?;
        let holds = trial.holds;
        search_trials.push(trial);
        Ok(holds)
    })?;

    let mut steady = Vec::new();
    for share in STEADY_SHARES {
        steady.push(runner.run(&Load::steady(sustainable_rate * share, length * 2))?);
    }

    let burst_start = length / 2;
    let burst_load = Load {
        rate: sustainable_rate / 5.0,
        length: length * 3,
        burst: Some(burst_start..burst_start + length / 3),
    };
    let burst = runner.run(&burst_load)?;

    Ok(Report {
        format: report::FORMAT,
        app,
        cores: std::thread::available_parallelism()?.get(),
        sustainable_rate,
        search: search_trials,
        steady,
        recovery_ms: burst.recovery_ms(&burst_load),
        burst,
    })
}

fn run_search_trial(runner: &TrialRunner<'_>, load: &Load) -> Result<TrialResult> {
    let trial = runner.run(load)?;
    if trial.set_aside > MAX_DEAD_LETTER_SHARE {
        return Err(Error::permanent(format!(
            "{percent:.0} % of the records were late or refused, which would flatter the app; name \
             their time in --restamp, or see why with `run`",
            percent = trial.set_aside * 100.0
        )));
    }

    let rate = output::count(load.rate);
    let outcome = if trial.holds { "holds" } else { "falls behind" };
    log::info(format_args!("{rate:>12} a second: {outcome}\n"));
    Ok(trial)
}

fn write_report(report: &Report, stem: &Path) -> Result {
    let write = |extension: &str, text: String| {
        let path = stem.with_added_extension(extension);
        std::fs::write(&path, text).map_err(|cause| Error::file("write", &path, &cause))
    };
    let json = serde_json::to_string_pretty(report)
        .map_err(|cause| Error::permanent(&cause).with_source(cause))?;
    write("json", json)?;
    write("html", html::page(report))
}
