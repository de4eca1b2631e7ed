//! Every error that names a remedy is provoked, its remedy is followed, and the output must then be
//! exact.
//!
//! The table is the `CASES` of each module here. `REMEDY=TEXT` runs only the cases whose names
//! contain the text.

mod apps;
mod brokers;
mod engine;
mod files;
mod formats;
mod graph;
mod kafka;
mod keyed_steps;
mod operators;
mod pipelines;
mod server;
mod state;
mod steps;
mod tables;

use std::{
    any::{Any, TypeId},
    cell::{Cell, RefCell, RefMut},
    collections::HashMap,
    fmt::Debug,
    ops::Deref,
    panic::{AssertUnwindSafe, catch_unwind},
};

use crate::support::*;

/// A name, and the steps from the error to the exact output.
pub type Case = (&'static str, fn(&Scenario));

/// Each entry runs on a thread of its own.
const TABLE: [&[&[Case]]; 5] = [
    &[engine::CASES, operators::CASES, state::CASES, server::CASES],
    &[
        files::CASES,
        formats::CASES,
        graph::CASES,
        keyed_steps::CASES,
        pipelines::CASES,
        apps::CASES,
    ],
    &[brokers::CASES],
    &[kafka::CASES],
    tables::GROUPS,
];

/// The servers that the cases of one thread share, by type.
type Servers = RefCell<HashMap<TypeId, Box<dyn Any>>>;

/// One case's scratch folder, and the record of whether the case has met an error and then checked
/// its output.
pub struct Scenario<'a> {
    scratch: Scratch,
    servers: &'a Servers,
    has_failed: Cell<bool>,
    is_exact: Cell<bool>,
}

impl Deref for Scenario<'_> {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Scenario<'_> {
    /// A server that is started by the first case that asks for it. Only one can be borrowed at a
    /// time.
    pub fn server<S: 'static>(&self, start: impl FnOnce() -> S) -> RefMut<'_, S> {
        RefMut::map(self.servers.borrow_mut(), |servers| {
            servers
                .entry(TypeId::of::<S>())
                .or_insert_with(|| Box::new(start()))
                .downcast_mut()
                .unwrap()
        })
    }

    /// Runs the program, which must fail and say all these parts. Gives what it printed.
    #[track_caller]
    pub fn fails(&self, arguments: &str, says: &[&str]) -> String {
        let output = self.spawn(arguments).output();
        let printed = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "`{arguments}` ended with {}: {printed}",
            output.status
        );
        self.advised(&printed, says);
        printed
    }

    /// For an error from anywhere else, such as a library call, a server's answer or a dead letter.
    #[track_caller]
    pub fn advised(&self, error: impl ToString, says: &[&str]) {
        assert_says(error, says);
        self.has_failed.set(true);
        self.is_exact.set(false);
    }

    /// The output after the remedy.
    #[track_caller]
    pub fn exact<T: PartialEq + Debug>(&self, got: T, want: T) {
        assert_eq!(got, want);
        self.is_exact.set(true);
    }
}

/// Runs some cases, and gives the names of those that failed.
fn failures(cases: &[Case], chosen: &str) -> Vec<&'static str> {
    let servers = Servers::default();
    let mut failed = Vec::new();
    for (name, steps) in cases.iter().filter(|(name, _)| name.contains(chosen)) {
        let scenario = Scenario {
            scratch: Scratch::new(),
            servers: &servers,
            has_failed: false.into(),
            is_exact: false.into(),
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            steps(&scenario);
            assert!(scenario.has_failed.get(), "it met no error");
            assert!(
                scenario.is_exact.get(),
                "it checked no output after its last error"
            );
        }));
        if outcome.is_err() {
            eprintln!("^ in the case `{name}`");
            failed.push(*name);
        }
    }
    failed
}

#[test]
fn every_remedy_leads_to_exact_output() {
    let chosen = std::env::var("REMEDY").unwrap_or_default();
    assert!(
        TABLE
            .concat()
            .concat()
            .iter()
            .any(|(name, _)| name.contains(&chosen)),
        "no case has `{chosen}` in its name"
    );
    let failed = std::thread::scope(|scope| {
        let modules = TABLE.map(|groups| scope.spawn(|| failures(&groups.concat(), &chosen)));
        modules.map(|module| module.join().unwrap()).concat()
    });
    assert!(
        failed.is_empty(),
        "these remedies did not work: {failed:#?}"
    );
}
