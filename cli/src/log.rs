//! What goes to standard error: text for people, or JSON lines for a collector of logs.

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

use crate::report::printable;

const FLAG: &str = "log-format";

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub(crate) fn flag() -> Arg {
    let flag = Arg::new(FLAG)
        .long(FLAG)
        .global(true)
        .value_name("NAME")
        .value_parser(["text", "json"]);
    flag.help("The form of messages on standard error [default: text]")
        .display_order(usize::MAX)
}

/// A program that has set a subscriber of its own keeps it.
pub(crate) fn start(matches: &ArgMatches) {
    IS_JSON.store(
        matches
            .get_one::<String>(FLAG)
            .is_some_and(|format| format == "json"),
        Relaxed,
    );
    let log = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .with_ansi(false);
    // Clients of brokers and tables log what Tejo then reports itself, with the operator that it
    // concerns.
    let levels = Targets::new()
        .with_default(LevelFilter::WARN)
        .with_target(module_path!(), LevelFilter::INFO)
        .with_targets(["lapin", "delta_kernel"].map(|name| (name, LevelFilter::OFF)));
    if is_json() {
        let _ = log
            .json()
            .flatten_event(true)
            .finish()
            .with(levels)
            .try_init();
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    } else {
        let _ = log.without_time().finish().with(levels).try_init();
    }
}

pub(crate) fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

/// A failure to write it has nowhere to be reported.
pub(crate) fn tell(text: impl Display) {
    match is_json() {
        true => tracing::info!("{}", text.to_string().trim_end()),
        false => drop(write!(io::stderr(), "{text}")),
    }
}

pub(crate) fn tell_failure(error: &Error) {
    match is_json() {
        true => tracing::error!("{error}"),
        false => tell(format_args!("error: {}\n", printable(&error.to_string()))),
    }
}
