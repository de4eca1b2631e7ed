//! The `tejo` program, with apps that exist only to be tested.

mod chatter;
mod convert;
mod elsewhere;
mod ledger;
mod shop;
mod unique;
mod visits;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo::{Error, Outbox, Result, Source, SourceStatus, cli::App, prelude::*};

/// Numbers from a make-believe broker, with a running count of each last digit.
#[derive(Deserialize, JsonSchema)]
struct Queue {
    count: u64,
    /// Its length is the number of messages that were acknowledged, and are gone for good.
    acks: PathBuf,
    out: Endpoint,
}

struct Broker {
    count: u64,
    acks: PathBuf,
    next: u64,
}

impl Source for Broker {
    type Record = u64;
    type Position = u64;

    async fn open(&mut self, resume: Option<u64>) -> Result {
        let acknowledged = self.acks.metadata().map_or(0, |file| file.len());
        self.next = resume.unwrap_or(0);
        if self.next < acknowledged {
            return Err(Error::permanent(format!(
                "messages {}..{acknowledged} were acknowledged and are lost",
                self.next
            )));
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<u64>) -> Result<SourceStatus> {
        while !out.is_full() && self.next < self.count {
            out.push(self.next);
            self.next += 1;
        }
        Ok(if self.next < self.count {
            SourceStatus::More
        } else {
            SourceStatus::End
        })
    }

    fn position(&self) -> u64 {
        self.next
    }

    async fn commit(&mut self, position: u64) -> Result {
        Ok(std::fs::File::options()
            .create(true)
            .append(true)
            .open(&self.acks)?
            .set_len(position)?)
    }

    fn rewinds(&self) -> bool {
        false
    }
}

impl App for Queue {
    const NAME: &str = "queue";

    fn build(self, pipeline: &Pipeline) -> Result {
        pipeline
            .source(
                "queue",
                Broker {
                    count: self.count,
                    acks: self.acks,
                    next: 0,
                },
            )
            .key_by(|number| number % 10)
            .fold("seen", (0, 0), |(count, last), number| {
                *count += 1_u64;
                *last = number;
            })
            .map(|(_, seen)| seen)
            .sink("out", write(self.out)?);
        Ok(())
    }
}

/// Passes notes on slowly. It panics at the note `panic`, and hangs at the note `hang` while there is a file of that name.
#[derive(Deserialize, JsonSchema)]
struct Trouble {
    /// Records with a `text`.
    r#in: Endpoint,
    out: Endpoint,
    /// How long each takes.
    #[serde(default)]
    delay_ms: u64,
}

#[derive(Serialize, Deserialize)]
struct Note {
    text: String,
}

impl App for Trouble {
    const NAME: &str = "trouble";

    fn build(self, pipeline: &Pipeline) -> Result {
        let seen = pipeline.counter("notes");
        let longest = pipeline.gauge("last_length");
        let took = pipeline.timer("pause");
        pipeline
            .source("notes", read::<Note>(self.r#in)?)
            .map(move |note| {
                assert!(note.text != "panic", "a note asked for it");
                while note.text == "hang" && std::path::Path::new("hang").exists() {
                    std::thread::sleep(Duration::from_millis(10));
                }
                seen.add(1);
                longest.set(note.text.len() as f64);
                note
            })
            .named("check")
            .parallel_map(move |note| {
                took.time(|| std::thread::sleep(Duration::from_millis(self.delay_ms)));
                note
            })
            .named("slow")
            .sink("out", write(self.out)?);
        Ok(())
    }
}

/// Counts numbers, with much state for each.
#[derive(Deserialize, JsonSchema)]
struct Hoard {
    r#in: Endpoint,
    /// Bytes for each number.
    size: usize,
}

impl App for Hoard {
    const NAME: &str = "hoard";

    fn build(self, pipeline: &Pipeline) -> Result {
        let mut numbers = pipeline.source("in", read::<u64>(self.r#in)?);
        // Stands for another version of the program.
        if std::env::var_os("HOARD_IS_NEWER").is_some() {
            numbers = numbers.map(|number| number).named("newer");
        }
        let heap = numbers.key_by(|number| *number).fold(
            "heap",
            (0_u64, "x".repeat(self.size)),
            |(count, _), _| *count += 1,
        );
        heap.expose_state().map(|(number, _)| number).discard("out");
        Ok(())
    }
}

/// Turns each number into one small row and that many large ones, and writes their sizes.
#[derive(Deserialize, JsonSchema)]
struct Bulky {
    r#in: Endpoint,
    out: Endpoint,
    /// The bytes of a large row.
    size: usize,
}

impl App for Bulky {
    const NAME: &str = "bulky";

    fn build(self, pipeline: &Pipeline) -> Result {
        let rows = move |count: usize| {
            (0..=count).map(move |row| "x".repeat(if row == 0 { 1 } else { self.size }))
        };
        let made = pipeline
            .source("in", read::<usize>(self.r#in)?)
            .flat_map(rows)
            .named("make");
        let sizes = made
            .key_by(|_| ())
            .fold("size", 0, |size, row| *size = row.len());
        sizes.map(|(_, size)| size).sink("out", write(self.out)?);
        Ok(())
    }
}

/// Writes its parameter, whose name became that of a flag of all apps after the first release.
#[derive(Deserialize, JsonSchema)]
struct Namesake {
    reset_state: bool,
    stop_timeout: u64,
    out: Endpoint,
}

impl App for Namesake {
    const NAME: &str = "namesake";

    fn build(self, pipeline: &Pipeline) -> Result {
        pipeline
            .source("in", items([(self.reset_state, self.stop_timeout)]))
            .sink("out", write(self.out)?);
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    tejo_apps::cli()
        .app::<elsewhere::Elsewhere>()
        .app::<convert::Convert>()
        .app::<chatter::Chatter>()
        .app::<chatter::Aside>()
        .app::<visits::Visits>()
        .app::<ledger::Ledger>()
        .app::<unique::Unique>()
        .app::<Queue>()
        .app::<shop::Shop>()
        .app::<Trouble>()
        .app::<Hoard>()
        .app::<Bulky>()
        .app::<Namesake>()
        .main()
}
