//! Turns records into Arrow's columns.
//!
//! The records must have been validated against the schema. A value that did not fit would silently
//! become null here.
//!
//! A column is built from a slice with one `Option<Part>` for each row, which is `None` where the
//! row has no value.

use std::sync::Arc;

use delta_kernel::arrow::{
    array::{
        ArrayRef, BooleanArray, ListArray, PrimitiveArray, RecordBatch, StringBuilder, StructArray,
        new_null_array,
    },
    buffer::{NullBuffer, OffsetBuffer},
    datatypes::{
        ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, FieldRef, Fields, Float32Type,
        Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, SchemaRef,
        TimestampMicrosecondType,
    },
    error::ArrowError,
};
use tejo_formats::{Document, Value, ValueRef};

use crate::schema::{Column, ColumnType, ColumnValue, find_column};

/// The records as a batch. `arrow_schema` is [the Arrow form](super::arrow_schema) of `schema`.
pub(crate) fn encode_batch(
    records: &[Document],
    schema: &ColumnType,
    arrow_schema: &SchemaRef,
    epoch_power: Option<i8>,
) -> Result<RecordBatch, ArrowError> {
    let roots: Vec<_> = records.iter().map(ValueRef::root).map(Some).collect();
    let arrays = encode_fields(&roots, schema.columns(), arrow_schema.fields(), epoch_power)?;
    RecordBatch::try_new(arrow_schema.clone(), arrays)
}

/// An array for each of `arrow_fields`, which are some of the `columns`, in the same order.
fn encode_fields(
    objects: &[Option<ValueRef<'_>>],
    columns: &[Column],
    arrow_fields: &Fields,
    epoch_power: Option<i8>,
) -> Result<Vec<ArrayRef>, ArrowError> {
    let mut remaining = columns.iter().zip(transpose(objects, columns));
    let mut arrays = Vec::with_capacity(arrow_fields.len());
    for field in arrow_fields {
        let arrow_type = field.data_type();
        let array = match remaining.find(|(column, _)| column.name == *field.name()) {
            Some((column, parts)) if !parts.is_empty() => {
                encode_column(&parts, &column.data_type, arrow_type, epoch_power)?
            }
            _ => new_null_array(arrow_type, objects.len()),
        };
        arrays.push(array);
    }
    Ok(arrays)
}

/// For each column, its value in each object. The list is empty for a column that no object has.
fn transpose<'a>(
    objects: &[Option<ValueRef<'a>>],
    columns: &[Column],
) -> Vec<Vec<Option<ValueRef<'a>>>> {
    let mut by_column = vec![Vec::new(); columns.len()];
    for (row, object) in objects.iter().enumerate() {
        let Some(object) = *object else { continue };
        let is_top_level = object.index == 0;
        let mut likely_index = 0;
        for field in object.children() {
            if matches!(field.value(), Value::Null) {
                continue;
            }
            if let Some(index) = find_column(columns, field.name(), likely_index, is_top_level) {
                by_column[index].resize(objects.len(), None);
                by_column[index][row] = Some(field);
                likely_index = index + 1;
            }
        }
    }
    by_column
}

fn encode_column(
    parts: &[Option<ValueRef<'_>>],
    data_type: &ColumnType,
    arrow_type: &DataType,
    epoch_power: Option<i8>,
) -> Result<ArrayRef, ArrowError> {
    match (data_type, arrow_type) {
        (ColumnType::Struct(columns), DataType::Struct(fields)) => {
            let children = encode_fields(parts, columns, fields, epoch_power)?;
            let array = StructArray::try_new(fields.clone(), children, Some(validity(parts)))?;
            Ok(Arc::new(array))
        }
        (ColumnType::List(item_type), DataType::List(item_field)) => {
            encode_lists(parts, item_type, item_field, epoch_power)
        }
        _ => Ok(encode_scalars(parts, data_type, arrow_type, epoch_power)),
    }
}

fn encode_lists(
    lists: &[Option<ValueRef<'_>>],
    item_type: &ColumnType,
    item_field: &FieldRef,
    epoch_power: Option<i8>,
) -> Result<ArrayRef, ArrowError> {
    let length = |list: &Option<ValueRef<'_>>| list.map_or(0, |list| list.children().count());
    let offsets = OffsetBuffer::from_lengths(lists.iter().map(length));

    let items = lists.iter().flatten().flat_map(|list| list.children());
    let items: Vec<_> = items.map(Some).collect();
    let items = encode_column(&items, item_type, item_field.data_type(), epoch_power)?;

    let array = ListArray::try_new(item_field.clone(), offsets, items, Some(validity(lists)))?;
    Ok(Arc::new(array))
}

/// Which rows of a column of objects or lists are not null.
fn validity(parts: &[Option<ValueRef<'_>>]) -> NullBuffer {
    let is_nested = |part: ValueRef<'_>| matches!(part.value(), Value::Object(_) | Value::List(_));
    parts
        .iter()
        .map(|part| part.is_some_and(is_nested))
        .collect()
}

fn encode_scalars(
    parts: &[Option<ValueRef<'_>>],
    data_type: &ColumnType,
    arrow_type: &DataType,
    epoch_power: Option<i8>,
) -> ArrayRef {
    let values = parts
        .iter()
        .map(|part| ColumnValue::convert((*part)?, data_type, epoch_power).ok());
    match data_type {
        ColumnType::Boolean => {
            let booleans = values.map(|value| value?.as_bool());
            Arc::new(booleans.collect::<BooleanArray>())
        }
        ColumnType::Integer(8) => encode_integers::<Int8Type>(values, arrow_type),
        ColumnType::Integer(16) => encode_integers::<Int16Type>(values, arrow_type),
        ColumnType::Integer(32) => encode_integers::<Int32Type>(values, arrow_type),
        ColumnType::Integer(_) => encode_integers::<Int64Type>(values, arrow_type),
        ColumnType::Decimal(..) => encode_integers::<Decimal128Type>(values, arrow_type),
        ColumnType::Timestamp => encode_integers::<TimestampMicrosecondType>(values, arrow_type),
        ColumnType::Date => encode_integers::<Date32Type>(values, arrow_type),
        ColumnType::Float(32) => {
            let floats = values.map(|value| Some(value?.as_float()? as f32));
            Arc::new(floats.collect::<PrimitiveArray<Float32Type>>())
        }
        ColumnType::Float(_) => {
            let doubles = values.map(|value| value?.as_float());
            Arc::new(doubles.collect::<PrimitiveArray<Float64Type>>())
        }
        _ => encode_texts(values),
    }
}

/// `arrow_type` adds what `T` does not tell: a decimal's precision and scale, or a time's zone.
fn encode_integers<'a, T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
    values: impl Iterator<Item = Option<ColumnValue<'a>>>,
    arrow_type: &DataType,
) -> ArrayRef {
    let integers = values.map(|value| value?.as_int::<T::Native>());
    let array: PrimitiveArray<T> = integers.collect();
    Arc::new(array.with_data_type(arrow_type.clone()))
}

fn encode_texts<'a>(values: impl Iterator<Item = Option<ColumnValue<'a>>>) -> ArrayRef {
    let texts: Vec<_> = values.map(|value| value?.as_text()).collect();
    let total_bytes = texts.iter().flatten().map(|text| text.len()).sum();
    let mut builder = StringBuilder::with_capacity(texts.len(), total_bytes);
    builder.extend(texts);
    Arc::new(builder.finish())
}
