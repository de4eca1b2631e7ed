//! The `state` command. It lists and checks a state folder, manages its savepoints, and exports
//! an operator's state.
//!
//! The command fails if it finds damage, but only after it has printed the whole list.

use std::io::{BufWriter, stdout};

use clap::{Arg, ArgMatches, Command};
use indicatif::HumanBytes;
use serde_json::json;
use tejo_core::{CheckpointInfo, Error, JournalInfo, Result, engine::export_state};
use tejo_operators::engine::KEYED_FORMATS;

use super::{JSON_FLAG, given_path, open_folder, with_common_args};
use crate::output::{print, print_json, printable, table};

pub(crate) fn command() -> Command {
    // The group allows only one of these flags at a time.
    let savepoint_flag =
        |name: &'static str| Arg::new(name).long(name).value_name("NAME").group("change");
    let command = Command::new("state")
        .about("Lists and checks the checkpoints and journals in a state folder")
        .args([
            savepoint_flag("save")
                .help("Keeps the latest checkpoint as a savepoint, until that is deleted"),
            savepoint_flag("restore").help("Makes the next run go on from a savepoint"),
            savepoint_flag("delete").help("Deletes a savepoint"),
            Arg::new("export")
                .long("export")
                .value_name("ID")
                .group("change")
                .help("Prints this operator's state as JSON Lines, which --load-state reads"),
            Arg::new("from")
                .long("from")
                .value_name("NAME")
                .requires("export")
                .conflicts_with_all(["save", "restore", "delete"])
                .help("Exports from this savepoint [default: the latest checkpoint]"),
        ]);
    with_common_args(command, "The state folder")
}

pub(crate) fn run(matches: &ArgMatches) -> Result {
    let root = given_path(matches);
    let folder = open_folder(&root)?;
    if let Some(id) = matches.get_one::<String>("export") {
        let savepoint = matches.get_one::<String>("from").map(String::as_str);
        let out = &mut BufWriter::new(stdout().lock());
        return export_state(&root, savepoint, id, &KEYED_FORMATS, out);
    }
    if let Some(name) = matches.get_one::<String>("save") {
        folder.save(name)?;
    }
    if let Some(name) = matches.get_one::<String>("restore") {
        folder.restore(name)?;
    }
    if let Some(name) = matches.get_one::<String>("delete") {
        folder.delete(name)?;
    }

    let checkpoints = folder.checkpoints()?;
    let journals = folder.journals()?;
    if matches.get_flag(JSON_FLAG) {
        print_json(&json!({ "checkpoints": checkpoints, "journals": journals }))?;
    } else {
        print(&describe_folder(&checkpoints, &journals))?;
    }

    let mut damage = Vec::new();
    damage.extend(checkpoints.into_iter().filter_map(|info| info.damage));
    damage.extend(journals.into_iter().filter_map(|info| info.damage));
    if damage.is_empty() {
        Ok(())
    } else {
        Err(Error::permanent(damage.join("; ")))
    }
}

fn describe_folder(checkpoints: &[CheckpointInfo], journals: &[JournalInfo]) -> String {
    let mut text = String::new();
    if checkpoints.is_empty() {
        text += "no checkpoint yet\n";
    }
    text.extend(checkpoints.iter().map(describe_checkpoint));
    text.extend(journals.iter().map(describe_journal));
    text
}

fn describe_checkpoint(checkpoint: &CheckpointInfo) -> String {
    let title = match &checkpoint.savepoint {
        Some(name) => format!("savepoint {name}"),
        None => format!("checkpoint {id}", id = checkpoint.id),
    };
    let heading = if checkpoint.damage.is_some() {
        format!("{title}: DAMAGED\n")
    } else {
        let pipeline = printable(&checkpoint.pipeline);
        let taken = checkpoint.taken;
        let at_end = if checkpoint.finished {
            ", at the end of input"
        } else {
            ""
        };
        format!("{title} of {pipeline}, taken {taken}{at_end}: checksums match\n")
    };

    // The empty first column indents the table.
    let mut sizes = Vec::new();
    for (id, &bytes) in &checkpoint.operators {
        sizes.push([String::new(), printable(id), HumanBytes(bytes).to_string()]);
    }
    heading + &table(&sizes)
}

fn describe_journal(journal: &JournalInfo) -> String {
    let first = journal.first;
    let extent = match journal.end {
        _ if journal.damage.is_some() => "DAMAGED".to_owned(),
        Some(end) if end == first => "empty".to_owned(),
        Some(end) => format!("entries {first} to {last}, all readable", last = end - 1),
        None => format!("entries from {first}, in use"),
    };
    format!(
        "journal of {source}: {extent}; segments: {segments}, size: {size}\n",
        source = journal.source,
        segments = journal.segments,
        size = HumanBytes(journal.bytes)
    )
}
