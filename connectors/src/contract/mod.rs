//! The tests that every connector must pass: kills, outages, bad records and rescaling.
//!
//! Implement [`Fixture`] for the system that your connector talks to, and give it to [`run`]. This
//! is the fixture of a file that is read:
//!
//! ```no_run
//! use std::{fs::File, io::Write, path::Path};
//!
//! # use tejo_connectors::contract::{self, Claim, Fixture, Guarantee};
//! struct Log(Option<File>);
//!
//! impl Fixture for Log {
//!     fn source(&mut self, folder: &Path) -> Option<Claim> {
//!         let path = folder.join("log.jsonl");
//!         self.0 = Some(File::create(&path).unwrap());
//!         let endpoint = format!("{}?follow", path.display());
//!         Some(Claim::new(endpoint, Guarantee::ExactlyOnce))
//!     }
//!
//!     fn send(&mut self, messages: &[Vec<u8>]) {
//!         let file = self.0.as_mut().unwrap();
//!         for message in messages {
//!             file.write_all(message).unwrap();
//!             file.write_all(b"\n").unwrap();
//!         }
//!     }
//! }
//!
//! // In a `#[test]`, after registering the connector:
//! contract::run(|| Log(None));
//! ```
//!
//! The output of each case must keep the claimed [`Guarantee`]. The cases are:
//!
//! - **Plain.** Records flow undisturbed, and none is lost.
//! - **Kills.** The process is killed with SIGKILL six times while records flow.
//! - **Outage.** The system goes away and comes back. The pipeline must say that it waits, and go
//!   on by itself.
//! - **Bad records.** Each message that cannot be decoded must become one dead letter, and cost no
//!   other record.
//! - **Rescaling.** The pipeline is stopped twice, and resumed at another parallelism. Its keyed
//!   state must count each record once.
//! - **Unknown option.** It must be refused by name.
//! - **Password.** A wrong one in the URL must appear in no message.
//!
//! The source and the sink are tested apart, each with an exactly-once counterpart that is part of
//! the suite. So a failure is that of one side, and a weak side does not excuse the other.

mod cases;
mod comparison;
mod fixture;
mod pipeline;
mod process;
mod reference;
mod scenario;

use std::{cell::Cell, fmt, io::Write};

use cases::{CASES, Case, Outcome};
pub use fixture::{Claim, Fixture, Guarantee, Record};
use scenario::Scenario;
use serde::{Deserialize, Serialize};
use tejo_core::Result;

/// The half of a connector that a case tests.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Side {
    Source,
    Sink,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Source => "source",
            Self::Sink => "sink",
        })
    }
}

/// Runs all cases on the fixture that `start` makes, and reports each on standard error.
///
/// Call it once, on the thread of a `#[test]`. Each pipeline runs in a child process, which is the
/// same test started again. In that process this function never calls `start` and never returns.
/// So register connectors and formats before the call, and start servers only inside `start`.
///
/// # Panics
///
/// At the first case that fails, with its name and the records that are missing, repeated or out of
/// order.
#[track_caller]
pub fn run<F: Fixture>(start: impl FnOnce() -> F) {
    thread_local!(static HAS_RUN: Cell<bool> = const { Cell::new(false) });

    if let Some(job) = pipeline::Job::of_this_process() {
        pipeline::run_and_exit::<F>(&job);
    }
    assert!(
        !HAS_RUN.replace(true),
        "a child process would only reach the first `contract::run` of a test; give each fixture \
         a test of its own"
    );

    let thread = std::thread::current();
    let test = thread.name().unwrap_or_default();
    let mut fixture = start();
    let mut has_a_side = false;
    for side in [Side::Source, Side::Sink] {
        for case in CASES {
            let name = format!("{side}, {case}");
            match run_case(&mut fixture, test, side, case) {
                Ok(Some(outcome)) => report(test, &name, &outcome),
                Ok(None) => {
                    let absent = Outcome::NotApplicable("the fixture has none");
                    report(test, &side.to_string(), &absent);
                    break;
                }
                Err(failure) => panic!("the contract is broken: {name}: {failure}"),
            }
            has_a_side = true;
        }
    }
    assert!(
        has_a_side,
        "the fixture has nothing to test; implement `Fixture::source` or `Fixture::sink`"
    );
}

/// Runs a case on a fresh endpoint. Returns `None` if the fixture lacks that side.
fn run_case(
    fixture: &mut impl Fixture,
    test: &str,
    side: Side,
    case: Case,
) -> Result<Option<Outcome>> {
    match Scenario::new(fixture, test, side)? {
        Some(scenario) => case.run(scenario).map(Some),
        None => Ok(None),
    }
}

/// Writes directly, because the test harness hides what a passing test prints with `eprintln!`.
fn report(test: &str, subject: &str, outcome: &Outcome) {
    let line = format!("{test}: {subject}: {outcome}\n");
    let _ = std::io::stderr().write_all(line.as_bytes());
}
