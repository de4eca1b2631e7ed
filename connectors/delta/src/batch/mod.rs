//! Makes Arrow batches of a table's schema: from records for the sink, and from the batches of
//! older files for compaction.

mod adapt;
mod encode;

use std::sync::Arc;

pub(crate) use adapt::adapt_batch;
use delta_kernel::{
    arrow::{
        datatypes::{Field, Schema, SchemaRef},
        error::ArrowError,
    },
    engine::arrow_conversion::TryIntoArrow,
};
pub(crate) use encode::encode_batch;

use crate::schema::ColumnType;

/// The Arrow schema of a data file. It has only the columns whose types Tejo can write.
pub(crate) fn arrow_schema(schema: &ColumnType) -> Result<SchemaRef, ArrowError> {
    let fields: Vec<Field> = schema
        .to_delta_fields()
        .iter()
        .map(|field| field.try_into_arrow())
        .collect::<Result<_, _>>()?;
    Ok(Arc::new(Schema::new(fields)))
}
