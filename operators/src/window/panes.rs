//! One key's state in a tumbling, sliding or count window: an accumulator for each pane.
//!
//! # Invariants
//!
//! - The panes are in order, and do not overlap.
//! - Only a pane that has records exists, so a window with no records never fires.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tejo_core::engine::{NO_TIME, Stamp};

use super::grid::{Bounds, WindowGrid};
use crate::keyed::{Aggregate, stored_as_tuple};

/// The stored field names are short because every key repeats them.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "S: Deserialize<'de>"))]
pub(super) struct Panes<S> {
    /// Most keys have one pane or two.
    #[serde(rename = "p")]
    panes: SmallVec<[Pane<S>; 1]>,
    /// The end of the latest window that has fired.
    #[serde(rename = "f")]
    pub(super) fired_until: i64,
}

struct Pane<S> {
    bounds: Bounds,
    /// The merged stamps of the pane's records.
    inputs: Stamp,
    accumulator: S,
}

stored_as_tuple!(Pane<S> { bounds, inputs, accumulator });

impl<S> Pane<S> {
    #[inline(always)]
    fn add<T>(&mut self, aggregate: &impl Aggregate<T, State = S>, record: T, stamp: Stamp) {
        self.inputs = self.inputs.merge(stamp);
        aggregate.add(&mut self.accumulator, record);
    }
}

impl<S> Default for Panes<S> {
    fn default() -> Self {
        Self {
            panes: SmallVec::new(),
            fired_until: NO_TIME,
        }
    }
}

/// The pane to which a record was added.
pub(super) struct AddedTo {
    pub(super) pane: Bounds,
    /// Whether the record is the pane's first.
    pub(super) is_new: bool,
}

impl<S: Clone> Panes<S> {
    pub(super) fn is_empty(&self) -> bool {
        self.panes.is_empty()
    }

    /// Adds a record to its pane, unless the record lies in a gap between windows.
    #[inline]
    pub(super) fn add<T>(
        &mut self,
        grid: &WindowGrid,
        aggregate: &impl Aggregate<T, State = S>,
        time: i64,
        record: T,
        stamp: Stamp,
    ) -> Option<AddedTo> {
        // Records come nearly in order, so the search from the back is short.
        let last_started = self
            .panes
            .iter()
            .rposition(|pane| pane.bounds.start <= time);
        let (index, is_new) = match last_started {
            Some(index) if time < self.panes[index].bounds.end => (index, false),
            Some(index) => (index + 1, true),
            None => (0, true),
        };
        if is_new {
            let pane = Pane {
                bounds: grid.pane(time)?,
                inputs: Stamp::NONE,
                accumulator: aggregate.start(),
            };
            self.panes.insert(index, pane);
        }

        let pane = &mut self.panes[index];
        pane.add(aggregate, record, stamp);
        Some(AddedTo {
            pane: pane.bounds,
            is_new,
        })
    }

    /// Adds a record to the newest pane, if it belongs there and no window with that pane has
    /// fired. Otherwise returns the record.
    #[inline(always)]
    pub(super) fn try_add_to_newest<T>(
        &mut self,
        aggregate: &impl Aggregate<T, State = S>,
        time: i64,
        record: T,
        stamp: Stamp,
    ) -> Option<T> {
        match self.panes.last_mut() {
            Some(pane) if pane.bounds.contains(time) && pane.bounds.start >= self.fired_until => {
                pane.add(aggregate, record, stamp);
                None
            }
            _ => Some(record),
        }
    }

    /// The first window that has records and has not fired.
    pub(super) fn next_window(&self, grid: &WindowGrid) -> Option<Bounds> {
        self.panes
            .iter()
            .find_map(|pane| grid.next_window(pane.bounds, self.fired_until))
    }

    /// When the oldest pane is no longer needed.
    pub(super) fn first_expiry(&self, grid: &WindowGrid) -> Option<i64> {
        let oldest = self.panes.first()?;
        Some(grid.last_window_end(oldest.bounds))
    }

    /// Drops the panes whose windows have all ended by `time`.
    pub(super) fn expire(&mut self, grid: &WindowGrid, time: i64) {
        let expired = self
            .panes
            .iter()
            .take_while(|pane| grid.last_window_end(pane.bounds) <= time)
            .count();
        self.panes.drain(..expired);
    }

    /// Merges the accumulators and the stamps of a window's panes, if it has any.
    ///
    /// If no window needs the first pane after `time`, that pane is removed and not cloned. So a
    /// tumbling window's records are never copied.
    pub(super) fn merge<T>(
        &mut self,
        grid: &WindowGrid,
        aggregate: &impl Aggregate<T, State = S>,
        window: Bounds,
        time: i64,
    ) -> Option<(S, Stamp)> {
        let first = self
            .panes
            .iter()
            .position(|pane| window.contains(pane.bounds.start))?;
        let mut inputs = self.panes[first].inputs;

        let is_last_use = grid.last_window_end(self.panes[first].bounds) <= time;
        let (mut accumulator, second) = if is_last_use {
            (self.panes.remove(first).accumulator, first)
        } else {
            (self.panes[first].accumulator.clone(), first + 1)
        };

        for pane in &self.panes[second..] {
            if pane.bounds.start >= window.end {
                break;
            }
            aggregate.merge(&mut accumulator, &pane.accumulator);
            inputs = inputs.merge(pane.inputs);
        }
        Some((accumulator, inputs))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::keyed::CountAggregate;

    #[test]
    fn the_stored_form_is_stable() {
        let grid = WindowGrid::regular(10, 10, 0);
        let mut panes = Panes::default();
        panes.add(&grid, &CountAggregate, 12, (), Stamp::NONE);

        let stored = json!({ "p": [[[10, 20], Stamp::NONE, 1]], "f": NO_TIME });
        assert_eq!(serde_json::to_value(&panes).unwrap(), stored);
    }
}
