//! Tests of the watermark aligner, which poll its futures by hand.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Wake, Waker},
};

use futures_util::FutureExt;
use parking_lot::Mutex;

use super::{
    IdlePartition, SequenceWatermarks, SourceEvent, SourceProgress, WatermarkAligner,
    partition_times::MAX_BYTES_AHEAD,
};
use crate::base::NO_TIME;

/// How far the watermark of every source in these tests is behind its newest time.
const DELAY: i64 = 10;

/// A source that numbers its own events.
struct TestSource {
    progress: SourceProgress,
    next_sequence: u64,
}

impl TestSource {
    /// A source of a group of its own.
    fn alone(partitions: u32) -> Self {
        Self::in_group(&Arc::default(), partitions)
    }

    fn in_group(aligner: &Arc<WatermarkAligner>, partitions: u32) -> Self {
        Self::open(aligner.add_source(DELAY, false, None), partitions)
    }

    fn open(progress: SourceProgress, partitions: u32) -> Self {
        for partition in 0..partitions {
            progress.add_partition(partition, NO_TIME);
        }
        progress.open(NO_TIME);
        Self {
            progress,
            next_sequence: 0,
        }
    }

    fn announce(&mut self, event: SourceEvent) -> u64 {
        let sequence = self.next_sequence;
        self.next_sequence += 1;
        self.progress.announce(sequence, event);
        sequence
    }

    /// Announces and reports an event, and returns the watermark after it.
    fn send(&mut self, event: SourceEvent, newest: i64) -> i64 {
        let sequence = self.announce(event);
        let answer = ready(self.progress.watermarks(sequence, Some(newest)));
        answer.watermark_after.unwrap()
    }

    fn send_records(&mut self, partition: u32, newest: i64) -> i64 {
        self.send(records(partition, 1), newest)
    }

    /// Sends a batch that pauses its partition for as long as it is ahead.
    fn send_large_batch(&mut self, partition: u32, newest: i64) {
        self.send(records(partition, MAX_BYTES_AHEAD + 1), newest);
    }

    fn send_idle(&mut self, partition: u32, silent_millis: i64) -> i64 {
        self.send(idle(partition, silent_millis), NO_TIME)
    }

    fn close(&mut self, partition: u32) -> i64 {
        self.send(SourceEvent::Closed { partition }, NO_TIME)
    }

    fn may_read(&self, waker: &Waker) -> bool {
        let cx = Context::from_waker(waker);
        self.progress.poll_may_read(&cx).is_ready()
    }
}

fn records(partition: u32, bytes: usize) -> SourceEvent {
    SourceEvent::Records { partition, bytes }
}

fn idle(partition: u32, silent_millis: i64) -> SourceEvent {
    SourceEvent::Idle(vec![IdlePartition {
        partition,
        silent_millis,
    }])
}

#[track_caller]
fn ready<F: Future>(future: F) -> F::Output {
    future.now_or_never().expect("the answer is not ready")
}

/// A waker that remembers whether it was woken.
#[derive(Default)]
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl WakeFlag {
    fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// A [`SequenceWatermarks`] of a reported sequence number, in a form that can be compared.
#[derive(Debug, PartialEq)]
struct Answer {
    newest_before: i64,
    watermark_before: i64,
    watermark_after: i64,
}

impl From<SequenceWatermarks> for Answer {
    fn from(watermarks: SequenceWatermarks) -> Self {
        Self {
            newest_before: watermarks.start.newest,
            watermark_before: watermarks.start.watermark,
            watermark_after: watermarks.watermark_after.unwrap(),
        }
    }
}

#[test]
fn the_newest_time_before_a_sequence_number_is_the_same_in_every_order_of_reports() {
    let times = [100, 300, 200];
    for order in [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ] {
        let mut source = TestSource::alone(1);
        for _ in times {
            source.announce(records(0, 1));
        }

        let mut requests = BTreeMap::new();
        for index in order {
            let request = source.progress.watermarks(index as u64, Some(times[index]));
            requests.insert(index, request);
        }

        let newest_before: Vec<_> = requests
            .into_values()
            .map(|request| ready(request).start.newest)
            .collect();
        assert_eq!(newest_before, [NO_TIME, 100, 300], "order {order:?}");
    }
}

#[test]
fn an_answer_waits_for_all_earlier_reports_and_is_woken_by_the_last() {
    let mut source = TestSource::alone(1);
    let first = source.announce(records(0, 1));
    let second = source.announce(records(0, 1));

    let woken = Arc::new(WakeFlag::default());
    let waker = Waker::from(woken.clone());
    let mut request = pin!(source.progress.watermarks(second, Some(200)));
    assert!(
        request
            .poll_unpin(&mut Context::from_waker(&waker))
            .is_pending()
    );
    assert!(!woken.is_set());

    // A report counts although its own answer is never awaited.
    drop(source.progress.watermarks(first, Some(100)));
    assert!(woken.is_set());
    let expected = Answer {
        newest_before: 100,
        watermark_before: 100 - DELAY,
        watermark_after: 200 - DELAY,
    };
    assert_eq!(Answer::from(ready(request)), expected);
}

#[test]
fn a_request_without_a_report_learns_the_start_and_resolves_nothing() {
    let mut source = TestSource::alone(1);
    source.send_records(0, 100);
    let sequence = source.announce(records(0, 1));

    let partial = ready(source.progress.watermarks(sequence, None));
    assert_eq!(partial.start.newest, 100);
    assert_eq!(partial.watermark_after, None);
    assert!(source.progress.snapshot_after(2).now_or_never().is_none());

    let whole = ready(source.progress.watermarks(sequence, Some(200)));
    assert_eq!(whole.start.newest, 100);
    assert_eq!(whole.watermark_after, Some(200 - DELAY));
    assert_eq!(ready(source.progress.snapshot_after(2)).newest[&0], 200);
}

#[test]
fn the_watermark_follows_the_slowest_partition() {
    let mut source = TestSource::alone(2);
    assert_eq!(source.send_records(0, 500), NO_TIME);
    assert_eq!(source.send_records(1, 100), 100 - DELAY);
    assert_eq!(source.progress.slowest_partition(), Some(1));

    assert_eq!(source.send_records(1, 900), 500 - DELAY);
    assert_eq!(source.progress.slowest_partition(), Some(0));
}

#[test]
fn a_restored_watermark_does_not_go_back_for_a_new_partition() {
    let mut source = TestSource::alone(0);
    source.progress.add_partition(0, 500);
    source.progress.open(490);
    source.progress.add_partition(1, NO_TIME);

    assert_eq!(source.send_records(1, 100), 490);
    assert_eq!(source.send_records(1, 900), 490);
    assert_eq!(source.send_records(0, 600), 600 - DELAY);
}

#[test]
fn an_idle_partition_holds_nothing_back_until_its_next_record() {
    let mut source = TestSource::alone(2);
    source.send_records(0, 500);
    source.send_records(1, 100);
    assert_eq!(source.send_idle(1, 50), 500 - DELAY);

    assert_eq!(source.send_records(1, 200), 500 - DELAY);
    assert_eq!(source.send_records(0, 900), 500 - DELAY);
}

#[test]
fn an_idle_source_follows_the_others_and_an_idle_group_follows_the_clock() {
    let aligner = Arc::default();
    let mut quiet = TestSource::in_group(&aligner, 1);
    let mut busy = TestSource::in_group(&aligner, 1);
    quiet.send_records(0, 100);
    busy.send_records(0, 500);
    assert_eq!(quiet.send_idle(0, 1000), 500 - DELAY);

    // The quiet source's time is extrapolated furthest: 100 + 1000 against 500 + 50.
    assert_eq!(busy.send_idle(0, 50), 1100 - DELAY);
}

#[test]
fn a_partition_that_never_had_a_record_is_not_extrapolated() {
    let mut source = TestSource::alone(1);
    assert_eq!(source.send_idle(0, 1000), NO_TIME);
}

#[test]
fn a_partition_is_paused_while_too_many_of_its_bytes_are_ahead() {
    let mut source = TestSource::alone(2);
    source.send_records(1, 100);
    source.send(records(0, MAX_BYTES_AHEAD), 500);
    assert!(source.progress.paused_partitions().is_empty());

    source.send_records(0, 600);
    assert_eq!(source.progress.paused_partitions(), [0]);
    assert!(source.may_read(Waker::noop()));

    source.send_records(1, 499);
    assert_eq!(source.progress.paused_partitions(), [0]);
    source.send_records(1, 500);
    assert!(source.progress.paused_partitions().is_empty());
}

#[test]
fn the_slowest_partition_is_never_paused() {
    let mut source = TestSource::alone(2);
    source.send_large_batch(0, 500);
    source.send_large_batch(1, 100);
    assert_eq!(source.progress.paused_partitions(), [0]);
}

#[test]
fn a_source_that_has_not_opened_holds_the_others_back() {
    let aligner = Arc::default();
    let mut early = TestSource::in_group(&aligner, 1);
    let late = aligner.add_source(DELAY, false, None);
    early.send_large_batch(0, 500);
    assert_eq!(early.progress.paused_partitions(), [0]);

    late.add_partition(0, 900);
    assert_eq!(early.progress.paused_partitions(), [0]);
    late.open(NO_TIME);
    assert!(early.progress.paused_partitions().is_empty());
}

#[test]
fn a_closed_partition_holds_the_watermark_back_until_its_end_is_resolved() {
    let mut source = TestSource::alone(2);
    source.send_records(0, 500);
    source.send_records(1, 100);

    let end = source.announce(SourceEvent::Closed { partition: 1 });
    assert_eq!(source.progress.slowest_partition(), Some(0));
    assert_eq!(
        ready(source.progress.snapshot_after(end)).watermark,
        100 - DELAY
    );

    let answer = ready(source.progress.watermarks(end, Some(NO_TIME)));
    assert_eq!(answer.watermark_after, Some(500 - DELAY));
}

#[test]
fn the_end_of_a_source_wakes_the_others_and_leaves_its_own_watermark() {
    let aligner = Arc::default();
    let mut slow = TestSource::in_group(&aligner, 1);
    let mut fast = TestSource::in_group(&aligner, 1);
    slow.send_records(0, 100);
    fast.send_large_batch(0, 500);

    let woken = Arc::new(WakeFlag::default());
    assert!(!fast.may_read(&Waker::from(woken.clone())));
    slow.send_records(0, 200);
    assert!(!woken.is_set());

    assert_eq!(slow.close(0), 200 - DELAY);
    assert!(woken.is_set());
    assert!(fast.may_read(Waker::noop()));
}

#[test]
fn a_source_on_another_node_holds_back_by_the_progress_that_it_has_sent() {
    let sent = Arc::new(Mutex::new(Vec::new()));
    let broadcaster = Box::new({
        let sent = sent.clone();
        move |progress| sent.lock().push(progress)
    });
    let other_node = Arc::new(WatermarkAligner::default());
    let mut remote = TestSource::open(other_node.add_source(DELAY, false, Some(broadcaster)), 1);
    remote.send_records(0, 100);
    remote.send_records(0, 50);
    remote.send_records(0, 500);
    let [behind, caught_up] = sent.lock()[..] else {
        panic!("only the two changes of progress should have been sent");
    };

    let this_node = Arc::default();
    let mut local = TestSource::in_group(&this_node, 1);
    let mirror = this_node.add_source(DELAY, true, None);
    local.send_large_batch(0, 500);
    mirror.receive_remote(behind);
    assert_eq!(local.progress.paused_partitions(), [0]);
    mirror.receive_remote(caught_up);
    assert!(local.progress.paused_partitions().is_empty());
}

/// One reader that goes through a source's events in order, with no indexes.
struct SequentialModel {
    partitions: BTreeMap<u32, ModelPartition>,
    watermark: i64,
}

struct ModelPartition {
    newest: i64,
    silent_millis: Option<i64>,
    /// The newest time after each batch that is ahead of the slowest partition, and its size.
    ahead: Vec<(i64, usize)>,
}

impl SequentialModel {
    fn new(partitions: u32) -> Self {
        let unread = || ModelPartition {
            newest: NO_TIME,
            silent_millis: None,
            ahead: Vec::new(),
        };
        Self {
            partitions: (0..partitions).map(|id| (id, unread())).collect(),
            watermark: NO_TIME,
        }
    }

    fn apply(&mut self, event: &SourceEvent, newest: i64) -> Answer {
        let mut newest_before = NO_TIME;
        match event {
            SourceEvent::Records { partition, bytes } => {
                let partition = self.partitions.get_mut(partition).unwrap();
                newest_before = partition.newest;
                partition.newest = newest_before.max(newest);
                partition.silent_millis = None;
                partition.ahead.push((partition.newest, *bytes));
            }
            SourceEvent::Closed { partition } => {
                self.partitions.remove(partition);
            }
            SourceEvent::Idle(partitions) => {
                for idle in partitions {
                    let partition = self.partitions.get_mut(&idle.partition).unwrap();
                    partition.silent_millis = Some(idle.silent_millis);
                }
            }
        }

        let watermark_before = self.watermark;
        if let Some(time) = self.slowest_time().or(self.extrapolated_time()) {
            self.watermark = watermark_before.max(time.saturating_sub(DELAY));
        }
        Answer {
            newest_before,
            watermark_before,
            watermark_after: self.watermark,
        }
    }

    fn slowest_time(&self) -> Option<i64> {
        self.partitions
            .values()
            .filter(|partition| partition.silent_millis.is_none())
            .map(|partition| partition.newest)
            .min()
    }

    fn extrapolated_time(&self) -> Option<i64> {
        self.partitions
            .values()
            .filter(|partition| partition.newest != NO_TIME)
            .filter_map(|partition| Some(partition.newest + partition.silent_millis?))
            .max()
    }

    /// Forgets the batches that are no longer ahead, and returns the paused partitions.
    fn release_paused(&mut self) -> Vec<u32> {
        let slowest = self.slowest_time().unwrap_or(i64::MAX);
        let mut paused = Vec::new();
        for (id, partition) in &mut self.partitions {
            partition.ahead.retain(|(time, _)| *time > slowest);
            let bytes: usize = partition.ahead.iter().map(|(_, bytes)| bytes).sum();
            if bytes > MAX_BYTES_AHEAD {
                paused.push(*id);
            }
        }
        paused
    }

    /// An event of an open partition. The last partition is never closed.
    fn random_event(&self, random: &mut fastrand::Rng) -> SourceEvent {
        let partition = *random.choice(self.partitions.keys()).unwrap();
        match random.u32(..100) {
            0 if self.partitions.len() > 1 => SourceEvent::Closed { partition },
            1..15 => idle(partition, random.i64(0..300)),
            _ => records(partition, random.usize(..MAX_BYTES_AHEAD)),
        }
    }
}

const SEEDS: u64 = 50;
const EVENTS: i64 = 200;

/// An event time that rises with `step`, and is out of order by up to 50 steps.
fn random_time(random: &mut fastrand::Rng, step: i64) -> i64 {
    step * 10 + random.i64(0..500)
}

#[test]
fn reports_in_random_order_get_the_answers_of_a_sequential_reader() {
    for seed in 0..SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let partitions = random.u32(1..6);
        let mut model = SequentialModel::new(partitions);
        let mut source = TestSource::alone(partitions);

        let mut expected = Vec::new();
        let mut unreported = Vec::new();
        let mut requests = BTreeMap::new();
        for step in 0..EVENTS {
            let event = model.random_event(&mut random);
            let newest = random_time(&mut random, step);
            expected.push(model.apply(&event, newest));
            unreported.push((source.announce(event), newest));

            let is_last = step == EVENTS - 1;
            random.shuffle(&mut unreported);
            while (is_last || random.bool())
                && let Some((sequence, newest)) = unreported.pop()
            {
                requests.insert(sequence, source.progress.watermarks(sequence, Some(newest)));
            }
        }

        let answers: Vec<_> = requests
            .into_values()
            .map(|request| Answer::from(ready(request)))
            .collect();
        assert_eq!(answers, expected, "seed {seed}");
    }
}

#[test]
fn random_events_pause_the_partitions_that_a_sequential_reader_would() {
    let mut pauses = 0;
    for seed in 0..SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let partitions = random.u32(2..6);
        let mut model = SequentialModel::new(partitions);
        let mut source = TestSource::alone(partitions);

        for step in 0..EVENTS {
            let event = model.random_event(&mut random);
            let newest = random_time(&mut random, step);
            model.apply(&event, newest);
            source.send(event, newest);

            let expected = model.release_paused();
            assert_eq!(
                source.progress.paused_partitions(),
                expected,
                "seed {seed}, step {step}"
            );
            pauses += expected.len();
        }
    }
    assert!(pauses > 0, "no random case paused a partition");
}
