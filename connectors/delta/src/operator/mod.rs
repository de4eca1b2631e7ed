//! The two operators that are a table's own, and the records that pass between them.

mod inference;
mod record;
mod rules;
mod sink;

pub(crate) use inference::add_schema_inference;
pub(crate) use record::TableRecord;
pub(crate) use rules::RowRules;
pub(crate) use sink::TableSink;
