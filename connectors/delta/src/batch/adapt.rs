//! Brings a batch from an older file, or from another writer's, to the table's current schema.
//!
//! Compaction replaces the file that the batch came from, so no value may change or be left out.
//! Arrow's `cast` alone does not ensure that: it rounds, and turns what it cannot convert into
//! null.

use std::sync::Arc;

use delta_kernel::arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StructArray, new_null_array},
    compute::cast,
    datatypes::{DataType, Fields, SchemaRef, TimeUnit},
    error::ArrowError,
};

use crate::schema::{PARTITION_COLUMN, is_same_name};

/// The batch with this schema, and with nulls in the columns that it lacks. It fails if a value
/// would change or be left out.
pub(crate) fn adapt_batch(
    mut batch: RecordBatch,
    schema: &SchemaRef,
) -> Result<RecordBatch, ArrowError> {
    // Some writers repeat the partition's value in the file, where readers ignore it.
    if let Ok(index) = batch.schema().index_of(PARTITION_COLUMN) {
        batch.remove_column(index);
    }
    let columns = adapt_fields(&batch.into(), schema.fields())?;
    RecordBatch::try_new(schema.clone(), columns)
}

/// An array for each of the `targets`, from the child of `source` that has its name.
fn adapt_fields(source: &StructArray, targets: &Fields) -> Result<Vec<ArrayRef>, ArrowError> {
    let mut adapted = vec![None; targets.len()];
    for (field, column) in source.fields().iter().zip(source.columns()) {
        let index = targets
            .iter()
            .position(|target| is_same_name(field.name(), target.name()));
        let Some(index) = index.filter(|index| adapted[*index].is_none()) else {
            return Err(ArrowError::SchemaError(format!(
                "the file has a column `{}` that Tejo cannot write",
                field.name()
            )));
        };
        adapted[index] = Some(adapt_array(column, targets[index].data_type())?);
    }

    let arrays = adapted.into_iter().zip(targets).map(|(array, target)| {
        array.unwrap_or_else(|| new_null_array(target.data_type(), source.len()))
    });
    Ok(arrays.collect())
}

fn adapt_array(source: &ArrayRef, target: &DataType) -> Result<ArrayRef, ArrowError> {
    if source.data_type() == target {
        return Ok(source.clone());
    }
    if let DataType::Struct(fields) = target
        && let Some(structs) = source.as_struct_opt()
    {
        let children = adapt_fields(structs, fields)?;
        let array = StructArray::try_new(fields.clone(), children, structs.nulls().cloned())?;
        return Ok(Arc::new(array));
    }
    if let DataType::List(item_field) = target
        && let Some(lists) = source.as_list_opt::<i32>()
    {
        let items = adapt_array(lists.values(), item_field.data_type())?;
        let offsets = lists.offsets().clone();
        let array = ListArray::try_new(item_field.clone(), offsets, items, lists.nulls().cloned())?;
        return Ok(Arc::new(array));
    }
    if is_widening(source.data_type(), target) {
        let widened = cast(source, target)?;
        // A value that cannot be converted has silently become null.
        if widened.logical_null_count() == source.logical_null_count() {
            return Ok(widened);
        }
    }
    Err(ArrowError::CastError(format!(
        "the file has {} where the table has {target}",
        source.data_type()
    )))
}

/// Whether a cast keeps the meaning of each value that it does not turn into a null.
fn is_widening(from: &DataType, to: &DataType) -> bool {
    use DataType::{
        Binary, Decimal128, Float32, Float64, Int8, Int16, Int32, Null, Timestamp, Utf8,
    };
    match (from, to) {
        (Null, _) | (Binary, Utf8) => true,
        (Float32 | Int8 | Int16 | Int32, Float64) => true,
        (Timestamp(unit, _), Timestamp(..)) => *unit != TimeUnit::Nanosecond,
        (Decimal128(_, from_scale), Decimal128(_, to_scale)) => from_scale <= to_scale,
        _ => from.is_integer() && (to.is_integer() || matches!(to, Decimal128(..))),
    }
}
