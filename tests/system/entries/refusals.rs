//! The errors of maps and lists, each with its remedy followed.

use tejo::{ErrorKind, Result, prelude::*};

use super::{start_fed, stop};
use crate::support::*;

const SEEN: MapState<u32, u32> = MapState::new("seen");

/// Emits how often each number has come.
struct Tally(MapState<u32, u32>);

impl Process<(), u32> for Tally {
    type State = ();
    type Output = u32;

    fn on_record(&self, number: u32, cx: &mut ProcessContext<'_, (), (), u32>) {
        cx.emit(cx.map(self.0).update(&number, |count| *count += 1));
    }
}

type Keyed = KeyedStream<(), u32>;

/// Runs the first `count` numbers of 7, 8, 7, 7 through a keyed step.
fn run(pipeline: Pipeline, count: usize, step: impl Fn(Keyed) -> Stream<u32>) -> Result<Vec<u32>> {
    let numbers = items([7, 8, 7, 7].into_iter().take(count));
    let out = step(pipeline.source("in", numbers).key_by(|_| ())).collect("out");
    pipeline.run()?;
    Ok(out.take())
}

#[track_caller]
fn assert_refused(declare: impl Fn(Keyed) -> Keyed, says: &[&str]) {
    let step = |keyed| declare(keyed).process("tally", Tally(SEEN));
    let error = run(Pipeline::new("case"), 4, step).unwrap_err();
    assert_ne!(error.kind(), ErrorKind::Panic);
    assert_says(error, says);
}

#[test]
fn a_wrong_declaration_is_named_and_the_right_one_works() {
    let undeclared = ["tally", "map `seen`", "pass the same map to `with_map`"];
    assert_refused(|keyed| keyed, &undeclared);
    assert_refused(
        |keyed| keyed.with_map(MapState::<u32, u8>::new("seen")),
        &undeclared,
    );
    assert_refused(
        |keyed| keyed.with_map(SEEN).with_list(ListState::<u8>::new("seen")),
        &["two maps or lists named `seen`", "declare each once"],
    );
    assert_refused(
        |keyed| keyed.with_map(MapState::<u8, u8>::new("n".repeat(65).leak())),
        &["has 65 bytes", "give it 1 to 64"],
    );
    assert_refused(
        |keyed| keyed.with_map(SEEN.time_to_live(TimeDomain::Processing, Duration::from_nanos(1))),
        &[
            "the time to live of map `seen` of operator `tally`",
            "round it",
        ],
    );
    assert_refused(
        |keyed| keyed.with_map(SEEN.time_to_live(TimeDomain::Event, ms(1))),
        &["call `event_time` after the source"],
    );

    let right = |keyed: Keyed| keyed.with_map(SEEN).process("tally", Tally(SEEN));
    assert_eq!(run(Pipeline::new("case"), 4, right).unwrap(), [1, 1, 2, 3]);
}

#[test]
fn a_map_for_a_step_that_is_no_process_is_refused() {
    let latest = |keyed: Keyed| keyed.reduce("latest", |_, number| number);
    let wrong = run(Pipeline::new("case"), 2, |keyed| {
        latest(keyed.with_map(SEEN))
    });
    assert_says(
        wrong.unwrap_err(),
        &["map `seen`", "remove that `with_map`"],
    );
    assert_eq!(run(Pipeline::new("case"), 2, latest).unwrap(), [7, 8]);
}

#[test]
fn entries_are_never_read_as_another_type_or_dropped_silently() {
    const OTHER: MapState<u32, u32> = MapState::new("other");
    let scratch = Scratch::new();
    let pipeline = || Pipeline::new("case").state_dir(scratch.path("state"));
    let original = |keyed: Keyed| keyed.with_map(SEEN).process("tally", Tally(SEEN));
    stop(start_fed(pipeline(), &[7, 8], |numbers| {
        original(numbers.key_by(|_| ())).collect("out");
    }));

    let changes: [fn(Keyed) -> Keyed; 5] = [
        |keyed| keyed,
        |keyed| keyed.with_map(MapState::<String, u32>::new("seen")),
        |keyed| keyed.with_map(MapState::<u32, String>::new("seen")),
        |keyed| keyed.with_list(ListState::<u32>::new("seen")),
        |keyed| keyed.with_map(SEEN.time_to_live(TimeDomain::Processing, ms(1))),
    ];
    for change in changes {
        let changed = |keyed| change(keyed).with_map(OTHER).process("tally", Tally(OTHER));
        assert_says(
            run(pipeline(), 4, changed).unwrap_err(),
            &["`tally`", "`seen`"],
        );
    }

    // A further map has no entries yet, so nothing can be misread.
    let extended = |keyed: Keyed| original(keyed.with_map(OTHER));
    assert_eq!(run(pipeline(), 4, extended).unwrap(), [2, 3]);
}
