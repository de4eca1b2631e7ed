//! The commands that look into a state folder.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::PathBuf,
};

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command, value_parser};
use indicatif::HumanBytes;
use tejo_core::{DeadLetter, Error, Result, StateFolder};

use crate::{
    print,
    report::{printable, table},
    tell,
};

pub(crate) fn commands() -> [Command; 2] {
    let with_folder = |command: Command, help| {
        let folder = Arg::new("folder")
            .value_name("DIR")
            .value_parser(value_parser!(PathBuf))
            .help(help);
        let flag = Arg::new("state-dir")
            .long("state-dir")
            .value_name("DIR")
            .value_parser(value_parser!(PathBuf));
        let json = Arg::new("json")
            .long("json")
            .action(ArgAction::SetTrue)
            .help("Prints JSON");
        let either = ArgGroup::new("place")
            .args(["folder", "state-dir"])
            .required(true);
        command
            .args([folder, flag.help("The same, as `run` has it"), json])
            .group(either)
    };
    let savepoint = |name: &'static str, help| {
        Arg::new(name)
            .long(name)
            .value_name("NAME")
            .help(help)
            .group("change")
    };
    let state = Command::new("state")
        .about("Lists and checks the checkpoints and journals in a state folder")
        .args([
            savepoint(
                "save",
                "Keeps the latest checkpoint as a savepoint, until that is deleted",
            ),
            savepoint("restore", "Makes the next run go on from a savepoint"),
            savepoint("delete", "Deletes a savepoint"),
        ]);
    let letters = Command::new("dead-letters").about("Shows the records that a pipeline set aside");
    let letters = letters.arg(
        Arg::new("operator")
            .long("operator")
            .value_name("ID")
            .help("Shows only this operator's"),
    );
    [
        with_folder(state, "The state folder"),
        with_folder(letters, "The state folder, or a file of dead letters"),
    ]
}

fn place(matches: &ArgMatches) -> PathBuf {
    matches
        .get_one::<PathBuf>("folder")
        .or(matches.get_one("state-dir"))
        .cloned()
        .unwrap_or_default()
}

pub(crate) fn state(matches: &ArgMatches) -> Result {
    let folder = StateFolder::open(place(matches))?;
    let name = |flag| matches.get_one::<String>(flag);
    name("save").map_or(Ok(()), |name| folder.save(name))?;
    name("restore").map_or(Ok(()), |name| folder.restore(name))?;
    name("delete").map_or(Ok(()), |name| folder.delete(name))?;

    let checkpoints = folder.checkpoints()?;
    let journals = folder.journals()?;
    let mut text = if checkpoints.is_empty() {
        "no checkpoint yet\n".to_owned()
    } else {
        String::new()
    };
    for checkpoint in &checkpoints {
        let id = checkpoint.id;
        text += &checkpoint
            .savepoint
            .as_ref()
            .map_or(format!("checkpoint {id}"), |name| {
                format!("savepoint {name}")
            });
        text += &match &checkpoint.damage {
            Some(_) => ": DAMAGED\n".to_owned(),
            None => {
                let end = if checkpoint.finished {
                    ", at the end of input"
                } else {
                    ""
                };
                format!(
                    " of {}, taken {}{end}: checksums match\n",
                    printable(&checkpoint.pipeline),
                    checkpoint.taken
                )
            }
        };
        let sizes = checkpoint
            .operators
            .iter()
            .map(|(id, bytes)| [String::new(), printable(id), HumanBytes(*bytes).to_string()]);
        text += &table(&sizes.collect::<Vec<_>>());
    }
    for journal in &journals {
        let extent = match (journal.end, &journal.damage) {
            (_, Some(_)) => "DAMAGED".to_owned(),
            (Some(end), _) if end == journal.first => "empty".to_owned(),
            (Some(end), _) => format!("entries {} to {}, all readable", journal.first, end - 1),
            (None, _) => format!("entries from {}, in use", journal.first),
        };
        text += &format!(
            "journal of {}: {extent}; segments: {}, size: {}\n",
            journal.source,
            journal.segments,
            HumanBytes(journal.bytes)
        );
    }
    if matches.get_flag("json") {
        text = format!(
            "{:#}\n",
            serde_json::json!({ "checkpoints": checkpoints, "journals": journals })
        );
    }
    print(&text)?;
    let damage = checkpoints
        .into_iter()
        .map(|checkpoint| checkpoint.damage)
        .chain(journals.into_iter().map(|journal| journal.damage));
    let damage: Vec<_> = damage.flatten().collect();
    if damage.is_empty() {
        Ok(())
    } else {
        Err(Error::permanent(damage.join("; ")))
    }
}

pub(crate) fn dead_letters(matches: &ArgMatches) -> Result {
    let mut path = place(matches);
    if path.is_dir() {
        StateFolder::open(&path)?;
        path.push(DeadLetter::FILE);
        if !path.exists() {
            tell(
                "no dead letters in this state folder; a run with --dead-letters puts them \
                 where that says\n",
            );
            return Ok(());
        }
    }
    let file = File::open(&path).map_err(|cause| Error::file("open", &path, &cause))?;
    let mut lines = BufReader::new(file);
    let mut line = Vec::new();
    let mut shown = 0;
    for number in 1.. {
        line.clear();
        lines
            .read_until(b'\n', &mut line)
            .map_err(|cause| Error::file("read", &path, &cause))?;
        // A line without its end is still being written.
        if !line.ends_with(b"\n") {
            break;
        }
        let letter: DeadLetter = serde_json::from_slice(&line).map_err(|cause| {
            Error::permanent(format!(
                "{path}:{number}: not a dead letter: {cause}",
                path = path.display()
            ))
        })?;
        if matches
            .get_one::<String>("operator")
            .is_some_and(|operator| *operator != letter.operator)
        {
            continue;
        }
        shown += 1;
        if matches.get_flag("json") {
            print(&String::from_utf8_lossy(&line))?;
        } else {
            let record = letter
                .record
                .as_str()
                .map_or_else(|| letter.record.to_string(), String::from);
            let cut = record
                .char_indices()
                .nth(200)
                .map_or(record.clone(), |(end, _)| format!("{}…", &record[..end]));
            print(&format!(
                "{}\n    {}\n",
                printable(&letter.to_string()),
                printable(&cut)
            ))?;
        }
    }
    tell(format_args!(
        "{shown} dead letter{s}\n",
        s = if shown == 1 { "" } else { "s" }
    ));
    Ok(())
}
