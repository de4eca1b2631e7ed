//! Writes a table's first commit.
//!
//! This does not go through the kernel, which would give the table protocol (3, 7). Older readers
//! refuse that, and the table needs no feature beyond (1, 2).

use delta_kernel::schema::{DataType, StructField, StructType};
use object_store::PutMode;
use serde_json::json;
use tejo_core::{Error, Result, Timestamp, engine::disk};

use super::{DEFAULT_RETENTION, DeltaLog, ENGINE_INFO, LogState, commit_file_name};
use crate::schema::{ColumnType, PARTITION_COLUMN};

impl DeltaLog {
    /// Creates the table, unless another writer has, and then reads it.
    pub(super) fn create_table(&self, state: &mut LogState, schema: &ColumnType) -> Result {
        let location = &self.location;
        if let Some(folder) = &location.folder {
            disk::create_folder(folder)?;
        }

        let commit = self.first_commit(schema)?;
        let path = location.path(&commit_file_name(0))?;
        location.block_on(async {
            let only_if_absent = PutMode::Create.into();
            let put = location
                .store
                .put_opts(&path, commit.into(), only_if_absent);
            match put.await {
                Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
                Err(cause) => Err(cause),
            }
        })?;
        self.read_latest(state)
    }

    /// The text of version 0, with one action on each line.
    fn first_commit(&self, schema: &ColumnType) -> Result<String> {
        let mut fields = schema.to_delta_fields();
        fields.push(StructField::nullable(PARTITION_COLUMN, DataType::DATE));
        let delta_schema = StructType::try_new(fields).map_err(|cause| self.kernel_error(cause))?;
        let schema_json = serde_json::to_string(&delta_schema).map_err(Error::permanent)?;

        let retention_seconds = match self.retain {
            // The added second covers a fraction, so that the table's value is never below
            // `retain`.
            Some(retain) if retain > DEFAULT_RETENTION => retain.as_secs() + 1,
            _ => DEFAULT_RETENTION.as_secs(),
        };
        let retention = format!("interval {retention_seconds} seconds");
        let now = Timestamp::now().millis();

        let commit_info = json!({ "commitInfo": {
            "timestamp": now,
            "operation": "CREATE TABLE",
            "operationParameters": {},
            "engineInfo": ENGINE_INFO,
        } });
        let protocol = json!({ "protocol": { "minReaderVersion": 1, "minWriterVersion": 2 } });
        let metadata = json!({ "metaData": {
            "id": random_uuid(),
            "format": { "provider": "parquet", "options": {} },
            "schemaString": schema_json,
            "partitionColumns": [PARTITION_COLUMN],
            "createdTime": now,
            "configuration": {
                "delta.deletedFileRetentionDuration": retention,
                // By default only the first 32 columns have statistics.
                "delta.dataSkippingNumIndexedCols": "-1",
            },
        } });
        Ok(format!("{commit_info}\n{protocol}\n{metadata}\n"))
    }
}

/// A UUID of version 4.
fn random_uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!(
        "{}-{}-4{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[13..16],
        &hex[17..20],
        &hex[20..]
    )
}
