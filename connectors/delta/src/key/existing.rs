//! Reads the keys of the rows that a table already has. Deduplication begins with those when it has
//! no saved state.

use std::{iter, sync::Arc, time::Duration};

use delta_kernel::arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, StructArray},
    compute::cast,
    datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, TimeUnit},
    error::ArrowError,
};
use tejo_core::{Error, Result, Timestamp};
use tejo_operators::engine::KnownKeys;

use super::RowKey;
use crate::{
    schema::{ColumnValue, FieldPath, is_same_name},
    storage::{DataFile, ParquetReader, TableLocation},
    table::TargetTable,
};

/// For each column of the key, the names that lead to it.
type KeyColumns = Arc<[Vec<String>]>;

/// An iterator that reads a batch of keys at each step.
type KeyBatches = Box<dyn Iterator<Item = Result<Vec<RowKey>>> + Send>;

/// A function that reads the keys of the table's rows. It skips the files that were written longer
/// ago than `keep_for`, since all their keys have expired.
pub(crate) fn existing_keys(
    table: TargetTable,
    key: &[FieldPath],
    keep_for: Option<Duration>,
) -> KnownKeys<RowKey> {
    let columns: KeyColumns = key.iter().map(FieldPath::column_names).collect();
    Arc::new(move || read_table_keys(&table, columns.clone(), keep_for))
}

fn read_table_keys(
    table: &TargetTable,
    columns: KeyColumns,
    keep_for: Option<Duration>,
) -> Result<KeyBatches> {
    let cutoff = match keep_for {
        Some(keep_for) => Timestamp::now().millis() - keep_for.as_millis() as i64,
        None => i64::MIN,
    };
    let mut files = table.committed_files()?;
    files.retain(|file| file.written_at >= cutoff);

    let location = table.location.clone();
    if !files.is_empty() {
        let count = files.len();
        tracing::info!("reading the keys of the {count} files of {location}");
    }
    let read_file = move |file| read_file_keys(&location, &file, columns.clone());
    Ok(Box::new(files.into_iter().flat_map(read_file)))
}

fn read_file_keys(
    location: &Arc<TableLocation>,
    file: &DataFile,
    columns: KeyColumns,
) -> KeyBatches {
    match ParquetReader::open(location, file, Some(&columns)) {
        Ok(reader) => Box::new(reader.map(move |batch| batch_keys(&batch?, &columns))),
        Err(cause) => Box::new(iter::once(Err(cause))),
    }
}

/// The keys of those of a batch's rows that have a valid one.
fn batch_keys(batch: &RecordBatch, columns: &[Vec<String>]) -> Result<Vec<RowKey>> {
    let mut arrays = Vec::new();
    for path in columns {
        let Some(array) = find_array(batch, path) else {
            return Ok(Vec::new());
        };
        let array =
            normalize(array).map_err(|cause| Error::permanent(&cause).with_source(cause))?;
        arrays.push(array);
    }
    let keys = (0..batch.num_rows()).filter_map(|row| row_key(&arrays, row));
    Ok(keys.collect())
}

fn row_key(arrays: &[ArrayRef], row: usize) -> Option<RowKey> {
    let mut key = RowKey::default();
    for (index, array) in arrays.iter().enumerate() {
        let is_last = index + 1 == arrays.len();
        if !key.push(value_at(array, row), is_last) {
            return None;
        }
    }
    (!key.is_too_long()).then_some(key)
}

/// The column at a path, if the batch has it.
fn find_array(batch: &RecordBatch, path: &[String]) -> Option<ArrayRef> {
    let mut array: ArrayRef = Arc::new(StructArray::from(batch.clone()));
    for name in path {
        let parent = array.as_struct_opt()?;
        let mut fields = parent.fields().iter();
        let index = fields.position(|field| is_same_name(field.name(), name))?;
        array = parent.column(index).clone();
    }
    Some(array)
}

/// Casts a column to the one among the types of [`value_at`] that its [`ColumnValue`]s have.
fn normalize(array: ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Timestamp(_, zone) => {
            let micros_type = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
            cast(&cast(&array, &micros_type)?, &DataType::Int64)
        }
        DataType::Date32 => cast(&cast(&array, &DataType::Int32)?, &DataType::Int64),
        data_type if data_type.is_integer() => cast(&array, &DataType::Int64),
        data_type if data_type.is_floating() => cast(&array, &DataType::Float64),
        _ => Ok(array),
    }
}

/// A value of a normalised column. A type that cannot be part of a key gives null.
fn value_at(array: &dyn Array, row: usize) -> ColumnValue<'_> {
    if array.is_null(row) {
        return ColumnValue::Null;
    }
    match array.data_type() {
        DataType::Utf8 => ColumnValue::Text(array.as_string::<i32>().value(row)),
        DataType::Boolean => ColumnValue::Bool(array.as_boolean().value(row)),
        DataType::Int64 => ColumnValue::Int(array.as_primitive::<Int64Type>().value(row).into()),
        DataType::Decimal128(..) => {
            ColumnValue::Int(array.as_primitive::<Decimal128Type>().value(row))
        }
        DataType::Float64 => ColumnValue::Float(array.as_primitive::<Float64Type>().value(row)),
        _ => ColumnValue::Null,
    }
}
