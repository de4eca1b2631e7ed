//! The options with which any source first reads files. The fields' doc comments are published as
//! help.

use schemars::JsonSchema;
use serde::Deserialize;

use super::FilePath;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct HistoryOptions {
    /// A file or folder that is read to its end first. Windows stay open across the switch.
    pub(crate) history: Option<FilePath>,
    /// As `format`, for the history. [default: told from the first lines, or else from the file's
    /// name]
    pub(crate) history_format: Option<String>,
    /// As `columns`, for a history of CSV with no header.
    pub(crate) history_columns: Option<String>,
}
