//! A command line for a set of apps: `run`, `plan`, `apps`, `state` and `dead-letters`.
//!
//! ```no_run
//! use schemars::JsonSchema;
//! use serde::Deserialize;
//! use tejo::{cli::{App, Cli}, prelude::*};
//!
//! /// Doubles numbers.
//! #[derive(Deserialize, JsonSchema)]
//! struct Double {
//!     /// The numbers, one on each line.
//!     r#in: Endpoint,
//!     /// Where their doubles go.
//!     out: Endpoint,
//! }
//!
//! impl App for Double {
//!     const NAME: &str = "double";
//!
//!     fn build(self, pipeline: &Pipeline) -> tejo::Result {
//!         pipeline.source("in", read::<f64>(self.r#in)?).map(|n| n * 2.0).sink("out", write(self.out)?);
//!         Ok(())
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     Cli::new("numbers", "1.0.0").app::<Double>().main()
//! }
//! ```

mod flags;
mod options;
mod plan;
mod report;
mod run;
mod state;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::ArgMatches;
use flags::Flags;
use options::RunOptions;
pub use run::run;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::{Error, ErrorKind, Pipeline, Result, io::without_passwords};

/// A pipeline with a name and parameters. The struct's fields are its flags, and their doc comments its help.
pub trait App: DeserializeOwned + JsonSchema + 'static {
    /// What follows `run` on the command line.
    const NAME: &str;

    /// Adds the app's operators. It should not read or write anything itself, because `plan` calls it too.
    fn build(self, pipeline: &Pipeline) -> Result;
}

/// A further subcommand of the program. Its flags come from its fields, as an [`App`]'s do.
pub trait Tool: DeserializeOwned + JsonSchema + 'static {
    /// The subcommand.
    const NAME: &str;

    /// Does the work.
    fn run(self) -> Result;
}

/// A program made of apps.
#[must_use]
pub struct Cli {
    name: &'static str,
    version: &'static str,
    apps: Vec<Entry<Build>>,
    tools: Vec<Entry<Work>>,
}

type Work = fn(serde_json::Value) -> Result;
type Build = fn(serde_json::Value, &Pipeline) -> Result;

struct Entry<F> {
    name: &'static str,
    flags: Flags,
    call: F,
}

impl Cli {
    /// A program with no apps yet.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self { name, version, apps: Vec::new(), tools: Vec::new() }
    }

    /// Adds an app.
    ///
    /// # Panics
    ///
    /// If its name is taken, or a parameter has the name of a flag that all apps have.
    pub fn app<A: App>(mut self) -> Self {
        let flags = Flags::of::<A>();
        assert!(self.apps.iter().all(|app| app.name != A::NAME), "two apps are named `{}`", A::NAME);
        if let Some(taken) = flags.shared_with(&Flags::of::<RunOptions>()) {
            panic!("app `{}` has a parameter `{taken}`, which is a flag of all apps; rename it", A::NAME);
        }
        self.apps.push(Entry {
            name: A::NAME,
            flags,
            call: |params, pipeline| flags::parse::<A>(params)?.build(pipeline),
        });
        self
    }

    /// Adds a subcommand.
    pub fn tool<T: Tool>(mut self) -> Self {
        self.tools.push(Entry {
            name: T::NAME,
            flags: Flags::of::<T>(),
            call: |params| flags::parse::<T>(params)?.run(),
        });
        self
    }

    /// Runs what the process's arguments ask for. The status is 0 when a pipeline finished or was stopped, 1 when it
    /// failed, and 2 for wrong usage.
    pub fn main(self) -> ExitCode {
        let matches = match self.command().try_get_matches() {
            Ok(matches) => matches,
            // It quotes an argument that it did not expect, which may be a URL.
            Err(mistake) if mistake.use_stderr() && mistake.to_string().contains("://") => {
                tell(without_passwords(&mistake.to_string()));
                return ExitCode::from(2);
            }
            Err(other) => other.exit(),
        };
        let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).without_time();
        // The clients of brokers log what Tejo then reports itself, with the operator that it concerns.
        let levels = Targets::new().with_default(LevelFilter::WARN).with_target("lapin", LevelFilter::OFF);
        let _ = log.finish().with(levels).try_init();
        match self.dispatch(&matches) {
            Err(error) if error.kind() != ErrorKind::OutputClosed => {
                tell(format_args!("error: {error}\n", error = report::printable(&error.to_string())));
                ExitCode::from(if error.kind() == ErrorKind::Usage { 2 } else { 1 })
            }
            _ => ExitCode::SUCCESS,
        }
    }

    fn command(&self) -> clap::Command {
        let parent = |name| clap::Command::new(name).subcommand_required(true).arg_required_else_help(true);
        let for_apps = |name, about, each: fn(&Entry<Build>) -> clap::Command| {
            let command = parent(name).about(about).subcommand_value_name("APP").subcommand_help_heading("Apps");
            command.disable_help_subcommand(true).subcommands(self.apps.iter().map(each))
        };
        let run = for_apps("run", "Runs an app", |app| {
            app.flags
                .command(app.name, true)
                .next_help_heading("Options of all apps")
                .args(Flags::of::<RunOptions>().args(true))
        });
        let plan = for_apps("plan", "Prints an app's graph without running it", |app| {
            app.flags.command(app.name, false).args(Flags::of::<plan::PlanOptions>().args(true))
        });
        parent(self.name)
            .version(self.version)
            .subcommands([run, plan, clap::Command::new("apps").about("Lists the apps")])
            .subcommands(state::commands())
            .subcommands(self.tools.iter().map(|tool| tool.flags.command(tool.name, true)))
    }

    fn dispatch(&self, matches: &ArgMatches) -> Result {
        let Some((command, matches)) = matches.subcommand() else { return Ok(()) };
        let app = matches
            .subcommand()
            .and_then(|(name, matches)| Some((self.apps.iter().find(|app| app.name == name)?, matches)));
        match (command, app) {
            ("run", Some((app, matches))) => {
                let options: RunOptions = flags::parse(Flags::of::<RunOptions>().values(matches)?)?;
                let pipeline = options.pipeline(app.name);
                (app.call)(app.flags.values(matches)?, &pipeline)?;
                run::run_with(pipeline, &options).map(drop)
            }
            ("plan", Some((app, matches))) => {
                let options: plan::PlanOptions = flags::parse(Flags::of::<plan::PlanOptions>().values(matches)?)?;
                let pipeline = options.pipeline(app.name);
                (app.call)(app.flags.with_placeholders(app.flags.values(matches)?), &pipeline)?;
                print(&options.render(&pipeline.plan()?))
            }
            ("apps", _) => {
                let width = self.apps.iter().map(|app| app.name.len()).max().unwrap_or(0);
                print(
                    &self
                        .apps
                        .iter()
                        .map(|app| format!("{:width$}  {}\n", app.name, app.flags.summary()))
                        .collect::<String>(),
                )
            }
            ("state", _) => state::state(matches),
            ("dead-letters", _) => state::dead_letters(matches),
            _ => self
                .tools
                .iter()
                .filter(|tool| tool.name == command)
                .try_for_each(|tool| (tool.call)(tool.flags.values(matches)?)),
        }
    }
}

/// Writes to standard output. Unlike `print!`, it does not panic when the reader has left.
pub fn print(text: &str) -> Result {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())
        .and_then(|()| out.flush())
        .map_err(|cause| Error::file("write", "stdout".as_ref(), &cause))
}

/// Writes to standard error, where a failure has nowhere to be reported.
fn tell(text: impl std::fmt::Display) {
    let _ = write!(io::stderr(), "{text}");
}
