//! Tejo's HTTP API, its pages and its Prometheus metrics.
//!
//! Depend on the `tejo` crate, which re-exports what is meant for users. The rest is for its
//! command line.

mod assets;
mod client;
mod front;
mod guard;
mod layout;
mod metrics;
mod problem;
mod registry;
mod routes;
mod sampler;
mod server;
mod shelf;
mod stored;
mod tls;
mod views;
mod workshop;

pub use client::Client;
pub use server::{Server, Serving, show};
pub use tejo_jobs::{AppSchema, Apps, Job, Launch, Refusal, did_you_mean};
pub use views::{PipelineView, Status};
pub use workshop::ServerConfig;
