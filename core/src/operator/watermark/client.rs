//! How an `event_time` instance reaches its source's progress, which may be on another node.

use futures_util::{FutureExt, future::LocalBoxFuture};

use super::{messages::SequenceWatermarks, source_progress::SourceProgress};
use crate::{base::Result, operator::placement::RemoteCoordinator};

/// A source's progress is on the node that runs the source. An instance on another node makes one
/// round trip for each request.
pub(crate) enum WatermarkClient {
    Local(SourceProgress),
    Remote(Box<dyn RemoteCoordinator>),
}

impl WatermarkClient {
    /// As [`SourceProgress::watermarks`].
    pub(crate) fn watermarks(
        &self,
        sequence: u64,
        newest: Option<i64>,
    ) -> LocalBoxFuture<'static, Result<SequenceWatermarks>> {
        match self {
            Self::Local(progress) => Box::pin(progress.watermarks(sequence, newest).map(Ok)),
            Self::Remote(source) => source.watermarks(sequence, newest),
        }
    }
}
