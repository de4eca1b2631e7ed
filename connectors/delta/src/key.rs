//! The key of a row: from a record, or from a table that has the row already. Both give the same
//! bytes.

use std::{
    fmt::{self, Write},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use delta_kernel::arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, StructArray},
    compute::cast,
    datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, TimeUnit},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;
use tejo_core::{Error, Result, Timestamp};
use tejo_formats::{Part, Value};
use tejo_operators::engine::KnownKeys;

use crate::{
    cell::Cell,
    parquet::FileReader,
    schema,
    schema::{Kind, column_name, is_same_name},
    stored::Table,
};

pub(crate) const LONGEST: usize = 4096;

/// Names with dots between them. A dot in a name has a `\` before it.
#[derive(Clone, Default)]
pub(crate) struct FieldPath(Vec<String>);

impl FromStr for FieldPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let names: Vec<_> = text
            .trim()
            .replace("\\.", "\0")
            .split('.')
            .map(|name| name.replace('\0', "."))
            .collect();
        match names.iter().any(String::is_empty) {
            true => Err(Error::usage(format!(
                "`{text}` is no path to a field; write a name, or names with dots, as in user.id"
            ))),
            false => Ok(Self(names)),
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

impl FieldPath {
    /// Names match as those of columns do.
    #[inline]
    pub(crate) fn in_record<'a>(&self, root: Part<'a>) -> Option<Part<'a>> {
        self.0.iter().try_fold(root, |part, name| {
            let fields = || {
                part.parts().filter(|field| {
                    matches!(part.value(), Value::Object(_))
                        && !matches!(field.value(), Value::Null)
                })
            };
            let is_alike = |field: &Part<'_>| {
                is_same_name(&column_name(field.name(), false), &column_name(name, false))
            };
            fields()
                .find(|field| field.name() == name)
                .or_else(|| fields().find(is_alike))
        })
    }

    #[inline]
    pub(crate) fn in_schema<'a>(&self, schema: &'a Kind) -> Option<&'a Kind> {
        self.0
            .iter()
            .enumerate()
            .try_fold(schema, |kind, (depth, name)| {
                Some(&kind.columns()[schema::find(kind.columns(), name, 0, depth == 0)?].kind)
            })
    }

    fn columns(&self) -> Vec<String> {
        self.0
            .iter()
            .enumerate()
            .map(|(depth, name)| column_name(name, depth == 0))
            .collect()
    }
}

/// Each value with its type, and all but the last with their length, so that no two lists of values
/// give the same key.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct RowKey(SmallVec<[u8; 48]>);

impl RowKey {
    /// Says whether the value can be part of a key. Null and empty text would make one of unrelated
    /// records.
    #[inline]
    pub(crate) fn push(&mut self, cell: Cell<'_>, is_last: bool) -> bool {
        let written = match cell {
            Cell::Null | Cell::Text("") => return false,
            Cell::Text(text) if is_last => self.write_str("'").and_then(|()| self.write_str(text)),
            Cell::Text(text) => write!(self, "{}'{text}", text.len()),
            Cell::Bool(value) => write!(self, "?{value};"),
            Cell::Int(number) => write!(self, "#{number};"),
            Cell::Float(number) => write!(self, "#{};", number + 0.0),
        };
        written.is_ok()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Write for RowKey {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

impl Serialize for RowKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&String::from_utf8_lossy(&self.0))
        } else {
            serializer.serialize_bytes(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for RowKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        bytes::Bytes::deserialize(deserializer).map(|bytes| Self(bytes[..].into()))
    }
}

/// The column at a path, in one of the types that [`cell`] reads.
fn column(batch: &RecordBatch, path: &[String]) -> Result<Option<ArrayRef>> {
    let child = |parent: ArrayRef, name: &String| {
        let parent = parent.as_struct_opt()?;
        Some(
            parent
                .column(
                    parent
                        .fields()
                        .iter()
                        .position(|field| is_same_name(field.name(), name))?,
                )
                .clone(),
        )
    };
    let Some(array) = path.iter().try_fold(
        Arc::new(StructArray::from(batch.clone())) as ArrayRef,
        child,
    ) else {
        return Ok(None);
    };
    let converted = match array.data_type() {
        DataType::Timestamp(_, zone) => cast(
            &array,
            &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        )
        .and_then(|array| cast(&array, &DataType::Int64)),
        DataType::Date32 => {
            cast(&array, &DataType::Int32).and_then(|array| cast(&array, &DataType::Int64))
        }
        kind if kind.is_integer() => cast(&array, &DataType::Int64),
        kind if kind.is_floating() => cast(&array, &DataType::Float64),
        _ => Ok(array),
    };
    converted.map(Some).map_err(Error::permanent)
}

fn cell(array: &dyn Array, row: usize) -> Cell<'_> {
    match array.data_type() {
        _ if array.is_null(row) => Cell::Null,
        DataType::Utf8 => Cell::Text(array.as_string::<i32>().value(row)),
        DataType::Boolean => Cell::Bool(array.as_boolean().value(row)),
        DataType::Int64 => Cell::Int(array.as_primitive::<Int64Type>().value(row).into()),
        DataType::Decimal128(..) => Cell::Int(array.as_primitive::<Decimal128Type>().value(row)),
        DataType::Float64 => Cell::Float(array.as_primitive::<Float64Type>().value(row)),
        _ => Cell::Null,
    }
}

fn keys(batch: &RecordBatch, paths: &[Vec<String>]) -> Result<Vec<RowKey>> {
    let columns = paths
        .iter()
        .map(|path| column(batch, path))
        .collect::<Result<Option<Vec<_>>>>()?;
    let key = |row: usize| {
        let mut key = RowKey::default();
        let columns = columns.as_ref()?;
        let is_whole = columns
            .iter()
            .enumerate()
            .all(|(at, array)| key.push(cell(array, row), at + 1 == paths.len()));
        (is_whole && key.len() <= LONGEST).then_some(key)
    };
    Ok((0..batch.num_rows()).filter_map(key).collect())
}

/// The keys of a table's rows. A file that was written longer ago than `keep_for` has only keys
/// that have expired.
pub(crate) fn known(
    table: Table,
    key: Vec<FieldPath>,
    keep_for: Option<Duration>,
) -> KnownKeys<RowKey> {
    let paths: Arc<[_]> = key.iter().map(FieldPath::columns).collect();
    Arc::new(move || {
        let since = keep_for.map_or(i64::MIN, |keep_for| {
            Timestamp::now().millis() - keep_for.as_millis() as i64
        });
        let mut files = table.files()?;
        let location = table.location.clone();
        let paths = paths.clone();
        files.retain(|file| file.written >= since);
        if !files.is_empty() {
            tracing::info!(
                "reading the keys of the {} files of {location}",
                files.len()
            );
        }
        Ok(Box::new(files.into_iter().flat_map(move |file| {
            let (batches, failure) = match FileReader::open(&location, &file, Some(&paths)) {
                Ok(batches) => (Some(batches), None),
                Err(cause) => (None, Some(Err(cause))),
            };
            let paths = paths.clone();
            batches
                .into_iter()
                .flatten()
                .map(move |batch| keys(&batch?, &paths))
                .chain(failure)
        })))
    })
}
