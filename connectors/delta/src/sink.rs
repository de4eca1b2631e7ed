//! The sink of a table. It gathers rows by day, writes files that no reader knows of yet, and
//! commits them at each checkpoint.

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::Instant,
};

use tejo_core::{Error, Result, Sink, SinkContext, Timer, Timestamp, unblock};
use tejo_formats::{Document, heap_size};
use tokio::task::JoinHandle;

use crate::{
    columns,
    fitter::{Entry, Rules},
    keeper::Keeper,
    parquet::{BATCH_ROWS, DataFile, FileWriter},
    plain,
    schema::Kind,
    stored::{Table, Transaction, unique},
};

/// With more files than this, the next checkpoint does not wait for its time.
const MOST_PENDING: usize = 2000;

/// The rows of one day.
#[derive(Default)]
struct Rows {
    day: i32,
    documents: Vec<Document>,
    bytes: usize,
}

/// A failure gives the rows back.
type Written = Result<DataFile, (Error, Rows)>;

pub(crate) struct TableSink {
    table: Table,
    rules: Arc<Rules>,
    commits: Timer,
    keeper: Option<Keeper>,
    work: Work,
}

/// What a rollback forgets.
#[derive(Default)]
struct Work {
    schema: Arc<Kind>,
    /// The version of that, and the highest that a row needs.
    versions: (u32, u32),
    days: BTreeMap<i32, Rows>,
    gathered: usize,
    /// Each with the size of its rows.
    writing: VecDeque<(usize, JoinHandle<Written>)>,
    /// The transaction before, with the files of the next.
    next: Transaction,
    has_ended: bool,
}

impl Work {
    fn rows(&mut self, day: i32, bytes: usize) -> &mut Vec<Document> {
        let rows = self.days.entry(day).or_insert_with(|| Rows {
            day,
            ..Rows::default()
        });
        self.gathered += bytes;
        rows.bytes += bytes;
        &mut rows.documents
    }

    async fn await_one(&mut self) -> Result {
        let Some((_, task)) = self.writing.pop_front() else {
            return Ok(());
        };
        let (
            cause,
            Rows {
                day,
                documents,
                bytes,
            },
        ) = match task.await.map_err(Error::permanent)? {
            Ok(file) => {
                self.next.files.push(file);
                return Ok(());
            }
            Err(failure) => failure,
        };
        self.rows(day, bytes).extend(documents);
        Err(cause)
    }
}

fn write_file(table: &Table, rules: &Rules, kind: &Kind, rows: &Rows) -> Result<DataFile> {
    let day = Timestamp::from_millis(i64::from(rows.day) * 86_400_000).to_string();
    let failed = |cause| table.location.failed(&cause);
    let schema = columns::arrow_schema(kind.to_fields()).map_err(failed)?;
    let mut writer = FileWriter::new(&table.location, table.new_file(&day[..10]), schema.clone())?;
    for documents in rows.documents.chunks(BATCH_ROWS) {
        let batch = rules
            .conventions
            .apply(|| columns::batch(documents, kind, &schema, rules.conventions.epoch_power));
        writer.write(&batch.map_err(failed)?, u64::MAX)?;
    }
    writer.finish()
}

impl TableSink {
    pub(crate) fn new(table: Table, rules: Arc<Rules>, commits: Timer) -> Self {
        Self {
            table,
            rules,
            commits,
            keeper: None,
            work: Work::default(),
        }
    }

    /// Has the largest days written until at most `most` bytes are gathered.
    async fn write_down_to(&mut self, most: usize) -> Result {
        let work = &mut self.work;
        while work.gathered > most && work.versions.0 >= work.versions.1 {
            if work.writing.len() >= 8
                || work.writing.iter().map(|(bytes, _)| bytes).sum::<usize>()
                    > self.table.buffer / 3
            {
                work.await_one().await?;
                continue;
            }
            let largest = work
                .days
                .values()
                .max_by_key(|rows| rows.bytes)
                .map(|rows| rows.day);
            let Some(rows) = largest.and_then(|day| work.days.remove(&day)) else {
                break;
            };
            let table = self.table.clone();
            let rules = self.rules.clone();
            let schema = work.schema.clone();
            let bytes = rows.bytes;
            let task = tokio::task::spawn_blocking(move || {
                write_file(&table, &rules, &schema, &rows).map_err(|cause| (cause, rows))
            });
            work.writing.push_back((bytes, task));
            work.gathered -= bytes;
        }
        Ok(())
    }

    async fn checked(&self, resume: Option<&Transaction>, cx: &SinkContext) -> Result<i64> {
        let table = self.table.clone();
        let resume = resume.cloned();
        let is_rewound = cx.is_rewound();
        unblock(move || table.check(resume.as_ref(), is_rewound)).await
    }
}

impl Sink for TableSink {
    type Record = Entry;
    type State = Transaction;

    async fn check(&mut self, resume: Option<&Transaction>, cx: &SinkContext) -> Result {
        self.checked(resume, cx).await.map(drop)
    }

    async fn open(&mut self, resume: Option<&Transaction>, cx: &SinkContext) -> Result {
        self.keeper = None;
        let number = self.checked(resume, cx).await?;
        let table = self.table.clone();
        let writer = resume.map_or_else(
            || format!("tejo-{}", unique()),
            |resume| resume.writer.clone(),
        );
        self.work = Work {
            next: Transaction {
                writer,
                number,
                ..Transaction::default()
            },
            ..Work::default()
        };
        // However old the pending files are, they are committed before anything is cleaned up.
        if let Some(resume) =
            resume.filter(|resume| !resume.files.is_empty() && self.table.log.is_some())
        {
            self.commit(resume).await?;
        }
        match self.table.log.clone() {
            Some(log) => self.keeper = Some(Keeper::start(table, log)?),
            None if resume.is_some_and(|resume| !resume.files.is_empty()) => {}
            None => unblock(move || plain::remove_abandoned(&table.location)).await?,
        }
        Ok(())
    }

    async fn write(&mut self, entries: &mut Vec<Entry>) -> Result {
        let work = &mut self.work;
        for entry in entries.drain(..) {
            match entry {
                Entry::Schema(schema, version) => {
                    (work.schema, work.versions.0) = (Arc::new(schema), version)
                }
                Entry::Row(document, _, day, version) => {
                    work.versions.1 = work.versions.1.max(version);
                    work.rows(day, heap_size(&document) + 2 * size_of::<Document>())
                        .push(document);
                }
            }
        }
        self.write_down_to(self.table.buffer / 3).await
    }

    async fn prepare(&mut self, cx: &mut SinkContext) -> Result<Transaction> {
        self.write_down_to(0).await?;
        let work = &mut self.work;
        while !work.writing.is_empty() {
            work.await_one().await?;
        }
        assert_eq!(
            work.gathered, 0,
            "a schema comes before the barrier that follows its rows"
        );
        work.has_ended = cx.has_ended();
        work.next.number += i64::from(!work.next.files.is_empty());
        let files = std::mem::take(&mut work.next.files);
        let schema = if files.is_empty() {
            String::new()
        } else {
            serde_json::to_string(&*work.schema).map_err(Error::permanent)?
        };
        Ok(Transaction {
            files,
            schema,
            ..work.next.clone()
        })
    }

    async fn commit(&mut self, transaction: &Transaction) -> Result {
        if !transaction.files.is_empty() {
            let table = self.table.clone();
            let own = transaction.clone();
            let began = Instant::now();
            unblock(move || table.commit(&own)).await?;
            self.commits.record(began.elapsed());
            if let Some(keeper) = &self.keeper {
                keeper.committed(&transaction.files);
            }
        }
        Ok(())
    }

    async fn close(&mut self) -> Result {
        let keeper = self.keeper.take();
        let finish = self.work.has_ended;
        let log = self.table.log.clone();
        unblock(move || {
            keeper.map_or(Ok(()), |keeper| keeper.end(finish))?;
            if let Some(Err(cause)) = log.map(|log| log.restore_overwritten()) {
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
        self.work.next.files.len() > MOST_PENDING
    }

    fn files(&self) -> Vec<PathBuf> {
        self.table.location.folder.iter().cloned().collect()
    }
}
