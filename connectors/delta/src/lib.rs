//! Tables of Parquet files by day, with a Delta log or without.
//!
//! One actor fits each record to the schema, in the source's order, before anything marks it as
//! seen. Deduplication follows on all cores. The sink gathers rows by day, and has other threads
//! encode them.

mod cell;
mod columns;
mod compaction;
mod connector;
mod fitter;
mod keeper;
mod key;
mod location;
mod log;
mod parquet;
mod plain;
mod schema;
mod sink;
mod stored;
mod vacuum;
mod writer;

pub use writer::{TableWriter, write_table};
