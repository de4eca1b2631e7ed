//! The flag and the variable that set the log level.

use clap::{Arg, ArgMatches, Command, builder::TypedValueParser};
use tejo_core::{Error, Result, engine::log::LogLevel};

use crate::output::printable;

pub(super) const LEVEL_VARIABLE: &str = "TEJO_LOG_LEVEL";

const LEVEL_FLAG: &str = "log-level";

/// No field of an app's parameters can have this name, so no flag of an app has this id.
const LEVEL_FLAG_ID: &str = "tejo log level";

fn parse_level(name: &str) -> Option<LogLevel> {
    let mut levels = LogLevel::ALL.into_iter();
    levels.find(|level| level.name().eq_ignore_ascii_case(name))
}

/// An argument whose value is a [`LogLevel`].
pub(crate) fn level_arg(id: &'static str) -> Arg {
    let names = clap::builder::PossibleValuesParser::new(LogLevel::ALL.map(LogLevel::name));
    let parser = names.try_map(|name| parse_level(&name).ok_or("it is no level"));
    Arg::new(id).value_name("LEVEL").value_parser(parser)
}

/// Gives the flag to a command and to all below it. It is not a global flag, because it must give
/// way where an app or a tool has a flag of that name.
pub(crate) fn with_level_flag(command: Command) -> Command {
    let command = command.mut_subcommands(with_level_flag);
    let is_namesake = |flag: &Arg| flag.get_long() == Some(LEVEL_FLAG);
    if command.get_arguments().any(is_namesake) {
        return command;
    }

    let flag = level_arg(LEVEL_FLAG_ID)
        .long(LEVEL_FLAG)
        .help("What is logged [default: the variable TEJO_LOG_LEVEL, or warn, or info in a server]")
        .help_heading(None::<&str>)
        .display_order(usize::MAX);
    command.arg(flag)
}

/// The level that the flag or else the variable asks for.
pub(super) fn given_level(matches: &ArgMatches) -> Result<Option<LogLevel>> {
    if let Some(level) = flag_value(matches) {
        return Ok(Some(level));
    }
    let name = std::env::var_os(LEVEL_VARIABLE).unwrap_or_default();
    let name = name.to_string_lossy();
    match parse_level(&name) {
        None if !name.is_empty() => Err(Error::usage(format!(
            "{LEVEL_VARIABLE} is `{name:.100}`, which is no level; give one of {levels}",
            name = printable(&name),
            levels = LogLevel::ALL.map(LogLevel::name).join(", ")
        ))),
        level => Ok(level),
    }
}

/// The flag's value. If it is given twice, that of the innermost command counts.
fn flag_value(matches: &ArgMatches) -> Option<LogLevel> {
    let inner = matches
        .subcommand()
        .and_then(|(_, inner)| flag_value(inner));
    inner.or_else(|| matches.try_get_one(LEVEL_FLAG_ID).ok()?.copied())
}
