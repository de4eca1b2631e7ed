//! Tejo is a stream processor that you add to a Rust program. A pipeline is a typed graph of
//! supervised actors.
//!
//! ```
//! use tejo::prelude::*;
//!
//! let pipeline = Pipeline::new("clicks");
//! let per_minute = pipeline
//!     .source("clicks", items([('a', 1_000), ('b', 2_000), ('a', 61_000)]))
//!     .event_time(|(_, millis)| *millis, Duration::from_secs(1))
//!     .key_by(|(user, _)| *user)
//!     .window(Tumbling::of(Duration::from_secs(60)))
//!     .count("count")
//!     .map(|window| (window.start, window.key, window.value))
//!     .collect("out");
//! pipeline.run()?;
//! assert_eq!(per_minute.sorted(), [(0, 'a', 1), (0, 'b', 1), (60_000, 'a', 1)]);
//! # Ok::<(), tejo::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | build and run | [`Pipeline`], [`Stream`], [`Handle`] |
//! | transform records | [`Transform`], [`Split`], [`AsyncMap`], [`Enrich`], [`Broadcast`] |
//! | keep state by key | [`KeyedStream`], [`Process`] |
//! | use windows and joins | [`window`], [`KeyedStream::interval_join`], [`KeyedStream::join_table`] |
//! | read and write | [`io`], [`items`], [`Collect`], or your own [`Source`] and [`Sink`] |
//! | wire actors by hand | [`actor`], [`Routing`] |
//!
//! | Cargo feature | Adds | Default |
//! |---|---|---|
//! | `cli` | the module `cli`: a command line for your apps | yes |
//! | `cluster` | `serve --cluster` and the `cluster` command | yes |
//! | `geo` | the module `geo`: WKB geometry | yes |
//! | `web` | the module `web`: the live graph, the HTTP API and metrics | yes |
//! | `delta` | Delta and Parquet tables, in a folder or on S3 | no |
//! | `rabbitmq`, `redis`, `kafka` | those endpoints | no |
//! | `testkit` | the module `testkit`: tests with a virtual clock | no |

#[cfg(feature = "cli")]
#[doc(inline)]
pub use tejo_cli as cli;

#[cfg(feature = "testkit")]
pub use tejo_core::testkit;
pub use tejo_core::{
    Balance, Data, DeadLetter, Destination, Error, ErrorKind, EventTime, Fence, Handle, Input, Key,
    Outbox, Pending, Pipeline, Position, Restarts, Result, Routing, Sink, SinkContext, Size,
    Source, SourceStatus, Span, Stream, Summary, Terminal, Timestamp, actor, unblock,
};
#[cfg(feature = "geo")]
pub use tejo_operators::geo;
pub use tejo_operators::{
    Aggregate, Async, AsyncMap, Broadcast, Cached, CoProcess, Collect, Collected, Connect,
    Connected, Dedup, Either, Enrich, Items, KeyBy, KeyedStream, Lookup, Process, ProcessContext,
    Shared, Split, SplitEither, Table, TimeDomain, TimeToLive, Transform, io, items, window,
};

/// What can be seen of a pipeline: its graph, its counters, your own metrics, and its state folder.
pub mod observe {
    pub use tejo_core::{
        ActorStats, Blueprint, BlueprintEdge, BlueprintOperator, ChannelStats, CheckpointInfo,
        CheckpointStats, Counter, Gauge, JournalInfo, JournalStats, Metric, MetricValue,
        Observation, Percentiles, Restart, State, StateFolder, Timer, Totals,
    };
}

/// The live graph, the HTTP API and Prometheus metrics, for pipelines that your own program runs.
#[cfg(feature = "web")]
pub mod web {
    pub use tejo_web::{Server, Serving, show};
}

/// What most pipelines need.
pub mod prelude {
    #[doc(no_inline)]
    pub use std::time::Duration;

    #[doc(no_inline)]
    pub use crate::{
        Aggregate, Async, AsyncMap, Balance, Broadcast, Cached, CoProcess, Collect, Connect,
        Either, Enrich, EventTime, KeyBy, KeyedStream, Lookup, Pipeline, Process, ProcessContext,
        Routing, Shared, Size, Span, Split, SplitEither, Stream, TimeDomain, TimeToLive, Timestamp,
        Transform,
        io::{Endpoint, read, write},
        items,
        window::{Count, GlobalWindow, Session, Sliding, Tumbling, Windowed},
    };
}

/// Compiles and runs the examples in the manual.
#[cfg(all(doctest, feature = "testkit", feature = "cli"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../CONTRIBUTING.md")]
    struct Contributing;
}
