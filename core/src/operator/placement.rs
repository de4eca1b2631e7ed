//! What an operator instance needs to know of the instances that are in other processes.

use futures_util::future::BoxFuture;

use super::{input_validator::ValidationReport, watermark::SequenceWatermarks};
use crate::base::Result;

/// Where the actors of one deployment run.
pub(crate) trait Placement: Send + Sync {
    /// Whether an instance of an operator runs in this process.
    fn is_local(&self, operator: usize, instance: usize) -> bool;

    /// The process of an operator's first instance coordinates that operator. This is the way to
    /// that process, or `None` if it is this one.
    fn remote_coordinator(&self, operator: usize) -> Option<Box<dyn RemoteCoordinator>>;
}

/// The coordinator of one operator, in another process.
///
/// Each request is sent when its method is called, whether or not the answer is awaited. It fails
/// if the deployment ends first.
pub(crate) trait RemoteCoordinator: Send + Sync {
    /// For a source: as [`SourceProgress::watermarks`](super::SourceProgress::watermarks).
    fn watermarks(
        &self,
        sequence: u64,
        newest: Option<i64>,
    ) -> BoxFuture<'static, Result<SequenceWatermarks>>;

    /// Adds to the validation of the operator's input, and says whether a record has passed it.
    fn validate(&self, report: ValidationReport) -> BoxFuture<'static, Result<bool>>;

    /// As [`OperatorCoordinator::agree`](super::OperatorCoordinator::agree).
    fn agree(&self, proposal: Vec<String>) -> BoxFuture<'static, Result<Vec<String>>>;
}
