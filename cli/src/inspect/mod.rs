//! The commands that look into a state folder, and the arguments that they share.

pub(crate) mod dead_letters;
pub(crate) mod state;

use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command, value_parser};
use tejo_core::{Error, Result, StateFolder};

const FOLDER_ARG: &str = "folder";
const STATE_DIR_FLAG: &str = "state-dir";
const JSON_FLAG: &str = "json";

/// Adds `--json`, and the folder, which is given by itself or as `--state-dir`.
fn with_common_args(command: Command, folder_help: &'static str) -> Command {
    let folder = Arg::new(FOLDER_ARG)
        .value_name("DIR")
        .value_parser(value_parser!(PathBuf))
        .help(folder_help);
    let state_dir = Arg::new(STATE_DIR_FLAG)
        .long(STATE_DIR_FLAG)
        .value_name("DIR")
        .value_parser(value_parser!(PathBuf))
        .help("The same, as `run` has it");
    let json = Arg::new(JSON_FLAG)
        .long(JSON_FLAG)
        .action(ArgAction::SetTrue)
        .help("Prints JSON");

    let either_form = ArgGroup::new("place")
        .args([FOLDER_ARG, STATE_DIR_FLAG])
        .required(true);
    command.args([folder, state_dir, json]).group(either_form)
}

fn given_path(matches: &ArgMatches) -> PathBuf {
    let path = matches.get_one::<PathBuf>(FOLDER_ARG);
    let path = path.or(matches.get_one(STATE_DIR_FLAG));
    path.cloned().unwrap_or_default()
}

/// Opens a state folder. The error says where a server keeps those of its jobs.
fn open_folder(path: &Path) -> Result<StateFolder> {
    StateFolder::open(path).map_err(|cause| {
        Error::permanent(format!(
            "{cause}. For a server's job NAME, that is `pipelines/NAME/state` in the server's \
             state folder, by default `tejo-state/pipelines/NAME/state`"
        ))
    })
}
