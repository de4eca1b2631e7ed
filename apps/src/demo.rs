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

use crate::{gira::Gira, synthetic::Synthetic};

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
        let folder = crate::temporary_folder()?;
        let is_watched = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        let events = self
            .events
            .unwrap_or(if is_watched { 144_000 } else { 6000 });
        cli::print(&format!(
            "Joining {events} synthetic bicycle trips, jams and irregularities in Lisbon.\n"
        ))?;
        cli::print(if is_watched {
            "Open the address below. Ctrl-C ends it early.\n\n"
        } else {
            "\n"
        })?;
        Synthetic::new(events).gira(folder.path())?;

        let at = |name: &str| folder.path().join(name).into_endpoint();
        let gira = Gira {
            travels: at("travels.jsonl")?,
            jams: at("jams.jsonl")?,
            irregularities: at("irregularities.jsonl")?,
            weather: at("weather")?,
            out: at("out.jsonl")?,
            window: crate::gira::default_window(),
            max_delay: tejo::Span(Duration::from_millis(100)),
        };
        let pipeline = Pipeline::new(Gira::NAME)
            .rate(self.rate / 3.0)
            .state_dir(folder.path().join("state"));
        gira.build(&pipeline)?;
        let server = tejo::web::Server::new().start()?;
        cli::run_shown(pipeline, &server)?;
        server.stop()?;

        cli::print(&format!(
            "\nSome trips that began beside a jam:\n{}",
            examples(&folder.path().join("out.jsonl"))?
        ))?;
        cli::print("\nTo run it on your own files, see `tejo run gira --help`, or `tejo serve`.\n")
    }
}

fn examples(rows: &Path) -> Result<String> {
    let mut lines = Vec::new();
    let mut last = Value::Null;
    for line in BufReader::new(File::open(rows)?).lines() {
        let row: Value = serde_json::from_str(&line?).map_err(Error::permanent)?;
        let travel = &row["travel"]["id"];
        let jam = &row["jam"]["id"];
        if row["travel_near_jam"] == true && *travel != std::mem::replace(&mut last, travel.clone())
        {
            let time = Timestamp::from(row["travel"]["time"].as_i64().unwrap_or(0));
            let stations = row["weather"]["temperatura_media_ar"]
                .as_object()
                .into_iter()
                .flatten();
            let air = stations
                .filter_map(|(_, degrees)| degrees.as_f64())
                .next()
                .map(|degrees| format!(", {degrees} °C"));
            lines.push(format!(
                "  {time}  trip {travel} beside jam {jam}{}\n",
                air.unwrap_or_default()
            ));
        }
        if lines.len() == 5 {
            break;
        }
    }
    Ok(lines.concat())
}
