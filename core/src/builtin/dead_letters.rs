//! Where dead letters go if the user has given them no sink: into the run's summary, or in a
//! cluster into its store.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::sink::{Sink, SinkContext};
use crate::{
    base::{Error, Result},
    data::{AnyBatch, DeadLetter, DeadLetterEntry},
    graph::{GraphBuilder, OperatorBuilder, Pipeline, dead_letter_entries},
    job::Job,
    operator::{Context, Operator, Setup},
    plan::{OperatorRole, OperatorSpec},
    state::CheckpointStore,
};

/// The summary holds at most this many dead letters.
const MAX_KEPT_LETTERS: usize = 1000;

/// With this many bytes of dead letters uncommitted, a cluster's sink asks for a checkpoint.
const MAX_HELD_BYTES: usize = 4 << 20;

pub(super) fn add_default_dead_letter_sink(pipeline: &Pipeline) {
    if GraphBuilder::of(pipeline).is_clustered() {
        dead_letter_entries(pipeline).sink("dead_letters", ClusterDeadLetterSink::default());
    } else {
        let spec = OperatorSpec::new("sink")
            .label("dead_letters")
            .role(OperatorRole::DeadLetters)
            .single();
        OperatorBuilder::add(pipeline, spec, DeadLetterCollector::new);
    }
}

/// Keeps the first dead letters in the job's status.
struct DeadLetterCollector {
    job: Arc<Job>,
}

impl DeadLetterCollector {
    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self {
            job: setup.job.clone(),
        })
    }
}

#[async_trait(?Send)]
impl Operator for DeadLetterCollector {
    async fn on_batch(&mut self, _: usize, batch: AnyBatch, _: &Context) -> Result {
        let entries = batch.into_typed::<DeadLetterEntry>().records;
        let letters: Vec<_> = entries.into_iter().map(DeadLetter::from).collect();
        let kept = &mut self.job.status.lock().dead_letters;
        if kept.is_empty()
            && let Some(first) = letters.first()
        {
            tracing::warn!(
                pipeline = self.job.plan().name,
                "dead letters have no sink; the first is {first}"
            );
        }
        let room = MAX_KEPT_LETTERS - kept.len();
        kept.extend(letters.into_iter().take(room));
        Ok(())
    }
}

/// Commits the dead letters of each checkpoint as one object of JSON lines.
#[derive(Default)]
struct ClusterDeadLetterSink {
    store: Option<Arc<CheckpointStore>>,
    /// Where `held` begins among the bytes of all the pipeline's dead letters.
    start: u64,
    /// The lines that have come since the last checkpoint.
    held: Vec<u8>,
}

/// The dead letters that a checkpoint holds until they are committed.
#[derive(Default, Serialize, Deserialize)]
struct PendingLetters {
    /// Where `lines` begins among the bytes of all the pipeline's dead letters.
    start: u64,
    lines: Bytes,
}

impl PendingLetters {
    fn end(&self) -> u64 {
        self.start + self.lines.len() as u64
    }
}

impl Sink for ClusterDeadLetterSink {
    type Record = DeadLetterEntry;
    type State = PendingLetters;

    async fn open(&mut self, resume: Option<&PendingLetters>, cx: &SinkContext) -> Result {
        *self = Self {
            store: cx.fence().store(),
            start: resume.map_or(0, PendingLetters::end),
            held: Vec::new(),
        };
        match &self.store {
            Some(store) if cx.is_rewound() => store.delete_dead_letters_from(self.start).await,
            _ => Ok(()),
        }
    }

    async fn write(&mut self, letters: &mut Vec<DeadLetterEntry>) -> Result {
        for letter in letters.drain(..) {
            serde_json::to_writer(&mut self.held, &letter).map_err(Error::permanent)?;
            self.held.push(b'\n');
        }
        Ok(())
    }

    fn wants_checkpoint(&self) -> bool {
        self.held.len() >= MAX_HELD_BYTES
    }

    async fn prepare(&mut self, _: &mut SinkContext) -> Result<PendingLetters> {
        let pending = PendingLetters {
            start: self.start,
            lines: std::mem::take(&mut self.held).into(),
        };
        self.start = pending.end();
        Ok(pending)
    }

    async fn commit(&mut self, pending: &PendingLetters) -> Result {
        let PendingLetters { start, lines } = pending;
        match &self.store {
            Some(store) if !lines.is_empty() => store.put_dead_letters(*start, lines.clone()).await,
            _ => Ok(()),
        }
    }
}
