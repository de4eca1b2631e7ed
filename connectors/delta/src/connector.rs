//! The scheme `s3://`, and the options of tables.
//!
//! A table takes records and not bytes, so [`write_table`](crate::write_table) makes its sink, and
//! the connector makes none. The doc comments of the options' fields are the help that users see.

use schemars::JsonSchema;
use serde::Deserialize;
use tejo_connectors::{
    AnySink, AnySource, Connector, ConnectorInfo, Endpoint, FilePath, Request, Scheme, Shipped,
};
use tejo_core::{Error, Result, Size, Span};

/// The connector of tables. It only declares the scheme and the options.
struct TableConnector;

inventory::submit!(Shipped(|| Box::new(TableConnector)));

/// The options of any table.
#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct TableOptions {
    /// `delta`, or `parquet` for files with no log. [default: delta]
    pub(crate) format: Option<String>,
    /// The memory for rows that are not yet in a file, however many days they are from.
    #[serde(default = "default_buffer")]
    pub(crate) buffer: Size,
}

fn default_buffer() -> Size {
    Size::megabytes(64)
}

/// The options of a Delta table.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct DeltaOptions {
    /// The size that compaction aims at for a file.
    pub(crate) file_size: Size,
    /// How long replaced files stay, for running queries and time travel. It can be no longer than
    /// the table's `delta.deletedFileRetentionDuration`, which it sets in a new table. [default:
    /// the table's, or 7d]
    pub(crate) retain: Option<Span>,
}

impl Default for DeltaOptions {
    fn default() -> Self {
        Self {
            file_size: Size(128 << 20),
            retain: None,
        }
    }
}

/// The options of a table on S3.
#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct S3Options {
    /// The URL of a store other than Amazon's. [default: the variable AWS_ENDPOINT_URL]
    pub(crate) endpoint: Option<String>,
    /// The bucket's region. [default: the variable AWS_REGION]
    pub(crate) region: Option<String>,
    /// The authority that signed the store's certificate, in PEM. [default: the system's]
    pub(crate) ca: Option<FilePath>,
}

impl Connector for TableConnector {
    fn info(&self) -> ConnectorInfo {
        let summary = "A Delta or Parquet table that is written, in a folder or on S3.";
        ConnectorInfo::new("table", summary)
            .with_paths()
            .scheme(Scheme::bucket("s3"))
            .options::<TableOptions>("Any table")
            .options::<DeltaOptions>("A Delta table")
            .options::<S3Options>("A table on S3")
    }

    fn source(&self, request: &mut Request) -> Result<AnySource> {
        Err(not_a_byte_stream(request.endpoint()))
    }

    fn sink(&self, request: &mut Request) -> Result<AnySink> {
        Err(not_a_byte_stream(request.endpoint()))
    }

    fn allow_on_server(&self, _: &Endpoint, option: &str) -> Result {
        if option == "endpoint" {
            return Err(Error::usage(
                "on a server, its operator says where S3 is, in the variable AWS_ENDPOINT_URL",
            ));
        }
        Ok(())
    }
}

/// The error for `s3://` anywhere but as a table that is written.
fn not_a_byte_stream(endpoint: &Endpoint) -> Error {
    Error::usage(format!(
        "{endpoint} can only be a table that is written, as by `ingest`; give a path or a broker's \
         URL"
    ))
}
