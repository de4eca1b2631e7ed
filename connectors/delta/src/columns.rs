//! From records to Arrow's columns, and between Tejo's types and Delta's.

use std::sync::Arc;

use delta_kernel::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, BooleanArray, ListArray, PrimitiveArray, RecordBatch,
            StringBuilder, StructArray, new_null_array,
        },
        buffer::{NullBuffer, OffsetBuffer},
        compute::cast,
        datatypes::{
            self as types, ArrowPrimitiveType, DataType as Arrow, Fields, SchemaRef, TimeUnit,
        },
        error::ArrowError,
    },
    engine::arrow_conversion::TryIntoArrow,
    schema::{ArrayType, DataType, PrimitiveType, StructField, StructType},
};
use tejo_formats::{Document, Part, Value};

use crate::{
    cell::Cell,
    schema::{Column, Kind, PARTITION, find, is_same_name},
};

const PRIMITIVES: [(Kind, DataType); 10] = [
    (Kind::String, DataType::STRING),
    (Kind::Boolean, DataType::BOOLEAN),
    (Kind::Integer(64), DataType::LONG),
    (Kind::Integer(32), DataType::INTEGER),
    (Kind::Integer(16), DataType::SHORT),
    (Kind::Integer(8), DataType::BYTE),
    (Kind::Float(64), DataType::DOUBLE),
    (Kind::Float(32), DataType::FLOAT),
    (Kind::Timestamp, DataType::TIMESTAMP),
    (Kind::Date, DataType::DATE),
];

impl Kind {
    pub(crate) fn of_delta(kind: &DataType) -> Self {
        match kind {
            DataType::Primitive(PrimitiveType::Decimal(size)) => {
                Self::Decimal(size.precision(), size.scale())
            }
            DataType::Array(list) => Self::List(Box::new(Self::of_delta(list.element_type()))),
            DataType::Struct(fields) => Self::of_fields(fields.fields()),
            _ => PRIMITIVES
                .into_iter()
                .find(|(_, own)| own == kind)
                .map_or_else(|| Self::Foreign(kind.to_string()), |(own, _)| own),
        }
    }

    pub(crate) fn of_fields<'a>(fields: impl Iterator<Item = &'a StructField>) -> Self {
        Self::Struct(
            fields
                .map(|field| Column {
                    name: field.name().clone(),
                    kind: Self::of_delta(field.data_type()),
                })
                .collect(),
        )
    }

    /// Foreign columns are left out of files, and so read as null.
    pub(crate) fn to_delta(&self) -> Option<DataType> {
        match self {
            Self::Decimal(digits, decimals) => DataType::decimal(*digits, *decimals).ok(),
            Self::List(item) => Some(ArrayType::new(item.to_delta()?, true).into()),
            Self::Struct(_) => Some(self.to_fields())
                .filter(|fields| !fields.is_empty())
                .and_then(|fields| Some(StructType::try_new(fields).ok()?.into())),
            _ => PRIMITIVES
                .into_iter()
                .find(|(own, _)| own == self)
                .map(|(_, kind)| kind),
        }
    }

    pub(crate) fn to_fields(&self) -> Vec<StructField> {
        self.columns().iter().filter_map(Column::to_delta).collect()
    }
}

impl Column {
    pub(crate) fn to_delta(&self) -> Option<StructField> {
        Some(StructField::nullable(&self.name, self.kind.to_delta()?))
    }
}

pub(crate) fn arrow_schema(
    fields: impl IntoIterator<Item = StructField>,
) -> Result<SchemaRef, ArrowError> {
    let fields = fields.into_iter().map(|field| (&field).try_into_arrow());
    Ok(Arc::new(types::Schema::new(
        fields.collect::<Result<Vec<types::Field>, _>>()?,
    )))
}

/// These records, which have been fitted to `kind`, as a batch of its schema.
pub(crate) fn batch(
    records: &[Document],
    kind: &Kind,
    schema: &SchemaRef,
    epoch: Option<i8>,
) -> Result<RecordBatch, ArrowError> {
    let roots: Vec<_> = records
        .iter()
        .map(|record| Some(Part::root(record)))
        .collect();
    RecordBatch::try_new(
        schema.clone(),
        fields(&roots, kind.columns(), schema.fields(), epoch)?,
    )
}

fn fields(
    objects: &[Option<Part<'_>>],
    columns: &[Column],
    wanted: &Fields,
    epoch: Option<i8>,
) -> Result<Vec<ArrayRef>, ArrowError> {
    let mut parts = vec![Vec::new(); columns.len()];
    for (row, object) in objects
        .iter()
        .enumerate()
        .filter_map(|(row, object)| Some((row, (*object)?)))
    {
        let mut guess = 0;
        for field in object
            .parts()
            .filter(|field| !matches!(field.value(), Value::Null))
        {
            if let Some(at) = find(columns, field.name(), guess, object.at == 0) {
                parts[at].resize(objects.len(), None);
                parts[at][row] = Some(field);
                guess = at + 1;
            }
        }
    }
    let mut own = columns.iter().zip(parts);
    let array =
        |field: &Arc<types::Field>| match own.find(|(column, _)| column.name == *field.name()) {
            Some((column, parts)) if !parts.is_empty() => {
                array(&parts, &column.kind, field.data_type(), epoch)
            }
            _ => Ok(new_null_array(field.data_type(), objects.len())),
        };
    wanted.iter().map(array).collect()
}

fn array(
    parts: &[Option<Part<'_>>],
    kind: &Kind,
    wanted: &Arrow,
    epoch: Option<i8>,
) -> Result<ArrayRef, ArrowError> {
    fn numbers<'a, T: ArrowPrimitiveType>(
        cells: impl Iterator<Item = Option<Cell<'a>>>,
        wanted: &Arrow,
        convert: impl Fn(Cell<'a>) -> Option<T::Native>,
    ) -> ArrayRef {
        Arc::new(
            cells
                .map(|cell| convert(cell?))
                .collect::<PrimitiveArray<T>>()
                .with_data_type(wanted.clone()),
        )
    }
    fn int<N: TryFrom<i128>>(cell: Cell<'_>) -> Option<N> {
        if let Cell::Int(number) = cell {
            number.try_into().ok()
        } else {
            None
        }
    }
    let float = |cell| {
        if let Cell::Float(number) = cell {
            Some(number)
        } else {
            None
        }
    };
    let cells = parts
        .iter()
        .map(|part| Cell::of((*part)?, kind, epoch).ok());
    let is_there = |part: &Option<Part<'_>>| {
        part.is_some_and(|part| matches!(part.value(), Value::Object(_) | Value::List(_)))
    };
    let nulls = || Some(parts.iter().map(is_there).collect::<NullBuffer>());
    Ok(match (kind, wanted) {
        (Kind::Struct(columns), Arrow::Struct(own)) => Arc::new(StructArray::try_new(
            own.clone(),
            fields(parts, columns, own, epoch)?,
            nulls(),
        )?),
        (Kind::List(item), Arrow::List(own)) => {
            let offsets = OffsetBuffer::from_lengths(
                parts
                    .iter()
                    .map(|list| list.map_or(0, |list| list.parts().count())),
            );
            let items: Vec<_> = parts
                .iter()
                .flatten()
                .flat_map(|list| list.parts().map(Some))
                .collect();
            Arc::new(ListArray::try_new(
                own.clone(),
                offsets,
                array(&items, item, own.data_type(), epoch)?,
                nulls(),
            )?)
        }
        (Kind::Boolean, _) => Arc::new(
            cells
                .map(|cell| {
                    if let Cell::Bool(value) = cell? {
                        Some(value)
                    } else {
                        None
                    }
                })
                .collect::<BooleanArray>(),
        ),
        (Kind::Integer(8), _) => numbers::<types::Int8Type>(cells, wanted, int),
        (Kind::Integer(16), _) => numbers::<types::Int16Type>(cells, wanted, int),
        (Kind::Integer(32), _) => numbers::<types::Int32Type>(cells, wanted, int),
        (Kind::Integer(_), _) => numbers::<types::Int64Type>(cells, wanted, int),
        (Kind::Float(32), _) => {
            numbers::<types::Float32Type>(cells, wanted, |cell| Some(float(cell)? as f32))
        }
        (Kind::Float(_), _) => numbers::<types::Float64Type>(cells, wanted, float),
        (Kind::Decimal(..), _) => numbers::<types::Decimal128Type>(cells, wanted, int),
        (Kind::Timestamp, _) => numbers::<types::TimestampMicrosecondType>(cells, wanted, int),
        (Kind::Date, _) => numbers::<types::Date32Type>(cells, wanted, int),
        _ => {
            let texts: Vec<_> = cells
                .map(|cell| {
                    if let Cell::Text(text) = cell? {
                        Some(text)
                    } else {
                        None
                    }
                })
                .collect();
            let mut builder = StringBuilder::with_capacity(
                texts.len(),
                texts.iter().flatten().map(|text| text.len()).sum(),
            );
            builder.extend(texts);
            Arc::new(builder.finish())
        }
    })
}

/// Whether a cast keeps the meaning of each value that it does not turn into a null.
fn is_widening(from: &Arrow, to: &Arrow) -> bool {
    match (from, to) {
        (Arrow::Null, _) | (Arrow::Binary, Arrow::Utf8) => true,
        (Arrow::Float32 | Arrow::Int8 | Arrow::Int16 | Arrow::Int32, Arrow::Float64) => true,
        (Arrow::Timestamp(unit, _), Arrow::Timestamp(..)) => *unit != TimeUnit::Nanosecond,
        (Arrow::Decimal128(_, decimals), Arrow::Decimal128(_, wanted)) => decimals <= wanted,
        _ => from.is_integer() && (to.is_integer() || matches!(to, Arrow::Decimal128(..))),
    }
}

/// A batch from an earlier file, with the columns that have been added since. It fails if a value
/// would change or be left out.
pub(crate) fn adapt(mut batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    fn children(from: &StructArray, to: &Fields) -> Result<Vec<ArrayRef>, ArrowError> {
        let mut children: Vec<_> = to.iter().map(|_| None).collect();
        for (field, column) in from.fields().iter().zip(from.columns()) {
            let place = to
                .iter()
                .position(|to| is_same_name(field.name(), to.name()));
            let Some(at) = place.filter(|at| children[*at].is_none()) else {
                return Err(ArrowError::SchemaError(format!(
                    "it has a column `{}` that Tejo cannot write",
                    field.name()
                )));
            };
            children[at] = Some(one(column, to[at].data_type())?);
        }
        let or_nulls = |(child, to): (Option<ArrayRef>, &Arc<types::Field>)| {
            child.unwrap_or_else(|| new_null_array(to.data_type(), from.len()))
        };
        Ok(children.into_iter().zip(to.iter()).map(or_nulls).collect())
    }
    fn one(from: &ArrayRef, to: &Arrow) -> Result<ArrayRef, ArrowError> {
        let differs = || {
            ArrowError::CastError(format!(
                "it has {} where the table has {to}",
                from.data_type()
            ))
        };
        Ok(
            match (to, from.as_struct_opt(), from.as_list_opt::<i32>()) {
                _ if from.data_type() == to => from.clone(),
                (Arrow::Struct(fields), Some(from), _) => Arc::new(StructArray::try_new(
                    fields.clone(),
                    children(from, fields)?,
                    from.nulls().cloned(),
                )?),
                (Arrow::List(item), _, Some(from)) => {
                    let items = one(from.values(), item.data_type())?;
                    Arc::new(ListArray::try_new(
                        item.clone(),
                        from.offsets().clone(),
                        items,
                        from.nulls().cloned(),
                    )?)
                }
                // A value that cannot be converted would silently become null.
                _ if is_widening(from.data_type(), to) => Some(cast(from, to)?)
                    .filter(|cast| cast.logical_null_count() == from.logical_null_count())
                    .ok_or_else(differs)?,
                _ => return Err(differs()),
            },
        )
    }
    // Some writers repeat the partition's value in the file, where readers pass over it.
    if let Ok(at) = batch.schema().index_of(PARTITION) {
        batch.remove_column(at);
    }
    RecordBatch::try_new(schema.clone(), children(&batch.into(), schema.fields())?)
}
