//! From records to Arrow's columns, and between Tejo's types and Delta's.

use std::sync::Arc;

use delta_kernel::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, BooleanArray, ListArray, PrimitiveArray, RecordBatch, StringBuilder, StructArray,
            new_null_array,
        },
        buffer::{NullBuffer, OffsetBuffer},
        compute::cast,
        datatypes::{self as types, ArrowPrimitiveType, DataType as Arrow, Fields, SchemaRef},
        error::ArrowError,
    },
    engine::arrow_conversion::TryIntoArrow,
    schema::{ArrayType, DataType, PrimitiveType, StructField, StructType},
};

use super::{
    cell::Cell,
    schema::{Column, Kind, find, is_same_name},
};
use crate::io::{
    Document,
    document::{Part, Value},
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
    pub(super) fn of_delta(kind: &DataType) -> Self {
        match kind {
            DataType::Primitive(PrimitiveType::Decimal(size)) => Self::Decimal(size.precision(), size.scale()),
            DataType::Array(list) => Self::List(Box::new(Self::of_delta(list.element_type()))),
            DataType::Struct(fields) => Self::of_fields(fields.fields()),
            _ => PRIMITIVES
                .into_iter()
                .find(|(_, own)| own == kind)
                .map_or_else(|| Self::Foreign(kind.to_string()), |(own, _)| own),
        }
    }

    pub(super) fn of_fields<'a>(fields: impl Iterator<Item = &'a StructField>) -> Self {
        Self::Struct(
            fields
                .map(|field| Column { name: field.name().clone(), kind: Self::of_delta(field.data_type()) })
                .collect(),
        )
    }

    /// Foreign columns are left out of files, and so read as null.
    pub(super) fn to_delta(&self) -> Option<DataType> {
        match self {
            Self::Decimal(digits, decimals) => DataType::decimal(*digits, *decimals).ok(),
            Self::List(item) => Some(ArrayType::new(item.to_delta()?, true).into()),
            Self::Struct(_) => Some(self.to_fields())
                .filter(|fields| !fields.is_empty())
                .and_then(|fields| Some(StructType::try_new(fields).ok()?.into())),
            _ => PRIMITIVES.into_iter().find(|(own, _)| own == self).map(|(_, kind)| kind),
        }
    }

    pub(super) fn to_fields(&self) -> Vec<StructField> {
        self.columns().iter().filter_map(Column::to_delta).collect()
    }
}

impl Column {
    pub(super) fn to_delta(&self) -> Option<StructField> {
        Some(StructField::nullable(&self.name, self.kind.to_delta()?))
    }
}

pub(super) fn arrow_schema(fields: impl IntoIterator<Item = StructField>) -> Result<SchemaRef, ArrowError> {
    let fields = fields.into_iter().map(|field| (&field).try_into_arrow());
    Ok(Arc::new(types::Schema::new(fields.collect::<Result<Vec<types::Field>, _>>()?)))
}

/// These records, which have been fitted to `kind`, as a batch of its schema.
pub(super) fn batch(
    records: &[Document],
    kind: &Kind,
    schema: &SchemaRef,
    epoch: Option<i8>,
) -> Result<RecordBatch, ArrowError> {
    let roots: Vec<_> = records.iter().map(|record| Some(record.root())).collect();
    RecordBatch::try_new(schema.clone(), fields(&roots, kind.columns(), schema.fields(), epoch)?)
}

fn fields(
    objects: &[Option<Part<'_>>],
    columns: &[Column],
    wanted: &Fields,
    epoch: Option<i8>,
) -> Result<Vec<ArrayRef>, ArrowError> {
    let mut parts = vec![Vec::new(); columns.len()];
    for (row, object) in objects.iter().enumerate().filter_map(|(row, object)| Some((row, (*object)?))) {
        let mut guess = 0;
        for field in object.parts().filter(|field| !matches!(field.value(), Value::Null)) {
            if let Some(at) = find(columns, field.name(), guess, object.at == 0) {
                parts[at].resize(objects.len(), None);
                (parts[at][row], guess) = (Some(field), at + 1);
            }
        }
    }
    let mut own = columns.iter().zip(parts);
    let array = |field: &Arc<types::Field>| match own.find(|(column, _)| column.name == *field.name()) {
        Some((column, parts)) if !parts.is_empty() => array(&parts, &column.kind, field.data_type(), epoch),
        _ => Ok(new_null_array(field.data_type(), objects.len())),
    };
    wanted.iter().map(array).collect()
}

fn array(parts: &[Option<Part<'_>>], kind: &Kind, wanted: &Arrow, epoch: Option<i8>) -> Result<ArrayRef, ArrowError> {
    fn numbers<'a, T: ArrowPrimitiveType>(
        cells: impl Iterator<Item = Option<Cell<'a>>>,
        wanted: &Arrow,
        convert: impl Fn(Cell<'a>) -> Option<T::Native>,
    ) -> ArrayRef {
        Arc::new(cells.map(|cell| convert(cell?)).collect::<PrimitiveArray<T>>().with_data_type(wanted.clone()))
    }
    fn int<N: TryFrom<i128>>(cell: Cell<'_>) -> Option<N> {
        if let Cell::Int(number) = cell { number.try_into().ok() } else { None }
    }
    let float = |cell| if let Cell::Float(number) = cell { Some(number) } else { None };
    let cells = parts.iter().map(|part| Cell::of((*part)?, kind, epoch).ok());
    let is_there =
        |part: &Option<Part<'_>>| part.is_some_and(|part| matches!(part.value(), Value::Object(_) | Value::List(_)));
    let nulls = || Some(parts.iter().map(is_there).collect::<NullBuffer>());
    Ok(match (kind, wanted) {
        (Kind::Struct(columns), Arrow::Struct(own)) => {
            Arc::new(StructArray::try_new(own.clone(), fields(parts, columns, own, epoch)?, nulls())?)
        }
        (Kind::List(item), Arrow::List(own)) => {
            let offsets =
                OffsetBuffer::from_lengths(parts.iter().map(|list| list.map_or(0, |list| list.parts().count())));
            let items: Vec<_> = parts.iter().flatten().flat_map(|list| list.parts().map(Some)).collect();
            Arc::new(ListArray::try_new(own.clone(), offsets, array(&items, item, own.data_type(), epoch)?, nulls())?)
        }
        (Kind::Boolean, _) => Arc::new(
            cells.map(|cell| if let Cell::Bool(value) = cell? { Some(value) } else { None }).collect::<BooleanArray>(),
        ),
        (Kind::Integer(8), _) => numbers::<types::Int8Type>(cells, wanted, int),
        (Kind::Integer(16), _) => numbers::<types::Int16Type>(cells, wanted, int),
        (Kind::Integer(32), _) => numbers::<types::Int32Type>(cells, wanted, int),
        (Kind::Integer(_), _) => numbers::<types::Int64Type>(cells, wanted, int),
        (Kind::Float(32), _) => numbers::<types::Float32Type>(cells, wanted, |cell| Some(float(cell)? as f32)),
        (Kind::Float(_), _) => numbers::<types::Float64Type>(cells, wanted, float),
        (Kind::Decimal(..), _) => numbers::<types::Decimal128Type>(cells, wanted, int),
        (Kind::Timestamp, _) => numbers::<types::TimestampMicrosecondType>(cells, wanted, int),
        (Kind::Date, _) => numbers::<types::Date32Type>(cells, wanted, int),
        _ => {
            let texts: Vec<_> =
                cells.map(|cell| if let Cell::Text(text) = cell? { Some(text) } else { None }).collect();
            let mut builder =
                StringBuilder::with_capacity(texts.len(), texts.iter().flatten().map(|text| text.len()).sum());
            builder.extend(texts);
            Arc::new(builder.finish())
        }
    })
}

/// A batch from an earlier file, with the columns that have been added since.
pub(super) fn adapt(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    fn children(from: &StructArray, to: &Fields) -> Result<Vec<ArrayRef>, ArrowError> {
        let child =
            |to: &Arc<types::Field>| match from.fields().iter().position(|field| is_same_name(field.name(), to.name()))
            {
                Some(at) => one(from.column(at), to.data_type()),
                None => Ok(new_null_array(to.data_type(), from.len())),
            };
        to.iter().map(child).collect()
    }
    fn one(from: &ArrayRef, to: &Arrow) -> Result<ArrayRef, ArrowError> {
        Ok(match (to, from.as_struct_opt(), from.as_list_opt::<i32>()) {
            _ if from.data_type() == to => from.clone(),
            (Arrow::Struct(fields), Some(from), _) => {
                Arc::new(StructArray::try_new(fields.clone(), children(from, fields)?, from.nulls().cloned())?)
            }
            (Arrow::List(item), _, Some(from)) => {
                let items = one(from.values(), item.data_type())?;
                Arc::new(ListArray::try_new(item.clone(), from.offsets().clone(), items, from.nulls().cloned())?)
            }
            // A value that cannot be converted would silently become null.
            _ => {
                Some(cast(from, to)?).filter(|cast| cast.logical_null_count() == from.logical_null_count()).ok_or_else(
                    || ArrowError::CastError(format!("a file has {} where the table has {to}", from.data_type())),
                )?
            }
        })
    }
    RecordBatch::try_new(schema.clone(), children(&batch.into(), schema.fields())?)
}
