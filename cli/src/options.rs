//! The flags that every app has.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_connectors::{Endpoint, IntoEndpoint, write};
use tejo_core::{
    DeadLetter, Error, Pipeline, Restarts, Result, Size, Span, Timestamp,
    engine::{Frontend, GraphBuilder},
};

use crate::flags::Flags;

#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct RunOptions {
    /// Instances of each operator [default: the number of cores]
    pub(crate) parallelism: Option<usize>,
    /// Turns recovery on: the same command again goes on from the last checkpoint in this folder
    #[schemars(extend("format" = "dir"))]
    pub(crate) state_dir: Option<PathBuf>,
    /// The time between checkpoints [default: 1s, or 10s into a table]
    checkpoint_interval: Option<Span>,
    /// Keeps all keyed state on disk, so that it can outgrow memory
    #[serde(default)]
    state_on_disk: bool,
    /// About how much memory state on disk may use [default: 256MB]
    state_memory: Option<Size>,
    /// At most this many records a second from each source
    rate: Option<f64>,
    /// Input files and folders are followed as they grow, and a TCP input that is closed is connected again
    #[serde(default)]
    follow: bool,
    /// How to read a date such as 01/02/2024 [default: it is refused]
    #[schemars(extend("enum" = ["day-first", "month-first", "year-first"]))]
    dates: Option<String>,
    /// The zone of times that have no offset, such as Europe/Lisbon [default: UTC]
    #[schemars(extend("format" = "zone"))]
    time_zone: Option<String>,
    /// The unit of times that are numbers [default: ms]
    #[schemars(extend("enum" = ["s", "ms", "us", "ns"]))]
    epoch: Option<String>,
    /// The decimal mark, where a number such as 1,234 leaves it in doubt
    #[schemars(extend("enum" = ["point", "comma"]))]
    decimal: Option<String>,
    /// Where records that cannot be processed go [default: a file in the state folder or the temporary folder]
    pub(crate) dead_letters: Option<Endpoint>,
    /// Fails at the first record that would be a dead letter
    #[serde(default)]
    fail_on_dead_letter: bool,
    /// A record dated more than this past the clock is a dead letter [default: 1d]
    max_future: Option<Span>,
    /// A live input that is silent this long stops holding back event time [default: never]
    idle_timeout: Option<Span>,
    /// Rollbacks allowed in any 5 minutes; if it is given, reconnections count too [default: 25]
    max_restarts: Option<u32>,
    /// Keeps journals this long, for --replay [default: only what recovery needs]
    journal_retention: Option<Span>,
    /// Inputs that cannot rewind are read from the journals in this other state folder instead
    #[schemars(extend("format" = "dir"))]
    pub(crate) replay: Option<PathBuf>,
    /// Resumes without the saved state of these operators, where it no longer fits or is damaged
    #[schemars(extend("items" = { "type": "string", "format": "id" }))]
    #[serde(default)]
    drop_state: Vec<String>,
    /// Resumes without the saved state of these operators even if it fits, once; ID@TAG resets one again
    #[schemars(extend("items" = { "type": "string", "format": "id" }))]
    #[serde(default)]
    reset_state: Vec<String>,
    /// How long a stop may take before the last checkpoint stands [default: 30s]
    stop_timeout: Option<Span>,
    /// An actor that holds its thread this long is hung [default: 30s]
    hang_timeout: Option<Span>,
    /// In a cluster, keeps operators on the nodes with a label or name, as in readings=edge
    #[schemars(extend("items" = { "type": "string", "format": "id=label" }))]
    #[serde(default)]
    pin: Vec<Pin>,
    /// Serves the live graph, the API and metrics while it runs
    #[serde(default)]
    pub(crate) ui: bool,
    /// Where to serve them [default: 127.0.0.1:7878, or a free port]
    #[schemars(extend("format" = "address"))]
    pub(crate) ui_listen: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Pin(String, String);

impl TryFrom<String> for Pin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (id, label) = text
            .split_once('=')
            .ok_or("write an operator's id and a label, as in readings=edge")?;
        Ok(Self(id.trim().to_owned(), label.trim().to_owned()))
    }
}

impl RunOptions {
    /// Those that a server decides itself.
    pub(crate) const LOCAL: [&str; 4] = ["state_dir", "ui", "ui_listen", "parallelism"];

    /// Those that came after the first release. A user's app may have a parameter with such a name,
    /// and keeps it.
    const LATER: [&str; 3] = ["reset_state", "stop_timeout", "hang_timeout"];

    /// Whether no app may have a parameter with this name.
    pub(crate) fn is_reserved(name: &str) -> bool {
        !Self::LATER.contains(&name) && Flags::of::<Self>().fields().any(|field| field == name)
    }

    pub(crate) fn check_for_bench(&self) -> Result {
        if self
            .state_dir
            .as_ref()
            .is_some_and(|folder| folder.symlink_metadata().is_ok())
        {
            return Err(Error::usage(
                "--state-dir exists, and `bench` deletes it after each trial; give a new path",
            ));
        }
        match self.rate.is_some()
            || self.follow
            || self.ui
            || self.ui_listen.is_some()
            || self.replay.is_some()
            || self.dead_letters.is_some()
        {
            true => Err(Error::usage(
                "`bench` has no use for --rate, --follow, --ui, --replay or --dead-letters; \
                 leave them out",
            )),
            false => Ok(()),
        }
    }

    /// Adds the sink of dead letters, and says where that is.
    pub(crate) fn sink_dead_letters(&self, pipeline: &Pipeline) -> Result<Endpoint> {
        let temporary = || {
            let now = Timestamp::now().millis();
            let process = std::process::id();
            std::env::temp_dir().join(format!(
                "tejo-{now}-{process}-{file}",
                file = DeadLetter::FILE
            ))
        };
        let own = || {
            self.state_dir
                .as_ref()
                .map_or_else(temporary, |folder| folder.join(DeadLetter::FILE))
                .into_endpoint()
        };
        let endpoint = self.dead_letters.clone().map_or_else(own, Ok)?;
        let sink = write(&endpoint)?;
        pipeline.dead_letters().sink(
            "dead_letters",
            if self.dead_letters.is_some() {
                sink
            } else {
                sink.only_if_needed()
            },
        );
        Ok(endpoint)
    }

    pub(crate) fn pipeline(&self, name: &str) -> Pipeline {
        fn set<T>(
            pipeline: Pipeline,
            value: impl IntoIterator<Item = T>,
            method: impl FnMut(Pipeline, T) -> Pipeline,
        ) -> Pipeline {
            value.into_iter().fold(pipeline, method)
        }
        let mut pipeline = set(Pipeline::new(name), self.parallelism, Pipeline::parallelism);
        pipeline = set(pipeline, &self.state_dir, Pipeline::state_dir);
        pipeline = set(
            pipeline,
            self.checkpoint_interval.map(Span::into),
            Pipeline::checkpoint_interval,
        );
        pipeline = set(
            pipeline,
            self.state_on_disk.then_some(()),
            |pipeline, ()| pipeline.state_on_disk(),
        );
        pipeline = set(pipeline, self.state_memory, Pipeline::state_memory);
        pipeline = set(pipeline, self.rate, Pipeline::rate);
        pipeline = set(
            pipeline,
            self.max_future.map(Span::into),
            Pipeline::max_future,
        );
        pipeline = set(
            pipeline,
            self.idle_timeout.map(Span::into),
            Pipeline::idle_timeout,
        );
        pipeline = set(
            pipeline,
            self.max_restarts
                .map(|limit| Restarts::at_most(limit, Span::secs(300).into())),
            Pipeline::restarts,
        );
        pipeline = set(
            pipeline,
            self.journal_retention.map(Span::into),
            Pipeline::journal_retention,
        );
        pipeline = set(pipeline, &self.replay, Pipeline::replay);
        pipeline = set(
            pipeline,
            self.drop_state.iter().map(String::as_str),
            Pipeline::drop_state,
        );
        pipeline = set(
            pipeline,
            self.reset_state.iter().map(String::as_str),
            Pipeline::reset_state,
        );
        pipeline = set(
            pipeline,
            self.stop_timeout.map(Span::into),
            Pipeline::stop_timeout,
        );
        pipeline = set(
            pipeline,
            self.hang_timeout.map(Span::into),
            Pipeline::hang_timeout,
        );
        GraphBuilder::of(&pipeline).set_frontend(Frontend::CommandLine);
        pipeline = set(pipeline, &self.pin, |pipeline, Pin(id, label)| {
            pipeline.pin(id, label)
        });
        let follow = self.follow.then(|| "true".to_owned());
        let inputs = ["follow", "dates", "time_zone", "epoch", "decimal"].into_iter();
        for (name, value) in inputs.zip([
            &follow,
            &self.dates,
            &self.time_zone,
            &self.epoch,
            &self.decimal,
        ]) {
            pipeline = set(pipeline, value, |pipeline, value| {
                pipeline.input_option(name, value)
            });
        }
        if self.fail_on_dead_letter {
            pipeline.fail_on_dead_letter()
        } else {
            pipeline
        }
    }
}
