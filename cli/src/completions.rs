//! The `completions` command.

use clap::{Arg, ArgMatches, Command, ValueHint, value_parser};
use clap_complete::Shell;

pub(crate) fn command() -> Command {
    let shell = Arg::new("shell")
        .value_name("SHELL")
        .required(true)
        .value_parser(value_parser!(Shell));
    Command::new("completions")
        .about("Prints a script with which a shell completes commands and flags")
        .arg(shell)
}

fn with_paths(command: Command) -> Command {
    let hinted = |arg: Arg| match arg
        .get_value_names()
        .and_then(<[_]>::first)
        .map(|name| name.as_str())
    {
        Some("DIR") => arg.value_hint(ValueHint::DirPath),
        Some("FILE" | "ENDPOINT" | "JOB.toml") => arg.value_hint(ValueHint::AnyPath),
        _ => arg,
    };
    command.mut_args(hinted).mut_subcommands(with_paths)
}

pub(crate) fn script(program: Command, matches: &ArgMatches) -> String {
    let name = program.get_name().to_owned();
    let mut script = Vec::new();
    let shell = matches.get_one("shell").copied().unwrap_or(Shell::Bash);
    clap_complete::generate(shell, &mut with_paths(program), name, &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
