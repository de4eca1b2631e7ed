//! The ways in which a stored pipeline is started again: as it was, at another parallelism, without
//! some of its state, or to take a dead letter.

use std::sync::Arc;

use serde_json::Value;
use tejo_core::{
    Pipeline, Timestamp,
    engine::{GraphBuilder, Resend},
};

use super::{Clash, Entry, Registry, Run};
use crate::{
    Job, Status,
    problem::{Answer, Problem},
    stored::Definition,
};

const DROP_STATE: &str = "drop_state";
const RESET_STATE: &str = "reset_state";

/// The state that a start gives up.
#[derive(Default)]
pub(crate) struct StateChanges {
    /// It takes the place of the job's `drop_state`.
    pub(crate) drop: Option<Vec<String>>,
    pub(crate) reset: Vec<String>,
}

impl StateChanges {
    /// `has_own_reset` is true if the app has a parameter of its own with the name `reset_state`.
    fn apply(self, job: &mut Job, has_own_reset: bool) -> Answer<()> {
        match self.drop {
            Some(ids) if ids.is_empty() => _ = job.params.remove(DROP_STATE),
            Some(ids) => _ = job.params.insert(DROP_STATE.to_owned(), ids.into()),
            None => {}
        }
        if has_own_reset {
            let taken =
                "the app has a parameter of its own with this name; rename that in the program";
            return if self.reset.is_empty() {
                Ok(())
            } else {
                Err(Problem::invalid(RESET_STATE, taken))
            };
        }
        // A reset belongs to the start that asked for it. Left in the job, it would happen again
        // after going back to a savepoint.
        job.params.remove(RESET_STATE);
        if !self.reset.is_empty() {
            // A checkpoint remembers the resets that have happened, so each request gets a tag of
            // its own.
            let tag = Timestamp::now().millis();
            let tagged = self.reset.iter().map(|id| format!("{id}@{tag}"));
            job.params
                .insert(RESET_STATE.to_owned(), Value::from_iter(tagged));
        }
        Ok(())
    }
}

impl Registry {
    /// Starts a pipeline that is at rest. Without `parallelism`, it keeps the one it had.
    pub(crate) async fn start(
        self: Arc<Self>,
        entry: Arc<Entry>,
        parallelism: Option<usize>,
        changes: StateChanges,
    ) -> Answer<()> {
        let _turn = entry.turn().await?;
        let mut job = entry.definition()?.job;
        job.parallelism = parallelism.or(job.parallelism);
        let has_own_reset = self.means()?.0.has_own_param(&job.app, RESET_STATE);
        changes.apply(&mut job, has_own_reset)?;
        let (pipeline, blueprint) = self.prepare(&mut job).await?;
        entry.at_rest()?;
        self.check_outputs(blueprint, Clash::SameFile).await?;
        self.relaunch(&entry, job, pipeline).await
    }

    /// Has a running pipeline go on at another parallelism, which by default is the number of
    /// cores.
    pub(crate) async fn rescale(
        self: Arc<Self>,
        entry: Arc<Entry>,
        parallelism: Option<usize>,
    ) -> Answer<()> {
        let _turn = entry.turn().await?;
        let mut job = entry.definition()?.job;
        job.parallelism = parallelism;
        let (pipeline, _) = self.prepare(&mut job).await?;
        entry.running()?;
        self.relaunch(&entry, job, pipeline).await
    }

    /// A source whose input has ended takes no more records. So its pipeline is started again, and
    /// the source gives this one first.
    pub(crate) async fn resend_after_end(
        self: Arc<Self>,
        entry: &Arc<Entry>,
        resend: Resend,
    ) -> Answer<Run> {
        let _turn = entry.turn().await?;
        let mut job = entry.definition()?.job;
        if !entry.has_source_ended(&resend.source) {
            return Err(Problem::conflict(
                "the pipeline has just been started or set back; send the letter again",
            ));
        }
        // This start asks for no reset, so that of an earlier one is taken out of the job.
        let has_own_reset = self.means()?.0.has_own_param(&job.app, RESET_STATE);
        StateChanges::default().apply(&mut job, has_own_reset)?;
        let (pipeline, blueprint) = self.prepare(&mut job).await?;
        self.check_outputs(blueprint, Clash::SameFile).await?;
        GraphBuilder::of(&pipeline).resend_at_start(resend);
        self.relaunch(entry, job, pipeline).await?;
        entry
            .run()
            .ok_or_else(|| Problem::conflict("the pipeline did not start; see its status"))
    }

    /// Stores the job as running, stops the run under way if there is one, and starts the new one.
    async fn relaunch(
        self: &Arc<Self>,
        entry: &Arc<Entry>,
        job: Job,
        pipeline: Pipeline,
    ) -> Answer<()> {
        self.store(entry, Definition::new(job, Status::Running, None))
            .await?;
        if let Ok(Run { handle, .. }) = entry.running() {
            handle.stop();
            self.news.send_replace(());
            // If it fails on its way down, it goes on from the checkpoint before.
            let _ = handle.await;
        }
        self.launch(entry, pipeline)
    }
}
