//! Writes a stream to a table of Parquet files that is partitioned by day, with a Delta log or
//! without, exactly once.
//!
//! [`write_table`] adds three operators to a pipeline:
//!
//! ```text
//! records ──▶ schema inference ──rows──▶ deduplication ──rows──▶ sink ──▶ files, then a commit
//!                    └─────────────────schemas──────────────────▶┘
//! ```
//!
//! Schema inference has one instance. It checks each record against the schema, in the source's
//! order, before deduplication marks the record's key as seen, so a refused record cannot keep out
//! a later, valid copy. Deduplication is optional, and runs on all cores. The sink buffers rows by
//! day and has other threads encode them. Beside it, a thread compacts and vacuums a Delta table.
//!
//! # Invariants
//!
//! The sink commits in two phases, as Flink's transactional sinks do.
//!
//! - No reader sees a data file before its commit. In a Delta table the log does not name it yet,
//!   and in a plain table it is in a folder that readers skip.
//! - At a checkpoint's barrier the sink finishes all its files, and puts their list in the
//!   checkpoint as a *transaction*. The transaction is committed only once that checkpoint is
//!   complete. Files that no complete checkpoint lists are never committed, and their rows are
//!   replayed.
//! - A sink that is restored commits its checkpoint's transaction again, so committing is
//!   idempotent. A Delta commit records the writer's id and the transaction's number together with
//!   the files, and is skipped if the log has that number or a higher one. A plain commit renames
//!   each file that has not been renamed yet.
//! - A Delta commit is atomic, and includes the new columns that its files need. A plain commit is
//!   atomic only for each file.
//! - A restored sink refuses a Delta table that lacks one of its committed transactions, or that is
//!   ahead of a checkpoint to which the pipeline was not rewound. Going on would lose or repeat
//!   rows.
//! - Whatever would make a table refuse a commit is checked before a row enters a checkpoint, since
//!   a transaction in a complete checkpoint cannot be taken back.
//! - A file that no commit names is kept for at least a week, and a sink commits its restored
//!   transaction before it cleans anything up.
//! - Compaction swaps files in one commit, and changes no value.
//!
//! # Modules
//!
//! Each module uses only those above it.
//!
//! | Module | Holds |
//! |---|---|
//! | `connector` | The scheme `s3://`, and the options |
//! | `schema` | Column types, their inference, and the conversion of values |
//! | `batch` | Arrow batches from records and from older files |
//! | `storage` | The table's place in a store, and Parquet files |
//! | `transaction` | The sink's state in a checkpoint |
//! | `log` | The Delta log |
//! | `table` | What Delta and plain tables have in common |
//! | `maintenance` | Compaction and vacuum |
//! | `key` | The keys for deduplication |
//! | `operator` | Schema inference, the sink, and the records between them |
//! | `writer` | The public API, which builds the operators |

mod batch;
mod connector;
mod key;
mod log;
mod maintenance;
mod operator;
mod schema;
mod storage;
mod table;
mod transaction;
mod writer;

pub use writer::{TableWriter, write_table};
