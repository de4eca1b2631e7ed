//! Checks whether a record fits a schema, and says where it does not.

use std::fmt;

use smallvec::SmallVec;
use tejo_formats::{Value, ValueRef};

use super::{
    ColumnType, ColumnValue,
    names::find_column,
    types::{MAX_COLUMNS, MAX_DEPTH},
    value::is_untyped,
};

/// Why a record does not fit a schema.
pub(crate) enum SchemaMismatch {
    /// The record has a field with a value and no column. That is an error only if the column
    /// cannot be added, so the message speaks of the limits.
    NewColumn,
    /// A field cannot go into its column.
    InvalidField {
        /// The names that lead to the field, innermost first.
        reversed_path: Vec<String>,
        reason: String,
    },
}

impl SchemaMismatch {
    /// A mismatch whose path the callers fill in, with [`in_field`](Self::in_field).
    pub(super) fn invalid(reason: impl Into<String>) -> Self {
        Self::InvalidField {
            reversed_path: Vec::new(),
            reason: reason.into(),
        }
    }

    /// Adds the name of the field in which the mismatch was found.
    pub(super) fn in_field(mut self, name: &str) -> Self {
        if let Self::InvalidField { reversed_path, .. } = &mut self {
            reversed_path.push(format!("{name:.100}"));
        }
        self
    }
}

impl fmt::Display for SchemaMismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::InvalidField {
            reversed_path,
            reason,
        } = self
        else {
            return write!(
                f,
                "its new fields would pass the table's limit of {MAX_COLUMNS} columns or \
                 {MAX_DEPTH} levels"
            );
        };
        if reversed_path.is_empty() {
            return f.write_str(reason);
        }
        let path: Vec<_> = reversed_path.iter().rev().map(String::as_str).collect();
        write!(f, "field `{}`: {reason}", path.join("."))
    }
}

impl ColumnType {
    /// Checks that a value can be written to a column of this type.
    pub(crate) fn validate(
        &self,
        part: ValueRef<'_>,
        epoch_power: Option<i8>,
    ) -> Result<(), SchemaMismatch> {
        match (self, part.value()) {
            (Self::Struct(columns), Value::Object(_)) => {
                let is_top_level = part.index == 0;
                let mut likely_index = 0;
                let mut is_filled = SmallVec::<[bool; 32]>::from_elem(false, columns.len());
                for field in part.children() {
                    if matches!(field.value(), Value::Null) {
                        continue;
                    }
                    let found = find_column(columns, field.name(), likely_index, is_top_level);
                    let validated = match found {
                        Some(index) if is_filled[index] => Err(SchemaMismatch::invalid(
                            "another field has the same column; rename one",
                        )),
                        Some(index) => {
                            is_filled[index] = true;
                            likely_index = index + 1;
                            columns[index].data_type.validate(field, epoch_power)
                        }
                        None if is_untyped(field) => Ok(()),
                        None => Err(SchemaMismatch::NewColumn),
                    };
                    validated.map_err(|mismatch| mismatch.in_field(field.name()))?;
                }
                Ok(())
            }
            (Self::List(item_type), Value::List(_)) => part
                .children()
                .try_for_each(|item| item_type.validate(item, epoch_power)),
            _ => ColumnValue::convert(part, self, epoch_power)
                .map(drop)
                .map_err(SchemaMismatch::invalid),
        }
    }
}
