//! The counts of a pipeline over all its runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tejo_core::Totals;

use super::PipelineView;

/// Counts over all runs of a pipeline. They go back with its state, as to a savepoint.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Totals")]
pub struct TotalsView {
    /// Read by sources.
    pub records_in: u64,
    /// Given to sinks.
    pub records_out: u64,
    /// Found late, whether they became dead letters or a side output.
    pub late: u64,
    /// Made dead letters for any other reason.
    pub dead: u64,
    /// Dead letters of any cause.
    pub dead_letters: u64,
}

impl From<Totals> for TotalsView {
    fn from(totals: Totals) -> Self {
        Self {
            records_in: totals.records_in,
            records_out: totals.records_out,
            late: totals.late,
            dead: totals.dead,
            dead_letters: totals.dead_letters,
        }
    }
}

impl PipelineView {
    /// The counts of all runs, or from a server of the first release those of the latest.
    pub fn totals(&self) -> TotalsView {
        self.totals.unwrap_or(TotalsView {
            records_in: self.records_in,
            records_out: self.records_out,
            late: self.late,
            dead: self.dead,
            dead_letters: self.late + self.dead,
        })
    }
}
