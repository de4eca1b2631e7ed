//! Decides whether an endpoint is a table, and reads a table's options.

use std::{ffi::OsStr, sync::Arc};

use tejo_connectors::{Endpoint, Request, is_folder, peek_options, read_options};
use tejo_core::{Error, Result, Size};
use tejo_formats::TimeOptions;

use crate::{
    connector::{DeltaOptions, S3Options, TableOptions},
    storage::TableLocation,
    table::TargetTable,
};

/// Whether the endpoint is a table, and not a file or a broker that gets the records as they are.
pub(super) fn is_table(endpoint: &Endpoint) -> Result<bool> {
    if let Some(scheme) = endpoint.scheme() {
        return Ok(scheme == "s3");
    }
    let Some(path) = endpoint.path() else {
        return Ok(false);
    };

    let is_table_format = |name: &str| name == "delta" || name == "parquet";
    let options: TableOptions = peek_options(endpoint)?;
    if let Some(format) = &options.format {
        return Ok(is_table_format(format));
    }
    let extension = path.extension().and_then(OsStr::to_str);
    Ok(extension.is_some_and(is_table_format) || is_folder(path))
}

/// Where a table is, and what its endpoint's options say.
pub(super) struct TableSettings {
    location: Arc<TableLocation>,
    options: ApplicableOptions,
}

/// The options that apply to one table.
struct ApplicableOptions {
    buffer: Size,
    /// The options of a Delta table. A plain table has none.
    delta: Option<DeltaOptions>,
    s3: S3Options,
}

impl TableSettings {
    /// Reads the options of a table's endpoint. It refuses any that do not apply to that table.
    pub(super) fn of(endpoint: &Endpoint) -> Result<Self> {
        let options = read_options(endpoint, "a table", ApplicableOptions::read)?;
        let location = Arc::new(TableLocation::open(endpoint, &options.s3)?);
        Ok(Self { location, options })
    }

    /// A handle on the table, with a view of the log that no other handle shares.
    pub(super) fn new_handle(&self) -> TargetTable {
        let ApplicableOptions { buffer, delta, .. } = &self.options;
        TargetTable::new(self.location.clone(), *buffer, delta.as_ref())
    }
}

impl ApplicableOptions {
    fn read(request: &mut Request) -> Result<Self> {
        let endpoint = request.endpoint();
        let TableOptions { format, buffer } = request.options()?;
        let delta = match format.as_deref() {
            None | Some("delta") => Some(request.options()?),
            Some("parquet") => {
                request.describe_as("plain Parquet");
                None
            }
            Some(_) => {
                return Err(Error::usage(format!(
                    "{endpoint} is a table, whose format is `delta` or `parquet`; give one of those"
                )));
            }
        };

        // Asking for these only marks them as applicable. Their values are read later, once the
        // pipeline's options for all inputs are known.
        request.options::<TimeOptions>()?;

        let s3 = match endpoint.bucket() {
            Some(_) => request.options()?,
            None => S3Options::default(),
        };
        Ok(Self { buffer, delta, s3 })
    }
}
