//! The type of a column, and the operations on a whole schema that need no record.
//!
//! A schema is a [`ColumnType::Struct`] of the table's columns, without the partition column.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::names::is_same_name;

/// The most leaf columns that a table may have, at all levels together.
pub(super) const MAX_COLUMNS: usize = 1000;

/// The most levels of nesting. Readers give up on schemas that are much deeper.
pub(super) const MAX_DEPTH: usize = 20;

/// The type of a column, or a table's whole schema.
///
/// Checkpoints hold it, so its serialised names and the form of each variant must not change.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename = "Kind")]
pub(crate) enum ColumnType {
    String,
    Boolean,
    /// An integer of this many bits.
    Integer(u8),
    /// A float of this many bits.
    Float(u8),
    /// A decimal with its precision (all digits) and its scale (the digits after the point).
    Decimal(u8, u8),
    Timestamp,
    Date,
    List(Box<ColumnType>),
    Struct(Vec<Column>),
    /// The name of a type that Tejo cannot write, in a column that another writer has added. Such a
    /// column takes only nulls.
    #[serde(rename = "Foreign")]
    Unsupported(String),
}

/// A column of a table, or a field of a nested column. Checkpoints hold its serialised names.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub(crate) name: String,
    #[serde(rename = "kind")]
    pub(crate) data_type: ColumnType,
}

/// The size of a type, to compare with the limits.
#[derive(Default)]
struct Extent {
    leaf_columns: usize,
    depth: usize,
}

/// The default is a schema with no columns.
impl Default for ColumnType {
    fn default() -> Self {
        Self::Struct(Vec::new())
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Self::List(item) => write!(f, "list of {item}"),
            Self::Struct(_) => f.write_str("object"),
            Self::Unsupported(name) => f.write_str(name),
            primitive => match primitive.to_delta() {
                Some(delta_type) => write!(f, "{delta_type}"),
                None => Ok(()),
            },
        }
    }
}

impl ColumnType {
    /// The columns of a struct. Any other type has none.
    pub(crate) fn columns(&self) -> &[Column] {
        match self {
            Self::Struct(columns) => columns,
            _ => &[],
        }
    }

    /// Whether it has at most [`MAX_COLUMNS`] columns and [`MAX_DEPTH`] levels.
    pub(crate) fn is_within_limits(&self) -> bool {
        let extent = self.extent();
        extent.leaf_columns <= MAX_COLUMNS && extent.depth <= MAX_DEPTH
    }

    fn extent(&self) -> Extent {
        let mut extent = Extent::default();
        match self {
            Self::List(item) => {
                extent = item.extent();
                extent.depth += 1;
            }
            Self::Struct(columns) => {
                for column in columns {
                    let child = column.data_type.extent();
                    extent.leaf_columns += child.leaf_columns;
                    extent.depth = extent.depth.max(child.depth);
                }
                extent.depth += 1;
            }
            _ => extent.leaf_columns = 1,
        }
        extent
    }

    /// Adds the columns that only `other` has. It fails if a column has a different type in each.
    pub(crate) fn merge(&mut self, other: &Self) -> Result<(), String> {
        self.merge_with(other, |_, _| {})
    }

    /// As [`merge`](Self::merge), and calls `on_added` with each new column and its parent's path.
    pub(crate) fn merge_with(
        &mut self,
        other: &Self,
        mut on_added: impl FnMut(&[String], &Column),
    ) -> Result<(), String> {
        self.merge_at(other, &mut Vec::new(), &mut on_added)
    }

    fn merge_at(
        &mut self,
        other: &Self,
        path: &mut Vec<String>,
        on_added: &mut impl FnMut(&[String], &Column),
    ) -> Result<(), String> {
        match (self, other) {
            (Self::List(item), Self::List(other_item)) => {
                // This is what Delta calls a list's item in the path of a column.
                path.push("element".to_owned());
                item.merge_at(other_item, path, on_added)?;
                path.pop();
            }
            (Self::Struct(columns), Self::Struct(other_columns)) => {
                for other_column in other_columns {
                    let existing = columns
                        .iter_mut()
                        .find(|column| is_same_name(&column.name, &other_column.name));
                    let Some(Column { name, data_type }) = existing else {
                        columns.push(other_column.clone());
                        on_added(path, other_column);
                        continue;
                    };
                    path.push(name.clone());
                    data_type.merge_at(&other_column.data_type, path, on_added)?;
                    path.pop();
                }
            }
            (own, other) if own == other => {}
            (own, other) => {
                let path = path.join(".");
                return Err(format!("column `{path}` is {own} there, and not {other}"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_keeps_the_json_that_checkpoints_hold() {
        let stored = concat!(
            r#"{"Struct":[{"name":"a","kind":{"List":{"Decimal":[9,2]}}},"#,
            r#"{"name":"b","kind":{"Foreign":"binary"}},{"name":"c","kind":{"Integer":64}}]}"#,
        );
        let schema: ColumnType = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&schema).unwrap(), stored);
    }
}
