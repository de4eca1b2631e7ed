//! Maps and lists in keyed state, whose entries are stored and expire one by one.

mod evolution;
mod model;
mod refusals;

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use serde_json::{Value, json};
use tejo::{Data, Handle, Outbox, Result, Source, SourceStatus, prelude::*, testkit::TestKit};

use crate::{crashes::kill_repeatedly, nodes::*, support::*};

/// Gives its records and then waits, so that a run can stop at an exact place without its input
/// having ended.
struct Feed<T> {
    records: Vec<T>,
    next: usize,
    is_drained: Arc<AtomicBool>,
}

impl<T: Data + Clone> Source for Feed<T> {
    type Record = T;
    type Position = usize;

    async fn open(&mut self, resume: Option<usize>) -> Result {
        self.next = resume.unwrap_or(0);
        Ok(())
    }

    async fn read(&mut self, out: &mut Outbox<T>) -> Result<SourceStatus> {
        if self.next == self.records.len() {
            self.is_drained.store(true, Relaxed);
            std::future::pending::<()>().await;
        }
        while !out.is_full() && self.next < self.records.len() {
            out.push(self.records[self.next].clone());
            self.next += 1;
        }
        Ok(SourceStatus::More)
    }

    fn position(&self) -> usize {
        self.next
    }
}

/// Starts a pipeline on a [`Feed`], and returns when all records have been read.
fn start_fed<T: Data + Clone>(
    pipeline: Pipeline,
    records: &[T],
    build: impl FnOnce(Stream<T>),
) -> Handle {
    let is_drained = Arc::new(AtomicBool::new(false));
    let feed = Feed {
        records: records.to_vec(),
        next: 0,
        is_drained: is_drained.clone(),
    };
    build(pipeline.source("in", feed));
    let handle = pipeline.start().unwrap();
    wait_until("all records are read", || {
        is_drained.load(Relaxed) || handle.outcome().is_some()
    });
    handle
}

/// Stops a pipeline, and gives the bytes that its last checkpoint wrote.
fn stop(handle: Handle) -> u64 {
    handle.stop();
    handle.wait().unwrap().checkpoints.last().unwrap().bytes
}

const TEXTS: MapState<u32, String> = MapState::new("texts");
const LOG: ListState<String> = ListState::new("log");

#[derive(Clone, serde::Serialize, serde::Deserialize)]
enum Bulk {
    /// Writes this range of the map, and pushes as many items to the list.
    Write(u32, u32),
    Clear,
    Nothing,
}

/// Emits the lengths of the map and the list.
struct ApplyBulk;

impl Process<(), (i64, Bulk)> for ApplyBulk {
    type State = ();
    type Output = [usize; 2];

    fn on_record(&self, (_, bulk): (i64, Bulk), cx: &mut ProcessContext<'_, (), (), [usize; 2]>) {
        let texts = cx.map(TEXTS);
        let log = cx.list(LOG);
        match bulk {
            Bulk::Write(from, to) => {
                for number in from..to {
                    let text = format!("{number:0100}");
                    texts.insert(&number, &text);
                    log.push(&text);
                }
            }
            Bulk::Clear => {
                texts.clear();
                log.clear();
            }
            Bulk::Nothing => {}
        }
        cx.emit([texts.len(), log.len()]);
    }
}

/// One key's map and list, whose entries live for 1,000 ms of event time, over several runs.
struct HotKey {
    scratch: Scratch,
    records: Vec<(i64, Bulk)>,
    is_on_disk: bool,
}

impl HotKey {
    fn new(is_on_disk: bool) -> Self {
        Self {
            scratch: Scratch::new(),
            records: Vec::new(),
            is_on_disk,
        }
    }

    /// Starts a run that has one more record, and waits for the lengths after it.
    fn start(&mut self, time: i64, bulk: Bulk, interval: Duration, lengths: usize) -> Handle {
        self.records.push((time, bulk));
        let mut pipeline = Pipeline::new("hot")
            .parallelism(1)
            .state_dir(self.scratch.path("state"))
            .checkpoint_interval(interval);
        if self.is_on_disk {
            pipeline = pipeline.state_on_disk();
        }

        let mut out = None;
        let handle = start_fed(pipeline, &self.records, |records| {
            let results = records
                .event_time(|(time, _)| *time, ms(0))
                .key_by(|_| ())
                .with_map(TEXTS.time_to_live(TimeDomain::Event, ms(1000)))
                .with_list(LOG.time_to_live(TimeDomain::Event, ms(1000)))
                .process("bulk", ApplyBulk);
            out = Some(results.collect("out"));
        });
        let mut results = Vec::new();
        wait_until("the record is handled", || {
            results = out.as_ref().unwrap().take();
            !results.is_empty() || handle.outcome().is_some()
        });
        assert_eq!(results, [[lengths; 2]], "{:?}", handle.outcome());
        handle
    }

    /// As `start`, for a run with one checkpoint. Gives the bytes that it wrote.
    fn run(&mut self, time: i64, bulk: Bulk, lengths: usize) -> u64 {
        stop(self.start(time, bulk, Duration::MAX, lengths))
    }

    fn bytes_in_checkpoint(&self) -> u64 {
        let latest = self.scratch.names("state/checkpoints").pop().unwrap();
        let manifest = self
            .scratch
            .text(&format!("state/checkpoints/{latest}/manifest"));
        // A checkpoint may be removed or renamed between the two reads.
        let Some((_, json)) = manifest.split_once('\n') else {
            return u64::MAX;
        };
        let Ok(manifest) = serde_json::from_str::<Value>(json) else {
            return u64::MAX;
        };
        let files = manifest["operators"]["bulk"]["parts"][0]["files"].as_array();
        let sizes = files
            .into_iter()
            .flatten()
            .map(|file| file["bytes"].as_u64().unwrap());
        sizes.sum()
    }

    fn bytes_on_disk(&self) -> u64 {
        let size = |name: &String| {
            let file = self.scratch.path("state/keyed").join(name);
            file.metadata().map_or(0, |file| file.len())
        };
        self.scratch.names("state/keyed").iter().map(size).sum()
    }
}

#[test]
fn a_checkpoint_writes_the_entries_that_changed_whatever_the_size_of_the_map() {
    let bytes_for_ten_more = |size: u32| {
        let mut hot = HotKey::new(true);
        let whole = hot.run(0, Bulk::Write(0, size), size as usize);
        assert!(whole > u64::from(size) * 200);
        hot.run(1, Bulk::Write(size, size + 10), size as usize + 10)
    };
    let small = bytes_for_ten_more(10);
    let large = bytes_for_ten_more(50_000);
    assert!(large < small * 5 / 4, "{large} against {small}");
}

#[test]
fn expired_entries_leave_the_memory() {
    let mut hot = HotKey::new(false);
    hot.run(0, Bulk::Write(0, 5000), 5000);
    let full = hot.run(500, Bulk::Write(5000, 5010), 5010);
    let rest = hot.run(1000, Bulk::Nothing, 10);
    let none = hot.run(1500, Bulk::Nothing, 0);
    assert!(
        full > 1_000_000 && rest < 5000 && none < 1000,
        "{full}, {rest}, {none}"
    );
}

#[test]
fn expired_and_cleared_entries_leave_the_disk() {
    for (time, bulk, left) in [(1000, Bulk::Nothing, 10), (600, Bulk::Clear, 0)] {
        let mut hot = HotKey::new(true);
        hot.run(0, Bulk::Write(0, 5000), 5000);
        hot.run(500, Bulk::Write(5000, 5010), 5010);
        assert!(hot.bytes_on_disk() > 1_000_000);
        // What is deleted must be remembered from one run to the next.
        hot.run(time, bulk, left);

        // The files go once a merge has ended, and no checkpoint that is kept lists them.
        wait_until("the disk is freed", || {
            let handle = hot.start(time, Bulk::Nothing, ms(5), left);
            wait_until("the latest checkpoint has the merge", || {
                hot.bytes_in_checkpoint() < 50_000
            });
            stop(handle);
            hot.bytes_on_disk() < 50_000
        });
    }
}

/// Notes each word. A second after a question, it emits all words that it then knows.
struct Remember;

const WORDS: MapState<String, ()> =
    MapState::new("words").time_to_live(TimeDomain::Processing, Duration::from_secs(10));

impl CoProcess<(), String, ()> for Remember {
    type State = ();
    type Output = String;

    fn on_left(&self, word: String, cx: &mut ProcessContext<'_, (), (), String>) {
        if !cx.map(WORDS).contains_key(word.as_str()) {
            cx.emit(format!("new: {word}"));
        }
        cx.map(WORDS).insert(&word, &());
    }

    fn on_right(&self, _: (), cx: &mut ProcessContext<'_, (), (), String>) {
        cx.set_timer(TimeDomain::Processing, cx.now() + ms(1000));
    }

    fn on_timer(&self, _: TimeDomain, _: Timestamp, cx: &mut ProcessContext<'_, (), (), String>) {
        for (word, ()) in cx.map(WORDS).iter() {
            cx.emit(word);
        }
    }
}

#[test]
fn entries_expire_by_the_wall_clock_and_a_write_renews_one() {
    let test = TestKit::default();
    let (say, words) = test.input::<String>("words");
    let (ask, questions) = test.input::<()>("questions");
    let both = words
        .key_by(|_| ())
        .connect(questions.key_by(|_| ()).with_map(WORDS));
    let out = test.output("out", both.co_process("remember", Remember));

    say.send_all(["b", "a"].map(String::from));
    test.advance(ms(6000));
    say.send_all(["c", "b"].map(String::from));
    assert_eq!(out.take(), ["new: b", "new: a", "new: c"]);

    for known in [&["a", "b", "c"][..], &["b", "c"], &[]] {
        ask.send(());
        test.advance(ms(5000));
        assert_eq!(out.take(), known);
    }
}

/// Emits the thread that it runs on.
struct WhichThread;

fn this_thread() -> String {
    format!("{:?}", std::thread::current().id())
}

impl Process<u32, u32> for WhichThread {
    type State = ();
    type Output = String;

    fn on_record(&self, _: u32, cx: &mut ProcessContext<'_, u32, (), String>) {
        cx.emit(this_thread());
    }
}

#[test]
fn only_an_operator_with_entries_on_disk_has_threads_to_itself() {
    for is_on_disk in [false, true] {
        let pipeline = Pipeline::new("threads").parallelism(3);
        let keyed = pipeline
            .source("in", items(0..200))
            .key_by(|number| *number);
        let keyed = if is_on_disk { keyed.on_disk() } else { keyed };
        let threads = keyed
            .with_map(TEXTS)
            .process("which", WhichThread)
            .map(|own| (own, this_thread()))
            .collect("out");
        pipeline.run().unwrap();

        let (own, others): (BTreeSet<_>, BTreeSet<_>) = threads.take().into_iter().unzip();
        assert_eq!(own.is_disjoint(&others), is_on_disk);
        assert!(!is_on_disk || own.len() == 3);
    }
}

/// Input for the app `visits`.
fn visits(range: std::ops::Range<u32>) -> String {
    let visit = |n: u32| json!({ "user": n % 7, "page": n % 150 }).to_string() + "\n";
    range.map(visit).collect()
}

/// What `visits` writes for that input, from its start.
fn expected_visits(count: u32) -> Vec<String> {
    let row = |n: u32| {
        let pages = (n / 7 + 1).min(150);
        format!(
            r#"{{"user":{},"views":{},"pages":{pages}}}"#,
            n % 7,
            n / 1050 + 1
        )
    };
    sorted((0..count).map(row))
}

fn assert_visits(out: String, count: u32) {
    let rows = sorted(out.lines().map(String::from));
    assert_same(&rows, &expected_visits(count), "visits");
}

#[test]
fn entries_on_disk_survive_kills_and_rescaling() {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", visits(0..6000));
    let command = "run visits --in in.jsonl --out out.jsonl --state-on-disk --state-memory 200kB";
    kill_repeatedly(&scratch, command, 6000);
    assert_visits(scratch.text("out.jsonl"), 6000);
}

#[test]
fn in_a_cluster_entries_follow_their_actors_and_can_be_queried() {
    let mut cluster = Cluster::of_three(false);
    cluster.write("in.jsonl", visits(0..1050));
    let params = json!({
        "in": "in.jsonl",
        "out": "out.jsonl",
        "follow": true,
        "state_on_disk": true,
        "checkpoint_interval": "200ms",
    });
    cluster.submit("visits", "visits", 3, params);
    let await_rows = |cluster: &Cluster, count: usize| {
        wait_until("the rows are out", || {
            cluster.text("out.jsonl").lines().count() == count
        });
    };
    await_rows(&cluster, 1050);
    cluster.await_at(0, "/pipelines/visits/checkpoints", "one is taken", |all| {
        all.as_array().is_some_and(|all| !all.is_empty())
    });

    let victim = others(cluster.leader())[0];
    cluster.kill(victim);
    cluster.await_spread("visits", &others(victim));
    cluster.append("in.jsonl", visits(1050..2100));
    await_rows(&cluster, 2100);
    assert_visits(cluster.text("out.jsonl"), 2100);

    let node = &cluster.nodes[others(victim)[0]];
    let first_pages: Vec<_> = (0..100).map(|page| [page, 2]).collect();
    assert_eq!(
        node.get("/pipelines/visits/state/visits/6"),
        json!({
            "state": null,
            "maps": { "views": { "len": 150, "entries": first_pages } },
            "lists": { "recent": { "len": 2, "entries": [142, 149] } },
        })
    );
    node.call("GET /pipelines/visits/state/visits/7", Value::Null, 404);
}
