//! The `connectors` command, which describes the endpoints that the program takes.
//!
//! All that it prints comes from the connectors' own declarations, so it covers a program's own
//! connectors too, and no option is named here.

mod markdown;
mod terminal;

use clap::{Arg, ArgAction, ArgMatches, Command};
use tejo_connectors::{OptionKind, OptionSpec};
use tejo_core::{Error, Result};
use tejo_jobs::{ConnectorCatalogue, ConnectorDescription, did_you_mean};
use terminal::TerminalHelp;

use crate::output::{print, terminal_width};

pub(crate) const COMMAND: &str = "connectors";

const NAME_ARG: &str = "name";
const MARKDOWN_FLAG: &str = "markdown";

/// The name under which the options that all connectors take are shown.
const FORMATS: &str = "formats";
const FORMATS_SUMMARY: &str = "How records are decoded and encoded, with any connector.";

/// How options are written.
const OPTION_SYNTAX: &str = "Options follow an endpoint's `?`, as `NAME=VALUE` with `&` between \
     them. In a value, write `%`, `&`, `@` and `?` as `%25`, `%26`, `%40` and `%3F`.";

pub(crate) fn command() -> Command {
    let name = Arg::new(NAME_ARG).value_name("NAME").help(format!(
        "A connector, one of its URL schemes, or `{FORMATS}`"
    ));
    let markdown = Arg::new(MARKDOWN_FLAG)
        .long(MARKDOWN_FLAG)
        .action(ArgAction::SetTrue)
        .conflicts_with(NAME_ARG)
        .help("Prints the options of all connectors as a page of Markdown");
    Command::new(COMMAND)
        .about("Lists the connectors, or shows the options of one")
        .args([name, markdown])
}

pub(crate) fn run(program: &str, matches: &ArgMatches) -> Result {
    let catalogue = ConnectorCatalogue::current();
    if matches.get_flag(MARKDOWN_FLAG) {
        return print(&markdown::page(program, &catalogue));
    }

    let help = TerminalHelp::new(program, terminal_width());
    let Some(given) = matches.get_one::<String>(NAME_ARG) else {
        return print(&help.overview(&catalogue));
    };

    // A whole URL stands for its scheme. The rest of it may hold a password, and is never shown.
    let name = given.split(':').next().unwrap_or_default();
    match find(&catalogue, name) {
        Some(connector) => print(&help.connector(connector)),
        None if name == FORMATS => print(&help.formats(&catalogue)),
        None => Err(unknown_name(&catalogue, name)),
    }
}

/// The connector with this name or scheme. A program's own comes before a shipped one.
fn find<'a>(catalogue: &'a ConnectorCatalogue, name: &str) -> Option<&'a ConnectorDescription> {
    let mut own_first = catalogue.connectors.iter().rev();
    own_first
        .find(|connector| connector.name.eq_ignore_ascii_case(name) || connector.has_scheme(name))
}

fn unknown_name(catalogue: &ConnectorCatalogue, name: &str) -> Error {
    let mut known = vec![FORMATS];
    for connector in &catalogue.connectors {
        known.push(&connector.name);
        known.extend(connector.schemes.iter().map(|scheme| scheme.name.as_str()));
    }
    known.sort_unstable();
    known.dedup();

    Error::usage(format!(
        "this program has no connector `{name}`; {remedy}",
        remedy = did_you_mean(name, known)
    ))
}

/// Adds a pointer to this command to the help of each flag that takes an endpoint, in all
/// subcommands too.
pub(crate) fn with_pointers_in_help(command: Command, program: &str) -> Command {
    command
        .mut_args(|arg| with_pointer(arg, program))
        .mut_subcommands(|subcommand| with_pointers_in_help(subcommand, program))
}

fn with_pointer(arg: Arg, program: &str) -> Arg {
    let value_names = arg.get_value_names().unwrap_or_default();
    if !value_names.iter().any(|name| name == "ENDPOINT") {
        return arg;
    }
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let help = format!("{help} [see: {program} {COMMAND}]");
    arg.help(help.trim_start().to_owned())
}

/// The forms in which an endpoint of the connector is written.
fn endpoint_forms(connector: &ConnectorDescription) -> Vec<&str> {
    let mut forms = Vec::new();
    if connector.takes_paths {
        forms.push("PATH");
    }
    for scheme in &connector.schemes {
        forms.push(&scheme.syntax);
    }
    forms
}

/// The names of the formats, with a note on each that cannot be written.
fn format_list(catalogue: &ConnectorCatalogue) -> String {
    let mut names = Vec::new();
    for format in &catalogue.formats {
        let note = if format.is_writable {
            ""
        } else {
            " (only read)"
        };
        names.push(format!("{name}{note}", name = format.name));
    }
    names.join(", ")
}

/// The values that an option takes: all of them, or one word in capitals that stands for them.
fn values(option: &OptionSpec) -> Vec<&str> {
    match option.kind {
        OptionKind::Choice => option.choices.iter().map(String::as_str).collect(),
        OptionKind::Switch => vec!["true", "false"],
        OptionKind::Integer => vec!["N"],
        OptionKind::Number => vec!["NUMBER"],
        OptionKind::Size => vec!["SIZE"],
        OptionKind::Span => vec!["DURATION"],
        OptionKind::TimeZone => vec!["ZONE"],
        OptionKind::Path => vec!["PATH"],
        _ => vec!["TEXT"],
    }
}

/// What holds if the option is not given. A switch that states nothing else is off.
fn default(option: &OptionSpec) -> Option<&str> {
    match &option.default {
        Some(default) => Some(default),
        None if option.kind == OptionKind::Switch && !option.is_required => Some("false"),
        None => None,
    }
}
