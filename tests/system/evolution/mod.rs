//! Saved state under a program whose types and ids have changed, and its export.

mod connectors;
mod deployed;
mod steps;
mod types;

use tejo::{Data, Key, Result, prelude::*, testkit::TestKit};
use tejo_core::engine::{FitReport, StatePlace, Verdict, check_fit};

use crate::support::*;

/// Runs `case` with state in memory, and then with state on disk.
fn in_memory_and_on_disk(case: impl Fn(&Job)) {
    for is_on_disk in [false, true] {
        case(&Job {
            scratch: Scratch::new(),
            is_on_disk,
        });
    }
}

/// A state folder that one version of a program after another runs on.
struct Job {
    scratch: Scratch,
    is_on_disk: bool,
}

impl Job {
    fn pipeline(&self) -> Pipeline {
        let pipeline = Pipeline::new("job").parallelism(2);
        let pipeline = pipeline.state_dir(self.scratch.path("state"));
        if self.is_on_disk {
            pipeline.state_on_disk()
        } else {
            pipeline
        }
    }

    fn dry_run(&self, pipeline: Pipeline, savepoint: Option<&str>) -> FitReport {
        let place = StatePlace::Folder(self.scratch.path("state"));
        let report = check_fit(pipeline, place, savepoint.map(str::to_owned));
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        runtime.unwrap().block_on(report).unwrap()
    }

    /// The names and contents of the checkpoints' files.
    fn checkpoints(&self) -> Vec<(String, Vec<u8>)> {
        let mut files = Vec::new();
        for id in self.scratch.names("state/checkpoints") {
            for file in ["manifest", "state"] {
                let name = format!("state/checkpoints/{id}/{file}");
                let bytes = std::fs::read(self.scratch.path(&name)).unwrap();
                files.push((name, bytes));
            }
        }
        files
    }
}

fn verdicts(report: &FitReport) -> Vec<(&str, Verdict)> {
    let operators = report.operators.iter();
    operators
        .map(|fit| (fit.id.as_str(), fit.verdict))
        .collect()
}

/// Sends the input through `steps`, stops at a checkpoint, and gives what came out.
fn run<I: Data, T: Data>(
    pipeline: Pipeline,
    input: Vec<I>,
    steps: impl FnOnce(Stream<I>) -> Stream<T>,
) -> Result<Vec<T>> {
    let test = TestKit::new(pipeline);
    let (feed, stream) = test.input("in");
    let out = test.output("out", steps(stream));
    // Feeding a pipeline that cannot start would panic.
    if !input.is_empty() {
        feed.send_all(input);
    }
    test.stop().map(|_| out.take())
}

/// Keeps each key's first value under the id `first`, and gives it for every record.
fn first<K: Key, S: Data + Clone>(records: Stream<(K, S)>) -> Stream<(K, S)> {
    let keyed = records.key_by(|(key, _)| key.clone());
    keyed.reduce("first", |first, _| first)
}
