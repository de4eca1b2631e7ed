//! Tells when the initial contents of a table have come through a gate.
//!
//! Word of that travels behind the table's records, on every channel that leads to the join. A
//! channel that ends has brought all its contents too.

use super::{InputEvent, InputGate};
use crate::{channel::TableLoad, plan::TableRole};

impl InputGate {
    /// How the loading of the operator's own tables has ended, or `None` while it goes on.
    pub(crate) fn load_of_tables(&self) -> Option<TableLoad> {
        self.load_of(|role| role == TableRole::Table)
    }

    /// As [`load_of_tables`](Self::load_of_tables), for all inputs that lead to any table.
    pub(crate) fn load_of_all_inputs(&self) -> Option<TableLoad> {
        self.load_of(|role| role != TableRole::None)
    }

    fn load_of(&self, counts: impl Fn(TableRole) -> bool) -> Option<TableLoad> {
        let mut outcome = TableLoad::Complete;
        for channel in &self.channels {
            if !counts(self.edge_of(channel).table_role) {
                continue;
            }
            match channel.load {
                Some(TableLoad::Abandoned) => outcome = TableLoad::Abandoned,
                None if !channel.has_ended => return None,
                Some(TableLoad::Complete) | None => {}
            }
        }
        Some(outcome)
    }

    pub(super) fn take_load(&mut self, slot: usize, load: TableLoad) -> InputEvent {
        self.channels[slot].load = Some(load);
        InputEvent::Progress
    }
}
