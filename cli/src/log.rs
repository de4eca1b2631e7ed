//! What goes to standard error: text for people, or JSON lines for a collector of logs.
//!
//! Warnings and errors are shown from everywhere. Of the level INFO only this module's own events
//! are, which are the command line's messages to its user.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use clap::{Arg, ArgMatches};
use tejo_core::Error;
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::output::printable;

const FORMAT_FLAG: &str = "log-format";

/// These clients log errors that Tejo then reports itself, with the operator that they concern.
const SILENCED_TARGETS: [&str; 2] = ["lapin", "delta_kernel"];

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub(crate) fn format_flag() -> Arg {
    Arg::new(FORMAT_FLAG)
        .long(FORMAT_FLAG)
        .global(true)
        .value_name("NAME")
        .value_parser(["text", "json"])
        .help("The form of messages on standard error [default: text]")
        .display_order(usize::MAX)
}

/// Installs the global subscriber. A program that has installed one of its own keeps it.
pub(crate) fn init(matches: &ArgMatches) {
    let format = matches.get_one::<String>(FORMAT_FLAG);
    IS_JSON.store(format.is_some_and(|format| format == "json"), Relaxed);

    let levels = Targets::new()
        .with_default(LevelFilter::WARN)
        .with_target(module_path!(), LevelFilter::INFO)
        .with_targets(SILENCED_TARGETS.map(|target| (target, LevelFilter::OFF)));
    let builder = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .with_ansi(false);

    if is_json() {
        let subscriber = builder.json().flatten_event(true).finish();
        let _ = subscriber.with(levels).try_init();
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    } else {
        let subscriber = builder.without_time().finish();
        let _ = subscriber.with(levels).try_init();
    }
}

pub(crate) fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

/// Writes a message for the user. The text brings its own line end.
pub(crate) fn info(text: impl Display) {
    if is_json() {
        tracing::info!("{}", text.to_string().trim_end());
    } else {
        // A failure to write to standard error has nowhere to be reported.
        let _ = write!(io::stderr(), "{text}");
    }
}

/// Writes the error with which a command has failed.
pub(crate) fn failure(error: &Error) {
    if is_json() {
        tracing::error!("{error}");
    } else {
        info(format_args!("error: {}\n", printable(&error.to_string())));
    }
}
