//! Finds the commits that another writer has overwritten on S3, and makes them again. All of this
//! blocks.
//!
//! Some writers, such as Spark with its default log store, check that the next version does not
//! exist and then write it with no condition. If Tejo commits that version in between, its commit
//! is gone, while its data files are still there. So the log remembers its recent commits, and
//! looks at them again. An overwrite that no running pipeline saw leaves a gap in the numbers of
//! the pipeline's transactions, which the next start finds.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::{Duration, Instant},
};

use delta_kernel::{
    KernelError, SnapshotRef,
    arrow::{array::AsArray, datatypes::Int64Type},
    engine::arrow_data::ArrowEngineData,
    schema::{DataType, StructField, StructType},
};
use futures_util::TryStreamExt;
use object_store::{ObjectMeta, ObjectStoreExt};
use tejo_core::Result;

use super::{ATTEMPTS, Head, Log, commit_name};
use crate::{parquet::DataFile, stored::Transaction};

/// How long a commit is watched. It must outlast the other writer's upload of its own commit.
const WATCH: Duration = Duration::from_secs(600);
const MOST_WATCHED: usize = 256;

/// What a commit does to the table.
#[derive(Clone)]
pub(super) enum Change {
    Append(Transaction),
    Compaction {
        old: HashSet<String>,
        new: Vec<DataFile>,
    },
}

impl Change {
    /// The name of a file that it adds, which no other writer's commit has.
    fn own_file(&self) -> Option<&str> {
        let files = match self {
            Self::Append(transaction) => &transaction.files,
            Self::Compaction { new, .. } => new,
        };
        files.first()?.name.rsplit('/').next()
    }
}

#[derive(Clone)]
pub(super) struct Watched {
    version: u64,
    made_at: Instant,
    change: Change,
    /// The commit's file in the log, as it was when it was last found to be Tejo's own.
    confirmed: Option<ObjectMeta>,
}

/// The id under which a transaction that was made again is recorded, since the writer's own number
/// only rises.
fn restored_id(writer: &str, number: i64) -> String {
    format!("{writer}/{number}")
}

impl Log {
    /// Call this before each attempt to commit, because an attempt can succeed without an answer.
    /// In a folder, other writers commit by a rename that replaces nothing.
    pub(super) fn watch(&self, head: &mut Head, version: u64, change: Change) {
        if self.location.folder.is_some() || change.own_file().is_none() {
            return;
        }
        head.watched
            .retain(|watched| watched.change.own_file() != change.own_file());
        if head.watched.len() == MOST_WATCHED {
            head.watched.remove(0);
        }
        head.watched.push(Watched {
            version,
            made_at: Instant::now(),
            change,
            confirmed: None,
        });
    }

    /// The watched commits that are not in the log. It stops watching old ones that are.
    fn find_missing(&self, head: &mut Head) -> Result<Vec<Watched>> {
        let location = &self.location;
        let Some(first) = head.watched.iter().map(|watched| watched.version).min() else {
            return Ok(Vec::new());
        };
        let before_first = location.path(commit_name(first).trim_end_matches(".json"))?;
        let listing = location
            .store
            .list_with_offset(Some(&location.path("_delta_log")?), &before_first);
        let listed: HashMap<_, _> = location.wait(
            listing
                .map_ok(|file| (file.location.clone(), file))
                .try_collect(),
        )?;
        let mut missing = Vec::new();
        for watched in &mut head.watched {
            let file = listed.get(&location.path(&commit_name(watched.version))?);
            if file != watched.confirmed.as_ref() {
                watched.confirmed = None;
                if let Some((file, own_file)) = file.zip(watched.change.own_file()) {
                    let commit = location
                        .wait(async { location.store.get(&file.location).await?.bytes().await })?;
                    watched.confirmed =
                        memchr::memmem::find(&commit, own_file.as_bytes()).map(|_| file.clone());
                }
            }
            if watched.confirmed.is_none() {
                missing.push(watched.clone());
            }
        }
        head.watched
            .retain(|watched| watched.confirmed.is_none() || watched.made_at.elapsed() < WATCH);
        Ok(missing)
    }

    /// What this process knows of the table may come from a commit that is gone, so the log is read
    /// from its checkpoint.
    fn read_anew(&self, head: &mut Head) -> Result<SnapshotRef> {
        head.snapshot = None;
        head.read_at = None;
        self.current(head)?.ok_or_else(|| self.vanished())
    }

    fn restore_append(&self, head: &mut Head, version: u64, transaction: &Transaction) -> Result {
        let Transaction {
            writer,
            number,
            files,
            schema,
        } = transaction;
        for _ in 0..ATTEMPTS {
            let snapshot = self.read_anew(head)?;
            // A compaction or a checkpoint of the log may have kept the rows.
            let known = self.known_files(&snapshot)?;
            let lost: Vec<_> = files
                .iter()
                .filter(|file| !known.contains(&file.name))
                .cloned()
                .collect();
            let mut ids = vec![(restored_id(writer, *number), *number)];
            if self.count(head, writer)? < *number {
                ids.push((writer.clone(), *number));
            }
            let next_version = snapshot.version() + 1;
            let commit = self.addition(snapshot, &lost, schema, ids)?;
            if !lost.is_empty() {
                self.watch(
                    head,
                    next_version,
                    Change::Append(Transaction {
                        files: lost,
                        ..transaction.clone()
                    }),
                );
            }
            head.committed = None;
            if self.try_commit(head, commit)? {
                tracing::warn!(
                    "version {version} of {} is not the commit that Tejo made, so Tejo has made \
                     it again as version {next_version}. Have all its writers commit with a \
                     condition",
                    self.location
                );
                return Ok(());
            }
        }
        Err(self.contended())
    }

    /// A compaction that is gone does no harm, unless a later one has used its files. The table
    /// then has their rows twice.
    fn restore_compaction(&self, old: &HashSet<String>, new: &[DataFile]) -> Result {
        let snapshot = self.read_anew(&mut self.head.lock())?;
        let known = self.known_files(&snapshot)?;
        let lost: Vec<_> = new
            .iter()
            .filter(|file| !known.contains(&file.name))
            .cloned()
            .collect();
        if lost.len() < new.len() {
            self.replace(old, &lost)?;
        }
        Ok(())
    }

    /// Makes each recent commit again that another writer has overwritten.
    pub(crate) fn restore_overwritten(&self) -> Result {
        let missing = self.find_missing(&mut self.head.lock())?;
        for Watched {
            version,
            made_at,
            change,
            ..
        } in missing
        {
            match &change {
                Change::Append(transaction) => {
                    self.restore_append(&mut self.head.lock(), version, transaction)?
                }
                Change::Compaction { old, new } => self.restore_compaction(old, new)?,
            }
            self.head
                .lock()
                .watched
                .retain(|watched| watched.made_at != made_at);
        }
        Ok(())
    }

    /// The first of this writer's transactions that the log lacks although it has a later one. Only
    /// the commits since the log's checkpoint can tell.
    pub(crate) fn first_gap(&self, snapshot: &SnapshotRef, writer: &str) -> Result<Option<i64>> {
        let segment = snapshot.log_segment();
        // A compacted part of the log has only each writer's latest number.
        if self.location.folder.is_some() || !segment.listed.ascending_compaction_files.is_empty() {
            return Ok(None);
        }
        let mut numbers = BTreeSet::from_iter(segment.checkpoint_version.is_none().then_some(0));
        let mut restored = HashSet::new();
        let mut read = || {
            let fields = [
                StructField::nullable("appId", DataType::STRING),
                StructField::nullable("version", DataType::LONG),
            ];
            let schema =
                StructType::try_new([StructField::nullable("txn", StructType::try_new(fields)?)])?;
            for batch in segment.read_actions(&*self.engine, schema.into())? {
                let batch = ArrowEngineData::try_from_engine_data(batch?.actions)?;
                let transactions = batch.record_batch().column(0).as_struct();
                let ids = transactions.column(0).as_string::<i32>();
                for (id, number) in ids
                    .iter()
                    .zip(transactions.column(1).as_primitive::<Int64Type>())
                {
                    match id.zip(number) {
                        Some((id, number)) if id == writer => _ = numbers.insert(number),
                        Some((id, number)) if id == restored_id(writer, number) => {
                            _ = restored.insert(number)
                        }
                        _ => {}
                    }
                }
            }
            Ok::<_, KernelError>(())
        };
        read().map_err(|cause| self.failed(cause))?;
        let Some((first, last)) = numbers.first().zip(numbers.last()) else {
            return Ok(None);
        };
        Ok((*first..*last).find(|number| !numbers.contains(number) && !restored.contains(number)))
    }
}
