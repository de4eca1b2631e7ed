//! A task's part in loading tables before they are joined.
//!
//! 1. A source that feeds a table sends [`TableLoad`] behind what its input held at the start.
//! 2. Each operator on the way passes that on, once it has come on all its channels.
//! 3. The join takes its stream's records all along, and keeps them in its state. No channel is
//!    blocked, so barriers pass as ever. Its watermark stands still until its table is loaded.
//! 4. So that little is kept, the stream's sources do not read. Each instance of the join reports
//!    to the coordinator, which tells the sources when all have.
//!
//! Results depend only on steps 1 to 3. Nothing of this is in a checkpoint: each deployment catches
//! up anew with what the table's input holds.

use std::cell::RefCell;

use super::actor::Inbox;
use crate::{
    base::Result,
    channel::TableLoad,
    operator::{Context, Operator},
    runtime::messages::{Reporter, TaskEvent},
};

pub(super) struct TableWait {
    /// Whether the operator is a join whose tables are not loaded yet.
    awaits_tables: bool,
    /// Whether the operator leads to a table, and has yet to pass on that its inputs are loaded.
    must_pass_on: bool,
    /// For a source: the joins that it still waits for.
    awaited_joins: Vec<usize>,
}

impl TableWait {
    pub(super) fn new(operator: usize, cx: &Context) -> Self {
        let plan = cx.plan();
        let first_table = plan.operators[operator].def.spec.first_table_input;
        cx.note_loading(first_table);
        Self {
            awaits_tables: first_table.is_some(),
            must_pass_on: plan.feeds_table(operator),
            awaited_joins: plan.operators[operator].awaited_joins.clone(),
        }
    }

    /// Whether the operator may keep records that its input's watermark has passed.
    pub(super) fn holds_watermark(&self) -> bool {
        self.awaits_tables
    }

    /// For a source: notes that a join has its tables. Returns whether that ends the wait.
    pub(super) fn on_join_loaded(&mut self, join: usize) -> bool {
        let was_awaited = self.awaited_joins.contains(&join);
        self.awaited_joins.retain(|awaited| *awaited != join);
        was_awaited && self.awaited_joins.is_empty()
    }

    /// Acts on the loads that the gate has just completed, if any.
    pub(super) async fn follow_gate(
        &mut self,
        inbox: &RefCell<Inbox>,
        operator: &mut dyn Operator,
        reporter: &Reporter,
        cx: &Context,
    ) -> Result {
        if self.awaits_tables {
            let load = inbox.borrow().gate.load_of_tables();
            if let Some(load) = load {
                self.awaits_tables = false;
                cx.note_loading(None);
                operator.on_tables_loaded(load, cx).await?;
                reporter.report(TaskEvent::TablesLoaded);
            }
        }

        if self.must_pass_on {
            let load = inbox.borrow().gate.load_of_all_inputs();
            if let Some(load) = load {
                self.must_pass_on = false;
                // The end of input says as much, and comes after the results that it causes.
                if load == TableLoad::Abandoned || !cx.is_ending() {
                    operator.finish_pending(cx).await?;
                    cx.send_table_load(load);
                }
            }
        }
        Ok(())
    }
}
