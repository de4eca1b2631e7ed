//! Tests of the tree, with its files in a temporary folder and no pipeline around it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use fastrand::Rng;
use serde_json::json;
use tejo_core::{
    Result,
    engine::{END_OF_TIME, NO_TIME, decode, encode},
};
use tempfile::TempDir;

use super::{
    buffer::EntryBuffer,
    compaction::{Retention, ValueCreatedAt},
    entry::{self, Timer},
    file::{FileHandle, FileStore},
    run,
    tree::{LsmTree, TreeManifest, TreeMemory},
};
use crate::keyed::time::{DueTimes, PerDomain, TimeDomain};

const ALL_GROUPS: Range<u16> = 0..1024;

const KEEP_ALL: Retention = Retention {
    timer_floors: PerDomain {
        event: NO_TIME,
        processing: NO_TIME,
    },
    oldest_creation: NO_TIME,
};

const NEVER_EXPIRES: ValueCreatedAt = |_| None;

struct TempFiles {
    folder: TempDir,
    next_number: AtomicU64,
}

impl TempFiles {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            folder: tempfile::tempdir().unwrap(),
            next_number: AtomicU64::new(0),
        })
    }

    fn tree(self: &Arc<Self>, groups: Range<u16>, created_at: ValueCreatedAt) -> LsmTree {
        let memory = TreeMemory {
            indexes: 1 << 20,
            block_cache: 1 << 16,
        };
        LsmTree::new(self.clone(), groups, memory, created_at)
    }
}

impl FileStore for TempFiles {
    fn create(&self) -> Result<FileHandle> {
        let number = self.next_number.fetch_add(1, Relaxed);
        Ok(self.open(&format!("{number}.sst")))
    }

    fn open(&self, name: &str) -> FileHandle {
        FileHandle {
            name: name.to_owned(),
            path: self.folder.path().join(name),
            file_ref: None,
        }
    }
}

fn group_of(key: u32) -> u16 {
    let mut entry_key = Vec::new();
    entry::encode_key(&mut entry_key, &key).unwrap();
    entry::group_of(&entry_key)
}

/// Writes one run of states with no timers. A state of `None` deletes its key.
async fn write(tree: &mut LsmTree, states: impl IntoIterator<Item = (u32, Option<i64>)>) {
    let mut buffer = EntryBuffer::default();
    for (key, state) in states {
        assert!(
            buffer
                .push_state(&key, state.as_ref(), DueTimes::NEVER)
                .unwrap()
        );
    }
    tree.write(buffer).await.unwrap();
}

/// Looks keys up, and returns those that have state.
async fn get(tree: &LsmTree, keys: Range<u32>) -> BTreeMap<u32, i64> {
    let mut buffer = EntryBuffer::default();
    for key in keys.clone() {
        assert!(buffer.push_key(&key).unwrap());
    }

    let mut found = BTreeMap::new();
    for (key, value) in keys.zip(tree.get(buffer).await.unwrap()) {
        if let Some(value) = value {
            let (_, state) = entry::decode_value(&value).unwrap();
            found.insert(key, state);
        }
    }
    found
}

/// Scans in small pages, so that going on from `next_key` is tested too.
async fn scan(
    tree: &LsmTree,
    from: &[u8],
    is_wanted: impl Fn(&[u8]) -> bool + Copy + Send + 'static,
) -> Vec<lsm_tree::InternalValue> {
    let mut entries = Vec::new();
    let mut next_key = Some(from.to_vec());
    while let Some(from) = next_key.filter(|key| is_wanted(key)) {
        let page = tree.scan(from, 37, is_wanted).await.unwrap();
        entries.extend(page.entries);
        next_key = page.next_key;
    }
    assert!(entries.is_sorted_by(|left, right| left.key.user_key < right.key.user_key));
    entries
}

async fn scan_states(tree: &LsmTree) -> BTreeMap<u32, i64> {
    let mut states = BTreeMap::new();
    for stored in scan(tree, entry::FIRST_STATE_KEY, entry::is_state_key).await {
        let key = entry::decode_key(&stored.key.user_key).unwrap();
        let (_, state) = entry::decode_value(&stored.value).unwrap();
        states.insert(key, state);
    }
    states
}

/// The time and key of each of the domain's timers from `time` on.
async fn scan_timers(tree: &LsmTree, domain: TimeDomain, time: i64) -> BTreeSet<(i64, u32)> {
    let from = Timer { domain, time }.key_prefix();
    let is_of_domain = move |key: &[u8]| Timer::of_key(key).is_some_and(|t| t.domain == domain);

    let mut timers = BTreeSet::new();
    for stored in scan(tree, &from, is_of_domain).await {
        let timer = Timer::of_key(&stored.key.user_key).unwrap();
        let key = entry::decode_key(&stored.key.user_key).unwrap();
        timers.insert((timer.time, key));
    }
    timers
}

/// Some instances of an operator, and a model of what their trees must hold.
struct ModelTest {
    rng: Rng,
    files: Arc<TempFiles>,
    instances: Vec<Instance>,
    states: BTreeMap<u32, i64>,
    /// The time and key of each timer at or after the floor.
    timers: PerDomain<BTreeSet<(i64, u32)>>,
    timer_floors: PerDomain<i64>,
}

struct Instance {
    groups: Range<u16>,
    tree: LsmTree,
}

impl ModelTest {
    const KEYS: Range<u32> = 0..200;

    fn new(seed: u64) -> Self {
        let files = TempFiles::new();
        let instance = Instance {
            groups: ALL_GROUPS,
            tree: files.tree(ALL_GROUPS, NEVER_EXPIRES),
        };
        Self {
            rng: Rng::with_seed(seed),
            files,
            instances: vec![instance],
            states: BTreeMap::new(),
            timers: PerDomain::from_fn(|_| BTreeSet::new()),
            timer_floors: PerDomain::from_fn(|_| -100),
        }
    }

    fn retention(&self) -> Retention {
        Retention {
            timer_floors: self.timer_floors,
            ..KEEP_ALL
        }
    }

    /// Has each instance flush a run that sets or deletes some of its keys.
    async fn flush(&mut self) {
        for instance in &mut self.instances {
            let mut buffer = EntryBuffer::default();
            for key in Self::KEYS {
                if !instance.groups.contains(&group_of(key)) || self.rng.u8(..5) > 0 {
                    continue;
                }

                let mut due = DueTimes::NEVER;
                if self.rng.u8(..3) == 0 {
                    self.states.remove(&key);
                } else {
                    self.states.insert(key, self.rng.i64(..));
                    for domain in TimeDomain::ALL {
                        if self.rng.u8(..4) == 0 {
                            due[domain] = self.timer_floors[domain] + self.rng.i64(0..50);
                            self.timers[domain].insert((due[domain], key));
                        }
                    }
                }
                assert!(buffer.push_state(&key, self.states.get(&key), due).unwrap());
            }
            instance.tree.write(buffer).await.unwrap();
        }
    }

    fn advance_time(&mut self) {
        for domain in TimeDomain::ALL {
            let floor = self.timer_floors[domain] + self.rng.i64(0..40);
            self.timer_floors[domain] = floor;
            self.timers[domain].retain(|(time, _)| *time >= floor);
        }
    }

    /// Starts compactions, and leaves them to run beside the next steps.
    async fn start_compactions(&mut self) {
        let retention = self.retention();
        for instance in &mut self.instances {
            instance.tree.compact(retention).await.unwrap();
        }
    }

    async fn finish_compactions(&mut self) {
        let retention = self.retention();
        for instance in &mut self.instances {
            instance.tree.compact_fully(retention).await.unwrap();
        }
    }

    /// Saves the lists of runs, and opens them with a random number of instances.
    async fn rescale(&mut self) {
        let mut checkpoint = Vec::new();
        for instance in self.instances.drain(..) {
            let mut saved = Vec::new();
            encode(&mut saved, &instance.tree.manifest(self.timer_floors)).unwrap();
            checkpoint.push(saved);
        }

        let count = self.rng.u16(1..=3);
        let first_group = |number: u16| number * ALL_GROUPS.end / count;
        for number in 0..count {
            let groups = first_group(number)..first_group(number + 1);
            let manifests: Vec<TreeManifest> = checkpoint
                .iter()
                .map(|saved| decode(&mut &saved[..]).unwrap())
                .collect();

            let mut tree = self.files.tree(groups.clone(), NEVER_EXPIRES);
            assert_eq!(tree.restore(manifests).await.unwrap(), self.timer_floors);
            self.instances.push(Instance { groups, tree });
        }
    }

    /// Each tree must hold exactly the model's states and timers of its own key groups.
    async fn check(&self, place: &str) {
        for Instance { groups, tree } in &self.instances {
            let is_own = |key: &u32| groups.contains(&group_of(*key));

            let mut states = self.states.clone();
            states.retain(|key, _| is_own(key));
            assert_eq!(get(tree, Self::KEYS).await, states, "{place}");
            assert_eq!(scan_states(tree).await, states, "{place}");

            for domain in TimeDomain::ALL {
                let mut timers = self.timers[domain].clone();
                timers.retain(|(_, key)| is_own(key));
                let found = scan_timers(tree, domain, self.timer_floors[domain]).await;
                assert_eq!(found, timers, "{place}");
            }
        }
    }
}

#[tokio::test]
async fn trees_match_a_model_through_flushes_compactions_and_rescales() {
    for seed in 0..6 {
        let mut test = ModelTest::new(seed);
        for step in 0..40 {
            match test.rng.u8(..10) {
                0 => test.advance_time(),
                1 => test.rescale().await,
                2 => test.start_compactions().await,
                3 => test.finish_compactions().await,
                _ => test.flush().await,
            }
            test.check(&format!("seed {seed}, step {step}")).await;
        }
    }
}

#[tokio::test]
async fn a_compaction_above_a_large_run_keeps_its_tombstones() {
    let mut tree = TempFiles::new().tree(ALL_GROUPS, NEVER_EXPIRES);
    write(&mut tree, (0..20_000).map(|key| (key, Some(i64::MAX)))).await;
    for key in 0..4 {
        write(&mut tree, [(key, None)]).await;
    }

    tree.compact_fully(KEEP_ALL).await.unwrap();
    assert_eq!(tree.runs().len(), 2);
    assert_eq!(get(&tree, 0..5).await, BTreeMap::from([(4, i64::MAX)]));
}

#[tokio::test]
async fn a_compaction_of_all_runs_drops_tombstones_and_past_timers() {
    let mut tree = TempFiles::new().tree(ALL_GROUPS, NEVER_EXPIRES);
    for (key, time) in [(1_u32, 9), (2, 10)] {
        let mut buffer = EntryBuffer::default();
        let due = DueTimes::at(TimeDomain::Event, time);
        assert!(buffer.push_state(&key, Some(&0), due).unwrap());
        tree.write(buffer).await.unwrap();
    }
    write(&mut tree, [(1, None)]).await;
    write(&mut tree, [(2, None)]).await;

    let mut retention = KEEP_ALL;
    retention.timer_floors.event = 10;
    tree.compact_fully(retention).await.unwrap();

    assert_eq!(run::newest_entries(tree.runs(), None).count(), 1);
    let timers = scan_timers(&tree, TimeDomain::Event, NO_TIME).await;
    assert_eq!(timers, BTreeSet::from([(10, 2)]));
}

/// For state that is nothing but its creation time.
fn state_is_creation_time(value: &[u8]) -> Option<i64> {
    let (_, state) = entry::decode_value(value).ok()?;
    Some(state)
}

#[tokio::test]
async fn a_run_is_rewritten_once_half_of_it_has_expired() {
    let mut tree = TempFiles::new().tree(ALL_GROUPS, state_is_creation_time);
    write(&mut tree, (0..100).map(|key| (key, Some(key.into())))).await;

    for (oldest_creation, keys_left) in [(40, 100), (60, 40), (100, 0)] {
        let retention = Retention {
            oldest_creation,
            ..KEEP_ALL
        };
        tree.compact_fully(retention).await.unwrap();
        assert_eq!(scan_states(&tree).await.len(), keys_left);
    }
    assert!(tree.is_empty());
}

#[tokio::test]
async fn the_stored_form_of_a_manifest_is_stable() {
    let mut tree = TempFiles::new().tree(ALL_GROUPS, state_is_creation_time);
    write(&mut tree, [(1, Some(10)), (2, Some(20))]).await;

    let manifest = tree.manifest(DueTimes::at(TimeDomain::Event, 5));
    let stored = json!({
        "runs": [{ "files": ["0.sst"], "groups": { "start": 0, "end": 1024 }, "born": [10, 20] }],
        "floors": [5, END_OF_TIME],
    });
    assert_eq!(serde_json::to_value(manifest).unwrap(), stored);
}

#[tokio::test]
async fn a_damaged_file_is_named_in_the_error() {
    let files = TempFiles::new();
    let mut tree = files.tree(ALL_GROUPS, NEVER_EXPIRES);
    write(&mut tree, [(1, Some(1))]).await;
    let manifest = tree.manifest(DueTimes::NEVER);
    std::fs::write(files.open("0.sst").path, [0; 256]).unwrap();

    let mut reopened = files.tree(ALL_GROUPS, NEVER_EXPIRES);
    let error = reopened.restore(vec![manifest]).await.unwrap_err();
    assert!(error.to_string().contains("0.sst is damaged"), "{error}");
}

#[test]
fn a_key_that_is_too_long_gets_no_entry() {
    let mut buffer = EntryBuffer::default();
    assert!(!buffer.push_key(&"k".repeat(entry::MAX_KEY_BYTES)).unwrap());
    assert!(buffer.push_key(&"short").unwrap());

    let keys: Vec<String> = buffer
        .keys()
        .map(|key| entry::decode_key(key).unwrap())
        .collect();
    assert_eq!(keys, ["short"]);
}
