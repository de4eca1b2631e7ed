//! The records in a journal and in a sink's backlog, when their type or their source's id changes.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tejo::{Outbox, Sink, Source, SourceStatus, observe::StateFolder};

use super::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Old {
    n: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct New {
    n: u64,
    note: Option<String>,
}

fn new(n: u64) -> New {
    New { n, note: None }
}

/// A source that cannot rewind.
struct Feed<T>(Vec<T>);

impl<T: Data> Source for Feed<T> {
    type Record = T;
    type Position = ();

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        for record in self.0.drain(..) {
            out.push(record);
        }
        Ok(SourceStatus::End)
    }

    fn position(&self) {}

    fn rewinds(&self) -> bool {
        false
    }
}

fn durable(scratch: &Scratch) -> Pipeline {
    Pipeline::new("job").state_dir(scratch.path("state"))
}

fn feed<T: Data>(pipeline: Pipeline, id: &str, records: Vec<T>) -> Result<Vec<T>> {
    let out = pipeline.source(id, Feed(records)).collect("out");
    pipeline.run().map(|_| out.take())
}

/// Leaves a journal of the source `in` from which record 2 will be replayed.
fn with_record_to_replay() -> (Scratch, StateFolder) {
    let scratch = Scratch::new();
    feed(durable(&scratch), "in", vec![Old { n: 1 }]).unwrap();
    let folder = StateFolder::open(scratch.path("state")).unwrap();
    folder.save("one").unwrap();
    feed(durable(&scratch), "in", vec![Old { n: 2 }]).unwrap();
    folder.restore("one").unwrap();
    (scratch, folder)
}

#[test]
fn journal_entries_are_checked_before_any_is_replayed() {
    let (scratch, _) = with_record_to_replay();
    assert_says(
        feed::<String>(durable(&scratch), "in", vec![]).unwrap_err(),
        &[
            "the journaled record was a struct and is text",
            "of its journal",
        ],
    );
    assert_eq!(
        feed(durable(&scratch), "in", vec![new(3)]),
        Ok(vec![new(2), new(3)])
    );
}

#[test]
fn a_renamed_source_keeps_its_journal_even_if_another_takes_its_id() {
    let (scratch, folder) = with_record_to_replay();
    assert_says(
        feed::<Old>(durable(&scratch), "renamed", vec![]).unwrap_err(),
        &[r#"`Pipeline::rename_state("in", "renamed")`"#],
    );

    let both = |renamed: Vec<New>, successor: Vec<New>| {
        let pipeline = durable(&scratch);
        pipeline.rename_state("in", "renamed");
        let other = pipeline.source("in", Feed(successor)).collect("other");
        [feed(pipeline, "renamed", renamed).unwrap(), other.take()]
    };
    assert_eq!(
        both(vec![new(3)], vec![new(10)]),
        [vec![new(2), new(3)], vec![new(10)]]
    );
    folder.save("two").unwrap();
    assert_eq!(
        both(vec![new(4)], vec![new(11)]),
        [vec![new(4)], vec![new(11)]]
    );
    folder.restore("two").unwrap();
    assert_eq!(both(vec![], vec![]), [vec![new(4)], vec![new(11)]]);
}

/// Takes a second for each write, so that a barrier overtakes its records.
struct Slow<T>(Arc<Mutex<Vec<T>>>);

impl<T: Data> Sink for Slow<T> {
    type Record = T;
    type State = ();

    async fn write(&mut self, records: &mut Vec<T>) -> Result {
        tokio::time::sleep(ms(1000)).await;
        self.0.lock().unwrap().append(records);
        Ok(())
    }
}

#[test]
fn the_records_that_a_sink_has_not_written_are_read_with_their_new_type() {
    fn write<T: Data>(scratch: &Scratch, make: fn(u32) -> T, stops: bool) -> Result<Vec<T>> {
        let test = TestKit::new(durable(scratch).parallelism(1).batch_size(1));
        let written = Arc::new(Mutex::new(Vec::new()));
        test.source("in", items([20_u32]))
            .flat_map(move |count| (0..count).map(make))
            .sink("out", Slow(written.clone()));
        if stops {
            test.advance(ms(1500));
            test.stop()?;
        } else {
            test.finish()?;
        }
        Ok(std::mem::take(&mut *written.lock().unwrap()))
    }

    let scratch = Scratch::new();
    let before = write(&scratch, |n| Old { n }, true).unwrap().len() as u64;
    assert_says(
        write(&scratch, |n| n.to_string(), false).unwrap_err(),
        &["operator `out`", "a record that it has not written yet"],
    );
    let after = write(&scratch, |n| new(n.into()), false).unwrap();
    assert_eq!(after, Vec::from_iter((before..20).map(new)));
}
