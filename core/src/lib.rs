//! The engine of Tejo: graphs, actors, channels, event time, checkpoints and supervision.
//!
//! Depend on the `tejo` crate, which re-exports what is meant for users. [`engine`] is for Tejo's
//! own crates.

mod batch;
mod channel;
mod compact;
mod confinement;
mod connect;
mod data;
mod dead_letter;
mod error;
mod graph;
mod membership;
mod metrics;
mod runtime;
mod screening;
mod settings;
mod size;
mod state;
mod time;

pub mod actor;
#[cfg(feature = "testkit")]
pub mod testkit;

pub use connect::{Destination, Input, Outbox, Sink, SinkContext, Source, SourceStatus, Terminal};
pub use data::{Data, Key};
pub use dead_letter::{DeadLetter, Position};
pub use error::{Error, ErrorKind, Result};
pub use graph::{Balance, Blueprint, BlueprintEdge, BlueprintOperator, Pipeline, Routing, Stream};
pub use metrics::{
    ActorStats, ChannelStats, CheckpointStats, Counter, Gauge, JournalStats, Metric, MetricValue,
    Observation, Percentiles, Restart, State, Timer, Totals,
};
pub use runtime::{Handle, Pending, Summary, unblock};
pub use settings::Restarts;
pub use size::Size;
pub use state::{CheckpointInfo, Fence, JournalInfo, StateFolder};
pub use time::{EventTime, Span, Timestamp};

/// What operators are written with. It is not part of Tejo's stable API, and changes between
/// releases.
pub mod engine {
    pub use crate::{
        batch::{AnyBatch, Batch, Stamp, sample},
        channel::{Barrier, Output, RecordSample, Sequence},
        confinement::{Sandbox, real_path},
        connect::{IngestQueue, IngestRequest, push_packed, relies_on_file},
        data::{decode, encode, key_group, size_of_encoded},
        dead_letter::Resend,
        graph::{
            GraphBuilder, OperatorBuilder, OperatorSpec, StreamExt, check_name,
            route_by_stamped_key,
        },
        metrics::{Durations, Latencies},
        runtime::{
            Context, Monitor, Operator, OperatorCoordinator, Request, Setup, catch_async,
            catch_panic, hung_actor,
        },
        screening::InputValidator,
        settings::Frontend,
        state::{FileFingerprint, FileRef, Restored, Snapshot, StateFiles, added_field, disk},
        time::{DateOrder, END_OF_TIME, NO_TIME, TimeParseOptions, whole_millis},
    };
}

/// What a cluster is built on, and what it gives to a server. It is not part of Tejo's stable API.
pub mod spread {
    #[cfg(feature = "testkit")]
    pub use crate::runtime::read_message;
    pub use crate::{
        membership::{BuildPipeline, Cluster, LeaderTerm, NodeStatus, RpcRequest, Usage},
        runtime::{
            Allocation, ClusterEvent, Connection, MAX_MESSAGE, OperatorChain, ResourceRequest,
            Scheduler, WorkerAssignment, run_worker,
        },
        state::{CheckpointStore, ClusterStorage, MetadataEntry, MetadataStore, ObjectStorage},
    };
}
