//! The engine of Tejo: graphs, actors, channels, event time, checkpoints and supervision.
//!
//! Depend on the `tejo` crate, which re-exports what is meant for users. [`engine`] is for Tejo's
//! own crates.

mod base;
mod builtin;
mod channel;
mod data;
mod distributed;
mod graph;
mod job;
mod metrics;
mod operator;
mod plan;
mod runtime;
mod state;
#[cfg(feature = "testkit")]
pub mod testkit;

pub use base::{Error, ErrorKind, Result, Size, Span, Timestamp};
pub use builtin::{
    Destination, EventTime, Input, Outbox, Sink, SinkContext, Source, SourceStatus, Terminal, actor,
};
pub use data::{Data, DeadLetter, Key, Position};
pub use graph::{Balance, Pipeline, Routing, Stream};
pub use metrics::{
    ActorStats, ChannelStats, CheckpointStats, Counter, Gauge, JournalStats, Metric, MetricValue,
    Observation, Percentiles, Restart, State, Timer, Totals,
};
pub use plan::{Blueprint, BlueprintEdge, BlueprintOperator, Restarts};
pub use runtime::{Handle, Pending, Summary, unblock};
pub use state::{CheckpointInfo, Fence, JournalInfo, StateFolder};

/// What operators are written with. It is not part of Tejo's stable API, and changes between
/// releases.
pub mod engine {
    pub use crate::{
        base::{
            DateOrder, END_OF_TIME, NO_TIME, Sandbox, TimeParseOptions, catch_async, catch_panic,
            disk, real_path, whole_millis,
        },
        builtin::{push_packed, relies_on_file},
        channel::{Barrier, Output, RecordSample, Sequence},
        data::{
            AnyBatch, Batch, IngestQueue, IngestRequest, Resend, Stamp, added_field, decode,
            encode, key_group, sample, size_of_encoded,
        },
        graph::{GraphBuilder, OperatorBuilder, StreamExt, check_name, route_by_stamped_key},
        job::hung_actor,
        metrics::{Durations, Latencies},
        operator::{Context, InputValidator, Operator, OperatorCoordinator, Request, Setup},
        plan::{Frontend, OperatorSpec},
        runtime::Monitor,
        state::{FileFingerprint, FileRef, Restored, Snapshot, StateFiles},
    };
}

/// What a cluster is built on, and what it gives to a server. It is not part of Tejo's stable API.
pub mod spread {
    #[cfg(feature = "testkit")]
    pub use crate::distributed::read_message;
    pub use crate::{
        distributed::{
            Allocation, BuildPipeline, Cluster, ClusterEvent, Connection, LeaderTerm, MAX_MESSAGE,
            NodeStatus, OperatorChain, ResourceRequest, RpcRequest, Scheduler, Usage,
            WorkerAssignment, run_worker,
        },
        state::{CheckpointStore, ClusterStorage, MetadataEntry, MetadataStore, ObjectStorage},
    };
}
