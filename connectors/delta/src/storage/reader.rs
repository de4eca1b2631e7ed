//! Reads one Parquet file, a row group at a time. The file may be another writer's, such as
//! Spark's.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use delta_kernel::{
    arrow::{
        array::RecordBatch,
        datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit},
    },
    parquet::{
        arrow::{
            ParquetRecordBatchStreamBuilder, ProjectionMask,
            arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
            async_reader::{AsyncFileReader, ParquetRecordBatchStream},
        },
        basic::Type as PhysicalType,
        errors::{ParquetError, Result as ParquetResult},
        file::metadata::{ParquetMetaData, ParquetMetaDataReader},
        schema::types::SchemaDescriptor,
    },
};
use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use object_store::{ObjectStore, ObjectStoreExt, path::Path};
use tejo_core::Result;

use super::{BATCH_ROWS, DataFile, TableLocation};
use crate::schema::is_same_name;

/// How much of a file's end is fetched at first. That is usually the whole footer.
const FOOTER_PREFETCH_BYTES: usize = 64 << 10;

/// An iterator over the batches of a data file.
pub(crate) struct ParquetReader {
    location: Arc<TableLocation>,
    has_legacy_calendar: bool,
    batches: ParquetRecordBatchStream<StoredObject>,
}

impl ParquetReader {
    /// Opens a file to read the columns at the paths in `projection`, or else all its columns.
    pub(crate) fn open(
        location: &Arc<TableLocation>,
        file: &DataFile,
        projection: Option<&[Vec<String>]>,
    ) -> Result<Self> {
        let mut object = StoredObject {
            store: location.store.clone(),
            path: location.path(&file.name)?,
            bytes: file.bytes,
        };
        let footer = location
            .block_on(read_footer(&mut object))
            .map_err(|cause| cause.at(&file.name))?;
        let has_legacy_calendar = has_legacy_calendar(footer.metadata());
        let mask = projection_mask(footer.parquet_schema(), projection);

        let batches = location.block_on(async {
            ParquetRecordBatchStreamBuilder::new_with_metadata(object, footer)
                .with_projection(mask)
                .with_batch_size(BATCH_ROWS)
                .build()
        });
        Ok(Self {
            batches: batches.map_err(|cause| cause.at(&file.name))?,
            location: location.clone(),
            has_legacy_calendar,
        })
    }

    /// Whether Spark would convert the file's old dates from the Julian calendar as it reads them.
    /// Spark tells by the file's own metadata, which a merged file would not have.
    pub(crate) fn has_legacy_calendar(&self) -> bool {
        self.has_legacy_calendar
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        self.batches.schema()
    }
}

impl Iterator for ParquetReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next_batch = self.batches.next().map(Option::transpose);
        self.location.block_on(next_batch).transpose()
    }
}

fn projection_mask(
    schema: &SchemaDescriptor,
    projection: Option<&[Vec<String>]>,
) -> ProjectionMask {
    let is_projected = |index: &usize| {
        let leaf_path = schema.columns()[*index].path().parts();
        projection.is_none_or(|paths| paths.iter().any(|path| is_same_path(path, leaf_path)))
    };
    ProjectionMask::leaves(schema, (0..schema.num_columns()).filter(is_projected))
}

fn is_same_path(one: &[String], other: &[String]) -> bool {
    let mut pairs = one.iter().zip(other);
    one.len() == other.len() && pairs.all(|(one, other)| is_same_name(one, other))
}

/// Reads a footer, with INT96 times declared as microseconds.
///
/// Spark writes times as INT96. By default those are read as nanoseconds, which wrap around outside
/// the years 1677 to 2262.
async fn read_footer(object: &mut StoredObject) -> ParquetResult<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let footer = ArrowReaderMetadata::load_async(object, options.clone()).await?;
    let leaves = footer.parquet_schema().columns().iter();
    let mut leaf_types = leaves.map(|column| column.physical_type());
    let is_int96 = |leaf_type| leaf_type == PhysicalType::INT96;
    if !leaf_types.clone().any(is_int96) {
        return Ok(footer);
    }

    let fields: Vec<_> = footer
        .schema()
        .fields()
        .iter()
        .map(|field| int96_as_micros(field, &mut leaf_types))
        .collect();
    let options = options.with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options)
}

/// The field, with microseconds as the type of each of its INT96 leaves. `leaf_types` yields the
/// types of the file's leaf columns in order, and is advanced past those of this field.
fn int96_as_micros(
    field: &FieldRef,
    leaf_types: &mut dyn Iterator<Item = PhysicalType>,
) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(children) => {
            let convert = |child| int96_as_micros(child, leaf_types);
            DataType::Struct(children.iter().map(convert).collect())
        }
        DataType::List(item) => DataType::List(int96_as_micros(item, leaf_types)),
        DataType::Map(entry, is_sorted) => {
            DataType::Map(int96_as_micros(entry, leaf_types), *is_sorted)
        }
        leaf => match leaf_types.next() {
            Some(PhysicalType::INT96) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// Spark 3.1 was the first version that writes the legacy calendar only if it is asked to.
fn has_legacy_calendar(footer: &ParquetMetaData) -> bool {
    let Some(entries) = footer.file_metadata().key_value_metadata() else {
        return false;
    };
    entries.iter().any(|entry| match entry.key.as_str() {
        "org.apache.spark.legacyDateTime" | "org.apache.spark.legacyINT96" => true,
        "org.apache.spark.version" => {
            let version = entry.value.as_deref();
            version.is_some_and(|version| version < "3.1")
        }
        _ => false,
    })
}

/// A file in an object store, from which the Parquet reader fetches ranges.
struct StoredObject {
    store: Arc<dyn ObjectStore>,
    path: Path,
    bytes: u64,
}

impl AsyncFileReader for StoredObject {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        Box::pin(async {
            let fetched = self.store.get_range(&self.path, range).await;
            fetched.map_err(|cause| ParquetError::External(cause.into()))
        })
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        Box::pin(async move {
            let fetched = self.store.get_ranges(&self.path, &ranges).await;
            fetched.map_err(|cause| ParquetError::External(cause.into()))
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(FOOTER_PREFETCH_BYTES));
        let bytes = self.bytes;
        Box::pin(async move { reader.load_and_finish(self, bytes).await.map(Arc::new) })
    }
}
