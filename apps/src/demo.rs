//! Runs Gira on synthetic input, with nothing to set up.

use std::{
    fs::File,
    io::{BufRead, BufReader, IsTerminal},
    path::Path,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tejo::{
    Error, Pipeline, Result, Timestamp,
    cli::{self, App, Tool},
    io::IntoEndpoint,
};

use crate::{
    gira::{self, Gira},
    synthetic::Synthetic,
};

/// The number of trips that are shown at the end.
const EXAMPLES: usize = 5;

/// Makes synthetic Lisbon traffic, runs the Gira pipeline on it at a steady pace, and serves its live graph.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Demo {
    /// How many events. Each takes about 3 kB of temporary space [default: enough for two minutes on a terminal, and otherwise for five seconds]
    events: Option<u64>,
    /// Events a second.
    #[serde(default = "default_rate")]
    rate: f64,
}

fn default_rate() -> f64 {
    1200.0
}

impl Tool for Demo {
    const NAME: &str = "demo";

    fn run(self) -> Result {
        let temporary = crate::temporary_folder()?;
        let folder = temporary.path();
        let is_interactive = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        let default_events = if is_interactive { 144_000 } else { 6000 };
        let events = self.events.unwrap_or(default_events);

        cli::print(&format!(
            "Joining {events} synthetic bicycle trips, jams and irregularities in Lisbon.\n"
        ))?;
        if is_interactive {
            cli::print("Open the address below. Ctrl-C ends it early.\n")?;
        }
        cli::print("\n")?;
        Synthetic::new(events).gira(folder)?;

        let app = gira_in(folder)?;
        let rate_per_source = self.rate / gira::INPUTS.len() as f64;
        let pipeline = Pipeline::new(Gira::NAME)
            .rate(rate_per_source)
            .state_dir(folder.join("state"));
        app.build(&pipeline)?;

        let server = tejo::web::Server::new().start()?;
        cli::run_shown(pipeline, &server)?;
        server.stop()?;

        let trips = example_trips(&folder.join("out.jsonl"))?;
        cli::print(&format!("\nSome trips that began beside a jam:\n{trips}"))?;
        cli::print("\nTo run it on your own files, see `tejo run gira --help`, or `tejo serve`.\n")
    }
}

/// Gira's parameters for the synthetic files in `folder`.
fn gira_in(folder: &Path) -> Result<Gira> {
    let endpoint = |name: &str| folder.join(name).into_endpoint();
    Ok(Gira {
        travels: endpoint("travels.jsonl")?,
        jams: endpoint("jams.jsonl")?,
        irregularities: endpoint("irregularities.jsonl")?,
        weather: endpoint("weather")?,
        out: endpoint("out.jsonl")?,
        window: gira::default_window(),
        max_delay: tejo::Span(Duration::from_millis(100)),
    })
}

/// A line for each of the first trips in Gira's output that began beside a jam.
fn example_trips(output: &Path) -> Result<String> {
    let mut lines = Vec::new();
    let mut previous_trip = Value::Null;
    for line in BufReader::new(File::open(output)?).lines() {
        let row: Value = serde_json::from_str(&line?)
            .map_err(|cause| Error::permanent(&cause).with_source(cause))?;

        // A trip has many rows, which follow each other.
        let trip = &row["travel"]["id"];
        if row["travel_near_jam"] == true && *trip != previous_trip {
            previous_trip = trip.clone();
            lines.push(describe_trip(&row));
        }
        if lines.len() == EXAMPLES {
            break;
        }
    }
    Ok(lines.concat())
}

fn describe_trip(row: &Value) -> String {
    let time = Timestamp::from(row["travel"]["time"].as_i64().unwrap_or(0));
    let trip = &row["travel"]["id"];
    let jam = &row["jam"]["id"];

    let by_station = row["weather"]["temperatura_media_ar"].as_object();
    let temperature = match by_station.and_then(|all| all.values().find_map(Value::as_f64)) {
        Some(degrees) => format!(", {degrees} °C"),
        None => String::new(),
    };
    format!("  {time}  trip {trip} beside jam {jam}{temperature}\n")
}
