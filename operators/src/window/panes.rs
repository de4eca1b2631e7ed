//! One key's summaries, one for each pane that has records.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tejo_core::engine::{NO_TIME, Stamp};

use super::grid::{Bounds, Grid};
use crate::Aggregate;

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "S: Deserialize<'de>"))]
pub(super) struct Panes<S> {
    /// In order. Most keys have one or two.
    #[serde(rename = "p")]
    panes: SmallVec<[Pane<S>; 1]>,
    /// The end of the latest window that has given a result.
    #[serde(rename = "f")]
    pub(super) fired: i64,
}

#[derive(Serialize, Deserialize)]
struct Pane<S>(Bounds, Stamp, S);

impl<S> Default for Panes<S> {
    fn default() -> Self {
        Self {
            panes: SmallVec::new(),
            fired: NO_TIME,
        }
    }
}

/// Where a record went.
pub(super) struct Added {
    pub(super) pane: Bounds,
    pub(super) is_new: bool,
}

impl<S: Clone> Panes<S> {
    pub(super) fn is_empty(&self) -> bool {
        self.panes.is_empty()
    }

    /// Adds a record to its pane, unless it lies between windows.
    #[inline]
    pub(super) fn add<T>(
        &mut self,
        grid: &Grid,
        aggregate: &impl Aggregate<T, State = S>,
        time: i64,
        record: T,
        stamp: Stamp,
    ) -> Option<Added> {
        // Records come nearly in order, so the search from the back is short.
        let after = self
            .panes
            .iter()
            .rposition(|Pane((start, _), ..)| *start <= time)
            .map_or(0, |index| index + 1);
        let is_new = after == 0 || time >= self.panes[after - 1].0.1;
        if is_new {
            self.panes.insert(
                after,
                Pane(grid.pane(time)?, Stamp::NONE, aggregate.start()),
            );
        }
        let Pane(bounds, inputs, summary) = &mut self.panes[if is_new { after } else { after - 1 }];
        *inputs = inputs.merge(stamp);
        aggregate.add(summary, record);
        Some(Added {
            pane: *bounds,
            is_new,
        })
    }

    /// Adds a record to the newest pane, if it belongs there and no window with that pane has given
    /// a result.
    #[inline(always)]
    pub(super) fn add_to_newest<T>(
        &mut self,
        aggregate: &impl Aggregate<T, State = S>,
        time: i64,
        record: T,
        stamp: Stamp,
    ) -> Option<T> {
        match self.panes.last_mut() {
            Some(Pane((start, end), inputs, summary))
                if (*start..*end).contains(&time) && *start >= self.fired =>
            {
                *inputs = inputs.merge(stamp);
                aggregate.add(summary, record);
                None
            }
            _ => Some(record),
        }
    }

    /// The first window with records that has not given a result.
    pub(super) fn next_window(&self, grid: &Grid) -> Option<Bounds> {
        self.panes
            .iter()
            .find_map(|pane| grid.next_window(pane.0, self.fired))
    }

    /// When the oldest pane is needed no more.
    pub(super) fn first_expiry(&self, grid: &Grid) -> Option<i64> {
        self.panes.first().map(|pane| grid.last_end(pane.0))
    }

    /// Drops the panes whose windows have all ended by `time`.
    pub(super) fn expire(&mut self, grid: &Grid, time: i64) {
        let expired = self
            .panes
            .iter()
            .take_while(|pane| grid.last_end(pane.0) <= time)
            .count();
        self.panes.drain(..expired);
    }

    /// Merges a window's panes. If the first is needed no more after `time`, it is taken rather
    /// than copied.
    pub(super) fn summarise<T>(
        &mut self,
        grid: &Grid,
        aggregate: &impl Aggregate<T, State = S>,
        (start, end): Bounds,
        time: i64,
    ) -> Option<(S, Stamp)> {
        let first = self
            .panes
            .iter()
            .position(|pane| (start..end).contains(&pane.0.0))?;
        let (mut summary, mut inputs, rest) = if grid.last_end(self.panes[first].0) <= time {
            let Pane(_, inputs, summary) = self.panes.remove(first);
            (summary, inputs, first)
        } else {
            (self.panes[first].2.clone(), self.panes[first].1, first + 1)
        };
        for Pane(_, stamp, later) in self.panes[rest..].iter().take_while(|pane| pane.0.0 < end) {
            aggregate.merge(&mut summary, later);
            inputs = inputs.merge(*stamp);
        }
        Some((summary, inputs))
    }
}
