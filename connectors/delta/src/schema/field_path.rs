//! The path of a nested field, such as `user.id`, by which a user names a table's time and key.

use std::{fmt, str::FromStr};

use tejo_core::{Error, Result};
use tejo_formats::{Value, ValueRef};

use super::{
    ColumnType,
    names::{column_name, find_column, is_same_name},
};

/// The names that lead to a field. They are written with dots between them, and a dot that is part
/// of a name has a `\` before it.
#[derive(Clone, Default)]
pub(crate) struct FieldPath(Vec<String>);

impl FromStr for FieldPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // A NUL stands for each escaped dot while the text is split.
        let masked = text.trim().replace("\\.", "\0");
        let names = masked.split('.').map(|name| name.replace('\0', "."));
        let names: Vec<_> = names.collect();
        if names.iter().any(String::is_empty) {
            return Err(Error::usage(format!(
                "`{text}` is no path to a field; write a name, or names with dots, as in user.id"
            )));
        }
        Ok(Self(names))
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

impl FieldPath {
    /// The record's value at this path, unless that is missing or null.
    #[inline]
    pub(crate) fn find_in_record<'a>(&self, root: ValueRef<'a>) -> Option<ValueRef<'a>> {
        let mut part = root;
        for name in &self.0 {
            part = find_field(part, name)?;
        }
        Some(part)
    }

    /// The type of the column at this path, if the schema has one.
    #[inline]
    pub(crate) fn find_in_schema<'a>(&self, schema: &'a ColumnType) -> Option<&'a ColumnType> {
        let mut data_type = schema;
        for (depth, name) in self.0.iter().enumerate() {
            let columns = data_type.columns();
            let index = find_column(columns, name, 0, depth == 0)?;
            data_type = &columns[index].data_type;
        }
        Some(data_type)
    }

    /// The names of the columns that lead to the field in a table.
    pub(crate) fn column_names(&self) -> Vec<String> {
        self.0
            .iter()
            .enumerate()
            .map(|(depth, name)| column_name(name, depth == 0))
            .collect()
    }
}

/// An object's field with exactly this name, or else one that would go to the same column.
#[inline]
fn find_field<'a>(object: ValueRef<'a>, name: &str) -> Option<ValueRef<'a>> {
    if !matches!(object.value(), Value::Object(_)) {
        return None;
    }
    let has_value = |field: &ValueRef<'_>| !matches!(field.value(), Value::Null);
    let has_same_column = |field: &ValueRef<'_>| {
        is_same_name(&column_name(field.name(), false), &column_name(name, false))
    };

    let fields = || object.children().filter(has_value);
    let exact = fields().find(|field| field.name() == name);
    exact.or_else(|| fields().find(has_same_column))
}
