//! `tejo feed`, a load generator: it sends records to an endpoint at a set rate.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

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

impl Tool for Feed {
    const NAME: &str = "feed";

    fn run(self) -> Result {
        let gira_outputs = [&self.travels, &self.jams, &self.irregularities];
        let pipeline = match (&self.from, &self.to, gira_outputs) {
            (Some(from), Some(to), [None, None, None]) => self.copy_pipeline(from, to)?,
            (_, None, [Some(travels), Some(jams), Some(irregularities)]) => {
                self.gira_pipeline([travels, jams, irregularities])?
            }
            _ => {
                return Err(Error::usage(
                    "give --from and --to, or else --travels, --jams and --irregularities",
                ));
            }
        };
        cli::run(pipeline)?;
        Ok(())
    }
}

impl Feed {
    /// Sends the records of one endpoint to another.
    fn copy_pipeline(&self, from: &Endpoint, to: &Endpoint) -> Result<Pipeline> {
        let pipeline = self.paced_pipeline(1)?;
        let records = pipeline.source("records", read(from)?);
        self.send(records, "records", to)?;
        Ok(pipeline)
    }

    /// Sends each of Gira's three inputs to its endpoint, from files or as synthetic events.
    fn gira_pipeline(&self, outputs: [&Endpoint; 3]) -> Result<Pipeline> {
        let pipeline = self.paced_pipeline(INPUTS.len())?;
        let synthetic = Synthetic {
            seed: self.seed,
            ..Synthetic::new(self.events)
        };

        for (index, events) in synthetic.gira_events().into_iter().enumerate() {
            let name = INPUTS[index];
            let records = match &self.from {
                Some(folder) => pipeline.source(name, read(gira_file(folder, name)?)?),
                None => pipeline.source(name, items(events)),
            };
            self.send(records, name, outputs[index])?;
        }
        Ok(pipeline)
    }

    /// An empty pipeline, in which this many sources share the rate.
    fn paced_pipeline(&self, sources: usize) -> Result<Pipeline> {
        let pipeline = Pipeline::new(Self::NAME);
        let rate_per_source = self.rate.map(|rate| rate / sources as f64);
        match (rate_per_source, self.burst) {
            (Some(rate), Some(burst)) => Ok(pipeline.rate(rate).burst(burst.div_ceil(sources))),
            // A steady rate is a burst each millisecond or two, which also makes up for lost time.
            (Some(rate), None) => Ok(pipeline.rate(rate).burst((rate / 1000.0).ceil() as usize)),
            (None, Some(_)) => Err(Error::usage("--burst needs a --rate to average to")),
            (None, None) => Ok(pipeline),
        }
    }

    /// Sends each record to `to`, as a message with an id of its own.
    fn send(&self, records: Stream<Value>, id: &str, to: &Endpoint) -> Result {
        // Ids differ from run to run, or a consumer would take a second run for redeliveries.
        let run_id = format!("{:016x}", fastrand::u64(..));
        let next_number = AtomicU64::new(0);
        let time_fields = match &self.time {
            Some(field) => vec![field.clone()],
            None => TIME_FIELDS.map(String::from).into(),
        };
        let restamps = self.restamp;

        let to_message = move |record: &Value| -> Result<_, String> {
            let mut record = record.clone();
            if restamps {
                restamp(&mut record, &time_fields)?;
            }
            let number = next_number.fetch_add(1, Relaxed);
            Ok(Message::new(record).with_id(format!("{run_id}-{number}")))
        };
        records
            .try_map(to_message)
            .named(&format!("{id}.stamp"))
            .sink(&format!("{id}.out"), write_messages(to)?);
        Ok(())
    }
}

/// Sets the first of `time_fields` that the record has to the present time.
fn restamp(record: &mut Value, time_fields: &[String]) -> Result<(), String> {
    let Some(field) = time_fields.iter().find(|field| record.get(field).is_some()) else {
        let fields = time_fields.join(" or ");
        return Err(format!(
            "the record has no field {fields} to restamp; name one with --time"
        ));
    };
    record[field] = Timestamp::now().millis().into();
    Ok(())
}

/// The file of one of Gira's inputs in the folder that was given.
fn gira_file(folder: &Endpoint, name: &str) -> Result<PathBuf> {
    let file = folder.path().and_then(|path| first_file_named(path, name));
    file.ok_or_else(|| {
        Error::usage(format!(
            "--from: {folder} is no folder with a file {name}.*; check the path"
        ))
    })
}

/// The first file, by name, that is called `name` with any extensions.
fn first_file_named(folder: &Path, name: &str) -> Option<PathBuf> {
    let entries = folder.read_dir().ok()?.flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| path.file_prefix().is_some_and(|prefix| prefix == name))
        .min()
}
