//! Runs a job on timely, on renoir, or with no framework.
//!
//! Each is given its fastest way for a file: every worker reads its own part, merges by key before
//! the exchange, writes its own output, and gives all windows at the end. None judges lateness or
//! keeps a watermark.

use std::{
    cell::RefCell,
    collections::hash_map::Entry,
    path::{Path, PathBuf},
    rc::Rc,
};

use foldhash::HashMap;
use renoir::prelude::{BatchMode, RuntimeConfig, StreamContext};
use timely::dataflow::{
    channels::pact::Exchange,
    operators::{Operator, ToStream},
};

use crate::{
    files::{Lines, Out},
    jobs::{Job, MINUTE, Query, SLIDE, Solar},
};

type Summaries<J> = HashMap<<J as Job>::Key, <J as Job>::Summary>;

fn cores() -> u64 {
    std::thread::available_parallelism().unwrap().get() as u64
}

fn add<J: Job>(summaries: &mut Summaries<J>, (key, summary): (J::Key, J::Summary)) {
    match summaries.entry(key) {
        Entry::Occupied(known) => J::merge(known.into_mut(), summary),
        Entry::Vacant(new) => drop(new.insert(summary)),
    }
}

fn read_part<J: Job>(from: &Path, to: &Path, part: u64, parts: u64) -> Summaries<J> {
    let mut out = Out::new(to, &format!("read-{part}"));
    let mut summaries = HashMap::default();
    for (file, name) in J::FILES.iter().enumerate() {
        let mut lines = Lines::part(&from.join(name), part, parts);
        while let Some(line) = lines.next() {
            J::read(file, line, &mut out)
                .into_iter()
                .for_each(|summary| add::<J>(&mut summaries, summary));
        }
    }
    summaries
}

fn on_timely<J: Job>(from: PathBuf, to: PathBuf) {
    let workers = timely::execute(timely::Config::process(cores() as usize), move |worker| {
        let part = worker.index() as u64;
        let merged = Rc::new(RefCell::new(Summaries::<J>::default()));
        let own = read_part::<J>(&from, &to, part, worker.peers() as u64);
        let into = merged.clone();
        worker.dataflow::<u64, _, _>(|scope| {
            let by_group = Exchange::new(|(key, _): &(J::Key, J::Summary)| J::group(key));
            own.to_stream(scope).container::<Vec<_>>().sink(
                by_group,
                "merge",
                move |(input, _)| {
                    input.for_each(|_, batch| {
                        batch
                            .drain(..)
                            .for_each(|summary| add::<J>(&mut into.borrow_mut(), summary))
                    });
                },
            );
        });
        while worker.step_or_park(None) {}
        J::finish(
            merged.take().into_iter(),
            &mut Out::new(&to, &format!("part-{part}")),
        );
    });
    workers.unwrap().join().into_iter().for_each(Result::unwrap);
}

fn on_renoir<J: Job>(from: PathBuf, to: PathBuf) {
    let context = StreamContext::new(RuntimeConfig::local(cores()).unwrap());
    let folder = to.clone();
    context
        // Reading begins at the first `next`, on the worker's own thread.
        .stream_par_iter(move |part, parts| {
            let from = from.clone();
            let to = to.clone();
            std::iter::once(()).flat_map(move |()| read_part::<J>(&from, &to, part, parts))
        })
        .batch_mode(BatchMode::fixed(16 << 10))
        .repartition_by(renoir::Replication::Unlimited, |(key, _)| J::group(key))
        // This key moves nothing: each worker folds all that it got.
        .key_by(|_| ())
        .fold(Summaries::<J>::default(), add::<J>)
        .for_each(move |((), merged)| {
            J::finish(
                merged.into_iter(),
                &mut Out::new(&folder, &format!("part-{:?}", std::thread::current().id())),
            )
        });
    context.execute_blocking();
}

fn on<J: Job>(peer: &str, from: &Path, to: &Path) {
    match peer {
        "loop" => J::finish(
            read_part::<J>(from, to, 0, 1).into_iter(),
            &mut Out::new(to, "part"),
        ),
        "timely" => on_timely::<J>(from.into(), to.into()),
        "renoir" => on_renoir::<J>(from.into(), to.into()),
        _ => panic!("there is no peer {peer}"),
    }
}

pub fn run(peer: &str, job: &str, from: &Path, to: &Path) {
    let run = match job {
        "solar" => on::<Solar<MINUTE>>,
        "sliding" => on::<Solar<SLIDE>>,
        "q1" => on::<Query<1>>,
        "q2" => on::<Query<2>>,
        "q3" => on::<Query<3>>,
        "q5" => on::<Query<5>>,
        "q7" => on::<Query<7>>,
        "q8" => on::<Query<8>>,
        _ => panic!("{peer} has no job {job}"),
    };
    run(peer, from, to);
}
