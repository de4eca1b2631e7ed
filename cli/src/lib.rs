//! A command line for a set of apps: `run`, `plan` and `bench` them, `serve` them over HTTP, and
//! look into their state.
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

mod bench;
mod catalogue;
#[cfg(feature = "cluster")]
mod cluster;
mod completions;
mod flags;
mod job;
mod log;
mod options;
mod plan;
mod remote;
mod report;
mod run;
mod serve;
mod state;
#[cfg(feature = "cluster")]
mod trial;

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use catalogue::{Catalogue, Entry};
use clap::{Arg, ArgMatches};
use flags::{Flags, of_flag};
use log::tell;
use options::RunOptions;
pub use run::{run, run_shown};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tejo_connectors::without_passwords;
use tejo_core::{Error, ErrorKind, Pipeline, Result};

/// A pipeline with a name and parameters. The struct's fields are its flags, and their doc comments
/// its help.
pub trait App: DeserializeOwned + JsonSchema + 'static {
    /// What follows `run` on the command line.
    const NAME: &str;

    /// Adds the app's operators. It should not read or write anything itself, because `plan` calls
    /// it too.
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
    apps: Catalogue,
    tools: Vec<ToolEntry>,
}

struct ToolEntry {
    name: &'static str,
    flags: Flags,
    call: fn(&ArgMatches) -> Result,
}

impl Cli {
    /// A program with no apps yet.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self {
            name,
            version,
            apps: Catalogue::default(),
            tools: Vec::new(),
        }
    }

    /// Adds an app.
    ///
    /// # Panics
    ///
    /// If its name is taken, or a parameter has the name of a flag that all apps have.
    pub fn app<A: App>(mut self) -> Self {
        let app = Entry::of::<A>();
        assert!(
            self.apps.find(A::NAME).is_err(),
            "two apps are named `{}`",
            A::NAME
        );
        if let Some(taken) = app
            .flags
            .fields()
            .find(|field| RunOptions::is_reserved(field))
        {
            panic!(
                "app `{}` has a parameter `{taken}`, which is a flag of all apps; rename it",
                A::NAME
            );
        }
        self.apps.0.push(app);
        self
    }

    /// Adds a subcommand.
    pub fn tool<T: Tool>(mut self) -> Self {
        self.tools.push(ToolEntry {
            name: T::NAME,
            flags: Flags::of::<T>(),
            call: |matches| flags::given::<T>(matches)?.run(),
        });
        self
    }

    /// Runs what the process's arguments ask for. The status is 0 when a pipeline finished or was
    /// stopped, 1 when it failed, and 2 for wrong usage.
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
        log::start(&matches);
        match self.dispatch(&matches) {
            Err(error) if error.kind() != ErrorKind::OutputClosed => {
                log::tell_failure(&error);
                ExitCode::from(if error.kind() == ErrorKind::Usage {
                    2
                } else {
                    1
                })
            }
            _ => ExitCode::SUCCESS,
        }
    }

    fn command(&self) -> clap::Command {
        let parent = |name| {
            clap::Command::new(name)
                .subcommand_required(true)
                .arg_required_else_help(true)
        };
        let for_apps = |name, about, each: fn(&Entry) -> clap::Command| {
            let command = parent(name)
                .about(about)
                .subcommand_value_name("APP")
                .subcommand_help_heading("Apps");
            command
                .disable_help_subcommand(true)
                .subcommands(self.apps.0.iter().map(each))
        };
        let run = for_apps("run", "Runs an app, or a job from a TOML file", |app| {
            app.flags
                .command(app.name, true)
                .next_help_heading("Options of all apps")
                .args(app.common_flags().args(true))
        });
        let job = Arg::new("job")
            .value_name("JOB.toml")
            .help("A job. The flags after it override its own");
        let overrides = Flags::of::<RunOptions>()
            .args(true)
            .into_iter()
            .map(|flag| flag.requires("job"));
        let run = run
            .subcommand_required(false)
            .args_conflicts_with_subcommands(true)
            .arg(job)
            .args(overrides);
        let plan = for_apps("plan", "Prints an app's graph without running it", |app| {
            app.flags
                .command(app.name, false)
                .args(Flags::of::<plan::PlanOptions>().args(true))
        });
        let bench = for_apps(
            "bench",
            "Finds the highest rate that an app sustains, and its latencies",
            |app| {
                let own = Flags::of::<bench::BenchOptions>()
                    .without(&app.flags)
                    .args(true);
                let command = app
                    .flags
                    .command(app.name, true)
                    .next_help_heading("Options of bench")
                    .args(own);
                command
                    .next_help_heading("Options of all apps")
                    .args(app.common_flags().args(true))
            },
        );
        let serve = [Flags::of::<serve::Serve>().command("serve", true)];
        #[cfg(feature = "cluster")]
        let serve = cluster::commands(serve);
        parent(self.name)
            .version(self.version)
            .arg(log::flag())
            .subcommands([
                run,
                plan,
                bench,
                clap::Command::new("apps").about("Lists the apps"),
            ])
            .subcommands(state::commands())
            .subcommands(serve)
            .subcommands(remote::commands())
            .subcommand(completions::command())
            .subcommands(
                self.tools
                    .iter()
                    .map(|tool| tool.flags.command(tool.name, true)),
            )
    }

    fn run_job(&self, path: &Path, matches: &ArgMatches) -> Result {
        // What is neither an app nor a file is most likely a misspelt app.
        if path.extension().is_none() && !path.exists() {
            self.apps
                .find(&without_passwords(&path.to_string_lossy()))
                .map_err(of_flag)?;
        }
        let mut job = job::read(path)?;
        job.params.extend(
            job.parallelism
                .map(|instances| ("parallelism".to_owned(), instances.into())),
        );
        job.params.extend(
            Flags::of::<RunOptions>()
                .values(matches)?
                .as_object()
                .cloned()
                .unwrap_or_default(),
        );
        let divided = self
            .apps
            .find(&job.app)
            .and_then(|app| app.divide(&job.params, &[]));
        let (build, options) = divided.map_err(|refusal| job::refused(path, refusal))?;
        let pipeline = options.pipeline(&job.name);
        build(&pipeline)?;
        run::run_with(pipeline, &options)
    }

    fn dispatch(self, matches: &ArgMatches) -> Result {
        let Some((command, matches)) = matches.subcommand() else {
            return Ok(());
        };
        let app = matches
            .subcommand()
            .and_then(|(name, matches)| Some((self.apps.find(name).ok()?, matches)));
        match (command, app) {
            ("run", Some((app, matches))) => {
                let options = app.common_options(matches)?;
                let pipeline = options.pipeline(app.name);
                (app.parse)(app.flags.values(matches)?).map_err(of_flag)?(&pipeline)?;
                run::run_with(pipeline, &options)
            }
            ("run", None) => self.run_job(
                matches
                    .get_one::<String>("job")
                    .map_or("", String::as_str)
                    .as_ref(),
                matches,
            ),
            ("plan", Some((app, matches))) => {
                let options: plan::PlanOptions = flags::given(matches)?;
                let pipeline = options.pipeline(app.name);
                (app.parse)(app.flags.with_placeholders(app.flags.values(matches)?))
                    .map_err(of_flag)?(&pipeline)?;
                print(&options.render(&pipeline.plan()?))
            }
            ("bench", Some((app, matches))) => {
                let own = Flags::of::<bench::BenchOptions>()
                    .without(&app.flags)
                    .values(matches)?;
                let bench: bench::BenchOptions = flags::parse(own).map_err(of_flag)?;
                bench.run(
                    app,
                    app.flags.values(matches)?,
                    app.common_options(matches)?,
                )
            }
            ("apps", _) => print(&report::table(
                &self
                    .apps
                    .0
                    .iter()
                    .map(|app| [app.name.into(), app.flags.summary()])
                    .collect::<Vec<_>>(),
            )),
            ("completions", _) => print(&completions::script(self.command(), matches)),
            ("state", _) => state::state(matches),
            ("dead-letters", _) => state::dead_letters(matches),
            ("serve", _) => {
                let serve = flags::given::<serve::Serve>(matches)?;
                let premises = serve.premises();
                #[cfg(feature = "cluster")]
                let premises = flags::given::<cluster::Membership>(matches)?.add_to(premises)?;
                serve.run(self.apps, premises)
            }
            #[cfg(feature = "cluster")]
            ("cluster", _) => cluster::run(matches),
            _ => match self.tools.iter().find(|tool| tool.name == command) {
                Some(tool) => (tool.call)(matches),
                None => remote::run(command, matches),
            },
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
