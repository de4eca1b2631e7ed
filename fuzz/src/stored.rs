//! What is read back from a state folder. Checksums are made to fit, so that what lies behind them
//! is reached.

use std::{fs, path::Path};

use serde_json::Value;
use tejo::{prelude::*, testkit::TestKit};
use xxhash_rust::xxh3::xxh3_64;

use crate::Target;

const CHECKPOINT_FOLDER: &str = "state/checkpoints/000000000001";

fn windows(events: Stream<(u8, i64)>) {
    let keyed = || events.clone().key_by(|event| event.0);
    keyed()
        .window(Sliding::of(Duration::from_secs(3), Duration::from_secs(1)))
        .count("sliding")
        .discard("a");
    keyed()
        .window(Session::with_gap(Duration::from_secs(1)))
        .reduce("session", Ord::max)
        .discard("b");
    keyed()
        .interval_join("join", keyed(), 0..=5, |_, _| ())
        .discard("c");
}

fn resume(ends: bool) {
    let test = TestKit::new(
        Pipeline::new("p")
            .parallelism(1)
            .state_dir("state")
            .restarts(never())
            .checkpoint_interval(Duration::MAX),
    );
    let (input, events) = test.input::<(u8, i64)>("in");
    windows(events.event_time(|event| event.1, Duration::from_secs(1)));
    if ends {
        let _ = test.finish();
    } else {
        input.send_all([(1, 100), (2, 1500), (1, 900)]);
        test.stop().expect("it is sound");
    }
}

fn never() -> tejo::Restarts {
    tejo::Restarts::at_most(0, Duration::from_secs(1))
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

fn fresh(folder: &str) -> &Path {
    let _ = fs::remove_dir_all("state");
    fs::create_dir_all(folder).expect("the folder can be written");
    folder.as_ref()
}

/// An input is the manifest's JSON on one line, and the file of state after it.
pub(crate) const CHECKPOINT: Target = Target {
    seeds: || {
        fresh("state");
        resume(false);
        let [manifest, state] = ["manifest", "state"]
            .map(|name| fs::read(format!("{CHECKPOINT_FOLDER}/{name}")).expect("it was written"));
        let json = manifest
            .into_iter()
            .skip_while(|byte| *byte != b'{')
            .filter(|byte| *byte != b'\n');
        let json: Value = serde_json::from_slice(&Vec::from_iter(json)).expect("it is JSON");
        vec![[format!("{json}\n").into_bytes(), state].concat()]
    },
    run: |data| {
        let (json, state) = data.split_at(
            data.iter()
                .position(|byte| *byte == b'\n')
                .map_or(0, |end| end + 1),
        );
        let Ok(mut manifest) = serde_json::from_slice::<Value>(json) else {
            return;
        };
        let operators = manifest
            .get_mut("operators")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten();
        for part in operators
            .filter_map(|(_, operator)| operator.get_mut("parts")?.as_array_mut())
            .flatten()
        {
            let range = part["offset"].as_u64().zip(part["length"].as_u64());
            if let Some(bytes) = range
                .and_then(|(offset, length)| state.get(offset as usize..)?.get(..length as usize))
            {
                part["checksum"] = checksum(bytes).into();
            }
        }
        let folder = fresh(CHECKPOINT_FOLDER);
        let json = manifest.to_string();
        let _ = fs::write(
            folder.join("manifest"),
            format!("tejo-checkpoint 1 {}\n{json}", checksum(json.as_bytes())),
        );
        let _ = fs::write(folder.join("state"), state);
        let _ = tejo::observe::StateFolder::open("state").map(|folder| folder.checkpoints());
        resume(true);
    },
};

const SEGMENT: &str = "state/journals/in/00000000000000000000";

/// Calls `work` with the first tree of the first segment.
fn in_segment<R>(work: impl FnOnce(&sled::Tree) -> sled::Result<R>) -> R {
    // sled holds its lock for a moment after it is closed.
    let open = || {
        sled::Config::new()
            .path(SEGMENT)
            .flush_every_ms(None)
            .open()
            .ok()
    };
    let db = std::iter::repeat_with(open)
        .flatten()
        .next()
        .expect("the attempts have no end");
    let result = db.open_tree([0; 8]).and_then(|tree| work(&tree));
    db.flush().and(result).expect("the folder can be written")
}

fn journaled(pipeline: Pipeline, events: &[(u8, i64)]) {
    let (sender, receiver) = tokio::sync::mpsc::channel(10);
    events.iter().for_each(|event| _ = sender.try_send(*event));
    drop(sender);
    let test = TestKit::new(
        pipeline
            .parallelism(1)
            .restarts(never())
            .checkpoint_interval(Duration::MAX),
    );
    windows(
        test.source("in", receiver)
            .event_time(|event| event.1, Duration::from_secs(1)),
    );
    let _ = test.finish();
}

/// An input is a journal's one entry.
pub(crate) const JOURNAL: Target = Target {
    seeds: || {
        journaled(
            Pipeline::new("p").state_dir(fresh("state")),
            &[(1, 100), (2, 1500)],
        );
        Vec::from_iter(in_segment(|tree| tree.get([0; 8])).map(|entry| entry.to_vec()))
    },
    run: |data| {
        let _ = fs::write(fresh(SEGMENT).join("format"), "tejo-journal 1\n");
        in_segment(|tree| tree.insert([0; 8], data));
        journaled(Pipeline::new("p").state_dir("state"), &[]);
    },
};
