//! The `dead-letters` command. It reads the file line by line, also while a pipeline writes to it.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use clap::{Arg, ArgMatches, Command};
use tejo_core::{DeadLetter, Error, Result};

use super::{JSON_FLAG, given_path, open_folder, with_common_args};
use crate::{
    log,
    output::{print, printable, unquoted},
};

/// A longer record is cut short, unless JSON is asked for.
const MAX_RECORD_CHARS: usize = 200;

pub(crate) fn command() -> Command {
    let operator = Arg::new("operator")
        .long("operator")
        .value_name("ID")
        .help("Shows only this operator's");
    let command = Command::new("dead-letters")
        .about("Shows the records that a pipeline set aside")
        .arg(operator);
    with_common_args(command, "The state folder, or a file of dead letters")
}

pub(crate) fn run(matches: &ArgMatches) -> Result {
    let mut path = given_path(matches);
    if path.is_dir() {
        // This fails for a folder that is no state folder.
        open_folder(&path)?;
        path.push(DeadLetter::FILE);
        if !path.exists() {
            log::info(
                "no dead letters in this state folder; a run with --dead-letters puts them where \
                 that says\n",
            );
            return Ok(());
        }
    }

    let operator = matches.get_one::<String>("operator").map(String::as_str);
    let count = print_letters(&path, operator, matches.get_flag(JSON_FLAG))?;
    let plural = if count == 1 { "" } else { "s" };
    log::info(format_args!("{count} dead letter{plural}\n"));
    Ok(())
}

/// Prints the letters of one operator or of all, and returns their number.
fn print_letters(path: &Path, operator: Option<&str>, as_json: bool) -> Result<u64> {
    let file = File::open(path).map_err(|cause| Error::file("open", path, &cause))?;
    let mut reader = BufReader::new(file);
    let mut line = Vec::new();
    let mut count = 0;

    for line_number in 1_u64.. {
        line.clear();
        let read = reader.read_until(b'\n', &mut line);
        read.map_err(|cause| Error::file("read", path, &cause))?;
        // A line without its end is still being written.
        if !line.ends_with(b"\n") {
            break;
        }

        let letter: DeadLetter = serde_json::from_slice(&line).map_err(|cause| {
            let path = path.display();
            let message = format!("{path}:{line_number}: not a dead letter: {cause}");
            Error::permanent(message).with_source(cause)
        })?;
        if operator.is_some_and(|operator| operator != letter.operator) {
            continue;
        }

        count += 1;
        if as_json {
            print(&String::from_utf8_lossy(&line))?;
        } else {
            print(&describe(&letter))?;
        }
    }
    Ok(count)
}

fn describe(letter: &DeadLetter) -> String {
    let mut record = unquoted(&letter.record);
    if let Some((end, _)) = record.char_indices().nth(MAX_RECORD_CHARS) {
        record.truncate(end);
        record.push('…');
    }
    format!(
        "{heading}\n    {record}\n",
        heading = printable(&letter.to_string()),
        record = printable(&record)
    )
}
