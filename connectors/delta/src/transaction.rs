//! The unit in which rows are committed to a table.

use serde::{Deserialize, Serialize};
use tejo_core::{Error, Result};

use crate::{schema::ColumnType, storage::DataFile};

/// The files that a sink has written between two checkpoints.
///
/// A sink's state is its latest transaction, so checkpoints hold these serialised names.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Transaction {
    /// The id that tells this pipeline's commits from those of all other writers. It is made when a
    /// sink opens without state, and is the `appId` in a Delta log.
    #[serde(rename = "writer")]
    pub(crate) writer_id: String,
    /// How many transactions with files the writer has had, this one included.
    pub(crate) number: i64,
    /// The files to commit. There are none if no row has come since the checkpoint before.
    pub(crate) files: Vec<DataFile>,
    /// The files' [`ColumnType`] in JSON. It is empty if there are no files.
    #[serde(rename = "schema")]
    pub(crate) schema_json: String,
}

impl Transaction {
    /// Whether there is anything to commit.
    pub(crate) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// The schema that has the columns of all the transaction's files.
    pub(crate) fn schema(&self) -> Result<ColumnType> {
        serde_json::from_str(&self.schema_json)
            .map_err(|cause| Error::permanent(&cause).with_source(cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_keeps_the_names_that_checkpoints_hold() {
        let stored = concat!(
            r#"{"writer":"w","number":1,"files":[{"name":"f","day":null,"bytes":2,"written":3,"#,
            r#""statistics":""}],"schema":""}"#,
        );
        let transaction: Transaction = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&transaction).unwrap(), stored);
    }
}
