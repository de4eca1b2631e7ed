//! The steps that the cases of files, formats, graphs and servers have in common.

use std::fs;

use serde_json::{Value, json};
use tejo::{
    Result,
    actor::{Actor, ActorContext, Handler, Port, Ports},
    io::Format,
    prelude::*,
};

use super::Scenario;
use crate::{files::numbered_notes as notes, served::*, support::*};

/// Copies notes from `in` to `out.jsonl`.
pub const COPY: &str = "run trouble --in in --out out.jsonl --state-dir state";

/// Copies notes from `in` to the folder `out`.
pub const COPY_TO_FOLDER: &str = "run trouble --in in --out out --state-dir state";

impl Scenario<'_> {
    /// Runs a command that must succeed, and checks the file or folder `output`.
    #[track_caller]
    pub fn gives(&self, command: &str, output: &str, want: impl Into<String>) {
        self.run(command, 0);
        self.exact(self.text(output), want.into());
    }

    /// For output that a reference implementation checks.
    pub fn checked(&self, check: impl FnOnce()) {
        check();
        self.is_exact.set(true);
    }

    pub fn make_folder(&self, name: &str) {
        fs::create_dir_all(self.path(name)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Leaves a finished run of `command` over the notes 0 to 2, and adds the notes 3 and 4 to its
    /// input.
    pub fn finish_and_add(&self, command: &str) {
        self.write("in", notes(0..3));
        self.run(command, 0);
        self.append("in", notes(3..5));
    }

    /// Follows the input until `output` holds `want`.
    pub fn follow_until(&self, command: &str, output: &str, want: &str) -> Program {
        let process = self.spawn(&format!("{command} --follow"));
        wait_until("the input is read", || self.text(output) == want);
        process
    }

    /// Leaves a run whose part of the notes 0 to 2 was moved to `part` before its commit, and gives
    /// what that run said.
    pub fn lose_part(&self, command: &str) -> String {
        self.write("in", notes(0..3));
        let mut process = self.follow_until(command, "out/.part-00000000.jsonl", &notes(0..3));
        self.rename("out/.part-00000000.jsonl", "part");
        process.signal("TERM");
        process.finish(1)
    }

    /// The input is refused, or gives a dead letter. With `remedy` added to the command, the output
    /// is `want`.
    #[track_caller]
    pub fn add_flag(&self, command: &str, says: &str, remedy: &str, want: &str) {
        self.fails(
            &format!("{command} --out out.jsonl --fail-on-dead-letter"),
            &[says],
        );
        self.gives(
            &format!("{command}{remedy} --out out.jsonl --fail-on-dead-letter"),
            "out.jsonl",
            want,
        );
    }

    /// The file gives a dead letter, and once corrected gives the one note with this text.
    #[track_caller]
    pub fn correct(
        &self,
        name: &str,
        wrong: impl AsRef<[u8]>,
        says: &str,
        right: &str,
        text: &str,
    ) {
        let command = format!("run trouble --in {name} --out out.jsonl --fail-on-dead-letter");
        self.write(name, wrong);
        self.fails(&command, &[says]);
        self.write(name, right);
        self.gives(
            &command,
            "out.jsonl",
            format!("{}\n", json!({ "text": text })),
        );
    }

    /// As [`add_flag`](Self::add_flag) for one reading, of whose row only the value at `pointer` is
    /// compared.
    #[track_caller]
    pub fn reading(
        &self,
        app: &str,
        input: &str,
        says: &str,
        remedy: &str,
        pointer: &str,
        want: Value,
    ) {
        self.write("in", input);
        let command = format!("run {app} --out out.jsonl --fail-on-dead-letter --in in");
        self.fails(&command, &[says]);
        self.run(&format!("{command}{remedy}"), 0);
        self.exact(
            self.json("out.jsonl")
                .iter()
                .map(|row| row.pointer(pointer).cloned())
                .collect(),
            vec![Some(want)],
        );
    }

    /// `build` makes a mistake in a pipeline unless it is told to be right. The stream that it
    /// gives must then be 1, 2 and 3.
    #[track_caller]
    pub fn graph(&self, says: &str, build: impl Fn(&Pipeline, Stream<i64>, bool) -> Stream<i64>) {
        self.pipeline(says, |_| Pipeline::new("case"), build);
    }

    /// As [`graph`](Self::graph), for a mistake in the pipeline's settings.
    #[track_caller]
    pub fn settings(&self, says: &str, make: impl Fn(bool) -> Pipeline) {
        self.pipeline(says, make, |_, numbers, _| numbers);
    }

    #[track_caller]
    fn pipeline(
        &self,
        says: &str,
        make: impl Fn(bool) -> Pipeline,
        build: impl Fn(&Pipeline, Stream<i64>, bool) -> Stream<i64>,
    ) {
        let run = |is_right| {
            let pipeline = make(is_right);
            let out =
                build(&pipeline, pipeline.source("in", items([1, 2, 3])), is_right).collect("out");
            pipeline.run().map(|_| sorted(out.take()))
        };
        self.advised(run(false).unwrap_err(), &[says]);
        self.exact(run(true), Ok(vec![1, 2, 3]));
    }

    /// Writes records with the library, and gives the file's text. A dead letter is an error.
    pub fn written(&self, endpoint: &str, records: Value) -> Result<String> {
        let pipeline = Pipeline::new("case").fail_on_dead_letter();
        let records = records.as_array().cloned().unwrap_or_default();
        pipeline
            .source("in", items(records))
            .sink("out", write(self.path(endpoint).to_str().unwrap())?);
        pipeline
            .run()
            .map(|_| self.text(endpoint.split('?').next().unwrap()))
    }

    /// A request that the server refuses with this status.
    #[track_caller]
    pub fn is_refused(&self, served: &Served, line: &str, body: Value, status: u16, says: &str) {
        self.advised(&served.call(line, body, status)["detail"], &[says]);
    }

    /// A job that the server refuses, and then takes with the changes that `remedy` makes.
    #[track_caller]
    pub fn create(
        &self,
        mistake: Value,
        status: u16,
        says: &str,
        remedy: impl FnOnce(&Served) -> Value,
    ) {
        let served = with_finished_pipeline();
        let changed = |changes: Value| {
            let mut job = json!({ "name": "new", "app": "trouble", "params": { "in": "new-in.jsonl", "out": "new.jsonl" } });
            for (name, value) in changes.as_object().unwrap() {
                match name.strip_prefix("params.") {
                    Some(name) => job["params"][name] = value.clone(),
                    None => job[name] = value.clone(),
                }
            }
            job
        };
        self.is_refused(&served, "POST /pipelines", changed(mistake), status, says);
        let job = changed(remedy(&served));
        served.call("POST /pipelines", job.clone(), 201);
        served.await_state(job["name"].as_str().unwrap(), "finished");
        self.exact(
            served.text(job["params"]["out"].as_str().unwrap()),
            notes(3..5),
        );
    }
}

/// A server whose pipeline `old` has written `old.jsonl`.
fn with_finished_pipeline() -> Served {
    let served = Served::start();
    served.write("old-in.jsonl", notes(0..3));
    served.write("new-in.jsonl", notes(3..5));
    served.create(
        "old",
        "trouble",
        json!({ "in": "old-in.jsonl", "out": "old.jsonl" }),
    );
    served.await_state("old", "finished");
    served
}

/// Deletes that pipeline, and keeps the job as it was.
pub fn delete_old(served: &Served, job: Value) -> Value {
    served.call("DELETE /pipelines/old", Value::Null, 204);
    job
}

/// A server whose pipeline `live` takes notes by request.
pub fn with_running_pipeline() -> Served {
    let served = Served::start();
    served.create(
        "live",
        "trouble",
        json!({ "in": "api://", "out": "live.jsonl" }),
    );
    served.await_state("live", "running");
    served
}

pub struct Echo;

impl Echo {
    pub const OUT: Port<Self, i64> = Port::new("echo");
}

impl Actor for Echo {
    type State = ();

    fn outputs(ports: &mut Ports<Self>) {
        ports.add(Self::OUT);
    }
}

impl Handler<i64> for Echo {
    async fn handle(&mut self, record: i64, cx: &mut ActorContext<Self>) -> Result {
        cx.emit(Self::OUT, record).await
    }
}

/// Passes a stream through an actor, with this routing.
pub fn echoed(pipeline: &Pipeline, numbers: Stream<i64>, routing: Routing<i64>) -> Stream<i64> {
    let echo = pipeline.actor("echo", || Echo);
    pipeline.connect(numbers, echo.input(), routing);
    echo.output(Echo::OUT)
}

/// `#`, and then one record in each byte.
pub struct Octets;

impl Format<u8> for Octets {
    const NAME: &str = "octets";

    fn head(&self, start: &[u8]) -> Option<usize> {
        start.starts_with(b"#").then_some(1)
    }

    fn record(&self, bytes: &[u8]) -> Option<usize> {
        (!bytes.is_empty()).then_some(1)
    }

    fn decoder(&self, _: &[u8], _: Timestamp) -> impl FnMut(&[u8]) -> Result<Option<u8>, String> {
        |record| Ok(record.first().copied())
    }
}
