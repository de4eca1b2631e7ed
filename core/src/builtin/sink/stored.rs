//! Declares what a sink stores, so that it can be checked when the sink's types have changed.

use super::{Sink, backlog::Unwritten};
use crate::{
    data::{Field, Layout, StoredType, full_shape_of},
    plan::{OperatorSpec, StoredForm},
};

const RECORD: &str = "unwritten record";

const UNWRITTEN: Layout =
    Layout::Struct(&[Field::new("records", Layout::List(&Layout::User(RECORD)))]);

pub(super) fn declare<S: Sink>(mut spec: OperatorSpec) -> OperatorSpec {
    // The record's type stays out of the fingerprint, where the first release did not have it.
    spec.types
        .insert(RECORD.to_owned(), full_shape_of::<S::Record>());
    spec.stored = StoredForm::Sink {
        state: StoredType::of::<S::State>(Layout::User("state")),
        unwritten: StoredType::of::<Unwritten<S::Record>>(UNWRITTEN),
    };
    spec
}
