//! Windows by count: the panes of a sliding window, with a key's record numbers for times.

use tejo_core::{
    Result,
    engine::{Context, Stamp},
};

use super::{
    emitter::{Close, Summary},
    grid::{Bounds, Grid},
    panes::Panes,
};
use crate::keyed::Logic;

pub(super) struct ByCount<C> {
    pub(super) grid: Grid,
    pub(super) closer: C,
}

/// How many records the key has had, and its panes.
type Counted<C> = (i64, Panes<Summary<C>>);

impl<C: Close> ByCount<C> {
    async fn give(
        &self,
        key: &C::Key,
        (seen, panes): &mut Counted<C>,
        window: Bounds,
        cx: &Context,
    ) {
        panes.fired = window.1;
        if let Some((summary, inputs)) =
            panes.summarise(&self.grid, self.closer.aggregate(), window, window.1)
        {
            self.closer
                .close(
                    key,
                    (window.0.max(0), *seen),
                    summary,
                    false,
                    cx.stamp_or_watermark(inputs),
                )
                .await;
        }
        panes.expire(&self.grid, window.1);
    }
}

impl<C: Close> Logic for ByCount<C> {
    type Key = C::Key;
    type Input = C::Input;
    type State = Counted<C>;
    const ENDS: bool = true;

    async fn on_record(
        &mut self,
        key: &C::Key,
        state: &mut Counted<C>,
        record: C::Input,
        stamp: Stamp,
        cx: &Context,
    ) -> Result<bool> {
        let added = state
            .1
            .add(&self.grid, self.closer.aggregate(), state.0, record, stamp);
        state.0 += 1;
        if added.is_some_and(|added| added.pane.1 == state.0)
            && let Some(window) = state
                .1
                .next_window(&self.grid)
                .filter(|(_, end)| *end == state.0)
        {
            self.give(key, state, window, cx).await;
        }
        Ok(false)
    }

    async fn on_end(&mut self, key: &C::Key, mut state: Counted<C>, cx: &Context) -> Result {
        if let Some(window) = state
            .1
            .next_window(&self.grid)
            .filter(|_| state.0 > state.1.fired)
        {
            self.give(key, &mut state, window, cx).await;
        }
        Ok(())
    }

    fn is_empty(&self, (seen, _): &Counted<C>) -> bool {
        *seen == 0
    }
}
