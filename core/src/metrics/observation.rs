//! A pipeline as it is at one moment.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{latency::Percentiles, source::SourceStats, user::Metric, wait::Wait};
use crate::base::Timestamp;

/// Where a pipeline is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Restoring state and opening sources and sinks.
    Starting,
    /// Processing records.
    Running,
    /// Rolling back after a failure.
    Restarting,
    /// Asked to stop, and finishing what is under way.
    Stopping,
    /// Stopped on request.
    Stopped,
    /// The input has ended, and all output is committed.
    Finished,
    /// Ended by an error.
    Failed,
}

/// Everything that can be seen of a pipeline from outside.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Observation {
    /// The pipeline's name.
    pub name: String,
    /// Where the pipeline is in its life.
    pub state: State,
    /// How long the pipeline has been running.
    pub elapsed: Duration,
    /// Records of this run, each counted once however often it was replayed.
    pub totals: Totals,
    /// The share of the input that has been read, from 0 to 1, if all sources know their size.
    pub progress: Option<f64>,
    /// At the sinks: the time since the event time of the newest input of each result.
    pub event_time_latency: Option<Percentiles>,
    /// At the sinks: the time since the newest input of each result was read.
    pub processing_time_latency: Option<Percentiles>,
    /// Every operator instance.
    pub actors: Vec<ActorStats>,
    /// Every channel between actors, except those for dead letters.
    pub channels: Vec<ChannelStats>,
    /// The checkpoint that this run resumed from.
    pub resumed_from: Option<u64>,
    /// The latest 100 checkpoints written, oldest first.
    pub checkpoints: Vec<CheckpointStats>,
    /// The number of checkpoints that this run has written.
    pub checkpoint_count: u64,
    /// The journals of the sources that cannot rewind.
    pub journals: Vec<JournalStats>,
    /// The operator that the checkpoint under way is waiting for, once that checkpoint is slow.
    pub checkpoint_held_by: Option<String>,
    /// The latest 100 restarts, oldest first.
    pub restarts: Vec<Restart>,
    /// In a cluster, how often the pipeline went back to a checkpoint because a node, etcd or the
    /// store was lost.
    pub failovers: u64,
    /// What holds the pipeline up, such as a server that is away, a blocked sink or a silent input
    /// that holds the watermark back. It is the message of [`waiting`](Self::waiting), unless that
    /// is [quiet](crate::Severity::Quiet).
    pub waiting_for: Option<String>,
    /// The metrics that the user defined.
    pub metrics: Vec<Metric>,
    /// Why the pipeline, or a branch of it, produces nothing. `None` while all is well.
    pub waiting: Option<Wait>,
    /// The wait of each operator that has one.
    pub waits: Vec<Wait>,
    /// The lag of each source.
    pub sources: Vec<SourceStats>,
}

/// Counts of records over a whole pipeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Records read by sources.
    pub records_in: u64,
    /// Records given to sinks, dead letters apart.
    pub records_out: u64,
    /// Records found late, whether they became dead letters or a side output.
    pub late: u64,
    /// Records that became dead letters for any other reason.
    pub dead: u64,
}

impl Totals {
    /// Applies `by` to each pair of counts.
    pub(crate) fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            records_in: by(self.records_in, other.records_in),
            records_out: by(self.records_out, other.records_out),
            late: by(self.late, other.late),
            dead: by(self.dead, other.dead),
        }
    }
}

/// One operator instance. Its counts include replayed records.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ActorStats {
    /// The actor's id: `operator/instance`.
    pub id: String,
    /// The operator's id.
    pub operator: String,
    /// Which of the operator's instances this is, from 0.
    pub instance: usize,
    /// In a cluster, the node that the actor is on.
    pub node: Option<String>,
    /// Records received.
    pub records_in: u64,
    /// Records sent.
    pub records_out: u64,
    /// Records found late.
    pub late: u64,
    /// Other dead letters.
    pub dead: u64,
    /// Time spent working.
    pub busy: Duration,
    /// Time spent waiting for credit.
    pub blocked: Duration,
    /// Time spent waiting for input, or for the thread.
    pub idle: Duration,
    /// Batches in the actor's incoming channels.
    pub queue_depth: u32,
    /// The actor's watermark. No record older than this will come.
    pub watermark: Option<Timestamp>,
    /// How often its operator has caused a restart in this run.
    pub restarts: u64,
    /// Whether the actor is a connector that has lost its server.
    pub reconnecting: bool,
    /// The size of its state in the latest checkpoint.
    pub state_bytes: u64,
}

/// One channel from an actor to another.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChannelStats {
    /// The sending actor's id.
    pub from: String,
    /// The receiving actor's id.
    pub to: String,
    /// Records sent.
    pub records: u64,
    /// Batches sent.
    pub batches: u64,
    /// Bytes sent over the network, while its ends were on different nodes.
    pub bytes: u64,
    /// Batches sent and not yet processed.
    pub depth: u32,
    /// The greatest depth allowed.
    pub credits: u32,
}

/// A checkpoint that was written.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckpointStats {
    /// The checkpoint's number.
    pub id: u64,
    /// When the checkpoint was published.
    pub at: Timestamp,
    /// The time from its start until it was published.
    pub took: Duration,
    /// The size of its state, without the files on disk that it shares with the one before.
    pub bytes: u64,
}

/// What one source has written to its journal in this run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JournalStats {
    /// The source's id.
    pub source: String,
    /// The number of batches written.
    pub entries: u64,
    /// The size of those batches.
    pub bytes: u64,
    /// The time spent writing and syncing them.
    pub took: Duration,
    /// How many segments are on disk.
    pub segments: usize,
}

/// Something that a supervisor started again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Restart {
    /// When the failure came.
    pub at: Timestamp,
    /// The id of the operator that failed. `None` for a failover in a cluster.
    pub operator: Option<String>,
    /// The failure's message.
    pub cause: String,
    /// Whether the whole pipeline went back to a checkpoint. Otherwise one connector was restarted
    /// alone.
    pub rolled_back: bool,
}
