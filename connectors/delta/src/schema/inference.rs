//! The policy that gives new columns their types.
//!
//! A column takes the type of its first value. Until the column is settled, an integer can widen to
//! a float or a decimal, and a CSV cell that does not fit a number or a boolean turns the column
//! into text. Nulls, and objects and lists with nothing but nulls, add no column.
//!
//! Throughout, `time_index` is the [`Part::at`] of the record's time, which becomes a timestamp
//! whatever it looks like.

use tejo_formats::{Value, ValueRef};

use super::{
    Column, ColumnType, ColumnValue,
    names::{column_name, find_column},
    types::MAX_COLUMNS,
    value::{MAX_PRECISION, is_untyped, parse_decimal, typed_value},
};

impl ColumnType {
    /// The type of a new column for a value that is neither a list nor an object.
    pub(crate) fn infer_scalar(part: ValueRef<'_>) -> Self {
        match typed_value(part) {
            Value::Bool(_) => Self::Boolean,
            Value::Int(_) => Self::Integer(64),
            Value::Huge(digits) if parse_decimal(part.text(digits), MAX_PRECISION, 0).is_some() => {
                Self::Decimal(MAX_PRECISION, 0)
            }
            Value::Float(_) => Self::Float(64),
            _ => Self::String,
        }
    }

    /// The type of a new column for any value, unless nothing in the value tells a type.
    fn infer(part: ValueRef<'_>, time_index: usize) -> Option<Self> {
        if is_untyped(part) {
            return None;
        }
        let mut data_type = match part.value() {
            _ if part.index == time_index => Self::Timestamp,
            Value::Object(_) => Self::default(),
            Value::List(_) => {
                let mut items = part.children();
                let item_type = items.find_map(|item| Self::infer(item, time_index))?;
                Self::List(Box::new(item_type))
            }
            _ => return Some(Self::infer_scalar(part)),
        };
        data_type.evolve(None, part, time_index);
        Some(data_type)
    }

    /// Adds the columns that a value needs, and widens those that `settled` does not have. The
    /// value may still not fit afterwards.
    pub(crate) fn evolve(&mut self, settled: Option<&Self>, part: ValueRef<'_>, time_index: usize) {
        match (&mut *self, part.value()) {
            (Self::Struct(columns), Value::Object(_)) => {
                let settled_columns = settled.map(Self::columns).unwrap_or_default();
                evolve_columns(columns, settled_columns, part, time_index);
            }
            (Self::List(item_type), Value::List(_)) => {
                let settled_item = match settled {
                    Some(Self::List(settled_item)) => Some(&**settled_item),
                    _ => None,
                };
                for item in part.children() {
                    item_type.evolve(settled_item, item, time_index);
                }
            }
            (Self::Integer(_) | Self::Float(_) | Self::Decimal(..) | Self::Boolean, _)
                if settled.is_none() && !is_untyped(part) =>
            {
                self.widen(part);
            }
            _ => {}
        }
    }

    /// Widens a number or a boolean for a value, where the policy allows it.
    fn widen(&mut self, part: ValueRef<'_>) {
        let inferred = Self::infer_scalar(part);
        let is_wider_number = matches!(inferred, Self::Float(_) | Self::Decimal(..));
        if matches!(self, Self::Integer(_)) && is_wider_number {
            *self = inferred;
        } else if part.is_cell() && ColumnValue::convert(part, self, None).is_err() {
            *self = Self::String;
        }
    }
}

/// Columns are only added at the end, so `columns` begins with the `settled` ones.
fn evolve_columns(
    columns: &mut Vec<Column>,
    settled: &[Column],
    object: ValueRef<'_>,
    time_index: usize,
) {
    let is_top_level = object.index == 0;
    for field in object.children() {
        if let Some(index) = find_column(columns, field.name(), 0, is_top_level) {
            let settled_type = settled.get(index).map(|column| &column.data_type);
            let data_type = &mut columns[index].data_type;
            data_type.evolve(settled_type, field, time_index);
        } else if columns.len() > MAX_COLUMNS {
            // The schema will be refused, however many more fields there are.
            return;
        } else if let Some(data_type) = ColumnType::infer(field, time_index) {
            let name = column_name(field.name(), is_top_level);
            columns.push(Column { name, data_type });
        }
    }
}
