//! An `event_time` instance's dealings with its source's ledger, which may be on another node.

use futures_util::{FutureExt, future::LocalBoxFuture};

use super::aligner::{SequenceWatermarks, SourceProgress};
use crate::{
    base::Result,
    distributed::{Peer, RemoteCall},
};

pub(crate) enum WatermarkClient {
    Local(SourceProgress),
    /// With the source's number.
    Remote(Peer, usize),
}

impl WatermarkClient {
    /// As [`SourceProgress::ask`].
    pub(crate) fn ask(
        &self,
        sequence: u64,
        newest: Option<i64>,
    ) -> LocalBoxFuture<'static, Result<SequenceWatermarks>> {
        match self {
            Self::Local(source_progress) => Box::pin(source_progress.ask(sequence, newest).map(Ok)),
            Self::Remote(home, source) => Box::pin(home.call(RemoteCall::Watermarks {
                source: *source,
                sequence,
                newest,
            })),
        }
    }
}
