//! Declares what a journal stores, so that it can be checked when the records' type has changed.

use super::{journal_writer::JournalEntry, outbox::OutboxItem};
use crate::{
    data::{Data, Field, Layout, StoredType},
    plan::{OperatorSpec, StoredForm},
};

const RECORD: &str = "journaled record";

/// An [`OutboxItem`]. A variant is stored like a struct of one field.
const ITEM: Layout = Layout::Struct(&[
    Field::new("Records", Layout::List(&Layout::User(RECORD))),
    Field::new(
        "Packed",
        Layout::Struct(&[Field::new("value", Layout::User(RECORD))]),
    ),
]);

const ENTRY: Layout = Layout::Tuple(&[
    Field::new("position", Layout::Own),
    Field::new("count", Layout::Own),
    Field::new("items", Layout::List(&ITEM)),
    Field::new("ids", Layout::Own),
]);

pub(super) fn declare<T: Data>(mut spec: OperatorSpec) -> OperatorSpec {
    spec.stored = StoredForm::Journal {
        entry: StoredType::of::<JournalEntry<Vec<OutboxItem<T>>>>(ENTRY),
    };
    spec.state::<T>(RECORD)
}
