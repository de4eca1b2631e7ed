//! The description of a data file, and the names of Tejo's own files.

use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

/// What the names of Tejo's own data files in a Delta table begin with.
pub(crate) const OWN_FILE_PREFIX: &str = "tejo-";

/// A Parquet file with some of a table's rows. Checkpoints hold its serialised names.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DataFile {
    /// The file's path as a Delta log has it: a URL that is relative to the table's root.
    pub(crate) name: String,
    /// The value of the partition column, such as `2024-05-01`, if it is known.
    pub(crate) day: Option<String>,
    /// The file's size.
    pub(crate) bytes: u64,
    /// When the file was written, in epoch milliseconds.
    #[serde(rename = "written")]
    pub(crate) written_at: i64,
    /// Delta's statistics in JSON. Only a file that Tejo has just written has them.
    pub(crate) statistics: String,
}

/// Whether Tejo has written this file of a Delta table.
pub(crate) fn is_own_file(file: &ObjectMeta) -> bool {
    let name = file.location.filename();
    name.is_some_and(|name| name.starts_with(OWN_FILE_PREFIX))
}

/// Thirty-two hexadecimal digits that no other call gives: the time, and a random number.
pub(crate) fn unique_id() -> String {
    let nanos = jiff::Timestamp::now().as_nanosecond() as u64;
    let random = fastrand::u64(..);
    format!("{nanos:016x}{random:016x}")
}
