//! Reads and writes one Parquet file, a row group at a time. All of this blocks.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use delta_kernel::{
    arrow::{
        array::RecordBatch,
        datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit},
    },
    parquet::{
        arrow::{
            AsyncArrowWriter, ParquetRecordBatchStreamBuilder, ProjectionMask,
            arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
            arrow_writer::ArrowWriterOptions,
            async_reader::{AsyncFileReader, ParquetRecordBatchStream},
        },
        basic::{Compression, ConvertedType, Type as PhysicalType, ZstdLevel},
        errors::{ParquetError, Result as Outcome},
        file::{
            metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader},
            properties::{EnabledStatistics, WriterProperties},
            statistics::Statistics,
        },
    },
};
use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use object_store::{ObjectStore, ObjectStoreExt, buffered::BufWriter, path::Path};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tejo_core::{Result, Timestamp};

use crate::{location::Location, schema::is_same_name};

/// A row group is in memory while it is written or read.
const GROUP_BYTES: usize = 12 << 20;
pub(crate) const BATCH_ROWS: usize = 2048;

/// A data file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DataFile {
    /// From the table's root, as a log has it.
    pub(crate) name: String,
    pub(crate) day: Option<String>,
    pub(crate) bytes: u64,
    /// In epoch milliseconds.
    pub(crate) written: i64,
    /// Delta's statistics in JSON, if it is new.
    pub(crate) statistics: String,
}

pub(crate) struct FileWriter<'a> {
    location: &'a Location,
    writer: AsyncArrowWriter<BufWriter>,
    file: DataFile,
}

impl<'a> FileWriter<'a> {
    /// The file appears only when it is finished.
    pub(crate) fn new(location: &'a Location, file: DataFile, schema: SchemaRef) -> Result<Self> {
        let target = BufWriter::with_capacity(
            location.store.clone(),
            location.path(&file.name)?,
            tejo_s3::PART_SIZE,
        );
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .build();
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true);
        let writer =
            AsyncArrowWriter::try_new_with_options(target.with_max_concurrency(1), schema, options);
        Ok(Self {
            location,
            writer: writer.map_err(|cause| location.failed(&cause))?,
            file,
        })
    }

    /// Says whether the file has reached `target` bytes.
    pub(crate) fn write(&mut self, batch: &RecordBatch, target: u64) -> Result<bool> {
        self.location.wait(self.writer.write(batch))?;
        let open = self.writer.in_progress_size();
        let closed = self.writer.bytes_written();
        if open >= GROUP_BYTES
            || self.writer.memory_size() >= 2 * GROUP_BYTES
            || (open + closed) as u64 >= target
        {
            self.location.wait(self.writer.flush())?;
        }
        Ok(self.writer.bytes_written() as u64 >= target)
    }

    pub(crate) fn finish(mut self) -> Result<DataFile> {
        let statistics = statistics(&self.location.wait(self.writer.finish())?).to_string();
        Ok(DataFile {
            bytes: self.writer.bytes_written() as u64,
            written: Timestamp::now().millis(),
            statistics,
            ..self.file
        })
    }
}

/// The least or the greatest value in these chunks of a column, as Delta writes it. Long text is
/// already cut to a bound.
fn bound(chunks: &[&ColumnChunkMetaData], is_least: bool) -> Option<Value> {
    fn extreme<T: PartialOrd>(
        bounds: impl Iterator<Item = Option<T>>,
        is_least: bool,
    ) -> Option<T> {
        bounds
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .reduce(|best, next| {
                if (next < best) == is_least {
                    next
                } else {
                    best
                }
            })
    }
    let has_values = |chunk: &&&ColumnChunkMetaData| {
        chunk.statistics().and_then(Statistics::null_count_opt) != Some(chunk.num_values() as u64)
    };
    let all = chunks
        .iter()
        .filter(has_values)
        .map(|chunk| chunk.statistics());
    macro_rules! of {
        ($variant:ident, $convert:expr) => {{
            let bounds = all.map(|statistics| match statistics? {
                Statistics::$variant(own) => if is_least {
                    own.min_opt()
                } else {
                    own.max_opt()
                }
                .and_then($convert),
                _ => None,
            });
            extreme(bounds, is_least)?
        }};
    }
    // Another writer's file can have times that no reader would parse. A bound that is left out is
    // always right.
    let time = |micros: i64| {
        let at = Timestamp::from_millis(micros.div_euclid(1000));
        (Timestamp::MIN..=Timestamp::MAX)
            .contains(&at)
            .then(|| at.to_string())
    };
    Some(
        match (
            chunks.first()?.statistics()?,
            chunks[0].column_descr().converted_type(),
        ) {
            (_, ConvertedType::DECIMAL) => return None,
            (_, ConvertedType::UTF8) => of!(ByteArray, |text| text.as_utf8().ok()).into(),
            (_, ConvertedType::TIMESTAMP_MICROS) => {
                time(of!(Int64, |micros| Some(*micros)))?.into()
            }
            (_, ConvertedType::DATE) => {
                time(i64::from(of!(Int32, |day| Some(*day))).checked_mul(super::cell::DAY)?)?
                    .get(..10)?
                    .into()
            }
            (Statistics::Int32(_), _) => of!(Int32, |number| Some(*number)).into(),
            (Statistics::Int64(_), _) => of!(Int64, |number| Some(*number)).into(),
            (Statistics::Float(_), _) => of!(Float, |number| Some(*number)).into(),
            (Statistics::Double(_), _) => of!(Double, |number| Some(*number)).into(),
            _ => return None,
        },
    )
}

fn statistics(footer: &ParquetMetaData) -> Value {
    let mut all = json!({ "numRecords": footer.file_metadata().num_rows(), "tightBounds": true });
    let columns = footer
        .file_metadata()
        .schema_descr()
        .columns()
        .iter()
        .enumerate();
    for (at, column) in columns.filter(|(_, column)| column.max_rep_level() == 0) {
        let chunks: Vec<_> = footer
            .row_groups()
            .iter()
            .map(|group| group.column(at))
            .collect();
        let nulls = chunks
            .iter()
            .map(|chunk| chunk.statistics()?.null_count_opt())
            .sum::<Option<u64>>()
            .map(Value::from);
        for (kind, value) in [
            ("nullCount", nulls),
            ("minValues", bound(&chunks, true)),
            ("maxValues", bound(&chunks, false)),
        ] {
            if let Some(value) = value {
                *column
                    .path()
                    .parts()
                    .iter()
                    .fold(&mut all[kind], |inside, name| &mut inside[name]) = value;
            }
        }
    }
    all
}

struct Remote {
    store: Arc<dyn ObjectStore>,
    path: Path,
    bytes: u64,
}

impl AsyncFileReader for Remote {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Outcome<Bytes>> {
        async {
            self.store
                .get_range(&self.path, range)
                .await
                .map_err(|cause| ParquetError::External(cause.into()))
        }
        .boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Outcome<Vec<Bytes>>> {
        async move {
            self.store
                .get_ranges(&self.path, &ranges)
                .await
                .map_err(|cause| ParquetError::External(cause.into()))
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Outcome<Arc<ParquetMetaData>>> {
        let reader = ParquetMetaDataReader::new().with_prefetch_hint(Some(64 << 10));
        let bytes = self.bytes;
        async move { reader.load_and_finish(self, bytes).await.map(Arc::new) }.boxed()
    }
}

/// The field, with microseconds for each of its INT96 times. `is_int96` tells of each of the file's
/// leaf columns in turn.
fn with_microseconds(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|field| with_microseconds(field, is_int96))
                .collect(),
        ),
        DataType::List(item) => DataType::List(with_microseconds(item, is_int96)),
        DataType::Map(entry, is_sorted) => {
            DataType::Map(with_microseconds(entry, is_int96), *is_sorted)
        }
        _ if is_int96.next() == Some(true) => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        }
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

/// Spark writes times as INT96. By default those are read as nanoseconds, which wrap around outside
/// the years 1677 to 2262.
async fn read_footer(remote: &mut Remote) -> Outcome<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let footer = ArrowReaderMetadata::load_async(remote, options.clone()).await?;
    let mut is_int96 = footer
        .parquet_schema()
        .columns()
        .iter()
        .map(|column| column.physical_type() == PhysicalType::INT96);
    if !is_int96.clone().any(|is_int96| is_int96) {
        return Ok(footer);
    }
    let fields: Vec<_> = footer
        .schema()
        .fields()
        .iter()
        .map(|field| with_microseconds(field, &mut is_int96))
        .collect();
    ArrowReaderMetadata::try_new(
        footer.metadata().clone(),
        options.with_schema(Arc::new(Schema::new(fields))),
    )
}

/// Whether Spark would convert the file's old dates from the Julian calendar as it reads them. It
/// tells by the file's own metadata, which a merged file does not have. Version 3.1 was the first
/// to write no such file unless it is asked to.
fn has_legacy_calendar(footer: &ParquetMetaData) -> bool {
    footer
        .file_metadata()
        .key_value_metadata()
        .into_iter()
        .flatten()
        .any(|entry| match entry.key.as_str() {
            "org.apache.spark.legacyDateTime" | "org.apache.spark.legacyINT96" => true,
            "org.apache.spark.version" => entry
                .value
                .as_deref()
                .is_some_and(|version| version < "3.1"),
            _ => false,
        })
}

pub(crate) struct FileReader {
    location: Arc<Location>,
    has_legacy_calendar: bool,
    batches: ParquetRecordBatchStream<Remote>,
}

impl FileReader {
    /// Reads the columns at these paths, or all.
    pub(crate) fn open(
        location: &Arc<Location>,
        file: &DataFile,
        only: Option<&[Vec<String>]>,
    ) -> Result<Self> {
        let mut remote = Remote {
            store: location.store.clone(),
            path: location.path(&file.name)?,
            bytes: file.bytes,
        };
        let footer = location
            .wait(read_footer(&mut remote))
            .map_err(|cause| cause.at(&file.name))?;
        let has_legacy_calendar = has_legacy_calendar(footer.metadata());
        let batches = location.wait(async {
            let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(remote, footer);
            let leaves = builder
                .parquet_schema()
                .columns()
                .iter()
                .enumerate()
                .filter(|(_, column)| {
                    let own = column.path().parts();
                    let is_it = |path: &Vec<String>| {
                        path.len() == own.len()
                            && path.iter().zip(own).all(|(a, b)| is_same_name(a, b))
                    };
                    only.is_none_or(|paths| paths.iter().any(is_it))
                });
            let mask = ProjectionMask::leaves(builder.parquet_schema(), leaves.map(|(at, _)| at));
            builder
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

    pub(crate) fn has_legacy_calendar(&self) -> bool {
        self.has_legacy_calendar
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        self.batches.schema()
    }
}

impl Iterator for FileReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.location
            .wait(self.batches.next().map(Option::transpose))
            .transpose()
    }
}
