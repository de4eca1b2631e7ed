//! Puts load on an endpoint.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tejo::{
    Error, Result,
    cli::{self, Tool},
    io::{Message, write_messages},
    prelude::*,
};

use crate::{gira::INPUTS, synthetic::Synthetic};

/// The fields that the shipped apps take their times from.
const TIME_FIELDS: [&str; 5] = [
    "time",
    "date_start",
    "pub_millis",
    "detection_date_millis",
    "event_timestamp",
];

/// Sends records to an endpoint at a set rate: those of another endpoint, or synthetic Gira events.
///
/// Give --from and --to, or else --travels, --jams and --irregularities.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Feed {
    /// The records. For Gira, a folder with travels.*, jams.* and irregularities.* [default: synthetic events]
    from: Option<Endpoint>,
    /// Where the records go.
    to: Option<Endpoint>,
    /// Where Gira's travels go.
    travels: Option<Endpoint>,
    /// Where Gira's jams go.
    jams: Option<Endpoint>,
    /// Where Gira's irregularities go.
    irregularities: Option<Endpoint>,
    /// How many synthetic events, over all three.
    #[serde(default = "default_events")]
    events: u64,
    /// The same seed gives the same synthetic events.
    #[serde(default)]
    seed: u64,
    /// Records a second, over all outputs [default: as many as they take]
    rate: Option<f64>,
    /// Sends so many records at once and then pauses, to the same average rate [default: steady]
    burst: Option<usize>,
    /// Sets each record's time to the moment at which it is sent.
    #[serde(default)]
    restamp: bool,
    /// The field that --restamp sets [default: the first there is of those that the apps use]
    #[schemars(extend("format" = "field"))]
    time: Option<String>,
}

fn default_events() -> u64 {
    60_000
}

impl Feed {
    /// A pipeline whose `sources` share the rate.
    fn pipeline(&self, sources: usize) -> Result<Pipeline> {
        let pipeline = Pipeline::new(Self::NAME);
        let share = self.rate.map(|rate| rate / sources as f64);
        match (share, self.burst) {
            (Some(rate), Some(burst)) => Ok(pipeline.rate(rate).burst(burst.div_ceil(sources))),
            // Steady is a burst each millisecond or two, which also makes up for time that was
            // lost.
            (Some(rate), None) => Ok(pipeline.rate(rate).burst((rate / 1000.0).ceil() as usize)),
            (None, Some(_)) => Err(Error::usage("--burst needs a --rate to average to")),
            (None, None) => Ok(pipeline),
        }
    }

    fn send(&self, records: Stream<Value>, id: &str, to: &Endpoint) -> Result {
        // Ids differ from run to run, or a consumer would take a second run for redeliveries.
        let run = format!("{:016x}", fastrand::u64(..));
        let sent = AtomicU64::new(0);
        let fields = self
            .time
            .clone()
            .map_or_else(|| TIME_FIELDS.map(String::from).into(), |field| vec![field]);
        let restamp = self.restamp;
        let message = move |record: &Value| {
            let mut record = record.clone();
            if restamp {
                let field = fields.iter().find(|field| record.get(field).is_some());
                let lacking = || {
                    format!(
                        "it has no field {} to restamp; name one with --time",
                        fields.join(" or ")
                    )
                };
                record[field.ok_or_else(lacking)?] = Timestamp::now().millis().into();
            }
            Ok::<_, String>(
                Message::new(record).with_id(format!("{run}-{}", sent.fetch_add(1, Relaxed))),
            )
        };
        records
            .try_map(message)
            .named(&format!("{id}.stamp"))
            .sink(&format!("{id}.out"), write_messages(to)?);
        Ok(())
    }

    /// The file of one of Gira's inputs in the folder that was given.
    fn file(folder: &Endpoint, name: &str) -> Result<std::path::PathBuf> {
        let files = folder
            .path()
            .into_iter()
            .filter_map(|path| path.read_dir().ok())
            .flatten()
            .flatten();
        let is_it = |path: &std::path::PathBuf| path.file_prefix().is_some_and(|stem| stem == name);
        let lacking = || {
            Error::usage(format!(
                "--from: {folder} is no folder with a file {name}.*; check the path"
            ))
        };
        files
            .map(|entry| entry.path())
            .filter(is_it)
            .min()
            .ok_or_else(lacking)
    }
}

impl Tool for Feed {
    const NAME: &str = "feed";

    fn run(self) -> Result {
        let pipeline = match (
            &self.from,
            &self.to,
            [&self.travels, &self.jams, &self.irregularities],
        ) {
            (Some(from), Some(to), [None, None, None]) => {
                let pipeline = self.pipeline(1)?;
                self.send(pipeline.source("records", read(from)?), "records", to)?;
                pipeline
            }
            (from, None, [Some(travels), Some(jams), Some(irregularities)]) => {
                let pipeline = self.pipeline(3)?;
                let synthetic = Synthetic {
                    seed: self.seed,
                    ..Synthetic::new(self.events)
                }
                .gira_events();
                for ((name, to), events) in INPUTS
                    .into_iter()
                    .zip([travels, jams, irregularities])
                    .zip(synthetic)
                {
                    let records = match from {
                        Some(folder) => pipeline.source(name, read(Self::file(folder, name)?)?),
                        None => pipeline.source(name, items(events)),
                    };
                    self.send(records, name, to)?;
                }
                pipeline
            }
            _ => {
                return Err(Error::usage(
                    "give --from and --to, or else --travels, --jams and --irregularities",
                ));
            }
        };
        cli::run(pipeline).map(drop)
    }
}
