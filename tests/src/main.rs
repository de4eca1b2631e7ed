//! The `tejo` program, with apps that exist only to be tested.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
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
        Ok(if self.next < self.count { SourceStatus::More } else { SourceStatus::End })
    }

    fn position(&self) -> u64 {
        self.next
    }

    async fn commit(&mut self, position: u64) -> Result {
        Ok(std::fs::File::options().create(true).append(true).open(&self.acks)?.set_len(position)?)
    }

    fn rewinds(&self) -> bool {
        false
    }
}

impl App for Queue {
    const NAME: &str = "queue";

    fn build(self, pipeline: &Pipeline) -> Result {
        pipeline
            .source("queue", Broker { count: self.count, acks: self.acks, next: 0 })
            .key_by(|number| number % 10)
            .fold("seen", (0, 0), |(count, last), number| (*count, *last) = (*count + 1_u64, number))
            .map(|(_, seen)| seen)
            .sink("out", write(self.out)?);
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    tejo_apps::cli().app::<Queue>().main()
}
