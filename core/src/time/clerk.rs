//! An `event_time` instance's dealings with its source's ledger, which may be on another node.
//!
//! From afar, a turn costs one round trip: its report is answered with both what came before it and the watermark after.

use futures_util::future::LocalBoxFuture;

use super::timeline::{Before, Ledger};
use crate::{
    Result,
    runtime::{Call, Party},
};

pub(crate) enum Clerk {
    Local(Ledger),
    Remote { home: Party, source: usize, asked: Option<LocalBoxFuture<'static, Result<(Before, i64)>>>, after: i64 },
}

impl Clerk {
    pub(super) fn report(&mut self, turn: u64, newest: i64) {
        match self {
            Self::Local(ledger) => ledger.report(turn, newest),
            Self::Remote { home, source, asked, .. } => {
                *asked = Some(Box::pin(home.call(Call::Settle { source: *source, turn, newest })));
            }
        }
    }

    pub(super) async fn before(&mut self, turn: u64) -> Result<Before> {
        match self {
            Self::Local(ledger) => Ok(ledger.before(turn).await),
            Self::Remote { home, source, asked, after } => match asked.take() {
                Some(answer) => answer.await.inspect(|(_, watermark)| *after = *watermark).map(|(before, _)| before),
                None => home.call(Call::Before { source: *source, turn }).await,
            },
        }
    }

    /// The watermark after a turn that has been reported.
    pub(super) async fn close(&mut self, turn: u64) -> Result<i64> {
        match self {
            Self::Local(ledger) => Ok(ledger.close(turn).await),
            Self::Remote { asked, after, .. } => match asked.take() {
                Some(answer) => answer.await.map(|(_, watermark)| watermark),
                None => Ok(*after),
            },
        }
    }
}
