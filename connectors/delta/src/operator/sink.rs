//! The sink of a table. It buffers rows by day, writes files that no reader knows of yet, and
//! commits them at each checkpoint. The crate's header has the invariants of that protocol.
//!
//! To stay within the option `buffer`, a third of it is for rows that wait, and a third for rows
//! that other threads are encoding. The rest is left for the encoding itself.

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::Instant,
};

use tejo_core::{Error, Result, Sink, SinkContext, Timer, Timestamp, unblock};
use tejo_formats::{Document, heap_size};
use tokio::task::JoinHandle;

use super::{RowRules, TableRecord, record::Row};
use crate::{
    batch::{arrow_schema, encode_batch},
    maintenance::TableMaintenance,
    schema::ColumnType,
    storage::{BATCH_ROWS, DataFile, ParquetWriter, unique_id},
    table::{TargetTable, remove_abandoned_files},
    transaction::Transaction,
};

/// With more uncommitted files than this, the sink asks for a checkpoint before one is due.
const MAX_UNCOMMITTED_FILES: usize = 2000;

/// The most files that are being written at once.
const MAX_CONCURRENT_WRITES: usize = 8;

const MILLIS_PER_DAY: i64 = 86_400_000;

pub(crate) struct TableSink {
    table: TargetTable,
    rules: Arc<RowRules>,
    commit_timer: Timer,
    /// The maintenance thread of a Delta table, while the sink is open.
    maintenance: Option<TableMaintenance>,
    uncommitted: UncommittedWork,
}

/// All that the sink forgets when it is opened again, as after a rollback.
#[derive(Default)]
struct UncommittedWork {
    /// The newest schema that has arrived.
    schema: Arc<ColumnType>,
    schema_version: u32,
    /// The highest version of the schema that a row has named. No file is begun until that has
    /// come.
    required_schema_version: u32,
    /// The rows that wait to be written, by their day since 1970.
    buffers: BTreeMap<i32, DayBuffer>,
    /// The size of all `buffers`.
    buffered_bytes: usize,
    /// The files that are being written, oldest first.
    writes: VecDeque<FileWrite>,
    /// The files that have been written for the next transaction.
    files: Vec<DataFile>,
    writer_id: String,
    /// The number of the latest transaction that had files.
    last_number: i64,
    /// Whether the latest checkpoint was at the end of the input.
    has_input_ended: bool,
}

/// Rows of one day, which will become one file.
#[derive(Default)]
struct DayBuffer {
    day: i32,
    documents: Vec<Document>,
    bytes: usize,
}

/// A file that another thread is writing.
struct FileWrite {
    /// The size of the file's rows in memory.
    bytes: usize,
    task: JoinHandle<Result<DataFile, FailedWrite>>,
}

/// A failed write gives its rows back, so that none is lost when the sink is tried again.
struct FailedWrite {
    cause: Error,
    rows: DayBuffer,
}

impl UncommittedWork {
    fn add_row(&mut self, row: Row) {
        self.required_schema_version = self.required_schema_version.max(row.schema_version);
        // A vector that grows by doubling can have two slots for each document.
        let bytes = heap_size(&row.document) + 2 * size_of::<Document>();
        self.reserve(row.day, bytes).push(row.document);
    }

    /// Counts `bytes` as buffered for a day, and returns the list to which to add the documents.
    fn reserve(&mut self, day: i32, bytes: usize) -> &mut Vec<Document> {
        let buffer = self.buffers.entry(day).or_insert_with(|| DayBuffer {
            day,
            ..DayBuffer::default()
        });
        buffer.bytes += bytes;
        self.buffered_bytes += bytes;
        &mut buffer.documents
    }

    fn take_largest_buffer(&mut self) -> Option<DayBuffer> {
        let largest = self.buffers.values().max_by_key(|buffer| buffer.bytes)?;
        let day = largest.day;
        self.buffered_bytes -= largest.bytes;
        self.buffers.remove(&day)
    }

    fn has_required_schema(&self) -> bool {
        self.schema_version >= self.required_schema_version
    }

    fn can_begin_write(&self, max_bytes_in_writes: usize) -> bool {
        let bytes_in_writes: usize = self.writes.iter().map(|write| write.bytes).sum();
        self.writes.len() < MAX_CONCURRENT_WRITES && bytes_in_writes <= max_bytes_in_writes
    }

    /// Waits for the oldest write. If that has failed, its rows go back to their day's buffer.
    async fn await_oldest_write(&mut self) -> Result {
        let Some(write) = self.writes.pop_front() else {
            return Ok(());
        };
        match write.task.await.map_err(Error::permanent)? {
            Ok(file) => {
                self.files.push(file);
                Ok(())
            }
            Err(FailedWrite { cause, rows }) => {
                self.reserve(rows.day, rows.bytes).extend(rows.documents);
                Err(cause)
            }
        }
    }

    /// Takes the written files as a transaction. One without files repeats the last number.
    fn take_transaction(&mut self) -> Result<Transaction> {
        let files = std::mem::take(&mut self.files);
        let mut schema_json = String::new();
        if !files.is_empty() {
            self.last_number += 1;
            schema_json = serde_json::to_string(&*self.schema).map_err(Error::permanent)?;
        }
        Ok(Transaction {
            writer_id: self.writer_id.clone(),
            number: self.last_number,
            files,
            schema_json,
        })
    }
}

impl TableSink {
    pub(crate) fn new(table: TargetTable, rules: Arc<RowRules>, commit_timer: Timer) -> Self {
        Self {
            table,
            rules,
            commit_timer,
            maintenance: None,
            uncommitted: UncommittedWork::default(),
        }
    }

    /// The limit for the rows that wait, and also for the rows that are being written.
    fn stage_limit_bytes(&self) -> usize {
        self.table.buffer_bytes / 3
    }

    /// Begins to write the largest days, until at most `max_buffered_bytes` are left in the
    /// buffers.
    async fn flush_down_to(&mut self, max_buffered_bytes: usize) -> Result {
        let max_bytes_in_writes = self.stage_limit_bytes();
        let work = &mut self.uncommitted;
        while work.buffered_bytes > max_buffered_bytes && work.has_required_schema() {
            if !work.can_begin_write(max_bytes_in_writes) {
                work.await_oldest_write().await?;
                continue;
            }
            let Some(rows) = work.take_largest_buffer() else {
                break;
            };

            let table = self.table.clone();
            let rules = self.rules.clone();
            let schema = work.schema.clone();
            let bytes = rows.bytes;
            let task = tokio::task::spawn_blocking(move || {
                write_file(&table, &rules, &schema, &rows)
                    .map_err(|cause| FailedWrite { cause, rows })
            });
            work.writes.push_back(FileWrite { bytes, task });
        }
        Ok(())
    }

    /// Runs [`TargetTable::check`] on another thread.
    async fn check_table(&self, restored: Option<&Transaction>, cx: &SinkContext) -> Result<i64> {
        let table = self.table.clone();
        let restored = restored.cloned();
        let is_rewound = cx.is_rewound();
        unblock(move || table.check(restored.as_ref(), is_rewound)).await
    }
}

impl Sink for TableSink {
    type Record = TableRecord;
    type State = Transaction;

    async fn check(&mut self, restored: Option<&Transaction>, cx: &SinkContext) -> Result {
        self.check_table(restored, cx).await?;
        Ok(())
    }

    async fn open(&mut self, restored: Option<&Transaction>, cx: &SinkContext) -> Result {
        self.maintenance = None;
        let last_number = self.check_table(restored, cx).await?;
        let writer_id = match restored {
            Some(transaction) => transaction.writer_id.clone(),
            None => format!("tejo-{}", unique_id()),
        };
        self.uncommitted = UncommittedWork {
            writer_id,
            last_number,
            ..UncommittedWork::default()
        };

        // The restored transaction's files can be old enough to look abandoned, so nothing may be
        // cleaned up before they are committed.
        let pending = restored.filter(|transaction| transaction.has_files());
        let table = self.table.clone();
        if let Some(log) = table.log.clone() {
            if let Some(transaction) = pending {
                self.commit(transaction).await?;
            }
            self.maintenance = Some(TableMaintenance::start(table, log)?);
        } else if pending.is_none() {
            unblock(move || remove_abandoned_files(&table.location)).await?;
        }
        Ok(())
    }

    async fn write(&mut self, records: &mut Vec<TableRecord>) -> Result {
        for record in records.drain(..) {
            match record {
                TableRecord::Row(row) => self.uncommitted.add_row(row),
                TableRecord::Schema { schema, version } => {
                    self.uncommitted.schema = Arc::new(schema);
                    self.uncommitted.schema_version = version;
                }
            }
        }
        self.flush_down_to(self.stage_limit_bytes()).await
    }

    async fn prepare(&mut self, cx: &mut SinkContext) -> Result<Transaction> {
        self.flush_down_to(0).await?;
        let work = &mut self.uncommitted;
        while !work.writes.is_empty() {
            work.await_oldest_write().await?;
        }
        assert_eq!(
            work.buffered_bytes, 0,
            "a schema comes before the barrier that follows its rows"
        );

        work.has_input_ended = cx.has_ended();
        work.take_transaction()
    }

    async fn commit(&mut self, transaction: &Transaction) -> Result {
        if !transaction.has_files() {
            return Ok(());
        }
        let table = self.table.clone();
        let owned = transaction.clone();
        let began = Instant::now();
        unblock(move || table.commit(&owned)).await?;
        self.commit_timer.record(began.elapsed());

        if let Some(maintenance) = &self.maintenance {
            maintenance.notify_committed(&transaction.files);
        }
        Ok(())
    }

    async fn close(&mut self) -> Result {
        let maintenance = self.maintenance.take();
        let finish_due_work = self.uncommitted.has_input_ended;
        let log = self.table.log.clone();
        unblock(move || {
            if let Some(maintenance) = maintenance {
                maintenance.stop(finish_due_work)?;
            }
            if let Some(log) = log
                && let Err(cause) = log.restore_overwritten()
            {
                tracing::warn!(
                    "the last commits could not be checked again, which the next start does: \
                     {cause}"
                );
            }
            Ok(())
        })
        .await
    }

    fn wants_checkpoint(&self) -> bool {
        self.uncommitted.files.len() > MAX_UNCOMMITTED_FILES
    }

    fn files(&self) -> Vec<PathBuf> {
        match &self.table.location.folder {
            Some(folder) => vec![folder.clone()],
            None => Vec::new(),
        }
    }
}

/// Encodes one day's rows, and stores them as a file that is not committed yet. This blocks.
fn write_file(
    table: &TargetTable,
    rules: &RowRules,
    schema: &ColumnType,
    rows: &DayBuffer,
) -> Result<DataFile> {
    let location = &table.location;
    let midnight = Timestamp::from_millis(i64::from(rows.day) * MILLIS_PER_DAY).to_string();
    let file = table.new_file(&midnight[.."YYYY-MM-DD".len()]);
    let arrow_schema = arrow_schema(schema).map_err(|cause| location.error(cause))?;
    let mut writer = ParquetWriter::new(location, file, arrow_schema.clone())?;

    let time_options = &rules.time_options;
    for documents in rows.documents.chunks(BATCH_ROWS) {
        let batch = time_options
            .apply(|| encode_batch(documents, schema, &arrow_schema, time_options.epoch_power))
            .map_err(|cause| location.error(cause))?;
        // The file has no target size, since the buffer's limit bounds it.
        writer.write(&batch, u64::MAX)?;
    }
    writer.finish()
}
