//! A table's Delta log, through `delta_kernel`. All of this blocks.
//!
//! A commit creates the next file of the log only if it does not exist, so no other writer's is
//! ever overwritten. After a conflict or a failure the log is read again, and the writer's
//! transaction id tells whether the commit is there.

mod overwrites;
mod requirements;

use std::{
    collections::{HashMap, HashSet},
    num::NonZero,
    sync::Arc,
    time::{Duration, Instant},
};

use delta_kernel::{
    Engine, EngineData, FilteredEngineData, KernelError, Snapshot, SnapshotRef,
    arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray},
    committer::FileSystemCommitter,
    engine::arrow_data::ArrowEngineData,
    expressions::ColumnName,
    scan::{ScanMetadata, StatsOptions, state::ScanFile},
    schema::{DataType, StructField, StructType},
    transaction::{self, CommitResult, UpdateTableOperation},
};
use delta_kernel_default_engine::{
    DefaultEngineBuilder, executor::tokio::TokioMultiThreadExecutor,
};
use object_store::PutMode;
use overwrites::{Change, Watched};
use parking_lot::Mutex;
pub(crate) use requirements::NewColumns;
use serde_json::json;
use tejo_core::{Error, Result, Timestamp};

use crate::{
    location::Location,
    parquet::DataFile,
    schema::{Kind, PARTITION},
    stored::Transaction,
};

const WRITER: &str = concat!("Tejo/", env!("CARGO_PKG_VERSION"));
const ATTEMPTS: usize = 50;
const WEEK: Duration = Duration::from_secs(7 * 86_400);

/// An older view is read again before a commit, in case the log has been cleaned up past it.
const FRESH: Duration = Duration::from_secs(600);

pub(crate) struct Log {
    location: Arc<Location>,
    engine: Box<dyn Engine>,
    retain: Option<Duration>,
    /// It is held through a commit, so this process's own commits never conflict.
    head: Mutex<Head>,
}

#[derive(Default)]
struct Head {
    snapshot: Option<SnapshotRef>,
    /// When it was last known to be the latest. `None` after a conflict or a failure.
    read_at: Option<Instant>,
    /// How often reading has found commits that were not known.
    surprises: u64,
    /// The sink's number of transactions in it, if that is known.
    committed: Option<(String, i64)>,
    /// Its recent commits, oldest first.
    watched: Vec<Watched>,
}

fn commit_name(version: u64) -> String {
    format!("_delta_log/{version:020}.json")
}

/// A random UUID, of version 4.
fn table_id() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!(
        "{}-{}-4{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[13..16],
        &hex[17..20],
        &hex[20..]
    )
}

impl Log {
    pub(crate) fn new(location: Arc<Location>, retain: Option<Duration>) -> Self {
        let executor = Arc::new(TokioMultiThreadExecutor::new(location.runtime.clone()));
        // Each file that is read ahead takes a thread, and each thread keeps the memory that it has
        // once used.
        let [files, rows] =
            [2, 256].map(|count| NonZero::new(count).unwrap_or(NonZero::<usize>::MIN));
        let builder = DefaultEngineBuilder::new(location.store.clone())
            .with_buffer_size(files)
            .with_batch_size(rows);
        let engine = Box::new(builder.with_task_executor(executor).build());
        Self {
            location,
            engine,
            retain,
            head: Mutex::default(),
        }
    }

    fn failed(&self, cause: KernelError) -> Error {
        match cause {
            KernelError::Backtraced { source, .. } => self.failed(*source),
            KernelError::ObjectStore(cause) => self.location.failed(&cause),
            cause @ (KernelError::IOError(_)
            | KernelError::FileNotFound(_)
            | KernelError::Reqwest(_)) => Error::retryable(self.location.failed(&cause)),
            // The kernel's own chain of causes passes over what an Arrow error wraps.
            KernelError::Arrow(cause) => self.location.failed(&cause),
            cause => self.location.failed(&cause),
        }
    }

    pub(crate) fn data_fields(snapshot: &Snapshot) -> Vec<StructField> {
        snapshot
            .schema()
            .fields()
            .filter(|field| field.name() != PARTITION)
            .cloned()
            .collect()
    }

    pub(crate) fn columns(snapshot: &Snapshot) -> Kind {
        Kind::of_fields(Self::data_fields(snapshot).iter())
    }

    /// How long a file that has been replaced stays.
    pub(crate) fn retention(&self, snapshot: &Snapshot) -> Duration {
        self.retain
            .or(snapshot.table_properties().deleted_file_retention_duration)
            .unwrap_or(WEEK)
    }

    fn read(&self, head: &mut Head) -> Result {
        let read = match head.snapshot.clone() {
            Some(known) => Snapshot::builder_from(known).build(&*self.engine),
            // The kernel would log an error.
            None if self.location.is_empty("_delta_log")? => return Ok(()),
            None => Snapshot::builder_for(&self.location.url).build(&*self.engine),
        };
        let snapshot = read.map_err(|cause| self.failed(cause))?;
        self.check(&snapshot)?;
        if head
            .snapshot
            .as_ref()
            .is_none_or(|known| known.version() != snapshot.version())
        {
            head.surprises += 1;
            head.committed = None;
        }
        head.snapshot = Some(snapshot);
        head.read_at = Some(Instant::now());
        Ok(())
    }

    fn current(&self, head: &mut Head) -> Result<Option<SnapshotRef>> {
        if head.read_at.is_none_or(|at| at.elapsed() > FRESH) {
            self.read(head)?;
        }
        Ok(head.snapshot.clone())
    }

    /// The table as it is now, if it exists.
    pub(crate) fn refresh(&self) -> Result<Option<SnapshotRef>> {
        let head = &mut *self.head.lock();
        self.read(head).map(|()| head.snapshot.clone())
    }

    /// The table as this process last saw it.
    pub(crate) fn latest(&self) -> Option<SnapshotRef> {
        self.head.lock().snapshot.clone()
    }

    fn count(&self, head: &mut Head, writer: &str) -> Result<i64> {
        let Some(snapshot) = self.current(head)? else {
            return Ok(0);
        };
        if let Some((_, number)) = head.committed.as_ref().filter(|(known, _)| known == writer) {
            return Ok(*number);
        }
        let number = snapshot
            .get_app_id_version(writer, &*self.engine)
            .map_err(|cause| self.failed(cause))?
            .unwrap_or(0);
        head.committed = Some((writer.to_owned(), number));
        Ok(number)
    }

    /// The number of this writer's latest transaction.
    pub(crate) fn committed(&self, writer: &str) -> Result<i64> {
        self.count(&mut self.head.lock(), writer)
    }

    /// Says whether it is in the log, and not another writer's in its place.
    fn try_commit(&self, head: &mut Head, transaction: transaction::Transaction) -> Result<bool> {
        head.read_at = None;
        match transaction
            .commit(&*self.engine)
            .map_err(|cause| self.failed(cause))?
        {
            CommitResult::Committed(done) => {
                if let Some(snapshot) = done.post_commit_snapshot() {
                    head.snapshot = Some(snapshot.clone());
                    head.read_at = Some(Instant::now());
                }
                Ok(true)
            }
            CommitResult::Conflicted(_) => Ok(false),
            CommitResult::Retryable(again) => Err(Error::retryable(self.failed(again.error))),
        }
    }

    /// Writes the table's first commit, unless another writer has. The kernel would give the table
    /// protocol (3, 7), which older readers refuse, although it needs no feature beyond (1, 2).
    fn create(&self, head: &mut Head, columns: &Kind) -> Result {
        self.location
            .folder
            .as_deref()
            .map_or(Ok(()), tejo_core::engine::disk::create_folder)?;
        let fields = columns
            .to_fields()
            .into_iter()
            .chain([StructField::nullable(PARTITION, DataType::DATE)]);
        let schema = StructType::try_new(fields).map_err(|cause| self.failed(cause))?;
        let retain =
            self.retain.unwrap_or(WEEK).max(WEEK).as_secs() + u64::from(self.retain > Some(WEEK));
        let now = Timestamp::now().millis();
        let actions = [
            json!({ "commitInfo": { "timestamp": now, "operation": "CREATE TABLE", "operationParameters": {}, "engineInfo": WRITER } }),
            json!({ "protocol": { "minReaderVersion": 1, "minWriterVersion": 2 } }),
            json!({ "metaData": {
                "id": table_id(),
                "format": { "provider": "parquet", "options": {} },
                "schemaString": serde_json::to_string(&schema).map_err(Error::permanent)?,
                "partitionColumns": [PARTITION],
                "createdTime": now,
                "configuration": {
                    "delta.deletedFileRetentionDuration": format!("interval {retain} seconds"),
                    // By default only the first 32 columns have statistics.
                    "delta.dataSkippingNumIndexedCols": "-1",
                },
            } }),
        ];
        let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
        let path = self.location.path(&commit_name(0))?;
        self.location.wait(async {
            match self
                .location
                .store
                .put_opts(&path, lines.into(), PutMode::Create.into())
                .await
            {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
                outcome => outcome.map(drop),
            }
        })?;
        self.read(head)
    }

    /// The rows that describe these files to the kernel.
    fn additions(
        &self,
        transaction: &transaction::Transaction,
        files: &[DataFile],
    ) -> Result<Box<dyn EngineData>, KernelError> {
        let row = |DataFile {
                       name,
                       day,
                       bytes,
                       written,
                       statistics,
                   }: &DataFile| {
            let statistics: serde_json::Value =
                serde_json::from_str(statistics).unwrap_or_default();
            json!({ "path": name, "partitionValues": { PARTITION: day }, "size": bytes, "modificationTime": written, "stats": statistics }).to_string()
        };
        let rows: ArrayRef = Arc::new(files.iter().map(row).map(Some).collect::<StringArray>());
        let plain = transaction
            .add_files_schema()
            .fields()
            .filter(|field| field.name() != "stats")
            .cloned();
        let schema = StructType::try_new(plain.chain([StructField::nullable(
            "stats",
            transaction.stats_schema()?.as_ref().clone(),
        )]))?;
        let rows = Box::new(ArrowEngineData::new(RecordBatch::try_from_iter([(
            "json", rows,
        )])?));
        self.engine
            .json_handler()
            .parse_json(rows, Arc::new(schema))
    }

    fn contended(&self) -> Error {
        Error::retryable(format!(
            "other writers of {} came first {ATTEMPTS} times in a row",
            self.location
        ))
    }

    fn vanished(&self) -> Error {
        Error::permanent(format!(
            "{} has lost its log; restore it from a backup",
            self.location
        ))
    }

    /// A commit that adds these files, the columns of `schema` that the table lacks, and these
    /// transaction ids.
    fn addition(
        &self,
        snapshot: SnapshotRef,
        files: &[DataFile],
        schema: &str,
        ids: impl IntoIterator<Item = (String, i64)>,
    ) -> Result<transaction::Transaction> {
        let columns = serde_json::from_str(schema).map_err(Error::permanent)?;
        let mut added = Vec::new();
        let mut note = |parent: &[String], column: &super::schema::Column| {
            added.extend(
                column
                    .to_delta()
                    .map(|field| (ColumnName::new(parent), field)),
            )
        };
        Self::columns(&snapshot)
            .merge(&columns, &mut Vec::new(), &mut note)
            .map_err(|how| {
                Error::state_mismatch(format!(
                    "another writer has changed {}: {how}; change that back",
                    self.location
                ))
            })?;
        let mut builder =
            snapshot.update_table(UpdateTableOperation::StreamingUpdate, WRITER, true);
        if added.is_empty() && !files.is_empty() {
            builder = builder.with_blind_append();
        }
        for (id, number) in ids {
            builder = builder.with_transaction_id(id, number);
        }
        for (parent, field) in added {
            builder = builder.add_column_at(parent, field);
        }
        let built = builder
            .build(&*self.engine, Box::new(FileSystemCommitter::new()))
            .and_then(|mut transaction| {
                if !files.is_empty() {
                    transaction.add_files(self.additions(&transaction, files)?);
                }
                Ok(transaction)
            });
        built.map_err(|cause| self.failed(cause))
    }

    /// Adds its files and the columns that they need in one commit, unless that has been done.
    pub(crate) fn append(&self, transaction: &Transaction) -> Result {
        let Transaction {
            writer,
            number,
            files,
            schema,
        } = transaction;
        let head = &mut *self.head.lock();
        for _ in 0..ATTEMPTS {
            if self.count(head, writer)? >= *number {
                return Ok(());
            }
            let Some(snapshot) = head.snapshot.clone() else {
                self.create(
                    head,
                    &serde_json::from_str(schema).map_err(Error::permanent)?,
                )?;
                continue;
            };
            let version = snapshot.version() + 1;
            let commit = self.addition(snapshot, files, schema, [(writer.clone(), *number)])?;
            self.watch(head, version, Change::Append(transaction.clone()));
            if self.try_commit(head, commit)? {
                head.committed = Some((writer.clone(), *number));
                return Ok(());
            }
        }
        Err(self.contended())
    }

    /// Gives each batch of the table's files to `take`, with a description of those that it
    /// selects.
    fn scan(
        &self,
        snapshot: &SnapshotRef,
        mut take: impl FnMut(ScanMetadata, Vec<ScanFile>) -> Result<(), KernelError>,
    ) -> Result {
        let scanned = snapshot
            .clone()
            .scan_builder()
            .with_stats(StatsOptions::none())
            .build()
            .and_then(|scan| {
                scan.scan_metadata(&*self.engine)?.try_for_each(|batch| {
                    let batch = batch?;
                    let files =
                        batch.visit_scan_files(Vec::new(), |files, file| files.push(file))?;
                    take(batch, files)
                })
            });
        scanned.map_err(|cause| self.failed(cause))
    }

    /// The table's files, and whether some of each one's rows have been deleted.
    pub(crate) fn files(&self, snapshot: &SnapshotRef) -> Result<Vec<(DataFile, bool)>> {
        let mut all = Vec::new();
        let describe = |mut file: ScanFile| {
            let day = file.partition_values.remove(PARTITION);
            let written = file.modification_time;
            let bytes = file.size as u64;
            (
                DataFile {
                    name: file.path,
                    day,
                    bytes,
                    written,
                    statistics: String::new(),
                },
                file.dv_info.has_vector(),
            )
        };
        self.scan(snapshot, |_, files| {
            all.extend(files.into_iter().map(describe));
            Ok(())
        })?;
        Ok(all)
    }

    /// The names of the table's files, and of those that it remembers as replaced.
    pub(crate) fn known_files(&self, snapshot: &SnapshotRef) -> Result<HashSet<String>> {
        let live = self.files(snapshot)?.into_iter().map(|(file, _)| file.name);
        Ok(live.chain(self.removals(snapshot)?.into_keys()).collect())
    }

    /// Puts `new` in the place of `old` in one commit, unless any of those is gone. Says whether it
    /// is known to have done so.
    pub(crate) fn replace(&self, old: &HashSet<String>, new: &[DataFile]) -> Result<bool> {
        for _ in 0..ATTEMPTS {
            let (snapshot, surprises) = {
                let head = &mut *self.head.lock();
                (self.current(head)?, head.surprises)
            };
            // The sink can commit meanwhile, since it only adds.
            let mut removals = Vec::new();
            let mut found = 0;
            self.scan(&snapshot.ok_or_else(|| self.vanished())?, |batch, files| {
                let (rows, mut selected) = batch.scan_files.into_parts();
                let before = found;
                selected.resize(rows.len(), true);
                for (is_selected, file) in selected
                    .iter_mut()
                    .filter(|is_selected| **is_selected)
                    .zip(files)
                {
                    *is_selected = old.contains(&file.path) && !file.dv_info.has_vector();
                    found += usize::from(*is_selected);
                }
                removals.extend(
                    (found > before)
                        .then(|| FilteredEngineData::try_new(rows, selected))
                        .transpose()?,
                );
                Ok(())
            })?;
            if found != old.len() {
                return Ok(false);
            }
            let head = &mut *self.head.lock();
            let Some(snapshot) = self.current(head)?.filter(|_| head.surprises == surprises) else {
                continue;
            };
            self.watch(
                head,
                snapshot.version() + 1,
                Change::Compaction {
                    old: old.clone(),
                    new: new.to_vec(),
                },
            );
            let builder = snapshot.update_table(UpdateTableOperation::Optimize, WRITER, false);
            let built = builder
                .build(&*self.engine, Box::new(FileSystemCommitter::new()))
                .and_then(|mut transaction| {
                    if !new.is_empty() {
                        transaction.add_files(self.additions(&transaction, new)?);
                    }
                    for rows in removals {
                        transaction.remove_files(rows);
                    }
                    Ok(transaction)
                });
            if self.try_commit(head, built.map_err(|cause| self.failed(cause))?)? {
                return Ok(true);
            }
        }
        Err(self.contended())
    }

    /// Writes a checkpoint of the log, if it has had enough commits since the last.
    pub(crate) fn checkpoint(&self) -> Result {
        let Some(snapshot) = self.latest() else {
            return Ok(());
        };
        let interval = snapshot
            .table_properties()
            .checkpoint_interval
            .map_or(25, u64::from);
        if snapshot.version() < snapshot.log_segment().checkpoint_version.unwrap_or(0) + interval {
            return Ok(());
        }
        snapshot
            .checkpoint(&*self.engine, None)
            .map_err(|cause| self.failed(cause))?;
        // A view lists all commits since its checkpoint, so it is made anew from this one. Most of
        // that needs no lock.
        let anew = Snapshot::builder_for(&self.location.url)
            .build(&*self.engine)
            .map_err(|cause| self.failed(cause))?;
        let head = &mut *self.head.lock();
        let version = head.snapshot.as_ref().map_or(0, |known| known.version());
        let anew = match anew.version() < version {
            true => Snapshot::builder_from(anew)
                .at_version(version)
                .build(&*self.engine)
                .map_err(|cause| self.failed(cause))?,
            false => anew,
        };
        if anew.version() > version {
            self.check(&anew)?;
            head.surprises += 1;
            head.committed = None;
        }
        head.snapshot = Some(anew);
        Ok(())
    }

    /// When each file that the log remembers as replaced was.
    pub(crate) fn removals(&self, snapshot: &Snapshot) -> Result<HashMap<String, i64>> {
        let mut removed = HashMap::new();
        let mut read = || {
            let fields = [
                StructField::nullable("path", DataType::STRING),
                StructField::nullable("deletionTimestamp", DataType::LONG),
            ];
            let schema = StructType::try_new([StructField::nullable(
                "remove",
                StructType::try_new(fields)?,
            )])?;
            for batch in snapshot
                .log_segment()
                .read_actions(&*self.engine, Arc::new(schema))?
            {
                let batch = ArrowEngineData::try_from_engine_data(batch?.actions)?;
                let removes = batch.record_batch().column(0).as_struct();
                let times = removes
                    .column(1)
                    .as_primitive::<delta_kernel::arrow::datatypes::Int64Type>();
                for (name, time) in removes.column(0).as_string::<i32>().iter().zip(times) {
                    // The newest come first.
                    name.into_iter().for_each(|name| {
                        _ = removed
                            .entry(name.to_owned())
                            .or_insert(time.unwrap_or(i64::MAX))
                    });
                }
            }
            Ok(())
        };
        read().map_err(|cause| self.failed(cause))?;
        Ok(removed)
    }
}
