//! Converts between Tejo's column types and Delta's.

use delta_kernel::schema::{ArrayType, DataType, PrimitiveType, StructField, StructType};

use super::{Column, ColumnType, PARTITION_COLUMN};

/// Each type that has no parameters in Delta. Users know a type by Delta's name for it.
pub(super) const PRIMITIVE_TYPES: [(ColumnType, DataType); 10] = [
    (ColumnType::String, DataType::STRING),
    (ColumnType::Boolean, DataType::BOOLEAN),
    (ColumnType::Integer(64), DataType::LONG),
    (ColumnType::Integer(32), DataType::INTEGER),
    (ColumnType::Integer(16), DataType::SHORT),
    (ColumnType::Integer(8), DataType::BYTE),
    (ColumnType::Float(64), DataType::DOUBLE),
    (ColumnType::Float(32), DataType::FLOAT),
    (ColumnType::Timestamp, DataType::TIMESTAMP),
    (ColumnType::Date, DataType::DATE),
];

impl ColumnType {
    /// The schema of a table with these columns, which leaves out the partition column.
    pub(crate) fn from_delta_schema(schema: &StructType) -> Self {
        let fields = schema.fields();
        Self::from_delta_fields(fields.filter(|field| field.name() != PARTITION_COLUMN))
    }

    fn from_delta_fields<'a>(fields: impl Iterator<Item = &'a StructField>) -> Self {
        let columns = fields.map(|field| Column {
            name: field.name().clone(),
            data_type: Self::from_delta(field.data_type()),
        });
        Self::Struct(columns.collect())
    }

    fn from_delta(delta_type: &DataType) -> Self {
        match delta_type {
            DataType::Primitive(PrimitiveType::Decimal(decimal)) => {
                Self::Decimal(decimal.precision(), decimal.scale())
            }
            DataType::Array(list) => Self::List(Box::new(Self::from_delta(list.element_type()))),
            DataType::Struct(nested) => Self::from_delta_fields(nested.fields()),
            _ => {
                let mut primitives = PRIMITIVE_TYPES.into_iter();
                match primitives.find(|(_, primitive)| primitive == delta_type) {
                    Some((column_type, _)) => column_type,
                    None => Self::Unsupported(delta_type.to_string()),
                }
            }
        }
    }

    /// Delta's type, or `None` if Tejo can write nothing of this type.
    pub(super) fn to_delta(&self) -> Option<DataType> {
        match self {
            Self::Decimal(precision, scale) => DataType::decimal(*precision, *scale).ok(),
            Self::List(item) => Some(ArrayType::new(item.to_delta()?, true).into()),
            Self::Struct(_) => {
                let fields = self.to_delta_fields();
                if fields.is_empty() {
                    return None;
                }
                Some(StructType::try_new(fields).ok()?.into())
            }
            _ => PRIMITIVE_TYPES
                .into_iter()
                .find(|(column_type, _)| column_type == self)
                .map(|(_, delta_type)| delta_type),
        }
    }

    /// The columns that Tejo can write. The others are left out of its files, and so read as null.
    pub(crate) fn to_delta_fields(&self) -> Vec<StructField> {
        self.columns().iter().filter_map(Column::to_delta).collect()
    }
}

impl Column {
    /// Delta's field, or `None` if Tejo can write nothing of this column.
    pub(crate) fn to_delta(&self) -> Option<StructField> {
        let delta_type = self.data_type.to_delta()?;
        Some(StructField::nullable(&self.name, delta_type))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users' schema files have these names, so a new kernel must not change them.
    #[test]
    fn the_types_keep_their_names() {
        let names = PRIMITIVE_TYPES.map(|(column_type, _)| column_type.to_string());
        assert_eq!(
            names.join(" "),
            "string boolean long integer short byte double float timestamp date"
        );
    }
}
