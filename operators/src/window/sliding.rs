//! Tumbling and sliding windows by time. A tumbling window is a sliding one of a single pane.

use tejo_core::{
    Result,
    engine::{Context, END_OF_TIME, NO_TIME, Stamp},
};

use super::{
    emitter::{Close, Summary, Timing, refuse_untimed},
    grid::{Bounds, Grid},
    panes::Panes,
};
use crate::{
    TimeDomain,
    keyed::{Due, Logic},
};

pub(super) struct ByTime<C> {
    pub(super) grid: Grid,
    pub(super) timing: Timing,
    pub(super) closer: C,
}

impl<C: Close> ByTime<C> {
    /// Panes that no window needs after `time` may be used up.
    async fn give(
        &self,
        key: &C::Key,
        panes: &mut Panes<Summary<C>>,
        window: Bounds,
        time: i64,
        late: bool,
    ) {
        if let Some((summary, inputs)) =
            panes.summarise(&self.grid, self.closer.aggregate(), window, time)
        {
            self.closer
                .close(
                    key,
                    window,
                    summary,
                    late,
                    self.timing.result(inputs, window.1),
                )
                .await;
        }
    }

    /// Gives the results of the windows that hold `pane` and have given one before.
    #[cold]
    async fn give_again(&self, key: &C::Key, panes: &mut Panes<Summary<C>>, pane: Bounds) {
        let mut after = NO_TIME;
        while let Some(window) = self
            .grid
            .next_window(pane, after)
            .filter(|(_, end)| *end <= panes.fired)
        {
            self.give(key, panes, window, NO_TIME, true).await;
            after = window.1;
        }
    }

    async fn advance(&self, key: &C::Key, panes: &mut Panes<Summary<C>>, time: i64) {
        while let Some(window) = panes
            .next_window(&self.grid)
            .filter(|(_, end)| end - self.timing.early <= time)
        {
            panes.fired = window.1;
            self.give(key, panes, window, time.min(window.1), false)
                .await;
        }
        panes.expire(&self.grid, time);
    }
}

impl<C: Close> Logic for ByTime<C> {
    type Key = C::Key;
    type Input = C::Input;
    type State = Panes<Summary<C>>;
    const ENDS: bool = true;
    const ABSORBS: bool = true;

    fn begin_batch(&mut self, cx: &Context) {
        self.timing.look_at_clock(cx);
    }

    #[inline(always)]
    fn absorb(
        &mut self,
        panes: &mut Self::State,
        record: C::Input,
        stamp: Stamp,
    ) -> Option<C::Input> {
        let time = if self.timing.domain == TimeDomain::Event {
            stamp.time
        } else {
            self.timing.now
        };
        panes.add_to_newest(self.closer.aggregate(), time, record, stamp)
    }

    #[inline]
    async fn on_record(
        &mut self,
        key: &C::Key,
        panes: &mut Self::State,
        record: C::Input,
        stamp: Stamp,
        cx: &Context,
    ) -> Result<bool> {
        let Some(time) = self.timing.of(stamp) else {
            return Box::pin(refuse_untimed(&record, stamp, cx)).await;
        };
        let Some(added) = panes.add(&self.grid, self.closer.aggregate(), time, record, stamp)
        else {
            return Ok(false);
        };
        if added.pane.0 < panes.fired {
            Box::pin(self.give_again(key, panes, added.pane)).await;
        }
        Ok(added.is_new)
    }

    async fn on_due(
        &mut self,
        key: &C::Key,
        panes: &mut Self::State,
        _: TimeDomain,
        time: i64,
        _: &Context,
    ) -> Result {
        self.advance(key, panes, time).await;
        Ok(())
    }

    async fn on_end(&mut self, key: &C::Key, mut panes: Self::State, _: &Context) -> Result {
        self.advance(key, &mut panes, END_OF_TIME).await;
        Ok(())
    }

    fn due(&self, panes: &Self::State) -> Due {
        let result = panes
            .next_window(&self.grid)
            .map(|(_, end)| end - self.timing.early);
        let times = result.into_iter().chain(panes.first_expiry(&self.grid));
        Due::at(self.timing.domain, times.min().unwrap_or(END_OF_TIME))
    }

    fn is_empty(&self, panes: &Self::State) -> bool {
        panes.is_empty()
    }
}
