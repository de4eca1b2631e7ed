//! The commands `logs` and `log-level`.

use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use serde_json::{Value, json};
use tejo_core::{
    Result, Timestamp,
    engine::log::{LogLevel, LogLine, LogPage, MAX_LINES},
};

use super::{RemoteServer, TARGET_ARG, pipeline_command, server_command};
use crate::{
    flags,
    log::{self, level_arg},
    output::{print, print_json, printable},
};

const LOGS: &str = "logs";
const LOG_LEVEL: &str = "log-level";

const LEVEL_ARG: &str = "level";
const LINES_FLAG: &str = "lines";
const FOLLOW_FLAG: &str = "follow";

const FOLLOW_POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) fn commands() -> [Command; 2] {
    let follow = Arg::new(FOLLOW_FLAG)
        .long(FOLLOW_FLAG)
        .short('f')
        .action(ArgAction::SetTrue)
        .help("Goes on to show new lines as they come");
    let level = level_arg(LEVEL_ARG)
        .long(LEVEL_ARG)
        .help("Shows only the lines of this level, and graver ones");
    let lines = Arg::new(LINES_FLAG)
        .long(LINES_FLAG)
        .value_name("N")
        .value_parser(value_parser!(u64).range(1..=MAX_LINES as u64))
        .help("Shows only so many of the newest lines [default: all]");

    [
        pipeline_command(LOGS, "Shows a pipeline's log").args([follow, level, lines]),
        server_command(LOG_LEVEL, "Shows or sets the log level of a server")
            .arg(level_arg(LEVEL_ARG).help("The new level")),
    ]
}

/// Whether this is the name of one of [`commands`].
pub(crate) fn has_command(name: &str) -> bool {
    [LOGS, LOG_LEVEL].contains(&name)
}

/// Runs one of [`commands`].
pub(crate) fn run(command: &str, matches: &ArgMatches) -> Result {
    let server = RemoteServer::new(flags::from_matches(matches)?)?;
    let level = matches.get_one::<LogLevel>(LEVEL_ARG).copied();
    if command == LOG_LEVEL {
        return show_or_set_level(&server, level);
    }

    let pipeline = matches.get_one::<String>(TARGET_ARG);
    let reader = LogReader {
        server,
        pipeline: pipeline.map_or("", String::as_str),
        level: level.unwrap_or(LogLevel::Trace),
    };
    let count = matches.get_one::<u64>(LINES_FLAG).copied();
    let mut after = reader.show(None, count)?;
    if !matches.get_flag(FOLLOW_FLAG) {
        return Ok(());
    }
    loop {
        std::thread::sleep(FOLLOW_POLL_INTERVAL);
        after = reader.show(Some(after), None)?;
    }
}

fn show_or_set_level(server: &RemoteServer, level: Option<LogLevel>) -> Result {
    let path = [LOG_LEVEL];
    let answer: Value = match level {
        Some(level) => {
            let body = json!({ "level": level });
            server.client.call("PUT", &path, Some(&body))?
        }
        None => server.get(&path)?,
    };
    if server.prints_json {
        return print_json(&answer);
    }
    let level: LogLevel = server.decode(&answer["level"])?;
    print(&format!("{}\n", level.name()))
}

struct LogReader<'a> {
    server: RemoteServer,
    pipeline: &'a str,
    level: LogLevel,
}

impl LogReader<'_> {
    /// Prints the lines after an id, or else the newest. Returns the id to go on after.
    fn show(&self, after: Option<u64>, count: Option<u64>) -> Result<u64> {
        let mut query = vec![
            ("level", self.level.name().to_owned()),
            ("count", count.unwrap_or(MAX_LINES as u64).to_string()),
        ];
        query.extend(after.map(|id| ("after", id.to_string())));
        let path = ["pipelines", self.pipeline, "log"];
        let page: LogPage = self.server.client.get_with_query(&path, &query)?;

        if page.missed {
            log::info("some lines came too fast for the log to keep, and are left out\n");
        }
        for line in &page.lines {
            if self.server.prints_json {
                print(&format!("{}\n", json!(line)))?;
            } else {
                print(&render(line))?;
            }
        }
        Ok(page.after)
    }
}

fn render(line: &LogLine) -> String {
    let origin = match (&line.actor, &line.node) {
        (Some(actor), Some(node)) => format!("[{actor} on {node}] "),
        (Some(place), None) | (None, Some(place)) => format!("[{place}] "),
        (None, None) => String::new(),
    };
    format!(
        "{time} {level:>5} {origin}{message}\n",
        time = Timestamp::from_millis(line.at),
        level = line.level.name().to_ascii_uppercase(),
        origin = printable(&origin),
        message = printable(&line.message)
    )
}
