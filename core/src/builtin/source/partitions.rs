//! A source's open partitions: the offset that each has reached, and which of them have gone idle.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    base::{END_OF_TIME, NO_TIME},
    data::Stamp,
    operator::{Context, IdlePartition, SourceProgress},
};

/// The next offset and the newest event time of each partition, as a checkpoint holds them. They
/// are a pair because they are stored without field names.
pub(super) type SavedPartitions = BTreeMap<String, (u64, i64)>;

const FIRST_OFFSET: u64 = 1;

pub(super) struct Partitions {
    open: BTreeMap<String, Partition>,
    /// The names of the open partitions, by id.
    names: foldhash::HashMap<u32, Arc<str>>,
    /// The partition that the next records belong to.
    pub(super) current: String,
    /// Whether the partitions are those of a history, which are never idle.
    pub(super) is_reading_history: bool,
    source_progress: Option<SourceProgress>,
    /// `None` if partitions never go idle.
    idleness: Option<Idleness>,
}

struct Partition {
    id: u32,
    next_offset: u64,
    /// The value of [`Idleness::listened`] when the partition last gave records.
    last_active: Duration,
    /// Whether the source has named it in [`Outbox::behind`](super::Outbox::behind).
    is_behind: bool,
}

/// The clock by which partitions go idle. Silence counts only while a read is waiting, not while
/// the source waits for credit, is paused or reconnects.
struct Idleness {
    timeout: Duration,
    /// The time that the completed reads have waited, in all.
    listened: Duration,
    /// When the read under way began.
    listening_since: Option<Instant>,
    /// When to look for idle partitions again, in epoch milliseconds.
    next_check: i64,
}

impl Idleness {
    /// The time that reads have waited, up to this moment.
    fn listened(&self) -> Duration {
        match self.listening_since {
            Some(since) => self.listened + Instant::now().saturating_duration_since(since),
            None => self.listened,
        }
    }
}

impl Partitions {
    pub(super) fn new(
        source_progress: Option<SourceProgress>,
        idle_timeout: Option<Duration>,
    ) -> Self {
        let idleness = |timeout| Idleness {
            timeout,
            listened: Duration::ZERO,
            listening_since: None,
            next_check: 0,
        };
        Self {
            open: BTreeMap::new(),
            names: foldhash::HashMap::default(),
            current: String::new(),
            is_reading_history: false,
            source_progress,
            idleness: idle_timeout.map(idleness),
        }
    }

    /// Opens the partitions of a checkpoint, in which `current` was the current one, and those that
    /// the source names now.
    pub(super) fn restore(
        &mut self,
        mut saved: SavedPartitions,
        mut current: String,
        named: &[String],
        cx: &Context,
    ) {
        follow_renames(&mut saved, &mut current, named);
        // The end of input has closed every partition, the current one too.
        if saved.is_empty() {
            return self.open_first(named, cx);
        }
        self.current = current;
        for (name, (next_offset, newest)) in saved {
            self.add_at(&name, next_offset, newest, cx);
        }
        for name in named {
            self.add(name, cx);
        }
    }

    /// Opens the partitions with which an input begins. Until the source names one, its id stands
    /// in.
    pub(super) fn open_first(&mut self, named: &[String], cx: &Context) {
        let current = named.first().map_or(cx.id(), String::as_str);
        self.add(current, cx);
        self.current = current.to_owned();
        for name in named {
            self.add(name, cx);
        }
    }

    /// The state for a checkpoint. `newest` has the newest event times, by partition id.
    pub(super) fn save(&self, newest: &BTreeMap<u32, i64>) -> SavedPartitions {
        let mut saved = SavedPartitions::new();
        for (name, partition) in &self.open {
            let newest = newest.get(&partition.id).copied().unwrap_or(NO_TIME);
            saved.insert(name.clone(), (partition.next_offset, newest));
        }
        saved
    }

    /// Opens a partition, unless it is open.
    pub(super) fn add(&mut self, name: &str, cx: &Context) {
        self.add_at(name, FIRST_OFFSET, NO_TIME, cx);
    }

    fn add_at(&mut self, name: &str, next_offset: u64, newest: i64, cx: &Context) {
        if self.open.contains_key(name) {
            return;
        }
        let partition_id = cx.partition_id(name);
        self.names.insert(partition_id, name.into());
        self.open.insert(
            name.to_owned(),
            Partition {
                id: partition_id,
                next_offset,
                last_active: self.listened(),
                is_behind: false,
            },
        );
        if let Some(source_progress) = &self.source_progress {
            source_progress.add_partition(partition_id, newest);
        }
    }

    /// Closes a partition, and returns its id if it was open.
    pub(super) fn remove(&mut self, name: &str) -> Option<u32> {
        let partition_id = self.open.remove(name)?.id;
        self.names.remove(&partition_id);
        Some(partition_id)
    }

    pub(super) fn count(&self) -> usize {
        self.open.len()
    }

    pub(super) fn first_name(&self) -> Option<String> {
        self.open.keys().next().cloned()
    }

    /// Whether the partition is open and has given no records.
    pub(super) fn is_unused(&self, name: &str) -> bool {
        self.open
            .get(name)
            .is_some_and(|partition| partition.next_offset == FIRST_OFFSET)
    }

    /// Sets the offset of the current partition's next record.
    pub(super) fn seek(&mut self, offset: u64) {
        if let Some(current) = self.open.get_mut(&self.current) {
            current.next_offset = offset;
        }
    }

    /// Counts records of the current partition. Returns the partition's id, and the stamp of the
    /// first of the records.
    pub(super) fn advance(
        &mut self,
        count: u64,
        read_at: i64,
        cx: &Context,
    ) -> Option<(u32, Stamp)> {
        let last_active = self.listened();
        if !self.open.contains_key(&self.current) {
            self.add(&self.current.clone(), cx);
        }
        let partition = self.open.get_mut(&self.current)?;
        let first = Stamp::read_at(read_at, partition.id, partition.next_offset);
        partition.next_offset += count;
        partition.last_active = last_active;
        Some((partition.id, first))
    }

    /// The partitions that watermark alignment holds back.
    pub(super) fn paused(&self) -> foldhash::HashSet<Arc<str>> {
        let paused_ids = match &self.source_progress {
            Some(progress) if self.open.len() > 1 => progress.paused_partitions(),
            _ => Default::default(),
        };
        paused_ids
            .iter()
            .filter_map(|partition_id| self.names.get(partition_id).cloned())
            .collect()
    }

    /// The partition that is furthest behind in event time.
    pub(super) fn slowest(&self) -> Option<Arc<str>> {
        let partition_id = self.source_progress.as_ref()?.slowest_partition()?;
        self.names.get(&partition_id).cloned()
    }

    /// Notes that these partitions have records that are not read yet, and so are not idle.
    pub(super) fn set_behind(&mut self, behind: Vec<String>) {
        let behind = BTreeSet::from_iter(behind);
        for (name, partition) in &mut self.open {
            partition.is_behind = behind.contains(name);
        }
    }

    pub(super) fn disable_idleness(&mut self) {
        self.idleness = None;
    }

    fn listened(&self) -> Duration {
        self.idleness
            .as_ref()
            .map_or(Duration::ZERO, Idleness::listened)
    }

    /// Starts the idleness clock for a read that begins at this time, or now if that is later.
    pub(super) fn start_listening(&mut self, at: Instant) {
        if let Some(idleness) = &mut self.idleness {
            idleness.listening_since = Some(at.max(Instant::now()));
        }
    }

    pub(super) fn stop_listening(&mut self) {
        if let Some(idleness) = &mut self.idleness {
            idleness.listened = idleness.listened();
            idleness.listening_since = None;
        }
    }

    pub(super) fn next_idle_check(&self) -> i64 {
        self.idleness
            .as_ref()
            .map_or(END_OF_TIME, |idleness| idleness.next_check)
    }

    /// The partitions that have been silent for the idle timeout.
    pub(super) fn check_idle(&mut self, now: i64, cx: &Context) -> Vec<IdlePartition> {
        let Some(idleness) = &mut self.idleness else {
            return Vec::new();
        };
        let Some(source_progress) = &self.source_progress else {
            return Vec::new();
        };
        let check_interval = (idleness.timeout.as_millis() / 2).clamp(1, 100);
        idleness.next_check = now + check_interval as i64;

        let listened = idleness.listened();
        let paused = source_progress.paused_partitions();
        let is_reconnecting = cx.metrics().outage.lock().is_some();
        let mut idle = Vec::new();
        for partition in self.open.values_mut() {
            let is_paused = paused.binary_search(&partition.id).is_ok();
            if is_reconnecting || self.is_reading_history || partition.is_behind || is_paused {
                partition.last_active = listened;
                continue;
            }

            let silence = listened - partition.last_active;
            if silence >= idleness.timeout {
                idle.push(IdlePartition {
                    partition: partition.id,
                    silent_millis: silence.as_millis() as i64,
                });
            }
        }
        idle
    }
}

/// If a source names as many partitions as before and none has its old name, they have moved, as a
/// file or a folder can, and are taken in order of name.
fn follow_renames(saved: &mut SavedPartitions, current: &mut String, names: &[String]) {
    if names.len() != saved.len() || names.iter().any(|name| saved.contains_key(name)) {
        return;
    }
    let mut names = names.to_vec();
    names.sort();
    if let Some(index) = saved.keys().position(|name| name == current) {
        current.clone_from(&names[index]);
    }
    *saved = names.into_iter().zip(saved.values().copied()).collect();
}
