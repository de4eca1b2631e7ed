//! Writes one Parquet file, a row group at a time, so that memory does not grow with the file.

use delta_kernel::{
    arrow::{array::RecordBatch, datatypes::SchemaRef},
    parquet::{
        arrow::{AsyncArrowWriter, arrow_writer::ArrowWriterOptions},
        basic::{Compression, ZstdLevel},
        file::properties::{EnabledStatistics, WriterProperties},
    },
};
use object_store::buffered::BufWriter;
use tejo_core::{Result, Timestamp};

use super::{DataFile, TableLocation, statistics::delta_statistics};

/// The encoded size at which a row group is closed. It is in memory while it is written or read.
const ROW_GROUP_BYTES: usize = 12 << 20;

/// A data file that is being written. The file appears in the store only when it is finished.
pub(crate) struct ParquetWriter<'a> {
    location: &'a TableLocation,
    writer: AsyncArrowWriter<BufWriter>,
    file: DataFile,
}

impl<'a> ParquetWriter<'a> {
    /// Begins the file that `file` names.
    pub(crate) fn new(
        location: &'a TableLocation,
        file: DataFile,
        schema: SchemaRef,
    ) -> Result<Self> {
        let path = location.path(&file.name)?;
        let upload = BufWriter::with_capacity(location.store.clone(), path, tejo_s3::PART_SIZE)
            .with_max_concurrency(1);
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .build();
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true);
        let writer = AsyncArrowWriter::try_new_with_options(upload, schema, options)
            .map_err(|cause| location.error(cause))?;
        Ok(Self {
            location,
            writer,
            file,
        })
    }

    /// Adds a batch, and returns whether the file has reached `target_bytes`.
    pub(crate) fn write(&mut self, batch: &RecordBatch, target_bytes: u64) -> Result<bool> {
        self.location.block_on(self.writer.write(batch))?;

        let row_group_bytes = self.writer.in_progress_size();
        let is_row_group_full =
            row_group_bytes >= ROW_GROUP_BYTES || self.writer.memory_size() >= 2 * ROW_GROUP_BYTES;
        // The open row group's size is an estimate. Closing the group makes it exact.
        let estimated_bytes = (self.writer.bytes_written() + row_group_bytes) as u64;
        if is_row_group_full || estimated_bytes >= target_bytes {
            self.location.block_on(self.writer.flush())?;
        }
        Ok(self.writer.bytes_written() as u64 >= target_bytes)
    }

    /// Completes the file, and returns its description with the size and statistics filled in.
    pub(crate) fn finish(mut self) -> Result<DataFile> {
        let footer = self.location.block_on(self.writer.finish())?;
        Ok(DataFile {
            statistics: delta_statistics(&footer).to_string(),
            bytes: self.writer.bytes_written() as u64,
            written_at: Timestamp::now().millis(),
            ..self.file
        })
    }
}
