//! The methods of a pipeline that add built-in operators to it.

use super::{dead_letters::add_default_dead_letter_sink, source::IntoSource};
use crate::{
    base::Result,
    data::Data,
    graph::{ExecutablePlan, Pipeline, Stream},
    plan::GraphDescription,
};

impl Pipeline {
    /// Adds a source. Its position is saved under `id`.
    pub fn source<T: Data>(&self, id: &str, input: impl IntoSource<T>) -> Stream<T> {
        input.attach(self, id)
    }

    /// Checks the graph, and describes it without running it.
    pub fn plan(self) -> Result<GraphDescription> {
        Ok(GraphDescription::of(&self.into_plan()?.plan))
    }

    /// As [`plan`](Self::plan), and also refuses an output that is an input, as
    /// [`start`](Self::start) does.
    pub fn check(self) -> Result<GraphDescription> {
        let plan = self.into_plan()?.plan;
        plan.check_files()?;
        Ok(GraphDescription::of(&plan))
    }

    /// Gives the dead letters a place to go, unless the user has, and plans the graph.
    pub(crate) fn into_plan(self) -> Result<ExecutablePlan> {
        if !self.has_dead_letter_operator() {
            add_default_dead_letter_sink(&self);
        }
        let executable = self.plan_as_built()?;
        executable.plan.check_evolution()?;
        Ok(executable)
    }
}
