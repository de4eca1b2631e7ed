//! An `event_time` instance's dealings with its source's ledger, which may be on another node.

use futures_util::{FutureExt, future::LocalBoxFuture};

use super::timeline::{Ledger, Ruling};
use crate::{
    Result,
    runtime::{Call, Party},
};

pub(crate) enum Clerk {
    Local(Ledger),
    /// With the source's number.
    Remote(Party, usize),
}

impl Clerk {
    /// As [`Ledger::ask`].
    pub(super) fn ask(
        &self,
        turn: u64,
        newest: Option<i64>,
    ) -> LocalBoxFuture<'static, Result<Ruling>> {
        match self {
            Self::Local(ledger) => Box::pin(ledger.ask(turn, newest).map(Ok)),
            Self::Remote(home, source) => Box::pin(home.call(Call::Rule {
                source: *source,
                turn,
                newest,
            })),
        }
    }
}
